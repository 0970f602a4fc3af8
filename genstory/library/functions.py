"""The functions that a story can call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from math import log
from typing import Literal

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, size_of
from genstory.algebra.expression import Expression, apply
from genstory.library.families.discrete import softmax
from genstory.names import canonical


@dataclass(frozen=True)
class Function:
    """A function of elements, of a whole vector, or of a column over the rows.

    `build` takes the arguments; that of a vector or rows function takes the axes after them.
    """

    name: str
    build: Callable[..., Expression]
    kind: Literal["element", "vector", "rows"] = "element"
    arity: int | None = 1
    aliases: tuple[str, ...] = ()
    inverse: str | None = None  # in story syntax, of `x`


def _mean(x: Expression, rows: Axes, present: Expression) -> Expression:
    return op.total(op.scale(present, x), rows) / op.total(present, rows)


def _sd(x: Expression, rows: Axes, present: Expression) -> Expression:
    squares = op.total(op.scale(present, op.square(x - _mean(x, rows, present))), rows)
    return op.sqrt(squares / (op.total(present, rows) - 1))


def _plain(name: str, inverse: str | None = None, *aliases: str) -> Function:
    return Function(name, partial(apply, name), aliases=aliases, inverse=inverse)


FUNCTIONS = (
    _plain("exp", "log(x)"),
    _plain("log", "exp(x)", "ln"),
    _plain("log1p", "expm1(x)"),
    _plain("expm1", "log1p(x)"),
    _plain("sqrt", "x^2"),
    _plain("abs"),
    _plain("sin"),
    _plain("cos"),
    _plain("tan"),
    _plain("arctan", "tan(x)", "atan"),
    _plain("tanh", "logit((x + 1)/2)/2"),
    _plain("sigmoid", "logit(x)", "sigma", "logistic", "invlogit", "inv_logit", "ilogit", "expit"),
    Function("log2", lambda x: op.log(x) / log(2), inverse="2^x"),
    Function("log10", lambda x: op.log(x) / log(10), inverse="10^x"),
    Function("logit", lambda x: op.log(x) - op.log(1 - x), inverse="sigmoid(x)"),
    Function("softplus", lambda x: -op.log_sigmoid(-x), inverse="log(expm1(x))"),
    Function("Phi", partial(apply, "ndtr"), inverse="probit(x)"),
    Function("probit", partial(apply, "ndtri"), inverse="Phi(x)"),
    Function("where", op.where, arity=3),
    Function("min", lambda *xs: reduce(op.minimum, xs), arity=None),
    Function("max", lambda *xs: reduce(op.maximum, xs), arity=None),
    Function("sum", op.total, "vector"),
    Function("softmax", lambda x, axes: softmax(x, axes[-1]), "vector"),
    Function("diag", lambda x, axes: x * op.identity(axes[0], axes[0].twin()), "vector"),
    Function("mean", _mean, "rows"),
    Function("sd", _sd, "rows", aliases=("std",)),
    Function("center", _mean, "rows", aliases=("centre",)),
    Function("standardize", _sd, "rows", aliases=("standardise",)),
)
# What min, max and mean do with one argument that is a vector, and with one that is a column.
OF_A_VECTOR: dict[str, Callable[[Expression, Axes], Expression]] = {
    "min": lambda x, axes: -op.largest(-x, axes),
    "max": op.largest,
    "mean": lambda x, axes: op.total(x, axes) / size_of(axes),
}
OF_A_COLUMN: dict[str, Callable[[Expression, Axes, Expression], Expression]] = {
    "min": lambda x, rows, present: -op.largest(op.barrier(present) - x, rows),
    "max": lambda x, rows, present: op.largest(op.barrier(present) + x, rows),
    "mean": _mean,
    "sd": _sd,
}

_BY_NAME = {name: f for f in FUNCTIONS for name in (f.name, *f.aliases)}


def find_function(name: str) -> Function | None:
    return _BY_NAME.get(canonical(name))
