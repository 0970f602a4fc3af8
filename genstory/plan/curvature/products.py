"""Second derivatives as a sum over the operations that are not linear.

Each adds JᵀWJ', where J and J' are the Jacobians of its arguments, and W is its own second
derivative times its adjoint (Griewank and Walther 2008, §7.8). The Jacobians stop at the linear
predictors, whose designs are constant. Products of the same Jacobians are added into one.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, ordered, size_of, without
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ONE, ZERO, Expression, dependents, postorder, symbol
from genstory.algebra.linear import (
    Term,
    affine_nodes,
    flat_positions,
    keeps_linearity,
    merged_terms,
    term_through,
)
from genstory.algebra.operation import ELEMENTWISE, STEP_FUNCTIONS, Op

MOST_ENTRIES = 30_000_000  # of one Jacobian
_MOST_PAIRS = 2_000  # of terms, in one operation
_PICKS = (Op.TAKE, Op.RENAME)


class Unstructured(Exception):
    """An operation, such as a matrix's inverse, mixes too many elements to be taken apart."""


@dataclass(frozen=True, eq=False)
class Pair:
    """The symmetric part of Σ weight × left ⊗ right over the axes, in minus the Hessian.

    The `symbol` of each term is a linear predictor.
    """

    left: Term
    right: Term
    weight: Expression
    axes: Axes
    is_offset: bool = False  # the second pair of a log-sum-exp, which the first outweighs


class Tangents:
    """The Jacobians of the nodes under some roots, as terms in the linear predictors."""

    def __init__(self, roots: Sequence[Expression], symbols: Sequence[Expression]) -> None:
        self.moving, self._linear = dependents(roots, symbols), affine_nodes(roots, symbols)
        self._terms: dict[Expression, list[Term]] = {}
        self._partials: dict[Expression, dict[tuple[int, ...], Expression]] = {}

    def of(self, root: Expression) -> list[Term]:
        for x in postorder([root], stop=lambda x: x in self._terms or self._is_leaf(x)):
            if x not in self._terms:
                self._terms[x] = merged_terms(list(self._of_node(x)))
        return self._terms[root]

    def _is_leaf(self, x: Expression) -> bool:
        return x not in self.moving or x.operation in STEP_FUNCTIONS or self._is_predictor(x)

    def _is_predictor(self, x: Expression) -> bool:
        """Not a mere multiple or pick of another, so that all the uses of one are added."""
        is_lone = sum(part in self.moving for part in x.arguments) == 1
        return x in self._linear and not (is_lone and x.operation in (*ELEMENTWISE, *_PICKS))

    def _of_node(self, x: Expression) -> Iterator[Term]:
        if self._is_leaf(x):
            yield from [Term(x, flat_positions(x), ONE)] if self._is_predictor(x) else []
            return
        for place, argument in enumerate(x.arguments):
            for term in self._terms[argument]:
                if reach_of(x) * size_of(term.summed) > MOST_ENTRIES:
                    raise Unstructured
                yield from self._through(x, place, term)

    def _through(self, x: Expression, place: int, term: Term) -> Iterator[Term]:
        if x.operation == Op.LOGSUMEXP:
            yield term.times(_shares(x).__mul__).summed_over(x.detail)
        elif x.operation == Op.CONTRACT or keeps_linearity(x, self.moving):
            yield term_through(x, place, term)
        elif x.operation not in ELEMENTWISE:
            raise Unstructured
        elif (slope := self.partials(x)[place,]) is not ZERO:
            yield term.times(lambda coefficient: op.scale(coefficient, slope))

    def partials(self, x: Expression) -> dict[tuple[int, ...], Expression]:
        """An elementwise operation's first and second derivatives, by its arguments' places."""
        if x not in self._partials:
            places = [k for k, part in enumerate(x.arguments) if part in self.moving]
            own = {k: symbol(f" argument {k}", x.axes) for k in places}
            alone = op.rebuild(x, [own.get(k, part) for k, part in enumerate(x.arguments)])
            found: dict[tuple[int, ...], Expression] = {}
            for i, slope in zip(places, gradients(alone, [*own.values()]), strict=True):
                seconds = zip(places, gradients(slope, [*own.values()]), strict=True)
                found |= {(i,): slope} | {(i, j): second for j, second in seconds if i <= j}
            back = op.substitute_all([*found.values()], {own[k]: x.arguments[k] for k in places})
            self._partials[x] = dict(zip(found, back, strict=True))
        return self._partials[x]


def reach_of(x: Expression) -> int:
    """How many times the node uses an element of an argument."""
    if x.operation in (Op.SUM, Op.CONTRACT, Op.LOGSUMEXP):
        return size_of((*x.axes, *x.detail))
    return size_of((*x.axes, x.detail[0]) if x.operation == Op.CUMULATIVE else x.axes)


def _shares(x: Expression) -> Expression:
    return op.exp(x.arguments[0] - x)


def curvature_pairs(total: Expression, symbols: Sequence[Expression]) -> list[Pair]:
    """Raises `Unstructured`."""
    tangents = Tangents([total], symbols)
    nodes = postorder([total], stop=lambda x: x.operation in STEP_FUNCTIONS)
    curved = [
        x
        for x in nodes
        if x in tangents.moving and x.arguments and x.operation not in STEP_FUNCTIONS
        if not keeps_linearity(x, tangents.moving)
    ]
    pairs: dict[Hashable, Pair] = {}
    for x, adjoint in zip(curved, gradients(total, curved), strict=True):
        for pair in _pairs_of(x, -adjoint, tangents) if adjoint is not ZERO else ():
            group = (x, pair.is_offset) if x.operation == Op.LOGSUMEXP else None
            key = (frozenset(map(term_key, (pair.left, pair.right))), group)
            known = pairs.get(key)
            pairs[key] = replace(known, weight=known.weight + pair.weight) if known else pair
    return list(pairs.values())


def _pairs_of(x: Expression, adjoint: Expression, tangents: Tangents) -> Iterator[Pair]:
    axes = ordered(*(part.axes for part in x.arguments))

    def between(a: Expression, b: Expression, weight: Expression, over: Axes) -> Iterator[Pair]:
        lefts, rights = tangents.of(a), tangents.of(b)
        if len(lefts) * len(rights) > _MOST_PAIRS:
            raise Unstructured
        return (_reduced(left, right, weight, over) for left, right in product(lefts, rights))

    if x.operation == Op.CONTRACT:
        yield from between(x.arguments[0], x.arguments[1], 2 * adjoint, axes)
    elif x.operation == Op.LOGSUMEXP:
        yield from between(x.arguments[0], x.arguments[0], adjoint * _shares(x), axes)
        is_plain = len(tangents.of(x)) == 1
        yield from (replace(each, is_offset=is_plain) for each in between(x, x, -adjoint, x.axes))
    elif x.operation not in ELEMENTWISE:
        raise Unstructured
    else:
        for places, second in tangents.partials(x).items():
            if len(places) == 2 and second is not ZERO:
                weight = op.scale(adjoint, second) * len(set(places))
                yield from between(x.arguments[places[0]], x.arguments[places[1]], weight, axes)


def _reduced(left: Term, right: Term, weight: Expression, axes: Axes) -> Pair:
    """With all that can be in the weight, and that summed as far as it can be."""
    sides = []
    for term in (left, right):
        weight = weight if term.summed else op.scale(weight, term.coefficient)
        sides.append(term if term.summed else replace(term, coefficient=ONE))
    own = ordered(*(without((*x.position.axes, *x.coefficient.axes), x.summed) for x in sides))
    return Pair(sides[0], sides[1], op.total(weight, without(axes, own)), own)


def term_key(term: Term) -> Hashable:
    """Equal for terms that are the same, though constants with axes are not interned."""
    position = term.position
    if not position.is_constant:
        raise Unstructured
    return term.symbol, position.axes, position.detail.tobytes(), term.coefficient, term.summed
