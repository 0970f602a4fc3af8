"""With a covariance matrix over the rows, `y ~ N(Xβ, σ² C)`, the whole column is one draw."""

from dataclasses import replace

from genstory.notation.draft import Draft, subjects_of
from genstory.notation.laws.families import arguments_of
from genstory.notation.terms import (
    call,
    from_the_top,
    head_of,
    names,
    substituted,
    terms_of,
    times,
    total,
)
from genstory.syntax import tree
from genstory.syntax.operators import INDICATORS
from genstory.syntax.tree import Binary, Call, Name, Node, Sentence

_DIAGONAL = (Binary("==", Name("i"), Name("j")),)


def with_whole_matrices(draft: Draft) -> Draft:
    """`Σ_ij = σ² exp(-d_ij/ρ)`, with a square d, holds element by element."""

    def whole(node: Node) -> Node | None:
        if (
            isinstance(node, Call)
            and node.name in (*INDICATORS, "1")
            and node.arguments == _DIAGONAL
        ):
            return Name("I", span=node.span)
        is_element = isinstance(node, Name) and node.name.endswith("_ij")
        return Name(head_of(node), span=node.span) if is_element else None

    def is_of_a_matrix(line: Sentence) -> bool:
        elements = (x for x in tree.names_in(*line.right) if x.name.endswith("_ij"))
        return line.relation == "=" and any(_is_square(draft, head_of(x)) for x in elements)

    return draft.with_sentences(
        from_the_top(s, whole) if is_of_a_matrix(s) else s for s in draft.sentences
    )


def _is_square(draft: Draft, name: str) -> bool:
    column = draft.column(name)
    if name in draft.facts.constants:
        outcomes = filter(None, map(draft.column, (n.partition("_")[0] for n in draft.lines)))
        sizes = {x.values.shape * 2 for x in outcomes if not x.entry_shape and not x.is_scalar}
        return getattr(draft.facts.constants[name], "shape", ()) in sizes
    return column is not None and column.entry_shape == column.values.shape[:1] != ()


def as_one_draw(draft: Draft) -> Draft:
    for line in draft.sentences:
        read = arguments_of(line.right[0]) if line.relation == "~" and line.right else None
        columns = [draft.column(name) for name in subjects_of(line)]
        if read and read[0].is_gaussian and all(c and not c.entry_shape for c in columns):
            spread = names([*read[1].values()][-1])
            spread |= names(
                *(x for name in spread for s in draft.lines.get(name, []) for x in s.right)
            )
            if any(_is_square(draft, name) for name in spread) and not any(
                draft.line_of(name, "=") for name in names(read[1]["mu"])
            ):
                used = (
                    name for name in draft.names if (c := draft.column(name)) and not c.is_scalar
                )
                mean = read[1]["mu"]
                whole = substituted(
                    line, {mean: total(_for_each_row(draft, x) for x in terms_of(mean))}
                )
                return replace(draft.with_line(line, whole), vectors=draft.vectors | {*used})
    return draft


def _for_each_row(draft: Draft, term: Node) -> Node:
    """An intercept stays one number: added to a vector as it stands, it would become one."""
    if any(map(draft.column, names(term))):
        return term
    return times(term, call("diag", Name("I")))
