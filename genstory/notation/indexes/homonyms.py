"""One letter may name two things: in `μ_j ~ N(μ, τ²)` the groups' means are not their own mean."""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import from_the_top, indexes_of, references, stem_of
from genstory.syntax.tree import Name, Node, Subscript


def told_apart(draft: Draft) -> Draft:
    """The one with a subscript keeps it in its name, as `μ_j[j]`."""
    titles: dict[str, dict[str, str]] = {}  # by stem, and then by the letters on a left side
    for stem, lines in draft.lines.items():
        targets = [t for line in lines for t in references(*line.left) if stem_of(t) == stem]
        keys = {_letters(t) for t in targets if isinstance(t, Subscript)} - {""}
        is_own_parent = any(Name(stem) in references(*line.right) for line in lines)
        has_two_lines = Name(stem) in targets and len(lines) > 1
        is_shared = len(keys) > 1 and all(
            draft.column(key) or all(map(draft.column, key)) for key in keys
        )
        if keys and not draft.is_data(stem) and (is_own_parent or has_two_lines or is_shared):
            titles[stem] = {
                key: f"{stem}{'' if stem[-1].isdecimal() else '_'}{key}" for key in keys
            }

    def rule(node: Node) -> Node | None:
        if not isinstance(node, Subscript) or not (named := titles.get(stem_of(node) or "")):
            return None
        title = named.get(_letters(node)) or (min(named.values()) if len(named) == 1 else None)
        indexes = tuple(from_the_top(index, rule) for index in node.indexes)
        return replace(node, base=Name(title, span=node.span), indexes=indexes) if title else None

    return draft.with_sentences(from_the_top(s, rule) for s in draft.sentences) if titles else draft


def _letters(node: Node) -> str:
    return "".join(stem_of(index) or "" for index in indexes_of(node))
