# mypy: disable-error-code="misc"
"""What a lecture's formulas have and SymPy's lack: sums over the data, and matrices of any size.

SymPy does the arithmetic between these nodes. A vector or a matrix is a factor that does not
commute.
"""

from functools import reduce
from typing import Any

import sympy as sp

from genstory.algebra.axes import Axes, Axis
from genstory.algebra.expression import ONE, Expression

type Formula = Any  # a SymPy expression, which has no types


class NotDerivable(Exception):
    """The story has a part that no formula here stands for. The message names it."""


class Letter(sp.Dummy):
    """A name for numbers or for an unknown. SymPy orders letters as they were made."""

    spelling: str  # in the story's syntax
    source: Expression
    axes: Axes  # one subscript for each
    event: Axes  # of a vector or a matrix, which take no subscripts
    mark: str  # such as MLE, written below
    is_diagonal: bool  # a matrix, of which `source` is the diagonal


class Index(sp.Dummy):
    """A subscript that runs along an axis. A sum counts each place `weight` times."""

    spelling: str
    axis: Axis
    count: Letter
    weight: Expression


def letter(
    spelling: str,
    source: Expression,
    axes: Axes = (),
    event: Axes = (),
    *,
    mark: str = "",
    is_diagonal: bool = False,
    **assumptions: bool,
) -> Letter:
    made: Letter = Letter(**({"commutative": False} if event else {"real": True} | assumptions))
    made.spelling, made.source, made.axes, made.event = spelling, source, axes, event
    made.mark, made.is_diagonal = mark, is_diagonal
    return made


def index(spelling: str, axis: Axis, count: Letter, weight: Expression = ONE) -> Index:
    made: Index = Index(integer=True)
    made.spelling, made.axis, made.count, made.weight = spelling, axis, count, weight
    return made


class Node(sp.Function):
    def _sympystr(self, printer: Any) -> str:
        """SymPy's printer would take a class for its own of the same name."""
        return f"{type(self).__name__}({printer.stringify(self.args, ', ')})"


class Element(Node):
    """Element(letter, *subscripts). A subscript is an index, or a formula such as a label."""

    def _eval_is_real(self) -> Any:
        return self.args[0].is_real

    def _eval_is_extended_positive(self) -> Any:
        return self.args[0].is_positive

    def _eval_is_extended_nonnegative(self) -> Any:
        return self.args[0].is_nonnegative


def element(base: Letter, *subscripts: Formula) -> Formula:
    return Element(base, *subscripts) if subscripts else base


class Reduction(Node):
    """Reduction(body, *indexes)."""


class Total(Reduction):
    def _eval_is_real(self) -> Any:
        return self.args[0].is_commutative or None

    def _eval_is_extended_positive(self) -> Any:
        return self.args[0].is_positive or None


class Product(Reduction):
    pass


class Largest(Reduction):
    pass


class Indicator(Node):
    """Indicator(sign, left, right) is 1 where the comparison holds, and 0 elsewhere."""

    is_nonnegative = True


EQUAL, NOT_EQUAL, LESS, AT_MOST = sp.symbols("= ≠ < ≤")


class Sigmoid(Node):
    is_positive = True

    def fdiff(self, argindex: int = 1) -> Formula:
        return self * (1 - self)


class NormalDensity(Node):
    is_positive = True

    def fdiff(self, argindex: int = 1) -> Formula:
        return -self.args[0] * self


class NormalCdf(Node):
    is_positive = True

    def fdiff(self, argindex: int = 1) -> Formula:
        return NormalDensity(*self.args)


class Root(Node):
    """A square root that SymPy does not share out among the factors."""


class Factorial(Node):
    is_positive = True

    @classmethod
    def eval(cls, x: Formula) -> Formula:
        return sp.factorial(x) if x.is_Integer else None

    def fdiff(self, argindex: int = 1) -> Formula:
        return self * sp.polygamma(0, self.args[0] + 1)


class Choose(Node):
    is_positive = True

    def fdiff(self, argindex: int = 1) -> Formula:
        n, k = self.args
        rest = sp.polygamma(0, n - k + 1)
        top = sp.polygamma(0, n + 1) - rest if argindex == 1 else rest - sp.polygamma(0, k + 1)
        return self * top


class Transposed(Node):
    is_commutative = False


class Inverse(Node):
    is_commutative = False


class Determinant(Node):
    is_commutative = is_positive = True


class Trace(Node):
    is_commutative = True


class Quadratic(Node):
    """Quadratic(r, M) is rᵀ M r, and with M = 1 the squared length of r."""

    is_commutative = True


class Juxtaposed(Node):
    """A product whose factors are kept apart, such as prior × likelihood."""

    is_commutative = True


def split(x: Formula) -> tuple[Formula, list[Formula]]:
    """A product's scalar, and its vectors and matrices in order."""
    scalars, matrices = sp.sympify(x).args_cnc()
    return sp.Mul(*scalars), matrices


def is_symmetric(x: Formula) -> bool:
    """Square matrices here are covariances or weights."""
    base = x.args[0] if isinstance(x, Element) else x
    if isinstance(base, Letter):
        return base.is_diagonal or (
            len(base.event) == 2 and base.event[0].name == base.event[1].name
        )
    return isinstance(x, Inverse)


def transposed(x: Formula) -> Formula:
    scalar, matrices = split(x)
    flipped = (m if is_symmetric(m) else Transposed(m) for m in reversed(matrices))
    return reduce(sp.Mul, flipped, scalar)


def inverse(x: Formula) -> Formula:
    scalar, matrices = split(x)
    if len(matrices) == 1 and isinstance(matrices[0], Inverse):
        return matrices[0].args[0] / scalar
    return (Inverse(sp.Mul(*matrices)) if matrices else 1) / scalar


def determinant(x: Formula, size: Formula) -> Formula:
    scalar, matrices = split(x)
    if len(matrices) == 1 and isinstance(matrices[0], Inverse):
        return scalar**size / Determinant(matrices[0].args[0])
    return scalar**size * (Determinant(sp.Mul(*matrices)) if matrices else 1)


def quadratic(residual: Formula, matrix: Formula) -> Formula:
    scalar, matrices = split(matrix)
    return scalar * Quadratic(residual, sp.Mul(*matrices))


def free_indexes(x: Formula) -> set[Index]:
    if isinstance(x, Reduction):
        return free_indexes(x.args[0]) - set(x.args[1:])
    if isinstance(x, Index):
        return {x}
    return set().union(*map(free_indexes, x.args))
