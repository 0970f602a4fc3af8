"""Chains of NUTS (Hoffman and Gelman 2014), by nutpie on as many threads as help, or by PyMC."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from threading import Event
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError, Notice
from genstory.inference.posterior.whitening import Preconditioner
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.density.tolerance import loosened
from genstory.progress import Advance

if TYPE_CHECKING:
    from genstory.backend.native.machine import Machine

# nutpie's model, and a way to make it free to evaluate, so that a cancelled chain ends at once
type Target = tuple[Any, Callable[[], None]]

# nutpie stops at a slope of exactly zero, as on a plateau. This changes no other slope's digits.
_NUDGE = 1e-100
# A standard Normal's motion is a rotation, so only what departs from it limits the step, as in
# split HMC. Three of the longest steps make a half turn; one of π would only ever flip the sign.
_SPLIT_STEPS = {"exact_normal_trajectory": True, "max_step_size": 1.2}
# nutpie's names, and ArviZ's
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "maxdepth_reached": "reached_max_treedepth",
}


@dataclass(frozen=True)
class Tuning:
    warm_up: int
    acceptance: float = 0.8
    depth: int = 10
    is_near_normal: bool = False  # whether to solve a Normal's share of the motion exactly


@dataclass(frozen=True, eq=False)
class Chains:
    points: Array  # over chain, draw and coordinate
    statistics: Mapping[str, Array]  # over chain and draw
    methods: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True, eq=False)
class Job:
    objective: ExpressionObjective
    preconditioner: Preconditioner
    starts: Sequence[Array]  # white, one for each chain
    seeds: Sequence[int]
    draws: int
    tuning: Tuning
    fast: bool
    cores: int | None = None  # all that there are, by default


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_pymc(job: Job, advance: Advance, given: Mapping[str, Any], shown: bool = False) -> Chains:
    """`pm.sample` with only the `given` settings. It makes its own starts, and its own bar."""
    from genstory.backend.pymc.sampling import POINT, sample_default

    trace = sample_default(
        *job.preconditioner.applied(job.objective),
        draws=job.draws,
        chains=len(job.starts),
        cores=job.cores,
        random_seed=job.seeds[0],
        progressbar=shown,
        **given,
    )
    reported = trace["sample_stats"].data_vars
    # Under some of PyTensor's settings PyMC takes its own NUTS, which has ArviZ's names.
    statistics = {
        ours: np.array(reported[theirs if theirs in reported else ours])
        for theirs, ours in _STATISTICS.items()
    }
    points = job.preconditioner.points(np.asarray(trace["posterior"][POINT]))
    return Chains(points, _signed(statistics), ("sampled by pm.sample",))


def run_numpyro(job: Job, advance: Advance, shown: bool = False) -> Chains:
    """By PyMC's route to JAX, which reports no steps: the bar that may be `shown` is NumPyro's."""
    if not (find_spec("jax") and find_spec("numpyro")):
        raise GenstoryError(
            'sampler="numpyro" needs NumPyro, which is not installed.',
            fix="Run pip install numpyro.",
        )
    from genstory.backend.pymc.sampling import POINT, sample_numpyro

    tuning = job.tuning
    trace = sample_numpyro(
        *job.preconditioner.applied(job.objective),
        job.starts,
        tuning.depth,
        draws=job.draws,
        tune=tuning.warm_up,
        target_accept=tuning.acceptance,
        random_seed=job.seeds[0],
        progressbar=shown,
    )
    statistics = {name: np.array(x) for name, x in trace["sample_stats"].data_vars.items()}
    statistics["lp"] = -statistics["lp"]  # PyMC gives NumPyro's potential energy this name
    statistics["reached_max_treedepth"] = statistics["tree_depth"] >= tuning.depth
    points = job.preconditioner.points(np.asarray(trace["posterior"][POINT]))
    return Chains(points, statistics, ("sampled by NumPyro, through JAX",))


def run_nutpie(job: Job, advance: Advance) -> Chains:
    """The result does not depend on the number of threads: no chain shares anything."""
    if not job.fast:
        return _run(job, lambda start: _interpreted(job, start), 1, advance)
    try:
        return _run_native(job, advance)
    # Of a system that forbids a JIT, or of a nutpie whose private record has changed
    except (AttributeError, ImportError, OSError, TypeError) as error:
        message = (
            f"The gradient could not run as machine code ({error}), so nutpie called it through "
            "Python. The draws are as good, and slower to come."
        )
        chains = run_nutpie(replace(job, fast=False), advance)
        return replace(chains, notices=(Notice("no_machine_code", message),))


def _run_native(job: Job, advance: Advance) -> Chains:
    from genstory.backend.native.listing import Listing
    from genstory.backend.native.machine import Machine

    point, density = job.preconditioner.applied(job.objective)
    listing = Listing(point, loosened(point, density, job.starts), _NUDGE)
    failures: list[BaseException] = []
    # Threads that keep handing the GIL to one another are slower than one.
    threads = 1 if listing.needs_python and not listing.long else job.cores or cores()
    chains = _run(job, lambda start: _native(Machine(listing, failures), start), threads, advance)
    if failures:
        raise failures[0]
    tiles = ", going through the rows in blocks that fit the cache" if listing.long else ""
    return replace(chains, methods=(f"the gradient in machine code{tiles}",))


def _native(machine: "Machine", start: Array) -> Target:
    from nutpie.compile_pymc import CompiledPyMCModel

    from genstory.backend.native.loops import entries

    density, keep = (SimpleNamespace(address=address) for address in entries())
    # Despite its name this is nutpie's record for any pair of C functions. It keeps the machine.
    model = CompiledPyMCModel(
        dims={},
        compiled_logp_func=density,
        compiled_expand_func=keep,
        initial_point_func=lambda _: start,
        shared_data={},
        shared_var_keys={},
        user_data=machine.header,
        n_expanded=start.size,
        shape_info=(["white"], [slice(start.size)], [start.shape]),
        logp_func=machine,
        expand_func=None,
        _n_dim=start.size,
        _shapes={"white": start.shape},
        _coords=None,
    )
    return model, machine.halt


def _interpreted(job: Job, start: Array) -> Target:
    from nutpie.compiled_pyfunc import from_pyfunc

    halted = Event()

    def density(white: Array) -> tuple[float, Array]:
        if halted.is_set():
            return 0.0, np.ones(start.size)
        with np.errstate(all="ignore"):
            value, gradient = job.objective.value_and_gradient(job.preconditioner.points(white))
            slope = job.preconditioner.slope(gradient) + _NUDGE
        return (value, slope) if np.isfinite(slope).all() else (-np.inf, np.zeros(start.size))

    def keep(*_: Any) -> Callable[[Array], dict[str, Array]]:
        return lambda white: {"white": white.copy()}

    variables = ([np.dtype(float)], [start.shape], ["white"])
    model = from_pyfunc(
        start.size, lambda: density, keep, *variables, make_initial_point_fn=lambda _: start
    )
    return model, halted.set


def _run(job: Job, target_at: Callable[[Array], Target], threads: int, advance: Advance) -> Chains:
    import nutpie

    count = len(job.starts)
    points = np.empty((count, job.draws, job.preconditioner.centre.size))
    statistics: dict[int, dict[str, Array]] = {}
    waiting, running, done, shown = list(range(count)), dict[int, Any](), [0] * count, 0

    halts: dict[int, Callable[[], None]] = {}

    def launch(chain: int) -> Any:
        model, halts[chain] = target_at(job.starts[chain])
        return nutpie.sample(
            model,
            draws=job.draws,
            tune=max(job.tuning.warm_up, 1),  # nutpie cannot do with none
            target_accept=job.tuning.acceptance,
            maxdepth=job.tuning.depth,
            seed=job.seeds[chain],
            chains=1,
            cores=1,
            blocking=False,  # or nutpie would swallow Ctrl-C and hand back part of a trace
            progress_bar=False,
            progress_callback=lambda reports: done.__setitem__(chain, reports[0].finished_draws),
            return_raw_trace=True,
            **(_SPLIT_STEPS if job.tuning.is_near_normal else {}),
        )

    try:
        while waiting or running:
            while waiting and len(running) < threads:
                chain = waiting.pop(0)
                running[chain] = launch(chain)
            for chain, sampler in list(running.items()):
                try:
                    trace = sampler.wait(timeout=0.01)
                except TimeoutError:
                    continue
                del running[chain], halts[chain]
                white, statistics[chain] = _read(trace, job.draws)
                points[chain] = job.preconditioner.points(white)
                done[chain] = job.draws + job.tuning.warm_up
            if (steps := sum(done) - shown) > 0:
                advance(steps)
                shown += steps
    finally:
        for halt in halts.values():
            halt()
        for sampler in running.values():
            sampler.cancel()
    names = _STATISTICS.values()
    return Chains(points, {x: np.stack([statistics[c][x] for c in range(count)]) for x in names})


def _read(trace: Any, draws: int) -> tuple[Array, dict[str, Array]]:
    import pyarrow

    (values,), (statistics,) = trace.get_arrow_trace()
    white = pyarrow.array(values.column("white")).flatten().to_numpy()
    columns = {
        name: np.array(pyarrow.array(statistics.column(column)).to_numpy(False)[-draws:])
        for column, name in _STATISTICS.items()
    }
    return white.reshape(values.num_rows, -1)[-draws:], _signed(columns)


def _signed(columns: Mapping[str, Array]) -> dict[str, Array]:
    return {name: x.astype(int) if x.dtype.kind == "u" else x for name, x in columns.items()}
