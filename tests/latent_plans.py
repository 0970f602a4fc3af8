"""Plans of small stories, evaluated at values given by name."""

import numpy as np

import genstory as gs
from genstory.algebra.expression import ZERO, constant
from genstory.plan.density.missing import with_missing_latents
from genstory.plan.modes import mode_plan


def filled(text, data, **options):
    return with_missing_latents(gs.Story(text, **options)._bind(data)).filled


def by_symbol(model, values):
    known = {unknown.name: unknown for unknown in model.unknowns}
    return {known[name].symbol: constant(v, known[name].axes) for name, v in values.items()}


def checked_likelihood(text, data, fast=True, **values):
    """The marginal log likelihood and the plan, once its gradient has matched differences."""
    model = filled(text, data)
    plan = mode_plan(model, fast)
    objective, point = plan.objective(ZERO), plan.coordinates.point_of(by_symbol(model, values))
    value, gradient = objective.value_and_gradient(point)
    steps = 1e-5 * np.eye(len(point))
    slopes = [(objective.value(point + s) - objective.value(point - s)) / 2e-5 for s in steps]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-6)
    return value, plan
