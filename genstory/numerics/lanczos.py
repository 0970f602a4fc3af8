"""The outlying eigenvalues of a symmetric matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from genstory.algebra.axes import Array

_EXHAUSTED = 1e-6  # the share of a product that is new, below which the space is invariant


def ritz_pairs(times: Callable[[Array], Array], start: Array, steps: int) -> tuple[Array, Array]:
    """Values, rising, and orthonormal columns, by Lanczos' method with full reorthogonalisation.

    The products may be inexact. It stops early at one that is not finite.
    """
    basis, products = np.zeros((steps, start.size)), np.zeros((steps, start.size))
    vector, count = start / np.linalg.norm(start), 0
    while count < steps and np.isfinite(product := times(vector)).all():
        basis[count], products[count], vector = vector, product, product
        count += 1
        for _ in range(2):
            vector = vector - (basis[:count] @ vector) @ basis[:count]
        if not (length := np.linalg.norm(vector)) > _EXHAUSTED * np.linalg.norm(product):
            break
        vector = vector / length
    projected = basis[:count] @ products[:count].T
    values, vectors = np.linalg.eigh((projected + projected.T) / 2)
    return values, basis[:count].T @ vectors
