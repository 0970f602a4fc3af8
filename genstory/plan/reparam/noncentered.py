"""Write an effect as its location plus its scale times a standard draw."""

from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbol, symbols_in
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import REAL, Distribution
from genstory.model.bound import BoundModel, RandomVariable, Support, Unknown
from genstory.plan.reparam import links


@dataclass(frozen=True, eq=False)
class Standard:
    """On its link's scale the unknown is location + scale × `draw`'s symbol, which is `unknown`."""

    unknown: Unknown
    draw: RandomVariable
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
    ends = zip(
        (unknown.support.lower, unknown.support.upper), variable.distribution.bounds(), strict=True
    )
    whole = all(
        own.is_constant and distribution.is_constant and np.all(own.detail == distribution.detail)
        for own, distribution in ends
    )
    plain = (
        variable.value is unknown.symbol and variable.truncation is None and unknown.pins is None
    )
    is_real = unknown.support.kind == "real" and not variable.distribution.components
    counted = variable.weight.is_constant and bool(np.all(variable.weight.detail == 1))
    return (
        whole
        and plain
        and is_real
        and counted
        and variable.symbol not in symbols_in(*variable.inputs())
    )


def standard_form(model: BoundModel, unknown: Unknown) -> Standard | None:
    """The standard form, if the unknown's law has a location and a scale, and is not cut."""
    variable = model.variable_of(unknown)
    if variable is None or not _is_uncut(unknown, variable):
        return None
    distribution, family = variable.distribution, variable.distribution.family
    source = symbol(f"{unknown.name} (standard)", unknown.symbol.axes)
    new = replace(unknown, name=source.detail, symbol=source, support=Support())
    own = replace(variable, symbol=source, value=source)
    normal = Distribution(NORMAL, {"mu": ZERO, "sigma": ONE})
    if family.is_elliptical:
        assert distribution.axis is not None
        pair, spread = (distribution.axis, distribution.axis.twin()), family.arguments[-1].name
        if family.name == "MvNormal":
            own = replace(own, distribution=normal, axes=source.axes)
        else:
            given = {
                "mu": constant(np.zeros(distribution.axis.size), (distribution.axis,)),
                spread: op.identity(*pair),
            }
            own = replace(
                own,
                distribution=replace(distribution, arguments={**distribution.arguments, **given}),
            )
        return Standard(
            new,
            own,
            distribution.arguments["mu"],
            op.cholesky(distribution.arguments[spread], pair),
            pair,
        )
    if family.name in ("Gamma", "Beta"):
        alpha, beta = distribution.arguments["alpha"], distribution.arguments["beta"]
        centre = op.log(alpha) - op.log(beta)
        if family.name == "Gamma":
            own = replace(own, distribution=Distribution(links.STANDARD_GAMMA, {"alpha": alpha}))
            return Standard(new, own, centre, links.gamma_scale(alpha), (), links.LOG)
        own = replace(own, distribution=Distribution(links.STANDARD_BETA, distribution.arguments))
        return Standard(new, own, centre, links.beta_scale(alpha, beta), (), links.LOGIT)
    roles = {argument.role: argument.name for argument in family.arguments}
    is_logged = family.name == "LogNormal"
    if not {"location", "scale"} <= set(roles) or not (is_logged or family.support == REAL):
        return None
    given = {**distribution.arguments, roles["location"]: ZERO, roles["scale"]: ONE}
    own = replace(own, distribution=normal if is_logged else replace(distribution, arguments=given))
    location, scale = (
        distribution.arguments[roles["location"]],
        distribution.arguments[roles["scale"]],
    )
    return Standard(new, own, location, scale, (), links.LOG if is_logged else links.IDENTITY)
