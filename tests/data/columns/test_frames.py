"""Data in memory, from each library."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import genstory as gs
from genstory.data.read import as_table

COLUMNS = {"g": ["b", None, "a"], "y": [1.5, None, 3.0]}
ORDER = ("low", "mid", "high")
DAY = datetime.date(2024, 1, 5)


def column(values):
    return as_table({"y": values})["y"]


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns).set_index("g"),
        lambda columns: pd.DataFrame(columns).to_dict("records"),
        lambda columns: pd.DataFrame(columns).to_records(),
        lambda columns: pd.DataFrame(columns).to_xarray(),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
    ],
)
def test_each_kind_of_table(make):
    table = as_table(make(COLUMNS))
    assert table["g"].values.tolist() == COLUMNS["g"]
    np.testing.assert_array_equal(table["y"].values, [1.5, np.nan, 3])


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 0],
        (Decimal(1), float("nan"), np.int8(0)),
        [True, pd.NA, False],
        np.array([1, np.nan, 0], dtype=np.float32),
        np.array([[1], [np.nan], [0]]),
        np.ma.array([1, 9, 0], mask=[0, 1, 0]),
        pd.array([1, None, 0], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="category"),
        pl.Series([True, None, False]),
        pa.chunked_array([[1, None], [0]]),
    ],
    ids=lambda values: type(values).__name__,
)
def test_each_kind_of_numbers_with_a_gap(values):
    widened = column(values).values
    assert widened.dtype == np.float64
    np.testing.assert_array_equal(widened, [1, np.nan, 0])


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(["high", "low"], ORDER),
        pl.Series(["high", "low"], dtype=pl.Enum(ORDER)),
        pa.DictionaryArray.from_arrays([2, 0], list(ORDER), ordered=True),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_a_categorical_fixes_its_labels_and_their_order(values):
    assert (column(values).labels, column(values).values.tolist()) == (ORDER, ["high", "low"])


@pytest.mark.parametrize(
    "values",
    [
        [DAY, None],
        np.array(["2024-01-05", "NaT"], dtype="datetime64[ns]"),
        pd.Series(pd.to_datetime([DAY, None])),
        pl.Series([DAY, None]),
    ],
    ids=["list", "numpy", "pandas", "polars"],
)
def test_a_date_has_one_label_whatever_holds_it(values):
    assert column(values).values.tolist() == ["2024-01-05", None]
    assert column(values).is_date


@pytest.mark.parametrize(
    "values",
    [[[1, 2], [3, 4]], pd.Series([[1, 2], np.array([3, 4])]), pl.Series([[1, 2], [3, 4]])],
    ids=["list", "pandas", "polars"],
)
def test_an_entry_may_be_a_vector(values):
    assert column(values).values.tolist() == [[1, 2], [3, 4]]


def test_a_dataset_is_laid_out_by_rows_and_keeps_its_labels():
    variables = {"x": (("k", "obs"), [[1, 2, 3], [4, 5, 6]]), "y": ("obs", [0, 1, 0])}
    table = as_table(xr.Dataset(variables, coords={"k": ["age", "height"]}))
    assert table["x"].values.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert table["x"].element_labels == ("age", "height")
    with pytest.raises(gs.DataError, match="the rows run over obs"):
        table["k"]


def test_ids_too_long_for_a_float_are_never_merged():
    assert column(np.array([2**60 + 1, 5])).labels == (5, 2**60 + 1)
    with pytest.raises(gs.DataError, match="two labels"):
        column([2**60 + 1, 2**60 + 2]).labels  # noqa: B018


@pytest.mark.parametrize(
    ("data", "mention"),
    [
        ([1, 2], "no column names"),
        ({"y": {1, 2}}, "set"),
        ({"y": [[1, 2], [3]]}, "differ in length"),
        ({"y": ["1.5", "2"]}, "is text"),
        ({"y": pd.to_timedelta([1, 2], "D")}, "duration"),
        ({"y": [1j, 2]}, "not a number"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "one name"),
    ],
)
def test_what_is_not_a_column_of_numbers_is_refused(data, mention):
    with pytest.raises(gs.DataError, match=mention):
        gs.Story("y ~ Normal(mu, 1)").explain(data)


def test_an_array_of_floats_is_copied_and_not_locked():
    values = np.arange(1000.0)
    kept = column(values)
    values += 1
    assert kept.values[0] == 0


def test_a_dict_needs_no_data_frame_library():
    program = (
        "import sys; from genstory.data.read import as_table;"
        "dict(as_table({'y': [1, None], 'g': ['a', 'b']}));"
        "print(sorted({'pandas', 'pyarrow', 'narwhals'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_short_decimals_in_float32_stay_themselves(dtype):
    short = [0.1, 0, -1234.56, 3e-7, 2**24, np.nan]
    np.testing.assert_array_equal(column(pd.Series(short, dtype=dtype)).values, short)
    measured = np.random.default_rng(0).normal(size=20).astype("float32")
    np.testing.assert_array_equal(column(pd.Series(measured, dtype=dtype)).values, measured)
