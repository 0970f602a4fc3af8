"""For each status other than `ok`: what happened, and what to do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from genstory.algebra.axes import Array
from genstory.algebra.expression import symbols_in
from genstory.errors import Notice, counted, listed
from genstory.inference.point import statuses as status
from genstory.inference.point.solution import Kind, Solution
from genstory.inference.point.statuses import Elements
from genstory.inference.structured.problem import FACTOR_COPIES
from genstory.model.bound import BoundModel, Quantity
from genstory.model.labelling import element_names
from genstory.numerics.memory import square_needs
from genstory.numerics.quadratic.roots import OversizedRoot
from genstory.results import STATUSES, PointEstimate

_MESSAGES = {
    status.BOUNDARY: "The {answer} of {names} is on an edge, at a kink or on a discrete value"
    "{shown}, so it has no standard error. Use its profile interval or the posterior.",
    status.NOT_UNIQUE: "There is no one {answer} of {names}: many values fit equally well, so the "
    "data cannot tell them apart. Drop or pin one of them, or use the posterior with a prior.",
    status.DIVERGES: "There is no finite {answer} of {names}: the fit keeps improving towards "
    "infinity{cause}. A prior gives a finite MAP and a proper posterior.",
    status.UNDEFINED: "There is no {answer} of {names}: it is not in {objective}.",
    status.FAILED: "The search for the {answer} of {names} ended at no maximum. Pass start= with "
    "plausible values, add priors, or check that the story can produce these data.",
}
_UNBOUNDED = {
    status.BOUNDARY: "The {answer} of {names} is on an edge{shown} where the density grows without "
    "bound, so it has no standard error. Use the posterior, or a prior that keeps away from that "
    "edge.",
    status.FAILED: "There is no {answer} of {names}: the density grows without bound as a prior's "
    "spread shrinks to zero. Use the posterior, or end that prior's line with latent.",
}
_FLAT_TOP = (
    "The peak is flat along {names}, so the {answer} has no standard error there and few exact "
    "digits. Use its profile interval or the posterior."
)
_EQUAL_HEIGHT = 1e-3  # nats; peaks that are closer fit equally well
_LOWER_PEAK = (
    "The {answer} of {names} is the highest of several peaks that were found; the next is lower by "
    "{drop:.2g} on the log scale. If you expect another, pass start= near it."
)
_EQUAL_PEAK = (
    "The {answer} of {names} is one of several that fit equally well, as when two terms can swap. "
    "Choose among them with a constraint, a prior or start=."
)


def status_notices(
    model: BoundModel,
    kind: Kind,
    elements: Mapping[Quantity, Elements],
    solutions: Sequence[Solution],
) -> Iterator[Notice]:
    """Takes the parameters, whose statuses explain those of the definitions."""
    rows = sum(solution.diagnosis.separated_rows for solution in solutions)
    unbounded = {
        u.symbol
        for s in solutions
        if s.diagnosis.is_unbounded and (kind == "map" or not s.diagnosis.has_failed)
        for u in s.problem.plan.model.unknowns
    }
    cause = f", because the predictors separate the outcomes (of {counted(rows, 'case')}) perfectly"
    for code, message in _MESSAGES.items():
        hit = {
            q: each.statuses == code
            for q, each in elements.items()
            if np.any(each.statuses == code)
        }
        if not hit:
            continue
        names = [
            n
            for q, mask in hit.items()
            for n in (
                [q.name] if mask.all() else np.array(element_names(model, q.name, q.axes))[mask]
            )
        ]
        values = np.concatenate([elements[quantity].values[mask] for quantity, mask in hit.items()])
        without_bound = unbounded & set(symbols_in(*(q.value for q in hit)))
        text = (_UNBOUNDED.get(code, message) if without_bound else message).format(
            answer=kind.upper(),
            names=listed(names),
            shown=f" ({values[0]:.6g})" if np.all(values == values[0]) else "",
            cause=cause if rows else "",
            objective="the likelihood" if kind == "mle" else "the likelihood or any prior",
        )
        yield Notice(STATUSES[code], text, tuple(q.name for q in hit))
    if rows and not any(np.any(each.statuses == status.DIVERGES) for each in elements.values()):
        # With more predictors than rows, no one coefficient need diverge, though some must.
        unidentified = tuple(
            q.name for q, each in elements.items() if np.any(each.statuses == status.NOT_UNIQUE)
        )
        text = _MESSAGES[status.DIVERGES].format(
            answer=kind.upper(), names=listed(unidentified), cause=cause
        )
        yield Notice("diverges", text, unidentified)
    for solution in solutions:
        yield from _about_the_peak(kind, solution)


def _about_the_peak(kind: Kind, solution: Solution) -> Iterator[Notice]:
    plan, diagnosis = solution.problem.plan, solution.diagnosis

    def owners(marked: Array) -> tuple[str, ...]:
        pairs = zip(plan.coordinates.unknowns, plan.coordinates.slices, strict=True)
        return tuple(unknown.name for unknown, part in pairs if marked[part].any())

    if solution.unbounded_elsewhere:
        yield solution.unbounded_elsewhere
    if diagnosis.has_failed or diagnosis.is_unbounded:
        return
    if isinstance(diagnosis.root, OversizedRoot):
        names, needs = owners(~diagnosis.is_held), square_needs(diagnosis.root.size, FACTOR_COPIES)
        message = (
            f"The {kind.upper()} of {listed(names)} has no standard errors: they need {needs}."
        )
        yield Notice("no_errors", f"{message} Use the posterior, or fewer parameters.", names)
    if names := owners(diagnosis.errorless):
        yield Notice("flat_top", _FLAT_TOP.format(answer=kind.upper(), names=listed(names)), names)
    if diagnosis.rival and plan.starts is None:  # a mixture's own notice says as much
        errors = np.linalg.norm(diagnosis.covariance_factor, axis=1)
        drop = diagnosis.value - diagnosis.rival.value
        names = owners(np.abs(diagnosis.rival.point - diagnosis.point) > 0.05 * errors)
        message = _LOWER_PEAK if drop > _EQUAL_HEIGHT else _EQUAL_PEAK
        text = message.format(answer=kind.upper(), names=listed(names), drop=drop)
        yield Notice("several_peaks", text, names)


def joint_notices(mle: PointEstimate, mode: PointEstimate) -> list[Notice]:
    """The notices of both answers, with one in place of each pair that says the same of each."""
    twins = {
        replace(notice, message=notice.message.replace("MLE", "MAP", 1)): notice
        for notice in mle.notices
    }
    shared = {twins[notice] for notice in mode.notices if notice in twins}

    def of_both(notice: Notice) -> Notice:
        both = "MLE or MAP" if notice.message.startswith("There is no") else "MLE (and MAP)"
        return replace(notice, message=notice.message.replace("MLE", both, 1))

    first = [of_both(notice) if notice in shared else notice for notice in mle.notices]
    return first + [notice for notice in mode.notices if notice not in twins]
