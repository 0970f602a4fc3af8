"""Put a mixture's components in one order in every draw, where the story cannot tell them apart."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis, ordered, shape_of, size_of
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.linear import flat_positions
from genstory.algebra.pushing import push_takes_to
from genstory.errors import Notice
from genstory.model.bound import BoundModel, Unknown
from genstory.numerics.tolerances import ROOT_TINY, TINY
from genstory.plan.density.factors import Values, references
from genstory.plan.discrete.mixtures import Mixing

_TRIALS = 3  # draws at which the symmetry is tested
_DENSITY_RTOL, _DENSITY_ATOL = 1e-11, 1e-9  # a sum in another order differs by rounding


@dataclass(frozen=True, eq=False)
class Exchange:
    """How the unknowns, as one flat vector, change when components change places."""

    unknowns: tuple[Unknown, ...]
    slots: Array  # (component, slot): the elements that are each component's own
    flipped: Array  # probabilities of the second of two components, which become 1 − p
    axis: Axis | None = None  # if given, all that runs along it changes places instead

    def flat(self, values: Values, batch: Axes) -> Array:
        arrays = (values[u.symbol].array((*batch, *u.symbol.axes)) for u in self.unknowns)
        return np.concatenate([array.reshape(size_of(batch), -1) for array in arrays], axis=1)

    def values(self, flat: Array, batch: Axes) -> dict[Expression, Expression]:
        symbols = [unknown.symbol for unknown in self.unknowns]
        parts = np.split(flat, np.cumsum([size_of(x.axes) for x in symbols])[:-1], axis=1)
        return {
            x: constant(part.reshape(shape_of((*batch, *x.axes))), (*batch, *x.axes))
            for x, part in zip(symbols, parts, strict=True)
        }

    def permuted(self, flat: Array, orders: Array) -> Array:
        """In each draw, component k takes what component orders[draw, k] had."""
        result, draws = flat.copy(), np.arange(len(flat))[:, None, None]
        if self.axis:
            return self._along(self.axis, flat, orders)
        result[:, self.slots] = flat[draws, self.slots[orders]]
        result[:, self.flipped] = np.abs(orders[:, :1] - flat[:, self.flipped])
        return result

    def aligned(self, values: Values, batch: Axes, like: Values) -> dict[Expression, Expression]:
        """Each draw in the order that brings it nearest to the draws `like` (Marin et al. 2005)."""
        axes = ordered(*(like[unknown.symbol].axes for unknown in self.unknowns))
        theirs = self.flat(like, tuple(a for a in axes if a.kind == BATCH))[:, self.slots]
        first, centre, third = np.quantile(theirs, [0.25, 0.5, 0.75], axis=0)
        flat, unit = self.flat(values, batch), np.maximum((third - first).mean(axis=0), ROOT_TINY)
        costs = np.abs((flat[:, None, self.slots] - centre[:, None]) / unit).sum(axis=-1)
        orders = [linear_sum_assignment(cost)[1] for cost in np.nan_to_num(costs, posinf=0.0)]
        return self.values(self.permuted(flat, np.array(orders)), batch)

    def _along(self, axis: Axis, flat: Array, orders: Array) -> Array:
        draws = Axis(BATCH, "draw", len(flat))
        values = self.values(flat, (draws,))
        for source, value in values.items():
            twins = (other for other in source.axes if other.twin(0) == axis.twin(0))
            indexes = {other: constant(orders, (draws, other)) for other in twins}
            values[source] = op.take(value, indexes)
        return self.flat(values, (draws,))

    def owner(self, element: int) -> Unknown:
        ends = np.cumsum([size_of(unknown.symbol.axes) for unknown in self.unknowns])
        return self.unknowns[int(ends.searchsorted(element, side="right"))]


def _touched(roots: Sequence[Expression], places: Values) -> list[int]:
    """The elements that the expressions use, in the order in which they do."""
    uses = (r for x in roots for r in references(push_takes_to(x, places), places))
    flat = (op.substitute(reference, places).array().ravel() for reference in uses)
    return list(dict.fromkeys(np.concatenate([np.zeros(0), *flat]).astype(int).tolist()))


def _exchange(unknowns: Sequence[Unknown], mixing: Mixing) -> Exchange | None:
    starts = np.cumsum([0, *(size_of(unknown.symbol.axes) for unknown in unknowns)])
    places = {
        u.symbol: flat_positions(u.symbol) + float(s)
        for u, s in zip(unknowns, starts, strict=False)
    }
    used = [
        _touched(
            [*(x for line in mixing.lines for x in line.distributions[k].expressions()), weight],
            places,
        )
        for k, weight in enumerate(mixing.weights)
    ]
    shared = set.intersection(*map(set, used))
    slots = [[element for element in elements if element not in shared] for elements in used]
    if len({len(elements) for elements in slots}) > 1 or not slots[0]:
        return None
    flipped = [e for e in _touched(mixing.weights, places) if e in shared and len(slots) == 2]
    exchange = Exchange(tuple(unknowns), np.array(slots), np.array(flipped, dtype=int))
    moved = {exchange.owner(element) for element in exchange.slots.ravel()}
    is_free = all(u.support.kind != "ordered" and u.pins is None for u in moved)
    return exchange if is_free and len(set(exchange.slots.ravel())) == exchange.slots.size else None


def _is_symmetric(exchange: Exchange, density: Expression, flat: Array) -> bool:
    """Whether a swap and a rotation, which make every order, leave the density as it is."""
    count, trial = len(exchange.slots), (Axis(BATCH, "trial", 1),)
    bounds = [
        op.total(
            op.barrier((u.support.lower <= u.symbol) * (u.symbol <= u.support.upper)), u.symbol.axes
        )
        for u in exchange.unknowns
    ]
    whole = density + op.add_all(bounds)
    orders = [np.arange(count), np.array([1, 0, *range(2, count)]), np.roll(np.arange(count), 1)]
    for row in flat[np.linspace(0, len(flat) - 1, _TRIALS).astype(int)]:
        moved = (exchange.values(exchange.permuted(row[None], o[None]), trial) for o in orders)
        densities = np.array([op.substitute(whole, values).array(trial)[0] for values in moved])
        if not np.allclose(densities, densities[0], rtol=_DENSITY_RTOL, atol=_DENSITY_ATOL):
            return False
    return True


def _is_kept_apart(model: BoundModel, exchange: Exchange) -> bool:
    """Whether a constraint such as a < b already orders the components."""
    moved = {exchange.owner(element).symbol for element in exchange.slots.ravel()}
    ends = [end for u in model.unknowns for end in (u.support.lower, u.support.upper)]
    return bool(moved.intersection(symbols_in(*ends)))


def _clearest(drawn: Array) -> int:
    """Of values over (draw, component, slot), the first slot that tells the components apart."""
    rising = np.sort(drawn, axis=1)
    spacings = np.diff(rising, axis=1)
    clarity = (spacings.mean(axis=0) / np.maximum(spacings.std(axis=0), TINY)).min(axis=0)
    return int(np.argmax(clarity >= min(4.0, clarity.max())))


def exchanges(model: BoundModel, mixing: Mixing, symbols: Collection[Expression]) -> list[Exchange]:
    """The ways in which components might change places, among the unknowns with these symbols."""
    unknowns = [unknown for unknown in model.unknowns if unknown.symbol in symbols]
    exchange = _exchange(unknowns, mixing) if unknowns and len(mixing.weights) > 1 else None
    if exchange is None or _is_kept_apart(model, exchange):
        return []
    axis = mixing.axis
    if axis and all(axis.twin(0) in exchange.owner(e).axes for e in exchange.slots.ravel()):
        return [exchange, replace(exchange, axis=axis)]
    return [exchange]


def symmetry(
    model: BoundModel, mixing: Mixing, density: Expression, values: Values, batch: Axes
) -> Exchange | None:
    """Takes draws of the continuous unknowns, and the density with the others summed out."""
    options = exchanges(model, mixing, values)
    return next((x for x in options if _is_symmetric(x, density, x.flat(values, batch))), None)


def relabelled(
    mixing: Mixing, exchange: Exchange, values: Values, batch: Axes
) -> tuple[Values, tuple[Notice, ...]]:
    flat = exchange.flat(values, batch)
    slot = _clearest(flat[:, exchange.slots])
    orders = np.argsort(flat[:, exchange.slots[:, slot]], axis=1)
    names = tuple(dict.fromkeys(exchange.owner(e).name for e in exchange.slots[:, slot]))
    message = (
        f"The story does not tell the components of {mixing.name} apart, so in every draw they "
        f"are put in rising order of {', '.join(names)}."
    )
    rising = exchange.values(exchange.permuted(flat, orders), batch)
    return rising, (Notice("relabelled", message, names),)
