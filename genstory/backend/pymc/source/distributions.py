"""A random variable as a PyMC distribution, wherever PyMC has one with the very same density."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

from genstory.algebra.axes import Axes, without
from genstory.algebra.expression import Expression
from genstory.algebra.operation import Op
from genstory.backend.pymc.source.calls import Code, call, dotted, item, method
from genstory.backend.pymc.source.tensors import Tensors, is_whole
from genstory.library.families.family import Distribution, Family
from genstory.model.bound import RandomVariable

_LEAST_LOG_MASS = -12.0  # that any family's tails still give to ten digits


@dataclass(frozen=True)
class PyMCCall:
    name: str
    keywords: dict[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    arguments: tuple[Code, ...] = ()
    source: Code | None = None  # the class, if it is not PyMC's own

    @property
    def callee(self) -> Code:
        return self.source or dotted(f"pm.{self.name}")

    def unnamed(self, **options: Any) -> Code:
        return method(self.callee, "dist", *self.arguments, **self.keywords, **options)

    def variable(self, name: str, **options: Any) -> Code:
        keywords = {**self.keywords, **self.options, **options}
        return call(self.callee, name, *self.arguments, **keywords)


def has_equivalent(distribution: Distribution) -> bool:
    record = distribution.family.pymc
    if record is None:
        return False
    whole = (distribution.arguments[name] for name in record.whole)
    if not all(x.is_constant and is_whole(x.detail) for x in whole):
        return False
    places = [c.arguments["a"] for c in distribution.components if c.family.is_point_mass]
    # PyMC would add a point's mass to a density.
    are_fixed = all(x.is_constant and not x.axes for x in places)
    if places and not (distribution.is_discrete and are_fixed):
        return False
    return all(map(has_equivalent, distribution.components))


def equivalent(tensors: Tensors, distribution: Distribution, batch: Axes) -> PyMCCall:
    """PyMC's distribution, with arguments that broadcast over the batch."""
    family, axis, keywords = distribution.family, distribution.axis, dict[str, Any]()
    assert family.pymc is not None
    if family.truncation:
        uncut, *ends = distribution.untruncated()
        limits = {
            k: float(x.detail)
            for k, x in zip(("lower", "upper"), ends, strict=True)
            if abs(x.detail) < inf
        }
        return PyMCCall(
            "Truncated", {"dist": equivalent(tensors, uncut, batch).unnamed(), **limits}
        )
    takes_logit = any(form.arguments[0].name == "logit_p" for form in family.forms)
    for argument in family.arguments:
        key = family.pymc.keywords.get(argument.name, argument.name)
        value = distribution.arguments[argument.name]
        event = (axis, axis.twin(axis.copy + 1))[: argument.rank] if axis else ()
        if takes_logit and key == "p" and not argument.rank and value.operation == Op.SIGMOID:
            key, value = "logit_p", value.arguments[0]
        whole = argument.domain.kind == "integer"
        term = tensors.whole(value) if whole else tensors.term(value).number
        keywords[key] = term.filling((*batch, *event), event)
    if distribution.components:
        keywords["comp_dists"] = [
            equivalent(tensors, part, batch).unnamed() for part in distribution.components
        ]
    if family.is_point_mass:  # PyMC's is discrete only if its place has an integer type
        keywords["c"] = call("np.int64", keywords["c"])
    source = family.pymc.source and tensors.listing.imported(family.name, family.pymc.source)
    return PyMCCall(family.pymc.name or family.name, keywords, family.pymc.options, (), source)


def counted_from(first: int, categorical: PyMCCall) -> PyMCCall:
    """Empty classes before the first keep it a `pm.Categorical`, which has Gibbs steps."""
    p = categorical.keywords["p"]
    empty = call("pt.zeros_like", item(call("pt.as_tensor", p), ..., slice(1)))
    return replace(categorical, keywords={"p": call("pt.concatenate", [*[empty] * first, p], -1)})


def _tails(family: Family) -> str | None:
    return family.pymc.tails if family.pymc else None


def can_truncate(variable: RandomVariable) -> bool:
    """Whether `pm.Truncated` gets the variable's normalising constant right."""
    assert variable.truncation is not None
    distribution, (lower, upper) = variable.distribution, variable.truncation
    if not _tails(distribution.family) or not distribution.family.proper:
        return False
    if any(x.axes and x.is_constant and np.isinf(x.detail).any() for x in (lower, upper)):
        return False  # its transform would add the infinite bounds to the values
    if distribution.is_discrete and not all(
        x.is_constant and is_whole(_finite(x)) for x in (lower, upper)
    ):
        return False
    if _tails(distribution.family) == "both" or (
        upper.equals(inf) and distribution.is_discrete and lower.equals(1)
    ):
        return True
    mass = distribution.log_between(lower, upper)
    return mass.is_constant and bool(np.all(mass.detail > _LEAST_LOG_MASS))


def _finite(x: Expression) -> Any:
    return np.where(np.isfinite(x.detail), x.detail, 0.5 if x.axes else 0.0)


def can_censor(variable: RandomVariable) -> bool:
    """PyMC censors the values on a limit, and a count at P(Y ≥ c), where we mean P(Y > c)."""
    assert variable.censoring is not None
    return (
        variable.censoring.limits is not None
        and _tails(variable.distribution.family) == "both"
        and not (variable.distribution.is_discrete or variable.truncation)
    )


def can_draw(variable: RandomVariable) -> bool:
    distribution = variable.distribution
    can_cut = not variable.truncation or bool(_tails(distribution.family))
    return has_equivalent(distribution) and distribution.family.proper and can_cut


def pymc_call(tensors: Tensors, variable: RandomVariable, axes: Axes, truncate: bool) -> PyMCCall:
    """The variable's distribution, for a value laid out over the axes."""
    batch = without(axes, variable.distribution.event_axes)
    wrapped = equivalent(tensors, variable.distribution, batch)

    def ends(lower: Expression, upper: Expression) -> dict[str, Any]:
        pairs = (("lower", lower, -inf), ("upper", upper, inf))
        return {
            key: tensors.term(x).over(batch) for key, x, no_bound in pairs if not x.equals(no_bound)
        }

    record = variable.distribution.family.pymc
    if truncate and variable.truncation and record and record.truncated:
        wrapped = PyMCCall(record.truncated, wrapped.keywords | ends(*variable.truncation))
    elif truncate and variable.truncation:
        wrapped = PyMCCall("Truncated", {"dist": wrapped.unnamed(), **ends(*variable.truncation)})
    if variable.censoring and variable.censoring.limits:
        limits = ends(*variable.censoring.limits)
        wrapped = PyMCCall("Censored", {"dist": wrapped.unnamed(), **limits})
    return wrapped
