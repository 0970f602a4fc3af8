"""Where a formula's arguments can lie, and the check that its mass is 1 there."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice, product
from math import inf, isclose, isfinite, isnan

from genstory.errors import Span, StoryError, listed
from genstory.library.families.family import Domain
from genstory.notation.densities.density import Density

MASS_TOLERANCE = 2e-3  # a kink or a pole costs the rule this much; a slip in a formula far more
_TRIALS = (0.62, 2.3, 0.21, 4.0, -0.44, -2.7, 11.0)  # none special, and some between any landmarks
_LANDMARKS = (-1.0, 0.0, 1.0)
_MOST_STARTS = 60
_HALVINGS = 30

type Bounds = tuple[float, float]


def domains_of(
    density: Density, stated: Mapping[str, Bounds], whole: set[str], must_be_one: bool, span: Span
) -> dict[str, Domain]:
    """Each argument's range: as far from a point where the formula is a density as it stays one."""
    trials = {
        name: _trials(stated.get(name, (-inf, inf)), name in whole) for name in density.arguments
    }
    turned = [values[k % 2 :] + values[: k % 2] for k, values in enumerate(trials.values())]
    points = [
        dict(zip(trials, p, strict=True))
        for p in islice(
            sorted(
                product(
                    *(t[: 5 if len(turned) < 4 else 2] for t in turned[:8]),
                    *(t[:1] for t in turned[8:]),
                ),
                key=lambda p: sum(t.index(v) for t, v in zip(turned, p, strict=True)),
            ),
            _MOST_STARTS,
        )
    ]
    start = next((p for p in points if 0 < density.mass(p) < inf), None)
    if start is None:
        fix = "State the values that it takes after the formula, as in 0 < x < 1 or x = 0, 1, 2, …."
        raise StoryError("this formula has no finite, positive mass.", span, fix=fix)

    def is_valid(point: Mapping[str, float]) -> bool:
        mass = density.mass(point)
        return isclose(mass, 1, rel_tol=MASS_TOLERANCE) if must_be_one else 0 < mass < inf

    domains = {}
    if not is_valid(start):
        raise _wrong_mass(density, start, span)
    for name, values in trials.items():
        masses = {value: density.mass({**start, name: value}) for value in values}
        good = [value for value in values if is_valid({**start, name: value})]
        lower, upper = stated.get(name, (-inf, inf))
        for value in sorted(set(values) - set(good), key=lambda v: abs(v - start[name])):
            if not lower < value < upper:
                continue
            nearest = min(good, key=lambda v: abs(v - value))
            marks = [m for m in _LANDMARKS if min(value, nearest) < m < max(value, nearest)]
            if (
                isfinite(masses[value])
                and not isnan(masses[value])
                and masses[value] > 0
                and not marks
                and abs(value) < 5
            ):
                raise _wrong_mass(density, {**start, name: value}, span)
            edge = _edge(
                partial(_along, is_valid, start, name),
                nearest,
                value,
                marks,
                len(trials) == 1 and not isfinite(masses[value]),
            )
            if edge is not None:
                lower, upper = (edge, upper) if value < nearest else (lower, edge)
        domains[name] = Domain("real", lower, upper, open=(lower, upper) == (0, inf))
    return domains


def _along(
    is_valid: Callable[[Mapping[str, float]], bool], start: Mapping[str, float], name: str, x: float
) -> bool:
    return is_valid({**start, name: x})


def _trials(bounds: Bounds, is_whole: bool) -> list[float]:
    lower, upper = bounds
    if is_whole:
        return [5.0, 9.0]
    inside = [value for value in _TRIALS if lower < value < upper]
    if isfinite(lower) and isfinite(upper):
        return [lower + share * (upper - lower) for share in (0.62, 0.21, 0.83)]
    return (
        inside
        if len(inside) > 1
        else [lower + 1.3, lower + 3.1]
        if isfinite(lower)
        else [upper - 1.3, upper - 3.1]
    )


def _edge(
    is_valid: Callable[[float], bool],
    good: float,
    bad: float,
    marks: list[float],
    may_be_anywhere: bool,
) -> float | None:
    """Where the formula stops being a density. With several arguments, only a landmark is sure."""
    for _ in range(_HALVINGS):
        middle = (good + bad) / 2
        good, bad = (middle, bad) if is_valid(middle) else (good, middle)
    near = [mark for mark in marks if abs(mark - good) < _NEAR]
    return near[0] if near else round(good, 6) if may_be_anywhere and abs(good) < 5 else None


_NEAR = 0.25  # the rule loses a pole's mass some way before the true edge


def _wrong_mass(density: Density, point: Mapping[str, float], span: Span) -> StoryError:
    at = listed(f"{name} = {value:g}" for name, value in point.items())
    message = f"this density has mass {density.mass(point):.4g}{f' at {at}' * bool(at)}, not 1."
    return StoryError(
        message, span, fix="Mend the formula or its support, or write ∝ to have it normalised."
    )
