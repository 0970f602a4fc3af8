"""How the marginal MLE of a mixed model grows with its rows, beside statsmodels' MixedLM.

python benchmarks/groups.py [--rows 12500 25000 50000 100000] [--no-peer]
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd

import genstory as gs

ROWS_A_GROUP = 50
# Each story, and MixedLM's formula for its random effects if it can fit them.
MODELS = {
    "intercepts": ("a[g] ~ Normal(mu, tau)\ny ~ Normal(a[g] + b*x, sigma)", "1"),
    "slopes": ("[a[g], b[g]] ~ MvNormal(m, S)\ny ~ Normal(a[g] + b[g]*x, sigma)", "1 + x"),
    "logistic": ("a[g] ~ Normal(mu, tau)\nhit ~ Bernoulli(sigmoid(a[g] + b*x))", None),
}


def simulated(rows: int) -> pd.DataFrame:
    random, groups = np.random.default_rng(0), rows // ROWS_A_GROUP
    g, x = random.integers(groups, size=rows), random.normal(size=rows)
    line = random.normal(size=groups)[g] + random.normal(1, 0.5, groups)[g] * x
    y, hit = line + random.normal(size=rows), line + random.logistic(size=rows) > 0
    return pd.DataFrame({"g": g, "x": x, "y": y, "hit": hit})


def own_figures(text: str, data: pd.DataFrame) -> dict[str, float]:
    start = time.perf_counter()
    estimate = gs.Story(text).mle(data)
    seconds = time.perf_counter() - start
    tracemalloc.start()  # in a run of its own, since tracing is slow
    gs.Story(text).mle(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "peak MB": peak / 1e6, "log likelihood": estimate.log_likelihood}


def peer_figures(effects: str, data: pd.DataFrame) -> dict[str, float]:
    from statsmodels.formula.api import mixedlm

    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        fitted = mixedlm("y ~ x", data, groups="g", re_formula=effects).fit(reml=False)
    return {"MixedLM seconds": time.perf_counter() - start, "MixedLM log likelihood": fitted.llf}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[12_500, 25_000, 50_000, 100_000])
    parser.add_argument("--no-peer", action="store_true", help="leave MixedLM out")
    options, table = parser.parse_args(), []
    gs.Story(MODELS["intercepts"][0]).mle(simulated(500))  # imports are not timed
    for name, (text, effects) in MODELS.items():
        for rows in options.rows:
            data = simulated(rows)
            peer = peer_figures(effects, data) if effects and not options.no_peer else {}
            size = {"model": name, "rows": rows, "groups": rows // ROWS_A_GROUP}
            table.append(size | own_figures(text, data) | peer)
    print(pd.DataFrame(table).to_string(index=False, float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
