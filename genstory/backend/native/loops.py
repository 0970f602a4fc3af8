"""Small loops compiled by LLVM when first needed, and the driver that runs a table of them.

A loop knows nothing of any story or size, so it is compiled once in a process and nothing is
written to disk. A row of the table is: the loop's address, the outer and the inner count, and for
each of four operands, the target first, its address, outer stride and inner stride, in bytes.
"""

from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, NamedTuple

from llvmlite import ir

from genstory.codegen.engine import LOCK, compiled, new_function, repeat, words
from genstory.codegen.formulas import DOUBLE, FORMULAS, WORD, Number

OPERANDS = 4
ROW_LENGTH = 3 + 3 * OPERANDS
BYTES = 8

_BYTE, _VOID = ir.IntType(8), ir.VoidType()
_ADDRESS, _WORDS, _DOUBLES = _BYTE.as_pointer(), WORD.as_pointer(), DOUBLE.as_pointer()
_LOOP = ir.FunctionType(_VOID, [_WORDS])
# Each step of a long formula waits on the last, and LLVM does not fill the wait unless told to.
_SIDE_BY_SIDE = {"exp": 4, "exp_minus_abs": 4, "log1p_of_fraction": 4, "log": 2, "log1p": 2}
_COMPILED: dict["Loop", int] = {}


class Loop(NamedTuple):
    """`mode` is "set", "add" or "maximum" into the target; "gather"; or "scatter"."""

    formula: str
    mode: str
    strides: tuple[int | None, ...]  # each operand's inner stride, if it is fixed in the code
    width: int = 1  # outer steps of a sum taken at once: memory serves several streams faster


def _element(build: Any, address: Any, offset: Any, kind: Any = _DOUBLES) -> Any:
    return build.bitcast(build.gep(address, [offset], inbounds=True), kind)


def _inner(module: Any, loop: Loop, name: str) -> Any:
    """Takes the count, then the operands' addresses, inner strides and outer strides."""
    count = len(loop.strides)
    kind = ir.FunctionType(_VOID, [WORD, *[_ADDRESS] * count, *[WORD] * 2 * count])
    function, build = new_function(module, name, kind)
    function.linkage = "internal"
    places, along, across = (function.args[1 + k * count :][:count] for k in range(3))
    places[0].add_attribute("noalias")
    strides = [
        x if fixed is None else WORD(fixed) for fixed, x in zip(loop.strides, along, strict=True)
    ]
    lines = [
        [build.gep(x, [build.mul(step, WORD(k))]) for x, step in zip(places, across, strict=True)]
        for k in range(loop.width)
    ]
    reduces = loop.mode == "add" and loop.strides[0] == 0
    shares = reduces and loop.formula == "log1p"  # only ever a total of terms in [0, 1]
    totals = [build.alloca(DOUBLE) for _ in lines[: 1 if shares else None] if reduces]
    for total in totals:
        build.store(DOUBLE(0.0), total)
    side_by_side = 0 if None in loop.strides else _SIDE_BY_SIDE.get(loop.formula, 0)
    with repeat(build, function.args[0], side_by_side) as index:
        offsets = [build.mul(index, stride) for stride in strides]
        if loop.mode in ("gather", "scatter"):  # the last operand holds positions in the table
            position = build.load(_element(build, places[-1], offsets.pop(), _WORDS))
            offsets[loop.mode == "gather"] = build.mul(position, WORD(BYTES))
        target, given = _element(build, places[0], offsets[0]), []
        for line in lines:
            sources = (_element(build, line[k], offsets[k]) for k in range(1, len(offsets)))
            given.append([Number(build, build.load(x)) for x in sources])
        if shares:  # (1 + a)(1 + b) − 1, in a form that keeps the digits of tiny terms
            given = [[reduce(lambda a, b: a * b + (a + b), (x for (x,) in given))]]
        values = [FORMULAS[loop.formula](*numbers) for numbers in given]
        if reduces:  # only these sums may be reordered, which lets them be vectorised
            for total, value in zip(totals, values, strict=True):
                flags = ("reassoc", "contract", "nsz")
                build.store(build.fadd(build.load(total), value.value, flags=flags), total)
        elif loop.mode in ("set", "gather"):
            build.store(values[0].value, target)
        else:
            join = FORMULAS["maximum" if loop.mode == "maximum" else "add"]
            build.store(reduce(join, values, Number(build, build.load(target))).value, target)
    for total, line in zip(totals, lines, strict=False):
        target = _element(build, line[0], WORD(0))
        build.store(build.fadd(build.load(target), build.load(total)), target)
    build.ret_void()
    return function


def _define(module: Any, loop: Loop, name: str) -> None:
    inner = _inner(module, loop, f"{name}_inner")
    function, build = new_function(module, name, _LOOP)
    if None in loop.strides:  # short or strided: not worth the time that vectorising takes
        for slow in (function, inner):
            slow.attributes.add("minsize")
            slow.attributes.add("optsize")
    _, outer, count, *rest = words(build, function.args[0], 3 + 3 * len(loop.strides))
    with repeat(build, outer) as group:
        index = build.mul(group, WORD(loop.width))
        places = [
            build.inttoptr(build.add(start, build.mul(index, stride)), _ADDRESS)
            for start, stride in zip(rest[::3], rest[1::3], strict=True)
        ]
        build.call(inner, [count, *places, *rest[2::3], *rest[1::3]])
    build.ret_void()


def _define_entries(module: Any) -> None:
    """nutpie's two callbacks. Their last argument holds the rows' count and four addresses."""
    kind = ir.FunctionType(WORD, [WORD, _DOUBLES, _DOUBLES, _DOUBLES, _WORDS])
    function, build = new_function(module, "density", kind)
    size, point, gradient, value, header = function.args
    count, table, *addresses = words(build, header, 5)
    local_point, local_gradient, local_value = (
        build.inttoptr(place, _DOUBLES) for place in addresses
    )
    _copy(build, size, point, local_point)
    with repeat(build, count) as index:
        row = build.gep(build.inttoptr(table, _WORDS), [build.mul(index, WORD(ROW_LENGTH))])
        build.call(build.inttoptr(build.load(row), _LOOP.as_pointer()), [row])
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
        engine = compiled(module)
        return engine.get_function_address("density"), engine.get_function_address("keep")


def addresses(loops: Iterable[Loop]) -> dict[Loop, int]:
    with LOCK:
        missing = [loop for loop in dict.fromkeys(loops) if loop not in _COMPILED]
        if missing:
            module = ir.Module(context=ir.Context())
            for number, loop in enumerate(missing):
                _define(module, loop, f"loop{number}")
            engine = compiled(module)
            for number, loop in enumerate(missing):
                _COMPILED[loop] = engine.get_function_address(f"loop{number}")
        return dict(_COMPILED)
