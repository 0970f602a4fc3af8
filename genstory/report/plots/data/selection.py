"""Which elements of a fit a figure shows, and their draws as ArviZ takes them."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from genstory.errors import GenstoryError
from genstory.fitted import Fitted
from genstory.report.tables.elements import (
    Element,
    chosen,
    draws_of,
    elements_of,
    is_latent,
    is_per_row,
    is_pinned,
    quantities,
)

type Names = str | Sequence[str] | None


def default_elements(fitted: Fitted, names: Names, whole: bool = False) -> list[Element]:
    """Those named; or the free parameters and definitions; if whole, latents and pins too."""
    model = fitted.model
    if names is not None:
        elements = chosen(model, names)
    else:
        wanted = [q for q in quantities(model) if not is_per_row(q)]
        plain = [q for q in wanted if not is_latent(model, q)]
        shown = (wanted if whole else plain) or quantities(model)
        matrices = {u.name for u in model.unknowns if len(u.event_axes) == 2}
        every = (element for quantity in shown for element in elements_of(model, quantity))
        elements = [e for e in every if e.name not in matrices or e.index[-2] <= e.index[-1]]
        if not whole:
            elements = [
                element for element in elements if not is_pinned(model, element)
            ] or elements
    if not elements:
        raise GenstoryError("there is nothing to plot.", fix="Name at least one parameter.")
    return elements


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


def draws_tree(fitted: Fitted, elements: Sequence[Element]) -> xr.DataTree:
    """The draws as one variable over a `parameter` dimension; NaN where there are none."""
    every = [draws_of(fitted, element) for element in elements]
    shape = next((draws.shape for draws in every if draws is not None), (1, 1))
    values = np.stack([np.full(shape, np.nan) if x is None else x for x in every], axis=-1)
    coordinates = {
        "chain": np.arange(shape[0]),
        "draw": np.arange(shape[1]),
        "parameter": [element.label for element in elements],
    }
    groups = {"posterior": xr.Dataset({"value": (list(coordinates), values)}, coordinates)}
    if "sample_stats" in fitted.idata.children:
        groups["sample_stats"] = fitted.idata["sample_stats"].to_dataset()
    return xr.DataTree.from_dict(groups)
