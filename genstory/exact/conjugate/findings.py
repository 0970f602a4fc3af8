"""Every block of a model, solved or refused."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import lgamma

import numpy as np

from genstory.algebra.axes import BATCH, Axis, size_of
from genstory.algebra.expression import ZERO, Expression, symbols_in
from genstory.exact.conjugate.match import (
    Improper,
    is_partly_missing,
    log_joint,
    modes_of,
    parts_of,
    solution_of,
)
from genstory.exact.forms.conditionals import Solution
from genstory.exact.forms.layout import NoClosedForm, Values
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel, RandomVariable


@dataclass(frozen=True, eq=False)
class Finding:
    block: BoundModel
    solution: Solution | None = None
    reason: str = ""
    mle: Values = field(default_factory=dict)
    map: Values = field(default_factory=dict)
    has_plain_density: bool = True  # whether it is proper as far as is known, and needs no sums


def sources(model: BoundModel, *roots: Expression) -> set[Expression]:
    """The symbols in the expressions, and those of the data that they are made from."""
    symbols = set(symbols_in(*roots))
    derived = [x for x in model.data_inputs if x.symbol in symbols and x.formula is not None]
    parts = [
        x
        for data_input in derived
        for x in (data_input.formula, *dict(data_input.groups).values())
        if x is not None
    ]
    return symbols | (sources(model, *parts) if parts else set())


def entangled(model: BoundModel) -> dict[str, str]:
    """The variables that a missing value ties to another, each with the name that is missing."""
    ties: dict[str, str] = {}
    for incomplete in (variable for variable in model.observed if np.any(variable.missing.detail)):
        behind = sources(model, incomplete.symbol)
        users = [
            variable
            for variable in model.variables
            if behind & sources(model, *variable.inputs(), variable.weight)
        ]
        if users or is_partly_missing(incomplete):
            ties |= {variable.name: incomplete.name for variable in (incomplete, *users)}
    return ties


def findings(model: BoundModel) -> Iterator[Finding]:
    ties = entangled(model)
    for block in blocks(replace(model.filled, penalty=ZERO)):
        missing = next(
            (ties[variable.name] for variable in block.variables if variable.name in ties), None
        )
        if model.partitions:
            reason = "the story has no sufficient statistics, and its rows stay in their partitions"
            yield Finding(block, reason=reason, has_plain_density=False)
        elif missing:
            reason = f"the missing values of {missing} must be summed or integrated out"
            yield Finding(block, reason=reason, has_plain_density=False)
        else:
            yield _finding(block)


def _finding(block: BoundModel) -> Finding:
    priors = [block.variable_of(unknown) for unknown in block.parameters]
    likelihood = tuple(variable for variable in block.variables if variable not in priors)
    finding = Finding(block)
    try:
        parts = parts_of(block)
        finding = replace(finding, map=modes_of(block, parts))
        finding = replace(finding, solution=solution_of(block, parts))
    except NoClosedForm as why:
        finding = replace(finding, reason=str(why), has_plain_density=not isinstance(why, Improper))
    if len(likelihood) == len(block.variables):
        return replace(finding, mle=finding.map)
    mle: Values = {}
    for inner in blocks(replace(block, variables=likelihood)):
        with suppress(NoClosedForm):
            mle |= modes_of(inner, parts_of(inner)) if inner.observed else {}
    return replace(finding, mle=mle)


def log_flat_priors(block: BoundModel) -> float | None:
    """What normalises the flat priors, if their supports are bounded."""
    total = 0.0
    for unknown in block.unknowns:
        prior, support = block.variable_of(unknown), unknown.support
        if prior and prior.distribution.family.proper:
            continue
        if support.kind == "simplex":
            total += size_of(unknown.axes[:-1]) * lgamma(unknown.axes[-1].size)
        else:
            total -= float(np.sum(np.log((support.upper - support.lower).array(unknown.axes))))
    return total if np.isfinite(total) else None


def log_evidence(model: BoundModel, results: tuple[Finding, ...]) -> float | None:
    """The log probability of all that is observed, if every block has a closed form for it."""
    total = 0.0
    for finding in results:
        flat = log_flat_priors(finding.block) if finding.solution else None
        if finding.solution is None or flat is None or np.isnan(finding.solution.log_integral):
            return None
        total += finding.solution.log_integral + flat
    if entangled(model) or model.partitions:
        return None
    solved = {variable.name for finding in results for variable in finding.block.variables}
    rest: list[RandomVariable] = [
        variable for variable in model.filled.variables if variable.name not in solved
    ]
    return total + float(log_joint(model.filled, rest, {}, Axis(BATCH, "probe", 1))[0])
