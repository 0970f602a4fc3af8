"""The discrete families of one number or label."""

from math import inf

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Axis
from genstory.algebra.expression import Expression, apply, lift
from genstory.algebra.operation import Op
from genstory.algebra.operations import gammaln, log, log_one_minus_exp, log_sigmoid, sigmoid
from genstory.algebra.ranges import value_range
from genstory.library.families import samplers
from genstory.library.families.family import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    SIMPLEX,
    UNIT,
    Argument,
    Domain,
    Family,
    Form,
    PyMCTwin,
    log_of,
)
from genstory.library.families.formulas import log_choose, log_rising_excess, times_log

TRIALS = Argument("n", COUNT, ("trials", "size"), "trials")
PROBABILITIES = Argument("p", SIMPLEX, ("probs", "pi", "theta"), rank=1)
_P = Argument("p", UNIT, ("prob", "probability", "theta"))
_LOGIT = Form(
    (Argument("logit_p", REAL, ("logit", "logits")),),
    ("p",),
    lambda logit_p, **_: {"p": sigmoid(logit_p)},
)


def softmax(scores: Expression, axis: Axis) -> Expression:
    return op.exp(scores - op.logsumexp(scores, (axis,)))


SCORES = Form(
    (Argument("logit_p", REAL, ("logit", "logits"), rank=1),),
    ("p",),
    lambda logit_p, axis, **_: {"p": softmax(logit_p, axis)},
)


def _bernoulli(x: Expression, p: Expression) -> Expression:
    if p.operation in (Op.SIGMOID, Op.NDTR):
        return apply(Op(f"log_{p.operation}"), (2 * x - 1) * p.arguments[0])
    return times_log(x, p) + times_log(1 - x, 1 - p)


def _beta_binomial(x: Expression, n: Expression, alpha: Expression, beta: Expression) -> Expression:
    both = alpha + beta
    excess = (
        log_rising_excess(alpha, x) + log_rising_excess(beta, n - x) - log_rising_excess(both, n)
    )
    return log_choose(n, x) + x * log(alpha / both) + (n - x) * log(beta / both) + excess


def _counts_to(most: Expression) -> Expression:
    return op.positions(Axis(STATE, "count", int(value_range(most)[1]) + 1))


def _beta_binomial_below(
    x: Expression, n: Expression, alpha: Expression, beta: Expression
) -> Expression:
    counts = _counts_to(n)
    masses = _beta_binomial(op.minimum(counts, n), n, alpha, beta)
    return op.logsumexp(masses + op.barrier(counts <= x), counts.axes)


def _hypergeometric(
    x: Expression, population: Expression, successes: Expression, draws: Expression
) -> Expression:
    ways = log_choose(successes, x) + log_choose(population - successes, draws - x)
    return ways - log_choose(population, draws)


def _hypergeometric_below(
    x: Expression, population: Expression, successes: Expression, draws: Expression
) -> Expression:
    counts, fewest = _counts_to(draws), op.maximum(draws + successes - population, 0)
    possible = op.minimum(op.maximum(counts, fewest), op.minimum(successes, draws))
    masses = _hypergeometric(possible, population, successes, draws)
    return op.logsumexp(
        masses + op.barrier(op.equal(counts, possible) * (counts <= x)), counts.axes
    )


def _negative_binomial(x: Expression, mu: Expression, alpha: Expression) -> Expression:
    poisson_part = times_log(x, mu) - gammaln(x + 1)
    return poisson_part + log_rising_excess(alpha, x) - (alpha + x) * op.log1p(mu / alpha)


def _is_zero(x: Expression) -> bool:
    return x.is_constant and not x.detail.any()


def _poisson_above(x: Expression, mu: Expression) -> Expression:
    """Above zero, as in a hurdle, this and the next need no incomplete function."""
    return log_one_minus_exp(-mu) if _is_zero(x) else apply(Op.LOG_GAMMA_BELOW, x + 1, mu)


def _negative_binomial_above(x: Expression, mu: Expression, alpha: Expression) -> Expression:
    if _is_zero(x):
        return log_one_minus_exp(-alpha * op.log1p(mu / alpha))
    return apply(Op.LOG_BETA_BELOW, x + 1, alpha, mu / (alpha + mu))


def _ordered_logistic(
    x: Expression, eta: Expression, cutpoints: Expression, axis: Axis
) -> Expression:
    """σ(above) − σ(below), as a product that never cancels."""
    first, last = op.equal(x, 0), op.equal(x, axis.size)
    below = op.take(cutpoints, {axis: op.maximum(x - 1, 0)})
    above = op.take(cutpoints, {axis: op.minimum(x, axis.size - 1)})
    gap = op.where(first + last, 0, log_one_minus_exp(op.where(first + last, -1, below - above)))
    return (
        op.scale(1 - last, log_sigmoid(above - eta))
        + op.scale(1 - first, log_sigmoid(eta - below))
        + gap
    )


def _between_cutpoints(eta: float, cutpoints: object) -> object:
    below = 1 / (1 + np.exp(eta - np.asarray(cutpoints)))
    return np.diff(below, prepend=0.0, append=1.0)


BERNOULLI = Family(
    "Bernoulli",
    (_P,),
    Domain("integer", 0.0, 1.0),
    _bernoulli,
    lambda stats, p: stats.bernoulli(p),
    lambda x, p: log(1 - p),
    lambda x, p: log(p),
    aliases=("Bern", "Ber"),
    forms=(_LOGIT,),
    guess=lambda values, width: {"p": 0.25 + 0.5 * values},
    mean=lambda p, **_: p,
    is_binary=True,
    regular_as="likelihood",
)
CATEGORICAL = Family(
    "Categorical",
    (PROBABILITIES,),
    Domain("integer", 0.0, lambda axis, **_: lift(axis.size - 1)),
    lambda x, p, axis: op.take(log_of(p, axis), {axis: x}),
    lambda stats, p: stats.rv_discrete(values=(np.arange(len(p)), p)),
    aliases=("Cat", "Multinoulli"),
    forms=(SCORES,),
    sample=samplers.choose,
    labelled=True,
    regular_as="likelihood",
)
ORDERED_LOGISTIC = Family(
    "OrderedLogistic",
    (
        Argument("eta", REAL, (), "location"),
        Argument("cutpoints", Domain("ordered"), ("c",), rank=1),
    ),
    Domain("integer", 0.0, lambda axis, **_: lift(axis.size)),
    _ordered_logistic,
    lambda stats, eta, cutpoints: stats.rv_discrete(
        values=(np.arange(len(cutpoints) + 1), _between_cutpoints(eta, cutpoints))
    ),
    aliases=("OrderedLogit",),
    sample=samplers.ordered_logistic,
    labelled=True,
    regular_as="likelihood",
    pymc=PyMCTwin(options={"compute_p": False}),
)

BINOMIAL = Family(
    "Binomial",
    (TRIALS, _P),
    Domain("integer", 0.0, "n"),
    lambda x, n, p: log_choose(n, x) + times_log(x, p) + times_log(n - x, 1 - p),
    lambda stats, n, p: stats.binom(n, p),
    lambda x, n, p: apply(Op.LOG_BETA_BELOW, n - x, x + 1, 1 - p),
    lambda x, n, p: apply(Op.LOG_BETA_BELOW, x + 1, n - x, p),
    aliases=("Bin", "Binom"),
    forms=(_LOGIT,),
    guess=lambda values, width, n=None: {
        "p": (values + 0.5) / ((2 * values.max() if n is None else n) + 1)
    },
    mean=lambda n, p, **_: n * p,
    regular_as="likelihood",
)
BETA_BINOMIAL = Family(
    "BetaBinomial",
    (TRIALS, Argument("alpha", POSITIVE, ("a",)), Argument("beta", POSITIVE, ("b",))),
    Domain("integer", 0.0, "n"),
    _beta_binomial,
    lambda stats, n, alpha, beta: stats.betabinom(np.asarray(n, dtype=int), alpha, beta),
    _beta_binomial_below,
    lambda x, n, alpha, beta: _beta_binomial_below(n - x - 1, n, beta, alpha),
    tails_sum_to="n",
    pymc=PyMCTwin(tails=None),
)
POISSON = Family(
    "Poisson",
    (Argument("mu", NON_NEGATIVE, ("rate", "lam", "lambda", "mean")),),
    COUNT,
    lambda x, mu: times_log(x, mu) - mu - gammaln(x + 1),
    lambda stats, mu: stats.poisson(mu),
    lambda x, mu: apply(Op.LOG_GAMMA_ABOVE, x + 1, mu),
    _poisson_above,
    aliases=("Pois", "Poi"),
    sample=samplers.poisson,
    guess=lambda values, width: {"mu": values + 0.5},
    mean=lambda mu, **_: mu,
    regular_as="likelihood",
)
NEGATIVE_BINOMIAL = Family(
    "NegativeBinomial",
    (
        Argument("mu", NON_NEGATIVE, ("mean",)),
        Argument("alpha", POSITIVE, ("phi", "k", "theta", "size")),
    ),
    COUNT,
    _negative_binomial,
    lambda stats, mu, alpha: stats.nbinom(alpha, alpha / (alpha + mu)),
    lambda x, mu, alpha: apply(Op.LOG_BETA_BELOW, alpha, x + 1, alpha / (alpha + mu)),
    _negative_binomial_above,
    aliases=("NegBinomial", "NegBinom", "NegBin", "NB"),
    sample=lambda rng, mu, alpha: samplers.poisson(rng, rng.gamma(alpha, mu / alpha)),
    forms=(
        Form(
            (Argument("n", POSITIVE, ("r",)), Argument("p", UNIT)),
            ("mu", "alpha"),
            lambda n, p: {"mu": n * (1 - p) / p, "alpha": n},
        ),
    ),
    guess=lambda values, width: {"mu": values + 0.5, "alpha": 2.0},
    mean=lambda mu, **_: mu,
)
GEOMETRIC = Family(
    "Geometric",
    (_P,),
    Domain("integer", 1.0, inf),
    lambda x, p: log(p) + times_log(x - 1, 1 - p),
    lambda stats, p: stats.geom(p),
    lambda x, p: log_one_minus_exp(times_log(x, 1 - p)),
    lambda x, p: times_log(x, 1 - p),
    aliases=("Geom",),
    guess=lambda values, width: {"p": 1 / (values + 0.5)},
    regular_as="likelihood",
)
DISCRETE_UNIFORM = Family(
    "DiscreteUniform",
    (
        Argument("lower", Domain("integer", -inf, "upper"), ("low", "min", "a")),
        Argument("upper", Domain("integer", "lower", inf), ("high", "max", "b")),
    ),
    Domain("integer", "lower", "upper"),
    lambda x, lower, upper: -log(upper - lower + 1),
    lambda stats, lower, upper: stats.randint(lower, upper + 1),
    lambda x, lower, upper: log((x - lower + 1) / (upper - lower + 1)),
    lambda x, lower, upper: log((upper - x) / (upper - lower + 1)),
)
HYPERGEOMETRIC = Family(
    "Hypergeometric",
    (
        Argument(
            "population",
            Domain("integer", lambda successes, draws, **_: op.maximum(successes, draws), inf),
            ("N",),
        ),
        Argument("successes", Domain("integer", 0.0, "population"), ("k", "K")),
        Argument("draws", Domain("integer", 0.0, "population"), ("n",)),
    ),
    Domain(
        "integer",
        lambda population, successes, draws: op.maximum(draws + successes - population, 0),
        lambda successes, draws, **_: op.minimum(successes, draws),
    ),
    _hypergeometric,
    lambda stats, population, successes, draws: stats.hypergeom(
        *(np.asarray(count, dtype=int) for count in (population, successes, draws))
    ),
    _hypergeometric_below,
    lambda x, population, successes, draws: _hypergeometric_below(
        draws - x - 1, population, population - successes, draws
    ),
    aliases=("Hypergeom",),
    tails_sum_to="draws",
    pymc=PyMCTwin("HyperGeometric", {"population": "N", "successes": "k", "draws": "n"}, None),
)
