"""Restricted maximum likelihood (Patterson and Thompson 1971), for Gaussian linear stories.

The spreads maximise the likelihood with the fixed effects integrated out, under a flat measure.
So the fixed effects become one more latent, and the usual plan does the rest.
"""

from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axis
from genstory.algebra.expression import Expression, constant, symbol, symbols_in
from genstory.algebra.linear import affine
from genstory.errors import GenstoryError, listed
from genstory.inference.diagnosis.maximum import Diagnosis
from genstory.inference.point.likelihood import fixed_part
from genstory.inference.point.solution import Solution, solve_block
from genstory.inference.point.statuses import JointSolution, Restricted, along_a_diagonal
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.density.matching import values_at

_STEP = 1e-3  # in standard errors of the spreads, for the slopes of the curvature
_RANK = 1e-9  # of the largest, a singular value that is rounding
_FIX = "Leave reml out: the MLE is defined for every story."


def fixed_effects(model: BoundModel) -> tuple[Unknown, ...]:
    """The parameters of the means. Refuses a filled model for which REML is not defined."""
    latents = {unknown.symbol for unknown in model.latents}
    lines = [v for v in model.variables if v.is_observed or v.symbol in latents]
    for line in lines:
        if not line.distribution.family.is_gaussian or line.truncation or line.censoring:
            message = f"REML needs every line to be a plain Normal, and that of {line.name} is not."
            raise GenstoryError(message, fix=_FIX)
    means = [line.value - line.distribution.arguments["mu"] for line in lines]
    spreads = [x for v in lines for name, x in v.distribution.arguments.items() if name != "mu"]
    if both := set(model.unknowns_in(means)) & set(model.unknowns_in(spreads)):
        names = listed(sorted(unknown.name for unknown in both))
        raise GenstoryError(f"REML is not defined: {names} sets a mean and a spread.", fix=_FIX)
    fixed = tuple(u for u in model.unknowns_in(means) if not u.is_latent)
    fixed = tuple(u for u in fixed if not _scales_a_latent(u, means, latents))
    symbols = [unknown.symbol for unknown in fixed]
    for line, mean in zip(lines, means, strict=True):
        form = affine(mean, [*symbols, *latents])
        slopes = [t.coefficient for t in form.terms if t.symbol in symbols] if form else []
        if form is None or symbols_in(form.offset, *slopes):
            message = f"REML needs a mean that is linear in its parameters, unlike {line.name}'s."
            raise GenstoryError(message, fix=_FIX)
    for unknown in fixed:
        if model.ranges[unknown.symbol] != (-np.inf, np.inf) or unknown.support.kind != "real":
            message = f"REML integrates {unknown.name} over all numbers, and the story bounds it."
            raise GenstoryError(message, fix=f"Drop the bound or its prior. {_FIX}")
    return fixed


def _scales_a_latent(unknown: Unknown, means: list[Expression], latents: set[Expression]) -> bool:
    """Whether it is a spread, written as in tau*u[g]."""
    forms = [form for mean in means if (form := affine(mean, latents))]
    return unknown.symbol in symbols_in(*(t.coefficient for form in forms for t in form.terms))


def restricted(solved: JointSolution, fast: bool) -> JointSolution:
    """The REML solution, from the MLE's."""
    fixed = {unknown.symbol for unknown in fixed_effects(solved.model)}
    parts = [_block(solution, fixed, fast) for solution in solved.solutions]
    sizes = [int(part.is_fixed.sum()) for _, part in parts]
    slopes = [
        along_a_diagonal([slope if j == k else np.zeros((n, n)) for j, n in enumerate(sizes)])
        for k, (_, part) in enumerate(parts)
        for slope in part.slopes
    ]
    whole = Restricted(
        fixed_part(solved.model) + sum(part.log_likelihood for _, part in parts),
        np.concatenate([np.zeros(0, dtype=bool), *(part.is_fixed for _, part in parts)]),
        np.array(slopes),
    )
    return replace(solved, solutions=[solution for solution, _ in parts], restricted=whole)


def _block(solution: Solution, fixed: set[Expression], fast: bool) -> tuple[Solution, Restricted]:
    plan, objective, mle = solution.problem.plan, solution.problem.objective, solution.diagnosis
    coordinates = plan.coordinates
    if mle.has_failed or mle.is_unbounded or solution.steps:
        names = listed(unknown.name for unknown in plan.model.parameters)
        message = f"REML starts from a regular MLE, and {names} have none."
        raise GenstoryError(message, fix="Leave reml out, and read the MLE's notices.")
    is_fixed = coordinates.joined([constant(u.symbol in fixed) for u in coordinates.unknowns]) > 0
    basis = _whitened(solution, mle.point, _identified(solution, is_fixed))
    spreads = solve_block(
        _integrated(solution, fixed, basis), "mle", _starts(solution, fixed), fast, False
    ).diagnosis
    point = mle.point.copy()
    point[~is_fixed] = spreads.point
    basis = _whitened(solution, point, basis) if not spreads.has_failed else basis
    point += basis @ (objective.value_and_gradient(point)[1] @ basis)  # exact: it is quadratic
    diagnosis = _joined(mle, spreads, is_fixed, point, basis)
    slopes = [
        (objective.curvature(point + step, basis) - objective.curvature(point - step, basis))
        / (2 * _STEP)
        for step in _STEP * diagnosis.covariance_factor[:, basis.shape[1] :].T
    ]
    columns = np.arange(diagnosis.covariance_factor.shape[1]) < basis.shape[1]
    # What integrating over the fixed effects adds to the likelihood at their best values.
    volume = np.linalg.slogdet(basis.T @ basis)[1] + basis.shape[1] * np.log(2 * np.pi)
    part = Restricted(objective.value(point) + volume / 2, columns, np.array(slopes))
    return replace(solution, diagnosis=diagnosis), part


def _identified(solution: Solution, is_fixed: Array) -> Array:
    """Columns that span the fixed effects which the data can tell apart."""
    factor = solution.diagnosis.covariance_factor * is_fixed[:, None]
    units = np.linalg.norm(factor, axis=1, keepdims=True)
    left, sizes, _ = np.linalg.svd(factor / np.where(units > 0, units, 1), full_matrices=False)
    return np.asarray(units * left[:, sizes > _RANK * sizes.max(initial=0.0)])


def _whitened(solution: Solution, point: Array, basis: Array) -> Array:
    """The same span, with unit curvature at the point."""
    root = np.linalg.cholesky(solution.problem.objective.curvature(point, basis))
    return np.asarray(np.linalg.solve(root, basis.T).T)


def _integrated(solution: Solution, fixed: set[Expression], basis: Array) -> BoundModel:
    """The block, with its fixed effects as their MLE plus a flat latent along the basis."""
    model, coordinates = solution.problem.plan.model, solution.problem.plan.coordinates
    axis = Axis(LABEL, " fixed effect", basis.shape[1])
    effect = Unknown("the fixed effects", symbol(" fixed", (axis,)), (axis,), is_latent=True)
    centre, columns = coordinates.at(solution.diagnosis.point), coordinates.at(basis.T, (axis,))
    moved = {x: centre[x] + op.contract(columns[x], effect.symbol, (axis,)) for x in centre}
    change = {
        x: op.substitute(coordinates.values[x], moved if axis.size else centre)
        for x in fixed & set(coordinates.values)
    }
    unknowns = [unknown for unknown in model.unknowns if unknown.symbol not in fixed]
    return replace(model, unknowns=(*unknowns, *[effect] * bool(axis.size))).substituted(change)


def _starts(solution: Solution, fixed: set[Expression]) -> dict[Expression, Expression]:
    if not solution.diagnosis.is_interior:
        return {}
    values = values_at(solution.problem.plan.coordinates, solution.diagnosis.point)
    spreads = {u.symbol for u in solution.problem.plan.model.parameters} - fixed
    return {source: values[source] for source in spreads}


def _joined(
    mle: Diagnosis, spreads: Diagnosis, is_fixed: Array, point: Array, basis: Array
) -> Diagnosis:
    """The spreads' diagnosis, on the coordinates of the whole block."""
    places = np.flatnonzero(~is_fixed)

    def placed(part: Array, rest: Array | None = None) -> Array:
        whole = np.zeros((point.size, *part.shape[1:]), part.dtype) if rest is None else rest.copy()
        whole[places] = part
        return whole

    ridges = mle.flat_directions[:, ~mle.flat_directions[places].any(axis=0)]
    return replace(
        spreads,
        point=point,
        root=np.hstack([basis, placed(spreads.covariance_factor)]),
        flat=np.hstack([ridges, placed(spreads.flat_directions)]),
        unidentified=placed(spreads.unidentified, mle.unidentified),
        is_held=placed(spreads.is_held),
        errorless=placed(spreads.errorless),
        active={int(places[k]): side for k, side in spreads.active.items()},
        divergent_path=tuple(placed(stage, point) for stage in spreads.divergent_path),
        rival=None,
    )
