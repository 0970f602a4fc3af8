"""Notices where a line is valid, but other tools read the same words otherwise."""

from collections.abc import Callable, Iterator

import numpy as np

from genstory.algebra import operations as op
from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.data.columns.table import ROW_WEIGHT
from genstory.errors import Notice
from genstory.library.families.continuous import GAMMA, SKEW_NORMAL, WEIBULL
from genstory.library.families.discrete import BETA_BINOMIAL
from genstory.library.families.family import Family
from genstory.model.bound import BoundModel
from genstory.names import SHORT_WORDS, canonical
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Name, Node, Number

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


# Letters whose meaning in books is not that of their places here, and the keywords that books mean.
_BOOK_LETTERS: dict[tuple[Family, tuple[str, ...]], tuple[str, ...]] = {
    **{(GAMMA, (shape, "theta")): ("shape", "scale") for shape in ("k", "kappa", "alpha")},
    **{(WEIBULL, ("lambda", shape)): ("scale", "shape") for shape in ("k", "kappa")},
}


def argument_orders(scope: Scope) -> Iterator[Notice]:
    drawn = ((name, line.distribution) for name, line in scope.variables.items())
    for name, whole in drawn:
        for part in (whole, *whole.components) if whole else ():
            if other := _other_reading(scope, part):
                message = (
                    f"{to_text(part.call)} is read as {to_text(part.with_keywords())}. "
                    f"If it is {other}."
                )
                yield Notice("argument_order", message, (name,))


def _other_reading(scope: Scope, distribution: DistributionCall) -> str | None:
    call, family = distribution.call, distribution.family

    def by_keywords(names: tuple[str, ...]) -> str:
        return to_text(tree.Call(call.name, (), tuple(map(tree.Keyword, names, call.arguments))))

    if call.keywords:
        return None
    if names := _BOOK_LETTERS.get((family, tuple(map(_name, call.arguments)))):
        return f"as books use these letters, write {by_keywords(names)}"
    if family in _PYMC_ORDERS and _PYMC_ORDERS[family][1](scope, *call.arguments):
        return f"in PyMC's order, write {by_keywords(_PYMC_ORDERS[family][0])}"
    return None


def touching_letters(scope: Scope) -> Iterator[Notice]:
    """The kt of `exp(-kt)` beside an unused column t, and the Ae of `Ae^x`."""
    used = {name.name for line in scope.lines for name in tree.names_in(*line.nodes())}
    idle = {name for name in scope.definitions if name not in used}
    idle.update(scope.unused_headers())
    powers = (x for x in tree.walk(*scope.roots) if isinstance(x, Binary) and x.operator == "^")
    bases = {power.left for power in powers if not isinstance(power.right, Number)}
    for name in scope.unknowns:
        is_pair = len(name) == 2 and name.isalpha() and name not in SHORT_WORDS
        if not is_pair or name in scope.variables:
            continue
        if name[1] in idle:
            other = f"and {name[1]} is not used. For a product write {name[0]}*{name[1]}"
        elif name[1] == "e" and Name(name) in bases:
            other = f"raised to a power. For a product write {name[0]}*exp(…)"
        else:
            continue
        yield Notice("touching_letters", f"{name} is read as one name, {other}.", (name,))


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
