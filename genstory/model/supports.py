"""Each unknown's support: its prior's, cut by constraints and by direct use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.expression import ONE, ZERO, Expression, constant, postorder, symbols_in
from genstory.algebra.intervals import Range
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.errors import Notice, Span, StoryError
from genstory.library.families.continuous import BETA
from genstory.library.families.discrete import BETA_BINOMIAL
from genstory.library.families.family import RANKS, Distribution, Kind
from genstory.model.bound import HIGHEST, LOWEST, BoundModel, RandomVariable, Support, Unknown
from genstory.model.limits import Limit, direct_limit, implied_limits, only_squared, tighter, undone
from genstory.model.probing import covariance_limits

_STRICT_MARGIN = 1e-9  # keeps a whole number off a strict bound, and rules out no other
_NEEDS = {
    "simplex": "a vector of probabilities that sum to 1; give it a Dirichlet prior or none, "
    "or write [p, 1 - p]",
    "covariance": "a covariance matrix; give it a Wishart, InverseWishart or LKJ prior, or none",
    "integer": "a whole number; give it a discrete prior, such as DiscreteUniform or Poisson",
    "ordered": "a rising vector; give it a prior of plain numbers, such as Normal",
}


@dataclass(frozen=True, eq=False)
class Constraint:
    """`excess` ≥ 0; or, if `is_order`, that the vector `excess` rises."""

    excess: Expression
    span: Span
    is_order: bool = False
    is_strict: bool = False


def all_distributions(distribution: Distribution) -> list[Distribution]:
    return [
        distribution,
        *(inner for component in distribution.components for inner in all_distributions(component)),
    ]


def _prior_support(variable: RandomVariable | None) -> Support:
    if variable is None:
        return Support()
    lower, upper = variable.distribution.bounds()
    if variable.truncation:
        lower, upper = (
            tighter(lower, variable.truncation[0], 0),
            tighter(upper, variable.truncation[1], 1),
        )
    distribution = variable.distribution
    kind = "integer" if distribution.is_discrete else distribution.family.support.kind
    return Support(kind, lower, upper)


def _whole_symbols(root: Expression) -> list[Expression]:
    """The unknowns whose whole vectors or matrices the expression is."""
    reached = [root]
    for x in reached:
        parts: Sequence[Expression] = ()
        if x.operation in (Op.TAKE, Op.RENAME, Op.INVERSE):
            parts = x.arguments[:1]
        elif x.operation == Op.WHERE:
            parts = x.arguments[1:]
        elif x.operation in (Op.MULTIPLY, Op.DIVIDE):  # a number times a matrix
            narrow, wide = sorted(x.arguments, key=lambda part: len(part.axes))
            parts = [wide] if len(wide.axes) > max(len(narrow.axes), 1) else ()
        reached += [part for part in dict.fromkeys(parts) if part not in reached]
    return [x for x in reached if x.operation == Op.SYMBOL]


class _SupportInference:
    """The supports so far, tightened by each constraint and each use."""

    def __init__(self, model: BoundModel) -> None:
        self.model = model
        self.by_symbol = dict[Expression, Unknown]()
        self.supports = dict[Expression, Support]()
        self.known = dict[Expression, Range]()
        for unknown in model.unknowns:
            self.by_symbol[unknown.symbol] = unknown
            self._set(unknown.symbol, _prior_support(model.variable_of(unknown)))

    def _set(self, source: Expression, support: Support) -> None:
        self.supports[source] = support
        self.by_symbol[source] = replace(self.by_symbol[source], support=support)
        self.known[source] = (value_range(support.lower)[0], value_range(support.upper)[1])

    def tighten(self, limit: Limit) -> None:
        old = self.supports[limit.symbol]
        lower, upper = old.lower, old.upper
        if value_range(limit.lower)[1] > value_range(lower, self.known)[0]:
            lower = tighter(lower, limit.lower, 0)
        if value_range(limit.upper)[0] < value_range(upper, self.known)[1]:
            upper = tighter(upper, limit.upper, 1)
        self._set(limit.symbol, Support(old.kind, lower, upper))

    def require(self, x: Expression, lower: Expression, upper: Expression) -> None:
        ends = [
            end if end.is_constant else loose for end, loose in ((lower, LOWEST), (upper, HIGHEST))
        ]
        if not (ends[0].axes or ends[1].axes):
            x, *numbers = undone(x, float(ends[0].detail), float(ends[1].detail))
            ends = [constant(number) for number in numbers]
        if not (ends[0].equals(-inf) and ends[1].equals(inf)):
            for limit in implied_limits(x, ends[0], ends[1], self.known):
                self.tighten(limit)

    def require_kind(self, source: Expression, kind: Kind, span: Span) -> None:
        unknown, old = self.by_symbol[source], self.supports[source]
        variable = self.model.variable_of(unknown)
        if old.kind == kind or (kind, old.kind) == ("covariance", "correlation"):
            return
        free = variable is None or not variable.distribution.family.proper or kind == "ordered"
        if old.kind != "real" or not free or len(unknown.axes) < RANKS.get(kind, 0):
            fix = f"It must be {_NEEDS[kind]}."
            raise StoryError(f"{unknown.name} cannot be used in this way.", span, fix=fix)
        self._set(source, replace(old, kind=kind))

    def use(self, variable: RandomVariable) -> None:
        for distribution in all_distributions(variable.distribution):
            for argument in distribution.family.arguments:
                x, domain = distribution.arguments[argument.name], argument.domain
                for source in _whole_symbols(x) if domain.kind != "real" else ():
                    self.require_kind(source, domain.kind, variable.span)
                self.require(x, distribution.bound(domain.lower), distribution.bound(domain.upper))
                if domain.kind == "covariance" and x.arguments and not _whole_symbols(x):
                    pair = distribution.axes_of(argument)
                    for limit in covariance_limits(x, pair, self.by_symbol):
                        self.tighten(limit)
            if distribution.family in (BETA, BETA_BINOMIAL):
                self._share_and_count(
                    distribution.arguments["alpha"], distribution.arguments["beta"]
                )
        for argument, given in variable.converted:
            ends = (
                variable.distribution.bound(end)
                for end in (argument.domain.lower, argument.domain.upper)
            )
            self.require(given, *ends)
        for x in postorder(variable.distribution.expressions()):
            if x.operation in (Op.SQRT, Op.LOG):
                self.require(x.arguments[0], ZERO, HIGHEST)
            if x.operation == Op.MULTIPLY and any(_is_identity(part) for part in x.arguments):
                self.require(x, ZERO, HIGHEST)

    def _share_and_count(self, alpha: Expression, beta: Expression) -> None:
        """In Beta(m*k, (1 - m)*k), m is a probability and k is positive."""
        if alpha.operation == beta.operation == Op.MULTIPLY:
            for share, count in (alpha.arguments, alpha.arguments[::-1]):
                if set(beta.arguments) == {1 - share, count}:
                    self.require(share, ZERO, ONE)
                    self.require(count, ZERO, HIGHEST)

    def constrain(self, constraint: Constraint) -> None:
        symbols = symbols_in(constraint.excess)
        if constraint.is_order:
            if constraint.excess not in self.supports:
                raise StoryError(
                    "only a parameter can be ordered.", constraint.span, fix="Write ordered(mu)."
                )
            self.require_kind(constraint.excess, "ordered", constraint.span)
            return
        if not affine(constraint.excess, symbols) and value_range(constraint.excess)[0] >= 0:
            return  # always met, as sigma > 0 is where sigma is exp(…)
        whole = all(self.supports[x].kind == "integer" for x in symbols)
        least = constant(_STRICT_MARGIN) if whole and constraint.is_strict else ZERO
        limits = (
            list(implied_limits(constraint.excess, least, HIGHEST, {})) if len(symbols) == 1 else []
        )
        if limits and affine(constraint.excess, symbols):
            self.tighten(limits[0])
        elif not any(
            self._bound_by_others(constraint.excess - least, source) for source in reversed(symbols)
        ):
            raise StoryError(
                "this is not a bound on a parameter.",
                constraint.span,
                fix="Compare a parameter with a number or with other parameters, as in "
                "sigma > 0 or a < b. For the elements of a vector write ordered(mu).",
            )

    def _bound_by_others(self, excess: Expression, source: Expression) -> bool:
        form = affine(excess, [source])
        if form is None or len(form.terms) != 1 or excess.axes != source.axes:
            return False
        slope = form.terms[0].coefficient
        bounds = [
            end
            for x in symbols_in(form.offset)
            for end in (self.supports[x].lower, self.supports[x].upper)
        ]
        if not slope.is_constant or slope.axes or slope.equals(0) or source in symbols_in(*bounds):
            return False
        end = -form.offset / slope
        old = self.supports[source]
        rising = slope.detail > 0
        lower, upper = (
            (tighter(old.lower, end, 0), old.upper)
            if rising
            else (old.lower, tighter(old.upper, end, 1))
        )
        self._set(source, Support(old.kind, lower, upper))
        # The others must leave this one some room.
        far = old.upper if rising else old.lower
        if far.is_constant:
            self.require(end, LOWEST if rising else far, far if rising else HIGHEST)
        return True


def _is_identity(x: Expression) -> bool:
    square = x.is_constant and len(x.axes) == 2 and x.axes[0].name == x.axes[1].name
    return square and bool(np.array_equal(x.detail, np.eye(x.axes[0].size)))


def with_supports(model: BoundModel, constraints: Sequence[Constraint]) -> BoundModel:
    """The model with each unknown's support, and each prior truncated to it."""
    filled = model.filled
    inference = _SupportInference(filled)
    priors = dict(inference.supports)
    for constraint in constraints:
        inference.constrain(constraint)
    constrained = dict(inference.supports)
    for variable in filled.variables * 2:  # one tighter support can make another use direct
        inference.use(variable)
    roots = [x for variable in filled.variables for x in variable.inputs()]
    without_prior = [u.symbol for u in model.unknowns if not model.variable_of(u)]
    for source in only_squared(without_prior, roots):
        inference.tighten(Limit(source, ZERO, HIGHEST))
    unknowns = tuple(replace(u, support=inference.supports[u.symbol]) for u in model.unknowns)
    variables, notices = list(model.variables), list[Notice]()
    for unknown in unknowns:
        prior, support = model.variable_of(unknown), unknown.support
        _refuse_empty(unknown, prior)
        if prior and _differs(support, priors[unknown.symbol]):
            variables[variables.index(prior)] = _truncated(prior, support)
        if (
            prior
            and prior.distribution.family.proper
            and _differs(support, constrained[unknown.symbol])
        ):
            interval = interval_text(support)
            message = f"The prior of {unknown.name} is truncated to {interval}, as its use needs."
            notices.append(Notice("truncated_prior", message, (unknown.name,)))
    return replace(
        model, unknowns=unknowns, variables=tuple(variables), notices=(*model.notices, *notices)
    )


def _differs(first: Support, second: Support) -> bool:
    return first.lower is not second.lower or first.upper is not second.upper


def _truncated(prior: RandomVariable, support: Support) -> RandomVariable:
    # A bound that is another parameter cuts the joint prior, which changes only its constant.
    is_fixed = support.lower.is_constant and support.upper.is_constant
    if not (prior.distribution.has_tails and is_fixed):
        return prior
    return replace(prior, truncation=(support.lower, support.upper))


def _refuse_empty(unknown: Unknown, prior: RandomVariable | None) -> None:
    room = unknown.support.upper - unknown.support.lower
    if prior and prior.distribution.family.is_point_mass:
        fix = f"For a fixed value write {unknown.name} = …."
        raise StoryError(f"a lone Point leaves {unknown.name} nothing to fit.", prior.span, fix=fix)
    room = ZERO if unknown.support.lower is unknown.support.upper else room
    if room.is_constant and np.any(room.detail < 0 if unknown.is_discrete else room.detail <= 0):
        raise StoryError(
            f"no value of {unknown.name} meets its prior, its constraints and its use at once.",
            prior.span if prior else None,
            fix="Widen the prior or drop a constraint; "
            "a spread is positive and a probability lies in [0, 1].",
        )


def interval_text(support: Support) -> str:
    def end(x: Expression, side: int) -> str:
        names = [str(source.detail) for source in symbols_in(x)]
        if names:
            return names[0] if x.operation == Op.SYMBOL else f"a bound from {names[0]}"
        value = value_range(x)[side]
        return {inf: "∞", -inf: "-∞"}.get(value, f"{value:.6g}")

    return f"({end(support.lower, 0)}, {end(support.upper, 1)})"


def threshold_limit(model: BoundModel, variable: RandomVariable) -> Limit | None:
    """All that `y ~ Bernoulli(z > 0)` says: on which side each z is. Takes `filled`."""
    p, y = variable.distribution.arguments.get("p"), variable.value
    if not (variable.is_observed and variable.distribution.family.is_binary and y.is_constant):
        return None
    if p is None or p.operation not in (Op.LESS, Op.LESS_EQUAL):
        return None
    if not all(u.is_latent and not u.is_discrete for u in model.unknowns_in([p])):
        return None
    counted = variable.counted > 0
    lower, upper = op.where(counted * y, 0, -inf), op.where(counted * (1 - y), 0, inf)
    return direct_limit(p.arguments[1] - p.arguments[0], lower, upper)


def observed_limits(model: BoundModel) -> Iterator[Limit]:
    """Bounds that the data set, as the largest value does for Uniform(0, theta). Takes `filled`."""
    for variable in model.observed:
        if variable.distribution.components or not variable.value.is_constant:
            continue
        counted = variable.counted > 0
        lower, upper = variable.distribution.bounds()
        pairs = [(lower, upper), *([variable.truncation] if variable.truncation else [])]
        for low, high in pairs:
            yield from implied_limits(low, LOWEST, op.where(counted, variable.value, inf), {})
            yield from implied_limits(high, op.where(counted, variable.value, -inf), HIGHEST, {})
