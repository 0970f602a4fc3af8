"""Text to trees and back."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genstory.syntax import tree
from genstory.syntax.parse import parse
from genstory.syntax.printing import to_text

NAMES = st.sampled_from(
    [
        "a",
        "μ",
        "T",
        "I",
        "i",
        "e",
        "e3",
        "lambda",
        "for",
        "not",
        "in",
        "x.y",
        "x.T",
        "a b",
        "sigmoid",
    ]
)
LEAVES = (
    NAMES.map(tree.Name)
    | st.floats(min_value=0, allow_infinity=False).map(abs).map(tree.Number)
    | st.sampled_from([0, 1, 2]).map(tree.Number)
    | st.sampled_from(["a", "it's", '5"', "# ;", ""]).map(tree.Text)
)


def several(items, least=0):
    return st.lists(items, min_size=least, max_size=3).map(tuple)


def calls(inner):
    return st.builds(
        tree.Call, NAMES, several(inner), several(st.builds(tree.Keyword, NAMES, inner))
    )


def compounds(inner):
    operators = st.sampled_from([*"+-*/·^", "and", "or", *tree.COMPARISONS])
    return (
        st.builds(tree.Binary, operators, inner, inner)
        | st.builds(tree.Unary, st.sampled_from(["-", "not", "ᵀ"]), inner)
        | st.builds(tree.Vector, several(inner, 1))
        | st.builds(tree.Index, inner, several(inner, 1))
        | st.builds(tree.Index, inner, st.just((tree.Name("i"),)), st.just(True))
        | calls(inner)
    )


EXPRESSIONS = st.recursive(LEAVES, compounds, max_leaves=8)
RANGES = several(st.builds(tree.Range, NAMES, LEAVES, EXPRESSIONS))
MODIFIERS = several(st.builds(tree.Call, st.sampled_from(["once", "truncated"]), several(LEAVES)))
STATEMENTS = (
    st.builds(tree.ConstraintStatement, EXPRESSIONS)
    | st.builds(tree.DefinitionStatement, EXPRESSIONS, EXPRESSIONS, RANGES)
    | st.builds(
        tree.DrawStatement, several(EXPRESSIONS, 1), st.none() | calls(LEAVES), MODIFIERS, RANGES
    )
)


@settings(max_examples=300)
@given(STATEMENTS)
def test_printing_and_parsing_gives_the_same_tree(statement):
    assert parse(to_text(statement)) == (statement,)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-x^2", "-(x^2)"),
        ("a^b**c", "a^(b^c)"),
        ("a - b - c/d/e", "(a - b) - ((c/d)/e)"),
        ("2x + 0.5 I + σ² I + 2(a + b)", "2*x + 0.5*I + σ^2*I + 2*(a + b)"),
        ("2exp(x) + 1e3x + 2x^2", "2*exp(x) + 1000*x + 2*(x^2)"),
        ("wᵀx + w^T x + w.T @ x", "wᵀ·x + wᵀ·x + wᵀ·x"),
        ("a × b − c⁻¹", "a*b - c^(-1)"),
        ("0 < p ≤ 1", "0 < p and p <= 1"),
        ("not a == b or c and d", "(not (a == b)) or (c and d)"),
        ("(a, b)", "[a, b]"),
        ("a<-1", "a < (-1)"),
    ],
)
def test_notation(typed, meant):
    assert parse(typed) == parse(meant)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffm = a + (g == "b")\r\ny ~ N(m, 1)\r\n',
        'm = a + (g == "b")\ry ~ N(m, 1)',
        'm = a + (g == "b")\u2028y ~ N(m, 1)',
        "m\u00a0=\u202fa\u200b + (g == “b”)\n\ty ∼ N(m,\u30001)",
        "m ＝ a ＋ （g ＝＝ ‘b’）； y ～ N（m， １）",
        '```story\nm = a + (g == "b")\ny ~ N(m, 1)\n```\n',
        '~~~\nm = a + (g == "b")\ny ~ N(m, 1)\n~~~',
        '```m = a + (g == "b")\ny ~ N(m, 1)```',
        "m = a +  # don't stop; (go on\n\n  (g == 'b');;\ny ~ N(\n  m,\n  1,\n)  # end",
    ],
)
def test_text_as_it_is_pasted(text):
    assert parse(text) == parse('m = a + (g == "b"); y ~ N(m, 1)')


def test_a_quoted_label_keeps_its_own_characters():
    assert parse('"Ａ−b"')[0].condition == tree.Text("Ａ−b")
