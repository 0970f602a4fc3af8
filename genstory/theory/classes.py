"""What any class of hypotheses can be asked, and a class of the user's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from math import comb
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError, printable
from genstory.theory.bounds import Between, whole

type Labelling = tuple[int, ...]

MOST_POINTS = 20
MOST_LABELLINGS = 4096
_MOST_SUBSETS = 50_000


def as_points(points: Any, dim: int | None) -> Array:
    """One row a point."""
    example = "[1, 2, 3]" if dim == 1 else str([[0] * (dim or 2), [1] * (dim or 2)])
    try:
        array = np.array(points, dtype=float)
    except (TypeError, ValueError):
        array = np.empty(0)
    array = array[:, None] if array.ndim == 1 else array
    shaped = array.ndim == 2 and array.size > 0 and dim in (None, array.shape[1])
    if not shaped or not np.isfinite(array).all():
        space = f" in {dim} dimension{'s' * (dim > 1)}" if dim else ""
        raise GenstoryError(
            f"these are not finite points{space}.", fix=f"Give them like {example}."
        )
    return array


@dataclass(frozen=True, repr=False)
class Hypothesis:
    """Call it on points for their labels, 0 or 1. It prints as its rule."""

    text: str
    dim: int | None
    rule: Callable[[Array], Any] = field(compare=False)

    def __call__(self, points: Any) -> Array:
        return np.asarray(self.rule(as_points(points, self.dim)), dtype=int)

    def __repr__(self) -> str:
        return printable(self.text)


def known(lower: int, upper: int) -> int | Between:
    return lower if lower == upper else Between(lower, upper)


class HypothesisClass(ABC):
    """A set of rules that label points 0 or 1.

    Enumeration is refused past 20 points or 4,096 labellings.

    >>> from genstory.theory import Intervals
    >>> Intervals().count([1, 2, 3]), Intervals().counterexample([1, 2, 3])
    (7, (1, 0, 1))
    >>> Intervals().witness([1, 2, 3], [0, 1, 1])
    1.5 ≤ x ≤ 3.5
    """

    dim: int | None

    @property
    @abstractmethod
    def vc_dimension(self) -> float | Between:
        """The size of the largest set that is shattered: a whole number, inf, or bounds on it."""

    @abstractmethod
    def _growth(self, m: int) -> int | Between: ...

    @abstractmethod
    def _witness(self, points: Array, labels: Array) -> Hypothesis | None: ...

    def growth(self, m: int) -> int | Between:
        """The most labellings of any m points, or bounds on that."""
        return self._growth(whole("m", m))

    def witness(self, points: Any, labels: Sequence[int]) -> Hypothesis | None:
        """A hypothesis that gives the points these labels; None if there is none."""
        array, wanted = as_points(points, self.dim), np.array(labels, dtype=object)
        if wanted.shape != (len(array),) or not set(wanted) <= {0, 1}:
            fix = f"Give {len(array)} labels, each 0 or 1."
            raise GenstoryError("the labels do not fit the points.", fix=fix)
        return self._witness(array, wanted.astype(bool))

    def labellings(self, points: Any) -> dict[Labelling, Hypothesis]:
        """Each labelling that can be had, with a witness."""
        array = self._few(points)
        return {
            labels: self._witness(array, np.array(labels, dtype=bool)) or hypothesis
            for labels, hypothesis in self._extended(array, stop=False).items()
        }

    def count(self, points: Any) -> int:
        """How many labellings can be had."""
        return len(self._extended(self._few(points), stop=False))

    def shatters(self, points: Any) -> bool:
        """Whether every labelling can be had."""
        return self.counterexample(points) is None

    def counterexample(self, points: Any) -> Labelling | None:
        """A labelling that cannot be had; None if the points are shattered."""
        array = as_points(points, self.dim)
        witnesses = self._extended(array, stop=True)
        every = product((0, 1), repeat=len(next(iter(witnesses))))
        lacking = next((labels for labels in every if labels not in witnesses), None)
        return lacking and lacking + (0,) * (len(array) - len(lacking))

    def _few(self, points: Any) -> Array:
        array = as_points(points, self.dim)
        if len(array) > MOST_POINTS:
            fix = f"Give at most {MOST_POINTS}, or ask for growth({len(array)})."
            raise GenstoryError(f"{len(array)} points are too many to enumerate.", fix=fix)
        return array

    def _extended(self, points: Array, stop: bool) -> dict[Labelling, Hypothesis]:
        """A point at a time, since a labelling can be had only if its beginning can."""
        witnesses: dict[Labelling, Any] = {(): None}
        for count in range(1, len(points) + 1):
            part, longer = points[:count], {}
            for (labels, old), last in product(witnesses.items(), (0, 1)):
                serves = old is not None and old.rule(part[-1:])[0] == last
                new = old if serves else self._witness(part, np.array((*labels, last), dtype=bool))
                if new is not None:
                    longer[(*labels, last)] = new
                if len(longer) > MOST_LABELLINGS:
                    raise GenstoryError(
                        f"there are more than {MOST_LABELLINGS:,} labellings to enumerate.",
                        fix=f"Give fewer points, or ask for growth({len(points)}).",
                    )
            witnesses = longer
            if stop and len(witnesses) < 2**count:
                break
        return witnesses


class FiniteClass(HypothesisClass):
    """Your own hypotheses: functions from a point to 0 or 1, in a list or by name.

    A point is a number, or an array of its coordinates. Given all the points that there are, as
    `domain`, the growth function and the VC dimension are exact; otherwise they are bounds.

    >>> multiples = FiniteClass({"even": lambda x: x % 2 == 0, "small": lambda x: x < 3}, range(6))
    >>> len(multiples), multiples.vc_dimension, multiples.witness([4, 1], [0, 1])
    (2, 1, small)
    """

    def __init__(
        self,
        hypotheses: Iterable[Callable[[Any], Any]] | Mapping[str, Callable[[Any], Any]],
        domain: Any = None,
    ) -> None:
        named: dict[Any, Any] = {}
        if isinstance(hypotheses, Mapping):
            named = dict(hypotheses)
        elif isinstance(hypotheses, Iterable):
            named = {f"hypothesis {place}": rule for place, rule in enumerate(hypotheses)}
        if not named or not all(map(callable, named.values())):
            fix = "Give one function or more, such as [lambda x: x > 0]."
            raise GenstoryError("these are not hypotheses.", fix=fix)
        points = None if domain is None else np.unique(as_points(domain, None), axis=0)
        self.dim = None if points is None else points.shape[1]
        self._members = [_member(str(name), rule, self.dim) for name, rule in named.items()]
        self._table = None if points is None else np.array([h(points) for h in self._members])

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"FiniteClass({len(self)} hypotheses)"

    @property
    def vc_dimension(self) -> int | Between:
        most = len(self).bit_length() - 1
        if self._table is None:
            return known(0, most)
        for m in range(1, most + 1):
            if comb(self._table.shape[1], m) > _MOST_SUBSETS:
                return Between(m - 1, most)
            if self._growth(m) != 2**m:
                return m - 1
        return most

    def _growth(self, m: int) -> int | Between:
        if self._table is None:
            return known(1, min(len(self), 1 << min(m, len(self))))
        size = self._table.shape[1]
        if comb(size, min(m, size)) > _MOST_SUBSETS:
            message = f"there are more than {_MOST_SUBSETS:,} sets of {m} points to enumerate."
            raise GenstoryError(message, fix="Give a smaller domain, or count given points.")
        subsets = combinations(range(size), min(m, size))
        return max(len(set(map(bytes, self._table[:, chosen]))) for chosen in subsets)

    def _witness(self, points: Array, labels: Array) -> Hypothesis | None:
        return next((h for h in self._members if np.array_equal(h.rule(points), labels)), None)

    def _extended(self, points: Array, stop: bool) -> dict[Labelling, Hypothesis]:
        return {tuple(map(int, h.rule(points))): h for h in reversed(self._members)}


def _member(name: str, function: Callable[[Any], Any], dim: int | None) -> Hypothesis:
    def rule(points: Array) -> list[Any]:
        labels = [function(point if len(point) > 1 else float(point[0])) for point in points]
        for label in labels:
            if np.ndim(label) or label not in (0, 1):
                raise GenstoryError(f"{name} gave {label!r}.", fix="Have it give 0 or 1.")
        return labels

    return Hypothesis(name, dim, rule)


def coordinate_name(place: int, dim: int) -> str:
    return f"x{place + 1}" if dim > 1 else "x"


def digits_for(points: Array) -> int:
    """Enough to print a rule that tells these points apart, however far from zero they lie."""
    spacings = np.diff(np.sort(points, axis=0), axis=0)
    least = spacings[spacings > 0].min(initial=max(np.abs(points).max(), 1.0))
    return int(np.clip(np.log10(np.abs(points).max() + least) - np.log10(least) + 3, 6, 17))


def midway(low: float, high: float) -> float:
    """Above low and no higher than high, even where they are neighbouring floats."""
    middle = low / 2 + high / 2
    return float(middle if low < middle <= high else high)
