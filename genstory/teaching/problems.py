"""One block of a story as formulas: its likelihood, its prior and its unknowns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import sympy as sp

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array
from genstory.algebra.expression import Expression, constant
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.model.density import total_density
from genstory.model.probing import some_point
from genstory.teaching.factors import Factor, factor_of, whole_unknowns
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import base_of
from genstory.teaching.formulas.evaluation import evaluate, sides
from genstory.teaching.formulas.nodes import Formula, Letter, NotDerivable
from genstory.teaching.kernels import Target
from genstory.teaching.steps import Step, Value
from genstory.teaching.translation import Translator

_AGREEMENT = 1e-7  # relative, between a formula and the density that is fitted


@dataclass(frozen=True, eq=False)
class Problem:
    writer: Translator
    targets: dict[Letter, Target]
    unknowns: dict[Letter, tuple[Unknown, ...]]  # behind each letter
    likelihood: tuple[Formula, ...]  # equal forms of it
    log_likelihood: tuple[Formula, ...]
    log_prior: Formula | None  # but for a constant; None if it cannot be written in these letters
    floors: tuple[dict[Letter, list[Formula]], ...] = ({}, {})  # by the data; by the prior
    has_moving_support: bool = False  # in any way but those floors
    notation: tuple[Step, ...] = ()
    remarks: Mapping[str, str] = field(default_factory=dict)  # on the MLE or the MAP of a vector

    @cached_property
    def generics(self) -> tuple[Formula, ...]:
        return tuple(target.generic for target in self.targets.values())

    def target(self, base: Letter, has_prior: bool) -> Target:
        floors = [x for table in self.floors[: 1 + has_prior] for x in table.get(base, [])]
        floor = sp.Max(*floors, evaluate=False) if len(floors) > 1 else next(iter(floors), None)
        return self.targets[base]._replace(floor=floor)

    def value(self, formula: Formula) -> Value:
        """Laid out by the formula's indexes, and then as the vector or the matrix that it is."""
        x, model = evaluate(formula), self.writer.model
        written = formula.args[1:] if isinstance(formula, nodes.Element) else ()
        free = dict.fromkeys((*written, *sorted(nodes.free_indexes(formula), key=_age)))
        axes = tuple(index.axis for index in free if isinstance(index, nodes.Index))
        labels = (None if axis.kind == ROW else model.labels.get(axis.name) for axis in axes)
        return Value(x.array((*axes, *sides(x))), (*labels, *(None for _ in sides(x))))


def _age(index: nodes.Index) -> int:
    return int(index.dummy_index)


def priors_of(block: BoundModel) -> list[RandomVariable]:
    lines = map(block.variable_of, block.parameters)
    return [line for line in lines if line and line.distribution.family.proper]


def likelihood_of(block: BoundModel) -> list[RandomVariable]:
    """With the lines of latents, as if they had been observed."""
    parameters = {unknown.symbol for unknown in block.parameters}
    return [line for line in block.variables if line.symbol not in parameters]


def target_of(unknown: Unknown, writer: Translator) -> Target:
    generic = writer.unknown(unknown)
    event = base_of(generic).event
    simplex = writer.index(unknown.axes[-1]) if unknown.support.kind == "simplex" else None
    size = writer.index(event[0]).count if event else None
    return Target(generic, writer.model.filled.ranges[unknown.symbol], simplex, size)


def elementwise_problem(block: BoundModel) -> Problem:
    """The block, line by line as it was written."""
    writer = Translator(block, whole_unknowns(block))
    targets = {unknown: target_of(unknown, writer) for unknown in block.unknowns}
    factors = [factor_of(line, writer) for line in likelihood_of(block)]
    problem = Problem(
        writer,
        {base_of(target.generic): target for target in targets.values()},
        {base_of(target.generic): (unknown,) for unknown, target in targets.items()},
        (sp.Mul(*(factor.product for factor in factors)),),
        (sp.Add(*(factor.log_product for factor in factors)),),
        None,
    )
    verify(problem)
    try:
        priors = [factor_of(line, writer) for line in priors_of(block)]
        problem = with_prior(problem, sp.Add(*(factor.log_product for factor in priors)))
    except NotDerivable:
        return _with_floors(problem, factors, [])
    return _with_floors(problem, factors, priors)


def _with_floors(problem: Problem, factors: list[Factor], priors: list[Factor]) -> Problem:
    """Uniform(0, θ) needs θ to be above every row, and a Pareto prior above its minimum."""
    by_data: dict[Letter, list[Formula]] = {}
    moves, unknowns = False, problem.targets
    for factor in factors + priors:
        lower, value, upper = factor.bounds or (sp.S.Zero,) * 3
        if upper in unknowns and not sp.Tuple(lower, value).has(*unknowns):
            largest = nodes.Largest(value, *factor.indexes) if factor.indexes else value
            by_data.setdefault(upper, []).append(largest)
        elif sp.Tuple(lower, upper).has(*unknowns):
            moves = True
    by_prior = {
        factor.bounds[1]: [factor.bounds[0]]
        for factor in priors
        if factor.bounds and factor.bounds[2] is sp.oo and factor.bounds[1] in unknowns
    }
    return replace(problem, floors=(by_data, by_prior), has_moving_support=moves)


def _errors(formula: Formula, lines: list[RandomVariable], block: BoundModel) -> Array:
    """The formula less the lines' log density, at two arbitrary points; NaN outside the support."""
    filled = [line.substituted(block.rows) for line in lines]
    fitted = op.add_all(total_density(line, block.filled.ranges) for line in filled)
    unknowns = {unknown.symbol: unknown for unknown in block.filled.unknowns}
    every = op.add_all(op.total(x, x.axes) for x in unknowns)
    pairs = []
    for seed in range(2):
        point = {x: pinned(unknowns[x], v) for x, v in some_point(every, unknowns, seed).items()}
        pairs.append((evaluate(formula, point).detail, op.substitute(fitted, point).detail))
    written, expected = np.where(np.isfinite(pairs), pairs, np.nan).T
    errors: Array = (written - expected) / (1 + np.abs(expected).max())
    return errors


def verify(problem: Problem) -> None:
    """The formula must be the log likelihood that is fitted."""
    block = problem.writer.model
    if np.any(
        np.abs(_errors(problem.log_likelihood[-1], likelihood_of(block), block)) > _AGREEMENT
    ):
        raise NotDerivable("its likelihood is not the plain product of its lines' densities")


def with_prior(problem: Problem, log_prior: Formula) -> Problem:
    """The formula must be the log prior that is fitted, but for a constant."""
    block = problem.writer.model
    if np.ptp(_errors(log_prior, priors_of(block), block)) > _AGREEMENT:
        raise NotDerivable("its prior is not the plain product of its lines' densities")
    return replace(problem, log_prior=log_prior)


def pinned(unknown: Unknown, value: Expression) -> Expression:
    if unknown.pins is None:
        return value
    pins = constant(unknown.pins, unknown.symbol.axes)
    return op.where(op.equal(pins, pins), pins, value)
