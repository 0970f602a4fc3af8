"""Whole stories' log densities, against the same model written by hand with SciPy."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from language_cases import DATA, bound, log_density
from scipy import special, stats

import genstory as gs
from genstory.algebra.derivative import gradients
from genstory.algebra.operations import substitute
from genstory.model.density import total_density
from genstory.model.labelling import read_values

y, x, X, B, u, hit, count, wait, rating, height = map(
    DATA.get, "y x X B u hit count wait rating height".split()
)
c, g, h, home, away = (
    np.array([ord(label) - ord(first) for label in DATA[name]])
    for name, first in zip(("c", "g", "h", "home", "away"), "apLaa", strict=True)
)
rng = np.random.default_rng(1)
W, A, v3, v4, v5, v6, v12, pairs = (
    rng.normal(size=shape) for shape in ((3, 4), (4, 4), 3, 4, 5, 6, 12, (6, 2))
)
S, shares = A @ A.T + np.eye(4), np.array([0.2, 0.5, 0.3])
P, theta = special.softmax(A[:3, :3], axis=1), special.expit(W)
normal, bernoulli, mvn = stats.norm.logpdf, stats.bernoulli.logpmf, stats.multivariate_normal.logpdf
softmax = special.log_softmax(X @ W.T + v3, axis=1)[range(12), c]
line, gamma, poisson = {"a": 0.3, "b": -0.7, "s": 1.4}, stats.gamma(2, scale=2), stats.poisson(2.5)


def z(values):
    return (values - values.mean(0)) / values.std(0, ddof=1)


def cases(*rows):
    return pytest.mark.parametrize(("text", "values", "expected"), rows, ids=[r[0] for r in rows])


SOFTMAXES = (
    "c ~ Categorical(softmax(W·X + b))",
    "c ~ Categorical(softmax(X @ W.T + b))",
    "c ~ Categorical(logits=dot(W, X) + b)",
    "c ~ Categorical(softmax(W[k]·X + b[k]))",
    "c[i] ~ Categorical(softmax(sum(W[k, j]*X[i, j]) + b[k]))",
    "eta[k] = W[k]ᵀX + b[k]; c ~ Categorical(softmax(eta))",
    "p[k] = softmax(W[k]·X + b[k]); c ~ Categorical(p)",
    "p[k] = exp(W[k]·X + b[k])/sum(exp(W[j]·X + b[j])); c ~ Categorical(p)",
    "p[k] = exp(W[k]·X + b[k])/sum(exp(W[k]·X + b[k])); c ~ Categorical(p)",
    "f = exp(W·X + b); c ~ Categorical(f/sum(f))",
)
LOGISTICS = (
    "hit ~ Bernoulli(σ(a + b*x))",
    "logit(p) = a + b*x; hit ~ Bern(p)",
    "log(p/(1 - p)) = a + b*x; hit ~ Bern(p)",
    "hit ~ Bernoulli(1/(1 + exp(-(a + b·x))))",
    "hit ~ Bernoulli(logit⁻¹(a + b*x))",
    "hit^(i) ~ Binomial(1, logit_p=a + b*x^(i))",
)
SPREADS = {
    **dict.fromkeys(("Normal(0, s)", "Normal(0, s^2)", "𝒩(0, s²)", "Normal(0, s² I)"), 1.4),
    **dict.fromkeys(("N(0, s)", "Normal(0, var=s)", "Normal(0, s*I)"), 1.4**0.5),
    **dict.fromkeys(("Normal(0, sd=s^2)", "N(0, sigma=s^2)"), 1.4**2),
    "Normal(0, precision=s)": 1.4**-0.5,
    "Normal(0, sqrt(s^2 + 1))": 2.96**0.5,
}


@cases(
    *((text, {"W": W, "b": v3}, softmax) for text in SOFTMAXES),
    *((t, {"a": 0.3, "b": -0.7}, bernoulli(hit, special.expit(0.3 - 0.7 * x))) for t in LOGISTICS),
    *((f"y ~ {law}", {"s": 1.4}, normal(y, 0, sd)) for law, sd in SPREADS.items()),
    (
        "c ~ Categorical(pi); B[j] ~ Bernoulli(theta[c, j])",
        {"pi": shares, "theta": theta},
        np.log(shares[c]) + bernoulli(B, theta[c]).sum(1),
    ),
    ("B[j] ~ Bernoulli(theta[j][c])", {"theta": theta.T}, bernoulli(B, theta[c])),
    ("X ~ Normal(mu[c], Sigma)", {"mu": W, "Sigma": S}, mvn(X - W[c], cov=S)),
    (
        "X ~ MvNormal(mu[hit], precision=Q[hit])",
        {"mu": W[:2], "Q": [S, 2 * S]},
        [mvn(X[n], W[hit[n]], np.linalg.inv(S * (1 + hit[n]))) for n in range(12)],
    ),
    ("X ~ Normal(0, diag(s[c]^2))", {"s": theta}, normal(X, 0, theta[c])),
    ("X ~ MvNormal(0, Λ⁻¹)", {"Lambda": S}, mvn(X, cov=np.linalg.inv(S))),
    ("X ~ MvNormal(0, s^2*I + r^2)", {"s": 2, "r": 3}, mvn(X, cov=4 * np.eye(4) + 9)),
    ("X ~ MvNormal(0, (1 - r)*I + r)", {"r": 0.3}, mvn(X, cov=0.7 * np.eye(4) + 0.3)),
    ("y ~ Normal(Xᵀ·A·X, 1)", {"A": A}, normal(y, np.einsum("ij,jk,ik->i", X, A, X))),
    ("k = 2; wait/k ~ Exponential(r)", {"r": 3}, stats.expon.logpdf(wait, scale=2 / 3)),
    ("wait/max(wait) ~ Exponential(r)", {"r": 3}, stats.expon.logpdf(wait, scale=wait.max() / 3)),
    ("k = sd(y); (max(y) - y)/k ~ Normal(m, 1)", {"m": 0}, normal(y, y.max(), y.std(ddof=1))),
    ("y ~ Normal(sum(w*X/2), 1)", {"w": v4}, normal(y, X @ v4 / 2)),
    ("y ~ Normal(max(w, 0)·X, 1)", {"w": v4}, normal(y, X @ np.maximum(v4, 0))),
    ("y ~ Normal(b*mean([1, 2, 6]), 1)", {"b": 0.5}, normal(y, 1.5)),
    ("y[t+2] ~ Normal(y[t+1] + b*y[t], 1)", {"b": 0.5}, normal(y[2:], y[1:-1] + y[:-2] / 2)),
    ("Φ⁻¹(p) = b*x; hit ~ Bernoulli(p)", {"b": 0.5}, bernoulli(hit, special.ndtr(x / 2))),
    (
        "(count > 0) ~ Bernoulli(p); count ~ Poisson(r) truncated(1, inf) weighted(count > 0)",
        {"p": 0.6, "r": 2.5},
        np.log(np.where(count > 0, 0.6 * poisson.pmf(count) / poisson.sf(0), 0.4)),
    ),
    (
        "X ~ MvNormal(0, diag(s)·R·diag(s)); R ~ LKJ(1)",
        {"s": np.sqrt(np.diag(S)), "R": S / np.sqrt(np.outer(np.diag(S), np.diag(S)))},
        mvn(X, cov=S),
    ),
    (
        "[x, y] ~ Normal([0, m], [[p^2, r*p*q], [r*p*q, q^2]])",
        {"m": 1, "p": 2, "q": 3, "r": 0.5},
        mvn(np.c_[x, y], [0, 1], [[4, 3], [3, 9]]),
    ),
    (
        "theta[i] ~ Normal(0, 1); B[i, j] ~ Bernoulli(sigmoid(theta[i] - b[j]))",
        {"theta": v12, "b": v4},
        bernoulli(B, special.expit(v12[:, None] - v4)),
    ),
    (
        "hit ~ Bernoulli(Φ(k[home] - k[away]))",
        {"k": v5},
        bernoulli(hit, special.ndtr(v5[home] - v5[away])),
    ),
    ("y ~ Normal(m[c, rating], 1)", {"m": W}, normal(y, W[c, rating - 1])),
    ("y ~ Normal(m[x > 0], 1)", {"m": [1, 2]}, normal(y, 1 + (x > 0))),
    ("y ~ Normal(m[c] - m['b'], 1)", {"m": v3}, normal(y, v3[c] - v3[1])),
    (
        "y ~ Normal(b*(c == 'b' and not hit or h != 'L'), 1)",
        {"b": 2},
        normal(y, 2 * ((c == 1) & (hit == 0) | (h != 0))),
    ),
    (
        "y ~ Normal(sum(b[k]*x^k), 1) for k in 0..2",
        {"b": v3},
        normal(y, np.polyval(v3[::-1], x)),
    ),
    ("y ~ Normal(w·[1, x, x²], 1)", {"w": v3}, normal(y, np.polyval(v3[::-1], x))),
    ("y ~ Normal(w·standardize(X), 1)", {"w": v4}, normal(y, z(X) @ v4)),
    ("y ~ Normal(sum(w[j]*standardize(X[j])), 1)", {"w": v4}, normal(y, z(X) @ v4)),
    (
        "y ~ Normal(b*max(X) + max(x) - min(x, 0), 1)",
        {"b": 2},
        normal(y, 2 * X.max(1) + x.max() - x.clip(max=0)),
    ),
    (
        "y ~ Normal(mean(y) + b*center(x), sd(y))",
        {"b": 2},
        normal(y, y.mean() + 2 * (x - x.mean()), y.std(ddof=1)),
    ),
    ("y ~ Normal(-b^2 + 2^-x^2 - 2x, 1)", {"b": 2}, normal(y, -4 + 2 ** -(x**2) - 2 * x)),
    ("log(wait) ~ Normal(a, s)", {"a": 1, "s": 2}, stats.lognorm.logpdf(wait, 2, 0, np.e)),
    ("1/wait ~ Gamma(2, r)", {"r": 3}, stats.invgamma.logpdf(wait, 2, 0, 3)),
    ("standardize(y) ~ Normal(a, 1)", {"a": 1}, normal(z(y), 1) - np.log(y.std(ddof=1))),
    ("y - x ~ Normal(a, 1)", {"a": 1}, normal(y - x, 1)),
    ("rating - 1 ~ Poisson(r)", {"r": 2.5}, poisson.logpmf(rating - 1)),
    ("(y > 0) ~ Bernoulli(p)", {"p": 0.3}, bernoulli(y > 0, 0.3)),
    ("y[t] ~ Normal(a + b*y[t-2], s)", line, normal(y[2:], 0.3 - 0.7 * y[:-2], 1.4)),
    ("y[t+1] ~ Normal(a*x[t+1] + b*y[t], s)", line, normal(y[1:], 0.3 * x[1:] - 0.7 * y[:-1], 1.4)),
    (
        "y[t] ~ Normal(sum(f[k]*y[t-k]), 1) for k in 1..3",
        {"f": v3},
        normal(y[3:], v3 @ [y[2:-1], y[1:-2], y[:-3]]),
    ),
    (
        "r = y - a*x; d[t] = r[t-1]; y ~ Normal(a*x + b*d, s)",
        line,
        normal((y - 0.3 * x)[1:], -0.7 * (y - 0.3 * x)[:-1], 1.4),
    ),
    ("X[t] ~ MvNormal(A·X[t-1], S)", {"A": A, "S": S}, mvn(X[1:] - X[:-1] @ A.T, cov=S)),
    ("c[t] ~ Categorical(P[c[t-1]])", {"P": P}, np.log(P[c[:-1], c[1:]])),
    (
        "B ~ Multinomial(sum(B), p)",
        {"p": [0.1, 0.2, 0.3, 0.4]},
        stats.multinomial.logpmf(B, B.sum(1), [0.1, 0.2, 0.3, 0.4]),
    ),
    (
        "rating ~ OrderedLogistic(b*x, cut) weighted(count)",
        {"b": 2, "cut": [-1, 0, 2]},
        count
        * np.log(
            np.diff(special.expit([-inf, -1, 0, 2, inf] - 2 * x[:, None]))[range(12), rating - 1]
        ),
    ),
    (
        "wait ~ Gamma(2, scale=k) censored(right_if=hit)",
        {"k": 2},
        np.where(hit, gamma.logsf(wait), gamma.logpdf(wait)),
    ),
    (
        "wait ~ Gamma(2, r) censored(left_if=x > 0)",
        {"r": 0.5},
        np.where(x > 0, gamma.logcdf(wait), gamma.logpdf(wait)),
    ),
    (
        "wait ~ Gamma(2, r) censored(right_if=hit) truncated(0.01, 30)",
        {"r": 0.5},
        np.where(hit, np.log(gamma.sf(wait) - gamma.sf(30)), gamma.logpdf(wait))
        - np.log(gamma.cdf(30) - gamma.cdf(0.01)),
    ),
    (
        "wait ~ Gamma(2, r) censored(right_if=wait > 0)",
        {"r": 2000},
        np.log1p(2000 * wait) - 2000 * wait,
    ),
    (
        "log(wait) ~ Normal(a, 1) censored(right_if=hit)",
        {"a": 0},
        np.where(hit, stats.lognorm.logsf(wait, 1), stats.lognorm.logpdf(wait, 1)),
    ),
    ("y ~ Normal(m, 1) truncated(-5, 5)", {"m": 90}, stats.truncnorm.logpdf(y, -95, -85, 90)),
    ("y ~ Normal(m, 1) truncated(-5, inf)", {"m": -90}, stats.truncnorm.logpdf(y, 85, inf, -90)),
    (
        "count ~ Poisson(r) censored(right_if=hit)",
        {"r": 2.5},
        np.where(hit, poisson.logsf(count), poisson.logpmf(count)),
    ),
    (
        "rating ~ Poisson(r) censored(left_if=hit)",
        {"r": 2.5},
        np.where(hit, poisson.logcdf(rating - 1), poisson.logpmf(rating)),
    ),
    (
        "rating ~ Poisson(r) censored(1, 4)",
        {"r": 2.5},
        np.array([poisson.logcdf(1), *poisson.logpmf([2, 3]), poisson.logsf(3)])[rating - 1],
    ),
    (
        "rating ~ Poisson(r) truncated(1, inf)",
        {"r": 2.5},
        poisson.logpmf(rating) - poisson.logsf(0),
    ),
    (
        "rating ~ Poisson(r) truncated(1, 4)",
        {"r": 5000},
        stats.poisson.logpmf(rating, 5000)
        - special.logsumexp(stats.poisson.logpmf([1, 2, 3, 4], 5000)),
    ),
    (
        "count ~ Mixture([p, 1 - p], [Point(0), Poisson(r)])",
        {"p": 0.3, "r": 2.5},
        np.log(0.3 * (count == 0) + 0.7 * poisson.pmf(count)),
    ),
    (
        "spent = wait*hit; spent ~ Mixture([p, 1 - p], [Point(0), Exponential(r)])",
        {"p": 0.3, "r": 2},
        np.where(hit, np.log(0.7 * 2) - 2 * wait, np.log(0.3)),
    ),
    (
        "X ~ Mixture(w, [Normal(0, I), MvNormal(m, S)])",
        {"w": [0.3, 0.7], "m": v4, "S": S},
        np.logaddexp(np.log(0.3) + normal(X).sum(1), np.log(0.7) + mvn(X, v4, S)),
    ),
    (
        "count ~ NegativeBinomial(n=k, p=p)",
        {"k": 2.5, "p": 0.3},
        stats.nbinom.logpmf(count, 2.5, 0.3),
    ),
    (
        "v = wait*hit; v ~ Weibull(k, r) censored(right_if=not hit)",
        {"k": 0.7, "r": 2},
        hit * stats.weibull_min.logpdf(wait, 0.7, 0, 2),
    ),
    ("y ~ Normal(a*count^b, 1)", {"a": 2, "b": 0.5}, normal(y, 2 * count**0.5)),
    (
        "count ~ Poisson(r*rating^k)",
        {"r": 2, "k": 0.5},
        stats.poisson.logpmf(count, 2 * rating**0.5),
    ),
    (
        "y ~ Normal(1/(1 + (count/k)^b), 1)",
        {"k": 2, "b": 0.5},
        normal(y, 1 / (1 + (count / 2) ** 0.5)),
    ),
    ("y ~ Normal(sqrt(a*count), 1)", {"a": 2}, normal(y, np.sqrt(2 * count))),
    (
        "y ~ Mixture([0.5, 0.5], [Normal(0, 1), LogNormal(m, 1)])",
        {"m": 0},
        np.log((stats.norm.pdf(y) + stats.lognorm.pdf(y, 1)) / 2),
    ),
    ("wait ~ Gamma(mu=m, sigma=s)", {"m": 4, "s": 8**0.5}, gamma.logpdf(wait)),
)
def test_likelihood(text, values, expected):
    model = bound(text).filled
    assert log_density(model, values) == pytest.approx(np.sum(expected), rel=1e-9)
    # A branch that is not taken, such as a censored row's density, must not spoil a derivative.
    point = read_values(model, values, "values")
    for slope in gradients(total_density(model.observed[-1], model.ranges), list(point)):
        for derivative in (slope, *gradients(slope, list(point))):
            assert np.isfinite(substitute(derivative, point).array()).all()


@cases(
    (
        "a[g] ~ Normal(m + k*u[g], 2); y ~ Normal(a[g], 1)",
        {"a": v6, "m": 1, "k": 3},
        normal(v6, 1 + 3 * u[::2], 2),
    ),
    (
        "f = m + k*u; a[g] ~ Normal(f[g], 2); y ~ Normal(a[g], 1)",
        {"a": v6, "m": 1, "k": 3},
        normal(v6, 1 + 3 * u[::2], 2),
    ),
    (
        "a[g] ~ Normal(b[h[g]], 2); y[i] ~ Normal(a[g[i]], 1)",
        {"a": v6, "b": v3},
        normal(v6, v3[h[::2]], 2),
    ),
    (
        "(a[g], b[g]) ~ MvNormal([0, u[g]], S); y ~ Normal(a[g] + b[g]*x, 1)",
        {"[a, b]": pairs, "S": S[:2, :2]},
        mvn(pairs - np.c_[np.zeros(6), u[::2]], cov=S[:2, :2]),
    ),
    ("l[t] ~ Normal(l[t-1], 2); y ~ Normal(l, 1)", {"l": v12}, normal(np.diff(v12), 0, 2)),
    (
        "P[k] ~ Dirichlet(1, 2, 3); c[t] ~ Categorical(P[c[t-1]])",
        {"P": P},
        [stats.dirichlet.logpdf(row, [1, 2, 3]) for row in P],
    ),
    ("s ~ Normal(1, 2); y ~ Normal(0, s)", {"s": 3}, stats.truncnorm.logpdf(3, -0.5, inf, 1, 2)),
    ("m ~ Normal(0, 1); abs(m) < 2; y ~ Normal(m, 1)", {"m": 1}, stats.truncnorm.logpdf(1, -2, 2)),
    ("s^2 ~ InverseGamma(2, 3); y ~ Normal(0, s)", {"s²": 4}, stats.invgamma.logpdf(4, 2, 0, 3)),
    ("m ~ Normal(mean(y), sd(y)); y ~ Normal(m, 1)", {"m": 1}, normal(1, y.mean(), y.std(ddof=1))),
    (
        "f = log(wait); k = mean(f); m ~ Normal(k, 1); wait ~ LogNormal(m, 1)",
        {"m": 1},
        normal(1, np.log(wait).mean()),
    ),
    ("m[c] ~ Normal(0, 1); m['a'] = 5; y ~ Normal(m[c], 1)", {"m": [5, 1, 2]}, normal([1, 2])),
)
def test_prior(text, values, expected):
    density = log_density(bound(text), values, observed=False)
    assert density == pytest.approx(np.sum(expected), rel=1e-9)


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_a_constant_with_labels_is_looked_up_by_them(kind):
    constants = {"m": kind({"c": 1, "a": 2, "b": 3}), "base": "b"}
    model = bound("y ~ Normal(m[c] + (c == base), s)", constants=constants)
    expected = normal(y, np.array([2, 4, 1])[c]).sum()
    assert log_density(model, {"s": 1}) == pytest.approx(expected)


def test_labels_fix_an_order_and_add_unseen_ones():
    model = bound("c ~ Categorical(p)", labels={"c": ["z", "c", "b", "a"]})
    assert log_density(model, {"p": [0.4, 0.1, 0.2, 0.3]}) == pytest.approx(4 * np.log(0.006))


@pytest.mark.parametrize(
    "flips", [list("HHT"), ["yes", "yes", "no"], [True, True, False], list("bba"), [2, 2, 1]]
)
def test_which_label_is_one(flips):
    model = bound("x ~ Bernoulli(p)", {"x": flips})
    assert log_density(model, {"p": 0.9}) == pytest.approx(np.log(0.081))


def test_a_mark_for_no_value_is_not_an_outcome():
    with pytest.raises(gs.DataError, match="If it means no value"):
        bound("x ~ Bernoulli(p)", {"x": ["yes", "yes", "NA"]})


def test_missing_values():
    data = {"x": [1, None, 3, 4], "y": [1, 2, None, 5]}
    model = bound("y ~ Normal(b*x, 1)", data)
    assert log_density(model, {"b": 1}) == pytest.approx(normal([0, 1]).sum())
    assert {notice.kind for notice in model.notices} == {"rows_left_out", "missing"}


def test_samples_of_unequal_length_and_scalars():
    data = {"old": [1, 2], "new": [3, 4, 5], "s": 2.0, "extra": 7}
    model = bound("old, new, extra ~ Normal(m, s)", data)
    assert log_density(model, {"m": 1}) == pytest.approx(normal([1, 2, 3, 4, 5, 7], 1, 2).sum())


def test_numbered_columns_are_a_vector_in_the_order_of_their_numbers():
    data = {f"x{number}": [float(number)] for number in (10, 2, 1)} | {"y": [0]}
    model = bound("y ~ Normal(w·x + x[10], 1)", data)
    assert log_density(model, {"w": [100, 10, 1]}) == pytest.approx(normal(140))
