"""Conjugate gradients on a sum of products, and proof that it is definite with no factor of it."""

from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Array
from genstory.numerics.gram import Design, Gram

_MOST_ITERATIONS = 500
_MOST_UNDAMPED = 8  # each costs a solve
_LEAST_SHARE = 1e-7  # of the diagonal; as a bound on the least eigenvalue, it must be clear of zero
_SCHUR_TOLERANCE = 1e-7  # of the residual; the complement's error is of its square


def conjugate_gradients(gram: Gram, side: Array, scale: Array, tolerance: float) -> Array | None:
    """The solution where `scale`, the preconditioner, is not zero. None if it is not reached, as
    when the matrix is not definite: SciPy's `cg` would not say so."""
    solution, residual = np.zeros(gram.size), side
    direction = scale * residual
    size = float(residual @ direction)
    enough = tolerance**2 * size
    for _ in range(_MOST_ITERATIONS):
        if size <= enough:
            return solution
        image = gram.times(direction)
        if not (curvature := float(direction @ image)) > 0:
            break
        solution = solution + size / curvature * direction
        residual = residual - size / curvature * image
        size, before = float(residual @ (scale * residual)), size
        direction = scale * residual + size / before * direction
    return None


@dataclass(frozen=True, eq=False)
class Damping:
    """Without the undamped rows and columns, the matrix is this diagonal plus a semidefinite one.

    A ridge penalty is such a diagonal, and an intercept that has none is undamped.
    """

    floor: Array
    undamped: Array  # places

    def border(self, gram: Gram, diagonal: Array) -> Array | None:
        """Columns of the inverse's root for the undamped; None unless the matrix is definite."""
        scale = np.where(self.floor > 0, 1 / diagonal, 0.0)
        columns = np.zeros((len(self.undamped), gram.size))
        for column, place in zip(columns, self.undamped, strict=True):
            column[place] = diagonal[place] ** -0.5
            rest = conjugate_gradients(gram, gram.times(column), scale, _SCHUR_TOLERANCE)
            if rest is None:
                return None
            column -= rest
        schur = columns @ np.reshape([gram.times(column) for column in columns], columns.shape).T
        if not np.isfinite(schur).all():
            return None
        values, vectors = np.linalg.eigh(schur)
        return columns.T @ vectors / np.sqrt(values) if np.all(values > _LEAST_SHARE) else None


def damping_of(gram: Gram, diagonal: Array) -> Damping | None:
    floor, is_undamped = np.zeros(gram.size), np.zeros(gram.size, dtype=bool)
    for each, following in zip(gram.products, (*gram.products[1:], None), strict=False):
        if each.is_offset or (following and following.is_offset):
            continue
        if each.is_square and _is_diagonal(each.left):
            floor += each.weights @ each.left[None].power(2)
        elif not (each.is_square and np.all(each.weights >= 0)):
            sides = (_reached(side, gram.size) for side in (each.left, each.right))
            is_undamped |= min(sides, key=np.count_nonzero)
    is_undamped |= ~(floor > _LEAST_SHARE * np.abs(diagonal))
    if np.count_nonzero(is_undamped) > _MOST_UNDAMPED:
        return None
    return Damping(np.where(is_undamped, 0.0, floor), np.flatnonzero(is_undamped))


def _is_diagonal(design: Design) -> bool:
    return set(design) == {None} and bool(np.all(np.diff(design[None].indptr) <= 1))


def _reached(design: Design, size: int) -> Array:
    is_reached = np.zeros(size, dtype=bool)
    for key, matrix in design.items():
        is_reached[(key.weights if key else matrix).indices] = True
    return is_reached
