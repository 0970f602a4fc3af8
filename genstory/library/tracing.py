"""Turn a user's function, written with NumPy or PyTensor, into an expression."""

import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from genstory.algebra.expression import Expression, constant
from genstory.library.rules import RULES


class _MetATensor(TypeError):
    """The function is written in PyTensor."""


class _Number(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for one number. Unlike an expression's, its == compares values."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "_Number":
        return _applied(ufunc.__name__ + ("" if method == "__call__" else f".{method}"), *inputs)

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> "_Number":
        if function is np.clip:
            x, low, high = given
            given = (x, -np.inf if low is None else low, np.inf if high is None else high)
        return _applied(function.__name__, *given)

    def __getattr__(self, name: str) -> Any:
        """NumPy looks for methods once asarray has wrapped the number."""
        if name not in RULES:
            raise AttributeError(f"its arguments are single numbers, which have no .{name}")
        return partial(_applied, name, self)

    def __bool__(self) -> bool:
        raise TypeError("an if cannot test its arguments; use numpy.where")

    def __float__(self) -> float:
        raise TypeError("its arguments have no value yet; use numpy in place of math")

    def __getitem__(self, index: object) -> Any:
        raise TypeError("it is applied to one element at a time, so it cannot index")


def _applied(name: str, *inputs: Any) -> _Number:
    if name not in RULES:
        raise TypeError(f"{name} is not among the elementwise functions that can be followed")
    return _Number(RULES[name](*map(_expression, inputs)))


def _expression(value: Any) -> Expression:
    value = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(value, _Number):
        return value.expression
    if type(value).__module__.startswith("pytensor."):
        raise _MetATensor
    if not isinstance(value, int | float | np.number | np.bool_):
        raise TypeError(f"it must work on single numbers, and met a {type(value).__name__}")
    return constant(value)


def traced(function: Callable[..., Any], *arguments: Expression) -> Expression:
    """What the function does to each element of its arguments.

    >>> float(traced(lambda x: np.where(x == 2, np.log2(x), 0), constant(2)).array())
    1.0
    """
    try:
        return _expression(function(*map(_Number, arguments)))
    except _MetATensor:
        pass
    except (TypeError, ValueError, NotImplementedError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        if not any(module.startswith("pytensor.") for module in modules):
            raise
    return _traced_by_pytensor(function, arguments)


def _traced_by_pytensor(
    function: Callable[..., Any], arguments: tuple[Expression, ...]
) -> Expression:
    import pytensor.tensor as pt

    from genstory.library.foreign.conversion import function_of

    inputs = [pt.dscalar() for _ in arguments]
    return function_of(pt.as_tensor_variable(function(*inputs)), inputs, arguments)
