"""The continuous families of one number."""

from collections.abc import Callable
from math import inf, pi
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.expression import ZERO, Expression, Operand, apply
from genstory.algebra.operation import Op
from genstory.algebra.operations import exp, gammaln, log, log_ndtr, log_one_minus_exp, sqrt
from genstory.library.families import formulas
from genstory.library.families.family import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    TINY,
    UNIT,
    Argument,
    Domain,
    Family,
    Form,
    Penalty,
    PyMCTwin,
)
from genstory.library.families.formulas import (
    LOG_TWO,
    student,
    student_below,
    student_outside,
    times_log,
)

MU = Argument("mu", REAL, ("mean", "loc", "location"), "location")
SIGMA = Argument("sigma", POSITIVE, ("sd", "std", "scale"), "scale")
NU = Argument("nu", POSITIVE, ("df",))
_SHAPE = Argument("alpha", POSITIVE, ("shape",))
_VARIANCE = Argument("var", POSITIVE, ("variance",))
_PRECISION = Argument("precision", POSITIVE, ("tau", "prec"))
_SPREADS = (
    Form((_VARIANCE,), ("sigma",), lambda var, **_: {"sigma": sqrt(var)}),
    Form((_PRECISION,), ("sigma",), lambda precision, **_: {"sigma": sqrt(1 / precision)}),
)
_T_SPREADS = (
    Form((Argument("lam", POSITIVE),), ("sigma",), lambda lam, **_: {"sigma": sqrt(1 / lam)}),
)
_MOMENTS = (Argument("mu", POSITIVE, ("mean",)), Argument("sigma", POSITIVE, ("sd",), "scale"))


def _scale(name: str, *aliases: str) -> Argument:
    return Argument(name, POSITIVE, ("scale", *aliases), "scale")


def _location_scale(
    name: str,
    arguments: tuple[Argument, Argument],
    scipy_name: str,
    density: Callable[[Expression], Expression],
    below: Callable[[Expression], Expression],
    above: Callable[[Expression], Expression] | None = None,
    **properties: Any,
) -> Family:
    """A family from its standard form, which is symmetric unless `above` is given."""
    place, spread = (argument.name for argument in arguments)

    def standard(x: Expression, given: dict[str, Expression]) -> Expression:
        return (x - given[place]) / given[spread]

    return Family(
        name,
        arguments,
        REAL,
        lambda x, **given: density(standard(x, given)) - log(given[spread]),
        lambda stats, **given: getattr(stats, scipy_name)(given[place], given[spread]),
        lambda x, **given: below(standard(x, given)),
        lambda x, **given: above(standard(x, given)) if above else below(-standard(x, given)),
        guess=lambda values, width: {place: values, spread: width},
        **properties,
    )


def _gamma(x: Expression, alpha: Expression, beta: Operand) -> Expression:
    return alpha * log(beta) - gammaln(alpha) + times_log(alpha - 1, x) - beta * x


def _typical(values: Any) -> Any:
    """Positive values pulled a little towards their mean, so that each has a log."""
    return 0.9 * values + 0.1 * max(float(np.mean(values)), TINY)


def _gamma_shape(values: Any) -> float:
    return float(np.clip(np.mean(values) ** 2 / max(np.var(values), TINY), 0.1, 1e4))


def _beta_moments(mu: Expression, sigma: Expression) -> dict[str, Expression]:
    count = mu * (1 - mu) / sigma**2 - 1
    return {"alpha": mu * count, "beta": (1 - mu) * count}


def _beta_from_moments(mean: Any, sd: Any) -> dict[str, Any]:
    count = np.maximum(mean * (1 - mean) / sd**2 - 1, 0.5)
    return {"alpha": mean * count, "beta": (1 - mean) * count}


NORMAL = Family(
    "Normal",
    (MU, SIGMA),
    REAL,
    formulas.normal,
    lambda stats, mu, sigma: stats.norm(mu, sigma),
    lambda x, mu, sigma: log_ndtr((x - mu) / sigma),
    lambda x, mu, sigma: log_ndtr((mu - x) / sigma),
    aliases=("Gaussian", "Gauss", "Norm", "N"),
    forms=_SPREADS,
    guess=lambda values, width: {"mu": values, "sigma": width},
    mean=lambda mu, **_: mu,
    is_gaussian=True,
    regular_as="likelihood",
    penalty=Penalty("ridge", "sum({}^2)", lambda scale: 0.5 / scale**2),
    pymc=PyMCTwin(tails="both", truncated="TruncatedNormal"),
)
FLAT = Family("Flat", (), REAL, lambda x: ZERO, proper=False, regular_as="prior")
POINT = Family(
    "Point",
    (Argument("a", REAL, ("c", "at")),),
    Domain("real", "a", "a"),
    lambda x, a: ZERO,
    lambda stats, a: stats.bernoulli(0.0, loc=a),
    lambda x, a: ZERO,
    lambda x, a: ZERO,
    aliases=("DiracDelta", "Delta", "PointMass"),
    sample=lambda rng, a: a,
    mean=lambda a, **_: a,
    is_point_mass=True,
    pymc=PyMCTwin("DiracDelta", {"a": "c"}, tails=None, whole=("a",)),
)

HALF_FLAT = Family("HalfFlat", (), NON_NEGATIVE, lambda x: ZERO, proper=False, regular_as="prior")
HALF_NORMAL = Family(
    "HalfNormal",
    (SIGMA,),
    NON_NEGATIVE,
    lambda x, sigma: formulas.normal(x, 0, sigma) + LOG_TWO,
    lambda stats, sigma: stats.halfnorm(scale=sigma),
    lambda x, sigma: apply(Op.LOG_GAMMA_BELOW, 0.5, 0.5 * (x / sigma) ** 2),
    lambda x, sigma: log_ndtr(-x / sigma) + LOG_TWO,
    aliases=("HalfGaussian",),
    forms=_SPREADS,
    guess=lambda values, width: {"sigma": _typical(values)},
    regular_as="likelihood",
)
LOG_NORMAL = Family(
    "LogNormal",
    (
        Argument("mu", REAL, ("meanlog",), "location"),
        Argument("sigma", POSITIVE, ("sd", "sdlog"), "scale"),
    ),
    POSITIVE,
    lambda x, mu, sigma: formulas.normal(log(x), mu, sigma) - log(x),
    lambda stats, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    lambda x, mu, sigma: log_ndtr((log(x) - mu) / sigma),
    lambda x, mu, sigma: log_ndtr((mu - log(x)) / sigma),
    forms=_SPREADS,
    guess=lambda values, width: {"mu": np.log(values), "sigma": np.std(np.log(values)) or 1.0},
    from_moments=lambda mean, sd: {"mu": np.log(mean), "sigma": sd / mean},
    regular_as="likelihood",
    pymc=PyMCTwin(tails="both"),
)
STUDENT_T = Family(
    "StudentT",
    (NU, MU, SIGMA),
    REAL,
    student,
    lambda stats, nu, mu, sigma: stats.t(nu, mu, sigma),
    lambda x, nu, mu, sigma: student_below((x - mu) / sigma, nu),
    lambda x, nu, mu, sigma: student_below((mu - x) / sigma, nu),
    aliases=("T", "Student"),
    forms=_T_SPREADS,
    guess=lambda values, width: {"nu": 5.0, "mu": values, "sigma": width},
    mean=lambda mu, **_: mu,
    one_peak=False,
)
HALF_STUDENT_T = Family(
    "HalfStudentT",
    (NU, SIGMA),
    NON_NEGATIVE,
    lambda x, nu, sigma: student(x, nu, 0, sigma) + LOG_TWO,
    lambda stats, nu, sigma: _half_student(stats)(nu, scale=sigma),
    lambda x, nu, sigma: log_one_minus_exp(student_outside(x / sigma, nu)),
    lambda x, nu, sigma: student_outside(x / sigma, nu),
    aliases=("HalfT",),
    forms=_T_SPREADS,
    guess=lambda values, width: {"nu": 5.0, "sigma": _typical(values)},
    regular_as="prior",
    pymc=PyMCTwin(tails=None),
)
CAUCHY = _location_scale(
    "Cauchy",
    (Argument("alpha", REAL, ("mu", "loc", "location"), "location"), _scale("beta", "sigma")),
    "cauchy",
    lambda z: -op.log1p(z * z) - formulas.LOG_PI,
    lambda z: student_below(z, 1.0),
    mean=lambda alpha, **_: alpha,
    one_peak=False,
)
HALF_CAUCHY = Family(
    "HalfCauchy",
    (_scale("beta", "sigma"),),
    NON_NEGATIVE,
    lambda x, beta: -op.log1p((x / beta) ** 2) - log(beta * (pi / 2)),
    lambda stats, beta: stats.halfcauchy(scale=beta),
    lambda x, beta: log(apply(Op.ARCTAN, x / beta) / (pi / 2)),
    lambda x, beta: log(apply(Op.ARCTAN, beta / x) / (pi / 2)),
    guess=lambda values, width: {"beta": np.median(values) or 1.0},
    regular_as="prior",
)
LAPLACE = _location_scale(
    "Laplace",
    (MU, _scale("b")),
    "laplace",
    lambda z: -abs(z) - LOG_TWO,
    formulas.laplace_below,
    aliases=("DoubleExponential",),
    mean=lambda mu, **_: mu,
    has_cusp=True,
    penalty=Penalty("lasso", "sum(abs({}))", lambda scale: 1 / scale),
)
LOGISTIC = _location_scale(
    "Logistic",
    (MU, _scale("s")),
    "logistic",
    lambda z: 2 * op.log_sigmoid(z) - z,
    op.log_sigmoid,
    mean=lambda mu, **_: mu,
    regular_as="likelihood",
)
GUMBEL = _location_scale(
    "Gumbel",
    (Argument("mu", REAL, ("loc", "location"), "location"), _scale("beta")),
    "gumbel_r",
    lambda z: -z - exp(-z),
    lambda z: -exp(-z),
    lambda z: op.where(z > 40, -z, log_one_minus_exp(-exp(-op.minimum(z, 40)))),
    regular_as="likelihood",
)
SKEW_NORMAL = Family(
    "SkewNormal",
    (Argument("mu", REAL, ("loc",), "location"), SIGMA, Argument("alpha", REAL, ("shape",))),
    REAL,
    lambda x, mu, sigma, alpha: (
        formulas.normal(x, mu, sigma) + LOG_TWO + log_ndtr(alpha * (x - mu) / sigma)
    ),
    lambda stats, mu, sigma, alpha: stats.skewnorm(alpha, mu, sigma),
    lambda x, mu, sigma, alpha: apply(Op.LOG_SKEW_NORMAL_BELOW, (x - mu) / sigma, alpha),
    lambda x, mu, sigma, alpha: apply(Op.LOG_SKEW_NORMAL_BELOW, (mu - x) / sigma, -alpha),
    guess=lambda values, width: {
        "mu": values,
        "sigma": width,
        "alpha": np.sign(np.mean(values) - np.median(values)) or 1.0,
    },
    one_peak=False,
    pymc=PyMCTwin(tails=None),
)
UNIFORM = Family(
    "Uniform",
    (
        Argument("lower", Domain("real", -inf, "upper", open=True), ("low", "min", "a")),
        Argument("upper", Domain("real", "lower", inf, open=True), ("high", "max", "b")),
    ),
    Domain("real", "lower", "upper"),
    lambda x, lower, upper: -log(upper - lower),
    lambda stats, lower, upper: stats.uniform(lower, upper - lower),
    lambda x, lower, upper: log((x - lower) / (upper - lower)),
    lambda x, lower, upper: log((upper - x) / (upper - lower)),
    aliases=("Unif", "U"),
    guess=lambda values, width: {"lower": values.min() - width, "upper": values.max() + width},
    regular_as="prior",
    pymc=PyMCTwin(tails="both"),
)
BETA = Family(
    "Beta",
    (Argument("alpha", POSITIVE, ("a",)), Argument("beta", POSITIVE, ("b",))),
    UNIT,
    lambda x, alpha, beta: (
        times_log(alpha - 1, x) + times_log(beta - 1, 1 - x) - formulas.log_beta(alpha, beta)
    ),
    lambda stats, alpha, beta: stats.beta(alpha, beta),
    lambda x, alpha, beta: apply(Op.LOG_BETA_BELOW, alpha, beta, x),
    lambda x, alpha, beta: apply(Op.LOG_BETA_BELOW, beta, alpha, 1 - x),
    forms=(
        Form((Argument("mu", UNIT, ("mean",)), _MOMENTS[1]), ("alpha", "beta"), _beta_moments),
        Form(
            (Argument("mu", UNIT, ("mean",)), Argument("nu", POSITIVE, ("kappa", "phi"))),
            ("alpha", "beta"),
            lambda mu, nu: {"alpha": mu * nu, "beta": (1 - mu) * nu},
        ),
    ),
    guess=lambda values, width: {"alpha": 0.5 + 3 * values, "beta": 3.5 - 3 * values},
    from_moments=_beta_from_moments,
    regular_as="likelihood",
)
GAMMA = Family(
    "Gamma",
    (_SHAPE, Argument("beta", POSITIVE, ("rate",))),
    NON_NEGATIVE,
    _gamma,
    lambda stats, alpha, beta: stats.gamma(alpha, scale=1 / beta),
    lambda x, alpha, beta: apply(Op.LOG_GAMMA_BELOW, alpha, beta * x),
    lambda x, alpha, beta: apply(Op.LOG_GAMMA_ABOVE, alpha, beta * x),
    forms=(
        Form((_scale("scale"),), ("beta",), lambda scale, **_: {"beta": 1 / scale}),
        Form(
            _MOMENTS,
            ("alpha", "beta"),
            lambda mu, sigma: {"alpha": (mu / sigma) ** 2, "beta": mu / sigma**2},
        ),
    ),
    guess=lambda values, width: {
        "alpha": _gamma_shape(values),
        "beta": _gamma_shape(values) / _typical(values),
    },
    from_moments=lambda mean, sd: {"alpha": (mean / sd) ** 2, "beta": mean / sd**2},
    regular_as="likelihood",
)
INVERSE_GAMMA = Family(
    "InverseGamma",
    (_SHAPE, Argument("beta", POSITIVE, ("scale",))),
    POSITIVE,
    lambda x, alpha, beta: alpha * log(beta) - gammaln(alpha) - (alpha + 1) * log(x) - beta / x,
    lambda stats, alpha, beta: stats.invgamma(alpha, scale=beta),
    lambda x, alpha, beta: apply(Op.LOG_GAMMA_ABOVE, alpha, beta / x),
    lambda x, alpha, beta: apply(Op.LOG_GAMMA_BELOW, alpha, beta / x),
    aliases=("InvGamma", "IG"),
    forms=(
        Form(
            _MOMENTS,
            ("alpha", "beta"),
            lambda mu, sigma: {"alpha": 2 + (mu / sigma) ** 2, "beta": mu + mu**3 / sigma**2},
        ),
    ),
    guess=lambda values, width: {"alpha": 3.0, "beta": 2 * values},
    regular_as="prior",
)
EXPONENTIAL = Family(
    "Exponential",
    (Argument("lam", POSITIVE, ("rate", "lambda")),),
    NON_NEGATIVE,
    lambda x, lam: log(lam) - lam * x,
    lambda stats, lam: stats.expon(scale=1 / lam),
    lambda x, lam: log_one_minus_exp(-lam * x),
    lambda x, lam: -lam * x,
    aliases=("Exp", "Expon"),
    forms=(Form((_scale("scale", "mean"),), ("lam",), lambda scale: {"lam": 1 / scale}),),
    guess=lambda values, width: {"lam": 1 / _typical(values)},
    regular_as="likelihood",
)
CHI_SQUARED = Family(
    "ChiSquared",
    (NU,),
    NON_NEGATIVE,
    lambda x, nu: _gamma(x, nu / 2, 0.5),
    lambda stats, nu: stats.chi2(nu),
    lambda x, nu: apply(Op.LOG_GAMMA_BELOW, nu / 2, x / 2),
    lambda x, nu: apply(Op.LOG_GAMMA_ABOVE, nu / 2, x / 2),
    aliases=("ChiSquare", "ChiSq", "Chi2"),
    guess=lambda values, width: {"nu": _typical(values)},
)
WEIBULL = Family(
    "Weibull",
    (_SHAPE, _scale("beta")),
    NON_NEGATIVE,
    lambda x, alpha, beta: (
        log(alpha) + times_log(alpha - 1, x) - alpha * log(beta) - (x / beta) ** alpha
    ),
    lambda stats, alpha, beta: stats.weibull_min(alpha, scale=beta),
    lambda x, alpha, beta: log_one_minus_exp(-((x / beta) ** alpha)),
    lambda x, alpha, beta: -((x / beta) ** alpha),
    guess=lambda values, width: {"alpha": 1.0, "beta": _typical(values)},
    from_moments=lambda mean, sd: {"alpha": 1.2 * mean / sd, "beta": mean},
    regular_as="likelihood",
)
PARETO = Family(
    "Pareto",
    (_SHAPE, Argument("m", POSITIVE, ("minimum", "scale", "xm"))),
    Domain("real", "m", inf),
    lambda x, alpha, m: log(alpha) + alpha * log(m) - (alpha + 1) * log(x),
    lambda stats, alpha, m: stats.pareto(alpha, scale=m),
    lambda x, alpha, m: log_one_minus_exp(alpha * log(m / x)),
    lambda x, alpha, m: alpha * log(m / x),
    guess=lambda values, width: {"alpha": 1.0, "m": 0.5 * values.min()},
)


def _half_student(stats: Any) -> Any:
    """SciPy has no half Student t of its own."""
    methods = {
        "_pdf": lambda _, x, nu: 2 * stats.t.pdf(x, nu),
        "_logpdf": lambda _, x, nu: LOG_TWO + stats.t.logpdf(x, nu),
        "_cdf": lambda _, x, nu: 1 - 2 * stats.t.sf(x, nu),
        "_sf": lambda _, x, nu: 2 * stats.t.sf(x, nu),
        "_ppf": lambda _, q, nu: stats.t.isf((1 - q) / 2, nu),
    }
    return type("HalfStudentT", (stats.rv_continuous,), methods)(a=0.0, name="half_t")
