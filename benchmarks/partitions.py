"""Logistic regression on a Parquet folder, on a local Dask cluster, beside IRLS written by hand.

python benchmarks/partitions.py [--rows 50000000] [--workers 1 2] [--partition 250000]

The baseline is Newton's method with NumPy on the same cluster. It reads every partition at every
step, stops when the step is below 1e-8, and checks nothing.
"""

import argparse
import resource
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit

import genstory as gs

COLUMNS = [f"x{k}" for k in range(1, 6)]
STORY = f"y ~ Bernoulli(sigmoid(a + {' + '.join(f'b_{x}*{x}' for x in COLUMNS)}))"
CONVERGED = 1e-8


def write(folder: Path, rows: int, size: int) -> None:
    for start in range(0, rows, size):
        random = np.random.default_rng(start)
        x = random.normal(size=(min(size, rows - start), len(COLUMNS)))
        y = random.binomial(1, expit(x @ np.linspace(-1, 1, len(COLUMNS)) - 0.5))
        pd.DataFrame(x, columns=COLUMNS).assign(y=y).to_parquet(folder / f"{start:012}.parquet")


def score_and_information(path: Path, weights: np.ndarray) -> np.ndarray:
    rows = pd.read_parquet(path)
    x = np.column_stack([np.ones(len(rows)), rows[COLUMNS]])
    p = expit(x @ weights)
    return np.vstack([(rows["y"].to_numpy() - p) @ x, (x.T * (p * (1 - p))) @ x])


def by_hand(client: Client, folder: Path) -> np.ndarray:
    weights, paths = np.zeros(1 + len(COLUMNS)), sorted(folder.iterdir())
    while True:
        sums = sum(client.gather(client.map(score_and_information, paths, weights=weights)))
        step = np.linalg.solve(sums[1:], sums[0])
        weights = weights + step
        if np.abs(step).max() < CONVERGED:
            return weights


def imported() -> None:
    import_module("genstory.workflow.partitioned.source")
    gs.Story("y ~ Bernoulli(sigmoid(b*x))").mle({"y": [0, 1, 1], "x": [1, 2, -1]}).summary()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def figures(folder: Path, workers: int) -> dict[str, float]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        imported()
        client.run(imported)
        start = time.perf_counter()
        table = gs.Story(STORY).mle(folder).summary()
        middle, peak = time.perf_counter(), max(client.run(peak_megabytes).values())
        theirs = by_hand(client, folder)
        end = time.perf_counter()
    ours = table.loc[["a", *(f"b_{x}" for x in COLUMNS)]]
    return {
        "seconds": middle - start,
        "worker's peak MB": peak,
        "by hand, seconds": end - middle,
        "largest gap, in se": float(np.max(np.abs(ours["estimate"] - theirs) / ours["se"])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--partition", type=int, default=250_000, help="rows in each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), options.rows, options.partition)
        for count in options.workers:
            shown = (f"{key} {value:.3g}" for key, value in figures(Path(name), count).items())
            print(f"workers {count}", *shown, sep="; ", flush=True)


if __name__ == "__main__":
    main()
