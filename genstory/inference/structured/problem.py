"""A problem whose Hessian has structure, and Newton's equations for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, arrange
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression
from genstory.algebra.linear import affine, elements_of
from genstory.algebra.operation import Op
from genstory.algebra.program import Program
from genstory.inference.diagnosis.maximum import Problem
from genstory.inference.optimize.search_basis import places_of
from genstory.numerics.memory import fits
from genstory.numerics.quadratic.arrow import Arrow, factored, layout_of
from genstory.numerics.quadratic.gram import Entries, Gram
from genstory.plan.curvature.hessian import Curvature
from genstory.plan.curvature.products import Unstructured
from genstory.plan.density.coordinates import Coordinates

FACTOR_COPIES = 6  # of the dense border, at the peak of its factorisation


class Penalties:
    """What each coordinate's absolute value costs. Raises `Unstructured` for any other kink."""

    def __init__(
        self, coordinates: Coordinates, total: Expression, kinks: tuple[Expression, ...]
    ) -> None:
        self._coordinates, self._kinks = coordinates, kinks
        self._elements = [_elements(coordinates, kink) for kink in kinks]
        self._slopes = gradients(total, kinks)
        self._program = Program(coordinates.symbols, self._slopes)

    def at(self, point: Array) -> Array:
        arrays, costs = self._program(*self._coordinates.split(point)), np.zeros(point.size)
        parts = zip(self._kinks, self._slopes, arrays, self._elements, strict=True)
        for kink, slope, array, (places, sizes) in parts:
            weights = arrange(array, slope.axes, kink.axes).ravel()
            costs -= np.bincount(places, weights * sizes, point.size)
        return costs


def _elements(coordinates: Coordinates, kink: Expression) -> tuple[Array, Array]:
    """For each element of an absolute value, the coordinate in it and the size of its multiple."""
    form = affine(kink.arguments[0], coordinates.symbols) if kink.operation == Op.ABS else None
    found = elements_of(form, kink.axes) if form else None
    if not (form and found) or np.any(form.offset.array(kink.axes).ravel()[found[2] != 0]):
        raise Unstructured
    places = places_of(coordinates, [found[0]])[found[1]]
    if coordinates.is_transformed[places].any():
        raise Unstructured
    return places, np.abs(found[2])


@dataclass(frozen=True, eq=False)
class Structured:
    problem: Problem
    curvature: Curvature
    penalties: Penalties | None

    @cached_property
    def _owners(self) -> Array:
        sizes = [part.stop - part.start for part in self.problem.plan.coordinates.slices]
        return np.repeat(np.arange(len(sizes)), sizes)

    def entries(self, gram: Gram) -> Entries:
        """Raises `Unstructured` if they would not fit in memory."""
        if not fits(gram.widest, FACTOR_COPIES):
            raise Unstructured
        return gram.entries()

    def factor(self, matrix: Entries, free: Array) -> Arrow | None:
        """Of the rows and columns of these coordinates; None if it is not semidefinite."""
        owners = self._owners[free]
        groups = np.split(np.arange(len(free)), np.flatnonzero(np.diff(owners)) + 1)
        layout = layout_of(matrix, groups)
        if not fits(len(layout.border), FACTOR_COPIES):
            raise Unstructured
        return factored(matrix, layout)


def structured(problem: Problem) -> Structured:
    """Raises `Unstructured`."""
    plan = problem.plan
    if not isinstance(plan.likelihood, Expression) or problem.constraints:
        raise Unstructured
    total = op.add_all([plan.likelihood, problem.term])
    kinks = problem.nonsmooth.nodes if problem.nonsmooth else ()
    penalties = Penalties(plan.coordinates, total, kinks) if kinks else None
    return Structured(problem, Curvature(plan.coordinates, total), penalties)
