"""The intrinsic conditional autoregression as a sum of patterns with independent weights."""

import numpy as np

from genstory.algebra.axes import Array

MOST_AREAS = 4_000
_TIED = 1e-7  # eigenvalues closer than this count as one


def patterns(adjacency: Array) -> tuple[Array, Array]:
    """Orthonormal patterns over (area, pattern), and each weight's sd when the ICAR's is 1.

    They sum to zero over each connected set of areas. An area with no neighbour is independent.

    >>> values, sds = patterns(np.array([[0.0, 1.0], [1.0, 0.0]]))
    >>> (values * sds).round(3).ravel().__abs__().tolist()
    [0.5, 0.5]
    """
    from scipy.sparse.csgraph import connected_components

    degrees = adjacency.sum(axis=1)
    flat = connected_components(adjacency, directed=False)[0] - int(np.sum(degrees == 0))
    precisions, vectors = np.linalg.eigh(np.diag(np.where(degrees, degrees, 1)) - adjacency)
    precisions, vectors = precisions[flat:], vectors[:, flat:]
    # LAPACK's signs, and its choice among tied patterns, differ by machine; a saved fit's must not.
    breaks = np.flatnonzero(np.diff(precisions) > _TIED * precisions[1:]) + 1
    for tied in np.split(np.arange(len(precisions)), breaks):
        fixed = np.sin(np.outer(np.arange(1, len(degrees) + 1) ** 2, np.arange(1, len(tied) + 1)))
        turn, triangle = np.linalg.qr(vectors[:, tied].T @ fixed)
        vectors[:, tied] = vectors[:, tied] @ (turn * np.where(np.diag(triangle) < 0, -1, 1))
    return vectors, precisions**-0.5
