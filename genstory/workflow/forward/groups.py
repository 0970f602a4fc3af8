"""The groups that ArviZ takes beside the posterior: priors, predictive draws and log densities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, ROW, Array, Axes, Axis, shape_of, size_of, without
from genstory.algebra.expression import ONE, Expression, constant, postorder, symbols_in
from genstory.algebra.pushing import push_take
from genstory.data.columns.table import Label
from genstory.errors import GenstoryError, listed
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable, dimension_name
from genstory.model.density import unweighted_density
from genstory.model.labelling import labelled
from genstory.progress import progress
from genstory.workflow.forward.ancestral import at_values, needs, sample, sample_unknowns
from genstory.workflow.forward.conditioned import ConditionedModel, lagged_symbols, solved
from genstory.workflow.forward.hurdles import with_hurdles
from genstory.workflow.forward.partitions import refuse_reduced
from genstory.workflow.forward.rows import ELEMENTS, Request, gathered, sample_forward
from genstory.workflow.forward.values import (
    Values,
    batch_axis,
    class_labels,
    decoded,
    is_whole,
    layout,
    posterior_of,
    posterior_values,
    row_axis,
    sample_shape,
)
from genstory.workflow.options import some_of

type Group = dict[str, tuple[Array, Axes]]  # arrays over the samples and then the axes


def with_groups(fitted: Fitted, include: Sequence[str]) -> xr.DataTree:
    """The fit's idata with more groups. Those that it has are kept as they are."""
    groups = {name: node.to_dataset() for name, node in fitted.idata.children.items()}
    wanted = some_of("include", include, _MAKERS)
    shape = sample_shape(fitted)
    for name in wanted:
        if name not in ("prior", "log_prior"):
            refuse_reduced(fitted, name)
    for number, (name, make) in enumerate(_MAKERS.items()):
        if name in wanted and name not in groups:
            # The two prior groups share a stream, so that one is drawn from the other.
            rng = np.random.default_rng([fitted.settings.seed, max(number, 1)])
            groups[name] = _dataset(fitted.model, make(fitted, rng), shape)
            if name == "log_likelihood":
                groups[name] = _counted_only(fitted.model, groups[name])
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(fitted.idata.attrs)
    return tree


def _counted_only(model: BoundModel, terms: xr.Dataset) -> xr.Dataset:
    """Without the rows that have no weight, no lag or no outcome, which LOO cannot leave out."""
    arrays = {}
    for variable in model.observed:
        name = variable_name(variable)
        array, plate = terms[name], _plate(model, variable)
        plate = tuple(axis for axis in plate if dimension_name(axis) in array.dims)
        counts, along = weights_of(model, variable, plate) > 0, f"{name}_row"
        if not counts.all() and plate:
            chosen = zip(plate, np.nonzero(counts), strict=True)
            places = {dimension_name(axis): xr.DataArray(at, dims=along) for axis, at in chosen}
            array = array.isel(places)
            rows = np.arange(counts.sum()) if plate[1:] else array[next(iter(places))].values
            array = array.drop_vars(list(places)).assign_coords({along: rows})
        arrays[name] = array
    return xr.Dataset(arrays)


def variable_name(variable: RandomVariable) -> str:
    return variable.name.replace("/", "∕")  # a DataTree takes a slash for a path


def _numbers(codes: Array, labels: tuple[Label, ...] | None, variable: RandomVariable) -> Array:
    """ArviZ needs numbers, so text labels stay as their positions."""
    texts = any(isinstance(label, str | bool) for label in labels or ())
    return decoded(codes, None if texts else labels, is_whole(variable))


def _dataset(model: BoundModel, group: Group, shape: tuple[int, int]) -> xr.Dataset:
    lead = (Axis(BATCH, "chain", shape[0]), Axis(BATCH, "draw", shape[1]))
    return xr.Dataset(
        {
            name: labelled(model, array.reshape(shape_of((*lead, *axes))), (*lead, *axes))
            for name, (array, axes) in group.items()
        }
    )


def conditioned_fit(fitted: Fitted) -> ConditionedModel:
    """The fit's own rows, with the posterior's draws."""
    model, batch = fitted.model, batch_axis(int(np.prod(sample_shape(fitted))))
    values = {**model.rows, **posterior_values(model, posterior_of(fitted), batch)}
    masks = {
        variable.symbol: variable.missing
        for variable in model.observed
        if np.any(variable.missing.detail)
    }
    return ConditionedModel(model, batch, values, masks)


def completed(
    conditioned: ConditionedModel, rng: np.random.Generator, shown: bool | None = False
) -> Values:
    """The conditioned model's values, with draws for all that its rows lack."""
    values = dict(conditioned.values)
    for axis in conditioned.row_axes:
        sources = [variable.symbol for variable in conditioned.draws_on(axis)]
        rows = np.flatnonzero(np.any([conditioned.open_rows(x, axis) for x in sources], axis=0))
        arrays: dict[Expression, Array] = {}
        with progress("Simulating", rows.size, shown) as advance:
            windows = sample_forward(conditioned, axis, rows, Request(), rng) if rows.size else ()
            for window in windows:
                for source, x in window.values.items():
                    lead = (conditioned.batch, *without(source.axes, (axis,)))
                    if source not in arrays:
                        arrays[source] = np.array(values.get(source, ONE).array((*lead, axis)))
                    arrays[source][..., window.rows] = x.array((*lead, window.axis))
                advance(len(window.rows))
        values |= {x: constant(array, (conditioned.batch, *x.axes)) for x, array in arrays.items()}
    return values


def _condition_on_prior(fitted: Fitted, rng: np.random.Generator) -> ConditionedModel:
    model, batch = fitted.model, batch_axis(int(np.prod(sample_shape(fitted))))
    return ConditionedModel(
        model, batch, sample_unknowns(model, dict(model.rows), {}, batch, rng), {}
    )


def _prior(fitted: Fitted, rng: np.random.Generator) -> Group:
    conditioned, group = _condition_on_prior(fitted, rng), {}
    for quantity in fitted.model.reported:
        x = op.substitute(quantity.value, conditioned.values)
        if x.is_constant:
            draws = np.array(x.array((conditioned.batch, *quantity.axes)))
            group[quantity.name] = draws, quantity.axes
    if not group:
        fix = "Give the parameters proper priors."
        raise GenstoryError("no parameter has a prior to draw from.", fix=fix)
    return group


def _prior_predictive(fitted: Fitted, rng: np.random.Generator) -> Group:
    conditioned, model = _condition_on_prior(fitted, rng), with_hurdles(fitted.model)
    flat = [
        u.name
        for u in model.unknowns
        if not row_axis(u.axes) and u.symbol not in conditioned.values
    ]
    if flat:
        fix = "Give every parameter a proper prior, or leave prior_predictive out."
        raise GenstoryError(f"{listed(flat)} cannot be drawn from a prior.", fix=fix)
    # Rows that the fit conditions on, for want of their lags, start the series here too.
    masks = {}
    for variable in model.observed:
        weight = op.substitute(variable.weight, model.rows)
        masks[variable.symbol] = (weight > 0) if lagged_symbols(model) else ONE
    for data_input in model.data_inputs:
        if data_input.symbol in masks and data_input.formula is not None and not data_input.groups:
            behind = solved(data_input.formula, data_input.symbol, symbols_in(data_input.formula))
            masks = dict.fromkeys(behind, masks[data_input.symbol]) | masks
    once = {x: mask for x, mask in masks.items() if not row_axis(x.axes)}
    values = sample_unknowns(model, conditioned.values, once, conditioned.batch, rng)
    by_row = {x: mask for x, mask in masks.items() if x not in once}
    values = completed(ConditionedModel(model, conditioned.batch, values, by_row), rng)
    return _outcomes(model, values, conditioned.batch)


def _outcomes(model: BoundModel, values: Mapping[Expression, Expression], batch: Axis) -> Group:
    group = {}
    for variable in model.observed:
        axes, labels = layout(model, variable.symbol)
        codes = values[variable.symbol].array((batch, *axes))
        group[variable_name(variable)] = _numbers(codes, labels, variable), axes
    return group


def _in_slices(
    values: Values,
    batch: Axis,
    axes: Axes,
    make: Callable[[Values, Axis], Expression],
    width: int = 1,
) -> Array:
    """An array over the samples and the axes, made a few samples at a time.

    `width` is how many numbers one sample needs on the way, if more than it leaves.
    """
    whole = np.empty(shape_of((batch, *axes)))
    step = max(ELEMENTS // max(whole[0].size, width), 1)
    for start in range(0, batch.size, step):
        part = batch_axis(min(step, batch.size - start))
        places = op.positions(part) + start
        sliced = {source: op.take(x, {batch: places}) for source, x in values.items()}
        whole[start : start + step] = make(sliced, part).array((part, *axes))
    return whole


def needed(values: Values, sources: Sequence[Expression]) -> Values:
    if lacking := [str(x.detail) for x in sources if x not in values]:
        fix = "Give every parameter a proper prior; the fit's notices say why."
        raise GenstoryError(f"the fit has no posterior for {listed(lacking)}.", fix=fix)
    return {x: values[x] for x in sources}


def _posterior_predictive(fitted: Fitted, rng: np.random.Generator) -> Group:
    """Each line afresh, given the observed values of its parents, as its log likelihood is."""
    conditioned = conditioned_fit(fitted)
    values, drawn = completed(conditioned, rng), dict[Expression, Expression]()
    for variable in with_hurdles(fitted.model).observed:
        # A hurdle's two lines draw one outcome, so its zeros are drawn afresh too.
        gates = {x: drawn[x] for x in variable.gate_symbols}

        def make(sliced: Values, batch: Axis, variable: RandomVariable = variable) -> Expression:
            return sample(at_values(variable, sliced), (batch,), rng)

        array = _in_slices(
            needed(values | gates, needs(variable)), conditioned.batch, variable.symbol.axes, make
        )
        drawn[variable.symbol] = constant(array, (conditioned.batch, *variable.symbol.axes))
    return _outcomes(fitted.model, drawn, conditioned.batch)


def _density(
    conditioned: ConditionedModel, variable: RandomVariable, axes: Axes, rows: Array | None = None
) -> Array:
    """At the given places along the first of the axes; or else everywhere."""
    density = op.where(
        op.largest(variable.missing, variable.distribution.event_axes),
        0,
        unweighted_density(variable, {}),
    )
    values = needed(conditioned.values, symbols_in(density))
    width = 1
    if rows is not None:
        data = {x: value for x, value in values.items() if conditioned.batch not in value.axes}
        values = {x: value for x, value in values.items() if x not in data}
        part = Axis(ROW, " part", len(rows))
        density = push_take(op.substitute(density, data), {axes[0]: constant(rows, (part,))})
        axes = (part, *axes[1:])
        # A recursion still runs over all its rows.
        width = max((size_of(x.axes) for x in postorder([density]) if not x.is_constant), default=1)
    return _in_slices(
        values, conditioned.batch, axes, lambda sliced, _: op.substitute(density, sliced), width
    )


def _plate(model: BoundModel, variable: RandomVariable) -> Axes:
    return without(layout(model, variable.symbol)[0], variable.distribution.event_axes)


def unweighted_likelihood(fitted: Fitted, rng: np.random.Generator) -> Group:
    """The log density of one copy of each observation, with what a row lacks summed out."""
    return line_likelihoods(conditioned_on_rows(fitted), fitted.model.observed, rng)


def conditioned_on_rows(fitted: Fitted) -> ConditionedModel:
    """The fit's rows and draws, without the classes that each row's likelihood sums out."""
    conditioned, model = conditioned_fit(fitted), fitted.model
    past = lagged_symbols(model)
    for variable in model.observed:
        if variable.symbol in past and np.any(variable.missing.detail):
            raise GenstoryError(
                f"the series {variable.name} has gaps, "
                "so its log likelihood does not split by row.",
                fix="Compare by AIC or BIC, or score held-out rows.",
            )
    classes = {d.symbol for d in model.variables if not d.is_observed and class_labels(model, d)}
    summed = {x for x in classes - past if len(x.axes) == 1 and row_axis(x.axes)}
    kept = {x: y for x, y in conditioned.values.items() if x not in summed}
    return replace(conditioned, values=kept)


def line_likelihoods(
    conditioned: ConditionedModel,
    variables: Sequence[RandomVariable],
    rng: np.random.Generator,
    rows: Array | None = None,
) -> Group:
    """Of the lines in forward order. With `rows`, each array has only those along its row axis."""
    model = conditioned.model
    group: Group = {}
    before: dict[Axis, tuple[list[Expression], Array | float]] = {}
    for variable in variables:
        name, axis = variable_name(variable), row_axis(variable.axes)
        split = variable.distribution.event_axes and variable.symbol in conditioned.masks
        lacks_input = (np.any(conditioned.mask(x).detail) for x in needs(variable))
        if axis is None or not (split or any(lacks_input)):
            plate = _plate(model, variable)
            if axis and rows is not None:
                plate = (axis, *without(plate, (axis,)))
            group[name] = _density(conditioned, variable, plate, rows), plate
            continue
        # By the chain rule, a line's share is what it adds to the joint density of those before.
        lines, earlier = before.get(axis, ([], 0.0))
        places = np.arange(axis.size) if rows is None else rows
        request = Request(weighed=[*lines, variable.symbol])
        parts = [
            (window, window.log_evidence)
            for window in sample_forward(conditioned, axis, places, request, rng)
        ]
        joint = gathered(parts, places, (conditioned.batch,))
        group[name] = joint - earlier, (axis,)
        before[axis] = [*lines, variable.symbol], joint
    return group


def weights_of(model: BoundModel, variable: RandomVariable, axes: Axes) -> Array:
    """How many times each entry of a line's log likelihood counts."""
    weight = op.substitute(variable.weight, model.rows)
    weight = weight * op.largest(1 - variable.missing, without(variable.symbol.axes, axes))
    return op.largest(weight, without(weight.axes, axes)).array(axes)


def log_likelihood(fitted: Fitted, rng: np.random.Generator) -> Group:
    group = unweighted_likelihood(fitted, rng)
    for variable in fitted.model.observed:
        array, axes = group[variable_name(variable)]
        weights = weights_of(fitted.model, variable, axes)
        group[variable_name(variable)] = np.where(weights > 0, array, 0.0) * weights, axes
    return group


def log_prior(fitted: Fitted, rng: np.random.Generator) -> Group:
    """Of the priors at the top, which hold no unknown: those that power scaling should move."""
    conditioned, group = conditioned_fit(fitted), {}
    for unknown in fitted.model.parameters:
        variable = fitted.model.variable_of(unknown)
        if (
            variable
            and unknown.symbol in conditioned.values
            and not fitted.model.unknowns_in(variable.inputs())
        ):
            axes = _plate(fitted.model, variable)
            weights = weights_of(fitted.model, variable, axes)
            density = _density(conditioned, variable, axes)
            group[variable_name(variable)] = np.where(weights > 0, density, 0.0), axes
    return group


_MAKERS: dict[str, Callable[[Fitted, np.random.Generator], Group]] = {
    "prior": _prior,
    "prior_predictive": _prior_predictive,
    "posterior_predictive": _posterior_predictive,
    "log_likelihood": log_likelihood,
    "log_prior": log_prior,
}
