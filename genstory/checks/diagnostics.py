"""Whether the sampler can be trusted, in plain words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.checks.words import element_name
from genstory.errors import counted
from genstory.inference.posterior.samplers import MOST_PARETO_K
from genstory.results import FOR_PYMC, Check

if TYPE_CHECKING:
    import xarray as xr

MOST_R_HAT = 1.01
MOST_MODE_ERROR = 0.025  # in the share of a mode: that of 400 independent draws
LEAST_ESS = 400
LEAST_DRAWS = 4  # in a chain, for either to be estimated
WORST_ELEMENTS = 25  # of a long vector, by each quick measure, that ArviZ then judges
_TINY = 1e-300  # stands for a variance of 0, so that a constant has no drift


def posterior_of(idata: "xr.DataTree") -> dict[str, Any]:
    """Each name's draws, with chain and draw as the first axes."""
    variables = idata["posterior"].data_vars.items() if "posterior" in idata.children else ()
    named = ((str(name), draws) for name, draws in variables if FOR_PYMC not in draws.attrs)
    return {name: draws.transpose("chain", "draw", ...) for name, draws in named}


def spread_out(positions: Array, most: int) -> Array:
    count = min(len(positions), most)
    return positions.take(np.linspace(0, len(positions) - 1, count).round().astype(np.intp))


def _statistic(name: str, sample: Array, **options: Any) -> Array:
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return np.asarray(getattr(array_stats, name)(sample, chain_axis=0, draw_axis=1, **options))


def effective_size(series: Array) -> Array:
    """For the average over chains and draws of each element; never more than their number."""
    count = series.shape[0] * series.shape[1]
    if series.shape[1] < LEAST_DRAWS:
        return np.full(series.shape[2], float(series.shape[0]))
    return np.asarray(np.fmin(_statistic("ess", series, method="mean"), count))


def diagnostics(idata: "xr.DataTree") -> Iterator[Check]:
    drawn = posterior_of(idata)
    if drawn:
        yield from _mixing(drawn)
    if not drawn or "sample_stats" not in idata.children:
        return
    stats = idata["sample_stats"]
    diverging = np.asarray(stats.dataset.get("diverging", False))
    if "step_size" in stats.data_vars or diverging.any():  # only NUTS can diverge
        yield _divergences(diverging)
    if "mode_error" in stats.attrs:
        yield _modes(float(np.max(stats.attrs["mode_error"])))
    if "pareto_k" in stats.attrs:
        yield _pareto_k(
            float(np.max(stats.attrs["pareto_k"])), stats.attrs.get("sampler", "laplace")
        )


def _mixing(drawn: dict[str, Any]) -> Iterator[Check]:
    r_hats: dict[str, tuple[float, str]] = {}
    sizes: dict[str, tuple[float, str, str]] = {}
    for name, draws in drawn.items():
        chains, length = draws.shape[:2]
        if length < LEAST_DRAWS:
            message = f"Chains of {counted(length, 'draw')} are too short to judge. Raise draws=."
            yield Check("ess", False, message, tuple(drawn))
            return
        sample = draws.values.reshape(chains, length, -1)
        if sample.dtype.kind not in "fiub":
            sample = np.unique(sample.astype(str), return_inverse=True)[1].reshape(sample.shape)
        moving = np.any(sample != sample[:1, :1], axis=(0, 1)) & ~np.isnan(sample).any(axis=(0, 1))
        positions = _doubtful(sample, np.flatnonzero(moving))
        if not len(positions):
            continue
        sample = sample[..., positions].astype(float)
        r_hat, (size, in_tail) = _r_hat(sample), _least_size(sample)
        most, least = r_hat.argmax(), size.argmin()
        r_hats[name] = float(r_hat[most]), element_name(name, draws, int(positions[most]))
        element = element_name(name, draws, int(positions[least]))
        sizes[name] = float(size[least]), element, "tail ESS" if in_tail[least] else "ESS"
    if r_hats:
        yield _agreement(r_hats)
        yield _precision(sizes)


def _doubtful(sample: Array, positions: Array) -> Array:
    """All of a short vector; of a long one, those that drift most in level or in spread."""
    length = sample.shape[1]
    if len(positions) <= 4 * WORST_ELEMENTS:
        return positions
    scores = []
    for part in np.array_split(positions, 1 + len(positions) // 256):
        centred = sample[..., part].astype(float)
        centred -= centred.mean(axis=(0, 1))
        scores.append(
            [_drift(x, k) for x in (centred, np.abs(centred)) for k in (2, min(25, length))]
        )
    return np.unique(positions[np.argsort(np.hstack(scores), axis=1)[:, -WORST_ELEMENTS:]])


def _drift(sample: Array, batches: int) -> Array:
    """The variance of the batch means, as a share of that of the draws."""
    chains, size = len(sample), sample.shape[1] // batches
    means = sample[:, : size * batches].reshape(chains * batches, size, -1).mean(axis=1)
    return np.asarray(means.var(axis=0) / np.maximum(sample.var(axis=(0, 1)), _TINY))


def _r_hat(sample: Array) -> Array:
    if len(sample) == 1:  # its halves stand for two chains
        half = sample.shape[1] // 2
        sample = sample[0, : 2 * half].reshape(2, half, -1)
    return np.nan_to_num(_statistic("rhat", sample), nan=1.0, posinf=np.inf)


def _least_size(sample: Array) -> tuple[Array, Array]:
    """The lesser ESS, and whether it is the tails'. A fit's table shows the bulk's."""
    bulk = _statistic("ess", sample, method="bulk")
    tail = _statistic("ess", sample, method="tail", prob=(0.05, 0.95))
    return np.asarray(np.fmin(bulk, tail)), tail < bulk


def _agreement(r_hats: dict[str, tuple[float, str]]) -> Check:
    worst, element = max(r_hats.values())
    failed = tuple(name for name, (value, _) in r_hats.items() if value > MOST_R_HAT)
    if not failed:
        return Check("r_hat", True, f"The chains agree (r_hat at most {worst:.3f}).", tuple(r_hats))
    advice = (
        "They may have found different modes: do not trust the draws."
        if worst > 1.1
        else "Raise draws=."
    )
    message = f"The chains disagree about {element} (r_hat {worst:.3f}, above {MOST_R_HAT})."
    return Check("r_hat", False, f"{message} {advice}", failed)


def _precision(sizes: dict[str, tuple[float, str, str]]) -> Check:
    least, element, kind = min(sizes.values())
    failed = tuple(name for name, (value, *_) in sizes.items() if value < LEAST_ESS)
    if not failed:
        message = f"The draws are worth at least {int(least):,} independent ones ({kind})."
        return Check("ess", True, message, tuple(sizes))
    message = (
        f"The draws of {element} are worth only {int(least):,} independent ones ({kind}), and "
        f"intervals need {LEAST_ESS}. Raise draws=."
    )
    return Check("ess", False, message, failed)


def _divergences(diverging: Array) -> Check:
    count = int(np.sum(diverging))
    if not count:
        return Check("divergences", True, "The sampler had no divergences.")
    message = (
        f"{count:,} of {diverging.size:,} draws diverged: the sampler could not enter part of "
        "the posterior, so the draws may be biased. Firmer priors, above all on scales, often "
        "help, and so does a higher target_accept=."
    )
    return Check("divergences", False, message)


def _modes(error: float) -> Check:
    if error <= MOST_MODE_ERROR:
        return Check("modes", True, "The draws hold each mode that was found in its share.")
    fault = "the draws miss some" if error >= 1 else f"their shares are rough (± {error:.0%})"
    fix = "Pick one with a constraint or a prior" + ("" if error >= 1 else ", or raise draws=")
    message = f"The posterior has several modes, and {fault}. {fix}."
    return Check("modes", False, message)


def _pareto_k(k: float, sampler: str) -> Check:
    name = "ADVI" if sampler == "advi" else "Laplace"
    if k <= MOST_PARETO_K:
        message = f"The {name} approximation is close to the posterior (Pareto k {k:.2f})."
        return Check("pareto_k", True, message)
    message = (
        f"The {name} approximation is far from the posterior (Pareto k {k:.2f}, above "
        f'{MOST_PARETO_K}). Leave out sampler="{sampler}".'
    )
    return Check("pareto_k", False, message)
