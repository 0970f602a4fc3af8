"""Files of Stata, SPSS, SAS, R and the old Excel."""

import datetime
import io
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
import xlwt
from pytest import approx

import genstory as gs

GROUPS = gs.Story("y ~ Normal(m[arm], 1)")
SURVEY = pd.DataFrame(
    {
        "arm": [2.0, 2, 1, 1, 1],
        "smokes": [1.0, 2, 2, 2, np.nan],
        "died": [0.0, 1, 1, 1, np.nan],
        "age": [30.0, 40, 99, 50, 60],
        "y": [5.0, 7, 1, 2, 3],
    }
)
VALUE_LABELS = {
    "arm": {1: "placebo", 2: "drug", 3: "unused"},
    "smokes": {1: "yes", 2: "no"},
    "died": {0: "survived", 1: "dead"},
    "age": {99: "refused"},
}


def by_label(estimate, name="m"):
    return estimate[name].to_series().to_dict()


@pytest.fixture(params=["sav", "dta"])
def survey(request, tmp_path):
    path = tmp_path / "survey"
    getattr(pyreadstat, f"write_{request.param}")(SURVEY, path, variable_value_labels=VALUE_LABELS)
    return path


def test_value_labels_name_the_groups_and_their_codes_serve_in_arithmetic(survey):
    assert by_label(GROUPS.mle(survey)) == approx({"placebo": 2, "drug": 6})
    assert gs.Story("y ~ Normal(a + b*arm, 1)").mle(survey)["b"] == approx(4)
    assert gs.Story('y ~ Normal(a + b*(arm == "drug"), 1)').mle(survey)["b"] == approx(4)
    assert gs.Story("y ~ Normal(a + b*(arm == 1), 1)").mle(survey)["b"] == approx(-4)
    assert gs.Story("smokes ~ Bernoulli(p)").mle(survey)["p"] == approx(0.25)
    assert gs.Story("died ~ Bernoulli(p)").mle(survey)["p"] == approx(0.75)
    shares = by_label(gs.Story("arm ~ Categorical(p)").mle(survey), "p")
    assert shares == approx({"placebo": 0.6, "drug": 0.4})


def test_the_frame_shows_labels_or_codes_as_asked(survey):
    assert gs.read_table(survey)["arm"].tolist() == ["drug"] * 2 + ["placebo"] * 3
    assert gs.read_table(survey, types={"arm": "number"})["arm"].tolist() == [2, 2, 1, 1, 1]
    as_text = gs.read_table(survey, types={"arm": "text"})
    assert list(by_label(GROUPS.mle(as_text))) == ["drug", "placebo"]


def test_a_labelled_code_among_measurements_is_told_and_can_be_left_out(survey):
    story = gs.Story("age ~ Normal(m, 1)")
    assert "99 is 'refused'" in story.mle(survey).notices[0].message
    for mark in (99, "refused"):
        assert story.mle(gs.read_table(survey, missing=[mark]))["m"] == approx(45)


def test_new_rows_may_give_a_label_or_its_code(survey, tmp_path):
    GROUPS.fit(survey, 1, draws=20, chains=1, progress=False).save(tmp_path / "fit.nc")
    for new in (["drug"], [2]):
        summary = gs.load(tmp_path / "fit.nc").predict({"arm": new}, "mle").summary()
        assert summary["mean"].item() == approx(6)


def test_what_spss_declares_missing_is_missing(tmp_path):
    pyreadstat.write_sav(SURVEY, tmp_path / "a", missing_ranges={"age": [99]}, compress=True)
    assert gs.Story("age ~ Normal(m, 1)").mle(tmp_path / "a")["m"] == approx(45)


WRITERS = {
    "stata 114": lambda rows, path: rows.to_stata(path, write_index=False),
    "stata 118": lambda rows, path: rows.to_stata(path, write_index=False, version=118),
    "sas": lambda rows, path: pyreadstat.write_xport(rows.astype({"arm": str}), path),
    "rds": lambda rows, path: rdata.write_rds(path, rows),
    "rds xz": lambda rows, path: rdata.write_rds(path, rows, compression="xz"),
    "rda": lambda rows, path: rdata.write_rda(path, {"n": 3, "rows": rows}),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_each_format_gives_the_same_fit(tmp_path, write):
    rows = pd.DataFrame({"arm": pd.Categorical(list("bbaaa")), "y": [5, 7, 1, np.nan, 3]})
    write(rows, tmp_path / "rows")
    assert by_label(GROUPS.mle(tmp_path / "rows")) == approx({"a": 2, "b": 6})


def test_a_workspace_of_several_frames_asks_which(tmp_path):
    rdata.write_rda(tmp_path / "all", {"first": SURVEY[["age"]], "second": SURVEY[["y"]]})
    with pytest.raises(gs.DataError, match="first and second"):
        gs.read_table(tmp_path / "all")
    assert list(gs.read_table(tmp_path / "all", sheet="second")) == ["y"]


def test_a_file_cut_short_is_refused(survey):
    with pytest.raises(gs.DataError, match="damaged or cut short"):
        gs.read_table(io.BytesIO(survey.read_bytes()[:-20][:600]))


def test_a_missing_extra_is_named(survey, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(gs.DataError, match="pip install pyreadstat"):
        gs.read_table(survey)


def test_an_old_workbook_is_read_as_a_new_one():
    book, stream = xlwt.Workbook(), io.BytesIO()
    book.add_sheet("Cover").write(0, 0, "About this trial")
    sheet = book.add_sheet("Rows")
    sheet.write(0, 0, "Trial 4")
    for place, name in enumerate(["arm", "day", "y"]):
        sheet.write(2, place, name)
    sheet.write_merge(3, 4, 0, 0, "a")
    for row in (3, 4):
        sheet.write(row, 1, datetime.date(2024, 1, row), xlwt.easyxf(num_format_str="D/M/YY"))
        sheet.write(row, 2, row + 0.5)
    book.save(stream)
    rows = gs.read_table(io.BytesIO(stream.getvalue())).to_dict("list")
    assert rows == {"arm": ["a", "a"], "day": ["2024-01-03", "2024-01-04"], "y": [3.5, 4.5]}
