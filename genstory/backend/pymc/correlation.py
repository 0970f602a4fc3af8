"""The one transform that PyMC lacks. `to_code` prints this class as it stands."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions import transforms


class CorrelationTransform(transforms.CholeskyCorrTransform):  # type: ignore[misc]
    """Free numbers to a correlation matrix, where PyMC's own stops at its Cholesky factor."""

    name = "correlation"

    def backward(self, value: Any, *inputs: Any) -> Any:
        factor = super().backward(value, *inputs)
        return factor @ factor.mT

    def forward(self, value: Any, *inputs: Any) -> Any:
        return super().forward(pt.linalg.cholesky(value), *inputs)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        diagonal = pt.diagonal(super().backward(value, *inputs), axis1=-2, axis2=-1)
        return (self.n + 1) * pt.log(diagonal).sum(axis=-1)
