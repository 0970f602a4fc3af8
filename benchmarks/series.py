"""GARCH(1,1), a hidden Markov model and Lotka–Volterra, beside hand-written PyMC and CmdStan.

    python benchmarks/series.py --cmdstan ~/conda/envs/stan

Each run is a fresh process with empty caches, so compilation counts. genstory makes the MLE, the
MAP, 4 × 1,000 draws and its checks; the peers make the draws alone. The data are simulated.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

CHAINS, CORES = 4, min(4, os.cpu_count() or 1)
PEERS = {"garch": "pymc", "hmm": "pymc", "lotka-volterra": "cmdstan"}
NAMES = {
    "garch": ("mu", "w", "a", "b"),
    "hmm": ("theta", "mu", "sigma"),
    "lotka-volterra": ("alpha", "beta", "gamma", "delta", "s1", "s2"),
}
STORIES = {
    "garch": """
        mu ~ Normal(0, 10); w ~ HalfNormal(2); a, b ~ Uniform(0, 1)
        v[1] = 1
        v[t] = w + a*(y[t-1] - mu)^2 + b*v[t-1]
        y[t] ~ Normal(mu, var=v[t])
    """,
    "hmm": """
        theta[k] ~ Dirichlet([1, 1]); mu ~ Normal([0, 3], 2); ordered(mu); sigma ~ HalfNormal(2)
        z[t] ~ Categorical(theta[z[t-1]])
        y[t] ~ Normal(mu[z[t]], sigma)
    """,
    "lotka-volterra": """
        alpha, gamma ~ Normal(1, 0.5) truncated(0, inf)
        beta, delta ~ Normal(0.05, 0.05) truncated(0, inf)
        s1, s2 ~ LogNormal(-1, 1)
        u(0), v(0) ~ LogNormal(log(10), 1)
        du/dt = (alpha - beta*v)*u
        dv/dt = (-gamma + delta*u)*v
        prey ~ LogNormal(log(u(time)), s1)
        predators ~ LogNormal(log(v(time)), s2)
    """,
}
# The solver and its tolerances are those of Carpenter's case study.
STAN = """
functions {
  vector rates(real t, vector z, real alpha, real beta, real gamma, real delta) {
    return [(alpha - beta * z[2]) * z[1], (-gamma + delta * z[1]) * z[2]]';
  }
}
data { int N; array[N] real time; array[N] real prey; array[N] real predators; }
parameters {
  real<lower=0> alpha, beta, gamma, delta, s1, s2;
  vector<lower=0>[2] start;
}
model {
  array[N - 1] vector[2] z
    = ode_rk45_tol(rates, start, 0, time[2:], 1e-5, 1e-3, 500, alpha, beta, gamma, delta);
  [alpha, gamma] ~ normal(1, 0.5);
  [beta, delta] ~ normal(0.05, 0.05);
  [s1, s2] ~ lognormal(-1, 1);
  start ~ lognormal(log(10), 1);
  prey[1] ~ lognormal(log(start[1]), s1);
  predators[1] ~ lognormal(log(start[2]), s2);
  prey[2:] ~ lognormal(log(z[:, 1]), s1);
  predators[2:] ~ lognormal(log(z[:, 2]), s2);
}
"""


def make_data(model, rows):
    rng = np.random.default_rng(0)
    if model == "lotka-volterra":
        from scipy.integrate import odeint

        def rates(z, _):
            return (0.55 - 0.028 * z[1]) * z[0], (-0.8 + 0.024 * z[0]) * z[1]

        times = np.arange(21.0)
        prey, predators = odeint(rates, [34, 6], times).T * rng.lognormal(0, 0.25, (2, 21))
        return {"time": times, "prey": prey, "predators": predators}
    y, variance, state = [], 1.0, 0
    for _ in range(rows):
        if model == "garch":
            y.append(rng.normal(0.5, variance**0.5))
            variance = 0.2 + 0.2 * (y[-1] - 0.5) ** 2 + 0.6 * variance
        else:
            y.append(rng.normal(3 * state))
            state = int(rng.random() < (0.1, 0.8)[state])
    return {"y": np.array(y)}


def joined(posterior, model):
    parts = [np.asarray(posterior[name]) for name in NAMES[model]]
    return np.concatenate([x.reshape(*x.shape[:2], -1) for x in parts], -1)


def genstory(model, data, folder):
    import genstory as gs

    fit = gs.Story(STORIES[model]).fit(data, seed=1)
    for check in (check for check in fit.checks if not check.passed):
        print(check, file=sys.stderr)
    return joined(fit.idata.posterior, model)


def pymc(model, data, folder):
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    y = data["y"]
    with pm.Model():
        if model == "garch":
            mu, w = pm.Normal("mu", 0, 10), pm.HalfNormal("w", 2)
            a, b = pm.Uniform("a", 0, 1), pm.Uniform("b", 0, 1)
            later = pytensor.scan(
                lambda shock, last, b: shock + b * last,
                sequences=[w + a * (y[:-1] - mu) ** 2],
                outputs_info=[np.float64(1)],
                non_sequences=[b],
                return_updates=False,
            )
            pm.Normal("y", mu, pt.sqrt(pt.concatenate([[1.0], later])), observed=y)
        else:
            theta = pm.Dirichlet("theta", np.ones((2, 2)))
            ordered = pm.distributions.transforms.ordered
            mu = pm.Normal("mu", [0, 3], 2, transform=ordered, initval=[0, 3])
            seen = pm.logp(pm.Normal.dist(mu, pm.HalfNormal("sigma", 2)), y[:, None])
            forward = pytensor.scan(
                lambda now, last, steps: now + pt.logsumexp(last[:, None] + steps, axis=0),
                sequences=[seen[1:]],
                outputs_info=[seen[0]],
                non_sequences=[pt.log(theta)],
                return_updates=False,
            )
            pm.Potential("y", pt.logsumexp(forward[-1]))
        options = {"chains": CHAINS, "cores": CORES, "random_seed": 1, "progressbar": False}
        trace = pm.sample(nuts_sampler="nutpie", compute_convergence_checks=False, **options)
    return joined(trace.posterior, model)


def cmdstan(model, data, folder):
    from peers_jobs import stan_program

    program = stan_program(folder / "model", STAN)
    given = {name: x.tolist() for name, x in data.items()} | {"N": len(data["time"])}
    (folder / "data.json").write_text(json.dumps(given))

    def chain(number):
        out = folder / f"output{number}.csv"
        files = ["data", f"file={folder}/data.json", "output", f"file={out}"]
        command = [program, "sample", f"id={number + 1}", "random", "seed=1", *files]
        subprocess.run(command, check=True, capture_output=True)
        header, *lines = (x for x in out.read_text().splitlines() if not x.startswith("#"))
        return np.loadtxt(lines, delimiter=",")[:, [*map(header.split(",").index, NAMES[model])]]

    with ThreadPoolExecutor(CORES) as pool:
        return np.stack(list(pool.map(chain, range(CHAINS))))


def measure(tool, model, options):
    """The draws, and the seconds on the clock and on the processors."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), **make_data(model, options.rows))
        environment = os.environ | {
            "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "STAN_PREFIX": str(options.cmdstan),
        }
        command = [sys.executable, __file__, "--job", tool, model, folder]
        before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        after = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return np.load(Path(folder, "draws.npy")), np.subtract(after, before)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--models", nargs="+", choices=PEERS, default=list(PEERS))
    add("--rows", type=int, default=1000, help="of the GARCH and hidden Markov series")
    add("--cmdstan", type=Path, default=sys.prefix, help="a conda environment that has cmdstan")
    add("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        tool, model, folder = options.job
        job = {"genstory": genstory, "pymc": pymc, "cmdstan": cmdstan}[tool]
        data = dict(np.load(Path(folder, "data.npz")))
        np.save(Path(folder, "draws.npy"), job(model, data, Path(folder)))
        return
    from arviz_stats.base import array_stats

    print(
        "| Model | Tool | Seconds | CPU seconds | Least bulk ESS | Against genstory | The same, "
        "by CPU | Largest gap, in sd |\n" + "|---" * 8 + "|"
    )
    for model in options.models:
        has_peer = PEERS[model] != "cmdstan" or (options.cmdstan / "bin/cmdstan").is_dir()
        own = None
        for tool in ("genstory", *[PEERS[model]] * has_peer):
            draws, seconds = measure(tool, model, options)
            ess = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min()
            row = [model, tool, *(f"{x:.1f}" for x in seconds), f"{ess:,.0f}"]
            if own is None:
                own, row = (draws, seconds / ess), [*row, "", "", ""]
            else:
                gaps = np.abs(draws.mean((0, 1)) - own[0].mean((0, 1))) / own[0].std((0, 1))
                row += [*(f"{x:.1f} ×" for x in seconds / ess / own[1]), f"{gaps.max():.2f}"]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
