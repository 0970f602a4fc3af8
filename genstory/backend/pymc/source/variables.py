"""The model in the variables that PyMC is given, so that a fit's draws are values of them.

Labels that are numbers stand for themselves, and not for their positions. A column whose missing
values matter is two lines: one for those values, and one for the rest.
"""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axes, Axis
from genstory.algebra.expression import ZERO, Expression, constant
from genstory.data.columns.table import Label
from genstory.model.bound import (
    BoundModel,
    Quantity,
    RandomVariable,
    Support,
    Unknown,
    labelled_value,
)
from genstory.plan.density.missing import missing_name, with_missing_latents
from genstory.plan.reparam.noncentered import Standard, standard_form


@dataclass(frozen=True, eq=False)
class FreeVariable:
    """What PyMC samples of an unknown: all of it, or the elements that are not pinned."""

    unknown: Unknown
    name: str
    axes: Axes
    places: dict[Axis, Expression]  # of those elements
    coordinates: dict[str, tuple[Label, ...]]  # the labels of the axis along which they lie
    standard: Standard | None = None  # of a curve, which PyMC samples well only non-centred

    @property
    def value(self) -> Expression:
        """In terms of the symbols of the bound model's unknowns."""
        if self.standard:
            return self.standard.standardised(self.unknown.symbol)
        return op.take(labelled_value(self.unknown), self.places)

    @property
    def log_jacobian(self) -> Expression:
        """By how much PyMC's log density exceeds the story's."""
        if self.standard is None:
            return ZERO
        scale, pair = self.standard.scale, self.standard.pair
        return op.total(op.log(op.diagonal(scale, pair) if pair else scale), self.axes)


def subset(
    model: BoundModel, name: str, mask: Array, axes: Axes, kind: int
) -> tuple[dict[Axis, Expression], dict[str, tuple[Label, ...]]]:
    """The positions of the chosen elements, along a new axis; and their labels."""
    chosen = np.nonzero(mask)
    along = Axis(kind, name, len(chosen[0]))
    places = {axis: constant(at, (along,)) for axis, at in zip(axes, chosen, strict=True)}
    labels = model.coordinate(axes[0])
    return places, {} if axes[1:] else {name: tuple(labels[place] for place in chosen[0])}


def free_variables(whole: BoundModel) -> dict[Expression, FreeVariable]:
    """By the unknown's symbol. Takes a model that has its missing latents."""
    taken = {x.name for part in (whole.unknowns, whole.variables, whole.definitions) for x in part}
    columns = _columns(whole)
    free = {}
    for unknown in whole.unknowns:
        if unknown in whole.curve_latents:
            name = next(x for k in count(1) if (x := unknown.name + "_" * k + "raw") not in taken)
            form = standard_form(whole, unknown)
            free[unknown.symbol] = FreeVariable(unknown, name, unknown.axes, {}, {}, form)
            continue
        if unknown.pins is None:
            free[unknown.symbol] = FreeVariable(unknown, unknown.name, unknown.axes, {}, {})
            continue
        column = columns.get(unknown.symbol)
        name = f"{column.name}_unobserved" if column else f"{unknown.name}_free"
        while name in taken:
            name += "_"
        name = name.replace("/", "÷")
        mask = np.isnan(constant(unknown.pins, unknown.symbol.axes).array(unknown.axes))
        places, labels = subset(whole, f"{name}_dim", mask, unknown.axes, LABEL)
        axes = places[unknown.axes[0]].axes
        free[unknown.symbol] = FreeVariable(unknown, name, axes, places, labels)
    return free


def _columns(whole: BoundModel) -> dict[Expression, RandomVariable]:
    """The observed line behind each latent for missing values."""
    hidden = {u.name: u.symbol for u in whole.unknowns if whole.variable_of(u) is None}
    names = {missing_name(variable): variable for variable in whole.observed}
    return {hidden[name]: variable for name, variable in names.items() if name in hidden}


def exported(model: BoundModel) -> tuple[BoundModel, dict[Expression, FreeVariable]]:
    whole = with_missing_latents(model)
    free = free_variables(whole)
    return _with_numbers(_non_centred(_split(model, whole), free)), free


def _non_centred(model: BoundModel, free: dict[Expression, FreeVariable]) -> BoundModel:
    """Each curve's symbol then stands for standard Normals, and its name for a definition."""
    for source, variable in free.items():
        if form := variable.standard:
            unknown, value = (
                variable.unknown,
                op.substitute(form.value, {form.unknown.symbol: source}),
            )
            line = replace(form.variable, name=variable.name, symbol=source, value=source)
            model = model.substituted({source: value})
            model = replace(
                model,
                unknowns=tuple(
                    replace(u, name=variable.name) if u.symbol is source else u
                    for u in model.unknowns
                ),
                variables=tuple(line if v.symbol is source else v for v in model.variables),
                definitions=(Quantity(unknown.name, value, unknown.axes), *model.definitions),
            )
    return model


def _split(model: BoundModel, whole: BoundModel) -> BoundModel:
    columns = _columns(whole)
    latents = {variable: latent for latent, variable in columns.items()}
    originals = {variable.symbol: variable for variable in model.observed}
    variables = []
    for line in whole.variables:
        if line not in latents:
            variables.append(line)
            continue
        latent, original = latents[line], originals[line.symbol]
        lacks = op.largest(original.missing, line.distribution.event_axes)
        back = line.inverse
        inverse = None if back is None else op.substitute(back, {line.symbol: latent})
        unobserved = {"symbol": latent, "is_observed": False, "censoring": None, "inverse": inverse}
        variables.append(replace(line, weight=line.weight * lacks, **unobserved))  # type: ignore[arg-type]
        inputs: dict[str, Any] = {
            k: vars(line)[k] for k in ("distribution", "truncation", "weight")
        }
        variables.append(replace(original, name=f"{line.name}_observed", **inputs))
    unknowns = (
        replace(u, name=columns[u.symbol].name) if u.symbol in columns else u
        for u in whole.unknowns
    )
    return replace(whole, unknowns=tuple(unknowns), variables=tuple(variables))


def _numbers(labels: tuple[Label, ...] | None) -> Array | None:
    """The labels, if they are numbers and not their own positions."""
    if not labels or any(isinstance(label, str | bool) for label in labels):
        return None
    return None if labels == tuple(range(len(labels))) else np.array(labels, dtype=float)


def _position(x: Expression, numbers: Array) -> Expression:
    """-1, or beyond the last, if x is none of the numbers."""
    if np.all(np.diff(numbers) == 1):
        return x - float(numbers[0])
    return op.add_all((k + 1) * op.equal(x, number) for k, number in enumerate(numbers)) - 1


def position_of(unknown: Unknown) -> Expression:
    """The unknown as the bound model has it, if its symbol stands for PyMC's variable."""
    numbers = _numbers(unknown.labels)
    return unknown.symbol if numbers is None else _position(unknown.symbol, numbers)


def _number(x: Expression, numbers: Array) -> Expression:
    if np.all(np.diff(numbers) == 1):
        return x + float(numbers[0])
    return op.add_all(number * op.equal(x, k) for k, number in enumerate(numbers))


def _with_numbers(model: BoundModel) -> BoundModel:
    drawn = {variable.symbol for variable in model.observed}
    named: list[Any] = [*model.unknowns, *(x for x in model.data_inputs if x.symbol in drawn)]
    tables = {x.symbol: table for x in named if (table := _numbers(x.labels)) is not None}
    if not tables:
        return model

    def numbers_of(source: Expression, positions: Expression) -> Expression:
        return _number(positions, tables[source]) if source in tables else positions

    def relabelled(unknown: Unknown) -> Unknown:
        x, pins = unknown.symbol, unknown.pins
        if x not in tables:
            return unknown
        if pins is not None:
            pins = np.where(np.isnan(pins), pins, numbers_of(x, constant(pins, x.axes)).detail)
        ends = constant(tables[x].min()), constant(tables[x].max())
        return replace(unknown, support=Support("integer", *ends), pins=pins)

    changed = model.substituted({x: _position(x, table) for x, table in tables.items()})
    return replace(
        changed,
        unknowns=tuple(map(relabelled, changed.unknowns)),
        variables=tuple(
            replace(line, inverse=numbers_of(line.symbol, line.symbol))
            if line.symbol in tables
            else line
            for line in changed.variables
        ),
        rows={x: numbers_of(x, values) for x, values in model.rows.items()},
    )
