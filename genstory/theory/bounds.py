"""Bounds on a classifier's true error, from m examples drawn independently from one source."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor, inf, log, log10, sqrt
from numbers import Integral, Real
from typing import Any, Self

from genstory.errors import GenstoryError

_LARGEST_M = 10**300
_LEAST_SUBTRACTED = 1e-6  # for a smaller δ, "1 - δ" is easier to read than its row of nines


@dataclass(frozen=True)
class Between:
    """A whole number of which only bounds are known.

    >>> print(Between(4, 7))
    between 4 and 7 (only bounds are known)
    """

    lower: int
    upper: int

    def __str__(self) -> str:
        lower, upper = _shown(self.lower, floor), _shown(self.upper, ceil)
        return f"between {lower} and {upper} (only bounds are known)"


def _shown(count: int, outwards: Callable[[float], int]) -> str:
    return f"{count:,}" if count < 10**30 else f"10^{outwards(log10(count))}"


class Bound(float):
    """An upper bound on the true error. It is a float that can also say what it means.

    >>> print(realizable_bound(100, 1000, 0.05).text)
    With probability at least 0.95, the true error is at most 0.0990349.
    """

    __slots__ = ("_delta",)
    _delta: float

    def __new__(cls, value: float, delta: float) -> Self:
        bound = super().__new__(cls, value)
        bound._delta = delta
        return bound

    def __reduce__(self) -> tuple[Any, ...]:
        return (Bound, (float(self), self._delta))

    @property
    def is_vacuous(self) -> bool:
        """Whether it says nothing, since no error exceeds 1."""
        return self >= 1

    @property
    def text(self) -> str:
        if self == inf:
            return (
                "There is no bound. Infinitely many hypotheses need a finite VC dimension; "
                "a class of infinite VC dimension is not PAC learnable."
            )
        if self.is_vacuous:
            return f"The bound is {self:.6g}, which is vacuous: no error exceeds 1."
        delta = self._delta
        sure = f"{1 - delta:.12g}" if delta > _LEAST_SUBTRACTED else f"1 - {delta:g}"
        return f"With probability at least {sure}, the true error is at most {self:.6g}."


def whole(name: str, value: Any, least: int = 1) -> int:
    is_whole = isinstance(value, Integral) or (
        isinstance(value, Real) and float(value).is_integer()
    )
    if isinstance(value, bool) or not is_whole or value < least:
        raise GenstoryError(f"{name} is {value!r}.", fix=f"Give a whole number, {least} or more.")
    return int(value)


def inside_unit(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        message = f"{name} is {value!r}, which is not strictly between 0 and 1."
        raise GenstoryError(message, fix="Give a fraction, such as 0.05.")
    return float(value)


def _error_rate(value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        fix = "Give the share of examples that are wrong, such as 0.1."
        raise GenstoryError(f"train_error is {value!r}, which is not from 0 to 1.", fix=fix)
    return float(value)


def _examples(m: int) -> int:
    if whole("m", m) > _LARGEST_M:
        raise GenstoryError("m is too large to compute with.", fix="Give at most 10**300.")
    return int(m)


def _log_count(hypotheses: float) -> float:
    return inf if hypotheses == inf else log(whole("hypotheses", hypotheses))


def _dimension(vc: float | Between) -> float:
    """Where only bounds are known, the upper one keeps the guarantee."""
    return inf if vc == inf else whole("vc", vc.upper if isinstance(vc, Between) else vc, 0)


def _log_growth(m: int, vc: float) -> float:
    """Sauer's lemma in closed form: at most (e m / d)^d labellings, and never more than 2^m."""
    if vc in (0, inf):
        return vc
    return m * log(2) if m <= vc else min(m * log(2), vc * (1 + log(m) - log(vc)))


def sauer(m: int, d: float) -> int:
    """The most labellings of m points by a class of VC dimension d: the sum of C(m, i), i ≤ d.

    >>> sauer(5, 3)
    26
    """
    m = whole("m", m)
    if d == inf or whole("d", d, 0) >= m:
        return 1 << m
    term = total = 1
    for i in range(int(d)):
        term = term * (m - i) // (i + 1)
        total += term
    return total


def realizable_bound(m: int, hypotheses: float, delta: float) -> Bound:
    """(ln|H| + ln(1/δ))/m, for any hypothesis that gets every example right.

    >>> round(realizable_bound(100, 1000, 0.05), 6)
    0.099035
    """
    delta = inside_unit("delta", delta)
    return Bound((_log_count(hypotheses) - log(delta)) / _examples(m), delta)


def agnostic_bound(train_error: float, m: int, hypotheses: float, delta: float) -> Bound:
    """train_error + √((ln|H| + ln(2/δ))/(2m)), for every hypothesis at once.

    >>> round(agnostic_bound(0.1, 100, 1000, 0.05), 6)
    0.330181
    """
    delta = inside_unit("delta", delta)
    excess = sqrt((_log_count(hypotheses) + log(2) - log(delta)) / (2 * _examples(m)))
    return Bound(_error_rate(train_error) + excess, delta)


def vc_bound(train_error: float, m: int, vc: float | Between, delta: float) -> Bound:
    """train_error + √(8 (d ln(2em/d) + ln(4/δ))/m), for every hypothesis at once.

    This is the Vapnik–Chervonenkis inequality, 4 Π(2m) exp(-mε²/8), with Sauer's lemma.

    >>> round(vc_bound(0.1, 10_000, 3, 0.05), 4)
    0.2644
    """
    m, delta = _examples(m), inside_unit("delta", delta)
    excess = sqrt(8 * (_log_growth(2 * m, _dimension(vc)) + log(4) - log(delta)) / m)
    return Bound(_error_rate(train_error) + excess, delta)


def pac_bayes_bound(train_error: float, m: int, kl: float, delta: float) -> Bound:
    """The largest R with kl(train_error ‖ R) ≤ (kl + ln(2√m/δ))/m.

    This is the PAC-Bayes-kl bound of Seeger and of Maurer. It is for the classifier drawn from a
    posterior whose divergence from the prior is `kl` nats, and `train_error` is that classifier's
    mean. The prior must not depend on the examples.

    >>> round(pac_bayes_bound(0.0, 1000, 5.0, 0.05), 4)
    0.0121
    """
    from scipy.special import rel_entr

    m, delta, seen = _examples(m), inside_unit("delta", delta), _error_rate(train_error)
    if not isinstance(kl, Real) or not kl >= 0:
        raise GenstoryError(f"kl is {kl!r}.", fix="Give a divergence in nats, 0 or more.")
    budget, low, high = (kl + log(2 * sqrt(m)) - log(delta)) / m, seen, 1.0
    while low < (middle := (low + high) / 2) < high:
        beyond = rel_entr(seen, middle) + rel_entr(1 - seen, 1 - middle) > budget
        low, high = (low, middle) if beyond else (middle, high)
    return Bound(high, delta)


def binomial_bound(errors: int, m: int, delta: float) -> Bound:
    """The exact one-sided (Clopper–Pearson) bound, from errors on m examples not trained on.

    >>> round(binomial_bound(0, 100, 0.05), 4)
    0.0295
    """
    from scipy.special import betainccinv

    m, errors, delta = _examples(m), whole("errors", errors, 0), inside_unit("delta", delta)
    if errors > m:
        raise GenstoryError(f"there are {errors} errors in {m} examples.", fix="Swap the two?")
    return Bound(betainccinv(errors + 1, m - errors, delta) if errors < m else 1.0, delta)


def sample_complexity(
    epsilon: float,
    delta: float,
    hypotheses: float | None = None,
    vc: float | Between | None = None,
    realizable: bool = False,
) -> int:
    """The smallest m at which the bound puts the true error within epsilon of the training error.

    With `vc` and `realizable` the bound is 2 (log₂ Π(2m) + log₂(2/δ))/m, of Blumer, Ehrenfeucht,
    Haussler and Warmuth.

    >>> sample_complexity(0.05, 0.05, hypotheses=1000, realizable=True)
    199
    >>> sample_complexity(0.05, 0.05, hypotheses=1000)
    2120
    """
    epsilon, delta = inside_unit("epsilon", epsilon), inside_unit("delta", delta)
    if (hypotheses is None) == (vc is None):
        fix = "Give hypotheses= for a finite class, or vc=, and not both."
        raise GenstoryError("the size of the class is not said in one way.", fix=fix)

    def excess(m: int) -> float:
        if hypotheses is not None:
            finite = realizable_bound if realizable else lambda *given: agnostic_bound(0, *given)
            return finite(m, hypotheses, delta)
        assert vc is not None
        if realizable:
            return 2 * (_log_growth(2 * m, _dimension(vc)) + log(2) - log(delta)) / (m * log(2))
        return vc_bound(0, m, vc, delta)

    if excess(1) == inf:
        raise GenstoryError(
            "no number of examples is enough: "
            + ("the class is not PAC learnable." if vc else "the hypotheses are not finite."),
            fix="Restrict the class until its VC dimension is finite, and pass that as vc=.",
        )
    return first_where(lambda m: excess(m) <= epsilon)


def first_where(holds: Callable[[int], bool]) -> int:
    """The least positive number from which on it holds."""
    low, high = 0, 1
    while not holds(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
