"""The functions that a story can call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import inf, log
from typing import Any, Literal

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, size_of, without
from genstory.algebra.expression import Expression, constant
from genstory.algebra.operation import ELEMENTWISE, Op, logit
from genstory.library.curves.bases import FIXED_BASES, Basis
from genstory.library.families.discrete import softmax
from genstory.library.families.family import TINY, Distribution, Family
from genstory.library.families.registry import FAMILIES
from genstory.names import canonical
from genstory.results import Portable


@dataclass(frozen=True)
class Function(Portable):
    """A function of elements, of a whole vector, or of a column over the rows.

    `build` takes the arguments; that of a vector or rows function takes the axes after them.
    """

    name: str
    build: Callable[..., Expression]
    kind: Literal["element", "vector", "rows", "basis"] = "element"
    arity: int | None = 1
    aliases: tuple[str, ...] = ()
    inverse: str | None = None  # in story syntax, of `x`, if it is not one of these functions
    given: Callable[..., Any] | None = None  # a user's, as it was passed


def _mean(x: Expression, rows: Axes, counts: Expression) -> Expression:
    return op.total(op.scale(counts, x), rows) / op.total(counts, rows)


def _sd(
    x: Expression, rows: Axes, counts: Expression, present: Expression | None = None
) -> Expression:
    """`present` is how many rows each entry stands for, if not one."""
    variance = _mean(op.square(x - _mean(x, rows, counts)), rows, counts)
    # Shares that sum to 1 are no count, so n is at least the number of rows.
    n = op.maximum(
        op.total(counts, rows), op.total(counts > 0 if present is None else present, rows)
    )
    return op.sqrt(variance * n / (n - 1))


def _crossprod(x: Expression, rows: Axes, counts: Expression) -> Expression:
    twins = {axis: axis.twin(axis.copy + 1) for axis in without(x.axes, rows)}
    return op.contract(op.scale(counts, x), op.rename(x, twins), rows)


def _diag(x: Expression, axes: Axes) -> Expression:
    """The matrix with a vector on its diagonal, or the diagonal of a matrix."""
    return op.diagonal(x, axes) if axes[1:] else x * op.identity(axes[0], axes[0].twin())


def _product(x: Expression, axes: Axes) -> Expression:
    for axis in axes:
        x = reduce(Expression.__mul__, (op.take(x, {axis: k}) for k in range(axis.size)))
    return x


def _cdf(family: Family) -> Function:
    """`Weibull_cdf(x, shape, scale)`, with the arguments in the family's order."""

    def build(x: Expression, *arguments: Expression) -> Expression:
        given = {a.name: value for a, value in zip(family.arguments, arguments, strict=True)}
        finite = {constant(end * inf): constant(end / TINY) for end in (-1, 1)}
        return op.exp(op.substitute(Distribution(family, given).log_cdf(x), finite))

    return Function(f"{family.name}_cdf", build, arity=1 + len(family.arguments))


def _of(operation: Op, *aliases: str, name: str = "", inverse: str | None = None) -> Function:
    return Function(name or str(operation), operation, aliases=aliases, inverse=inverse)


FUNCTIONS = (
    _of(Op.EXP),
    _of(Op.LOG, "ln"),
    _of(Op.LOG1P),
    _of(Op.EXPM1),
    _of(Op.SQRT, inverse="x^2"),
    _of(Op.ABS),
    _of(Op.SIN),
    _of(Op.COS),
    _of(Op.TAN),
    _of(Op.ARCTAN, "atan"),
    _of(Op.TANH, inverse="logit((x + 1)/2)/2"),
    _of(Op.SIGMOID, "sigma", "logistic", "invlogit", "inv_logit", "ilogit", "expit"),
    Function("log2", lambda x: op.log(x) / log(2), inverse="2^x"),
    Function("log10", lambda x: op.log(x) / log(10), inverse="10^x"),
    Function("logit", logit, inverse="sigmoid(x)"),
    Function("softplus", lambda x: -op.log_sigmoid(-x), inverse="log(expm1(x))"),
    _of(Op.GAMMALN, "gammaln", name="lgamma"),
    _of(Op.NDTR, name="Phi"),
    _of(Op.NDTRI, name="probit"),
    _of(Op.ERFINV, inverse="2*Phi(sqrt(2)*x) - 1"),
    Function("where", op.where, arity=3),
    Function("min", lambda *xs: reduce(op.minimum, xs), arity=None),
    Function("max", lambda *xs: reduce(op.maximum, xs), arity=None),
    Function("sum", op.total, "vector"),
    Function("prod", _product, "vector"),
    Function("cumsum", op.cumulative),
    Function("softmax", lambda x, axes: softmax(x, axes[-1]), "vector"),
    Function("diag", _diag, "vector"),
    Function("mean", _mean, "rows"),
    Function("sd", _sd, "rows", aliases=("std",)),
    Function("center", _mean, "rows", aliases=("centre",)),
    Function("standardize", _sd, "rows", aliases=("standardise",)),
    Function("crossprod", _crossprod, "rows"),
    *(Function(name, Basis.at, "basis", arity=2) for name in FIXED_BASES),
)
# What min, max and mean do with one argument that is a vector, and with one that is a column.
OF_A_VECTOR: dict[str, Callable[[Expression, Axes], Expression]] = {
    "min": lambda x, axes: -op.largest(-x, axes),
    "max": op.largest,
    "mean": lambda x, axes: op.total(x, axes) / size_of(axes),
}
OF_A_COLUMN: dict[str, Callable[..., Expression]] = {
    "min": lambda x, rows, counts: -op.largest(op.barrier(counts > 0) - x, rows),
    "max": lambda x, rows, counts: op.largest(op.barrier(counts > 0) + x, rows),
    "mean": _mean,
    "sd": _sd,
    "crossprod": _crossprod,
}
EXTREMES = ("min", "max")  # of a column of vectors, these are each row's own

_BY_NAME = {name: f for f in FUNCTIONS for name in (f.name, *f.aliases)}
_BY_NAME |= {f.name: f for f in (_cdf(family) for family in FAMILIES if family.log_cdf)}
REDUCTIONS = ("sum", "prod")  # these take up a free index


def find_function(name: str) -> Function | None:
    return _BY_NAME.get(canonical(name))


def inverse_of(function: Function) -> str | None:
    """The function's inverse in story syntax, of `x`.

    >>> inverse_of(find_function("Phi")), inverse_of(find_function("log2"))
    ('probit(x)', '2^x')
    """
    rules = ELEMENTWISE[function.build].inverse if isinstance(function.build, Op) else ()
    named = (f"{other.name}(x)" for other in FUNCTIONS if other.build in rules)
    return next(named, function.inverse)
