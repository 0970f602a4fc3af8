"""A density as a JAX function, whose gradient is the algebra's own."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, ordered, padded_shape, shape_of, size_of, without
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.linear import flat_positions
from genstory.algebra.operation import Op, kernel


def _truth(name: str) -> Callable[..., Any]:
    return lambda a, b: getattr(jnp, name)(a, b) * 1.0


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(jnp, name)
        for name in (
            "add subtract multiply divide negative power square sqrt exp expm1 log log1p abs sign "
            "floor ceil sin cos tan arctan tanh hypot minimum maximum logaddexp"
        ).split()
    },
    **{x: _truth(x) for x in "equal not_equal less less_equal logical_and logical_or".split()},
    **{x: getattr(special, x) for x in ("gammaln", "digamma", "ndtr", "ndtri")},
    Op.LOG_NDTR: lambda x: special.log_ndtr(x, series_order=10),
    Op.SIGMOID: jax.nn.sigmoid,
    Op.LOG_SIGMOID: jax.nn.log_sigmoid,
    Op.LOG_ONE_MINUS_EXP: lambda x: jnp.where(
        x > -np.log(2), jnp.log(-jnp.expm1(x)), jnp.log1p(-jnp.exp(x))
    ),
    Op.WHERE: lambda test, a, b: jnp.where(test != 0, a, b),
    Op.SCALE: lambda weight, x: jnp.where(weight == 0, 0.0, weight * x),
    Op.BARRIER: lambda test: jnp.where(test != 0, 0.0, -np.inf),
}
_REDUCTIONS = {Op.SUM: jnp.sum, Op.LARGEST: jnp.max, Op.LOGSUMEXP: special.logsumexp}
_MATRICES = {
    Op.INVERSE: jnp.linalg.inv,
    Op.CHOLESKY: lambda x: jnp.linalg.cholesky(x, symmetrize_input=False),
    Op.GRAM: lambda factor: factor @ factor.swapaxes(-1, -2),
}


def _arranged(array: Any, axes: Axes, onto: Axes) -> Any:
    order = [axes.index(axis) for axis in onto if axis in axes]
    padded = jnp.transpose(array, order).reshape(padded_shape(axes, onto))
    return jnp.broadcast_to(padded, shape_of(onto))


def _places(table: Expression, picked: Axes, indexes: Sequence[Expression], onto: Axes) -> Any:
    found = op.take(flat_positions(table), dict(zip(picked, indexes, strict=True)))
    return found.array(onto).astype(int)


def _value(x: Expression, given: Sequence[Any]) -> Any:
    layouts = [argument.axes for argument in x.arguments]
    first, own, indexes = given[0], layouts[0], x.arguments[1:]

    def all_over(axes: Axes) -> list[Any]:
        return [_arranged(array, has, axes) for array, has in zip(given, layouts, strict=True)]

    if x.operation in _ELEMENTWISE:
        return _ELEMENTWISE[x.operation](*all_over(x.axes))
    if x.operation in _REDUCTIONS:
        return _REDUCTIONS[x.operation](first, tuple(map(own.index, x.detail)))
    if x.operation in _MATRICES:
        last = (*without(x.axes, x.detail), *x.detail)
        return _arranged(_MATRICES[x.operation](*all_over(last)), last, x.axes)
    match x.operation:
        case "contract":
            every = ordered(*layouts)
            left, right, out = ([every.index(a) for a in axes] for axes in (*layouts, x.axes))
            return jnp.einsum(first, left, given[1], right, out)
        case "rename":
            return _arranged(first, tuple(dict(x.detail).get(axis, axis) for axis in own), x.axes)
        case "stack":
            return jnp.stack(all_over(without(x.axes, (x.detail,))), x.axes.index(x.detail))
        case "cumulative":
            return jax.lax.cumsum(*all_over(x.axes), x.axes.index(x.detail[0]), x.detail[1])
        case "take" if all(index.is_constant for index in indexes):
            return jnp.ravel(first)[_places(x.arguments[0], x.detail, indexes, x.axes)]
        case "scatter" if all(index.is_constant for index in indexes):
            source = ordered(without(x.axes, x.detail[0]), x.detail[1])
            into = jnp.zeros(size_of(x.axes)).at[_places(x, x.detail[0], indexes, source)]
            return into.add(_arranged(first, own, source)).reshape(shape_of(x.axes))
    run = kernel(x.operation, x.detail, layouts, x.axes)

    def on_the_host(*arrays: Any) -> Any:
        # JAX may call from a thread in which it has single precision, so doubles travel as bits.
        with np.errstate(all="ignore"):
            found = run(*(np.array(array).view(float)[..., 0] for array in arrays))
        return np.array(found, dtype=float, order="C")[..., None].view(np.uint32)

    bits = (jax.lax.bitcast_convert_type(array, np.uint32) for array in given)
    shape = jax.ShapeDtypeStruct((*shape_of(x.axes), 2), np.uint32)
    found = jax.pure_callback(on_the_host, shape, *bits, vmap_method="sequential")
    return jax.lax.bitcast_convert_type(found, np.float64)


def jax_density(point: Expression, density: Expression) -> Callable[[Any], Any]:
    """The density as a function of the vector. Call it with JAX in double precision."""
    (slope,) = gradients(density, [point])

    def both(vector: Any) -> tuple[Any, Any]:
        found = {point: vector}
        for x in postorder([density, slope]):
            if x.is_constant:
                found[x] = jnp.asarray(x.detail)
            elif x.arguments:
                found[x] = _value(x, [found[argument] for argument in x.arguments])
        return found[density], _arranged(found[slope], slope.axes, point.axes)

    function = jax.custom_vjp(lambda vector: both(vector)[0])
    function.defvjp(both, lambda gradient, weight: (weight * gradient,))
    return function  # type: ignore[no-any-return]
