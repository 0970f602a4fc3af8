"""How far the prior and the likelihood each move the posterior, by ArviZ's power scaling."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError
from genstory.fitted import Fitted
from genstory.progress import progress as progress_bar
from genstory.workflow.forward.groups import log_likelihood, log_prior
from genstory.workflow.forward.values import posterior_of, sample_shape
from genstory.workflow.studies.replicate import estimand_names, estimands

THRESHOLD = 0.05  # ArviZ's


def sensitivity(fitted: Fitted, progress: bool | None = None) -> pd.DataFrame:
    """Only priors with no unknown in them are scaled; a hierarchy's inner lines are left alone."""
    model, posterior, shape = fitted.model, posterior_of(fitted), sample_shape(fitted)
    wanted = [quantity for quantity in estimands(model) if quantity.name in posterior]
    if not wanted:
        raise GenstoryError(
            "the fit has no posterior of a parameter.", fix="Give one a proper prior."
        )
    flat = np.concatenate([posterior[q.name].values.reshape(*shape, -1) for q in wanted], axis=-1)
    rng, found = np.random.default_rng(fitted.settings.seed), {}
    with progress_bar("Scaling", 2, progress) as advance:
        for part, terms in (("prior", log_prior), ("likelihood", log_likelihood)):
            arrays = (array.reshape(*shape, -1) for array, _ in terms(fitted, rng).values())
            total = sum((array.sum(axis=-1) for array in arrays), np.zeros(shape))
            found[part] = _scaled(flat, total, part)
            advance(1)
    table = pd.DataFrame(found, pd.Index(estimand_names(model, wanted), name="name"))
    strong = table >= THRESHOLD
    table["diagnosis"] = np.select(
        [strong["prior"] & strong["likelihood"], strong["prior"]],
        ["potential prior-data conflict", "potential strong prior / weak likelihood"],
        "✓",
    )
    return table


def _scaled(draws: Array, log_density: Array, part: str) -> Array:
    """How far each element of the draws moves when the density is raised to a power."""
    from arviz_stats import psense

    moving = np.ptp(draws, axis=(0, 1)) > 0
    found = np.zeros(len(moving))
    if np.ptp(log_density) <= 1e-9 or not moving.any():  # scaling a flat density changes nothing
        return found
    # ArviZ cannot fit a tail of tied weights, as a discrete parameter gives.
    total = log_density + np.linspace(0, 1e-6, log_density.size).reshape(log_density.shape)
    groups = {
        "posterior": xr.Dataset({"x": (("chain", "draw", "element"), draws[..., moving] * 1.0)}),
        f"log_{part}": xr.Dataset({"total": (("chain", "draw"), total)}),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds", FutureWarning)  # ArviZ's own use
        try:
            found[moving] = psense(xr.DataTree.from_dict(groups), group=part)["x"].values
        except ValueError as error:  # a few draws carry all the weight
            fix = "See fit.checks: the chains may not have converged."
            raise GenstoryError(f"these draws cannot be reweighted: {error}.", fix=fix) from None
    return found
