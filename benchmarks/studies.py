"""MLE-and-MAP replications of a 100-row logistic story: gs.study beside a loop over pm.find_MAP.

    python benchmarks/studies.py [--replications 1000] [--looped 1000]

The loop builds its two PyMC models once and swaps their data. With `--looped` below the number
of replications, its time is scaled up from that many. Imports and PyMC's first compilation are
outside the timings. Both sides fit the same data sets, and their answers are compared.
"""

import argparse
import time

import numpy as np
import pymc as pm

import genstory as gs

STORY = "a, b ~ Normal(0, 2); x ~ Normal(0, 1); y ~ Bernoulli(sigmoid(a + b*x))"
TRUTH, ROWS = {"a": 0.3, "b": 1.0}, 100


def study(replications, **options):
    answers = ("mle", "map")
    return gs.study(
        STORY, TRUTH, ROWS, replications, answers=answers, seed=1, progress=False, **options
    )


def pymc_model(kind):
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(ROWS)), pm.Data("y", np.zeros(ROWS, dtype=int))
        a, b = (pm.Flat(name) if kind == "mle" else pm.Normal(name, 0, 2) for name in "ab")
        pm.Bernoulli("outcome", logit_p=a + b * x, observed=y)
    return model


def slope(model, rows):
    pm.set_data({"x": rows["x"].to_numpy(), "y": rows["y"].to_numpy()}, model=model)
    found = pm.find_MAP(model=model, progressbar=False, jitter=False, return_inferencedata=True)
    return found.posterior["b"].item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--looped", type=int, default=1000)
    options = parser.parse_args()
    total, frames = options.replications, []

    def keep(rows):
        frames.append(rows)
        return {"b": 0.0}

    study(total, statistics={"keep": keep})
    start = time.perf_counter()
    found = study(total).estimates.query("name == 'b'")
    ours = time.perf_counter() - start

    models, frames = {kind: pymc_model(kind) for kind in ("mle", "map")}, frames[: options.looped]
    for model in models.values():
        slope(model, frames[0])
    start = time.perf_counter()
    slopes = {kind: [slope(model, rows) for rows in frames] for kind, model in models.items()}
    theirs = (time.perf_counter() - start) * total / len(frames)

    gap = max(
        np.abs(found[found.estimator == kind].estimate[: len(own)] - own).max()
        for kind, own in slopes.items()
    )
    scaled = f" (scaled up from {len(frames):,})" if len(frames) < total else ""
    print(f"gs.study      {ours:9.2f} s for {total:,} replications")
    print(f"pm.find_MAP   {theirs:9.2f} s{scaled}")
    print(f"ratio         {theirs / ours:9.0f}")
    print(f"largest difference between their slopes: {gap:.1e}")


if __name__ == "__main__":
    main()
