"""Notices where a line is valid, but other tools read the same words otherwise."""

from collections.abc import Callable, Iterator

import numpy as np

from genstory.algebra import operations as op
from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.data.columns.table import ROW_WEIGHT
from genstory.errors import Notice
from genstory.library.families.continuous import SKEW_NORMAL
from genstory.library.families.discrete import BETA_BINOMIAL
from genstory.library.families.family import Family
from genstory.model.bound import BoundModel
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Name, Node

_SCALES = ("s", "sd", "sigma", "scale", "omega")
_SHAPES = ("alpha", "skew", "shape")
_WHOLE = 1e-9  # a count that was worked out may be this far from a whole number


def _name(node: Node) -> str:
    return canonical(base_name(node)) if is_reference(node) else ""


def _skew_comes_first(scope: Scope, first: Node, middle: Node, last: Node) -> bool:
    def is_scale(node: Node) -> bool:
        family = scope.family_of(base_name(node)) if is_reference(node) else None
        return _name(node) in _SCALES or (family is not None and family.support.lower == 0)

    return _name(first) in _SHAPES or (is_scale(last) and not is_scale(middle))


def _trials_come_last(scope: Scope, first: Node, middle: Node, last: Node) -> bool:
    is_fitted = bool(scope.unknowns_in(first) and scope.unknowns_in(middle))
    return is_fitted and not scope.unknowns_in(last)


# The families whose order is not PyMC's: that order, and a test for a call that follows it.
_PYMC_ORDERS: dict[Family, tuple[tuple[str, ...], Callable[..., bool]]] = {
    SKEW_NORMAL: (("alpha", "mu", "sigma"), _skew_comes_first),
    BETA_BINOMIAL: (("alpha", "beta", "n"), _trials_come_last),
}


def argument_orders(scope: Scope) -> Iterator[Notice]:
    drawn = ((name, line.distribution) for name, line in scope.variables.items())
    for name, whole in drawn:
        for part in (whole, *whole.components) if whole else ():
            if rewrite := _in_pymc_order(scope, part):
                message = (
                    f"{to_text(part.call)} is read as {to_text(part.with_keywords())}. "
                    f"If it is in PyMC's order, write {rewrite}."
                )
                yield Notice("argument_order", message, (name,))


def _in_pymc_order(scope: Scope, distribution: DistributionCall) -> str | None:
    call = distribution.call
    if call.keywords or distribution.family not in _PYMC_ORDERS:
        return None
    names, follows = _PYMC_ORDERS[distribution.family]
    keywords = tuple(map(tree.Keyword, names, call.arguments))
    return to_text(tree.Call(call.name, (), keywords)) if follows(scope, *call.arguments) else None


def fractional_weights(scope: Scope, model: BoundModel) -> Iterator[Notice]:
    for variable in model.observed:
        given = scope.variables[variable.name].modifiers.get("weighted", {}).get("weights")
        if given is None or not scope.is_of_columns(given) or given == Name(ROW_WEIGHT):
            continue
        weights = op.substitute(variable.weight, model.rows).array(variable.axes)
        if np.any(np.abs(weights - np.round(weights)) > _WHOLE):
            message = (
                f"The weights {to_text(given)} are not whole numbers, and are read as counts of "
                f"rows: errors and intervals are those of {weights.sum():.4g} rows. A weight that "
                "is a precision belongs in the spread, as in sigma/sqrt(w); a survey's weights "
                "give the right estimates, but not the right errors."
            )
            yield Notice("fractional_weights", message, (variable.name,))
