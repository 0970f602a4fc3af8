"""The MLE and the MAP against their closed forms, or against a search from a grid."""

from collections.abc import Iterator, Sequence

import numpy as np

from genstory.checks.words import apart, element_name
from genstory.errors import listed
from genstory.exact.result import Exact
from genstory.results import Check, Estimate

OF_AN_ERROR = 1e-3  # the gap allowed, as a share of the standard error
RELATIVE = 1e-6  # and as a share of the value
SHORTFALL = 1e-4  # the log density by which a search from the grid may do better


def check_modes(estimates: Sequence[Estimate], exact: Exact) -> Iterator[Check]:
    for estimate in estimates:
        yield from _against_closed_form(estimate, exact)
    for estimate in estimates:
        yield from _against_grid(estimate, exact)


def _against_closed_form(estimate: Estimate, exact: Exact) -> Iterator[Check]:
    closed, what = getattr(exact, estimate.kind), estimate.kind.upper()
    names = tuple(name for name in closed if name in estimate.point)
    faults = {}
    for name in names:
        found, wanted = np.ravel(estimate[name]), np.ravel(closed[name])
        error = np.nan_to_num(np.ravel(estimate.se.get(name, 0.0)), nan=0.0, posinf=0.0)
        size = np.abs(np.where(np.isfinite(wanted), wanted, 0))
        allowed = OF_AN_ERROR * error + RELATIVE * size + 1e-12 * size.max()
        with np.errstate(invalid="ignore"):
            right = (found == wanted) | (np.abs(found - wanted) <= allowed) | np.isnan(wanted)
        if not right.all():
            k = int(np.argmin(right))
            numbers = apart(found[k], wanted[k])
            element = element_name(name, closed[name], k)
            faults[name] = f"{element} is {numbers[0]}, not {numbers[1]}"
    if faults:
        message = f"The {what} differs from the closed form: {listed(faults.values(), 3)}."
        yield Check(estimate.kind, False, message, tuple(faults))
    elif names:
        message = f"The {what} agrees with the closed form for {listed(names)}."
        yield Check(estimate.kind, True, message, names)


def _against_grid(estimate: Estimate, exact: Exact) -> Iterator[Check]:
    closed, what = getattr(exact, estimate.kind), estimate.kind.upper()
    for integral in exact._integrals:
        names = tuple(unknown.name for unknown in integral.block.unknowns)
        if integral.block.latents or all(name in closed for name in names):
            continue
        if any(estimate.status.get(name) != "ok" for name in names):
            continue
        point = np.concatenate([np.ravel(estimate[name]) for name in names])
        gap = integral.shortfall(estimate.kind, point)
        passed = gap <= SHORTFALL
        found = f"{'no' if passed else 'a'} better {what} for {listed(names)}"
        margin = "" if passed else f", higher by {gap:.3g} on the log scale"
        message = f"A search from the quadrature grid finds {found}{margin}."
        yield Check("quadrature", passed, message, names)
