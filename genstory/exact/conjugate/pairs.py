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

    family: str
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

BERNOULLI = Likelihood(
    "Bernoulli", ("p",), lambda x, p: [Factor(p, x), Factor(1 - p, 1 - x)], _TRIALS
)
BINOMIAL = Likelihood(
    "Binomial", ("p",), lambda x, n, p: [Factor(p, x), Factor(1 - p, n - x)], _TRIALS
)
GEOMETRIC = Likelihood(
    "Geometric", ("p",), lambda x, p: [Factor(p, 1), Factor(1 - p, x - 1)], _TRIALS
)
NEGATIVE_BINOMIAL = Likelihood(
    "NegativeBinomial",
    ("mu",),
    lambda x, mu, alpha: [Factor(mu / alpha, x), Factor(1 + mu / alpha, -x - alpha)],
    _TRIALS,
)
CATEGORICAL = Likelihood(
    "Categorical",
    ("p",),
    lambda x, p, axis: [Factor(op.take(p, {axis: x}), 1)],
    ("counted", "counted"),
)
MULTINOMIAL = Likelihood(
    "Multinomial", ("p",), lambda x, n, p, axis: [Factor(p, x)], ("counted", "counted")
)
POISSON = Likelihood(
    "Poisson", ("mu",), lambda x, mu: [Factor(mu, x, 1)], ("events", "of exposure")
)
EXPONENTIAL = Likelihood(
    "Exponential", ("lam",), lambda x, lam: [Factor(lam, 1, x)], ("events", "in total"), True
)
GAMMA = Likelihood(
    "Gamma",
    ("beta",),
    lambda x, alpha, beta: [Factor(beta, alpha, x)],
    ("from the shapes", "in total"),
)
INVERSE_GAMMA = Likelihood(
    "InverseGamma",
    ("beta",),
    lambda x, alpha, beta: [Factor(beta, alpha, 1 / x)],
    ("from the shapes", "from the reciprocals"),
)
PARETO = Likelihood(
    "Pareto",
    ("alpha",),
    lambda x, alpha, m: [Factor(alpha, 1, op.log(x / m))],
    ("observations", "from the logs"),
    True,
)
LAPLACE = Likelihood(
    "Laplace",
    ("b",),
    lambda x, mu, b: [Factor(b, -1, abs(x - mu), -1)],
    ("observations", "from the distances"),
)
HALF_NORMAL = Likelihood(
    "HalfNormal",
    ("sigma",),
    lambda x, sigma: [Factor(sigma, -1, x * x / 2, -2)],
    ("(half the degrees of freedom)", "(half the sum of squares)"),
)
WEIBULL = Likelihood(
    "Weibull",
    ("beta",),
    lambda x, alpha, beta: [Factor(beta, -alpha, x**alpha, -alpha)],
    ("events", "from the powers"),
    True,
)
UNIFORM = Likelihood(
    "Uniform", ("upper",), lambda x, lower, upper: [Factor(upper - lower, -1, floor=x - lower)]
)
NORMAL = Likelihood("Normal", ("mu", "sigma"), words=HALF_NORMAL.words)
LOG_NORMAL = Likelihood("LogNormal", ("mu", "sigma"), words=HALF_NORMAL.words)
MV_NORMAL = Likelihood("MvNormal", ("mu", "cov"), words=HALF_NORMAL.words)

# Flat, HalfFlat and Uniform priors have no factor: they only set the support.
PRIORS: dict[str, Factors] = {
    "Beta": lambda x, alpha, beta: [Factor(x, alpha - 1), Factor(1 - x, beta - 1)],
    "Dirichlet": lambda x, a, axis: [Factor(x, a - 1)],
    "Gamma": lambda x, alpha, beta: [Factor(x, alpha - 1, beta)],
    "Exponential": lambda x, lam: [Factor(x, 0, lam)],
    "ChiSquared": lambda x, nu: [Factor(x, nu / 2 - 1, 0.5)],
    "InverseGamma": lambda x, alpha, beta: [Factor(x, -alpha - 1, beta, -1)],
    "HalfNormal": lambda x, sigma: [Factor(x, 0, 0.5 / sigma**2, 2)],
    "Weibull": lambda x, alpha, beta: [Factor(x, alpha - 1, beta**-alpha, alpha)],
    "Pareto": lambda x, alpha, m: [Factor(x, -alpha - 1)],
}

_STARTS = {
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
    Pair(prior, likelihood, unknown, f"{_STARTS[prior]}; {rest}")
    for prior, likelihood, unknown, rest in _ROWS
)
LIKELIHOODS = {pair.likelihood.family: pair.likelihood for pair in PAIRS}


def markdown_table() -> str:
    """The table as the manual shows it."""
    head = ["| Prior and posterior | Likelihood | Unknown | Example |", "|---|---|---|---|"]
    rows = (f"| {p.prior} | {p.likelihood.family} | {p.unknown} | `{p.example}` |" for p in PAIRS)
    return "\n".join([*head, *rows])
