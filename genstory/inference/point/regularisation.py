"""Name the penalty that a prior on regression weights amounts to."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array
from genstory.algebra.expression import Expression
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.errors import Notice
from genstory.library.families.continuous import NORMAL
from genstory.model.bound import BoundModel, RandomVariable

_FELT = 0.1  # a shift, in standard errors


def regularisation(
    model: BoundModel,
    values: Mapping[Expression, Expression],
    errors: Callable[[Expression], Array],
) -> Iterator[Notice]:
    """Takes the filled model, and the MAP of its parameters with their standard errors."""
    for unknown in model.parameters:
        prior = model.variable_of(unknown)
        if prior is None or prior.truncation or not (kind := prior.distribution.family.penalty):
            continue
        name, arguments = kind.name, prior.distribution.arguments
        scale = arguments[prior.distribution.family.argument_with("scale") or ""]
        lines = [variable for variable in model.observed if _is_weight(unknown.symbol, variable)]
        if not (lines and arguments["mu"].equals(0) and scale.is_constant) or scale.axes:
            continue
        size = kind.strength(float(scale.detail))
        if unknown.axes or _is_felt(name, size, values[unknown.symbol], errors(unknown.symbol)):
            penalty = f"{size:.4g}*{kind.form.format(unknown.name)}"
            is_counted = model.partitions is None or lines[0].distribution.family is not NORMAL
            peer = _in_scikit_learn(name, size, lines[0], values) if is_counted else ""
            message = (
                f"The prior on {unknown.name} acts in the MAP as a {name} penalty, {penalty}{peer}."
            )
            yield Notice("regularisation", message, (unknown.name,))


def _is_felt(name: str, size: float, weight: Expression, error: Array) -> bool:
    """Whether the penalty moves a lone weight: a vague prior on a slope is not meant as one."""
    value, unit = abs(float(weight.detail)), error.item()
    shift = unit**2 * (2 * size * value if name == "ridge" else size)
    return not shift < _FELT * unit


def _is_weight(source: Expression, variable: RandomVariable) -> bool:
    """Whether the parameter multiplies a column in the line's linear predictor."""
    for x in variable.distribution.expressions():
        form = affine(
            x.arguments[0] if x.operation in (Op.SIGMOID, Op.EXP, Op.NDTR) else x, [source]
        )
        for term in form.terms if form and form.has_constant_design else ():
            if any(axis.kind == ROW for axis in term.coefficient.axes):
                return True
    return False


def _in_scikit_learn(
    name: str, size: float, line: RandomVariable, values: Mapping[Expression, Expression]
) -> str:
    distribution = line.distribution
    if distribution.family.is_binary and distribution.arguments["p"].operation == Op.SIGMOID:
        return f" (scikit-learn's C={(0.5 if name == 'ridge' else 1) / size:.4g})"
    if distribution.family is not NORMAL:
        return ""
    noise = op.substitute(distribution.arguments["sigma"], values)
    if not noise.is_constant or noise.axes or not np.isfinite(noise.detail):
        return ""
    rows = float(op.total(line.counted, line.axes).detail)
    alpha = size * float(noise.detail) ** 2 * (2 if name == "ridge" else 1 / rows)
    return f" (scikit-learn's {name.title()} alpha={alpha:.4g})"
