"""A bound model as the PyMC program that its user would have written."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, Axis, without
from genstory.algebra.expression import ONE, Expression, constant, symbols_in
from genstory.algebra.operation import Op
from genstory.algebra.pushing import push_take
from genstory.backend.pymc.source.calls import Code, Listing, Statement, call, item, method
from genstory.backend.pymc.source.custom import custom_call
from genstory.backend.pymc.source.distributions import (
    PyMCCall,
    can_censor,
    can_truncate,
    counted_from,
    has_equivalent,
    pymc_call,
)
from genstory.backend.pymc.source.ranging import Options, flat, kept_inside
from genstory.backend.pymc.source.tensors import Tensors, is_whole
from genstory.backend.pymc.source.terms import Term
from genstory.backend.pymc.source.variables import FreeVariable, exported, subset
from genstory.library.families.discrete import CATEGORICAL
from genstory.library.families.family import Distribution
from genstory.model.bound import (
    BoundModel,
    RandomVariable,
    Support,
    Unknown,
    dimension_name,
)
from genstory.model.density import total_density

type Places = Mapping[Axis, Expression]

_MOST_EMPTY_CLASSES = 10
_LARGEST_INT = 1000  # PyMC keeps integer data in 32 bits, where products of larger ones overflow


@dataclass(frozen=True, eq=False)
class Program:
    listing: Listing
    names: Mapping[str, str]  # PyMC's, by the story's
    free: Mapping[Expression, FreeVariable]
    lines: Mapping[str, str]  # for each variable and Potential, the symbol whose line it is from


def translate(model: BoundModel, stands_alone: bool = False) -> Program:
    model, free = exported(model)
    writer = _Writer(model, free)
    writer.listing.rows = model.rows if stands_alone else None
    for data_input in model.data_inputs:
        if data_input.symbol in writer.inputs and data_input.symbol not in writer.variables:
            writer.tensors.term(data_input.symbol)
    series = _used_before_defined(model)
    for unknown in model.unknowns:
        if model.variable_of(unknown) is None or unknown.symbol in series:
            writer.unknown(unknown, None)
    for variable in model.variables:
        if variable.is_observed:
            writer.observed(variable)
        elif variable.symbol in series:
            writer.formula(variable)
        else:
            writer.unknown(writer.unknowns[variable.symbol], variable)
    for unknown in model.unknowns:
        writer.constrain(unknown)
    writer.report()
    return Program(writer.listing, writer.names, free, writer.lines)


def _used_before_defined(model: BoundModel) -> set[Expression]:
    """Series whose past their own line needs, or an earlier one: PyMC's graph has no loops."""
    used, series = set[Expression](), set[Expression]()
    for variable in model.variables:
        used.update(symbols_in(*variable.inputs()))
        series |= used & {variable.symbol}
    return series


class _Writer:
    def __init__(self, model: BoundModel, free: Mapping[Expression, FreeVariable]) -> None:
        self.model, self.free, self.listing = model, free, Listing()
        self.unknowns = {unknown.symbol: unknown for unknown in model.unknowns}
        self.variables = {variable.symbol: variable for variable in model.variables}
        self.data_inputs = {x.symbol: x for x in reversed(model.data_inputs)}
        named = [x.name for x in model.unknowns] + [x.name for x in model.observed]
        named += [x.name for x in model.definitions] + [x.name for x in free.values()]
        self.names = {name: self.listing.fresh(name) for name in dict.fromkeys(named)}
        self.lines: dict[str, str] = {}
        self.dimensions: dict[Axis, str] = {}
        self.labels = dict(model.labels)
        self.unreported = {q.name: q for q in model.definitions if q.is_reported}
        self.defined = {q.value: q for q in reversed(model.definitions) if q.value.arguments}
        roots = [x for variable in model.variables for x in (*variable.inputs(), variable.weight)]
        self.inputs = set(symbols_in(*roots))
        self.tensors = Tensors(self.listing, roots, self.declare)
        spans = {x: (np.min(rows.detail), np.max(rows.detail)) for x, rows in model.rows.items()}
        complete = (
            x for x in spans if x not in self.variables or self.variables[x].missing.equals(0)
        )
        self.known = {**model.ranges, **{x: spans[x] for x in complete}}

    def dims(self, axes: Axes) -> dict[str, Any]:
        for axis in without(axes, self.dimensions):
            name = self.dimensions[axis] = self.listing.fresh(dimension_name(axis))
            labels = self.labels.get(axis.name)
            if labels and any(isinstance(label, str) for label in labels):
                labels = tuple(map(str, labels))
            self.listing.coords[name] = labels or range(axis.size)
        names = tuple(self.dimensions[axis] for axis in axes)
        return {"dims": names if names[1:] else names[0]} if names else {}

    def declare(self, x: Expression, made: Term | None) -> Term | None:
        """The term of a data symbol, or of a node that the story names."""
        if made is None:
            return self.data(x)
        quantity = self.defined.get(x)
        if quantity is None:
            return None
        if self.unreported.pop(quantity.name, None):
            return self.deterministic(quantity.name, made, quantity.axes) or made
        return replace(made, code=self.listing.assign(quantity.name, made.code))

    def deterministic(self, name: str, term: Term, axes: Axes) -> Term | None:
        value = term.number.filling(axes, axes)
        made = call("pm.Deterministic", self.names[name], value, **self.dims(axes))
        code = self.listing.assign(name, made)
        return Term(code, axes) if set(axes) == set(term.axes) else None

    def report(self) -> None:
        for quantity in list(self.unreported.values()):
            term = self.tensors.term(quantity.value)
            if self.unreported.pop(quantity.name, None):
                if quantity.value.is_constant:
                    term = replace(term, code=call("pt.as_tensor", term.code))
                self.deterministic(quantity.name, term, quantity.axes)

    def data(self, symbol: Expression) -> Term:
        data_input = self.data_inputs[symbol]
        values, variable = (
            self.model.rows[symbol].array(data_input.axes),
            self.variables.get(symbol),
        )
        counts = (
            bool(variable and variable.distribution.is_discrete)
            and np.abs(values).max() <= _LARGEST_INT
        )
        whole = (data_input.labels is not None or counts) and is_whole(values)
        suffix = "_data" if variable else "_idx" if data_input.labels is not None else ""
        name = self.listing.fresh(f"{symbol.detail}{suffix}")
        stored = self.listing.stored(name, values.astype(int if whole else float))
        made = call("pm.Data", name, stored, **self.dims(data_input.axes))
        return Term(self.listing.assign(name, made), data_input.axes, "int" if whole else "float")

    def potential(self, name: str, line: Expression, value: Expression, comment: str = "") -> None:
        if not value.equals(0):
            code, name = self.tensors.term(value).code, self.listing.fresh(name)
            code = call("pt.as_tensor", code) if value.is_constant else code
            self.lines[name] = line.detail
            self.listing.statements.append(
                Statement(call("pm.Potential", name, code), None, comment)
            )

    def formula(self, variable: RandomVariable) -> None:
        """The whole density, written out."""
        density = total_density(self.with_counts(variable), self.known)
        note = f"PyMC has no exact match for {variable.text}"
        self.potential(f"{variable.name}_logp", variable.symbol, density, note)

    def with_counts(self, variable: RandomVariable) -> RandomVariable:
        """The variable with its numbers of trials as constants, since a tail may sum up to them."""
        counts = [
            x for x in _whole_arguments(variable.distribution) if not self.model.unknowns_in([x])
        ]
        return variable.substituted({x: op.substitute(x, self.model.rows) for x in counts})

    def unknown(self, unknown: Unknown, prior: RandomVariable | None) -> None:
        free, support = self.free[unknown.symbol], unknown.support
        name, axes, places = self.names[free.name], free.axes, free.places
        if places:
            self.labels |= free.coordinates
            ends = (op.take(x, places) for x in (support.lower, support.upper))
            support = Support("integer" if unknown.is_discrete else "real", *ends)
        self.lines[name] = unknown.symbol.detail
        made = prior and self.prior(prior, support, axes, places)
        distribution, options = made or flat(self.tensors, support, axes)
        code = self.listing.assign(name, distribution.variable(name, **options, **self.dims(axes)))
        if unknown.pins is not None:
            pins = constant(np.nan_to_num(unknown.pins), unknown.symbol.axes).array(unknown.axes)
            code = self.inserted(pins.astype(int if unknown.is_discrete else float), places, code)
            name, dims = self.names[unknown.name], self.dims(unknown.axes)
            code = self.listing.assign(name, call("pm.Deterministic", name, code, **dims))
        kind: Any = "int" if unknown.is_discrete else "float"
        self.tensors.terms[unknown.symbol] = Term(code, unknown.axes, kind)
        if prior and not made:
            self.formula(prior)

    def prior(
        self, line: RandomVariable, support: Support, axes: Axes, places: Places
    ) -> tuple[PyMCCall, Options] | None:
        """The unknown's distribution; None if its density must be a Potential."""
        distribution = line.distribution
        weight = op.substitute(op.take(line.weight, places), self.model.rows)
        # A lag gives the first rows no weight.
        if not (distribution.family.proper and np.all(weight.detail == 1)):
            return None
        if places and distribution.event_axes:
            return None
        line = replace(line, weight=ONE)
        part = _part(line, places)
        is_plain = support.kind != "ordered" and self.is_plain(part)
        if is_plain and line.value is line.symbol:
            if not distribution.components:
                return pymc_call(self.tensors, part, axes, True), {}
            if distribution.is_discrete or all(np.isinf(x.detail).all() for x in _fixed(support)):
                return pymc_call(self.tensors, part, axes, True), {"default_transform": None}
        if is_plain and (first := _first_class(line)):
            return counted_from(first, pymc_call(self.tensors, part, axes, True)), {}
        made = self.custom(line, axes, places, support.kind == "ordered")
        return made, kept_inside(self.tensors, support, axes, line)

    def is_plain(self, variable: RandomVariable) -> bool:
        """Whether PyMC has the distribution, with its truncation and censoring."""
        return (
            has_equivalent(variable.distribution)
            and (not variable.truncation or can_truncate(variable.substituted(self.model.rows)))
            and (not variable.censoring or can_censor(variable))
        )

    def custom(
        self, variable: RandomVariable, axes: Axes, places: Places, is_ordered: bool = False
    ) -> PyMCCall:
        has_tails = variable.censoring or variable.truncation
        line = self.with_counts(variable) if has_tails else variable
        pick = partial(_picked, variable, places)
        return custom_call(self.tensors, line, axes, pick, self.known, is_ordered)

    def constrain(self, unknown: Unknown) -> None:
        """Bounds that no transform holds: those set by other unknowns, and those of a count."""
        x, support = unknown.symbol, unknown.support
        variable = self.model.filled.variable_of(unknown)
        if variable and unknown.labels:
            return
        implied = (
            [*variable.distribution.bounds(), *(variable.truncation or ())] if variable else []
        )
        ends = ((support.lower, support.lower <= x), (support.upper, x <= support.upper))
        for end, holds in ends:
            if end.is_constant and (not unknown.is_discrete or np.isinf(end.detail).all()):
                continue
            if end not in implied or not (variable and variable.distribution.family.proper):
                self.potential(f"{unknown.name}_bound", x, op.total(op.barrier(holds), holds.axes))

    def inserted(self, into: Array, places: Places, values: Code) -> Code:
        indexes = (self.tensors.whole(place).code for place in places.values())
        return method(item(call("pt.as_tensor", self.tensors.array(into)), *indexes), "set", values)

    def observed(self, variable: RandomVariable) -> None:
        """The elements that count. Later lines read the data, so that `pm.set_data` moves them."""
        axes, places = self.data_inputs[variable.symbol].axes, dict[Axis, Expression]()
        counted = op.substitute(variable.counted, self.model.rows)
        if not np.any(counted.detail):
            return
        if not np.all(counted.detail):
            cut, name = tuple(axis for axis in axes if axis in counted.axes), f"{variable.name}_row"
            places, labels = subset(self.model, name, counted.array(cut) > 0, cut, ROW)
            self.labels |= labels
            axes = (*places[cut[0]].axes, *without(axes, cut))
        if np.isin(counted.detail, (0, 1)).all():
            variable = replace(variable, weight=ONE)
        value = self.tensors.term(op.take(variable.symbol, places)).over(axes)
        part = _part(variable, places)
        is_plain = variable.weight is ONE and self.is_plain(part)
        if is_plain and variable.value is variable.symbol:
            distribution = pymc_call(self.tensors, part, axes, True)
        elif is_plain and (first := _first_class(variable)):
            distribution = counted_from(first, pymc_call(self.tensors, part, axes, True))
        else:
            distribution = self.custom(variable, axes, places)
        name = self.names[variable.name]
        self.lines[name] = variable.symbol.detail
        self.listing.assign(name, distribution.variable(name, observed=value, **self.dims(axes)))


def _fixed(support: Support) -> list[Expression]:
    return [end for end in (support.lower, support.upper) if end.is_constant]


def _first_class(variable: RandomVariable) -> int:
    """The first label of a Categorical whose labels count up from above 0; otherwise 0."""
    value = variable.value
    if variable.distribution.family is not CATEGORICAL or value.operation != Op.SUBTRACT:
        return 0
    source, first = value.arguments
    is_offset = source is variable.symbol and first.is_constant and not first.axes
    fits = is_offset and is_whole(first.detail) and 0 < first.detail <= _MOST_EMPTY_CLASSES
    return int(first.detail) if fits and not variable.truncation else 0


def _whole_arguments(distribution: Distribution) -> list[Expression]:
    counts = [
        distribution.arguments[a.name]
        for a in distribution.family.arguments
        if a.domain.kind == "integer"
    ]
    return [*counts, *(x for part in distribution.components for x in _whole_arguments(part))]


def _picked(variable: RandomVariable, places: Places, x: Expression) -> Expression:
    is_lagged = variable.symbol in symbols_in(x)
    return push_take(x, places) if is_lagged and places else op.take(x, places)


def _part(variable: RandomVariable, places: Places) -> RandomVariable:
    """The variable with the distribution and the limits of some elements only."""
    pick, censoring, ends = (
        partial(_picked, variable, places),
        variable.censoring,
        variable.truncation,
    )
    if censoring and censoring.limits:
        censoring = replace(
            censoring, limits=(pick(censoring.limits[0]), pick(censoring.limits[1]))
        )
    return replace(
        variable,
        distribution=variable.distribution.map(pick),
        truncation=ends and (pick(ends[0]), pick(ends[1])),
        censoring=censoring,
    )
