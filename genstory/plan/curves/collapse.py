"""Exact Gaussian processes under Normal noise, integrated out in closed form.

Rows that share their inputs form a cell, which the processes see only through its weighted mean.
See Rasmussen and Williams (2006), section 2.2; the draws follow Matheron's rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Array, Axes, Axis, shape_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, constant, postorder, symbol, symbols_in
from genstory.algebra.linear import linear_parts
from genstory.algebra.operation import Op
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import pair_of
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.model.bound import BoundModel, RandomVariable
from genstory.model.curves import evaluated
from genstory.model.density import total_density
from genstory.plan.density.factors import Values
from genstory.plan.laplace.marginalization import EXACTLY, integration_method

_MOST_CELLS = 5_000


@dataclass(frozen=True, eq=False)
class _Use:
    """A process enters each cell as a factor times its value at one input."""

    line: RandomVariable
    places: Expression
    factors: Expression

    @property
    def axis(self) -> Axis:
        return self.line.symbol.axes[0]

    @property
    def mean(self) -> Expression:
        return self.line.distribution.arguments["mu"]

    @property
    def covariance(self) -> Expression:
        return self.line.distribution.arguments["cov"]

    def at_cells(self, x: Expression) -> Expression:
        if self.places.axes == (self.axis,):
            return self.factors * x
        return self.factors * op.take(x, {self.axis: self.places})

    def from_cells(self, x: Expression) -> Expression:
        return op.scatter(self.factors * x, {self.axis: self.places}, self.places.axes)

    def between_cells(self) -> Expression:
        cell, twin = pair_of(self.places.axes[0])
        others = [op.rename(x, {cell: twin}) for x in (self.places, self.factors)]
        picks = dict(zip(pair_of(self.axis), (self.places, others[0]), strict=True))
        picked = self.covariance if cell == self.axis else op.take(self.covariance, picks)
        return self.factors * others[1] * picked


@dataclass(frozen=True, eq=False)
class Collapse:
    """One observed line, and the processes in its mean."""

    line: RandomVariable
    uses: tuple[_Use, ...]
    cell: Axis
    precisions: Expression  # of each cell's mean
    means: Expression  # of what the rest of the line leaves, by cell
    within: Expression  # the rows' log density about their cells' means

    @property
    def _pair(self) -> Axes:
        return pair_of(self.cell)

    @cached_property
    def _covariance(self) -> Expression:
        noise = op.identity(*self._pair) * (1 / self.precisions)
        return op.add_all(use.between_cells() for use in self.uses) + noise

    @cached_property
    def density(self) -> Expression:
        """Of the line, with the processes integrated out."""
        departures = self.means - op.add_all(use.at_cells(use.mean) for use in self.uses)
        pulls = op.solve(self._covariance, departures, self._pair)
        volume = op.log_determinant(self._covariance, self._pair)
        volume = volume + op.total(op.log(self.precisions), (self.cell,))
        return self.within - 0.5 * (op.contract(departures, pulls, (self.cell,)) + volume)

    def _conditioned(self, priors: Sequence[Expression], noise: Expression) -> Values:
        seen = op.add_all(use.at_cells(x) for use, x in zip(self.uses, priors, strict=True))
        pulls = op.solve(self._covariance, self.means - seen - noise, self._pair)
        return {
            use.line.symbol: prior
            + op.times_vector(use.covariance, use.from_cells(pulls), pair_of(use.axis))
            for use, prior in zip(self.uses, priors, strict=True)
        }

    @cached_property
    def modes(self) -> Values:
        """Each process's conditional mean, in the other unknowns."""
        return self._conditioned([use.mean for use in self.uses], ZERO)

    def draws(self, values: Values, batch: Axes, rng: np.random.Generator) -> Values:
        """Of the processes, given draws of the other unknowns."""
        axes = (*(use.axis for use in self.uses), self.cell)
        *standards, noise = sources = [symbol(f"standard {k}", (a,)) for k, a in enumerate(axes)]
        priors = [
            use.mean + op.times_vector(op.cholesky(use.covariance, pair), z, pair)
            for use, z in zip(self.uses, standards, strict=True)
            for pair in [pair_of(use.axis)]
        ]
        drawn = self._conditioned(priors, noise / op.sqrt(self.precisions))
        normals = {
            x: constant(rng.normal(size=shape_of((*batch, *x.axes))), (*batch, *x.axes))
            for x in sources
        }
        return dict(zip(drawn, evaluated(list(drawn.values()), {**values, **normals}), strict=True))

    def conditional_density(self, values: Values) -> float:
        """The log density of the processes' values, given the data and the other unknowns."""
        gaps = [use.line.symbol - self.modes[use.line.symbol] for use in self.uses]
        seen = op.add_all(use.at_cells(gap) for use, gap in zip(self.uses, gaps, strict=True))
        cells = op.total(op.log(self.precisions) - self.precisions * op.square(seen), (self.cell,))
        total = 0.5 * (cells + op.log_determinant(self._covariance, self._pair))
        for use, gap in zip(self.uses, gaps, strict=True):
            pair = pair_of(use.axis)
            distance = op.contract(gap, op.solve(use.covariance, gap, pair), pair[:1])
            total = total - 0.5 * (distance + op.log_determinant(use.covariance, pair))
            total = total - use.axis.size * LOG_ROOT_TWO_PI
        return float(op.substitute(total, values).detail)


@dataclass(frozen=True, eq=False)
class Collapsed:
    """A model without some processes and their lines, whose density is here instead."""

    model: BoundModel
    parts: tuple[Collapse, ...] = ()

    @property
    def density(self) -> Expression:
        return op.add_all(part.density for part in self.parts)

    @property
    def methods(self) -> tuple[str, ...]:
        names = [use.line.name for part in self.parts for use in part.uses]
        return (integration_method(names, EXACTLY),) if names else ()

    def modes(self, values: Values) -> Values:
        modes = {x: mode for part in self.parts for x, mode in part.modes.items()}
        return dict(zip(modes, op.substitute_all(list(modes.values()), values), strict=True))

    def draws(self, values: Values, batch: Axes, rng: np.random.Generator) -> Values:
        return {x: y for part in self.parts for x, y in part.draws(values, batch, rng).items()}

    def conditional_density(self, values: Values) -> float:
        return sum(part.conditional_density(values) for part in self.parts)


def collapsed(model: BoundModel) -> Collapsed:
    """Takes a filled block."""
    exact = {x for curve in model.curves if curve.is_exact_process for x in curve.latents}
    if not exact or any(unknown.is_discrete for unknown in model.unknowns):
        return Collapsed(model)
    users = [symbols_in(*variable.inputs()) for variable in model.variables]
    lone = [
        v for v in model.variables if v.symbol in exact and sum(v.symbol in x for x in users) == 1
    ]
    parts = tuple(filter(None, (_collapse(model, line, lone) for line in model.observed)))
    gone = {part.line.symbol for part in parts}
    gone |= {use.line.symbol for part in parts for use in part.uses}
    rest = replace(
        model,
        unknowns=tuple(u for u in model.unknowns if u.symbol not in gone),
        variables=tuple(v for v in model.variables if v.symbol not in gone),
    )
    return Collapsed(rest, parts) if parts else Collapsed(model)


def _collapse(
    model: BoundModel, line: RandomVariable, processes: Sequence[RandomVariable]
) -> Collapse | None:
    is_plain = line.distribution.family is NORMAL and not (line.truncation or line.censoring)
    is_by_row = len(line.axes) == 1 and line.axes[0].kind == ROW and line.gate is None
    if not (is_plain and is_by_row and line.value.is_constant and line.counted.is_constant):
        return None
    mu, sigma = (line.distribution.arguments[name] for name in ("mu", "sigma"))
    lines = {x.symbol: x for x in processes if x.symbol in symbols_in(mu)}
    takes = [x for x in postorder([mu]) if x.operation == Op.TAKE and x.arguments[0] in lines]
    holes = {x: symbol(f"process {k}", line.axes) for k, x in enumerate(takes)}
    linear = op.substitute(mu, holes)
    if len(takes) != len(lines) or not lines or lines.keys() & set(symbols_in(sigma, linear)):
        return None
    slopes = gradients(op.total(linear, line.axes), list(holes.values()))
    columns = [
        x for take, slope in zip(takes, slopes, strict=True) for x in (take.arguments[1], slope)
    ]
    is_linear = linear_parts([linear], list(holes.values()))[linear]
    if not (is_linear and all(x.is_constant for x in columns)):
        return None
    counted = line.counted.array(line.axes) > 0
    keys = np.column_stack([x.array(line.axes) for x in columns])
    cells, codes = np.unique(keys[counted], axis=0, return_inverse=True)
    if len(cells) > _MOST_CELLS:
        return None
    (first,) = takes[0].arguments[0].axes
    is_direct = len(takes) == 1 and np.array_equal(cells[:, 0], np.arange(first.size))
    cell = first if is_direct else Axis(LABEL, " cell", len(cells))
    uses = tuple(
        _Use(lines[take.arguments[0]], constant(at, (cell,)), _one_if_alike(factors, cell))
        for take, at, factors in zip(takes, cells.T[::2], cells.T[1::2], strict=True)
    )
    places = np.zeros(len(counted))
    places[counted] = codes.ravel()
    by_cell = {cell: constant(places, line.axes)}
    rest = op.substitute(linear, dict.fromkeys(holes.values(), ZERO))
    weights = op.scale(line.counted, 1 / op.square(sigma))
    precisions = op.scatter(weights, by_cell, line.axes)
    means = op.scatter(op.scale(weights, line.value - rest), by_cell, line.axes) / precisions
    arguments = {"mu": rest + op.take(means, by_cell), "sigma": sigma}
    about_means = replace(line, distribution=replace(line.distribution, arguments=arguments))
    return Collapse(line, uses, cell, precisions, means, total_density(about_means, model.ranges))


def _one_if_alike(factors: Array, cell: Axis) -> Expression:
    return constant(factors[0]) if np.all(factors == factors[0]) else constant(factors, (cell,))
