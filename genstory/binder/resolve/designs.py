"""`XᵀX` in the prior of X's own weights is the design's Gram matrix, a sum over all the rows.

Anywhere else a column's name stands for one row, and `xᵀx` is that row's squared length.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.script import Script
from genstory.errors import Span
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Name, Node, Unary


def with_gram_matrices(script: Script, lines: Sequence[Line], data: Collection[str]) -> Script:
    """The script with `crossprod(X)` in place of each such product; itself, if it has none."""
    if not any(_squared(node) in data for line in lines for node in tree.walk(*line.nodes())):
        return script
    definitions = {line.name: line for line in lines if line.value}
    over_rows, by_row = set[Span](), set[Span]()
    for line in (line for line in lines if line.distribution):
        for node in nodes_behind(line.nodes(), definitions):
            if (design := _squared(node)) in data:
                is_gram = _is_prior_of_weights(line, str(design), lines, data)
                (over_rows if is_gram else by_row).add(node.span)

    def summed(node: Node) -> Node:
        if not (isinstance(node, Binary) and _squared(node) and node.span in over_rows - by_row):
            return node
        gram = Call("crossprod", (node.right,), span=node.span)
        return replace(node.left, right=gram) if isinstance(node.left, Binary) else gram

    return replace(script, statements=tuple(tree.rewrite(s, summed) for s in script.statements))


def nodes_behind(roots: Iterable[Node], definitions: Mapping[str, Line]) -> Iterator[Node]:
    """The nodes under the roots, and under each definition that they lead to."""
    pending, seen = list(roots), set[str]()
    while pending:
        for node in tree.walk(pending.pop()):
            yield node
            if isinstance(node, Name) and node.name in definitions and node.name not in seen:
                seen.add(node.name)
                pending += definitions[node.name].nodes()


def _squared(node: Node) -> str | None:
    """The X of `XᵀX`, or of `c*XᵀX`."""
    match node:
        case Binary("·" | "*", Unary("ᵀ", one) | Binary("*" | "·", _, Unary("ᵀ", one)), Name(name)):
            return name if one == Name(name) else None
    return None


def _is_prior_of_weights(
    line: Line, design: str, lines: Sequence[Line], data: Collection[str]
) -> bool:
    if line.name in data or {Name("i"), Name("t")} & set(line.indexes):
        return False
    products = (
        {name.name for name in tree.names_in(node)}
        for other in lines
        for node in tree.walk(*other.nodes())
        if isinstance(node, Binary) and node.operator in ("*", "·")
    )
    is_shaped = line.distribution is not None and line.distribution.family.rank > 0
    return is_shaped or any({line.name, design} <= names for names in products)
