"""The expression node, and the elementwise operations on it.

Nodes are interned, so equal expressions are one object and shared work is done once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from genstory.algebra.axes import Array, Axes, Axis, arrange, ordered, refuse_huge
from genstory.algebra.operation import ELEMENTWISE, Op, Symbolic, kernel

type Operand = Expression | float

_INTERNED: "WeakValueDictionary[tuple[Any, ...], Expression]" = WeakValueDictionary()
_INTERNING = RLock()
_UFUNC_NAMES = {"absolute": "abs", "true_divide": "divide", "expit": "sigmoid", "psi": "digamma"}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}


class Expression(Symbolic):
    """An operation on arguments. `detail` is a constant's array, a symbol's name, or axes."""

    __slots__ = ("__weakref__", "arguments", "axes", "detail", "operation")

    def __init__(
        self, operation: Op, arguments: tuple["Expression", ...], detail: Any, axes: Axes
    ) -> None:
        self.operation = operation
        self.arguments = arguments
        self.detail = detail
        self.axes = axes

    @staticmethod
    def apply(operation: Op, *operands: Operand) -> "Expression":
        return apply(operation, *operands)

    @property
    def is_constant(self) -> bool:
        return self.operation == Op.CONSTANT

    def equals(self, number: float) -> bool:
        """Whether this is that very number, with no axes."""
        return self.is_constant and not self.axes and bool(self.detail == number)

    def array(self, axes: Sequence[Axis] | None = None) -> Array:
        """A constant's values, laid out over the axes."""
        assert self.is_constant, f"{self} is not a constant"
        return arrange(self.detail, self.axes, self.axes if axes is None else axes)

    def __repr__(self) -> str:
        shown = self.detail if self.operation == Op.SYMBOL else self.operation
        return f"<{shown} over ({', '.join(axis.name for axis in self.axes)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_constant:
            return (constant, (self.detail, self.axes))
        return (node, (self.operation, self.arguments, self.detail, self.axes))

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value yet; use numpy.where in place of if")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        """Lets a function written with NumPy be traced."""
        name = _UFUNC_NAMES.get(ufunc.__name__, ufunc.__name__)
        if name in _MIRRORED:
            name, inputs = _MIRRORED[name], inputs[::-1]
        known = method == "__call__" and name in ELEMENTWISE
        return apply(Op(name), *inputs) if known else NotImplemented

    def __array_function__(self, function: Any, types: Any, given: Any, keywords: Any) -> Any:
        return apply(Op.WHERE, *given) if function is np.where else NotImplemented

    def __add__(self, other: Operand) -> "Expression":
        return apply(Op.ADD, self, other)

    def __radd__(self, other: Operand) -> "Expression":
        return apply(Op.ADD, other, self)

    def __sub__(self, other: Operand) -> "Expression":
        return apply(Op.SUBTRACT, self, other)

    def __rsub__(self, other: Operand) -> "Expression":
        return apply(Op.SUBTRACT, other, self)

    def __mul__(self, other: Operand) -> "Expression":
        return apply(Op.MULTIPLY, self, other)

    def __rmul__(self, other: Operand) -> "Expression":
        return apply(Op.MULTIPLY, other, self)

    def __truediv__(self, other: Operand) -> "Expression":
        return apply(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: Operand) -> "Expression":
        return apply(Op.DIVIDE, other, self)

    def __pow__(self, other: Operand) -> "Expression":
        return apply(Op.POWER, self, other)

    def __rpow__(self, other: Operand) -> "Expression":
        return apply(Op.POWER, other, self)

    def __neg__(self) -> "Expression":
        return apply(Op.NEGATIVE, self)

    def __abs__(self) -> "Expression":
        return apply(Op.ABS, self)

    def __lt__(self, other: Operand) -> "Expression":
        return apply(Op.LESS, self, other)

    def __le__(self, other: Operand) -> "Expression":
        return apply(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: Operand) -> "Expression":
        return apply(Op.LESS, other, self)

    def __ge__(self, other: Operand) -> "Expression":
        return apply(Op.LESS_EQUAL, other, self)


def node(operation: Op, arguments: tuple[Expression, ...], detail: Any, axes: Axes) -> Expression:
    """The one node with these parts; a constant, if all its arguments are."""
    if arguments and all(argument.is_constant for argument in arguments):
        refuse_huge(axes)
        run = kernel(operation, detail, [argument.axes for argument in arguments], axes)
        with np.errstate(all="ignore"):
            return constant(run(*(argument.detail for argument in arguments)), axes)
    key = (operation, tuple(map(id, arguments)), detail, axes)
    return _interned(key, Expression(operation, arguments, detail, axes))


def _interned(key: tuple[Any, ...], new: Expression) -> Expression:
    with _INTERNING:
        return _INTERNED.setdefault(key, new)


def constant(value: Any, axes: Sequence[Axis] = ()) -> Expression:
    """A number, or an array whose dimensions are the axes in the order given."""
    if not axes:
        number = np.float64(value)
        return _interned((number.hex(),), Expression(Op.CONSTANT, (), number, ()))
    layout = ordered(axes)
    array = np.ascontiguousarray(arrange(np.asarray(value, dtype=float), axes, layout)).view()
    array.flags.writeable = False
    return Expression(Op.CONSTANT, (), array, layout)


def symbol(name: str, axes: Iterable[Axis] = ()) -> Expression:
    return node(Op.SYMBOL, (), name, ordered(axes))


def lift(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else constant(value)


ZERO, ONE = constant(0.0), constant(1.0)


def apply(operation: Op, *operands: Operand) -> Expression:
    """An elementwise operation, simplified where that is exact or more accurate."""
    arguments = tuple(map(lift, operands))
    if operation in (Op.MULTIPLY, Op.SCALE) and ONE in arguments:  # spares a copy of the data
        return arguments[arguments[0] is ONE]
    if operation in _SHORTCUTS and not all(argument.is_constant for argument in arguments):
        shorter = _SHORTCUTS[operation](*arguments)
        if shorter is not None:
            return shorter
    return node(operation, arguments, None, ordered(*(argument.axes for argument in arguments)))


def _inside(x: Expression, operation: Op) -> Expression | None:
    return x.arguments[0] if x.operation == operation else None


def _add(a: Expression, b: Expression) -> Expression | None:
    if b.operation == Op.NEGATIVE:
        return a - b.arguments[0]
    return b if a.equals(0) else a if b.equals(0) else None


def _subtract(a: Expression, b: Expression) -> Expression | None:
    if a.equals(1) and b.operation in (Op.SIGMOID, Op.NDTR):
        return apply(b.operation, -b.arguments[0])
    if a.equals(1) and b.operation == Op.SUBTRACT and b.arguments[0].equals(1):
        return b.arguments[1]
    if a.equals(1) and b.operation == Op.EXP:
        return -apply(Op.EXPM1, b.arguments[0])
    if a.equals(1) and b.operation == Op.NEGATIVE and b.arguments[0].operation == Op.EXPM1:
        return apply(Op.EXP, b.arguments[0].arguments[0])
    return -b if a.equals(0) else a if b.equals(0) else None


def _multiply(a: Expression, b: Expression) -> Expression | None:
    for first, second in ((a, b), (b, a)):
        if first.equals(0):
            return ZERO
        if first.equals(1):
            return second
        if first.equals(-1):
            return -second
    return apply(Op.SQUARE, a) if a is b else None


def _divide(a: Expression, b: Expression) -> Expression | None:
    if a.equals(1) and b.operation == Op.ADD:  # 1/(1 + exp(-x)), spelled out
        for one, rest in (b.arguments, b.arguments[::-1]):
            if one.equals(1) and rest.operation == Op.EXP:
                return apply(Op.SIGMOID, -rest.arguments[0])
    if a.operation == Op.EXP and b.operation == Op.ADD and set(b.arguments) == {ONE, a}:
        return apply(Op.SIGMOID, a.arguments[0])
    return a if b.equals(1) or a.equals(0) else -a if b.equals(-1) else None


def _power(a: Expression, b: Expression) -> Expression | None:
    for exponent, operation in ((2, Op.SQUARE), (0.5, Op.SQRT)):
        if b.equals(exponent):
            return apply(operation, a)
    if a.operation == Op.EXP and not b.is_constant:  # stays finite where the base underflows
        return apply(Op.EXP, a.arguments[0] * b)
    if not b.is_constant and _is_scaled_exp(a):
        return apply(Op.EXP, _log_of_scaled(a) * b)
    whole = b.is_constant and bool(np.all(np.floor(b.detail) == b.detail))
    if not whole and (parts := _without_zeros(a)):
        at_zero = apply(Op.WHERE, b > 0, 0, apply(Op.WHERE, b < 0, np.inf, 1))
        return apply(Op.WHERE, parts[0], at_zero, parts[1] ** b)
    return ONE if b.equals(0) else a if b.equals(1) else 1 / a if b.equals(-1) else None


def _is_scaled_exp(x: Expression) -> bool:
    """Whether this is a product or a ratio of an exponential and positive data."""
    if x.operation not in (Op.MULTIPLY, Op.DIVIDE):
        return False
    data, other = sorted(x.arguments, key=lambda part: not part.is_constant)
    is_usable = other.operation == Op.EXP and data.is_constant
    return is_usable and bool(np.all((data.detail > 0) & (data.detail < np.inf)))


def _log_of_scaled(x: Expression) -> Expression:
    first, second = (apply(Op.LOG, part) for part in x.arguments)
    return first + second if x.operation == Op.MULTIPLY else first - second


def _sqrt(x: Expression) -> Expression | None:
    parts = _without_zeros(x)
    return parts and apply(Op.WHERE, parts[0], 0, apply(Op.SQRT, parts[1]))


def _without_zeros(x: Expression, depth: int = 3) -> tuple[Expression, Expression] | None:
    """Where the data make a product zero, and the product with ones in their place.

    A power has no finite slope at zero, but (dose/k)^b does not move with k at a dose of zero.
    """
    if x.is_constant:
        zeros = apply(Op.EQUAL, x, 0)
        return (zeros, x + zeros) if zeros.detail.any() else None
    for place in {Op.MULTIPLY: (0, 1), Op.DIVIDE: (0,)}.get(x.operation, ()) if depth else ():
        if parts := _without_zeros(x.arguments[place], depth - 1):
            others = (*x.arguments[:place], parts[1], *x.arguments[place + 1 :])
            return parts[0], apply(x.operation, *others)
    return None


def _log(x: Expression) -> Expression | None:
    if x.operation in (Op.SIGMOID, Op.NDTR):
        return apply(Op(f"log_{x.operation}"), x.arguments[0])
    if x.operation == Op.SQRT:
        return 0.5 * apply(Op.LOG, x.arguments[0])
    if x.operation == Op.SUBTRACT and x.arguments[0].equals(1):
        return apply(Op.LOG1P, -x.arguments[1])
    if x.operation == Op.MULTIPLY and Op.EXP in (part.operation for part in x.arguments):
        return apply(Op.LOG, x.arguments[0]) + apply(Op.LOG, x.arguments[1])
    return _inside(x, Op.EXP)


def _log1p(x: Expression) -> Expression | None:
    share = _inside(x, Op.NEGATIVE)
    if share is not None and share.operation in (Op.SIGMOID, Op.NDTR):
        return apply(Op(f"log_{share.operation}"), -share.arguments[0])
    if share is not None and share.operation == Op.EXP:
        return apply(Op.LOG_ONE_MINUS_EXP, share.arguments[0])
    return None


def _scale(weight: Expression, x: Expression) -> Expression | None:
    never_zero = weight.is_constant and bool(np.all(weight.detail != 0))
    finite = x.is_constant and bool(np.all(np.isfinite(x.detail)))
    return weight * x if never_zero or finite or weight.equals(0) else None


def _where(condition: Expression, a: Expression, b: Expression) -> Expression | None:
    if a is b or (condition.is_constant and np.all(condition.detail)):
        return a
    return b if condition.is_constant and not np.any(condition.detail) else None


_SHORTCUTS: dict[Op, Callable[..., Expression | None]] = {
    Op.ADD: _add,
    Op.SUBTRACT: _subtract,
    Op.MULTIPLY: _multiply,
    Op.DIVIDE: _divide,
    Op.POWER: _power,
    Op.NEGATIVE: lambda x: _inside(x, Op.NEGATIVE),
    Op.SQUARE: lambda x: _inside(x, Op.SQRT),
    Op.MINIMUM: lambda a, b: a if b.equals(np.inf) else b if a.equals(np.inf) else None,
    Op.MAXIMUM: lambda a, b: a if b.equals(-np.inf) else b if a.equals(-np.inf) else None,
    Op.SQRT: _sqrt,
    Op.LOG: _log,
    Op.LOG1P: _log1p,
    Op.SCALE: _scale,
    Op.WHERE: _where,
}


def postorder(
    roots: Iterable[Expression], stop: Callable[[Expression], bool] | None = None
) -> Iterator[Expression]:
    """Each node once, after its arguments; nothing below a node at which to `stop`."""
    seen: set[Expression] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        current, expanded = pending.pop()
        if expanded:
            yield current
        elif current not in seen:
            seen.add(current)
            pending.append((current, True))
            if stop is None or not stop(current):
                pending.extend((argument, False) for argument in reversed(current.arguments))


def symbols_in(*roots: Expression) -> list[Expression]:
    return [current for current in postorder(roots) if current.operation == Op.SYMBOL]


def dependents(roots: Iterable[Expression], on: Iterable[Expression]) -> set[Expression]:
    """The nodes under the roots whose value depends on any of the given nodes."""
    sources, reached = set(on), set()
    for current in postorder(roots):
        if current in sources or any(argument in reached for argument in current.arguments):
            reached.add(current)
    return reached
