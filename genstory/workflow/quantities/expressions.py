"""Any expression of a story's names, at an answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, ROW, Array, Axes, Axis, shape_of, size_of, without
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.pushing import push_take
from genstory.binder.bind import bind
from genstory.binder.resolve.script import check_calls
from genstory.errors import GenstoryError, StoryError, listed, suggestion
from genstory.fitted import BoundStory
from genstory.model.bound import BoundModel, Quantity
from genstory.model.labelling import element_names, labelled
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.workflow.forward.values import row_axis, sample_shape
from genstory.workflow.quantities.answer import MOST_NUMBERS, Answer, PointAnswer, PosteriorAnswer
from genstory.workflow.quantities.intervals import scale_of
from genstory.workflow.quantities.rows import Rows, refuse_reduced, rows_of

_NAME = "quantity {}"  # no story can spell it without backquotes
_MOST_HELD = 10 * MOST_NUMBERS  # of a batch's values for some rows


def with_definitions(story: BoundStory, nodes: Sequence[tree.Node]) -> BoundStory:
    """The story bound again, with a definition for each expression."""
    script = story.script
    nodes = [script.normalised(node) for node in nodes]
    check_calls(script, nodes)
    lines = (
        tree.DefinitionStatement(tree.Name(_NAME.format(k), span=node.span), node, span=node.span)
        for k, node in enumerate(nodes)
    )
    longer = replace(script, statements=(*script.statements, *lines))
    known = [*script.spellings.values(), *script.constants, *story.table]
    model = bind(longer, story.table, statistics=story.model.statistics)
    before = {unknown.symbol for unknown in story.model.unknowns}
    for unknown in (u for u in model.unknowns if u.symbol not in before):
        if unknown in model.curve_latents:
            message = f"{unknown.name} is an exact process, and has no value at that input yet."
            raise GenstoryError(message, fix="Use the story's inputs, and give new rows in data=.")
        name = next((n for n in tree.names_in(*nodes) if n.name == unknown.name), None)
        names = listed(quantity.name for quantity in story.model.reported)
        fix = suggestion(unknown.name, known, f"Use the columns, and {names}.")
        is_new = canonical(unknown.name) not in script.spellings
        problem = "is not in the story or the data" if is_new else "has other indexes in the story"
        raise StoryError(f"{unknown.name} {problem}.", name.span if name else None, fix=fix)
    return BoundStory(longer, story.table, model)


def defined(model: BoundModel, place: int = 0) -> Quantity:
    """One of the definitions that were added, with the data put in."""
    return next(q for q in model.filled.definitions if q.name == _NAME.format(place))


def _read(answer: Answer, text: str, new: object) -> tuple[Rows, Quantity]:
    if not isinstance(text, str):
        fix = 'Write it as in the story, in quotes: "exp(b)".'
        raise GenstoryError(f"an expression is text, not a {type(text).__name__}.", fix=fix)
    rows = rows_of(answer, new, with_definitions(answer.story, [parse_expression(text)]))
    quantity = defined(rows.model)
    if new is None and row_axis(quantity.axes):
        refuse_reduced(answer.story, "a value for each row")
    return rows, quantity


def _over_batch(answer: Answer, rows: Rows, x: Expression, axes: Axes) -> Array:
    needed = symbols_in(x)
    return answer.over_batch(
        lambda values, batch: op.substitute(x, rows.carried(values, batch, needed)), axes
    )


def _at_rows(answer: Answer, rows: Rows, quantity: Quantity, picked: Array) -> Array:
    """Over the batch, for some of the rows; NaN where the data lack what it takes."""
    axis, *inner = quantity.axes
    part = Axis(ROW, " part", len(picked))
    x = push_take(quantity.value, {axis: constant(rows.places(axis)[picked], (part,))})
    unfilled = next(q.value for q in rows.model.definitions if q.name == quantity.name)
    is_known = np.repeat(rows.is_known([unfilled], axis)[picked], size_of(inner))
    return np.where(is_known, _over_batch(answer, rows, x, (part, *inner)), np.nan)


def evaluate(answer: Answer, text: str, new: object, prob: float) -> pd.DataFrame:
    rows, quantity = _read(answer, text, new)
    model, axis = rows.model, row_axis(quantity.axes)
    scale = scale_of(quantity.value, model.filled.ranges)
    if axis is None:
        table = answer.table(_over_batch(answer, rows, quantity.value, quantity.axes), prob, scale)
        table.index = pd.Index(element_names(model, text.strip(), quantity.axes), name="quantity")
    else:
        count, inner = len(rows.places(axis)), without(quantity.axes, (axis,))
        pieces = min(-(-count * size_of(inner) * answer.batch.size // _MOST_HELD), count)
        arrays = (
            _at_rows(answer, rows, quantity, k) for k in np.array_split(np.arange(count), pieces)
        )
        table = pd.concat(answer.table(array, prob, scale) for array in arrays)
        table.index = crossed([rows.index(axis), *labels_of(model, inner)])
    held = [u for u in model.unknowns_in([quantity.value]) if u.is_latent or u.is_discrete]
    held = [
        unknown for unknown in held if unknown.name not in {u.name for u in model.curve_latents}
    ]
    if held and isinstance(answer, PointAnswer):  # a mode is no estimate with a standard error
        return without_errors(table, "latent" if any(u.is_latent for u in held) else "boundary")
    return table


def without_errors(table: pd.DataFrame, status: str) -> pd.DataFrame:
    return table.assign(
        se=np.nan, low=np.nan, high=np.nan, status=table["status"].replace("ok", status)
    )


def draws_of(answer: PosteriorAnswer, text: str, new: object) -> xr.DataArray:
    rows, quantity = _read(answer, text, new)
    axes = quantity.axes
    if axis := row_axis(axes):
        picked = np.arange(len(rows.places(axis)))
        array, axes = (
            _at_rows(answer, rows, quantity, picked),
            (Axis(ROW, "row", len(picked)), *axes[1:]),
        )
    else:
        array = _over_batch(answer, rows, quantity.value, axes)
    chains, draws = sample_shape(answer.story)
    axes = (Axis(BATCH, "chain", chains), Axis(BATCH, "draw", draws), *axes)
    return labelled(rows.model, array.reshape(shape_of(axes)), axes, text.strip())


def labels_of(model: BoundModel, axes: Axes) -> list[pd.Index]:
    return [pd.Index(model.coordinate(axis), name=axis.name) for axis in axes]


def crossed(levels: Sequence[pd.Index]) -> pd.Index:
    """Every combination of the levels, the last changing fastest."""
    if len(levels) == 1:
        return levels[0]
    return pd.MultiIndex.from_product([level.to_flat_index() for level in levels])
