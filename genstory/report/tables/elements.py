"""The single numbers that a fit reports, and each answer's value for one of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra.axes import ROW, Array, shape_of
from genstory.errors import GenstoryError, listed, suggestion
from genstory.model.bound import BoundModel, Quantity
from genstory.names import canonical
from genstory.report.tables.words import element_label
from genstory.results import PointEstimate

if TYPE_CHECKING:
    from genstory.fitted import Fitted


@dataclass(frozen=True)
class Element:
    name: str
    index: tuple[int, ...]  # over the axes, in the story's order
    label: str


def elements_of(
    model: BoundModel, quantity: Quantity, indexes: Iterable[tuple[int, ...]] | None = None
) -> Iterator[Element]:
    labels = [range(a.size) if a.kind == ROW else model.coordinate(a) for a in quantity.axes]
    for index in np.ndindex(shape_of(quantity.axes)) if indexes is None else indexes:
        at = (over[k] for over, k in zip(labels, index, strict=True))
        yield Element(quantity.name, index, element_label(quantity.name, at))


def quantities(model: BoundModel) -> list[Quantity]:
    """Parameters, then definitions, then latents."""
    return sorted(model.reported, key=lambda quantity: is_latent(model, quantity))


def is_latent(model: BoundModel, quantity: Quantity) -> bool:
    return any(unknown.is_latent for unknown in model.unknowns_in([quantity.value]))


def is_per_row(quantity: Quantity) -> bool:
    return any(axis.kind == ROW for axis in quantity.axes)


def is_pinned(model: BoundModel, element: Element) -> bool:
    for unknown in model.unknowns:
        if unknown.name == element.name and unknown.pins is not None:
            place = dict(zip(unknown.axes, element.index, strict=True))
            return not np.isnan(unknown.pins[tuple(place[axis] for axis in unknown.symbol.axes)])
    return False


def chosen(model: BoundModel, names: str | Sequence[str]) -> list[Element]:
    """The elements that the user names, by a whole name (`w`) or by a label (`w[age]`)."""
    by_name = {canonical(quantity.name): quantity for quantity in model.reported}
    chosen: list[Element] = []
    for name in [names] if isinstance(names, str) else map(str, names):
        whole = by_name.get(canonical(name))
        quantity = whole or by_name.get(canonical(name.partition("[")[0]))
        candidates = list(elements_of(model, quantity)) if quantity else []
        matching = [e for e in candidates if whole or _squeezed(e.label) == _squeezed(name)]
        if not matching:
            known = [e.label for e in candidates] or [quantity.name for quantity in model.reported]
            fix = suggestion(name, known, f"Choose among {listed(known)}.")
            raise GenstoryError(f"{name} is not in this fit.", fix=fix)
        chosen += matching
    return list(dict.fromkeys(chosen))


def _squeezed(label: str) -> str:
    return canonical(label).replace(", ", ",").replace('"', "").replace("'", "")


def estimated(estimate: PointEstimate, element: Element) -> tuple[float, float, str]:
    """The value, its standard error and its status. A latent's value is its conditional mode."""
    name = element.name

    def entry(values: Any, otherwise: Any) -> Any:
        return np.asarray(values[name])[element.index] if name in values else otherwise

    if name not in estimate.point:
        return float(entry(estimate.latents, nan)), nan, "latent"
    status = str(entry(estimate.element_status, "ok"))
    return float(entry(estimate.point, nan)), float(entry(estimate.se, nan)), status


def all_draws(fitted: "Fitted", name: str) -> Array | None:
    """Over chain, draw and the name's own axes; None where the posterior is improper."""
    posterior = fitted.idata.children.get("posterior")
    if posterior is None or name not in posterior.data_vars:
        return None
    return np.asarray(posterior[name].values)


def draws_of(fitted: "Fitted", element: Element) -> Array | None:
    """Over chain and draw."""
    draws = all_draws(fitted, element.name)
    return None if draws is None else element_draws(draws, element)


def element_draws(draws: Array, element: Element) -> Array:
    place: tuple[Any, ...] = (..., *element.index)
    return np.asarray(draws[place], dtype=float)


def exact_of(fitted: "Fitted", element: Element) -> Any:
    """The element's closed-form posterior as a frozen SciPy distribution, or None."""
    return fitted.exact.marginal(element.name, element.index)


def why_no_draws(fitted: "Fitted", name: str) -> str:
    """A status; empty if the name has draws."""
    if all_draws(fitted, name) is not None:
        return ""
    reasons = [notice for notice in fitted.notices if notice.kind in ("improper", "not_sampled")]
    own = [notice for notice in reasons if name in notice.names] or reasons
    return own[0].kind if own else "improper"
