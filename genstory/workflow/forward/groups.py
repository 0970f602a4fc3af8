"""The groups that ArviZ takes beside the posterior: priors, predictive draws and log densities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis, shape_of, without
from genstory.algebra.expression import ONE, Expression, constant, symbols_in
from genstory.data.columns.table import Label
from genstory.errors import GenstoryError, listed
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, Draw
from genstory.model.density import unweighted_density
from genstory.model.labelling import labelled
from genstory.progress import progress
from genstory.workflow.forward.ancestral import at_values, needs, sample, tell_unknowns
from genstory.workflow.forward.conditioned import Scene, lagged_symbols, solved
from genstory.workflow.forward.options import some_of
from genstory.workflow.forward.partitions import refuse_reduced
from genstory.workflow.forward.rows import ELEMENTS, Request, gathered, tell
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
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(fitted.idata.attrs)
    return tree


def variable_name(draw: Draw) -> str:
    return draw.name.replace("/", "∕")  # a DataTree takes a slash for a path


def _numbers(codes: Array, labels: tuple[Label, ...] | None, draw: Draw) -> Array:
    """ArviZ needs numbers, so text labels stay as their positions."""
    texts = any(isinstance(label, str | bool) for label in labels or ())
    return decoded(codes, None if texts else labels, is_whole(draw))


def _dataset(model: BoundModel, group: Group, shape: tuple[int, int]) -> xr.Dataset:
    lead = (Axis(BATCH, "chain", shape[0]), Axis(BATCH, "draw", shape[1]))
    return xr.Dataset(
        {
            name: labelled(model, array.reshape(shape_of((*lead, *axes))), (*lead, *axes))
            for name, (array, axes) in group.items()
        }
    )


def fitted_scene(fitted: Fitted) -> Scene:
    """The fit's own rows, with the posterior's draws."""
    model, batch = fitted.model, batch_axis(int(np.prod(sample_shape(fitted))))
    values = {**model.rows, **posterior_values(model, posterior_of(fitted), batch)}
    gaps = {draw.symbol: draw.missing for draw in model.observed if np.any(draw.missing.detail)}
    return Scene(model, batch, values, gaps)


def completed(scene: Scene, rng: np.random.Generator, shown: bool | None = False) -> Values:
    """The scene's values, with draws for all that its rows lack."""
    values = dict(scene.values)
    for axis in scene.row_axes:
        sources = [draw.symbol for draw in scene.draws_on(axis)]
        rows = np.flatnonzero(np.any([scene.open_rows(x, axis) for x in sources], axis=0))
        arrays: dict[Expression, Array] = {}
        with progress("Simulating", rows.size, shown) as advance:
            for told in tell(scene, axis, rows, Request(), rng) if rows.size else ():
                for source, x in told.values.items():
                    lead = (scene.batch, *without(source.axes, (axis,)))
                    if source not in arrays:
                        arrays[source] = np.array(values.get(source, ONE).array((*lead, axis)))
                    arrays[source][..., told.rows] = x.array((*lead, told.axis))
                advance(len(told.rows))
        values |= {x: constant(array, (scene.batch, *x.axes)) for x, array in arrays.items()}
    return values


def _prior_scene(fitted: Fitted, rng: np.random.Generator) -> Scene:
    model, batch = fitted.model, batch_axis(int(np.prod(sample_shape(fitted))))
    return Scene(model, batch, tell_unknowns(model, dict(model.rows), {}, batch, rng), {})


def _prior(fitted: Fitted, rng: np.random.Generator) -> Group:
    scene, group = _prior_scene(fitted, rng), {}
    for quantity in fitted.model.reported:
        x = op.substitute(quantity.value, scene.values)
        if x.is_constant:
            group[quantity.name] = np.array(x.array((scene.batch, *quantity.axes))), quantity.axes
    if not group:
        fix = "Give the parameters proper priors."
        raise GenstoryError("no parameter has a prior to draw from.", fix=fix)
    return group


def _prior_predictive(fitted: Fitted, rng: np.random.Generator) -> Group:
    scene, model = _prior_scene(fitted, rng), fitted.model
    flat = [u.name for u in model.unknowns if not row_axis(u.axes) and u.symbol not in scene.values]
    if flat:
        fix = "Give every parameter a proper prior, or leave prior_predictive out."
        raise GenstoryError(f"{listed(flat)} cannot be drawn from a prior.", fix=fix)
    # Rows that the fit conditions on, for want of their lags, start the series here too.
    gaps = {}
    for draw in model.observed:
        weight = op.substitute(draw.weight, model.rows)
        gaps[draw.symbol] = (weight > 0) if lagged_symbols(model) else ONE
    for feed in model.feeds:
        if feed.symbol in gaps and feed.formula is not None and not feed.groups:
            behind = solved(feed.formula, feed.symbol, symbols_in(feed.formula))
            gaps = dict.fromkeys(behind, gaps[feed.symbol]) | gaps
    once = {x: gap for x, gap in gaps.items() if not row_axis(x.axes)}
    values = tell_unknowns(model, scene.values, once, scene.batch, rng)
    values = completed(
        Scene(model, scene.batch, values, {x: gaps[x] for x in gaps if x not in once}), rng
    )
    return _outcomes(model, values, scene.batch)


def _outcomes(model: BoundModel, values: Mapping[Expression, Expression], batch: Axis) -> Group:
    group = {}
    for draw in model.observed:
        axes, labels = layout(model, draw.symbol)
        group[variable_name(draw)] = (
            _numbers(values[draw.symbol].array((batch, *axes)), labels, draw),
            axes,
        )
    return group


def _in_slices(
    values: Values, batch: Axis, axes: Axes, make: Callable[[Values, Axis], Expression]
) -> Array:
    """An array over the samples and the axes, made a few samples at a time."""
    whole = np.empty(shape_of((batch, *axes)))
    step = max(ELEMENTS // max(whole[0].size, 1), 1)
    for start in range(0, batch.size, step):
        part = batch_axis(min(step, batch.size - start))
        places = op.positions(part) + start
        own = {source: op.take(x, {batch: places}) for source, x in values.items()}
        whole[start : start + step] = make(own, part).array((part, *axes))
    return whole


def needed(values: Values, sources: Sequence[Expression]) -> Values:
    if lacking := [str(x.detail) for x in sources if x not in values]:
        fix = "Give every parameter a proper prior; the fit's notices say why."
        raise GenstoryError(f"the fit has no posterior for {listed(lacking)}.", fix=fix)
    return {x: values[x] for x in sources}


def _posterior_predictive(fitted: Fitted, rng: np.random.Generator) -> Group:
    """Each line afresh, given the observed values of its parents, as its log likelihood is."""
    scene = fitted_scene(fitted)
    values, drawn = completed(scene, rng), {}
    for draw in fitted.model.observed:

        def make(own: Values, batch: Axis, draw: Draw = draw) -> Expression:
            return sample(at_values(draw, own), (batch,), rng)

        array = _in_slices(needed(values, needs(draw)), scene.batch, draw.symbol.axes, make)
        drawn[draw.symbol] = constant(array, (scene.batch, *draw.symbol.axes))
    return _outcomes(fitted.model, drawn, scene.batch)


def _density(scene: Scene, draw: Draw, axes: Axes) -> Array:
    density = op.where(
        op.largest(draw.missing, draw.law.event_axes), 0, unweighted_density(draw, {})
    )
    values = needed(scene.values, symbols_in(density))
    return _in_slices(values, scene.batch, axes, lambda own, _: op.substitute(density, own))


def _plate(model: BoundModel, draw: Draw) -> Axes:
    return without(layout(model, draw.symbol)[0], draw.law.event_axes)


def unweighted_likelihood(fitted: Fitted, rng: np.random.Generator) -> Group:
    """The log density of one copy of each observation, with a row's classes and gaps summed out."""
    scene, model = fitted_scene(fitted), fitted.model
    past = lagged_symbols(model)
    for draw in model.observed:
        if draw.symbol in past and np.any(draw.missing.detail):
            raise GenstoryError(
                f"the series {draw.name} has gaps, so its log likelihood does not split by row.",
                fix="Compare by AIC or BIC, or score held-out rows.",
            )
    classes = {d.symbol for d in model.draws if not d.is_observed and class_labels(model, d)}
    summed = {x for x in classes - past if len(x.axes) == 1 and row_axis(x.axes)}
    scene = replace(scene, values={x: y for x, y in scene.values.items() if x not in summed})
    group: Group = {}
    before: dict[Axis, tuple[list[Expression], Array | float]] = {}
    for draw in model.observed:
        axis, split = row_axis(draw.axes), draw.law.event_axes and draw.symbol in scene.gaps
        if axis is None or not (split or any(np.any(scene.gap(x).detail) for x in needs(draw))):
            group[variable_name(draw)] = (
                _density(scene, draw, _plate(model, draw)),
                _plate(model, draw),
            )
            continue
        # By the chain rule, a line's share is what it adds to the joint density of those before.
        lines, earlier = before.get(axis, ([], 0.0))
        rows, request = np.arange(axis.size), Request(weighed=[*lines, draw.symbol])
        parts = [(told, told.log_evidence) for told in tell(scene, axis, rows, request, rng)]
        joint = gathered(parts, rows, (scene.batch,))
        group[variable_name(draw)], before[axis] = (
            (joint - earlier, (axis,)),
            ([*lines, draw.symbol], joint),
        )
    return group


def weights_of(model: BoundModel, draw: Draw, axes: Axes) -> Array:
    """How many times each entry of a line's log likelihood counts."""
    weight = op.substitute(draw.weight, model.rows)
    weight = weight * op.largest(1 - draw.missing, without(draw.symbol.axes, axes))
    return op.largest(weight, without(weight.axes, axes)).array(axes)


def log_likelihood(fitted: Fitted, rng: np.random.Generator) -> Group:
    group = unweighted_likelihood(fitted, rng)
    for draw in fitted.model.observed:
        array, axes = group[variable_name(draw)]
        weights = weights_of(fitted.model, draw, axes)
        group[variable_name(draw)] = np.where(weights > 0, array, 0.0) * weights, axes
    return group


def log_prior(fitted: Fitted, rng: np.random.Generator) -> Group:
    """Of the priors at the top, which hold no unknown: those that power scaling should move."""
    scene, group = fitted_scene(fitted), {}
    for unknown in fitted.model.parameters:
        draw = fitted.model.draw_of(unknown)
        if draw and unknown.symbol in scene.values and not fitted.model.unknowns_in(draw.inputs()):
            axes = _plate(fitted.model, draw)
            weights = weights_of(fitted.model, draw, axes)
            group[variable_name(draw)] = (
                np.where(weights > 0, _density(scene, draw, axes), 0.0),
                axes,
            )
    return group


_MAKERS: dict[str, Callable[[Fitted, np.random.Generator], Group]] = {
    "prior": _prior,
    "prior_predictive": _prior_predictive,
    "posterior_predictive": _posterior_predictive,
    "log_likelihood": log_likelihood,
    "log_prior": log_prior,
}
