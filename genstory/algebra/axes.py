"""Named axes, and moving arrays between layouts."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genstory.errors import GenstoryError

type Array = NDArray[Any]

# Arrays are laid out in this order. Rows come last, where NumPy's inner loop is.
BATCH, STATE, LABEL, ROW = range(4)

MAXIMUM_ELEMENTS = 1_000_000_000


class Axis(NamedTuple):
    kind: int
    name: str
    size: int
    copy: int = 0  # tells apart two uses of one axis, as in a covariance matrix

    def twin(self, copy: int = 1) -> "Axis":
        return self._replace(copy=copy)


type Axes = tuple[Axis, ...]


def ordered(*groups: Iterable[Axis]) -> Axes:
    """All the axes of the groups, once each, in the order of the layout."""
    return tuple(sorted({axis for group in groups for axis in group}))


def without(axes: Iterable[Axis], dropped: Iterable[Axis]) -> Axes:
    gone = set(dropped)
    return tuple(axis for axis in axes if axis not in gone)


def shape_of(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.size for axis in axes)


def size_of(axes: Iterable[Axis]) -> int:
    return prod(shape_of(axes))


def refuse_huge(axes: Axes) -> None:
    if size_of(axes) > MAXIMUM_ELEMENTS:
        sizes = " × ".join(f"{axis.size:,} ({axis.name})" for axis in axes)
        raise GenstoryError(
            f"this needs an array of {sizes} numbers, and the limit is {MAXIMUM_ELEMENTS:,}.",
            fix="Use fewer of one of them.",
        )


def padded_shape(axes: Sequence[Axis], onto: Sequence[Axis]) -> tuple[int, ...]:
    return tuple(axis.size if axis in axes else 1 for axis in onto)


def arrange(array: Any, axes: Sequence[Axis], onto: Sequence[Axis]) -> Array:
    """A view of an array over `axes` as one over `onto`, which holds them in any order."""
    if axes == onto and getattr(array, "shape", None) == tuple([axis.size for axis in onto]):
        view: Array = np.asarray(array).view()
        view.flags.writeable = False
        return view
    order = [axes.index(axis) for axis in onto if axis in axes]
    padded = np.transpose(array, order).reshape(padded_shape(axes, onto))
    return np.broadcast_to(padded, shape_of(onto))
