"""Priors that are rewritten as plainer lines, once it is known which names are data.

`XᵀX` in the prior of X's own weights is the design's Gram matrix, a sum over all the rows.
Anywhere else a column's name stands for one row, and `xᵀx` is that row's squared length.

A prior with a point mass has no density, so it is told in steps that each have one.
`theta ~ Mixture(w, [Point(a), Beta(1, 1)])` draws `theta_component` from the weights and
`theta_slab` from the Beta, and defines `theta` as the one that the component picks.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.script import Script
from genstory.binder.resolve.targets import base_name, is_reference, references
from genstory.errors import Span, StoryError
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, DrawStatement, Index, Name, Node, Number, Unary

COMPONENT, SLAB = "_component", "_slab"
_ROLES = ("once", "latent", "parameter")


def with_indicators(script: Script, lines: Sequence[Line], data: Collection[str]) -> Script:
    """The script with those steps in place of each such line; itself, if it has none."""
    spiked = {
        line.target: line
        for line in filter(has_point_mass, lines)
        if not any(base_name(part) in data for part in references(script, line.target))
    }
    if not spiked:
        return script
    statements: list[tree.Statement] = []
    for statement in script.statements:
        if isinstance(statement, DrawStatement):
            for target in (target for target in statement.targets if target in spiked):
                statements += _steps(script, spiked[target], statement)
            others = tuple(target for target in statement.targets if target not in spiked)
            statements += [replace(statement, targets=others)] if others else []
        else:
            statements.append(statement)
    sizes = {x.name: len(x.distribution.components) for x in spiked.values() if x.distribution}
    labels = {name + COMPONENT: tuple(range(size)) for name, size in sizes.items()}
    plain = tuple(map(script.normalised, statements))
    return replace(script, statements=plain, labels={**script.labels, **labels})


def has_point_mass(line: Line) -> bool:
    parts = line.distribution.components if line.distribution else ()
    is_a_count = any(part.family.is_discrete for part in parts)
    return any(part.family.is_point_mass for part in parts) and not is_a_count


def _steps(script: Script, line: Line, statement: DrawStatement) -> Iterator[tree.Statement]:
    assert line.distribution is not None
    span, parts = line.target.span, line.distribution.components
    if not is_reference(line.target) or set(line.modifiers) - set(_ROLES):
        raise StoryError(
            "a prior with a Point takes a plain name, and cannot be truncated.",
            span,
            fix="Draw an indicator, and pick with it: on ~ Bernoulli(p) once; x = where(on, u, 0).",
        )

    def named(suffix: str) -> Node:
        if (name := line.name + suffix) in script.spellings.values():
            message = f"{name} is needed for a part of the prior of {line.name}."
            raise StoryError(message, span, fix=f"Give your {name} another name.")
        base = Name(name, span=span)
        return Index(base, line.indexes, span=span) if line.indexes else base

    picker = Call("Categorical", (line.distribution.given["w"],), span=line.distribution.call.span)
    component, slabs = named(COMPONENT), sum(not part.family.is_point_mass for part in parts)
    is_marked = line.indexes or "once" in line.modifiers
    roles = statement.modifiers + (() if is_marked else (Call("once", span=span),))
    yield replace(statement, targets=(component,), distribution=picker, modifiers=roles)
    values = []
    for k, part in enumerate(parts):
        if part.family.is_point_mass:
            values.append(part.given["a"])
        else:
            values.append(named(SLAB + str(k) * (slabs > 1)))
            yield replace(statement, targets=(values[-1],), distribution=part.call)
    value = values[-1]
    for k in reversed(range(len(values) - 1)):
        is_picked = Binary("==", component, Number(k, span=span), span=span)
        value = Call("where", (is_picked, values[k], value), span=span)
    yield tree.DefinitionStatement(line.target, value, statement.ranges, span=statement.span)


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
