"""Dense linear algebra that NumPy has no one call for."""

import numpy as np

from genstory.algebra.axes import Array

_BLOCK = 2048  # rows factored at a time, in the cache


def qr_factor(columns: Array) -> Array:
    """A short R with RᵀR = CᵀC, by tall-skinny QR: that of stacked factors is that of all rows."""
    step = max(_BLOCK, 4 * columns.shape[1])
    while len(columns) > step:
        starts = range(0, len(columns), step)
        columns = np.vstack([np.linalg.qr(columns[at : at + step], mode="r") for at in starts])
    return np.linalg.qr(columns, mode="r")
