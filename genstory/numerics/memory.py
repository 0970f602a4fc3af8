"""How much memory this process can ever have, so that what cannot fit is refused untried."""

import os
import sys
from contextlib import suppress
from math import inf, isqrt
from pathlib import Path

from genstory.errors import GenstoryError

MEMORY_VARIABLE = "GENSTORY_MEMORY_GB"
BYTES_PER_GB, BYTES_PER_NUMBER = 1e9, 8
_SMALL = 100  # rows and columns, for which the machine is not asked
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def gigabytes_from(variable: str, default: float) -> float:
    """The setting of an environment variable."""
    given = os.environ.get(variable, default)
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given)
    raise GenstoryError(f"{variable} is {given!r}.", fix="Set it to a number of gigabytes.")


def memory_gb() -> float:
    """The least of the machine's memory, the container's and the process's, unless it is set."""
    limits = [inf]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        soft = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += [limit for limit in soft if limit > 0]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(path).read_text()))
    return gigabytes_from(MEMORY_VARIABLE, min(limits) / BYTES_PER_GB)


def square_gb(size: int, copies: int) -> float:
    return copies * BYTES_PER_NUMBER * size**2 / BYTES_PER_GB


def largest_square(gigabytes: float, copies: int) -> int:
    return isqrt(int(gigabytes * BYTES_PER_GB / (copies * BYTES_PER_NUMBER)))


def fits(size: int, copies: int) -> bool:
    """Whether there is room for so many square matrices."""
    return size <= _SMALL or square_gb(size, copies) <= memory_gb()


def square_needs(size: int, copies: int) -> str:
    return (
        f"dense matrices of {size:,} × {size:,} numbers, which take about "
        f"{square_gb(size, copies):,.3g} GB, and there are {memory_gb():,.3g} GB"
    )


def refuse_square(what: str, size: int, copies: int, way_out: str) -> None:
    if not fits(size, copies):
        fix = f"{way_out} {MEMORY_VARIABLE} overrides the memory that was detected."
        raise GenstoryError(f"{what} needs {square_needs(size, copies)}.", fix=fix)
