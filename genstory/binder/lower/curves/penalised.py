"""`g ~ Spline()` and `u[area] ~ ICAR(…)`: fixed functions, whose weights share one spread."""

from collections.abc import Sequence

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Axis
from genstory.algebra.expression import Expression, constant
from genstory.binder.lower.context import Context
from genstory.binder.lower.curves import inputs
from genstory.binder.lower.curves.parts import (
    LoweredCurve,
    line_text,
    reported,
    unused_name,
    weights,
)
from genstory.binder.resolve.lines import Line
from genstory.errors import Notice, StoryError, listed
from genstory.library.curves.areas import patterns
from genstory.library.curves.bases import MOST_COLUMNS, penalised
from genstory.library.families.family import POSITIVE, Argument
from genstory.model.bound import Quantity
from genstory.model.curves import Curve
from genstory.notation.curves import CurveCall
from genstory.notation.neighbours import adjacency
from genstory.syntax.printing import to_text

KNOTS, FEWEST_KNOTS = 20, 4


def spline(context: Context, line: Line, call: CurveCall) -> LoweredCurve:
    story, given, name = context.story, call.given, line.name
    x = inputs.as_fitted(story, f"the inputs of {name}", inputs.all_inputs(story, name))
    if x.shape[1] > 1:
        fix = "Add a Spline for each input, or use a GP for a surface."
        raise StoryError(f"the Spline {name} takes one input.", line.target.span, fix=fix)
    points = np.unique(x, axis=0)
    count = max(min(KNOTS, len(points)), FEWEST_KNOTS)
    if "knots" in given:
        count = int(inputs.setting(context, given["knots"], "knots=", FEWEST_KNOTS, MOST_COLUMNS))
    fix = "Ask for fewer knots, or give each value an effect of its own."
    with inputs.enough_values(f"the Spline {name}", line.target, fix):
        basis, shares = penalised(x[:, 0], count)
    sd, slope = (inputs.one_number(context, given[k], f"{k} of {name}") for k in ("sd", "slope"))
    axis = Axis(LABEL, unused_name(story, line, "term"), len(shares))
    limits = ((Argument("sd", POSITIVE), sd),)
    sds = sd * constant(shares, (axis,))
    variable = weights(unused_name(story, line, "weights"), line, axis, sds, limits)

    def at(place: Sequence[Expression]) -> Expression:
        wiggle = op.contract(basis.at(place[0], axis), variable.symbol, (axis,))
        return slope * (place[0] - float(x.mean())) + wiggle

    return LoweredCurve(
        Curve(name, (variable.symbol,), points, spread=sd),
        (variable,),
        lambda values, _: at([value.expression for value in values]),
        *reported(story, line, points, at),
    )


def icar(context: Context, line: Line, call: CurveCall) -> LoweredCurve:
    story, given, name = context.story, call.given, line.name
    axes = story.shapes.axes_of(name)
    if len(axes) != 1 or not story.scope.group_indexes(line):
        fix = f"Write {name}[area], where area is the column of the areas' labels."
        raise StoryError(
            f"{to_text(line.target)} has no column of areas.", line.target.span, fix=fix
        )
    labels = story.shapes.labels[axes[0].name]
    links = adjacency(given["neighbours"], story.scope.script.constants, labels)
    values, sds = patterns(links)
    word = "sd" if "sd" in given else "precision"
    spread = inputs.one_number(story.context(None), given[word], f"{word} of {name}")
    sd = spread if word == "sd" else 1 / op.sqrt(spread)
    axis = Axis(LABEL, unused_name(story, line, "term"), len(sds))
    limits = ((Argument(word, POSITIVE), spread),)
    variable = weights(
        unused_name(story, line, "weights"), line, axis, sd * constant(sds, (axis,)), limits
    )
    value = op.contract(constant(values, (*axes, axis)), variable.symbol, (axis,))
    notices = []
    if alone := [label for label, row in zip(labels, links, strict=True) if not row.any()]:
        message = f"With no neighbours, {name} is an independent Normal for {listed(alone)}."
        notices.append(Notice("islands", message, (name,)))
    return LoweredCurve(
        Curve(name, (variable.symbol,), np.zeros((0, 0)), spread=sd),
        (variable,),
        None,
        (Quantity(name, value, axes, text=line_text(line)),),
        notices=tuple(notices),
    )
