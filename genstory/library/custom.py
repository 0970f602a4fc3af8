"""Families that users define."""

import inspect
from collections.abc import Callable, Mapping
from math import inf
from typing import Any

from genstory.algebra import operations as op
from genstory.algebra.expression import Expression, symbol
from genstory.errors import GenstoryError, listed
from genstory.library.families.family import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    UNIT,
    Argument,
    Domain,
    Family,
    Formula,
)
from genstory.library.families.registry import is_built_in
from genstory.library.tracing import traced

_DOMAINS = {
    "real": REAL,
    "positive": POSITIVE,
    "non-negative": NON_NEGATIVE,
    "unit": UNIT,
    "count": COUNT,
    "positive count": Domain("integer", 1.0, inf),
}


def define_family(
    name: str,
    log_density: Callable[..., Any],
    arguments: Mapping[str, str | tuple[float, float]],
    support: str | tuple[float, float] = "real",
    *,
    log_cdf: Callable[..., Any] | None = None,
    sample: Callable[..., Any] | None = None,
) -> Family:
    """A distribution of one number, for `Story(families=[...])`.

    `log_density` and `log_cdf` take the value and then the arguments, in order, and are written
    as `functions=` are. The values of `arguments`, and `support`, are "real", "positive",
    "non-negative", "unit", "count", "positive count" or a pair of bounds. Censoring and truncation
    need `log_cdf`. Simulation needs that or `sample(rng, *arrays)`.

    >>> import numpy as np, genstory as gs
    >>> density = lambda x, s: np.log(x / s**2) - x**2 / (2 * s**2)
    >>> rayleigh = define_family("Rayleigh", density, {"s": "positive"}, "positive")
    >>> round(gs.Story("x ~ Rayleigh(s)", families=[rayleigh]).mle({"x": [2, 14]})["s"] ** 2, 3)
    50.0
    """
    if not (isinstance(name, str) and name.isidentifier()) or is_built_in(name):
        fix = "Choose one word that no built-in family has."
        raise GenstoryError(f"{name!r} cannot name a new family.", fix=fix)
    if not isinstance(arguments, Mapping) or {"x", "rng"} & set(arguments):
        fix = 'Write arguments={"mu": "real", "s": "positive"}, with no argument named x or rng.'
        raise GenstoryError(f"the arguments of {name} are not a dict of names.", fix=fix)
    names = tuple(arguments)
    below = log_cdf and _formula(log_cdf, names, f"log_cdf of {name}")
    return Family(
        name,
        tuple(Argument(key, _domain(value)) for key, value in arguments.items()),
        _domain(support),
        _formula(log_density, names, f"log_density of {name}"),
        log_cdf=below,
        pymc=None,
        log_sf=below and (lambda x, **given: op.log_one_minus_exp(below(x, **given))),
        sample=sample and (lambda rng, **given: sample(rng, *map(given.get, names))),
    )


def _domain(given: object) -> Domain:
    match given:
        case str() if given in _DOMAINS:
            return _DOMAINS[given]
        case (int() | float() as lower, int() | float() as upper) if lower < upper:
            return Domain("real", float(lower), float(upper))
    fix = f"Write {listed(map(repr, _DOMAINS), joint='or')}, or bounds such as (-1, 1)."
    raise GenstoryError(f"{given!r} is not a set of values.", fix=fix)


def _formula(function: Callable[..., Any], names: tuple[str, ...], what: str) -> Formula:
    """The function is followed once, here, so that its faults show at once."""
    symbols = [symbol(f"{name} in the {what}") for name in ("x", *names)]
    try:
        template = traced(function, *symbols)
    except Exception as error:
        fix = f"Write it as a function of ({', '.join(('x', *names))}), elementwise, with NumPy."
        raise GenstoryError(f"the {what} could not be applied: {error}.", fix=fix) from error
    swapped = [n for n in inspect.signature(function).parameters if n in names]
    if swapped != [name for name in names if name in swapped]:
        fix = f"Put them in one order: {', '.join(names)}."
        raise GenstoryError(f"the {what} takes its arguments in another order.", fix=fix)

    def formula(x: Expression, **given: Expression) -> Expression:
        values = (x, *(given[name] for name in names))
        return op.substitute(template, dict(zip(symbols, values, strict=True)))

    return formula
