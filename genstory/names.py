"""When two spellings are one name."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from genstory.errors import listed, suggestion

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "sigma sigma tau upsilon phi chi psi omega"
).split()
_SPELLED = {ord("α") + offset: word for offset, word in enumerate(_GREEK)} | {
    ord("Α") + offset: word.capitalize() for offset, word in enumerate(_GREEK)
}
SHORT_WORDS = ("mu", "nu", "xi", "pi", "sd", "se", "th")  # two letters that are no product
_RAISED = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹]+")


@lru_cache(maxsize=2**14)
def canonical(name: str) -> str:
    """The one spelling by which names are compared.

    >>> canonical("σ²"), canonical("sigma**2"), canonical("β₀")
    ('sigma^2', 'sigma^2', 'beta0')
    """
    powers = _RAISED.sub(lambda raised: "^" + raised.group(), name).replace("**", "^")
    return unicodedata.normalize("NFKC", powers).translate(_SPELLED).replace("÷", "/")


def storable(name: str) -> str:
    """A spelling that xarray, NetCDF and PyMC can hold: to them a slash is part of a path.

    >>> storable("1/σ^2"), canonical(storable("1/σ^2"))
    ('1÷σ^2', '1/sigma^2')
    """
    return name.replace("/", "÷")


def one_edit_apart(first: str, second: str) -> bool:
    """Whether one insertion, deletion, change or swap of neighbours joins the two."""
    short, long = sorted((first, second), key=len)
    at = next((k for k, (a, b) in enumerate(zip(short, long, strict=False)) if a != b), len(short))
    if len(short) != len(long):
        return short[at:] == long[at + 1 :]
    swapped = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    return first != second and (short[at + 1 :] == long[at + 1 :] or swapped)


class Deferred[Value]:
    """A value that is worked out when it is first read. It pickles as the value."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make

    @cached_property
    def value(self) -> Value:
        return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self.value,)


def _itself[Value](value: Value) -> Value:
    return value


def resolved[Value](value: Value | Deferred[Value]) -> Value:
    return value.value if isinstance(value, Deferred) else value


class Named[Value](Mapping[str, Value]):
    """An immutable mapping that takes any spelling of a name.

    >>> Named({"σ^2": 4.0})["sigma²"]
    4.0
    """

    def __init__(
        self, items: Mapping[str, Value] | Iterable[tuple[str, Value | Deferred[Value]]] = ()
    ) -> None:
        self._items: dict[str, Value | Deferred[Value]] = dict(items)
        self._spellings = {canonical(name): name for name in self._items}

    def __getitem__(self, name: str) -> Value:
        if name in self._items:
            return resolved(self._items[name])
        if isinstance(name, str) and canonical(name) in self._spellings:
            return resolved(self._items[self._spellings[canonical(name)]])
        known = f"The names are {listed(self._items)}." if self._items else "There are none."
        raise KeyError(f"{name} is not here. {suggestion(str(name), self._items, known)}")

    def __contains__(self, name: object) -> bool:
        return name in self._items or (isinstance(name, str) and canonical(name) in self._spellings)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(dict(self))
