"""Least squares over rows that come a slice at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from genstory.algebra.axes import Array
from genstory.exact.forms.layout import NoClosedForm

MOST_COUPLED = 2_000  # coefficients that depend on one another
_SINGULAR = 1e-12  # relative to the largest singular value, or eigenvalue of XᵀX
_IN_A_RIDGE = 1e-7


class Rows(NamedTuple):
    """Equations design × β ≈ target, whose errors have variance 1, or that of their `owner`."""

    design: Any  # dense or sparse
    target: Array
    owner: Array  # the place of an unknown spread, or -1; one number may stand for all rows


@dataclass(frozen=True, eq=False)
class Squares:
    mean: Array
    root: Any  # root × rootᵀ is (XᵀX)⁻¹; dense or sparse
    whitener: Any  # whitenerᵀ × whitener is XᵀX
    log_determinant: float  # of the whitener
    in_ridge: Array  # the coefficients that the rows do not settle
    residual: Array  # the sum of squares of each owner, with that of -1 last


def _decomposed(factor: Array, is_gram: bool) -> tuple[Array, Array, float, Array]:
    """Root, whitener, log determinant and ridge, from R or XᵀX, free of the columns' units."""
    units = np.sqrt(np.diag(factor)) if is_gram else np.linalg.norm(factor, axis=0)
    units = np.where(units > 0, units, 1.0)
    if is_gram:
        sizes, vectors = np.linalg.eigh(factor / np.outer(units, units))
    else:
        _, sizes, transposed = np.linalg.svd(factor / units)
        vectors = transposed.T
    kept = sizes > _SINGULAR * sizes.max(initial=0)
    sizes = np.where(kept, np.abs(sizes) ** (0.5 if is_gram else 1.0), 1.0)
    root = vectors * (kept / sizes) / units[:, None]
    in_ridge = np.linalg.norm(vectors[:, ~kept], axis=1) > _IN_A_RIDGE
    return root, (vectors * sizes).T * units, float(np.log(sizes * units).sum()), in_ridge


def _by_qr(rows: Iterator[Rows], size: int) -> tuple[Array, Any, Any, float, Array]:
    qr_factor = np.zeros((size + 1, size + 1))
    for design, target, _ in rows:
        qr_factor = np.linalg.qr(np.vstack([qr_factor, np.column_stack([design, target])]), "r")
    factor = qr_factor[:size, :size]
    found = _decomposed(factor, is_gram=False)
    root = found[0]
    return (root @ ((factor @ root).T @ qr_factor[:size, size]), *found)


def _by_components(rows: Iterator[Rows], size: int) -> tuple[Array, Any, Any, float, Array]:
    """For sparse designs, as of one coefficient for each label, which fall apart into groups."""
    from scipy.sparse.csgraph import connected_components

    gram, moment = sparse.csr_array((size, size)), np.zeros(size)
    for design, target, _ in rows:
        gram, moment = gram + design.T @ design, moment + design.T @ target
    component = connected_components(gram, directed=False)[1]
    counts = np.bincount(component)
    if counts.max() > MOST_COUPLED:
        raise NoClosedForm(f"more than {MOST_COUPLED:,} coefficients depend on one another")
    order = np.lexsort((component, counts[component] > 1))
    gram, alone = gram[order][:, order], int(np.sum(counts == 1))
    lengths = np.sqrt(gram.diagonal()[:alone])
    safe = np.where(lengths > 0, lengths, 1.0)
    singles = sparse.diags_array((lengths > 0) / safe), sparse.diags_array(safe)
    found: list[tuple[Any, Any, float, Array]] = [(*singles, np.log(safe).sum(), lengths == 0)]
    ends = alone + np.cumsum([0, *counts[counts > 1]])
    for part in map(slice, ends[:-1], ends[1:]):
        found.append(_decomposed(gram[part, part].toarray(), is_gram=True))
    roots, whiteners, logs, ridges = zip(*found, strict=True)
    back = np.argsort(order)
    root = sparse.csr_array(sparse.block_diag(roots))[back]
    whitener = sparse.csr_array(sparse.block_diag(whiteners))[:, back]
    return root @ (root.T @ moment), root, whitener, sum(logs), np.concatenate(ridges)[back]


def least_squares(
    rows: Callable[[], Iterator[Rows]], owners: Array, spreads: int, is_sparse: bool
) -> Squares:
    """Two passes: one to solve, and one for the residuals and a step of refinement.

    `owners` has each coefficient's owner, by the end of the first pass.
    """
    size = len(owners)
    solver = _by_components if is_sparse else _by_qr
    mean, root, whitener, log_determinant, in_ridge = solver(rows(), size)
    slope, (residual, total) = np.zeros(size), np.zeros((2, spreads + 1))
    for design, target, owner in rows():
        errors = target - design @ mean
        slope += design.T @ errors
        residual += _owned(owner, errors * errors, spreads)
        total += _owned(owner, target * target, spreads)
    step = root @ (root.T @ slope)
    residual -= _owned(np.maximum(owners, -1), step * slope, spreads)
    residual[residual <= 1e-28 * total] = 0  # a perfect fit, but for rounding
    return Squares(mean + step, root, whitener, log_determinant, in_ridge, residual)


def _owned(owner: Array, amounts: Array, spreads: int) -> Array:
    if len(owner) == 1:
        amounts = amounts.sum(keepdims=True)
    return np.bincount(owner % (spreads + 1), amounts, spreads + 1)
