"""The `bound` command."""

import json
import re
from math import isfinite
from typing import Annotated, Any

from typer import Option

from genstory.errors import GenstoryError

_COUNT = re.compile(r"([0-9]{1,4000})(?:(\*\*|\^|[eE])([0-9]{1,8}))?")
_MOST_BITS = 10_000_000


def bound(
    m: Annotated[int | None, Option("--m", "-m", help="The number of examples.")] = None,
    hypotheses: Annotated[
        str | None, Option(metavar="COUNT", help="The size of a finite class: 1000, or 3^1000.")
    ] = None,
    vc: Annotated[
        float | None, Option(metavar="DIMENSION", help="The VC dimension, or inf.")
    ] = None,
    train_error: Annotated[float, Option(help="The share of examples that it gets wrong.")] = 0.0,
    delta: Annotated[float, Option(help="The chance that a bound may fail.")] = 0.05,
    epsilon: Annotated[
        float | None, Option(help="Give the number of examples that this accuracy takes.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """PAC and VC bounds on the true error, and the examples needed."""
    if hypotheses is None and vc is None:
        raise GenstoryError("the class has no size.", fix="Give --hypotheses, --vc or both.")
    if not 0 <= train_error <= 1:
        raise GenstoryError(f"--train-error is {train_error:g}.", fix="Give a share, from 0 to 1.")
    if m is None and epsilon is None:
        fix = "Give --m for a bound on the error, or --epsilon for the examples needed."
        raise GenstoryError("nothing is asked for.", fix=fix)
    sizes: dict[str, Any] = {} if hypotheses is None else {"hypotheses": count_of(hypotheses)}
    sizes |= {} if vc is None else {"vc": int(vc) if vc.is_integer() else vc}
    bounds = {} if m is None else _bounds(m, sizes, train_error, delta)
    needed = {} if epsilon is None else _needed(epsilon, sizes, delta)
    if as_json:
        records = {
            name: {"value": bound if isfinite(bound) else None, "vacuous": bound.is_vacuous}
            for name, bound in bounds.items()
        }
        given = {"m": m, "train_error": train_error, "delta": delta, "epsilon": epsilon}
        print(json.dumps({**given, "bounds": records, "examples": needed}, indent=2))
        return
    if bounds:
        print(f"For {m:,} examples, with a training error of {train_error:g}:")
    for name, bound in bounds.items():
        print(f"{name}: {bound.text}")
    for name, count in needed.items():
        print(f"{name}: {count:,} examples suffice for ε = {epsilon:g} and δ = {delta:g}.")


def _bounds(m: int, sizes: dict[str, Any], train_error: float, delta: float) -> dict[str, Any]:
    from genstory import theory

    bounds = {}
    if "hypotheses" in sizes:
        if train_error == 0:
            bounds["realizable"] = theory.realizable_bound(m, sizes["hypotheses"], delta)
        bounds["agnostic"] = theory.agnostic_bound(train_error, m, sizes["hypotheses"], delta)
    if "vc" in sizes:
        bounds["vc"] = theory.vc_bound(train_error, m, sizes["vc"], delta)
    return bounds


def _needed(epsilon: float, sizes: dict[str, Any], delta: float) -> dict[str, int]:
    from genstory.theory import sample_complexity

    return {
        f"{'vc ' * (key == 'vc')}{case}": sample_complexity(
            epsilon, delta, realizable=case == "realizable", **{key: size}
        )
        for key, size in sizes.items()
        for case in ("realizable", "agnostic")
    }


def count_of(text: str) -> int:
    """A whole number, perhaps written as a power.

    >>> count_of("3^4"), count_of("3**4"), count_of("2e3")
    (81, 81, 2000)
    """
    matched = _COUNT.fullmatch(text.replace(" ", ""))
    if matched is None:
        fix = "Write a whole number, such as 1000, 1e6 or 3^1000."
        raise GenstoryError(f"--hypotheses {text} is not a count.", fix=fix)
    first, sign, power = int(matched[1]), matched[2] or "^", int(matched[3] or 1)
    factor, base = (first, 10) if sign in "eE" else (1, first)
    if base.bit_length() * power > _MOST_BITS:
        fix = "Give the class's VC dimension instead, with --vc."
        raise GenstoryError(f"--hypotheses {text} has millions of digits.", fix=fix)
    return int(factor * base**power)
