"""The MLE and the MAP of a whole model, block by block."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, shape_of, size_of, without
from genstory.algebra.expression import ZERO, Expression, constant, symbols_in
from genstory.errors import GenstoryError, Notice, listed
from genstory.inference.point.explanations import status_notices
from genstory.inference.point.likelihood import fixed_part
from genstory.inference.point.profile import profiler
from genstory.inference.point.regularisation import regularisation
from genstory.inference.point.size import TOO_LARGE, TooLarge
from genstory.inference.point.solution import (
    Kind,
    Solution,
    labelled_like,
    relevant_blocks,
    solve_block,
)
from genstory.inference.point.statuses import Elements, JointSolution
from genstory.model.bound import BoundModel, Quantity, Unknown
from genstory.model.labelling import element_names, labelled, read_values
from genstory.model.solving import SolverWatch
from genstory.names import Deferred, Named
from genstory.numerics.memory import fits, square_needs
from genstory.numerics.quadratic.roots import WRITTEN_COPIES
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.modes import Intractable, Unanchored, Values
from genstory.results import OUT_OF_TIME, STATUSES, Oversized, PointEstimate, Profile


def estimate(
    bound: BoundModel,
    kind: Kind,
    start: Mapping[str, Any] | None = None,
    fast: bool = True,
    *,
    through_pymc: bool = True,
    errors: bool = True,
    evaluated: bool = False,
    like: Values | None = None,
) -> PointEstimate:
    """Loops over many data sets may skip `pm.find_MAP` and the standard errors. A fit has its
    MAP `evaluated`, for the check against PyMC, and numbers components as the draws `like` do."""
    given = read_values(bound, start or {}, "start")
    solved = solve_blocks(bound, kind, given, fast, through_pymc, required=False)
    if like:
        solved = replace(solved, solutions=[labelled_like(x, like) for x in solved.solutions])
    record = described(solved, kind, profiler(bound, kind, fast, given), errors)
    points = (x for solution in solved.solutions if evaluated for x in solution.evaluated())
    return replace(record, _evaluations=tuple(points))


def unfinished(bound: BoundModel, kind: Kind, fast: bool, seconds: float) -> PointEstimate:
    """An estimate with no values, for a search that was stopped after so long."""
    model = with_missing_latents(bound)
    unknowns = [unknown for block in relevant_blocks(model, kind) for unknown in block.unknowns]
    message = (
        f"There is no {kind.upper()}: the search was stopped after its budget of {seconds:.3g} s. "
        "Allow more with search_seconds=, or pass start= near the answer, or call story.mle or "
        "story.map, which have no limit."
    )
    notice = Notice(OUT_OF_TIME, message, tuple(u.name for u in unknowns if not u.is_latent))
    solved = JointSolution(model.filled, [], frozenset(u.symbol for u in unknowns), (notice,))
    return described(solved, kind, profiler(bound, kind, fast))


def solve_blocks(
    bound: BoundModel,
    kind: Kind,
    given: Values,
    fast: bool,
    through_pymc: bool = False,
    required: bool = True,
) -> JointSolution:
    """What is too large for memory is an error if `required`, and else a notice."""
    model, watch = with_missing_latents(bound), SolverWatch(bound)
    solutions, unsolved, notices = list[Solution](), set[Expression](), list[Notice]()
    for block in relevant_blocks(model, kind):
        values = {u.symbol: given[u.symbol] for u in block.parameters if u.symbol in given}
        try:
            solutions.append(solve_block(block, kind, values, fast, through_pymc and kind == "map"))
        except Intractable as reason:
            names = tuple(unknown.name for unknown in block.parameters)
            unsolved |= {unknown.symbol for unknown in block.unknowns}
            if required and isinstance(reason, TooLarge):
                message = f"There is no {kind.upper()}: {reason}."
                raise GenstoryError(message, fix=reason.fix) from None
            notices.append(_unsolved(kind, names, reason))
    if any(s.diagnosis.has_failed or s.diagnosis.divergent_path for s in solutions):
        notices += watch.notices("The search could not go there.")
    methods = tuple(watch.methods())
    return JointSolution(model.filled, solutions, frozenset(unsolved), (*notices,), methods=methods)


def _unsolved(kind: Kind, names: tuple[str, ...], reason: Intractable) -> Notice:
    message = f"There is no {kind.upper()} of {listed(names)}: {str(reason).rstrip('.')}."
    if isinstance(reason, TooLarge):
        return Notice(TOO_LARGE, f"{message} {reason.fix}", names)
    advice = "" if isinstance(reason, Unanchored) else " Use the posterior."
    return Notice("intractable", message + advice, names)


def described(
    solved: JointSolution, kind: Kind, profile: Profile | None, errors: bool = True
) -> PointEstimate:
    """The solution in the story's own names."""
    filled, solutions, unsolved = solved.model, list(solved.solutions), solved.unsolved
    notices = list(solved.notices)
    latents, owners = {u.symbol for u in filled.latents}, {u.name: u for u in filled.unknowns}
    reported = filled.reported
    shown = [q for q in reported if not latents & set(symbols_in(q.value))]
    elements = {q: solved.elements(q, owners.get(q.name), errors) for q in shown}
    parameters = {
        q: e
        for q, e in elements.items()
        if q.name in owners or any(u.is_hidden for u in filled.unknowns_in([q.value]))
    }
    searched = {q: e for q, e in parameters.items() if not unsolved & set(symbols_in(q.value))}
    notices += status_notices(filled, kind, searched, solutions)
    for solution in (s for s in solutions if not s.diagnosis.has_failed):
        notices += solution.problem.plan.cautions(solution.diagnosis.point)
    if kind == "map" and errors:
        notices += _regularisation(
            filled, {owners[q.name]: elements[q] for q in elements if q.name in owners}
        )

    is_too_large = any(notice.kind in (TOO_LARGE, OUT_OF_TIME) for notice in notices)

    def named(part: Callable[[Elements], Array]) -> Named[Any]:
        return Named((q.name, _shaped(filled, q, part(each))) for q, each in elements.items())

    def errors_of(quantity: Quantity) -> Any:
        return _shaped(filled, quantity, elements[quantity].errors)

    def when_asked(make: Callable[[], Any]) -> Any:
        return Deferred(make) if solved.is_wide else make()

    covariance: Any = None
    size = sum(len(each.values) for each in parameters.values())
    if errors and not (is_too_large or fits(size, WRITTEN_COPIES)):
        covariance = Oversized(f"the covariance needs {square_needs(size, WRITTEN_COPIES)}.")
    elif errors:
        covariance = when_asked(partial(_covariance, filled, {} if is_too_large else parameters))

    return PointEstimate(
        kind,
        named(lambda each: each.values),
        Named((q.name, when_asked(partial(errors_of, q))) for q in elements),
        named(lambda each: np.array(STATUSES)[each.statuses]),
        np.nan if unsolved else fixed_part(filled) + sum(map(_log_likelihood, solutions)),
        sum(map(_parameter_count, solutions)),
        observation_count(filled),
        covariance,
        Named(_latent_modes(solved, [q for q in reported if q not in elements])),
        (*dict.fromkeys(method for s in solutions for method in s.methods), *solved.methods),
        (*filled.notices, *notices),
        profile,
        df=Named() if solved.restricted is None else named(solved.degrees_of_freedom),
    )


def _regularisation(model: BoundModel, elements: Mapping[Unknown, Elements]) -> Iterator[Notice]:
    values = {
        u.symbol: constant(each.values.reshape(shape_of(u.axes)), u.axes)
        for u, each in elements.items()
    }
    by_symbol = {u.symbol: each for u, each in elements.items()}
    return regularisation(model, values, lambda x: by_symbol[x].errors)


def _shaped(model: BoundModel, quantity: Quantity, flat: Array) -> Any:
    if not quantity.axes:
        return flat.item()
    array = flat.reshape(shape_of(quantity.axes)).copy()
    array.flags.writeable = False
    return labelled(model, array, quantity.axes, quantity.name)


def _log_likelihood(solution: Solution) -> float:
    diagnosis, problem = solution.diagnosis, solution.problem
    if diagnosis.has_failed:
        return np.nan
    if problem.term.equals(0):
        return np.inf if diagnosis.is_unbounded else diagnosis.value
    return problem.plan.objective(ZERO).value(diagnosis.point)


def _parameter_count(solution: Solution) -> int:
    """The free numbers in the likelihood, less the unidentified and the lasso's zeros."""
    diagnosis, model = solution.diagnosis, solution.problem.plan.model
    coordinates = solution.problem.plan.coordinates
    variables = (
        d for d in model.variables if d.is_observed or d.symbol in {u.symbol for u in model.latents}
    )
    used = model.unknowns_in([x for variable in variables for x in variable.inputs()])
    sizes = (
        size_of(free.axes)
        for u, free in zip(coordinates.unknowns, coordinates.symbols, strict=True)
        if u in used
    )
    unidentified = diagnosis.flat.shape[1] if diagnosis.ridges is None else diagnosis.ridges
    if diagnosis.divergent_path and diagnosis.ridges is None:
        unidentified = solution.problem.basis.null.shape[1]
    zeros = int(np.sum(diagnosis.is_held & (diagnosis.point == 0)))
    return int(sum(sizes) + sum(size_of(x.axes) for x in solution.steps) - unidentified - zeros)


def observation_count(model: BoundModel) -> float:
    """The number of rows that count, over all samples."""
    if model.partitions:
        return model.partitions.source.observation_count
    by_sample: dict[object, float] = {}
    for variable in model.observed:
        rows = tuple(axis for axis in variable.axes if axis.kind == ROW) or variable.axes
        count = float(
            op.total(op.largest(variable.counted, without(variable.axes, rows)), rows).detail
        )
        by_sample[rows or variable] = max(by_sample.get(rows or variable, 0.0), count)
    return sum(by_sample.values())


def _covariance(model: BoundModel, elements: Mapping[Quantity, Elements]) -> Any:
    import pandas as pd

    names = [
        name for quantity in elements for name in element_names(model, quantity.name, quantity.axes)
    ]
    width = max((each.covariance_factor.shape[1] for each in elements.values()), default=1)
    factor = np.vstack(
        [
            np.zeros((0, width)),
            *(
                np.broadcast_to(e.covariance_factor, (len(e.covariance_factor), width))
                for e in elements.values()
            ),
        ]
    )
    return pd.DataFrame(factor @ factor.T, index=names, columns=names)


def conditional_modes(solved: JointSolution) -> dict[Expression, Expression]:
    """Each unknown's value at the maximum, and each latent's mode given those."""
    modes: dict[Expression, Expression] = {}
    for solution in solved.solutions:
        modes |= {} if solution.diagnosis.has_failed else solution.values
    return modes


def _latent_modes(solved: JointSolution, quantities: list[Quantity]) -> Iterator[tuple[str, Any]]:
    modes = conditional_modes(solved) if quantities else {}
    for quantity in quantities:
        value = op.substitute(quantity.value, modes)
        flat = (
            value.array(quantity.axes).ravel()
            if value.is_constant
            else np.full(size_of(quantity.axes), np.nan)
        )
        yield quantity.name, _shaped(solved.model, quantity, flat)
