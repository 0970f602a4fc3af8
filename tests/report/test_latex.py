import pytest

import genstory as gs


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("β0 + beta_1*x", r"\beta_{0} + \beta_{1}\,x"),
        ("a - (b - c)", r"a - \left(b - c\right)"),
        ("(a + b)*2", r"\left(a + b\right) \times 2"),
        ("a*-b", r"a \times -b"),
        ("(a/b)^2", r"\left(\frac{a}{b}\right)^{2}"),
        ("(-a)^2", r"\left(-a\right)^{2}"),
        ("sigma_y[g]^2", r"{\sigma_{y,g}}^{2}"),
        ("sqrt(abs(a))", r"\sqrt{\left|a\right|}"),
        ("1e-20", r"1 \times 10^{-20}"),
    ],
)
def test_an_expression_keeps_its_meaning(written, shown):
    assert f"m &= {shown} \\\\" in gs.Story(f"m = {written}; y ~ Normal(m, 1)")._repr_latex_()


def test_names_and_labels_stay_text():
    latex = gs.Story(r'`$\input{x}<b>` ~ Normal(m["}%$"], 1)')._repr_latex_()
    body = latex.removeprefix("$$").removesuffix("$$")
    for escaped in (r"\$", r"\%", r"\{", r"\}"):
        body = body.replace(escaped, "")
    assert not any(sign in body for sign in ("$", "%", "<", r"\input"))
    assert body.count("{") == body.count("}")
