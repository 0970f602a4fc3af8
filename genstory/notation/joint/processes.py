"""A covariance as a formula in two inputs, `k(x, x') = σ² exp(-(x - x')²/2ℓ²)`, is a kernel."""

from collections.abc import Callable
from dataclasses import replace

from genstory.errors import StoryError
from genstory.notation.curves import GP, curve_family, has_kernel
from genstory.notation.draft import Draft, constraint
from genstory.notation.identities import are_equal
from genstory.notation.laws.families import arguments_of, is_square
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    factors_of,
    from_the_top,
    head_of,
    linear_parts,
    names,
    negative,
    number,
    over,
    product,
    substituted,
    terms_of,
    times,
    total,
)
from genstory.syntax import tree
from genstory.syntax.tree import Applied, Binary, Call, Name, Node, Sentence, Unary

_MOST_INPUTS = 10
_DISTANCE, _SQUARED = Name("{distance}"), Name("{squared distance}")
_LENGTHS: dict[
    Node, tuple[str, Callable[[Node], Node]]
] = {  # from the coefficient of that distance in the exponent
    _SQUARED: ("RBF", lambda c: call("sqrt", over(ONE, times(TWO, c)))),
    _DISTANCE: ("Matern12", lambda c: over(ONE, c)),
}


def with_kernels(draft: Draft) -> Draft:
    for line in draft.sentences:
        match line:
            case Sentence((target,), "~", (Call(_, (mean, covariance), ()) as law,)):
                is_process = curve_family(law) is GP
                read = arguments_of(law)
                if not has_kernel(covariance) and (is_process or (read and read[0].is_gaussian)):
                    draft = _as_process(draft, line, target, mean, covariance, is_process) or draft
    return draft


def _as_process(
    draft: Draft, line: Sentence, target: Node, mean: Node, covariance: Node, is_process: bool
) -> Draft | None:
    name, key = _head(target), _head(covariance)
    own = next((s for s in draft.sentences if s.relation == "=" and _head(s.left[0]) == key), None)
    formula = own.right[-1] if own else covariance
    gaps = [x for x in tree.walk(formula) if _is_a_gap(x)]
    column = head_of(tree.children(gaps[0])[0]) if gaps else ""
    if not (name and gaps) or not (
        is_process or (own and draft.column(column) and not draft.is_data(name))
    ):
        return None
    marked = from_the_top(formula, lambda node: _marked(node, gaps[0]))
    kernel = total(_kernel(term) for term in terms_of(marked))
    law = Call("GP", (mean, replace(kernel, span=formula.span)), span=line.right[0].span)
    drawn = replace(line, left=(Name(name, span=target.span),), right=(law,))

    def applied(node: Node) -> Node | None:
        is_used = not is_process and head_of(node) == name
        inputs = _coordinates(draft, Name(column, span=node.span))
        return Applied(Name(name, span=node.span), inputs, span=node.span) if is_used else None

    free = sorted(n for n in names(kernel) if not draft.has_meaning(n))
    bounds = [constraint(Binary(">", Name(n), ZERO), line) for n in free]
    rest = (
        drawn if s is line else from_the_top(s, applied) for s in draft.sentences if s is not own
    )
    return draft.with_sentences((*rest, *bounds))


def _coordinates(draft: Draft, site: Name) -> tuple[Node, ...]:
    column = draft.column(site.name)
    if not column or len(column.entry_shape) != 1 or column.entry_shape[0] > _MOST_INPUTS:
        return (site,)
    places = column.element_labels or range(column.entry_shape[0])
    return tuple(tree.Index(site, (number(float(k)),), span=site.span) for k in places)


def _head(node: Node) -> str:
    return node.name if isinstance(node, Call) else head_of(node)


def _is_a_gap(node: Node) -> bool:
    """`x - x'` and `x_n - x_m`."""
    match node:
        case Binary("-", Name() as one, Unary("ᵀ", other)):
            return one == other
        case Binary("-", Name(one), Name(other)):
            return one != other and one[:-1] == other[:-1] and one[-2:-1] == "_"
    return False


def _marked(node: Node, gap: Node) -> Node | None:
    def is_length(x: Node) -> bool:
        return isinstance(x, Call) and x.name in ("abs", "norm") and x.arguments == (gap,)

    if is_square(node) and (tree.children(node)[0] == gap or is_length(tree.children(node)[0])):
        return _SQUARED
    if isinstance(node, Binary) and node.operator == tree.BESIDE:
        parts = (from_the_top(x, lambda y: _marked(y, gap)) for x in (node.left, node.right))
        return Binary("*", *parts, span=node.span)
    return _DISTANCE if is_length(node) else None


def _matern(term: Node, amplitude: list[Node]) -> Node | None:
    """Of order 3/2 or 5/2, with any of the formula's names as the length scale."""
    term = substituted(term, {_SQUARED: Binary("^", _DISTANCE, TWO)})
    for length in tree.names_in(term):
        for name, degrees in (("Matern32", 3), ("Matern52", 5)):
            r = over(times(call("sqrt", number(degrees)), _DISTANCE), length)
            series = total([ONE, r, over(times(r, r), number(3)) if degrees == 5 else ZERO])
            if are_equal(term, product([*amplitude, series, call("exp", negative(r))])):
                return product([*amplitude, call(name, length)])
    return None


def _kernel(term: Node) -> Node:
    factors = factors_of(term)
    decays = [x for x in factors if {_DISTANCE.name, _SQUARED.name} & names(x)]
    if smooth := _matern(term, [x for x in factors if x not in decays]):
        return smooth
    match decays:
        case [Call("exp", (power,)) | Binary("^", Name("e"), power)]:
            pass
        case [Binary("^", base, power)]:
            power = times(call("log", base), power)
        case _:
            power = ZERO
    for distance, (name, length) in _LENGTHS.items():
        parts = linear_parts(power, distance)
        if parts and parts[0] == ZERO != parts[1] and not names(parts[1]) & names(*_LENGTHS):
            scale = length(negative(parts[1]))
            simpler = (x for x in tree.names_in(scale) if are_equal(x, scale))
            shape = call(name, next(simpler, scale))
            return product([*(x for x in factors if x not in decays), shape])
    fix = "Write a multiple of exp(-c (x - x')²) or exp(-c |x - x'|), or a kernel such as RBF(ℓ)."
    raise StoryError("this covariance is not known here.", term.span, fix=fix)
