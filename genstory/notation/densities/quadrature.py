"""The mass of a density, and draws from it, by the trapezoid rule on a stretched grid.

The support is mapped to the whole line by a log or a logit, and the line is stretched by sinh, so
that the rule converges quickly despite poles and long tails (Takahasi and Mori's method).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axis
from genstory.algebra.expression import Expression, constant

_REACH = 6.5  # in sinh's argument: 330 spreads each way
_FURTHER, _LATE = 12.0, 11  # the outermost steps lengthen, by that power, to cover Cauchy tails
_LARGEST_LOG = 300.0  # nodes beyond it are put at it, so that no square overflows
_LARGEST_LOGIT = 36.0  # beyond it 1 - x is 0
_MOST_COUNTS = 1_000_000
_REFINEMENTS, _FEWEST_NODES = 3, 200
_NEGLIGIBLE = 40.0  # nats below the heaviest node


@dataclass(frozen=True)
class Grid:
    """Nodes over `axis`, and the logs of their weights."""

    axis: Axis
    nodes: Expression
    log_weights: Expression

    def log_mass(self, log_density: Expression) -> Expression:
        return op.logsumexp(log_density + self.log_weights, (self.axis,))


def to_line(values: Array, lower: float, upper: float) -> Array:
    """Values inside the support, on the scale on which the grid is even."""
    with np.errstate(all="ignore"):
        if np.isfinite(lower) and np.isfinite(upper):
            return np.asarray(special.logit((values - lower) / (upper - lower)))
        if np.isfinite(lower) or np.isfinite(upper):
            return np.asarray(
                np.log(values - lower) if np.isfinite(lower) else np.log(upper - values)
            )
    return values


def grid(
    ends: tuple[Expression, Expression],
    size: int,
    centre: float = 0.0,
    spread: float = 1.0,
    has_pole: bool = True,
) -> Grid:
    """Only a pole at 0 needs nodes so near it that a negative power overflows there."""
    lower, upper = ends
    has_lower, has_upper = not lower.equals(-np.inf), not upper.equals(np.inf)
    steps = np.linspace(-_REACH, _REACH, size)
    further = 0.0 if has_lower or has_upper else _FURTHER  # a log or a logit goes far enough
    angles = steps + further * (steps / _REACH) ** _LATE
    rates = 1 + further * _LATE / _REACH * (steps / _REACH) ** (_LATE - 1)
    line = centre + spread * np.sinh(angles)
    widths = spread * np.cosh(angles) * rates * (steps[1] - steps[0])
    if has_lower or has_upper:
        kept = (line > -_LARGEST_LOG) & (
            line < (_LARGEST_LOGIT if has_lower and has_upper else _LARGEST_LOG)
        )
        kept &= (line > -_LARGEST_LOGIT) | (lower.equals(0) and has_pole)
        line, widths = line[kept], widths[kept]
    axis = Axis(LABEL, "quadrature_node", len(line))

    def on_axis(values: Array) -> Expression:
        return constant(values, (axis,))

    if has_lower and has_upper:
        slopes = special.log_expit(line) + special.log_expit(-line) + np.log(widths)
        width = upper - lower
        return Grid(
            axis, lower + width * on_axis(special.expit(line)), op.log(width) + on_axis(slopes)
        )
    if has_lower or has_upper:
        nodes = lower + on_axis(np.exp(line)) if has_lower else upper - on_axis(np.exp(line))
        return Grid(axis, nodes, on_axis(line + np.log(widths)))
    return Grid(axis, on_axis(line), on_axis(np.log(widths)))


def counts(ends: tuple[Expression, Expression], size: int) -> Grid:
    """The first whole numbers of a support. Those past its end have no weight."""
    lower, upper = ends
    if lower.is_constant and upper.is_constant:
        size = int(min(np.max(upper.detail) - np.min(lower.detail) + 1, size))
    axis = Axis(LABEL, "quadrature_node", min(size, _MOST_COUNTS))
    nodes = lower + op.positions(axis)
    return Grid(axis, op.minimum(nodes, upper), op.barrier(nodes <= upper))


def refined(
    log_density: Callable[[Array], Array], nodes: Array, log_masses: Array
) -> tuple[Array, Array]:
    """For each row whose mass lies on a few nodes, as many nodes again on just that stretch."""
    size, rows = nodes.shape[1], np.arange(len(nodes))
    for _ in range(_REFINEMENTS):
        finite = np.nan_to_num(log_masses, nan=-np.inf)
        heavy = finite >= finite.max(axis=1, keepdims=True) - _NEGLIGIBLE
        first, last = heavy.argmax(axis=1) - 1, size - heavy[:, ::-1].argmax(axis=1)
        is_narrow = (last - first < _FEWEST_NODES) & (first >= 0) & (last < size)
        if not is_narrow.any():
            break
        ends = nodes[rows, np.maximum(first, 0)], nodes[rows, np.minimum(last, size - 1)]
        even = np.linspace(*ends, size, axis=1)
        masses = log_density(even) + np.log(np.abs(even[:, 1:2] - even[:, :1]))
        nodes = np.where(is_narrow[:, None], even, nodes)
        log_masses = np.where(is_narrow[:, None], masses, log_masses)
    return nodes, log_masses


def draw(rng: np.random.Generator, nodes: Array, log_masses: Array, is_discrete: bool) -> Array:
    """One value for each row of nodes, by inverting the CDF that their masses add up to."""
    masses = np.exp(
        np.nan_to_num(log_masses - np.nanmax(log_masses, axis=1, keepdims=True), nan=-np.inf)
    )
    cells = masses if is_discrete else (masses[:, 1:] + masses[:, :-1]) / 2
    below, rows = np.cumsum(cells, axis=1), np.arange(len(nodes))
    goal = rng.random(len(nodes)) * below[:, -1]
    cell = np.minimum((below < goal[:, None]).sum(axis=1), cells.shape[1] - 1)
    if is_discrete:
        return np.asarray(nodes[rows, cell])
    share = 1 - (below[rows, cell] - goal) / cells[rows, cell]
    return np.asarray(nodes[rows, cell] + share * (nodes[rows, cell + 1] - nodes[rows, cell]))
