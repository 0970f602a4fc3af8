"""An update rule with the user's numbers in it, as text and as LaTeX."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from genstory.errors import printable
from genstory.exact.forms.marginals import Marginal, shown

LATEX_ESCAPES = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
}
_SYMBOLS = {
    "α": r"\alpha ",
    "β": r"\beta ",
    "κ": r"\kappa ",
    "ν": r"\nu ",
    "Λ": r"\Lambda ",
    "Ψ": r"\Psi ",
    "₀": "_0",
    "ᵀ": r"^\top ",
    "⁻": "^{-",
    "¹": "1}",
    "−": "-",
    "…": r"\dots ",
}


@dataclass(frozen=True)
class Derivation:
    """How one posterior follows from its prior and the data.

    >>> import genstory as gs
    >>> coin = gs.Story("p ~ Beta(2, 2); x ~ Bernoulli(p)").exact({"x": list("HHTHT")})
    >>> print(coin.derivations[0].text)
    p | data ~ Beta(5, 4)
      α = 2 + 3 heads = 5
      β = 2 + 2 tails = 4
    """

    names: tuple[str, ...]
    text: str
    latex: str


class Step(NamedTuple):
    """symbol = formula words = result"""

    symbol: str
    formula: str
    words: str
    result: Any


def added(symbol: str, before: Any, amount: Any, words: str) -> Step:
    return Step(symbol, f"{shown(before)} + {shown(amount)}", words, before + amount)


def _words(text: str) -> str:
    return r"\text{" + "".join(LATEX_ESCAPES.get(c, c) for c in printable(text)) + "}"


def _mathematics(text: str) -> str:
    return "".join(_SYMBOLS.get(c, c) for c in text)


def derivation(distributions: dict[str, Marginal], steps: Iterable[Step]) -> Derivation:
    text = [
        f"{printable(name)} | data ~ {distribution}" for name, distribution in distributions.items()
    ]
    latex = [
        rf"{_words(name)} \mid \text{{data}} &\sim {_words(str(distribution))}"
        for name, distribution in distributions.items()
    ]
    for symbol, formula, words, result in steps:
        note = f" {words}" if words else ""
        text.append(f"  {symbol} = {formula}{printable(note)} = {shown(result)}")
        right = f"{_mathematics(formula)}{note and _words(note)} = {_mathematics(shown(result))}"
        latex.append(f"{_mathematics(symbol)} &= {right}")
    body = " \\\\\n".join(latex)
    return Derivation(
        tuple(distributions), "\n".join(text), f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"
    )
