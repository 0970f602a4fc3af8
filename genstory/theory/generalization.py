"""How a fitted linear classifier will do on new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
from scipy import linalg, special

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.linear import flat_positions
from genstory.binder.bind import bind
from genstory.data.read import as_table
from genstory.errors import DataError, GenstoryError, encodable, printable
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel
from genstory.theory.bounds import Bound, binomial_bound, inside_unit, pac_bayes_bound, vc_bound
from genstory.theory.classifier import (
    Classifier,
    dependence,
    features_from_data,
    prior_fault,
    read_classifier,
)
from genstory.workflow.forward.values import batch_axis, point_values, posterior_values

type Gaussian = tuple[Array, Array]  # mean and covariance


@dataclass(frozen=True, repr=False)
class Generalization:
    """Each bound fails with probability at most `delta`, taken by itself.

    A bound that is None has its reason in `withheld`, under "vc", "pac_bayes" or "test".

    >>> fit.generalization(0.05, held_out=test_rows).test  # doctest: +SKIP
    """

    delta: float
    classifier: str  # "MAP", or "posterior mean" where there is no MAP
    rows: float
    train_error: float
    vc_dimension: int  # at most
    vc: Bound | None
    randomised_error: float | None  # on the training rows, with weights drawn from the Gaussian
    kl: float | None  # of that Gaussian from the prior
    pac_bayes: Bound | None
    test_rows: float
    test_error: float | None
    test: Bound | None
    withheld: Mapping[str, str]

    def __repr__(self) -> str:
        def shown(key: str, bound: Bound | None, note: str) -> str:
            if bound is None:
                return f"withheld: {self.withheld[key]}"
            return f"{bound:.4f}  {'vacuous; ' if bound.is_vacuous else ''}{note}"

        drawn = f"for weights drawn at random: training error {self.randomised_error or 0:.4f}"
        lines = {
            "training error": f"{self.train_error:.4f}  on {self.rows:,.10g} rows",
            "VC bound": shown("vc", self.vc, f"VC dimension at most {self.vc_dimension}"),
            "PAC-Bayes bound": shown(
                "pac_bayes", self.pac_bayes, f"{drawn}, KL {self.kl or 0:.3g}"
            ),
        }
        if self.test_error is not None:
            lines["test error"] = f"{self.test_error:.4f}  on {self.test_rows:,.10g} held-out rows"
            lines["test bound"] = shown("test", self.test, "exact binomial")
        head = f"The error of the {self.classifier} classifier on new rows from the same source"
        foot = f"Each bound by itself fails with probability at most {self.delta:g}."
        body = (printable(f"{name:<17}{text}") for name, text in lines.items())
        return encodable("\n".join([head, "", *body, "", foot]))


def generalization(fitted: Fitted, delta: float = 0.05, held_out: object = None) -> Generalization:
    delta, script, model = inside_unit("delta", delta), fitted.script, fitted.model
    train = read_classifier(model)
    draws = _draws(fitted, train)
    name, weights = _weights(fitted, train, draws)
    rows = float(train.counts.sum())
    error, dimension = train.wrong(weights) / rows, len(weights)
    dependent = dependence(model, train)
    unfixed = dependent or features_from_data(script, model, train)
    reasons = {"vc": unfixed, "pac_bayes": unfixed or prior_fault(script, model, train)}
    vc = None if unfixed else vc_bound(error, round(rows), dimension, delta)
    randomised = kl = pac_bayes = None
    if not reasons["pac_bayes"] and (draws is None or len(draws) <= 2 * dimension):
        reasons["pac_bayes"] = "there are too few posterior draws to fit a Gaussian to"
    if not reasons["pac_bayes"] and draws is not None:
        posterior = (draws.mean(axis=0), np.atleast_2d(np.cov(draws.T)))
        randomised = randomised_error(train, posterior)
        kl = divergence(posterior, _prior(model, train))
        pac_bayes = pac_bayes_bound(randomised, round(rows), kl, delta)
    test_rows, test_error, bound = 0.0, None, None
    reasons["test"] = "no held-out rows were given"
    if held_out is not None:
        other = _rebound(fitted, held_out)
        test = read_classifier(other)
        test_rows, wrong = float(test.counts.sum()), test.wrong(weights)
        test_error = wrong / test_rows
        reasons["test"] = dependence(other, test) or _reuse(train, test)
        bound = None if reasons["test"] else binomial_bound(round(wrong), round(test_rows), delta)
    withheld = MappingProxyType({key: reason for key, reason in reasons.items() if reason})
    trained = (delta, name, rows, error, dimension, vc, randomised, kl, pac_bayes)
    return Generalization(*trained, test_rows, test_error, bound, withheld)


def randomised_error(classifier: Classifier, weights: Gaussian) -> float:
    """The mean error over weights drawn from the Gaussian; each row's score is then Normal."""
    design, (mean, covariance) = classifier.design, weights
    centre = classifier.offset + design @ mean
    spread = np.sqrt(np.maximum(np.sum(design @ covariance * design, axis=1), 0))
    chance = special.ndtr(centre / np.where(spread > 0, spread, 1))
    positive = np.where(spread > 0, chance, centre > 0)
    return float(np.average(np.abs(classifier.labels - positive), weights=classifier.counts))


def divergence(first: Gaussian, second: Gaussian) -> float:
    """KL(first ‖ second), in nats; infinite if the first is degenerate."""
    sign, log_volume = np.linalg.slogdet(first[1])
    shift = first[0] - second[0]
    spread = np.trace(np.linalg.solve(second[1], first[1] + np.outer(shift, shift)))
    kl = (spread - len(shift) + np.linalg.slogdet(second[1])[1] - log_volume) / 2
    return max(float(kl), 0.0) if sign > 0 else np.inf


def _draws(fitted: Fitted, classifier: Classifier) -> Array | None:
    if "posterior" not in fitted.idata:
        return None
    posterior = fitted.idata["posterior"].to_dataset()
    batch = batch_axis(posterior.sizes.get("chain", 0) * posterior.sizes.get("draw", 0))
    values = posterior_values(fitted.model, posterior, batch)
    symbols = [unknown.symbol for unknown in classifier.unknowns]
    if not all(x in values for x in symbols):
        return None
    parts = [values[x].array((batch, *x.axes)).reshape(batch.size, -1) for x in symbols]
    return np.asarray(np.hstack(parts)[:, classifier.free])


def _weights(fitted: Fitted, classifier: Classifier, draws: Array | None) -> tuple[str, Array]:
    values = point_values(fitted.model, {**fitted.map.latents, **fitted.map})
    symbols = [unknown.symbol for unknown in classifier.unknowns]
    if all(x in values for x in symbols):
        mode = np.concatenate([values[x].array(x.axes).ravel() for x in symbols])[classifier.free]
        if np.isfinite(mode).all():
            return "MAP", mode
    if draws is None:
        fix = "Give them proper priors, such as Normal(0, 1)."
        raise GenstoryError("the weights have neither a MAP nor a posterior.", fix=fix)
    return "posterior mean", draws.mean(axis=0)


def _prior(model: BoundModel, classifier: Classifier) -> Gaussian:
    means, covariances = [], []
    for unknown in classifier.unknowns:
        variable, axes = model.variable_of(unknown), unknown.symbol.axes
        assert variable is not None
        arguments, event = variable.distribution.arguments, variable.distribution.event_axes
        means.append(arguments["mu"].array(axes).ravel())
        if not event:
            covariances.append(np.diag(arguments["sigma"].array(axes).ravel() ** 2))
            continue
        twin = event[0].twin(event[0].copy + 1)
        rows = flat_positions(unknown.symbol)
        columns, full = op.rename(rows, {event[0]: twin}), (*axes, twin)
        matrix = np.zeros((size_of(axes),) * 2)
        cells = (rows.array(full).astype(int), columns.array(full).astype(int))
        matrix[cells] = arguments["cov"].array(full)
        covariances.append(matrix)
    free = classifier.free
    return np.concatenate(means)[free], linalg.block_diag(*covariances)[np.ix_(free, free)]


def _rebound(fitted: Fitted, rows: object) -> BoundModel:
    """The story on other rows, with the fit's own labels, means and sds."""
    model = fitted.model
    labels = {
        data_input.column: data_input.labels
        for data_input in model.data_inputs
        if data_input.column and data_input.labels
    }
    script = replace(fitted.script, labels={**labels, **fitted.script.labels})
    other = bind(script, as_table(rows), statistics=model.statistics)
    lacking = [name for name in model.headers if name not in other.headers]
    if lacking:
        fix = "Give them every column that the fit used, the outcome too."
        raise DataError("the held-out rows lack it.", column=lacking[0], fix=fix)
    ours, theirs = (
        [(u.name, *map(m.coordinate, u.axes)) for u in read_classifier(m).unknowns]
        for m in (model, other)
    )
    if ours != theirs:
        fix = "Give them the same features, in the same order, as the rows that were fitted."
        raise DataError("the held-out rows need other weights than the fit has.", fix=fix)
    return other


def _reuse(train: Classifier, test: Classifier) -> str:
    """Repeats prove nothing where rows repeat anyway, as those of a few categories do."""
    seen, new = (
        [row.tobytes() for row in np.column_stack([rows.design, rows.offset, rows.labels]) + 0.0]
        for rows in (train, test)
    )
    distinct = set(seen)
    rare = len(distinct) > 0.9 * len(seen) and np.all(train.counts == 1) and len(seen) >= 20
    same = seen == new and np.array_equal(train.counts, test.counts)
    copied = same or (rare and len(new) >= 5 and sum(row in distinct for row in new) > len(new) / 2)
    return "most of these rows are among those that were fitted" if copied else ""
