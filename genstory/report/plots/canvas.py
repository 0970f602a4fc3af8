"""What every figure shares: its style, its panels, its legend, and labels that stay text."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from arviz_base import rc_context
from arviz_plots import PlotCollection
from matplotlib import font_manager
from matplotlib.text import Text

from genstory.errors import GenstoryError, printable
from genstory.figures.colours import COLOURS, LINES, MARKERS, TITLES
from genstory.fitted import Fitted
from genstory.report.tables.elements import (
    Element,
    chosen,
    elements_of,
    is_latent,
    is_per_row,
    is_pinned,
    quantities,
)
from genstory.report.tables.words import shortened

type Names = str | Sequence[str] | None

MOST_PANELS = 12  # unless the user names more
NOTE_COLOUR = "#444444"
_LONGEST_LABEL = 36
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.titlesize": 10,
    "font.size": 9.5,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "text.parse_math": True,  # so that an escaped dollar is shown as a dollar
    "text.usetex": False,
}


@contextmanager
def drawing() -> Iterator[None]:
    """The style, for the length of one plot. A plot that is refused leaves no figure open."""
    before = set(plt.get_fignums())
    settings = {"plot.max_subplots": None, "plot.backend": "matplotlib"}
    # Not Matplotlib's rc_context: it would also undo what a notebook sets at its first figure.
    usual = {key: plt.rcParams[key] for key in _STYLE}
    plt.rcParams.update(_STYLE)
    try:
        with rc_context(settings), np.errstate(all="ignore"), warnings.catch_warnings():
            # ArviZ guesses an outcome's kind from its values; here the story has said it.
            warnings.filterwarnings("ignore", "Variables .* look", UserWarning)
            warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
            yield
    except BaseException:
        for opened in set(plt.get_fignums()) - before:
            plt.close(opened)
        raise
    finally:
        plt.rcParams.update(usual)


def default_elements(fitted: Fitted, names: Names, whole: bool = False) -> list[Element]:
    """Those named; or the free parameters and definitions; if whole, latents and pins too."""
    model = fitted.model
    if names is not None:
        found = chosen(model, names)
    else:
        wanted = [q for q in quantities(model) if not is_per_row(q)]
        plain = [q for q in wanted if not is_latent(model, q)]
        shown = (wanted if whole else plain) or quantities(model)
        matrices = {u.name for u in model.unknowns if len(u.event_axes) == 2}
        every = (element for quantity in shown for element in elements_of(model, quantity))
        found = [e for e in every if e.name not in matrices or e.index[-2] <= e.index[-1]]
        if not whole:
            found = [element for element in found if not is_pinned(model, element)] or found
    if not found:
        raise GenstoryError("there is nothing to plot.", fix="Name at least one parameter.")
    return found


def first_few(elements: list[Element], names: Names, most: int) -> tuple[list[Element], str]:
    """All that were named; otherwise `most`, shared among the names, with a note to say so."""
    if names is not None or len(elements) <= most:
        return elements, ""
    place: dict[Element, int] = {}
    seen: dict[str, int] = {}
    for element in elements:
        place[element] = seen[element.name] = seen.get(element.name, 0) + 1
    kept = set(sorted(elements, key=place.__getitem__)[:most])
    note = f"Showing {most} of {len(elements):,}; choose others with names=."
    return [element for element in elements if element in kept], note


def grid_size(count: int, size: tuple[float, float] = (3.3, 2.5)) -> dict[str, Any]:
    """Options for ArviZ that lay out so many panels."""
    across = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    width, height = (6.8, 3.8) if count == 1 else (size[0] * across, size[1] * ceil(count / across))
    return {
        "col_wrap": across,
        "figure_kwargs": {"figsize": (max(width, 8 * (count > 1)), height + 0.5)},
    }


def panels(
    labels: Sequence[str], dimension: str = "parameter", across: int | None = None, **figure: Any
) -> tuple[Any, list[Any]]:
    """A PlotCollection with one panel for each label, and the panels' Matplotlib axes."""
    layout = grid_size(len(labels))
    layout["col_wrap"] = across or layout["col_wrap"]
    layout["figure_kwargs"] |= figure
    data = xr.Dataset({"value": (dimension, np.zeros(len(labels)))}, {dimension: list(labels)})
    collection = PlotCollection.wrap(data, cols=[dimension], backend="matplotlib", **layout)
    return collection, list(np.ravel(collection.viz["plot"].values))


def figure_of(collection: Any) -> Any:
    return collection.get_viz("figure")


def finished(collection: Any, *notes: str) -> Any:
    """The collection with one legend above its panels, and notes below them."""
    figure = figure_of(collection)
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    width = figure.get_figwidth()
    if entries:
        needed = sum(0.6 + 0.075 * len(label) for label in entries)
        across = ceil(len(entries) / ceil(needed / width))
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)
    if note := " ".join(dict.fromkeys(filter(None, notes))):
        wrapped = textwrap.wrap(note, int(width * 13.5))
        text = "\n".join(literal(line, len(line)) for line in wrapped)
        figure.supxlabel(text, fontsize=8.5, color=NOTE_COLOUR)
    return collection


def line_style(answer: str, label: str | None = None) -> dict[str, Any]:
    return {"color": COLOURS[answer], "linestyle": LINES[answer], "label": label or TITLES[answer]}


def point_style(answer: str, label: str | None = None) -> dict[str, Any]:
    style = {"color": COLOURS[answer], "marker": MARKERS[answer], "linestyle": ""}
    return {**style, "label": label or TITLES[answer]}


def literal(text: object, most: int = _LONGEST_LABEL) -> str:
    """The text as Matplotlib will show it unchanged: no formulas, and no glyph that it lacks."""
    shown = printable(shortened(str(text), most))
    drawable = "".join(c if c.isascii() or _font_with(c) else ascii(c)[1:-1] for c in shown)
    return drawable.replace("$", r"\$")


def with_fonts(collection: Any) -> Any:
    """The collection, with fallback fonts for the characters that the usual one lacks."""
    for text in figure_of(collection).findobj(Text):
        if needed := {_font_with(c) for c in text.get_text() if not c.isascii()} - {None}:
            text.set_fontfamily([*text.get_fontfamily(), *sorted(map(str, needed))])
    return collection


@cache
def _font_with(character: str) -> str | None:
    plain = (
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    )
    for font in sorted(plain, key=lambda font: (font.name != "DejaVu Sans", font.name)):
        if font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
