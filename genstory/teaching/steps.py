"""A derivation as records: sentences, and equations that can be both printed and evaluated."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from unicodedata import lookup

from genstory.algebra.axes import Array
from genstory.data.columns.table import Label
from genstory.teaching.formulas.nodes import Formula

_GREEK = re.compile(
    r"(?<![^\W\d])(alpha|beta|gamma|delta|epsilon|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau"
    r"|phi|chi|psi|omega|Gamma|Delta|Theta|Lambda|Pi|Sigma|Phi|Psi|Omega)(?![^\W\d_])"
)


def greek(name: str) -> str:
    """A name as a lecturer would write it.

    >>> greek("sigma^2"), greek("lambda"), greek("spin")
    ('σ²', 'λ', 'spin')
    """

    def glyph(word: re.Match[str]) -> str:
        case = "CAPITAL" if word[0][0].isupper() else "SMALL"
        return lookup(f"GREEK {case} LETTER {word[0].upper().replace('LAMBDA', 'LAMDA')}")

    return re.sub(r"\^2(?![\d.])", "²", _GREEK.sub(glyph, name))


class Kind(Enum):
    LIKELIHOOD = auto()
    LOG_LIKELIHOOD = auto()
    SCORE = auto()
    PRIOR = auto()
    POSTERIOR = auto()
    POSTERIOR_SCORE = auto()
    GIVEN_DATA = auto()


@dataclass(frozen=True)
class Head:
    """A left side, such as L(θ), ∂ℓ/∂θ, or θ | σ, data."""

    kind: Kind
    of: tuple[Formula, ...]
    given: tuple[Formula, ...] = ()


@dataclass(frozen=True)
class Substituted:
    """A formula to be shown with its numbers put in."""

    formula: Formula


@dataclass(frozen=True, eq=False)
class Value:
    """Numbers, with the labels along each axis that has any."""

    array: Array
    labels: tuple[tuple[Label, ...] | None, ...] = ()


@dataclass(frozen=True)
class Law:
    family: str
    arguments: tuple[Formula | Value, ...]
    keywords: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class Listed:
    """Formulas side by side, as one vector."""

    parts: tuple[Formula, ...]


type Side = Head | Substituted | Value | Law | Listed | Formula


@dataclass(frozen=True)
class Equation:
    """left = first = second …, with "=", "∝", "~" or "≥" before each right side."""

    left: Side
    rights: tuple[tuple[str, Side], ...]


def equation(left: Side, *rights: Side, relation: str = "=") -> Equation:
    """`relation` comes first. A side that would repeat the one before it is left out."""
    distinct = [side for side, last in zip(rights, (left, *rights), strict=False) if side != last]
    signs = (relation, *"=" * len(distinct))
    return Equation(left, tuple(zip(signs, distinct, strict=False)))


@dataclass(frozen=True)
class Step:
    sentence: str
    equations: tuple[Equation, ...] = ()
    where: tuple[Equation, ...] = ()  # the values of letters that it is the first to use


@dataclass(frozen=True)
class Section:
    title: str
    steps: tuple[Step, ...]
