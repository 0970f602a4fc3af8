"""Loops compiled by LLVM when first needed, and the driver that runs a table of them.

A loop knows nothing of any size, so it is compiled once in a process and nothing is written to
disk. A row of the table is: its length; the loop's address; the outer and the inner count; and for
each operand its address, outer stride and inner stride, in bytes.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from math import inf
from typing import Any, NamedTuple

from llvmlite import ir

from genstory.codegen.engine import DOUBLE, LOCK, WORD, compiled, new_function, repeat, words
from genstory.codegen.formulas import FORMULAS
from genstory.codegen.numbers import Number, declared, spread, uniform, vector_of

BYTES, POSITION_BYTES = 8, 4
MOST_FACTORS = 1000  # in a lane's product of numbers up to 2, which must stay finite
NUMBERS = {"zero": 0.0, "lowest": -inf}
TOTALS = ("sum", "sum_of_log1p")

_POSITION, _VOID = ir.IntType(8 * POSITION_BYTES), ir.VoidType()
_ADDRESS, _WORDS, _DOUBLES = ir.IntType(8).as_pointer(), WORD.as_pointer(), DOUBLE.as_pointer()
_LOOP = ir.FunctionType(_VOID, [_WORDS])
_COMPILED: dict["Loop", int] = {}


class Write(NamedTuple):
    """`mode` is "set"; "update", of what was read; one of `TOTALS`; or "scatter"."""

    mode: str
    value: int
    operands: tuple[int, ...]  # the target, and a scatter's positions


class Loop(NamedTuple):
    """Straight-line code for `lanes` elements at a time. The inner count is no less than that.

    A value is "load" of an operand, "gather" of a table and positions, one of `NUMBERS`, or a
    formula of earlier values.
    """

    strides: tuple[int | None, ...]  # each operand's inner stride, if it is fixed in the code
    values: tuple[tuple[str, tuple[int, ...]], ...]
    writes: tuple[Write, ...]
    lanes: int


class _Body:
    """One pass of an inner loop. The last pass overlaps the one before, so none is ragged."""

    def __init__(
        self, build: Any, lanes: int, starts: Sequence[Any], strides: Sequence[Any], first: Any
    ) -> None:
        self.build, self.lanes, self.starts, self.strides = build, lanes, starts, strides
        self.first, self.kind = first, vector_of(DOUBLE, lanes)
        self._offsets: dict[int, Any] = {}

    def at(self, operand: int, kind: Any) -> Any:
        stride = self.strides[operand]
        if id(stride) not in self._offsets:
            self._offsets[id(stride)] = self.build.mul(self.first, stride)
        place = self.build.gep(self.starts[operand], [self._offsets[id(stride)]])
        return self.build.bitcast(place, kind.as_pointer())

    def load(self, operand: int) -> Any:
        return self.build.load(self.at(operand, self.kind), align=BYTES)

    def picked(self, table: int, positions: int) -> Iterable[Any]:
        """The address of each lane's element of a table."""
        build, place = self.build, self.at(positions, _POSITION)
        start = build.bitcast(self.starts[table], _DOUBLES)
        for lane in range(self.lanes):
            yield build.gep(start, [build.load(build.gep(place, [WORD(lane)]))])

    def gather(self, table: int, positions: int) -> Any:
        elements = [self.build.load(place) for place in self.picked(table, positions)]
        if self.lanes == 1:
            return elements[0]
        whole = self.kind(ir.Undefined)
        for lane, element in enumerate(elements):
            whole = self.build.insert_element(whole, element, _POSITION(lane))
        return whole

    def scatter(self, value: Any, table: int, positions: int) -> None:
        build = self.build
        for lane, place in enumerate(self.picked(table, positions)):
            share = value if self.lanes == 1 else build.extract_element(value, _POSITION(lane))
            build.store(build.fadd(build.load(place), share), place)

    def values(self, loop: Loop, fixed: dict[int, Any]) -> list[Number]:
        made: list[Number] = []
        for name, given in loop.values:
            if name == "load":
                value = fixed[given[0]] if given[0] in fixed else self.load(*given)
            elif name == "gather":
                value = self.gather(*given)
            elif name in NUMBERS:
                value = uniform(DOUBLE, self.lanes, NUMBERS[name])
            else:
                value = FORMULAS[name](*(made[k] for k in given)).value
            made.append(Number(self.build, value))
        return made


def _inner(build: Any, loop: Loop, count: Any, starts: Sequence[Any], strides: list[Any]) -> None:
    lanes, zero = loop.lanes, uniform(DOUBLE, loop.lanes, 0.0)
    fixed = {
        given[0]: spread(build, build.load(build.bitcast(starts[given[0]], _DOUBLES)), lanes)
        for name, given in loop.values
        if name == "load" and loop.strides[given[0]] == 0
    }
    last, before = build.sub(count, WORD(lanes)), build.block
    with repeat(build, count, lanes) as index:
        running = {k: build.phi(zero.type) for k, x in enumerate(loop.writes) if x.mode in TOTALS}
        first, is_new = _overlap(build, index, last, lanes)
        body, totals = _Body(build, lanes, starts, strides, first), {}
        values = body.values(loop, fixed)
        for k, (mode, place, operands) in enumerate(loop.writes):
            value = values[place]
            if mode in TOTALS:
                old = Number(build, running[k])
                # (1 + a)(1 + b) − 1, in a form that keeps the digits of tiny terms
                new = old + value if mode == "sum" else old * value + (old + value)
                totals[k] = build.select(is_new, new.value, old.value)
                running[k].add_incoming(zero, before)
                running[k].add_incoming(totals[k], build.block)
            elif mode == "scatter":
                body.scatter(build.select(is_new, value.value, zero), *operands)
            else:
                kept = value.value
                if mode == "update" and lanes > 1:
                    kept = build.select(is_new, kept, body.load(*operands))
                build.store(kept, body.at(operands[0], body.kind), align=BYTES)
    for k, total in totals.items():
        mode, _, (target,) = loop.writes[k]
        terms = total if mode == "sum" else FORMULAS["log1p"](Number(build, total)).value
        place = build.bitcast(starts[target], _DOUBLES)
        build.store(_added(build, build.load(place), terms, lanes), place)


def _added(build: Any, start: Any, terms: Any, lanes: int) -> Any:
    if lanes == 1:
        return build.fadd(start, terms)
    total = declared(build, f"llvm.vector.reduce.fadd.v{lanes}f64", DOUBLE, start, terms)
    total.fastmath.add("reassoc")
    return total


def _overlap(build: Any, index: Any, last: Any, lanes: int) -> tuple[Any, Any]:
    """Where a pass begins, and which of its lanes no earlier pass has had."""
    if lanes == 1:
        return index, ir.IntType(1)(1)
    first = build.select(build.icmp_signed("<", index, last), index, last)
    repeated = spread(build, build.sub(index, first), lanes)
    return first, build.icmp_signed(">=", repeated.type(list(range(lanes))), repeated)


def _define(module: Any, loop: Loop, name: str) -> None:
    function, build = new_function(module, name, _LOOP)

    def word(place: int) -> Any:
        return build.load(build.gep(function.args[0], [WORD(place)]))

    known = {stride: WORD(stride) for stride in loop.strides if stride is not None}
    with repeat(build, word(1)) as group:
        starts = [
            build.inttoptr(build.add(word(3 + 3 * k), build.mul(group, word(4 + 3 * k))), _ADDRESS)
            for k in range(len(loop.strides))
        ]
        strides = [word(5 + 3 * k) if x is None else known[x] for k, x in enumerate(loop.strides)]
        _inner(build, loop, word(2), starts, strides)
    build.ret_void()


def _define_entries(module: Any) -> None:
    """nutpie's two callbacks. Their last argument holds the rows' count and four addresses."""
    kind = ir.FunctionType(WORD, [WORD, _DOUBLES, _DOUBLES, _DOUBLES, _WORDS])
    function, build = new_function(module, "density", kind)
    size, point, gradient, value, header = function.args
    count, *addresses = words(build, header, 5)
    table = build.inttoptr(addresses[0], _WORDS)
    local_point, local_gradient, local_value = (build.inttoptr(x, _DOUBLES) for x in addresses[1:])
    _copy(build, size, point, local_point)
    before = build.block
    with repeat(build, count):
        place = build.phi(_WORDS)
        row = build.gep(place, [WORD(1)])
        build.call(build.inttoptr(build.load(row), _LOOP.as_pointer()), [row])
        place.add_incoming(table, before)
        place.add_incoming(build.gep(row, [build.load(place)]), build.block)
    _copy(build, size, local_gradient, gradient)
    build.store(build.load(local_value), value)
    finite = build.fcmp_ordered("==", build.fmul(build.load(value), DOUBLE(0.0)), DOUBLE(0.0))
    build.ret(build.select(finite, WORD(0), WORD(4)))  # 4 tells nutpie of a divergence

    kind = ir.FunctionType(WORD, [WORD, WORD, _DOUBLES, _DOUBLES, _WORDS])
    function, build = new_function(module, "keep", kind)
    _copy(build, function.args[0], function.args[2], function.args[3])
    build.ret(WORD(0))


def _copy(build: Any, count: Any, source: Any, target: Any) -> None:
    with repeat(build, count) as index:
        build.store(build.load(build.gep(source, [index])), build.gep(target, [index]))


@cache
def entries() -> tuple[int, int]:
    """The addresses of the driver, and of a function that copies a point."""
    with LOCK:
        module = ir.Module(context=ir.Context())
        _define_entries(module)
        engine = compiled(module, optimise=False)
        return engine.get_function_address("density"), engine.get_function_address("keep")


def addresses(loops: Iterable[Loop]) -> dict[Loop, int]:
    with LOCK:
        missing = [loop for loop in dict.fromkeys(loops) if loop not in _COMPILED]
        if missing:
            module = ir.Module(context=ir.Context())
            for number, loop in enumerate(missing):
                _define(module, loop, f"loop{number}")
            engine = compiled(module, optimise=False)
            for number, loop in enumerate(missing):
                _COMPILED[loop] = engine.get_function_address(f"loop{number}")
        return dict(_COMPILED)
