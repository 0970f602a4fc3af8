"""Factor a sparse symmetric matrix by eliminating many unconnected unknowns at once.

Nested groups take one round for each level, a band takes a logarithmic number, and crossed groups
leave a dense core the size of the smaller grouping. SciPy has no sparse Cholesky factor, and no
way to get the inverse on the pattern alone, which the slope of a log determinant needs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from genstory.algebra.axes import Array

_SMALL_CORE = 16
_DENSE_SPEED = 100  # how many dense multiply-adds cost as much as one gathered one
_LEAST_PIVOT = 1e-8  # replaces one that is not positive, so that the factor can still be solved
_FIRST_SHIFT = 1e-3  # the share of its diagonal that is first added to an indefinite core


@dataclass(frozen=True, eq=False)
class _Round:
    """Unconnected pivots. An edge joins a pivot to a neighbour; a pair is two edges of a pivot."""

    pivots: Array
    owners: Array  # for each edge, the pivot's place in `pivots`
    neighbours: Array
    edges: Array  # each edge's entry
    first: Array  # for each pair; first ≥ second
    second: Array
    targets: Array  # the entry between each pair's neighbours


def _distinct(*parts: Array) -> Array:
    """As `np.unique`, whose hash table is many times slower on keys like these."""
    keys = np.sort(np.concatenate(parts))
    return np.asarray(keys[np.diff(keys, prepend=-1) != 0])


def _independent(rows: Array, columns: Array, alive: Array, ties: Array) -> tuple[Array, Array]:
    """Unconnected unknowns with few neighbours, as a mask; and each unknown's degree."""
    size = len(alive)
    degrees = np.bincount(rows, minlength=size) + np.bincount(columns, minlength=size)
    rank, chosen = degrees + ties, alive & (degrees <= 2 * np.median(degrees[alive]) + 2)
    chosen[np.where(rank[rows] > rank[columns], rows, columns)] = False
    return chosen, degrees


class Pattern:
    """The order of elimination for matrices whose entries lie at (rows, columns), rows ≥ columns.

    A matrix is a vector of entries; `entries` holds the place of each position given.
    """

    def __init__(self, size: int, rows: Array, columns: Array) -> None:
        self.size = size
        given, alive = self._key(rows, columns), np.ones(size, dtype=bool)
        links = _distinct(given[rows != columns])
        ties = np.random.default_rng(0).permutation(size) / size
        keyed = []
        while alive.any():
            high, low = np.divmod(links, size)
            chosen, degrees = _independent(high, low, alive, ties)
            left, work = int(alive.sum()), float(np.square(degrees[chosen]).sum())
            saved = (left**3 - (left - int(chosen.sum())) ** 3) / _DENSE_SPEED
            if len(links) and (left <= _SMALL_CORE or work > saved):
                break
            cut = chosen[high] | chosen[low]
            keyed.append(self._round(chosen, high[cut], low[cut]))
            fill = keyed[-1].targets[keyed[-1].first != keyed[-1].second]
            links, alive = _distinct(links[~cut], fill), alive & ~chosen
        self.core = np.flatnonzero(alive)
        diagonal = self._key(np.arange(size), np.arange(size))
        keys = _distinct(given, diagonal, *(r.targets for r in keyed))
        self.count, self.rows, find = len(keys), keys // size, keys.searchsorted
        self.entries, self.diagonal = find(given), find(diagonal)
        self.rounds = [
            _Round(
                r.pivots, r.owners, r.neighbours, find(r.edges), r.first, r.second, find(r.targets)
            )
            for r in keyed
        ]
        high, low = np.divmod(keys, size)
        self.core_entries = np.flatnonzero(alive[high] & alive[low])
        self.core_places = tuple(self.core.searchsorted(x[self.core_entries]) for x in (high, low))

    def _key(self, one: Array, other: Array) -> Array:
        return np.asarray(
            np.maximum(one, other).astype(np.int64) * self.size + np.minimum(one, other)
        )

    def _round(self, chosen: Array, high: Array, low: Array) -> _Round:
        pivots, ends = np.flatnonzero(chosen), np.where(chosen[high], high, low)
        order = np.argsort(ends, kind="stable")
        ends, neighbours = ends[order], (high + low - ends)[order]
        starts = ends.searchsorted(ends)
        counts = np.arange(len(ends)) - starts + 1
        first = np.repeat(np.arange(len(ends)), counts)
        second = np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts - starts, counts)
        edges, targets = (
            self._key(ends, neighbours),
            self._key(neighbours[first], neighbours[second]),
        )
        return _Round(pivots, pivots.searchsorted(ends), neighbours, edges, first, second, targets)


def _sums(places: Array, values: Array, size: int) -> Array:
    return np.bincount(places, values, size)


class Factored:
    """LDLᵀ of a matrix. If it is not positive definite, of one near it that is."""

    def __init__(self, pattern: Pattern, entries: Array) -> None:
        self.pattern, self.pivots = pattern, np.empty(pattern.size)
        self.is_definite, self._ratios = True, []
        for step in pattern.rounds:
            pivots = self._positive(entries[pattern.diagonal[step.pivots]])
            edges = entries[step.edges]
            ratios = edges / pivots[step.owners]
            if len(edges):
                products = edges[step.first] * ratios[step.second]
                entries = entries - _sums(step.targets, products, pattern.count)
            self.pivots[step.pivots] = pivots
            self._ratios.append(ratios)
        core = np.zeros((len(pattern.core),) * 2, order="F")  # as LAPACK has it
        core[pattern.core_places] = entries[pattern.core_entries]
        self._core = self._cholesky(core)
        self.pivots[pattern.core] = np.square(np.diag(self._core))

    def _positive(self, pivots: Array) -> Array:
        if np.all(pivots > 0):
            return pivots
        self.is_definite = False
        return np.where(pivots > 0, pivots, np.maximum(-pivots, _LEAST_PIVOT))

    def _cholesky(self, lower: Array) -> Array:
        if not len(lower):
            return lower
        if not np.isfinite(lower).all():
            self.is_definite = False
            return np.eye(len(lower))
        shift, shifted = np.zeros(len(lower)), lower
        while True:
            factor, failure = linalg.lapack.dpotrf(shifted, lower=True)
            if not failure:
                return np.asarray(factor)
            self.is_definite = False
            shift = 4 * shift + _FIRST_SHIFT * np.maximum(np.abs(np.diag(lower)), _LEAST_PIVOT)
            shifted = lower + np.diag(shift)

    def solve(self, vector: Array) -> Array:
        pattern, x = self.pattern, vector.copy()
        steps = list(zip(pattern.rounds, self._ratios, strict=True))
        for step, ratios in steps:
            x -= _sums(step.neighbours, ratios * x[step.pivots][step.owners], pattern.size)
        if len(pattern.core):
            x[pattern.core] = linalg.cho_solve(
                (self._core, True), x[pattern.core], check_finite=False
            )
        for step, ratios in reversed(steps):
            later = _sums(step.owners, ratios * x[step.neighbours], len(step.pivots))
            x[step.pivots] = x[step.pivots] / self.pivots[step.pivots] - later
        return x

    def inverse(self) -> Array:
        """The inverse's entries on the pattern, by the recurrence of Takahashi et al. (1973)."""
        pattern, inverse = self.pattern, np.zeros(self.pattern.count)
        if len(pattern.core):
            core = linalg.lapack.dpotri(self._core, lower=True)[0]
            inverse[pattern.core_entries] = core[pattern.core_places]
        for step, ratios in zip(reversed(pattern.rounds), reversed(self._ratios), strict=True):
            between, count = inverse[step.targets], len(step.edges)
            mirrored = between * ratios[step.first] * (step.first != step.second)
            edges = -_sums(step.first, between * ratios[step.second], count)
            edges = edges - _sums(step.second, mirrored, count)
            inverse[step.edges] = edges
            shared = _sums(step.owners, ratios * edges, len(step.pivots))
            inverse[pattern.diagonal[step.pivots]] = 1 / self.pivots[step.pivots] - shared
        return inverse
