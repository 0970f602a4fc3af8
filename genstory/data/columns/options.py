"""The options that settle how a file is read."""

import codecs
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from genstory.errors import GenstoryError, listed, suggestion

_CHOICES = {"decimal": (".", ","), "case": ("keep", "fold"), "units": (True, False)}
_TYPES = ("number", "text")


@dataclass(frozen=True)
class Options:
    """None leaves a matter to be detected. `read_table` describes each."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    units: bool | None = None
    footer: int | None = None
    missing: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    case: str | None = None
    rename: Mapping[int, str] = field(default_factory=dict)
    sheet: str | None = None


def read_options(given: Mapping[str, Any]) -> Options:
    known = [entry.name for entry in fields(Options)]
    chosen = {name: value for name, value in given.items() if value is not None}
    for name, value in chosen.items():
        if name not in known:
            fix = suggestion(name, known, f"The options are {listed(known, 12)}.")
            raise GenstoryError(f"{name} is not an option for reading a table.", fix=fix)
        if wanted := _wanted(name, value):
            raise GenstoryError(f"{name} is {value!r}.", fix=f"Give {wanted}.")
    marks = chosen.get("missing", ())
    marks = marks if isinstance(marks, list | tuple | set | frozenset) else [marks]
    return Options(**{**chosen, "missing": tuple(str(mark).strip() for mark in marks)})


def _wanted(name: str, value: Any) -> str | None:
    """What the option takes, if this is not it."""
    is_mapping = isinstance(value, Mapping)
    match name:
        case _ if name in _CHOICES and value not in _CHOICES[name]:
            return listed(map(repr, _CHOICES[name]), joint="or")
        case "separator" if not isinstance(value, str) or len(value) != 1 or value in '"\r\n':
            return 'one character, such as ";" or "\\t"'
        case "header" | "footer" if type(value) is not int or value < 0:
            return "a whole number, 0 or more"
        case "types" if not is_mapping or any(kind not in _TYPES for kind in value.values()):
            return 'each column\'s type, "number" or "text", as in {"zip": "text"}'
        case "rename" if not is_mapping or any(type(key) is not int for key in value):
            return 'names by column number, counted from 1, as in {3: "weight"}'
        case "encoding" if not _is_encoding(value):
            return 'the name of an encoding, such as "utf-8" or "cp1252"'
    return None


def _is_encoding(name: Any) -> bool:
    try:
        codecs.lookup(name)
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def option(name: str, value: object) -> str:
    """An option as it is written in Python and on the command line.

    >>> print(option("decimal", ","))
    read_table(…, decimal=",") or --decimal ','
    """
    if isinstance(value, bool):
        return f"read_table(…, {name}={value}) or --{'' if value else 'no-'}{name}"
    if isinstance(value, dict):
        ((key, entry),) = value.items()
        python, word = f"{{{_literal(key)}: {_literal(entry)}}}", f"{key}={entry}"
    else:
        python, word = _literal(value), str(value[0] if isinstance(value, list) else value)
    quoted = f"'{word}'" if word in (".", ",") else shlex.quote(word)  # or it reads as punctuation
    return f"read_table(…, {name}={python}) or --{name} {quoted}"


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
