"""In `x = W z + μ + ε`, with x a vector and W unknown, each row has factors z of its own."""

import re
from collections.abc import Iterator
from dataclasses import replace

from genstory.names import canonical
from genstory.notation.draft import Draft, subjects_of, without_target
from genstory.notation.laws.families import arguments_of
from genstory.notation.terms import (
    ONE,
    ZERO,
    call,
    factors_of,
    head_of,
    indexed,
    indexes_of,
    names,
    number,
    references,
    stem_of,
    substituted,
)
from genstory.syntax import tree
from genstory.syntax.tree import BESIDE, Binary, Call, Index, Name, Node, Range, Sentence
from genstory.syntax.words.prose import DIAGONAL

_MOST_FACTORS = 1_000


def with_stated_shapes(draft: Draft) -> Draft:
    """`Ψ diagonal` defines Ψ, and the `∈ ℝ^5` that ends an equation is said of its left side."""

    def said(sentence: Sentence) -> Iterator[Sentence]:
        for node in (*sentence.clauses, *sentence.left):
            if isinstance(node, Call) and node.name == DIAGONAL:
                matrix = node.arguments[0]
                elements = Name(draft.new_name(head_of(matrix).lower()), span=matrix.span)
                yield Sentence((matrix,), "=", (call("diag", elements),), span=node.span)
        clauses = tuple(c for c in sentence.clauses if getattr(c, "name", "") != DIAGONAL)
        match sentence:
            case Sentence((Call(name),), "") if name == DIAGONAL:
                return
            case Sentence((target,), "=", (Binary(tree.MEMBER, value, Binary("^")) as shape,)):
                sentence = replace(sentence, right=(value,))
                clauses += (replace(shape, left=target),)
        yield replace(sentence, clauses=clauses)

    return draft.with_sentences(line for s in draft.sentences for line in said(s))


def with_factors(draft: Draft) -> Draft:
    for line in draft.sentences:
        columns = (draft.column(name) for name in subjects_of(line))
        if any(column and column.entry_shape for column in columns):
            for node in tree.walk(*line.right):
                match node:
                    case Binary(sign, Name(loadings), hidden) if sign == BESIDE:
                        if found := _factored(draft, node, loadings, stem_of(hidden) or ""):
                            return found
    return draft


def with_sized_vectors(draft: Draft) -> Draft:
    """In `p_uᵀq_i` no column has the vectors' length, which `p_u ~ N(0, I_2)` then gives."""
    dots = (x for x in tree.walk(*draft.sentences) if isinstance(x, Binary) and x.operator == "·")
    pairs = ({stem_of(y) for y in references(x)} for x in dots)
    hidden = {
        name
        for pair in pairs
        if len(pair) == 2 and not any(map(draft.is_data, pair))
        for name in pair
    }
    letter = draft.new_name(*"klm")

    def sized(line: Sentence) -> Sentence:
        name = stem_of(line.left[0]) or ""
        read = (
            arguments_of(line.right[0])
            if name in hidden and line.relation == "~" and line.right
            else None
        )
        identity = factors_of([*read[1].values()][-1])[-1] if read and read[0].is_gaussian else ONE
        size = _size(draft, "", "", identity) if identity == Name("I") and not line.ranges else None
        if not read or size is None or not 0 < size < _MOST_FACTORS:
            return line
        target = indexed(name, (*indexes_of(line.left[0]), Name(letter)), line.left[0])
        law = substituted(line.right[0], {identity: ONE})
        law = replace(call("N", *tree.children(law)), span=law.span)
        return replace(
            line, left=(target,), right=(law,), ranges=(Range(letter, ONE, number(size)),)
        )

    return draft.with_sentences(map(sized, draft.sentences))


def with_sized_layers(draft: Draft) -> Draft:
    """After `h ∈ ℝ^2`, the unknowns in `h = tanh(W x + b)` have an element for each unit."""
    lines, letter = [], Name(draft.new_name(*"klm"))
    for name, (size, span) in draft.sizes.items():
        line = draft.line_of(name, "=")
        dots = (
            (x for x in tree.walk(line) if isinstance(x, Binary) and x.operator == "·")
            if line
            else ()
        )
        free = (
            names(*line.right) - names(*dots) if line and size and size < _MOST_FACTORS else set()
        )
        loops = (Range(letter.name, ONE, number(size or 1), span=span),)
        lines += [
            Sentence(
                (Index(Name(unknown), (letter,)),), "~", (Call("Flat"),), ranges=loops, span=span
            )
            for unknown in sorted(free)
            if not draft.has_meaning(unknown)
        ]
    return draft.with_sentences((*draft.sentences, *lines))


def with_sized_matrices(draft: Draft) -> Draft:
    """In `W x`, the data give W its columns, and `W ∈ ℝ^{5×2}` its rows."""
    for node in tree.walk(*draft.sentences):
        match node:
            case Binary(tree.MEMBER, Name(name), Binary("^", _, Binary("*", height))):
                size = draft.size(height) if name in draft.sizes else None
                if size and size < _MOST_FACTORS and not draft.is_data(name):
                    draft = _with_rows(draft, name, size, node)
    return draft


def _with_rows(draft: Draft, name: str, size: float, like: Node) -> Draft:
    source = draft.line_of(name, "~")
    if name in draft.lines and not (source and Name(name) in source.left):
        return draft
    row = draft.new_name(*"klm")
    column = draft.new_name(*(c for c in "jklm" if c != row))
    target = indexed(name, (Name(row), Name(column)), like)
    loops, law = (
        (Range(row, ONE, number(size), span=like.span),),
        source.right if source else (Call("Flat"),),
    )
    drawn = Sentence((target,), "~", law, ranges=loops, span=(source or like).span)
    kept = (x for s in draft.sentences for x in (without_target(s, name) if s is source else [s]))
    return draft.with_sentences((*kept, drawn))


def _factored(draft: Draft, term: Binary, loadings: str, name: str) -> Draft | None:
    source = draft.line_of(name, "~")
    read = arguments_of(source.right[0]) if source and not draft.is_data(name) else None
    if not source or not read or not read[0].is_gaussian or draft.is_data(loadings):
        return None
    mean, spread = read[1].values()
    is_identity = stem_of(spread) == "I"
    if mean != ZERO or draft.uses[name] != 1 or not (is_identity or spread == ONE):
        return None
    size = _size(draft, name, loadings, spread) if is_identity else 1
    if size is None or not 0 < size < _MOST_FACTORS:
        return None
    span, letter = source.left[0].span, draft.new_name(*"klm")
    row = Name("i" if not draft.column("i") else "n", span=span)
    target = Index(Name(name, span=span), (row, Name(letter, span=span)), span=span)
    loop = Range(letter, ONE, number(size), span=span)
    law = replace(call("N", ZERO, ONE), span=source.right[0].span)
    drawn = replace(source, left=(target,), right=(law,), ranges=(loop,), clauses=())
    dot = {term: Binary("·", term.left, Name(name, span=term.right.span), span=term.span)}
    lines = (drawn if s is source else substituted(s, dot) for s in draft.sentences)
    sizes = {key: x for key, x in draft.sizes.items() if key not in (name, loadings)}
    return replace(draft.with_sentences(lines), sizes=sizes)


def _size(draft: Draft, name: str, loadings: str, identity: Node) -> float | None:
    """From `z ∈ ℝ^2`, `W ∈ ℝ^{5×2}` or `I_2`."""
    for node in tree.walk(*draft.sentences):
        match node:
            case Binary(tree.MEMBER, subject, Binary("^", _, size)):
                if stem_of(subject) in (name, loadings):
                    return draft.size(factors_of(size)[-1])
    written = re.search(r"_\{?(\w+)\}?$|([₀-₉]+)$", identity.span.text)
    letters = canonical(written[1] or written[2]) if written else ""
    return float(letters) if letters.isdecimal() else draft.size(Name(letters)) if letters else None
