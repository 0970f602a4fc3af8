"""Operations that reduce, pick from or rearrange axes, and short names for elementwise ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from genstory.algebra.axes import Axes, Axis, ordered, refuse_huge, size_of, without
from genstory.algebra.expression import (
    ZERO,
    Expression,
    Operand,
    apply,
    constant,
    lift,
    node,
    postorder,
)
from genstory.algebra.kernels import ExternalFunction
from genstory.algebra.operation import DYNAMIC, ELEMENTWISE, Op

type Function = Callable[..., Expression]

SPARE_COPY = 9  # the copy of an axis that a matrix product sums over

exp: Function = partial(apply, Op.EXP)
log: Function = partial(apply, Op.LOG)
log1p: Function = partial(apply, Op.LOG1P)
sqrt: Function = partial(apply, Op.SQRT)
square: Function = partial(apply, Op.SQUARE)
sigmoid: Function = partial(apply, Op.SIGMOID)
log_sigmoid: Function = partial(apply, Op.LOG_SIGMOID)
log_ndtr: Function = partial(apply, Op.LOG_NDTR)
log_one_minus_exp: Function = partial(apply, Op.LOG_ONE_MINUS_EXP)
gammaln: Function = partial(apply, Op.GAMMALN)
minimum: Function = partial(apply, Op.MINIMUM)
maximum: Function = partial(apply, Op.MAXIMUM)
where: Function = partial(apply, Op.WHERE)
equal: Function = partial(apply, Op.EQUAL)
scale: Function = partial(apply, Op.SCALE)
barrier: Function = partial(apply, Op.BARRIER)


def add_all(terms: Iterable[Expression]) -> Expression:
    return reduce(Expression.__add__, terms, ZERO)


def positions(axis: Axis) -> Expression:
    """0, 1, 2, … along the axis."""
    return constant(np.arange(axis.size), (axis,))


def identity(first: Axis, second: Axis) -> Expression:
    refuse_huge((first, second))
    return constant(np.eye(first.size), (first, second))


def total(x: Expression, over: Iterable[Axis]) -> Expression:
    """The sum over the axes, taken as early as it can be."""
    axes = ordered(over)
    absent = without(axes, x.axes)
    if absent:
        return total(x, without(axes, absent)) * size_of(absent)
    if not axes:
        return x
    if x.operation == Op.NEGATIVE:
        return -total(x.arguments[0], axes)
    if x.operation == Op.MULTIPLY:
        return contract(x.arguments[0], x.arguments[1], axes)
    if x.operation == Op.SQUARE:
        return contract(x.arguments[0], x.arguments[0], axes)
    if x.operation == Op.DIVIDE and not set(axes) & set(x.arguments[1].axes):
        return total(x.arguments[0], axes) / x.arguments[1]
    cheaper = any(part.is_constant or without(axes, part.axes) for part in x.arguments)
    if x.operation in (Op.ADD, Op.SUBTRACT) and cheaper and x.axes == axes:
        return _total_of_terms(x)
    return node(Op.SUM, (x,), axes, without(x.axes, axes))


def _total_of_terms(x: Expression) -> Expression:
    """Term by term, in a loop, since a sum may be thousands of terms long."""
    steps: list[tuple[Op, bool, Expression]] = []
    while x.operation in (Op.ADD, Op.SUBTRACT):
        light = [part.is_constant or part.axes != x.axes for part in x.arguments]
        if light.count(True) != 1:
            break
        steps.append((x.operation, light[0], total(x.arguments[light[1]], x.axes)))
        x = x.arguments[light[0]]
    splits = x.operation in (Op.ADD, Op.SUBTRACT) and all(light)
    parts = [total(part, x.axes) for part in x.arguments] if splits else []
    result = apply(x.operation, *parts) if splits else total(x, x.axes)
    for operation, comes_first, term in reversed(steps):
        result = apply(operation, *((term, result) if comes_first else (result, term)))
    return result


def contract(left: Expression, right: Expression, over: Iterable[Axis]) -> Expression:
    """The sum over the axes of left × right, without forming the product."""
    axes = ordered(over)
    shared = tuple(axis for axis in axes if axis in left.axes and axis in right.axes)
    if shared != axes:
        left = total(left, without(axes, right.axes))
        right = total(right, [axis for axis in without(axes, shared) if axis in right.axes])
        return contract(left, right, shared)
    if not shared:
        return left * right
    return node(Op.CONTRACT, (left, right), shared, without(ordered(left.axes, right.axes), shared))


def largest(x: Expression, over: Iterable[Axis]) -> Expression:
    axes = tuple(axis for axis in ordered(over) if axis in x.axes)
    return node(Op.LARGEST, (x,), axes, without(x.axes, axes)) if axes else x


def logsumexp(x: Expression, over: Iterable[Axis]) -> Expression:
    absent = without(ordered(over), x.axes)
    axes = without(ordered(over), absent)
    reduced = node(Op.LOGSUMEXP, (x,), axes, without(x.axes, axes)) if axes else x
    return reduced + float(np.log(size_of(absent)))


def cumulative(x: Expression, axis: Axis, backwards: bool = False) -> Expression:
    return node(Op.CUMULATIVE, (x,), (axis, backwards), ordered(x.axes, (axis,)))


def stack(axis: Axis, parts: Sequence[Operand]) -> Expression:
    lifted = tuple(map(lift, parts))
    return node(Op.STACK, lifted, axis, ordered((axis,), *(part.axes for part in lifted)))


def take(x: Expression, indexes: Mapping[Axis, Operand]) -> Expression:
    """The elements at the given positions along some axes. Positions may have axes too."""
    picked = {axis: lift(indexes[axis]) for axis in x.axes if axis in indexes}
    if not picked:
        return x
    if x.operation == Op.STACK and x.detail in picked:
        index = picked[x.detail]
        if index.is_constant and not index.axes:
            return take(x.arguments[int(index.detail)], picked)
    if x.operation == Op.EXP:  # keeps log(exp(…)) exact through an index
        return exp(take(x.arguments[0], picked))
    axes = ordered(without(x.axes, picked), *(index.axes for index in picked.values()))
    return node(Op.TAKE, (x, *picked.values()), tuple(picked), axes)


def scatter(x: Expression, indexes: Mapping[Axis, Expression], over: Axes) -> Expression:
    """The sums of x over `over`, each element going to its position on the indexed axes."""
    source = ordered(x.axes, *(index.axes for index in indexes.values()))
    detail = (tuple(indexes), ordered(over))
    return node(Op.SCATTER, (x, *indexes.values()), detail, ordered(without(source, over), indexes))


def rename(x: Expression, names: Mapping[Axis, Axis]) -> Expression:
    """The same values over other axes. Two axes given one name leave their diagonal."""
    pairs = {old: names[old] for old in x.axes if names.get(old, old) != old}
    if not pairs:
        return x
    if x.operation == Op.RENAME:
        first = dict(x.detail)
        both = {
            old: pairs.get(first.get(old, old), first.get(old, old)) for old in x.arguments[0].axes
        }
        return rename(x.arguments[0], both)
    renamed = [pairs.get(axis, axis) for axis in x.axes]
    if len(set(renamed)) < len(renamed):
        return take(x, {old: positions(new) for old, new in pairs.items()})
    return node(Op.RENAME, (x,), tuple(pairs.items()), ordered(renamed))


def transpose(x: Expression, pair: Axes) -> Expression:
    return rename(x, {pair[0]: pair[1], pair[1]: pair[0]})


def diagonal(x: Expression, pair: Axes) -> Expression:
    return rename(x, {pair[1]: pair[0]})


def matrix_product(left: Expression, right: Expression, pair: Axes) -> Expression:
    inner = pair[0].twin(SPARE_COPY)
    return contract(rename(left, {pair[1]: inner}), rename(right, {pair[0]: inner}), (inner,))


def times_vector(matrix: Expression, vector: Expression, pair: Axes) -> Expression:
    """The matrix over `pair` times a vector over its first axis."""
    return contract(matrix, rename(vector, {pair[0]: pair[1]}), pair[1:])


def _matrix_function(operation: Op, x: Expression, pair: Axes) -> Expression:
    if operation == Op.CHOLESKY and x.operation == Op.GRAM and x.detail == pair:
        return x.arguments[0]  # still exact where the matrix is singular
    return node(operation, (x,), pair, ordered(x.axes, pair))


inverse: Function = partial(_matrix_function, Op.INVERSE)
cholesky: Function = partial(_matrix_function, Op.CHOLESKY)
gram: Function = partial(_matrix_function, Op.GRAM)


def external(
    function: ExternalFunction,
    arguments: Sequence[Expression],
    cores: Sequence[Axes] = (),
    last: Axes = (),
) -> Expression:
    """The function of each element; or of the arguments over their cores, giving `last`."""
    cores = tuple(cores) or ((),) * len(arguments)
    batch = (without(x.axes, core) for x, core in zip(arguments, cores, strict=True))
    return node(Op.EXTERNAL, tuple(arguments), (function, cores, last), ordered(*batch, last))


def _factored(operation: Op, given: Sequence[Expression], pair: Axes) -> Expression:
    """Of a matrix, its Cholesky factor and any vector. Derivatives pass the factor by."""
    lost = {Op.SOLVE: pair[1:], Op.LOG_DETERMINANT: pair}.get(operation, ())
    axes = without(ordered(pair, *(x.axes for x in given)), lost)
    return node(operation, tuple(given), pair, axes)


def solve(matrix: Expression, vector: Expression, pair: Axes) -> Expression:
    """The inverse of a positive definite matrix, times a vector over its first axis."""
    return _factored(Op.SOLVE, (matrix, cholesky(matrix, pair), vector), pair)


def log_determinant(matrix: Expression, pair: Axes) -> Expression:
    """Of a positive definite matrix."""
    return _factored(Op.LOG_DETERMINANT, (matrix, cholesky(matrix, pair)), pair)


def definite_inverse(matrix: Expression, pair: Axes) -> Expression:
    return _factored(Op.DEFINITE_INVERSE, (matrix, cholesky(matrix, pair)), pair)


_REBUILDERS: dict[Op, Callable[[Sequence[Expression], Any], Expression]] = {
    Op.SUM: lambda given, over: total(given[0], over),
    Op.LARGEST: lambda given, over: largest(given[0], over),
    Op.LOGSUMEXP: lambda given, over: logsumexp(given[0], over),
    Op.CONTRACT: lambda given, over: contract(given[0], given[1], over),
    Op.RENAME: lambda given, pairs: rename(given[0], dict(pairs)),
    Op.TAKE: lambda given, picked: take(given[0], dict(zip(picked, given[1:], strict=True))),
    Op.SCATTER: lambda given, detail: scatter(
        given[0], dict(zip(detail[0], given[1:], strict=True)), detail[1]
    ),
    Op.STACK: lambda given, axis: stack(axis, given),
    Op.CUMULATIVE: lambda given, detail: cumulative(given[0], *detail),
    Op.INVERSE: lambda given, pair: inverse(given[0], pair),
    Op.CHOLESKY: lambda given, pair: cholesky(given[0], pair),
    Op.GRAM: lambda given, pair: gram(given[0], pair),
    **dict.fromkeys(DYNAMIC, lambda given, detail: detail[-1].applied(given)),
    Op.EXTERNAL: lambda given, detail: external(detail[0], given, *detail[1:]),
    **{x: partial(_factored, x) for x in (Op.SOLVE, Op.LOG_DETERMINANT, Op.DEFINITE_INVERSE)},
}


def rebuild(like: Expression, arguments: Sequence[Expression]) -> Expression:
    """The same operation on other arguments."""
    if all(new is old for new, old in zip(arguments, like.arguments, strict=True)):
        return like
    if like.operation in ELEMENTWISE:
        return apply(like.operation, *arguments)
    return _REBUILDERS[like.operation](arguments, like.detail)


def substitute_all(
    roots: Sequence[Expression], replacements: Mapping[Expression, Expression]
) -> list[Expression]:
    """The expressions with some nodes replaced, and whatever becomes constant worked out."""
    done: dict[Expression, Expression] = {}
    for current in postorder(roots, stop=replacements.__contains__):
        if current in replacements:
            done[current] = replacements[current]
        else:
            done[current] = rebuild(current, [done[argument] for argument in current.arguments])
    return [done[root] for root in roots]


def substitute(root: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
    return substitute_all([root], replacements)[0]
