"""Rewrite whiteboard idioms as the plainer statements that they stand for."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from genstory.errors import StoryError
from genstory.library.families.family import SIMPLEX
from genstory.library.families.registry import find_family
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number

MAXIMUM_LAGS = 100

type Line = tree.DrawStatement | tree.DefinitionStatement


def plain_statements(
    statements: Sequence[tree.Statement], constants: Mapping[str, object]
) -> Iterator[Line]:
    """The `~` lines and the definitions."""
    lines = [line for line in statements if not isinstance(line, tree.ConstraintStatement)]
    loops = {loop.index: loop for line in lines for loop in line.ranges}
    deepest = _deepest_uses(lines)
    for line in lines:
        visible = ChainMap({loop.index: loop for loop in line.ranges}, loops)
        plain = _one_step_back(_lags_written_out(_fixed_lags(line, constants), visible, constants))
        yield _log_odds(_as_one_vector(plain, deepest))


def _log_odds(line: Line) -> Line:
    """On the left of a definition, `log(p/(1 - p))` is `logit(p)`."""
    match line:
        case tree.DefinitionStatement(Call("log" | "ln", (Binary("/", p, rest),)) as target):
            if rest == Binary("-", Number(1), p):
                return replace(line, target=Call("logit", (p,), span=target.span))
    return line


def _indexes(*roots: Node) -> Iterator[Node]:
    return (i for node in tree.walk(*roots) if isinstance(node, Index) for i in node.indexes)


def _offset(index: Node) -> tuple[str, float] | None:
    match index:
        case Name(name):
            return name, 0
        case Binary("+" | "-" as sign, Name(name), Number(steps)):
            return name, steps if sign == "+" else -steps
    return None


def _fixed_lags(line: Line, constants: Mapping[str, object]) -> Line:
    """`y[t-K]`, with K in constants=, is `y[t-12]`."""

    def put(node: Node) -> Node:
        match node:
            case Index(_, (Binary("-", Name(), Name(steps)) as lag, *rest)):
                if _is_count(constants.get(steps)):
                    back = Number(float(str(constants[steps])), span=lag.right.span)
                    return replace(node, indexes=(replace(lag, right=back), *rest))
        return node

    return tree.rewrite(line, put) if constants else line


def _one_step_back(line: Line) -> Line:
    """`y[t+1] ~ f(y[t])` is `y[t] ~ f(y[t-1])`."""
    target = line.targets[0] if isinstance(line, tree.DrawStatement) else line.target
    target = next((node for node in tree.walk(target) if isinstance(node, Index)), target)
    lead = _offset(target.indexes[0]) if isinstance(target, Index) else None
    if lead is None or lead[1] < 1 or line.ranges:
        return line

    def back(node: Node) -> Node:
        offset = _offset(node.indexes[0]) if isinstance(node, Index) else None
        if not isinstance(node, Index) or offset is None or offset[0] != lead[0]:
            return node
        span, steps = node.indexes[0].span, offset[1] - lead[1]
        row: Node = Name(lead[0], span=span)
        row = (
            Binary("+-"[steps < 0], row, Number(abs(steps), span=span), span=span) if steps else row
        )
        return replace(node, indexes=(row, *node.indexes[1:]))

    return tree.rewrite(line, back)


def _lags_written_out(
    line: Line, loops: Mapping[str, tree.Range], constants: Mapping[str, object]
) -> Line:
    """`sum(phi[k]*y[t-k]) for k in 1..2` is `phi[1]*y[t-1] + phi[2]*y[t-2]`."""
    spent: list[str] = []

    def steps_in(root: Node) -> list[str]:
        backs = (i.right for i in _indexes(root) if isinstance(i, Binary) and i.operator == "-")
        return [back.name for back in backs if isinstance(back, Name) and back.name in loops]

    def term(body: Node, index: str, lag: int) -> Node:
        def put(node: Node) -> Node:
            if node == Name(index):
                return Number(lag, span=node.span)
            now = isinstance(node, Binary) and node.operator == "-" and node.right == Number(0)
            return node.left if isinstance(node, Binary) and now else node

        return tree.rewrite(body, put)

    def expand(node: Node) -> Node:
        if not (isinstance(node, Call) and node.name == "sum" and len(node.arguments) == 1):
            return node
        index = next(iter(steps_in(node)), None)
        if index is None or any(n.name == "sum" for n in _calls(*node.arguments)):
            return node
        if len(spent) > 9 or any(made in tree.walk(node) for made in sums):
            raise StoryError("a line has too many sums over lags.", node.span, fix="Name each.")
        terms = (term(node.arguments[0], index, lag) for lag in _lags(loops[index], constants))
        sums.append(reduce(lambda total, one: Binary("+", total, one, span=node.span), terms))
        spent.append(index)
        return sums[-1]

    sums: list[Node] = []
    if not steps_in(line):
        return line
    line = tree.rewrite(line, expand)
    return replace(line, ranges=tuple(loop for loop in line.ranges if loop.index not in spent))


def _calls(*roots: Node) -> Iterator[Call]:
    return (node for node in tree.walk(*roots) if isinstance(node, Call))


def _lags(loop: tree.Range, constants: Mapping[str, object]) -> range:
    ends = [
        end.value if isinstance(end, Number) else constants.get(getattr(end, "name", ""))
        for end in (loop.first, loop.last)
    ]
    whole = [int(str(end).removesuffix(".0")) for end in ends if _is_count(end)]
    if len(whole) < 2 or not 0 <= whole[1] - whole[0] < MAXIMUM_LAGS:
        fix = f"Write whole numbers or constants, for at most {MAXIMUM_LAGS} lags: 1..3."
        raise StoryError("this is not a range of lags.", loop.span, fix=fix)
    return range(whole[0], whole[1] + 1)


def _is_count(value: object) -> bool:
    return not isinstance(value, str) and str(value).removesuffix(".0").isdecimal()


def _as_one_vector(line: Line, deepest: Mapping[Node, int]) -> Line:
    """`p[k] = softmax(eta[k])` and `p[k] ~ Dirichlet(1)` are one vector, if p is used whole."""
    match line:
        case tree.DefinitionStatement(Index(base, (*rest, Name(last))), Call("softmax") as value):
            if (
                Name(last) in _indexes(value)
                and last not in "it"
                and deepest.get(base) == len(rest)
            ):
                return replace(line, target=_indexed(base, rest))
        case tree.DrawStatement((Index(base, (*rest, Name(last))),), Call(name)):
            free = any(loop.index == last for loop in line.ranges) and last not in "it"
            family = find_family(name)
            if family and family.support == SIMPLEX and free and deepest.get(base) == len(rest):
                return replace(line, targets=(_indexed(base, rest),))
    return line


def _indexed(base: Node, indexes: Sequence[Node]) -> Node:
    return Index(base, tuple(indexes), span=base.span) if indexes else base


def _deepest_uses(lines: Sequence[Line]) -> dict[Node, int]:
    """The most indexes that each name has on any right side."""
    sides = (ln.distribution if isinstance(ln, tree.DrawStatement) else ln.value for ln in lines)
    depths: dict[Node, int] = {}
    for node in tree.walk(*filter(None, sides)):
        name, depth = (node.base, len(node.indexes)) if isinstance(node, Index) else (node, 0)
        if isinstance(name, Name):
            depths[name] = max(depths.get(name, 0), depth)
    return depths
