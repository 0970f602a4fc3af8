"""Normal vectors with missing elements: the density of those that are there, pattern by pattern."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.operation import Op
from genstory.library.families.family import pair_of
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.plan.density.factors import Values
from genstory.plan.fused.node import fused


class _Patterns:
    """Rows, sorted by which of their elements are there."""

    def __init__(self, data: Array, weights: Array) -> None:
        self.masks, codes = np.unique(~np.isnan(data), axis=0, return_inverse=True)
        self.order, ends = np.argsort(codes, kind="stable"), np.bincount(codes).cumsum().tolist()
        self.data, self.weights = np.nan_to_num(data[self.order]), weights[self.order]
        self.parts, self.counts = list(map(slice, [0, *ends], ends)), np.bincount(codes, weights)

    def times(self, vectors: Array, matrices: Array) -> Array:
        """Vectors over (row, ..., element), each times the matrix of its pattern."""
        result = np.empty_like(vectors)
        for part, matrix in zip(self.parts, matrices, strict=True):
            np.matmul(vectors[part], matrix, out=result[part])
        return result


class _Likelihood:
    """At a table whose rows are the columns of the covariance's factor L, and each row's mean.

    The covariance itself is never formed, so a nearly singular one keeps its digits.
    """

    def __init__(self, patterns: _Patterns, table: Array) -> None:
        size, masks = table.shape[1], patterns.masks[:, None]
        self._patterns, self._size = patterns, size
        # A missing element is replaced by an independent one with a variance of 1.
        self._stacked = np.hstack([table[:size] * masks, np.eye(size) * ~masks])
        roots = np.linalg.qr(self._stacked, "r")
        pivots = np.abs(roots.diagonal(0, 1, 2))
        is_definite = np.all((pivots > 0) & (pivots < np.inf))
        inverses = np.linalg.inv(roots) if is_definite else roots * np.nan
        self._whiteners = inverses * masks * masks.mT
        self._white = patterns.times(patterns.data - table[size + patterns.order], self._whiteners)
        fronts = (np.log(pivots) + LOG_ROOT_TWO_PI * patterns.masks).sum(axis=1)
        squares = np.einsum("ni,ni->n", self._white, self._white)
        self.value = float(-0.5 * patterns.weights @ squares - patterns.counts @ fronts)

    @cached_property
    def _orthonormal(self) -> Array:
        """Lᵀ times each pattern's whitener."""
        return np.asarray(
            np.linalg.qr(self._stacked)[0][:, : self._size] * self._patterns.masks[:, None]
        )

    @cached_property
    def _scores(self) -> Array:
        """Each sorted row's precision W times its residual."""
        return self._patterns.times(self._white, self._whiteners.mT)

    @cached_property
    def standard(self) -> Array:
        """Lᵀ times the scores: the expected standard Normals behind each sorted row."""
        return self._patterns.times(self._white, self._orthonormal.mT)

    @cached_property
    def _gains(self) -> Array:
        """W L, for each pattern."""
        return np.asarray(self._whiteners @ self._orthonormal.mT)

    @cached_property
    def gradient(self) -> Array:
        counted = self._scores * self._patterns.weights[:, None]
        expected = np.tensordot(self._patterns.counts, self._gains, 1)
        return self._table(self.standard.T @ counted - expected.T, counted)

    @cached_property
    def _responses(self) -> tuple[Array, Array]:
        """How scores and standard Normals answer a change, and the sum of W L answers one in L."""
        precisions, gains = self._whiteners @ self._whiteners.mT, self._gains
        unseen = np.eye(self._size) - self._orthonormal @ self._orthonormal.mT
        counts = self._patterns.counts[:, None, None]
        of_gains = np.tensordot(counts * unseen, precisions, (0, 0)).transpose(0, 2, 1, 3)
        of_gains -= np.tensordot(counts * gains, gains, (0, 0)).transpose(1, 2, 3, 0)
        return np.block([[-precisions, -gains], [-gains.mT, unseen]]), of_gains.copy()

    def hessian_times(self, directions: Array) -> Array:
        patterns, size, (of_rows, of_gains) = self._patterns, self._size, self._responses
        factors, means = directions[:, :size], directions[:, size + patterns.order]
        shifts = np.tensordot(self.standard, factors, (1, 1)) + means.swapaxes(0, 1)
        changes = np.concatenate([shifts, np.tensordot(self._scores, factors, (1, 2))], axis=2)
        changes = patterns.times(changes, of_rows) * patterns.weights[:, None, None]
        sums = np.tensordot(np.hstack([self.standard, self._scores]), changes, (0, 0))
        bends = sums[:size, :, :size] + sums[size:, :, size:].T
        bends -= np.tensordot(factors, of_gains).swapaxes(0, 1)
        return self._table(bends, changes[:, :, :size]).swapaxes(0, 1)

    def _table(self, of_factor: Array, of_means: Array) -> Array:
        table = np.empty((self._size + len(of_means), *of_means.shape[1:]))
        table[: self._size], table[self._size + self._patterns.order] = of_factor, of_means
        return table


@dataclass(frozen=True, eq=False)
class PartlyMissing:
    """A line of Normal vectors, and the latent that stands for its missing elements."""

    variable: RandomVariable
    latent: Unknown
    axis: Axis

    @cached_property
    def _data(self) -> Array:
        pins = constant(self.latent.pins, self.latent.symbol.axes)
        return pins.array((*self.variable.axes, self.axis))

    @cached_property
    def _patterns(self) -> _Patterns:
        return _Patterns(self._data, self.variable.counted.array(self.variable.axes))

    @cached_property
    def _table(self) -> tuple[Expression, tuple[Axis, Axis]]:
        (rows,), pair, size = self.variable.axes, pair_of(self.axis), self.axis.size
        slot, given = Axis(ROW, " slot", size + rows.size), self.variable.distribution.arguments
        table = op.scatter(op.cholesky(given["cov"], pair), {slot: op.positions(pair[1])}, pair[1:])
        table += op.scatter(given["mu"], {slot: op.positions(rows) + size}, (rows,))
        return table, (slot, self.axis)

    @property
    def pattern_count(self) -> int:
        return len(self._patterns.masks)

    def log_likelihood(self, values: Values) -> Expression:
        """`values` are put in first, since they may hold the covariance's factor."""
        table, core = self._table
        return fused(partial(_Likelihood, self._patterns), op.substitute(table, values), core)

    def completed(self, values: Values, at: Values) -> Expression:
        """The data, with the conditional mean in place of each missing element."""
        table = op.substitute(op.substitute(self._table[0], values), at).array(self._table[1])
        size, standard = self.axis.size, np.empty_like(self._data)
        standard[self._patterns.order] = _Likelihood(self._patterns, table).standard
        means = table[size:] + standard @ table[:size]
        whole = np.where(np.isnan(self._data), means, self._data)
        return constant(whole, (*self.variable.axes, self.axis))


def partly_missing(model: BoundModel) -> list[PartlyMissing]:
    """One for each latent of a filled block; or none, unless they are all of this kind."""
    used = set(symbols_in(*(x for variable in model.variables for x in variable.inputs())))
    lines = {variable.value: variable for variable in model.observed if _is_plain(variable)}
    found = [
        PartlyMissing(line, latent, line.distribution.axis)
        for latent in model.latents
        if latent.pins is not None and latent.symbol not in used
        if (line := lines.get(latent.symbol)) and line.distribution.axis
    ]
    return found if len(found) == len(model.latents) else []


def _is_plain(variable: RandomVariable) -> bool:
    """Whether it has a Normal vector in each row, all with one covariance."""
    distribution = variable.distribution
    is_normal = distribution.family.is_gaussian and distribution.family.is_elliptical
    if not (is_normal and distribution.axis) or variable.truncation or variable.censoring:
        return False
    return (
        variable.value.operation == Op.SYMBOL
        and [axis.kind for axis in variable.axes] == [ROW]
        and variable.counted.is_constant
        and distribution.arguments["cov"].axes == pair_of(distribution.axis)
    )
