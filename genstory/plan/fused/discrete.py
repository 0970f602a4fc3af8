"""Long chains and mixtures, each as one node.

Differentiating the written sum twice carries every direction through every state of every row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, STATE, Array, Axis, arrange, shape_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ONE, ZERO, Expression, constant, postorder, symbol
from genstory.algebra.operation import ELEMENTWISE, Op
from genstory.algebra.program import Program
from genstory.algebra.pushing import push_take
from genstory.numerics.markov import Steps
from genstory.plan.density.factors import Values
from genstory.plan.discrete.forward_backward import NEVER
from genstory.plan.discrete.variable_elimination import Step
from genstory.plan.fused.node import fused

_MOST_KINDS = 100  # of step, each with transitions of its own
# With fewer, the written sum is as quick.
_LEAST_ROWS = 1_000  # of a mixture
_LEAST_TERMS = 20_000  # of a chain: rows × states³


@dataclass(frozen=True, eq=False)
class FusedSums:
    """A log likelihood in a form that has derivatives up to the second, and no other use."""

    total: Expression
    rest: Expression  # all but the chain's part
    tables: tuple[Expression, ...]  # if there is one chain, its log transitions and emissions


def fused_sums(total: Expression, steps: Sequence[Step], values: Values) -> FusedSums | None:
    """With the `values` put in; None if the written sum is all there is."""
    chains = list(_chains(steps))
    nodes = {**dict(_mixtures(total)), **{paths: node for paths, node, _ in chains}}
    if not nodes:
        return None
    rest = op.substitute(total, {**nodes, **{paths: ZERO for paths, _, _ in chains}})
    tables = chains[0][2] if len(chains) == 1 else ()
    total, rest, *moved = op.substitute_all([op.substitute(total, nodes), rest, *tables], values)
    return FusedSums(total, rest, tuple(x for x in moved if not x.is_constant))


def _terms(x: Expression) -> list[Expression]:
    return [t for part in x.arguments for t in _terms(part)] if x.operation == Op.ADD else [x]


def _chains(steps: Sequence[Step]) -> Iterator[tuple[Expression, Expression, list[Expression]]]:
    """The written sum, its node, and its tables."""
    for step in steps:
        timeline, state, terms = step.variable.lagged, step.variable.axis, _terms(step.weights)
        if timeline is None or step.paths is None or step.others:
            continue
        rows, before = timeline.rows, state.twin()
        if rows.size * state.size**3 < _LEAST_TERMS:
            continue
        moves = op.add_all(x for x in terms if before in x.axes)
        emissions = op.add_all(x for x in terms if before not in x.axes)
        firsts, kinds = _alike(moves, rows)
        if len(firsts) > _MOST_KINDS:
            continue
        kind = Axis(ROW, " kind of step", len(firsts))
        moves = push_take(moves, {rows: constant(firsts, (kind,))})
        slot = Axis(ROW, " slot", kind.size * state.size + rows.size)
        of_moves = op.positions(kind) * state.size + op.positions(before)
        of_rows = constant(kind.size * state.size + timeline.places, (rows,))
        moves, emissions = op.maximum(moves, NEVER), op.maximum(emissions, NEVER)
        table = op.scatter(moves, {slot: of_moves}, (kind, before))
        table += op.scatter(emissions, {slot: of_rows}, (rows,))
        node = fused(Steps(kinds[timeline.order]).paths, table, (slot, state))
        yield step.paths, node, [moves, emissions]


def _alike(x: Expression, rows: Axis) -> tuple[Array, Array]:
    """The first row of each kind, and each row's kind. In rows of one kind, x is the same."""
    columns: list[Array] = [np.zeros(rows.size)]
    for part in postorder([x], stop=lambda part: rows not in part.axes):
        if rows not in part.axes:
            continue
        if part.is_constant:
            columns += list(part.array().swapaxes(part.axes.index(rows), -1).reshape(-1, rows.size))
        elif not _is_row_by_row(part, rows):
            columns.append(np.arange(rows.size))
    _, firsts, kinds = np.unique(columns, axis=1, return_index=True, return_inverse=True)
    return firsts, kinds.ravel()


def _is_row_by_row(x: Expression, rows: Axis) -> bool:
    if x.operation in (Op.TAKE, Op.STACK):
        return rows not in (x.detail if x.operation == Op.TAKE else (x.detail,))
    return x.operation in (*ELEMENTWISE, Op.SUM, Op.CONTRACT, Op.LOGSUMEXP)


def _mixtures(total: Expression) -> Iterator[tuple[Expression, Expression]]:
    """Those whose log weights are an elementwise function of data and a few numbers a state."""
    for x in postorder([total]):
        moving = [part for part in x.arguments if not part.is_constant]
        is_a_sum = x.operation in (Op.SUM, Op.CONTRACT) and not x.axes and len(moving) == 1
        if not is_a_sum or moving[0].operation != Op.LOGSUMEXP:
            continue
        weights = moving[0].arguments[0]
        if [axis.kind for axis in weights.axes] != [STATE, ROW] or x.detail != weights.axes[1:]:
            continue
        state, rows = weights.axes
        parts = [p for p in postorder([weights], _lacks(rows)) if not p.is_constant]
        inputs = [part for part in parts if rows not in part.axes]
        is_plain = all(
            p.operation in ELEMENTWISE if rows in p.axes else p.axes in ((), (state,))
            for p in parts
        )
        if is_plain and rows.size >= _LEAST_ROWS:
            repeats = next((part for part in x.arguments if part.is_constant), ONE)
            form, slot = _MixtureForm(weights, inputs, repeats), Axis(STATE, " slot", len(inputs))
            yield x, fused(partial(_Mixture, form), op.stack(slot, inputs), (slot, state))


def _lacks(axis: Axis) -> Callable[[Expression], bool]:
    return lambda x: axis not in x.axes


class _MixtureForm:
    """The log weights over (state, row), and their derivatives by each input, as programs."""

    def __init__(self, weights: Expression, inputs: list[Expression], repeats: Expression) -> None:
        self.axes, self.repeats = weights.axes, repeats.array(weights.axes[1:]).copy()
        # With an input for every row, the gradient of the sum has each element's derivative.
        wide = [symbol(f" input {k}", self.axes) for k in range(len(inputs))]
        narrow = {x: symbol(x.detail, self.axes[:1]) for x in wide}
        weights = op.substitute(weights, dict(zip(inputs, wide, strict=True)))
        slopes = gradients(weights, wide)
        bends = [gradients(x, wide) if x.axes == self.axes else None for x in slopes]
        every = combinations_with_replacement(range(len(wide)), 2)
        second = {(j, k): row[k] for j, k in every if (row := bends[j]) and not row[k].equals(0)}
        self.pairs = list(second)
        groups = [op.substitute_all(x, narrow) for x in ([weights], slopes, [*second.values()])]
        self._programs = [(Program(list(narrow.values()), group), group) for group in groups]

    def derivatives(self, order: int, table: Array) -> Array:
        """Over (derivative, state, row)."""
        program, outputs = self._programs[order]
        result = np.empty((len(outputs), *shape_of(self.axes)))
        for place, x, array in zip(result, outputs, program(*table), strict=True):
            place[:] = arrange(array, x.axes, self.axes)
        return result


class _Mixture:
    """The log likelihood at a table over (input, state), with Louis's (1982) curvature."""

    def __init__(self, form: _MixtureForm, table: Array) -> None:
        self._form, self._table, weights = form, table, form.derivatives(0, table)[0]
        top = weights.max(axis=0)
        self._terms = np.exp(weights - np.where(np.isfinite(top), top, 0.0))
        self._sums = self._terms.sum(axis=0)
        self.value = float((np.log(self._sums) + top) @ form.repeats)

    @cached_property
    def _shares(self) -> Array:
        return np.asarray(self._terms / self._sums)

    def _derivatives(self, order: int) -> Array:
        """A state that cannot have made a row has no say in it."""
        result = self._form.derivatives(order, self._table)
        return result if self._shares.all() else np.where(self._shares > 0, result, 0.0)

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """Of the log weights, and of each row's log likelihood."""
        slopes = self._derivatives(1)
        return slopes, slopes * self._shares

    @cached_property
    def gradient(self) -> Array:
        return np.asarray(self._slopes[1] @ self._form.repeats)

    def hessian_times(self, directions: Array) -> Array:
        (slopes, scores), repeats = self._slopes, self._form.repeats
        counted, size = scores * repeats, self._table.size
        within = counted.swapaxes(0, 1) @ slopes.transpose(1, 2, 0)
        bends = np.einsum("pkn,kn->pk", self._derivatives(2), self._shares * repeats)
        for (one, other), bend in zip(self._form.pairs, bends, strict=True):
            within[:, one, other] = within[:, other, one] = within[:, one, other] + bend
        between = counted.reshape(size, -1) @ scores.reshape(size, -1).T
        across = (directions.reshape(-1, size) @ between).reshape(directions.shape)
        return np.asarray(np.einsum("kij,djk->dik", within, directions) - across)
