"""Normal vectors with missing elements, by pattern and with a latent for each element."""

import numpy as np
import pytest
from latent_plans import checked_likelihood
from scipy import stats

import genstory as gs

PLAIN = "v ~ MvNormal(mu, S)"


def rows(count=40, scales=1.0, shift=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=count)
    v = rng.multivariate_normal([1, 2, 3], 0.5 + 0.5 * np.eye(3), count) + np.outer(x, [1, 0, -1])
    v = np.where(rng.random(v.shape) < 0.2, np.nan, v * scales + shift)
    v[3] = np.nan
    return {"v": v, "x": x, "n": rng.integers(3, size=count)}


def test_weighted_rows_have_the_density_of_what_is_there():
    data, mu, cov = rows(), np.array([1.0, 2, 4]), 0.3 + np.diag([1.0, 2, 3])
    value, plan = checked_likelihood(PLAIN + " weighted(n)", data, mu=mu, S=cov)
    expected = sum(
        n * stats.multivariate_normal(mu[at], cov[at][:, at]).logpdf(v[at])
        for v, at, n in zip(data["v"], ~np.isnan(data["v"]), data["n"], strict=True)
        if at.any()
    )
    assert value == pytest.approx(expected, rel=1e-12)
    assert "patterns of missing elements" in plan.methods[1]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (PLAIN, "mle"),
        ("v ~ MvNormal(a + b*x, S); b[j] ~ Normal(0, 1) for j in 1..3", "map"),
        ("v ~ MvNormal(mu, precision=P); x ~ Normal(mu[0], 1)", "mle"),
    ],
)
def test_both_ways_agree(text, kind):
    quick, plain = (getattr(gs.Story(text), kind)(rows(), fast=fast) for fast in (True, False))
    assert any("patterns" in method for method in quick.methods)
    assert quick.status == plain.status
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood)
    for name in plain:
        np.testing.assert_allclose(quick[name], plain[name], rtol=1e-5, atol=1e-7)
        np.testing.assert_allclose(quick.se[name], plain.se[name], rtol=1e-4)


def test_units_make_no_difference():
    scales, shift = np.array([1e-3, 1, 1e4]), np.array([5, 2020, -1e7])
    plain, moved = (gs.Story(PLAIN).mle(data) for data in (rows(), rows(40, scales, shift)))
    np.testing.assert_allclose((moved["mu"] - shift) / scales, plain["mu"], rtol=1e-6)
    np.testing.assert_allclose(
        moved["S"] / np.outer(scales, scales), plain["S"], rtol=1e-6, atol=1e-7
    )


def test_a_pair_that_is_never_seen_together_has_no_one_covariance():
    v = rows(60)["v"]
    v[::2, 0], v[1::2, 2] = np.nan, np.nan
    statuses = gs.Story(PLAIN).mle({"v": v}).element_status["S"].values
    np.testing.assert_array_equal(np.argwhere(statuses != "ok"), [[0, 2], [2, 0]])
    assert statuses[0, 2] == "not_unique"


def test_a_column_that_repeats_another_is_a_boundary():
    v = rows()["v"]
    v[:, 2] = np.where(np.isnan(v[:, 2]), np.nan, 2 * v[:, 0] + 1)
    mle = gs.Story(PLAIN).mle({"v": v})
    assert dict(mle.status) == {"mu": "ok", "S": "boundary"} and mle.log_likelihood == np.inf
    assert float(mle["mu"][2]) == pytest.approx(2 * float(mle["mu"][0]) + 1)


@pytest.mark.slow
def test_the_joint_density_at_the_map_is_pymcs():
    story = gs.Story("mu ~ Normal(0, 5); S ~ InverseWishart(5, I); " + PLAIN, {"I": np.eye(3)})
    (check,) = (x for x in story.fit(rows(), 1, draws=200).checks if x.name == "pymc")
    assert check.passed and "the MAP" in check.message
