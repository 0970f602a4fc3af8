"""Directions in which to search, so that units and uncentred predictors make no difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import Expression, symbols_in
from genstory.algebra.linear import affine, linear_pieces
from genstory.numerics.linalg import qr_factor
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.modes import ModePlan

RANK_TOLERANCE = 1e-13  # of the largest singular value; a smaller one is only rounding
_NULL_ENTRY = 1e-7  # a smaller entry of a unit null vector is only rounding
_DEPENDENT_NORMALS = 1e-10  # a singular value below which unit normals are linearly dependent
_NEGLIGIBLE_ENTRY = 1e-12  # of a row of the basis, an entry is what cancellation has left
_WILD = 1e4  # times the median size of an entry in its column
_WELL_CONDITIONED = 1e6  # so far from singular that more rows cannot make it so
_TYPICAL_ROWS = 1000
_LARGEST_DESIGN = 60_000_000  # entries; wider symbols, such as group effects, keep their own axes


@dataclass(frozen=True, eq=False)
class SearchBasis:
    directions: Array  # columns; a coordinate on a log or logit scale has one to itself
    null: Array  # columns along which no linear predictor changes at all


def straight_symbols(coordinates: Coordinates) -> list[Expression]:
    """The free symbols that are on no log or logit scale."""
    pairs = zip(coordinates.symbols, coordinates.slices, strict=True)
    return [
        x for x, part in pairs if size_of(x.axes) and not coordinates.is_transformed[part].any()
    ]


def places_of(coordinates: Coordinates, symbols: Sequence[Expression]) -> Array:
    """The symbols' positions in the flat vector."""
    parts = (coordinates.slices[coordinates.symbols.index(x)] for x in symbols)
    return np.array([k for part in parts for k in range(part.start, part.stop)], dtype=np.intp)


def design_basis(plan: ModePlan, term: Expression) -> SearchBasis:
    """Whitens the linear predictors' design, which is better conditioned than any Hessian."""
    coordinates = plan.coordinates
    roots = [term, *([plan.likelihood] if isinstance(plan.likelihood, Expression) else [])]
    if len(roots) == 1:
        roots += _inputs(plan)
    symbols = [x for x in straight_symbols(coordinates) if x in symbols_in(*roots)]
    rows = sum(size_of(piece.axes) for piece in linear_pieces(roots, symbols))
    growth = plan.summed.source.growth if plan.summed else 1
    symbols = [x for x in symbols if size_of(x.axes) * rows * growth <= _LARGEST_DESIGN]
    places, identity = places_of(coordinates, symbols), np.eye(coordinates.size)
    if len(places) < 2:
        return SearchBasis(identity, identity[:, :0])
    designs = _factors(plan, roots, symbols)
    # The sample alone may lack a direction that all the rows have.
    if plan.summed and not _has_every_direction(np.vstack(designs)):
        designs.append(plan.summed.fold(partial(_partition_factor, symbols), _stacked))
    spanning, null = whitening(np.vstack(designs))
    others = np.delete(identity, places, axis=1)
    return SearchBasis(
        np.hstack([identity[:, places] @ spanning, others]), identity[:, places] @ null
    )


def _has_every_direction(design: Array) -> bool:
    norms = np.linalg.norm(design, axis=0)
    is_usable = len(design) >= len(norms) and np.all((norms > 0) & (norms < np.inf))
    return bool(is_usable and np.linalg.cond(design / norms) < _WELL_CONDITIONED)


def _inputs(plan: ModePlan) -> list[Expression]:
    values = plan.coordinates.values
    lines = (v for v in plan.model.variables if v.is_observed or v.symbol not in values)
    return op.substitute_all([x for variable in lines for x in variable.inputs()], values)


def _factors(plan: ModePlan, roots: list[Expression], symbols: list[Expression]) -> list[Array]:
    """The triangular factor of each linear predictor's design."""
    forms = ((piece, affine(piece, symbols)) for piece in linear_pieces(roots, symbols))
    whole = (form.dense(piece.axes, symbols) for piece, form in forms if form)
    saturates = any(variable.distribution.is_discrete for variable in plan.model.observed)
    return [qr_factor(without_outliers(design) if saturates else design) for design in whole]


def _partition_factor(symbols: list[Expression], plan: ModePlan, _: object) -> Array:
    width = sum(size_of(x.axes) for x in symbols)
    return _stacked([np.zeros((1, width)), *_factors(plan, _inputs(plan), symbols)])


def _stacked(factors: Sequence[Array]) -> Array:
    return qr_factor(np.nan_to_num(np.vstack(factors), posinf=0.0, neginf=0.0))


def without_outliers(design: Array) -> Array:
    """With each wild row scaled down, since it would leave all the others parallel.

    Behind a link that saturates, such a row has no more say than any other.
    """
    some = np.ma.masked_equal(np.abs(design[:: 1 + len(design) // _TYPICAL_ROWS]), 0)
    typical = np.ma.median(some, axis=0).filled(np.inf) if some.size else np.inf
    sizes = np.abs(design / typical).max(axis=1, keepdims=True, initial=0.0)
    return np.asarray(design / np.where(sizes > _WILD, sizes, 1.0))


def whitening(design: Array) -> tuple[Array, Array]:
    """Directions that make the design orthonormal, and those that it maps to zero."""
    design = np.nan_to_num(design, posinf=0.0, neginf=0.0)
    norms = np.linalg.norm(design, axis=0)
    norms = np.where(norms > 0, norms, 1.0)
    _, sizes, right = np.linalg.svd(qr_factor(design / norms))
    rank = int(np.sum(sizes > RANK_TOLERANCE * sizes.max(initial=0.0)))
    null = np.where(np.abs(right[rank:]) > _NULL_ENTRY, right[rank:], 0.0)
    return (right[:rank] / norms).T / sizes[:rank], (null / norms).T


def restricted(basis: Array, normals: Array) -> Array:
    """The part of the basis along which each row of `normals` stays constant."""
    if not len(normals) or not basis.size:
        return basis
    jacobian = normals @ basis
    touched = jacobian.any(axis=0)
    lengths = np.linalg.norm(jacobian, axis=1, keepdims=True)
    unit_normals = jacobian[:, touched] / np.where(lengths, lengths, 1.0)
    _, sizes, right = np.linalg.svd(qr_factor(unit_normals))
    kept = basis[:, touched] @ right[int(np.sum(sizes > _DEPENDENT_NORMALS)) :].T
    kept[np.abs(kept) < _NEGLIGIBLE_ENTRY * np.linalg.norm(basis, axis=1, keepdims=True)] = 0.0
    kept[normals[np.count_nonzero(normals, axis=1) == 1].any(axis=0)] = 0.0
    return np.hstack([kept, basis[:, ~touched]])
