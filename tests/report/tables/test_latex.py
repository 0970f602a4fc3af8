import shutil
import subprocess

import pytest

import genstory as gs
from genstory.gallery import examples


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("β0 + beta_1*x", r"\beta{}_{0} + \beta_1{\,}x"),
        ("a - (b - c)", r"a - \left(b - c\right)"),
        ("(a + b)*2", r"\left(a + b\right) \times 2"),
        ("a*-b", r"a \times -b"),
        ("(a/b)^2", r"\left(\frac{a}{b}\right)^{2}"),
        ("(-a)^2", r"\left(-a\right)^{2}"),
        ("sigma_y[g]^2", r"{{\sigma_y}_{{g}}}^{2}"),
        ("sqrt(abs(a))", r"\sqrt{\left|a\right|}"),
        ("1e-20", r"1{\times}10^{-20}"),
    ],
)
def test_an_expression_keeps_its_meaning(written, shown):
    assert f"m &= {shown} \\\\" in gs.Story(f"m = {written}; y ~ Normal(m, 1)")._repr_latex_()


def test_names_and_labels_stay_text():
    latex = gs.Story(r'`$\input{x}<b>` ~ Normal(m["}%$"], 1)')._repr_latex_()
    body = latex.removeprefix("$$").removesuffix("$$")
    for escaped in (r"\$", r"\%", r"\{", r"\}"):
        body = body.replace(escaped, "")
    assert not any(sign in body for sign in ("$", "%", "<b", r"\input"))
    assert body.count("{") == body.count("}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_stories_and_exports_compile(tmp_path):
    odd = gs.Story('0 < φ < 1; größe ~ Normal(m["<é>"]*(ω_é > φ), 1)')
    stories = [own._repr_latex_() for own in (odd, *(own.story for own in examples()))]
    fit = gs.Story("σ² ~ InverseGamma(2, 1); y ~ Normal(0, σ²)").fit({"y": [1, 2]}, 1, draws=20)
    head = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    text = "\n\n".join([head, *stories, fit.export("latex"), r"\end{document}"])
    (tmp_path / "all.tex").write_text(text, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout
