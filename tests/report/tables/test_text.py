import subprocess
import sys

import arviz_stats
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import genstory as gs
from genstory.report.tables.words import columns, number


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300, allow_subnormal=False))
def test_a_number_keeps_three_significant_digits(value):
    assert float(number(value)) == pytest.approx(value, rel=5.001e-3, abs=0)


@given(st.floats(-1e6, 1e6), st.floats(1e-4, 1e3))
def test_a_number_resolves_its_spread(value, spread):
    assert abs(float(number(value, spread)) - value) <= 0.051 * spread


@pytest.mark.parametrize(
    ("value", "text"),
    [(2.77e-5, "2.77e-5"), (999.7, "999.7"), (123456.7, "123457"), (-np.inf, "-inf"), (np.nan, "")],
)
def test_numbers_as_written(value, text):
    assert number(value) == text


def test_columns_line_up_with_wide_characters():
    lines = columns([["東京", "1"], ["ab\x1b", "22"]], [False, True])
    assert cell_len(lines[0]) == cell_len(lines[1])


DATA = {
    "age": [1.0, 2.0, 3.0, 5.0],
    "height": [2.0, 1.0, 4.0, 3.0],
    "g": list("abca"),
    "y": [1.0, None, 2.0, 0.5],
    "t": [1.0, 2.0, 3.0, 1.0],
    "alive": [0, 1, 1, 0],
    "toss": list("HTHH"),
    "v1": [0.0, 1.0, 2.0, 3.0],
    "v2": [1.0, 1.0, 0.0, 3.0],
}


@pytest.mark.parametrize(
    ("story", "name", "meaning"),
    [
        ("toss ~ Bernoulli(p)", "p", "parameter in (0, 1); no prior (flat)"),
        ("toss ~ Bernoulli(p)", "toss", "observed, 4 rows; H is 1"),
        ("g ~ Categorical(p)", "p", "on the simplex, 3 values (a, b, c)"),
        ("x = [age, height]; y ~ Normal(w·x, 1)", "w", "2 values (age, height)"),
        ("x = [age, height]; y ~ Normal(w·x, 1)", "x", "definition from the data"),
        ("y ~ Normal(b*age, 1)", "age", "input, 4 rows"),
        ("y ~ Normal(m, 1)", "y", "1 missing"),
        ("v ~ Normal(m, I)", "v", "4 rows of 2 values (1, 2); from columns v1, v2"),
        ("a[g] ~ Normal(m, tau); y ~ Normal(a[g], 1)", "a", "latent, 3 values (a, b, c)"),
        ('a["b"] = 2; y ~ Normal(a[g], 1)', "a", "pinned: a[b] = 2"),
        ("t ~ Exponential(r) censored(right_if=alive)", "t", "2 right-censored"),
        ("t ~ Exponential(r) weighted(age)", "t", "weights sum to 11"),
        ("n ~ DiscreteUniform(3, 9); t ~ Binomial(n, 0.5)", "n", "integers from 3 to 9"),
        ("0 < r < 2.5; y ~ Normal(r, 1)", "r", "in (0, 2.5)"),
    ],
)
def test_the_reading(story, name, meaning):
    lines = gs.Story(story).explain(DATA).lines
    assert meaning in next(line.meaning for line in lines if line.name == name)


def test_the_reading_says_whether_a_spread_is_a_variance():
    assert "var=4" in str(gs.Story("y ~ N(m, 4)").explain(DATA))
    assert "sd=4" in str(gs.Story("y ~ Normal(m, 4)").explain(DATA))


def test_the_reading_names_the_fast_paths_that_are_on():
    story, data = gs.Story("y ~ Poisson(rate)"), {"y": np.arange(5000) % 4}
    assert "Fast path: y: 5,000 rows" in str(story.explain(data))
    assert "machine code" in str(story.explain(data))
    assert "Fast path" not in str(story.explain(data, fast=False))


def test_a_reading_imports_neither_pymc_nor_matplotlib():
    code = (
        "import sys, genstory as gs; r = gs.Story('x ~ Bernoulli(p)').explain({'x': [0, 1]});"
        "str(r), r._repr_html_(); print({'pymc', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_coin_is_printed_side_by_side(coin_fit):
    text = str(coin_fit)
    row = next(line for line in text.splitlines() if line.endswith("Beta(5, 4)"))
    assert row.split()[:4] == ["theta", "0.6", "0.219", "0.571"]
    assert "95% interval (equal-tailed)" in text
    assert all(str(check).split()[0] in text for check in coin_fit.checks)


def test_the_summary_agrees_with_arviz(groups):
    ours = groups.fit.summary(0.8)
    theirs = arviz_stats.summary(groups.fit.idata, ci_prob=0.8, ci_kind="eti", round_to="none")
    names = {"lower": "eti80_lb", "upper": "eti80_ub", "ess": "ess_bulk"}
    assert set(ours.index) == set(theirs.index)
    for column in ("mean", "sd", "lower", "upper", "r_hat", "ess"):
        expected = theirs.loc[ours.index, names.get(column, column)].astype(float)
        np.testing.assert_allclose(ours[column], expected, rtol=1e-3)


def test_each_element_has_its_own_estimates(wide):
    table = wide.fit.summary()
    np.testing.assert_allclose(table["mle"], np.linalg.lstsq(wide.x, wide.y)[0], atol=1e-6)
    assert table["exact"].nunique() == 200


@pytest.mark.parametrize("prob", [0, 1, 95, "0.9", np.nan])
def test_a_bad_level_is_refused(coin_fit, prob):
    with pytest.raises(gs.GenstoryError, match="between 0 and 1"):
        coin_fit.summary(prob)


def test_a_missing_answer_is_said_in_words(separated, improper):
    assert "+inf (diverges)" in str(separated.fit)
    assert "diverges" in str(separated.fit.mle)
    assert "improper" in str(improper.fit)
    assert "nan" not in str(improper.fit).lower().split()
    assert improper.fit.summary()["mean"].isna().all()


def test_a_long_vector_is_abridged(wide):
    for text in (str(wide.fit), str(wide.fit.mle)):
        assert "190 more of w" in text
        assert "w[199]" in text
        assert len(text.splitlines()) < 50


def test_labels_cannot_drive_a_terminal(groups):
    text = str(groups.fit)
    assert "\x1b" not in text
    assert "a[[red]]" in text
    assert "a[\\x1b[31m東京]" in text
