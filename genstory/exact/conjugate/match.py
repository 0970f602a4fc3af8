"""From one block of a filled model to its closed form, or to the reason that it has none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis
from genstory.algebra.expression import Expression, constant, lift, symbols_in
from genstory.errors import listed
from genstory.exact.conjugate.matrices import fit_matrices
from genstory.exact.conjugate.natural_parameters import NaturalParameters, likelihood_of
from genstory.exact.conjugate.normals import fit_normals
from genstory.exact.conjugate.pairs import LIKELIHOODS
from genstory.exact.conjugate.scalars import OneUnknown
from genstory.exact.forms.conditionals import ConditionalPosterior, Solution
from genstory.exact.forms.layout import Layout, NoClosedForm, Values, everywhere, row_slices
from genstory.library.families.continuous import FLAT, HALF_FLAT, LOG_NORMAL, UNIFORM
from genstory.library.families.registry import find_family
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.model.density import total_density

_FLAT = (FLAT, HALF_FLAT, UNIFORM)  # as priors with known arguments, they only set the support
_PROBES = (0.0, 0.7)  # the steps of the two points at which a match is tested
_AGREEMENT = 1e-4  # of log densities
_SUM_ROUNDING = 1e-10  # the share of a log density that a sum over many rows may lose
_TERM_ROUNDING = 1e-13  # the share of one large term that is lost when it cancels


class Improper(NoClosedForm):
    """There is no posterior at all."""


def parts_of(block: BoundModel) -> tuple[ConditionalPosterior, ...]:
    """The family of prior × likelihood, as if no support were cut."""
    for unknown in block.unknowns:
        _refuse_unknown(unknown)
    for variable in block.variables:
        _refuse_variable(variable)
    variables = [variable for variable in block.variables if not _is_flat(variable)]
    matrices = [u for u in block.unknowns if u.support.kind == "covariance"]
    others = [u for u in block.unknowns if u not in matrices]
    with np.errstate(all="ignore"):
        if not matrices:
            return _scalar_parts(block, variables)
        if len(matrices) > 1 or len(others) > 1 or any(u.pins is not None for u in others):
            names = listed(unknown.name for unknown in block.unknowns)
            raise NoClosedForm(f"{names} are more than one matrix and its means")
        return tuple(fit_matrices(variables, matrices[0], others[0] if others else None))


def _scalar_parts(
    block: BoundModel, variables: Sequence[RandomVariable]
) -> tuple[ConditionalPosterior, ...]:
    normals = [variable for variable in variables if _is_normal(variable)]
    rest = [variable for variable in variables if variable not in normals]
    located = block.unknowns_in(
        [x for d in normals for x in (d.value, d.distribution.arguments["mu"])]
    )
    natural = NaturalParameters(Layout(tuple(u for u in block.unknowns if u not in located)))
    for variable in variables:
        _refuse_second_use(block, variable, located)
    for variable in reversed(rest):  # the data first, whose reason says more
        natural.add(variable)
    for unknown in block.unknowns:
        if unknown.pins is not None and unknown not in located:
            raise NoClosedForm(f"{unknown.name} has pinned elements")
        if unknown.support.kind != "real" and unknown in located:
            raise NoClosedForm(f"{unknown.name} is a {unknown.support.kind} and in a Normal's mean")
    coefficients = fit_normals(normals, Layout(located), natural) if normals else None
    words = [_words(block, variable) for variable in variables if variable.is_observed]
    parts: list[ConditionalPosterior] = [
        natural.part(unknown, words) for unknown in natural.layout.unknowns
    ]
    return (*parts, *([coefficients.given(parts)] if coefficients and located else []))


def _words(block: BoundModel, variable: RandomVariable) -> tuple[str, str]:
    """What the update rule calls the two sums: a coin has heads and tails."""
    labels = next((x.labels for x in block.data_inputs if x.symbol is variable.symbol), None)
    if not variable.distribution.family.is_binary or labels is None:
        return LIKELIHOODS[variable.distribution.family].words
    is_coin = str(labels[1]).casefold() in ("h", "head", "heads")
    return ("heads", "tails") if is_coin else (f"× {labels[1]}", f"× {labels[0]}")


def _is_flat(variable: RandomVariable) -> bool:
    known = not symbols_in(*variable.inputs())
    return not variable.is_observed and variable.distribution.family in _FLAT and known


def _is_normal(variable: RandomVariable) -> bool:
    likelihood = LIKELIHOODS.get(variable.distribution.family)
    is_prior = variable.distribution.family is LOG_NORMAL and not variable.is_observed
    return likelihood is not None and likelihood.factors is None and not is_prior


def _refuse_unknown(unknown: Unknown) -> None:
    support = unknown.support
    kinds = {"integer": "discrete", "ordered": "ordered", "correlation": "a correlation matrix"}
    if support.kind in kinds:
        raise NoClosedForm(f"{unknown.name} is {kinds[support.kind]}")
    if not (support.lower.is_constant and support.upper.is_constant):
        raise NoClosedForm(f"{unknown.name} is bounded by another unknown")


def _refuse_variable(variable: RandomVariable) -> None:
    family = variable.distribution.family
    if find_family(family.name) is not family:
        raise NoClosedForm(f"{variable.name} is drawn from a family of your own")
    if variable.truncation and (variable.is_observed or symbols_in(*variable.inputs())):
        raise NoClosedForm(f"{variable.name} is truncated")
    if not variable.is_observed:
        return
    likelihood, cut = likelihood_of(variable), variable.censoring
    if cut and not (likelihood.survives and everywhere(op.equal(cut.left, 0))):
        raise NoClosedForm(f"{variable.name} is censored")
    if not variable.value.is_constant:
        raise NoClosedForm(f"what is drawn for {variable.name} has an unknown in it")
    if is_partly_missing(variable):
        raise NoClosedForm(f"some vectors of {variable.name} are partly missing")


def is_partly_missing(variable: RandomVariable) -> bool:
    return not everywhere(
        op.equal(variable.missing, op.largest(variable.missing, variable.distribution.event_axes))
    )


def _refuse_second_use(
    block: BoundModel, variable: RandomVariable, located: Sequence[Unknown]
) -> None:
    """What is in a Normal's mean may be nowhere else."""
    family, arguments = variable.distribution.family.name, variable.distribution.arguments
    used = [x for name, x in arguments.items() if name != "mu"] if _is_normal(variable) else None
    for unknown in block.unknowns_in(used or [variable.value, *variable.inputs()]):
        if unknown not in located:
            continue
        if used:
            raise NoClosedForm(
                f"{unknown.name} is in a mean and also in the spread of {variable.name}"
            )
        if variable.symbol is unknown.symbol:
            raise NoClosedForm(f"the {family} prior of {unknown.name} is not conjugate to a mean")
        raise NoClosedForm(
            f"{unknown.name} is in the {family} of {variable.name}, "
            "to which a Normal is not conjugate"
        )


def modes_of(block: BoundModel, parts: Sequence[ConditionalPosterior]) -> Values:
    """The joint mode of the parameters, where the supports leave it in place."""
    if any(isinstance(part, OneUnknown) and part.unknown.is_latent for part in parts):
        return {}
    with np.errstate(all="ignore"):
        modes = {x: value for part in parts for x, value in part.mode().items()}
    for unknown in block.unknowns:
        value, support = modes[unknown.symbol], unknown.support
        if unknown.is_latent and not (
            support.lower.equals(-np.inf) and support.upper.equals(np.inf)
        ):
            return {}
        if np.any(((value < support.lower) + (value > support.upper)).detail):
            if len(parts) > 1 or not isinstance(parts[0], OneUnknown) or unknown.event_axes:
                return {}
            # Each element has its own density, with one peak.
            modes[unknown.symbol] = op.minimum(op.maximum(value, support.lower), support.upper)
    return {unknown.symbol: modes[unknown.symbol] for unknown in block.parameters}


def solution_of(block: BoundModel, parts: Sequence[ConditionalPosterior]) -> Solution:
    """The posterior, if the family holds on the story's own support and can be normalised."""
    names = listed(unknown.name for unknown in block.unknowns)
    if any(_is_cut(block, part) for part in parts):
        raise NoClosedForm(f"the range of {names} is cut short, which truncates the posterior")
    if not all(part.is_proper() for part in parts):
        raise Improper(f"the data do not settle {names}, and so the posterior is improper")
    solution = Solution(tuple(parts))
    with np.errstate(all="ignore"):
        return replace(solution, log_integral=_log_integral(block, solution))


def _is_cut(block: BoundModel, part: ConditionalPosterior) -> bool:
    lower, upper = map(lift, part.bounds())
    with np.errstate(all="ignore"):
        supports = [u.support for u in block.unknowns if u.symbol in part.mode()]
    return not all(everywhere((s.lower <= lower) * (s.upper >= upper)) for s in supports)


def log_joint(
    block: BoundModel, variables: Sequence[RandomVariable], points: Values, axis: Axis
) -> Array:
    """The story's log density of the variables, at points along the axis."""
    total = np.zeros(axis.size)
    for variable in variables:
        for rows in row_slices(variable):
            total += op.substitute(total_density(rows, block.ranges), points).array((axis,))
    return total


def _log_integral(block: BoundModel, solution: Solution) -> float:
    """Prior × likelihood ÷ posterior, which is the same at every point if the match is true.

    This is the candidate's formula (Besag 1989). It is NaN where rounding leaves it in doubt.
    """
    axis, points = Axis(BATCH, "probe", len(_PROBES)), [solution.probe(step) for step in _PROBES]
    stacked: dict[Expression, Expression] = {
        x: constant([point[x].array(x.axes) for point in points], (axis, *x.axes))
        for x in points[0]
    }
    joint = log_joint(block, block.variables, stacked, axis)
    ratios = joint - [solution.log_density(point) for point in points]
    excess = np.ptp(ratios) - _SUM_ROUNDING * abs(joint[0])
    if not excess <= _AGREEMENT + _rounding(*points):
        raise NoClosedForm(
            "the conjugate formula does not reproduce the story's density in floating point"
        )
    return float(ratios[0]) if excess <= _AGREEMENT else np.nan


def _rounding(first: Values, second: Values) -> float:
    """How much of a log density floats may lose, up to 1.

    Where a posterior's relative width is w, terms as large as 1/w² cancel in its logarithm.
    """
    widths = (np.nanmax(np.abs(second[x].detail / first[x].detail - 1), initial=0) for x in first)
    narrowest = min((width for width in widths if width > 0), default=1.0)
    return float(min(_TERM_ROUNDING / narrowest**2, 1.0))
