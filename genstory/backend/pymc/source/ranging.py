"""The transforms and starting values that keep a PyMC variable inside its support."""

from math import inf
from typing import Any

import numpy as np
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, shape_of
from genstory.algebra.expression import Expression, constant
from genstory.backend.pymc.source.calls import call, dotted, returning
from genstory.backend.pymc.source.distributions import PyMCCall
from genstory.backend.pymc.source.tensors import Tensors
from genstory.backend.pymc.source.terms import Term
from genstory.model.bound import HIGHEST, LOWEST, RandomVariable, Support

type Options = dict[str, Any]

_MATRIX_TRANSFORMS = {
    "covariance": "transforms.CholeskyCovTransform",
    "correlation": "CorrelationTransform",
}


def flat(tensors: Tensors, support: Support, axes: Axes) -> tuple[PyMCCall, Options]:
    """A variable with a log density of zero all over the support."""
    lower, upper = _ends(support)
    if support.kind == "real" and lower.equals(0) and upper.equals(inf):
        return PyMCCall("HalfFlat"), {}
    if not (options := kept_inside(tensors, support, axes)):
        return PyMCCall("Flat"), {}
    options |= {"dtype": "int64"} if support.kind == "integer" else {}
    return PyMCCall("CustomDist", {"logp": dotted("pt.zeros_like")}), options


def kept_inside(
    tensors: Tensors, support: Support, axes: Axes, prior: RandomVariable | None = None
) -> Options:
    """A `pm.CustomDist`'s transforms and start. PyMC cannot transform a model with an `initval`."""
    options: Options = {}
    start: Any
    if support.kind in _MATRIX_TRANSFORMS:
        start = Term(call("np.eye", axes[-1].size), axes[-2:]).filling(axes, axes)
        options["default_transform"] = call(_MATRIX_TRANSFORMS[support.kind], axes[-1].size)
    elif support.kind == "simplex":
        start = call("np.full", shape_of(axes), 1 / axes[-1].size)
        options["default_transform"] = dotted("transforms.simplex")
    elif support.kind == "integer":
        whole = np.ceil(_middle(*_ends(support)).array(axes)).astype(int)
        start = tensors.array(whole) if axes else call("np.int64", int(whole))
    else:
        options = _interval(tensors, support, axes)
        if support.kind == "ordered":
            options["transform"] = dotted("transforms.ordered")
        elif not options and prior is None:
            return {}
        middle = _start(support, axes, prior)
        start = (
            tensors.array(middle.array(axes)) if axes else call("np.float64", float(middle.detail))
        )
    return options | {"support_point": returning(call("pt.as_tensor", start))}


def _ends(support: Support) -> tuple[Expression, Expression]:
    lower, upper = support.lower, support.upper
    return lower if lower.is_constant else LOWEST, upper if upper.is_constant else HIGHEST


def _middle(lower: Expression, upper: Expression, share: Any = 0.5) -> Expression:
    """Inside the bounds, and rising with the share."""
    above, below = lower + 2 * share, upper - 2 * (1 - share)
    one_sided = op.where(lower > -inf, above, op.where(upper < inf, below, 4 * share - 2))
    return op.where((lower > -inf) * (upper < inf), lower + share * (upper - lower), one_sided)


def _interval(tensors: Tensors, support: Support, axes: Axes) -> Options:
    lower, upper = _ends(support)
    if lower.equals(-inf) and upper.equals(inf):
        return {}
    if lower.axes or upper.axes:
        # PyMC takes arrays only from a function, and minds their infinities only if it has both.
        both = tuple(tensors.term(x).over(axes) for x in (lower, upper))
        transform = call("transforms.Interval", bounds_fn=returning(both))
    else:
        ends = (None if x in (LOWEST, HIGHEST) else float(x.detail) for x in (lower, upper))
        transform = call("transforms.Interval", *ends)
    return {"default_transform": transform}


def _start(support: Support, axes: Axes, prior: RandomVariable | None) -> Expression:
    if support.kind != "ordered":
        return _middle(*_ends(support))
    shares = np.arange(1, axes[-1].size + 1) / (axes[-1].size + 1)
    start = _middle(*_ends(support), constant(shares, axes[-1:]))
    distribution = prior.distribution if prior and not prior.truncation else None
    if (
        distribution
        and distribution.family.scipy
        and all(x.is_constant and not x.axes for x in distribution.expressions())
    ):
        given = {name: x.detail for name, x in distribution.arguments.items()}
        frozen = distribution.family.scipy(stats, **given) if distribution.axis is None else None
        start = constant(frozen.ppf(shares), axes[-1:]) if frozen else start
    return start
