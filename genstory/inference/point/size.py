"""Refuse a search whose dense matrices cannot fit in memory."""

from collections.abc import Sequence

from genstory.algebra.axes import size_of
from genstory.model.bound import BoundModel, Unknown
from genstory.numerics.memory import MEMORY_VARIABLE, largest_square, memory_gb, square_gb
from genstory.plan.density.transforms import TRANSFORMS
from genstory.plan.modes import Intractable

TOO_LARGE = "too_large"  # the kind of its notice
_COPIES = 12  # of the Hessian's size, measured at the peak of a fit of fixed effects
_JOINT_COPIES = 3  # the covariance and two forms of its factor
_SMALL = 100  # numbers, for which the machine is not asked


class TooLarge(Intractable):
    def __init__(self, why: str, fix: str) -> None:
        super().__init__(why)
        self.fix = fix


def refuse_blocks(blocks: Sequence[BoundModel]) -> None:
    """Each is searched alone, but the errors and the covariance are dense across them all."""
    for block in blocks:
        refuse_dense(block.parameters)
    refuse_dense([unknown for block in blocks for unknown in block.parameters], _JOINT_COPIES)


def refuse_dense(parameters: Sequence[Unknown], copies: int = _COPIES) -> None:
    sizes = {u.name: _free_numbers(u) for u in parameters if not u.is_discrete}
    size = sum(sizes.values())
    if size <= _SMALL or (needed := square_gb(size, copies)) <= (memory := memory_gb()):
        return
    largest = max(sizes, key=sizes.__getitem__)
    raise TooLarge(
        f"the search holds dense matrices of {size:,} × {size:,} numbers, which take about "
        f"{needed:,.3g} GB, and there are {memory:,.3g} GB. The largest part is {largest}, "
        f"with {sizes[largest]:,}",
        f"About {largest_square(memory, copies):,} numbers fit. Use fewer; or, if {largest} has a "
        "value for each group, draw it from a Normal with an unknown spread, so that it is "
        "integrated out; or use story.exact, if the priors are conjugate, or story.posterior. "
        f"The environment variable {MEMORY_VARIABLE} overrides the memory that was detected.",
    )


def _free_numbers(unknown: Unknown) -> int:
    return size_of(TRANSFORMS[unknown.support.kind](unknown).free.axes)
