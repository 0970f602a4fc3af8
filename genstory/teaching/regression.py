"""A Normal line whose mean is linear in several unknowns, as y, X and β."""

from dataclasses import dataclass
from math import inf

import numpy as np
import sympy as sp

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Axis, shape_of
from genstory.algebra.expression import ZERO, Expression, constant
from genstory.library.families.continuous import LOG_NORMAL, NORMAL
from genstory.library.families.multivariate import MV_NORMAL
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.teaching.factors import Factor, factor_of
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import (
    base_of,
    derivative,
    log_of,
    terms_of,
    total,
)
from genstory.teaching.formulas.evaluation import evaluate, sides
from genstory.teaching.formulas.nodes import Formula, Letter, NotDerivable, letter, quadratic
from genstory.teaching.kernels import Target
from genstory.teaching.problems import (
    Problem,
    likelihood_of,
    pinned,
    priors_of,
    target_of,
    verify,
    with_prior,
)
from genstory.teaching.steps import Listed, Step, equation, greek
from genstory.teaching.translation import Translator

_MOST_COLUMNS = 500
_MOST_ENTRIES = 3 * 10**7


@dataclass(frozen=True, eq=False)
class _Stack:
    """The free elements of several unknowns as one vector."""

    axis: Axis
    selections: dict[Unknown, Expression]  # 1 where an element is that place of the vector

    def of(self, unknown: Unknown, x: Expression) -> Expression:
        return op.contract(self.selections[unknown], x, unknown.axes)


def _stack(unknowns: list[Unknown]) -> _Stack:
    free = [
        np.ones(shape_of(u.symbol.axes), bool) if u.pins is None else np.isnan(u.pins)
        for u in unknowns
    ]
    axis = Axis(LABEL, "coefficient_dim", int(sum(mask.sum() for mask in free)))
    if axis.size > _MOST_COLUMNS:
        raise NotDerivable("it has too many coefficients")
    selections, start = {}, 0
    for unknown, mask in zip(unknowns, free, strict=True):
        places = np.where(mask, start + np.cumsum(mask).reshape(mask.shape) - 1, -1)
        selections[unknown] = op.equal(constant(places, unknown.symbol.axes), op.positions(axis))
        start += mask.sum()
    return _Stack(axis, selections)


def regression_problem(block: BoundModel) -> Problem | None:
    """None unless the block is one such line, with priors or without."""
    (line, *others) = likelihood_of(block)
    law = line.distribution
    is_plain = not (others or block.latents or line.censoring or line.truncation)
    if not is_plain or law.family not in (NORMAL, LOG_NORMAL):
        return None
    coefficients = list(block.unknowns_in([law.arguments["mu"]]))
    is_free = all(block.filled.ranges[u.symbol] == (-inf, inf) for u in coefficients)
    is_real = all(u.support.kind == "real" for u in coefficients)
    bounds = [end for u in block.unknowns for end in (u.support.lower, u.support.upper)]
    if not (coefficients and is_free and is_real) or block.unknowns_in(bounds):
        return None
    if [axis.kind for axis in line.axes] != [ROW]:
        return None
    if set(coefficients) & set(block.unknowns_in([law.arguments["sigma"]])):
        return None
    try:
        return _Regression(block, line, coefficients).problem()
    except NotDerivable:
        return None


class _Regression:
    def __init__(self, block: BoundModel, line: RandomVariable, unknowns: list[Unknown]) -> None:
        self.block, self.line, self.coefficients = block, line, unknowns
        self.writer = writer = Translator(block, {})
        self.targets = {unknown: target_of(unknown, writer) for unknown in block.unknowns}
        self.letters = [base_of(target.generic) for target in self.targets.values()]
        self.factor: Factor = factor_of(line, writer)
        (self.row,) = self.factor.indexes
        self.stack = _stack(unknowns)
        self.remarks = {"mle": "Those are the normal equations, and this is least squares."}
        if self.stack.axis.size * self.row.axis.size > _MOST_ENTRIES:
            raise NotDerivable("its matrix is too large")
        self.is_single = len(unknowns) == 1 and unknowns[0].pins is None
        name = unknowns[0].name if self.is_single else writer.fresh("beta", "theta", "w")
        vector = op.add_all(self.stack.of(unknown, unknown.symbol) for unknown in unknowns)
        self.beta = letter(name, vector, event=(self.stack.axis,))
        self.size = writer.named(constant(self.stack.axis.size), "p", "d")

    def problem(self) -> Problem:
        rest = {u: target for u, target in self.targets.items() if u not in self.coefficients}
        log_likelihood, notation = self._likelihood()
        problem = Problem(
            self.writer,
            {self.beta: Target(self.beta, (-inf, inf), size=self.size)}
            | {base_of(target.generic): target for target in rest.values()},
            {self.beta: tuple(self.coefficients)}
            | {base_of(target.generic): (unknown,) for unknown, target in rest.items()},
            (self.factor.product,),
            (self.factor.log_product, log_likelihood),
            None,
            notation=(notation,),
            remarks=self.remarks,
        )
        verify(problem)
        try:
            return with_prior(problem, self._prior())
        except NotDerivable:
            return problem

    def _likelihood(self) -> tuple[Formula, Step]:
        writer, row, arguments = self.writer, self.row, self.line.distribution.arguments
        at, rows = {row.axis: row}, (row.axis,)
        mean = writer.formula(arguments["mu"], at)
        generics = [self.targets[unknown].generic for unknown in self.coefficients]
        columns = [derivative(mean, generic) for generic in generics]
        if any(column.has(*self.letters) for column in columns):
            raise NotDerivable("its mean is not linear")
        filled = writer.filled(arguments["mu"])
        origin = {u.symbol: pinned(u, ZERO) for u in self.coefficients}
        units = {u.symbol: origin[u.symbol] + self.stack.selections[u] for u in self.coefficients}
        offset = op.substitute(filled, origin)
        everywhere = (op.positions(row.axis) < 0) + (op.positions(self.stack.axis) < 0)
        entries = op.substitute(filled, units) - offset + everywhere
        design = letter(writer.fresh("X", "Phi"), entries, event=(row.axis, self.stack.axis))

        (squares,) = (
            term for term in terms_of(self.factor.log_density) if term.has(base_of(generics[0]))
        )
        is_logged = self.line.distribution.family is LOG_NORMAL
        value = op.log(self.line.value) if is_logged else self.line.value
        has_offset = bool(np.any(offset.detail))
        is_column = value is self.line.symbol and not has_offset
        outcome = writer.formula(value, at)
        is_column = is_column and len(greek(base_of(outcome).spelling)) == 1
        name = base_of(outcome).spelling if is_column else writer.fresh("y", "z", "r")
        target = letter(name, writer.filled(value) - offset, event=rows)

        residual = [f for f in sp.Mul.make_args(squares) if f.has(base_of(generics[0]))]
        by_row, scale = sp.sift(
            sp.Mul.make_args(squares / sp.Mul(*residual)), lambda f: f.has(row), True
        )
        if len(residual) != 1 or sp.Mul(*by_row).has(*self.letters):
            raise NotDerivable("its spread changes by row with an unknown")
        weights = evaluate(sp.Mul(*by_row)) * row.weight
        matrix = sp.S.One
        if weights.axes:
            matrix = letter(writer.fresh("W", "D"), weights, event=rows, is_diagonal=True)
        words = [
            f"Row i of {greek(design.spelling)} holds what multiplies each coefficient in the mean"
        ]
        lines = [equation(_row_of(design, row), Listed(tuple(columns)))]
        if not self.is_single:
            lines.insert(0, equation(self.beta, Listed(tuple(generics))))
            words += ["fixed elements are left out"] * any(
                u.pins is not None for u in self.coefficients
            )
        if not is_column:
            known = mean.as_independent(*self.letters, as_Add=True)[0]
            if not np.allclose((evaluate(known) - offset).detail, 0):
                known = writer.formula(offset, at)
            lines.append(equation(_row_of(target, row), outcome - known))
        if weights.axes:
            words.append(f"the diagonal matrix {matrix.spelling} holds each row's weight")
            if by_row and not row.weight.axes:
                lines.append(equation(_row_of(matrix, row), sp.Mul(*by_row)))
        others = total(self.factor.log_density - squares, [row])
        log_likelihood = others + sp.Mul(*scale) * quadratic(target - design * self.beta, matrix)
        sentence = f"The mean is linear in the coefficients. {'; '.join(words)}."
        return log_likelihood, Step(sentence.replace("Row i", f"Row {row.spelling}"), tuple(lines))

    def _prior(self) -> Formula:
        """Normal priors whose variances are known, or known multiples of one thing."""
        writer, axis = self.writer, self.stack.axis
        pair = axis, axis.twin()
        log_prior, precision, centre, scales, rank = sp.S.Zero, ZERO, ZERO, set(), 0
        by_symbol = {unknown.symbol: unknown for unknown in self.coefficients}
        for line in priors_of(self.block):
            if line.symbol not in by_symbol:
                if self.block.unknowns_in(line.inputs()) and line.truncation:
                    raise NotDerivable("a prior is truncated")
                log_prior += factor_of(line, writer).log_product
                continue
            unknown = by_symbol[line.symbol]
            scale, share = self._precision(unknown, line)
            mean = writer.filled(line.distribution.arguments["mu"])
            if not mean.is_constant or line.truncation:
                raise NotDerivable("a prior's mean is unknown")
            scales.add(scale)
            precision, centre = precision + share, centre + self.stack.of(unknown, mean)
            rank += int(self.stack.selections[unknown].detail.sum())
        if not scales:
            return log_prior
        if len(scales) > 1 or log_prior.has(
            *(base_of(self.targets[u].generic) for u in by_symbol.values())
        ):
            raise NotDerivable("the priors have several unknown scales")
        (scale,) = scales
        entries = precision.array(pair)
        if np.allclose(entries, entries[0, 0] * np.eye(axis.size), atol=0):
            names = ("tau", "sigma0") if scale == 1 else ("kappa0", "c")
            value = entries[0, 0] ** -0.5 if scale == 1 else entries[0, 0]
            matrix = writer.named(constant(value), *names) ** (-2 if scale == 1 else 1)
            if not np.any(centre.detail):
                self.remarks["map"] = "This is ridge regression: what multiplies I is its penalty."
        else:
            matrix = writer.named(precision, "Lambda0", event=pair)
        start = writer.named(centre, "mu0", "m0", event=(axis,)) if np.any(centre.detail) else 0
        count = self.size if rank == axis.size else writer.named(constant(rank), "r", "q")
        penalty = quadratic(self.beta - start, matrix) * scale / 2
        return log_prior + sp.Add(*(count * t / 2 for t in terms_of(log_of(scale)))) - penalty

    def _precision(self, unknown: Unknown, line: RandomVariable) -> tuple[Formula, Expression]:
        """The part that holds unknowns, and the matrix of numbers that it multiplies."""
        law, axis, writer = line.distribution, self.stack.axis, self.writer
        selection = self.stack.selections[unknown]
        mirror = op.rename(selection, {axis: axis.twin()})
        if law.family is NORMAL:
            at = {own: writer.index(own) for own in unknown.axes}
            precision = writer.formula(law.arguments["sigma"], at) ** -2
            known, scale = precision.as_independent(*self.letters, as_Add=False)
            if nodes.free_indexes(scale) or scale.has(
                *(base_of(self.targets[u].generic) for u in self.coefficients)
            ):
                raise NotDerivable("a prior's spread differs by element")
            return scale, op.contract(selection * evaluate(known), mirror, unknown.axes)
        if law.family is not MV_NORMAL or unknown.axes != (law.axis,) or unknown.pins is not None:
            raise NotDerivable("a prior is not Normal")
        pair = law.axes_of(law.family.arguments[1])
        scalar, matrices = nodes.split(nodes.inverse(writer.matrix(law.arguments["cov"], pair, {})))
        known, scale = scalar.as_independent(*self.letters, as_Add=False)
        entries = evaluate(known * sp.Mul(*matrices))
        if not entries.is_constant:
            raise NotDerivable("a prior's covariance is unknown")
        entries = op.rename(entries, dict(zip(sides(entries), pair, strict=True)))
        half = op.contract(selection, entries, pair[:1])
        return scale, op.contract(half, op.rename(mirror, {pair[0]: pair[1]}), pair[1:])


def _row_of(base: Letter, row: nodes.Index) -> Formula:
    """Only to be printed."""
    return nodes.element(letter(base.spelling, base.source, (row.axis,)), row)
