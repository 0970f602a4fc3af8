"""One colour for each answer, everywhere. From the Okabe–Ito palette, safe for colour-blind eyes.

Colour is never the only cue: the answers also differ in marker and line style.
"""

from types import MappingProxyType

COLOURS = MappingProxyType(
    {
        "mle": "#D55E00",
        "map": "#009E73",
        "posterior": "#0072B2",
        "exact": "#000000",
        "prior": "#CC79A7",
        "likelihood": "#E69F00",
        "data": "#555555",
    }
)
MARKERS = MappingProxyType({"mle": "s", "map": "D", "posterior": "o", "exact": "x", "data": "."})
LINES = MappingProxyType(
    {
        "mle": "--",
        "map": "-.",
        "posterior": "-",
        "exact": ":",
        "prior": "-",
        "likelihood": "--",
        "data": "-",
    }
)
TITLES = MappingProxyType({name: name for name in COLOURS} | {"mle": "MLE", "map": "MAP"})
