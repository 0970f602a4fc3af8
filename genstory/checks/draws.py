"""The draws against the exact posterior, within Monte Carlo error.

Each test is of the average of a bounded function of the draws: the mean and the variance,
winsorised at 1% in each tail, and the share below three quantiles. Bernstein's inequality bounds
such an average whatever the tails are, and the false-alarm rate is shared among all the tests.
The bound is exact for independent draws; for a chain it rests on the effective sample size.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, ndtri

from genstory.algebra.axes import Array
from genstory.checks.diagnostics import effective_size, posterior_of, spread_out
from genstory.checks.words import apart, element_name
from genstory.errors import listed
from genstory.exact.forms import posteriors
from genstory.exact.forms.marginals import Marginal
from genstory.exact.grid.enumerated import Masses
from genstory.exact.result import Exact
from genstory.results import Check

if TYPE_CHECKING:
    import xarray as xr

FALSE_ALARM_RATE = 1e-3  # of one fit's checks of its draws, all together
MOST_ELEMENTS = 500  # of one name, spread evenly, that are compared
QUANTILES = (0.05, 0.5, 0.95)
_TAIL = 0.01
_TESTS = 2 + len(QUANTILES)
_REFERENCE_DRAWS = 40_000


@dataclass(frozen=True, eq=False)
class Reference:
    """What is known of some elements of a name."""

    positions: Array  # flat
    quantiles: Callable[[Array], Array]  # one row for each probability
    error: float = 0.0  # of its own probabilities
    size: float = np.inf  # if it is itself a sample


def _winsorised_rule() -> tuple[Array, Array]:
    """Probabilities and weights that average a function of the winsorised draws."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    z = -ndtri(_TAIL) * nodes
    weights = weights * np.exp(-z * z / 2)
    inner = weights / weights.sum() * (1 - 2 * _TAIL)
    return np.r_[_TAIL, ndtr(z), 1 - _TAIL], np.r_[_TAIL, inner, _TAIL]


def _allowance(variance: Array, reach: Array | float, size: Array, tests: int) -> Array:
    """Bernstein's bound on the error of an average of values within `reach` of their mean."""
    odds = np.log(2 * tests / FALSE_ALARM_RATE)
    jump = reach * odds / (3 * size)
    return np.asarray(jump + np.sqrt(jump**2 + 2 * variance * odds / size))


def fault(sample: Array, reference: Reference, tests: int) -> tuple[int, str] | None:
    """The worst disagreement, if any is beyond chance. The sample is chains × draws × elements."""
    if not np.isfinite(sample).all():
        return int(np.argmin(np.isfinite(sample).all(axis=(0, 1)))), "some draws are not finite"
    probabilities, weights = _winsorised_rule()
    nodes, marks = reference.quantiles(probabilities), reference.quantiles(np.array(QUANTILES))
    mean, winsorised = weights @ nodes, np.clip(sample, nodes[0], nodes[-1])
    ratios: list[Array] = []

    def compare(series: Array, values: Array, wanted: Array | float, shares: Array) -> None:
        size = 1 / (1 / effective_size(series) + 1 / reference.size)
        reach = np.abs(values - wanted).max(axis=0)
        allowed = _allowance(shares @ (values - wanted) ** 2, reach, size, tests)
        error = np.abs(series.mean(axis=(0, 1)) - wanted)
        ratios.append(error / (allowed + reference.error * reach))

    with np.errstate(all="ignore"):
        width = nodes[-1] - nodes[0]
        white, squares = (nodes - mean) / width, ((nodes - mean) / width) ** 2
        compare((winsorised - mean) / width, white, 0.0, weights)
        compare(((winsorised - mean) / width) ** 2, squares, weights @ squares, weights)
        for share, mark in zip(QUANTILES, marks, strict=True):
            compare(1.0 * (sample <= mark), np.eye(2, 1), share, np.array([share, 1 - share]))
    # Quantiles that floats cannot tell apart leave nothing to compare.
    distinct = np.all(np.diff([nodes[0], *marks, nodes[-1]], axis=0) > 0, axis=0)
    excess = np.where(distinct, ratios, 0.0)
    test, k = np.unravel_index(np.argmax(excess), excess.shape)
    if excess[test, k] <= 1:
        return None
    what, sampled, wanted = [
        ("mean", winsorised[..., k].mean(), mean[k]),
        ("sd", winsorised[..., k].std(), np.sqrt(weights @ squares[:, k]) * width[k]),
        *(
            (f"{share:.0%} quantile", np.quantile(sample[..., k], share), mark[k])
            for share, mark in zip(QUANTILES, marks, strict=True)
        ),
    ][test]
    return int(k), "the {} is {}, not {}".format(what, *apart(sampled, wanted))


def _frequency_fault(sample: Array, distribution: Any, tests: int) -> str | None:
    """For one discrete element: the share of its likeliest values, and below two quantiles."""
    values, chances = distribution.dist.xk, distribution.dist.pk
    events = [(sample == values[k], chances[k], f"{values[k]:g}") for k in np.argsort(-chances)[:3]]
    events += [
        (sample <= x, distribution.cdf(x), f"at most {x:g}") for x in distribution.ppf([0.1, 0.9])
    ]
    for happened, chance, words in events:
        size = effective_size(1.0 * happened[..., None])[0]
        if abs(happened.mean() - chance) > _allowance(abs(chance * (1 - chance)), 1, size, tests):
            return "the share that is {} is {}, not {}".format(
                words, *apart(happened.mean(), chance)
            )
    return None


def _check_tables(drawn: Mapping[str, Any], distributions: Mapping[str, Masses]) -> Check:
    tests, faults = _TESTS * sum(masses.distributions.size for masses in distributions.values()), {}
    for name, masses in distributions.items():
        sample = drawn[name].values.reshape(*drawn[name].shape[:2], -1)
        for k, distribution in enumerate(masses.distributions.flat):
            if words := _frequency_fault(sample[..., k], distribution, tests):
                faults[name] = f"for {element_name(name, drawn[name], k)} {words}"
    return _worded("draws", "the probability table", tuple(distributions), faults)


def _closed(distribution: Marginal) -> Iterator[Reference]:
    has_marginal = distribution.elementwise()[1].ravel()
    positions = spread_out(np.flatnonzero(has_marginal), MOST_ELEMENTS)
    some = distribution.element(
        np.unravel_index(positions, distribution.shape) if distribution.shape else ()
    )
    if len(positions) and some:
        frozen = some.frozen()
        yield Reference(positions, lambda q: frozen.ppf(q[:, None]))
    # Off the diagonal, the reference is itself a sample.
    if distribution.is_matrix and not has_marginal.all():
        rest = spread_out(np.flatnonzero(~has_marginal), MOST_ELEMENTS // 10)
        drawn = np.column_stack([_off_diagonal(distribution, position) for position in rest])
        yield Reference(rest, lambda q: np.quantile(drawn, q, axis=0), size=_REFERENCE_DRAWS)


def _off_diagonal(distribution: Marginal, position: int) -> Array:
    """Draws of one entry, from the 2 × 2 matrix that holds it."""
    *group, row, column = np.unravel_index(position, distribution.shape)
    nu, scale = (x[tuple(group)] for x in distribution.arguments)
    rng, count = np.random.default_rng(position), _REFERENCE_DRAWS
    a, b, c = scale[row, row], scale[row, column], scale[column, column]
    noise = rng.standard_normal(count) * np.sqrt(c - b * b / a)
    if distribution.family == posteriors.WISHART:
        first = a * rng.chisquare(nu, count)
        return np.asarray(first * b / a + np.sqrt(first) * noise)
    nu = nu - len(scale) + 2
    slope = b / a + noise / np.sqrt(a * rng.chisquare(nu, count))
    return np.asarray(a / rng.chisquare(nu - 1, count) * slope)


def _numerical(exact: Exact, name: str) -> Iterator[Reference]:
    from genstory.exact.grid.quadrature import ACCURACY

    curves = exact.quadrature[name].curves.ravel()
    yield Reference(
        np.arange(len(curves)), lambda q: np.column_stack([c.ppf(q) for c in curves]), ACCURACY
    )


def check_draws(idata: "xr.DataTree", exact: Exact) -> Iterator[Check]:
    drawn = posterior_of(idata)
    marginals = {name: x for name, x in exact._marginals.items() if name in drawn}
    if tables := {name: x for name, x in marginals.items() if isinstance(x, Masses)}:
        yield _check_tables(drawn, tables)
    closed = {name: list(_closed(x)) for name, x in marginals.items() if isinstance(x, Marginal)}
    numerical = {name: list(_numerical(exact, name)) for name in exact.quadrature if name in drawn}
    every = chain(*closed.values(), *numerical.values())
    tests = _TESTS * sum(len(reference.positions) for reference in every)
    if closed:
        yield _check_references("draws", "the closed form", drawn, closed, tests)
    if numerical:
        yield _check_references("quadrature", "numerical quadrature", drawn, numerical, tests)


def _check_references(
    kind: str,
    source: str,
    drawn: Mapping[str, Any],
    references: Mapping[str, list[Reference]],
    tests: int,
) -> Check:
    faults, partial = {}, []
    for name, of_name in references.items():
        sample = drawn[name].values.reshape(*drawn[name].shape[:2], -1)
        if any(len(r.positions) == MOST_ELEMENTS < sample.shape[2] for r in of_name):
            partial.append(f" Of {name}, {MOST_ELEMENTS} elements were compared.")
        for reference in of_name:
            if worst := fault(sample[..., reference.positions], reference, tests):
                k, words = worst
                element = element_name(name, drawn[name], int(reference.positions[k]))
                faults[name] = f"for {element} {words}"
    return _worded(kind, source, tuple(references), faults, "".join(partial))


def _worded(
    kind: str, source: str, names: tuple[str, ...], faults: Mapping[str, str], note: str = ""
) -> Check:
    if faults:
        details = "; ".join(list(faults.values())[:3])
        message = f"The draws differ from {source} by more than Monte Carlo error: {details}."
        return Check(kind, False, message, tuple(faults))
    return Check(kind, True, f"The draws agree with {source} for {listed(names)}.{note}", names)
