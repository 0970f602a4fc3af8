"""The three answers to an invented story, slowly: on a grid, by enumeration, from many starts."""

from itertools import product

import numpy as np
from scipy import ndimage, optimize, special, stats

GRID_ERROR = 0.015  # in a probability
_EFFECTS = np.linspace(-6, 6, 201)  # a standard Normal's values, for the trapezoidal rule
_NODES = {1: 800, 2: 100, 3: 32}  # along each axis, by the number of axes
_ROUNDS = 5
_REACH = {"real": 60.0, "bounded": 12.0}  # of the first grid, on the unconstrained scale


def to_bounds(free, bounds):
    """The value, and the log of its slope."""
    low, high = bounds
    if np.isfinite(high):
        slope = special.log_expit(free) + special.log_expit(-free)
        return low + (high - low) * special.expit(free), slope
    return (low + np.exp(free), free) if np.isfinite(low) else (free, 0.0)


class Oracle:
    """A point holds the left side of each prior, as arrays that broadcast, and each state."""

    def __init__(self, story):
        self.story, self.names = story, list(story.priors)
        every = product(*(states for states, _ in story.states.values()))
        self.states = [dict(zip(story.states, state, strict=True)) for state in every]

    def log_likelihood(self, point, effects=_EFFECTS):
        story, n = self.story, self.story.data["n"]
        values = {name: np.asarray(x)[..., None] for name, x in point.items()}
        values |= {name: prior.to_name(values[name]) for name, prior in story.priors.items()}
        if story.class_share:
            share = story.class_share(values)
            off, on = (story.row_densities({**values, "z": z}) for z in (0, 1))
            total = np.logaddexp(np.log1p(-share) + off, np.log(share) + on) @ n
        elif story.spread:
            u = effects.reshape(-1, *[1] * max(map(np.ndim, values.values())))
            rows = story.row_densities({**values, "tau": story.spread(values), "u": u})
            by_group = np.nan_to_num(rows, nan=-1e9, neginf=-1e9) * n @ np.eye(4)[story.data["g"]]
            weights = stats.norm.logpdf(u) + np.log(effects[1] - effects[0])
            total = special.logsumexp(by_group + weights, axis=0).sum(axis=-1)
        else:
            total = story.row_densities(values) @ n
        is_valid = np.isfinite(total) & (point["a"] <= point["b"] if story.is_ordered else True)
        return np.where(is_valid, total, -np.inf)

    def log_prior(self, point):
        priors = self.story.priors.items()
        total = sum(prior.law.logpdf(point[name]) for name, prior in priors if prior.law)
        return total + sum(np.log(p[point[name]]) for name, (_, p) in self.story.states.items())

    def height(self, point, kind):
        return self.log_likelihood(point) + (self.log_prior(point) if kind == "map" else 0)

    def at(self, frees, state):
        """The point, and the log Jacobian."""
        pairs = [
            to_bounds(x, p.bounds) for x, p in zip(frees, self.story.priors.values(), strict=True)
        ]
        point = {name: value for name, (value, _) in zip(self.names, pairs, strict=True)}
        return point | state, sum(slope for _, slope in pairs)

    def surfaces(self, axes, effects):
        """The log of the likelihood, the prior and the Jacobian, over the states and the axes."""
        grid, shape, parts = np.meshgrid(*axes, indexing="ij", sparse=True), [*map(len, axes)], []
        for point, slope in (self.at(grid, state) for state in self.states):
            terms = (self.log_likelihood(point, effects), self.log_prior(point), slope)
            parts.append([np.broadcast_to(term, shape) for term in terms])
        return np.moveaxis(np.array(parts), 1, 0)

    def solve(self):
        """Grids that close in on the mass. The last two must agree, or there is no posterior."""
        count = _NODES[len(self.names)] * 2 // (5 if self.story.spread else 2)
        reach = [
            _REACH["real" if p.bounds[0] == -np.inf else "bounded"]
            for p in self.story.priors.values()
        ]
        wide = [np.sinh(np.linspace(-1, 1, count + 1) * np.arcsinh(x)) for x in reach]
        edges, self.grids, self.marginals = wide, [], []
        for round_ in range(_ROUNDS):
            axes = [(x[1:] + x[:-1]) / 2 for x in edges]
            likelihood, prior, slope = self.surfaces(axes, np.linspace(-6, 6, 41 + 30 * round_))
            self.grids.append((axes, likelihood, prior))
            widths = sum(
                np.meshgrid(*(np.log(np.diff(x)) for x in edges), indexing="ij", sparse=True)
            )
            mass = special.softmax(np.nan_to_num(likelihood + prior + slope + widths, nan=-np.inf))
            others = range(mass.ndim)
            sums = [mass.sum(axis=tuple(j for j in others if j != k)) for k in others]
            cdfs = [np.append(0, np.cumsum(x)) for x in sums[1:]]
            self.marginals.append((edges, cdfs, sums[0]))
            if round_ > 1 and all(self.agree(place) for place in range(len(axes))):
                break
            if round_ == 0:
                self.is_cut = max(max(x[0], x[-1]) for x in sums[1:]) > 1e-4
            edges = [
                _closer(*pair, count + 1 + round_) for pair in zip(edges, sums[1:], strict=True)
            ]
        return self

    def agree(self, place):
        """Whether the last two grids give one distribution function."""
        (edges, cdfs, _), (finer, wanted, _) = self.marginals[-2:]
        before = np.interp(finer[place], edges[place], cdfs[place])
        return np.abs(before - wanted[place]).max() < GRID_ERROR

    def quantiles(self, place, shares):
        """On the unconstrained scale; None if the grids do not agree, or do not hold the mass."""
        edges, cdfs, _ = self.marginals[-1]
        is_sure = self.agree(place) and not self.is_cut
        return np.interp(shares, cdfs[place], edges[place]) if is_sure else None

    def highest(self, kind):
        """The greatest height, by Nelder and Mead's search from the grids' best local maxima."""
        starts = []
        for axes, likelihood, prior in (self.grids[0], self.grids[-1]):
            heights = np.nan_to_num(
                likelihood + prior * (kind == "map"), nan=-np.inf, neginf=-np.inf
            )
            tops = ndimage.maximum_filter(heights, (1, *[3] * len(axes))) == heights
            places = np.argwhere(tops & np.isfinite(heights))
            for state, *cell in sorted(places.tolist(), key=lambda x: -heights[tuple(x)])[:2]:
                free = [axis[k] for axis, k in zip(axes, cell, strict=True)]
                starts.append((heights[state, *cell], free, self.states[state]))
        _, free, state = max(starts, key=lambda start: start[0])
        options = {"maxfev": 80, "fatol": 1e-5, "xatol": 1e-3}
        end = optimize.minimize(
            lambda x: -float(self.height(self.at(x, state)[0], kind)),
            free,
            method="Nelder-Mead",
            options=options,
        )
        return self.at(end.x, state)[0]


def _closer(edges, masses, count):
    """Cells that are narrow where the mass is, and still cover the whole."""
    weights = ndimage.maximum_filter1d(masses, 3) ** 0.4
    weights = weights / weights.sum() + 0.15 / len(masses)
    steps = np.append(0, np.cumsum(weights))
    return np.interp(np.linspace(0, steps[-1], count + 1), steps, edges)
