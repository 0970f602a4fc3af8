"""Random draws from one of PyMC's distributions, by its own generator."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from pymc.exceptions import TruncationError
from pymc.pytensorf import find_rng_nodes
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from genstory.algebra.axes import BATCH, Array, Axis
from genstory.algebra.expression import constant
from genstory.errors import GenstoryError
from genstory.library.foreign.graphs import PROBE_SIZE, Formula, Signature, log_density
from genstory.library.foreign.interpreter import Interpreter, Tensor

_AT_A_TIME = 2000  # draws by rejection, for which PyMC keeps room for 10,000 rounds
_MOST_COUNTS = 100_000


def sampler_of(signature: Signature, least: float | None) -> "Sampler | None":
    """None if the class takes no batch of arguments, as CAR does not."""
    try:
        signature.built(PROBE_SIZE, (None,))
    except (TypeError, ValueError):
        return None
    return Sampler(signature, least)


@dataclass(frozen=True)
class Sampler:
    signature: Signature
    least: float | None = None  # of a single count

    def _by_masses(self, rng: np.random.Generator, arrays: dict[str, Array], least: float) -> Array:
        """Adds up masses until they pass a random share: quicker than PyMC's loop of rejections."""
        left = rng.random(len(next(iter(arrays.values()))))
        values, pending = np.full(len(left), np.nan), np.arange(len(left))
        for count in range(int(least), _MOST_COUNTS):
            axis = Axis(BATCH, "pending", len(pending))
            given = {name: constant(x[pending], (axis,)) for name, x in arrays.items()}
            mass = Formula(self.signature, log_density)(constant(count), None, **given)
            left[pending] -= np.exp(mass.array((axis,)))
            values[pending] = count
            if not len(pending := pending[left[pending] > 0]):
                return values
        name = self.signature.distribution.__name__
        raise GenstoryError(f"counts beyond {_MOST_COUNTS:,} cannot be drawn from {name}.")

    def __call__(self, rng: np.random.Generator, size: int = 0, **arrays: Array) -> Array:
        signature = self.signature
        given = [
            arrays[name].astype(int) if name in signature.whole else arrays[name]
            for name in signature.names
        ]
        size = max([size, *(x.shape[-1] for x in given if x.ndim > 1)])
        interpreter, step = _drawer(signature, size)

        if step == _AT_A_TIME and self.least is not None:
            return self._by_masses(rng, arrays, self.least)

        def drawn(place: slice) -> Array:
            # PyTensor draws from a copy, so each call needs generators of its own.
            seeds = rng.integers(2**63, size=len(interpreter.inputs) - len(given))
            parts = (array[place] for array in given)
            return np.asarray(interpreter(*parts, *map(np.random.default_rng, seeds))[0])

        count = len(given[0])
        try:
            return np.concatenate([drawn(slice(k, k + step)) for k in range(0, count, step)])
        except (NotImplementedError, TruncationError) as error:
            message = f"PyMC could not draw from {signature.distribution.__name__}: {error}."
            raise GenstoryError(message) from error


@cache
def _drawer(signature: Signature, size: int) -> tuple[Interpreter, int]:
    """With the number of values that it draws at a time."""
    rv, inputs = signature.built(size, (None,))
    step = _AT_A_TIME if _has_a_loop([rv]) else sys.maxsize
    return Interpreter([*inputs, *find_rng_nodes([rv])], [rv]), step


def _has_a_loop(outputs: Sequence[Tensor]) -> bool:
    ops = [x.owner.op for x in ancestors(outputs) if x.owner]
    return any(isinstance(x, Scan) or _has_a_loop(getattr(x, "inner_outputs", [])) for x in ops)
