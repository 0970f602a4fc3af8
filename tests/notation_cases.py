"""One small table, and the plain form that a story has with it."""

import numpy as np

import genstory as gs
from genstory.data.read import as_table
from genstory.syntax.parse import parse
from genstory.syntax.printing import to_text

_rng = np.random.default_rng(17)
DATA = {
    "x": _rng.normal(size=12),
    "y": _rng.normal(size=12),
    "X": _rng.normal(size=(12, 3)),
    "W": _rng.integers(0, 2, size=(12, 4)),
    "j": [1, 2, 3] * 4,
    "school": list("AABBCCDDAABB"),
    "funding": [1.0, 1.0, 2.5, 2.5, 0.5, 0.5, 4.0, 4.0, 1.0, 1.0, 2.5, 2.5],
    "hit": [0, 1, 1] * 4,
    "sign": [-1, 1] * 6,
    "grade": [1, 2, 3, 3] * 3,
    "count": _rng.poisson(3, size=12),
    "wait": _rng.gamma(2, size=12),
    "share": _rng.beta(2, 2, size=12),
}
# A panel of three units at four times, with the columns that books name by a letter.
PANEL = {name: DATA[name] for name in ("x", "y", "X", "hit", "grade", "count", "wait")} | {
    "i": np.repeat([1, 2, 3], 4),
    "t": np.tile([1, 2, 3, 4], 3),
}
SQUARE = {"x": DATA["x"], "y": DATA["y"], "d": np.abs(DATA["x"] - DATA["x"][:, None])}


def plain_form(typed, data=DATA, **options):
    """The statements as text. The story must also bind."""
    story = gs.Story(typed, **options)
    story.explain(data)
    return [to_text(statement) for statement in story._read(as_table(data))[0].statements]


def as_text(plain):
    return [to_text(statement) for statement in parse(plain)]


def refusal(typed, data=DATA):
    """The error, or None."""
    try:
        gs.Story(typed).explain(data)
    except gs.GenstoryError as error:
        return error
    return None
