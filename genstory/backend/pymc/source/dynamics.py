"""A recursion as a PyTensor scan, and a differential equation as PyMC's."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axes, ordered, shape_of, size_of, without
from genstory.algebra.dynamics.equations import TIME, System, equal_rows
from genstory.algebra.dynamics.recursion import Recurrence
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.linear import flat_positions
from genstory.algebra.operation import Op
from genstory.backend.pymc.source.calls import Code, Listing, call, item, method
from genstory.backend.pymc.source.terms import Term
from genstory.errors import GenstoryError


class Translator(Protocol):
    """What this module needs of `Tensors`."""

    listing: Listing

    def term(self, root: Expression) -> Term: ...

    def array(self, values: Array) -> Code: ...

    def within(self, body: Listing, names: Mapping[Expression, Code]) -> "Translator": ...


def _full(term: Term, axes: Axes) -> Code:
    return call("pt.as_tensor", term.number.filling(axes, axes))


def scan(tensors: Translator, x: Expression) -> Term:
    record: Recurrence = x.detail[-1]
    timeline, listing, rows = record.timeline, tensors.listing, record.timeline.rows
    rest, body = without(x.axes, (record.slots, rows)), listing.nested()
    names: dict[Expression, Code] = {}
    sequences, fixed = dict[str, Code](), dict[str, Code]()

    def in_order(code: Code) -> Code:
        return code if timeline.is_in_order else item(code, tensors.array(timeline.order))

    for source, argument in zip(record.inputs, x.arguments, strict=True):
        term = tensors.term(argument).number
        name = body.identifier(getattr(term.code, "id", "input"))
        names[source] = ast.Name(name)
        if rows in term.axes:
            sequences[name] = in_order(_full(term, (rows, *rest)))
        else:
            fixed[name] = call("pt.as_tensor", term.over(rest))
    depth = body.identifier("depth") if np.count_nonzero(timeline.depth == 0) > 1 else ""
    if depth:
        sequences[depth] = call("pt.as_tensor", tensors.array(timeline.depth[timeline.order]))
    earlier, outputs = list[str](), list[Any]()
    for state in range(record.slots.size):
        taps = sorted({-steps for k, steps in record.lags if k == state})
        for steps in (-tap for tap in taps):
            earlier.append(body.identifier(f"state{state}_lag{steps}"))
            value: Code = ast.Name(earlier[-1])
            if depth:  # each series begins afresh
                value = call("pt.switch", call("pt.lt", ast.Name(depth), steps), 0.0, value)
            names |= {
                p: value
                for p, lag in zip(record.past, record.lags, strict=True)
                if lag == (state, steps)
            }
        lead = (-taps[0],) if taps and taps != [-1] else ()
        zeros = call("pt.zeros", (*lead, *shape_of(rest)))
        outputs.append(call("dict", initial=zeros, taps=taps) if lead else zeros if taps else None)
    local = tensors.within(body, names)
    results = [call("pt.cast", local.term(each).number.code, "float64") for each in record.bodies]
    results = (
        [call("pt.broadcast_to", code, shape_of(rest)) for code in results] if rest else results
    )
    parameters = [*sequences, *earlier, *fixed]
    step = listing.define("step", parameters, body, ast.List(results))
    options: dict[str, Any] = {"sequences": [*sequences.values()], "outputs_info": outputs}
    options |= {"non_sequences": [*fixed.values()], "n_steps": rows.size}
    states = listing.assign("states", call("pytensor.scan", step, **options, return_updates=False))
    stacked = call("pt.stack", states if results[1:] else [states], axis=1)
    if not timeline.is_in_order:
        stacked = item(stacked, tensors.array(timeline.places))
    return Term(stacked, (rows, record.slots, *rest))


def solved(tensors: Translator, x: Expression) -> Term:
    """By the algebra's solver; or, in a program that stands alone, by PyMC's."""
    listing = tensors.listing
    if listing.rows is not None:
        return _by_pymc(tensors, x, listing.rows)
    name = listing.identifier("solve")
    listing.solutions[name] = x
    given = (_full(tensors.term(part), part.axes) for part in x.arguments)
    return Term(listing.assign("solution", call(name, *given)), x.axes)


def _by_pymc(tensors: Translator, x: Expression, data: Mapping[Expression, Expression]) -> Term:
    system: System = x.detail[-1]
    listing, count, axes = tensors.listing, len(system.bodies), without(x.axes, (system.slots,))
    *constants, time = op.substitute_all(x.arguments, data)
    if not time.is_constant:
        raise GenstoryError(
            "PyMC's differential equations take only times that are known.",
            fix="Use to_pymc, whose model has genstory's solver in it.",
        )
    body = listing.nested()
    y, t, p = map(body.identifier, "ytp")
    names: dict[Expression, Code] = {TIME: ast.Name(t)}
    for name, symbols in ((y, system.states), (p, system.inputs)):
        names |= {source: item(ast.Name(name), k) for k, source in enumerate(symbols)}
    local = tensors.within(body, names)
    results = [local.term(rate).number.code for rate in system.bodies]
    rates = listing.define("rates", (y, t, p), body, ast.List(results))
    terms, times = (
        [tensors.term(part).number for part in x.arguments[:-1]],
        time.array(axes).ravel(),
    )
    pieces, places, filled = [], np.zeros(len(times), int), 0
    for members in equal_rows(_distinctions(constants, axes)):
        cell = dict(zip(axes, map(int, np.unravel_index(members[0], shape_of(axes))), strict=True))
        given = [item(x.code, *map(cell.get, x.axes)) if x.axes else x.code for x in terms]
        distinct, where = np.unique(times[members], return_inverse=True)
        places[members], filled = filled + where, filled + len(distinct)
        sizes = {"n_states": count, "n_theta": max(system.arity, 1), "t0": system.origin}
        equation = call("pm.ode.DifferentialEquation", rates, tensors.array(distinct), **sizes)
        pieces.append(
            listing.assign("solution", call(equation, given[:count], given[count:] or [0.0]))
        )
    whole = call("pt.concatenate", pieces) if pieces[1:] else pieces[0]
    picked = item(whole, tensors.array(places))
    shape = shape_of((*axes, system.slots))
    return Term(
        picked if len(axes) == 1 else method(picked, "reshape", shape), (*axes, system.slots)
    )


def _distinctions(constants: Sequence[Expression], axes: Axes) -> Array:
    """Numbers that are alike for the elements which share a solution, whatever the unknowns are."""
    parts: list[Array] = [np.zeros(size_of(axes))]
    for x in postorder(constants):
        if not x.arguments:
            is_data = x.is_constant
            values = x if is_data else flat_positions(x)
            # A table of labels is told apart by its index, which is among these parts too.
            own = without(values.axes, axes)
            if is_data or not own or any(axis.kind != LABEL for axis in values.axes):
                layout = (*axes, *ordered(own))
                parts.append(values.array(layout).reshape(size_of(axes), -1))
        elif x.operation in (Op.RECURSION, Op.CUMULATIVE, Op.RENAME, Op.STACK):
            parts += [op.positions(axis).array(axes).ravel() for axis in x.axes if axis in axes]
    return np.column_stack(parts)
