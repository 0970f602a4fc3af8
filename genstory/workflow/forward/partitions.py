"""Fit data that do not fit in memory: one pass leaves a few weighted rows with the same likelihood.

Where a log density is a polynomial in functions of a row's data, the sums of its monomials are
sufficient. By Carathéodory's theorem, some of the rows themselves, at most one for each monomial,
can be weighted to have those same sums.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axis, without
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.operation import Op
from genstory.binder.bind import bind, settled
from genstory.binder.resolve.columns import match_columns
from genstory.binder.resolve.notation import in_plain_form
from genstory.binder.resolve.script import Script, read_script
from genstory.data.columns.table import PARTITIONED, ROW_WEIGHT, Table
from genstory.data.read import as_table
from genstory.errors import DataError, GenstoryError, Notice, counted, listed
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel
from genstory.model.density import unweighted_density
from genstory.model.partitions import IN_MEMORY
from genstory.progress import progress
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.workflow.forward.conditioned import is_ordered
from genstory.workflow.forward.values import own_functions, row_axis
from genstory.workflow.passes import open_parts

type Monomials = frozenset[frozenset[tuple[int, int]]]  # each a set of (data node, power)

MOST_SUMS = 2_000
_BLOCK = 20_000  # rows whose monomials are held at once
_ONE: Monomials = frozenset([frozenset()])
_LINEAR = {Op.ADD, Op.SUBTRACT, Op.NEGATIVE, Op.SUM, Op.STACK, Op.RENAME, Op.CUMULATIVE}
_TINY = 1e-300  # stands for the size of a feature that is 0 in every row
_SINGULAR = 1e-14  # of the largest singular value; a smaller one's direction changes no sum
_ROUNDING = 1e-13  # in a unit direction; a smaller entry moves no weight


def is_reduced(fitted: Fitted) -> bool:
    return any(notice.kind in ("reduced", PARTITIONED) for notice in fitted.notices)


def refuse_reduced(fitted: Fitted, what: str) -> None:
    if is_reduced(fitted):
        message = f"{what} needs the rows, and this fit kept only {fitted.table.kept}."
        raise GenstoryError(message, fix=IN_MEMORY)


def reduce_partitions(script: Script, data: Any, shown: bool | None = None) -> tuple[Script, Table]:
    """The same story with weighted rows, and the rows to fit it to."""
    opened = open_parts(data, partial(wanted_columns, script))
    parts, skipped = opened.readers(), opened.notices
    anchors = _anchors(script, parts)
    reduce = partial(_reduced_partition, script, anchors)
    if isinstance(data, str | os.PathLike):
        kept, read = anchors[:0].assign(**{ROW_WEIGHT: 0.0}), 0
        with progress("Reading", len(parts), shown) as advance:
            for part in parts:
                reduced, count = reduce(part())
                kept, read = _reduced(script, anchors, pd.concat([kept, reduced])), read + count
                advance(1)
    else:
        import dask

        results = dask.compute(*map(dask.delayed(reduce), opened.items))
        kept = _reduced(script, anchors, pd.concat([reduced for reduced, _ in results]))
        read = sum(count for _, count in results)
    used = round(float(kept[ROW_WEIGHT].sum()))
    message = (
        f"{counted(used, 'row')} in {counted(len(parts), 'partition')} were reduced to "
        f"{counted(len(kept), 'weighted row')} with the same sufficient statistics."
    )
    notices = [Notice("reduced", message), *skipped]
    if read > used:
        notices.append(
            Notice(
                "rows_left_out",
                f"Left out: {counted(read - used, 'row')} of {read:,}, for lack of a value.",
            )
        )
    table = as_table(kept.reset_index(drop=True))
    script = settled(script, table)
    model = bind(script, table)
    makers = {name: partial(table.__getitem__, name) for name in table}
    weighted = read_script(
        _weighted_text(script, model),
        script.constants,
        script.labels,
        own_functions(script),
        (*script.families, *script.formulas),
    )
    return weighted, Table(makers, notices)


def wanted_columns(script: Script, headers: Sequence[str]) -> list[str]:
    empty = as_table({header: [0.0] for header in headers})
    statements = in_plain_form(script, empty, None).statements
    names = list(dict.fromkeys(name.name for name in tree.names_in(*statements)))
    if ROW_WEIGHT in names:
        fix = "Give it another name in the story."
        raise GenstoryError(f"{ROW_WEIGHT} is kept for the weights of the reduced rows.", fix=fix)
    used = {
        header for match in match_columns(names, (), empty)[0].values() for header in match.headers
    }
    return [header for header in headers if header in used] or list(headers)


def _anchors(script: Script, parts: Sequence[Any]) -> pd.DataFrame:
    """A few rows on which the story binds, to lend their labels to a partition that has too few."""
    rows: list[pd.DataFrame] = []
    fault: GenstoryError = DataError("there are no rows.", fix="Pass at least one.")
    for part in parts:
        complete = part().dropna()
        scalars = (name for name in complete if not any(map(np.ndim, complete[name].iloc[:1])))
        few = [name for name in scalars if complete[name].nunique() <= 1000]
        rows += [complete[:2], *(complete.drop_duplicates(name) for name in few)]
        anchors = pd.concat(rows, ignore_index=True)
        try:
            _sums(bind(script, as_table(anchors), checked=False), len(anchors))
        except GenstoryError as error:
            fault = error
            if error.fix == IN_MEMORY:
                break
        else:
            return anchors
    raise fault


def _reduced_partition(
    script: Script, anchors: pd.DataFrame, rows: pd.DataFrame
) -> tuple[pd.DataFrame, int]:
    try:
        complete = _complete(script, anchors, rows)
        return _reduced(script, anchors, complete.assign(**{ROW_WEIGHT: 1.0})), len(rows)
    except DataError as error:
        error.row = None  # it counts within the partition, which the user cannot follow
        raise


def _complete(script: Script, anchors: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    complete = rows.dropna()
    if len(complete) < len(rows):
        model = bind(script, as_table(pd.concat([rows, anchors], ignore_index=True)))
        is_alone = len(model.observed) == 1 and len(model.observed[0].symbol.axes) == 1
        lacking = [variable.name for variable in model.observed if np.any(variable.missing.detail)]
        if lacking and not is_alone:
            raise DataError(
                "its missing values cannot be summed out in one pass.",
                column=lacking[0],
                fix=IN_MEMORY,
            )
        complete = rows.dropna(subset=[h for headers in model.headers.values() for h in headers])
    return complete


def _reduced(script: Script, anchors: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    if rows.empty:
        return rows
    every = pd.concat([rows.drop(columns=ROW_WEIGHT), anchors], ignore_index=True)
    strata, atoms, monomials = _sums(bind(script, as_table(every)), len(every))
    weights, kept = rows[ROW_WEIGHT].to_numpy(dtype=float, copy=True), []
    order = np.argsort(strata[: len(rows)], kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        support = members[:0]
        for start in range(0, len(members), _BLOCK):
            support = np.concatenate([support, members[start : start + _BLOCK]])
            weights[support] = _recombined(
                _features([x[support] for x in atoms], monomials, len(support)), weights[support]
            )
            support = support[weights[support] > 0]
        kept.append(support)
    places = np.sort(np.concatenate(kept))
    return rows.iloc[places].assign(**{ROW_WEIGHT: weights[places]})


def _refusal(why: str) -> GenstoryError:
    return GenstoryError(
        f"the story does not reduce to sufficient statistics: {why}.", fix=IN_MEMORY
    )


def _sums(model: BoundModel, count: int) -> tuple[Array, list[Array], Monomials]:
    """Each row's combination of labels, the data in the densities, and the monomials in those."""
    axes = {row_axis(variable.axes) for variable in model.observed}
    obstacles = {
        "it has lags": is_ordered(model),
        f"{listed(model.statistics)} would take a pass of its own": model.statistics,
        "it has a latent for each row": [u for u in model.unknowns if row_axis(u.axes)],
        "its rows have weights already": [d for d in model.observed if not d.weight.equals(1)],
        "not every observed line is about the rows": len(axes) > 1 or None in axes,
        # The rows that lack a whole cell have been dropped by now.
        "a vector lacks some elements": any(axis and axis.size != count for axis in axes)
        or any(np.any(variable.missing.detail) for variable in model.observed),
    }
    for why in (why for why, applies in obstacles.items() if applies):
        raise _refusal(why)
    (axis,) = filter(None, axes)
    binary = {
        variable.symbol for variable in model.observed if variable.distribution.family.is_binary
    }
    coded = [
        f.symbol
        for f in model.data_inputs
        if f.symbol.axes == (axis,) and (f.labels or f.symbol in binary)
    ]
    strata = np.zeros(count, dtype=np.intp)
    for source in coded:
        strata = pd.factorize(strata * (count + 1) + pd.factorize(model.rows[source].detail)[0])[0]
    atoms: list[Expression] = []
    monomials: Monomials = _ONE
    for variable in model.observed:
        density = unweighted_density(variable.substituted(model.rows), model.ranges)
        monomials |= _monomials(density, axis, strata, atoms, variable.name)
    arrays = [x.array((axis, *without(x.axes, (axis,)))).reshape(count, -1) for x in atoms]
    size = sum(
        np.prod([arrays[k].shape[1] ** power for k, power in monomial]) for monomial in monomials
    )
    if size > MOST_SUMS:
        raise _refusal(f"it needs more than {MOST_SUMS:,} sums")
    return strata, arrays, monomials


def _monomials(
    root: Expression, axis: Axis, strata: Array, atoms: list[Expression], name: str
) -> Monomials:
    firsts = np.unique(strata, return_index=True)[1][strata]
    by_node: dict[Expression, Monomials] = {}
    for x in postorder([root], stop=lambda node: axis not in node.axes):
        parts = [by_node.get(part, _ONE) for part in x.arguments]
        if axis not in x.axes or (x.arguments and all(part == _ONE for part in parts)):
            by_node[x] = _ONE
        elif x.is_constant:
            same = np.array_equal(x.detail, x.detail[..., firsts], equal_nan=True)
            by_node[x] = _ONE if same else _ONE | {frozenset([(_place(x, atoms), 1)])}
        elif (
            factor := _logged_factor(x, by_node)
        ) is not None:  # an exposure, as in log(rate*days)
            by_node[x] = _ONE | {frozenset([(_place(factor, atoms), 1)])}
        elif x.operation in _LINEAR or (x.operation == Op.WHERE and parts[0] == _ONE):
            by_node[x] = frozenset().union(*parts)
        elif x.operation in (Op.TAKE, Op.DIVIDE) and all(part == _ONE for part in parts[1:]):
            by_node[x] = parts[0]
        elif x.operation in (Op.MULTIPLY, Op.CONTRACT, Op.SCALE, Op.SQUARE):
            by_node[x] = frozenset(_product(one, two) for one in parts[0] for two in parts[-1])
        else:
            raise _refusal(f"the line for {name} mixes each row's numbers with the parameters")
    return by_node[root]


def _logged_factor(x: Expression, by_node: dict[Expression, Monomials]) -> Expression | None:
    if x.operation != Op.LOG or x.arguments[0].operation not in (Op.MULTIPLY, Op.DIVIDE):
        return None
    data = [part for part in x.arguments[0].arguments if by_node.get(part, _ONE) != _ONE]
    if len(data) != 1 or not data[0].is_constant:
        return None
    return op.where(data[0], op.log(abs(data[0])), 0)


def _place(x: Expression, atoms: list[Expression]) -> int:
    for place, known in enumerate(atoms):
        if known.axes == x.axes and np.array_equal(known.detail, x.detail):
            return place
    atoms.append(x)
    return len(atoms) - 1


def _product(
    one: frozenset[tuple[int, int]], two: frozenset[tuple[int, int]]
) -> frozenset[tuple[int, int]]:
    return frozenset((Counter(dict(one)) + Counter(dict(two))).items())


def _features(atoms: Sequence[Array], monomials: Monomials, count: int) -> Array:
    """Each divisor of a monomial is one too, so centring keeps their span, and the digits."""
    centred = [x - x.mean(axis=0) for x in atoms]
    columns = []
    for monomial in sorted(map(sorted, monomials)):
        products = np.ones((count, 1))
        for place, power in monomial:
            picks = list(combinations_with_replacement(range(atoms[place].shape[1]), power))
            factor = centred[place][:, np.array(picks)].prod(axis=-1)
            products = (products[:, :, None] * factor[:, None]).reshape(count, -1)
        columns.append(products)
    features = np.hstack(columns)
    return np.asarray(features / np.maximum(np.abs(features).max(axis=0), _TINY))


def _recombined(features: Array, weights: Array) -> Array:
    """Weights with the same sums of the features, at most one for each sum above zero.

    Runs of rows are treated as one, so each round drops half of the rows (recombination: Litterer
    and Lyons 2012).
    """
    weights, width = weights.copy(), features.shape[1]
    while True:
        alive = np.flatnonzero(weights > 0)
        starts = np.unique(np.linspace(0, len(alive), 2 * width, endpoint=False).astype(int))
        totals = np.add.reduceat(weights[alive], starts)
        means = np.add.reduceat(features[alive] * weights[alive, None], starts) / totals[:, None]
        factors = _eliminated(means, totals) / totals
        weights[alive] *= np.repeat(factors, np.diff(starts, append=len(alive)))
        if len(starts) == len(alive):
            return weights


def _eliminated(points: Array, weights: Array) -> Array:
    """Moves along each direction that changes no sum, until a weight reaches zero."""
    directions, weights = linalg.null_space(points.T, rcond=_SINGULAR), weights.copy()
    while directions.shape[1]:
        along = directions[:, 0]
        with np.errstate(all="ignore"):
            room = np.where(np.abs(along) > _ROUNDING, weights / along, np.inf)
        gone = int(np.argmin(np.abs(room)))
        weights = np.maximum(weights - room[gone] * along, 0)
        weights[gone] = 0
        # A Householder reflection keeps the other directions orthonormal, and clear of that row.
        mirror = directions[gone].copy()
        mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
        reflected = directions - np.outer(directions @ mirror, 2 * mirror / (mirror @ mirror))
        directions = reflected[:, 1:]
        directions[gone] = 0
    return weights


def _weighted_text(script: Script, model: BoundModel) -> str:
    weight = tree.Call("weighted", (tree.Name(ROW_WEIGHT),))
    starts, lines = {variable.span.start for variable in model.observed}, list[tree.Statement]()
    for line in script.statements:
        if not isinstance(line, tree.DrawStatement):
            lines.append(line)
            continue
        for target in line.targets:
            more = (weight,) if target.span.start in starts else ()
            lines.append(replace(line, targets=(target,), modifiers=(*line.modifiers, *more)))
    return "\n".join(map(to_text, lines))
