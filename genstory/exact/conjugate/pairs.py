"""The table of conjugate pairs.

A likelihood is described by how it depends on one argument u: as a product of factors
u^power × exp(−rate × u^exponent). Priors are described in the same way, so a prior is conjugate
when its factors and the likelihood's are of one kind, however either was spelled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from genstory.algebra import operations as op
from genstory.algebra.expression import Expression, Operand
from genstory.library.families.continuous import (
    BETA,
    CHI_SQUARED,
    EXPONENTIAL,
    GAMMA,
    HALF_NORMAL,
    INVERSE_GAMMA,
    LAPLACE,
    LOG_NORMAL,
    NORMAL,
    PARETO,
    UNIFORM,
    WEIBULL,
)
from genstory.library.families.discrete import (
    BERNOULLI,
    BINOMIAL,
    CATEGORICAL,
    GEOMETRIC,
    NEGATIVE_BINOMIAL,
    POISSON,
)
from genstory.library.families.family import Family
from genstory.library.families.multivariate import DIRICHLET, MULTINOMIAL, MV_NORMAL


class Factor(NamedTuple):
    base: Expression
    power: Operand
    rate: Operand = 0.0
    exponent: Operand = 1.0
    floor: Expression | None = None  # the base is at least this


type Factors = Callable[..., list[Factor]]


@dataclass(frozen=True)
class Likelihood:
    """A family, as a function of some of its arguments.

    The Normal families have no `factors`: least squares reduces them to one.
    """

    family: Family
    arguments: tuple[str, ...]
    factors: Factors | None = None
    words: tuple[str, str] = ("observations", "from the data")  # for the update rule
    survives: bool = False  # whether P(Y > y) is the density without its power


@dataclass(frozen=True)
class Pair:
    prior: str
    likelihood: Likelihood
    unknown: str
    example: str


_TRIALS = ("successes", "failures")
_SQUARES = ("(half the degrees of freedom)", "(half the sum of squares)")

_LIKELIHOODS = (
    Likelihood(BERNOULLI, ("p",), lambda x, p: [Factor(p, x), Factor(1 - p, 1 - x)], _TRIALS),
    Likelihood(BINOMIAL, ("p",), lambda x, n, p: [Factor(p, x), Factor(1 - p, n - x)], _TRIALS),
    Likelihood(GEOMETRIC, ("p",), lambda x, p: [Factor(p, 1), Factor(1 - p, x - 1)], _TRIALS),
    Likelihood(
        NEGATIVE_BINOMIAL,
        ("mu",),
        lambda x, mu, alpha: [Factor(mu / alpha, x), Factor(1 + mu / alpha, -x - alpha)],
        _TRIALS,
    ),
    Likelihood(
        CATEGORICAL,
        ("p",),
        lambda x, p, axis: [Factor(op.take(p, {axis: x}), 1)],
        ("counted", "counted"),
    ),
    Likelihood(MULTINOMIAL, ("p",), lambda x, n, p, axis: [Factor(p, x)], ("counted", "counted")),
    Likelihood(POISSON, ("mu",), lambda x, mu: [Factor(mu, x, 1)], ("events", "of exposure")),
    Likelihood(
        EXPONENTIAL,
        ("lam",),
        lambda x, lam: [Factor(lam, 1, x)],
        ("events", "in total"),
        survives=True,
    ),
    Likelihood(
        GAMMA,
        ("beta",),
        lambda x, alpha, beta: [Factor(beta, alpha, x)],
        ("from the shapes", "in total"),
    ),
    Likelihood(
        INVERSE_GAMMA,
        ("beta",),
        lambda x, alpha, beta: [Factor(beta, alpha, 1 / x)],
        ("from the shapes", "from the reciprocals"),
    ),
    Likelihood(
        PARETO,
        ("alpha",),
        lambda x, alpha, m: [Factor(alpha, 1, op.log(x / m))],
        ("observations", "from the logs"),
        survives=True,
    ),
    Likelihood(
        LAPLACE,
        ("b",),
        lambda x, mu, b: [Factor(b, -1, abs(x - mu), -1)],
        ("observations", "from the distances"),
    ),
    Likelihood(
        HALF_NORMAL,
        ("sigma",),
        lambda x, sigma: [Factor(sigma, -1, x * x / 2, -2)],
        _SQUARES,
    ),
    Likelihood(
        WEIBULL,
        ("beta",),
        lambda x, alpha, beta: [Factor(beta, -alpha, x**alpha, -alpha)],
        ("events", "from the powers"),
        survives=True,
    ),
    Likelihood(
        UNIFORM, ("upper",), lambda x, lower, upper: [Factor(upper - lower, -1, floor=x - lower)]
    ),
    Likelihood(NORMAL, ("mu", "sigma"), words=_SQUARES),
    Likelihood(LOG_NORMAL, ("mu", "sigma"), words=_SQUARES),
    Likelihood(MV_NORMAL, ("mu", "cov"), words=_SQUARES),
)
LIKELIHOODS = {likelihood.family: likelihood for likelihood in _LIKELIHOODS}

# Flat, HalfFlat and Uniform priors have no factor: they only set the support.
PRIORS: dict[Family, Factors] = {
    BETA: lambda x, alpha, beta: [Factor(x, alpha - 1), Factor(1 - x, beta - 1)],
    DIRICHLET: lambda x, a, axis: [Factor(x, a - 1)],
    GAMMA: lambda x, alpha, beta: [Factor(x, alpha - 1, beta)],
    EXPONENTIAL: lambda x, lam: [Factor(x, 0, lam)],
    CHI_SQUARED: lambda x, nu: [Factor(x, nu / 2 - 1, 0.5)],
    INVERSE_GAMMA: lambda x, alpha, beta: [Factor(x, -alpha - 1, beta, -1)],
    HALF_NORMAL: lambda x, sigma: [Factor(x, 0, 0.5 / sigma**2, 2)],
    WEIBULL: lambda x, alpha, beta: [Factor(x, alpha - 1, beta**-alpha, alpha)],
    PARETO: lambda x, alpha, m: [Factor(x, -alpha - 1)],
}

# The pairs that the manual lists and the tests run: each prior's lines, and then each pair's.
_PRIOR_LINES = {
    "Beta": "p ~ Beta(2, 3)",
    "Dirichlet": "p ~ Dirichlet([1, 2, 3])",
    "Gamma": "r ~ Gamma(3, 2)",
    "InverseGamma": "v ~ InverseGamma(3, 2)",
    "Pareto": "end ~ Pareto(3, 1)",
    "Normal": "m ~ Normal(1, 2)",
    "Normal–InverseGamma": "v ~ InverseGamma(3, 2); m ~ Normal(1, var=4*v)",
    "Normal–Gamma": "r ~ Gamma(3, 2); m ~ Normal(1, precision=r/4)",
    "Wishart": "L ~ Wishart(4, I)",
    "InverseWishart": "S ~ InverseWishart(5, I)",
    "Normal–InverseWishart": "S ~ InverseWishart(5, I); m ~ MvNormal(0, 4*S)",
    "Normal–Wishart": "L ~ Wishart(4, I); m ~ MvNormal(0, precision=L/4)",
}
_ROWS = (
    ("Beta", BERNOULLI, "probability", "y ~ Bernoulli(p)"),
    ("Beta", BINOMIAL, "probability", "y ~ Binomial(10, p)"),
    ("Beta", GEOMETRIC, "probability", "y ~ Geometric(p)"),
    ("Beta", NEGATIVE_BINOMIAL, "probability", "y ~ NegativeBinomial(n=3, p=p)"),
    ("Dirichlet", CATEGORICAL, "probabilities", "y ~ Categorical(p)"),
    ("Dirichlet", MULTINOMIAL, "probabilities", "y ~ Multinomial(10, p)"),
    ("Gamma", POISSON, "rate", "y ~ Poisson(x*r)"),
    ("Gamma", EXPONENTIAL, "rate", "y ~ Exponential(r)"),
    ("Gamma", GAMMA, "rate", "y ~ Gamma(2, r)"),
    ("Gamma", INVERSE_GAMMA, "scale", "y ~ InverseGamma(2, r)"),
    ("Gamma", PARETO, "shape", "y ~ Pareto(r, 0.1)"),
    ("Gamma", NORMAL, "precision", "y ~ Normal(1, precision=r)"),
    ("Gamma", LOG_NORMAL, "precision", "y ~ LogNormal(1, precision=r)"),
    ("Gamma", HALF_NORMAL, "precision", "y ~ HalfNormal(precision=r)"),
    ("Gamma", LAPLACE, "inverse scale", "y ~ Laplace(1, 1/r)"),
    ("InverseGamma", NORMAL, "variance", "y ~ Normal(1, var=v)"),
    ("InverseGamma", LOG_NORMAL, "variance", "y ~ LogNormal(1, var=v)"),
    ("InverseGamma", HALF_NORMAL, "variance", "y ~ HalfNormal(var=v)"),
    ("InverseGamma", EXPONENTIAL, "scale", "y ~ Exponential(scale=v)"),
    ("InverseGamma", GAMMA, "scale", "y ~ Gamma(2, scale=v)"),
    ("InverseGamma", LAPLACE, "scale", "y ~ Laplace(1, v)"),
    ("InverseGamma", WEIBULL, "scale to the power of the shape", "y ~ Weibull(2, sqrt(v))"),
    ("Pareto", UNIFORM, "upper end", "y ~ Uniform(0, end)"),
    ("Normal", NORMAL, "mean", "y ~ Normal(m, 2)"),
    ("Normal", LOG_NORMAL, "mean of the log", "y ~ LogNormal(m, 2)"),
    ("Normal", MV_NORMAL, "mean", "y ~ MvNormal(m, [[2, 1], [1, 3]])"),
    ("Normal", NORMAL, "coefficients", "b ~ Normal(0, 3); y ~ Normal(m + b*x, 2)"),
    ("Normal–InverseGamma", NORMAL, "mean and variance", "y ~ N(m, v)"),
    ("Normal–InverseGamma", LOG_NORMAL, "mean and variance", "y ~ LogNormal(m, var=v)"),
    ("Normal–InverseGamma", NORMAL, "coefficients and variance", "b ~ N(0, v); y ~ N(m + b*x, v)"),
    ("Normal–Gamma", NORMAL, "mean and precision", "y ~ Normal(m, precision=r)"),
    ("Normal–Gamma", LOG_NORMAL, "mean and precision", "y ~ LogNormal(m, precision=r)"),
    (
        "Normal–Gamma",
        NORMAL,
        "coefficients and precision",
        "b ~ Normal(0, precision=r); y ~ Normal(m + b*x, precision=r)",
    ),
    ("Wishart", MV_NORMAL, "precision", "y ~ MvNormal([1, 0], precision=L)"),
    ("InverseWishart", MV_NORMAL, "covariance", "y ~ MvNormal([1, 0], S)"),
    ("Normal–InverseWishart", MV_NORMAL, "mean and covariance", "y ~ MvNormal(m, S)"),
    ("Normal–Wishart", MV_NORMAL, "mean and precision", "y ~ MvNormal(m, precision=L)"),
)
PAIRS = tuple(
    Pair(prior, LIKELIHOODS[family], unknown, f"{_PRIOR_LINES[prior]}; {rest}")
    for prior, family, unknown, rest in _ROWS
)


def markdown_table() -> str:
    """The table as the manual shows it."""
    head = ["| Prior and posterior | Likelihood | Unknown | Example |", "|---|---|---|---|"]
    rows = (
        f"| {p.prior} | {p.likelihood.family.name} | {p.unknown} | `{p.example}` |" for p in PAIRS
    )
    return "\n".join([*head, *rows])
