"""Evaluate expressions many times: a flat list of NumPy calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.kernels import Kernel
from genstory.algebra.operation import Op, kernel
from genstory.progress import checkpoint


class Program:
    """A function from the inputs' arrays to the outputs', each laid out over its own axes."""

    def __init__(self, inputs: Sequence[Expression], outputs: Sequence[Expression]) -> None:
        slots = {source: slot for slot, source in enumerate(inputs)}
        nodes = [x for x in postorder(outputs, stop=slots.__contains__) if x not in slots]
        last_use = {argument: current for current in nodes for argument in current.arguments}
        self._fixed: list[Any] = [None] * len(inputs)
        self._steps: list[tuple[Kernel, tuple[int, ...], int]] = []
        kept, spare = {*inputs, *outputs}, list[int]()
        for current in nodes:
            assert current.operation != Op.SYMBOL, f"{current} has no value"
            # A slot is reused once its array is spent, which frees the array.
            spent = {x for x in current.arguments if last_use[x] is current and not x.is_constant}
            spare.extend(sorted(slots[argument] for argument in spent - kept))
            if current.is_constant or not spare:
                slots[current] = len(self._fixed)
                self._fixed.append(current.detail if current.is_constant else None)
            else:
                slots[current] = spare.pop()
            if not current.is_constant:
                given = [argument.axes for argument in current.arguments]
                run = kernel(current.operation, current.detail, given, current.axes)
                sources = tuple(slots[argument] for argument in current.arguments)
                self._steps.append((run, sources, slots[current]))
        self._results = [slots[output] for output in outputs]

    def __call__(self, *inputs: Any) -> list[Array]:
        checkpoint()  # every kind of search spends its time here
        values = self._fixed.copy()
        values[: len(inputs)] = inputs
        with np.errstate(all="ignore"):
            for run, sources, target in self._steps:
                if len(sources) == 2:
                    values[target] = run(values[sources[0]], values[sources[1]])
                elif len(sources) == 1:
                    values[target] = run(values[sources[0]])
                else:
                    values[target] = run(*[values[source] for source in sources])
        return [values[slot] for slot in self._results]
