"""Missing values that matter to other values become latents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import without
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.algebra.pushing import push_takes_to
from genstory.model.bound import HIGHEST, LOWEST, BoundModel, Draw, Support, Unknown
from genstory.model.limits import tighter
from genstory.plan.density.factors import references


def with_missing_latents(model: BoundModel) -> BoundModel:
    """The model with a hidden latent for each column whose gaps cannot just be given no weight.

    Those are the gaps that a line depends on, and the gaps in part of a vector. Takes a model
    that is not filled, since filling puts stand-ins in their place.
    """
    used = set(symbols_in(*(x for draw in model.draws for x in draw.inputs())))
    gappy = [d for d in model.observed if np.any(d.missing.detail)]
    chosen = [d.symbol for d in gappy if d.symbol in used or _is_partly_missing(d)]
    if not chosen:
        return model
    model = _without_leading_gaps(model, chosen)
    for source in chosen:
        model = _with_latent(model, source)
    return model


def _is_partly_missing(draw: Draw) -> bool:
    whole = op.largest(draw.missing, draw.law.event_axes)
    is_real = not draw.law.is_discrete and draw.law.family.support.kind == "real"
    return is_real and bool(np.any((whole - draw.missing).detail))


def _without_leading_gaps(model: BoundModel, sources: Sequence[Expression]) -> BoundModel:
    """A gap in a row that has no weight has no law, so the rows that need it lose their weight."""
    others = {x: values for x, values in model.rows.items() if x not in sources}
    while True:
        lawless = {
            draw.symbol: draw.missing * op.equal(op.substitute(draw.weight, model.rows), 0)
            for draw in model.observed
            if draw.symbol in sources
        }
        draws = []
        for draw in model.draws:
            inputs = [push_takes_to(x, sources) for x in op.substitute_all(draw.inputs(), others)]
            hits = (op.substitute(r, lawless) for x in inputs for r in references(x, sources))
            lacks = op.add_all(op.largest(hit, without(hit.axes, draw.axes)) for hit in hits)
            changes = np.any((lacks * op.substitute(draw.weight, model.rows)).detail)
            draws.append(replace(draw, weight=draw.weight * (lacks <= 0)) if changes else draw)
        if tuple(draws) == model.draws:
            return model
        model = replace(model, draws=tuple(draws))


def _support(draw: Draw) -> Support:
    lower, upper = draw.law.bounds()
    if draw.truncation:
        lower, upper = tighter(lower, draw.truncation[0], 0), tighter(upper, draw.truncation[1], 1)
    if draw.inverse is not None:
        one, other = (op.substitute(draw.inverse, {draw.symbol: end}) for end in (lower, upper))
        lower, upper = op.minimum(one, other), op.maximum(one, other)
        if lower.is_constant and np.isnan(lower.detail).any():  # the root of a negative end
            lower, upper = ZERO, HIGHEST
    return Support("integer" if draw.law.is_discrete else "real", lower, upper)


def _with_latent(model: BoundModel, source: Expression) -> BoundModel:
    draw = next(draw for draw in model.observed if draw.symbol is source)
    gaps = draw.missing * (op.substitute(draw.weight, model.rows) > 0)
    if not np.any(gaps.detail):
        return model
    name = f"{draw.name} (missing)"
    latent = symbol(name, source.axes)
    pins = op.where(gaps, constant(np.nan), model.rows[source]).array(source.axes)
    feed = next(feed for feed in model.feeds if feed.symbol is source)
    unknown = Unknown(name, latent, feed.axes, _support(draw), True, pins, feed.labels, True)
    censoring = draw.censoring
    lower, upper = (censoring and censoring.limits) or (LOWEST, HIGHEST)
    recorded = tighter(tighter(latent, lower, 0), upper, 1)
    changed = model.substituted({source: recorded})
    own = replace(draw, missing=ZERO, censoring=None).substituted({source: latent})
    if censoring:
        left, right = (1 - gaps) * censoring.left, (1 - gaps) * censoring.right
        own = replace(own, censoring=replace(censoring, left=left, right=right))
    draws = tuple(own if other.symbol is source else other for other in changed.draws)
    return replace(model, unknowns=(*changed.unknowns, unknown), draws=draws)
