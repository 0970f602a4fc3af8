"""What a family of distributions is made of, and a family with its arguments filled in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, Axis
from genstory.algebra.expression import ZERO, Expression, apply, constant
from genstory.algebra.ranges import Range, value_range

type Kind = Literal["real", "integer", "simplex", "ordered", "covariance", "correlation"]
type Bound = float | str | Callable[..., Expression]
type Formula = Callable[..., Expression]

RANKS: dict[Kind, int] = {"simplex": 1, "ordered": 1, "covariance": 2, "correlation": 2}


@dataclass(frozen=True)
class Domain:
    """A set of values. A bound is a number, an argument's name, or a function of the arguments."""

    kind: Kind = "real"
    lower: Bound = -inf
    upper: Bound = inf
    open: bool = False  # whether the bounds themselves are left out


REAL = Domain()
POSITIVE = Domain("real", 0.0, inf, open=True)
NON_NEGATIVE = Domain("real", 0.0, inf)
UNIT = Domain("real", 0.0, 1.0)
COUNT = Domain("integer", 0.0, inf)
SIMPLEX = Domain("simplex", 0.0, 1.0)
COVARIANCE = Domain("covariance")


@dataclass(frozen=True)
class Argument:
    name: str
    domain: Domain = REAL
    aliases: tuple[str, ...] = ()
    role: Literal["location", "scale", "shape"] = "shape"
    rank: int = 0  # 1 for a vector, 2 for a matrix


@dataclass(frozen=True)
class Form:
    """Other keywords for some of a family's arguments, such as `scale=` for a Gamma's rate."""

    arguments: tuple[Argument, ...]
    replaces: tuple[str, ...]
    convert: Callable[..., Mapping[str, Expression]]  # from all that was given, by keyword


@dataclass(frozen=True, eq=False)
class Family:
    """A distribution. Its formulas take the value, then the arguments by keyword.

    Where an argument or the value is a vector or a matrix, `log_density` also takes `axis`.
    """

    name: str
    arguments: tuple[Argument, ...]
    support: Domain
    log_density: Formula
    scipy: Callable[..., Any] | None = None  # (scipy.stats, **arrays) to the frozen distribution
    log_below: Formula | None = None  # log P(X ≤ x)
    log_above: Formula | None = None  # log P(X > x)
    aliases: tuple[str, ...] = ()
    forms: tuple[Form, ...] = ()
    rank: int = 0  # of the value
    labelled: bool = False  # whether the values are labels, coded 0, 1, 2, …
    proper: bool = True
    guess: Callable[..., Mapping[str, Any]] | None = None  # (values, spread) to rough arguments
    sample: Callable[..., Any] | None = None  # (rng, **arrays), where `scipy` cannot draw many

    @property
    def has_axis(self) -> bool:
        return self.rank > 0 or any(argument.rank for argument in self.arguments)

    @property
    def is_discrete(self) -> bool:
        return self.support.kind == "integer"

    @property
    def takes_variance(self) -> bool:
        return any(form.arguments[0].name == "var" for form in self.forms)


@dataclass(frozen=True, eq=False)
class Law:
    """A family with expressions for its arguments.

    `axis` is what vector arguments run over; a matrix runs over it and its twin.
    """

    family: Family
    arguments: Mapping[str, Expression] = field(default_factory=dict)
    axis: Axis | None = None
    components: tuple["Law", ...] = ()  # of a mixture

    @property
    def event_axes(self) -> Axes:
        """The axes of one value."""
        if self.components:
            return self.components[0].event_axes
        return pair_of(self.axis)[: self.family.rank] if self.axis else ()

    def axes_of(self, argument: Argument) -> Axes:
        """The axes of one value of an argument."""
        return pair_of(self.axis)[: argument.rank] if self.axis else ()

    @property
    def is_discrete(self) -> bool:
        if self.components:
            return all(c.is_discrete or c.family.name == "Point" for c in self.components)
        return self.family.is_discrete

    def expressions(self) -> list[Expression]:
        inner = (part for component in self.components for part in component.expressions())
        return [*self.arguments.values(), *inner]

    def map(self, change: Callable[[Expression], Expression]) -> "Law":
        arguments = {name: change(value) for name, value in self.arguments.items()}
        return Law(self.family, arguments, self.axis, tuple(c.map(change) for c in self.components))

    def bounds(self) -> tuple[Expression, Expression]:
        """The least and the greatest value."""
        if self.components:
            lower, upper = self.components[0].bounds()
            for low, high in (component.bounds() for component in self.components[1:]):
                lower, upper = op.minimum(lower, low), op.maximum(upper, high)
            return lower, upper
        return self.bound(self.family.support.lower), self.bound(self.family.support.upper)

    def bound(self, bound: Bound) -> Expression:
        if isinstance(bound, str):
            return self.arguments[bound]
        return bound(**self._keywords()) if callable(bound) else constant(bound)

    def log_density(self, x: Expression, known: Mapping[Expression, Range]) -> Expression:
        """-inf where the value or an argument is out of range; `known` spares needless tests."""
        if self.components:
            return self._mixed(self.component_densities(x, known)) + self.guards(known)
        inside = _tests(x, *self.bounds(), known)
        if self.family.support == POSITIVE and x.is_constant and not np.all(x.detail > 0):
            inside = x > 0  # in a mixture; a harmless stand-in keeps the gradient free of NaN
            x = op.where(inside, x, 1)
        density = self.family.log_density(x, **self._keywords())
        if inside is not None:
            inside = -op.largest(-inside, self.event_axes)
            density = op.where(inside, density, -inf)
        return density + self.guards(known)

    def log_below(self, x: Expression) -> Expression:
        """log P(X ≤ x)."""
        return self._tail(x, "log_below", -inf, 0.0)

    def log_above(self, x: Expression) -> Expression:
        """log P(X > x)."""
        return self._tail(x, "log_above", 0.0, -inf)

    def log_between(self, lower: Expression, upper: Expression) -> Expression:
        """log P(lower ≤ X ≤ upper), from whichever tail keeps the digits."""
        start = self.just_below(lower)
        if upper.equals(inf):
            return self.log_above(start)
        if lower.equals(-inf):
            return self.log_below(upper)
        high = self.log_below(start) > -0.7
        whole = op.where(high, self.log_above(start), self.log_below(upper))
        cut = op.where(high, self.log_above(upper), self.log_below(start))
        return whole + op.log_one_minus_exp(op.maximum(cut - whole, -745.0))

    def just_below(self, x: Expression) -> Expression:
        """The point b for which P(X ≤ b) is P(X < x)."""
        if self.is_discrete:
            return apply("ceil", x) - 1
        if not any(component.family.name == "Point" for component in self.components):
            return x
        return x - (op.minimum(abs(x), 1e300) * 4e-16 + 1e-300)  # steps over a point mass at x

    @property
    def has_tails(self) -> bool:
        if self.components:
            return all(component.has_tails for component in self.components)
        return self.family.log_below is not None

    def _keywords(self) -> dict[str, Any]:
        return {**self.arguments, **({"axis": self.axis} if self.family.has_axis else {})}

    def _tail(self, x: Expression, side: str, before: float, beyond: float) -> Expression:
        if self.components:
            return self._mixed([c._tail(x, side, before, beyond) for c in self.components])
        lower, upper = self.bounds()
        whole = apply("floor", x) if self.is_discrete else x
        on_mass = self.is_discrete or self.family.name == "Point"
        early, late = (whole < lower if on_mass else whole <= lower), whole >= upper
        # A harmless stand-in outside the support keeps the gradient free of NaN.
        middle = lower if self.is_discrete else self.interior()
        formula: Formula = getattr(self.family, side)
        found = formula(op.where(early + late, middle, whole), **self._keywords())
        return op.where(early, before, op.where(late, beyond, found))

    def _mixed(self, parts: list[Expression]) -> Expression:
        assert self.axis is not None
        joint = log_of(self.arguments["w"], self.axis) + op.stack(self.axis, parts)
        return op.logsumexp(joint, (self.axis,))

    def component_densities(
        self, x: Expression, known: Mapping[Expression, Range]
    ) -> list[Expression]:
        """Each component's log density. A continuous one has none at a point mass's place."""
        places = (c.arguments["a"] for c in self.components if c.family.name == "Point")
        on_point = op.add_all(op.equal(x, place) for place in places)
        return [
            component.log_density(x, known)
            if component.is_discrete or component.family.name == "Point"
            else op.where(
                on_point,
                -inf,
                component.log_density(op.where(on_point, component.interior(), x), known),
            )
            for component in self.components
        ]

    def interior(self) -> Expression:
        """Some value well inside the support."""
        lower, upper = self.bounds()
        one_sided = op.where(lower > -inf, lower + 1, op.where(upper < inf, upper - 1, 0))
        return op.where((lower > -inf) * (upper < inf), (lower + upper) / 2, one_sided)

    def guards(self, known: Mapping[Expression, Range]) -> Expression:
        """0 where the arguments are in range, and -inf elsewhere."""
        guard = ZERO
        for argument in self.family.arguments:
            value, domain = self.arguments[argument.name], argument.domain
            valid = _tests(value, self.bound(domain.lower), self.bound(domain.upper), known)
            if valid is not None and not (domain.kind == "simplex" and value.operation == "exp"):
                guard = guard + op.barrier(-op.largest(-valid, self.axes_of(argument)))
        return guard


def pair_of(axis: Axis) -> Axes:
    """The two axes of a square matrix."""
    return (axis, axis.twin(axis.copy + 1))


def _tests(
    x: Expression, lower: Expression, upper: Expression, known: Mapping[Expression, Range]
) -> Expression | None:
    """Whether x lies in the bounds; None where it is sure to."""
    low, high = value_range(x, known)
    tests = [lower <= x] if value_range(lower, known)[1] > low else []
    tests += [x <= upper] if value_range(upper, known)[0] < high else []
    both = tests[0] * tests[1] if len(tests) == 2 else tests[0] if tests else None
    return None if both is None or (both.is_constant and both.detail.all()) else both


def log_of(probabilities: Expression, axis: Axis) -> Expression:
    """The logs of a vector, taken inside a literal one so that each stays exact."""
    if probabilities.operation == "stack" and probabilities.detail == axis:
        return op.stack(axis, [op.log(part) for part in probabilities.arguments])
    return op.log(probabilities)
