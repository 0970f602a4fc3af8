"""Write an effect as its location plus its scale times a standard variable."""

from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbol, symbols_in
from genstory.library.families.continuous import BETA, GAMMA, LOG_NORMAL, NORMAL
from genstory.library.families.family import REAL, Distribution, pair_of
from genstory.model.bound import BoundModel, RandomVariable, Support, Unknown
from genstory.plan.reparam import links

_STANDARD_NORMAL = Distribution(NORMAL, {"mu": ZERO, "sigma": ONE})


@dataclass(frozen=True, eq=False)
class Standard:
    """On its link's scale the effect is location + scale × `unknown`, whose line is `variable`."""

    unknown: Unknown
    variable: RandomVariable
    location: Expression
    scale: Expression  # a Cholesky factor over `pair`, if there is one
    pair: Axes = ()
    link: links.Link = links.IDENTITY

    def times(self, matrix: Expression, x: Expression) -> Expression:
        return op.times_vector(matrix, x, self.pair) if self.pair else matrix * x

    @property
    def line(self) -> Expression:
        return self.location + self.times(self.scale, self.unknown.symbol)

    @property
    def value(self) -> Expression:
        return self.link.to_value(self.line)

    def standardised(self, value: Expression) -> Expression:
        undo = op.inverse(self.scale, self.pair) if self.pair else 1 / self.scale
        return self.times(undo, self.link.to_line(value) - self.location)


def _is_uncut(unknown: Unknown, variable: RandomVariable) -> bool:
    support, distribution = unknown.support, variable.distribution
    has_whole_support = all(
        end.is_constant and bound.is_constant and np.all(end.detail == bound.detail)
        for end, bound in zip((support.lower, support.upper), distribution.bounds(), strict=True)
    )
    is_plain = variable.value is unknown.symbol and variable.truncation is None
    is_real = support.kind == "real" and not distribution.components and unknown.pins is None
    is_unweighted = variable.weight.is_constant and bool(np.all(variable.weight.detail == 1))
    is_recursive = variable.symbol in symbols_in(*variable.inputs())
    return has_whole_support and is_plain and is_real and is_unweighted and not is_recursive


def standard_form(model: BoundModel, unknown: Unknown) -> Standard | None:
    """The standard form, if the unknown's family has a location and a scale, and is not cut."""
    variable = model.variable_of(unknown)
    if variable is None or not _is_uncut(unknown, variable):
        return None
    source = symbol(f"{unknown.name} (standard)", unknown.symbol.axes)
    standard = replace(unknown, name=source.detail, symbol=source, support=Support())
    line = replace(variable, symbol=source, value=source)
    if variable.distribution.family.is_elliptical:
        return _elliptical(standard, line)
    return _location_scale(standard, line) or _by_shapes(standard, line)


def _elliptical(unknown: Unknown, variable: RandomVariable) -> Standard:
    """The scale of a vector is the Cholesky factor of its matrix."""
    distribution, axis = variable.distribution, variable.distribution.axis
    family, arguments = distribution.family, distribution.arguments
    location, spread = family.argument_with("location"), family.arguments[-1].name
    assert axis is not None and location is not None
    pair = pair_of(axis)
    if family.is_gaussian:  # its standard elements are independent
        line = replace(variable, distribution=_STANDARD_NORMAL, axes=unknown.symbol.axes)
    else:
        unit = {location: constant(np.zeros(axis.size), (axis,)), spread: op.identity(*pair)}
        line = replace(
            variable, distribution=replace(distribution, arguments={**arguments, **unit})
        )
    return Standard(unknown, line, arguments[location], op.cholesky(arguments[spread], pair), pair)


def _location_scale(unknown: Unknown, variable: RandomVariable) -> Standard | None:
    distribution = variable.distribution
    family, arguments = distribution.family, distribution.arguments
    location, scale = family.argument_with("location"), family.argument_with("scale")
    if location is None or scale is None:
        return None
    if family.support == REAL:
        unit = {**arguments, location: ZERO, scale: ONE}
        standard, link = replace(distribution, arguments=unit), links.IDENTITY
    elif family is LOG_NORMAL:
        standard, link = _STANDARD_NORMAL, links.LOG
    else:
        return None
    line = replace(variable, distribution=standard)
    return Standard(unknown, line, arguments[location], arguments[scale], link=link)


def _by_shapes(unknown: Unknown, variable: RandomVariable) -> Standard | None:
    """The shapes of a Gamma or a Beta give it a location and a scale, by way of a link."""
    family, arguments = variable.distribution.family, variable.distribution.arguments
    if family not in (GAMMA, BETA):
        return None
    alpha, beta = arguments["alpha"], arguments["beta"]
    if family is GAMMA:
        standard = Distribution(links.STANDARD_GAMMA, {"alpha": alpha})
        scale, link = links.gamma_scale(alpha), links.LOG
    else:
        standard = Distribution(links.STANDARD_BETA, arguments)
        scale, link = links.beta_scale(alpha, beta), links.LOGIT
    line = replace(variable, distribution=standard)
    return Standard(unknown, line, op.log(alpha) - op.log(beta), scale, link=link)
