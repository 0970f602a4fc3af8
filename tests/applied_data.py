"""Simulated rows for the tests of tables, tests and effects, and MLEs that they share."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

import genstory as gs


@cache
def _rows():
    rng, n = np.random.default_rng(7), 240
    school = np.sort(rng.integers(24, size=n))
    rows = pd.DataFrame({"x": rng.normal(size=n), "d": rng.integers(2, size=n), "school": school})
    rows["g"], rows["town"] = rng.choice(list("abc"), n), school // 3
    rows["z"] = rng.normal(size=24)[school]
    eta = 0.3 + 0.5 * rows["x"] - 0.4 * rows["d"] + rows["g"].map({"a": 0, "b": 0.5, "c": -0.3})
    effect = rng.normal(0, 0.8, 24)[school] + 0.6 * rows["z"]
    rows["y"] = eta + effect + rng.normal(size=n)
    rows["hit"], rows["n"] = rng.binomial(1, special.expit(eta + effect)), rng.poisson(np.exp(eta))
    rows["wait"] = rng.gamma(3, np.exp(eta) / 3)
    rows["grade"] = np.digitize(eta + rng.logistic(size=n), [-0.5, 1])
    return rows.set_axis(1000 + np.arange(n))


def rows():
    return _rows().copy()


@cache
def mle(text, **options):
    return gs.Story(text).mle(_rows(), **options)


def close(actual, expected, rel=1e-5, tiny=1e-8):
    np.testing.assert_allclose(np.ravel(actual).astype(float), np.ravel(expected), rel, tiny)
