"""Systems of ordinary differential equations, and the larger systems of their sensitivities.

A solution is a function of single numbers: the time, the starts and the rates' inputs. Rows,
labels and draws are then only axes of its arguments.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from threading import Lock
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axes, Axis, arrange, ordered, shape_of, without
from genstory.algebra.derivative import gradients
from genstory.algebra.dynamics.bodies import numbered, separated, steps_of
from genstory.algebra.dynamics.solver import MOST_STEPS, Failure, Solver
from genstory.algebra.expression import (
    ZERO,
    Expression,
    constant,
    node,
    postorder,
    symbol,
    symbols_in,
)
from genstory.algebra.kernels import Kernel
from genstory.algebra.operation import TRUTHS, Op
from genstory.algebra.program import Program

type Block = tuple[int, ...]  # the arguments, rising, by which the states are differentiated

TIME = symbol(" time")
_SOLVING = Lock()  # a solver has one set of arrays, and holds the GIL anyway
TOLERANCE = 1e-11  # relative, in each step: a maximum is then good to about eight digits


@dataclass(eq=False)
class Record:
    """How the solver has fared with one system of a story."""

    names: tuple[str, ...]
    solved: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # by their cause
    last: Failure | None = None


def solution(
    record: Record,
    rates: Mapping[Expression, Expression],
    starts: Sequence[Expression],
    origin: float,
    time: Expression,
) -> list[Expression]:
    """Each state at the time. The keys of `rates` stand in them for the states, as `TIME` does
    for the running time, and the states are at their starts when that is `origin`.

    >>> u = symbol("u")
    >>> (value,) = solution(Record(("u",)), {u: -u}, [constant(1)], 0, constant(2))
    >>> round(float(value.array()), 8)
    0.13533528
    """
    states = dict(zip(rates, numbered("state", len(rates)), strict=True))
    bodies, inputs = separated(list(rates.values()), {**states, TIME: TIME})
    system = System(record, bodies, len(inputs), float(origin))
    whole = system.applied([*starts, *inputs, time])
    return [op.take(whole, {system.slots: k}) for k in range(len(rates))]


@dataclass(frozen=True)
class System:
    """Its arguments are the starts, the inputs and the time. Its slots hold the states, and then
    their derivatives by the `moving` arguments up to the `order`, block by block."""

    record: Record
    bodies: tuple[Expression, ...]  # the rates, in the symbols `states`, `inputs` and TIME
    arity: int
    origin: float
    moving: tuple[int, ...] = ()
    order: int = 0
    tolerance: float = TOLERANCE
    most_steps: int = MOST_STEPS

    @cached_property
    def states(self) -> list[Expression]:
        return numbered("state", len(self.bodies))

    @cached_property
    def inputs(self) -> list[Expression]:
        return numbered("input", self.arity)

    @cached_property
    def blocks(self) -> list[Block]:
        orders = range(self.order + 1)
        return [block for n in orders for block in combinations_with_replacement(self.moving, n)]

    @cached_property
    def slots(self) -> Axis:
        return Axis(STATE, " solved", len(self.blocks) * len(self.bodies))

    def applied(self, arguments: Sequence[Expression]) -> Expression:
        axes = ordered((self.slots,), *(x.axes for x in arguments))
        return node(Op.SOLUTION, tuple(arguments), (self.slots, self), axes)

    def part_of(self, whole: Expression, by: Block = ()) -> Expression:
        """This system's slots, differentiated further, out of a larger system's solution."""
        larger, count = whole.detail[-1], len(self.bodies)
        firsts = [count * larger.blocks.index(tuple(sorted(block + by))) for block in self.blocks]
        places = np.add.outer(firsts, np.arange(count)).ravel()
        return op.take(whole, {larger.slots: constant(places, (self.slots,))})

    def share(self, g: Expression, out: Expression, position: int) -> Expression:
        *constants, time = out.arguments
        if position == len(constants):
            symbols, rates = _extended(self.bodies, self.arity, tuple(self.blocks))
            given = {x: op.take(out, {self.slots: k}) for k, x in enumerate(symbols)}
            given |= dict(zip(self.inputs, constants[len(self.bodies) :], strict=True))
            slopes = op.stack(self.slots, op.substitute_all(rates, {**given, TIME: time}))
        else:
            moving = {*self.moving, *(k for k, x in enumerate(constants) if not x.is_constant)}
            larger = replace(self, moving=tuple(sorted(moving)), order=self.order + 1)
            slopes = self.part_of(larger.applied(out.arguments), (position,))
        return op.contract(g, slopes, without(out.axes, out.arguments[position].axes))

    @cached_property
    def switches(self) -> list[Expression]:
        """The times at which a comparison in the rates changes, where it is linear in the time."""
        tests = (x for x in postorder(self.bodies) if x.operation in TRUTHS)
        gaps = (x.arguments[0] - x.arguments[1] for x in tests)
        slopes = {gap: gradients(gap, [TIME])[0] for gap in gaps}
        roots = [
            -op.substitute(gap, {TIME: ZERO}) / slope
            for gap, slope in slopes.items()
            if not slope.equals(0)
        ]
        return [x for x in roots if set(symbols_in(x)) <= set(self.inputs)]

    def solver(self) -> Solver:
        count = len(self.bodies)
        tapes = _tapes(self.bodies, self.arity, tuple(self.blocks))
        origin = [block == (k,) for block in self.blocks for k in range(count)]
        switches = Program(self.inputs, self.switches) if self.switches else None
        return Solver(
            *tapes, count, np.array(origin, float), (self.tolerance, self.most_steps), switches
        )

    def kernel(self, given: Sequence[Axes], axes: Axes) -> Kernel:
        solver, record, rest = self.solver(), self.record, without(axes, (self.slots,))
        varied = ordered(*given[:-1])  # along the other axes only the time differs
        layout = (*varied, *without(rest, varied))
        back = [(*layout, self.slots).index(axis) for axis in axes]

        def solved(constants: Array, times: Array) -> Array:
            with _SOLVING:
                result = solver(constants, self.origin, times)
                record.solved += 1
                if solver.failure:
                    record.failures[solver.failure.cause] += 1
                    record.last = solver.failure
            return result

        def run(*arguments: Any) -> Array:
            times = arrange(np.asarray(arguments[-1]), given[-1], layout)
            if not varied:
                result = solved(np.array(arguments[:-1], float), times.ravel())
            else:
                pairs = zip(arguments[:-1], given, strict=False)
                table = np.stack([arrange(x, over, varied).ravel() for x, over in pairs], axis=1)
                times = times.reshape(len(table), -1)
                result = np.empty((*times.shape, self.slots.size))
                for rows in equal_rows(table):
                    part = solved(table[rows[0]], times[rows].ravel())
                    result[rows] = part.reshape(len(rows), -1, self.slots.size)
            return result.reshape(*shape_of(layout), self.slots.size).transpose(back)

        return run


def has_solutions(*roots: Expression) -> bool:
    return any(x.operation == Op.SOLUTION for x in postorder(roots))


def with_effort(root: Expression, tolerance: float, most_steps: int = MOST_STEPS) -> Expression:
    """The same, with its differential equations solved to another tolerance."""
    done: dict[Expression, Expression] = {}
    for x in postorder([root]):
        given = [done[part] for part in x.arguments]
        if x.operation == Op.SOLUTION:
            done[x] = replace(x.detail[-1], tolerance=tolerance, most_steps=most_steps).applied(
                given
            )
        else:
            done[x] = op.rebuild(x, given)
    return done[root]


def equal_rows(table: Array) -> list[Array]:
    """The numbers of the rows, gathered where they are alike."""
    order = np.lexsort(table.T)
    changes = np.any(table[order[1:]] != table[order[:-1]], axis=1)
    return np.split(order, np.flatnonzero(changes) + 1)


@lru_cache(64)
def _extended(
    rates: tuple[Expression, ...], arity: int, blocks: tuple[Block, ...]
) -> tuple[list[Expression], list[Expression]]:
    """The symbols and the rates of all the slots: the forward sensitivity equations."""
    count, inputs = len(rates), numbered("input", arity)
    symbols = numbered("state", count * len(blocks))
    of_block = {block: symbols[count * k :][:count] for k, block in enumerate(blocks)}
    owner = {x: (block, k) for block, members in of_block.items() for k, x in enumerate(members)}

    def differentiated(rate: Expression, by: int) -> Expression:
        sources = symbols_in(rate)
        slopes = dict(zip(sources, gradients(rate, sources), strict=True))
        through = (
            slopes[x] * of_block[tuple(sorted((*owner[x][0], by)))][owner[x][1]]
            for x in sources
            if x in owner
        )
        return op.add_all(through) + (slopes.get(inputs[by - count], ZERO) if by >= count else 0)

    made: dict[Block, Sequence[Expression]] = {(): rates}
    for block in blocks[1:]:
        made[block] = [differentiated(rate, block[-1]) for rate in made[block[:-1]]]
    return symbols, [rate for block in blocks for rate in made[block]]


@lru_cache(64)
def _tapes(rates: tuple[Expression, ...], arity: int, blocks: tuple[Block, ...]) -> tuple[Any, Any]:
    """Of all the rates, and of the states' own Jacobian."""
    symbols, every = _extended(rates, arity, blocks)
    states, others = symbols[: len(rates)], [TIME, *numbered("input", arity)]
    jacobian = [slope for rate in rates for slope in gradients(rate, states)]
    return steps_of([*others, *symbols], every), steps_of([*others, *states], jacobian)
