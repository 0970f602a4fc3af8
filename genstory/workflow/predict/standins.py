"""Which names a simulation writes as columns, and stand-in columns that give them their shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from genstory.algebra.axes import shape_of
from genstory.binder.resolve.columns import match_columns
from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.resolver import read_scope
from genstory.binder.resolve.rewrites.priors import has_point_mass
from genstory.binder.resolve.scope import values_in
from genstory.binder.resolve.script import Script, written_lines
from genstory.binder.resolve.targets import base_name, is_reference, references
from genstory.binder.shapes.ranks import Ranks
from genstory.binder.shapes.unification import Shapes
from genstory.data.columns.table import Column, Label, Table, as_label
from genstory.errors import GenstoryError, StoryError, listed, suggestion
from genstory.syntax import tree
from genstory.workflow.forward.values import table_of


def _drawn_names(script: Script, line: Line, lines: Sequence[Line]) -> list[str]:
    """The names on a line's left side, or those behind them if they are defined."""
    defined = {other.name: other.value for other in lines if other.value is not None}
    names = [base_name(reference) for reference in references(script, line.target)]
    while any(name in defined for name in names):
        behind = ([n.name for n in values_in(defined[x])] if x in defined else [x] for x in names)
        names = [name for group in behind for name in group if name not in script.constants]
    return list(dict.fromkeys(names))


def _uses(line: Line, lines: Sequence[Line]) -> list[tree.Node]:
    """A line's right side, and the definitions in it."""
    defined = {other.name: other.value for other in lines if other.value is not None}
    nodes = line.nodes()
    for node in nodes:
        nodes += [defined.pop(name.name) for name in tree.names_in(node) if name.name in defined]
    return nodes


def default_columns(script: Script, given: Sequence[str], table: Table) -> list[str]:
    """The random variables that are not given. One that could as well be a parameter is refused."""
    lines = written_lines(script)
    random_lines = [line for line in lines if line.distribution]
    names = {name: line for line in random_lines for name in _drawn_names(script, line, lines)}
    uses = {line: _uses(line, lines) for line in random_lines}
    used = {line: {name.name for name in tree.names_in(*uses[line])} for line in random_lines}
    data = set(match_columns([n.name for n in tree.names_in(*script.statements)], (), table)[0])
    columns, doubtful = list[str](), list[str]()
    for name, line in names.items():
        if {name, line.name} & set(given) or {"once", "latent", "parameter"} & set(line.modifiers):
            continue
        is_leaf = not any(name in used[other] for other in random_lines if other is not line)
        first = line.indexes[0].name if line.indexes else ""
        if is_leaf or name in data or first in ("i", "t") or name in used[line]:
            columns.append(name)
        elif not line.indexes:
            doubtful.append(name)
    for _ in doubtful:
        for name in [name for name in doubtful if name not in columns]:
            line, roots = names[name], [node for nodes in uses.values() for node in nodes]
            assert line.distribution is not None
            is_class = line.distribution.family.is_categorical
            parents = used[line] & {*given, *names}
            if (
                used[line] & {*data, *columns}
                or (is_class and (parents or given))
                or used[line] & set(given)
                or _is_multiplied(name, given, roots)
            ):
                columns.append(name)
    rest = [name for name in doubtful if name not in columns]
    unclear = [name for name in rest if given or _may_be_column(name, names, used, uses)]
    if unclear:
        raise StoryError(
            f"{listed(unclear)} may be a column, drawn for each row, or a parameter, drawn once.",
            names[unclear[0]].target.span,
            fix=f"Name the columns: columns={[n for n in names if n in columns]} draws the rest "
            f"once, and columns={[n for n in names if n in columns or n == unclear[-1]]} draws "
            f"{unclear[-1]} for each row.",
        )
    return [name for name in names if name in columns]


def column_choices(script: Script) -> list[list[str]]:
    """Where no data say which draws are columns: as few as can be, and then as many."""
    lines = written_lines(script)
    once = {"once", "latent", "parameter"}
    random_lines = [line for line in lines if line.distribution]
    used = {line: {n.name for n in tree.names_in(*_uses(line, lines))} for line in random_lines}
    few, many = list[str](), list[str]()
    for line in (line for line in random_lines if not once & set(line.modifiers)):
        assert line.distribution is not None
        names, first = (
            _drawn_names(script, line, lines),
            line.indexes[0].name if line.indexes else "",
        )
        is_leaf = not any(set(names) & used[other] for other in random_lines if other is not line)
        is_class = line.distribution.family.is_categorical and not line.indexes
        if is_leaf or is_class or first in ("i", "t"):
            few += names
        if names[0] in few or not line.indexes:
            many += names
    return [few, many]


def _may_be_column(
    name: str,
    names: Mapping[str, Line],
    used: Mapping[Line, set[str]],
    uses: Mapping[Line, list[tree.Node]],
) -> bool:
    """With no values to go by: it has a drawn parent, or it multiplies another plain variable."""
    plain = [other for other, line in names.items() if not line.indexes and other != name]
    roots = [node for nodes in uses.values() for node in nodes]
    return bool(used[names[name]] & set(names)) or _is_multiplied(name, plain, roots)


def _is_multiplied(name: str, by: Sequence[str], roots: Sequence[tree.Node]) -> bool:
    for node in tree.walk(*roots):
        if isinstance(node, tree.Binary) and node.operator in ("*", "·"):
            left, right = ({n.name for n in values_in(side)} for side in (node.left, node.right))
            if (name in left and right & set(by)) or (name in right and left & set(by)):
                return True
    return False


def checked_columns(
    script: Script, columns: str | Sequence[str], given: Sequence[str]
) -> list[str]:
    lines = written_lines(script)
    drawn = [
        name for line in lines if line.distribution for name in _drawn_names(script, line, lines)
    ]
    names = []
    for name in map(script.spelled, [columns] if isinstance(columns, str) else columns):
        line = next((line for line in lines if line.distribution and line.name == name), None)
        if name not in drawn and line is None:
            fix = suggestion(name, drawn, f"Give an input in data=. The draws are {listed(drawn)}.")
            raise GenstoryError(f"columns names {name}, which the story does not draw.", fix=fix)
        if name in given:
            raise GenstoryError(
                f"{name} is in both columns and values.", fix="Keep one of the two."
            )
        names += _drawn_names(script, line, lines) if line else [name]
    return list(dict.fromkeys(names))


def _as_constant(value: Any) -> Any:
    if getattr(value, "ndim", 0) == 1 and hasattr(value, "to_series"):
        value = value.to_series()
    return dict(value.items()) if hasattr(value, "items") else np.asarray(value)


def stand_ins(
    script: Script,
    names: Sequence[str],
    values: Mapping[str, Any],
    inputs: Mapping[str, Column],
    n: int,
) -> dict[str, Column]:
    """Columns of the shapes and labels that the story and the values imply."""
    lines = written_lines(script)
    plain = {line.name for line in lines if line.distribution and is_reference(line.target)}
    numbers = np.linspace(0.2, 0.8, n)
    # A name may have a line of its own and stand behind another, as y does in a hurdle's y > 0.
    drawn = ((line.name, _drawn_names(script, line, lines)) for line in lines if line.distribution)
    behind = {name for target, sources in drawn for name in sources if name != target}
    scalars = {name: Column(name, numbers) for name in names if name in behind or name not in plain}
    # A column that has no values yet must not be taken for a prior with a point mass.
    is_spiked = any(has_point_mass(line) for line in lines if line.name in names)
    as_written = replace(script, edition=1) if is_spiked else script
    scope = read_scope(as_written, table_of({**inputs, **scalars}))
    fixed = {name: _as_constant(value) for name, value in values.items() if name in scope.unknowns}
    scope = replace(scope, script=replace(scope.script, constants={**script.constants, **fixed}))
    ranks = Ranks(scope)
    shapes = Shapes(scope, ranks, scope.columns)
    zero_based = any(
        tree.Number(0) in node.indexes
        for node in tree.walk(*script.statements)
        if isinstance(node, tree.Index)
    )
    columns = dict(scalars)
    for name in [name for name in names if name in plain]:
        line, axes = scope.variables[name], shapes.axes_of(name)
        axes = axes[len(scope.group_indexes(line)) :]
        family, axis = ranks.distributions[name].family, shapes.value_axis(name)
        shape, labels = (n, *shape_of(axes)), None
        if name in script.labels:
            labels = tuple(map(as_label, script.labels[name]))
        elif axis and (family.labelled or family.is_discrete):
            labels = shapes.labels[axis.name]
        elements = shapes.labels[axes[0].name] if axes else None
        if elements == tuple(range(shape[1] if axes else 0)) and not zero_based:
            elements = tuple(range(1, len(elements) + 1))
        if labels is None and family.is_discrete:
            array = np.zeros(shape)
            array[::2] = 1
        elif labels is None:
            array = np.broadcast_to(numbers.reshape(n, *[1] * len(axes)), shape)
        else:
            array = np.resize(_entries(labels), shape)
        if scope.group_indexes(line):
            array = np.broadcast_to(array[:1], shape)
        is_fixed = labels is not None and (family.labelled or labels != (0, 1))
        columns[name] = Column(name, array, labels if is_fixed else None, elements)
    return {name: columns[name] for name in names}


def _entries(labels: tuple[Label, ...]) -> Any:
    return np.array(labels, dtype=object if any(isinstance(x, str) for x in labels) else float)
