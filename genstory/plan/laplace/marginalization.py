"""Choose how to integrate the continuous latents out, and set it up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, size_of
from genstory.algebra.expression import ONE, Expression, constant, dependents, postorder, symbols_in
from genstory.algebra.operation import Op
from genstory.errors import Notice, listed
from genstory.library.families.continuous import NORMAL
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.model.supports import all_distributions
from genstory.plan.curvature.folds import HEAVY_TAILED, may_have_modes
from genstory.plan.density.coordinates import Coordinates, coordinates_of
from genstory.plan.density.factors import (
    Factor,
    Intractable,
    Unanchored,
    Values,
    factors_in,
    has_frequencies,
)
from genstory.plan.density.matching import observed_medians
from genstory.plan.discrete.variable_elimination import with_pins
from genstory.plan.laplace.gaussian import gaussian_integral, has_small_equal_groups
from genstory.plan.laplace.integral import Integral
from genstory.plan.laplace.joint import Joint, piece_of
from genstory.plan.laplace.quadrature import Rule, hermite_rule, sinh_rule
from genstory.plan.laplace.rival_modes import missed_mass
from genstory.plan.reparam.noncentered import standard_form
from genstory.plan.reparam.series import departures_form

EXACTLY, BY_LAPLACE = "exactly (Gaussian and linear)", "by Laplace's method, an approximation"
_NONSMOOTH = frozenset(
    {Op.ABS, Op.SIGN, Op.FLOOR, Op.CEIL, Op.MINIMUM, Op.MAXIMUM, Op.LARGEST}
    | {Op.LESS, Op.LESS_EQUAL, Op.EQUAL}
)
_QUADRATURE_ERROR = 1e-2  # in the log likelihood
_SINGULAR = 1e12  # a factor by which rounding grows in the pivots
_SMALL_GROUP = 10  # latents that meet
_FEW_ELEMENTS = 20_000  # up to here, quadrature can afford more nodes


@dataclass(frozen=True, eq=False)
class Standardised:
    """A model whose effects are non-centred, and each old symbol in terms of the new."""

    model: BoundModel
    values: Values


def standardised(model: BoundModel, departures: bool = False) -> Standardised:
    """Non-centres the latents, which keeps the integral smooth down to a spread of zero."""
    values = {unknown.symbol: unknown.symbol for unknown in model.latents}
    for source in list(values):
        unknown = next(u for u in model.unknowns if u.symbol is source)
        form = standard_form(model, unknown)
        form = form or (departures_form(model, unknown) if departures else None)
        # A class that only the effect's distribution uses is summed there, group by group.
        if form is None or any(u.is_discrete for u in model.unknowns_in([form.value])):
            continue
        change = {source: form.value}
        model = replace(
            model,
            unknowns=tuple(form.unknown if u is unknown else u for u in model.unknowns),
            variables=tuple(form.variable if d.symbol is source else d for d in model.variables),
        ).substituted(change)
        values = {x: op.substitute(value, change) for x, value in values.items()}
    return Standardised(model, values)


def refuse_repeated_rows(model: BoundModel) -> None:
    """Each row that a frequency stands for has a continuous latent of its own."""
    for variable in filter(has_frequencies, model.observed):
        for unknown in model.unknowns_in([variable.value, *variable.inputs()]):
            per_row = any(axis.kind == ROW for axis in unknown.axes)
            if per_row and unknown.is_latent and not unknown.is_discrete:
                raise Intractable(
                    f"{variable.name} is weighted, and each of the rows that a weight stands for "
                    f"has its own {unknown.name}. Repeat the rows in the data, in place of "
                    "weighted(…)."
                )


def _row_copies(
    model: BoundModel, factors: Sequence[Factor], places: Values, size: int
) -> Array | None:
    """How many rows each latent stands for, if the weights apply after the integral."""
    latents = [unknown for unknown in model.latents if not unknown.is_discrete]
    weights = [factor.repeats for factor in factors if factor.repeats is not None]
    if all(weight is ONE for weight in weights) or not any(
        a.kind == ROW for u in latents for a in u.axes
    ):
        return None
    alike = all(not np.any((weight - weights[0]).detail) for weight in weights)
    per_row = all(u.pins is None and set(weights[0].axes) <= set(u.axes) for u in latents)
    variables = map(model.variable_of, latents)
    lagged = any(variable is None or variable.weight is not ONE for variable in variables)
    if (
        lagged
        or not (alike and per_row)
        or any(d.weight.axes and not has_frequencies(d) for d in model.variables)
    ):
        refuse_repeated_rows(model)
        return None
    copies = np.empty(size)
    for positions in places.values():
        copies[positions.array().astype(np.intp)] = weights[0].array(positions.axes)
    return copies


def refuse_nonsmooth(model: BoundModel) -> None:
    """Both methods expand the density around a mode, so it must be smooth in the latents."""
    for unknown in (u for u in model.latents if not u.is_discrete):
        for variable in model.variables:
            if _is_nonsmooth(variable, unknown.symbol):
                raise Intractable(
                    f"the line for {variable.name} has a kink or a jump in {unknown.name}, so "
                    "neither quadrature nor Laplace's method can integrate it out."
                )


def _is_nonsmooth(variable: RandomVariable, source: Expression) -> bool:
    distributions = all_distributions(variable.distribution)
    moving = dependents([variable.value, *variable.inputs()], [source])
    bounds = [
        *(end for distribution in distributions for end in distribution.bounds()),
        *(variable.truncation or ()),
    ]
    cusps = [
        x
        for distribution in distributions
        if distribution.family.has_cusp
        for x in (variable.value, distribution.arguments["mu"])
    ]
    if any(x.operation in _NONSMOOTH for x in moving) or moving.intersection(cusps):
        return True
    return variable.is_observed and source in symbols_in(*bounds)


@dataclass(frozen=True, eq=False)
class Integration:
    integral: Integral
    rest: Expression  # the factors that hold no latent, in the parameters' coordinates
    places: Values  # of each free latent symbol's elements in the flat vector
    values: Values  # each latent, from those symbols and the parameters' coordinates
    method: str
    names: tuple[str, ...]
    notices: tuple[Notice, ...]  # about the method, wherever the maximum is
    may_have_modes: bool

    @property
    def has_closed_form(self) -> bool:
        joint = self.integral.joint
        is_plain = np.all(joint.copies == 1) and all(
            p.places.max() < joint.size for p in joint.pieces
        )
        return bool(joint.is_quadratic and is_plain and has_small_equal_groups(joint.groups))

    def closed_form(self, density: Expression) -> Expression:
        """The log integral of any form of the density in the standardised model's symbols."""
        joint = self.integral.joint
        density = op.substitute(density, {**joint.coordinates.values, **self.values})
        return gaussian_integral(density, self.places, joint.groups)

    def cautions(self, point: Array) -> tuple[Notice, ...]:
        """A notice if other modes, or a much finer rule, give another value at the point."""
        missed = missed_mass(self.integral, point) if self.may_have_modes else 0.0
        if missed > _QUADRATURE_ERROR:
            message = (
                f"The density of {listed(self.names)} has several modes, and the integral covers "
                f"one. The others would add {missed:,.2f} or more to the log likelihood, so the "
                "estimates may be far off. A constraint, or a prior on one side, picks one mode."
            )
            return (Notice("quadrature", message, self.names),)
        if self.integral.rule is None:
            return self.notices
        finer = self.integral.with_rule(sinh_rule(4 * len(self.integral.rule.nodes) + 1, 5000.0))
        error = abs(finer.value(point) - self.integral.value(point))
        if not error > _QUADRATURE_ERROR:
            return ()
        message = (
            f"The quadrature over {listed(self.names)} is rough here: a finer rule changes the log "
            f"likelihood by {error:.2g}, so the estimates are approximate. The posterior is not."
        )
        return (Notice("quadrature", message, self.names),)

    def modes(self, point: Array) -> dict[Expression, Expression]:
        mode = self.integral.mode(point)
        flat = np.append(mode.latents if mode else np.full(self.integral.joint.size, np.nan), 0.0)
        at = {x: constant(flat[p.array().astype(np.intp)], p.axes) for x, p in self.places.items()}
        at |= self.integral.joint.coordinates.at(point)
        return dict(
            zip(self.values, op.substitute_all(list(self.values.values()), at), strict=True)
        )


def _places(latents: Sequence[Unknown], free: Sequence[Expression]) -> tuple[Values, int]:
    masks = [
        np.ones([axis.size for axis in x.axes], dtype=bool) if u.pins is None else np.isnan(u.pins)
        for u, x in zip(latents, free, strict=True)
    ]
    starts = np.cumsum([0, *(int(mask.sum()) for mask in masks)])
    places = {
        x: constant(
            np.where(mask, start + mask.cumsum().reshape(mask.shape) - 1, starts[-1]), x.axes
        )
        for x, mask, start in zip(free, masks, starts, strict=False)
    }
    return places, int(starts[-1])


def integration(
    model: BoundModel, coordinates: Coordinates, factors: Sequence[Factor], names: Sequence[str]
) -> Integration:
    """Takes a standardised model, and factors in its own symbols with no discrete unknown left."""
    latents = [unknown for unknown in model.latents if not unknown.is_discrete]
    inner = coordinates_of([replace(unknown, pins=None) for unknown in latents])
    places, size = _places(latents, inner.symbols)
    values, every = {}, list(factors)
    for unknown, transform in zip(latents, inner.transforms, strict=True):
        values[unknown.symbol] = op.substitute(
            with_pins(unknown, transform.value), coordinates.values
        )
        is_free = places[transform.free] < size if unknown.pins is not None else None
        slopes = factors_in(transform.log_jacobian)
        every += [
            f if is_free is None else Factor(op.scale(is_free, f.density), is_free.axes)
            for f in slopes
        ]
    every = [factor.substituted({**coordinates.values, **values}) for factor in every]
    inside = [factor for factor in every if set(places) & set(symbols_in(factor.density))]
    if not inside:
        raise Intractable(f"nothing in the story holds {listed(names)} to a range. Give it a prior")
    copies = _row_copies(model, inside, places, size)
    single = inside if copies is None else [replace(factor, repeats=None) for factor in inside]
    pieces = [piece_of(factor, places, f"local {k}") for k, factor in enumerate(single)]
    joint = Joint(coordinates, pieces, size, copies)
    if copies is not None and np.any(joint.copies[joint.groups] != copies):
        refuse_repeated_rows(model)
    families = {
        distribution.family
        for variable in model.variables
        for distribution in all_distributions(variable.distribution)
    }
    summed = any(x.operation == Op.LOGSUMEXP for x in postorder(p.density for p in pieces))
    rule, how = _method(model, latents, joint)
    is_unimodal = not (summed or families & HEAVY_TAILED)
    integral = Integral(joint, rule, _starts(model, inner, places, size), is_unimodal)
    _refuse_unanchored(model, integral)
    rest = op.add_all(factor.total for factor in every if factor not in inside)
    method = integration_method(names, how)
    notices = _product_notices(model, joint, tuple(names))
    folded = not joint.is_quadratic and any(may_have_modes(model, u) for u in latents)
    return Integration(integral, rest, places, values, method, tuple(names), notices, folded)


def integration_method(names: Sequence[str], how: str) -> str:
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'} integrated out {how}"


def _refuse_unanchored(model: BoundModel, integral: Integral) -> None:
    """Series start flat, so two that can trade a constant have a singular curvature everywhere."""
    lines = (model.variable_of(u) for u in model.latents if not u.is_discrete)
    names = [line.name for line in lines if line and line.symbol in symbols_in(*line.inputs())]
    if len(names) < 2 or not integral.joint.is_quadratic:
        return
    points = np.random.default_rng(0).uniform(0.2, 0.8, (2, integral.joint.coordinates.size))
    if all(integral.loss(point) > _SINGULAR for point in points):
        raise Unanchored(
            f"the series {listed(names)} start flat, and the data cannot tell a shift in one from "
            f"a shift in another. Make one return to zero, or make its seasons sum to zero, as in "
            f"Normal(-{names[-1]}[t-1] - {names[-1]}[t-2] - {names[-1]}[t-3], …) for quarters"
        )


def _product_notices(model: BoundModel, joint: Joint, names: tuple[str, ...]) -> tuple[Notice, ...]:
    """Where many latents share a factor that is latent too, their joint mode shrinks them and
    swells the factor, and so lies far from the bulk of the integral."""
    if joint.is_quadratic or np.bincount(joint.groups).max() <= _SMALL_GROUP:
        return ()
    roots = [x for variable in model.observed for x in variable.inputs()]
    moving = dependents(roots, [u.symbol for u in model.latents if not u.is_discrete])
    if not any(
        x.operation in (Op.MULTIPLY, Op.DIVIDE, Op.CONTRACT)
        and moving.issuperset(x.arguments)
        and any(part.operation != Op.EXP for part in x.arguments)
        for x in moving
    ):
        return ()
    message = (
        f"Laplace's method can be far off where latents multiply one another, as some of "
        f"{listed(names)} do, and may put a spread at zero. Use the posterior, or end the lines "
        "of all but one of the factors with parameter."
    )
    return (Notice("latent_product", message, names),)


def _starts(model: BoundModel, inner: Coordinates, places: Values, size: int) -> Array:
    """Zero; for a latent that the data show, their median."""
    starts, medians = np.zeros(size + 1), observed_medians(model)
    for unknown, transform in zip(inner.unknowns, inner.transforms, strict=True):
        if unknown.symbol in medians:
            free = op.substitute(transform.inverse, {unknown.symbol: medians[unknown.symbol]})
            if free.is_constant and np.isfinite(free.detail).all():
                positions = places[transform.free]
                starts[positions.array().astype(np.intp)] = free.array(positions.axes)
    return starts[:-1]


def _method(model: BoundModel, latents: Sequence[Unknown], joint: Joint) -> tuple[Rule | None, str]:
    if joint.is_quadratic:
        return None, EXACTLY
    if joint.count < joint.size:
        return None, BY_LAPLACE
    few = max(size_of(piece.axes) for piece in joint.pieces) <= _FEW_ELEMENTS
    variables = [model.variable_of(unknown) for unknown in latents]
    if not all(variable and variable.distribution.family is NORMAL for variable in variables):
        rule = sinh_rule(161 if few else 81, 2000.0)
    else:
        rule = sinh_rule(45, 30.0) if few else hermite_rule(25)
    return rule, f"by adaptive quadrature with {len(rule.nodes)} nodes"
