"""The families of a vector or a matrix."""

from math import nan

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axis
from genstory.algebra.expression import ZERO, Expression, lift
from genstory.algebra.operations import gammaln, log
from genstory.library.families import samplers
from genstory.library.families.continuous import NU
from genstory.library.families.discrete import PROBABILITIES, SCORES, TRIALS
from genstory.library.families.family import (
    COUNT,
    COVARIANCE,
    POSITIVE,
    REAL,
    SIMPLEX,
    Argument,
    Domain,
    Family,
    Form,
    PyMCTwin,
    log_of,
    pair_of,
)
from genstory.library.families.formulas import (
    LOG_PI,
    LOG_ROOT_TWO_PI,
    LOG_TWO,
    log_beta,
    log_rising_excess,
    times_log,
)

_MEAN = Argument("mu", REAL, ("mean", "loc"), "location", rank=1)
_DEGREES = Argument("nu", Domain("real", lambda axis, **_: lift(axis.size - 1), open=True), ("df",))


def log_determinant(matrix: Expression, axis: Axis) -> Expression:
    factor = op.cholesky(matrix, pair_of(axis))
    return 2 * op.total(log(op.diagonal(factor, pair_of(axis))), (axis,))


def _whitener(matrix: Expression, axis: Axis) -> Expression:
    return op.inverse(op.cholesky(matrix, pair_of(axis)), pair_of(axis))


def _distance(offset: Expression, matrix: Expression, axis: Axis) -> Expression:
    white = op.times_vector(_whitener(matrix, axis), offset, pair_of(axis))
    return op.total(op.square(white), (axis,))


def _trace_of_ratio(top: Expression, bottom: Expression, axis: Axis) -> Expression:
    pair = pair_of(axis)
    ratio = op.matrix_product(_whitener(bottom, axis), op.cholesky(top, pair), pair)
    return op.total(op.square(ratio), pair)


def _normal(x: Expression, mu: Expression, cov: Expression, axis: Axis) -> Expression:
    front = 0.5 * log_determinant(cov, axis) + axis.size * LOG_ROOT_TWO_PI
    return -0.5 * _distance(x - mu, cov, axis) - front


def _student(
    x: Expression, nu: Expression, mu: Expression, scale: Expression, axis: Axis
) -> Expression:
    front = log_rising_excess(nu / 2, axis.size / 2) - axis.size * LOG_ROOT_TWO_PI
    tail = (nu + axis.size) / 2 * op.log1p(_distance(x - mu, scale, axis) / nu)
    return front - 0.5 * log_determinant(scale, axis) - tail


def _wishart_front(nu: Expression, axis: Axis) -> Expression:
    size = axis.size
    gammas = op.total(gammaln((nu - op.positions(axis)) / 2), (axis,))
    return nu * (size / 2 * LOG_TWO) + size * (size - 1) / 4 * LOG_PI + gammas


def _wishart(x: Expression, nu: Expression, V: Expression, axis: Axis) -> Expression:
    powers = (nu - axis.size - 1) * log_determinant(x, axis) - nu * log_determinant(V, axis)
    return 0.5 * (powers - _trace_of_ratio(x, V, axis)) - _wishart_front(nu, axis)


def _inverse_wishart(x: Expression, nu: Expression, Psi: Expression, axis: Axis) -> Expression:
    powers = nu * log_determinant(Psi, axis) - (nu + axis.size + 1) * log_determinant(x, axis)
    return 0.5 * (powers - _trace_of_ratio(Psi, x, axis)) - _wishart_front(nu, axis)


def _lkj(x: Expression, eta: Expression, axis: Axis) -> Expression:
    """The density of the entries above the diagonal."""
    volume = ZERO
    for rest in range(1, axis.size):
        shape = eta + (rest - 1) / 2
        volume = volume + rest * ((2 * shape - 1) * LOG_TWO + log_beta(shape, shape))
    return op.scale(eta - 1, log_determinant(x, axis)) - volume


def _dirichlet(x: Expression, a: Expression, axis: Axis) -> Expression:
    return op.total(times_log(a - 1, x) - gammaln(a), (axis,)) + gammaln(op.total(a, (axis,)))


def _multinomial(x: Expression, n: Expression, p: Expression, axis: Axis) -> Expression:
    cells = op.total(op.scale(x, log_of(p, axis)) - gammaln(x + 1), (axis,))
    return cells + gammaln(n + 1) + op.barrier(op.equal(op.total(x, (axis,)), n))


def _matrix(name: str, *aliases: str) -> Argument:
    return Argument(name, COVARIANCE, aliases, rank=2)


def _matrix_forms(name: str) -> tuple[Form, ...]:
    return (
        Form(
            (_matrix("precision", "tau", "prec"),),
            (name,),
            lambda precision, axis, **_: {name: op.inverse(precision, pair_of(axis))},
        ),
    )


MV_NORMAL = Family(
    "MvNormal",
    (_MEAN, _matrix("cov", "Sigma", "covariance", "var")),
    REAL,
    _normal,
    lambda stats, mu, cov: stats.multivariate_normal(mu, cov),
    aliases=("MultivariateNormal", "MVN", "MultiNormal", "MvGaussian"),
    forms=_matrix_forms("cov"),
    rank=1,
    guess=lambda values, width: {"mu": values},
    sample=samplers.normal,
    mean=lambda mu, **_: mu,
    is_gaussian=True,
    regular_as="likelihood",
)
MIXTURE = Family(
    "Mixture",
    (Argument("w", SIMPLEX, ("weights", "p"), rank=1),),
    REAL,
    lambda x, **_: ZERO,
    one_peak=False,
    pymc=PyMCTwin(tails=None),
)

MV_STUDENT_T = Family(
    "MvStudentT",
    (NU, _MEAN, _matrix("scale", "Sigma", "cov")),
    REAL,
    _student,
    lambda stats, nu, mu, scale: stats.multivariate_t(mu, scale, df=nu),
    aliases=("MultivariateStudentT", "MultivariateT", "MVT"),
    forms=_matrix_forms("scale"),
    rank=1,
    guess=lambda values, width: {"nu": 5.0, "mu": values},
    sample=samplers.student,
    mean=lambda mu, **_: mu,
    one_peak=False,
)
DIRICHLET = Family(
    "Dirichlet",
    (Argument("a", POSITIVE, ("alpha", "concentration"), rank=1),),
    SIMPLEX,
    _dirichlet,
    lambda stats, a: stats.dirichlet(a),
    aliases=("Dir",),
    sample=samplers.dirichlet,
    rank=1,
    mean=lambda a, axis: a / op.total(a, (axis,)),
    regular_as="likelihood",
)
MULTINOMIAL = Family(
    "Multinomial",
    (TRIALS, PROBABILITIES),
    COUNT,
    _multinomial,
    lambda stats, n, p: stats.multinomial(int(n), np.asarray(p)),
    aliases=("Mult", "Multinom"),
    forms=(SCORES,),
    sample=samplers.multinomial,
    rank=1,
    mean=lambda n, p, **_: n * p,
    regular_as="likelihood",
)
WISHART = Family(
    "Wishart",
    (_DEGREES, _matrix("V", "scale")),
    COVARIANCE,
    _wishart,
    lambda stats, nu, V: stats.wishart(float(nu), V),
    sample=samplers.wishart,
    rank=2,
    mean=lambda nu, V, **_: nu * V,
    pymc=PyMCTwin(whole=("nu",)),
)
# PyMC has no InverseWishart, and its LKJCorr is the density of a Cholesky factor.
INVERSE_WISHART = Family(
    "InverseWishart",
    (_DEGREES, _matrix("Psi", "scale")),
    COVARIANCE,
    _inverse_wishart,
    lambda stats, nu, Psi: stats.invwishart(float(nu), Psi),
    aliases=("InvWishart", "IW"),
    sample=samplers.inverse_wishart,
    rank=2,
    mean=lambda nu, Psi, axis: op.where(nu > axis.size + 1, Psi / (nu - axis.size - 1), nan),
    pymc=None,
)
LKJ = Family(
    "LKJ",
    (Argument("eta", POSITIVE),),
    Domain("correlation"),
    _lkj,
    aliases=("LKJCorr",),
    sample=samplers.lkj,
    rank=2,
    mean=lambda eta, axis: op.identity(axis, axis.twin()),
    pymc=None,
)
