"""One element's prior density, profile likelihood and smoothed posterior, over a grid."""

from dataclasses import replace
from functools import cached_property
from math import inf

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis
from genstory.algebra.expression import ZERO, Expression, constant, symbols_in
from genstory.algebra.program import Program
from genstory.algebra.ranges import value_range
from genstory.errors import GenstoryError
from genstory.fitted import Fitted
from genstory.inference.point.profile import LikelihoodSurface, profile_curve
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel, Quantity, RandomVariable, Unknown, labelled_value
from genstory.model.density import total_density, unweighted_density
from genstory.plan.density.coordinates import within_reach
from genstory.plan.modes import Intractable, Marginal, mode_plan
from genstory.report.plots.data.values import (
    entry,
    estimate_values,
    evaluated,
    typical_values,
)
from genstory.report.tables.elements import Element
from genstory.workflow.forward.ancestral import sample_unknowns
from genstory.workflow.forward.values import Values, row_axis

_PRIOR_DRAWS = 2000
_BUDGET, _MARGINAL_BUDGET = 3000, 300  # evaluations for a profile; a marginal's are dear
_NORMAL_IQR = 1.34  # in standard deviations
_KDE_MARGIN = 20  # bandwidths; ArviZ reflects a fifth of the window, which must hold a kernel
_KDE_BINS = 4096  # several to a bandwidth, even between two narrow peaks


class Densities:
    """The curves of one fit. What they share is worked out once."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.model = fitted, fitted.model.filled
        self._surfaces: dict[BoundModel, LikelihoodSurface | None] = {}

    def quantity(self, element: Element) -> Quantity:
        return next(quantity for quantity in self.model.reported if quantity.name == element.name)

    def expression(self, element: Element) -> Expression:
        quantity = self.quantity(element)
        return entry(quantity.value, quantity.axes, element.index)

    def unknown(self, element: Element) -> Unknown | None:
        return next((u for u in self.model.unknowns if u.name == element.name), None)

    def is_discrete(self, element: Element) -> bool:
        sources = self.model.unknowns_in([self.quantity(element).value])
        return all(unknown.is_discrete for unknown in sources)

    def limits(self, element: Element) -> tuple[float, float]:
        unknown = self.unknown(element)
        if unknown and unknown.support.kind == "simplex":
            return 0.0, 1.0
        if unknown and unknown.support.kind == "correlation":
            return -1.0, 1.0
        if unknown and unknown.support.kind == "covariance":
            return (0.0 if element.index[-1] == element.index[-2] else -inf), inf
        return value_range(self.quantity(element).value, self.model.ranges)

    def reach(self, element: Element) -> tuple[float, float]:
        """The limits, cut to where the likelihood is not zero."""
        lower, upper = self.limits(element)
        low, high = value_range(self.quantity(element).value, self._within_reach.ranges)
        return max(lower, low), min(upper, high)

    @cached_property
    def _within_reach(self) -> BoundModel:
        return within_reach(self.model)

    def has_flat_prior(self, element: Element) -> bool:
        unknown = self.unknown(element)
        variable = self.model.variable_of(unknown) if unknown else None
        return unknown is not None and (variable is None or not variable.distribution.family.proper)

    def prior(self, element: Element, grid: Array) -> Array | None:
        """The marginal density or mass; None where it is improper."""
        unknown = self.unknown(element)
        variable = self.model.variable_of(unknown) if unknown else None
        if unknown and self.has_flat_prior(element):
            lower, upper = self.limits(element)
            plain = unknown.support.kind in ("real", "integer") and _has_fixed_bounds(unknown)
            width = upper - lower + unknown.is_discrete
            return np.full(grid.shape, 1 / width) if plain and width < inf else None
        if unknown and variable and _is_elementwise(unknown, variable):
            return self._conditional_prior(variable, unknown, element, grid)
        batch = Axis(BATCH, "draw", _PRIOR_DRAWS)
        draws = evaluated(self.expression(element), self._prior_values, (batch,))
        if draws is None:
            return None
        if self.is_discrete(element):
            return np.asarray((draws[:, None] == grid).mean(axis=0))
        return smoothed(draws, grid, self.limits(element))

    def _conditional_prior(
        self, variable: RandomVariable, unknown: Unknown, element: Element, grid: Array
    ) -> Array | None:
        """The density given the parents, averaged over their prior draws."""
        along, batch = Axis(BATCH, "grid", len(grid)), Axis(BATCH, "draw", _PRIOR_DRAWS)
        parents = self.model.unknowns_in(variable.inputs())
        if any(parent.symbol not in self._prior_values for parent in parents):
            return None
        given = {parent.symbol: self._prior_values[parent.symbol] for parent in parents}
        inputs = {
            x: entry(op.substitute(x, given), unknown.axes, element.index)
            for x in variable.inputs()
        }
        distribution = variable.distribution.map(inputs.__getitem__)
        cut = variable.truncation and (
            inputs[variable.truncation[0]],
            inputs[variable.truncation[1]],
        )
        one = replace(
            variable, value=constant(grid, (along,)), distribution=distribution, truncation=cut
        )
        density = op.exp(unweighted_density(one, {}))
        if cut:
            density = op.where((cut[0] <= one.value) * (one.value <= cut[1]), density, 0.0)
        return np.asarray(np.nan_to_num(density.array((along, batch)), posinf=inf).mean(axis=1))

    @cached_property
    def _prior_values(self) -> Values:
        model, batch = self.fitted.model, Axis(BATCH, "draw", _PRIOR_DRAWS)
        # No curve needs the per-row latents, which could fill the memory.
        once = [u for u in model.unknowns if not row_axis(u.axes)]
        variables = tuple(v for v in model.variables if any(v.symbol is u.symbol for u in once))
        priors = replace(model, unknowns=tuple(once), variables=variables)
        rng = np.random.default_rng(self.fitted.settings.seed)
        try:
            return sample_unknowns(priors, dict(model.rows), {}, batch, rng)
        except GenstoryError:  # the constraints leave too little of the prior to draw from
            return {}

    @cached_property
    def _blocks(self) -> list[BoundModel]:
        return blocks(self.model)

    def block_of(self, x: Expression) -> BoundModel | None:
        """The one block whose parameters decide the expression, if there is one."""
        sources = set(self.model.unknowns_in([x]))
        return next((block for block in self._blocks if sources <= set(block.parameters)), None)

    @cached_property
    def _starts(self) -> list[Values]:
        typical = typical_values(self.fitted)
        # The MAP is in the posterior's window, and on one peak where the means fall between two.
        inner = {
            u.symbol
            for u in self.model.parameters
            if self.fitted.map.status.get(u.name) != "boundary"
        }
        mode = estimate_values(self.model, self.fitted.map)
        return [typical | {symbol: x for symbol, x in mode.items() if symbol in inner}, typical]

    def surface(self, block: BoundModel) -> LikelihoodSurface | None:
        if block not in self._surfaces:
            self._surfaces[block] = self._surface(block)
        return self._surfaces[block]

    def _surface(self, block: BoundModel) -> LikelihoodSurface | None:
        if any(u.is_discrete or u.symbol not in self._starts[0] for u in block.parameters):
            return None
        try:
            plan = mode_plan(block, self.fitted.settings.fast)
        except Intractable:
            return None
        objective = plan.objective(ZERO)
        budget = _MARGINAL_BUDGET if isinstance(plan.likelihood, Marginal) else _BUDGET
        known = (v for v in self._starts if all(u.symbol in v for u in block.parameters))
        points = (objective.coordinates.point_of(values) for values in known)
        inside = (p for p in points if np.isfinite(p).all() and np.isfinite(objective.value(p)))
        return next((LikelihoodSurface(objective, point, budget) for point in inside), None)

    def log_likelihood(self, element: Element, grid: Array) -> Array | None:
        """The profile over the other parameters; NaN where the search failed."""
        x = self.expression(element)
        block = self.block_of(x)
        if block is None:
            return None
        if [unknown.symbol for unknown in block.unknowns] == [x] and not block.partitions:
            total = op.add_all(total_density(variable, {}) for variable in block.observed)
            program = Program([x], [total])
            return np.array([float(program(value)[0]) for value in grid])
        surface = self.surface(block)
        return None if surface is None else profile_curve(surface, x, grid)


def _has_fixed_bounds(unknown: Unknown) -> bool:
    return all(b.is_constant and not b.axes for b in (unknown.support.lower, unknown.support.upper))


def _is_elementwise(unknown: Unknown, variable: RandomVariable) -> bool:
    plain = unknown.support.kind in ("real", "integer") and _has_fixed_bounds(unknown)
    is_direct = variable.value is unknown.symbol is labelled_value(unknown)
    return (
        plain
        and is_direct
        and not variable.distribution.event_axes
        and variable.symbol not in symbols_in(*variable.inputs())
    )


def smoothed(draws: Array, grid: Array, limits: tuple[float, float]) -> Array | None:
    """ArviZ's kernel density estimate, reflected at the limits.

    ArviZ bins the whole range of what it is given, so heavy tails would blur the peak. It is
    given only the draws near the grid, and a bandwidth that tails do not inflate.
    """
    finite = draws[np.isfinite(draws)]
    if finite.size < 2 or not (bandwidth := _bandwidth(finite)) > 0:
        return None
    low = max(grid[0] - _KDE_MARGIN * bandwidth, limits[0])
    high = min(grid[-1] + _KDE_MARGIN * bandwidth, limits[1])
    near = finite[(low <= finite) & (finite <= high)]
    if not (near.size and low < high):
        return np.zeros(grid.shape)
    places, density, _ = array_stats.kde_linear(
        near, bw=bandwidth, custom_lims=(low, high), grid_len=_KDE_BINS
    )
    inside = (limits[0] <= grid) & (grid <= limits[1])
    return np.asarray(inside * np.interp(grid, places, density) * near.size / draws.size)


def _bandwidth(draws: Array) -> float:
    """Silverman's rule of thumb, on the width of one peak where there are several."""
    spread = min(draws.std(), stats.iqr(draws) / _NORMAL_IQR) or draws.std()
    ranked, quarter = np.sort(draws), max(draws.size // 4, 1)
    peak = 2 * np.min(ranked[quarter:] - ranked[:-quarter])  # from the shortest quarter
    return float(1.1 * np.clip(peak, spread / 10, spread) * draws.size**-0.2)
