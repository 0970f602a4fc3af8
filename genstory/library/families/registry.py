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
    return canonical(name).replace("_", "").replace("-", "").casefold()


def name_of(family: Family | type) -> str:
    """Of a family, or of a class that stands for one."""
    return family.name if isinstance(family, Family) else family.__name__


def names_of(family: Family | type) -> tuple[str, ...]:
    return (family.name, *family.aliases) if isinstance(family, Family) else (family.__name__,)


_BY_NAME = {family_key(name): f for f in FAMILIES for name in (f.name, *f.aliases)}
# As books shorten them. A family in `families=` may take one of these names.
_IN_BOOKS = {"be": "beta", "ga": "gamma", "gam": "gamma", "po": "poisson", "lap": "laplace"}
_IN_BOOKS |= {"uni": "uniform", "betabinom": "betabinomial", "bb": "betabinomial"}
_IN_BOOKS |= {"hn": "halfnormal", "sn": "skewnormal"}
_IN_BOOKS |= {
    "de": "laplace",
    "multin": "multinomial",
    "igamma": "inversegamma",
    "chisqr": "chisquared",
}
_IN_BOOKS |= {"expo": "exponential", "geo": "geometric", "wei": "weibull", "weib": "weibull"}
_IN_BOOKS |= {"bi": "binomial", "mn": "multinomial", "multi": "multinomial", "wi": "wishart"}
_IN_BOOKS |= {"logn": "lognormal", "lognorm": "lognormal", "betabin": "betabinomial"}
_IN_BOOKS |= {"discrete": "categorical", "mvnorm": "mvnormal", "exponent": "exponential"}


def find_family(name: str) -> Family | None:
    """The family of that name, in any case.

    >>> find_family("gaussian").name
    'Normal'
    """
    key = family_key(name)
    return _BY_NAME.get(_IN_BOOKS.get(key, key))


def is_built_in(name: str) -> bool:
    return family_key(name) in _BY_NAME


def _reduced(family: Family) -> tuple[Any, ...]:
    """The library's families are pickled by name, so that each stays the only one of its kind."""
    is_registered = find_family(family.name) is family
    return (find_family, (family.name,)) if is_registered else family.__reduce__()


copyreg.pickle(Family, _reduced)
