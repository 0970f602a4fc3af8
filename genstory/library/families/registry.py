"""Every family, by any of its names."""

import copyreg
from typing import Any

from genstory.library.families import continuous, discrete, multivariate
from genstory.library.families.family import Family
from genstory.names import canonical

FAMILIES: tuple[Family, ...] = tuple(
    record
    for module in (continuous, discrete, multivariate)
    for record in vars(module).values()
    if isinstance(record, Family)
)


def family_key(name: str) -> str:
    return canonical(name).replace("_", "").casefold()


_BY_NAME = {family_key(name): f for f in FAMILIES for name in (f.name, *f.aliases)}


def find_family(name: str) -> Family | None:
    """The family of that name, in any case.

    >>> find_family("gaussian").name
    'Normal'
    """
    return _BY_NAME.get(family_key(name))


def _reduced(family: Family) -> tuple[Any, ...]:
    """The library's families are pickled by name, so that each stays the only one of its kind."""
    is_built_in = find_family(family.name) is family
    return (find_family, (family.name,)) if is_built_in else family.__reduce__()


copyreg.pickle(Family, _reduced)
