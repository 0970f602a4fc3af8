"""Conjugate gradients on a sum of products, and proof that it is definite with no factor of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genstory.algebra.axes import Array
from genstory.numerics.quadratic.gram import Design, Gram, Product, Sparse
from genstory.numerics.quadratic.roots import LowRankRoot, Root

type Linear = Callable[[Array], Array]

MOST_ITERATIONS = 500
_ROUGH_LIMITS = (1e-9, 30)  # on the residual, and on the iterations
_MOST_UNDAMPED = 8  # each costs a solve
_LEAST_SHARE = 1e-7  # of the diagonal; as a bound on the least eigenvalue, it must be clear of zero
_SCHUR_TOLERANCE = 1e-7  # of the residual; the complement's error is of its square


def conjugate_gradients(
    times: Linear, side: Array, near: Linear, tolerance: float, most: int = MOST_ITERATIONS
) -> tuple[Array, bool]:
    """The solution, with `near` for the inverse; and whether it was reached.

    SciPy's solvers do not stop at a matrix that is not definite, and after PyMC they import JAX.
    """
    solution, residual, direction = np.zeros(side.size), side, near(side)
    size = float(residual @ direction)
    enough = tolerance**2 * size
    for _ in range(most):
        if size <= enough:
            break
        image = times(direction)
        if not (curvature := float(direction @ image)) > 0:
            break
        solution = solution + size / curvature * direction
        residual = residual - size / curvature * image
        scaled = near(residual)
        size, before = float(residual @ scaled), size
        direction = scaled + size / before * direction
    return solution, size <= enough


def rough_least_squares(design: Sparse, response: Array) -> Array:
    """By the normal equations, which is enough for a start."""
    squares = design.power(2).sum(axis=0)
    scale, turned = 1 / np.where(squares > 0, squares, 1.0), design.T
    return conjugate_gradients(
        lambda x: turned @ (design @ x), turned @ response, scale.__mul__, *_ROUGH_LIMITS
    )[0]


@dataclass(frozen=True, eq=False)
class Damping:
    """Without the undamped rows and columns, the matrix is this diagonal plus a semidefinite one.

    A ridge penalty is such a diagonal, and an intercept that has none is undamped.
    """

    floor: Array
    undamped: Array  # places
    squares: tuple[Product, ...] | None  # the semidefinite part, if it is a sum of plain squares

    @property
    def rows(self) -> int:
        """A bound on the rank of the semidefinite part."""
        return (
            self.floor.size if self.squares is None else sum(len(x.weights) for x in self.squares)
        )

    def root(self, border: Array) -> Root:
        """For fewer rows than columns, by Woodbury's identity."""
        scale = np.where(self.floor > 0, self.floor, np.inf) ** -0.5
        parts = [x.root(scale.size) for x in self.squares or ()]
        rows = parts[0] if len(parts) == 1 else np.vstack([np.zeros((0, scale.size)), *parts])
        rows *= scale
        values, vectors = np.linalg.eigh(rows @ rows.T)
        return LowRankRoot(scale, rows.T @ vectors, np.sqrt(1 + np.maximum(values, 0)), border)

    def border(self, gram: Gram, diagonal: Array) -> Array | None:
        """Columns of the inverse's root for the undamped; None unless the matrix is definite."""
        scale = np.where(self.floor > 0, 1 / diagonal, 0.0)
        columns = np.zeros((len(self.undamped), gram.size))
        for column, place in zip(columns, self.undamped, strict=True):
            column[place] = diagonal[place] ** -0.5
            side = gram.times(column)
            rest, is_solved = conjugate_gradients(gram.times, side, scale.__mul__, _SCHUR_TOLERANCE)
            if not is_solved:
                return None
            column -= rest
        schur = columns @ np.reshape([gram.times(column) for column in columns], columns.shape).T
        if not np.isfinite(schur).all():
            return None
        values, vectors = np.linalg.eigh(schur)
        return columns.T @ vectors / np.sqrt(values) if np.all(values > _LEAST_SHARE) else None


def damping_of(gram: Gram, diagonal: Array) -> Damping | None:
    floor, is_undamped = np.zeros(gram.size), np.zeros(gram.size, dtype=bool)
    squares = list[Product]()
    for each, following in zip(gram.products, (*gram.products[1:], None), strict=False):
        if each.is_offset or (following and following.is_offset):
            continue
        if each.is_square and _is_diagonal(each.left):
            floor += each.weights @ each.left[None].power(2)
        elif each.is_square and np.all(each.weights >= 0):
            squares.append(each)
        else:
            sides = (_reached(side, gram.size) for side in (each.left, each.right))
            is_undamped |= min(sides, key=np.count_nonzero)
    is_undamped |= ~(floor > _LEAST_SHARE * np.abs(diagonal))
    if np.count_nonzero(is_undamped) > _MOST_UNDAMPED:
        return None
    plain = None if any(each.is_offset for each in gram.products) else tuple(squares)
    return Damping(np.where(is_undamped, 0.0, floor), np.flatnonzero(is_undamped), plain)


def _is_diagonal(design: Design) -> bool:
    return set(design) == {None} and bool(np.all(np.diff(design[None].indptr) <= 1))


def _reached(design: Design, size: int) -> Array:
    is_reached = np.zeros(size, dtype=bool)
    for key, matrix in design.items():
        is_reached[(key.weights if key else matrix).indices] = True
    return is_reached
