"""The plain PyMC model: nothing is summed out, reduced or rescaled.

Its `logp(jacobian=False)` is the sum of the story's densities. A missing value that another line
needs is a free variable, `x_unobserved`; any other is left out, which integrates it out.
"""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

from genstory.backend.pymc.correlation import CorrelationTransform
from genstory.backend.pymc.solution import dynamic_names
from genstory.backend.pymc.source.calls import Listing, executed
from genstory.backend.pymc.source.translate import translate
from genstory.model.bound import BoundModel
from genstory.plan.density.evaluations import has_repeated_latents


def to_pymc(model: BoundModel) -> Any:
    if has_repeated_latents(model.filled):
        message = (
            "A weighted row stands for several, each with latents of its own, and this model "
            "gives it one set. Pass marginalize=True to to_pymc, or repeat the rows."
        )
        warnings.warn(message, stacklevel=3)
    return built(translate(model).listing)


def built(listing: Listing) -> Any:
    names = {"np": np, "pm": pm, "pt": pt, "transforms": transforms, "data": listing.data}
    names["CorrelationTransform"] = CorrelationTransform
    names |= dynamic_names(listing)
    with pm.Model(coords=listing.coords, model=None) as made:
        executed(listing, names)
    return made
