import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from markdown_it import MarkdownIt

import genstory as gs
from genstory.algebra.expression import constant
from genstory.report.tables.mathml import mathml
from genstory.report.working.printing import Printer
from genstory.report.working.styles import TEXT
from genstory.teaching.formulas.evaluation import evaluate
from genstory.teaching.formulas.nodes import letter

COIN = gs.Story("theta ~ Beta(2, 2); x ~ Bernoulli(theta)"), {"x": list("HHTHT")}
LINE = {"x": [0, 1, 2, 3], "y": [1, 3, 2, 5]}


def text_of(story, data):
    return re.sub(r"\s+", " ", str(gs.Story(story).derive(data)))


def test_the_coin_reads_as_a_lecture_has_it():
    text = str(COIN[0].derive(COIN[1]))
    for line in (
        "L(θ) = Πᵢ θ^xᵢ (1 − θ)^(1 − xᵢ) = θ^(Σᵢ xᵢ) (1 − θ)^(n − Σᵢ xᵢ)",
        "∂ℓ/∂θ = (Σᵢ xᵢ)/θ − (n − Σᵢ xᵢ)/(1 − θ) = 0",
        "θ_MLE = (Σᵢ xᵢ)/n = 3/5 = 0.6",
        "θ | data ~ Beta(α_post, β_post) = Beta(5, 4)",
        "θ_MAP = (α + Σᵢ xᵢ − 1)/(n + α + β − 2) = (2 + 3 − 1)/(5 + 2 + 2 − 2) = 0.5714",
    ):
        assert line in text


def test_least_squares_and_ridge_are_named():
    text = text_of("a, b ~ Normal(0, 1); y ~ Normal(a + b*x, 2)", LINE)
    assert "least squares. β_MLE = (Xᵀ X)⁻¹ Xᵀ y = [1.1, 1.1]" in text
    assert "ridge" in text
    assert "β_MAP = (Xᵀ X + (σ²/τ²) I)⁻¹ Xᵀ y = [0.6111, 1.019]" in text  # [66, 110]/108


def test_a_closed_form_that_no_table_lists_is_found():
    text = text_of("x ~ Beta(theta, 1)", {"x": np.exp([-1.0, -3.0])})
    assert "θ_MLE = −n/(Σᵢ log(xᵢ)) = −2/(−4) = 0.5" in text


def test_with_no_closed_form_it_gives_the_score_equations_and_says_so():
    text = text_of("y ~ Bernoulli(sigmoid(b*x))", {"x": [1, 1, 1, 1], "y": [1, 1, 1, 0]})
    assert "∂ℓ/∂b = Σᵢ xᵢ (yᵢ − sigmoid(b xᵢ)) = 0" in text
    assert "no closed form for the MLE of b" in text
    assert f"b_MLE = {np.log(3):.4g}" in text


@pytest.mark.parametrize(
    ("story", "data", "says", "never"),
    [
        ("y ~ Bernoulli(p); p < 0.5", {"y": [1, 1, 0]}, "p_MLE = 0.5", "0.6667"),
        ("y ~ Bernoulli(p); p < 0.5", {"y": [1, 1, 0]}, "cut to the range", "~ Beta"),
        ("y ~ Normal(m, s)", {"y": [2, 2, 2]}, "not with these numbers", "s_MLE = √"),
        ("y ~ Normal(m, s)", {"y": [1, 2]}, "improper", "~ InverseGamma"),
        ("y ~ Normal(a*x + b*x, 1)", LINE, "not unique", "β_MLE"),
        ("y ~ Binomial(n, 0.5)", {"y": [3, 4]}, "whole number", "∂"),
        ("y ~ Uniform(a, b)", {"y": [3, 4]}, "move with the unknowns", "a_MLE = (Σ"),
        ("y ~ Normal(1, 2)", {"y": [3]}, "Nothing to derive", "MLE"),
        (
            "x ~ Normal(m, 1); y ~ Normal(x, 1)",
            {"x": [1, None], "y": [1, 2]},
            "missing values of x",
            "m_MLE",
        ),
    ],
)
def test_a_formula_that_fails_with_these_numbers_gives_no_number(story, data, says, never):
    text = text_of(story, data)
    assert says in text
    assert never not in text


def test_names_and_labels_stay_text():
    label, column = "<img src=x>$\\input{a}\x1b[2J", "<b>a_b</b> $x$"
    data = {"g": [label, "b", "b"], column: [1, 0, 2]}
    working = gs.Story(f"`{column}` ~ Poisson(`r<i>`[g])").derive(data)
    assert "\x1b" not in str(working)
    assert "\\input" not in working.latex
    page = MarkdownIt("commonmark").render(
        re.sub(r"\$\$\n.*?\n\$\$", "", working.markdown, flags=re.S)
    )
    page += "".join(mathml(step.latex) for step in working.steps if step.latex)
    assert not re.search("<(img|b|i)[ >]", page)
    assert not re.search("<(img|b|i)[ >]", working.markdown)


def test_it_shows_as_latex_and_pickles():
    working = COIN[0].derive(COIN[1])
    assert r"\frac{\sum_{i} {x}_{i}}{n} = \frac{3}{5} = 0.6" in working._repr_markdown_()
    assert working.latex.isascii()
    assert pickle.loads(pickle.dumps(working)) == working


def random_formula(rng, letters, depth):
    if not depth:
        return rng.choice([*letters, sp.Integer(2), sp.Integer(-3), sp.Rational(1, 2)])
    a, b = (random_formula(rng, letters, rng.integers(depth)) for _ in range(2))
    positive = rng.choice(letters)
    forms = (a + b, a - b, a * b, -a * b, a / (b**2 + positive), positive**a, sp.sqrt(positive) * a)
    return forms[rng.integers(len(forms))]


@pytest.mark.parametrize("has_numbers", [False, True])
def test_what_is_printed_has_the_value_of_the_formula(has_numbers):
    """The brackets and the signs, read back by Python's rules."""
    python = replace(
        TEXT,
        raised=lambda base, power, is_atom: f"{base}**{power if is_atom else f'({power})'}",
        number=str,
        forms={**TEXT.forms, "beside": "*", "times": "*", "minus": "-", "root": "{}**0.5"},
    )
    values = {"a": 1.25, "b": 0.625, "c": 2.125}
    letters = [letter(name, constant(x), positive=True) for name, x in values.items()]
    rng = np.random.default_rng(3)
    for _ in range(150):
        formula = random_formula(rng, letters, 4)
        text = Printer(python, has_numbers).side(formula)
        assert eval(text, dict(values)) == pytest.approx(float(evaluate(formula).detail)), text
