"""The densities that were maximised and sampled, against the PyMC model's."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

from genstory.algebra.axes import size_of
from genstory.errors import counted, listed
from genstory.model.bound import BoundModel
from genstory.results import Check, Evaluation

_ABSOLUTE, _RELATIVE = 1e-4, 1e-9  # nats, and of the log density: its rounding, with room to spare
_ELEMENTS = 500_000  # rows × draws: a larger data set is checked at fewer draws
_PLACES = {"map": "the MAP", "start": "the starting values", "draw": "a draw"}


def check_pymc(model: BoundModel, evaluations: Sequence[Evaluation]) -> Iterator[Check]:
    from genstory.backend.pymc.evaluation import log_densities

    chosen = _affordable(model, evaluations)
    if not chosen:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            theirs = list(log_densities(model, chosen))
    except Exception as error:  # the fit is still worth having
        message = f"PyMC could not work out the model's log density ({type(error).__name__}: "
        yield Check("pymc", False, f"{message}{str(error).partition(chr(10))[0]}).")
        return
    for ours, (value, rounding) in zip(chosen, theirs, strict=True):
        allowed = _ABSOLUTE + _RELATIVE * abs(ours.log_density) + rounding
        if not abs(ours.log_density - value) <= allowed:
            names = tuple(u.name for u in model.unknowns if u.symbol.detail in ours.values)
            message = (
                f"At {_PLACES[ours.place]} of {listed(names, 4)} the log density that was used is "
                f"{ours.log_density:.10g}, and the PyMC model's is {value:.10g}. Compare with "
                "fast=False before relying on these answers."
            )
            yield Check("pymc", False, message, names)
            return
    counts = Counter((each.place, each.lines) for each in chosen)
    draws = max((count for (place, _), count in counts.items() if place == "draw"), default=0)
    places = [_PLACES[place] for place in ("map", "start") if place in dict(counts.keys())]
    where = listed([*places, *([counted(draws, "draw")] if draws else [])])
    yield Check("pymc", True, f"The log density is the PyMC model's, at {where}.")


def _affordable(model: BoundModel, evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    size = sum(size_of(variable.symbol.axes) for variable in model.variables)
    seen, chosen = Counter[tuple[str, frozenset[str]]](), []
    for each in evaluations:
        seen[each.place, each.lines] += 1
        if seen[each.place, each.lines] <= max(_ELEMENTS // max(size, 1), 1):
            chosen.append(each)
    return chosen
