"""Evidence that a peak is a maximum. Whatever is in doubt is left to the dense diagnosis.

The kinds that are known here: an interior maximum, a lasso's zeros, straight ridges, and
coordinates that each go to a boundary or to infinity by themselves.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import isqrt

import numpy as np
from scipy import sparse

from genstory.algebra.axes import Array
from genstory.inference.diagnosis.boundary import AT_REST, LOUD, Side
from genstory.inference.diagnosis.identifiability import is_doubtful
from genstory.inference.diagnosis.maximum import LEAST_TOLERANCE, Diagnosis
from genstory.inference.optimize.newton import noise
from genstory.inference.structured.newton import Peak, iterate_at, preconditioner
from genstory.inference.structured.problem import FACTOR_COPIES, Structured
from genstory.numerics.memory import fits
from genstory.numerics.quadratic.arrow import LEAST_CURVATURE, Arrow
from genstory.numerics.quadratic.gram import Gram, Sparse
from genstory.numerics.quadratic.iterative import damping_of
from genstory.numerics.quadratic.roots import DeferredRoot, OversizedRoot, Root
from genstory.numerics.tolerances import PLATEAU_CURVATURE
from genstory.plan.curvature.products import Unstructured
from genstory.plan.density.objective import Objective

_CONVERGED = 1e-10  # nats
_TIED = 1e-7  # a zero whose slope is within this share of its penalty might be no zero
_STEADY = 1e-4  # relative; on the way to infinity, one more step changes a curvature by far more
_INVERSE_ITERATIONS = 8
_LEAST_SHARE = 1e-6  # of the largest, a coordinate's share in a ridge that is not rounding
_FAR, _FAR_LOG = 1e5, 0.06  # along a ridge: in a lone coordinate's standard errors; on a log scale
_ALONG_RIDGE = (1.0, -1.0, 100.0, -100.0)  # times that
_OUT_OF_REACH = 1e12  # so that no step along a ridge brings separated rows back
_INSIDE = (0.0, 2.0, -2.0, 6.0, -6.0)  # on a log or logit scale
_OUTWARDS = (1.0, 3.0, 8.0, 18.0)  # on a log or logit scale
_INWARDS = np.arange(0.0, 100.0, 3.0)
_CLEAR_SLOPE = 1e-14  # there; a ridge's is this large only where it is of the second order
_LEVEL = 1e-11  # a slope there that leaves nothing to gain further out


@dataclass(frozen=True, eq=False)
class _Evidence:
    """That the curvature is positive, over the free coordinates."""

    root: Root
    decrement: float
    widest: Array  # rows: steps of one standard error in the directions that are least sure
    flat: Sparse
    ridge: Array  # a long step along the flat directions


def _level_sides(wide: Structured, peak: Peak) -> Array:
    """The sign of the slope, for each coordinate on a log or logit scale with little curvature."""
    is_level = np.abs(peak.step.gram.rough_diagonal()) <= PLATEAU_CURVATURE
    sides = np.zeros(peak.iterate.point.size)
    sides[peak.free] = np.sign(peak.iterate.gradient[peak.free]) * is_level
    return np.asarray(sides * wide.problem.plan.coordinates.is_transformed)


def off_plateaus(wide: Structured, peak: Peak) -> Array | None:
    """A point with the coordinates that overshot towards a bound brought back; None if none did."""
    sides, point = _level_sides(wide, peak), peak.iterate.point
    slopes = sides * peak.iterate.gradient
    for _ in _INWARDS:
        if not sides.any():
            break
        ahead = sides * iterate_at(wide, point + _OUTWARDS[1] * sides).gradient
        sides, slopes = sides * (ahead > slopes), ahead
        point = point + _OUTWARDS[1] * sides
    return None if np.array_equal(point, peak.iterate.point) else point


def towards_bounds(wide: Structured, peak: Peak) -> tuple[Array, Array]:
    """For each coordinate the side of the boundary where it does best, or 0; and a point there."""
    sides, point = _level_sides(wide, peak), peak.iterate.point
    if not sides.any():
        return sides, point
    slopes = [sides * iterate_at(wide, point + by * sides).gradient for by in _OUTWARDS]
    sides *= np.all(np.array(slopes) >= -AT_REST, axis=0) & (slopes[-1] < _LEVEL)
    return sides, point + _OUTWARDS[-1] * sides


def stays_at_bounds(wide: Structured, point: Array, sides: Array) -> bool:
    """Whether, with the others polished, each loses in proportion to its distance from the bound.

    Its slope then grows by e for each unit inwards. On a ridge that ends at the bound it grows by
    e², and beside the opposite bound it shrinks.
    """
    left = sides.copy()
    for by in _INWARDS:
        if not left.any():
            break
        inner = (point - (by + more) * left for more in (0.0, 1.0))
        near, further = (left * iterate_at(wide, x).gradient for x in inner)
        is_clear = (left != 0) & ~(np.abs(near) < _CLEAR_SLOPE)
        if not np.all(((near > 0) & (2 * near < further) & (further < 4 * near))[is_clear]):
            return False
        left[is_clear] = 0.0
    return not left.any()


def verified(wide: Structured, peak: Peak, away: Array) -> Diagnosis | None:
    """Of the peak's free coordinates. `away` leads further along any that separate their rows."""
    objective, is_held = wide.problem.objective, np.zeros(peak.iterate.point.size, dtype=bool)
    if wide.penalties:
        here = iterate_at(wide, peak.iterate.point + peak.step.move)  # whose zeros are exact
        costs = wide.penalties.at(here.point)
        is_held = (costs > 0) & (here.point == 0)
        if not np.all(np.abs(here.gradient[is_held]) < (1 - _TIED) * costs[is_held]):
            return None
        free = peak.free[~is_held[peak.free]]
        gram = wide.curvature(here.point).restricted(free)
        peak = Peak(here, replace(peak.step, gram=gram, factor=None), free)
    point, value, free = peak.iterate.point, peak.iterate.value, peak.free
    tolerance = max(LEAST_TOLERANCE, 10 * noise(objective, point))
    diagonal = peak.step.gram.rough_diagonal()
    evidence = _by_damping(wide, peak) or _by_factor(wide, peak)
    if evidence is None or tolerance > LOUD or evidence.decrement > max(_CONVERGED, tolerance):
        return None
    embedding = sparse.eye_array(point.size, format="csc")[:, free]
    flat = sparse.csr_array(embedding @ evidence.flat)
    in_ridge, is_transformed = np.diff(flat.indptr) > 0, objective.coordinates.is_transformed
    is_weak = np.zeros(point.size, dtype=bool)
    is_weak[free] = (is_transformed & ~in_ridge)[free] & ~(diagonal > PLATEAU_CURVATURE)
    if not (_is_steady(wide, peak, diagonal) and _slope_back(wide, point, is_weak)):
        return None
    if any(is_doubtful(objective, point, value, embedding @ x, tolerance) for x in evidence.widest):
        return None
    if flat.shape[1] and not _is_level(
        objective, point + _OUT_OF_REACH * away, embedding @ evidence.ridge
    ):
        return None
    if not _are_idle(objective, point, in_ridge & is_transformed):
        return None
    root: Root = DeferredRoot(np.isin(np.arange(point.size), free), lambda: evidence.root)
    if isinstance(evidence.root, OversizedRoot):
        root = OversizedRoot(point.size)
    return Diagnosis(point, value, root, flat, in_ridge, is_held, np.zeros(point.size, dtype=bool))


def _is_steady(wide: Structured, peak: Peak, diagonal: Array) -> bool:
    """Whether each coordinate's own Newton step leaves its curvature as it is."""
    moved = peak.iterate.point + peak.step.move
    moved[peak.free] += peak.iterate.gradient[peak.free] / np.where(diagonal > 0, diagonal, np.inf)
    after = wide.curvature(moved).restricted(peak.free).rough_diagonal()
    return bool(np.allclose(after, diagonal, rtol=_STEADY, atol=0.0))


def _slope_back(wide: Structured, point: Array, marked: Array) -> bool:
    """Whether the slopes of these coordinates point back from both sides, as on no plateau."""
    steps = (way * by for by in _OUTWARDS[:2] for way in (1, -1) if marked.any())
    return all(np.all(x * iterate_at(wide, point + x * marked).gradient[marked] < 0) for x in steps)


def _is_level(objective: Objective, point: Array, way: Array) -> bool:
    value, others = objective.value(point), (point + length * way for length in _ALONG_RIDGE)
    return all(abs(objective.value(x) - value) < LOUD + 10 * noise(objective, x) for x in others)


def _are_idle(objective: Objective, point: Array, marked: Array) -> bool:
    """On a log or logit scale, what is level nearby may be a plateau on the way to infinity."""
    if not marked.any():
        return True
    ways = np.random.default_rng(0).uniform(0.5, 1.0, point.size)
    value, others = objective.value(point), (np.where(marked, to * ways, point) for to in _INSIDE)
    return all(abs(objective.value(x) - value) < LOUD for x in others)


def _long_ridge(factor: Arrow, gram: Gram, flat: Sparse, sizes: Array) -> Array:
    """A mixture of the flat directions, in which no fall can cancel another."""
    if not flat.shape[1]:
        return np.zeros(factor.size)
    longest = abs(sparse.diags_array(1 / sizes) @ flat).max(axis=0).toarray().ravel()
    way = flat @ (np.random.default_rng(0).uniform(0.5, 1.0, flat.shape[1]) / longest)
    for _ in range(2):  # the products have kept digits that their sum has lost
        way = way - factor.solve(gram.times(way))
    return np.asarray(way)


def _by_factor(wide: Structured, peak: Peak) -> _Evidence | None:
    factor = peak.step.factor or wide.factor(wide.entries(peak.step.gram), peak.free)
    if factor is None:
        return None
    white = factor.transposed_times(peak.iterate.gradient[peak.free])
    is_transformed = wide.problem.plan.coordinates.is_transformed
    sizes = np.where(is_transformed, 1.0, 1 + np.abs(peak.iterate.point))[peak.free]
    # One that is weak by itself on a log or logit scale is judged by its slopes.
    is_weak = is_transformed[peak.free] & (factor.units**2 <= PLATEAU_CURVATURE)
    metrics = (factor.units, np.where(is_weak, 0.1 * factor.units, 1 / sizes))
    widest = [_widest(factor, units) for units in metrics if factor.rank]
    if widest and np.linalg.norm(widest[0] * factor.units) ** -2 < 1e-2 * LEAST_CURVATURE:
        return None
    flat = sparse.csc_array(factor.flat)
    shares = np.abs(flat.data) * factor.units[flat.indices]
    largest = np.maximum.reduceat(shares, flat.indptr[:-1]) if flat.nnz else shares
    flat.data[shares < _LEAST_SHARE * np.repeat(largest, np.diff(flat.indptr))] = 0.0
    flat.eliminate_zeros()
    far = np.where(is_transformed[peak.free], _FAR_LOG, np.maximum(sizes, _FAR / factor.units))
    ridge = _long_ridge(factor, peak.step.gram, flat.tocsr(), far)
    return _Evidence(factor, 0.5 * float(white @ white), np.array(widest), flat.tocsr(), ridge)


def _widest(factor: Arrow, units: Array) -> Array:
    """The step of one standard error that is longest in these units, by inverse iteration."""
    step = np.random.default_rng(0).normal(size=factor.size) / units
    for _ in range(_INVERSE_ITERATIONS):
        white = factor.transposed_times(step * units**2)
        step = factor.times(white / np.linalg.norm(white))
    return step


def _by_damping(wide: Structured, peak: Peak) -> _Evidence | None:
    gram, slopes = peak.step.gram, peak.iterate.gradient[peak.free]
    if peak.step.factor or (diagonal := preconditioner(gram)) is None:
        return None
    damping = damping_of(gram, diagonal)
    if damping is None or (border := damping.border(gram, diagonal)) is None:
        return None
    most = slopes @ (slopes / np.where(damping.floor > 0, damping.floor, np.inf))
    root: Root = OversizedRoot(gram.size)
    everything, rows = np.ones(gram.size, dtype=bool), damping.rows
    if 2 * rows < gram.size and fits(isqrt(rows * gram.size), FACTOR_COPIES):
        root = DeferredRoot(everything, partial(damping.root, border))
    elif fits(gram.widest, FACTOR_COPIES):
        root = DeferredRoot(everything, partial(_root, wide, gram, peak.free))
    decrement = 0.5 * float(most + np.sum(np.square(slopes @ border)))
    return _Evidence(root, decrement, border.T, sparse.csr_array((gram.size, 0)), 0 * slopes)


def _root(wide: Structured, gram: Gram, free: Array) -> Root:
    with suppress(Unstructured):
        if factor := wide.factor(wide.entries(gram), free):
            return factor
    return OversizedRoot(gram.size)


def active_of(sides: Array) -> dict[int, Side]:
    return {int(place): Side(int(sides[place])) for place in np.flatnonzero(sides)}
