"""A curve's values for new rows: an exact process at new inputs, and draws about an estimate."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axis, shape_of
from genstory.algebra.expression import Expression, constant, symbol, symbols_in
from genstory.algebra.program import Program
from genstory.errors import Notice
from genstory.model.bound import BoundModel, RandomVariable
from genstory.model.curves import too_coarse
from genstory.plan.curves.conditional import curve_conditional
from genstory.workflow.forward.values import Values

# From the Cholesky factor of what the fit leaves open, and places in the batch, to departures.
type Departures = Callable[[Array, Array], Array]

INNOVATION_AXIS = Axis(LABEL, " innovation", 100)  # an estimate's steps, at inputs not yet seen


def balanced_normals(rng: np.random.Generator, size: int, count: int) -> Array:
    """In pairs of opposite sign, so that a linear mean has no Monte Carlo error."""
    half = rng.normal(size=(size // 2, count))
    return np.concatenate([half, -half, rng.normal(size=(size % 2, count))])


def with_curve_draws(
    model: BoundModel, values: Values, batch: Axis, rng: np.random.Generator
) -> Values:
    """An estimate's values, with each curve drawn given the data and the parameters."""
    law = curve_conditional(model, values)
    if law is None:
        return values
    normals = constant(balanced_normals(rng, batch.size, law.axis.size), (batch, law.axis))
    moves = {x: op.contract(normals, y, (law.axis,)) for x, y in law.departures.items()}
    return values | {x: values[x] + move for x, move in moves.items() if x in values}


def _open_processes(model: BoundModel, unseen: Values) -> Iterator[RandomVariable]:
    exact = {x for curve in model.curves if curve.is_exact_process for x in curve.latents}
    return (line for line in model.variables if line.symbol in exact and line.symbol in unseen)


def drawn_at_new_inputs(
    model: BoundModel, values: Values, unseen: Values, batch: Axis, rng: np.random.Generator
) -> tuple[Values, Values]:
    """The values with each exact process completed, and the masks of what is still unseen."""
    values, unseen = dict(values), dict(unseen)
    for line in list(_open_processes(model, unseen)):
        is_new = unseen.pop(line.symbol).array(line.symbol.axes) > 0
        normals = balanced_normals(rng, batch.size, int(is_new.sum()))

        def departures(factor: Array, places: Array, normals: Array = normals) -> Array:
            return np.asarray(normals[places] @ factor.T)

        values[line.symbol] = _completed(model, line, values, is_new, batch, departures)
    return values, unseen


def expected_at_new_inputs(
    model: BoundModel, values: Values, unseen: Values, batch: Axis, innovations: Values
) -> tuple[Values, Values]:
    """The same with conditional means, which an estimate's `innovations` move by small steps."""
    values, unseen = dict(values), dict(unseen)
    for line in list(_open_processes(model, unseen)):
        is_new = unseen.pop(line.symbol).array(line.symbol.axes) > 0
        given = innovations.get(innovations_of(line.symbol), constant(0))
        steps = given.array((batch, INNOVATION_AXIS))

        def departures(factor: Array, places: Array, steps: Array = steps) -> Array:
            narrow = _narrowed(factor) if steps[places].any() else factor[:, :0]
            return np.asarray(steps[places, : narrow.shape[1]] @ narrow.T)

        values[line.symbol] = _completed(model, line, values, is_new, batch, departures)
    return values, unseen


def innovations_of(process: Expression) -> Expression:
    return symbol(f"{process.detail} (innovations)", (INNOVATION_AXIS,))


def _narrowed(factor: Array) -> Array:
    """A factor with few columns, the same variances, and the main correlations."""
    if len(factor) <= INNOVATION_AXIS.size:
        return factor
    mixed = factor @ np.linalg.svd(factor)[2][: INNOVATION_AXIS.size].T
    lacking = np.square(factor).sum(axis=1) - np.square(mixed[:, :-1]).sum(axis=1)
    return np.column_stack([mixed[:, :-1], np.sqrt(np.maximum(lacking, 0))])


def _completed(
    model: BoundModel,
    line: RandomVariable,
    values: Values,
    is_new: Array,
    batch: Axis,
    departures: Departures,
) -> Expression:
    (axis,), old = line.symbol.axes, int(np.sum(~is_new))
    mean, cov = op.substitute_all(line.distribution.expressions(), model.rows)
    sources, order = symbols_in(mean, cov), np.argsort(is_new, kind="stable")
    given = [values.get(x, constant(np.nan)).array((batch, *x.axes)) for x in sources]
    flat = np.column_stack([np.zeros(batch.size), *(x.reshape(batch.size, -1) for x in given)])
    codes = np.unique(flat, axis=0, return_inverse=True)[1].ravel()
    program, result = (
        Program(sources, [mean, cov]),
        np.array(values[line.symbol].array((batch, axis))),
    )
    for code in range(codes.max() + 1):  # one factor serves all the draws with that kernel
        places = np.flatnonzero(codes == code)
        level, matrix = program(*(x[places[0]] for x in given))
        factor, failure = linalg.lapack.dpotrf(matrix.take(order, 0).take(order, 1), lower=True)
        if not failure:
            seen = result[np.ix_(places, order[:old])] - level
            white = linalg.solve_triangular(
                factor[:old, :old], seen.T, lower=True, check_finite=False
            )
            new = level + (factor[old:, :old] @ white).T + departures(factor[old:, old:], places)
            result[np.ix_(places, order[old:])] = new
    return constant(result, (batch, axis))


def approximation_notices(longer: BoundModel, values: Values) -> Iterator[Notice]:
    """An approximation that suits the fitted inputs may not suit those beyond them."""
    if not any(curve.box for curve in longer.curves):
        return
    typical = {
        u.symbol: _median(values[u.symbol], u.symbol)
        for u in longer.parameters
        if u.symbol in values
    }
    for curve in longer.curves:
        if notice := too_coarse(curve, typical, "the fitted kernel, with the new inputs,"):
            yield notice


def _median(x: Expression, source: Expression) -> Expression:
    batch = tuple(axis for axis in x.axes if axis not in source.axes)
    array = x.array((*batch, *source.axes)).reshape(-1, *shape_of(source.axes))
    return constant(np.median(array, axis=0), source.axes)
