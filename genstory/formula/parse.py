"""A formula's terms, from the tree that `formulae` parses.

Its own expansion is not used: it keeps a:b beside b:a, and takes I((a + b)*c) for I(a + b*c).
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Any

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner
from formulae.token import Token

from genstory.errors import GenstoryError
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Unary

type Term = tuple[Node, ...]  # the variables that are multiplied; the intercept has none

MOST_CHARACTERS = 4_000
MOST_TERMS = 150
EXAMPLE = "Write it as in R: y ~ x*g + (1 + x | subject)."
_QUOTED = r"""("[^"]*"|'[^']*'|`[^`]*`)"""
_SCIENTIFIC = r"(?<![\w.])(?:\d+\.?\d*|\.\d+)[eE][-+]?\d{1,2}(?!\d)"


@dataclass(frozen=True)
class Grouped:
    """(terms | groups)"""

    terms: tuple[Term, ...]
    groups: Term
    is_correlated: bool


@dataclass(frozen=True)
class Formula:
    response: Node
    terms: tuple[Term, ...]  # by degree, as R orders them
    grouped: tuple[Grouped, ...]
    offsets: tuple[Node, ...]


def parse_formula(text: str, columns: Sequence[str]) -> Formula:
    """`columns` are those that a dot may stand for."""
    if not isinstance(text, str):
        raise GenstoryError(f"a formula is text, not a {type(text).__name__}.", fix=EXAMPLE)
    if len(text) > MOST_CHARACTERS:
        message = f"the formula has more than {MOST_CHARACTERS:,} characters."
        raise GenstoryError(message, fix="Write a story, with a vector of the columns.")
    try:
        return _formula(_parsed(text), columns)
    except RecursionError:
        raise GenstoryError("the formula is nested too deeply.", fix=EXAMPLE) from None


def _parsed(text: str) -> Any:
    parts = re.split(_QUOTED, text)
    if re.search("[\"'`]", "".join(parts[::2])):
        raise GenstoryError("the formula has a quotation mark with no partner.", fix=EXAMPLE)
    parts[::2] = map(_respelled, parts[::2])
    try:
        parser = Parser(_merged(Scanner("".join(parts)).scan(add_intercept=False)))
        parsed = parser.expression()
    except (ParseError, ScanError, ValueError) as error:
        why = str(error).rstrip(".").replace("Don't know how to parse ''", "it ends too soon")
        raise GenstoryError(f"the formula cannot be read: {why}.", fix=EXAMPLE) from None
    if not parser.at_end():
        word = parser.peek().lexeme
        fix = "Put brackets round a term with a bar: (1 | g)." if "|" in word else EXAMPLE
        raise GenstoryError(f"the formula cannot be read from {word} on.", fix=fix)
    if _operator(parsed) != "~":
        raise GenstoryError("the formula has no outcome before a ~.", fix=EXAMPLE)
    return parsed


def _respelled(code: str) -> str:
    """R's spellings, in those of `formulae`."""
    code = re.sub(_SCIENTIFIC, lambda number: format(Decimal(number[0]), "f"), code)
    return code.replace("^", "**").replace("%in%", ":").replace("\N{NO-BREAK SPACE}", " ")


def _merged(tokens: list[Any]) -> list[Any]:
    """With || as one token, and a dot as a name."""
    merged: list[Any] = []
    for token in tokens:
        if token.kind == "PIPE" and merged and merged[-1].lexeme == "|":
            merged[-1] = Token("PIPE", "||")
        else:
            merged.append(Token("IDENTIFIER", ".") if token.kind == "PERIOD" else token)
    return merged


def _operator(node: Any) -> str | None:
    return node.operator.lexeme if isinstance(node, expr.Binary | expr.Unary) else None


def _expression(node: Any) -> Node:
    """Arithmetic, as inside a call."""
    if isinstance(node, expr.Grouping):
        return _expression(node.expression)
    if isinstance(node, expr.QuotedName):
        return Name(node.expression.lexeme[1:-1])
    if isinstance(node, expr.Variable):
        name = Name(node.name.lexeme)
        return Binary("==", name, _expression(node.level)) if node.level else name
    if isinstance(node, expr.Literal) and node.value is not None:
        return tree.Text(node.value) if isinstance(node.value, str) else Number(float(node.value))
    if isinstance(node, expr.Call) and isinstance(node.callee, expr.Variable):
        named = [given for given in node.args if isinstance(given, expr.Assign)]
        keywords = (tree.Keyword(k.name.name.lexeme, _expression(k.value)) for k in named)
        arguments = (
            _expression(given) for given in node.args if not isinstance(given, expr.Assign)
        )
        return Call(node.callee.name.lexeme, tuple(arguments), tuple(keywords))
    sign = _operator(node)
    if isinstance(node, expr.Unary):
        return Unary("-", _expression(node.right)) if sign == "-" else _expression(node.right)
    if sign == "**":
        return _power(node.left, _expression(node.right))
    if sign and sign in (*"+-*/", *tree.COMPARISONS):
        return Binary(sign, _expression(node.left), _expression(node.right))
    raise GenstoryError(
        f"the formula has {sign or 'something'} where a number is wanted.", fix=EXAMPLE
    )


def _power(base: Any, exponent: Node) -> Node:
    """`formulae` binds a sign tighter than a power, and powers from the left; R does neither."""
    if isinstance(base, expr.Unary) and _operator(base) == "-":
        return Unary("-", _power(base.right, exponent))
    if _operator(base) == "**":
        return _power(base.left, _power(base.right, exponent))
    return Binary("^", _expression(base), exponent)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    kept: dict[frozenset[Node], Term] = {}
    for term in terms:
        kept.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(kept) > MOST_TERMS:
            message = f"the formula has more than {MOST_TERMS} terms."
            raise GenstoryError(message, fix="Write a story, with a vector of the columns.")
    return list(kept.values())


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct(a + b for a, b in product(left, right))


_OPERATORS: dict[str, Callable[[list[Term], list[Term]], list[Term]]] = {
    "+": lambda left, right: _distinct(left + right),
    "-": lambda left, right: [term for term in left if set(term) not in map(set, right)],
    ":": _crossed,
    "*": lambda left, right: _distinct(left + right + _crossed(left, right)),
    "/": lambda left, right: _distinct(left + _crossed([sum(left, ())], right)),
}


def _terms(node: Any, dot: list[Term]) -> list[Term]:
    sign = _operator(node)
    if isinstance(node, expr.Grouping):
        return _terms(node.expression, dot)
    if isinstance(node, expr.Binary) and sign in _OPERATORS:
        return _OPERATORS[sign](_terms(node.left, dot), _terms(node.right, dot))
    if sign == "**":
        return _raised(_terms(node.left, dot), _expression(node.right))
    if sign in ("|", "||"):
        message = "a term with a bar can only be added to the others."
        raise GenstoryError(message, fix="Write it as in y ~ x + (1 + x | g).")
    variable = _expression(node)
    if isinstance(variable, Number | tree.Text | Unary):
        fix = "Use 1 or 0 for the intercept, and put arithmetic inside I(…)."
        raise GenstoryError(f"{to_text(variable)} is not a term here.", fix=fix)
    return dot if variable == Name(".") else [(variable,)]


def _raised(terms: list[Term], power: Node) -> list[Term]:
    if not isinstance(power, Number) or power.value < 1 or power.value % 1:
        raise GenstoryError(
            "a power of terms must be a whole number.", fix="For arithmetic, use I(…)."
        )
    if len(terms) == 1:
        name = ":".join(map(to_text, terms[0]))
        raise GenstoryError(
            f"in a formula, {name}^{to_text(power)} is only {name}.",
            fix=f"For the power itself, write I({name}^{to_text(power)}).",
        )
    raised = terms
    for _ in range(min(int(power.value), len(terms)) - 1):
        raised = _OPERATORS["*"](raised, terms)
    return raised


def _summands(node: Any, is_added: bool = True) -> list[tuple[bool, Any]]:
    sign = _operator(node)
    if sign in ("+", "-"):
        before = _summands(node.left, is_added) if isinstance(node, expr.Binary) else []
        is_added = is_added == (sign == "+")
        return before + _summands(node.right, is_added)
    if isinstance(node, expr.Grouping) and is_added:  # (x - 1) takes the intercept away too
        inner = _summands(node.expression)
        if len(inner) > 1 and all(is_plus or _is_number(part) for is_plus, part in inner):
            return inner
    return [(is_added, node)]


def _is_number(node: Any) -> bool:
    return isinstance(node, expr.Literal) and node.value in (0, 1)


def _side(node: Any, dot: list[Term]) -> tuple[tuple[Term, ...], list[Any]]:
    """The plain terms, with the intercept unless it is taken away; and those with a bar."""
    terms: list[Term] = [()]
    barred = []
    for is_added, part in _summands(node):
        if (
            is_added
            and isinstance(part, expr.Grouping)
            and _operator(part.expression) in ("|", "||")
        ):
            barred.append(part.expression)
        elif _is_number(part):
            terms = _OPERATORS["+" if is_added == bool(part.value) else "-"](terms, [()])
        else:
            terms = _OPERATORS["+" if is_added else "-"](terms, _terms(part, dot))
    return tuple(sorted(terms, key=len)), barred


def _is_offset(variable: Node) -> bool:
    return isinstance(variable, Call) and variable.name == "offset"


def _formula(parsed: Any, columns: Sequence[str]) -> Formula:
    if _operator(parsed.left) == "|":  # brms writes y | trials(n)
        response: Node = Call("|", (_expression(parsed.left.left), _expression(parsed.left.right)))
    else:
        response = _expression(parsed.left)
    outcomes = {name.name for name in tree.names_in(response)}
    dot: list[Term] = [(Name(column),) for column in columns if column not in outcomes]
    terms, barred = _side(parsed.right, dot)
    grouped = []
    for bar in barred:
        varying, nested = _side(bar.left, dot)
        if nested or not varying:
            raise GenstoryError("a term with a bar has nothing to vary.", fix=EXAMPLE)
        is_correlated = _operator(bar) == "|"
        grouped += [Grouped(varying, groups, is_correlated) for groups in _terms(bar.right, dot)]
    offsets = [term[0] for term in terms if len(term) == 1 and _is_offset(term[0])]
    plain = tuple(term for term in terms if len(term) != 1 or term[0] not in offsets)
    every = (*plain, *(term for part in grouped for term in (*part.terms, part.groups)))
    arguments = [offset.arguments for offset in offsets if isinstance(offset, Call)]
    if any(map(_is_offset, sum(every, ()))) or any(len(given) != 1 for given in arguments):
        fix = "Add it alone, as in y ~ x + offset(log(exposure))."
        raise GenstoryError("an offset is one quantity, and cannot be part of a term.", fix=fix)
    return Formula(response, plain, tuple(dict.fromkeys(grouped)), tuple(x[0] for x in arguments))
