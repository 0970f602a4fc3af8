"""For each status other than `ok`: what happened, and what to do."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from genstory.algebra.expression import symbols_in
from genstory.errors import Notice, counted, listed
from genstory.inference import statuses as status
from genstory.inference.solution import Kind, Solution
from genstory.inference.statuses import Elements
from genstory.model.bound import BoundModel, Quantity
from genstory.results import STATUSES

_MESSAGES = {
    status.BOUNDARY: "The {answer} of {names} is on an edge, at a kink or on a discrete value"
    "{shown}, so it has no standard error. Use its profile interval or the posterior.",
    status.NOT_UNIQUE: "There is no one {answer} of {names}: many values fit equally well, so the "
    "data cannot tell them apart. Drop or pin one of them, or give them a prior.",
    status.DIVERGES: "There is no finite {answer} of {names}: the fit keeps improving towards "
    "infinity{cause}. A prior gives a finite MAP and a proper posterior.",
    status.UNDEFINED: "There is no {answer} of {names}: it is not in {objective}.",
    status.FAILED: "The search for the {answer} of {names} ended at no maximum. Pass start= with "
    "plausible values, add priors, or check that the story can produce these data.",
}
_UNBOUNDED = (
    "The {answer} of {names} is on an edge{shown} where the density grows without bound, so it has "
    "no standard error. Use the posterior, or a prior that keeps away from that edge."
)
_SEVERAL_PEAKS = (
    "The {} of {} is the highest of several peaks that were found. If you expect another, pass "
    "start= near it."
)


def element_names(model: BoundModel, quantity: Quantity) -> list[str]:
    labels = product(*(model.coordinate(axis) for axis in quantity.axes))
    return [f"{quantity.name}[{', '.join(map(str, at))}]" if at else quantity.name for at in labels]


def status_notices(
    model: BoundModel, kind: Kind, found: Mapping[Quantity, Elements], solutions: Sequence[Solution]
) -> Iterator[Notice]:
    """Takes the parameters, whose statuses explain those of the definitions."""
    rows = sum(solution.verdict.separated_rows for solution in solutions)
    unbounded = {
        u.symbol for s in solutions if s.verdict.is_unbounded for u in s.problem.plan.model.unknowns
    }
    cause = f", because the predictors separate the outcomes (of {counted(rows, 'case')}) perfectly"
    for code, message in _MESSAGES.items():
        hit = {q: own.statuses == code for q, own in found.items() if np.any(own.statuses == code)}
        if not hit:
            continue
        names = [
            n
            for q, mask in hit.items()
            for n in ([q.name] if mask.all() else np.array(element_names(model, q))[mask])
        ]
        values = np.concatenate([found[quantity].values[mask] for quantity, mask in hit.items()])
        without_bound = code == status.BOUNDARY and unbounded & set(
            symbols_in(*(q.value for q in hit))
        )
        text = (_UNBOUNDED if without_bound else message).format(
            answer=kind.upper(),
            names=listed(names),
            shown=f" ({values[0]:.6g})" if np.all(values == values[0]) else "",
            cause=cause if rows else "",
            objective="the likelihood" if kind == "mle" else "the likelihood or any prior",
        )
        yield Notice(STATUSES[code], text, tuple(q.name for q in hit))
    yield from (s.unbounded_elsewhere for s in solutions if s.unbounded_elsewhere)
    for plan in (s.problem.plan for s in solutions if s.verdict.has_lower_peaks):
        if plan.starts is None:  # a mixture's own notice says as much
            own = tuple(unknown.name for unknown in plan.model.parameters)
            yield Notice("several_peaks", _SEVERAL_PEAKS.format(kind.upper(), listed(own)), own)
