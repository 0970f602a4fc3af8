"""The units of effects that multiply badly scaled columns, as slopes on calendar years do.

An intercept at the year 0 is thousands of times wider than the slope, and almost its mirror image.
"""

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import ONE, Expression, constant, symbols_in
from genstory.algebra.linear import affine
from genstory.library.families.family import pair_of
from genstory.model.bound import BoundModel, RandomVariable
from genstory.numerics.linalg import qr_factor
from genstory.plan.density.factors import source_of
from genstory.plan.density.matching import Forms, MatchTarget, without_links

_BADLY_SCALED = 5.0  # a factor, either way
_DEPENDENT = 1e-7  # the least singular value of unit columns that can be told apart


def unit_covariance(x: Expression, line: RandomVariable) -> Expression:
    """With which the line's effects move the linear predictor of x by about one in every way.

    It is 1 or the identity unless that would be far out.
    """
    axis, root = line.distribution.axis, _unit_root(x, line)
    if root is None:
        return op.identity(*pair_of(axis)) if axis else ONE
    return constant(root @ root.T, pair_of(axis)) if axis else constant(root.item() ** 2)


def _unit_root(x: Expression, line: RandomVariable) -> Array | None:
    """Lower triangular."""
    latent, axis = line.symbol, line.distribution.axis
    x = without_links(MatchTarget(x, ONE), Forms()).expression
    form = affine(x, [latent])
    if not (form and form.terms and form.has_constant_design):
        return None
    kinds = np.ones((size_of(latent.axes), 1))
    if axis:
        kinds = np.eye(axis.size)[op.positions(axis).array(latent.axes).ravel().astype(int)]
    columns = form.design(x.axes, [latent]) @ kinds
    columns = columns[columns.any(axis=1)]
    if not (np.isfinite(columns).all() and columns.any(axis=0).all()) or len(columns) < len(
        kinds.T
    ):
        return None
    lower = qr_factor(columns[:, ::-1])[::-1, ::-1] / np.sqrt(len(columns))
    is_bad = np.any(np.abs(np.log(np.linalg.svd(lower)[1] + _DEPENDENT**2)) > np.log(_BADLY_SCALED))
    is_dependent = np.linalg.svd(lower / np.linalg.norm(lower, axis=0))[1].min() < _DEPENDENT
    return np.linalg.inv(lower) if is_bad and not is_dependent else None


def shears(model: BoundModel) -> dict[Expression, Array]:
    """For a covariance S of such effects, the N in S = N·S'·Nᵀ that leaves S' weak correlations.

    N is lower triangular with a unit diagonal, so S and S' are singular together.
    """
    found, covariances = {}, {u.symbol for u in model.parameters if u.support.kind == "covariance"}
    for line in filter(None, map(model.variable_of, model.latents)):
        spread = line.distribution.arguments.get("cov")
        if spread is None or source_of(spread) not in covariances:
            continue
        given = (x for variable in model.observed for x in variable.distribution.expressions())
        user = next((x for x in given if line.symbol in symbols_in(x)), None)
        if user is not None and (root := _unit_root(user, line)) is not None:
            found[source_of(spread)] = np.tril(root / root.diagonal())
    return found
