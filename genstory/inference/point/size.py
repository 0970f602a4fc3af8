"""Refuse a search whose dense matrices cannot fit in memory."""

from collections.abc import Sequence

from genstory.algebra.axes import size_of
from genstory.model.bound import BoundModel, Unknown
from genstory.numerics.memory import MEMORY_VARIABLE, fits, largest_square, memory_gb, square_needs
from genstory.plan.density.transforms import TRANSFORMS
from genstory.plan.modes import Intractable

TOO_LARGE = "too_large"  # the kind of its notice
_WIDE = 40  # numbers; with fewer, dense matrices are as quick
_COPIES = 12  # of the Hessian's size, measured at the peak of a fit of fixed effects


class TooLarge(Intractable):
    def __init__(self, why: str, fix: str) -> None:
        super().__init__(why)
        self.fix = fix


def is_wide(block: BoundModel) -> bool:
    """Whether it has many continuous parameters, and no other unknowns."""
    if block.partitions or any(u.is_latent or u.is_discrete for u in block.unknowns):
        return False
    return sum(map(_free_numbers, block.parameters)) >= _WIDE


def refuse_dense(parameters: Sequence[Unknown]) -> None:
    sizes = {u.name: _free_numbers(u) for u in parameters if not u.is_discrete}
    if fits(size := sum(sizes.values()), _COPIES):
        return
    largest = max(sizes, key=sizes.__getitem__)
    raise TooLarge(
        f"the search holds {square_needs(size, _COPIES)}. The largest part is {largest}, "
        f"with {sizes[largest]:,}",
        f"About {largest_square(memory_gb(), _COPIES):,} numbers fit; and far more in a story with "
        "no latents and one finite, unique peak, which priors help to give. Use fewer; or, if "
        f"{largest} has a value for each group, draw it from a Normal with an unknown spread, so "
        "that it is integrated out; or use story.exact, if the priors are conjugate, or "
        "story.posterior. "
        f"The environment variable {MEMORY_VARIABLE} overrides the memory that was detected.",
    )


def _free_numbers(unknown: Unknown) -> int:
    return size_of(TRANSFORMS[unknown.support.kind](unknown).free.axes)
