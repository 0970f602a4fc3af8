import os
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_open_figures():
    """Each test starts without the figures of those before it."""
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture(scope="session")
def coin_fit():
    import genstory as gs

    return gs.Story("theta ~ Beta(2, 2)\nx ~ Bernoulli(theta)").fit({"x": list("HHTHT")}, seed=1)
