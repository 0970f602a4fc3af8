"""The kernels of a Gaussian process, as `pm.gp.cov` defines them, and their sums and products."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import lgamma, log, pi

from genstory.algebra import operations as op
from genstory.algebra.expression import ONE, ZERO, Expression, constant
from genstory.algebra.operation import Op
from genstory.library.families.family import POSITIVE, Argument
from genstory.library.families.registry import family_key

type Points = Sequence[Expression]  # one expression for each input

LENGTH = Argument("rho", POSITIVE, ("ls", "lengthscale", "length_scale", "ell"), "scale")
PERIOD = Argument("period", POSITIVE)


@dataclass(frozen=True)
class KernelForm:
    """`covariance` takes two sets of points, and then each argument with an element an input.

    `log_spectrum` is the log spectral density at a length scale of 1, from the squared frequency
    and the number of inputs.
    """

    name: str
    arguments: tuple[Argument, ...]
    covariance: Callable[..., Expression]
    log_spectrum: Callable[[Expression, int], Expression] | None = None
    aliases: tuple[str, ...] = ()


def _squared_distance(x: Points, y: Points, rho: Points) -> Expression:
    parts = zip(x, y, rho, strict=True)
    return op.add_all(op.square(a - b) * (1 / op.square(length)) for a, b, length in parts)


def _coincide(x: Points, y: Points) -> Expression:
    return reduce(Expression.__mul__, map(op.equal, x, y))


def _distance(x: Points, y: Points, rho: Points) -> Expression:
    if len(set(rho)) == 1:
        return op.sqrt(_squared_distance(x, y, [ONE] * len(x))) / rho[0]
    same = _coincide(x, y)  # a root has no slope at zero
    return (1 - same) * op.sqrt(_squared_distance(x, y, rho) + same)


def _matern(name: str, nu: float, factor: Callable[..., Expression], *aliases: str) -> KernelForm:
    def covariance(x: Points, y: Points, rho: Points) -> Expression:
        r = _distance(x, y, [length / (2 * nu) ** 0.5 for length in rho])
        return factor(r) * op.exp(-r)

    def log_spectrum(square: Expression, inputs: int) -> Expression:
        power = nu + inputs / 2
        front = inputs / 2 * log(4 * pi) + lgamma(power) - lgamma(nu) + nu * log(2 * nu)
        return front - power * op.log(2 * nu + square)

    return KernelForm(name, (LENGTH,), covariance, log_spectrum, aliases)


def _periodic(x: Points, y: Points, period: Points, rho: Points) -> Expression:
    sines = [Op.SIN(pi * (a - b) / p) for a, b, p in zip(x, y, period, strict=True)]
    return op.exp(-0.5 * _squared_distance(sines, [ZERO] * len(x), rho))


RBF = KernelForm(
    "RBF",
    (LENGTH,),
    lambda x, y, rho: op.exp(_squared_distance(x, y, [2**0.5 * r for r in rho]) * -1),
    lambda square, inputs: inputs / 2 * log(2 * pi) - 0.5 * square,
    ("ExpQuad", "SquaredExponential", "SE"),
)
PERIODIC = KernelForm("Periodic", (PERIOD, LENGTH), _periodic)
LINEAR = KernelForm("Linear", (), lambda x, y: op.add_all(map(Expression.__mul__, x, y)))
KERNELS = (
    RBF,
    _matern("Matern12", 0.5, lambda r: ONE, "Matérn12"),
    _matern("Matern32", 1.5, lambda r: 1 + r, "Matérn32"),
    _matern("Matern52", 2.5, lambda r: 1 + r + op.square(r) / 3, "Matérn52"),
    PERIODIC,
    LINEAR,
    KernelForm("White", (), _coincide, aliases=("WhiteNoise",)),
)
_BY_NAME = {family_key(name): form for form in KERNELS for name in (form.name, *form.aliases)}


def find_kernel(name: str) -> KernelForm | None:
    """The kernel of that name, in any case.

    >>> find_kernel("ExpQuad").name
    'RBF'
    """
    return _BY_NAME.get(family_key(name))


@dataclass(frozen=True, eq=False)
class BaseKernel:
    """A kernel by name, with expressions for its arguments."""

    name: str
    arguments: tuple[tuple[Expression, ...], ...] = ()

    @property
    def form(self) -> KernelForm:
        return _BY_NAME[family_key(self.name)]

    def given(self, argument: Argument) -> tuple[Expression, ...]:
        """One element for each input; none, if the kernel has no such argument."""
        return dict(zip(self.form.arguments, self.arguments, strict=True)).get(argument, ())


@dataclass(frozen=True, eq=False)
class Term:
    """A variance times a product of base kernels. With none, it is a constant level."""

    variance: Expression = ONE
    factors: tuple[BaseKernel, ...] = ()

    def covariance(self, x: Points, y: Points) -> Expression:
        parts = (factor.form.covariance(x, y, *factor.arguments) for factor in self.factors)
        return self.variance * reduce(Expression.__mul__, parts, ONE)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A sum of terms.

    >>> rbf = Kernel((Term(constant(4), (BaseKernel("RBF", ((constant(2),),)),)),))
    >>> round(float((rbf + rbf).covariance([constant(0)], [constant(2)]).detail), 4)
    4.8522
    """

    terms: tuple[Term, ...]

    def __add__(self, other: "Kernel") -> "Kernel":
        return Kernel((*self.terms, *other.terms))

    def __mul__(self, other: "Kernel") -> "Kernel":
        pairs = ((a, b) for a in self.terms for b in other.terms)
        return Kernel(tuple(Term(a.variance * b.variance, a.factors + b.factors) for a, b in pairs))

    def covariance(self, x: Points, y: Points) -> Expression:
        return op.add_all(term.covariance(x, y) for term in self.terms)

    @property
    def factors(self) -> Iterator[BaseKernel]:
        return (factor for term in self.terms for factor in term.factors)

    def map(self, change: Callable[[Expression], Expression]) -> "Kernel":
        def changed(factor: BaseKernel) -> BaseKernel:
            return BaseKernel(factor.name, tuple(tuple(map(change, x)) for x in factor.arguments))

        terms = (Term(change(t.variance), tuple(map(changed, t.factors))) for t in self.terms)
        return Kernel(tuple(terms))


def scaled(variance: Expression | float) -> Kernel:
    """The constant kernel."""
    return Kernel((Term(variance if isinstance(variance, Expression) else constant(variance)),))
