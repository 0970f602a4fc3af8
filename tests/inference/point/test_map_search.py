import numpy as np
import pytest

import genstory as gs
from genstory.backend.pymc import planned
from genstory.inference.point.map_search import BY_PYMC

COUNTS = {"y": [3, 9, 4, 7, 5]}
RATE = gs.Story("r ~ Gamma(20, 20); y ~ Poisson(r)")
PEAK = (20 - 1 + 28) / (20 + 5)


def test_find_map_starts_away_from_the_peak_and_reaches_it(monkeypatch):
    real, gains = planned.find_map, []

    def spy(density, size):
        end = real(density, size)
        gains.append(density(end)[0] - density(np.zeros(size))[0])
        return end

    monkeypatch.setattr(planned, "find_map", spy)
    estimate = RATE.map(COUNTS, start={"r": 6})
    assert estimate["r"] == pytest.approx(PEAK, rel=1e-9)
    assert gains == pytest.approx([47 * np.log(PEAK / 6) - 25 * (PEAK - 6)])
    assert BY_PYMC in estimate.methods


def test_a_search_that_stops_short_is_taken_over_and_said_to_be(monkeypatch):
    monkeypatch.setattr(planned, "find_map", lambda density, size: np.zeros(size))
    estimate = RATE.map(COUNTS, start={"r": 6})
    assert estimate["r"] == pytest.approx(PEAK, rel=1e-9)
    assert BY_PYMC not in estimate.methods
    assert "stopped short" in estimate.methods[-1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("m ~ Laplace(0, 0.01); y ~ Normal(m, 1)", "kink"),
        ("m ~ Normal(0, 5); m < 2; y ~ Normal(m, 1)", "bound"),
        ("n ~ DiscreteUniform(9, 30); y ~ Binomial(n, 0.4)", "discrete"),
    ],
)
def test_the_methods_say_why_find_map_was_not_enough(text, reason):
    assert reason in " ".join(gs.Story(text).map(COUNTS).methods)
