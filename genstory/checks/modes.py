"""The MLE and the MAP against their closed forms, or against a search from a grid."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from genstory.checks.words import apart, element_name
from genstory.errors import listed
from genstory.exact.result import Exact
from genstory.results import Check, PointEstimate

if TYPE_CHECKING:
    from genstory.exact.grid.quadrature import Integral

OF_AN_ERROR = 1e-3  # the difference allowed, as a share of the standard error
RELATIVE = 1e-6  # and as a share of the value
SHORTFALL = 1e-4  # the log density by which a search from the grid may do better
_ROUNDING = 1e-12  # of the largest value: what is allowed where there is no standard error


def check_modes(estimates: Sequence[PointEstimate], exact: Exact) -> Iterator[Check]:
    for estimate in estimates:
        yield from () if estimate._is_unfinished else _against_closed_form(estimate, exact)
    for integral in exact._integrals:
        yield from _against_grid(estimates, integral, exact)


def _against_closed_form(estimate: PointEstimate, exact: Exact) -> Iterator[Check]:
    closed, what = getattr(exact, estimate.kind), estimate.kind.upper()
    names = tuple(name for name in closed if name in estimate.point)
    numbers = np.abs(np.concatenate([[0.0], *(np.ravel(closed[name]) for name in names)]))
    rounding, faults = _ROUNDING * numbers[np.isfinite(numbers)].max(), {}
    for name in names:
        numerical, wanted = np.ravel(estimate[name]), np.ravel(closed[name])
        error = np.nan_to_num(np.ravel(estimate.se.get(name, 0.0)), nan=0.0, posinf=0.0)
        size = np.abs(np.where(np.isfinite(wanted), wanted, 0))
        allowed = np.where(error > 0, OF_AN_ERROR * error, rounding) + RELATIVE * size
        with np.errstate(invalid="ignore"):
            is_close = (numerical == wanted) | (np.abs(numerical - wanted) <= allowed)
        right = is_close | np.isnan(wanted)
        if not right.all():
            k = int(np.argmin(right))
            first, second = apart(numerical[k], wanted[k])
            element = element_name(name, closed[name], k)
            faults[name] = f"{element} is {first}, not {second}"
    if faults:
        message = f"The {what} differs from the closed form: {listed(faults.values(), 3)}."
        yield Check(estimate.kind, False, message, tuple(faults))
    elif names:
        message = f"The {what} agrees with the closed form for {listed(names)}."
        yield Check(estimate.kind, True, message, names)


def _against_grid(
    estimates: Sequence[PointEstimate], integral: "Integral", exact: Exact
) -> Iterator[Check]:
    names, passed = tuple(unknown.name for unknown in integral.block.unknowns), []
    start = "A search from the quadrature grid finds"
    for estimate in () if integral.block.latents else estimates:
        is_closed = all(name in getattr(exact, estimate.kind) for name in names)
        if is_closed or any(estimate.status.get(name) != "ok" for name in names):
            continue
        point = np.concatenate([np.ravel(estimate[name]) for name in names])
        shortfall, what = integral.shortfall(estimate.kind, point), estimate.kind.upper()
        if shortfall <= SHORTFALL:
            passed.append(what)
        else:
            margin = f"higher by {shortfall:.3g} on the log scale"
            message = f"{start} a better {what} for {listed(names)}, {margin}."
            yield Check("quadrature", False, message, names)
    if passed:
        message = f"{start} no better {listed(passed, joint='or')} for {listed(names)}."
        yield Check("quadrature", True, message, names)
