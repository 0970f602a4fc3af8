"""The MLE and the MAP of a whole model, block by block."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import size_of
from genstory.inference.newton import climb
from genstory.model.bound import BoundModel
from genstory.model.labelling import labelled
from genstory.names import Named
from genstory.plan.modes import Values, mode_plan
from genstory.plan.objective import Derivatives
from genstory.results import Estimate


def block_guess(block: BoundModel, fast: bool = True) -> Values:
    """Values of a filled block's parameters near the posterior's mode, inside their supports."""
    plan = mode_plan(block, fast)
    size = plan.coordinates.size
    top = climb(
        plan.objective(plan.prior + plan.coordinates.log_jacobian), np.full(size, 0.1), np.eye(size)
    )
    values = plan.coordinates.values
    return dict(
        zip(
            values,
            op.substitute_all(list(values.values()), plan.coordinates.at(top.point)),
            strict=True,
        )
    )


def estimate(
    model: BoundModel,
    kind: Literal["mle", "map"],
    start: Mapping[str, Any] | None = None,
    fast: bool = True,
) -> Estimate:
    plan = mode_plan(model.filled, fast)
    coordinates, size = plan.coordinates, plan.coordinates.size
    objective = plan.objective(plan.prior if kind == "map" else -plan.penalty)
    top = climb(objective, np.full(size, 0.1), np.eye(size))
    covariance = np.linalg.pinv(objective.curvature(top.point, np.eye(size)))
    point, se, status = {}, {}, {}
    for quantity in model.filled.reported:
        x = op.substitute(quantity.value, {**coordinates.values})
        count = size_of(x.axes)
        basis = np.eye(count).reshape(count, *(a.size for a in x.axes))
        slopes = Derivatives(coordinates, [x]).pull_back(top.point, [basis])
        errors = op.constant(
            np.sqrt(np.einsum("ij,jk,ik->i", slopes, covariance, slopes)).reshape(basis.shape[1:]),
            x.axes,
        )
        word = "ok" if top.gain < 1e-8 else "failed"
        for into, array in (
            (point, op.substitute(x, coordinates.at(top.point)).array(quantity.axes)),
            (se, errors.array(quantity.axes)),
            (status, np.full([a.size for a in quantity.axes], word)),
        ):
            into[quantity.name] = (
                labelled(model, array, quantity.axes) if quantity.axes else array.item()
            )
    likelihood = plan.objective(op.ZERO).value(top.point)
    return Estimate(
        kind, Named(point), Named(se), Named(status), likelihood, size, 1, pd.DataFrame()
    )
