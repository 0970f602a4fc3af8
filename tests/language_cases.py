"""One small table for the language tests, and ways to look at a story bound to it."""

import numpy as np

import genstory as gs
from genstory.algebra.operations import substitute
from genstory.model.density import total_density
from genstory.model.labelling import read_values
from genstory.model.supports import interval_text

_rng = np.random.default_rng(0)
DATA = {
    "y": _rng.normal(size=12),
    "x": _rng.normal(size=12),
    "X": _rng.normal(size=(12, 4)),
    "B": _rng.integers(0, 2, (12, 4)),
    "c": list("abc") * 4,
    "g": list("ppqqrrssttuu"),
    "h": list("LLLLMMMMNNNN"),
    "u": np.repeat(_rng.normal(size=6), 2),
    "hit": np.array([0, 1, 1, 0, 1, 0, 0, 1, 1, 1, 0, 1]),
    "count": np.array([0, 3, 1, 0, 5, 2, 0, 4, 5, 1, 2, 3]),
    "wait": _rng.gamma(2, size=12),
    "rating": np.array([1, 2, 3, 4] * 3),
    "home": list("abcd") * 3,
    "away": list("bcde") * 3,
    "height": _rng.normal(size=12),
}


def bound(text, data=None, **options):
    return gs.Story(text, **options)._bind(DATA if data is None else data)


def log_density(model, values, observed=True):
    """The sum over the observed lines, or over the others, with nothing integrated out."""
    model, point = model.filled, read_values(model, values, "values")
    draws = (draw for draw in model.variables if draw.is_observed == observed)
    return sum(float(substitute(total_density(d, model.ranges), point).array()) for d in draws)


def outline(model):
    """The unknowns: ~ marks a latent, and the sizes and the support follow the name."""
    return " ".join(
        "~" * unknown.is_latent
        + unknown.name.replace(" ", "")
        + "".join(f"[{axis.size}]" for axis in unknown.axes)
        + (
            interval_text(unknown.support).replace("(-∞, ∞)", "").replace(", ", ",")
            if unknown.support.kind == "real"
            else f":{unknown.support.kind}"
        ).replace("(0,∞)", "+")
        for unknown in model.unknowns
    )
