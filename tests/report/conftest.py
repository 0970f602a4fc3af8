from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import genstory as gs

AWKWARD = ["[red]", "<b>x</b>", "$\\bad{$", "a/b", "\x1b[31m東京", "_under"]


def fitted(story, data):
    fit = gs.Story(story).fit(data, seed=1, draws=500, chains=2)
    return SimpleNamespace(fit=fit, **{name: np.asarray(x) for name, x in data.items()})


@pytest.fixture(scope="session")
def fit_of():
    return fitted


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def line():
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, 30)
    story = "a ~ Normal(0, 2); b ~ Normal(0, 1); s ~ HalfNormal(2); y ~ Normal(a + b*x, s)"
    return fitted(story, {"x": x, "y": 1 + 2 * x + rng.normal(size=30)})


@pytest.fixture(scope="session")
def groups():
    rng = np.random.default_rng(1)
    codes = np.repeat(np.arange(6), [2, 3, 5, 8, 12, 20])
    story = "m ~ Normal(0, 5); tau ~ HalfNormal(2); a[g] ~ Normal(m, tau); y ~ Normal(a[g], 1)"
    y = 2 * rng.normal(size=6)[codes] + rng.normal(size=50)
    return fitted(story, {"g": [AWKWARD[code] for code in codes], "y": y})


@pytest.fixture(scope="session")
def separated():
    x = np.linspace(-2, 2, 12)
    return fitted("w ~ Normal(0, 2); y ~ Bernoulli(sigmoid(w*x))", {"x": x, "y": x > 0})


@pytest.fixture(scope="session")
def improper():
    x = np.linspace(-2, 2, 12)
    return fitted("y ~ Bernoulli(sigmoid(w*x))", {"x": x, "y": x > 0})


@pytest.fixture(scope="session")
def wide():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(300, 200))
    y = x @ rng.normal(size=200) + rng.normal(size=300)
    return fitted("w ~ Normal(0, 1); y ~ Normal(w·x, 1)", {"x": x, "y": y})
