"""The Jacobian of a quantity's elements by the coordinates, in the form that its size allows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, arrange, shape_of, size_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, constant, symbol
from genstory.numerics.quadratic.gram import Sparse
from genstory.numerics.quadratic.roots import Root
from genstory.plan.curvature.hessian import sparse_jacobian
from genstory.plan.curvature.products import Unstructured
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.objective import Derivatives
from genstory.plan.density.transforms import simplex_variances

CANCELLED = 1e-6  # a sum that is a smaller share of its terms is rounding

_SMALL = 40_000  # entries, up to which a dense matrix is the quickest
_UNCORRELATED = 1e-10  # relative, in the variance of a random mixture
_CHUNK = 1_000_000  # entries


@dataclass(frozen=True, eq=False)
class Slopes:
    """Each answer has an entry or a row for each element over `axes`."""

    coordinates: Coordinates
    x: Expression
    axes: Axes
    point: Array

    @cached_property
    def _whole(self) -> Array | Sparse | None:
        """None if it is large and has few zeros, as that of a long simplex."""
        count, size = size_of(self.x.axes), self.coordinates.size
        if self.x.is_constant:
            return np.zeros((count, size))
        if count * max(size, count) > _SMALL:
            with suppress(Unstructured):
                return sparse_jacobian(self.coordinates, self.x, self.x.axes, self.point)
        return next(self._chunks()) if count * max(size, count) <= _CHUNK else None

    def _chunks(self) -> Iterator[Array]:
        count, derivatives = size_of(self.x.axes), Derivatives(self.coordinates, [self.x])
        step = 1 + _CHUNK // max(self.coordinates.size, count)
        for at in range(0, count, step):
            units = np.eye(min(step, count - at), count, at).reshape(-1, *shape_of(self.x.axes))
            yield np.nan_to_num(derivatives.pull_back(self.point, [units]))

    def _in_order(self, rows: Array) -> Array:
        order = np.arange(size_of(self.x.axes)).reshape(shape_of(self.x.axes))
        return np.asarray(rows[arrange(order, self.x.axes, self.axes).ravel()])

    def _each(self, of_rows: Callable[[Array | Sparse], Array]) -> Array:
        parts = self._chunks() if self._whole is None else [self._whole]
        return self._in_order(np.concatenate([of_rows(part) for part in parts]))

    def mapped(self, root: Root) -> Array:
        return self._each(root.mapped)

    def variances(self, root: Root) -> Array:
        quick = self._of_simplex(root) if self._whole is None else None
        return self._each(root.variances) if quick is None else quick

    def _of_simplex(self, root: Root) -> Array | None:
        """In one pass, if x is a simplex with uncorrelated coordinates, as counts leave them."""
        coordinates = self.coordinates
        parts = zip(coordinates.unknowns, coordinates.transforms, coordinates.slices, strict=True)
        found = [x for x in parts if x[1].value is self.x and x[0].support.kind == "simplex"]
        if not found:
            return None
        unknown, transform, part = found[0]
        picks = sparse.eye_array(coordinates.size, format="csr")[part]
        each = root.variances(picks)
        signs = np.random.default_rng(0).normal(size=(2, each.size))
        mixed = signs / np.sqrt(np.where(each > 0, each, np.inf))
        if not np.allclose(root.variances(mixed @ picks), mixed**2 @ each, rtol=_UNCORRELATED):
            return None
        value = op.substitute(self.x, coordinates.at(self.point))
        own = constant(each.reshape(shape_of(transform.free.axes)), transform.free.axes)
        return np.ravel(simplex_variances(unknown, value, own).array(self.axes))

    def touches(self, marked: Array) -> Array:
        """Whether each element depends on any of the marked coordinates."""
        if not marked.any():
            return np.zeros(size_of(self.axes), dtype=bool)
        if self._whole is not None:
            return self._each(lambda rows: (rows != 0) @ (1.0 * marked) > 0)
        # One derivative, along a mixture of them in which nothing cancels.
        way = self.coordinates.at(marked * np.random.default_rng(0).uniform(1, 2, marked.size))
        weight, symbols = symbol(" weight", self.x.axes), self.coordinates.symbols
        pulled = gradients(op.contract(self.x, weight, self.x.axes), symbols)
        pairs = zip(pulled, symbols, strict=True)
        along = op.add_all(op.contract(part, way[free], free.axes) for part, free in pairs)
        change = op.substitute(gradients(along, [weight])[0], self.coordinates.at(self.point))
        return np.asarray(np.nan_to_num(change.array(self.axes)).ravel() != 0)

    def moves(self, directions: Array | Sparse) -> Array:
        """Whether each element changes along any direction, by more than terms that cancel."""
        if np.all((directions != 0).sum(axis=0) <= 1):
            return self.touches((directions != 0).sum(axis=1) > 0)

        def of_rows(rows: Array | Sparse) -> Array:
            excess = abs(rows @ directions) - CANCELLED * (abs(rows) @ abs(directions))
            return np.asarray((excess > 0).sum(axis=1) > 0)

        return self._each(of_rows)
