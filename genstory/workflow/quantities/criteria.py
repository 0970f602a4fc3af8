"""When two likelihoods can be compared, and their ratio."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import constant, symbols_in
from genstory.algebra.linear import affine
from genstory.errors import DataError, GenstoryError, Notice, listed
from genstory.fitted import BoundStory
from genstory.inference.adjusted.reml import fixed_effects
from genstory.model.bound import BoundModel, RandomVariable
from genstory.model.supports import all_distributions
from genstory.names import canonical
from genstory.results import PointEstimate
from genstory.workflow.forward.values import decoded, layout
from genstory.workflow.quantities.answer import relocated
from genstory.workflow.quantities.hypotheses import Test, ratio_test, require_a_maximum
from genstory.workflow.quantities.rows import refuse_reduced

type Estimates = Mapping[str, tuple[BoundStory, PointEstimate]]

_SAME = 1e-8  # relative, between two designs' products


def _outcome(model: BoundModel, variable: RandomVariable) -> tuple[Array, Array]:
    """A line's values as the user gave them, and how often each counts."""
    axes, labels = layout(model, variable.symbol)
    counts = (op.substitute(variable.weight, model.rows) * (1 - variable.missing)).array(axes)
    values = decoded(model.rows[variable.symbol].array(axes), labels)
    return np.atleast_1d(np.where(counts > 0, values, 0)), np.atleast_1d(counts)


def _scale(model: BoundModel, variable: RandomVariable) -> Array:
    """Which values get a probability, where the others get a density."""
    axes, places = layout(model, variable.symbol)[0], variable.distribution.components
    mass = op.add_all(
        op.equal(variable.value, c.arguments["a"]) for c in places if c.family.is_point_mass
    )
    if variable.censoring:
        mass = mass + variable.censoring.left + variable.censoring.right
    mass = op.substitute(mass + float(variable.distribution.is_discrete), model.rows)
    return np.atleast_1d(mass.array(axes) > 0 if mass.is_constant else False)


def refuse_unlike(fits: Mapping[str, BoundStory]) -> None:
    (first, base), *others = fits.items()
    lines = {canonical(variable.name): variable for variable in base.model.observed}
    for name, fitted in others:
        other_lines = {canonical(variable.name): variable for variable in fitted.model.observed}
        if set(other_lines) != set(lines):
            raise DataError(
                f"{first} is a story of {listed(lines)}, and {name} of {listed(other_lines)}.",
                fix="Compare stories that draw the same columns; x ~ ? makes x an input.",
            )
        for key, variable in other_lines.items():
            (values, counts), (theirs, their_counts) = (
                _outcome(base.model, lines[key]),
                _outcome(fitted.model, variable),
            )
            if counts.shape != their_counts.shape or np.any(counts != their_counts):
                sizes = [f"{weights.sum():,.10g}" for weights in (their_counts, counts)]
                raise DataError(
                    f"{first} and {name} are fitted to different rows: "
                    f"{sizes[0]} values and {sizes[1]}.",
                    column=variable.name,
                    fix="Fit both to the same rows. A missing input or a lag leaves rows out.",
                )
            if np.any(differs := values != theirs):
                raise DataError(
                    f"{first} and {name} are fitted to different data, or different rows.",
                    column=variable.name,
                    row=int(np.argwhere(differs)[0, 0]) + 1,
                    fix="Fit both to the same rows, in the same order.",
                )
            if np.any(
                (_scale(base.model, lines[key]) != _scale(fitted.model, variable)) & (counts > 0)
            ):
                raise GenstoryError(
                    f"one of {first} and {name} gives values of {variable.name} a probability, "
                    "and the other a density, which cannot be compared.",
                    fix="Compare counts with counts, and censor both stories alike.",
                )


def refuse_incomparable(estimates: Estimates) -> None:
    """Only maxima of likelihoods of the same values can be set side by side."""
    for name, (story, estimate) in estimates.items():
        refuse_reduced(story, "a comparison")
        if estimate.kind != "mle" or symbols_in(story.model.penalty):
            message = f"{name} has a prior or a penalty, so it is not the likelihood's maximum."
            raise GenstoryError(message, fix="Compare story.mle(data), or whole fits.")
    refuse_unlike({name: story for name, (story, _) in estimates.items()})
    refuse_mixed_reml(estimates)


def refuse_mixed_reml(estimates: Estimates) -> None:
    """REML's likelihood is of the residuals, which depend on the fixed effects' design."""
    restricted = [story.model for story, estimate in estimates.values() if estimate.reml]
    fix = "Fit them all without reml=True."
    if 0 < len(restricted) < len(estimates):
        raise GenstoryError("a REML likelihood cannot be compared with a plain one.", fix=fix)
    products = [_design_product(model.filled) for model in restricted]
    for product in products[1:]:
        if not np.allclose(product, products[0], rtol=0, atol=_SAME * np.abs(product).max()):
            message = "these REML fits have different means, so their likelihoods differ in kind."
            raise GenstoryError(message, fix=fix)


def _design_product(model: BoundModel) -> Array:
    """X Xᵀ times a fixed vector: the same for designs that differ only in their columns' order."""
    symbols = [unknown.symbol for unknown in fixed_effects(model)]
    zeros = {unknown.symbol: constant(0.0) for unknown in model.unknowns}
    ones = {unknown.symbol: constant(1.0) for unknown in model.parameters}
    before = zeros | ones | dict.fromkeys(symbols, constant(0.0))
    values = relocated(model, before, before | {x: x for x in symbols}, model.latents)
    designs = []
    for line in sorted(model.observed, key=lambda line: canonical(line.name)):
        form = affine(op.substitute(line.distribution.arguments["mu"], values), symbols)
        assert form is not None
        designs.append(form.dense(line.symbol.axes, symbols))
    design = np.vstack(designs)
    return np.asarray(design @ (design.T @ np.cos(np.arange(len(design)))))


def likelihood_ratio(estimates: Estimates) -> Test:
    """Of the first estimate, as the null, against the second."""
    refuse_incomparable(estimates)
    (inner, small), (outer, large) = estimates.values()
    if "model" not in {small.errors} & {large.errors}:
        message = "a likelihood ratio trusts the story's spreads, which sandwich errors do not."
        raise GenstoryError(message, fix='Use large.test("…"), which is Wald\'s, or plain MLEs.')
    require_a_maximum(large, "the larger story")
    df = large.parameter_count - small.parameter_count
    if df < 1:
        counts = f"{small.parameter_count} and {large.parameter_count}"
        raise GenstoryError(
            f"the first story must have fewer parameters, and they have {counts}.",
            fix="Put the smaller first. For stories that are not nested, use gs.compare.",
        )
    if sum(u.is_discrete for u in outer.model.latents) > sum(
        u.is_discrete for u in inner.model.latents
    ):
        message = "the larger story has more hidden classes, so χ² does not apply."
        raise GenstoryError(message, fix="Use gs.compare, or simulate the null with gs.study.")
    edges = max(_effect_count(outer.model) - _effect_count(inner.model), 0)
    test = ratio_test("the smaller story", small, large, df, edges)
    families = [
        {part.family for v in story.model.observed for part in all_distributions(v.distribution)}
        for story in (inner, outer)
    ]
    if families[0] == families[1]:
        return test
    message = (
        "The families differ. If one is a limit of the other, as the Poisson is of the "
        "NegativeBinomial, p is up to twice too large."
    )
    return replace(test, notices=(*test.notices, Notice("families", message)))


def _effect_count(model: BoundModel) -> int:
    """How many random effects each group has, over all groupings: each has a spread."""
    return sum(size_of(u.axes[1:]) for u in model.latents if not u.is_discrete)
