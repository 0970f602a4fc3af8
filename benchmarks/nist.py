"""How many of NIST's certified nonlinear regressions are solved, beside SciPy's least_squares.

Usage: python benchmarks/nist.py FOLDER, where FOLDER holds the 27 .dat files of NIST's
Statistical Reference Datasets for nonlinear regression.
"""

import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import genstory as gs
from genstory.algebra.program import Program

TURN = 2 * np.pi
DECAYS = "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)"
PEAKS = "b1*exp(-b2*x) + b3*exp(-(x-b4)^2/b5^2) + b6*exp(-(x-b7)^2/b8^2)"
CUBICS = "(b1 + b2*x + b3*x^2 + b4*x^3)/(1 + b5*x + b6*x^2 + b7*x^3)"
WAVES = " + ".join(
    f"b{k}*cos({TURN}*x/{period}) + b{k + 1}*sin({TURN}*x/{period})"
    for k, period in ((2, 12), (5, "b4"), (8, "b7"))
)
MEANS = {
    "Bennett5": "b1*(b2 + x)^(-1/b3)",
    **dict.fromkeys(("BoxBOD", "Misra1a"), "b1*(1 - exp(-b2*x))"),
    **dict.fromkeys(("Chwirut1", "Chwirut2"), "exp(-b1*x)/(b2 + b3*x)"),
    "DanWood": "b1*x^b2",
    "Eckerle4": "(b1/b2)*exp(-0.5*((x - b3)/b2)^2)",
    "ENSO": f"b1 + {WAVES}",
    **dict.fromkeys(("Gauss1", "Gauss2", "Gauss3"), PEAKS),
    **dict.fromkeys(("Hahn1", "Thurber"), CUBICS),
    "Kirby2": "(b1 + b2*x + b3*x^2)/(1 + b4*x + b5*x^2)",
    **dict.fromkeys(("Lanczos1", "Lanczos2", "Lanczos3"), DECAYS),
    "MGH09": "b1*(x^2 + x*b2)/(x^2 + x*b3 + b4)",
    "MGH10": "b1*exp(b2/(x + b3))",
    "MGH17": "b1 + b2*exp(-x*b4) + b3*exp(-x*b5)",
    "Misra1b": "b1*(1 - (1 + b2*x/2)^-2)",
    "Misra1c": "b1*(1 - (1 + 2*b2*x)^-0.5)",
    "Misra1d": "b1*b2*x/(1 + b2*x)",
    "Nelson": "b1 - b2*x1*exp(-b3*x2)",
    "Rat42": "b1/(1 + exp(b2 - b3*x))",
    "Rat43": "b1/(1 + exp(b2 - b3*x))^(1/b4)",
    "Roszman1": f"b1 - b2*x - arctan(b3/(x - b4))/{np.pi}",
}


def read(path):
    """The data, the far start, the certified values and the certified residual sum of squares."""
    text = path.read_text()
    rows = re.findall(r"^\s*(b\d)\s*=\s*(\S+)\s+\S+\s+(\S+)\s+\S+\s*$", text, re.MULTILINE)
    header, *lines = text.rsplit("Data:", 1)[1].strip().splitlines()
    data = dict(zip(header.split(), np.loadtxt(lines).T, strict=True))
    squares = float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1])
    start, certified = ({row[0]: float(row[k]) for row in rows} for k in (1, 2))
    return data, start, certified, squares


def digits(found, certified):
    worst = max(abs(found[name] / value - 1) for name, value in certified.items())
    return float(np.nan_to_num(np.clip(-np.log10(max(worst, 1e-11)), 0, 11)))


def by_scipy(story, data, start):
    model = story._bind(data).filled
    symbols = {unknown.name: unknown.symbol for unknown in model.unknowns}
    line = model.observed[0]
    residuals = Program(
        [symbols[name] for name in start], [line.distribution.arguments["mu"] - line.value]
    )
    with warnings.catch_warnings(action="ignore"):
        found = least_squares(lambda b: residuals(*b)[0], list(start.values()))
    return dict(zip(start, found.x, strict=True))


def main(folder):
    solved = np.zeros(3, dtype=int)
    print("| Problem | SciPy, digits | genstory, digits | seconds | with no start |")
    print("|---|---|---|---|---|")
    for name, mean in sorted(MEANS.items()):
        data, start, certified, squares = read(Path(folder) / f"{name}.dat")
        story = gs.Story(f"{'log(y)' if name == 'Nelson' else 'y'} ~ Normal({mean}, sigma)")
        began = time.perf_counter()
        guided = story.mle(data, start=start)
        seconds = time.perf_counter() - began
        # With no start, terms may swap places, so the fit is judged by its residuals.
        alone = story.mle(data)
        spread = np.sqrt(squares / len(data["y"]))
        same = bool(abs(alone["sigma"] - spread) < 1e-6 * spread + 1e-15)
        peer, own = digits(by_scipy(story, data, start), certified), digits(guided, certified)
        all_ok = [set(found.status.values()) == {"ok"} for found in (guided, alone)]
        solved += (peer >= 5, own >= 5 and all_ok[0], same and all_ok[1])
        verdict = "solved" if same and all_ok[1] else f"not solved ({alone.status['b1']})"
        print(f"| {name} | {peer:.1f} | {own:.1f} | {seconds:.1f} | {verdict} |")
    print(f"| Solved, of {len(MEANS)} | {solved[0]} | {solved[1]} | | {solved[2]} |")


if __name__ == "__main__":
    main(sys.argv[1])
