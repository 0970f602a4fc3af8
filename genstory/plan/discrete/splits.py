"""Starting values for a mixture from splits of the data, and whether it can collapse."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axes, Axis, ordered, shape_of, size_of, without
from genstory.algebra.expression import ZERO, Expression, constant
from genstory.algebra.operation import Op
from genstory.errors import Notice
from genstory.library.families.discrete import BINOMIAL
from genstory.library.families.family import POSITIVE, Distribution
from genstory.model.bound import BoundModel
from genstory.numerics.tolerances import TINY
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import Values, source_of
from genstory.plan.density.matching import Forms, MatchTarget, matched_point, values_at
from genstory.plan.discrete.mixtures import Branching, Mixing

_CLUSTERINGS, _RANDOM_SPLITS = 5, 3
_UNSEEN_TRANSITION = 0.1  # added to each count, so that no start is on a boundary
_MOST_CUTS = 6  # clusters that are cut in two
_LEAST_WIDTH = 1e-12  # of a component, where the data do not vary at all
_LEAST_DISTANCE = 1e-12  # so that a centre can be drawn when all units coincide
_COLLAPSING_WIDTHS = (1e-4, 1e-6)  # shares of the data's; a collapse gains log(100) between them


def _guesses(
    distribution: Distribution, values: Array, width: Array, trials: Array | None
) -> Mapping[str, Any]:
    """Rough arguments for the values of one component, over (element, *event)."""
    family = distribution.family
    if family.from_moments:
        return family.from_moments(values.mean(axis=0), width)
    if family.is_elliptical:
        spread = family.arguments[-1].name
        return {"mu": values, spread: np.diag(np.square(width)), "nu": 5.0}
    if (family.is_categorical or family.is_multinomial) and distribution.axis:
        counts = values if family.rank else np.eye(distribution.axis.size)[values.astype(np.intp)]
        totals = counts.sum(axis=1, keepdims=True)
        return {"p": (counts + 0.2 / distribution.axis.size) / (totals + 0.2)}
    if family.is_binary:
        return {"p": 0.1 + 0.8 * values}
    extra = {} if trials is None or family is not BINOMIAL else {"n": trials}
    return family.guess(values, width, **extra) if family.guess else {}


class Splitter:
    """Parameters that fit a given split of the units, by matching each component's arguments."""

    def __init__(self, model: BoundModel, coordinates: Coordinates, mixing: Mixing) -> None:
        self.coordinates, self.mixing, self._forms = coordinates, mixing, Forms()
        self.others = {u.symbol: ZERO for u in model.unknowns if u not in coordinates.unknowns}
        self._alone = cache(partial(op.substitute, replacements=self.others))
        self.lines = [
            x for x in mixing.lines if x.variable.is_observed and x.variable.value.is_constant
        ]

    def features(self) -> Array:
        """The units' mean values, standardised, over (unit, feature)."""
        columns = [np.zeros(self.mixing.units)][: not self.lines]
        for line in self.lines:
            variable = line.variable
            shared = ordered(line.units.axes, [a for a in variable.axes if a == variable.axes[-1]])
            rest = without(ordered(variable.axes, variable.distribution.event_axes), shared)
            units = line.units.array(shared).astype(np.intp).ravel()
            counts = np.maximum(np.bincount(units, minlength=self.mixing.units), 1)
            for values in variable.value.array((*rest, *shared)).reshape(size_of(rest), -1):
                columns.append(np.bincount(units, values, self.mixing.units) / counts)
        table = np.column_stack(columns)
        return np.asarray((table - table.mean(axis=0)) / np.maximum(table.std(axis=0), TINY))

    def point(self, split: Array, rest: Array, narrow: tuple[int, float] = (-1, 0.0)) -> Array:
        """Coordinates that the split says nothing of come from `rest`. `narrow` is a component,
        and its width as a share of the data's."""
        point = rest
        weights = list((self._transitions if self.mixing.chain else self._weights)(split))
        for again in range(1 + self._has_residuals):  # widths come from them the second time
            targets, fitted = list(weights), values_at(self.coordinates, point) if again else None
            for line in self.lines:
                for k in range(len(line.distributions)):
                    share = narrow[1] if k == narrow[0] else None
                    targets += self._arguments(line, k, split, share, fitted)
            point = matched_point(self.coordinates, targets, point, self._forms)
        return point

    @cached_property
    def _has_residuals(self) -> bool:
        """Whether a component's location may be anything but the mean of its members."""
        for line in self.lines:
            names = ((x, x.family.argument_with("location")) for x in line.distributions)
            centres = [self._alone(x.arguments[name]) for x, name in names if name]
            is_own = all(source_of(x).operation == Op.SYMBOL and not x.axes for x in centres)
            if not is_own or len(set(centres)) < len(centres):
                return True
        return False

    @cached_property
    def _weights_after(self) -> tuple[Axis, list[Expression]]:
        """Of a chain, over the state before."""
        assert self.mixing.chain
        before = Axis(STATE, " before", len(self.mixing.weights))
        known = {**self.others, self.mixing.chain.source: op.positions(before)}
        return before, op.substitute_all(self.mixing.weights, known)

    def _weights(self, split: Array) -> Iterator[MatchTarget]:
        counts = np.bincount(split, minlength=len(self.mixing.weights)) + 0.5
        for weight, count in zip(self.mixing.weights, counts, strict=True):
            share = constant(np.full(shape_of(weight.axes), count / counts.sum()), weight.axes)
            yield MatchTarget(self._alone(weight), share)

    def _transitions(self, split: Array) -> Iterator[MatchTarget]:
        assert self.mixing.chain
        (before, weights), earlier = self._weights_after, self.mixing.chain.timeline.before(1)
        counts = np.full((before.size,) * 2, _UNSEEN_TRANSITION)
        np.add.at(counts, (split[earlier[earlier >= 0]], split[earlier >= 0]), 1)
        for weight, shares in zip(weights, counts.T / counts.sum(axis=1), strict=True):
            yield MatchTarget(weight, constant(shares, (before,)))

    def _arguments(
        self, line: Branching, k: int, split: Array, share: float | None, fitted: Values | None
    ) -> Iterator[MatchTarget]:
        variable, distribution = line.variable, line.distributions[k]
        axes, event = variable.axes, distribution.event_axes

        def flat(x: Expression, inner: Axes = ()) -> Array:
            return x.array((*axes, *inner)).reshape(-1, *shape_of(inner))

        counted, data = flat(variable.counted) > 0, flat(variable.value, event)
        members = counted & (split[flat(line.units).astype(np.intp)] == k)
        if not members.any():
            return
        offsets, whole = data[members] - data[members].mean(axis=0), data[counted].std(axis=0)
        location = distribution.family.argument_with("location")
        if fitted and location and not distribution.family.from_moments:
            centre = op.substitute(distribution.arguments[location], {**fitted, **self.others})
            offsets = (data - flat(centre, event))[members]
        width = np.maximum(np.sqrt(np.mean(offsets**2, axis=0)), 0.05 * whole + _LEAST_WIDTH)
        count = distribution.arguments.get("n")
        trials = flat(count)[members] if count is not None and count.is_constant else None
        width = width if share is None else share * whole
        with np.errstate(all="ignore"):
            guesses = _guesses(distribution, data[members], width, trials)
        for argument in distribution.family.arguments:
            if argument.name in guesses:
                inner = distribution.axes_of(argument)
                x = self._alone(distribution.arguments[argument.name])
                each = np.broadcast_to(guesses[argument.name], (len(offsets), *shape_of(inner)))
                if set(x.axes) <= set(inner):  # the same for all members, so their mean will do
                    wanted, repeats = constant(each.mean(axis=0), inner), len(each)
                else:
                    rows, full = np.full((len(members), *shape_of(inner)), np.nan), (*axes, *inner)
                    rows[members] = each
                    wanted, repeats = constant(rows.reshape(shape_of(full)), full), 1
                yield MatchTarget(x, wanted, argument.domain == POSITIVE, repeats)


def _by_rank(scores: Array, count: int) -> Array:
    return np.asarray(np.argsort(np.argsort(scores, kind="stable")) * count // len(scores))


def _clustered(features: Array, count: int, generator: np.random.Generator) -> Array:
    """k-means++ (Arthur and Vassilvitskii 2007), with clusters in order of the first feature."""

    def distances(centres: Array) -> Array:
        return np.stack([np.square(features - centre).sum(axis=1) for centre in centres])

    centres = features[generator.integers(len(features), size=1)]
    while len(centres) < count:
        far = distances(centres).min(axis=0) + _LEAST_DISTANCE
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


def _grown_splits(features: Array, count: int, generator: np.random.Generator) -> Iterator[Array]:
    """From the best clustering with one cluster fewer, by cutting each in turn: in half, into a
    core and its tails, and short of its farthest unit (after Ueda et al. 2000)."""

    def scatter(split: Array) -> float:
        return sum(features[split == k].var(axis=0).sum() * np.sum(split == k) for k in set(split))

    fewer = min(
        (_clustered(features, count - 1, generator) for _ in range(_CLUSTERINGS)), key=scatter
    )
    for k in np.unique(fewer)[:_MOST_CUTS]:
        members = np.flatnonzero(fewer == k)
        centred = features[members] - features[members].mean(axis=0)
        main = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        for cut in (main > 0, abs(main) > np.median(abs(main)), abs(main) == abs(main).max()):
            yield np.where(np.isin(np.arange(len(fewer)), members[cut]), count - 1, fewer)


def mixture_starts(splitters: Sequence[Splitter], seed: int) -> list[Values]:
    """Complete values of the parameters, from quantile splits, k-means and random splits.

    Seed 0 gives those; any other, for a second look, gives splits of one cluster in two.
    """
    generator, coordinates = np.random.default_rng(seed), splitters[0].coordinates
    way = _grown_splits if seed and all(s.mixing.weights[1:] for s in splitters) else _splits
    streams = [way(s.features(), len(s.mixing.weights), generator) for s in splitters]
    starts, seen = list[Values](), set[bytes]()
    for splits in zip(*streams, strict=False):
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
        if all(line.variable.distribution.is_discrete for line in splitter.lines):
            continue
        ranks, rest = np.argsort(features[:, 0]), np.zeros(splitter.coordinates.size)
        for k in range(count):
            others = np.delete(np.arange(count), k)
            if not len(others):
                continue
            split = others[_by_rank(features[:, 0], count - 1)]
            split[ranks[(len(ranks) - 1) * k // (count - 1)]] = k
            wide, narrow = (value(splitter.point(split, rest, (k, w))) for w in _COLLAPSING_WIDTHS)
            if np.isfinite(wide) and narrow - wide > 1:
                return Notice(
                    "collapse",
                    f"The objective grows without limit as one component of {splitter.mixing.name} "
                    "narrows onto a single data point, so this is the best interior maximum found. "
                    "One spread for all components, or a LogNormal prior on each, removes that.",
                    tuple(unknown.name for unknown in splitter.coordinates.unknowns),
                )
    return None
