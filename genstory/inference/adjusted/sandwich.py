"""Sandwich errors (Huber 1967; Liang and Zeger 1986), for any story.

Each cluster gets its own copy of the parameters. One gradient of that model's likelihood, with
the latents removed as usual, then holds every cluster's score. A recursion would carry one
cluster's copy into the next, so there the rows' densities are differenced instead.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, ROW, Array, Axis, ordered, size_of
from genstory.algebra.expression import ZERO, constant, postorder, symbol, symbols_in
from genstory.algebra.operation import DYNAMIC, Op
from genstory.algebra.pushing import push_takes_to
from genstory.errors import DataError, GenstoryError, Notice, listed
from genstory.inference.point.solution import Solution
from genstory.inference.point.statuses import JointSolution
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.model.density import pointwise_density
from genstory.plan.modes import mode_plan

type Clusters = Mapping[Axis, Array]  # the cluster of each row, and of each label of a latent

FEW_CLUSTERS = 30  # below which the errors are known to be too small (Cameron and Miller 2015)
_STEP = 1e-3  # in standard errors
_BOOTSTRAP = "Use the model's own errors, or fit.bootstrap()."


def with_sandwich(
    bound: BoundModel, solved: JointSolution, cluster: tuple[str, Array] | None
) -> JointSolution:
    """`cluster` is a column's name and each row's code. Without it, rows or groups stand alone."""
    groups = _groups(bound, solved.model)
    name, codes = cluster or _outermost(groups)
    clusters = (
        _by_row(solved.model) if codes is None else _nested(solved.model, groups, name, codes)
    )
    count = 1 + max(int(codes.max()) for codes in clusters.values())
    counts = _counts(solved.model, clusters, count)
    scores = np.hstack(
        [np.zeros((count, 0)), *(_scores(s, clusters, count) for s in solved.solutions)]
    )
    used = int(np.count_nonzero(counts))
    if codes is None and np.all(counts == np.round(counts)):  # a frequency stands for many rows
        scores, used = scores / np.sqrt(np.maximum(counts, 1))[:, None], int(counts.sum())
    if used < 2:
        raise DataError("sandwich errors need two clusters or more.", column=name, fix=_BOOTSTRAP)
    root = np.linalg.qr(scores, mode="r").T * (np.sqrt(used / (used - 1)) if cluster else 1.0)
    notices = list(solved.notices)
    if name and not cluster:
        message = f"The robust errors take each {name} as one unit, since its rows share latents."
        notices.append(Notice("clusters", message))
    if name and used < FEW_CLUSTERS:
        message = f"With only {used} clusters, sandwich errors tend to be too small."
        notices.append(Notice("few_clusters", message))
    return replace(solved, meat=root, notices=tuple(notices))


def _row_axes(model: BoundModel) -> list[Axis]:
    lacking = [v.name for v in model.observed if all(axis.kind != ROW for axis in v.axes)]
    if lacking:
        raise GenstoryError(
            f"sandwich errors need rows, and {listed(lacking)} has none.", fix=_BOOTSTRAP
        )
    return list(dict.fromkeys(a for v in model.observed for a in v.axes if a.kind == ROW))


def _by_row(model: BoundModel) -> Clusters:
    _refuse_chains(model)
    axes = _row_axes(model)
    starts = np.cumsum([0, *(axis.size for axis in axes)])
    return {axis: start + np.arange(axis.size) for axis, start in zip(axes, starts, strict=False)}


def _refuse_chains(model: BoundModel) -> None:
    roots = [x for variable in model.variables for x in variable.inputs()]
    takes = (x for x in postorder(roots) if x.operation == Op.TAKE)
    lagged = [x.arguments[0] for x in takes if any(axis.kind == ROW for axis in x.detail)]
    if linked := [u.name for u in model.unknowns_in(lagged) if u.is_latent]:
        message = f"the rows are linked through {listed(linked)}, so none stands alone."
        raise GenstoryError(message, fix="Use the model's own errors.")


def _groups(bound: BoundModel, model: BoundModel) -> dict[Axis, Array]:
    """For each axis of labels that a latent is drawn over, each row's label."""
    columns = {x.column: bound.rows[x.symbol] for x in bound.data_inputs if x.labels}
    groups = {}
    for latent in (u for u in model.latents if all(axis.kind != ROW for axis in u.axes)):
        axis = next((axis for axis in latent.axes if axis.name in columns), None)
        if axis is None or len(columns[axis.name].axes) != 1:
            message = f"all the rows share {latent.name}, so they form one cluster."
            raise GenstoryError(message, fix="Use the model's own errors.")
        groups[axis] = columns[axis.name].array().astype(np.intp)
    return groups


def _within(inner: Array, outer: Array, size: int) -> Array | None:
    """The outer code of each inner one; None if some inner one lies in two."""
    table = np.zeros(size, dtype=np.intp)
    table[inner] = outer
    return table if np.array_equal(table[inner], outer) else None


def _outermost(groups: Mapping[Axis, Array]) -> tuple[str, Array | None]:
    for axis, outer in groups.items():
        if all(_within(inner, outer, a.size) is not None for a, inner in groups.items()):
            return axis.name, outer
    if groups:
        message = f"{listed(a.name for a in groups)} are crossed, so no rows are independent."
        raise GenstoryError(
            message, fix='Name a column that holds both: errors="cluster", cluster=….'
        )
    return "", None


def _nested(model: BoundModel, groups: Mapping[Axis, Array], name: str, codes: Array) -> Clusters:
    _refuse_chains(model)
    axes = _row_axes(model)
    if [axis.size for axis in axes] != [codes.size]:
        fix = "Put every outcome and the clusters in one table."
        raise DataError("it does not give a cluster for each row.", column=name, fix=fix)
    clusters = {axes[0]: codes}
    for axis, inner in groups.items():
        if (table := _within(inner, codes, axis.size)) is None:
            raise DataError(
                f"one {axis.name} lies in several of its clusters, and ties them together.",
                column=name,
                fix=f"Cluster by {axis.name}, or by a column that each {axis.name} lies within.",
            )
        clusters[axis] = table
    return clusters


def _axis_of(variable: RandomVariable, clusters: Clusters) -> Axis:
    return next(axis for axis in variable.axes if axis in clusters)


def _counts(model: BoundModel, clusters: Clusters, count: int) -> Array:
    """How many observations each cluster stands for."""
    counts = np.zeros(count)
    for variable in model.observed:
        axis = _axis_of(variable, clusters)
        weights = op.largest(variable.counted, set(variable.axes) - {axis}).array((axis,))
        counts = np.maximum(counts, np.bincount(clusters[axis], weights, count))
    return counts


def _is_carried(model: BoundModel) -> bool:
    """Whether an unknown reaches a row through a recursion, a running sum or an equation."""
    nodes = postorder([x for variable in model.variables for x in variable.inputs()])
    return any(symbols_in(x) for x in nodes if x.operation in (*DYNAMIC, Op.CUMULATIVE))


def _differenced(solution: Solution, clusters: Clusters, count: int) -> Array:
    plan, diagnosis = solution.problem.plan, solution.diagnosis
    if latents := listed(u.name for u in plan.model.latents):
        raise GenstoryError(
            f"a recursion or an equation has no sandwich errors beside a latent such as {latents}.",
            fix="Use the model's own errors.",
        )

    def by_cluster(point: Array) -> Array:
        centre, sums = plan.coordinates.at(point), np.zeros(count)
        values = {x: op.substitute(y, centre) for x, y in plan.coordinates.values.items()}
        for variable in plan.model.observed:
            axis = _axis_of(variable, clusters)
            density = op.substitute(pointwise_density(variable, {}), values)
            rows = op.total(density, set(variable.axes) - {axis}).array((axis,))
            sums += np.bincount(clusters[axis], rows, count)
        return sums

    point, steps = diagnosis.point, _STEP * diagnosis.covariance_factor.T
    changes = [by_cluster(point + step) - by_cluster(point - step) for step in steps]
    return np.asarray(np.column_stack(changes) / (2 * _STEP))


def _scores(solution: Solution, clusters: Clusters, count: int) -> Array:
    """For each cluster, the slope of its log likelihood along the covariance factor's columns."""
    plan, diagnosis = solution.problem.plan, solution.diagnosis
    if not diagnosis.covariance_factor.size:
        return np.zeros((count, diagnosis.covariance_factor.shape[1]))
    if _is_carried(plan.model):
        return _differenced(solution, clusters, count)
    coordinates, copy = plan.coordinates, Axis(BATCH, " cluster", count)
    centre = coordinates.at(diagnosis.point)
    shifts = {x: symbol(f"{x.detail} shift", ordered(x.axes, (copy,))) for x in centre}

    def copied(variable: RandomVariable) -> RandomVariable:
        axis = _axis_of(variable, clusters)
        place = {copy: constant(clusters[axis], (axis,))}
        moved = {x: centre[x] + op.take(shift, place) for x, shift in shifts.items()}
        inputs = variable.inputs()
        # With lags applied to the data alone, a row's density holds no other row's copy.
        lagged = [push_takes_to(x, model_symbols) for x in inputs]
        values = op.substitute_all(
            lagged, {x: op.substitute(y, moved) for x, y in coordinates.values.items()}
        )
        return variable.substituted(dict(zip(inputs, values, strict=True)))

    model_symbols = list(coordinates.values)
    unknowns = [Unknown(str(x.detail), x, x.axes) for x in shifts.values()]
    variables = tuple(map(copied, plan.model.variables))
    copies = replace(plan.model, unknowns=(*unknowns, *plan.model.latents), variables=variables)
    objective = mode_plan(copies, fast=False).objective(ZERO)
    gradient = objective.value_and_gradient(np.zeros(objective.coordinates.size))[1]
    parts = zip(objective.coordinates.split(gradient), centre, strict=True)
    scores = np.hstack([np.reshape(part, (count, size_of(x.axes))) for part, x in parts])
    used = diagnosis.covariance_factor.any(axis=1)  # one at a bound may have no finite slope
    return np.asarray(scores[:, used] @ diagnosis.covariance_factor[used])
