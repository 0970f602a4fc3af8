"""The summary as text, in which every label stays text."""

import io
import json
import re
from html import unescape

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import genstory as gs
from genstory.report.tables.exports import csv_text, json_text

LABELS = ["=1+1", "<b>", "[red]", "a|b *c* _d_", "\\input{x} & 5%", "\x1b[31m"]
SHOWN = [f"a[{label}]".replace("\x1b", r"\x1b") for label in sorted(LABELS)]


@pytest.fixture(scope="module")
def fit():
    story = gs.Story("μ ~ Normal(0, 5); a[g] ~ Normal(μ, 2) parameter; y ~ Normal(a[g], 1)")
    return story.fit({"g": LABELS, "y": [-1, 2, 3, 4, 5, 6]}, 1, draws=50, chains=2)


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"bare {word}"))


def test_csv_holds_every_digit(fit):
    table = pd.read_csv(io.StringIO(fit.export("csv")), index_col="parameter")
    assert list(table.index) == ["μ", *SHOWN]
    assert table["mean"].tolist() == pytest.approx(fit.summary()["mean"].tolist(), rel=1e-14)


def test_csv_gives_a_spreadsheet_no_formula():
    table = pd.DataFrame({"=h": ["=1+1", "@x", "a;=b"], "n": [-1.5, float("nan"), 2]})
    assert csv_text(table) == '"\'=h","n"\n"\'=1+1",-1.5\n"\'@x",\n"a;=b",2.0\n'


def test_json_is_strict_and_whole(fit):
    document = strict(fit.export("json"))
    rows = {row["parameter"]: row for row in document["summary"]}
    assert (rows["μ"]["mle"], rows["μ"]["mle_status"]) == (None, "undefined")
    assert rows["a[=1+1]"]["mle"] == pytest.approx(-1)
    assert (document["seed"], len(document["checks"])) == (1, len(fit.checks))
    assert "genstory" in document["versions"]
    assert strict(json_text([float("inf"), -float("inf")])) == ["Infinity", "-Infinity"]


def test_markdown_renders_each_label_as_itself(fit):
    page = MarkdownIt().enable("table").render(fit.export("markdown"))
    firsts = re.findall(r"<tr>\n<td[^>]*>([^<]*)</td>", page)
    assert list(map(unescape, firsts)) == ["μ", *SHOWN]


def test_latex_escapes_each_label(fit):
    text = fit.export("latex")
    assert r"a{[}\textbackslash{}input\{x\} \& 5\%{]}" in text
    assert r"a{[}=1+1{]} & $-$1 & 1 &" in text
    assert text.isascii()
    assert len({line.count(" & ") for line in text.splitlines() if line.endswith(r"\\")}) == 1


def test_the_terminal_shows_each_label_as_itself(fit):
    assert all(label in str(fit) for label in SHOWN)


def test_an_unknown_form_is_refused(fit):
    with pytest.raises(gs.GenstoryError, match="Did you mean markdown"):
        fit.export("markdwn")
