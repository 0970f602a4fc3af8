"""Posteriors of probabilities and of positive numbers: Beta, Dirichlet, Gamma and Pareto."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaln

from genstory.algebra.axes import Array, Axes, shape_of
from genstory.algebra.expression import Expression, constant
from genstory.exact.conjugate.monomials import compact, monomial
from genstory.exact.forms import posteriors
from genstory.exact.forms.conditionals import ConditionalPosterior
from genstory.exact.forms.derivation import Step, added
from genstory.exact.forms.layout import Layout, Values, whole
from genstory.exact.forms.marginals import Marginal, gamma_power, marginal, shown
from genstory.model.bound import Unknown

type Split = tuple[Array, Array]  # the prior's share and the data's


@dataclass(frozen=True, eq=False)
class OneUnknown(ConditionalPosterior):
    """Arrays are in the story's order of axes."""

    unknown: Unknown
    first: Split
    second: Split
    words: tuple[str, str]

    @property
    def a(self) -> Array:
        return np.asarray(self.first[0] + self.first[1])

    @property
    def b(self) -> Array:
        return np.asarray(self.second[0] + self.second[1])

    @abstractmethod
    def distribution(self) -> Marginal: ...

    def marginals(self) -> dict[Unknown, Marginal]:
        return {self.unknown: self.distribution()}

    def is_proper(self) -> bool:
        return bool(np.all(self.a > 0) and np.all(self.b > 0))

    def steps(self) -> list[Step]:
        return [added("α", *self.first, self.words[0]), added("β", *self.second, self.words[1])]

    def at(self, x: Expression, place: Expression, axes: Axes) -> Array:
        """An array over the unknown's elements, at the flat places."""
        flat = x.array(self.unknown.symbol.axes).ravel()
        return flat[whole(place, axes)].reshape(shape_of(axes))

    def picked(self, place: Expression, axes: Axes) -> tuple[Array, Array]:
        a, b = (self.at(constant(x, self.unknown.axes), place, axes) for x in (self.a, self.b))
        return a, b

    def _values(self, array: Array, batch: Axes = ()) -> Values:
        return {self.unknown.symbol: constant(array, (*batch, *self.unknown.axes))}

    def _size(self, batch: Axes) -> tuple[int, ...]:
        return shape_of((*batch, *self.unknown.axes))

    def _read(self, values: Values) -> Array:
        return values[self.unknown.symbol].array(self.unknown.axes)

    def _staggered(self, step: float) -> Array:
        """The step, in a different measure for each element, so that errors cannot cancel."""
        return np.asarray(step * np.cos(np.arange(self.a.size)).reshape(self.a.shape))


class BetaPosterior(OneUnknown):
    def distribution(self) -> Marginal:
        return marginal(posteriors.BETA, self.a, self.b)

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def mode(self) -> Values:
        ups, downs = self.a - 1, self.b - 1
        cases = [(ups > 0) & (downs > 0), (ups <= 0) & (downs >= 0), (ups >= 0) & (downs <= 0)]
        modes = np.select(cases, [ups / (ups + downs), 0.0, 1.0], np.nan)
        return self._values(np.where((ups == 0) & (downs == 0), np.nan, modes))

    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values:
        return self._values(np.asarray(rng.beta(self.a, self.b, self._size(batch))), batch)

    def probe(self, step: float) -> Values:
        a, b = self.a + 1, self.b + 1
        odds = a / b * np.exp(self._staggered(step) * np.sqrt(1 / a + 1 / b))
        return self._values(odds / (1 + odds))

    def log_density(self, values: Values) -> float:
        x, a, b = self._read(values), self.a, self.b
        return float(np.sum((a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - betaln(a, b)))

    def marginal_of(self, x: Expression, axes: Axes) -> Marginal | None:
        term = monomial(x, Layout((self.unknown,)))
        if term is None or not compact(term.coefficient).equals(1):
            return None
        power, complement = term.power.array(axes), term.complement.array(axes)
        if not np.all((power + complement == 1) & (power * complement == 0)):
            return None
        a, b = self.picked(term.place, axes)
        return marginal(posteriors.BETA, np.where(power, a, b), np.where(power, b, a))


class DirichletPosterior(OneUnknown):
    def distribution(self) -> Marginal:
        return Marginal(posteriors.DIRICHLET, (self.a,))

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def is_proper(self) -> bool:
        return bool(np.all(self.a > 0))

    def steps(self) -> list[Step]:
        return super().steps()[:1]

    def mode(self) -> Values:
        # A weight below 1 makes the density unbounded on a whole face: no one point is the mode.
        excess = np.maximum(self.a - 1, 0)
        unbounded = np.sum(self.a < 1, -1, keepdims=True)
        one_point = (unbounded == 0) | (unbounded == self.a.shape[-1] - 1)
        return self._values(np.where(one_point, excess / excess.sum(-1, keepdims=True), np.nan))

    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values:
        size = self._size(batch)  # on the log scale, where small weights do not underflow
        logs = np.log(rng.gamma(self.a + 1, size=size)) - rng.exponential(size=size) / self.a
        weights = np.exp(logs - logs.max(-1, keepdims=True))
        return self._values(weights / weights.sum(-1, keepdims=True), batch)

    def probe(self, step: float) -> Values:
        weights = (self.a + 1) * np.exp(self._staggered(step) / np.sqrt(self.a + 1))
        return self._values(weights / weights.sum(-1, keepdims=True))

    def log_density(self, values: Values) -> float:
        cells = (self.a - 1) * np.log(self._read(values)) - gammaln(self.a)
        return float(np.sum(cells) + np.sum(gammaln(self.a.sum(-1))))

    def marginal_of(self, x: Expression, axes: Axes) -> Marginal | None:
        rest = self.a.sum(-1, keepdims=True) - self.a
        each = BetaPosterior(self.unknown, self.first, (rest, 0 * rest), self.words)
        return each.marginal_of(x, axes)


@dataclass(frozen=True, eq=False)
class GammaPosterior(OneUnknown):
    """θ^exponent is Gamma(a, b)."""

    exponent: float
    slope: Array  # the power of θ in the joint density of the parameters, which sets the mode

    def distribution(self) -> Marginal:
        return gamma_power(self.a, self.b, self.exponent)

    def bounds(self) -> tuple[float, float]:
        return 0.0, np.inf

    def mode(self) -> Values:
        raised = np.maximum(self.slope / self.exponent, 0) / self.b
        raised = np.where(self.slope / self.exponent < 0, 0.0, raised)
        return self._values(raised ** (1 / self.exponent))

    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values:
        raised = rng.gamma(self.a, 1 / self.b, self._size(batch))
        return self._values(np.asarray(raised ** (1 / self.exponent)), batch)

    def probe(self, step: float) -> Values:
        raised = (self.a + 1) / self.b * np.exp(self._staggered(step) / np.sqrt(self.a + 1))
        return self._values(raised ** (1 / self.exponent))

    def log_density(self, values: Values) -> float:
        x = self._read(values)
        scaled = self.b * x**self.exponent
        front = np.log(abs(self.exponent) / x) - gammaln(self.a)
        return float(np.sum(front + self.a * np.log(scaled) - scaled))

    def marginal_of(self, x: Expression, axes: Axes) -> Marginal | None:
        term = monomial(x, Layout((self.unknown,)))
        if term is None or not term.complement.equals(0):
            return None
        power, coefficient = compact(term.power), term.coefficient.array(axes)
        if power.axes or power.equals(0) or not np.all(coefficient > 0):
            return None
        a, b = self.picked(term.place, axes)
        exponent = self.exponent / float(power.detail)
        return gamma_power(a, b / coefficient**exponent, exponent)


class ParetoPosterior(OneUnknown):
    """`second` holds the least value that the prior allows, and that the data do."""

    @property
    def b(self) -> Array:
        return np.asarray(np.maximum(*self.second))

    def distribution(self) -> Marginal:
        return marginal(posteriors.PARETO, self.a, self.b)

    def bounds(self) -> tuple[Expression, float]:
        return constant(self.b, self.unknown.axes), np.inf

    def steps(self) -> list[Step]:
        largest = f"max({shown(self.second[0])}, {shown(self.second[1])})"
        return [added("α", *self.first, self.words[0]), Step("m", largest, "", self.b)]

    def mode(self) -> Values:
        return self._values(np.where(self.a > -1, self.b, np.nan))

    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values:
        return self._values(self.b * (1 + rng.pareto(self.a, self._size(batch))), batch)

    def probe(self, step: float) -> Values:
        return self._values(self.b * np.exp((2 + self._staggered(step)) / (self.a + 1)))

    def log_density(self, values: Values) -> float:
        x = self._read(values)
        return float(np.sum(np.log(self.a / x) + self.a * np.log(self.b / x)))

    def marginal_of(self, x: Expression, axes: Axes) -> Marginal | None:
        term = monomial(x, Layout((self.unknown,)))
        if term is None or not term.complement.equals(0):
            return None
        power, coefficient = term.power.array(axes), term.coefficient.array(axes)
        if not np.all((power > 0) & (coefficient > 0)):
            return None
        a, b = self.picked(term.place, axes)
        return marginal(posteriors.PARETO, a / power, coefficient * b**power)
