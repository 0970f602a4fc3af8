"""`f ~ GP(…)`: exactly, as its values at the distinct inputs, or as a sum of waves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axis, ordered, shape_of
from genstory.algebra.expression import Expression, constant, symbol, symbols_in
from genstory.binder.lower.context import Context
from genstory.binder.lower.curves import inputs
from genstory.binder.lower.curves.parts import (
    Limits,
    LoweredCurve,
    line_text,
    point_data,
    reported,
    unused_name,
    weights,
)
from genstory.binder.lower.values import Value
from genstory.binder.resolve.lines import Line
from genstory.errors import Notice, StoryError, counted, listed
from genstory.library.curves.hilbert import Box, has_waves, waves
from genstory.library.curves.kernels import BaseKernel, Kernel, Term, scaled
from genstory.library.families.family import NON_NEGATIVE, Argument, Distribution
from genstory.library.families.multivariate import MV_NORMAL
from genstory.model.bound import RandomVariable
from genstory.model.curves import INPUTS, Curve, coordinates, covariance
from genstory.notation.curves import CurveCall, has_kernel, kernel_arguments
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Applied, Binary, Call, Node

# Of distinct inputs: sampling is slow from the first, and is approximate unasked from the second.
SLOW_FROM, APPROXIMATE_FROM, MOST_EXACT = 500, 2_000, 5_000
MOST_WAVES = 2_500
_TERMS = {1: 120, 2: 24, 3: 9}  # along each input, by the number of inputs
_BOUNDARY = 3.0
_VARIANCE = Argument("the variance of a kernel", NON_NEGATIVE)


def process(context: Context, line: Line, call: CurveCall) -> LoweredCurve:
    story, given = context.story, call.given
    table = inputs.all_inputs(story, line.name)
    fitted = np.unique(inputs.as_fitted(story, f"the inputs of {line.name}", table), axis=0)
    limits: list[tuple[Argument, Expression]] = []
    kernel = _kernel(context, given["kernel"], table.shape[1], limits)
    mean = inputs.one_number(context, given["mean"], f"the mean of {line.name}")
    is_asked = "terms" in given or "boundary" in given
    can = all(has_waves(term, table.shape[1]) for term in kernel.terms) and table.shape[1] in _TERMS
    if is_asked and not can:
        raise StoryError(
            "this kernel has no Hilbert-space approximation.",
            given["kernel"].span,
            fix="Leave terms= and boundary= out. The approximation takes up to 3 inputs, and sums "
            "of RBF, Matern, Linear and, of one input, Periodic; not White or products.",
        )
    curve = Curve(line.name, (), np.unique(table, axis=0), kernel)
    if is_asked or (can and len(fitted) > APPROXIMATE_FROM):
        curve = replace(curve, box=_box(context, line, call, fitted))
        lowered = _approximate(context, line, curve, fitted, mean, tuple(limits))
        return lowered if is_asked else replace(lowered, notices=(_unasked(curve, len(fitted)),))
    notices = (_slow(line, len(fitted)),) if can and len(fitted) > SLOW_FROM else ()
    return replace(_exact(context, line, curve, mean, tuple(limits)), notices=notices)


def _kernel(
    context: Context, node: Node, count: int, limits: list[tuple[Argument, Expression]]
) -> Kernel:
    """`limits` gains each expression that must be positive."""
    if not has_kernel(node):
        limits.append((_VARIANCE, inputs.one_number(context, node, _VARIANCE.name)))
        return scaled(limits[-1][1])
    if isinstance(node, Call):
        form, nodes = kernel_arguments(node)
        pairs = list(zip(form.arguments, nodes, strict=True))
        given = [inputs.numbers(context, x, f"{a.name} of {form.name}", count) for a, x in pairs]
        limits += [(a, context.number(x).expression) for a, x in pairs]
        return Kernel((Term(factors=(BaseKernel(form.name, tuple(given)),)),))
    assert isinstance(node, Binary)
    left, right = (_kernel(context, side, count, limits) for side in (node.left, node.right))
    if node.operator == "/":
        return left * scaled(1 / right.terms[0].variance)
    return left + right if node.operator == "+" else left * right


def _exact(
    context: Context, line: Line, curve: Curve, mean: Expression, limits: Limits
) -> LoweredCurve:
    story, points = context.story, curve.points
    assert curve.kernel is not None
    if len(points) > MOST_EXACT:
        raise StoryError(
            f"{line.name} has {len(points):,} distinct inputs, new ones included, and the limit of "
            f"an exact process is {MOST_EXACT:,}.",
            line.target.span,
            fix="Round the inputs, predict fewer at a time, or give terms= for the approximation.",
        )
    axis = Axis(LABEL, unused_name(story, line, "input"), len(points))
    source, places = symbol(line.name, (axis,)), {x.tobytes(): k for k, x in enumerate(points)}

    def position(values: Sequence[Value], node: Applied) -> Expression:
        _refuse_drawn(context, node)
        table = inputs.numbers_of(story, values, node)[0]
        behind = op.stack(Axis(LABEL, INPUTS, len(values)), [x.expression for x in values])
        axes = ordered(*(value.expression.axes for value in values))
        codes = np.reshape([places.get(row.tobytes(), 0) for row in table], shape_of(axes))
        if not symbols_in(behind):
            return constant(codes, axes)
        return story.data_inputs.lookup(f"{line.name}_input", behind, codes, axes)

    here = point_data(story, line, points, axis)
    arguments = {"mu": mean, "cov": covariance(curve.kernel, here, axis)}
    variable = RandomVariable(
        line.name,
        source,
        source,
        Distribution(MV_NORMAL, arguments, axis),
        (),
        is_observed=False,
        text=line_text(line),
        span=line.target.span,
        converted=limits,
    )
    return LoweredCurve(
        replace(curve, latents=(source,)),
        (variable,),
        lambda values, node: op.take(source, {axis: position(values, node)}),
        labels={axis.name: inputs.point_labels(points)},
    )


def _refuse_drawn(context: Context, node: Applied) -> None:
    scope = context.scope
    if drawn := sorted(filter(scope.is_observed, scope.sources_in(*node.arguments))):
        raise StoryError(
            f"{to_text(node)} is an exact process at fixed inputs, and {listed(drawn)} is drawn.",
            node.span,
            fix="Give the GP terms=, or use a Spline: those have a value at any input.",
        )


def _box(context: Context, line: Line, call: CurveCall, points: Array) -> Box:
    count, given = points.shape[1], call.given
    terms, boundary = _TERMS[count], _BOUNDARY
    if "terms" in given:
        most = int(MOST_WAVES ** (1 / count) + 1e-9)
        terms = int(inputs.setting(context, given["terms"], "terms=", 2, most))
    if "boundary" in given:
        boundary = inputs.setting(context, given["boundary"], "boundary=", 1.01, 1000)
    low, high = points.min(axis=0), points.max(axis=0)
    if np.any(low == high):
        fix = "Leave that input out."
        raise StoryError(f"an input of {line.name} does not vary.", line.target.span, fix=fix)
    return Box(tuple((low + high) / 2), tuple((high - low) / 2), boundary, terms)


def _approximate(
    context: Context, line: Line, curve: Curve, fitted: Array, mean: Expression, limits: Limits
) -> LoweredCurve:
    story, kernel, box = context.story, curve.kernel, curve.box
    assert kernel is not None and box is not None
    if any(factor.form.log_spectrum for factor in kernel.factors):
        _refuse_outside(line, curve.points, box)
    stem, variables = unused_name(story, line, "term"), list[RandomVariable]()
    for part in waves(kernel, box, coordinates(fitted[:1], Axis(LABEL, " point", 1)), stem):
        name = unused_name(story, line, "weights" + part.axis.name.removeprefix(stem))
        variables.append(weights(name, line, part.axis, op.sqrt(part.variances), limits))

    def at(x: Sequence[Expression]) -> Expression:
        parts = zip(waves(kernel, box, x, stem), variables, strict=True)
        return mean + op.add_all(op.contract(w.values, v.symbol, (w.axis,)) for w, v in parts)

    return LoweredCurve(
        replace(curve, latents=tuple(variable.symbol for variable in variables)),
        tuple(variables),
        lambda values, _: at([value.expression for value in values]),
        *reported(story, line, fitted, at),
    )


def _refuse_outside(line: Line, points: Array, box: Box) -> None:
    reach = float(np.max(np.abs(points - box.centres) / box.half_ranges))
    if reach >= box.boundary:
        raise StoryError(
            f"an input of {line.name} lies outside the range in which it is approximated.",
            line.target.span,
            fix=f"Fit again with boundary={np.ceil(reach + box.boundary - 1):g} or more, and "
            "with more terms in proportion.",
        )


def _unasked(curve: Curve, count: int) -> Notice:
    assert curve.box is not None
    message = (
        f"{curve.name} has {counted(count, 'distinct input')}, so it is the Hilbert-space "
        f"approximation, with terms={curve.box.terms} and boundary={curve.box.boundary:g}. "
        "Its error is checked at the fitted length scale."
    )
    return Notice("approximate_process", message, (curve.name,))


def _slow(line: Line, count: int) -> Notice:
    message = (
        f"{line.name} is exact at {counted(count, 'distinct input')}, and its cost grows as the "
        "cube of that. For a quicker posterior, give the GP terms=."
    )
    return Notice("exact_process", message, (line.name,))
