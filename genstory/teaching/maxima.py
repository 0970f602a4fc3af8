"""The steps to an MLE or a MAP: each derivative set to zero, and its solution."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import sympy as sp

from genstory.algebra import operations as op
from genstory.algebra.expression import ZERO, Expression
from genstory.errors import GenstoryError, listed
from genstory.results import HAS_A_VALUE, PointEstimate
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import base_of, derivative, terms_of
from genstory.teaching.formulas.evaluation import evaluate, sides
from genstory.teaching.formulas.nodes import Formula, Letter, NotDerivable, element, letter
from genstory.teaching.kernels import Kernel, kernel_of
from genstory.teaching.problems import Problem
from genstory.teaching.steps import Equation, Head, Kind, Step, Substituted, Value, equation, greek

type Answer = Literal["mle", "map"]
type Search = Callable[[Answer], PointEstimate]

_SINGULAR = 1e-12  # an eigenvalue of a correlation matrix that is zero but for rounding
_MOST_ENTRIES = 16  # of a matrix that is shown on the way to an answer
_MULTIPLIERS = ("lambda", "eta")
_STATUSES = {
    "boundary": "lies at an end of its range, where the score need not be zero",
    "local": "is the best that was found, and there may be other peaks",
    "not_unique": "is not unique",
}


def kernels_of(
    problem: Problem, log_density: Formula, with_prior: bool
) -> dict[Letter, Kernel | None]:
    """Each unknown's kernel with the others held, where nothing but a fixed range restricts it."""

    def is_free(base: Letter) -> bool:
        (unknown, *stacked) = problem.unknowns[base]
        ends = problem.writer.model.unknowns_in([unknown.support.lower, unknown.support.upper])
        has_pins = unknown.pins is not None and not base.event
        is_plain = unknown.support.kind in ("real", "simplex", "covariance")
        return bool(stacked) or (is_plain and not ends and not has_pins)

    is_plain = not problem.has_moving_support and not problem.writer.model.latents
    return {
        base: kernel_of(log_density, problem.target(base, with_prior), problem.targets)
        if is_plain and is_free(base)
        else None
        for base in problem.targets
    }


def like(generic: Formula, spelling: str, formula: Formula, mark: str) -> Formula:
    """A letter for the formula's value, with the subscripts of `generic` that it has."""
    value = evaluate(formula)
    free = nodes.free_indexes(formula)
    indexes = [index for index in generic.args[1:] if index in free or generic is formula]
    axes = tuple(index.axis for index in indexes)
    event = tuple(a._replace(name="entry", copy=k) for k, a in enumerate(sides(value)))
    value = op.rename(value, dict(zip(sides(value), event, strict=True)))
    return element(letter(spelling, value, axes, event, mark=mark), *indexes)


def replaced(formula: Formula, by: Mapping[Letter, Formula]) -> Formula:
    """With other letters for some unknowns. One that lacks a subscript is the same all along it."""

    def swapped(written: Formula, base: Letter) -> Formula:
        new = base_of(by[base])
        subscripts = dict(zip(base.axes, written.args[1:], strict=True))
        return element(new, *(subscripts[axis] for axis in new.axes))

    written = (e for e in formula.atoms(nodes.Element, Letter) if base_of(e) in by)
    return formula.xreplace(
        {e: swapped(e, base_of(e)) for e in written if e.args or not base_of(e).axes}
    )


def worked_out(problem: Problem, left: Formula, formula: Formula) -> Iterator[Equation]:
    """left = formula = the same with numbers = its value. Arrays are too long to put in."""
    value = problem.value(left)
    if value.array.ndim == 0:
        yield equation(left, formula, Substituted(formula), value)
        return
    yield equation(left, formula, value)


def statistics(problem: Problem, formula: Formula) -> Iterator[Equation]:
    """The sums and the products of data in a formula for an array, with their values."""

    def parts(x: Formula) -> Iterator[Formula]:
        matrices = nodes.split(x)[1] if x.is_Mul else []
        start = next((k for k, m in enumerate(matrices) if isinstance(m, nodes.Transposed)), None)
        if start is not None and matrices[start + 1 :] and not x.has(nodes.Total):
            yield from (part for m in matrices[:start] for part in parts(m))
            yield sp.Mul(*matrices[start:])
        elif isinstance(x, nodes.Total) and not x.args[0].has(nodes.Total):
            yield x
        else:
            yield from (part for child in x.args for part in parts(child))

    for part in dict.fromkeys(parts(formula)):
        value = problem.value(part)
        if any(value.labels) or value.array.size <= _MOST_ENTRIES:
            yield equation(part, value)


@dataclass(frozen=True, eq=False)
class Maximum:
    """Of the log likelihood, or of that plus the log prior."""

    problem: Problem
    log_density: Formula
    answer: Answer
    search: Search

    @property
    def _name(self) -> str:
        return self.answer.upper()

    def steps(self) -> Iterator[Step]:
        problem = self.problem
        kernels = kernels_of(problem, self.log_density, self.answer == "map")
        bases = [
            base
            for base, unknowns in problem.unknowns.items()
            if not unknowns[0].is_latent and self.log_density.has(base)
        ]
        yield from self._scores(bases, kernels)
        solved: dict[Letter, Formula] = {}
        faulty = []
        while base := next((b for b in bases if self._is_ready(b, kernels, solved)), None):
            kernel, generic = kernels[base], problem.targets[base].generic
            assert kernel is not None
            mode = replaced(kernel.mode, solved)
            estimate = like(generic, base.spelling, mode, self._name)
            if not self._is_maximum(base, kernel, estimate, solved):
                faulty.append(base)
                reason = "it is no maximum within the range that is allowed"
                if not np.isfinite(evaluate(estimate).detail).all():
                    reason = "it divides by zero"
                    reason += ", or inverts a matrix that is nearly singular" * bool(base.event)
                elif base.axes:
                    reason = f"for some elements {reason}"
                kernels[base] = None
                yield Step(
                    f"This solves it, but not with these numbers: {reason}.",
                    (equation(generic, mode),),
                )
                continue
            sentence = "Solve." if not solved else "Put that in, and solve the next."
            if base.event and self.answer in self.problem.remarks:
                sentence += f" {self.problem.remarks[self.answer]}"
            if kernel.is_edge:
                sentence = (
                    "The derivative is negative throughout, so the maximum is at the least value "
                    "that is possible."
                )
            shown = statistics(problem, mode) if problem.value(estimate).array.ndim else ()
            lines = (*worked_out(problem, estimate, mode), *shown, *self._parts(base, estimate))
            yield Step(sentence, lines)
            solved[base] = estimate
        if rest := [base for base in bases if base not in solved]:
            yield from self._unsolved(rest, kernels, solved, bool(faulty))

    def _is_ready(
        self,
        base: Letter,
        kernels: Mapping[Letter, Kernel | None],
        solved: Mapping[Letter, Formula],
    ) -> bool:
        kernel = kernels[base]
        waiting = [other for other in self.problem.targets if other not in solved]
        return kernel is not None and base in waiting and not kernel.mode.has(*waiting)

    def _scores(
        self, bases: list[Letter], kernels: Mapping[Letter, Kernel | None]
    ) -> Iterator[Step]:
        problem, lines, notes = self.problem, [], []
        kind = Kind.SCORE if self.answer == "mle" else Kind.POSTERIOR_SCORE
        for base in bases:
            target, kernel = problem.targets[base], kernels[base]
            name, unknown = _names([base]), problem.unknowns[base][0]
            if unknown.is_discrete:
                notes.append(f"There is no derivative in {name}, which is a whole number.")
                continue
            try:
                score = self._score(target.generic, kernel)
            except NotDerivable:
                notes.append(f"The derivative in {name} is not written out.")
                continue
            level: tuple[Formula, ...] = (sp.S.Zero,)
            if target.simplex:
                level = (letter(problem.writer.fresh(*_MULTIPLIERS, mark=self._name), ZERO),)
                notes.append(
                    f"The elements of {name} sum to 1, so their derivatives equal a Lagrange "
                    "multiplier, not zero."
                )
            elif problem.writer.model.latents or (kernel and kernel.is_edge):
                level = ()
            elif unknown.pins is not None and not base.event:
                notes.append(f"The fixed elements of {name} have no equation.")
            lines.append(equation(Head(kind, (target.generic,)), score, *level))
        if any(x.has(*bases) for x in self.log_density.atoms(sp.Abs)):
            notes.append("Where an absolute value is zero, its sign may be anything from −1 to 1.")
        if problem.has_moving_support:
            notes.append("The values that are possible move with the unknowns.")
        opening = "Differentiate" if self.answer == "mle" else "Differentiate the log posterior"
        is_zeroed = any(len(line.rights) > 1 for line in lines)
        opening += ", and set the score to zero." if is_zeroed else "."
        if problem.writer.model.latents:
            opening += (
                " At the maximum, each derivative averages to zero over the latents given the "
                "data (Fisher's identity). The EM algorithm solves that by turns."
            )
        yield Step(" ".join([opening] * bool(lines) + notes), tuple(lines))

    def _score(self, generic: Formula, kernel: Kernel | None) -> Formula:
        if base_of(generic).event:
            if kernel is None:
                raise NotDerivable
            return kernel.gradient
        if kernel and kernel.log is not None:
            pairs = (term.as_independent(generic, as_Add=False) for term in terms_of(kernel.log))
            return sp.Add(
                *(
                    sp.Mul(weight, *sp.Mul.make_args(derivative(part, generic)))
                    for weight, part in pairs
                )
            )
        return self._unshadowed(derivative(self.log_density, generic), generic)

    def _unshadowed(self, score: Formula, generic: Formula) -> Formula:
        """In ∂/∂wⱼ, a sum over all the elements of w takes another letter than j."""

        def renamed(body: Formula, index: nodes.Index) -> Formula:
            if index not in generic.args[1:]:
                return nodes.Total(body, index)
            other = self.problem.writer.index(index.axis.twin(op.SPARE_COPY + index.axis.copy))
            return nodes.Total(body.xreplace({index: other}), other)

        return score.replace(nodes.Total, renamed)

    def _is_maximum(
        self, base: Letter, kernel: Kernel, estimate: Formula, solved: Mapping[Letter, Formula]
    ) -> bool:
        value, support = evaluate(estimate), self.problem.unknowns[base][0].support
        conditions = (evaluate(replaced(x, solved)).detail for x in kernel.has_mode)
        if not np.isfinite(value.detail).all() or any(np.any(x < 0) for x in conditions):
            return False
        if len(base.event) == 2:
            return is_positive_definite(value)
        lower, upper = (self.problem.writer.filled(end) for end in (support.lower, support.upper))
        if base.event:
            lower, upper = op.largest(lower, lower.axes), -op.largest(-upper, upper.axes)
        # A spread of zero is no maximum: the density has no bound there.
        is_spread = kernel.subject is not None and kernel.law(0, 0).family == "InverseGamma"
        inside = (lower <= value) * (value <= upper) * (value > 0 if is_spread else 1)
        return bool(np.all(inside.detail))

    def _parts(self, base: Letter, estimate: Formula) -> Iterator[Equation]:
        """The story's own names for the parts of a stacked vector."""
        unknowns = self.problem.unknowns[base]
        if not base.event or (len(unknowns) == 1 and unknowns[0].name == base.spelling):
            return
        entries, model = iter(self.problem.value(estimate).array), self.problem.writer.model
        for unknown in unknowns:
            axes = unknown.symbol.axes
            pins = (
                unknown.pins
                if unknown.pins is not None
                else np.full([a.size for a in axes], np.nan)
            )
            flat = [next(entries) if np.isnan(pin) else pin for pin in pins.flat]
            labels = tuple(model.labels.get(axis.name) for axis in axes)
            name = letter(unknown.name, ZERO, mark=self._name)
            yield equation(name, Value(np.reshape(flat, pins.shape), labels))

    def _unsolved(
        self,
        bases: list[Letter],
        kernels: Mapping[Letter, Kernel | None],
        solved: Mapping[Letter, Formula],
        is_faulty: bool,
    ) -> Iterator[Step]:
        problem = self.problem
        given_others = tuple(
            equation(problem.targets[base].generic, replaced(kernel.mode, solved))
            for base in bases
            if (kernel := kernels[base])
        )
        if given_others:
            yield Step("With the other unknowns held fixed, this much can be solved.", given_others)
        unknowns = [unknown for base in bases for unknown in problem.unknowns[base]]
        names = listed(greek(unknown.name) for unknown in unknowns)
        opening = "" if is_faulty else f"This gives no closed form for the {self._name} of {names}."
        try:
            estimate = self.search(self.answer)
        except GenstoryError as error:
            yield Step(f"{opening} A numerical search fails: {error.message}".strip())
            return
        lines, notes = [], []
        for unknown in (u for u in unknowns if u.name in estimate.status):
            status, array = estimate.status[unknown.name], np.asarray(estimate[unknown.name])
            if status != "ok":
                verdict = _STATUSES.get(status, "does not exist")
                notes.append(f"The {self._name} of {greek(unknown.name)} {verdict}.")
            if status in HAS_A_VALUE or np.isfinite(array).any():
                labels = tuple(problem.writer.model.labels.get(a.name) for a in unknown.axes)
                name = letter(unknown.name.replace("÷", "/"), ZERO, mark=self._name)
                lines.append(equation(name, Value(array, labels)))
        searched = "A numerical search solves the equations." if lines else ""
        yield Step(" ".join(filter(None, (opening, searched, *notes))), tuple(lines))


def is_positive_definite(matrix: Expression) -> bool:
    batch = tuple(axis for axis in matrix.axes if axis not in sides(matrix))
    array = matrix.array((*batch, *sides(matrix)))
    if not np.isfinite(array).all():
        return False
    scales = np.sqrt(np.abs(np.einsum("...ii->...i", array))) + np.finfo(float).tiny
    with np.errstate(all="ignore"):
        balanced = np.nan_to_num(array / scales[..., None] / scales[..., None, :])
    return bool(np.linalg.eigvalsh(balanced).min() > _SINGULAR)


def _names(bases: list[Letter]) -> str:
    return listed(greek(base.spelling) for base in bases)
