"""A draw as a PyMC distribution, wherever PyMC has one with the very same density."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, without
from genstory.algebra.expression import Expression
from genstory.backend.pymc.calls import Code, call
from genstory.backend.pymc.tensors import Tensors, is_whole
from genstory.library.families.family import Law
from genstory.library.families.registry import FAMILIES
from genstory.model.bound import Draw

# PyMC has no InverseWishart, and its LKJCorr is the density of a Cholesky factor.
_ABSENT = ("InverseWishart", "LKJ")
_NO_TAILS = ("HalfStudentT", "SkewNormal", "BetaBinomial", "Mixture", "Point")
# For the others PyMC takes the upper tail as one minus the lower, which is lost far out.
_SOUND_TAILS = ("Normal", "LogNormal", "Uniform")
_LEAST_LOG_MASS = -12.0  # that any family's tails still give to ten digits


@dataclass(frozen=True)
class Distribution:
    name: str
    keywords: dict[str, Any] = field(default_factory=dict)

    def unnamed(self) -> Code:
        return call(f"pm.{self.name}.dist", **self.keywords)

    def variable(self, name: str, **options: Any) -> Code:
        quiet = {"compute_p": False} if self.name == "OrderedLogistic" else {}
        return call(f"pm.{self.name}", name, **self.keywords, **quiet, **options)


def has_twin(law: Law) -> bool:
    family = law.family
    if family not in FAMILIES or family.name in _ABSENT:
        return False
    if family.name == "Wishart":  # PyMC drops the fraction of nu
        return law.arguments["nu"].is_constant and is_whole(law.arguments["nu"].detail)
    if family.name == "Point":  # PyMC's is discrete
        return law.arguments["a"].is_constant and is_whole(law.arguments["a"].detail)
    places = [c.arguments["a"] for c in law.components if c.family.name == "Point"]
    # PyMC would add a point's mass to a density.
    if places and not (law.is_discrete and all(x.is_constant and not x.axes for x in places)):
        return False
    return all(map(has_twin, law.components))


def twin(tensors: Tensors, law: Law, batch: Axes) -> Distribution:
    """The law, with arguments that broadcast over the batch."""
    name, keywords = law.family.name, dict[str, Any]()
    for argument in law.family.arguments:
        key, value = argument.name, law.arguments[argument.name]
        event = (law.axis, law.axis.twin(law.axis.copy + 1))[: argument.rank] if law.axis else ()
        if name in ("Bernoulli", "Binomial") and key == "p" and value.operation == "sigmoid":
            key, value = "logit_p", value.arguments[0]
        whole = argument.domain.kind == "integer"
        term = tensors.whole(value) if whole else tensors.term(value).number
        keywords[key] = term.filling((*batch, *event), event)
    if law.components:
        keywords["comp_dists"] = [twin(tensors, part, batch).unnamed() for part in law.components]
    if name == "Point":
        return Distribution("DiracDelta", {"c": call("np.int64", keywords["a"])})
    return Distribution(name, keywords)


def can_truncate(draw: Draw) -> bool:
    """Whether `pm.Truncated` gets the draw's normalising constant right."""
    assert draw.truncation is not None
    law, (lower, upper) = draw.law, draw.truncation
    if law.family.name in _NO_TAILS or not law.family.proper:
        return False
    if any(x.axes and x.is_constant and np.isinf(x.detail).any() for x in (lower, upper)):
        return False  # its transform would add the infinite bounds to the values
    if law.is_discrete and not all(x.is_constant and is_whole(_finite(x)) for x in (lower, upper)):
        return False
    if law.family.name in _SOUND_TAILS or (
        upper.equals(inf) and law.is_discrete and lower.equals(1)
    ):
        return True
    mass = law.log_between(lower, upper)
    return mass.is_constant and bool(np.all(mass.detail > _LEAST_LOG_MASS))


def _finite(x: Expression) -> Any:
    return np.where(np.isfinite(x.detail), x.detail, 0.5 if x.axes else 0.0)


def can_censor(draw: Draw) -> bool:
    """PyMC censors a count at P(Y ≥ c), where `right_if` means P(Y > c)."""
    return draw.law.family.name in _SOUND_TAILS and not (draw.law.is_discrete or draw.truncation)


def distribution(tensors: Tensors, draw: Draw, axes: Axes, truncate: bool) -> Distribution:
    """The draw's distribution, for a value laid out over the axes."""
    batch = without(axes, draw.law.event_axes)
    found = twin(tensors, draw.law, batch)

    def ends(lower: Expression, upper: Expression) -> dict[str, Any]:
        pairs = (("lower", lower, -inf), ("upper", upper, inf))
        return {key: tensors.term(x).over(batch) for key, x, loose in pairs if not x.equals(loose)}

    if truncate and draw.truncation and found.name == "Normal":
        found = Distribution("TruncatedNormal", found.keywords | ends(*draw.truncation))
    elif truncate and draw.truncation:
        found = Distribution("Truncated", {"dist": found.unnamed(), **ends(*draw.truncation)})
    if censoring := draw.censoring:
        # PyMC censors the values that lie on a bound.
        lower = op.where(censoring.left, draw.value, -inf)
        upper = op.where(censoring.right, draw.value, inf)
        if censoring.limits:
            low, high = censoring.limits
            lower = low if censoring.left is (draw.value <= low) else lower
            upper = high if censoring.right is (draw.value >= high) else upper
        found = Distribution("Censored", {"dist": found.unnamed(), **ends(lower, upper)})
    return found
