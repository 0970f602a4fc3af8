"""Write an effect as its location plus its scale times a standard draw."""

from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbol, symbols_in
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import REAL, Law
from genstory.model.bound import BoundModel, Draw, Support, Unknown
from genstory.plan.reparam import links


@dataclass(frozen=True, eq=False)
class Standard:
    """On its link's scale the unknown is location + scale × `draw`'s symbol, which is `unknown`."""

    unknown: Unknown
    draw: Draw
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


def _is_uncut(unknown: Unknown, draw: Draw) -> bool:
    ends = zip((unknown.support.lower, unknown.support.upper), draw.law.bounds(), strict=True)
    whole = all(
        own.is_constant and law.is_constant and np.all(own.detail == law.detail)
        for own, law in ends
    )
    plain = draw.value is unknown.symbol and draw.truncation is None and unknown.pins is None
    is_real = unknown.support.kind == "real" and not draw.law.components
    counted = draw.weight.is_constant and bool(np.all(draw.weight.detail == 1))
    return whole and plain and is_real and counted and draw.symbol not in symbols_in(*draw.inputs())


def standard_form(model: BoundModel, unknown: Unknown) -> Standard | None:
    """The standard form, if the unknown's law has a location and a scale, and is not cut."""
    draw = model.draw_of(unknown)
    if draw is None or not _is_uncut(unknown, draw):
        return None
    law, family = draw.law, draw.law.family
    source = symbol(f"{unknown.name} (standard)", unknown.symbol.axes)
    new = replace(unknown, name=source.detail, symbol=source, support=Support())
    own = replace(draw, symbol=source, value=source)
    normal = Law(NORMAL, {"mu": ZERO, "sigma": ONE})
    if family.name in ("MvNormal", "MvStudentT"):
        assert law.axis is not None
        pair, spread = (law.axis, law.axis.twin()), family.arguments[-1].name
        if family.name == "MvNormal":
            own = replace(own, law=normal, axes=source.axes)
        else:
            given = {
                "mu": constant(np.zeros(law.axis.size), (law.axis,)),
                spread: op.identity(*pair),
            }
            own = replace(own, law=replace(law, arguments={**law.arguments, **given}))
        return Standard(
            new, own, law.arguments["mu"], op.cholesky(law.arguments[spread], pair), pair
        )
    if family.name in ("Gamma", "Beta"):
        alpha, beta = law.arguments["alpha"], law.arguments["beta"]
        centre = op.log(alpha) - op.log(beta)
        if family.name == "Gamma":
            own = replace(own, law=Law(links.STANDARD_GAMMA, {"alpha": alpha}))
            return Standard(new, own, centre, links.gamma_scale(alpha), (), links.LOG)
        own = replace(own, law=Law(links.STANDARD_BETA, law.arguments))
        return Standard(new, own, centre, links.beta_scale(alpha, beta), (), links.LOGIT)
    roles = {argument.role: argument.name for argument in family.arguments}
    is_logged = family.name == "LogNormal"
    if not {"location", "scale"} <= set(roles) or not (is_logged or family.support == REAL):
        return None
    given = {**law.arguments, roles["location"]: ZERO, roles["scale"]: ONE}
    own = replace(own, law=normal if is_logged else replace(law, arguments=given))
    location, scale = law.arguments[roles["location"]], law.arguments[roles["scale"]]
    return Standard(new, own, location, scale, (), links.LOG if is_logged else links.IDENTITY)
