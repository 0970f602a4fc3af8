"""An exact Gaussian process on a plot's grid, from its values at the fitted inputs."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import linalg

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, arrange, ordered, shape_of, without
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.algebra.operation import Op
from genstory.algebra.program import Program
from genstory.model.bound import BoundModel
from genstory.model.curves import INPUTS, Curve, coordinates, covariance


def between_inputs(
    model: BoundModel, roots: Sequence[Expression], values: Mapping[Expression, Expression]
) -> dict[Expression, Expression]:
    """A value for each use of a process at inputs of the plot's choosing.

    For one set of values it is the conditional mean. For a batch it is a draw at each point.
    """
    curves = {curve.latents[0]: curve for curve in model.curves if curve.is_exact_process}
    uses = {}
    for x in postorder(roots) if curves else ():
        source, *places = x.arguments or (x,)
        if x.operation == Op.TAKE and source in curves and source in values:
            line = next(line for line in model.variables if line.symbol is source)
            sources = model.unknowns_in(line.inputs())
            if INPUTS in (axis.name for axis in places[0].axes) and all(
                u.symbol in values for u in sources
            ):
                mean, points = line.distribution.arguments["mu"], op.substitute(places[0], values)
                uses[x] = _at(curves[source], mean, points, values)
    return uses


def _at(
    curve: Curve, mean: Expression, points: Expression, values: Mapping[Expression, Expression]
) -> Expression:
    (source,), kernel = curve.latents, curve.kernel
    assert kernel is not None
    (axis,), inputs = source.axes, next(a for a in points.axes if a.name == INPUTS)
    grid, batch = without(points.axes, (inputs,)), without(values[source].axes, (axis,))
    seen, new = (
        coordinates(curve.points, axis),
        [op.take(points, {inputs: k}) for k in range(inputs.size)],
    )
    parts = [source - mean, mean, covariance(kernel, seen, axis)]
    parts += [kernel.covariance(seen, new), kernel.covariance(new, new)]
    layouts: list[Axes] = [(axis,), (), ordered(parts[2].axes), (axis, *grid), grid]
    sources = symbols_in(*parts)
    given = [values[x].array((*batch, *x.axes)).reshape(-1, *shape_of(x.axes)) for x in sources]
    program, count = Program(sources, parts), len(given[0])
    rng, result = np.random.default_rng(0), np.empty((count, int(np.prod(shape_of(grid)))))
    for place in range(count):
        arrays = zip(program(*(x[place] for x in given)), parts, layouts, strict=True)
        gaps, level, within, across, whole = (arrange(a, x.axes, axes) for a, x, axes in arrays)
        factor = linalg.lapack.dpotrf(within, lower=True)[0]
        white, shares = (_whitened(factor, x) for x in (gaps, across.reshape(axis.size, -1)))
        sd = np.sqrt(np.maximum(whole.ravel() - np.square(shares).sum(axis=0), 0)) * bool(batch)
        result[place] = level + white @ shares + sd * rng.normal()
    return constant(result.reshape(shape_of((*batch, *grid))), (*batch, *grid))


def _whitened(factor: Array, x: Array) -> Array:
    return np.asarray(linalg.solve_triangular(factor, x, lower=True, check_finite=False))
