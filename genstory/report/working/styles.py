"""How each piece of a formula is spelled, in a terminal and in LaTeX."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from genstory.errors import StoryError, printable
from genstory.report.tables.latex import expression_latex
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.teaching.steps import greek

_LOWERED = dict(zip("0123456789hijklmnt−", "₀₁₂₃₄₅₆₇₈₉ₕᵢⱼₖₗₘₙₜ₋", strict=True))
_RAISED = dict(zip("0123456789−n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ", strict=True))


@dataclass(frozen=True)
class Style:
    """`forms` are templates by name. `brackets_fractions` is false where a bar groups the parts."""

    name: Callable[[str], str]
    label: Callable[[str], str]
    number: Callable[[str], str]
    subscripted: Callable[[str, str, Sequence[str]], str]  # a name, its mark and its subscripts
    raised: Callable[[str, str, bool], str]  # a base, its power, and whether that is one piece
    matrix: Callable[[Sequence[Sequence[str]]], str]
    forms: Mapping[str, str]
    brackets_fractions: bool

    def __call__(self, form: str, *parts: str) -> str:
        return self.forms[form].format(*parts)


def _tree(spelling: str) -> tree.Node:
    try:
        return parse_expression(spelling)
    except StoryError:
        return tree.Name(spelling)


def is_one_piece(spelling: str) -> bool:
    """Whether a power or a subscript can follow the name with no brackets round it."""
    return not isinstance(_tree(spelling), tree.Binary | tree.Unary)


def _text_name(spelling: str) -> str:
    if "`" in spelling:
        return printable(spelling)
    name = greek(spelling).replace("2*π", "2π")
    numbered = re.fullmatch(r"(\D)(\d+)", name)
    return numbered[1] + "".join(_LOWERED.get(d, d) for d in numbered[2]) if numbered else name


def _text_subscripted(name: str, mark: str, subscripts: Sequence[str]) -> str:
    name += f"_{mark}" if mark else ""
    joined = "".join(subscripts).replace(" ", "")
    is_short = all(s[0].isalpha() and len(s.split()[0]) == 1 for s in subscripts)
    if is_short and set(joined) <= set(_LOWERED) and not (mark and subscripts):
        return name + "".join(_LOWERED[c] for c in joined)
    return f"{name}[{', '.join(subscripts)}]"


def _text_raised(base: str, power: str, is_atom: bool) -> str:
    if set(power) <= set(_RAISED):
        return base + "".join(_RAISED[c] for c in power)
    return f"{base}^{power}" if is_atom else f"{base}^({power})"


def _text_matrix(rows: Sequence[Sequence[str]]) -> str:
    return "[" + ", ".join(f"[{', '.join(row)}]" for row in rows) + "]"


def _latex_subscripted(name: str, mark: str, subscripts: Sequence[str]) -> str:
    below = ",".join([rf"\mathrm{{{mark}}}"] * bool(mark) + list(subscripts))
    grouped = f"{{{name}}}" if name else ""
    return f"{grouped}_{{{below}}}" if below else name


def _latex_number(digits: str) -> str:
    mantissa, _, power = digits.partition("e")
    plain = mantissa.replace("inf", r"\infty").replace("nan", r"\text{none}")
    return rf"{plain} \times 10^{{{int(power)}}}" if power else plain


def _latex_matrix(rows: Sequence[Sequence[str]]) -> str:
    return r"\begin{pmatrix}" + r" \\ ".join(" & ".join(row) for row in rows) + r"\end{pmatrix}"


# By name: in a terminal, and in LaTeX.
_FORMS = {
    "brackets": ("({})", r"\left({}\right)"),
    "list": ("[{}]", r"\left[{}\right]"),
    "comma": (", ", r",\ "),
    "labelled": ("{}: {}", r"{}{{:}}\ {}"),
    "where": ("where ", r"\text{{where }}"),
    "and": ("and ", r"\text{{and }}"),
    "more": ("…", r"\dots"),
    "keyword": ("{}={}", r"\mathrm{{{}}}{{=}}{}"),
    "beside": (" ", r"\,"),
    "times": (" × ", r" \times "),
    "minus": ("−", "-"),
    "fraction": ("{}/{}", r"\frac{{{}}}{{{}}}"),
    "root": ("√{}", r"\sqrt{{{}}}"),
    "call": ("{}({})", r"\operatorname{{{}}}\left({}\right)"),
    "applied": ("{}({})", r"{}\left({}\right)"),
    "Total": ("Σ", r"\sum"),
    "Product": ("Π", r"\prod"),
    "Largest": ("max", r"\max"),
    "Abs": ("|{}|", r"\left|{}\right|"),
    "Determinant": ("|{}|", r"\left|{}\right|"),
    "Choose": ("C({}, {})", r"\binom{{{}}}{{{}}}"),
    "Factorial": ("{}!", "{}!"),
    "Transposed": ("{}ᵀ", r"{{{}}}^{{\top}}"),
    "Inverse": ("{}⁻¹", "{{{}}}^{{-1}}"),
    "norm": ("‖{}‖²", r"\left\|{}\right\|^{{2}}"),
    "indicator": ("[{} {} {}]", r"\left[{} {} {}\right]"),
    "×": ("×", r"\times"),
    "=": ("=", "="),
    "≠": ("≠", r"\neq"),
    "<": ("<", "<"),
    "≤": ("≤", r"\leq"),
    "≥": ("≥", r"\geq"),
    "∝": ("∝", r"\propto"),
    "~": ("~", r"\sim"),
    "LIKELIHOOD": ("L({})", r"L\left({}\right)"),
    "LOG_LIKELIHOOD": ("ℓ({})", r"\ell\left({}\right)"),
    "SCORE": ("∂ℓ/∂{}", r"\frac{{\partial \ell}}{{\partial {}}}"),
    "PRIOR": ("p({})", r"p\left({}\right)"),
    "POSTERIOR": ("p({} | data)", r"p\left({} \mid \text{{data}}\right)"),
    "POSTERIOR_SCORE": ("∂ log p/∂{}", r"\frac{{\partial \log p}}{{\partial {}}}"),
    "GIVEN_DATA": ("{} | {}data", r"{} \mid {}\text{{data}}"),
}
TEXT = Style(
    _text_name,
    printable,
    lambda digits: re.sub("^-", "−", digits).replace("nan", "none"),
    _text_subscripted,
    _text_raised,
    _text_matrix,
    {name: text for name, (text, _) in _FORMS.items()},
    True,
)
LATEX = Style(
    lambda spelling: expression_latex(_tree(spelling)),
    lambda label: expression_latex(tree.Name(label)),
    _latex_number,
    _latex_subscripted,
    lambda base, power, _: f"{{{base}}}^{{{power}}}",
    _latex_matrix,
    {name: latex for name, (_, latex) in _FORMS.items()},
    False,
)
