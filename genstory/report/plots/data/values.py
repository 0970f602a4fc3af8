"""Each answer's values of the unknowns, as constants to put into the model's expressions."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, Axis
from genstory.algebra.expression import Expression
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel
from genstory.results import PointEstimate
from genstory.workflow.forward.values import Values, batch_axis, point_values, posterior_values


def estimate_values(model: BoundModel, estimate: PointEstimate) -> Values:
    """Of the unknowns whose every element has a finite value, the latents' modes among them."""
    values = point_values(model, {**estimate.point, **estimate.latents})
    return {symbol: x for symbol, x in values.items() if np.isfinite(x.detail).all()}


def drawn_values(fitted: Fitted, most: int) -> tuple[Axis, Values]:
    """Posterior draws, evenly spaced over the chains, along a new axis."""
    few = with_fewer_draws(fitted, most)
    batch = batch_axis(few.settings.chains * few.settings.draws)
    return batch, posterior_values(few.model, few.idata["posterior"].to_dataset(), batch)


def with_fewer_draws(fitted: Fitted, about: int) -> Fitted:
    settings = fitted.settings
    step = max(settings.chains * settings.draws // about, 1)
    idata = fitted.idata.isel(draw=slice(None, None, step), missing_dims="ignore")
    fewer = replace(settings, draws=len(range(0, settings.draws, step)))
    return replace(fitted, idata=idata, settings=fewer)


def thinned(draws: Array, count: int) -> Array:
    """So many draws from an array over chain, draw and any other axes."""
    places = np.linspace(0, draws.shape[0] * draws.shape[1] - 1, count).astype(int)
    return np.asarray(draws[np.unravel_index(places, draws.shape[:2])])


def typical_values(fitted: Fitted) -> Values:
    """The posterior means; the MAP or the MLE where there are none."""
    model = fitted.model
    batch, drawn = drawn_values(fitted, 1000)
    continuous = (u.symbol for u in model.unknowns if not u.is_discrete and u.symbol in drawn)
    means = {symbol: op.total(drawn[symbol], (batch,)) / batch.size for symbol in continuous}
    return estimate_values(model, fitted.mle) | estimate_values(model, fitted.map) | means


def evaluated(x: Expression, values: Mapping[Expression, Expression], axes: Axes) -> Array | None:
    """The expression's array; None if it needs a value that is lacking."""
    result = op.substitute(x, values)
    return result.array(axes) if result.is_constant else None


def entry(x: Expression, axes: Axes, index: tuple[int, ...]) -> Expression:
    return op.take(x, dict(zip(axes, index, strict=True)))
