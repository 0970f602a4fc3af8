"""Rough coordinates at which some expressions take wanted values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, arrange, shape_of, size_of
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op, inverted
from genstory.algebra.program import Program
from genstory.plan.density.coordinates import Coordinates

type Equations = tuple[sparse.csr_array, Array]

_MOST_CURVED = 60  # coordinates that are matched by iteration
_LINKS = (Op.EXP, Op.SIGMOID, Op.NDTR, Op.SQRT)


@dataclass(frozen=True, eq=False)
class MatchTarget:
    """The expression, laid flat over the axes, should be `wanted` at `rows`."""

    expression: Expression
    axes: Axes
    rows: Array
    wanted: Array
    is_positive: bool = False


def values_at(
    coordinates: Coordinates, point: Array, batch: Axes = ()
) -> dict[Expression, Expression]:
    found = op.substitute_all(list(coordinates.values.values()), coordinates.at(point, batch))
    return dict(zip(coordinates.values, found, strict=True))


def mask_of(coordinates: Coordinates, symbols: set[Expression]) -> Array:
    """Which coordinates belong to the unknowns with these symbols."""
    chosen = [ONE if unknown.symbol in symbols else ZERO for unknown in coordinates.unknowns]
    return coordinates.joined(chosen).astype(bool)


def matched(coordinates: Coordinates, wishes: Sequence[MatchTarget], rest: Array) -> Array:
    """By least squares: at once where that is linear, then by iteration for the other unknowns."""
    symbols = list(coordinates.values)
    systems = {wish: _equations(wish, symbols) for wish in wishes}
    values = _solved([own for own in systems.values() if own], values_at(coordinates, rest))
    for unknown in coordinates.unknowns:
        if unknown.support.kind == "ordered" and len(unknown.axes) == 1:
            values[unknown.symbol] = constant(np.sort(values[unknown.symbol].array()), unknown.axes)
    point = coordinates.point_of(values)
    point = np.where(np.isfinite(point), point, rest)
    curved = [wish for wish, own in systems.items() if not own]
    settled = set(symbols_in(*(wish.expression for wish, own in systems.items() if own)))
    moving = mask_of(coordinates, set(symbols_in(*(wish.expression for wish in curved))) - settled)
    return (
        _iterated(coordinates, curved, point, moving) if 0 < moving.sum() <= _MOST_CURVED else point
    )


def _equations(wish: MatchTarget, symbols: Sequence[Expression]) -> Equations | None:
    x, wanted = wish.expression, wish.wanted
    with np.errstate(all="ignore"):
        while x.operation in _LINKS:
            x, wanted = x.arguments[0], inverted(x.operation, wanted)
    form = affine(x, symbols)
    if not (form and form.terms and form.has_constant_design and np.isfinite(wanted).all()):
        return None
    offset = form.offset.array(wish.axes).ravel()
    return form.design(wish.axes, symbols)[wish.rows], wanted - offset[wish.rows]


def _solved(
    equations: Sequence[Equations], values: dict[Expression, Expression]
) -> dict[Expression, Expression]:
    flat = np.concatenate([np.zeros(0), *(v.array(x.axes).ravel() for x, v in values.items())])
    if equations:
        design = sparse.vstack([own for own, _ in equations])
        gram, pull = design.T @ design, design.T @ np.concatenate([t for _, t in equations])
        used = np.flatnonzero(gram.diagonal())
        norms = np.sqrt(gram.diagonal()[used])
        scaled = gram.tocsr()[used][:, used].toarray() / np.outer(norms, norms)
        flat[used] = np.linalg.lstsq(scaled, pull[used] / norms)[0] / norms
    parts = np.split(flat, np.cumsum([size_of(x.axes) for x in values]))
    pairs = zip(values, parts, strict=False)
    return {x: constant(part.reshape(shape_of(x.axes)), x.axes) for x, part in pairs}


def _iterated(
    coordinates: Coordinates, wishes: Sequence[MatchTarget], point: Array, moving: Array
) -> Array:
    outputs = op.substitute_all([wish.expression for wish in wishes], coordinates.values)
    program, moved = Program(coordinates.symbols, outputs), point.copy()

    def misses(part: Array) -> Array:
        moved[moving], found = part, []
        for wish, x, array in zip(wishes, outputs, program(*coordinates.split(moved)), strict=True):
            own = arrange(array, x.axes, wish.axes).ravel()[wish.rows]
            found.append(np.log(own / wish.wanted) if wish.is_positive else own - wish.wanted)
        return np.asarray(np.nan_to_num(np.concatenate(found), nan=1e3).clip(-1e100, 1e100))

    with np.errstate(all="ignore"):
        start = np.where(coordinates.is_transformed | (point > 0), point, 1.0)[moving]
        moved[moving] = optimize.least_squares(misses, start, max_nfev=40, gtol=None).x
    return moved
