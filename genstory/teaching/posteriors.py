"""The steps to a posterior: prior × likelihood, and the family whose kernel that is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce

import numpy as np
import sympy as sp

from genstory.errors import listed
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import base_of, exponential, gathered, terms_of
from genstory.teaching.formulas.evaluation import evaluate
from genstory.teaching.formulas.nodes import Formula, Letter
from genstory.teaching.kernels import Kernel
from genstory.teaching.maxima import is_positive_definite, kernels_of, like, replaced, worked_out
from genstory.teaching.problems import Problem
from genstory.teaching.steps import Equation, Head, Kind, Law, Step, equation, greek

_MARK = "post"


def varying(problem: Problem, log_density: Formula) -> Formula:
    """Without the terms that hold no unknown."""
    terms = (term for term in terms_of(log_density) if term.has(*problem.targets))
    return gathered(sp.Add(*terms), problem.targets)


def as_product(log_density: Formula) -> Formula:
    """exp of it, with a sum of logs as a product."""
    bodies: dict[Formula, Formula] = defaultdict(lambda: sp.S.Zero)
    rest = sp.S.Zero
    for term in terms_of(log_density):
        sums = [f for f in sp.Mul.make_args(term) if _is_sum_of_logs(f)]
        if len(sums) == 1 and not any(isinstance(f, sp.log) for f in term.args):
            body, index = sums[0].args
            bodies[index] += sp.Add(*(term / sums[0] * part for part in terms_of(body)))
        else:
            rest += term
    products = (nodes.Product(as_product(body), index) for index, body in bodies.items())
    return sp.Mul(exponential(rest), *products)


def _is_sum_of_logs(x: Formula) -> bool:
    if not isinstance(x, nodes.Total):
        return False
    factors = (factor for term in terms_of(x.args[0]) for factor in sp.Mul.make_args(term))
    return any(isinstance(factor, sp.log) or _is_sum_of_logs(factor) for factor in factors)


def by_element(problem: Problem, log_density: Formula, with_prior: bool) -> Formula | None:
    """For one array, its terms gathered element by element, but for a constant."""
    (generic, *others) = problem.generics
    if others or not generic.args:
        return None
    (kernel,) = kernels_of(problem, log_density, with_prior).values()
    if kernel is None or kernel.log is None:
        return None
    return reduce(nodes.Total, generic.args[:0:-1], kernel.log)


def posterior_steps(problem: Problem, marginals: Mapping[str, str]) -> Iterator[Step]:
    """`marginals` are the closed forms' labels, for a mean whose spread is unknown."""
    prior, likelihood = (
        varying(problem, x) for x in (problem.log_prior, problem.log_likelihood[-1])
    )
    names = tuple(problem.targets)
    sentence = "Factors that hold no unknown are left out from here on."
    if prior == 0:
        sentence = f"The prior is flat over the range of each unknown. {sentence}"
    yield Step(sentence, (equation(Head(Kind.PRIOR, names), as_product(prior), relation="∝"),))
    joint = gathered(prior + likelihood, names)
    kernels = kernels_of(problem, joint, with_prior=True)
    grouped = by_element(problem, joint, with_prior=True)
    forms = [as_product(joint if grouped is None else grouped)]
    if prior != 0:
        forms.insert(0, nodes.Juxtaposed(as_product(prior), as_product(likelihood)))
    yield Step(
        "By Bayes' rule, the posterior is proportional to prior × likelihood.",
        (equation(Head(Kind.POSTERIOR, names), *forms, relation="∝"),),
    )
    steps = list(_recognised(problem, joint, kernels, marginals))
    yield from steps
    if not steps:
        unknowns = problem.writer.model.unknowns
        yield Step(
            "The steps from here are not shown, but story.exact gives this posterior exactly."
            if all(unknown.name in marginals for unknown in unknowns)
            else "That is the kernel of no family that is known here. story.fit draws from it."
        )


def _recognised(
    problem: Problem,
    joint: Formula,
    kernels: Mapping[Letter, Kernel | None],
    marginals: Mapping[str, str],
) -> list[Step]:
    """Each unknown's law in turn. A Normal that depends on the rest is integrated out first."""
    steps: list[Step] = []
    rest = list(problem.targets)
    while rest:
        base = next((b for b in rest if _is_separable(kernels[b], rest)), None)
        kernel = base and kernels[base]
        if base is None or kernel is None:
            return []
        rest.remove(base)
        step, centre = _law(problem, base, kernel, marginals)
        steps.append(step)
        if centre is None:
            break
        if kernel.log_width is not None and rest:
            joint = varying(problem, replaced(joint, {base: centre}) + kernel.log_width)
            kernels = kernels_of(problem, joint, with_prior=True)
            head = Head(Kind.POSTERIOR, tuple(rest))
            sentence = f"Integrate {greek(base.spelling)} out: the height at its mean × its width."
            steps.append(Step(sentence, (equation(head, as_product(joint), relation="∝"),)))
    return steps


def _is_separable(kernel: Kernel | None, unknowns: list[Letter]) -> bool:
    return kernel is not None and not sp.Tuple(*kernel.parameters.values()).has(*unknowns)


def _law(
    problem: Problem, base: Letter, kernel: Kernel, marginals: Mapping[str, str]
) -> tuple[Step, Formula | None]:
    """The step, and a letter for the first parameter if the posterior is that family."""
    target = problem.targets[base]
    letters = {
        name: like(target.generic, name, formula, _MARK)
        for name, formula in kernel.parameters.items()
    }
    lines: list[Equation] = [
        line
        for name, formula in kernel.parameters.items()
        for line in worked_out(problem, letters[name], formula)
    ]
    law = kernel.law(*letters.values())
    opening = f"In {greek(base.spelling)}, that is the kernel of the {law.family} family."
    if kernel.log_width is not None:
        opening = f"Its log is quadratic in {greek(base.spelling)}. Complete the square."
    if not all(_is_allowed(name, x, target.size) for name, x in letters.items()):
        if not _is_whole(problem, base, kernel):
            return Step(f"{opening} It holds only over the range that the story allows."), None
        sentence = f"{opening} With these numbers it has no finite integral: it is improper."
        return Step(sentence, tuple(lines)), None
    if not _is_whole(problem, base, kernel):
        sentence = f"{opening} The posterior is that {law.family}, cut to the range allowed."
        return Step(sentence, tuple(lines)), None
    given = tuple(
        other.generic
        for name, other in problem.targets.items()
        if sp.Tuple(*law.arguments).has(name)
    )
    subject = kernel.subject if kernel.subject is not None else target.generic
    sides: list[Law] = [law]
    if target.simplex:  # the law is that of all the elements together
        subject, whole = (
            nodes.element(base_of(x), *x.args[1:-1]) for x in (subject, *letters.values())
        )
        sides = [Law(law.family, (whole,))]
    if not given and not any(nodes.free_indexes(x) - {target.simplex} for x in law.arguments):
        sides.append(Law(law.family, tuple(map(problem.value, law.arguments)), law.keywords))
    lines.insert(0, equation(Head(Kind.GIVEN_DATA, (subject,), given), *sides, relation="~"))
    names = [u.name for u in problem.unknowns[base] if given and not u.axes and u.name in marginals]
    if names:
        each = listed(f"{greek(name)} is {marginals[name]}" for name in names)
        opening += f" (Averaged over {listed(greek(base_of(x).spelling) for x in given)}, {each}.)"
    return Step(opening, tuple(lines)), next(iter(letters.values()))


def _is_allowed(name: str, parameter: Formula, size: Formula) -> bool:
    value = evaluate(parameter)
    if len(base_of(parameter).event) == 2:
        return is_positive_definite(value)
    least = evaluate(size).detail - 1 if name == "nu" else -np.inf if name == "mu" else 0
    return bool(np.all(np.isfinite(value.detail) & (value.detail > least)))


def _is_whole(problem: Problem, base: Letter, kernel: Kernel) -> bool:
    """Whether the story lets the unknown lie anywhere that the family does."""
    support = problem.unknowns[base][0].support
    lower, upper = (problem.writer.filled(end).detail for end in (support.lower, support.upper))
    least = evaluate(kernel.mode).detail if kernel.is_edge else kernel.support[0]
    return bool(np.all(lower <= least) and np.all(upper >= kernel.support[1]))
