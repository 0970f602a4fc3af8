"""Every family, by any of its names."""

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
