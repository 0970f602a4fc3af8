"""One system's solution at given times, by SciPy's LSODA on rates in machine code.

LSODA (Petzold 1983) changes by itself between Adams' methods and, where the system is stiff, BDF.
"""

import warnings
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from genstory.algebra.axes import Array

MOST_STEPS = 20_000  # between two times
BLOWS_UP, GIVES_UP, UNDEFINED = "blows up", "gives up", "undefined"
_FLOOR = 1e-6  # of the states' size: a smaller state's error is held to a share of this
_MOST_REMEMBERED = 1_000  # times, of a grid that is kept for the next solve
_LARGEST_DENSE = 200  # equations; with a banded Jacobian, LSODA takes many more steps
_MARGIN = 1e-14  # relative, by which a stretch keeps clear of the jumps at its ends
_EXPLODED = 1e8  # times the states' size, where the solver stopped


class Failure(NamedTuple):
    cause: str
    time: float  # the first that was asked for and not reached


def _compiled(
    parts: Any, states: int, inputs: Array, shape: tuple[int, ...] = (-1,)
) -> Callable[[Array, float], Array]:
    from genstory.codegen.routines import Tape, rates_function

    tape = Tape(*parts)
    return rates_function(tape, states, inputs, np.zeros(len(tape.outputs)).reshape(shape))


class _Grid(NamedTuple):
    times: Array  # distinct and rising, from the start
    stretches: list[tuple[int, int]]  # between jumps
    places: Array  # of each time that was asked for; -1 if it has no solution


@lru_cache(1024)
def _grid(start: float, asked: bytes, switches: tuple[float, ...]) -> _Grid:
    times = np.frombuffer(asked)
    wanted = (start <= times) & (times < np.inf)
    last = times.max(initial=start, where=wanted)
    ends = np.unique([start, last, *(x for x in switches if start < x < last)])
    grid = np.union1d(ends, times[wanted])
    places = np.where(wanted, np.searchsorted(grid, times), -1)
    return _Grid(grid, list(pairwise(np.searchsorted(grid, ends).tolist())), places)


class Solver:
    """For one thread. `origin` has the derivatives at the start, in all but the first slots."""

    def __init__(
        self,
        rates: Any,
        jacobian: Any,
        count: int,
        origin: Array,
        effort: tuple[float, int],
        switches: Callable[..., list[Array]] | None,
    ) -> None:
        from scipy.integrate import odeint

        self._odeint, self._inputs = odeint, np.zeros(rates[0] - 1 - len(origin))
        self._rates, self._jacobian_tape = _compiled(rates, len(origin), self._inputs), jacobian
        self._count, self._origin, self._effort = count, origin, effort
        self._switches = switches
        self._band = dict.fromkeys(("ml", "mu"), count - 1) if len(origin) > _LARGEST_DENSE else {}
        self.failure: Failure | None = None

    def __call__(self, constants: Array, start: float, times: Array) -> Array:
        """Over (time, slot), from the starts and the inputs. NaN where there is no solution."""
        states, self.failure = self._origin.copy(), None
        if not np.isfinite(constants).all():
            return np.full((len(times), len(states)), np.nan)
        states[: self._count], self._inputs[:] = constants[: self._count], constants[self._count :]
        switches = tuple(map(float, self._switches(*self._inputs))) if self._switches else ()
        make = _grid if len(times) <= _MOST_REMEMBERED else _grid.__wrapped__
        grid = make(start, np.asarray(times, float).tobytes(), switches)
        values = np.full((len(grid.times) + 1, len(states)), np.nan)
        values[0] = states
        # The solver starts afresh at each jump in the rates, so that it cannot step over one.
        for low, high in grid.stretches:
            if not self.failure:
                values[low : high + 1] = self._solved(values[low], grid.times[low : high + 1])
        return np.asarray(values[grid.places])

    def _solved(self, states: Array, times: Array) -> Array:
        count, (tolerance, most_steps) = self._count, self._effort
        if self._switches:  # at a jump itself the rates may be those of the other side
            margin = _MARGIN * max(abs(times[0]), abs(times[-1]))
            if times[-1] - times[0] < 8 * margin:
                return np.tile(states, (len(times), 1))
            first, last = times[0] + margin, times[-1] - margin
            times = np.where(times < first + margin, first, np.minimum(times, last))
        size = max(map(abs, states[:count].tolist()))
        size = size or np.abs(self._rates(states, times[0])[:count]).max() * (times[-1] - times[0])
        size = size if 0 < size < np.inf else 1.0
        with warnings.catch_warnings(action="ignore"):
            values, report = self._odeint(
                self._rates,
                states,
                times,
                Dfun=self._slopes if len(states) > count else self._jacobian,
                full_output=True,
                rtol=tolerance,
                atol=tolerance * _FLOOR * size,
                tcrit=times[-1:] if self._switches else None,
                mxstep=most_steps,
                **self._band,
            )
        if "successful" in report["message"] and np.isfinite(values).all():
            return np.asarray(values)
        # Beyond the first time that was not reached, the arrays hold nothing.
        reached = (report["tcur"] >= times[1:]) & np.isfinite(values[1:]).all(axis=1)
        stop = int(np.argmin(np.append(reached[:-1], False)))
        largest = np.abs(values[stop : stop + 2, :count]).max(axis=1)
        cause = UNDEFINED if np.isnan(largest[1]) else GIVES_UP
        cause = BLOWS_UP if np.any(largest > _EXPLODED * size) else cause
        self.failure = Failure(cause, float(times[stop + 1]))
        return np.full(values.shape, np.nan)

    @cached_property
    def _jacobian(self) -> Callable[[Array, float], Array]:
        return _compiled(self._jacobian_tape, self._count, self._inputs, (self._count,) * 2)

    @cached_property
    def _places(self) -> Array:
        """Of each entry of the matrix or the band among the Jacobian's; beyond them for a zero."""
        count, columns = self._count, np.arange(len(self._origin))
        rows = columns + np.arange(1 - count, count)[:, None] if self._band else columns[:, None]
        is_in_block = rows // count == columns // count
        return np.where(is_in_block, rows % count * count + columns % count, count * count)

    def _slopes(self, values: Array, time: float) -> Array:
        """The states' Jacobian for each block, which is all that Newton's iteration needs."""
        return np.append(self._jacobian(values, time), 0.0)[self._places]
