"""What a user sees of the rewrites: the reading, the carets, the offers and the limits."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from notation_cases import DATA, as_text, plain_form, refusal

import genstory as gs


def test_the_reading_shows_the_typed_lines_beside_the_plain_one():
    reading = gs.Story("y_i = a + b x_i + ε_i\nε_i ~ N(0, σ²)\nb ~ N(0, 1)").explain(DATA)
    lines = {line.name: line for line in reading.lines}
    assert lines["y"].typed == ("y_i = a + b x_i + ε_i", "ε_i ~ N(0, σ²)")
    assert lines["b"].typed == ()
    assert "ε_i ~ N(0, σ²)\n  ↳ y ~ Normal(mu=a + b*x, var=σ^2)" in str(reading)


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        ("y_i = a + ε_i\nε_i ~ Nromal(0, 1)", "ε_i"),
        ("y_i ~ Nromal(a x_i, 1)", "Nromal"),
        (r"y_i \sim \mathcal{N}(\alpha + \beta z_{i}, 1)", "z_{i}"),
        ("f(u) = a sinn(u); y_i ~ N(f(x_i), 1)", "sinn(u)"),
    ],
)
def test_the_caret_is_under_what_was_typed(typed, fault):
    assert refusal(typed).span.text == fault


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("y ~ N(a + bx, 1)", ["y ~ N(a + b x, 1)"]),
        ("y ~ N(A e^-k x, 1)", ["y ~ N(A e^(-k x), 1)", "y ~ N(A e^(-k) x, 1)"]),
        ("y ~ N(θ, 1); θ ~ B(2.5, 3)", ["y ~ N(θ, 1); θ ~ Beta(2.5, 3)"]),  # no Binomial binds
        (
            "y ~ Normal(a + bx, wait² + τ²)",
            ["y ~ Normal(a + b x, var=wait² + τ²)", "y ~ Normal(a + b x, sd=wait² + τ²)"],
        ),
        ("y ~ Normal(", []),
    ],
)
def test_rewrites_are_whole_stories_that_bind(typed, offered):
    error = refusal(typed)
    assert list(error.rewrites) == offered
    assert all(text in str(error) and refusal(text) is None for text in offered)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ Normal(where(hit == 1, mu_t, mu_c), s)",
        "a[school] ~ Normal(mu, sigma_school); y ~ Normal(a[school], sigma_j)",
        "ind, iid, given ~ Normal(0, 1); y ~ Normal(ind + iid*x + given*wait, 1)",
    ],
)
def test_a_story_that_binds_as_it_stands_keeps_its_names(text):
    assert plain_form(text) == as_text(text)


def test_a_column_keeps_its_name():
    assert plain_form("y ~ N(b x_i, 1)", {**DATA, "x_i": DATA["wait"]}) == ["y ~ N(b*x_i, 1)"]


def test_a_saved_fit_predicts_from_the_plain_names(tmp_path):
    story = gs.Story("y_i = a + b x_i + ε_i; ε_i ~ N(0, 1)")
    story.fit(DATA, seed=1, draws=50).save(tmp_path / "fit.nc")
    fit = gs.load(tmp_path / "fit.nc")
    mean = fit.predict({"x": [100.0]}, using="mle", seed=1).draws["y"].mean()
    assert mean == pytest.approx(fit.mle["a"] + 100 * fit.mle["b"], abs=0.75)


def doubling(count):
    steps = (f"f{k}(u) = f{k - 1}(u) + f{k - 1}(u)" for k in range(1, count))
    return "\n".join(["f0(u) = u", *steps, f"y ~ N(a f{count - 1}(x), 1)"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (doubling(60), "too long to write out"),
        ("y \\sim N(" + "\\frac{1}{" * 300 + "x" + "}" * 300 + ", 1)", "nested"),
        ("y ~ N(" + "a x " * 500 + ", 1)", "chains more than"),
        ("y ~ N(" + "log " * 300 + "x, 1)", "two ways"),
        ("y ~ Σ_{k=1}^{1000000} π_k N(μ_k, 1)", "how many components"),
        ("\n".join(f"p(a{k}) ∝ 1" for k in range(99)) + "\ny ~ N(a1, 1)", "more than 50"),
        ("y ~ N(m, 1); m = " + "a if x < 1, " * 200 + "b otherwise", "more than 100 cases"),
        ("y ~ N(m, 1); m = " + "|a| " * 5000, "more than 5,000 symbols"),
        ("\n".join(f"m{k} = a x" for k in range(400)) + "\ny ~ N(m1, 1)", "more than 300 lines"),
    ],
    ids=range(9),
)
def test_limits(text, words):
    assert words in refusal(text).message


@pytest.mark.parametrize(
    "text",
    [
        "S β_1 ~ MVN(0, exp(-(x - x')²)); y_i ~ N(β_1, 1)",
        "p(; θ) = N(θ, 1); y_i ~ N(θ, 1)",
        "p(y) = N(; s²)",
    ],
)
def test_a_part_that_is_missing(text):
    assert refusal(text).span


PIECES = [
    *"y y_i y_{ij} x_i X β β_0 β_k μ_{j[i]} σ² ε_i ε θ hit_i count wait n i k 0 1 2".split(),
    *"~ ~ = = ∝ | , , ; ( ) ( ) { } [ ] + - * / ^ ^(i) ' … ∈ < > ! ‖ : . _ _{".split(),
    *"N( N(0,1) Beta( p( P( f( e^ log Σ_k ∑ if else otherwise for iid t_4 δ_0 ℝ max(".split(),
    *r"\frac \sim \left( \right) \\ & $ \text{".split(),
    "\n",
]
SOUND = [
    "y_i = α + β x_i + ε_i , i = 1 , … , n \n ε_i ~ N( 0 , σ² ) \n p( σ² ) ∝ 1 / σ²",
    "X | hit = 0 ~ N( μ_0 , Σ ) \n X | hit = 1 ~ N( μ_1 , Σ )",
    "p( share | θ ) = θ share ^ ( θ - 1 ) , 0 < share < 1",
    "z ~ N( β x , 1 ) \n hit = 1 if z > 0 , 0 otherwise",
    "y ~ Σ_{k=1}^{2} π_k N( μ_k , σ_k ² ) ; μ_k ~ t_4 ; θ ∈ { 1 , 2 }",
    "P( grade = k | X ) ∝ exp ( w_k · X )",
    "f( u ) = a u ; y_1 , … , y_n ~ iid N( f( x_i ) , 1 )",
    "y_{ij} \\sim N \\left( \\frac { a_j } { 2 } , 1 \\right) \\\\ a_j \\sim N( 0 , 1 )",
]


@st.composite
def spoiled(draw):
    words = draw(st.sampled_from(SOUND)).split(" ")
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words) - 1))
        words[at : at + draw(st.integers(0, 1))] = [draw(st.sampled_from(["", *PIECES]))]
    return " ".join(words)


@settings(max_examples=400)
@given(spoiled() | st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_any_notation_raises_only_our_errors(text):
    with contextlib.suppress(gs.GenstoryError):
        story = gs.Story(text)
        story._repr_latex_()
        story.explain(DATA)
