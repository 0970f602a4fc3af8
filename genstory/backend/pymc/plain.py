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
from pymc.exceptions import ImputationWarning

from genstory.backend.pymc.correlation import CorrelationTransform
from genstory.backend.pymc.source.calls import executed
from genstory.backend.pymc.source.translate import translate
from genstory.model.bound import BoundModel


def to_pymc(model: BoundModel) -> Any:
    listing = translate(model)
    names = {"np": np, "pm": pm, "pt": pt, "transforms": transforms, "data": listing.data}
    names["CorrelationTransform"] = CorrelationTransform
    with pm.Model(coords=listing.coords, model=None) as made, warnings.catch_warnings():
        warnings.simplefilter("ignore", ImputationWarning)
        executed(listing, names)
    return made
