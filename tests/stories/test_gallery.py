import numpy as np
import pytest
from pymc_density import assert_same_density, run_code

import genstory as gs
from genstory.gallery import examples

EVERY = pytest.mark.parametrize("example", examples(), ids=lambda example: example.name)
# The statuses that each story's comment promises; all others are "ok".
UNUSUAL = {
    "diagnosis": {"boundary"},
    "separation": {"diverges"},
    "lasso": {"boundary"},
    "change_point": {"boundary"},
    "eight_schools": {"boundary"},
}


@EVERY
def test_it_is_described_and_credited(example):
    assert example.title[:-1] in (example.story_path.parent / "README.md").read_text("utf-8")
    assert example.story._bind(example.data).observed


@EVERY
def test_its_pymc_source_has_its_density(example):
    story = example.story
    assert_same_density(story._bind(example.data), run_code(story.to_code(example.data)))


@pytest.mark.slow
@EVERY
def test_it_is_fitted(example):
    fit = example.story.fit(example.data, seed=1)
    statuses = {*fit.mle.status.values(), *fit.map.status.values()} - {"ok"}
    assert statuses == UNUSUAL.get(example.name, set())
    assert all(np.isfinite(fit.idata.posterior[name]).all() for name in fit.map)
    assert [str(check) for check in fit.checks if not check.passed] == []


def test_a_wrong_name_gets_the_nearest():
    with pytest.raises(gs.GenstoryError, match="Did you mean two_step"):
        gs.example("twostep")


def test_changing_the_data_leaves_the_example_alone():
    coin = gs.example("coin")
    data = coin.data
    data.loc[0, "x"] = "T"
    assert coin.data.loc[0, "x"] == "H"
