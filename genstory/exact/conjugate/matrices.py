"""An unknown covariance or precision matrix of an MvNormal, with or without unknown means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import multigammaln

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, shape_of, size_of
from genstory.algebra.expression import ONE, Expression, constant, symbols_in
from genstory.algebra.operation import Op
from genstory.exact.conjugate.monomials import line
from genstory.exact.conjugate.natural_parameters import names_in
from genstory.exact.forms import posteriors
from genstory.exact.forms.conditionals import ConditionalPosterior
from genstory.exact.forms.derivation import Step, added
from genstory.exact.forms.layout import Layout, NoClosedForm, Values, row_slices, whole
from genstory.exact.forms.marginals import Marginal, marginal
from genstory.library.families.family import pair_of
from genstory.library.families.formulas import LOG_ROOT_TWO_PI, LOG_TWO
from genstory.library.families.multivariate import INVERSE_WISHART, MV_NORMAL, WISHART
from genstory.model.bound import RandomVariable, Unknown

_LEAST_VARIANCE = 1e-150  # stands for 0, so that a product of two units is still a float
_SINGULAR = 1e-12  # the least eigenvalue of a correlation matrix that is more than rounding


class Vectors(NamedTuple):
    """Rows of: offset + slope × means[mean] is Normal(0, multiple × covariances[matrix])."""

    offset: Array
    slope: Array
    mean: Array
    multiple: Array
    matrix: Array
    is_inverted: bool  # whether the unknown is the precision


def _whole_events(
    slope: Expression, place: Expression, unknown: Unknown, axes: Axes, event: Axes
) -> tuple[Array, Array] | None:
    """For each row, which of the unknown's vectors or matrices is used, and its multiple."""
    cells = size_of(event)
    if shape_of(unknown.axes[-len(event) :]) != shape_of(event):
        return None
    numbers = constant(
        np.arange(size_of(unknown.axes)).reshape(shape_of(unknown.axes)), unknown.axes
    )
    varying = tuple(axis for axis in axes if axis in (*slope.axes, *place.axes))
    elements = whole(numbers)[whole(place, (*varying, *event))].reshape(-1, cells)
    slopes = slope.array((*varying, *event)).reshape(-1, cells)
    if np.any(elements - elements[:, :1] // cells * cells != np.arange(cells)):
        return None
    if np.any(slopes != slopes[:, :1]):
        return None
    multiple, which = (
        constant(x.reshape(shape_of(varying)), varying).array(axes).ravel()
        for x in (slopes[:, 0], elements[:, 0] // cells)
    )
    return multiple, which.astype(np.intp)


def _factored(x: Expression, event: Axes) -> tuple[Expression, Expression, bool]:
    """x as a number times the rest, or times the inverse of the rest."""
    if x.operation == Op.INVERSE:
        rest, multiple, inverted = _factored(x.arguments[0], event)
        return rest, 1 / multiple, not inverted
    if x.operation in (Op.MULTIPLY, Op.DIVIDE):
        left, right = x.arguments
        if left.is_constant and x.operation == Op.MULTIPLY:
            left, right = right, left
        if right.is_constant and not set(right.axes) & set(event):
            rest, multiple, inverted = _factored(left, event)
            return rest, multiple * (right if x.operation == Op.MULTIPLY else 1 / right), inverted
    return x, ONE, False


def vectors_of(variable: RandomVariable, matrix: Unknown, mean: Unknown | None) -> Vectors:
    distribution, axes = variable.distribution, variable.axes
    if distribution.family is not MV_NORMAL or distribution.axis is None:
        raise NoClosedForm(
            f"the {distribution.family.name} of {variable.name} is not conjugate to {matrix.name}"
        )
    pair = pair_of(distribution.axis)
    rest, multiple, inverted = _factored(distribution.arguments["cov"], pair)
    spread = line(rest, Layout((matrix,)))
    used = None
    if spread and not np.any(spread.offset.detail):
        used = _whole_events(spread.slope, spread.place, matrix, axes, pair)
    if used is None or not np.all(used[0] > 0):
        raise NoClosedForm(f"the covariance of {variable.name} is not a multiple of {matrix.name}")
    error = line(variable.value - distribution.arguments["mu"], Layout((mean,) if mean else ()))
    centre: tuple[Array, Array] | None = np.zeros(size_of(axes)), np.zeros(size_of(axes), np.intp)
    if error and mean and not error.slope.equals(0):
        centre = _whole_events(error.slope, error.place, mean, axes, pair[:1])
    if error is None or centre is None:
        names = names_in(distribution.arguments["mu"])
        raise NoClosedForm(f"the mean of {variable.name} is not a whole vector of {names}")
    offset = error.offset.array((*axes, distribution.axis)).reshape(-1, distribution.axis.size)
    multiples = multiple.array(axes).ravel() * used[0] ** (-1 if inverted else 1)
    return Vectors(offset, *centre, multiples, used[1], inverted)


def _grouped(groups: Array, amounts: Array, count: int) -> Array:
    return np.stack([np.bincount(groups, column, count) for column in amounts.T], axis=-1)


def fit_matrices(
    variables: Sequence[RandomVariable], matrix: Unknown, mean: Unknown | None
) -> list[ConditionalPosterior]:
    size, groups = matrix.axes[-1].size, size_of(matrix.axes[:-2])
    prior = next((variable for variable in variables if variable.symbol is matrix.symbol), None)
    count = size_of(mean.axes[:-1]) if mean else 1

    def rows() -> Iterator[tuple[RandomVariable, Array, Vectors]]:
        for variable in variables:
            for some in row_slices(variable, size) if variable is not prior else ():
                weight = some.counted.array(some.axes).ravel()
                yield variable, weight, vectors_of(some, matrix, mean)

    kappa, moment, seen = np.zeros((2, count)), np.zeros((count, size)), np.zeros(groups)
    matrix_of, inversions = np.full(count, -1), set()
    for variable, weight, vectors in rows():
        pull = weight * vectors.slope / vectors.multiple
        kappa[int(variable.is_observed)] += np.bincount(vectors.mean, pull * vectors.slope, count)
        moment -= _grouped(vectors.mean, pull[:, None] * vectors.offset, count)
        seen += np.bincount(vectors.matrix, weight, groups)
        inversions.add(vectors.is_inverted)
        which, claimed = vectors.mean[pull != 0], vectors.matrix[pull != 0]
        matrix_of[which] = np.where(matrix_of[which] < 0, claimed, matrix_of[which])
        if np.any(matrix_of[which] != claimed):
            raise NoClosedForm(f"one mean is shared by several matrices of {matrix.name}")
    centre = moment / np.where(kappa.sum(0) > 0, kappa.sum(0), 1)[:, None]
    scatter = np.zeros((groups, size, size))
    for _, weight, vectors in rows():
        errors = vectors.offset + vectors.slope[:, None] * centre[vectors.mean]
        weighted = errors * (weight / vectors.multiple)[:, None]
        for k in range(size):
            scatter[:, k] += _grouped(vectors.matrix, weighted * errors[:, k : k + 1], groups)
    inverted, nu, psi = _prior_arguments(prior, matrix, inversions)
    means = np.bincount(matrix_of[matrix_of >= 0], minlength=groups)
    latent = bool(mean and mean.is_latent)
    part = Matrices(matrix, inverted, (nu, seen - means), (psi, scatter), means * (not latent))
    return [part, *([Means(mean, part, centre, kappa, matrix_of)] if mean else [])]


def _prior_arguments(
    prior: RandomVariable | None, matrix: Unknown, inversions: set[bool]
) -> tuple[bool, Array, Array]:
    """Whether the matrix is a precision, and ν and Ψ of its covariance's InverseWishart prior."""
    size, groups = matrix.axes[-1].size, size_of(matrix.axes[:-2])
    family = prior.distribution.family if prior else None
    inversions = inversions | ({family is WISHART} if prior else set())
    known = family in (None, WISHART, INVERSE_WISHART)
    if len(inversions) != 1 or not known or (prior and symbols_in(*prior.inputs())):
        raise NoClosedForm(
            f"the prior of {matrix.name} is not conjugate (an InverseWishart with known arguments "
            "goes with a covariance, a Wishart with a precision)"
        )
    (inverted,) = inversions
    if prior is None:
        flat = (size + 1.0) * (1 if inverted else -1)
        return inverted, np.full(groups, flat), np.zeros((groups, size, size))
    given = prior.distribution.arguments
    psi = op.inverse(given["V"], matrix.axes[-2:]) if inverted else given["Psi"]
    nu = given["nu"].array(matrix.axes[:-2]).ravel()
    return inverted, nu, psi.array(matrix.axes).reshape(groups, size, size)


@dataclass(frozen=True, eq=False)
class Matrices(ConditionalPosterior):
    """Each covariance is InverseWishart(ν, Ψ). Arrays have one entry for each matrix."""

    unknown: Unknown
    is_inverted: bool
    nus: tuple[Array, Array]  # the prior's share and the data's
    psis: tuple[Array, Array]
    means: Array  # how many mean vectors are maximised over together with each matrix

    @property
    def nu(self) -> Array:
        return np.asarray(self.nus[0] + self.nus[1])

    @property
    def psi(self) -> Array:
        both = self.psis[0] + self.psis[1]
        return np.asarray((both + both.swapaxes(-1, -2)) / 2)

    @property
    def size(self) -> int:
        return self.unknown.axes[-1].size

    def _has_full_rank(self) -> Array:
        units = np.sqrt(np.maximum(np.diagonal(self.psi, 0, -2, -1), _LEAST_VARIANCE))
        scaled = self.psi / units[:, None] / units[..., None]
        return np.asarray(np.linalg.eigvalsh(scaled)[:, 0] > _SINGULAR)

    def _values(self, covariances: Array, batch: Axes = ()) -> Values:
        axes = (*batch, *self.unknown.axes)
        matrices = np.linalg.inv(covariances) if self.is_inverted else covariances
        return {self.unknown.symbol: constant(matrices.reshape(shape_of(axes)), axes)}

    def covariances(self, values: Values, batch: Axes = ()) -> Array:
        matrices = values[self.unknown.symbol].array((*batch, *self.unknown.axes))
        matrices = matrices.reshape(*shape_of(batch), -1, self.size, self.size)
        return np.linalg.inv(matrices) if self.is_inverted else matrices

    def mode(self) -> Values:
        divisor = self.nu + self.means + (self.size + 1) * (-1 if self.is_inverted else 1)
        exists = (self._has_full_rank() & (divisor > 0))[:, None, None]
        modes = self._values(np.where(exists, self.psi / divisor[:, None, None], np.eye(self.size)))
        mask = np.where(exists, np.ones_like(self.psi), np.nan).reshape(shape_of(self.unknown.axes))
        return {x: value * constant(mask, self.unknown.axes) for x, value in modes.items()}

    def is_proper(self) -> bool:
        return bool(np.all(self._has_full_rank() & (self.nu > self.size - 1)))

    def marginals(self) -> dict[Unknown, Marginal]:
        shape = shape_of(self.unknown.axes)
        scale = np.linalg.inv(self.psi) if self.is_inverted else self.psi
        arguments = (self.nu.reshape(shape[:-2]), scale.reshape(shape))
        family = posteriors.WISHART if self.is_inverted else posteriors.INVERSE_WISHART
        return {self.unknown: Marginal(family, arguments)}

    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values:
        """By Bartlett's decomposition."""
        shape, steps = (*shape_of(batch), *self.psi.shape), np.arange(self.size)
        bartlett = np.tril(rng.standard_normal(shape), -1)
        bartlett[..., steps, steps] = np.sqrt(rng.chisquare(self.nu[:, None] - steps, shape[:-1]))
        root = np.linalg.cholesky(self.psi) @ np.linalg.inv(bartlett).swapaxes(-1, -2)
        return self._values(root @ root.swapaxes(-1, -2), batch)

    def probe(self, step: float) -> Values:
        nu, lean = self.nu[:, None, None], np.cos(np.arange(self.size))
        root = np.linalg.cholesky(self.psi)
        bent = np.eye(self.size) + step * np.outer(lean, lean) / np.sqrt(nu)
        return self._values(root @ bent @ root.swapaxes(-1, -2) / nu)

    def log_density(self, values: Values) -> float:
        cov, nu, size = self.covariances(values), self.nu, self.size
        power = nu + (size + 1) * (-1 if self.is_inverted else 1)
        logs = nu * np.linalg.slogdet(self.psi)[1] - power * np.linalg.slogdet(cov)[1]
        trace = np.trace(np.linalg.solve(cov, self.psi), 0, -2, -1)
        return float(np.sum((logs - trace - nu * size * LOG_TWO) / 2 - multigammaln(nu / 2, size)))

    def steps(self) -> list[Step]:
        index = 0 if len(self.nu) == 1 else slice(None)
        name = "V⁻¹" if self.is_inverted else "Ψ"
        return [
            added("ν", self.nus[0][index], self.nus[1][index], "from the data"),
            added(name, self.psis[0][index], self.psis[1][index], "from the scatter"),
        ]


@dataclass(frozen=True, eq=False)
class Means(ConditionalPosterior):
    """Each vector is Normal(centre, its matrix's covariance / κ)."""

    unknown: Unknown
    matrices: Matrices
    centre: Array
    kappas: Array  # the prior's share and the data's
    matrix_of: Array  # for each vector, the position of its matrix

    @property
    def kappa(self) -> Array:
        return np.asarray(self.kappas.sum(0))

    def _values(self, vectors: Array, batch: Axes = ()) -> Values:
        axes = (*batch, *self.unknown.axes)
        return {self.unknown.symbol: constant(vectors.reshape(shape_of(axes)), axes)}

    def _roots(self, values: Values, batch: Axes = ()) -> Array:
        roots = np.linalg.cholesky(self.matrices.covariances(values, batch))
        return np.asarray(roots[..., self.matrix_of, :, :] / np.sqrt(self.kappa)[:, None, None])

    def mode(self) -> Values:
        return self._values(np.where(self.kappa[:, None] > 0, self.centre, np.nan))

    def is_proper(self) -> bool:
        return bool(np.all(self.kappa > 0))

    def marginals(self) -> dict[Unknown, Marginal]:
        nu = (self.matrices.nu - self.matrices.size + 1)[self.matrix_of, None]
        diagonal = np.diagonal(self.matrices.psi, 0, -2, -1)[self.matrix_of]
        given = np.broadcast_arrays(nu, self.centre, np.sqrt(diagonal / nu / self.kappa[:, None]))
        shape = shape_of(self.unknown.axes)
        return {self.unknown: marginal(posteriors.STUDENT_T, *(x.reshape(shape) for x in given))}

    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values:
        white = rng.standard_normal((*shape_of(batch), *self.centre.shape, 1))
        return self._values(self.centre + (self._roots(given, batch) @ white)[..., 0], batch)

    def probe(self, step: float) -> Values:
        white = step * np.cos(np.arange(self.matrices.size))
        return self._values(self.centre + self._roots(self.matrices.probe(0)) @ white)

    def log_density(self, values: Values) -> float:
        roots = self._roots(values)
        vectors = values[self.unknown.symbol].array(self.unknown.axes).reshape(self.centre.shape)
        white = np.linalg.solve(roots, (vectors - self.centre)[..., None])[..., 0]
        return float(
            -np.sum(white**2 / 2 + np.log(np.diagonal(roots, 0, -2, -1)) + LOG_ROOT_TWO_PI)
        )

    def steps(self) -> list[Step]:
        index = 0 if len(self.kappa) == 1 else slice(None)
        return [
            added("κ", self.kappas[0][index], self.kappas[1][index], "from the data"),
            Step("m", "(κ₀m₀ + sum(y))/κ", "", self.centre[index]),
        ]
