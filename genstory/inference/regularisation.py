"""Name the penalty that a prior on regression weights amounts to."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW
from genstory.algebra.expression import Expression
from genstory.algebra.linear import affine
from genstory.errors import Notice
from genstory.model.bound import BoundModel, Draw

# For each prior: its scale's keyword, the penalty's name and form, and the strength from the scale.
_PENALTIES: dict[str, tuple[str, str, str, Callable[[float], float]]] = {
    "Normal": ("sigma", "ridge", "sum({}^2)", lambda scale: 0.5 / scale**2),
    "Laplace": ("b", "lasso", "sum(abs({}))", lambda scale: 1 / scale),
}


def regularisation(model: BoundModel, values: Mapping[Expression, Expression]) -> Iterator[Notice]:
    """Takes the filled model and the MAP, which supplies a noise level that is not known."""
    for unknown in model.parameters:
        prior = model.draw_of(unknown)
        if prior is None or prior.law.family.name not in _PENALTIES or prior.truncation:
            continue
        keyword, name, form, strength = _PENALTIES[prior.law.family.name]
        scale = prior.law.arguments[keyword]
        lines = [draw for draw in model.observed if _is_weight(unknown.symbol, draw)]
        if lines and prior.law.arguments["mu"].equals(0) and scale.is_constant and not scale.axes:
            size = strength(float(scale.detail))
            penalty = f"{size:.4g}*{form.format(unknown.name)}"
            peer = _in_scikit_learn(name, size, lines[0], values)
            message = (
                f"The prior on {unknown.name} acts in the MAP as a {name} penalty, {penalty}{peer}."
            )
            yield Notice("regularisation", message, (unknown.name,))


def _is_weight(source: Expression, draw: Draw) -> bool:
    """Whether the parameter multiplies a column in the line's linear predictor."""
    for x in draw.law.expressions():
        form = affine(x.arguments[0] if x.operation in ("sigmoid", "exp", "ndtr") else x, [source])
        for term in form.terms if form and form.has_constant_design else ():
            if any(axis.kind == ROW for axis in term.coefficient.axes):
                return True
    return False


def _in_scikit_learn(
    name: str, size: float, line: Draw, values: Mapping[Expression, Expression]
) -> str:
    law = line.law
    if law.family.name == "Bernoulli" and law.arguments["p"].operation == "sigmoid":
        return f" (scikit-learn's C={(0.5 if name == 'ridge' else 1) / size:.4g})"
    noise = op.substitute(law.arguments["sigma"], values) if law.family.name == "Normal" else None
    if noise is None or not noise.is_constant or noise.axes or not np.isfinite(noise.detail):
        return ""
    rows = float(op.total(line.counted, line.axes).detail)
    alpha = size * float(noise.detail) ** 2 * (2 if name == "ridge" else 1 / rows)
    return f" (scikit-learn's {name.title()} alpha={alpha:.4g})"
