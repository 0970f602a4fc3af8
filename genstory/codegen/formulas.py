"""Each elementwise operation as LLVM instructions, on one double or on a vector."""

import ctypes
from functools import cache
from math import inf
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

from genstory.codegen import elementary, special
from genstory.codegen.engine import DOUBLE, initialise
from genstory.codegen.numbers import Formula, Number, declared

_OF_VECTORS: dict[str, Formula] = {
    "power": elementary.power,
    "expm1": elementary.expm1,
    "tanh": elementary.tanh,
    "gammaln": special.gammaln,
    "digamma": special.digamma,
    "ndtr": special.ndtr,
    "log_ndtr": special.log_ndtr,
}


def _extreme(test: str) -> Formula:
    return lambda a, b: a.pick("!=", a, a, a.pick(test, b, a, b))


def _comparison(test: str) -> Formula:
    return lambda a, b: a.pick(test, b, 1.0, 0.0)


def _intrinsic(name: str) -> Formula:
    return lambda x: x.intrinsic(name)


def _external(operation: str, symbol: str, *last: Any) -> Formula:
    """A library's function of single doubles, with ours for vectors where we have one."""

    def single(*given: Number) -> Number:
        build = given[0].builder
        return Number(build, declared(build, symbol, DOUBLE, *(x.value for x in given), *last))

    def formula(x: Number, *more: Number) -> Number:
        if x.lanes > 1 and operation in _OF_VECTORS:
            return _OF_VECTORS[operation](single, x, *more)
        return x.by_lanes(single, *more)

    return formula


FROM_SCIPY = {"gammaln": "gammaln", "digamma": "psi", "ndtri": "ndtri"}
FROM_SCIPY |= {"ndtr": "ndtr", "log_ndtr": "log_ndtr"}
FROM_C = {"power": "pow", "arctan": "atan"} | {x: x for x in "expm1 sin cos tan tanh hypot".split()}

FORMULAS: dict[str, Formula] = {
    "copy": lambda x: x,
    "add": Number.__add__,
    "subtract": Number.__sub__,
    "multiply": Number.__mul__,
    "divide": Number.__truediv__,
    "negative": Number.__neg__,
    "square": lambda x: x * x,
    "exp": elementary.exp,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "abs": Number.__abs__,
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil")},
    "sign": lambda x: x.pick(">", 0.0, 1.0, x.pick("<", 0.0, -1.0, x)),
    "minimum": _extreme("<"),
    "maximum": _extreme(">"),
    "where": lambda test, a, b: test.pick("!=", 0.0, a, b),
    "scale": lambda weight, x: weight.pick("==", 0.0, 0.0, weight * x),
    "barrier": lambda test: test.pick("!=", 0.0, 0.0, -inf),
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "logical_and": lambda a, b: a.pick("!=", 0.0, b.pick("!=", 0.0, 1.0, 0.0), 0.0),
    "logical_or": lambda a, b: a.pick("!=", 0.0, 1.0, b.pick("!=", 0.0, 1.0, 0.0)),
    # The sigmoid and its log share `tail`, which is exp(−|x|), and `bend`, which is log1p(tail).
    "exp_minus_abs": lambda x: elementary.exp_of_negative(-abs(x)),
    "log1p_of_fraction": elementary.log1p_of_fraction,
    "sigmoid_from": lambda x, tail: x.pick("<", 0.0, tail, 1.0) / (tail + 1.0),
    "log_sigmoid_from": lambda x, bend: x.pick("<", 0.0, x, 0.0) - bend,
    **{name: _external(name, c_name) for name, c_name in FROM_C.items()},
    **{name: _external(name, f"scipy.{x}", ir.IntType(32)(0)) for name, x in FROM_SCIPY.items()},
}


def _scipy_address(name: str) -> int | None:
    from scipy.special import cython_special

    def read(function: str, result: Any, *kinds: Any) -> Any:
        return ctypes.PYFUNCTYPE(result, ctypes.py_object, *kinds)((function, ctypes.pythonapi))

    signature = b"double (double, int __pyx_skip_dispatch)"
    for exported in (name, f"__pyx_fuse_0{name}", f"__pyx_fuse_1{name}"):
        capsule = cython_special.__pyx_capi__.get(exported)
        if capsule and read("PyCapsule_GetName", ctypes.c_char_p)(capsule) == signature:
            pointer = read("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_char_p)
            return int(pointer(capsule, signature))
    return None


@cache
def has_formula(name: str) -> bool:
    """Whether the operation can be compiled here: some call on SciPy or the C library."""
    initialise()
    if name in FROM_SCIPY:
        address = _scipy_address(FROM_SCIPY[name])
        if address:
            llvm.add_symbol(f"scipy.{FROM_SCIPY[name]}", address)
        return bool(address)
    return bool(llvm.address_of_symbol(FROM_C[name])) if name in FROM_C else name in FORMULAS
