"""A tree back to text that parses to the same tree."""

from collections.abc import Iterable

from genstory.syntax import tree
from genstory.syntax.tokens import is_plain_name
from genstory.syntax.tree import Binary, Call, Index, Node, Unary

_NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _POSTFIX = range(3, 10)
_BINARY = {"or": 1, "and": 2, "+": _SUM, "-": _SUM, "^": _POWER}
_BINARY |= dict.fromkeys(tree.COMPARISONS, _COMPARISON) | dict.fromkeys("*/·", _PRODUCT)
_BINARY |= {tree.BESIDE: _PRODUCT, tree.LOOSE: _PRODUCT, tree.MEMBER: _COMPARISON}
_UNARY = {"not": _NOT, "-": _SIGN, "ᵀ": _POSTFIX}


def precedence(node: Node) -> int:
    """How tightly the node binds: a higher number needs no brackets inside a lower."""
    if isinstance(node, Binary):
        return _BINARY[node.operator]
    if isinstance(node, tree.Cases | tree.Reduction):
        return 0 if isinstance(node, tree.Cases) else _SUM
    return _UNARY[node.operator] if isinstance(node, Unary) else _POSTFIX


def number_text(value: float) -> str:
    return str(int(value)) if abs(value) < 1e15 and value == int(value) else repr(float(value))


def name_text(name: str) -> str:
    return name if is_plain_name(name) else f"`{name}`"


def to_text(node: Node) -> str:
    """The node as it would be typed."""
    match node:
        case tree.Number(value):
            return number_text(value)
        case tree.Text(value):
            return f"'{value}'" if '"' in value else f'"{value}"'
        case tree.Name(name):
            return name if node == tree.ELLIPSIS else name_text(name)
        case tree.Local(name):
            return name_text(name)
        case tree.Solution(state, time):
            return f"{name_text(state)}({to_text(time)})"
        case tree.Vector(elements):
            return f"[{_joined(elements)}]"
        case tree.Keyword(name, value):
            return f"{name_text(name)}={to_text(value)}"
        case Call(name, arguments, keywords):
            return f"{name_text(name)}({_joined((*arguments, *keywords))})"
        case tree.Applied(function, arguments):
            return f"{to_text(function)}({_joined(arguments)})"
        case Index(tree.Number() as base, indexes, False):  # 2[a + b] would be a product
            return f"({to_text(base)})[{_joined(indexes)}]"
        case Index(base, indexes, raised):
            return _operand(base, _POSTFIX) + ("^(i)" if raised else f"[{_joined(indexes)}]")
        case Unary(operator, operand):
            inside = _operand(operand, precedence(node))
            return {"ᵀ": f"{inside}ᵀ", "-": f"-{inside}", "not": f"not {inside}"}[operator]
        case Binary():
            return _binary(node)
    return _notation(node) or _statement(node)


def _notation(node: Node) -> str | None:
    match node:
        case tree.Subscript(base, indexes, raised):
            return _operand(base, _POSTFIX) + ("^{(%s)}" if raised else "_{%s}") % _joined(indexes)
        case tree.Conditional(subjects, given):
            return f"{_joined(subjects)} | {_joined(given)}"
        case tree.Set(elements):
            return f"{{{_joined(elements)}}}"
        case tree.Cases(branches):
            return f"{{{'; '.join(map(to_text, branches))}}}"
        case tree.Branch(value, condition, is_chance):
            word = "with probability" if is_chance else "if"
            return (
                f"{to_text(value)} {f'{word} {to_text(condition)}' if condition else 'otherwise'}"
            )
        case tree.Reduction(operator, index, first, last, term):
            lower = to_text(index) + (f"={to_text(first)}" if first else "")
            upper = f"^{{{to_text(last)}}}" if last else ""
            return (
                f"{'∑' if operator == 'sum' else '∏'}_{{{lower}}}{upper} {_operand(term, _PRODUCT)}"
            )
        case tree.Sentence(left, relation, right, given, clauses):
            sides = [
                _joined(left) + (f" | {_joined(given)}" if given else ""),
                *map(to_text, right),
            ]
            words = [f" {relation} ".join(sides), *map(modifier_text, node.modifiers)]
            return ", ".join(
                [" ".join([*words, *map(to_text, node.ranges)]), *map(to_text, clauses)]
            )
    return None


def _binary(node: Binary) -> str:
    level = precedence(node)
    if node.operator == "^":
        exponent = _operand(node.right, _SIGN)
        # Bare, ^T would be a transpose.
        exponent = f"({exponent})" if exponent.split("(")[0] == "T" else exponent
        return f"{_operand(node.left, _POSTFIX)}^{exponent}"
    left = _operand(node.left, level + (level == _COMPARISON))
    gap = "" if level == _PRODUCT else " "
    operator = tree.BESIDE if node.operator == tree.LOOSE else node.operator
    return f"{left}{gap}{operator}{gap}{_operand(node.right, level + 1)}"


def _statement(node: Node) -> str:
    match node:
        case tree.Range(index, first, last):
            return f"for {name_text(index)} in {_operand(first, _SUM)}..{_operand(last, _SUM)}"
        case tree.DrawStatement(targets, distribution, modifiers, ranges):
            words = [modifier_text(modifier) for modifier in modifiers]
            head = f"{_joined(targets)} ~ {'?' if distribution is None else to_text(distribution)}"
            return " ".join((head, *words, *map(to_text, ranges)))
        case tree.DefinitionStatement(target, value, ranges):
            return " ".join((f"{to_text(target)} = {to_text(value)}", *map(to_text, ranges)))
    assert isinstance(node, tree.ConstraintStatement)
    return to_text(node.condition)


def modifier_text(modifier: Call) -> str:
    return to_text(modifier).removesuffix("" if modifier.arguments or modifier.keywords else "()")


def _operand(node: Node, level: int) -> str:
    return to_text(node) if precedence(node) >= level else f"({to_text(node)})"


def _joined(nodes: Iterable[Node]) -> str:
    return ", ".join(map(to_text, nodes))
