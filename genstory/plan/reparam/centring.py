"""Choose, for each group, a place between the centred and the non-centred form of its effect.

Near a reference point the data say of an effect u that log p ≈ pull·u − ½ u·information·u. With
the effect's prior that gives an approximate conditional mean and spread, as functions of the
other unknowns, and the sampler moves the effect in units of those. Where the information is
small this is the non-centred form, and where it is large the centred one. Every choice is a
change of variables with its exact Jacobian, so a poor one costs speed and never correctness.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axis, arrange, shape_of, size_of, without
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.algebra.program import Program
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.factors import Values
from genstory.plan.reparam.noncentered import Standard, standard_form

_EXACT_PROBES = 64  # with more groups than this, their information comes from random signs
_RANDOM_PROBES = 16
_WRITTEN_OUT = 4  # elements of a vector; the operations grow with their cube
_MOST_SHIFTS = 400  # elements of other unknowns that an effect's centre may follow
_MOST_SHIFT_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Effect:
    unknown: Unknown
    form: Standard

    @property
    def line(self) -> Expression:
        """A symbol for the effect on the scale on which it has a location."""
        return symbol(f"{self.unknown.name} (line)", self.unknown.symbol.axes)

    @property
    def free(self) -> Expression:
        return symbol(f"{self.unknown.name} (free)", self.unknown.symbol.axes)


@dataclass(frozen=True, eq=False)
class Evidence:
    information: Expression = ZERO  # a constant; a matrix for each group if the effect is a vector
    pull: Expression = ZERO


@dataclass(frozen=True, eq=False)
class Centring:
    """The standard variable is a shift plus a stretch of the effect's free symbol."""

    effect: Effect
    standard: Expression
    inverse: Expression  # the free symbol, from the effect's own
    log_jacobian: Expression

    @property
    def value(self) -> Expression:
        form = self.effect.form
        return op.substitute(form.value, {form.unknown.symbol: self.standard})


def effects_of(model: BoundModel) -> list[Effect]:
    """The random variables whose spread is unknown, each before any that its prior uses."""
    discrete = {unknown.symbol for unknown in model.unknowns if unknown.is_discrete}
    ends = symbols_in(*(x for u in model.unknowns for x in (u.support.lower, u.support.upper)))
    left = []
    for unknown in model.unknowns:
        form = None if unknown.symbol in ends else standard_form(model, unknown)
        if form and not form.scale.is_constant and discrete.isdisjoint(symbols_in(form.value)):
            left.append(Effect(unknown, form))
    effects = []
    while left:
        used = set(
            symbols_in(*(x for e in left for x in (e.form.value, *e.form.variable.inputs())))
        )
        ready = (effect for effect in left if effect.unknown.symbol not in used)
        effects.append(max(ready, key=lambda effect: size_of(effect.unknown.symbol.axes)))
        left.remove(effects[-1])
    return effects


def centring(effect: Effect, evidence: Evidence) -> Centring:
    form, information, free = effect.form, evidence.information, effect.free
    scale, pair, given = form.scale, form.pair, form.standardised(effect.unknown.symbol)
    if information is ZERO:
        return Centring(effect, free, given, ZERO)
    excess = evidence.pull - form.times(information, form.location)
    if not pair:
        ratio = information * op.square(scale)
        root, slope = op.sqrt(1 + ratio), op.total(-0.5 * op.log1p(ratio), free.axes)
        shift = scale * excess / (1 + ratio)
        return Centring(effect, shift + 1 / root * free, root * (given - shift), slope)
    if pair[0].size <= _WRITTEN_OUT:
        return _entry_by_entry(effect, information, excess, given)
    turned = op.transpose(scale, pair)
    ratio = op.matrix_product(op.matrix_product(turned, information, pair), scale, pair)
    root = op.cholesky(op.identity(*pair) + ratio, pair)
    down = op.inverse(root, pair)
    pulled = form.times(down, form.times(turned, excess))
    standard = form.times(op.transpose(down, pair), pulled + free)
    slope = -op.total(op.log(op.diagonal(root, pair)), free.axes)
    return Centring(effect, standard, form.times(op.transpose(root, pair), given) - pulled, slope)


def _entry_by_entry(
    effect: Effect, information: Expression, excess: Expression, given: Expression
) -> Centring:
    """The same for short vectors, in operations that each run along all the groups."""
    row, column = effect.form.pair
    places, total = range(row.size), op.add_all
    scale, informed = (
        [[op.take(matrix, {row: i, column: j}) for j in places] for i in places]
        for matrix in (effect.form.scale, information)
    )
    excesses, frees, givens = (
        [op.take(vector, {row: i}) for i in places] for vector in (excess, effect.free, given)
    )
    root: dict[tuple[int, int], Expression] = {}  # the Cholesky factor of 1 + ratio
    pulled: list[Expression] = []
    for j in places:
        inner = [total(informed[i][k] * scale[k][j] for k in places[j:]) for i in places]
        for i in places[j:]:
            entry = total(scale[k][i] * inner[k] for k in places[i:])
            entry = entry - total(root[i, k] * root[j, k] for k in places[:j])
            root[i, j] = op.sqrt(1 + entry) if i == j else entry / root[j, j]
        pull = total(scale[k][j] * excesses[k] for k in places[j:])
        pulled.append((pull - total(root[j, k] * pulled[k] for k in places[:j])) / root[j, j])
    standard: dict[int, Expression] = {}
    for j in reversed(places):
        later = total(root[k, j] * x for k, x in standard.items())
        standard[j] = (pulled[j] + frees[j] - later) / root[j, j]
    inverse = [total(root[k, j] * givens[k] for k in places[j:]) - pulled[j] for j in places]
    logs = total(op.log(root[j, j]) for j in places)
    return Centring(
        effect,
        op.stack(row, [standard[j] for j in places]),
        op.stack(row, inverse),
        -op.total(logs, without(effect.free.axes, (row,))),
    )


class _Slopes:
    """Second derivatives of a density at a reference point, one direction at a time."""

    def __init__(self, density: Expression, line: Expression, at: Values) -> None:
        self.density, self.line, self.at = density, line, at

    def along(self, source: Expression, directions: Array) -> Array:
        """How the slope by the effect changes as the source moves in each direction."""
        direction = symbol("direction", source.axes)
        moved = op.contract(gradients(self.density, [source])[0], direction, source.axes)
        change = op.substitute(gradients(moved, [self.line])[0], self.at)
        program = Program([direction], [change])
        changes = [arrange(program(d)[0], change.axes, self.line.axes) for d in directions]
        return np.where(np.isfinite(changes), changes, 0.0)


def _information(slopes: _Slopes, effect: Effect) -> Expression:
    """Each group's own block of minus the Hessian, with no negative eigenvalue."""
    line, pair = effect.line, effect.form.pair
    groups = without(line.axes, pair)
    count, width = size_of(groups), size_of(pair[:1])
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_RANDOM_PROBES, count))
    probes = np.eye(count) if count <= _EXACT_PROBES else signs
    layout, blocks = (*groups, *pair[:1]), np.zeros((count, width, width))
    for k, unit in enumerate(np.eye(width)):
        shaped = [np.outer(probe, unit).reshape(shape_of(layout)) for probe in probes]
        directions = np.array([arrange(direction, layout, line.axes) for direction in shaped])
        for probe, change in zip(probes, slopes.along(line, directions), strict=True):
            blocks[:, :, k] -= probe[:, None] * arrange(change, line.axes, layout).reshape(
                count, -1
            )
    blocks /= np.square(probes).sum(axis=0)[:, None, None]
    eigenvalues, eigenvectors = np.linalg.eigh(blocks + blocks.swapaxes(1, 2))
    blocks = (eigenvectors * np.maximum(eigenvalues / 2, 0)[:, None, :]) @ eigenvectors.swapaxes(
        1, 2
    )
    return constant(blocks.reshape(shape_of((*groups, *pair))), (*groups, *pair))


def evidence_of(
    effect: Effect, density: Expression, at: Values, followed: Sequence[Expression]
) -> Evidence:
    """What a density without the effect's prior says of it, near constant values of its symbols.

    The pull follows other symbols linearly, which removes the ridge between an effect and an
    intercept.
    """
    form, line, reference = effect.form, effect.line, at[effect.unknown.symbol]
    density = op.substitute(density, {effect.unknown.symbol: form.link.to_value(line)})
    present = set(symbols_in(density))
    if line not in present:
        return Evidence()
    slopes = _Slopes(density, line, {**at, line: form.link.to_line(reference)})
    information = _information(slopes, effect)
    slope = op.substitute(gradients(density, [line])[0], slopes.at)
    pull = slope + form.times(information, slopes.at[line])
    if not np.isfinite(pull.detail).all():
        return Evidence()
    room = min(_MOST_SHIFTS, max(_MOST_SHIFT_CELLS // size_of(line.axes), 10))
    for source in sorted(present.intersection(followed), key=lambda x: (size_of(x.axes), x.detail)):
        count = size_of(source.axes)
        if (room := room - count) < 0:
            break
        fresh: Mapping[Axis, Axis] = {
            axis: Axis(STATE, f"followed {k}", axis.size) for k, axis in enumerate(source.axes)
        }
        rates = slopes.along(source, np.eye(count).reshape(count, *shape_of(source.axes)))
        axes = (*fresh.values(), *line.axes)
        table = constant(rates.reshape(shape_of(axes)), axes)
        pull = pull + op.contract(table, op.rename(source - at[source], fresh), fresh.values())
    return Evidence(information, pull)
