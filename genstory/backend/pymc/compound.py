"""Draws from the plain PyMC model, by Gibbs or Metropolis steps beside NUTS."""

import logging
import warnings
from typing import Any

import pymc as pm

from genstory.backend.pymc.plain import to_pymc
from genstory.model.bound import BoundModel


def sample_plain(model: BoundModel, draws: int, chains: int, seed: int, shown: bool) -> Any:
    """PyMC's own trace. Chains run in turn, so that a script needs no main guard."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # the fit's own checks give the verdict
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return pm.sample(
                draws,
                tune=1000,
                chains=chains,
                cores=1,
                random_seed=seed,
                progressbar=shown,
                compute_convergence_checks=False,
                model=to_pymc(model),
            )
    finally:
        logger.setLevel(level)
