"""The command line, as a user types it."""

import io
import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from genstory.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("coin.story").write_text("theta ~ Beta(2, 2)\nx ~ Bernoulli(theta)\n")
    Path("coin.csv").write_text("x\nH\nH\nT\nH\nT\n")

    def run(line, given=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        with pytest.raises(SystemExit) as caught:
            main(shlex.split(line))
        return Result(caught.value.code, *capsys.readouterr())

    return run


def test_fit_writes_all_that_is_asked_for(run):
    asked = "--json --seed 1 --strict --save a.nc --plot a.png --report a.html"
    result = run(f"fit coin.story coin.csv {asked}")
    (row,) = json.loads(result.out)["summary"]
    assert (result.status, row["exact"]) == (0, "Beta(5, 4)")
    assert (row["mle"], row["map"]) == pytest.approx((3 / 5, 4 / 7))
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "Beta(5, 4)" in Path("a.html").read_text(encoding="utf-8")
    predicted = pd.read_csv(io.StringIO(run("predict a.nc 2 --using mle").out))
    assert predicted["p(H)"].tolist() == pytest.approx([0.6, 0.6])


def test_a_folder_of_parquet_files_is_one_table(run):
    Path("flips").mkdir()
    for name, flips in {"a": [1, 1, 0], "b": [1, 0]}.items():
        pd.DataFrame({"x": flips}).to_parquet(f"flips/{name}.parquet")
    assert "Beta(5, 4)" in run("exact coin.story flips").out


def test_a_failed_check_is_status_1_only_under_strict(run):
    line = "fit coin.story coin.csv --seed 1 --draws 10 --chains 2"  # too few to trust
    lenient, strict = run(line), run(f"{line} --strict --format csv")
    assert (lenient.status, strict.status) == (0, 1)
    assert "✗" in lenient.out
    assert "✗" in strict.err


def test_constants_labels_and_reader_options_with_standard_input(run):
    story = "'p ~ Beta(k, k); x ~ Bernoulli(p)'"
    options = "--constant k=3 --labels x=up,down --missing ? --case fold --separator tab"
    result = run(f"exact {story} - --json {options}", "n\tx\n1\tup\n2\tUP\n3\t?\n4\tdown\n")
    assert json.loads(result.out)["posterior"] == {"p": "Beta(4, 5)"}
    assert json.loads(result.out)["mle"] == {"p": pytest.approx(1 / 3)}


def test_explain_and_exact_print_text(run):
    assert "H is 1" in run("explain - coin.csv", "x ~ Bernoulli(p)").out
    assert len(json.loads(run("explain coin.story coin.csv --json").out)["lines"]) == 2
    assert "Beta(5, 4)" in run("exact coin.story coin.csv").out


def test_simulate_prints_rows_that_can_be_read_again(run):
    rows = run("simulate coin.story -n 3 --value theta=1 --seed 1").out
    assert rows == "x\n1\n1\n1\n"
    assert "Beta(5, 2)" in run("exact coin.story -", rows).out
    told = json.loads(run("simulate coin.story -n 1 --value theta=0 --seed 4 --json").out)
    assert (told["rows"], told["seed"]) == ([{"x": 0}], 4)


def test_compare_takes_stories_or_saved_fits(run):
    Path("tails.story").write_text("theta ~ Beta(2, 200)\nx ~ Bernoulli(theta)\n")
    quick = "--seed 1 --draws 200 --chains 2"
    fresh = json.loads(run(f"compare tails.story coin.story coin.csv {quick} --json").out)
    assert "coin.story" in fresh["rows"][0].values()
    for name in ("tails", "coin"):
        run(f"fit {name}.story coin.csv {quick} --save {name}.nc")
    result = run("compare tails.nc coin.nc")
    assert 0 <= result.out.index("coin.nc") < result.out.index("tails.nc")


def test_bound_gives_the_textbook_figures(run):
    def figures(options):
        return json.loads(run(f"bound {options} --json").out)

    both = figures("--m 100 --hypotheses 10^3 --epsilon 0.05")
    assert both["bounds"]["realizable"]["value"] == pytest.approx(0.099035, abs=1e-6)
    assert both["examples"] == {"realizable": 199, "agnostic": 2120}
    erring = figures("--m 100 --hypotheses 1000 --train-error 0.1")["bounds"]
    assert erring == {"agnostic": {"value": pytest.approx(0.330181, abs=1e-6), "vacuous": False}}
    assert figures("--m 100 --vc inf")["bounds"]["vc"]["vacuous"]
    assert "vacuous" in run("bound --m 100 --hypotheses 3**1000").out


def test_examples_are_listed_shown_and_copied(run):
    assert "horse_kicks" in run("examples").out
    assert "Bernoulli" in run("examples coin").out
    assert run("examples coin --copy own").status == 0
    assert "Beta(5, 4)" in run("exact own/coin.story own/coin.csv").out


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("fit 'x ~ Bernouli(p)' coin.csv", "Did you mean Bernoulli?"),
        ("fit coin.csv coin.story", "(in coin.csv)"),
        ("fit coin.stroy coin.csv", "Did you mean coin.story?"),
        ("fit 'x ~ Poisson(r)' coin.csv", "coin.csv, column x, row 2"),
        ("fit coin.story .", "Parquet"),
        ("fit coin.story . --separator tab", "is a folder"),
        ("fit coin.story coin.csv --plot a.png --kind forrest", "Did you mean forest?"),
        ("fit - -", "twice"),
        ("fit coin.story coin.csv --constant k", "NAME=VALUE"),
        ("fit coin.story coin.csv --constant k=two", "Write a number"),
        ("fit coin.story coin.csv --draws 0", "draws"),
        ("fit coin.story coin.csv --plot a.txt", ".png"),
        ("fit coin.story coin.csv --save nowhere/a.nc", "no folder"),
        ("fit coin.story coin.csv --save coin.csv", "overwritten"),
        ("fit coin.story coin.csv --jsn", "--json"),
        ("predict coin.csv coin.csv", "not a saved fit"),
        ("compare coin.story coin.csv", "two"),
        ("bound --m 100", "--hypotheses"),
        ("bound --m 100 --hypotheses 9^99999999", "millions"),
        ("bound --m 100 --vc 3 --delta 2", "delta"),
        ("examples con", "Did you mean coin?"),
        ("examples coin --copy .", "there already"),
    ],
)
def test_bad_input_is_status_2_with_no_traceback(run, line, mention):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert mention in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("arguments", "mention", "unwanted"),
    [
        (["--version"], "genstory 0.", "numpy"),
        (["fit", "--help"], "--strict", "numpy"),
        (["fit", "x ~ Bernouli(p)", "none.csv"], "Bernoulli", "pandas"),
    ],
)
def test_help_and_errors_import_little(arguments, mention, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "genstory", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert mention in result.stdout + result.stderr
    assert "typer" in imported
    assert unwanted not in imported


def test_the_mles_tables_are_printed_in_each_form(run):
    Path("rows.csv").write_text("x,g,y\n0,a,1\n1,a,2.5\n2,b,2.9\n3,b,4.4\n4,c,4.6\n")
    asked = '"y ~ Normal(a + b*x, s)" rows.csv --test "b = 0" --effects x'
    line = stats.linregress(range(5), [1, 2.5, 2.9, 4.4, 4.6])
    tables = json.loads(run(f"mle {asked} --reml --json").out)["tables"]
    slope = next(row for row in tables["coefficients"] if row["parameter"] == "b")
    assert [slope["se"], slope["p"]] == pytest.approx([line.stderr, line.pvalue], rel=1e-5)
    assert tables["effects of x"][0]["estimate"] == pytest.approx(line.slope)
    assert tables["tests"][0]["statistic"] == pytest.approx(-5 * np.log(1 - line.rvalue**2))
    assert run(f"mle {asked} --format latex").out.count(r"\begin{tabular}") == 3
    printed = run(f"fit {asked} --cluster g --sampler laplace --draws 50 --seed 1").out
    assert all(words in printed for words in ("clustered by g", "Tests", "wald", "Effects of x"))
    assert "go together" in run(f"mle {asked} --errors cluster").err


def test_derive_prints_the_working(run):
    assert "θ_MLE = (Σᵢ xᵢ)/n = 3/5 = 0.6" in run("derive coin.story coin.csv").out
    assert r"= \frac{3}{5} = 0.6" in run("derive coin.story coin.csv --format latex").out


def test_fit_with_no_data_gives_the_prior(run):
    result = run("fit coin.story --seed 1 --json --plot prior.png")
    theta, x = json.loads(result.out)["summary"]
    assert (theta["sd"], x["role"]) == (pytest.approx(0.05**0.5), "predicted")
    assert Path("prior.png").read_bytes().startswith(b"\x89PNG")
    assert "there are no data" in run("fit coin.story --save a.nc").err


def test_a_formula_stands_in_place_of_a_story(run):
    rows = "g,y\na,1\na,3\nb,4\nb,8\n"
    result = run('mle --formula "y ~ g" --family poisson --link identity - --json', rows)
    table = json.loads(result.out)["tables"]["coefficients"]
    assert [row["estimate"] for row in table] == pytest.approx([2, 0, 4])
    assert run('formula "y ~ g" - --family poisson', rows).out.endswith("y ~ Poisson(mu)\n")
    for line, words in {
        "explain coin.story": "no data",
        "mle coin.story coin.csv --family poisson": "is for a formula",
        'mle coin.story coin.csv --formula "x ~ 1"': "in place of the story",
        'mle "x ~ 1" coin.csv': "put --formula before it",
    }.items():
        assert words in run(line).err
