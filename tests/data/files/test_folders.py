"""Folders of Parquet files, as Spark, Hive, Dask and pandas write them."""

import pandas as pd
import pytest
from pytest import approx

import genstory as gs

ROWS = pd.DataFrame({"g": list("aabbcc"), "y": [1.0, 2, 3, 4, 5, 9]})
GROUPS = gs.Story("y ~ Normal(m[g], 1)")
MEANS = approx([1.5, 3.5, 7])


def written(root, parts):
    for name, rows in parts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(root / name)
    return root


def test_hidden_files_hold_no_rows_and_other_files_are_told(tmp_path):
    parts = {"part-0": ROWS[:3], "part-1.snappy": ROWS[3:], "_staging/a": ROWS, "x/.b": ROWS[:1]}
    root = written(tmp_path / "_sales", parts)
    (root / "_SUCCESS").touch()
    (root / "README.md").write_text("Sales, by group.")
    estimate = GROUPS.mle(root)
    assert estimate["m"].values == MEANS and estimate.observation_count == 6
    assert estimate.notices[-1].message.endswith("as not Parquet: README.md.")


@pytest.mark.parametrize("inside", [None, "str", "category"])
def test_a_key_in_the_path_is_a_column(tmp_path, inside):
    rows = ROWS.astype({"g": inside}) if inside else ROWS[["y"]]
    parts = {f"year=2024/g={g}/0": part for g, part in rows.groupby(ROWS.g)}
    assert GROUPS.mle(written(tmp_path, parts))["m"].values == MEANS


def test_a_named_index_is_a_column(tmp_path):
    from dask import dataframe

    rows = ROWS.set_index("g")
    assert GROUPS.mle(written(tmp_path, {"0": rows[:3], "1": rows[3:]}))["m"].values == MEANS
    assert GROUPS.mle(dataframe.from_pandas(rows, 2))["m"].values == MEANS


@pytest.mark.parametrize(("name", "size"), [("000001_0", 300), ("p1.parquet", 0)])
def test_a_part_cut_short_is_refused(tmp_path, name, size):
    path = written(tmp_path, {"p0": ROWS, name: ROWS}) / name
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(gs.DataError, match=f"{name} is damaged"):
        GROUPS.mle(tmp_path)


def test_a_folder_with_no_parquet_is_refused(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv")
    with pytest.raises(gs.DataError, match="no Parquet files"):
        GROUPS.mle(tmp_path)
