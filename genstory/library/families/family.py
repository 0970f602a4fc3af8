"""What a family of distributions is made of, and a family with its arguments filled in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, Axis
from genstory.algebra.expression import ZERO, Expression, apply, constant
from genstory.algebra.intervals import Range
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.results import Portable

type Kind = Literal["real", "integer", "simplex", "ordered", "covariance", "correlation"]
type Bound = float | str | Callable[..., Expression]
type Formula = Callable[..., Expression]

TINY = 1e-300  # stands in for zero under a log or a division
_TWO_ULPS = 4e-16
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
    role: Literal["location", "scale", "shape", "trials"] = "shape"
    rank: int = 0  # 1 for a vector, 2 for a matrix


@dataclass(frozen=True)
class Form:
    """Other keywords for some of a family's arguments, such as `scale=` for a Gamma's rate."""

    arguments: tuple[Argument, ...]
    replaces: tuple[str, ...]
    convert: Callable[..., Mapping[str, Expression]]  # from all that was given, by keyword


@dataclass(frozen=True)
class Penalty:
    """What a zero-mean prior on weights amounts to in the MAP."""

    name: str
    form: str  # in story syntax, with {} for the weights
    strength: Callable[[float], float]  # from the prior's scale


@dataclass(frozen=True)
class PyMCTwin:
    """PyMC's distribution with the very same density, and how it differs in its use.

    `tails` says which of its log CDFs keep their digits far out. PyMC takes most upper tails as
    one minus the lower.
    """

    name: str = ""  # if it is not the family's
    keywords: Mapping[str, str] = field(default_factory=dict)  # those that are not the family's
    tails: Literal["lower", "both"] | None = "lower"
    whole: tuple[str, ...] = ()  # arguments that must be fixed whole numbers: PyMC drops fractions
    truncated: str = ""  # a distribution of its own for the truncated form
    options: Mapping[str, Any] = field(default_factory=dict)  # of a named variable
    source: Any = None  # the class, if it is not PyMC's own


@dataclass(frozen=True, eq=False)
class Family(Portable):
    """A distribution. Its formulas take the value, then the arguments by keyword.

    Where an argument or the value is a vector or a matrix, `log_density` also takes `axis`.
    `regular_as` is "likelihood" where the log density is smooth, on a fixed support, with one
    peak on the usual links' scales; and "prior" where that holds only with fixed arguments.
    """

    name: str
    arguments: tuple[Argument, ...]
    support: Domain
    log_density: Formula
    scipy: Callable[..., Any] | None = None  # (scipy.stats, **arrays) to the frozen distribution
    log_cdf: Formula | None = None  # log P(X ≤ x)
    log_sf: Formula | None = None  # log P(X > x)
    aliases: tuple[str, ...] = ()
    forms: tuple[Form, ...] = ()
    rank: int = 0  # of the value
    labelled: bool = False  # whether the values are labels, coded 0, 1, 2, …
    proper: bool = True
    guess: Callable[..., Mapping[str, Any]] | None = None  # (values, spread) to rough arguments
    sample: Callable[..., Any] | None = None  # (rng, **arrays), where `scipy` cannot draw many
    mean: Formula | None = None  # SciPy's otherwise; a symmetric family's centre, if it has none
    from_moments: Callable[..., Mapping[str, Any]] | None = None  # where `guess` ignores the spread
    tails_sum_to: str | None = None  # the argument up to which the tails add masses, so a fixed one
    is_point_mass: bool = False
    is_binary: bool = False
    is_gaussian: bool = False
    has_cusp: bool = False  # whether the density has no derivative at its location
    one_peak: bool = True  # of the likelihood, in practice, with linear predictors
    regular_as: Literal["likelihood", "prior"] | None = None
    penalty: Penalty | None = None
    pymc: PyMCTwin | None = PyMCTwin()
    truncation: "tuple[Family, float, float] | None" = None  # the family that this cuts, and where

    def argument_with(self, role: str) -> str | None:
        """The name of the argument that is the location, or the scale."""
        return next((argument.name for argument in self.arguments if argument.role == role), None)

    @property
    def is_ordinal(self) -> bool:
        return any(argument.domain.kind == "ordered" for argument in self.arguments)

    @property
    def is_categorical(self) -> bool:
        """Whether a value is one of two or more classes, which have no order."""
        return self.is_binary or (self.labelled and not self.is_ordinal)

    @property
    def has_trials(self) -> bool:
        """Whether a value counts the outcomes of `n` trials."""
        return any(argument.role == "trials" for argument in self.arguments)

    @property
    def is_multinomial(self) -> bool:
        return self.has_trials and self.rank == 1

    @property
    def is_elliptical(self) -> bool:
        """Whether a value is a vector, with a location and a matrix for its spread."""
        has_matrix = any(argument.rank == 2 for argument in self.arguments)
        return self.rank == 1 and has_matrix and self.argument_with("location") is not None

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
class Distribution:
    """A family with expressions for its arguments.

    `axis` is what vector arguments run over; a matrix runs over it and its twin.
    """

    family: Family
    arguments: Mapping[str, Expression] = field(default_factory=dict)
    axis: Axis | None = None
    components: tuple["Distribution", ...] = ()  # of a mixture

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
            return all(c.is_discrete or c.family.is_point_mass for c in self.components)
        return self.family.is_discrete

    def expressions(self) -> list[Expression]:
        inner = (part for component in self.components for part in component.expressions())
        return [*self.arguments.values(), *inner]

    def map(self, change: Callable[[Expression], Expression]) -> "Distribution":
        arguments = {name: change(value) for name, value in self.arguments.items()}
        return Distribution(
            self.family, arguments, self.axis, tuple(c.map(change) for c in self.components)
        )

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

    def log_cdf(self, x: Expression) -> Expression:
        """log P(X ≤ x)."""
        return self._tail(x, "log_cdf", -inf, 0.0)

    def log_sf(self, x: Expression) -> Expression:
        """log P(X > x)."""
        return self._tail(x, "log_sf", 0.0, -inf)

    def log_between(self, lower: Expression, upper: Expression) -> Expression:
        """log P(lower ≤ X ≤ upper), from whichever tail keeps the digits."""
        start = self.just_below(lower)
        if upper.equals(inf):
            return self.log_sf(start)
        if lower.equals(-inf):
            return self.log_cdf(upper)
        high = self.log_cdf(start) > -0.7
        whole = op.where(high, self.log_sf(start), self.log_cdf(upper))
        cut = op.where(high, self.log_sf(upper), self.log_cdf(start))
        return whole + op.log_one_minus_exp(op.maximum(cut - whole, -745.0))

    def just_below(self, x: Expression) -> Expression:
        """The point b for which P(X ≤ b) is P(X < x)."""
        if self.is_discrete:
            return apply(Op.CEIL, x) - 1
        if not any(component.family.is_point_mass for component in self.components):
            return x
        return x - (op.minimum(abs(x), 1e300) * _TWO_ULPS + TINY)  # steps over a point mass at x

    @property
    def has_tails(self) -> bool:
        if self.components:
            return all(component.has_tails for component in self.components)
        return self.family.log_cdf is not None

    def _keywords(self) -> dict[str, Any]:
        return {**self.arguments, **({"axis": self.axis} if self.family.has_axis else {})}

    def _tail(self, x: Expression, side: str, before: float, beyond: float) -> Expression:
        if self.components:
            return self._mixed([c._tail(x, side, before, beyond) for c in self.components])
        lower, upper = self.bounds()
        whole = apply(Op.FLOOR, x) if self.is_discrete else x
        on_mass = self.is_discrete or self.family.is_point_mass
        early, late = (whole < lower if on_mass else whole <= lower), whole >= upper
        # A harmless stand-in outside the support keeps the gradient free of NaN.
        middle = lower if self.is_discrete else self.interior()
        formula: Formula = getattr(self.family, side)
        inside = formula(op.where(early + late, middle, whole), **self._keywords())
        return op.where(early, before, op.where(late, beyond, inside))

    def _mixed(self, parts: list[Expression]) -> Expression:
        assert self.axis is not None
        joint = log_of(self.arguments["w"], self.axis) + op.stack(self.axis, parts)
        return op.logsumexp(joint, (self.axis,))

    def component_densities(
        self, x: Expression, known: Mapping[Expression, Range]
    ) -> list[Expression]:
        """Each component's log density. A continuous one has none at a point mass's place."""
        places = (c.arguments["a"] for c in self.components if c.family.is_point_mass)
        on_point = op.add_all(op.equal(x, place) for place in places)
        return [
            component.log_density(x, known)
            if component.is_discrete or component.family.is_point_mass
            else op.where(
                on_point,
                -inf,
                component.log_density(op.where(on_point, component.interior(), x), known),
            )
            for component in self.components
        ]

    def untruncated(self) -> tuple["Distribution", Expression, Expression]:
        """What a truncated component was cut from, and the two bounds."""
        assert self.family.truncation is not None
        family, lower, upper = self.family.truncation
        return Distribution(family, self.arguments), constant(lower), constant(upper)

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
            if valid is not None and not (domain.kind == "simplex" and value.operation == Op.EXP):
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
    if probabilities.operation == Op.STACK and probabilities.detail == axis:
        return op.stack(axis, [op.log(part) for part in probabilities.arguments])
    return op.log(probabilities)
