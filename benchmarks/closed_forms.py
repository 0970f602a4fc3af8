"""Time and memory of `story.exact`, beside conjugate-models given the same rows.

    python benchmarks/closed_forms.py [--rows 10000000] [--repeats 3]

Each figure is the median of fresh processes. Memory is the peak that the call adds, as a multiple
of the data's size. The peer's time includes the sums that its user must write.
"""

import argparse
import json
import subprocess
import sys
import time
from statistics import median

COINS = {
    "genstory, printed": "import genstory as gs\n"
    "print(gs.Story('p ~ Beta(2, 2); x ~ Bernoulli(p)').exact({'x': list('HHTHT')}))",
    "genstory, as a SciPy distribution": "import genstory as gs\n"
    "gs.Story('p ~ Beta(2, 2); x ~ Bernoulli(p)').exact({'x': list('HHTHT')})['p'].mean()",
    "conjugate-models": "from conjugate import distributions as d, models as m\n"
    "print(m.binomial_beta(n=5, x=3, prior=d.Beta(2, 2)))",
}
# The rows, the story, the name that is compared, and the peer's posterior mean for it.
CASES = {
    "coin": (
        "{'y': (rng.random(n) < 0.3) * 1.0}",
        "p ~ Beta(2, 2); y ~ Bernoulli(p)",
        "p",
        "m.binomial_beta(n=n, x=y.sum(), prior=d.Beta(2, 2)).dist.mean()",
    ),
    "Poisson with exposure": (
        "{'y': rng.poisson(3, n) * 1.0, 'x': rng.uniform(1, 2, n)}",
        "r ~ Gamma(2, 1); y ~ Poisson(r*x)",
        "r",
        "m.poisson_gamma(x_total=y.sum(), n=x.sum(), prior=d.Gamma(2, 1)).dist.mean()",
    ),
    "mean and variance": (
        "{'y': rng.normal(3, 2, n)}",
        "v ~ InverseGamma(3, 2); mu ~ N(0, v); y ~ N(mu, v)",
        "mu",
        "m.normal(x_total=y.sum(), x2_total=y @ y, n=n,"
        " prior=d.NormalInverseGamma(mu=0, alpha=3, beta=2, nu=1)).mu",
    ),
    "regression on 3 columns": (
        "{'y': rng.normal(3, 2, n), 'x': rng.normal(1, 1, (n, 3))}",
        "v ~ InverseGamma(3, 2); w ~ N(0, v*I); y ~ N(w·x, v)",
        "w",
        "m.linear_regression(X=x, y=y,"
        " prior=d.NormalInverseGamma(mu=np.zeros(3), alpha=3, beta=2, delta_inverse=np.eye(3))).mu",
    ),
}
PROGRAM = """
import json, time, tracemalloc
import numpy as np, scipy.stats, genstory as gs
from conjugate import distributions as d, models as m
gs.Story("y ~ Poisson(r)").exact({{"y": [1]}})  # both sides are timed after their imports
n, rng = {rows}, np.random.default_rng(0)
data = {data}
globals().update(data)
start = time.perf_counter()
mean = {call}
seconds = time.perf_counter() - start
tracemalloc.start()
{call}
share = tracemalloc.get_traced_memory()[1] / sum(column.nbytes for column in data.values())
print(json.dumps([seconds, share, float(np.ravel(mean)[0])]))
"""


def run(code):
    start = time.perf_counter()
    command = [sys.executable, "-X", "utf8", "-c", code]
    output = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    return time.perf_counter() - start, output


def measured(rows, data, call, repeats):
    code = PROGRAM.format(rows=rows, data=data, call=call)
    return map(median, zip(*(json.loads(run(code)[1]) for _ in range(repeats)), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| The coin, as a whole process | Seconds |\n|---|---|")
    for name, code in COINS.items():
        print(f"| {name} | {median(run(code)[0] for _ in range(options.repeats)):.2f} |")
    print(f"\n| {options.rows:,} rows | genstory | its memory | conjugate-models | its memory |")
    print("|---|---|---|---|---|")
    for case, (data, story, name, peer) in CASES.items():
        calls = (f"gs.Story({story!r}).exact(data)[{name!r}].mean()", peer)
        ours, theirs = (list(measured(options.rows, data, c, options.repeats)) for c in calls)
        if abs(ours[2] - theirs[2]) > 1e-8 * abs(theirs[2]):
            raise SystemExit(f"{case}: the posterior means differ, {ours[2]} and {theirs[2]}.")
        cells = (f"{seconds:.2f} s | {share:.1f}×" for seconds, share, _ in (ours, theirs))
        print(f"| {case} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
