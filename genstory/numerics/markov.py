"""The forward-backward algorithm, with no loop in Python over all the steps.

The log of the sum over a chain's paths is a function of one table, with a column for each state.
Its rows are a matrix of log transitions for each kind of step, and then each step's log emissions.
Paths begin in the first state.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import isqrt

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.kernels import logsumexp

type Product = Callable[[Array, Array], tuple[Array, Array]]  # and the log of what was scaled away

# Nats between transitions. What underflows can grow by three such factors, and stays negligible.
_SAFE_RANGE = 220.0


class Steps:
    """The steps of each kind; and all of them cut into runs, which are taken side by side."""

    def __init__(self, kinds: Array) -> None:
        self.kinds, counts = kinds, np.bincount(kinds)
        self.members = [np.flatnonzero(kinds == kind) for kind in range(len(counts))]
        self.length, self.commonest = 1 + isqrt(len(kinds)) // 3, int(counts.argmax())
        self.padding = -len(kinds) % self.length
        padded = np.concatenate([kinds, np.full(self.padding, len(counts))])  # a kind that stays
        # For each place in a run, the runs in which the step is of another kind, and that kind.
        self.others = [
            (np.flatnonzero(row != self.commonest), row[row != self.commonest])
            for row in padded.reshape(-1, self.length).T
        ]

    def parts(self, table: Array) -> tuple[Array, Array]:
        count = len(self.kinds)
        return table[:-count].reshape(-1, table.shape[1], *table.shape[1:]), table[-count:]

    def paths(self, table: Array) -> "Paths":
        moves, emitted = self.parts(table)
        is_safe = np.ptp(moves, axis=(1, 2)).max() < _SAFE_RANGE
        return (_ScaledPaths if is_safe else _LogPaths)(self, moves, emitted)


class Paths(ABC):
    def __init__(self, steps: Steps, moves: Array, emitted: Array) -> None:
        tops, peaks = moves.max(axis=(1, 2)), np.ascontiguousarray(emitted.T).max(axis=0)
        self._steps, self._scale = steps, float(tops[steps.kinds].sum() + peaks.sum())
        self._moves, self._emitted = moves - tops[:, None, None], emitted - peaks[:, None]

    @property
    @abstractmethod
    def value(self) -> float: ...

    @property
    @abstractmethod
    def gradient(self) -> Array:
        """The expected number of each transition, and each state's probability in each step."""

    @property
    @abstractmethod
    def _back(self) -> Array:
        """P(state before | state, all the steps), over (step, before, state)."""

    def hessian_times(self, directions: Array) -> Array:
        """For each direction, the covariance of the counts with a path's sum of its entries."""
        back, shares, members = self._back, self._steps.parts(self.gradient)[1], self._steps.members
        moves, emitted = self._steps.parts(np.moveaxis(directions, 0, -1).copy())
        pairs, past, future = back * shares[:, None], emitted.copy(), np.empty_like(emitted)
        for at, move in zip(members, moves, strict=True):
            past[at] += (back[at].transpose(2, 0, 1) @ move.swapaxes(0, 1)).swapaxes(0, 1)
            future[at] = (pairs[at].swapaxes(0, 1) @ move).swapaxes(0, 1)
        mean = shares[:, None] @ past  # taken out of each step, so that no long sums cancel
        past -= mean
        emitted -= mean
        past = _recurrence(back.swapaxes(1, 2), past)
        future += pairs @ emitted
        future = _backwards(back, np.concatenate([future[1:], np.zeros_like(future[:1])]))
        onwards, counts = future + shares[:, :, None] * emitted, []
        for at, move in zip(members, moves, strict=True):
            later = at[at > 0]
            count = pairs[at].sum(axis=0)[:, :, None] * move
            count += pairs[later].transpose(1, 2, 0) @ past[later - 1].swapaxes(0, 1)
            counts.append(count + (back[at].T @ onwards[at].swapaxes(0, 1)).swapaxes(0, 1))
        return np.moveaxis(np.concatenate([*counts, future + shares[:, :, None] * past]), -1, 0)


class _LogPaths(Paths):
    """Exact whatever the transitions are, and slower."""

    @cached_property
    def _matrices(self) -> Array:
        return np.asarray(self._moves[self._steps.kinds] + self._emitted[:, None])

    @cached_property
    def value(self) -> float:
        whole, scale = _product(self._matrices, _log_product)
        return self._scale + scale + float(logsumexp(whole[0], (0,)))

    @cached_property
    def _filtered(self) -> Array:
        first = np.log(np.eye(1, self._moves.shape[1]))
        return _prefixes(first, self._matrices, _log_product)[:, 0]

    @cached_property
    def _back(self) -> Array:
        logs = self._filtered[:-1, :, None] + self._moves[self._steps.kinds]
        return _normalised(np.exp(logs - logs.max(axis=1, keepdims=True)), 1)

    @cached_property
    def gradient(self) -> Array:
        last = np.zeros((*self._emitted.shape, 1))
        last[-1, :, 0] = _normalised(np.exp(self._filtered[-1]), 0)
        back, shares = self._back, _backwards(self._back, last)[:, :, 0]
        counts = (np.einsum("tij,tj->ij", back[at], shares[at]) for at in self._steps.members)
        return np.concatenate([*counts, shares])


class _ScaledPaths(Paths):
    """In probabilities, rescaled at each step. Arrays are laid out over (state, vector, run)."""

    @cached_property
    def _transitions(self) -> Array:
        return np.concatenate([np.exp(self._moves), np.eye(self._moves.shape[1])[None]])

    @cached_property
    def _emissions(self) -> Array:
        states = self._moves.shape[1]
        padded = np.concatenate([self._emitted, np.zeros((self._steps.padding, states))])
        return np.exp(
            padded.reshape(-1, self._steps.length, states, 1).transpose(1, 2, 3, 0).copy()
        )

    def _moved(self, vectors: Array, place: int, matrices: Array) -> Array:
        moved = matrices[self._steps.commonest] @ vectors.reshape(len(vectors), -1)
        moved, (runs, kinds) = moved.reshape(vectors.shape), self._steps.others[place]
        if runs.size:
            others = matrices[kinds] @ vectors[:, :, runs].transpose(2, 0, 1)
            moved[:, :, runs] = others.transpose(1, 2, 0)
        return np.asarray(moved)

    @cached_property
    def _runs(self) -> tuple[Array, float]:
        """The product of each run's matrices, and the log of what was scaled away."""
        (length, states, _, runs), onwards = self._emissions.shape, self._transitions.swapaxes(1, 2)
        products, sums = np.repeat(np.eye(states)[:, :, None], runs, 2), np.ones((length + 1, runs))
        for place, emitted in enumerate(self._emissions):
            products = self._moved(products / sums[place], place, onwards)
            products *= emitted
            sums[place + 1] = products.reshape(-1, runs).sum(axis=0)
        return np.ascontiguousarray((products / sums[-1]).T), float(np.log(sums).sum())

    @cached_property
    def value(self) -> float:
        whole, scale = _product(self._runs[0], _scaled_product)
        return self._scale + self._runs[1] + scale + float(np.log(whole[0].sum()))

    @cached_property
    def _smoothed(self) -> tuple[Array, Array, Array]:
        """Over (step, state): the filter before the step, its prediction, and the smoothed."""
        runs, emissions, states = self._runs[0], self._emissions, self._moves.shape[1]
        forward = _prefixes(np.eye(1, states), runs[:-1], _scaled_product).T
        ends = _prefixes(np.ones((1, states)), runs[:0:-1].swapaxes(1, 2), _scaled_product)
        backward, onwards = ends[::-1].T, self._transitions.swapaxes(1, 2)
        before, predicted, shares = each = np.empty((3, *emissions.shape))
        for place, emitted in enumerate(emissions):
            before[place], predicted[place] = forward, self._moved(forward, place, onwards)
            shares[place] = forward = _normalised(predicted[place] * emitted, 0)
        for place in reversed(range(len(emissions))):
            shares[place] *= backward
            backward = self._moved(backward * emissions[place], place, self._transitions)
            backward = _normalised(backward, 0)
        shares[:] = _normalised(shares, 1)
        in_order = each[:, :, :, 0].transpose(0, 3, 1, 2).reshape(3, -1, states)
        before, predicted, shares = in_order[:, : len(self._emitted)]
        return before, predicted, shares

    @cached_property
    def _back(self) -> Array:
        before, predicted, _ = self._smoothed
        moves = self._transitions[self._steps.kinds]
        return np.asarray(before[:, :, None] * moves / predicted[:, None])

    @cached_property
    def gradient(self) -> Array:
        before, predicted, shares = self._smoothed
        ratios, pairs = (
            shares / predicted,
            zip(self._steps.members, self._transitions, strict=False),
        )
        counts = (moves * (before.take(at, 0).T @ ratios.take(at, 0)) for at, moves in pairs)
        return np.concatenate([*counts, shares])


def _normalised(weights: Array, axis: int) -> Array:
    return np.asarray(weights / weights.sum(axis=axis, keepdims=True))


def _scaled_product(left: Array, right: Array) -> tuple[Array, Array]:
    product = left @ right
    sums = product.sum(axis=(1, 2))
    return product / sums[:, None, None], np.log(sums)


def _log_product(left: Array, right: Array) -> tuple[Array, Array]:
    product = logsumexp(left[:, :, :, None] + right[:, None], (2,))
    tops = product.max(axis=(1, 2))
    return product - tops[:, None, None], tops


def _product(matrices: Array, times: Product) -> tuple[Array, float]:
    """By multiplying neighbours in pairs."""
    scale = 0.0
    while len(matrices) > 1:
        pairs, scales = times(matrices[:-1:2], matrices[1::2])
        matrices, scale = np.concatenate([pairs, matrices[2 * len(pairs) :]]), scale + scales.sum()
    return matrices[0], float(scale)


def _prefixes(first: Array, matrices: Array, times: Product) -> Array:
    """A row vector times none of the matrices, the first, the first two…, each up to a factor."""
    result = np.empty((len(matrices) + 1, *first.shape))
    result[0] = first
    if len(matrices) > 1:
        result[::2] = _prefixes(first, times(matrices[:-1:2], matrices[1::2])[0], times)
    result[1::2] = times(result[:-1:2], matrices[::2])[0]
    return result


def _recurrence(matrices: Array, inputs: Array) -> Array:
    """x[t] = matrices[t] x[t - 1] + inputs[t], from zero, written over the inputs."""
    if len(inputs) > 1:
        inputs[1::2] += matrices[1::2] @ inputs[:-1:2]
        _recurrence(matrices[1::2] @ matrices[:-1:2], inputs[1::2])
        inputs[2::2] += matrices[2::2] @ inputs[1:-1:2]
    return inputs


def _backwards(back: Array, inputs: Array) -> Array:
    """x[t] = back[t + 1] x[t + 1] + inputs[t]."""
    return _recurrence(np.concatenate([back[:1], back[:0:-1]]), inputs[::-1].copy())[::-1]
