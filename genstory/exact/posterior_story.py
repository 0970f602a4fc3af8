"""The story again, with the posterior written as its prior."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from genstory.binder.bind import bind
from genstory.binder.resolve.script import Script, read_script
from genstory.data.columns.table import ROW_WEIGHT, Table
from genstory.errors import GenstoryError, Span
from genstory.exact.forms.conditionals import Solution
from genstory.exact.priors import USE_UPDATE, PriorWriter, literal, refusal
from genstory.model.bound import BoundModel
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.syntax.printing import to_text


def posterior_story(
    script: Script,
    model: BoundModel,
    table: Table | None,
    solutions: Sequence[Solution],
    make_story: Callable[..., Any],
) -> Any:
    writer = PriorWriter(script, model, list(table or ()))
    priors = [
        line for solution in solutions for part in solution.parts for line in writer.lines(part)
    ]
    dropped = {target.span for target in writer.targets.values()}
    text = "\n".join([*priors, *_kept(script, model, dropped)])
    if table and table.is_reduced:  # the next rows are real ones
        text = text.replace(f" weighted({ROW_WEIGHT})", "")
    # Fixed labels keep each number of a prior with its label, whatever the next data hold.
    labels = {
        data_input.column: data_input.labels
        for data_input in model.data_inputs
        if data_input.column and data_input.labels
    }
    options: dict[str, Any] = {
        "constants": writer.constants,
        "labels": {**script.labels, **labels},
        "functions": {function.name: function.build for function in script.functions.values()},
        "families": (*script.families, *script.formulas),
    }
    if table is not None:
        _refuse_misreading(model, text, options, table)
    return make_story(text, **options)


def _kept(script: Script, model: BoundModel, dropped: set[Span]) -> Iterator[str]:
    """All but the priors, with the data's means and sds as the numbers that they were."""
    calls = (node for node in tree.walk(*script.statements) if isinstance(node, tree.Call))
    written = {call.span: to_text(call.arguments[0]) for call in calls if len(call.arguments) == 1}

    def numbers(node: tree.Node) -> tree.Node:
        if isinstance(node, tree.Call) and node.span in written:
            return _statistic(model, node, written[node.span]) or node
        return node

    for statement in script.statements:
        if isinstance(statement, tree.DrawStatement):
            targets = tuple(x for x in statement.targets if x.span not in dropped)
            if not targets:
                continue
            statement = replace(statement, targets=targets)
        yield to_text(tree.rewrite(statement, numbers))


def _statistic(model: BoundModel, call: tree.Call, inner: str) -> tree.Node | None:
    def value(kind: str) -> tree.Node | None:
        statistic = model.statistics.get(f"{kind}({inner})")
        return None if statistic is None else parse_expression(literal(statistic.detail))

    mean, sd = value("mean"), value("sd")
    name = call.name.casefold()
    if mean is None or not name.startswith(("cent", "standard")):
        return value(name)
    centred = tree.Binary("-", call.arguments[0], mean)
    return tree.Binary("/", centred, sd) if sd and name.startswith("standard") else centred


def _refuse_misreading(model: BoundModel, text: str, options: dict[str, Any], table: Table) -> None:
    """The new story must give every name the axes and the labels that it had."""

    def shapes(bound: BoundModel) -> dict[str, list[object]]:
        return {
            q.name: [bound.coordinate(a) if a.name in indexed else a.size for a in q.axes]
            for q in bound.reported
        }

    indexed = {
        name for name, labels in model.labels.items() if labels in options["labels"].values()
    }
    try:
        new_shapes = shapes(bind(read_script(text, **options), table))
    except GenstoryError as error:
        message = f"the posterior cannot be written as a prior: {error.message}"
        raise GenstoryError(message, fix=USE_UPDATE) from None
    for unknown in model.unknowns:
        if not unknown.is_hidden and new_shapes.get(unknown.name) != shapes(model)[unknown.name]:
            raise refusal(unknown, "it would be read with another shape")
