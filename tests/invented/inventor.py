"""Invent a story, its data, and the same model in NumPy and SciPy, with nothing of genstory's."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats


class Blend:
    """A mixture of two distributions, as much as a prior needs."""

    def __init__(self, share, first, second):
        self.share, self.first, self.second = share, first, second

    def logpdf(self, x):
        shares = np.log([self.share, 1 - self.share])
        return np.logaddexp(shares[0] + self.first.logpdf(x), shares[1] + self.second.logpdf(x))

    def rvs(self, random_state):
        chosen = self.first if random_state.random() < self.share else self.second
        return chosen.rvs(random_state=random_state)


@dataclass(frozen=True)
class Prior:
    """`law` is that of the left side, which lies between the bounds; None is flat."""

    line: str
    law: object
    bounds: tuple[float, float] = (-np.inf, np.inf)
    to_name: Callable = lambda x: x  # from the left side to the name in it
    to_left: Callable = lambda x: x


HALF, UNIT = (0, np.inf), (0, 1)
FLAT = Prior("{} ~ Flat()", None)
PRIORS = {
    "real": [
        Prior("{} ~ Normal(0, 2)", stats.norm(0, 2)),
        Prior("{} ~ Normal(1, 0.5)", stats.norm(1, 0.5)),
        Prior("{} ~ Normal(-1, 5)", stats.norm(-1, 5)),
        Prior("{} ~ StudentT(3, 0, 1)", stats.t(3)),
        Prior("{} ~ Cauchy(-2, 0.3)", stats.cauchy(-2, 0.3)),
        Prior("{} ~ Laplace(0, 1)", stats.laplace()),
        Prior("{} ~ Uniform(-3, 4)", stats.uniform(-3, 7), (-3, 4)),
        Prior("{} ~ Normal(0, 2) truncated(-1, inf)", stats.norm(0, 2), (-1, np.inf)),
        Prior(
            "{} ~ Mixture([0.7, 0.3], [Normal(-1, 0.2), Normal(1.5, 0.5)])",
            Blend(0.7, stats.norm(-1, 0.2), stats.norm(1.5, 0.5)),
        ),
        Prior("exp({}) ~ Gamma(2, 1)", stats.gamma(2), HALF, np.log, np.exp),
        FLAT,
    ],
    "positive": [
        Prior("{} ~ HalfNormal(2)", stats.halfnorm(0, 2), HALF),
        Prior("{} ~ HalfCauchy(1)", stats.halfcauchy(), HALF),
        Prior("{} ~ Exponential(1)", stats.expon(), HALF),
        Prior("{} ~ Gamma(3, 2)", stats.gamma(3, scale=0.5), HALF),
        Prior("{} ~ LogNormal(0, 1)", stats.lognorm(1), HALF),
        Prior("{} ~ Uniform(0.2, 3)", stats.uniform(0.2, 2.8), (0.2, 3)),
        Prior("log({}) ~ Normal(0, 1)", stats.norm(), to_name=np.exp, to_left=np.log),
        Prior("{}^2 ~ InverseGamma(3, 2)", stats.invgamma(3, scale=2), HALF, np.sqrt, np.square),
        Prior("1/{}^2 ~ Gamma(2, 1)", stats.gamma(2), HALF, lambda x: x**-0.5, lambda x: x**-2.0),
        Prior("{} ~ HalfFlat()", None, HALF),
    ],
    "unit": [
        Prior("{} ~ Beta(2, 3)", stats.beta(2, 3), UNIT),
        Prior("{} ~ Uniform(0, 1)", stats.uniform(), UNIT),
        Prior(
            "logit({}) ~ Normal(0, 1.5)",
            stats.norm(0, 1.5),
            to_name=special.expit,
            to_left=special.logit,
        ),
    ],
}
KINDS = {"R": "real", "P": "positive", "U": "unit"}
MODIFIERS = ["weighted(n)", "censored(right_if=late)", "truncated(least, inf)"]
_SLOT = re.compile(r"\b[RPU]\b")
NAMES = {"real": "abc", "positive": "srq", "unit": "pfh"}
FIXED = {"real": (0.5, -1.0, 1.5), "positive": (0.3, 0.7, 1.5), "unit": (0.3, 0.6)}
# Whole numbers that are drawn once: the line, the states and their probabilities.
STATES = {
    "on": ("on ~ Bernoulli(0.3) once", [0, 1], [0.7, 0.3]),
    "k": ("k ~ Binomial(4, 0.4)", range(5), stats.binom.pmf(range(5), 4, 0.4)),
}
# In each template R, P and U stand for a real, a positive and a unit parameter, in turn.
MEANS = {
    "R": lambda v, a: a,
    "R + R*x": lambda v, a, b: a + b * v["x"],
    "R*(x - mean(x))": lambda v, a: a * (v["x"] - np.average(v["x"], weights=v["n"])),
    "R + R*(x > 0)": lambda v, a, b: a + b * (v["x"] > 0),
    "R^2 - 1": lambda v, a: a**2 - 1,
    "abs(R) + 0.3*x": lambda v, a: abs(a) + 0.3 * v["x"],
    "R*R*x": lambda v, a, b: a * b * v["x"],
    "R*exp(-P*w)": lambda v, a, k: a * np.exp(-k * v["w"]),
    "R*w/(P + w)": lambda v, a, k: a * v["w"] / (k + v["w"]),
    "exp(-P*w) + exp(-P*w)": lambda v, j, k: np.exp(-j * v["w"]) + np.exp(-k * v["w"]),
    "2*sin(R*w)": lambda v, a: 2 * np.sin(a * v["w"]),
    "R*tanh(R*x)": lambda v, a, b: a * np.tanh(b * v["x"]),
    "R + 2*on": lambda v, a: a + 2 * v["on"],
    "where(on, R, R*x)": lambda v, a, b: np.where(v["on"], a, b * v["x"]),
    "R*(w > k)": lambda v, a: a * (v["w"] > v["k"]),
    "R + 0.5*k*x": lambda v, a: a + 0.5 * v["k"] * v["x"],
    "R + R*z": lambda v, a, b: a + b * v["z"],
    "R + u[g]": lambda v, a: a + v["tau"] * v["u"],
    "R + tau*u[g]": lambda v, a: a + v["tau"] * v["u"],
}


class Law:
    """SciPy's family with its arguments. To freeze one would take a millisecond."""

    def __init__(self, family, *arguments):
        self.family, self.arguments = family, arguments
        self.is_discrete = isinstance(family, stats.rv_discrete)

    def log_density(self, y):
        return (self.family.logpmf if self.is_discrete else self.family.logpdf)(y, *self.arguments)

    def log_beyond(self, y):
        return self.family.logsf(y, *self.arguments)

    def draws(self, size, rng):
        return self.family.rvs(*self.arguments, size=size, random_state=rng)


class Inflated:
    def __init__(self, share, rate):
        self.share, self.rate = share, rate

    def log_density(self, y):
        rest = np.log1p(-self.share) + stats.poisson.logpmf(y, self.rate)
        return np.where(y == 0, np.logaddexp(np.log(self.share), rest), rest)

    def draws(self, size, rng):
        return rng.poisson(self.rate, size) * (rng.random(size) > self.share)


def _negative_binomial(m, s):
    s = np.minimum(s, 1e7)  # past this SciPy loses its digits, and it is Poisson's
    return Law(stats.nbinom, s, s / (s + np.exp(m)))


_ZEROS = "y ~ Mixture([zero, 1 - zero], [Point(0), Poisson(exp(M))]); zero = U"
# M stands for the mean above.
LINES = {
    "y ~ Normal(M, sd=P)": lambda m, s: Law(stats.norm, m, s),
    "y ~ Normal(M, var=P)": lambda m, s: Law(stats.norm, m, np.sqrt(s)),
    "y ~ StudentT(3, M, P)": lambda m, s: Law(stats.t, 3, m, s),
    "y ~ Cauchy(M, P)": lambda m, s: Law(stats.cauchy, m, s),
    "y ~ Laplace(M, P)": lambda m, s: Law(stats.laplace, m, s),
    "y ~ Logistic(M, P)": lambda m, s: Law(stats.logistic, m, s),
    "y ~ Gumbel(M, P)": lambda m, s: Law(stats.gumbel_r, m, s),
    "log(y) ~ Normal(M, sd=P)": lambda m, s: Law(stats.lognorm, s, 0, np.exp(m)),
    "y ~ Exponential(exp(M))": lambda m: Law(stats.expon, 0, np.exp(-m)),
    "y ~ Gamma(shape=1 + P, scale=exp(M))": lambda m, s: Law(stats.gamma, 1 + s, 0, np.exp(m)),
    "y ~ Weibull(1 + P, scale=exp(M))": lambda m, s: Law(stats.weibull_min, 1 + s, 0, np.exp(m)),
    "y ~ Poisson(exp(M))": lambda m: Law(stats.poisson, np.exp(m)),
    "y ~ NegativeBinomial(exp(M), alpha=P)": _negative_binomial,
    "y ~ Bernoulli(sigmoid(M))": lambda m: Law(stats.bernoulli, special.expit(m)),
    "y ~ Binomial(6, Phi(M))": lambda m: Law(stats.binom, 6, special.ndtr(m)),
    "y ~ Binomial(8, U*sigmoid(M))": lambda m, p: Law(stats.binom, 8, p * special.expit(m)),
    _ZEROS: lambda m, p: Inflated(p, np.exp(m)),
}


@dataclass
class Invention:
    lines: list[str] = field(default_factory=list)
    priors: dict[str, Prior] = field(default_factory=dict)
    states: dict[str, tuple] = field(default_factory=dict)
    data: dict[str, np.ndarray] = field(default_factory=dict)
    law: Callable = None  # of y, from every name's value
    class_share: Callable = None  # of z, if each row has a class
    spread: Callable = None  # of u, if each group has an effect
    modifier: str = ""
    is_ordered: bool = False  # a < b

    @property
    def text(self):
        return "; ".join(self.lines)

    def row_densities(self, values):
        """Over the rows, which are the last axis, given the latents too."""
        law, y = self.law({**self.data, **values}), self.data["y"]
        density = law.log_density(y)
        if "censored" in self.modifier:
            density = np.where(self.data["late"], law.log_beyond(y), density)
        if "truncated" in self.modifier:
            density = density - law.log_beyond(self.data["least"] - law.is_discrete)
        return density


def _pick(options, rng):
    return list(options)[rng.integers(len(options))]


def invent(seed):
    """The first invention from this seed whose data are of a sane size."""
    rng = np.random.default_rng(seed)
    while True:
        with np.errstate(all="ignore"):
            story = _story(rng)
            if story.priors and _simulate(story, rng):
                return story


def _story(rng):
    story, mean, line = Invention(), _pick(MEANS, rng), _pick(LINES, rng)
    has_groups, has_classes = "u[g]" in mean, "*z" in mean
    slots = _SLOT.findall(" ".join([mean, line, "P" * has_groups, "U" * has_classes]))
    room = 2 if has_groups else rng.choice([1, 2, 3], p=[0.15, 0.7, 0.15])
    fitted = set(rng.permutation(len(slots))[:room])
    texts = iter([_slot(story, KINDS[x], k in fitted, rng) for k, x in enumerate(slots)])

    def filled(template):
        """The text, and from the names' values those of its slots."""
        chosen = [next(texts) for _ in _SLOT.findall(template)]
        text = _SLOT.sub("{}", template).format(*chosen)
        return text, lambda v: [v[x] if x in story.priors else float(x.strip("()")) for x in chosen]

    (mean_text, in_mean), (line_text, in_line) = filled(mean), filled(line)
    story.law = lambda v: LINES[line](MEANS[mean](v, *in_mean(v)), *in_line(v))
    if has_groups:
        tau, spread = filled("P")
        story.spread, mean_text = lambda v: spread(v)[0], mean_text.replace("tau", tau)
        role = "" if tau in story.priors else " latent"
        story.lines.append(f"u[g] ~ Normal(0, sd={1 if 'tau' in mean else tau}){role}")
    if has_classes:
        share, class_share = filled("U")
        story.class_share = lambda v: class_share(v)[0]
        story.lines.append(f"z[i] ~ Bernoulli({share})")
    story.states = {x: STATES[x][1:] for x in STATES if re.search(rf"\b{x}\b", mean)}
    story.lines += [STATES[x][0] for x in story.states]
    if rng.random() < 0.35 and not re.search("^log|Mixture|Bernoulli", line):
        story.modifier = _pick(MODIFIERS, rng)
    story.lines.append(re.sub(r"\bM\b", mean_text, f"{line_text} {story.modifier}".strip()))
    plain = [name for name, prior in story.priors.items() if prior.line.startswith("{} ~")]
    story.is_ordered = {"a", "b"} <= set(plain) and rng.random() < 0.15
    story.lines += ["a < b"] * story.is_ordered
    return story


def _slot(story, kind, is_fitted, rng):
    """A new parameter's name, or a number."""
    if not is_fitted:
        number = _pick(FIXED[kind], rng)
        return f"({number})" if number < 0 else str(number)
    name = next(name for name in NAMES[kind] if name not in story.priors)
    story.priors[name] = _pick(PRIORS[kind], rng)
    story.lines.append(story.priors[name].line.format(name))
    return name


def _simulate(story, rng):
    size = int(rng.choice([6, 12, 24]))
    data = {"x": rng.normal(size=size).round(2), "w": rng.uniform(0.1, 4, size).round(2)}
    data |= {"g": np.arange(size) % 4, "late": rng.random(size) < 0.25}
    data["n"] = rng.integers(1, 4, size) if "weighted" in story.modifier else np.ones(size)
    values = {name: rng.choice(states, p=p) for name, (states, p) in story.states.items()}
    for name, prior in story.priors.items():
        # The truth is sometimes where the prior does not expect it.
        is_typical = prior.law is not None and rng.random() < 0.8
        left = prior.law.rvs(random_state=rng) if is_typical else rng.uniform(-3, 3)
        if not prior.bounds[0] < left < prior.bounds[1] or not abs(prior.to_name(left)) < 8:
            return False
        values[name] = prior.to_name(left)
    if story.spread:
        values |= {"tau": story.spread(values), "u": rng.normal(size=4)[data["g"]]}
    if story.class_share:
        values["z"] = rng.random(size) < story.class_share(values)
    try:
        y = story.law({**data, **values}).draws(size, rng)
    except ValueError:  # a rate too large to draw from
        return False
    y = np.array([float(f"{entry:.4g}") for entry in y])
    # No count is past the last trial.
    data["late"] &= (y < 6) | ("~ Binomial" not in story.lines[-1 - story.is_ordered])
    story.data = data | {"y": y, "least": np.floor(y.min())}
    return bool(np.abs(y).max() < 1e3 and np.ptp(y) > 0 and np.all((y == 0) | (abs(y) > 1e-4)))
