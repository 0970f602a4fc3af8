"""The delta method for a curve, whose error has two independent parts (Kass and Steffey, 1989).

Its mode moves as the parameters do; and given the parameters, it is uncertain about that mode.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis
from genstory.algebra.expression import Expression, constant
from genstory.model.bound import BoundModel
from genstory.plan.curves.conditional import CurveConditional, curve_conditional
from genstory.workflow.forward.curves import INNOVATION_AXIS, innovations_of
from genstory.workflow.forward.values import Values


@dataclass(frozen=True, eq=False)
class CurveSteps:
    """The steps that the curves add to an estimate's, after those of its parameters."""

    model: BoundModel
    estimate: Values

    @cached_property
    def _law(self) -> CurveConditional | None:
        return curve_conditional(self.model, self.estimate) if self.model.curves else None

    @cached_property
    def _steps(self) -> list[tuple[Axis, Values]]:
        """Independent sets of steps. With no law for the curves, their errors are unknown."""
        unknown = {u.symbol: constant(np.nan) for u in self.model.curve_latents}
        law, one = self._law, INNOVATION_AXIS._replace(size=1)
        steps = [(law.axis, law.departures)] if law else [(one, unknown)] if unknown else []
        twin = INNOVATION_AXIS.twin()
        exact = (curve.latents[0] for curve in self.model.curves if curve.is_exact_process)
        units = op.identity(twin, INNOVATION_AXIS)
        return [*steps, *((twin, {innovations_of(x): units}) for x in exact)]

    @property
    def count(self) -> int:
        return sum(axis.size for axis, _ in self._steps)

    def over(self, batch: Axis, values: Values, sizes: Mapping[str, int], step: float) -> Values:
        """The curves' values. `sizes` are those of the batch's parts, in order."""
        ends = dict(zip(sizes, np.cumsum(list(sizes.values())).tolist(), strict=True))
        sources = (x for _, steps in self._steps for x in steps)
        arrays = {x: np.array(values.get(x, constant(0)).array((batch, *x.axes))) for x in sources}
        for x in arrays.keys() & self.estimate.keys():
            arrays[x][:] = self.estimate[x].array(x.axes)
        for part in (part for part in sizes if part not in ("centre", "irregular") and self._law):
            own = sizes[part] - self.count * (part in ("up", "down"))
            for place in range(ends[part] - sizes[part], ends[part] - sizes[part] + own):
                self._follow(
                    arrays, {x: op.take(y, {batch: place}) for x, y in values.items()}, place
                )
        for part, sign in (("up", 1), ("down", -1)):
            start = ends[part] - self.count
            for axis, steps in self._steps:
                for x, each in steps.items():
                    arrays[x][start : start + axis.size] += (
                        sign * step * each.array((axis, *x.axes))
                    )
                start += axis.size
        return {x: constant(array, (batch, *x.axes)) for x, array in arrays.items()}

    def _follow(self, arrays: dict[Expression, Array], values: Values, place: int) -> None:
        law = curve_conditional(self.model, values)
        for x, mode in law.modes.items() if law else ():
            arrays[x][place] = mode.array(x.axes)
