"""A story as LaTeX, line for line as it was written. Names and labels stay text."""

import re
from collections.abc import Iterable

from genstory.binder.resolve.script import Script
from genstory.errors import printable
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.printing import number_text, precedence
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Unary

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
).split()
_SIGNS = {
    "==": "=",
    "!=": r"\neq",
    "<=": r"\leq",
    ">=": r"\geq",
    "·": r"\cdot",
    "and": r"\land",
    "or": r"\lor",
}
# In mathematics, since MathJax and TeX disagree about escapes inside \text.
_ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\backslash ",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
    " ": r"\ ",
    "-": r"\text{-}",
    "`": r"\text{'}",
}
_ENCLOSING = {"sqrt": r"\sqrt{{{}}}", "abs": r"\left|{}\right|"}


def story_latex(script: Script) -> str:
    r"""One aligned display.

    >>> from genstory.binder.resolve.script import read_script
    >>> print(story_latex(read_script("x ~ Bernoulli(theta)")))
    $$\begin{aligned}
    x &\sim \operatorname{Bernoulli}\left(\theta\right)
    \end{aligned}$$
    """
    lines = " \\\\\n".join(map(_statement, script.statements))
    return f"$$\\begin{{aligned}}\n{lines}\n\\end{{aligned}}$$"


def expression_latex(node: Node) -> str:
    return _latex(node)


def _escaped(text: str) -> str:
    return "".join(map(_character, printable(text)))


def _character(character: str) -> str:
    if character.isascii():
        return _ESCAPES.get(character, character)
    spelled = canonical(character)
    return f"{{\\{spelled}}}" if spelled in _GREEK else f"\\text{{{character}}}"


def _word(text: str) -> str:
    if text in _GREEK:
        return f"\\{text}"
    return text if re.fullmatch("[A-Za-z]|[0-9]+", text) else _upright(text)


def _upright(text: str) -> str:
    return f"\\mathrm{{{_escaped(text)}}}"


def _name(name: str, indexes: Iterable[str] = ()) -> str:
    """beta0 and sigma_y get subscripts; a name of several words stays as it is."""
    if name == "inf":
        return r"\infty"
    parts = re.fullmatch("([A-Za-z]+?)(?:_([A-Za-z0-9]+)|([0-9]+))?", canonical(name))
    if parts and (parts[1] in _GREEK or len(parts[1]) == 1):
        head, below = _word(parts[1]), [_word(part) for part in parts.groups()[1:] if part]
    else:
        head, below = _word(name), []
    below += indexes
    return f"{head}_{{{','.join(below)}}}" if below else head


def _bracketed(text: str) -> str:
    return f"\\left({text}\\right)"


def _joined(nodes: Iterable[Node]) -> str:
    return ",\\ ".join(map(_latex, nodes))


def _operand(node: Node, level: int) -> str:
    is_fraction = isinstance(node, Binary) and node.operator == "/"
    bare = precedence(node) >= level or (is_fraction and level <= precedence(node) + 1)
    return _latex(node) if bare else _bracketed(_latex(node))


def _base(node: Node) -> str:
    """What a superscript or a subscript is put on."""
    simple = isinstance(node, Name | Index | Call | tree.Vector)
    plain = simple or (isinstance(node, tree.Number) and "e" not in number_text(node.value))
    return f"{{{_latex(node)}}}" if plain else _bracketed(_latex(node))


def _latex(node: Node) -> str:
    match node:
        case tree.Number(value):
            digits, _, power = number_text(value).partition("e")
            return f"{digits} \\times 10^{{{int(power)}}}" if power else digits
        case tree.Text(value):
            return f"\\text{{“}}{_upright(value)}\\text{{”}}"
        case Name(name):
            return _name(name)
        case tree.Vector(elements):
            return f"\\left[{_joined(elements)}\\right]"
        case tree.Keyword(name, value):
            return f"{_upright(name)}{{=}}{_latex(value)}"
        case Call(name, (inner,), ()) if name in _ENCLOSING:
            return _ENCLOSING[name].format(_latex(inner))
        case Call(name, arguments, keywords):
            head = {"N": r"\mathcal{N}", "Phi": r"\Phi", "sigma": r"\sigma"}.get(canonical(name))
            given = _bracketed(_joined((*arguments, *keywords))) if arguments or keywords else ""
            return (head or f"\\operatorname{{{_escaped(name)}}}") + given
        case Index(base, indexes, True):
            return f"{_base(base)}^{{({_joined(indexes)})}}"
        case Index(Name(name), indexes):
            return _name(name, map(_latex, indexes))
        case Index(base, indexes):
            return f"{_base(base)}_{{{_joined(indexes)}}}"
        case Unary("ᵀ", operand):
            return f"{_base(operand)}^{{\\top}}"
        case Unary("not", operand):
            return f"\\lnot {_base(operand)}"
        case Unary(_, operand):
            return f"-{_operand(operand, precedence(node))}"
    assert isinstance(node, Binary)
    return _binary(node)


def _binary(node: Binary) -> str:
    if node.operator == "/":
        return f"\\frac{{{_latex(node.left)}}}{{{_latex(node.right)}}}"
    if node.operator == "^":
        return f"{_base(node.left)}^{{{_latex(node.right)}}}"
    match node:  # 0 < phi < 1, which the parser splits in two
        case Binary(
            "and", Binary("<" | "<=", _, middle) as low, Binary("<" | "<=" as sign, same, end)
        ) if same == middle:
            return f"{_latex(low)} {_SIGNS.get(sign, sign)} {_operand(end, precedence(low) + 1)}"
    level = precedence(node)
    left = _operand(node.left, level + (node.operator in tree.COMPARISONS))
    right = _operand(node.right, level + 1)
    if node.operator == "*":  # side by side, unless that would read as one number or a difference
        apart = right.lstrip("{")[0] in "-0123456789" or right.startswith("\\frac")
        return f"{left} \\times {right}" if apart else f"{left}\\,{right}"
    return f"{left} {_SIGNS.get(node.operator, node.operator)} {right}"


def _statement(node: tree.Statement) -> str:
    if isinstance(node, tree.ConstraintStatement):
        return f"&{_latex(node.condition)}"
    ranges = [
        f"{_name(run.index)} = {_latex(run.first)}, \\dots, {_latex(run.last)}"
        for run in node.ranges
    ]
    if isinstance(node, tree.DefinitionStatement):
        return " \\quad ".join([f"{_latex(node.target)} &= {_latex(node.value)}", *ranges])
    right = _latex(node.distribution) if node.distribution else "{?}"
    head = f"{_joined(node.targets)} &\\sim {right}"
    return " \\quad ".join([head, *map(_latex, node.modifiers), *ranges])
