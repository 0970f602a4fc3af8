"""A covariance as a root F with FFᵀ equal to it, which need not be written out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genstory.algebra.axes import Array
from genstory.numerics.memory import refuse_square
from genstory.numerics.quadratic.gram import Sparse, dense

WRITTEN_COPIES = 8  # of a root that is written out, with what is then made of it


class Root(ABC):
    """`slopes` has a row for each quantity, and a column for each coordinate."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coordinates."""

    @abstractmethod
    def mapped(self, slopes: Array | Sparse) -> Array:
        """slopes @ F, the root of the quantities' covariance."""

    def variances(self, slopes: Array | Sparse) -> Array:
        return np.asarray(np.square(self.mapped(slopes)).sum(axis=1))

    def toarray(self) -> Array:
        way_out = "Use .se, a definition in the story, or the posterior."
        refuse_square("the whole covariance", self.size, WRITTEN_COPIES, way_out)
        return self.mapped(sparse.eye_array(self.size, format="csr"))


@dataclass(frozen=True, eq=False)
class DenseRoot(Root):
    factor: Array

    @property
    def size(self) -> int:
        return len(self.factor)

    def mapped(self, slopes: Array | Sparse) -> Array:
        return np.asarray(slopes @ self.factor)


@dataclass(frozen=True, eq=False)
class LowRankRoot(Root):
    """Of S(I + PPᵀ)⁻¹S + BBᵀ, with S diagonal and the columns of P orthogonal."""

    scale: Array  # S
    columns: Array  # P
    lengths: Array  # the root of 1 plus the square of each column's
    border: Array  # B

    @property
    def size(self) -> int:
        return len(self.scale)

    def mapped(self, slopes: Array | Sparse) -> Array:
        scaled = slopes @ sparse.diags_array(self.scale)
        shares = scaled @ self.columns / (self.lengths * (1 + self.lengths))
        return np.hstack([dense(scaled) - shares @ self.columns.T, slopes @ self.border])

    def variances(self, slopes: Array | Sparse) -> Array:
        scaled = slopes @ sparse.diags_array(self.scale)
        learnt = np.square(scaled @ self.columns) @ self.lengths**-2
        return np.asarray(
            (scaled**2).sum(axis=1) - learnt + np.square(slopes @ self.border).sum(axis=1)
        )


@dataclass(frozen=True, eq=False)
class DeferredRoot(Root):
    """Of the free coordinates, made when it is first needed. The others have no variance."""

    is_free: Array
    make: Callable[[], Root]

    @cached_property
    def _root(self) -> Root:
        return self.make()

    @property
    def size(self) -> int:
        return len(self.is_free)

    def mapped(self, slopes: Array | Sparse) -> Array:
        return self._root.mapped(slopes[:, np.flatnonzero(self.is_free)])

    def variances(self, slopes: Array | Sparse) -> Array:
        return self._root.variances(slopes[:, np.flatnonzero(self.is_free)])


@dataclass(frozen=True, eq=False)
class OversizedRoot(Root):
    """There is no room to make it, so what rests on it has a variance of NaN."""

    count: int

    @property
    def size(self) -> int:
        return self.count

    def mapped(self, slopes: Array | Sparse) -> Array:
        return np.where((slopes != 0).sum(axis=1) > 0, np.nan, 0.0)[:, None]


@dataclass(frozen=True, eq=False)
class IndependentRoots(Root):
    """Along a diagonal."""

    roots: Sequence[Root]

    @property
    def size(self) -> int:
        return sum(root.size for root in self.roots)

    def _shares(self, slopes: Array | Sparse) -> list[tuple[Root, Array | Sparse]]:
        ends = np.cumsum([0, *(root.size for root in self.roots)])
        return [(root, slopes[:, ends[k] : ends[k + 1]]) for k, root in enumerate(self.roots)]

    def mapped(self, slopes: Array | Sparse) -> Array:
        return np.hstack([root.mapped(share) for root, share in self._shares(slopes)])

    def variances(self, slopes: Array | Sparse) -> Array:
        parts = (root.variances(x) for root, x in self._shares(slopes) if (x != 0).sum())
        return np.asarray(sum(parts, np.zeros(slopes.shape[0])))
