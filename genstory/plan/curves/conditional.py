"""Where the curves lie, and how surely, when the parameters are known."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Axis
from genstory.algebra.expression import Expression
from genstory.model.bound import BoundModel
from genstory.plan.curves.dense import DenseIntegral, dense_integral
from genstory.plan.density.coordinates import coordinates_of
from genstory.plan.density.factors import Values
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.laplace.marginalization import standardised

_NO_POINT = np.zeros(0)


@dataclass(frozen=True, eq=False)
class CurveConditional:
    """The Normal law of the curves' latents at their mode; exact where the noise is Normal."""

    integral: DenseIntegral
    values: Values  # each curve's latents, in the standard ones

    def _at(self, standard: Values) -> dict[Expression, Expression]:
        values = op.substitute_all(list(self.values.values()), standard)
        return dict(zip(self.values, values, strict=True))

    @cached_property
    def modes(self) -> dict[Expression, Expression]:
        return self._at(self.integral.modes(_NO_POINT))

    @property
    def axis(self) -> Axis:
        return Axis(LABEL, " departure", self.integral.axis.size)

    @cached_property
    def departures(self) -> dict[Expression, Expression]:
        """From the modes: along `axis` they are independent, and of one standard deviation each."""
        factor = self.integral.covariance_factor(_NO_POINT)
        moved, still = (
            self._at(self.integral.unpacked(x, (self.axis,))) for x in (factor, 0 * factor)
        )
        return {x: moved[x] - still[x] for x in moved}


def curve_conditional(model: BoundModel, values: Values) -> CurveConditional | None:
    """Other latents move with the curves if they can, and are else held at their values."""
    whole = with_missing_latents(model).filled
    sources = [unknown.symbol for unknown in whole.curve_latents]
    for free in ([unknown.symbol for unknown in whole.latents], sources) if sources else ():
        known = {u.symbol: values.get(u.symbol) for u in whole.unknowns if u.symbol not in free}
        given = {x: value for x, value in known.items() if value is not None}
        lines = tuple(v for v in whole.variables if v.is_observed or v.symbol not in known)
        fixed = replace(
            whole,
            unknowns=tuple(u for u in whole.unknowns if u.symbol in free),
            variables=lines,
            definitions=(),
        ).substituted(given)
        used = whole.unknowns_in([x for line in fixed.variables for x in line.inputs()])
        if any(unknown.symbol in known for unknown in used):
            continue
        standard = standardised(fixed)
        if integral := dense_integral(standard.model, coordinates_of([])):
            return CurveConditional(integral, {x: standard.values[x] for x in sources})
    return None
