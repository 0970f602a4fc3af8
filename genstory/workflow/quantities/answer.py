"""One answer as a batch of values for the unknowns, from which any quantity's table follows.

A posterior's batch is its draws. An estimate's is its point, a small step either way along each
column of its covariance's factor (the delta method, by differences), and probes that show what
the data leave open.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, Axis, size_of
from genstory.algebra.expression import Expression, constant
from genstory.errors import GenstoryError, listed
from genstory.fitted import BoundStory, Fitted
from genstory.inference.adjusted.method import Search
from genstory.inference.point.estimate import conditional_modes
from genstory.inference.point.statuses import (
    BOUNDARY,
    DIVERGES,
    FAILED,
    NOT_UNIQUE,
    OK,
    UNDEFINED,
    Elements,
    JointSolution,
    limit_along,
)
from genstory.inference.posterior.moments import has_heavy_tails
from genstory.library.families.family import REAL
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.plan.density.matching import values_at
from genstory.results import STATUSES
from genstory.workflow.forward.ancestral import needs
from genstory.workflow.forward.values import (
    Values,
    batch_axis,
    posterior_of,
    posterior_values,
    sample_shape,
)
from genstory.workflow.options import ANSWERS, one_of, tails_of
from genstory.workflow.quantities.curves import CurveSteps
from genstory.workflow.quantities.intervals import Scale, critical_value

type Functional = Callable[[Values, Axis], Expression]  # from values over a batch to a constant

MOST_NUMBERS = 2_000_000  # in one array of a batch
_STEP = 1e-3  # in standard errors
_RIDGE_STEP = 1e-4  # relative to the coordinates
_UNMOVED = 1e-7  # a quantity that changes by a smaller share over that step is estimable
_AT_A_BOUND = 700.0  # on a log or logit scale; the farthest whose exponential is a number


@dataclass(frozen=True, eq=False)
class Answer(ABC):
    story: BoundStory

    @property
    @abstractmethod
    def values(self) -> Values:
        """Of the unknowns, over `batch`."""

    @property
    @abstractmethod
    def batch(self) -> Axis: ...

    @abstractmethod
    def table(self, array: Array, prob: float, scale: Scale) -> pd.DataFrame:
        """A row for each column of an array over the batch."""

    @abstractmethod
    def average(self, f: Functional, axes: Axes) -> Array:
        """The estimate alone, flattened: at the point, or averaged over the draws."""

    @property
    def rows(self) -> int:
        return max((size_of(v.symbol.axes) for v in self.story.model.observed), default=1)

    def over_batch(self, f: Functional, axes: Axes, width: int = 1) -> Array:
        """The functional, with a column for each element. It holds `width` numbers a row."""
        return np.concatenate([self._at(f, axes, places) for places in self._chunks(width)])

    def _chunks(self, width: int = 1) -> list[Array]:
        count = min(-(-self.batch.size * self.rows * width // MOST_NUMBERS), self.batch.size)
        return np.array_split(np.arange(self.batch.size), count)

    def _at(self, f: Functional, axes: Axes, places: Array) -> Array:
        part = batch_axis(len(places))
        picked = {self.batch: constant(places, (part,))}
        with np.errstate(all="ignore"):
            x = f({source: op.take(y, picked) for source, y in self.values.items()}, part)
        return x.array((part, *axes)).reshape(len(places), -1)


@dataclass(frozen=True, eq=False)
class PosteriorAnswer(Answer):
    story: Fitted

    @property
    def batch(self) -> Axis:
        return batch_axis(int(np.prod(sample_shape(self.story))))

    @cached_property
    def values(self) -> Values:
        return posterior_values(self.story.model, posterior_of(self.story), self.batch)

    def average(self, f: Functional, axes: Axes) -> Array:
        sums = (self._at(f, axes, places).sum(axis=0) for places in self._chunks())
        return np.asarray(sum(sums) / self.batch.size)

    @np.errstate(all="ignore")
    def table(self, array: Array, prob: float, scale: Scale) -> pd.DataFrame:
        low, high = np.quantile(array, tails_of(prob), axis=0)
        mean, sd = array.mean(axis=0), array.std(axis=0, ddof=1)
        is_heavy = has_heavy_tails(array)
        status = np.select([np.isnan(mean), is_heavy], ["undefined", "heavy_tails"], "ok")
        mean, sd = np.where(is_heavy, np.nan, [mean, sd])
        return pd.DataFrame(
            {"estimate": mean, "se": sd, "low": low, "high": high, "status": status}
        )


@dataclass(frozen=True, eq=False)
class PointAnswer(Answer):
    search: Search

    @property
    def solved(self) -> JointSolution:
        return self.search.solved

    @cached_property
    def _curves(self) -> CurveSteps:
        return CurveSteps(
            self.story.model, conditional_modes(self.solved) if self.story.model.curves else {}
        )

    @cached_property
    def _points(self) -> dict[str, Array]:
        diagnosis = self.solved.diagnosis
        # A spread at 0 is put there. One at infinity stays where formulas still keep their digits.
        centre = np.where(diagnosis.limit == -np.inf, -_AT_A_BOUND, diagnosis.point)
        steps, flat = _STEP * diagnosis.covariance_factor.T, diagnosis.flat_directions.T
        steps = np.vstack([steps, np.zeros((self._curves.count, centre.size))])
        longest = np.max(np.abs(flat) / (1 + np.abs(diagnosis.point)), axis=1, initial=0.0)
        ridges = _RIDGE_STEP * flat[longest > 0] / longest[longest > 0, None]
        diverging = flat.any(axis=0) & ~diagnosis.unidentified
        irregular = np.isinf(diagnosis.limit) | diagnosis.is_held | diagnosis.errorless | diverging
        failed = [
            np.full(s.diagnosis.point.size, s.diagnosis.has_failed) for s in self.solved.solutions
        ]
        centre = np.where(np.concatenate([np.zeros(0, dtype=bool), *failed]), np.nan, centre)
        return {
            "centre": centre[None],
            "up": centre + steps,
            "down": centre - steps,
            "along": centre + ridges,
            "back": centre - ridges,
            "path": np.reshape(
                diagnosis.divergent_path, (len(diagnosis.divergent_path), centre.size)
            ),
            "irregular": np.where(irregular, np.nan, centre)[None],
        }

    @property
    def batch(self) -> Axis:
        return batch_axis(sum(map(len, self._points.values())))

    @cached_property
    def values(self) -> Values:
        model, modes = self.story.model, conditional_modes(self.solved)
        points = np.concatenate(list(self._points.values()))
        absent = {u.symbol: constant(np.nan) for u in model.unknowns if not u.is_discrete}
        moving = values_at(self.solved.coordinates, points, (self.batch,))
        centre = absent | {u.symbol: modes[u.symbol] for u in model.unknowns if u.symbol in modes}
        centre |= model.rows
        values = relocated(model, centre, centre | moving, model.latents)
        sizes = {part: len(each) for part, each in self._points.items()}
        return values | self._curves.over(self.batch, values, sizes, _STEP)

    def average(self, f: Functional, axes: Axes) -> Array:
        if self.solved.diagnosis.flat_directions.size:
            return self.elements(self.over_batch(f, axes)).values
        return np.asarray(self._at(f, axes, np.zeros(1))[0])

    @np.errstate(all="ignore")
    def elements(self, array: Array) -> Elements:
        """Each column's value, status and row of a covariance factor."""
        ends = np.cumsum([len(points) for points in self._points.values()])
        at = dict(zip(self._points, np.split(array, ends[:-1]), strict=True))
        values, factor = at["centre"][0], ((at["up"] - at["down"]) / (2 * _STEP)).T
        size = np.abs(values) + np.nan_to_num(np.linalg.norm(factor, axis=1))
        statuses = np.where(np.isnan(at["irregular"][0]), BOUNDARY, OK)
        is_open = np.any(np.abs(at["along"] - at["back"]) > _UNMOVED * size, axis=0)
        if len(at["path"]):
            is_driven = np.abs(at["path"][2] - at["path"][0]) > _UNMOVED * size
            values = np.where(is_driven, limit_along(list(at["path"])), values)
            is_open &= ~is_driven
        has_failed = self.solved.unsolved or np.isnan(self._points["centre"]).any()
        statuses = np.select(
            [is_open, np.isnan(values), np.isinf(values)],
            [NOT_UNIQUE, FAILED if has_failed else UNDEFINED, DIVERGES],
            statuses,
        )
        factor = np.hstack([factor, np.zeros((len(factor), int(not factor.shape[1])))])
        factor = np.where((statuses == OK)[:, None], factor, np.nan)
        return Elements(np.where(is_open, np.nan, values), statuses, factor)

    def _degrees_of_freedom(self, each: Elements) -> Array:
        """What rests on a curve has a Normal interval, as in mgcv."""
        count = each.covariance_factor.shape[1] - self._curves.count
        of_parameters, of_curves = np.split(each.covariance_factor, [count], axis=1)
        df = self.solved.degrees_of_freedom(replace(each, root=of_parameters))
        return np.where(of_curves.any(axis=1), np.inf, df)

    def table(self, array: Array, prob: float, scale: Scale) -> pd.DataFrame:
        each = self.elements(array)
        df = np.where(each.errors > 0, self._degrees_of_freedom(each), np.inf)
        low, high = scale.interval(each.values, each.errors * critical_value(tails_of(prob)[1], df))
        status = np.array(STATUSES)[each.statuses]
        columns = {"estimate": each.values, "se": each.errors, "low": low, "high": high}
        return pd.DataFrame(columns | {"status": status})


def answer_of(fitted: Fitted, using: str) -> Answer:
    if one_of("using", using, ANSWERS) == "posterior":
        return PosteriorAnswer(fitted)
    estimate = fitted.mle if using == "mle" else fitted.map
    return PointAnswer(
        fitted, Search.resumed(fitted.model, fitted.table, estimate, fitted.settings.fast)
    )


def relocated(
    model: BoundModel, before: Values, after: Values, moved: tuple[Unknown, ...]
) -> Values:
    """`after`, with each moved unknown as far from its line's location as it was `before`.

    So `a[g] ~ Normal(mu, tau)` follows mu, just as mu + u[g] does with u held.
    """
    values, sources = dict(after), {unknown.symbol for unknown in moved}
    for variable in model.variables:
        location = location_of(variable)
        if (
            variable.symbol in sources
            and location is not None
            and set(needs(variable)) <= set(before)
        ):
            shift = op.substitute(location, values) - op.substitute(location, before)
            values[variable.symbol] = before[variable.symbol] + op.scale(
                op.substitute(variable.weight, values) > 0, shift
            )
    return values


def location_of(variable: RandomVariable) -> Expression | None:
    family = variable.distribution.family
    name = family.argument_with("location")
    is_shifted = name and family.support == REAL and variable.value is variable.symbol
    return (
        variable.distribution.arguments[name]
        if name and is_shifted and not variable.truncation
        else None
    )


def require(values: Values, sources: Sequence[Expression]) -> Values:
    if lacking := [str(x.detail) for x in sources if x not in values]:
        raise GenstoryError(
            f"this needs {listed(lacking)}, and the answer has no value for that.",
            fix="See its notices: a prior may be lacking, or the search may have failed.",
        )
    return values
