"""Arithmetic on a double, or on a vector of them, in a function that is being built."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from struct import pack
from typing import Any

from llvmlite import ir

from genstory.codegen.engine import DOUBLE, WORD, repeat

type Formula = Callable[..., "Number"]


def vector_of(kind: Any, lanes: int) -> Any:
    return kind if lanes == 1 else ir.VectorType(kind, lanes)


def uniform(kind: Any, lanes: int, number: float) -> Any:
    """A constant that is the same in every lane."""
    text = f"0x{pack('>d', number).hex()}" if kind is DOUBLE else str(number)
    made = ir.FormattedConstant(kind, text if lanes == 1 else f"splat ({kind} {text})")
    made.type = vector_of(kind, lanes)  # given at first, llvmlite would spell out every lane
    return made


def spread(build: Any, value: Any, lanes: int) -> Any:
    """One value in every lane."""
    if lanes == 1:
        return value
    kind, place = ir.VectorType(value.type, lanes), ir.IntType(32)
    first = build.insert_element(kind(ir.Undefined), value, place(0))
    return build.shuffle_vector(first, first, ir.VectorType(place, lanes)(None))


def declared(build: Any, name: str, result: Any, *given: Any) -> Any:
    """The result of a function that is defined elsewhere."""
    kind = ir.FunctionType(result, [value.type for value in given])
    return build.call(
        build.module.globals.get(name) or ir.Function(build.module, kind, name), given
    )


@dataclass(frozen=True)
class Number:
    """A double in each lane."""

    builder: Any
    value: Any

    @property
    def lanes(self) -> int:
        return getattr(self.value.type, "count", 1)

    @property
    def bits(self) -> Any:
        return self.builder.bitcast(self.value, vector_of(WORD, self.lanes))

    def from_bits(self, bits: Any) -> "Number":
        return Number(self.builder, self.builder.bitcast(bits, self.value.type))

    def word(self, number: int) -> Any:
        return uniform(WORD, self.lanes, number)

    def same(self, number: float) -> "Number":
        return Number(self.builder, self._of(number))

    def _of(self, other: "Number | float") -> Any:
        return other.value if isinstance(other, Number) else uniform(DOUBLE, self.lanes, other)

    def _with(self, instruction: str, other: "Number | float") -> "Number":
        made = getattr(self.builder, instruction)(self.value, self._of(other), flags=("contract",))
        return Number(self.builder, made)

    def __add__(self, other: "Number | float") -> "Number":
        return self._with("fadd", other)

    def __sub__(self, other: "Number | float") -> "Number":
        return self._with("fsub", other)

    def __mul__(self, other: "Number | float") -> "Number":
        return self._with("fmul", other)

    def __truediv__(self, other: "Number | float") -> "Number":
        return self._with("fdiv", other)

    def __neg__(self) -> "Number":
        return Number(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Number":
        return self.intrinsic("fabs")

    def holds(self, test: str, other: "Number | float") -> Any:
        """As in NumPy, only != holds of a NaN."""
        compare = self.builder.fcmp_unordered if test == "!=" else self.builder.fcmp_ordered
        return compare(test, self.value, self._of(other))

    def within(self, low: float, high: float) -> Any:
        return self.builder.and_(self.holds(">", low), self.holds("<", high))

    def pick(
        self, test: str, other: "Number | float", yes: "Number | float", no: "Number | float"
    ) -> "Number":
        """`yes if self test other else no`."""
        chosen = self.builder.select(self.holds(test, other), self._of(yes), self._of(no))
        return Number(self.builder, chosen)

    def polynomial(self, coefficients: list[float]) -> "Number":
        """Even and odd powers apart, so that the processor works on both at once."""
        square = self * self
        even, odd = (
            reduce(lambda total, c: total * square + c, part[-2::-1], self.same(part[-1]))
            for part in (coefficients[::2], coefficients[1::2])
        )
        return odd * self + even

    def intrinsic(self, name: str, *more: "Number") -> "Number":
        suffix = "f64" if self.lanes == 1 else f"v{self.lanes}f64"
        given = (x.value for x in (self, *more))
        made = declared(self.builder, f"llvm.{name}.{suffix}", self.value.type, *given)
        return Number(self.builder, made)

    def by_lanes(self, formula: Formula, *more: "Number") -> "Number":
        """A formula that takes single doubles, for each lane in turn."""
        if self.lanes == 1:
            return formula(self, *more)
        build, given = self.builder, (self, *more)
        with build.goto_block(build.function.entry_basic_block):
            rooms = [build.alloca(self.value.type) for _ in given]
        for x, room in zip(given, rooms, strict=True):
            build.store(x.value, room)
        with repeat(build, WORD(self.lanes)) as lane:
            places = [build.gep(build.bitcast(x, DOUBLE.as_pointer()), [lane]) for x in rooms]
            build.store(formula(*(Number(build, build.load(x)) for x in places)).value, places[0])
        return Number(build, build.load(rooms[0]))

    def provided(self, is_usual: Any, formula: Formula, *given: "Number") -> "Number":
        """This vector, but for lanes that are not usual: those get `formula` of single doubles."""
        build, name = self.builder, f"llvm.vector.reduce.and.v{self.lanes}i1"
        is_needed, before = build.not_(declared(build, name, ir.IntType(1), is_usual)), build.block
        rare, after = build.append_basic_block(), build.append_basic_block()
        build.cbranch(is_needed, rare, after).set_weights([1, 99])
        build.position_at_end(rare)
        mended = build.select(is_usual, self.value, given[0].by_lanes(formula, *given[1:]).value)
        rare = build.branch(after).parent
        build.position_at_end(after)
        result = build.phi(self.value.type)
        result.add_incoming(self.value, before)
        result.add_incoming(mended, rare)
        return Number(build, result)
