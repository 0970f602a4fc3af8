"""What people do with a result: pickle it, print it where there is no UTF-8, make it in threads."""

import io
import pickle
import re
import threading
import warnings
from contextlib import redirect_stdout
from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import genstory as gs
from genstory.workflow.threads import warning_filters_kept

ROWS = {
    "g": pd.Categorical(["東京", "Köln"] * 3, ["Köln", "unused", "東京"]),
    "x": [0.0, 1, 2, 3, 4, 5],
    "y": [0.5, 1.2, 1.9, 2.2, 2.4, 3.5],
}


def story():
    def density(x, m, s):
        return -(np.abs(x - m) ** 2) / (2 * s**2) - np.log(s)

    def sample(rng, m, s):
        return rng.normal(m, s)

    bell = gs.define_family("Bell", density, {"m": "real", "s": "positive"}, sample=sample)
    text = "θ ~ Normal(0, 3); y ~ Bell(λ[g] + θ*bend(x), 1)"
    return gs.Story(text, functions={"bend": lambda x: np.sqrt(x)}, families=[bell])


@pytest.fixture(scope="module")
def fit():
    return story().fit(ROWS, 1, draws=100, chains=2, progress=False)


RESULTS = {
    "fit": lambda fit: fit,
    "estimate": lambda fit: fit.mle,
    "check": lambda fit: fit.checks[0],
    "exact": lambda _: gs.Story("θ ~ Beta(2, 2); x ~ Bernoulli(θ)").exact({"x": [1, 0]}),
    "reading": lambda _: story().explain(ROWS),
    "prediction": lambda fit: fit.predict({"g": ["東京"], "x": [1]}),
    "bootstrap": lambda fit: fit.bootstrap(5, seed=1),
}


@pytest.mark.parametrize("make", RESULTS.values(), ids=RESULTS)
def test_a_result_survives_a_pickle_and_prints_in_any_encoding(fit, make):
    result = make(fit)
    assert str(pickle.loads(pickle.dumps(result))) == str(deepcopy(result)) == str(result)
    for encoding in ("cp1252", "ascii"):
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)):
            print(result)


def test_signs_are_spelled_out_and_the_table_stays_aligned(fit):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")):
        text, table = str(fit), str(fit.mle).split("\n\n")[0].splitlines()
    assert "lambda[Köln]" in text and "theta" in text and re.search("^(ok|FAILED): ", text, re.M)
    assert len({line.rindex(" ") for line in table}) == 1


def test_joblib_caches_a_fit_by_its_story(fit, tmp_path):
    calls = []

    def fitted(_):
        calls.append(1)
        return fit

    cached = joblib.Memory(tmp_path, verbose=0).cache(fitted)
    first, second = cached(story()), cached(story())
    assert len(calls) == 1 and second is not first
    assert second.mle.interval("θ") == approx(fit.mle.interval("θ"), abs=1e-5)


def test_a_pickled_estimate_keeps_its_profile(fit):
    assert pickle.loads(pickle.dumps(fit.mle)).interval("θ") == approx(fit.mle.interval("θ"))


def test_calls_that_overlap_leave_the_warning_filters_as_they_were():
    """The first thread in is the first out, so the second restores the first one's filters."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def second():
        first_in.wait()
        with warning_filters_kept(), warnings.catch_warnings(action="ignore"):
            second_in.set()
            first_out.wait()

    before, thread = list(warnings.filters), threading.Thread(target=second)
    thread.start()
    with warning_filters_kept(), warnings.catch_warnings(action="ignore"):
        first_in.set()
        second_in.wait()
    first_out.set()
    thread.join()
    assert warnings.filters == before
