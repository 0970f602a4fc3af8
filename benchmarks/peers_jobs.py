"""The timed jobs of peers.py: the same models, as a practised user of each tool writes them.

On diamonds, whose posterior is strongly correlated, the peers adapt a dense or low-rank metric.
The random intercepts are centred, which is the better form with a hundred rows in each group.
"""

import json
import os
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

CHAINS, CORES = 4, min(4, os.cpu_count() or 1)
NAMES = {
    "logistic": ("w", "b"),
    "linear": ("w", "b", "sigma"),
    "diamonds": ("w", "b", "sigma"),
    "intercepts": ("w", "b", "sigma", "tau", "a"),
}
STAGES = {}

_LINEAR = "y ~ Normal(b + w·x, sigma)"
STORIES = {
    "logistic": "b ~ Normal(0, 10); y ~ Bernoulli(sigmoid(b + w·x))",
    "linear": f"b ~ Normal(0, 10); sigma ~ HalfNormal(5); {_LINEAR}",
    "diamonds": f"b ~ StudentT(3, 8, 10); sigma ~ HalfStudentT(3, 10); {_LINEAR}",
    "intercepts": "b ~ Normal(0, 10); sigma ~ HalfNormal(5); tau ~ HalfNormal(5); "
    "a[g] ~ Normal(b, tau); y ~ Normal(a[g] + w·x, sigma)",
}

_STAN = """
data {{ int N; int K; int G; int priors; matrix[N, K] x; {data} }}
parameters {{ vector[K] w; real b; {parameters} }}
model {{ if (priors) {{ w ~ std_normal(); {priors} }} {likelihood} }}
"""
_STAN_LINEAR = {
    "data": "vector[N] y;",
    "parameters": "real<lower=0> sigma;",
    "priors": "b ~ normal(0, 10); sigma ~ normal(0, 5);",
    "likelihood": "y ~ normal_id_glm(x, b, w, sigma);",
}
STAN = {
    "linear": _STAN_LINEAR,
    "diamonds": _STAN_LINEAR | {"priors": "b ~ student_t(3, 8, 10); sigma ~ student_t(3, 0, 10);"},
    "logistic": {
        "data": "array[N] int y;",
        "parameters": "",
        "priors": "b ~ normal(0, 10);",
        "likelihood": "y ~ bernoulli_logit_glm(x, b, w);",
    },
    "intercepts": {
        "data": "vector[N] y; array[N] int g;",
        "parameters": "real<lower=0> sigma; real<lower=0> tau; vector[G] a;",
        "priors": "b ~ normal(0, 10); sigma ~ normal(0, 5); tau ~ normal(0, 5);",
        "likelihood": "a ~ normal(b, tau); y ~ normal_id_glm(x, a[g], w, sigma);",
    },
}


@contextmanager
def stage(name):
    start = time.perf_counter()
    yield
    STAGES[name] = STAGES.get(name, 0.0) + time.perf_counter() - start


def joined(values, model, lead=()):
    return np.concatenate(
        [np.reshape(np.asarray(values[x]), (*lead, -1)) for x in NAMES[model]], -1
    )


def genstory(model, data, cache, draws):
    with stage("import"):  # what a fit imports as it goes, so that the stages compare
        import nutpie  # noqa: F401
        import pymc  # noqa: F401

        import genstory as gs
    with stage("fit"):
        fit = gs.Story(f"w ~ Normal(0, 1); {STORIES[model]}").fit(data, draws=draws, seed=1)
    found = joined(fit.idata.posterior, model, (CHAINS, draws))
    return {"draws": found, "mle": joined(fit.mle, model), "map": joined(fit.map, model)}


def _pymc_model(pm, model, data, priors):
    x, y = data["x"], data["y"]
    with pm.Model() as made:
        w = pm.Normal("w", 0, 1, shape=x.shape[1]) if priors else pm.Flat("w", shape=x.shape[1])
        if not priors:
            b = pm.Flat("b")
        elif model == "diamonds":
            b = pm.StudentT("b", nu=3, mu=8, sigma=10)
        else:
            b = pm.Normal("b", 0, 10)
        if model == "logistic":
            pm.Bernoulli("y", logit_p=b + x @ w, observed=y)
            return made
        if not priors:
            sigma = pm.HalfFlat("sigma")
        elif model == "diamonds":
            sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
        else:
            sigma = pm.HalfNormal("sigma", 5)
        if model == "intercepts":
            b = pm.Normal("a", b, pm.HalfNormal("tau", 5), shape=int(data["g"].max()) + 1)[
                data["g"]
            ]
        pm.Normal("y", b + x @ w, sigma, observed=y)
    return made


def pymc(model, data, cache, draws):
    with stage("import"):
        import nutpie
        import pymc as pm
    answers = {}
    for kind in () if model == "intercepts" else ("mle", "map"):
        with stage("modes"):
            made = _pymc_model(pm, model, data, kind == "map")
            quiet = {"jitter": False, "return_inferencedata": False, "progressbar": False}
            answers[kind] = joined(pm.find_MAP(model=made, **quiet), model)
    with stage("compile"):
        compiled = nutpie.compile_pymc_model(_pymc_model(pm, model, data, True))
    with stage("draws"):
        options = {"adaptation": "low_rank"} if model == "diamonds" else {}
        options |= {"tune": draws} if draws < 100 else {}
        trace = nutpie.sample(
            compiled, draws=draws, chains=CHAINS, cores=CORES, seed=1, progress_bar=False, **options
        )
    return answers | {"draws": joined(trace.posterior, model, (CHAINS, draws))}


def numpyro(model, data, cache, draws):
    # With XLA's YNNPACK fusions a long run is slower, and grows past 15 GB.
    os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type="
    with stage("import"):
        import jax
        import numpyro as npr
        from numpyro import distributions as law
        from numpyro.infer import MCMC, NUTS

        npr.set_host_device_count(CHAINS)
        npr.enable_x64()  # the others work in double precision
    groups = int(data["g"].max()) + 1 if "g" in data else 0

    def story(x, y, g=None):
        w = npr.sample("w", law.Normal(0, 1).expand([x.shape[1]]))
        b = npr.sample("b", law.StudentT(3, 8, 10) if model == "diamonds" else law.Normal(0, 10))
        if model == "logistic":
            return npr.sample("y", law.Bernoulli(logits=b + x @ w), obs=y)
        heavy = law.FoldedDistribution(law.StudentT(3, 0, 10))
        sigma = npr.sample("sigma", heavy if model == "diamonds" else law.HalfNormal(5))
        if model == "intercepts":
            tau = npr.sample("tau", law.HalfNormal(5))
            b = npr.sample("a", law.Normal(b, tau).expand([groups]))[g]
        return npr.sample("y", law.Normal(b + x @ w, sigma), obs=y)

    with stage("draws"):
        kernel = NUTS(story, dense_mass=model == "diamonds")
        chains = MCMC(
            kernel, num_warmup=draws, num_samples=draws, num_chains=CHAINS, progress_bar=False
        )
        chains.run(jax.random.PRNGKey(1), **data)
        return {"draws": joined(chains.get_samples(group_by_chain=True), model, (CHAINS, draws))}


def stan_program(program, source):
    prefix = Path(os.environ["STAN_PREFIX"])
    if not program.exists():
        program.with_suffix(".stan").write_text(source)
        # What activating the environment sets.
        compiler = next((prefix / "bin").glob("*-c++"), "c++")
        environment = os.environ | {
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "CXX": str(compiler),
            "CONDA_PREFIX": str(prefix),
        }
        make = ["make", program]
        subprocess.run(make, cwd=prefix / "bin/cmdstan", env=environment, check=True)
    return program


def cmdstan(model, data, cache, draws):
    with stage("compile"):
        program = stan_program(cache / model, _STAN.format(**STAN[model]))
    with stage("data"):
        given = {name: (x + 1 if name == "g" else x).tolist() for name, x in data.items()}
        given |= {"N": len(data["y"]), "K": data["x"].shape[1], "G": max(given.get("g", [0]))}
        text = json.dumps(given)[1:]
        for priors in (0, 1):
            (cache / f"data{priors}.json").write_text(f'{{"priors": {priors}, {text}')

    def run(number, priors, *method):
        out = cache / f"output{number}.csv"
        files = ["data", f"file={cache}/data{priors}.json", "output", f"file={out}", "sig_figs=12"]
        subprocess.run([program, *method, f"id={number}", "random", "seed=1", *files], check=True)
        header, *lines = (x for x in out.read_text().splitlines() if not x.startswith("#"))
        kept = [not name.endswith("__") for name in header.split(",")]
        return np.loadtxt(lines, delimiter=",", ndmin=2)[:, kept]

    answers = {}
    for priors, kind in enumerate(() if model == "intercepts" else ("mle", "map")):
        with stage("modes"):
            answers[kind] = run(1, priors, "optimize")[0]
    method = ["sample", f"num_samples={draws}", f"num_warmup={draws}"]
    method += ["algorithm=hmc", "metric=dense_e"] if model == "diamonds" else []
    with stage("draws"), ThreadPoolExecutor(CORES) as pool:
        chains = pool.map(lambda number: run(number + 1, 1, *method), range(CHAINS))
        return answers | {"draws": np.stack(list(chains))}


def peak_megabytes():
    """Of this process or the largest it started. Its own rusage would count its parent's too."""
    own = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 2**10


JOBS = {job.__name__: job for job in (genstory, pymc, numpyro, cmdstan)}

if __name__ == "__main__":
    peer, model, data, out, cache, draws = sys.argv[1:]
    answers = JOBS[peer](model, dict(np.load(data)), Path(cache), int(draws))
    np.savez(out, stages=json.dumps(STAGES), megabytes=peak_megabytes(), **answers)
