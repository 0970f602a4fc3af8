"""Starting values for a mixture from splits of the data, and whether it can collapse."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes, ordered, shape_of, size_of
from genstory.algebra.expression import ZERO, Expression
from genstory.errors import Notice
from genstory.library.families.family import POSITIVE, Distribution
from genstory.model.bound import BoundModel
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import Values
from genstory.plan.density.matching import MatchTarget, matched, values_at
from genstory.plan.discrete.mixtures import Branching, Mixing

_CLUSTERINGS, _RANDOM_SPLITS = 5, 3


def _targets(
    distribution: Distribution, values: Array, width: Array, trials: Array | None
) -> Mapping[str, Any]:
    """Rough arguments for the values of one component, over (element, *event)."""
    family = distribution.family
    if family.from_moments:
        return family.from_moments(values.mean(axis=0), width)
    if family.is_elliptical:
        spread = family.arguments[-1].name
        return {"mu": values, spread: np.diag(np.square(width)), "nu": 5.0}
    if family.name in ("Categorical", "Multinomial") and distribution.axis:
        counts = values if family.rank else np.eye(distribution.axis.size)[values.astype(np.intp)]
        return {
            "p": (counts + 0.2 / distribution.axis.size) / (counts.sum(axis=1, keepdims=True) + 0.2)
        }
    if family.is_binary:
        return {"p": 0.1 + 0.8 * values}
    extra = {} if trials is None or family.name != "Binomial" else {"n": trials}
    return family.guess(values, width, **extra) if family.guess else {}


class Splitter:
    """Parameters that fit a given split of the units, by matching each component's arguments."""

    def __init__(self, model: BoundModel, coordinates: Coordinates, mixing: Mixing) -> None:
        self.coordinates, self.mixing = coordinates, mixing
        self.others = {u.symbol: ZERO for u in model.unknowns if u not in coordinates.unknowns}
        self.lines = [x for x in mixing.lines if x.draw.is_observed and x.draw.value.is_constant]

    def features(self) -> Array:
        """The units' mean values, standardised, over (unit, feature)."""
        columns = [np.zeros(self.mixing.units)][: not self.lines]
        for line in self.lines:
            variable = line.draw
            shared = ordered(line.units.axes, [a for a in variable.axes if a == variable.axes[-1]])
            rest = [
                a
                for a in ordered(variable.axes, variable.distribution.event_axes)
                if a not in shared
            ]
            units = line.units.array(shared).astype(np.intp).ravel()
            counts = np.maximum(np.bincount(units, minlength=self.mixing.units), 1)
            for values in variable.value.array((*rest, *shared)).reshape(size_of(rest), -1):
                columns.append(np.bincount(units, values, self.mixing.units) / counts)
        table = np.column_stack(columns)
        return np.asarray((table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-300))

    def point(self, split: Array, rest: Array, narrow: tuple[int, float] = (-1, 0.0)) -> Array:
        """Coordinates that the split says nothing of come from `rest`. `narrow` is a component,
        and its width as a share of the data's."""
        point, fitted = rest, None
        for _ in range(2):  # widths come from the residuals the second time
            wishes = list(self._weights(split))
            for line in self.lines:
                for k in range(len(line.distributions)):
                    share = narrow[1] if k == narrow[0] else None
                    wishes += self._arguments(line, k, split, share, fitted)
            point = matched(self.coordinates, wishes, point)
            fitted = values_at(self.coordinates, point)
        return point

    def _weights(self, split: Array) -> Iterator[MatchTarget]:
        counts = np.bincount(split, minlength=len(self.mixing.weights)) + 0.5
        for weight, count in zip(self.mixing.weights, counts, strict=True):
            rows, x = np.arange(size_of(weight.axes)), op.substitute(weight, self.others)
            yield MatchTarget(x, weight.axes, rows, np.full(len(rows), count / counts.sum()))

    def _arguments(
        self, line: Branching, k: int, split: Array, share: float | None, fitted: Values | None
    ) -> Iterator[MatchTarget]:
        variable, distribution = line.draw, line.distributions[k]
        axes, event = variable.axes, distribution.event_axes

        def flat(x: Expression, inner: Axes = ()) -> Array:
            return x.array((*axes, *inner)).reshape(-1, *shape_of(inner))

        counted, data = flat(variable.counted) > 0, flat(variable.value, event)
        own = counted & (split[flat(line.units).astype(np.intp)] == k)
        if not own.any():
            return
        offsets, whole = data[own] - data[own].mean(axis=0), data[counted].std(axis=0)
        place = next((a.name for a in distribution.family.arguments if a.role == "location"), None)
        if fitted and place and not distribution.family.from_moments:
            centre = op.substitute(distribution.arguments[place], {**fitted, **self.others})
            offsets = (data - flat(centre, event))[own]
        width = np.maximum(np.sqrt(np.mean(offsets**2, axis=0)), 0.05 * whole + 1e-12)
        count = distribution.arguments.get("n")
        trials = flat(count)[own] if count is not None and count.is_constant else None
        with np.errstate(all="ignore"):
            targets = _targets(
                distribution, data[own], width if share is None else share * whole, trials
            )
        for argument in distribution.family.arguments:
            if argument.name in targets:
                inner = (
                    (distribution.axis, distribution.axis.twin())[: argument.rank]
                    if distribution.axis
                    else ()
                )
                x = op.substitute(distribution.arguments[argument.name], self.others)
                rows = np.flatnonzero(np.repeat(own, size_of(inner)))
                wanted = np.broadcast_to(targets[argument.name], (own.sum(), *shape_of(inner)))
                yield MatchTarget(
                    x, (*axes, *inner), rows, wanted.ravel(), argument.domain == POSITIVE
                )


def _by_rank(scores: Array, count: int) -> Array:
    return np.asarray(np.argsort(np.argsort(scores, kind="stable")) * count // len(scores))


def _clustered(features: Array, count: int, generator: np.random.Generator) -> Array:
    """k-means from far-apart centres, with the clusters in the order of the first feature."""

    def distances(centres: Array) -> Array:
        return np.stack([np.square(features - centre).sum(axis=1) for centre in centres])

    centres = features[generator.integers(len(features), size=1)]
    while len(centres) < count:
        far = distances(centres).min(axis=0) + 1e-12
        centres = np.vstack([centres, generator.choice(features, p=far / far.sum())])
    for _ in range(10):
        split = distances(centres).argmin(axis=0)
        for k in np.unique(split):
            centres[k] = features[split == k].mean(axis=0)
    return np.asarray(np.argsort(np.argsort(centres[:, 0]))[split])


def _splits(features: Array, count: int, generator: np.random.Generator) -> Iterator[Array]:
    main = features @ np.linalg.eigh(features.T @ features)[1][:, -1]
    main *= np.sign(main @ features[:, 0]) or 1.0
    yield _by_rank(main, count)
    yield from (_clustered(features, count, generator) for _ in range(_CLUSTERINGS))
    yield _by_rank(np.abs(main - np.median(main)), count)  # components that differ in spread
    yield count - 1 - _by_rank(main, count)  # components of different families, the other way
    for _ in range(_RANDOM_SPLITS):
        yield _by_rank(main + 2 * main.std() * generator.normal(size=len(main)), count)


def mixture_starts(splitters: Sequence[Splitter], seed: int) -> list[Values]:
    """Complete values of the parameters, from quantile splits, k-means and random splits."""
    generator, coordinates = np.random.default_rng(seed), splitters[0].coordinates
    streams = [_splits(s.features(), len(s.mixing.weights), generator) for s in splitters]
    starts, seen = list[Values](), set[bytes]()
    for splits in zip(*streams, strict=True):
        key = b"".join(split.tobytes() for split in splits)
        if key in seen and all(splitter.lines for splitter in splitters):
            continue
        seen.add(key)
        point = 0.3 * generator.normal(size=coordinates.size)  # no two components start alike
        for splitter, split in zip(splitters, splits, strict=True):
            point = splitter.point(split, point)
        starts.append(values_at(coordinates, point))
    return starts


def collapse_notice(
    splitters: Sequence[Splitter], value: Callable[[Array], float]
) -> Notice | None:
    """Puts one component on one data point, narrows it, and sees whether the objective soars."""
    for splitter in splitters:
        features, count = splitter.features(), len(splitter.mixing.weights)
        if all(line.draw.distribution.is_discrete for line in splitter.lines):
            continue
        ranks, rest = np.argsort(features[:, 0]), np.zeros(splitter.coordinates.size)
        for k in range(count):
            others = np.delete(np.arange(count), k)
            if not len(others):
                continue
            split = others[_by_rank(features[:, 0], count - 1)]
            split[ranks[(len(ranks) - 1) * k // (count - 1)]] = k
            wide, narrow = (value(splitter.point(split, rest, (k, w))) for w in (1e-4, 1e-6))
            if np.isfinite(wide) and narrow - wide > 1:
                return Notice(
                    "collapse",
                    f"The objective grows without limit as one component of {splitter.mixing.name} "
                    "narrows onto a single data point, so this is the best interior maximum found. "
                    "One spread for all components, or a LogNormal prior on each, removes that.",
                    tuple(unknown.name for unknown in splitter.coordinates.unknowns),
                )
    return None
