"""LaTeX is a story, and the LaTeX that is printed reads back as the same story."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genstory.errors import StoryError
from genstory.names import canonical
from genstory.notation.expansion import vocabulary
from genstory.report.tables.latex import story_latex
from genstory.syntax import tree
from genstory.syntax.parse import parse

LIBRARY = vocabulary(lambda name: False)
WORDS = "a x T I e i μ sigma Sigma b0 b_0 β₁ sigma_y sigma_school σ_α age_std x.y lambda año for"
NAMES = st.sampled_from([*WORDS.split(), "body mass (g)", "a-b", "50%", "x^2"])
LEAVES = (
    NAMES.map(tree.Name)
    | st.sampled_from([0, 1, 2, 0.5, 1e-8, 2.5e20]).map(tree.Number)
    | st.sampled_from(["a", "it's", "R&D {x}", "5 $ \\ ^"]).map(tree.Text)
)
FUNCTIONS = st.sampled_from(["exp", "sqrt", "abs", "σ", "Phi", "log1p", "sum", "inv_logit"])


def several(items, least=0):
    return st.lists(items, min_size=least, max_size=2).map(tuple)


def compounds(inner):
    return (
        st.builds(
            tree.Binary, st.sampled_from([*"+-*/·^", "and", "or", *tree.COMPARISONS]), inner, inner
        )
        | st.builds(tree.Unary, st.sampled_from(["-", "not", "ᵀ"]), inner)
        | st.builds(tree.Vector, several(inner, 1))
        | st.builds(tree.Index, NAMES.map(tree.Name), several(LEAVES | LAGS, 1))
        | st.builds(tree.Index, NAMES.map(tree.Name), st.just((tree.Name("i"),)), st.just(True))
        | st.builds(tree.Call, FUNCTIONS, st.tuples(inner))
    )


LAGS = st.just(tree.Binary("-", tree.Name("t"), tree.Number(1)))
EXPRESSIONS = st.recursive(LEAVES, compounds, max_leaves=6)
KEYWORDS = several(st.builds(tree.Keyword, st.sampled_from(["sd", "right_if"]), EXPRESSIONS))
LAWS = st.builds(tree.Call, st.sampled_from(["N", "Gamma", "Flat"]), several(EXPRESSIONS), KEYWORDS)
MODIFIERS = st.sampled_from([(), (tree.Call("once"),), (tree.Call("weighted", (tree.Name("a"),)),)])
RANGES = several(st.builds(tree.Range, st.sampled_from("jk"), st.just(tree.Number(1)), LEAVES))
STATEMENTS = (
    st.builds(tree.DefinitionStatement, NAMES.map(tree.Name), EXPRESSIONS, RANGES)
    | st.builds(
        tree.DrawStatement, several(NAMES.map(tree.Name), 1), st.none() | LAWS, MODIFIERS, RANGES
    )
    | st.builds(
        tree.ConstraintStatement, st.builds(tree.Binary, st.just("<"), EXPRESSIONS, EXPRESSIONS)
    )
)


def one_spelling(statements):
    def rule(node):
        is_named = isinstance(node, tree.Name | tree.Call)
        return tree.replace(node, name=canonical(node.name)) if is_named else node

    return [tree.rewrite(statement, rule) for statement in statements]


def printed(statements):
    return story_latex(SimpleNamespace(typed=statements))


@settings(max_examples=150)
@given(st.lists(STATEMENTS, min_size=1, max_size=2))
def test_printed_latex_reads_back_as_the_same_tree(statements):
    read = parse(printed(statements), LIBRARY)
    assert one_spelling(read) == one_spelling(statements)
    assert all(map(tree.is_plain, read))


@pytest.mark.parametrize(
    ("one", "two"), [("sigma_school", "sigma[school]"), ("b0", "b[0]"), ("b0", "b_0")]
)
def test_forms_that_look_alike_are_printed_apart(one, two):
    assert printed(parse(f"a = {one}")) != printed(parse(f"a = {two}"))


@pytest.mark.parametrize(
    ("latex", "typed"),
    [
        (r"$y_i \sim \mathcal{N}(\beta_0 + \beta_1x_i, \sigma^2)$", "y_i ~ N(β_0 + β_1 x_i, σ²)"),
        (r"\[ m = \frac{a}{b + x} \]", "m = a/(b + x)"),
        (r"m = a \frac12 \sqrt{x}", "m = a (1/2) sqrt(x)"),
        (r"m = \mathbf{w}^\top \mathbf{x} + \left| b \right|", "m = wᵀx + |b|"),
        (r"m = e^{-\lambda t} \cdot \bar{x}  % a comment", "m = e^(-λ t)·x̄"),
        (r"m = \sum_{j=1}^d w_jx_j", "m = Σ_{j=1}^{d} w_j x_j"),
        (
            r"y \mid \theta \overset{\text{iid}}{\sim} \text{Inv-Gamma}(1, 2)",
            "y | θ ~ Inv-Gamma(1, 2)",
        ),
        (r"s \sim \text{Inv-}\chi^2(\nu, s^2)", "s ~ Inv-χ²(ν, s²)"),
        (
            r"m = \begin{cases} a & x < 0 \\ b & \text{otherwise} \end{cases}",
            "m = a if x < 0 else b",
        ),
        (r"S = \begin{bmatrix} 1 & r \\ r & 1 \end{bmatrix}", "S = [[1, r], [r, 1]]"),
        (
            "\\begin{align} m &= a \\\\\n &\\quad + b \\\\ c &= 1 && \\text{(fixed)} \\end{align}",
            "m = a + b; c = 1",
        ),
    ],
)
def test_latex_is_the_same_tree(latex, typed):
    assert parse(latex, LIBRARY) == parse(typed, LIBRARY)


@pytest.mark.parametrize(
    ("latex", "fault"),
    [
        (r"y \sim \Norm(0, 1)", r"\Norm"),
        (r"m = \alpha + \sim b", r"\sim"),
        (r"\begin{align} a", r"\begin{align}"),
    ],
)
def test_the_caret_is_under_the_latex(latex, fault):
    with pytest.raises(StoryError) as caught:
        parse(latex, LIBRARY)
    assert caught.value.span.text == fault
