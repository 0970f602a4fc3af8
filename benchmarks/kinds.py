"""Ordinary and wide models, each beside the tool that its users would pick.

    python benchmarks/kinds.py [NAME ...] [--scale 10] [--only estimate]

Each run is a fresh process, timed after its imports. An estimate includes our diagnosis, and is
held against the peer's. A posterior has 4 × 1,000 draws, and is compared by time per effective draw
with PyMC and nutpie, whose compilation counts. `--scale` multiplies a wide model's parameters, and
any other's rows. The data are simulated. Linux only.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn import linear_model, mixture, naive_bayes
from statsmodels.miscmodels.ordinal_model import OrderedModel

KINDS = {}


@dataclass(frozen=True)
class Kind:
    story: str
    data: dict
    name: str  # of the quantity that is compared
    estimate: tuple[str, str, Callable] | None = None  # "mle" or "map", the peer, and its answer
    pymc: Callable | None = None


def kind(make):
    KINDS[make.__name__.replace("_", "-")] = make
    return make


def design(rng, rows, columns):
    x = rng.normal(size=(rows, columns))
    return x, x @ rng.normal(0, columns**-0.5, columns)


def regression(pm, x):
    return pm.Normal("b") + x @ pm.Normal("w", shape=x.shape[1])


@kind
def gamma(rng, scale):
    x, eta = design(rng, 10_000 * scale, 6)
    y = rng.gamma(3, np.exp(eta) / 3)

    def peer():
        family = sm.families.Gamma(sm.families.links.Log())
        return sm.GLM(y, sm.add_constant(x), family).fit().params[1:]

    def by_hand(pm):
        shape = pm.Exponential("k", 0.2)
        pm.Gamma("y", shape, shape * pm.math.exp(-regression(pm, x)), observed=y)

    story = "w, b ~ Normal(0, 1); k ~ Exponential(0.2); y ~ Gamma(k, k/exp(b + w·x))"
    return Kind(story, {"x": x, "y": y}, "w", ("mle", "statsmodels", peer), by_hand)


@kind
def overdispersed(rng, scale):
    x, eta = design(rng, 10_000 * scale, 6)
    days = rng.integers(1, 8, len(x))
    y = rng.poisson(days * rng.gamma(1.5, np.exp(eta) / 1.5))

    def peer():
        model = sm.NegativeBinomial(y, sm.add_constant(x), exposure=days)
        return model.fit(disp=0, maxiter=200).params[1:-1]

    def by_hand(pm):
        mean = days * pm.math.exp(regression(pm, x))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.HalfNormal("k", 5), observed=y)

    story = "w, b ~ Normal(0, 1); k ~ HalfNormal(5); y ~ NegativeBinomial(days*exp(b + w·x), k)"
    return Kind(story, {"x": x, "days": days, "y": y}, "w", ("mle", "statsmodels", peer), by_hand)


@kind
def ordinal(rng, scale):
    x, eta = design(rng, 10_000 * scale, 6)
    y = np.digitize(rng.logistic(eta), [-1.5, 0, 0.5, 2])

    def peer():
        return OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=0).params[:6]

    story = "y ~ OrderedLogistic(w·x, cuts)"
    return Kind(story, {"x": x, "y": y}, "w", ("mle", "statsmodels", peer))


@kind
def clusters(rng, scale):
    y = rng.normal(rng.choice([0.0, 3, 7, 12], 4_000 * scale, p=[0.1, 0.2, 0.3, 0.4]))

    def peer():
        model = mixture.GaussianMixture(4, covariance_type="tied", tol=1e-9, n_init=5)
        return np.sort(model.set_params(max_iter=2000, random_state=0).fit(y[:, None]).means_[:, 0])

    story = "z ~ Categorical(p) for k in 1..4; y ~ Normal(mu[z], s); ordered(mu)"
    return Kind(story, {"y": y}, "mu", ("mle", "scikit-learn", peer))


def raters(rng, scale):
    rater, film = rng.integers(500 * scale, size=(2, 15_000 * scale)) // [[1], [2]]
    effects = rng.normal(0, 0.5, (2, 500 * scale))
    return {"rater": rater, "film": film}, 1 + effects[0, rater] + effects[1, film]


def crossed(pm, labels):
    total = pm.Normal("a", 0, 2)
    for name, label in labels.items():
        spread = pm.HalfNormal(f"{name}_sd", 1)
        total += pm.Normal(name, 0, spread, shape=int(label.max()) + 1)[label]
    return total


CROSSED = """
    a ~ Normal(0, 2); r, f ~ HalfNormal(1)
    u[rater] ~ Normal(0, r); v[film] ~ Normal(0, f)
    m = a + u[rater] + v[film]
"""


@kind
def crossed_ratings(rng, scale):
    labels, mean = raters(rng, scale)
    y = rng.normal(mean)

    def by_hand(pm):
        pm.Normal("y", crossed(pm, labels), pm.HalfNormal("s", 1), observed=y)

    story = CROSSED + "s ~ HalfNormal(1); y ~ Normal(m, s)"
    return Kind(story, labels | {"y": y}, "a", pymc=by_hand)


@kind
def crossed_counts(rng, scale):
    labels, mean = raters(rng, scale)
    y = rng.poisson(np.exp(mean))

    def by_hand(pm):
        pm.Poisson("y", pm.math.exp(crossed(pm, labels)), observed=y)

    return Kind(CROSSED + "y ~ Poisson(exp(m))", labels | {"y": y}, "a", pymc=by_hand)


@kind
def firms(rng, scale):
    firm = rng.permutation(np.arange(40_000 * scale) % (5_000 * scale))
    x, eta = design(rng, len(firm), 3)
    y = rng.normal(eta + np.sin(firm))

    def peer():
        table = pd.DataFrame(np.column_stack([x, y]))
        within = (table - table.groupby(firm).transform("mean")).to_numpy()
        return np.linalg.lstsq(within[:, :3], within[:, 3])[0]

    data = {"firm": firm, "x": x, "y": y}
    return Kind("y ~ Normal(a[firm] + w·x, s)", data, "w", ("mle", "demeaning by hand", peer))


@kind
def vocabulary(rng, scale):
    topic = rng.integers(6, size=1_500)
    word = rng.random((len(topic), 2_000 * scale)) < rng.beta(1, 9, (6, 2_000 * scale))[topic]

    def peer():
        return np.exp(naive_bayes.BernoulliNB(alpha=0.5).fit(word, topic).feature_log_prob_)

    story = "p ~ Beta(1.5, 1.5); topic ~ Categorical(share); word[j] ~ Bernoulli(p[topic, j])"
    return Kind(
        story, {"topic": topic, "word": word.astype(int)}, "p", ("map", "scikit-learn", peer)
    )


@kind
def sparse_weights(rng, scale):
    x = rng.normal(size=(300, 2_000 * scale))
    y = rng.normal(3 + x[:, :15] @ np.linspace(-2, 2, 15))

    def peer():
        return linear_model.Lasso(alpha=50 / len(y), tol=1e-10).fit(x, y).coef_

    story = "w ~ Laplace(0, 1/50); y ~ Normal(b + w·x, 1)"
    return Kind(story, {"x": x, "y": y}, "w", ("map", "scikit-learn", peer))


@kind
def ridge_classifier(rng, scale):
    x, eta = design(rng, 3_000, 1_500 * scale)
    y = (rng.logistic(2 * eta) > 0).astype(int)

    def peer():
        model = linear_model.LogisticRegression(C=0.05**2, tol=1e-10, max_iter=2000)
        return model.fit(x, y).coef_[0]

    story = "w ~ Normal(0, 0.05); y ~ Bernoulli(sigmoid(b + w·x))"
    return Kind(story, {"x": x, "y": y}, "w", ("map", "scikit-learn", peer))


def run(name, answer, is_ours, scale):
    import pymc as pm
    from arviz_stats.base import array_stats

    import genstory as gs

    warnings.simplefilter("ignore")
    case, result = KINDS[name](np.random.default_rng(0), scale), {}
    start = time.perf_counter()
    if answer == "estimate":
        method, _, peer = case.estimate
        values = getattr(gs.Story(case.story), method)(case.data)[case.name] if is_ours else peer()
    elif is_ours:
        values = gs.Story(case.story).posterior(case.data, seed=1).posterior[case.name]
    else:
        with pm.Model():
            case.pymc(pm)
            options = {"chains": 4, "cores": 2, "random_seed": 1, "progressbar": False}
            values = pm.sample(compute_convergence_checks=False, **options).posterior[case.name]
    result["seconds"], values = time.perf_counter() - start, np.asarray(values)
    if answer == "posterior":
        ess = array_stats.ess(values, chain_axis=0, draw_axis=1, method="bulk")
        result |= {"ess": float(np.min(ess)), "sd": values.std((0, 1)).tolist()}
        values = values.mean((0, 1))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return result | {"values": values.tolist(), "megabytes": megabytes}


def row(name, answer, peer, scale):
    command = [sys.executable, __file__, name, "--only", answer, "--scale", str(scale), "--job"]
    ours, theirs = (
        json.loads(subprocess.check_output([*command, tool], text=True).splitlines()[-1])
        for tool in ("genstory", "peer")
    )
    gap = np.max(np.abs(np.subtract(ours["values"], theirs["values"])) / ours.get("sd", 1))
    ratio = theirs["seconds"] / theirs.get("ess", 1) / (ours["seconds"] / ours.get("ess", 1))
    sizes = f"{ours['ess']:,.0f}; {theirs['ess']:,.0f}" if "ess" in ours else ""
    cells = [
        f"{ours['seconds']:.2f}",
        f"{ours['megabytes']:,.0f}",
        peer,
        f"{theirs['seconds']:.2f}",
    ]
    shown = f"{gap:.2f} sd" if sizes else f"{gap:.0e}"
    return f"| {' | '.join([name, answer, *cells, sizes, f'{ratio:.3g} ×', shown])} |"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--only", choices=("estimate", "posterior"))
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        is_ours = options.job == "genstory"
        print(json.dumps(run(options.names[0], options.only, is_ours, options.scale)))
        return
    print(
        "| Model | Answer | Seconds | Peak MB | Peer | Its seconds | ESS, ours; its | Against "
        "genstory | Largest gap |\n" + "|---" * 9 + "|"
    )
    for name in options.names:
        case = KINDS[name](np.random.default_rng(0), 1)
        peers = {"estimate": case.estimate and case.estimate[1], "posterior": case.pymc and "PyMC"}
        for answer, peer in peers.items():
            if peer and options.only in (None, answer):
                print(row(name, answer, peer, options.scale), flush=True)


if __name__ == "__main__":
    main()
