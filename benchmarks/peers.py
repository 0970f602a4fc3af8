"""genstory beside PyMC with nutpie, NumPyro and CmdStan, each as a whole process.

    python benchmarks/peers.py --diamonds diamonds.csv --cmdstan ~/conda/envs/stan

Every job makes the MLE, the MAP and 4 × 1,000 draws, except that NumPyro makes the draws alone,
as all the peers do for random intercepts, whose marginal MLE they do not offer. Linux only.
"""

import argparse
import compileall
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np

PEERS = ("genstory", "pymc", "cmdstan", "numpyro")
# name: the model, the rows, and whether compilers' caches are warm
WORKLOADS = {
    "logistic-1k": ("logistic", 1_000, True),
    "logistic-1k-first": ("logistic", 1_000, False),
    "linear-100k": ("linear", 100_000, True),
    "logistic-100k": ("logistic", 100_000, True),
    "linear-1m": ("linear", 1_000_000, True),
    "intercepts-100k": ("intercepts", 100_000, True),
    "diamonds": ("diamonds", 5_000, True),
}
PREDICTORS, ROWS_A_GROUP = 10, 100


@dataclass
class Run:
    note: str = ""  # why there is no result
    seconds: float = 0.0
    megabytes: float = 0.0
    stages: dict = field(default_factory=dict)
    answers: dict = field(default_factory=dict)  # draws over (chain, draw, parameter), mle, map


def make_data(model, rows, diamonds):
    if model == "diamonds":
        table = np.genfromtxt(diamonds, delimiter=",", names=True)
        x = np.column_stack([table[name] for name in table.dtype.names if name != "Y"])
        return {"x": x - x.mean(axis=0), "y": table["Y"]}
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, PREDICTORS))
    mean = 0.3 + x @ rng.normal(0, 0.5, PREDICTORS)
    if model == "logistic":
        return {"x": x, "y": (rng.logistic(size=rows) < mean).astype(int)}
    if model == "linear":
        return {"x": x, "y": rng.normal(mean, 1.0)}
    count = max(rows // ROWS_A_GROUP, 2)
    g = rng.permutation(np.arange(rows) % count)
    return {"x": x, "g": g, "y": rng.normal(mean + rng.normal(0, 0.7, count)[g], 1.0)}


def run_job(peer, model, data, cache, draws, options):
    """One fresh process. Its peak memory is that of the largest process it starts, or its own."""
    limit = float(options.limit.get(peer, options.limit.get("", 600)))
    with tempfile.TemporaryDirectory() as folder:
        out, log = Path(folder, "answers.npz"), Path(folder, "log")
        job = Path(__file__).with_name("peers_jobs.py")
        command = [sys.executable, job, peer, model, data, out, cache, str(draws)]
        environment = os.environ | {
            "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pytensor'}",
            "NUMBA_CACHE_DIR": str(cache / "numba"),
        }
        if peer == "cmdstan":
            environment["STAN_PREFIX"] = str(options.cmdstan)
        with log.open("w") as sink:
            start = time.perf_counter()
            process = subprocess.Popen(
                command, env=environment, stdout=sink, stderr=sink, start_new_session=True
            )
            try:
                while process.poll() is None:
                    if time.perf_counter() - start > limit:
                        return Run(f"over {limit:g} s", limit)
                    time.sleep(0.02)
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
        seconds = time.perf_counter() - start
        if process.returncode:
            print(log.read_text()[-2000:], file=sys.stderr)
            killed = process.returncode == -signal.SIGKILL
            return Run("killed, as for lack of memory" if killed else "failed")
        answers = dict(np.load(out))
        megabytes = float(answers.pop("megabytes"))
        return Run("", seconds, megabytes, json.loads(str(answers.pop("stages"))), answers)


def absence(peer, options):
    if peer == "cmdstan":
        return "" if (options.cmdstan / "bin/cmdstan").is_dir() else "skipped: not installed"
    return "" if find_spec(peer) else "skipped: not installed"


def measure(workload, peer, data, options):
    model, _, warm = WORKLOADS[workload]
    if note := absence(peer, options):
        return Run(note)
    if not warm:
        with tempfile.TemporaryDirectory() as empty:
            return run_job(peer, model, data, Path(empty), options.draws, options)
    mark = options.cache / f"{peer}-{data.stem}.warm"
    keeps_a_cache = peer in ("pymc", "cmdstan")
    if keeps_a_cache and not mark.exists():
        first = run_job(peer, model, data, options.cache, 5, options)
        if first.note:
            return first
        mark.touch()
    if options.warm_only:
        return Run("warmed")
    return run_job(peer, model, data, options.cache, options.draws, options)


def bulk_ess(run):
    from arviz_stats.base import array_stats

    return array_stats.ess(run.answers["draws"], chain_axis=0, draw_axis=1, method="bulk")


def agreement(run, own):
    """The largest gaps from genstory's answers, in posterior standard deviations."""
    spread = own.answers["draws"].std(axis=(0, 1))
    means = [x.answers["draws"].mean(axis=(0, 1)) for x in (run, own)]
    gaps = {"means": np.abs(means[0] - means[1]) / spread}
    for kind in ("mle", "map"):
        if kind in run.answers:
            gaps[kind.upper()] = np.abs(run.answers[kind] - own.answers[kind]) / spread
    return ", ".join(f"{kind} {gap.max():.2f}" for kind, gap in gaps.items())


def table_row(workload, peer, run, own):
    if run.note:
        return [workload, peer, run.note, *[""] * 6]
    ess = bulk_ess(run).min()
    compared = own is not None and own is not run and not own.note
    ratio = f"{run.seconds / ess / (own.seconds / bulk_ess(own).min()):.1f} ×" if compared else ""
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in run.stages.items())
    figures = [
        f"{run.seconds:.1f}",
        stages,
        f"{ess:,.0f}",
        f"{1000 * run.seconds / ess:.2f}",
        ratio,
    ]
    return [
        workload,
        peer,
        *figures,
        f"{run.megabytes:,.0f}",
        agreement(run, own) if compared else "",
    ]


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--peers", nargs="+", choices=PEERS, default=PEERS)
    add("--limit", nargs="+", default=[], help="seconds a run (600), or for one peer: numpyro=90")
    add("--diamonds", type=Path, help="posteriordb's diamonds as CSV: Y, and the predictors")
    add("--cmdstan", type=Path, default=sys.prefix, help="a conda environment that has cmdstan")
    add("--cache", type=Path, help="a folder in which to keep the peers' compiled models")
    add("--warm-only", action="store_true", help="fill the cache, and time nothing")
    add("--draws", type=int, default=1000, help="in each chain")
    add("--shrink", type=int, default=1, help="divide the rows by this, for a quick trial")
    options = parser.parse_args()
    options.limit = dict(text.rpartition("=")[::2] for text in options.limit)
    return options


def main():
    options = parse_options()
    # The peers were installed with their bytecode. A checkout may have none, and cannot always
    # write it, so that each of its runs would compile the source anew.
    compileall.compile_dir(Path(find_spec("genstory").origin).parent, quiet=1)
    print(
        "| Workload | Tool | Seconds | By stage | Least bulk ESS | ms per effective draw "
        "| Against genstory | Peak MB | Largest gap, in sd |\n" + "|---" * 9 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        options.cache = (options.cache or Path(folder)).resolve()
        options.cache.mkdir(parents=True, exist_ok=True)
        for workload in options.workloads:
            model, rows, warm = WORKLOADS[workload]
            if options.warm_only and not warm:
                continue
            if model == "diamonds" and not options.diamonds:
                print(f"| {workload} | | skipped: give --diamonds |" + " |" * 6)
                continue
            data = Path(folder, f"{model}-{rows // options.shrink}.npz")
            np.savez(data, **make_data(model, rows // options.shrink, options.diamonds))
            # The million rows are there to hold genstory against itself.
            peers = [x for x in PEERS if x in options.peers and (rows < 10**6 or x == "genstory")]
            runs = {}
            for peer in peers:
                runs[peer] = measure(workload, peer, data, options)
                row = table_row(workload, peer, runs[peer], runs.get("genstory"))
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
