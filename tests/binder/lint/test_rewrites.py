"""Stories that would be misread are refused, and the rewrite that is offered is then accepted."""

import pytest
from language_cases import DATA, bound, log_density
from scipy import stats

import genstory as gs

# The story, the part at fault, and what the fix says to write in its place.
REWRITES = [
    ("y ~ Normal(b*(x - xbar), 1)", "xbar", "mean(x)"),
    ("y ~ Normal(b*log_wait, 1)", "log_wait", "log(wait)"),
    ("y ~ Normal(a*wait + b*wait2, 1)", "wait2", "wait^2"),
    ("y ~ Normal(b*y_prev, 1)", "y_prev", "y[t-1]"),
    ("X ~ Normal(m, I); hit ~ Bernoulli(sigmoid(w.X + b))", "w.X", "w·X"),
    ("hit ~ Bernoulli(logit(b*x))", "logit(b*x)", "sigmoid(b*x)"),
    ("p = probit(b*x); hit ~ Bernoulli(p)", "probit(b*x)", "Phi(b*x)"),
    ("y ~ Normal(b*(rating == 1 or 2), 1)", "rating == 1 or 2", "rating == 1 or rating == 2"),
    ("y ~ Normal(a + b*x > 0, 1)", "b*x > 0", "b*(x > 0)"),
    ("wait ~ Exponential(scale)", "(scale)", "(scale=scale)"),
    ("wait ~ Gamma(shape, scale)", "(shape, scale)", "(shape=shape, rate=scale)"),
    ("wait ~ Weibull(k, rate)", "rate", "1/rate"),
    ("y ~ StudentT(mu, s, nu)", "(mu, s, nu)", "(nu=mu, mu=s, sigma=nu)"),
    ("count ~ NB(r, q); q ~ Beta(1, 1)", "r, q", "mu=r, alpha=q"),
    ("y ~ Normal(m, s^-2)", "s^-2", "precision=s^-2"),
    ("y ~ Normal(m, v/4); v ~ InverseGamma(2, 1)", "v/4", "var=v/4"),
    ("y ~ Normal(m, var_y)", "var_y", "var=var_y"),
    ("y ~ dnorm(mu, tau)", "dnorm(mu, tau)", "Normal(mu, precision=tau)"),
    ("[a, b] ~ MvNormal(m, S); y ~ Normal(a[hit] + b[hit]*x, 1)", "[a, b]", "[a[hit], b[hit]]"),
    ("a, b ~ MvNormal([0, 0], S); y ~ Normal(a + b*x, 1)", "a, b", "[a, b]"),
    ("X ~ Normal(m, B + 1)", "X ~ Normal(m, B + 1)", "X[j] ~ Normal(m[j], (B + 1)[j])"),
    ("B[i] ~ Bernoulli(p[hit, i])", "B[i] ~ Bernoulli(p[hit, i])", "B[j] ~ Bernoulli(p[hit, j])"),
]


@pytest.mark.parametrize(("text", "fault", "rewrite"), REWRITES)
def test_the_offered_rewrite_is_accepted(text, fault, rewrite):
    with pytest.raises(gs.StoryError) as caught:
        bound(text)
    assert rewrite in caught.value.fix
    assert bound(text.replace(fault, rewrite)).observed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ Normal(([1, 0, 1, 1]*w)·X, 1)", "w may be one number"),
        ("y ~ Normal(sum(k*w*X), 1)", "w may be one number"),
        ("l[j] ~ HalfCauchy(1); z ~ Normal(0, 1); w = z*l*k; y ~ Normal(w·X, 1)", "z may be one"),
        ("y ~ Normal(b[0] + k*x + b·X, 1)", "also one of the weights"),
        ("y ~ Normal(b[0] + sum(b[j]*X[j]), 1)", "also one of the weights"),
        ("w[j] ~ Normal(w[j-1], 1); y ~ Normal(w·X, 1)", "j is the row"),
        ("y ~ Normal(sum(w[i]*X[i]), 1)", "i is the row"),
        ("m = a + b*x; y ~ Normal(mu, 1)", "no line uses m"),
        ("m[g] = mean(x); y ~ Normal(b*m[g], 1)", "not within each g"),
        ("z[i] ~ Categorical([0.3, 0.7]); y ~ Normal(m*(z == 2), 1)", "z has no label 2"),
        ("z ~ Multinomial(1, p); p ~ Dirichlet(1, 1); y ~ Normal(z·m, 1)", "each row's class"),
        ("count ~ neg_binomial(a, b)", "two ways"),
        ("wait ~ Gamma(mu=m, sigma=-1)", "-1 is not allowed as sigma="),
    ],
)
def test_refused(text, words):
    with pytest.raises(gs.StoryError, match=words):
        bound(text)


@pytest.mark.parametrize(
    "text",
    [
        "x ~ Normal(xbar, s.x); y ~ Normal(a + b.x*x, sigma.y)",
        "x ~ Normal(μx, σx); y ~ Normal(μy + r*σy/σx*(x - μx), σy)",
        "y ~ Normal((bx + a[g])*x, 1)",
        "hit ~ Bernoulli(p_hit); y ~ Normal(b_hit*hit, 1)",
        "y ~ Normal(mu, mu)",
        "x ~ Normal(mean_x, 1); y ~ Normal(b*(x - mean_x), 1)",
        "wait ~ Gamma(beta, alpha)",
    ],
)
def test_names_that_only_look_like_mistakes(text):
    assert bound(text).observed


def test_a_lag_may_be_a_constant():
    model = bound("y[t] ~ Normal(b*y[t-K], 1)", constants={"K": 4})
    expected = stats.norm.logpdf(DATA["y"][4:], DATA["y"][:-4] / 2).sum()
    assert log_density(model, {"b": 0.5}) == pytest.approx(expected)


def test_dates_in_any_spelling_must_rise_for_a_lag():
    data = {"t": ["16/01/2024", "15/01/2024", "14/01/2024"], "y": DATA["y"][:3]}
    with pytest.raises(gs.DataError, match="does not follow"):
        bound("y[t] ~ Normal(b*y[t-1], 1)", data)


def test_a_text_label_is_taken_back_by_its_position():
    text = 'coin ~ Categorical([0.5, 0.5]) once; hit ~ Bernoulli(where(coin == "fair", 0.5, 0.9))'
    model = bound(text, labels={"coin": ["fair", "bent"]})
    assert log_density(model, {"coin": 1.0}) == log_density(model, {"coin": "bent"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ Normal(A*exp(-kx), 1)", "For a product write k*x"),
        ("y ~ Normal(Ae^(k*x), 1)", "write A*exp"),
        ("q = 1 - p; hit ~ Bernoulli(2*pq)", "write p*q"),
        ("wait ~ Gamma(k, θ)", "Gamma(shape=k, scale=θ)"),
        ("wait ~ Weibull(λ, k)", "Weibull(scale=λ, shape=k)"),
        ("y ~ Normal(kx*x, sx)", None),
        ("y ~ Normal(Ae^2, 1)", None),
        ("wait ~ Weibull(k, λ)", None),
        ("wait ~ Weibull(k, exp(a + b*x^2))", None),
    ],
)
def test_letters_that_books_read_otherwise_get_a_notice(text, words):
    kinds = ("touching_letters", "argument_order")
    said = [notice.message for notice in bound(text).notices if notice.kind in kinds]
    assert [words in message for message in said] == ([True] if words else [])
