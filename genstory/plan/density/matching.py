"""Starting values: those at which some expressions come nearest to wanted values.

`match_targets` undoes each link and solves what is then linear by least squares, as a generalized
linear model is started. The ways to choose targets are listed in `inference/initial/strategies.py`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import optimize, sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis, arrange, ordered, shape_of, size_of
from genstory.algebra.expression import (
    ONE,
    ZERO,
    Expression,
    constant,
    dependents,
    symbol,
    symbols_in,
)
from genstory.algebra.linear import affine, is_affine
from genstory.algebra.operation import Op, inverted
from genstory.algebra.program import Program
from genstory.model.bound import BoundModel
from genstory.model.curves import evaluated
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import Values

type Solver = Callable[[sparse.csr_array, Array], Array]  # least squares, from design and response

INVERSE_LINKS = (Op.EXP, Op.SIGMOID, Op.NDTR, Op.SQRT, Op.SQUARE, Op.NEGATIVE)
_SMALL_DESIGN = 20_000  # entries, up to which dense arithmetic is the quicker
_MOST_NONLINEAR = 60  # coordinates that are matched by iteration
_MANY_CELLS, _BLOCK_CELLS = 200_000, 20_000  # numbers in all the points, and in a block of them


@dataclass(frozen=True, eq=False)
class MatchTarget:
    """The expression should be near `wanted`, a constant, wherever that is finite."""

    expression: Expression
    wanted: Expression
    is_positive: bool = False  # if so, an iteration measures its errors as log ratios
    repeats: int = 1  # the rows for which each wanted value stands

    @cached_property
    def axes(self) -> Axes:
        return ordered(self.expression.axes, self.wanted.axes)

    @cached_property
    def rows(self) -> Array:
        """The flat positions at which a value is wanted."""
        return np.flatnonzero(np.isfinite(self.wanted.array(self.axes)))

    def at_rows(self, x: Expression) -> Array:
        return np.asarray(x.array(self.axes).ravel()[self.rows])


@dataclass(frozen=True, eq=False)
class Match:
    values: Values
    residuals: Array  # of the linear targets, on their links' scales
    nonlinear: Mapping[MatchTarget, MatchTarget]  # each other target, to it without its links


class Forms:
    """What is known of some expressions' linear structure, for matching them many times."""

    def __init__(self) -> None:
        self.is_linear, self.design = cache(is_affine), cache(_design)


def _design(
    x: Expression, axes: Axes, symbols: tuple[Expression, ...]
) -> tuple[sparse.csr_array, Expression] | None:
    """With the offset; None if it is no design of plain numbers."""
    form = affine(x, symbols)
    if form and form.terms and form.has_constant_design:
        return form.design(axes, symbols), form.offset
    return None


def normal_equations(design: sparse.csr_array, response: Array) -> Array:
    """Least squares for a long sparse design; of least norm, in columns scaled to length one."""
    used, solution = np.unique(design.indices[design.data != 0]), np.zeros(design.shape[1])
    columns = design[:, used]
    columns = columns.toarray() if columns.shape[0] * len(used) < _SMALL_DESIGN else columns
    gram, moments = columns.T @ columns, columns.T @ response
    norms = np.sqrt(gram.diagonal())
    scaled = (gram.toarray() if sparse.issparse(gram) else gram) / np.outer(norms, norms)
    solution[used] = np.linalg.lstsq(scaled, moments / norms)[0] / norms
    return solution


def match_targets(
    targets: Iterable[MatchTarget],
    defaults: Values,
    solve: Solver = normal_equations,
    to_mean: bool = False,
    forms: Forms | None = None,
) -> Match:
    """Values of the symbols in `defaults`, which stay wherever no linear target bears on them.

    `to_mean` aims every row at its target's mean, which keeps an identity link in range.
    Calls with the same symbols may share their `forms`.
    """
    forms = forms or Forms()
    symbols, designs, responses, repeats, nonlinear = list(defaults), [], [], [], {}
    for target in targets:
        linear = without_links(target, forms)
        form = forms.design(linear.expression, linear.axes, tuple(symbols))
        if form is None:
            nonlinear[target] = linear
            continue
        wanted = linear.at_rows(linear.wanted)
        wanted = np.asarray(wanted.mean()) if to_mean and wanted.size else wanted
        design, offset = form
        designs.append(design if len(linear.rows) == design.shape[0] else design[linear.rows])
        responses.append(wanted - linear.at_rows(offset))
        repeats.append(np.full(len(linear.rows), target.repeats))
    if not designs:
        return Match(defaults, np.zeros(0), nonlinear)
    design, response = sparse.vstack(designs, format="csr"), np.concatenate(responses)
    weights = np.sqrt(np.concatenate(repeats))
    design.data, response = design.data * weights.repeat(np.diff(design.indptr)), response * weights
    solution = solve(design, response)
    flat = np.concatenate([value.array(x.axes).ravel() for x, value in defaults.items()])
    flat = np.where(np.bincount(design.indices, minlength=flat.size) > 0, solution, flat)
    parts = np.split(flat, np.cumsum([size_of(x.axes) for x in symbols])[:-1])
    values = {
        x: constant(part.reshape(shape_of(x.axes)), x.axes)
        for x, part in zip(symbols, parts, strict=True)
    }
    return Match(values, response - design @ solution, nonlinear)


def without_links(target: MatchTarget, forms: Forms) -> MatchTarget:
    """Links undone, down to what is linear or cannot be undone."""
    x, wanted = target.expression, target.wanted
    while not forms.is_linear(x) and (inner := _undone(x, wanted)):
        x, wanted = inner
    return replace(target, expression=x, wanted=wanted)


def _undone(x: Expression, wanted: Expression) -> tuple[Expression, Expression] | None:
    """The argument of x that is not constant, and what it must be for x to be as wanted."""
    first, last = x.arguments[0], x.arguments[-1]
    is_positive = not np.any(wanted.detail <= 0)
    if x.operation in INVERSE_LINKS and (x.operation != Op.EXP or is_positive):
        with np.errstate(all="ignore"):
            return first, constant(inverted(x.operation, wanted.detail), wanted.axes)
    for exposure, rate in ((first, last), (last, first)) if x.operation == Op.MULTIPLY else ():
        if exposure.is_constant and rate.operation == Op.EXP:
            return rate, wanted / exposure
    if x.operation == Op.DIVIDE and first.is_constant and not first.axes and is_positive:
        return last, first / wanted
    return None


def matched_point(
    coordinates: Coordinates,
    targets: Sequence[MatchTarget],
    rest: Array,
    forms: Forms | None = None,
) -> Array:
    """The match in coordinates, with iteration for unknowns that only nonlinear targets hold."""
    targets = [target for target in targets if target.rows.size]
    match = match_targets(targets, values_at(coordinates, rest), forms=forms)
    values = dict(match.values)
    for unknown in coordinates.unknowns:
        if unknown.support.kind == "ordered" and len(unknown.axes) == 1:
            values[unknown.symbol] = constant(np.sort(values[unknown.symbol].array()), unknown.axes)
    point = coordinates.point_of(values)
    point = np.where(np.isfinite(point), point, rest)
    solved = symbols_in(*(t.expression for t in targets if t not in match.nonlinear))
    unsolved = set(symbols_in(*(t.expression for t in match.nonlinear))) - set(solved)
    moving = mask_of(coordinates, unsolved)
    if not 0 < moving.sum() <= _MOST_NONLINEAR:
        return point
    return _iterated(coordinates, list(match.nonlinear), point, moving)


@np.errstate(all="ignore")
def _iterated(
    coordinates: Coordinates, targets: Sequence[MatchTarget], point: Array, moving: Array
) -> Array:
    """A few steps of nonlinear least squares in the `moving` coordinates."""
    outputs = op.substitute_all([target.expression for target in targets], coordinates.values)
    program, moved = Program(coordinates.symbols, outputs), point.copy()
    responses = [target.at_rows(target.wanted) for target in targets]

    def residuals(part: Array) -> Array:
        moved[moving], errors = part, []
        arrays = program(*coordinates.split(moved))
        for target, x, array, wanted in zip(targets, outputs, arrays, responses, strict=True):
            fitted = arrange(array, x.axes, target.axes).ravel()[target.rows]
            errors.append(np.log(fitted / wanted) if target.is_positive else fitted - wanted)
        return np.asarray(np.nan_to_num(np.concatenate(errors), nan=1e3).clip(-1e100, 1e100))

    start = np.where(coordinates.is_transformed | (point > 0), point, 1.0)[moving]
    moved[moving] = optimize.least_squares(residuals, start, max_nfev=40, gtol=None).x
    return moved


def observed_medians(model: BoundModel) -> Values:
    """For each latent that is partly observed, or is a column's location, the data's median."""
    medians = {}
    for variable in model.observed:
        location = variable.distribution.family.argument_with("location")
        centre = variable.distribution.arguments.get(location or "", ZERO)
        if variable.value.is_constant and any(centre is u.symbol for u in model.latents):
            medians[centre] = constant(np.median(variable.value.detail))
    return medians | {
        unknown.symbol: constant(np.nanmedian(unknown.pins))
        for unknown in model.latents
        if unknown.pins is not None and not np.isnan(unknown.pins).all()
    }


def values_at(
    coordinates: Coordinates, point: Array, batch: Axes = ()
) -> dict[Expression, Expression]:
    roots = list(coordinates.values.values())
    is_many = bool(batch) and size_of(batch) * coordinates.size > _MANY_CELLS
    if is_many and set(symbols_in(*roots)) <= set(coordinates.symbols):
        values = _in_blocks(roots, coordinates, point, batch)
    else:
        values = evaluated(roots, coordinates.at(point, batch))
    return dict(zip(coordinates.values, values, strict=True))


def _in_blocks(
    roots: list[Expression], coordinates: Coordinates, points: Array, batch: Axes
) -> list[Expression]:
    """A few points at a time, so that what is made from them stays in the cache."""
    points = points.reshape(-1, coordinates.size)
    largest = max(size_of(x.axes) for x in dependents(roots, coordinates.symbols))
    block = Axis(BATCH, " block", int(np.clip(_BLOCK_CELLS // largest, 1, len(points))))
    many = {x: symbol(x.detail, (block, *x.axes)) for x in coordinates.symbols}
    outputs = op.substitute_all(roots, many)
    program = Program(list(many.values()), outputs)
    results = [np.empty((len(points), *shape_of(root.axes))) for root in roots]
    for start in range(0, len(points), block.size):
        rows = slice(first := min(start, len(points) - block.size), first + block.size)
        parts = zip(coordinates.slices, many.values(), strict=True)
        arrays = program(*(points[rows, part].reshape(shape_of(x.axes)) for part, x in parts))
        for result, root, output, array in zip(results, roots, outputs, arrays, strict=True):
            result[rows] = arrange(array, output.axes, (block, *root.axes))
    return [
        root if root.is_constant else constant(result.reshape(shape_of(axes)), axes)
        for root, result in zip(roots, results, strict=True)
        for axes in [(*batch, *root.axes)]
    ]


def mask_of(coordinates: Coordinates, symbols: set[Expression]) -> Array:
    """Which coordinates belong to the unknowns with these symbols."""
    chosen = [ONE if unknown.symbol in symbols else ZERO for unknown in coordinates.unknowns]
    return coordinates.joined(chosen).astype(bool)
