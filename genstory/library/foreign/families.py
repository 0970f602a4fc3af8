"""Any distribution of PyMC as a family, made from its class and the keywords of one call."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, product
from math import inf
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException

from genstory.algebra.axes import BATCH, ROW, Array, Axis
from genstory.algebra.expression import ZERO, Expression, constant, lift, postorder, symbol
from genstory.algebra.intervals import Range
from genstory.algebra.operation import Op
from genstory.library.families.family import COUNT, TINY, Argument, Domain, Family, PyMCTwin
from genstory.library.foreign.domains import domains_of
from genstory.library.foreign.draws import sampler_of
from genstory.library.foreign.graphs import (
    PROBE_SIZE,
    Formula,
    Graph,
    Signature,
    log_density,
    signature_of,
)
from genstory.library.foreign.interpreter import Tensor

_NOT_ARGUMENTS = ("size", "shape", "rng", "dtype", "return_next_rng")
_MOST_GUESSES, _MOST_VALUES = 1500, 100  # a start needs no more
_ABSTRACT = ("Continuous", "Discrete", "Distribution")


def pymc_classes() -> dict[str, Any]:
    members = {name: getattr(pm.distributions, name) for name in pm.distributions.__all__}
    return {name: x for name, x in members.items() if hasattr(x, "dist") and name not in _ABSTRACT}


def parameters_of(distribution: Any) -> list[inspect.Parameter]:
    """Those of its `dist`, in PyMC's order."""
    return [
        parameter
        for parameter in inspect.signature(distribution.dist).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name not in _NOT_ARGUMENTS
    ]


@cache
def foreign_family(distribution: Any, names: tuple[str, ...]) -> Family:
    """Raises whatever PyMC does, if the class takes no such numbers or arrays."""
    with warnings.catch_warnings(action="ignore"):
        probed = signature_of(distribution, names)
        rank = probed.built(PROBE_SIZE)[0].ndim
        if rank > 1:
            raise TypeError("its values are matrices")
        domains = domains_of(probed)
    signature = replace(probed, ranges=tuple(map(_range, domains.arguments)))
    density, is_scalar = Formula(signature, log_density), not (rank or any(signature.ranks))
    arguments = tuple(
        _argument(density, name, domain, is_scalar)
        for name, domain in zip(names, domains.arguments, strict=True)
    )
    below, above = (_defined(signature, x) if is_scalar else None for x in (pm.logcdf, pm.logccdf))
    has_tails = bool(below and above)
    is_pymcs = pymc_classes().get(distribution.__name__) is distribution
    family = Family(
        distribution.__name__,
        arguments,
        domains.support,
        density,
        log_cdf=below if has_tails else None,
        log_sf=above if has_tails else None,
        rank=rank,
        guess=_Guess(density, arguments) if is_scalar else None,
        sample=sampler_of(signature, 0.0 if is_scalar and domains.support == COUNT else None),
        mean=_mean(signature, rank),
        has_cusp=is_scalar and "mu" in names and _has_cusp(density),
        one_peak=False,
        pymc=PyMCTwin(
            tails="lower" if has_tails else None, source=None if is_pymcs else distribution
        ),
    )
    if family.is_discrete and family.is_ordinal and not rank:
        return replace(family, labelled=True, support=Domain("integer", 0.0, _class_count))
    if family.is_discrete and family.has_trials:
        return replace(family, support=replace(family.support, upper="n"))
    return family


def _class_count(axis: Axis, **_: Expression) -> Expression:
    return lift(axis.size)


def _range(domain: Domain) -> Range:
    lower, upper = float(domain.lower), float(domain.upper)  # type: ignore[arg-type]
    return (lower + TINY, upper - TINY) if domain.open else (lower, upper)


def _argument(density: Formula, name: str, domain: Domain, is_scalar: bool) -> Argument:
    rank = density.signature.ranks[density.signature.names.index(name)]
    if name == "cutpoints" and rank == 1:
        return Argument(name, Domain("ordered"), rank=1)
    if name == "n" and domain.kind == "integer":
        return Argument(name, domain, role="trials")
    is_location = is_scalar and domain == Domain() and _is_location(density, name)
    return Argument(name, domain, role="location" if is_location else "shape", rank=rank)


def _is_location(density: Formula, name: str) -> bool:
    """Whether the density is the same when this argument and the value move together."""
    moves, others = Axis(BATCH, "move", 3), dict.fromkeys(density.signature.names, lift(0.7))
    shift = constant([0.0, -1.3, 40.0], (moves,))
    heights = density(shift + 0.4, None, **{**others, name: shift}).array((moves,))
    return bool(np.isfinite(heights).all() and np.allclose(heights, heights[0]))


def _has_cusp(density: Formula) -> bool:
    given = {name: symbol(name) for name in density.signature.names}
    nodes = postorder([density(symbol("the value"), None, **given)])
    return any(x.operation in (Op.ABS, Op.SIGN) for x in nodes)


def _mean_graph(rv: Tensor, _: Tensor) -> Tensor:
    return mean(rv)


def _mean(signature: Signature, rank: int) -> Callable[..., Expression] | None:
    formula = None if rank else _defined(signature, _mean_graph)
    return formula and partial(formula, ZERO)


def _defined(signature: Signature, graph: Graph) -> Formula | None:
    rv = signature.built(PROBE_SIZE)[0]
    try:
        graph(rv, rv.type())
    except (NotImplementedError, UndefinedMomentException):
        return None
    return Formula(signature, graph)


@dataclass(frozen=True)
class _Guess:
    """The likeliest of some arguments on the data's scale, were the values all drawn alike."""

    density: Formula
    arguments: tuple[Argument, ...]

    def __call__(self, values: Array, width: float) -> dict[str, Any]:
        shares = (np.arange(_MOST_VALUES) + 0.5) / _MOST_VALUES
        few = np.quantile(values, [0, *shares, 1], method="nearest")
        choices = map(partial(_candidates, few, float(np.std(few)) or width), self.arguments)
        table = np.array(list(islice(product(*choices), _MOST_GUESSES)))
        tried, rows = Axis(BATCH, "guess", len(table)), Axis(ROW, "value", len(few))
        given = {a.name: constant(table[:, k], (tried,)) for k, a in enumerate(self.arguments)}
        heights = self.density(constant(few, (rows,)), None, **given).array((tried, rows)).sum(1)
        best = table[np.argmax(np.where(np.isfinite(heights), heights, -inf))]
        pairs = zip(self.arguments, best, strict=True)
        return {a.name: values if a.role == "location" else value for a, value in pairs}


def _candidates(values: Array, width: float, argument: Argument) -> list[float]:
    lower, upper = _range(argument.domain)
    middle, size = float(np.median(values)), float(np.mean(np.abs(values))) or 1.0
    if argument.role == "trials":
        return [float(values.max())]
    if argument.role == "location":
        return [middle]
    if upper - lower < inf:
        return [lower + share * (upper - lower) for share in (0.5, 0.2, 0.9)]
    if lower > -inf:
        return [lower + x for x in (1, 4, 0.6 * width, 1 / width, size, size**3 / width**2)]
    return [0.0, middle, float(values.min()) - width / 4, float(values.max()) + width / 4]
