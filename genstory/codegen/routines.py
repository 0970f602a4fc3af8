"""Machine code for what cannot be vectorised: a recursion's steps, and a system's rates.

Each is compiled once in a process for each `Tape`, whatever the sizes and the data.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from math import log
from typing import Any, NamedTuple

from llvmlite import ir

from genstory.codegen.engine import DOUBLE, LOCK, WORD, compiled, new_function, repeat, words
from genstory.codegen.formulas import FORMULAS, has_formula
from genstory.codegen.numbers import Number

_WORDS, _DOUBLES = WORD.as_pointer(), DOUBLE.as_pointer()
_BYTES = 8
ROUTINE = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_VARARGS = 1  # the flag of a built-in function that takes a tuple


class Tape(NamedTuple):
    """Straight-line code. The inputs are numbered from 0, and the steps' results after them.

    A step is a number, or an operation's name with the places of its operands.
    """

    inputs: int
    steps: tuple[float | tuple[str, tuple[int, ...]], ...]
    outputs: tuple[int, ...]


def _tail(x: Number) -> Number:
    return FORMULAS["exp_minus_abs"](x)


def _bend(x: Number) -> Number:
    return FORMULAS["log1p_of_fraction"](_tail(x))


def _log_one_minus_exp(x: Number) -> Number:
    near = FORMULAS["log"](-FORMULAS["expm1"](x))
    return x.pick(">", -log(2), near, FORMULAS["log1p"](-FORMULAS["exp"](x)))


_COMPOSITES: dict[str, Callable[..., Number]] = {
    "sigmoid": lambda x: FORMULAS["sigmoid_from"](x, _tail(x)),
    "log_sigmoid": lambda x: FORMULAS["log_sigmoid_from"](x, _bend(x)),
    "logaddexp": lambda a, b: FORMULAS["maximum"](a, b) + a.pick("==", b, log(2), _bend(a - b)),
    "log_one_minus_exp": _log_one_minus_exp,
}
_WITHOUT_DERIVATIVES = ("gammaln", "digamma")  # in machine code


def can_compile(operation: str) -> bool:
    """Whether the operation, and all its derivatives, can stand on a tape."""
    is_known = operation in _COMPOSITES or has_formula(operation)
    return is_known and operation not in _WITHOUT_DERIVATIVES


def _played(build: Any, tape: Tape, inputs: Sequence[Any]) -> list[Any]:
    values = [Number(build, x) for x in inputs]
    for step in tape.steps:
        if isinstance(step, float):
            values.append(Number(build, DOUBLE(step)))
        else:
            name, places = step
            assert can_compile(name), name
            values.append((_COMPOSITES.get(name) or FORMULAS[name])(*(values[k] for k in places)))
    return [values[k].value for k in tape.outputs]


def _at(build: Any, address: Any, index: Any, stride: Any, kind: Any = _DOUBLES) -> Any:
    return build.inttoptr(build.add(address, build.mul(index, stride)), kind)


def _word(build: Any, address: Any, index: Any) -> Any:
    return build.load(_at(build, address, index, WORD(_BYTES), _WORDS))


@cache
def recursion_loop(tape: Tape, lags: tuple[tuple[int, int], ...]) -> int:
    """The address of a function that runs the tape for each row in turn, for several series.

    The tape's first inputs are earlier states: for each, `lags` has the state, and the number of
    the table that gives the earlier row, or -1 for none. The function takes two words, the second
    of which points to: the counts of rows and of series; the addresses of the rows' order and of
    each series' operands, the target first; the target's stride between states; each operand's
    stride between rows; and the tables' addresses.
    """
    operands = 1 + tape.inputs - len(lags)
    tables = 1 + max((table for _, table in lags), default=-1)
    with LOCK:
        module = ir.Module(context=ir.Context())
        function, build = new_function(module, "run", ir.FunctionType(ir.VoidType(), [_WORDS]))
        header = build.inttoptr(words(build, function.args[0], 2)[1], _WORDS)
        rows, count, order, addresses, apart, *rest = words(build, header, 5 + operands + tables)
        (along, *strides), earlier = rest[:operands], rest[operands:]
        with repeat(build, count) as series:
            first = _at(build, addresses, series, WORD(_BYTES * operands), _WORDS)
            target, *sources = words(build, first, operands)
            states = [
                build.add(target, build.mul(apart, WORD(k))) for k in range(len(tape.outputs))
            ]
            with repeat(build, rows) as step:
                row, inputs = _word(build, order, step), []
                for state, table in lags:
                    before = _word(build, earlier[table], row)
                    has_none = build.icmp_signed("<", before, WORD(0))
                    place = _at(build, states[state], build.select(has_none, row, before), along)
                    inputs.append(build.select(has_none, DOUBLE(0.0), build.load(place)))
                for source, stride in zip(sources, strides, strict=True):
                    inputs.append(build.load(_at(build, source, row, stride)))
                for address, value in zip(states, _played(build, tape, inputs), strict=True):
                    build.store(value, _at(build, address, row, along))
        build.ret_void()
        return int(compiled(module).get_function_address("run"))


class _Method(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def rates_function(tape: Tape, states: int, memory: Any, results: Any) -> Callable[..., Any]:
    """A built-in function of (an array of the states, the time), which fills and gives `results`.

    The tape's inputs are the time, the numbers in `memory` and the states. A solver calls this
    hundreds of times in each solve, so no Python runs in it. All arrays are of contiguous doubles.
    """
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    make = kind(("PyCFunction_NewEx", ctypes.pythonapi))
    made: Callable[..., Any] = make(
        ctypes.addressof(_method(tape, states)), (memory, results), None
    )
    return made


@cache
def _method(tape: Tape, states: int) -> _Method:
    with LOCK:
        module = ir.Module(context=ir.Context())
        function, build = new_function(module, "run", ir.FunctionType(WORD, [WORD, WORD]))

        def python(name: str, result: Any, *given: Any) -> Any:
            address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
            kind = ir.FunctionType(result, [WORD] * len(given)).as_pointer()
            return build.call(build.inttoptr(WORD(address), kind), given)

        def numbers(array: Any, count: int) -> list[Any]:
            """As NumPy's PyArray_DATA has it, the data's address follows the object's header."""
            data = _word(build, build.add(array, WORD(object.__basicsize__)), WORD(0))
            return [_at(build, data, WORD(k), WORD(_BYTES)) for k in range(count)]

        memory, results, values, time = (
            python("PyTuple_GetItem", WORD, pair, WORD(k)) for pair in function.args for k in (0, 1)
        )
        places = [*numbers(memory, tape.inputs - 1 - states), *numbers(values, states)]
        inputs = [python("PyFloat_AsDouble", DOUBLE, time), *map(build.load, places)]
        outputs = _played(build, tape, inputs)
        for value, place in zip(outputs, numbers(results, len(outputs)), strict=True):
            build.store(value, place)
        python("Py_IncRef", ir.VoidType(), results)
        build.ret(results)
        return _Method(b"rates", compiled(module).get_function_address("run"), _VARARGS, None)
