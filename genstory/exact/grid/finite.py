"""The exact posterior of a story whose unknowns are all discrete and finite, by enumeration."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import special, stats

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis, shape_of, size_of
from genstory.algebra.expression import Expression, constant, postorder
from genstory.data.columns.table import Label
from genstory.exact.conjugate.findings import entangled
from genstory.exact.forms.layout import Values
from genstory.model.bound import BoundModel, Unknown
from genstory.model.density import total_density
from genstory.probability.table import Table

MOST_STATES = 2**20
_MOST_VARIABLES = 32
_MOST_WORK = 2 * 10**8  # states × the size of the largest array
_CHUNK = 10**6
_TIE = 1e-12  # relative: log densities this close differ only by rounding
_LARGEST_WHOLE = 2.0**52  # below it floats hold every whole number


@dataclass(frozen=True)
class _Element:
    name: str
    unknown: Unknown
    codes: range

    @property
    def labels(self) -> tuple[Label, ...]:
        labels = self.unknown.labels
        return tuple(labels[code] if labels else code for code in self.codes)

    @property
    def numbers(self) -> Array:
        texts = any(isinstance(label, str) for label in self.unknown.labels or ())
        return np.array(self.codes if texts else self.labels, dtype=float)


@dataclass(frozen=True, eq=False)
class Finite:
    """The joint posterior. `mle` and `map` are empty where there is a tie or a latent."""

    elements: list[_Element]
    table: Table
    log_evidence: float | None
    mle: Values
    map: Values

    def distributions(self, unknown: Unknown) -> Array:
        """Each element's frozen distribution, over values as in draws: text is its position."""
        elements = (e for e in self.elements if e.unknown.symbol is unknown.symbol)
        masses = ((e.numbers, self.table.marginal(e.name).values) for e in elements)
        distributions = (stats.rv_discrete(values=pair)() for pair in masses)
        return np.fromiter(distributions, dtype=object).reshape(shape_of(unknown.axes))

    def at_cells(self, batch: Axis) -> Values:
        """The unknowns at each cell of the table."""
        return _values(self.elements, np.arange(batch.size), (batch,))

    def draw(self, batch: Axes, rng: np.random.Generator) -> Values:
        chances = self.table.values.ravel()
        return _values(self.elements, rng.choice(len(chances), shape_of(batch), p=chances), batch)


def finite_posterior(model: BoundModel) -> Finite | None:
    """None unless the unknowns have few enough joint states, and the data allow one of them."""
    if not _can_enumerate(model):
        return None
    model = model.filled
    elements = [element for unknown in model.unknowns for element in _elements(model, unknown)]
    shape = tuple(len(element.codes) for element in elements)
    if not 0 < prod(shape) <= MOST_STATES:
        return None
    densities = [
        (variable.is_observed, total_density(variable, model.ranges))
        for variable in model.variables
    ]
    prior = op.add_all(x for is_observed, x in densities if not is_observed)
    likelihood = op.add_all(x for is_observed, x in densities if is_observed)
    room = op.add_all(map(_barrier, model.unknowns))
    widest = max(size_of(x.axes) for x in postorder([prior, likelihood]))
    if widest * prod(shape) > _MOST_WORK:
        return None
    logs = _enumerated([prior + room, likelihood + room], elements, max(1, _CHUNK // widest))
    joint = logs[0] + logs[1]
    if not np.isfinite(joint.max()):
        return None
    weights = special.softmax(joint).reshape(shape)
    table = Table(weights, {element.name: element.labels for element in elements})
    priors = map(model.variable_of, model.unknowns)
    proper = all(variable and variable.distribution.family.proper for variable in priors)
    # A constraint between unknowns cuts the prior, so its mass need not be 1.
    evidence = float(special.logsumexp(joint) - special.logsumexp(logs[0])) if proper else None
    mle, mode = ({} if model.latents else _best(x, elements) for x in (logs[1], joint))
    return Finite(elements, table, evidence, mle, mode)


def _can_enumerate(model: BoundModel) -> bool:
    count = sum(size_of(unknown.axes) for unknown in model.unknowns)
    if not 0 < count <= _MOST_VARIABLES or not all(u.is_discrete for u in model.unknowns):
        return False
    if entangled(model):  # a missing value that another line needs is one more unknown
        return False
    return bool(np.all(np.abs(list(model.filled.ranges.values())) < _LARGEST_WHOLE))


def _elements(model: BoundModel, unknown: Unknown) -> Iterator[_Element]:
    low, high = model.ranges[unknown.symbol]
    for cell in product(*map(model.coordinate, unknown.axes)):
        name = f"{unknown.name}[{', '.join(map(str, cell))}]" if cell else unknown.name
        yield _Element(name, unknown, range(int(np.ceil(low)), int(np.floor(high)) + 1))


def _barrier(unknown: Unknown) -> Expression:
    x, support = unknown.symbol, unknown.support
    return op.total(op.barrier((support.lower <= x) * (x <= support.upper)), x.axes)


def _values(elements: list[_Element], states: Any, batch: Axes = ()) -> Values:
    """The unknowns in those joint states, which are numbered as the table's cells are."""
    places = np.unravel_index(states, [len(element.codes) for element in elements])
    values = {}
    for unknown in dict.fromkeys(element.unknown for element in elements):
        pairs = zip(elements, places, strict=True)
        codes = [e.codes.start + at for e, at in pairs if e.unknown is unknown]
        axes = (*unknown.axes, *batch)
        values[unknown.symbol] = constant(np.reshape(codes, shape_of(axes)), axes)
    return values


def _enumerated(roots: list[Expression], elements: list[_Element], step: int) -> Array:
    """Each root at every joint state; -inf where it is not defined."""
    count = prod(len(element.codes) for element in elements)
    logs = np.empty((len(roots), count))
    for start in range(0, count, step):
        states = np.arange(start, min(start + step, count))
        batch = (Axis(BATCH, " state", len(states)),)
        values = _values(elements, states, batch)
        logs[:, states] = [x.array(batch) for x in op.substitute_all(roots, values)]
    return np.where(np.isnan(logs), -np.inf, logs)


def _best(logs: Array, elements: list[_Element]) -> Values:
    is_tie = np.sum(logs >= logs.max() - _TIE * max(1.0, abs(logs.max()))) > 1
    return {} if is_tie else _values(elements, logs.argmax())
