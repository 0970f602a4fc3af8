"""Invented stories, with all three answers held against an oracle that shares no code with them.

In `tests/`, `python -m invented.judge FIRST LAST` tries those seeds, and prints what it finds.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from arviz_stats.base import array_stats
from invented.inventor import FLAT, invent
from invented.oracle import GRID_ERROR, Oracle, to_bounds

import genstory as gs

_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_ERRORS = 4.5  # standard errors, of the share of the draws
_FINE_EFFECTS = np.linspace(-8, 8, 801)


def point_faults(oracle, estimate):
    story, kind, statuses = oracle.story, estimate.kind, set(estimate.status.values())
    if "failed" in statuses:
        yield "declined", f"no {kind}"
        return
    rival = oracle.highest(kind)
    if "sin(" in story.text and abs(story.priors.get("a", FLAT).to_name(rival.get("a", 0))) > 6:
        yield "unjudged", f"the best {kind} is an alias, of which there is no end"
        return

    def height(point):
        prior = oracle.log_prior(point) if kind == "map" else 0
        return float(oracle.log_likelihood(point, _FINE_EFFECTS) + prior)

    point = {
        name: prior.to_left(np.float64(estimate[name])) for name, prior in story.priors.items()
    }
    point |= {name: estimate[name] for name in story.states}
    # Quadrature is approximate, and says so where it is out by 0.01.
    slack = 0.02 if story.spread else 1e-3
    if {"quadrature", "local", "collapse"} & {notice.kind for notice in estimate.notices}:
        yield "declined", f"a rough or local {kind}"
    elif statuses <= {"ok", "boundary"} and np.isfinite([*point.values()]).all():
        point |= {name: int(point[name]) for name in story.states}
        likelihood = float(oracle.log_likelihood(point, _FINE_EFFECTS))
        if np.isfinite(likelihood) and abs(likelihood - estimate.log_likelihood) > slack:
            yield "wrong", f"{kind}: log likelihood {estimate.log_likelihood}, not {likelihood}"
        elif np.isfinite(likelihood) and height(point) < height(rival) - slack:
            yield "wrong", f"{kind} {point} is {height(rival) - height(point):.3g} below {rival}"
    elif kind == "mle" and estimate.log_likelihood < height(rival) - 10 * slack:
        yield "wrong", f"mle: {statuses} at {estimate.log_likelihood}; {height(rival)} at {rival}"


def share_faults(label, hits, wanted):
    """Whether the draws, over chain and draw, hit as often as they should."""
    size = array_stats.ess(hits.astype(float), method="mean") if np.ptp(1 * hits) else hits.size
    if abs(hits.mean() - wanted) > _ERRORS * np.sqrt(wanted * (1 - wanted) / size) + GRID_ERROR:
        yield "wrong", f"P({label}) is {hits.mean():.3f}, not {wanted:.3f}"


def posterior_faults(oracle, fit):
    story, drawn = oracle.story, fit.idata["posterior"]
    if oracle.names[0] not in drawn:
        is_proper = all(
            prior.law or np.isfinite(prior.bounds[1]) for prior in story.priors.values()
        )
        yield "wrong" if is_proper else "declined", "no posterior"
        return
    if failed := [check.name for check in fit.checks if not check.passed]:
        yield "declined", f"failed {failed}"
        return
    for place, (name, prior) in enumerate(story.priors.items()):
        if (quantiles := oracle.quantiles(place, _SHARES)) is None:
            yield "unjudged", "the grids disagree"
            return
        left = prior.to_left(drawn[name].values)
        for share, limit in zip(_SHARES, to_bounds(quantiles, prior.bounds)[0], strict=True):
            yield from share_faults(f"{name} below {prior.to_name(limit):.3g}", left < limit, share)
    for state, share in zip(oracle.states, oracle.marginals[-1][2], strict=True):
        for name, value in state.items():
            yield from share_faults(f"{name} = {value}", drawn[name].values == value, min(share, 1))


def verdicts(seed):
    """Pairs of "wrong", "declined" (a check or a notice says so) or "unjudged", and the matter."""
    story = invent(seed)
    fit = gs.Story(story.text).fit(story.data, seed=seed, cores=1)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        oracle = Oracle(story).solve()
        points = [*point_faults(oracle, fit.mle), *point_faults(oracle, fit.map)]
        return [*points, *posterior_faults(oracle, fit)]


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            outcomes = verdicts(seed)
        except Exception as error:  # the run goes on, and reports it
            outcomes = [("crashed", repr(error))]
        counts.update({verdict for verdict, _ in outcomes} or {"right"})
        print(seed, invent(seed).text if outcomes else "", *outcomes[:3], sep=" | ", flush=True)
    print(dict(counts))
