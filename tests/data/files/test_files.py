"""A file as it is really saved gives the clean file's result, or says what is in doubt."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import pickle
import unicodedata
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genstory as gs
from genstory.data.columns.arrays import blank_column
from genstory.data.columns.fields import Conventions, factorise, from_cells, from_strings
from genstory.data.columns.options import Options
from genstory.data.files.text import read_text
from genstory.data.read import as_table, file_table

CLEAN = "site,y\nZürich,1.5\nOslo,1250.25\nZürich,-3\nOslo,4\n"
COLUMNS = {"site": ["Zürich", "Oslo", "Zürich", "Oslo"], "y": [1.5, 1250.25, -3, 4]}
BODY = CLEAN.removeprefix("site,y\n")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
RECORDS = [{"site": site, "y": y} for site, y in zip(*COLUMNS.values(), strict=True)]
MEAN = gs.Story("y ~ Normal(mu, 1)")
GROUPS = gs.Story("y ~ Normal(a[site], 1)")


def file(contents):
    return io.BytesIO(contents.encode() if isinstance(contents, str) else contents)


def read(contents, **options):
    return file_table(file(contents), options)


def kinds(table, *names):
    return {n.kind for n in (*table.notices, *(n for name in names for n in table[name].notices))}


def zipped(contents):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("table.csv", contents)
    return stream.getvalue()


def workbook(rows, prepare=lambda book: None):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    prepare(book)
    book.save(stream)
    return stream.getvalue()


def feather(frame):
    stream = io.BytesIO()
    frame.to_feather(stream)
    return stream.getvalue()


# Each form, with the kinds of notice that it must give: no more and no fewer.
FORMS = {
    "clean": (CLEAN, ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "bars": (CLEAN.replace(",", "|"), "separator"),
    "spaces": (CLEAN.replace(",", "   "), "separator"),
    "decimal commas": (EUROPEAN, "separator decimal"),
    "points between thousands": (EUROPEAN.replace("1250", "1.250"), "separator decimal"),
    "commas between thousands": (CLEAN.replace("1250.25", '"1,250.25"'), "decimal"),
    "thin spaces between thousands": (CLEAN.replace("1250", "1\u202f250"), "decimal"),
    "a true minus": (CLEAN.replace("-", "−"), ""),
    "a sep line": ("sep=;\n" + EUROPEAN, "decimal"),
    "a BOM": (CLEAN.encode("utf-8-sig"), ""),
    "UTF-16": (CLEAN.encode("utf-16"), ""),
    "UTF-16 with no BOM": (CLEAN.encode("utf-16-be"), ""),
    "UTF-32": (CLEAN.encode("utf-32"), ""),
    "Windows-1252": (CLEAN.encode("cp1252"), "encoding"),
    "CRLF": (CLEAN.replace("\n", "\r\n"), ""),
    "CR": (CLEAN.replace("\n", "\r"), ""),
    "a title": ("Survey of two sites\n" + CLEAN, "title"),
    "a padded title": ("Survey,\n,\n" + CLEAN, "title"),
    "export details": ("Exported,2024-05-01\nBy,Ann\n\n" + CLEAN, "title"),
    "details with no gap": ("Exported:,2024-05-01\nRows:,4\n" + CLEAN, "title"),
    "comments": ("# made by a script, twice\n" + CLEAN, "title"),
    "a code fence": (f"```csv\n{CLEAN}```\n", ""),
    "units": ("site,y\n,kg\n" + BODY, "units"),
    "units in brackets": ("site,y\n[-],[furlongs]\n" + BODY, "units"),
    "empty rows": (CLEAN.replace("-3\n", "-3\n\n,\n") + "\n\n", "rows_skipped"),
    "the names again": (CLEAN.replace("-3\n", "-3\nsite,y\n"), "rows_skipped"),
    "a footnote": (CLEAN + "\nSource: the survey\n", "footer"),
    "trailing separators": (CLEAN.replace("\n", ",,\n"), ""),
    "trailing separators in the data": ("site,y\n" + BODY.replace("\n", ",\n"), ""),
    "quoted numbers": (CLEAN.replace("1.5", '"1.5"'), ""),
    "spaced names": (" site , y \n" + BODY, "header"),
    "spaced labels": (CLEAN.replace("Oslo,4", "Oslo\u00a0,4"), "labels_tidied"),
    "decomposed accents": (unicodedata.normalize("NFD", CLEAN), "labels_tidied"),
    "R's write.csv": (pd.DataFrame(COLUMNS).to_csv(quoting=csv.QUOTE_NONNUMERIC), "header"),
    "R's write.table": (
        "site,y\n" + "".join(f'"{k}",{row}\n' for k, row in enumerate(BODY.split(), 1)),
        "header",
    ),
    "gzip": (gzip.compress(CLEAN.encode()), ""),
    "bzip2": (bz2.compress(CLEAN.encode()), ""),
    "xz": (lzma.compress(CLEAN.encode()), ""),
    "zip": (zipped(CLEAN), ""),
    "JSON records": (json.dumps(RECORDS), ""),
    "JSON records under a key": (json.dumps({"count": 4, "rows": RECORDS}), "records"),
    "JSON Lines": ("\n".join(map(json.dumps, RECORDS)), ""),
    "JSON as Stan keeps it": (json.dumps({"N": 4, **COLUMNS}), ""),
    "JSON as pandas writes it": (pd.DataFrame(COLUMNS).to_json(), ""),
    "JSON split": (pd.DataFrame(COLUMNS).to_json(orient="split"), ""),
    "gzipped JSON": (gzip.compress(json.dumps(COLUMNS).encode()), ""),
    "Parquet": (pd.DataFrame(COLUMNS).to_parquet(), ""),
    "Arrow": (feather(pd.DataFrame(COLUMNS)), ""),
    "Excel": (
        workbook([["Survey"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]),
        "title",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_values(form):
    contents, expected = FORMS[form]
    table = read(contents)
    assert {name: table[name].values.tolist() for name in COLUMNS} == COLUMNS
    assert kinds(table, *COLUMNS) == set(expected.split())


@pytest.mark.parametrize("copies", [1, 100])  # the longer files take the fast parser
@pytest.mark.parametrize(
    ("head", "extra", "tail"),
    [
        ("", "", ""),
        ("Survey of two sites\n\n", "", ""),
        ("", "\n,\n", ""),
        ("", "site,y\n", ""),
        ("", "# a pause\n", ""),
        ("", "", "Source: the survey,\n"),
    ],
)
def test_rows_are_numbered_as_an_editor_counts_them(copies, head, extra, tail):
    text = head + "site,y\n" + BODY * copies + extra + "Oslo,oops\nOslo,2\n" + tail
    with pytest.raises(gs.DataError, match="--missing oops") as caught:
        MEAN.explain(file(text))
    assert (caught.value.column, caught.value.row) == ("y", text.split("\n").index("Oslo,oops") + 1)
    assert len(read(text)["y"].values) == 4 * copies + 2


@pytest.mark.parametrize("copies", [1, 100])
def test_a_quoted_line_break_moves_the_later_rows_down(copies):
    table = read("site,y\n" + BODY * copies + '"New\nYork",1\nOslo,2\n')
    assert table["y"].row_numbers[-1] == 4 * copies + 4
    assert "quotes" in kinds(table)


@pytest.mark.parametrize(
    ("text", "row", "mention", "options", "values"),
    [
        ('x,y\n1,5\n2,"1,234"\n', 3, "--decimal", {"decimal": "."}, [5, 1234]),
        ("x;y\n1;5\n2;1,234\n", 3, "--decimal", {"decimal": ","}, [5, 1.234]),
        ("x;y\n1;5\n2;1.234\n", 3, "--decimal", {"decimal": ","}, [5, 1234]),
        ("y\n1,234\n5\n", 2, "--decimal", {"decimal": "."}, [1234, 5]),
        ("x,y\n1,5\n2,#DIV/0!\n", 3, "--missing", {"missing": "#DIV/0!"}, [5, np.nan]),
        ("x,y\n1,pending\n2,5\n3,6\n", 2, "--missing", {"missing": ["pending"]}, [np.nan, 5, 6]),
        ("x,y\n,furlongs\n2,5\n3,6\n", 2, "--units", {"units": True}, [5, 6]),
        ("y,y\n1,5\n2,6\n", 1, "--rename 2=", {"rename": {1: "x"}}, [5, 6]),
        ("x,y\na,5\nb,6\nTotal,11\n", 4, "--footer 1", {"footer": 1}, [5, 6]),
        ("1,5.5\n2,6.5\n", 1, "--header 0", {"header": 0, "rename": {2: "y"}}, [5.5, 6.5]),
    ],
)
def test_an_ambiguity_names_its_place_and_the_option_that_settles_it(
    tmp_path, text, row, mention, options, values
):
    path = tmp_path / "survey.csv"
    path.write_text(text)
    with pytest.raises(gs.DataError, match=mention) as caught:
        MEAN.explain(path)
    assert (caught.value.source, caught.value.row) == (str(path), row)
    np.testing.assert_array_equal(gs.read_table(path, **options)["y"], values)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x;y\n0,5;1,234\n", [1.234]),
        ("x;y\n0,5;1.234\n", [1234]),
        ("x;y\n0.5;1.234\n", [1.234]),
        ("x,y\n1,1.234\n", [1.234]),
        ("y\n1,234\n2,5\n", [1.234, 2.5]),
        ('y\n"1,234"\n"12,34,567"\n', [1234, 1234567]),
        ("y\n1\nNA\nn/a\n2\n", [1, np.nan, np.nan, 2]),
        ('y\n1\n""\n \n2\n', [1, np.nan, 2]),
        ("x,y\n1,2\n3\n4,5\n", [2, np.nan, 5]),
        ("x,y\n1,TRUE\n2,NA\n3,false\n", [1, np.nan, 0]),
        ("place,2019,y\na,1,2\nb,3,4\n", [2, 4]),
    ],
)
def test_numbers_that_the_file_itself_settles(text, values):
    np.testing.assert_array_equal(read(text)["y"].values, values)


@pytest.mark.parametrize(
    ("contents", "mention", "row"),
    [
        ("", "empty", None),
        ("x,y\n1,2\n3,1,234\n4,5\n", "3 fields", 3),
        ("x,y,\n1,2,\n3,1,234,\n4,5,\n", "4 fields", 3),
        ('x,y\n1,2\n"3,4\n5,6\n', "not closed", 3),
        ("x;y\n1;2,5\n2;2.5\n", "decimal mark", 3),
        ("x,y\nZürich é,1\n".encode() + b"\xfc,2\n", "line 3", None),
        (gzip.compress(CLEAN.encode())[:-9], "cut short", None),
        (FORMS["Parquet"][0][:-20], "cut short", None),
        (FORMS["Excel"][0][:-200], "cut short", None),
        (b"\xd0\xcf\x11\xe0 old", "xlsx", None),
        ('{"y": [1, 2,\n}', "line", None),
        ('{"y": [1], "y": [2]}', "twice", None),
        ('{"y": [[1, 2], [3]]}', "differ in length", 2),
        (workbook([["y"], [1], ["=A2*2"]]), "UNCALCULATED", 3),
    ],
    ids=lambda value: None if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused(contents, mention, row):
    with pytest.raises(gs.DataError, match=mention) as caught:
        read(contents)["y"]
    assert caught.value.row == row


def test_a_file_that_is_not_there_offers_its_neighbour(tmp_path):
    (tmp_path / "survey.csv").write_text(CLEAN)
    with pytest.raises(gs.DataError, match=r"Did you mean survey\.csv"):
        gs.read_table(tmp_path / "survy.csv")


@pytest.mark.parametrize(
    "options",
    [
        {"decimals": ","},
        {"decimal": ";"},
        {"header": -1},
        {"types": {"z": "text"}},
        {"encoding": "x"},
    ],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(gs.GenstoryError, match=next(iter(options))):
        gs.read_table(file(CLEAN), **options)


@pytest.mark.parametrize(
    "labels", [["NA", "SE"], ["007", "120"], ["007", "A12"], ["1" * 20, "1" * 5], ["None", "Some"]]
)
def test_labels_stay_themselves(labels):
    text = f"site,y\n{labels[0]},1\n{labels[1]},2\n"
    assert gs.read_table(file(text))["site"].tolist() == labels
    estimate = GROUPS.mle(file(text))["a"]
    assert [float(estimate.sel(site=label)) for label in labels] == pytest.approx([1, 2])


def test_rs_bare_na_among_quoted_labels_is_missing():
    assert read('"site","y"\n"SE",1\nNA,2\n')["site"].values.tolist() == ["SE", None]


@pytest.mark.parametrize(
    ("pair", "options", "labels"),
    [
        (("Oslo", "oslo"), {"case": "fold"}, ("Oslo",)),
        (("Aa", "aa"), {"case": "keep"}, ("Aa", "aa")),
        (("007", "7"), {"types": {"site": "text"}}, ("007", "7")),
        (("007", "7"), {"types": {"site": "number"}}, (7,)),
        (("1" * 20, "1" * 19 + "2"), {"types": {"site": "text"}}, ("1" * 20, "1" * 19 + "2")),
    ],
)
def test_labels_that_may_be_one_or_two_are_refused(pair, options, labels):
    text = f"site,y\n{pair[0]},1\n{pair[1]},2\n"
    with pytest.raises(gs.DataError, match=f"--{next(iter(options))}") as caught:
        GROUPS.explain(file(text))
    assert (caught.value.column, caught.value.row) == ("site", 3)
    assert read(text, **options)["site"].labels == labels


@pytest.mark.parametrize("days", [("2024-01-05", "2024-02-01"), ("05/01/2024", "01/02/2024")])
def test_a_date_is_an_index_and_not_a_number(days):
    text = f"site,y\n{days[0]},1\n{days[1]},2\n"
    assert float(GROUPS.mle(file(text))["a"].sel(site=days[1])) == pytest.approx(2)
    with pytest.raises(gs.DataError, match="days since"):
        gs.Story("y ~ Normal(b*site, 1)").explain(file(text))


@pytest.mark.parametrize(
    "days",
    [
        ("31/12/2023", "02/01/2024", "10/01/2024"),
        ("12/31/99", "1/2/00", "1/10/00"),
        ("9 Feb 2024", "10 Feb 2024", "1 Apr 2024"),
        ("Dec-23", "Jan-24", "Apr-24"),
        ("2024/9/30 11:00 AM", "2024/9/30 1:00 PM", "2024/10/1 12:30 AM"),
    ],
)
def test_dates_sort_by_time_however_they_are_written(days):
    column = read("day,y\n" + "".join(f"{day},1\n" for day in reversed(days)))["day"]
    assert column.labels == days
    assert column.is_timeline


def test_dates_with_two_possible_orders_have_none():
    assert not read("day,y\n01/02/2024,1\n02/01/2024,2\n")["day"].is_timeline


@pytest.mark.parametrize("repeats", [1, 100])
def test_section_2_10_is_not_merged_with_2_1(repeats):
    text = "site,y\n" + "2.1,1\n2.9,2\n2.10,3\n" * repeats
    with pytest.raises(gs.DataError, match="one number but two labels"):
        GROUPS.explain(file(text))
    assert read(text)["site"].values[2] == 2.1


def test_bare_decimal_commas_are_not_taken_for_row_names():
    with pytest.raises(gs.DataError, match="3 fields, for 2"):
        read("day,y\n1,20,5\n2,21,25\n")
    assert read('"day","y"\n"1",20,5\n"2",21,25\n')["y"].values.tolist() == [5, 25]


def test_a_total_with_no_label_gets_a_notice():
    assert kinds(read(CLEAN.replace("-3", "3") + ",1258.75\n"), "y") == {"total"}
    assert not kinds(read(CLEAN + ",1258.75\n"), "y")


def test_a_rule_under_the_names_is_no_row():
    assert read("| g | y |\n|---|--:|\n| a | 1 |\n| b | 2 |\n")["y"].values.tolist() == [1, 2]
    assert read("test\n-\n+\n+\n")["test"].values.tolist() == ["-", "+", "+"]


def test_an_unused_column_neither_stops_a_fit_nor_gives_notices():
    text = 'y,a,b,b,c,d\n1,"1,234",1,2,#REF!,NA\nNA,5,3,4,1,2\n3,5,3,4,1,2\n'
    notices = MEAN.explain(file(text)).notices
    assert [n.names for n in notices if n.kind == "missing_marks"] == [("y",)]


def test_a_header_in_another_case_is_matched_with_a_notice():
    estimate = gs.Story("weight ~ Normal(mu, 1)").explain(file("Weight\n1\n3\n"))
    assert [notice.kind for notice in estimate.notices] == ["header"]


def test_a_workbook_keeps_its_types_merged_labels_and_sheets():
    def prepare(book):
        book.active.merge_cells("A2:A3")
        other = book.create_sheet("Second")
        for row in (["y"], [9]):
            other.append(row)

    day = datetime.datetime(2024, 1, 5)
    raw = workbook([["site", "y", "day"], ["a", 1.234, day], [None, "2.5", day]], prepare)
    table = read(raw)
    assert [table[name].values.tolist() for name in table] == [
        ["a", "a"],
        [1.234, 2.5],
        ["2024-01-05"] * 2,
    ]
    assert kinds(table) == {"merged", "sheet"}
    assert read(raw, sheet="Second")["y"].values.tolist() == [9]


def test_stan_json_keeps_scalars_and_matrices():
    table = read('{"N": 2, "x": [[1, 2], [3, 4]], "y": [1, "NaN"], "z": ["Inf", 0]}')
    assert table["N"].is_scalar
    assert table["x"].values.tolist() == [[1, 2], [3, 4]]
    assert table["y"].missing.tolist() == [False, True]
    assert table["z"].values[0] == np.inf


def test_parquet_keeps_its_types_and_takes_options():
    order = ["low", "high"]
    frame = pd.DataFrame({"g": pd.Categorical(order, order), "zip": ["01", "2"], "y": [1, -99]})
    table = read(frame.to_parquet(), missing=[-99])
    assert table["g"].labels == tuple(order)
    assert table["zip"].values.tolist() == ["01", "2"]
    assert table["y"].missing.tolist() == [False, True]


def test_the_frame_of_a_file_fits_as_the_file_does():
    text = "Survey of two sites\n\nsite;y\n007;1,5\n012;NA\n007;-2,5\n"
    frame = gs.read_table(file(text))
    assert GROUPS.explain(frame).notices == GROUPS.explain(file(text)).notices
    assert len(frame.attrs["notices"]) == 4
    for rows in (frame, frame.iloc[::-1], frame[frame["y"] < 0].copy()):
        with pytest.raises(gs.DataError) as caught:
            gs.Story("y ~ Exponential(rate)").explain(rows)
        assert caught.value.row == 6


def test_the_frame_of_a_file_keeps_its_doubts_until_it_is_edited():
    frame = gs.read_table(file('y,x,x\n"1,234",1,2\n5,3,4\n'))
    assert frame["y"].tolist() == ["1,234", "5"]
    for story, mention in ((MEAN, "--decimal"), (gs.Story("x ~ Normal(mu, 1)"), "--rename")):
        with pytest.raises(gs.DataError, match=mention):
            story.explain(frame)
    frame["y"] = [1234, 6]
    for copy in (frame, pickle.loads(pickle.dumps(frame)), file(frame.to_parquet())):
        assert as_table(copy)["y"].values.tolist() == [1234, 6]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_story_file_in_any_encoding(tmp_path, encoding):
    text = "# Café\ny ~ Normal(mu, sigma²)\n"
    path = tmp_path / "a.story"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_odd_characters_do_not_change_the_encoding(encoding):
    labels = ["\ufffd", "±±±", "µ°"]
    text = "x,y\n" + "".join(f"{label},1\n" for label in labels)
    assert read(text.encode(encoding))["x"].values.tolist() == labels


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ("x\nZürich\nKöln\n".encode() + b"Caf\xe9\n", "line 4 is not utf-8"),
        ("x\n1\n2".encode("utf-16")[:-1], "line 3 is not utf-16"),
        (b"x,y\n1,2\n3,\x004\n5,6\n7,8\n", "not a text file"),
    ],
)
def test_damaged_text_is_refused(raw, message):
    with pytest.raises(gs.DataError, match=message):
        read(raw)


def test_another_script_in_an_old_encoding():
    cities = ["Москва", "Новосибирск", "Екатеринбург", "Нижний Новгород", "Самара"]
    text = "город,y\n" + "".join(f"{city},1\n" for city in cities)
    assert read(text.encode("cp1251"))["город"].values.tolist() == cities


@settings(max_examples=40)
@given(
    st.lists(st.floats(allow_nan=False), min_size=1, max_size=5),
    st.sampled_from([",", "\t"]),
    st.sampled_from([1, 250]),
)
def test_floats_come_back_to_the_last_bit(values, separator, copies):
    text = f"x{separator}y\n" + "".join(f"a{separator}{value!r}\n" for value in values) * copies
    assert read(text)["y"].values.tolist() == values * copies


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(["1", " 2 ", "007", "-0", "+3", "2,5", "1,234", "2.5", "1.234", "1e3"])
        | st.sampled_from(["", "NA", "nan", "nAn", "inf", "0x1", "1_0", "1.", ",5", "9" * 17]),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([frozenset(), frozenset("."), frozenset(","), frozenset(".,")]),
    st.sampled_from([None, ".", ","]),
)
def test_the_fast_typing_agrees_with_the_careful_one(texts, marks, decimal):
    def outcome(typing, *given):
        try:
            column = typing(blank_column("y"), *given, conventions)
        except gs.DataError as error:
            return str(error)
        return str(column.values.tolist()), column.notices, column.spellings

    conventions = Conventions(Options(decimal=decimal), marks, ";")
    fast = outcome(from_strings, pa.chunked_array([texts]))
    assert fast == outcome(from_cells, *factorise(texts))


ENTRIES = [
    st.sampled_from([1.5, -2.0, 2019.0, 1.234, None]),
    st.sampled_from([3.0, None, None, None]),
    st.sampled_from(["a", "m", "F", "day", "yes", None]),
    st.sampled_from(["New York, NY", "a; b", "Ratio: high", "one two three", "# 4", "x y"]),
    st.sampled_from(["2024-01-05", "2024-02-01", None]),
]
NAMES = ["x", "y", "g", "day", "count", "body mass (g)", "Q1: age", "a, b", "# of eggs"]


@settings(max_examples=300)
@given(st.data())
def test_no_guess_about_layout_spoils_a_clean_file(data):
    names = data.draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    entries = st.tuples(*(data.draw(st.sampled_from(ENTRIES)) for _ in names))
    rows = data.draw(st.lists(entries.filter(any), min_size=1, max_size=6))
    stream = io.StringIO()
    csv.writer(stream).writerows([names, *rows])
    table = read(stream.getvalue())
    assert list(table) == names
    columns = [np.where(c.missing, None, c.values).tolist() for c in table.values()]
    assert list(zip(*columns, strict=True)) == rows


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*'xy01,,;\t\n\n\n" .-#[]{}:', "NA", "kg", "1,234", "true"])))
def test_only_a_genstory_error_escapes(pieces):
    with suppress(gs.GenstoryError):
        frame = gs.read_table(file("".join(pieces)))
        assert frame.columns.is_unique
