"""Checks on the options that several calls share."""

import secrets
from collections.abc import Collection, Sequence
from numbers import Integral, Real

from genstory.errors import GenstoryError, listed, suggestion

ANSWERS = ("mle", "map", "posterior")


def count_of(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise GenstoryError(f"{name} is {value!r}.", fix=f"Give a whole number, {least} or more.")
    return int(value)


def seed_of(seed: int | None) -> int:
    return secrets.randbelow(2**31) if seed is None else count_of("seed", seed, 0)


def seconds_of(name: str, value: float | None) -> float | None:
    if value is not None and (
        isinstance(value, bool) or not (isinstance(value, Real) and value > 0)
    ):
        fix = 'Give a positive number of seconds, or float("inf") for no limit.'
        raise GenstoryError(f"{name} is {value!r}.", fix=fix)
    return value


def tails_of(prob: float) -> tuple[float, float]:
    """The quantiles at the ends of an equal-tailed interval."""
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise GenstoryError(f"prob is {prob!r}, which is not between 0 and 1.", fix="Try 0.95.")
    return (1 - prob) / 2, (1 + prob) / 2


def one_of(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        choices = f"Choose {listed(allowed, 20, 'or')}."
        raise GenstoryError(
            f"{name} cannot be {value!r}.", fix=suggestion(str(value), allowed, choices)
        )
    return value


def some_of(name: str, values: str | Sequence[str], allowed: Collection[str]) -> tuple[str, ...]:
    given = [values] if isinstance(values, str) else values
    return tuple(dict.fromkeys(one_of(name, value, allowed) for value in given))
