"""What some rows lack, given what they have: Bayes' rule, for each sample of the parameters.

Classes that matter are enumerated, so sums over them are exact. Anything else that a given value
depends on is drawn many times and weighted (likelihood weighting: Fung and Chang 1990).
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import (
    LABEL,
    STATE,
    Array,
    Axes,
    Axis,
    ordered,
    shape_of,
    size_of,
    without,
)
from genstory.algebra.expression import ONE, ZERO, Expression, constant, postorder
from genstory.errors import DataError, GenstoryError, listed
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.library.families.multivariate import MV_NORMAL
from genstory.model.bound import RandomVariable
from genstory.model.density import unweighted_density
from genstory.workflow.forward.ancestral import (
    at_values,
    conditional_normal,
    needs,
    sample,
    seen_part,
)
from genstory.workflow.forward.conditioned import (
    ConditionedModel,
    History,
    Reader,
    Window,
    lagged_symbols,
)
from genstory.workflow.forward.means import expectation
from genstory.workflow.forward.values import Values, class_labels

ELEMENTS = 1_000_000  # about the size of the largest array made for a window
_MOST_STATES = 1024
_PARTICLES = (128, 512, 2048, 8192)
_LEAST_EFFECTIVE = 25


@dataclass(frozen=True)
class Request:
    summarise: bool = False  # also means and class probabilities
    weighed: Collection[Expression] | None = None  # only these given lines count, and all of them
    hidden: Collection[Expression] = ()  # lacking at the present row, but known for earlier ones


@dataclass(frozen=True, eq=False)
class SampledRows:
    """Constants over `axis`, which stands for `rows`, by the symbols of the whole model."""

    rows: Array
    axis: Axis
    values: Values
    log_evidence: Expression  # of the given values that were weighed
    means: Values = field(default_factory=dict)
    probabilities: Values = field(default_factory=dict)  # over a class axis too


def class_axis(size: int) -> Axis:
    return Axis(LABEL, " class", size)


def sample_forward(
    conditioned: ConditionedModel,
    axis: Axis,
    rows: Array,
    request: Request,
    rng: np.random.Generator,
) -> Iterator[SampledRows]:
    """The rows in windows of bounded size. Those of one window lack the same things."""
    windows: dict[int, Window] = {}
    history: History = {}

    def in_windows(part: Array, particles: int) -> Iterator[SampledRows]:
        step = max(ELEMENTS // _WindowSampler(reader(part[:1]), request, particles).width, 1)
        for start in range(0, len(part), step):
            some = part[start : start + step]
            sampled = _WindowSampler(reader(some), request, particles).run(rng)
            yield from [sampled] if sampled else in_windows(some, particles + 1)

    def reader(part: Array) -> Reader:
        if len(part) not in windows:
            windows[len(part)] = Window(conditioned, axis, len(part))
        return Reader(windows[len(part)], part, history)

    past = [x for x in lagged_symbols(conditioned.model) if axis in x.axes]
    if any(conditioned.open_rows(x, axis)[rows].any() for x in past):
        for place in np.argsort(conditioned.model.timeline(axis).depth[rows], kind="stable"):
            (sampled,) = in_windows(rows[place : place + 1], 0)
            history |= {(x, rows[place]): sampled.values[x] for x in past if x in sampled.values}
            yield sampled
        return
    states = [_state(conditioned, variable, axis)[rows] for variable in conditioned.draws_on(axis)]
    lacks = np.stack(states, axis=1)
    if (lacks == lacks[:1]).all():
        yield from in_windows(rows, 0)
        return
    kinds = np.unique(lacks, axis=0, return_inverse=True)[1].ravel()
    for kind in range(kinds.max() + 1):
        yield from in_windows(rows[kinds == kind], 0)


def _state(conditioned: ConditionedModel, variable: RandomVariable, axis: Axis) -> Array:
    """For each row: 0 if the variable is given, 1 if in part, 2 if not at all."""
    mask = conditioned.mask(variable.symbol)
    inner = without(mask.axes, (axis,))
    return (op.largest(mask, inner) - op.largest(-mask, inner)).array((axis,))


def gathered(parts: list[tuple[SampledRows, Expression]], rows: Array, lead: Axes) -> Array:
    """The windows' constants as one array over `lead` and then the rows, which must rise."""
    whole = np.full((*shape_of(lead), len(rows)), np.nan)
    for window, x in parts:
        whole[..., np.searchsorted(rows, window.rows)] = x.array((*lead, window.axis))
    return whole


class _WindowSampler:
    def __init__(self, reader: Reader, request: Request, effort: int) -> None:
        self.reader, self.request, self.effort = reader, request, effort
        self.conditioned, self.window = reader.conditioned, reader.window
        self.lead = (self.conditioned.batch, self.window.axis)
        lines = self.window.variables
        self.masks = {x: ONE if x in request.hidden else reader.mask(x) for x in lines}
        self.open = [x for x in lines if np.any(self.masks[x].detail)]
        local = {lines[x].symbol: x for x in self.open}
        self.parents = {
            x: [local[y] for y in needs(lines[x]) if local.get(y, x) is not x] for x in lines
        }
        self.evidence = [x for x in lines if self._is_evidence(x)]
        self.upstream = {parent for x in self.evidence for parent in self.parents[x]}
        for x in reversed(self.open):
            self.upstream |= set(self.parents[x] if x in self.upstream else ())
        if request.weighed is not None and not request.summarise:
            kept = lagged_symbols(self.conditioned.model)
            self.open = self.open if kept else [x for x in self.open if x in self.upstream]
        self.states = self._states()
        self.particles: Axes = ()
        if self.upstream - set(self.states):
            self.particles = (Axis(STATE, " particle", _PARTICLES[effort]),)
        self.hidden = ordered(self.states.values(), self.particles)

    def _is_evidence(self, source: Expression) -> bool:
        if np.all(self.masks[source].detail):
            return False
        weighed = self.request.weighed
        return bool(self.parents[source]) if weighed is None else source in weighed

    def _classes(self, source: Expression) -> int:
        variable = next(x for x in self.conditioned.model.variables if x.symbol is source)
        return len(class_labels(self.conditioned.model, variable) or ())

    def _states(self) -> dict[Expression, Axis]:
        used = {parent for x in self.open for parent in self.parents[x]}
        wanted = [x for x in self.open if x in self.upstream]
        wanted += [x for x in self.open if x in used - self.upstream and self.request.summarise]
        states: dict[Expression, Axis] = {}
        for source in wanted:
            size = self._classes(source)
            if size and len(source.axes) == 1 and size * size_of(states.values()) <= _MOST_STATES:
                states[source] = Axis(STATE, f" state {len(states)}", size)
        return states

    @property
    def width(self) -> int:
        """How many numbers one row takes."""
        lines = [self.window.variables[x] for x in (*self.open, *self.evidence)]
        nodes = postorder([y for line in lines for y in (line.symbol, *line.inputs())])
        inner = (size_of(x.axes) for x in nodes if self.window.axis in x.axes)
        classes = (self._classes(x) for x in self.open if self.request.summarise)
        return self.conditioned.batch.size * size_of(self.hidden) * max([1, *inner, *classes])

    def run(self, rng: np.random.Generator) -> SampledRows | None:
        """None if the weighted draws were too few to stand for the rows."""
        reader, lines = self.reader, self.window.variables
        log_weight = ZERO
        for source, line in lines.items():
            if source in self.states:
                reader[line.symbol] = op.positions(self.states[source])
                log_weight = log_weight + reader.evaluate(unweighted_density(line, {}))
                continue
            if source in self.open:
                reader[line.symbol] = self._drawn(source, rng)
            if source in self.evidence:
                log_weight = log_weight + self._log_given(source)
        self._refuse_smoothing()
        total = op.logsumexp(log_weight, self.hidden)
        weight = op.exp(log_weight - total) if self.hidden else ONE
        if self.particles and not self._is_enough(weight):
            return None
        means, probabilities = self._summaries(weight) if self.request.summarise else ({}, {})
        picks = self._resampled(weight, rng)
        values = {x: reader[lines[x].symbol] for x in self.open}
        if self.request.weighed is None or lagged_symbols(self.conditioned.model):
            values |= {x: reader.evaluate(y) for x, y in self.window.recovered.items()}
        spoiled = self._spoiled(weight)
        values = {x: op.take(y, picks) + spoiled for x, y in values.items()}
        evidence = total - log(size_of(self.particles))
        return SampledRows(reader.rows, self.window.axis, values, evidence, means, probabilities)

    def _spoiled(self, weight: Expression) -> Expression:
        """NaN where no state can have led to the given values."""
        return op.where(op.total(weight, self.hidden) > 0, 0, np.nan)

    def _refuse_smoothing(self) -> None:
        """A given value would also say something about the earlier rows that were drawn."""
        latents = {unknown.symbol for unknown in self.conditioned.model.latents}
        hidden = latents & lagged_symbols(self.conditioned.model) & set(self.open)
        if hidden and self.evidence:
            names = listed(sorted(str(x.detail) for x in hidden))
            raise DataError(
                f"these values would change what is known of {names} at the rows before them.",
                column=self.window.variables[self.evidence[0]].name,
                fix="Fit the story to these rows too, and forecast from their end.",
            )

    def _drawn(self, source: Expression, rng: np.random.Generator) -> Expression:
        line, mask = at_values(self.window.variables[source], self.reader), self.masks[source]
        particles = self.particles if source in self.upstream else ()
        evenly = particles[0] if particles else None
        is_shared = not any(self.conditioned.batch in x.axes for x in line.inputs())
        if evenly is None and is_shared and self.request.summarise:
            evenly = self.conditioned.batch
        x = sample(line, (*self.lead, *particles), rng, evenly)
        return self._completed(source, line, x, mask)

    def _completed(
        self, source: Expression, line: RandomVariable, x: Expression, mask: Expression
    ) -> Expression:
        given = self.reader.stored(source)
        if (pins := self.conditioned.model.fixed_rows.get(source)) is not None:
            fixed = constant(pins[..., self.reader.rows], line.symbol.axes)
            x = op.where(op.equal(fixed, fixed), fixed, x)
        if self._is_split(source):
            x = conditional_normal(line.distribution, x, given, mask)
        return op.where(mask, x, given)

    def _is_split(self, source: Expression) -> bool:
        """Whether some joint value is given in part."""
        line, mask = self.window.variables[source], self.masks[source]
        event = line.distribution.event_axes
        if not np.any((op.largest(mask, event) + op.largest(-mask, event)).detail):
            return False
        if line.distribution.family is not MV_NORMAL or line.inverse is not None:
            raise DataError(
                f"a row has only part of it, and {line.distribution.family.name} draws it whole.",
                column=line.name,
                fix="Give all of its elements or none.",
            )
        return True

    def _log_given(self, source: Expression) -> Expression:
        line, mask = self.window.variables[source], self.masks[source]
        inner = without(line.axes, (self.window.axis,))
        if self._is_split(source):
            line = replace(line, distribution=seen_part(line.distribution, line.symbol, mask))
            spare = op.total(mask, line.distribution.event_axes) * LOG_ROOT_TWO_PI
            return op.total(self.reader.evaluate(unweighted_density(line, {})) + spare, inner)
        density = self.reader.evaluate(unweighted_density(line, {}))
        return op.total(op.where(op.largest(mask, line.distribution.event_axes), 0, density), inner)

    def _is_enough(self, weight: Expression) -> bool:
        shares = op.total(weight, without(self.hidden, self.particles))
        effective = (1 / op.total(op.square(shares), self.particles)).array(self.lead)
        typical = np.median(np.nan_to_num(effective), axis=0)
        if typical.min() >= _LEAST_EFFECTIVE:
            return True
        if self.effort + 1 < len(_PARTICLES):
            return False
        names = listed(self.window.variables[x].name for x in self.open if x in self.upstream)
        first = self.conditioned.first.get(self.window.whole, 0)
        row = self.reader.rows[typical.argmin()] - first + 1
        raise GenstoryError(
            f"row {row} pins {names} down so tightly that {_PARTICLES[-1]:,} draws from the story "
            "do not find it.",
            fix="Add the row to the data with that entry empty, and fit again.",
        )

    def _summaries(self, weight: Expression) -> tuple[Values, Values]:
        def averaged(x: Expression) -> Expression:
            return op.total(op.scale(weight, x), self.hidden)

        means, probabilities = {}, {}
        for source in self.open:
            line, mask = self.window.variables[source], self.masks[source]
            value = self.reader[line.symbol]
            settled = source in self.upstream or source in self.states
            if size := self._classes(source):
                each = op.positions(class_axis(size))
                shares = op.equal(value, each)
                if not settled:
                    density = op.substitute(unweighted_density(line, {}), {line.symbol: each})
                    shares = op.where(mask, op.exp(self.reader.evaluate(density)), shares)
                probabilities[source] = averaged(shares)
            elif settled:
                means[source] = averaged(value)
            else:
                evaluated = at_values(line, self.reader)
                mean = self._completed(source, evaluated, expectation(evaluated), mask)
                means[source] = averaged(mean)
        return means, probabilities

    def _resampled(self, weight: Expression, rng: np.random.Generator) -> dict[Axis, Expression]:
        if not self.hidden:
            return {}
        shares = weight.array((*self.lead, *self.hidden)).reshape(*shape_of(self.lead), -1)
        ends = shares.cumsum(axis=-1)
        chosen = (ends[..., :-1] <= rng.random((*shape_of(self.lead), 1)) * ends[..., -1:]).sum(-1)
        places = np.unravel_index(chosen, shape_of(self.hidden))
        return {a: constant(at, self.lead) for a, at in zip(self.hidden, places, strict=True)}
