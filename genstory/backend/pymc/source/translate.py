"""A bound model as the PyMC program that its user would have written."""

import ast
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Array, Axes, Axis, without
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbols_in
from genstory.algebra.pushing import push_take
from genstory.backend.pymc.source.calls import Code, Listing, Statement, binary, call, item, method
from genstory.backend.pymc.source.distributions import (
    PyMCCall,
    can_censor,
    can_truncate,
    has_equivalent,
    pymc_call,
)
from genstory.backend.pymc.source.ranging import flat, kept_inside
from genstory.backend.pymc.source.tensors import Tensors, Term, is_whole
from genstory.library.families.family import Distribution
from genstory.model.bound import (
    BoundModel,
    Censoring,
    RandomVariable,
    Support,
    Unknown,
    dimension_name,
)
from genstory.model.density import total_density

_LARGEST_INT = 1000  # PyMC keeps integer data in 32 bits, where products of larger ones overflow


def translate(model: BoundModel) -> Listing:
    writer = _Writer(model)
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
    return writer.listing


def _used_before_defined(model: BoundModel) -> set[Expression]:
    """Series whose past their own line needs, or an earlier one: PyMC's graph has no loops."""
    used, series = set[Expression](), set[Expression]()
    for variable in model.variables:
        used.update(symbols_in(*variable.inputs()))
        series |= used & {variable.symbol}
    return series


class _Writer:
    def __init__(self, model: BoundModel) -> None:
        self.model, self.listing = model, Listing()
        self.unknowns = {unknown.symbol: unknown for unknown in model.unknowns}
        self.variables = {variable.symbol: variable for variable in model.variables}
        self.data_inputs = {x.symbol: x for x in reversed(model.data_inputs)}
        named = [x.name for x in model.unknowns] + [x.name for x in model.observed]
        named += [x.name for x in model.definitions]
        self.names = {name: self.listing.fresh(name) for name in dict.fromkeys(named)}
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
        whole = data_input.labels is not None or (counts and is_whole(values))
        suffix = "_data" if variable else "_idx" if data_input.labels is not None else ""
        name = self.listing.fresh(f"{symbol.detail}{suffix}")
        stored = self.listing.stored(name, values.astype(int if whole else float))
        made = call("pm.Data", name, stored, **self.dims(data_input.axes))
        return Term(self.listing.assign(name, made), data_input.axes, "int" if whole else "float")

    def potential(self, name: str, code: Code, comment: str = "") -> None:
        made = call("pm.Potential", self.listing.fresh(name), code)
        self.listing.statements.append(Statement(made, None, comment))

    def add(self, name: str, value: Expression, comment: str = "") -> None:
        if not value.equals(0):
            code = self.tensors.term(value).code
            self.potential(name, call("pt.as_tensor", code) if value.is_constant else code, comment)

    def formula(self, variable: RandomVariable) -> None:
        """The whole density, written out."""
        density = total_density(self.with_counts(variable), self.known)
        self.add(f"{variable.name}_logp", density, f"PyMC has no exact match for {variable.text}")

    def with_counts(self, variable: RandomVariable) -> RandomVariable:
        """The variable with its numbers of trials as constants, since a tail may sum up to them."""
        counts = [
            x for x in _whole_arguments(variable.distribution) if not self.model.unknowns_in([x])
        ]
        return variable.substituted({x: op.substitute(x, self.model.rows) for x in counts})

    def split_censored(self, variable: RandomVariable, cut: Censoring) -> None:
        """The exact values as observations, and the censored ones through their tails."""
        uncensored = variable.weight * (1 - cut.left - cut.right)
        self.observed(replace(variable, censoring=None, weight=uncensored))
        distribution = self.with_counts(variable).distribution
        tails = op.where(cut.left, self.tail(distribution, "log_cdf", cut.below), 0)
        tails = op.where(cut.right, self.tail(distribution, "log_sf", cut.above), tails)
        note = "The censored values, for which pm.Censored would lose the tail or differ"
        total = op.total(op.scale(variable.counted, tails), variable.axes)
        self.add(f"{variable.name}_censored", total, note)

    def tail(self, distribution: Distribution, side: str, x: Expression) -> Expression:
        """The family's bare formula, where the data need none of the distribution's guards."""
        lower, upper = distribution.bounds()
        inside = op.substitute((lower < x) * (x < upper), self.model.rows)
        is_inside = inside.is_constant and np.all(inside.detail)
        is_bare = is_inside and not (distribution.axis or distribution.is_discrete)
        log_tail: Expression = (
            getattr(distribution.family, side)(x, **distribution.arguments)
            if is_bare
            else getattr(distribution, side)(x)
        )
        return log_tail

    def normalise(self, variable: RandomVariable) -> None:
        if variable.truncation and variable.distribution.family.proper:
            distribution = self.with_counts(variable).distribution
            mass = op.scale(variable.counted, distribution.log_between(*variable.truncation))
            note = "The truncation's constant, which pm.Truncated would lack or lose in the tail"
            self.add(f"{variable.name}_truncation", -op.total(mass, variable.axes), note)

    def unknown(self, unknown: Unknown, prior: RandomVariable | None) -> None:
        name, variable = self.names[unknown.name], prior
        axes, support = unknown.axes, unknown.support
        pins = None if unknown.pins is None else constant(unknown.pins, unknown.symbol.axes)
        if pins is not None:
            name = self.listing.fresh(f"{name}_free")
            places = self.subset(f"{name}_dim", np.isnan(pins.array(axes)), axes, LABEL)
            axes = next(iter(places.values()), ZERO).axes
            variable = variable and _part(variable, places)
            support = Support("real", *(op.take(x, places) for x in (support.lower, support.upper)))
        usable = bool(
            variable
            and variable.distribution.family.proper
            and has_equivalent(variable.distribution)
        )
        # A lag gives the first rows no weight.
        usable &= bool(variable and variable.weight.equals(1))
        exact = bool(variable and usable and (not variable.truncation or can_truncate(variable)))
        if variable and usable and (exact or not unknown.is_discrete):
            distribution = pymc_call(self.tensors, variable, axes, exact)
            options = kept_inside(self.tensors, support, axes, variable, exact)
        else:
            usable, (distribution, options) = False, flat(self.tensors, support, axes)
        code = self.listing.assign(name, distribution.variable(name, **options, **self.dims(axes)))
        if pins is not None:
            code = self.inserted(self.tensors.array(pins.array(unknown.axes)), places, code)
            name, dims = self.names[unknown.name], self.dims(unknown.axes)
            code = self.listing.assign(name, call("pm.Deterministic", name, code, **dims))
        kind: Any = "int" if unknown.is_discrete else "float"
        self.tensors.terms[unknown.symbol] = Term(code, unknown.axes, kind)
        if prior and not usable:
            self.formula(prior)
        elif prior and not exact:
            self.normalise(prior)

    def constrain(self, unknown: Unknown) -> None:
        """Bounds that no transform holds: those set by other unknowns, and those of a count."""
        x, support = unknown.symbol, unknown.support
        variable = self.model.filled.variable_of(unknown)
        implied = (
            [*variable.distribution.bounds(), *(variable.truncation or ())] if variable else []
        )
        ends = ((support.lower, support.lower <= x), (support.upper, x <= support.upper))
        for end, holds in ends:
            if end.is_constant and (not unknown.is_discrete or np.isinf(end.detail).all()):
                continue
            if end not in implied or not (variable and variable.distribution.family.proper):
                self.add(f"{unknown.name}_bound", op.total(op.barrier(holds), holds.axes))

    def subset(self, name: str, mask: Array, axes: Axes, kind: int) -> dict[Axis, Expression]:
        """The positions of the chosen elements, along a new axis."""
        chosen = np.nonzero(mask)
        along = Axis(kind, name, len(chosen[0]))
        if len(axes) == 1:
            labels = self.model.coordinate(axes[0])
            self.labels[name] = tuple(labels[place] for place in chosen[0])
        return {axis: constant(at, (along,)) for axis, at in zip(axes, chosen, strict=True)}

    def inserted(self, into: Code, places: dict[Axis, Expression], values: Code) -> Code:
        indexes = (self.tensors.whole(place).code for place in places.values())
        return method(item(call("pt.as_tensor", into), *indexes), "set", values)

    def observed(self, variable: RandomVariable) -> None:
        axes = self.data_inputs[variable.symbol].axes
        filled = variable.substituted(self.model.rows)
        exact = not variable.truncation or can_truncate(filled)
        usable = has_equivalent(variable.distribution) and (
            not variable.censoring or can_censor(variable)
        )
        partial = op.largest(variable.missing, variable.distribution.event_axes) - variable.missing
        if np.any(variable.missing.detail) and (
            variable.symbol in self.inputs or np.any(partial.detail)
        ):
            plain = (
                variable.weight is ONE
                and variable.value is variable.symbol
                and not variable.censoring
            )
            if usable and exact and plain and variable.symbol not in symbols_in(*variable.inputs()):
                self.imputed(variable, axes)
            else:
                self.completed(variable, filled, axes)
            return
        if (
            variable.censoring
            and not usable
            and not variable.truncation
            and has_equivalent(variable.distribution)
        ):
            self.split_censored(variable, variable.censoring)
            return
        moving = variable.truncation and self.model.unknowns_in(variable.truncation)
        counted = filled.counted
        if not usable or (moving and not exact) or not np.any(counted.detail):
            self.formula(variable)
            return
        part = variable
        if not np.all(counted.detail):
            cut = tuple(axis for axis in axes if axis in counted.axes)
            places = self.subset(f"{variable.name}_row", counted.array(cut) > 0, cut, ROW)
            part, axes = _part(variable, places), (*places[cut[0]].axes, *without(axes, cut))
        value = self.tensors.term(part.value).number.filling(axes, axes)
        distribution = pymc_call(self.tensors, part, axes, exact)
        if np.isin(counted.detail, (0, 1)).all():
            self.observe(variable, distribution, value, axes, part is variable)
        else:
            batch = without(axes, variable.distribution.event_axes)
            weights = self.tensors.term(part.weight).number.over(batch)
            weighted = binary(ast.Mult, weights, call("pm.logp", distribution.unnamed(), value))
            self.potential(f"{variable.name}_weighted", weighted)
        if not exact:
            self.normalise(variable)
        on_bound = (
            variable.censoring.left + variable.censoring.right if variable.censoring else ZERO
        )
        jacobian = op.scale(variable.counted, op.where(on_bound, 0, variable.log_jacobian))
        note = f"So that the likelihood is that of {variable.name} itself"
        self.add(f"{variable.name}_jacobian", op.total(jacobian, variable.axes), note)

    def observe(
        self, variable: RandomVariable, distribution: PyMCCall, value: Code, axes: Axes, whole: bool
    ) -> None:
        name = self.names[variable.name]
        if variable.value is not variable.symbol:
            prefix = "log" if variable.value is op.log(variable.symbol) else "transformed"
            name, whole = self.listing.fresh(f"{prefix}_{name}"), False
        code = self.listing.assign(
            name, distribution.variable(name, observed=value, **self.dims(axes))
        )
        if whole:  # later lines take the variable, so that PyMC can sample forward
            kind: Any = "int" if variable.distribution.is_discrete else "float"
            self.tensors.terms[variable.symbol] = Term(code, axes, kind)

    def imputed(self, variable: RandomVariable, axes: Axes) -> None:
        """PyMC makes a variable of the values that are NaN."""
        values = op.where(variable.missing, np.nan, self.model.rows[variable.symbol]).array(axes)
        stored = self.listing.stored(self.listing.fresh(f"{variable.name}_data"), values)
        self.observe(variable, pymc_call(self.tensors, variable, axes, True), stored, axes, True)

    def completed(self, variable: RandomVariable, filled: RandomVariable, axes: Axes) -> None:
        """Missing values as a flat variable, where PyMC cannot impute them by itself."""
        name = self.listing.fresh(f"{variable.name}_unobserved")
        mask = variable.missing.array(axes) > 0
        places = self.subset(f"{name}_dim", mask, axes, LABEL)
        along = places[axes[0]].axes
        ends = [op.take(x, places) for x in filled.distribution.bounds()]
        lower, upper = (
            x if x.is_constant else constant(s * inf) for x, s in zip(ends, (-1, 1), strict=True)
        )
        support = Support("integer" if variable.distribution.is_discrete else "real", lower, upper)
        inside = variable.value is variable.symbol
        distribution, options = flat(
            self.tensors, support if inside else Support(support.kind), along
        )
        options["initval"] = self.tensors.array(self.model.rows[variable.symbol].array(axes)[mask])
        free = self.listing.assign(name, distribution.variable(name, **options, **self.dims(along)))
        data = self.tensors.term(variable.symbol)
        whole = self.inserted(data.code, places, free)
        made = call("pm.Deterministic", self.names[variable.name], whole, **self.dims(axes))
        self.tensors.terms[variable.symbol] = replace(
            data, code=self.listing.assign(variable.name, made)
        )
        self.formula(replace(variable, missing=ZERO))


def _whole_arguments(distribution: Distribution) -> list[Expression]:
    counts = [
        distribution.arguments[a.name]
        for a in distribution.family.arguments
        if a.domain.kind == "integer"
    ]
    return [*counts, *(x for part in distribution.components for x in _whole_arguments(part))]


def _part(variable: RandomVariable, places: dict[Axis, Expression]) -> RandomVariable:
    """The random variable of some elements only."""
    lagged = variable.symbol in symbols_in(*variable.inputs())

    def pick(x: Expression) -> Expression:
        return push_take(x, places) if lagged else op.take(x, places)

    censoring, ends = variable.censoring, variable.truncation
    if censoring:
        left, right, below, above = map(
            pick, (censoring.left, censoring.right, censoring.below, censoring.above)
        )
        censoring = Censoring(left, right, below, above)
    return replace(
        variable,
        value=pick(variable.value),
        distribution=variable.distribution.map(pick),
        weight=pick(variable.weight),
        truncation=ends and (pick(ends[0]), pick(ends[1])),
        censoring=censoring,
    )
