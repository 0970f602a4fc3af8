"""Roles, shapes, supports, labels and notices, without fitting."""

from pathlib import Path

import pytest
from language_cases import DATA, bound, outline

LINES = Path(__file__).with_name("readings.txt").read_text("utf-8").splitlines()[1:]


@pytest.mark.parametrize(("text", "unknowns"), [line.split(" → ") for line in LINES])
def test_unknowns(text, unknowns):
    assert outline(bound(text)) == unknowns


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("y ~ Normal(w[home] - w[away], 1)", tuple("abcde")),
        ("y ~ Normal(w·[x, log(wait), x], 1)", ("x", "log(wait)", "x (2)")),
        ("y ~ Normal(w·X, 1)", (0, 1, 2, 3)),
        ("y ~ Normal(w[1] + w[3]*x, 1)", (1, 3)),
        ("rating ~ OrderedLogistic(0, w)", ("1|2", "2|3", "3|4")),
    ],
)
def test_labels(text, labels):
    model = bound(text)
    assert model.coordinate(model.unknowns[0].axes[0]) == labels


def test_a_definition_is_reported_unless_it_is_per_row_or_only_data():
    model = bound("k = mean(x); m = a[c] + k; gap = a['b'] - a['a']; y ~ Normal(m, s^2)")
    assert [quantity.name for quantity in model.reported] == ["a", "s", "gap", "s^2"]


def test_lines_may_come_in_any_order():
    model = bound("y ~ Normal(m, 1); m = a*x; x ~ Normal(a, 1); a ~ Normal(mean(y), 1)")
    assert [draw.name for draw in model.variables] == ["a", "x", "y"]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("y ~ Normal(m, s)", []),
        ("y ~ Normal(b*Height, 1)", ["header"]),
        ("s ~ Normal(0, 1); y ~ Normal(0, s)", ["truncated_prior"]),
        ("x ~ Normal(0, 1); y ~ Normal(b*x, 1)", ["no_unknown"]),
        ("k ~ Normal(0, 1); y ~ Normal(m, 1)", ["unused"]),
        ("y ~ Normal(m, sigma2)", ["spread"]),
        ("y ~ Normal(m, 1/tau)", ["spread"]),
        ("x ~ Normal(m, sigma1); y ~ Normal(m, sigma2)", []),
        ("y ~ Normal(b*x2, 1)", ["not_a_column"]),
        ("y ~ Normal(a + b*age, 1)", ["not_a_column"]),
        ("y ~ Normal(a*b*x, 1)", []),
        ("y ~ Normal(a*X[1] + b*X[2], 1)", ["numbered_from_zero"]),
        ("y ~ Normal(m, beta⁻¹)", ["spread"]),
        ("y ~ Normal(m, tau); tau ~ Gamma(0.01, 0.01)", ["spread"]),
        ("y ~ Normal(m, 1); m ~ Normal(0, 1.0E-6)", ["spread"]),
        ("X ~ MvNormal(m, Omega); Omega ~ Wishart(5, I)", ["spread"]),
        ("y ~ N(m, sigma)", ["spread"]),
        ("y ~ N(m, sd=sigma); m ~ Normal(0, sd=1e-6)", []),
        ("y ~ Normal(a_g, 1)", ["subscript"]),
        ("y ~ Normal(a[g] + b_x*x, sigma_y); a[j] ~ Normal(0, sigma_g)", []),
        ("y ~ Normal(U[g]·V[c], 1)", ["single_numbers"]),
        ("y ~ Normal(v·tanh(W·X), 1)", ["single_numbers"]),
        ("f ~ Normal(0, 1); X[j] ~ Normal(l[j]*f, 1)", ["drawn_once"]),
        ("f[i] ~ Normal(0, 1); X[j] ~ Normal(l[j]*f, 1)", []),
        ("m = [p, q, r]; y ~ Normal(m[c], 1)", ["matched_in_order"]),
        ("e[g] ~ Normal(0, 0.5); y ~ Normal(m + e[g], s)", ["not_latent"]),
        ("e[g] ~ Normal(0, 0.5) parameter; y ~ Normal(m + e[g], s)", []),
        ("e[g] ~ Normal(0, 9); y ~ Normal(e[g] + b*x, s)", []),
        ("y ~ Normal(m, s) weighted(wait)", ["fractional_weights"]),
        ("y ~ Normal(m, s) weighted(count/1)", []),
        ("y ~ SkewNormal(4, m, s)", ["argument_order"]),
        ("y ~ SkewNormal(m, s, k)", []),
        ("count ~ BetaBinomial(a, b, 9)", ["argument_order"]),
        ("count ~ BetaBinomial(9, a, b)", []),
        ("m = [N, L, M]; y ~ Normal(m[h], 1)", []),
    ],
)
def test_notices(text, kinds):
    assert [notice.kind for notice in bound(text).notices] == kinds


def test_case_is_not_forgiven_for_a_prior_or_one_letter():
    assert outline(bound("Height ~ Normal(0, 1); y ~ Normal(Height + H, 1)")) == "Height H"


def test_a_column_outranks_a_built_in_meaning():
    data = {"y": DATA["y"], "I": DATA["x"], "i": DATA["count"]}
    assert outline(bound("y ~ Normal(b*I + k^(i), 1)", data)) == "b k"
