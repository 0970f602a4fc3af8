"""Match a script's names with the data, and put its lines in order, to make its scope."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from genstory.binder.resolve.columns import as_one_row, match_columns, read_column
from genstory.binder.resolve.lines import (
    Line,
    is_pin,
    ordered_definitions,
    ordered_names,
    refuse_repeats,
)
from genstory.binder.resolve.rewrites.intervals import (
    intervals,
    with_interval_outcomes,
    with_open_ends,
)
from genstory.binder.resolve.rewrites.priors import with_gram_matrices, with_indicators
from genstory.binder.resolve.rewrites.starts import check_labels, check_starts, with_starts
from genstory.binder.resolve.scope import BUILT_IN, Scope, holds_vector, values_in
from genstory.binder.resolve.script import Script, written_lines, written_starts
from genstory.binder.resolve.targets import (
    base_name,
    is_reference,
    names_with_lines,
    plain_lines,
    references,
)
from genstory.data.columns.table import Column, Table
from genstory.errors import StoryError
from genstory.library.functions import EXTREMES
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node


def read_scope(script: Script, table: Table, penalty: Node | None = None) -> Scope:
    extras = [*_conditions(script), *([penalty] if penalty else [])]
    written = written_lines(script)
    if any(intervals(written)):
        script, outcomes = with_interval_outcomes(script, written)
        written, table = written_lines(script), table.without(outcomes)
    matches, notices = match_columns(
        _column_candidates(script, written, extras), _priors(script, written), table
    )
    check_labels(script.series, matches, table)
    if "i" in matches:  # x^(i) is then a power
        script = replace(
            script, statements=tuple(tree.rewrite(s, _as_power) for s in script.statements)
        )
        written = written_lines(script)
    data = _data_names(script, written, set(matches))
    of_rows = data - _data_names(script, written, set())
    for rewritten in (with_gram_matrices, with_indicators) if script.edition > 1 else ():
        if (plainer := rewritten(script, written, of_rows)) is not script:
            script, written = plainer, written_lines(plainer)
    _refuse_redefinitions(script, written, table)
    columns = {
        name: read_column(name, match, table, script.labels) for name, match in matches.items()
    }
    columns |= {name: as_one_row(columns[name]) for name in script.vectors & columns.keys()}
    columns = with_open_ends(written, columns)
    is_fixed = _fixed_numbers(script, written, columns)
    known = names_with_lines(script, written)
    lines = [new for line in written for new in plain_lines(script, line, data, is_fixed, known)]
    refuse_repeats(lines)
    starts = [
        replace(start, line=plain_lines(script, start.line, data, is_fixed, known)[0])
        for start in written_starts(script)
    ]
    lines = with_starts(lines, starts, script.series)
    check_starts(lines, starts)
    extras += [tree.ConstraintStatement(c, span=c.span) for ln in lines for c in ln.conditions]
    definitions = {line.name: _by_row(line, columns) for line in ordered_definitions(lines)}
    drawn = {line.name: _by_row(line, columns) for line in lines if line.value is None}
    for line in drawn.values():
        _check_variable(line, definitions.get(line.name), data)
    vectors = _vector_names(definitions.values(), columns)

    def is_constant(call: Call) -> bool:
        if not script.is_statistic(call) or any(n.name not in data for n in values_in(call)):
            return False
        return script.function(call).name not in EXTREMES or not holds_vector(call, vectors)

    order = ordered_names(lines, is_constant)
    assumed = (n for match in matches.values() for h in match.headers for n in table[h].notices)
    return Scope(
        script,
        columns,
        matches,
        {name: drawn[name] for name in order if name in drawn and drawn[name].distribution},
        definitions,
        tuple(order),
        tuple(extras),
        tuple(table),
        (*table.notices, *dict.fromkeys(assumed), *notices),
        frozenset(vectors),
    )


def _vector_names(definitions: Iterable[Line], columns: Mapping[str, Column]) -> set[str]:
    vectors = {name for name, column in columns.items() if column.entry_shape}
    for line in definitions:
        if line.value and holds_vector(line.value, vectors):
            vectors.add(line.name)
    return vectors


def _as_power(node: Node) -> Node:
    if isinstance(node, Index) and node.raised:
        return Binary("^", node.base, node.indexes[0], span=node.span)
    return node


def _conditions(script: Script) -> list[Node]:
    statements = script.series.statements
    pins: list[Node] = [statement for statement in statements if is_pin(statement)]
    limits = (s for s in statements if isinstance(s, tree.ConstraintStatement))
    return [*pins, *limits]


def _column_candidates(script: Script, lines: Sequence[Line], extras: Sequence[Node]) -> list[str]:
    """The names that a column may stand behind."""
    declared = {
        base_name(reference)
        for line in lines
        if line.value or {"once", "latent", "parameter"} & set(line.modifiers)
        for reference in references(script, line.target)
    }
    declared |= {loop.index for line in lines for loop in line.ranges} | set(script.constants)
    roots = [*(node for line in lines for node in (line.target, *line.nodes())), *extras]
    return [
        name
        for name in dict.fromkeys(n.name for n in tree.names_in(*roots))
        if name not in declared
    ]


def _priors(script: Script, lines: Sequence[Line]) -> set[str]:
    fixed = {*BUILT_IN, "I", *script.constants}
    known = {
        line.name
        for line in lines
        if line.distribution and all(node.name in fixed for node in values_in(*line.nodes()))
    }
    return known | fixed


def _data_names(script: Script, lines: Sequence[Line], columns: set[str]) -> set[str]:
    """The columns, and the definitions made of nothing else."""
    names, fixed = set(columns), {*BUILT_IN, *script.constants}
    for line in ordered_definitions(lines):
        if all(node.name in names or node.name in fixed for node in values_in(*line.nodes())):
            names.add(line.name)
    return names


def _fixed_numbers(
    script: Script, lines: Sequence[Line], columns: Mapping[str, Column]
) -> Callable[[Node], bool]:
    """A test for a column's max or min, and for names defined from numbers and statistics."""
    scalars, names = {Name(n) for n, c in columns.items() if not c.entry_shape}, set[Node]()
    drawn = {line.name for line in lines if line.value is None}

    def is_fixed(node: Node) -> bool:
        if isinstance(node, Call):
            return script.is_statistic(node) and node.arguments[0] in scalars
        return isinstance(node, Name) and node in names

    for line in ordered_definitions(lines):
        if line.name not in drawn and not references(script, line.nodes()[0], is_fixed):
            names.add(Name(line.name))
    return is_fixed


def _refuse_redefinitions(script: Script, lines: Sequence[Line], table: Table) -> None:
    for line in lines:
        for reference in references(script, line.target) if line.value else ():
            if (name := base_name(reference)) in table:
                raise StoryError(
                    f"{name} is a column of the data, so it cannot be defined too.",
                    reference.span,
                    fix=f"Move {name} to the right side."
                    if len(references(script, line.target)) > 1
                    else f"Give the definition another name; or, if {name} is observed with "
                    f"noise, draw it: {name} ~ Normal(…, sigma).",
                )
        if line.name in script.constants:
            fix = "Remove it from constants=, or remove this line."
            raise StoryError(f"{line.name} is also in constants=.", line.target.span, fix=fix)


def _check_variable(line: Line, definition: Line | None, data: set[str]) -> None:
    written = definition and (not definition.is_implied or is_reference(definition.target))
    if definition and written and line.name not in data:
        lacking = [n.name for n in values_in(*definition.nodes()) if n.name not in data]
        raise StoryError(
            f"{line.name} is both drawn and defined, which only data can be, "
            f"and {lacking[0] if lacking else 'it'} has no data.",
            line.target.span,
            fix="Keep one of the two lines, or check the column's name.",
        )
    if line.distribution is None and line.name not in data and definition is None:
        raise StoryError(
            f"{line.name} ~ ? conditions on {line.name}, but the data have no such column.",
            line.target.span,
            fix=f"Check the column's name. A parameter with no prior is {line.name} ~ Flat().",
        )


def _by_row(line: Line, columns: Mapping[str, Column]) -> Line:
    """`y[school] ~ …` is about rows when each school has just one."""
    if line.name not in columns or not line.indexes or line.indexes[0].name not in columns:
        return line
    groups = columns[line.indexes[0].name]
    one_each = len(groups.factorised[0]) == groups.values.size
    return replace(line, indexes=line.indexes[1:]) if one_each else line
