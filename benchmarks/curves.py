"""A Gaussian process regression, beside the same model in `pm.gp.Marginal`, sampled by nutpie.

    python benchmarks/curves.py --rows 100 200

Each run is a fresh process with empty caches, so compilation counts. genstory makes the MLE, the
MAP, 4 × 1,000 draws of the kernel's parameters and of the curve, and its checks; PyMC draws the
parameters alone. The data are simulated.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

NAMES = ("alpha", "rho", "sigma")
STORY = """
    alpha ~ HalfNormal(2); rho ~ InverseGamma(5, 5); sigma ~ HalfNormal(1)
    f ~ GP(0, alpha^2*RBF(rho))
    y ~ Normal(f(x), sigma)
"""


def make_data(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    return {"x": x, "y": np.sin(x) + 0.5 * np.cos(2.3 * x) + rng.normal(0, 0.4, rows)}


def genstory(data):
    import genstory as gs

    fit = gs.Story(STORY).fit(data, seed=1)
    for check in (check for check in fit.checks if not check.passed):
        print(check, file=sys.stderr)
    return fit.idata.posterior


def pymc(data):
    import pymc as pm

    with pm.Model():
        kernel = pm.HalfNormal("alpha", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.InverseGamma("rho", 5, 5))
        process = pm.gp.Marginal(cov_func=kernel)
        process.marginal_likelihood("y", data["x"][:, None], data["y"], pm.HalfNormal("sigma", 1))
        options = {"chains": 4, "cores": min(4, os.cpu_count() or 1), "progressbar": False}
        return pm.sample(
            nuts_sampler="nutpie", random_seed=1, compute_convergence_checks=False, **options
        ).posterior


def measure(tool, rows):
    """The draws, and the seconds on the clock and on the processors."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "OPENBLAS_NUM_THREADS": "1",  # the chains have the cores
        }
        command = [sys.executable, __file__, "--rows", str(rows), "--job", tool, folder]
        before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        after = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return np.load(Path(folder, "draws.npy")), np.subtract(after, before)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 200])
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        tool, folder = options.job
        posterior = {"genstory": genstory, "pymc": pymc}[tool](make_data(options.rows[0]))
        np.save(Path(folder, "draws.npy"), np.stack([posterior[name] for name in NAMES], -1))
        return
    from arviz_stats.base import array_stats

    print(
        "| Rows | Tool | Seconds | CPU seconds | Least bulk ESS | Against genstory | The same, "
        "by CPU | Largest gap, in sd |\n" + "|---" * 8 + "|"
    )
    for rows in options.rows:
        first = None
        for tool in ("genstory", "pymc"):
            draws, seconds = measure(tool, rows)
            ess = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min()
            row = [str(rows), tool, *(f"{x:.1f}" for x in seconds), f"{ess:,.0f}"]
            if first is None:
                first, row = (draws, seconds / ess), [*row, "", "", ""]
            else:
                gaps = np.abs(draws.mean((0, 1)) - first[0].mean((0, 1))) / first[0].std((0, 1))
                row += [*(f"{x:.1f} ×" for x in seconds / ess / first[1]), f"{gaps.max():.2f}"]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
