"""Add up the factors of priors and likelihoods, and see which family their product is."""

from collections.abc import Sequence

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, ordered
from genstory.algebra.expression import Expression, lift, symbols_in
from genstory.errors import listed
from genstory.exact.conjugate.monomials import compact, monomial
from genstory.exact.conjugate.pairs import LIKELIHOODS, PRIORS, Factor, Likelihood
from genstory.exact.conjugate.scalars import (
    BetaPosterior,
    DirichletPosterior,
    GammaPosterior,
    OneUnknown,
    ParetoPosterior,
)
from genstory.exact.forms.layout import Layout, NoClosedForm, everywhere, row_slices, whole
from genstory.library.families.discrete import NEGATIVE_BINOMIAL
from genstory.model.bound import RandomVariable, Unknown

PRIOR, DATA = 0, 1
_PLAIN_WORDS = ("from the data", "from the data")
_EXPONENT_DECIMALS = 12  # exponents that agree this far differ only by rounding


def names_in(*expressions: Expression) -> str:
    return listed(str(x.detail) for x in symbols_in(*expressions))


def likelihood_of(variable: RandomVariable) -> Likelihood:
    """The table's record for a variable, if only its conjugate arguments hold unknowns."""
    family, arguments = variable.distribution.family.name, variable.distribution.arguments
    likelihood = LIKELIHOODS.get(variable.distribution.family)
    if likelihood is None:
        raise NoClosedForm(f"{variable.name} is drawn from {family}, which has no conjugate prior")
    for name, x in arguments.items():
        if not x.is_constant and name not in likelihood.arguments:
            raise NoClosedForm(
                f"the argument {name} of {variable.name}'s {family} depends on {names_in(x)}, "
                "and has no conjugate prior"
            )
    return likelihood


class Impossible(NoClosedForm):
    def __init__(self, name: str) -> None:
        super().__init__(f"no value that the story allows makes the data of {name} possible")


def refuse_degenerate(variable: RandomVariable, coefficient: Expression, power: Expression) -> None:
    """A factor of zero or infinity, which the sums would pass over as a constant."""
    is_plain = (coefficient > 0) * (coefficient < np.inf)
    if not everywhere(is_plain) and not everywhere(is_plain + op.equal(power, 0)):
        raise Impossible(variable.name)


def factors_of(variable: RandomVariable) -> list[Factor]:
    distribution = variable.distribution
    given = {
        **distribution.arguments,
        **({"axis": distribution.axis} if distribution.family.has_axis else {}),
    }
    if not variable.is_observed:
        if symbols_in(*distribution.expressions()):
            names = names_in(*distribution.expressions())
            raise NoClosedForm(f"the distribution of {variable.name} has the unknown {names}")
        if distribution.family not in PRIORS:
            raise NoClosedForm(
                f"the {distribution.family.name} prior of {variable.name} is not conjugate"
            )
        return PRIORS[distribution.family](variable.value, **given)
    likelihood, cut = likelihood_of(variable), variable.censoring
    assert likelihood.factors
    if cut is None:
        return likelihood.factors(variable.value, **given)
    (factor,) = likelihood.factors(op.where(cut.right, cut.above, variable.value), **given)
    return [factor._replace(power=(1 - cut.right) * factor.power)]


class NaturalParameters:
    """For each element θ: θ^power × (1 − θ)^complement × exp(−rate × θ^exponent), from a floor.

    Each array has a row for the priors and a row for the data.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.power, self.complement, self.rate = np.zeros((3, 2, layout.size))
        self.floor = np.zeros(layout.size)
        self.exponent: float | None = None
        self.is_plain = True  # whether no 1 − θ or θ² spoils the words of the update rule
        # What integrating out the latent and the other coefficients adds to the power.
        self.latent_volume, self.volume = np.zeros((2, layout.size))

    def add(self, variable: RandomVariable) -> None:
        for rows in row_slices(variable):
            for number, factor in enumerate(factors_of(rows)):
                self._add_factor(rows, factor, is_first=number == 0)

    def _add_factor(self, variable: RandomVariable, factor: Factor, is_first: bool) -> None:
        base, side = monomial(factor.base, self.layout), int(variable.is_observed)
        has_rate = not lift(factor.rate).equals(0)
        if base is None or not self._fits(base.complement, base.coefficient, factor, has_rate):
            raise NoClosedForm(
                f"the {variable.distribution.family.name} of {variable.name} "
                f"depends on {names_in(factor.base)} through a function that is not conjugate"
            )
        axes, weight = ordered(variable.axes, variable.distribution.event_axes), variable.counted
        power = weight * factor.power
        refuse_degenerate(variable, base.coefficient, power)
        self.power[side] += self.layout.sums(base.place, power * base.power, axes)
        self.complement[side] += self.layout.sums(base.place, power * base.complement, axes)
        if is_first and variable.is_observed and not has_rate:
            # A NegativeBinomial's first factor is the odds of a failure.
            plain = -1 if variable.distribution.family is NEGATIVE_BINOMIAL else 1
            self.is_plain &= everywhere(op.equal(base.power, plain))
        if has_rate:
            self.agree(base.power * factor.exponent)
            rate = op.scale(weight * base.moves, base.coefficient**factor.exponent * factor.rate)
            self.rate[side] += self.layout.sums(base.place, rate, axes)
        if factor.floor is not None:
            if not everywhere(base.power >= 0):
                raise NoClosedForm(f"the upper end of {variable.name} falls as its unknown rises")
            if not everywhere(
                base.moves + op.equal(weight, 0) + (factor.floor <= base.coefficient)
            ):
                raise Impossible(variable.name)
            least = (factor.floor / base.coefficient) ** (1 / base.power)
            self._raise_floor(base.place, op.where(weight * base.moves, least, 0), axes)

    @staticmethod
    def _fits(complement: Expression, coefficient: Expression, factor: Factor, rate: bool) -> bool:
        mirrored = not compact(complement).equals(0)
        return everywhere(coefficient >= 0) and not (
            mirrored and (rate or factor.floor is not None)
        )

    def _raise_floor(self, place: Expression, least: Expression, axes: Axes) -> None:
        np.maximum.at(self.floor, whole(place, axes), least.array(axes).ravel())

    def agree(self, exponents: Expression) -> None:
        """All that is in an exponential must be one power of the unknowns."""
        for exponent in np.unique(compact(exponents).detail).round(_EXPONENT_DECIMALS):
            if exponent and self.exponent is None:
                self.exponent = float(exponent)
            if exponent and exponent != self.exponent:
                names = listed(unknown.name for unknown in self.layout.unknowns)
                raise NoClosedForm(
                    f"the prior and the likelihood of {names} are not of one family "
                    "(a Gamma goes with a rate or a precision, an InverseGamma with a scale "
                    "or a variance)"
                )

    def part(self, unknown: Unknown, words: Sequence[tuple[str, str]]) -> OneUnknown:
        def elements(flat: Array) -> Array:
            return self.layout.part(flat, unknown)

        power, complement, rate = (
            (elements(x[PRIOR]), elements(x[DATA]))
            for x in (self.power, self.complement, self.rate)
        )
        lower, upper = (
            x.array(unknown.axes) for x in (unknown.support.lower, unknown.support.upper)
        )
        said = words[0] if len(set(words)) == 1 and self.is_plain else _PLAIN_WORDS
        has_complement, has_floor = np.any(complement), np.any(elements(self.floor))
        first = (power[PRIOR] + 1, power[DATA])
        kind = unknown.support.kind if np.all(lower >= 0) else None
        is_power = not (has_complement or has_floor)
        if self.exponent:
            if kind == "real" and is_power:
                return self._gamma(unknown, first, rate, said, self.exponent)
        elif kind == "simplex" and is_power:
            return DirichletPosterior(unknown, first, complement, said)
        elif kind == "real" and np.all(upper <= 1) and not has_floor:
            return BetaPosterior(unknown, first, (complement[PRIOR] + 1, complement[DATA]), said)
        elif kind == "real" and not has_complement:
            if np.any(elements(self.floor) > upper):
                raise NoClosedForm(f"the data need a greater {unknown.name} than the story allows")
            shape = (-first[PRIOR], -first[DATA])
            return ParetoPosterior(unknown, shape, (lower, elements(self.floor)), said)
        if kind is None:
            raise NoClosedForm(f"the story lets {unknown.name} be negative")
        raise NoClosedForm(f"the prior and the likelihood of {unknown.name} are not of one family")

    def _gamma(
        self,
        unknown: Unknown,
        first: tuple[Array, Array],
        rate: tuple[Array, Array],
        words: tuple[str, str],
        exponent: float,
    ) -> GammaPosterior:
        latent, others = (self.layout.part(x, unknown) for x in (self.latent_volume, self.volume))
        shape = (first[PRIOR] / exponent, (first[DATA] + latent + others) / exponent)
        slope = first[PRIOR] - 1 + first[DATA] + latent
        return GammaPosterior(unknown, shape, rate, words, exponent, slope)
