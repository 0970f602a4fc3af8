"""How far the prior and the likelihood each move the posterior, by ArviZ's power scaling."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from genstory.errors import GenstoryError
from genstory.fitted import Fitted
from genstory.workflow.groups import with_groups
from genstory.workflow.replicate import estimand_names, estimands
from genstory.workflow.values import posterior_of, sample_shape

THRESHOLD = 0.05  # ArviZ's


def sensitivity(fitted: Fitted) -> pd.DataFrame:
    """Only priors with no unknown in them are scaled; a hierarchy's inner lines are left alone."""
    from arviz_stats import psense

    model, posterior, shape = fitted.model, posterior_of(fitted), sample_shape(fitted)
    wanted = [quantity for quantity in estimands(model) if quantity.name in posterior]
    if not wanted:
        raise GenstoryError(
            "the fit has no posterior of a parameter.", fix="Give one a proper prior."
        )
    idata = with_groups(fitted, ("log_likelihood", "log_prior"))
    flat = np.concatenate([posterior[q.name].values.reshape(*shape, -1) for q in wanted], axis=-1)
    moving = np.ptp(flat, axis=(0, 1)) > 0
    groups = {
        "posterior": xr.Dataset({"x": (("chain", "draw", "element"), flat[..., moving] * 1.0)})
    }
    found = {}
    for part in ("prior", "likelihood"):
        arrays = (x.values.reshape(*shape, -1) for x in idata[f"log_{part}"].data_vars.values())
        total = sum((array.sum(axis=-1) for array in arrays), np.zeros(shape))
        found[part] = np.zeros(len(moving))
        if np.ptp(total) > 1e-9 and moving.any():  # scaling a flat density changes nothing
            # ArviZ cannot fit a tail of tied weights, as a discrete parameter gives.
            total = total + np.linspace(0, 1e-6, total.size).reshape(shape)
            own = {f"log_{part}": xr.Dataset({"total": (("chain", "draw"), total)})}
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "DataTree.ds", FutureWarning)  # ArviZ's own use
                scaled = psense(xr.DataTree.from_dict(groups | own), group=part)
            found[part][moving] = scaled["x"].values
    table = pd.DataFrame(found, pd.Index(estimand_names(model, wanted), name="name"))
    strong = table >= THRESHOLD
    table["diagnosis"] = np.select(
        [strong["prior"] & strong["likelihood"], strong["prior"]],
        ["potential prior-data conflict", "potential strong prior / weak likelihood"],
        "✓",
    )
    return table
