"""What `…` stands for: a sample `x_1, …, x_n`, a vector `(θ_1, …, θ_K)`, or a sum."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from genstory.errors import StoryError
from genstory.notation.draft import Draft
from genstory.notation.terms import numbered, stem_of, substituted, terms_of, total, value_of
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import ELLIPSIS, Binary, Call, Name, Node, Number, Sentence, Subscript


def written_out(draft: Draft) -> Draft:
    if ELLIPSIS.name not in draft.names:
        return draft
    letters = set("".join(name.partition("_")[2] or name[: len(name) == 1] for name in draft.names))
    letter = next((c for c in "jklmr" if c not in letters and not draft.column(c)), "q")
    sentences = (_sample(draft, sentence) for sentence in draft.sentences)
    return draft.with_sentences(
        tree.rewrite(s, lambda node: _listed(node, letter)) for s in sentences
    )


def _run(nodes: Sequence[Node]) -> tuple[str, int, Node] | None:
    """("x", 1, n) for `x_1, x_2, …, x_n`."""
    if len(nodes) < 3 or nodes[-2] != ELLIPSIS or not isinstance(nodes[-1], Name):
        return None
    starts = [numbered(stem_of(node) or "") for node in nodes[:-2]]
    if not starts[0] or starts != [(starts[0][0], starts[0][1] + k) for k in range(len(starts))]:
        return None
    (stem, first), last = starts[0], nodes[-1]
    end = numbered(last.name)
    size = last.name.removeprefix(stem).lstrip("_")
    if not last.name.startswith(stem) or not size:
        return None
    return stem, first, Number(end[1], span=last.span) if end else Name(size, span=last.span)


def _lowered(node: Node) -> Node:
    """`x^{(1)}` is `x_1`, in a list of a sample."""
    match node:
        case Binary("^", Name(stem), mark) | Subscript(Name(stem), (mark,), True):
            return Name(f"{stem}_{to_text(mark)}", span=node.span)
    return node


def _under_a_function(draft: Draft, sentence: Sentence) -> Sentence | None:
    """`1/σ_1², …, 1/σ_m² ~` is `1/σ_j² ~`."""
    match sentence.left:
        case (Binary() | Call() as first, tree.ELLIPSIS, last) if _lowered(first) == first:
            ends = tree.names_in(first, last)
        case _:
            return None
    if len(ends) != 2 or substituted(first, {ends[0]: ends[1]}) != last:
        return None
    bare = _sample(draft, replace(sentence, left=(ends[0], ELLIPSIS, ends[1])))
    return (
        None
        if bare.left[1:]
        else replace(bare, left=(substituted(first, {ends[0]: bare.left[0]}),))
    )


def _sample(draft: Draft, sentence: Sentence) -> Sentence:
    if inner := _under_a_function(draft, sentence):
        return inner
    left = [_lowered(node) for node in sentence.left]
    run = _run(left) if sentence.relation == "~" else None
    if run is None:
        return sentence
    stem, first, last = run
    span = sentence.left[0].span.through(last.span)
    elsewhere = sorted(n[-1] for n in draft.names if n[:-1] == f"{stem}_" and n[-1] in "ijkt")
    column = draft.column(stem)
    is_rows = (
        (column is not None and not column.entry_shape)
        or last in (Name("n"), Name("N"))
        or left != [*sentence.left]
    )
    by_sum = "i" if is_rows or (draft.facts.presumed and stem not in draft.names) else "j"
    letter = next((c for c in elsewhere if Name(c) != last), by_sum)
    limits = tree.Set((Number(first), ELLIPSIS, last), span=span)
    clause = Binary(tree.MEMBER, Name(letter, span=span), limits, span=span)
    target = Name(f"{stem}_{letter}", span=span)
    return replace(sentence, left=(target,), clauses=(*sentence.clauses, clause))


def _listed(node: Node, letter: str) -> Node:
    match node:
        case tree.Vector(elements) if run := _run(elements):
            return Name(run[0], span=node.span)
        case Call(_, (*some, last)) if run := _run(some):  # p(θ_1, …, θ_k, τ)
            return replace(node, arguments=(Name(run[0], span=node.span), last))
        case Call(_, arguments) if run := _run(arguments):
            return replace(node, arguments=(Name(run[0], span=node.span),))
        case Call("diag", (Binary("^", first, power), tree.ELLIPSIS, Binary("^", last))) if (
            run := _run([first, ELLIPSIS, last])
        ):
            return replace(node, arguments=(Binary("^", Name(run[0], span=first.span), power),))
        case Call(_, (first, tree.ELLIPSIS, last)) if first == last:  # Dir(α, …, α)
            return replace(node, arguments=(first,))
        case tree.Conditional(subjects, given) if ELLIPSIS in (*subjects, *given):
            run = _run(subjects)
            return replace(node, subjects=(Name(run[0], span=node.span),)) if run else node
        case Binary("+", Binary("+", before, tree.ELLIPSIS), last):
            return _sum(terms_of(before), last, letter, node)
    return node


def _sum(before: list[Node], last: Node, letter: str, whole: Node) -> Node:
    """`β_1 x_1 + … + β_p x_p` is a sum over the subscript in which its ends differ."""
    patterns = [_pattern(term, last, letter) for term in before]
    count = 0
    while count < len(before) and patterns[-1 - count] is not None:
        count += 1
    found = [pattern for pattern in patterns[len(before) - count :] if pattern]
    while any(b[1] - a[1] != 1 or a[0] != b[0] for a, b in pairwise(found)):
        found = found[1:]
    if not found:
        fix = "Write the first and the last term alike, as in β_1 x_1 + … + β_p x_p."
        raise StoryError(f"it is not clear what comes before {to_text(last)}.", whole.span, fix=fix)
    term, first, end = found[0]
    span = before[-len(found)].span.through(last.span)
    summed = tree.Reduction("sum", Name(letter, span=span), Number(first), end, term, span=span)
    return replace(total([*before[: -len(found)], summed]), span=whole.span)


def _pattern(first: Node, last: Node, letter: str) -> tuple[Node, int, Node] | None:
    """The last term with the letter where the two differ, and the letter's first and last value."""
    ends: set[tuple[int, Node]] = set()

    def merged(one: Node, two: Node) -> Node | None:
        start = value_of(one)
        if one == two:
            return two
        if start is not None and isinstance(two, Name | Number):
            ends.add((int(start), two))
            return Name(letter, span=two.span)
        if isinstance(one, Name) and isinstance(two, Name):
            stem, _, low = one.name.rpartition("_")
            other, _, high = two.name.rpartition("_")
            differ = [(a, b) for a, b in zip(low, high, strict=False) if a != b]
            if (
                stem != other
                or len(low) != len(high)
                or len(differ) != 1
                or not differ[0][0].isdecimal()
            ):
                return None
            a, b = differ[0]
            ends.add((int(a), Number(int(b)) if b.isdecimal() else Name(b, span=two.span)))
            parts = (
                Name(c if c == d else letter, span=two.span) for c, d in zip(low, high, strict=True)
            )
            return Subscript(Name(stem, span=two.span), tuple(parts), span=two.span)
        if isinstance(two, Binary) and two.operator == "^" and one == two.left:  # x is x^1
            return merged(Binary("^", one, Number(1)), two)
        pairs = list(zip(tree.children(one), tree.children(two), strict=False))
        children = [merged(*pair) for pair in pairs]
        if (
            type(one) is not type(two)
            or not pairs
            or None in children
            or len(pairs) != len(tree.children(two))
        ):
            return None
        remaining = iter(children)
        return tree.with_children(two, lambda _: next(remaining) or two)

    term = merged(first, last)
    return (term, *ends.pop()) if term and len(ends) == 1 else None
