"""The working for a whole story, block by block."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import sympy as sp

from genstory.algebra.expression import ZERO
from genstory.errors import counted, listed
from genstory.exact.conjugate.findings import entangled
from genstory.model.blocks import blocks
from genstory.model.bound import BoundModel
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import base_of, exponential, gathered
from genstory.teaching.formulas.nodes import Formula, Letter, NotDerivable
from genstory.teaching.maxima import Maximum, Search, kernels_of
from genstory.teaching.posteriors import by_element, posterior_steps, varying
from genstory.teaching.problems import Problem, elementwise_problem, likelihood_of
from genstory.teaching.regression import regression_problem
from genstory.teaching.steps import (
    Equation,
    Head,
    Kind,
    Listed,
    Section,
    Step,
    Substituted,
    equation,
    greek,
)

MOST_BLOCKS = 12
MOST_NAMES = 30  # of unknowns in one block


def sections(model: BoundModel, search: Search, marginals: Mapping[str, str]) -> list[Section]:
    """`search` finds an estimate that has no closed form. `marginals` is `Exact.labels`."""
    parts = [part for part in blocks(replace(model, penalty=ZERO)) if part.observed]
    ties, search = entangled(model), cache(search)
    result: list[Section] = []
    if not parts:
        return [Section("Nothing to derive", (Step("No unknown bears on what was observed."),))]
    for block in parts[:MOST_BLOCKS]:
        names = listed(greek(unknown.name) for unknown in block.parameters or block.unknowns)
        try:
            if missing := next((ties[v.name] for v in block.variables if v.name in ties), None):
                raise NotDerivable(f"the missing values of {missing} must be summed out")
            if len(block.unknowns) > MOST_NAMES:
                raise NotDerivable(f"it has more than {MOST_NAMES} named unknowns")
            with np.errstate(all="ignore"):
                worked = list(_block(block, search, marginals))
        except NotDerivable as why:
            sentence = f"No working is shown for {names}: {why}. story.fit gives the answers."
            worked = [Section("No working", (Step(sentence),))]
        titled = (replace(s, title=f"{s.title}: {names}") for s in worked)
        result += titled if len(parts) > 1 else worked
    if len(parts) > 1:
        sentence = (
            f"The likelihood is a product of {len(parts)} factors that share no unknown, and so is "
            "the posterior. Each is worked alone."
        )
        if len(parts) > MOST_BLOCKS:
            sentence += f" The last {counted(len(parts) - MOST_BLOCKS, 'factor')} are left out."
        result.insert(0, Section("The parts", (Step(sentence),)))
    return result


def _block(block: BoundModel, search: Search, marginals: Mapping[str, str]) -> Iterator[Section]:
    first, second = _problems(block)
    maximum = Maximum(first, first.log_likelihood[-1], "mle", search)
    worked = [(first, "The likelihood", tuple(_likelihood_steps(first)))]
    if block.parameters:
        worked.append((first, "The MLE", tuple(maximum.steps())))
    if second.log_prior is None:
        step = Step("The prior has no formula here. story.fit gives the MAP and the posterior.")
        worked.append((second, "The posterior", (step,)))
    else:
        worked.append((second, "The posterior", tuple(posterior_steps(second, marginals))))
        worked += [(second, "The MAP", tuple(_map_steps(second, search)))] * bool(block.parameters)
    told: set[tuple[str, bytes]] = set()
    for problem, title, steps in worked:
        each = (replace(step, where=tuple(_constants(problem, step, told))) for step in steps)
        yield Section(title, tuple(each))


def _problems(block: BoundModel) -> tuple[Problem, Problem]:
    """For the likelihood and for the posterior. Matrices serve where elements have no kernel."""
    regression = regression_problem(block)
    try:
        plain = elementwise_problem(block)
    except NotDerivable:
        if regression is None:
            raise
        return regression, regression
    if regression is None:
        return plain, plain
    (coefficient, *others) = next(iter(regression.unknowns.values()))
    kernels = kernels_of(plain, plain.log_likelihood[-1], with_prior=False)
    if not others and kernels[base_of(plain.writer.unknown(coefficient))]:
        return plain, plain
    return regression, plain if regression.log_prior is None else regression


def _likelihood_steps(problem: Problem) -> Iterator[Step]:
    block, names = problem.writer.model, tuple(problem.targets)
    lines = likelihood_of(block)
    sentence = "Multiply the densities of all that was observed."
    if block.latents:
        latents = listed(greek(unknown.name) for unknown in block.latents)
        sentence = (
            f"This is the likelihood as if {latents} had been observed. The likelihood itself is "
            f"its sum or integral over {latents}."
        )
    if any(np.any(problem.writer.filled(line.counted).detail != 1) for line in lines):
        sentence += " Each row counts by its weight; one that lacks its value or its lag does not."
    plain = tuple(problem.writer.unknown(unknown) for unknown in block.unknowns)
    written = tuple(map(base_of, plain))
    first = gathered(problem.log_likelihood[0], written)
    forms = [problem.likelihood[0]]
    if not first.has(nodes.Total) or not any(s.has(*written) for s in first.atoms(nodes.Total)):
        forms.append(exponential(first) if _is_short(first, written) else forms[0])
    floors = [
        equation(base, floor, Substituted(floor), relation="≥")
        for base, each in problem.floors[0].items()
        for floor in each
    ]
    sentence += " It is zero unless every row is possible." * bool(floors)
    yield Step(sentence, (equation(Head(Kind.LIKELIHOOD, written), *forms), *floors))
    logs = [first]
    if (grouped := by_element(problem, first, False)) is not None and _is_short(first, written):
        logs.append(grouped)
    yield Step("Take the log.", (equation(Head(Kind.LOG_LIKELIHOOD, written), *logs),))
    for step in problem.notation:
        head = Head(Kind.LOG_LIKELIHOOD, names)
        yield Step(step.sentence, (*step.equations, equation(head, problem.log_likelihood[-1])))


def _is_short(log_likelihood: Formula, unknowns: tuple[Letter, ...]) -> bool:
    """Whether every term holds an unknown, so that the product collapses to a few powers."""
    return all(term.has(*unknowns) for term in sp.Add.make_args(log_likelihood))


def _map_steps(problem: Problem, search: Search) -> Iterator[Step]:
    prior = varying(problem, problem.log_prior)
    block = problem.writer.model
    is_cut = any(
        line.distribution.family.proper for line in map(block.variable_of, block.parameters) if line
    )
    if prior == 0 and not is_cut:
        yield Step("The prior is flat, so the MAP is the MLE.")
        return
    joint = gathered(prior + varying(problem, problem.log_likelihood[-1]), problem.targets)
    yield from Maximum(problem, joint, "map", search).steps()


def _constants(problem: Problem, step: Step, told: set[tuple[str, bytes]]) -> Iterator[Equation]:
    """The values of the letters that this step is the first to use."""
    sides = (side for line in step.equations for _, side in line.rights)
    parts = (
        part for side in sides for part in (side.parts if isinstance(side, Listed) else [side])
    )
    used = set().union(*(part.atoms(Letter) for part in parts if isinstance(part, sp.Basic)))
    writer = problem.writer
    used |= sp.Tuple(*(x for base in used for x in writer.meanings.get(base, ()))).atoms(Letter)
    for base in writer.constants:
        key = base.spelling, base.source.detail.tobytes()
        if base in used and key not in told:
            told.add(key)
            generic = nodes.element(base, *map(writer.index, base.axes))
            match writer.meanings.get(base):
                case None:
                    yield equation(generic, problem.value(generic))
                case [meaning]:
                    yield equation(generic, meaning)
                case elements:
                    yield equation(nodes.element(base, generic.args[1]), Listed(elements))
