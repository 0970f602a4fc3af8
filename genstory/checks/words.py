"""Naming things in a check's message."""

from typing import Any

import numpy as np


def element_name(name: str, like: Any, position: int) -> str:
    """`a[Leeds]`: the element at a flat position of a labelled array, its draws left aside."""
    dims = [dim for dim in getattr(like, "dims", ()) if dim not in ("chain", "draw")]
    index = np.unravel_index(position, [like.sizes[dim] for dim in dims])
    labels = [str(like[dim].values[k]) for dim, k in zip(dims, index, strict=True)]
    return f"{name}[{', '.join(labels)}]" if labels else name


def apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with enough digits to tell them apart."""
    digits = next((n for n in range(4, 17) if f"{first:.{n - 1}g}" != f"{second:.{n - 1}g}"), 4)
    return f"{first:.{digits}g}", f"{second:.{digits}g}"
