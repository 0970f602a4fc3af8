import numpy as np
import pytest
from latent_plans import checked_likelihood
from scipy import integrate, stats

import genstory as gs
from genstory.plan.density.missing import with_missing_latents

NAN = np.nan
X, Y = np.array([0.5, NAN, 2.0, NAN, 1.0]), np.array([1.0, 2.0, 3.5, 0.2, NAN])


def test_a_gap_that_nothing_needs_makes_no_latent():
    model = gs.Story("y ~ Normal(mu, s)")._bind({"y": Y})
    assert with_missing_latents(model) is model


def test_a_missing_normal_predictor():
    text = "x ~ Normal(m, 1)\ny ~ Normal(b*x, 1)"
    expected = np.nansum(stats.norm(1).logpdf(X)) + np.nansum(stats.norm(2 * X).logpdf(Y))
    expected += stats.norm(2, np.sqrt(5)).logpdf(Y[[1, 3]]).sum()
    assert checked_likelihood(text, {"x": X, "y": Y}, m=1, b=2)[0] == pytest.approx(expected)


@pytest.mark.parametrize("line", ["x ~ LogNormal(m, 1)", "log(x) ~ Normal(m, 1)"])
def test_a_missing_positive_predictor(line):
    law = stats.lognorm(1)
    expected = np.nansum(law.logpdf(X)) + np.nansum(stats.norm(2 * X).logpdf(Y))
    for y in Y[[1, 3]]:
        area = integrate.quad(lambda x, y=y: law.pdf(x) * stats.norm.pdf(y - 2 * x), 0, 20)[0]
        expected += np.log(area)
    log_likelihood = checked_likelihood(f"{line}\ny ~ Normal(b*x, 1)", {"x": X, "y": Y}, m=0, b=2)[
        0
    ]
    assert log_likelihood == pytest.approx(expected)


def test_a_missing_label():
    data = {"c": ["a", None, "b", "b"], "y": [0.1, 1.0, 2.2, 1.5]}
    each = np.array([[0.3], [0.7]]) * stats.norm([[0], [2]]).pdf(data["y"])
    expected = np.log([each[0, 0], each[:, 1].sum(), each[1, 2], each[1, 3]]).sum()
    text = "c ~ Categorical(pi)\ny ~ Normal(mu[c], 1)"
    assert checked_likelihood(text, data, pi=[0.3, 0.7], mu=[0, 2])[0] == pytest.approx(expected)


def test_part_of_a_vector_still_counts():
    cov = np.array([[1.0, 0.5], [0.5, 2.0]])
    expected = stats.multivariate_normal([1, 2], cov).logpdf([[0.5, 1.0], [2.0, 3.5]]).sum()
    expected += stats.norm(2, np.sqrt(2)).logpdf([2.0, 0.2]).sum() + stats.norm(1).logpdf(1.0)
    data = {"v": np.column_stack([X, Y])}
    log_likelihood = checked_likelihood("v ~ MvNormal(m, S)", data, m=[1, 2], S=cov)[0]
    assert log_likelihood == pytest.approx(expected)


@pytest.mark.parametrize("lead", [[], [NAN], [NAN, NAN]])
def test_a_gap_in_a_series_is_bridged(lead):
    y = [*lead, 1.0, 0.7, NAN, 0.9, 0.1]
    expected = stats.norm([0.5, 0.175, 0.45], [1, np.sqrt(1.25), 1]).logpdf([0.7, 0.9, 0.1]).sum()
    log_likelihood = checked_likelihood("y[t] ~ Normal(phi*y[t-1], 1)", {"y": y}, phi=0.5)[0]
    assert log_likelihood == pytest.approx(expected)
