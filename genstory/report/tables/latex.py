r"""A story as LaTeX, line for line as it was written. Names and labels stay text.

What is printed reads back as the same story, so forms that look alike differ in their source:

| Story | LaTeX | Story | LaTeX |
|---|---|---|---|
| `a[school]` | `a_{{\mathrm{school}}}` | `sigma_school` | `\sigma_{\textsf{school}}` |
| `b[0]` | `b_{[0]}` | `b0`, `b_0` | `b{}_{0}`, `b_0` |
| `b*x` | `b{\,}x` | `b x` | `b\,x` |
"""

import re
from collections.abc import Iterable

from genstory.binder.resolve.script import Script
from genstory.errors import printable
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.latex import ESCAPES
from genstory.syntax.printing import number_text, precedence
from genstory.syntax.tokens import is_plain_name
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Unary
from genstory.syntax.words.censoring import CENSORED
from genstory.syntax.words.glosses import GLOSS, STATES
from genstory.syntax.words.prose import DIAGONAL, OBSERVED

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
).split()
_SIGNS = {
    "==": r"\mathrel{=}",
    "!=": r"\neq",
    "<=": r"\leq",
    ">=": r"\geq",
    "·": r"\cdot",
    "and": r"\land",
    "or": r"\lor",
    "~": r"\sim",
    "∝": r"\propto",
    tree.MEMBER: r"\in",
}
_SYMBOLS = {"inf": r"\infty", "…": r"\dots", "ς": r"\varsigma"}
_SUM = precedence(Binary("+", tree.Number(0), tree.Number(0)))
_POWER = precedence(Binary("^", tree.Number(0), tree.Number(0)))
_SENTENCES = {
    CENSORED: r"\text{{time is right censored if }} {}",
    OBSERVED: r"\text{{outcome is observed if }} {}",
    DIAGONAL: r"{} \text{{ is diagonal}}",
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
    lines = " \\\\\n".join(map(_statement, script.typed))
    return f"$$\\begin{{aligned}}\n{lines}\n\\end{{aligned}}$$"


def expression_latex(node: Node) -> str:
    return _latex(node)


def _escaped(text: str) -> str:
    return "".join(map(_character, printable(text)))


def _character(character: str) -> str:
    if character.isascii():
        return ESCAPES.get(character, character)
    spelled = canonical(character)
    return f"{{\\{spelled}}}" if spelled in _GREEK else f"\\text{{{character}}}"


def _word(text: str) -> str:
    if text in _GREEK:
        return f"\\{text}"
    return text if re.fullmatch("[A-Za-z]|[0-9]+", text) else _upright(text)


def _upright(text: str) -> str:
    return f"\\mathrm{{{_escaped(text)}}}"


def _name(name: str) -> str:
    """beta0 and sigma_y get subscripts; a name of several words stays as it is."""
    if name in _SYMBOLS:
        return _SYMBOLS[name]
    if not is_plain_name(name):
        return f"\\mathtt{{{_escaped(name)}}}"
    spelled = name if re.search("[ᵢⱼₖₙₜ]", name) else canonical(name)
    parts = re.fullmatch("([A-Za-z]+?)(?:_([A-Za-z0-9]+)|([0-9]+))?", spelled)
    if not parts or not (parts[1] in _GREEK or len(parts[1]) == 1):
        return _word(name)
    head, word, digits = _word(parts[1]), parts[2], parts[3]
    if word and (len(word) == 1 or word in _GREEK):
        return f"{head}_{_word(word)}"
    if word:
        return f"{head}_{{\\{'mathit' if len(word) == 2 else 'textsf'}{{{word}}}}}"
    return f"{head}{{}}_{{{digits}}}" if digits else head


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
    simple = isinstance(
        node, Name | Index | Call | tree.Applied | tree.Vector | tree.Subscript | tree.Set
    )
    plain = simple or (isinstance(node, tree.Number) and "e" not in number_text(node.value))
    text = _latex(node)
    if not plain:
        return _bracketed(text)
    return text if re.fullmatch(r"\\?[A-Za-z]+", text) else f"{{{text}}}"


def _latex(node: Node) -> str:
    match node:
        case tree.Number(value):
            digits, _, power = number_text(value).partition("e")
            return f"{digits}{{\\times}}10^{{{int(power)}}}" if power else digits
        case tree.Text(value):
            return f"\\text{{“}}{_upright(value)}\\text{{”}}"
        case Name(name) if node.form == "braced":
            stem, _, below = name.rpartition("_")
            return f"{_base(Name(stem))}_{{{_word(canonical(below))}}}"
        case Name(name):
            return _name(name)
        case tree.Vector(elements):
            return f"\\left[{_joined(elements)}\\right]"
        case tree.Keyword(name, value):
            return f"{_upright(name)}{{=}}{_latex(value)}"
        case Call(name, (*subjects, tree.Text(words))) if name == GLOSS:
            verb = "=" if words[0].isdecimal() else "is" if words in STATES else "is the"
            said = " ".join(map(_escaped, f"{verb} {words}".split()))
            return f"{_joined(subjects)} \\text{{ {said}}}"
        case Call(name, (inner,)) if name in _SENTENCES:
            return _SENTENCES[name].format(_latex(inner))
        case Call(name, (inner,), ()) if name == "sqrt" or (name == "abs" and not _has_bars(inner)):
            return _ENCLOSING[name].format(_latex(inner))
        case Call(name, arguments, keywords):
            return _head(name) + _bracketed(_joined((*arguments, *keywords)))
        case tree.Applied(function, arguments):
            return _latex(function) + _bracketed(_joined(arguments))
        case Index(base, _, True):
            return f"{_base(base)}^{{(i)}}"
        case Index(base, (tree.Number() as place,)):
            return f"{_base(base)}_{{[{_latex(place)}]}}"
        case Index(base, indexes):
            return f"{_base(base)}_{{{{{_joined(indexes)}}}}}"
        case Unary("ᵀ", operand):
            return f"{_base(operand)}^{{\\top}}"
        case Unary("not", operand):
            return f"\\lnot {_base(operand)}"
        case Unary(_, operand):
            return f"-{_operand(operand, precedence(node))}"
    return _binary(node) if isinstance(node, Binary) else _notation(node)


def _has_bars(root: Node) -> bool:
    """Two bars that touch would be a norm."""
    return any(isinstance(node, Call) and node.name == "abs" for node in tree.walk(root))


def _head(name: str) -> str:
    special = {"N": r"\mathcal{N}", "Phi": r"\Phi", "sigma": r"\sigma"}.get(canonical(name))
    is_word = is_plain_name(name.replace("-", "").replace("⁺", ""))
    return special or (f"\\operatorname{{{_escaped(name)}}}" if is_word else _name(name))


def _notation(node: Node) -> str:
    """The forms that only a book's notation has."""
    match node:
        case tree.Subscript(Name(name), indexes, False) if re.fullmatch("[α-ω]{2}", name):
            return f"({' '.join(_latex(Name(x)) for x in name)})_{{{_joined(indexes)}}}"  # (αβ)_ij
        case tree.Subscript(base, indexes, raised):
            return _base(base) + ("^{(%s)}" if raised else "_{%s}") % _joined(indexes)
        case tree.Conditional(subjects, given):
            return f"{_joined(subjects)} \\mid {_joined(given)}"
        case tree.Set(elements):
            return f"\\{{{_joined(elements)}\\}}"
        case tree.Cases(branches):
            rows = " \\\\ ".join(map(_notation, branches))
            return f"\\begin{{cases}} {rows} \\end{{cases}}"
        case tree.Branch(value, condition, is_chance):
            word = "with probability " if is_chance else "if " if condition else "otherwise"
            return f"{_latex(value)} & \\text{{{word}}} {_latex(condition) if condition else ''}"
    assert isinstance(node, tree.Reduction)
    lower = _latex(node.index) + (f"={_latex(node.first)}" if node.first else "")
    upper = f"^{{{_latex(node.last)}}}" if node.last else ""
    return f"\\{node.operator}_{{{lower}}}{upper} {_operand(node.term, precedence(node) + 1)}"


def _inline(node: Node) -> str:
    match node:
        case Binary("/", top, bottom):
            return f"{_operand(top, precedence(node))}/{_operand(bottom, _POWER)}"
    return _operand(node, _SUM + 1)


def _binary(node: Binary) -> str:
    if node.operator == "/":
        return f"\\frac{{{_latex(node.left)}}}{{{_latex(node.right)}}}"
    if node.operator == "^":
        power = _latex(node.right)  # bare, ^{T} would be a transpose
        power = f"({power})" if power.isdecimal() and node.span.text.endswith(")") else power
        return f"{_base(node.left)}^{{{'{T}' if power == 'T' else power}}}"
    match node:  # 0 < phi < 1, which the parser splits in two
        case Binary(
            "and", Binary("<" | "<=", _, middle) as low, Binary("<" | "<=" as sign, same, end)
        ) if same == middle:
            return f"{_latex(low)} {_SIGNS.get(sign, sign)} {_operand(end, precedence(low) + 1)}"
    if node.operator == tree.LOOSE:  # as a fraction it would take one of its two meanings
        touches = not node.span.source[node.right.span.start - 1].isspace()
        return _inline(node.left) + ("" if touches else r"\,") + _operand(node.right, _POWER)
    level = precedence(node)
    left = _operand(node.left, level + (node.operator in tree.COMPARISONS))
    right = _operand(node.right, level + 1)
    if node.operator == tree.BESIDE and isinstance(node.right, tree.Vector):
        rows = (
            tree.children(x) if isinstance(x, tree.Vector) else [x] for x in node.right.elements
        )
        cells = r" \\ ".join(" & ".join(map(_latex, row)) for row in rows)
        right = f"\\begin{{bmatrix}} {cells} \\end{{bmatrix}}"  # in brackets it would be an index
    if node.operator in ("*", tree.BESIDE):
        # Side by side, unless that would read as one number or a difference.
        apart = right.lstrip("{")[0] in "-0123456789" or right.startswith("\\frac")
        gap = r"{\,}" if node.operator == "*" else r"\,"
        return f"{left} \\times {right}" if apart and node.operator == "*" else left + gap + right
    return f"{left} {_SIGNS.get(node.operator, node.operator)} {right}"


def _statement(statement: tree.Parsed) -> str:
    node = tree.as_sentence(statement)
    left = _joined(node.left) + (f" \\mid {_joined(node.given)}" if node.given else "")
    sign = _SIGNS.get(node.relation, node.relation)
    right = f" {sign} ".join(map(_latex, node.right)) or "{?}"
    head = f"{left} &{sign} {right}" if node.relation else f"&{left}"
    if node.plates:
        head = f"\\text{{for each }} {_joined(node.plates)}\\colon {head}"
    modifiers = (_latex(m) if m.arguments or m.keywords else _head(m.name) for m in node.modifiers)
    ranges = map(_range, node.ranges)
    return ", \\quad ".join(
        [" \\quad ".join([head, *modifiers, *ranges]), *map(_latex, node.clauses)]
    )


def _range(run: tree.Range) -> str:
    first, last = _operand(run.first, _SUM), _operand(run.last, _SUM)
    return f"\\text{{for }} {_name(run.index)} \\in {first} \\,..\\, {last}"
