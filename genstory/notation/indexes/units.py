"""An index whose column repeats its labels is a unit with several rows, though no letter says so.

In `Y_i = X_i β + Z_i b_i + ε_i`, the columns and the noise have rows, and b has one value a unit.
"""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import looks_back, references, stem_of
from genstory.syntax import tree
from genstory.syntax.tree import Name, Node, Subscript

_NOISES = ("ε", "ϵ", "e", "eps", "epsilon")


def with_units(draft: Draft) -> Draft:
    draft = draft.rewritten(lambda node: _nested(draft, node))
    left = tree.walk(*(side for s in draft.sentences if s.relation for side in s.left))
    letters = {x.indexes for x in left if isinstance(x, Subscript) and draft.is_data(stem_of(x))}
    match [*letters]:
        case [(Name(letter) as unit,)] if (column := draft.column(letter)) and letter != "t":
            is_repeated = draft.is_grouping(letter) and len(column.labels) < len(column.values)
        case _:
            return draft
    lagged = any(map(looks_back, tree.walk(*draft.sentences)))
    row = Name(draft.new_name(*"nrm"))

    def rule(node: Node) -> Node:
        if not isinstance(node, Subscript) or node.indexes[:1] != (unit,):
            return node
        name = stem_of(node)
        has_rows = draft.is_data(name) or name in _NOISES or _rests_on_data(draft, name)
        return replace(node, indexes=(unit, row, *node.indexes[1:])) if has_rows else node

    return draft.rewritten(rule) if is_repeated and not lagged else draft


def _rests_on_data(draft: Draft, name: str | None) -> bool:
    lines = (s for s in draft.lines.get(name or "", []) if s.relation == "=")
    used = (x for s in lines for x in references(*s.right))
    return any(draft.is_data(stem_of(x)) or stem_of(x) in _NOISES for x in used)


def _nested(draft: Draft, node: Node) -> Node:
    """Where i is a column too, `B_{j(i)}` is one for each j within each i."""
    match node:
        case Subscript(_, (Subscript(Name(inner) as within, (Name(outer) as unit,)),)):
            is_nested = draft.column(inner) and draft.column(outer) and "(" in node.span.text
            return replace(node, indexes=(unit, within)) if is_nested else node
    return node
