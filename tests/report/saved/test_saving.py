"""A saved fit comes back as it was, or is refused."""

import io
import os
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import genstory as gs
from genstory.report.saved import netcdf
from genstory.report.saved.plain import from_plain, to_plain

FORMAT_1 = Path(__file__).parent / "format1.nc"
TABLE = "site;x;y/kg;secret\n007;1;1,5;a\n012;2;NA;b\n007;3;4,5;c\n012;1;2;d\n012;4;6;e\n"
STORY = """
a[site] ~ Normal(m, 10)
β ~ Normal(0, 10)
twice = 2*β
`y/kg` ~ Normal(a[site] + β*(x - mean(x)), sigma)
sigma ~ HalfNormal(s[0])
"""


@pytest.fixture(scope="module")
def fit():
    story = gs.Story(STORY, constants={"m": 1, "s": np.array([2.0, 3.0])})
    groups = ("log_likelihood", "posterior_predictive", "prior")
    return story.fit(io.StringIO(TABLE), 1, draws=100, chains=2, include=groups)


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(path)
    return path


def test_a_loaded_fit_prints_and_predicts_as_before(fit, saved):
    loaded, new = gs.load(saved), {"site": ["007", "new"], "x": [5, 6]}
    assert str(loaded) == str(fit)
    assert (loaded.export("json"), loaded.checks) == (fit.export("json"), fit.checks)
    xr.testing.assert_equal(loaded.idata, fit.idata)
    xr.testing.assert_identical(loaded.predict(new).draws, fit.predict(new).draws)
    xr.testing.assert_identical(loaded.mle["a"], fit.mle["a"])
    pd.testing.assert_frame_equal(loaded.map.covariance, fit.map.covariance)
    assert loaded.mle.interval("beta") == pytest.approx(fit.mle.interval("beta"), rel=1e-5)


def test_a_loaded_fit_updates_plots_and_saves_over_its_own_file(coin_fit, tmp_path):
    path = tmp_path / "coin.nc"
    coin_fit.save(path)
    gs.load(path).save(path)
    loaded = gs.load(path)
    assert loaded.exact.update({"x": ["H"]}).labels["theta"] == "Beta(6, 4)"
    assert loaded.plot().get_viz("figure").axes


def test_plain_arviz_opens_it(fit, saved):
    import arviz as az

    np.testing.assert_array_equal(az.from_netcdf(saved).posterior["β"], fit.idata.posterior["β"])


def test_unused_columns_are_not_saved(saved):
    assert set(netcdf.unpacked(saved.read_bytes(), "")[1]["data"]) == {"site", "x", "y/kg"}
    assert b"secret" not in saved.read_bytes()


def test_format_1_still_opens():
    """Never make this file again: it stands for those that users keep."""
    old = gs.load(FORMAT_1)
    # Two cells: y is 1 and 3 at site 007, and 6 at site 012. The sd is 1, and the prior's is 10.
    assert old.mle["a"].sel(site=["007", "012"]).values == pytest.approx([2, 6])
    assert old.map["a"].values == pytest.approx([4 / 2.01, 6 / 1.01])
    assert old.mle["p"] == pytest.approx(2 / 3)
    assert old.mle.interval("a")[1].values[1] == pytest.approx(6 + 1.959964, abs=1e-4)
    assert (old.seed, old.exact.labels["p"]) == (1, "Beta(4, 3)")
    assert old.predict({"site": ["012"]}, "mle").summary().loc["y", "mean"][0] == pytest.approx(6)
    assert "a[007]" in str(old)


def flipped(raw):
    middle = len(raw) // 2
    return raw[:middle] + bytes([raw[middle] ^ 1]) + raw[middle + 1 :]


@pytest.mark.parametrize(
    ("spoil", "mention"),
    [
        (flipped, "damaged"),
        (lambda raw: raw[: len(raw) // 2], "damaged"),
        (lambda raw: raw[:-1], "damaged"),
        (lambda raw: b"", "not a saved fit"),
        (lambda raw: b"x,y\n1,2\n", "not a saved fit"),
        (lambda raw: xr.Dataset({"x": 1}).to_netcdf(engine="h5netcdf"), "not a saved fit"),
    ],
)
def test_a_damaged_file_is_refused(saved, tmp_path, spoil, mention):
    path = tmp_path / "bad.nc"
    path.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(gs.GenstoryError, match=mention):
        gs.load(path)


def test_a_newer_format_is_refused(coin_fit, tmp_path, monkeypatch):
    path = tmp_path / "new.nc"
    with monkeypatch.context() as patch:
        patch.setattr(netcdf, "FORMAT", 2)
        coin_fit.save(path)
    with h5py.File(path) as file:
        assert file.attrs["genstory_format"] == 2
    with pytest.raises(gs.GenstoryError, match="format 2, from a newer genstory"):
        gs.load(path)


def test_a_story_that_is_now_read_otherwise_is_refused(coin_fit, tmp_path):
    path = tmp_path / "coin.nc"
    coin_fit.save(path)
    idata, record = netcdf.unpacked(path.read_bytes(), "")
    record["schema"]["x"]["values"].reverse()
    path.write_bytes(b"".join(netcdf.packed(idata, record)))
    with pytest.raises(gs.GenstoryError, match=r"reads x in .* otherwise"):
        gs.load(path)


def test_own_functions_must_be_passed_again_and_be_the_same(tmp_path):
    path, double = tmp_path / "own.nc", {"f": lambda x: 2 * x}
    story = gs.Story("y ~ Normal(f(mu), 1)", functions=double)
    story.fit({"y": [1, 3]}, 1, draws=20, chains=1).save(path)
    assert gs.load(path, functions=double).mle["mu"] == pytest.approx(1)
    with pytest.raises(gs.GenstoryError, match="holds no code"):
        gs.load(path)
    with pytest.raises(gs.GenstoryError, match="log likelihood"):
        gs.load(path, functions={"f": lambda x: 3 * x})


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(28, "No space left"), gs.GenstoryError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_whole(coin_fit, tmp_path, monkeypatch, fault, raised):
    def fail(_):
        raise fault

    path = tmp_path / "coin.nc"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        coin_fit.save(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["coin.nc"])


def test_what_netcdf_cannot_hold_comes_back(coin_fit, tmp_path):
    odd = xr.Dataset(
        {"a^2": ("side", np.array(["x", None], dtype=object))},
        {"side": [False, True]},
        {"nothing": None, "flag": True, "nested": {"k": [1]}},
    )
    idata = coin_fit.idata.assign(odd=xr.DataTree(odd))
    gs.Fit(replace(coin_fit._fitted, idata=idata)).save(tmp_path / "odd.nc")
    xr.testing.assert_identical(gs.load(tmp_path / "odd.nc").idata["odd"].to_dataset(), odd)


@pytest.mark.parametrize(
    "value", [{1: "a", "$array": [2]}, [np.inf, -np.inf, None, True, 2**70], {"k": {"j": 0.1}}]
)
def test_plain_values_come_back(value):
    assert from_plain(to_plain(value, {}), {}) == value
