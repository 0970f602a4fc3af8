"""The first rows of a series that is drawn: their own laws, and their fixed values."""

from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Array, Axis, without
from genstory.algebra.expression import Expression, constant, postorder, symbol, symbols_in
from genstory.algebra.operation import Op
from genstory.binder.lower.lowering import Lowering
from genstory.binder.resolve.lines import Start
from genstory.errors import StoryError
from genstory.library.families.family import Distribution
from genstory.library.families.multivariate import MIXTURE
from genstory.model.bound import BoundModel


def either(at: Expression, first: Distribution, later: Distribution, start: Start) -> Distribution:
    """The first distribution in some rows, and the later one in the rest."""
    if first.family is later.family and not first.components:
        arguments = {k: op.where(at, first.arguments[k], x) for k, x in later.arguments.items()}
        return replace(later, arguments=arguments)
    families = (first.family, later.family)
    is_plain = all(f.proper and not (f.labelled or f.rank or f.is_point_mass) for f in families)
    if not is_plain or first.is_discrete != later.is_discrete:
        raise StoryError(
            f"{first.family.name} cannot start a series of {later.family.name}.",
            start.line.target.span,
            fix=f"Use {later.family.name} in both lines.",
        )
    axis = Axis(LABEL, f"law of {start.line.name}[{start.row}]", 2)
    return Distribution(MIXTURE, {"w": op.stack(axis, [at, 1 - at])}, axis, (first, later))


def first_values(story: Lowering, has_real_data: bool) -> dict[Expression, Array]:
    """`level[1] = 0` pins those rows of a latent series, for which a simulation has stand-ins."""
    pins: dict[Expression, Array] = {}
    for name, line in story.scope.variables.items():
        for start in line.starts:
            if start.row < 1 or start.line.value is None:
                continue
            value = story.data_inputs.value(story.context(line).number(start.line.value).expression)
            source = symbol(name, story.axes_of(name))
            if (has_real_data and story.scope.is_observed(name)) or not value.is_constant:
                raise StoryError(
                    f"{name} is drawn, so this row of it can only be fixed at a known number, "
                    "and only if it has no data.",
                    start.line.target.span,
                    fix=f"Draw it, {name}[{start.row}] ~ …; or give the value before the first "
                    f"row, {name}[0] = ….",
                )
            depths = story.timeline(story.rows.axis_of[name]).depths
            others = constant(pins[source], source.axes) if source in pins else np.nan
            pinned = op.where(op.equal(depths, start.row - 1), value, others)
            pins[source] = np.array(pinned.array(source.axes))
    return pins


def check_recurring_values(story: Lowering, model: BoundModel) -> None:
    """A missing value in a row with no law cannot be integrated out, nor its later rows dropped."""
    roots = [x for variable in model.variables for x in variable.inputs()]
    used = symbols_in(*(x for x in postorder(roots) if x.operation == Op.RECURSION))
    for variable in (
        v for v in model.observed if v.symbol in used and v.name in story.rows.columns
    ):
        lost = variable.missing * op.equal(story.data_inputs.value(variable.weight), 0)
        rows = [axis for axis in lost.axes if axis.kind == ROW]
        for at in np.argwhere(op.largest(lost, without(lost.axes, rows)).detail)[:1]:
            message = "it has no value and no distribution in this row, and a recursion needs it."
            fix = "Fill the entry in, or begin the series at a later row."
            raise story.rows.columns[variable.name].fault(at, message, fix=fix)
