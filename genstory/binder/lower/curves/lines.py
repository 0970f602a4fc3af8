"""A story's curves, each lowered when it is first used."""

from dataclasses import replace

from genstory.binder.lower.context import Context, StoryContext
from genstory.binder.lower.curves.inputs import read_inputs
from genstory.binder.lower.curves.parts import LoweredCurve
from genstory.binder.lower.curves.penalised import icar, spline
from genstory.binder.lower.curves.processes import process
from genstory.binder.lower.values import Value, absent_from
from genstory.errors import StoryError
from genstory.model.bound import BoundModel, Unknown
from genstory.notation.curves import CURVE, GP, ICAR, SPLINE, read_curve
from genstory.syntax.tree import Applied, Name

_LOWERINGS = {GP: process, SPLINE: spline, ICAR: icar}


class Curves:
    def __init__(self, story: StoryContext) -> None:
        self.story, lines = story, story.scope.variables
        self.lines = {name: line for name, line in lines.items() if CURVE in line.modifiers}
        self._lowered: dict[str, LoweredCurve] = {}

    def __getitem__(self, name: str) -> LoweredCurve:
        if name not in self._lowered:
            line = self.lines[name]
            assert line.distribution is not None
            call = read_curve(name, line.distribution.call)
            self._lowered[name] = _LOWERINGS[call.family](self.story.context(line), line, call)
        return self._lowered[name]

    def at(self, context: Context, node: Applied) -> Value:
        name = node.function.name
        values, at = read_inputs(context, node.arguments, name), self[name].at
        assert at is not None
        return Value(at(values, node), absent=absent_from(values))

    def named(self, node: Name) -> Value:
        """Only an ICAR has a value without inputs."""
        if self.story.scope.family_of(node.name) is not ICAR:
            fix = f"Give it its input, as in {node.name}(x)."
            raise StoryError(f"{node.name} is a curve, not a number.", node.span, fix=fix)
        (quantity,) = self[node.name].definitions
        return Value(quantity.value, quantity.axes)

    def added_to(self, model: BoundModel) -> BoundModel:
        """The model, whose variables include the curves', with their latents and their values."""
        parts = [self[name] for name in self.lines]

        def latents(unknown: Unknown) -> list[Unknown]:
            if unknown.name not in self.lines:
                return [unknown]
            if unknown.pins is not None:
                fix = "Remove the pin. For a known value, give the data a row with little noise."
                span = self.lines[unknown.name].target.span
                raise StoryError(f"the curve {unknown.name} cannot be pinned.", span, fix=fix)
            sources = self[unknown.name].curve.latents
            return [Unknown(x.detail, x, x.axes, is_latent=True) for x in sources]

        return replace(
            model,
            unknowns=tuple(new for unknown in model.unknowns for new in latents(unknown)),
            definitions=(*model.definitions, *(x for part in parts for x in part.definitions)),
            labels={**model.labels, **{k: x for part in parts for k, x in part.labels.items()}},
            notices=(*model.notices, *(notice for part in parts for notice in part.notices)),
            curves=tuple(part.curve for part in parts),
        )
