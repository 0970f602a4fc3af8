"""How much memory this process can ever have, so that what cannot fit is refused untried."""

import os
import sys
from contextlib import suppress
from math import inf, isqrt
from pathlib import Path

from genstory.errors import GenstoryError

MEMORY_VARIABLE = "GENSTORY_MEMORY_GB"
BYTES_PER_GB, BYTES_PER_NUMBER = 1e9, 8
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
