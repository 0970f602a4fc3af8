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
_IN_NULL_SPACE = 1e-7  # a coefficient with more of its length there is not identified
_PERFECT_FIT = 1e-28  # of the targets' sum of squares; a smaller residual is rounding


class Rows(NamedTuple):
    """Equations design × β ≈ target, whose errors have variance 1, or that of their `group`."""

    design: Any  # dense or sparse
    target: Array
    group: Array  # the place of an unknown spread, or -1; one number may stand for all rows


@dataclass(frozen=True, eq=False)
class Squares:
    mean: Array
    root: Any  # root × rootᵀ is (XᵀX)⁻¹; dense or sparse
    whitener: Any  # whitenerᵀ × whitener is XᵀX
    log_determinant: float  # of the whitener
    unidentified: Array  # the coefficients that the rows do not settle
    residual: Array  # the sum of squares of each group, with that of -1 last


def _decomposed(factor: Array, is_gram: bool) -> tuple[Array, Array, float, Array]:
    """Root, whitener, log determinant and what is unidentified, from R or XᵀX, free of units."""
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
    unidentified = np.linalg.norm(vectors[:, ~kept], axis=1) > _IN_NULL_SPACE
    return root, (vectors * sizes).T * units, float(np.log(sizes * units).sum()), unidentified


def _by_qr(rows: Iterator[Rows], size: int) -> tuple[Array, Any, Any, float, Array]:
    qr_factor = np.zeros((size + 1, size + 1))
    for design, target, _ in rows:
        qr_factor = np.linalg.qr(np.vstack([qr_factor, np.column_stack([design, target])]), "r")
    factor = qr_factor[:size, :size]
    decomposition = _decomposed(factor, is_gram=False)
    root = decomposition[0]
    return (root @ ((factor @ root).T @ qr_factor[:size, size]), *decomposition)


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
    blocks: list[tuple[Any, Any, float, Array]] = [(*singles, np.log(safe).sum(), lengths == 0)]
    ends = alone + np.cumsum([0, *counts[counts > 1]])
    for part in map(slice, ends[:-1], ends[1:]):
        blocks.append(_decomposed(gram[part, part].toarray(), is_gram=True))
    roots, whiteners, logs, flags = zip(*blocks, strict=True)
    back = np.argsort(order)
    root = sparse.csr_array(sparse.block_diag(roots))[back]
    whitener = sparse.csr_array(sparse.block_diag(whiteners))[:, back]
    return root @ (root.T @ moment), root, whitener, sum(logs), np.concatenate(flags)[back]


def least_squares(
    rows: Callable[[], Iterator[Rows]], groups: Array, spreads: int, is_sparse: bool
) -> Squares:
    """Two passes: one to solve, and one for the residuals and a step of iterative refinement.

    `groups` has each coefficient's variance group, by the end of the first pass.
    """
    size = len(groups)
    solver = _by_components if is_sparse else _by_qr
    mean, root, whitener, log_determinant, unidentified = solver(rows(), size)
    slope, (residual, total) = np.zeros(size), np.zeros((2, spreads + 1))
    for design, target, group in rows():
        errors = target - design @ mean
        slope += design.T @ errors
        residual += _group_sums(group, errors * errors, spreads)
        total += _group_sums(group, target * target, spreads)
    step = root @ (root.T @ slope)
    residual -= _group_sums(np.maximum(groups, -1), step * slope, spreads)
    residual[residual <= _PERFECT_FIT * total] = 0
    return Squares(mean + step, root, whitener, log_determinant, unidentified, residual)


def _group_sums(group: Array, amounts: Array, spreads: int) -> Array:
    if len(group) == 1:
        amounts = amounts.sum(keepdims=True)
    return np.bincount(group % (spreads + 1), amounts, spreads + 1)
