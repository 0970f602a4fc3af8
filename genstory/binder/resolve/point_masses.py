"""A prior with a point mass has no density, so it is told in steps that each have one.

`theta ~ Mixture(w, [Point(a), Beta(1, 1)])` draws `theta_component` from the weights and
`theta_slab` from the Beta, and defines `theta` as the one that the component picks.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.script import Script
from genstory.binder.resolve.targets import base_name, is_reference, references
from genstory.errors import StoryError
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, DrawStatement, Index, Name, Node, Number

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
