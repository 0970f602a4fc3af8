"""Time and memory of reading a CSV file and binding a story to it, beside pandas.read_csv.

    python benchmarks/growth.py [--rows 100000] [--repeats 3]

Each measurement runs in a fresh process, after a small file has brought in every import.
Time is the best of the repeats. Memory is the rise in the peak resident size.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import genstory as gs
from genstory.data.read import as_table

STORY = "y ~ Normal(a[site] + b*x1 + c*x2, sigma)"
FORMS = {"plain": {}, "decimal commas": {"sep": ";", "decimal": ","}, "empty rows": {}}
TASKS = {
    "pandas": lambda path, form: pd.read_csv(path, **FORMS[form]),
    "read": lambda path, form: dict(as_table(path)),
    "read and bind": lambda path, form: gs.Story(STORY)._bind(path),
}
SMALL = 500


def write(path: Path, rows: int, form: str) -> None:
    rng = np.random.default_rng(1)
    numbers = {name: rng.normal(size=rows).round(6) for name in ("x1", "x2", "y")}
    sites = rng.choice([f"site {k}" for k in range(50)], rows)
    text = pd.DataFrame({"site": sites, **numbers}).to_csv(index=False, **FORMS[form])
    path.write_text(text.replace("\nsite 7,", "\n\nsite 7,") if form == "empty rows" else text)


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage starts from the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(task: str, form: str, small: str, path: str, repeats: str) -> tuple[float, float]:
    TASKS[task](small, form)
    before, seconds, rises = peak_megabytes(), [], []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        TASKS[task](path, form)
        seconds.append(time.perf_counter() - start)
        rises.append(peak_megabytes() - before)
    return min(seconds), max(rises[0], 0.1)


def apart(*arguments: object) -> list[float]:
    command = [sys.executable, __file__, "--measure", *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--measure", nargs=5, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(*given.measure)))
        return
    print("| file | rows | task | seconds | × pandas | MB | × pandas |\n|" + "---|" * 7)
    with tempfile.TemporaryDirectory() as folder:
        small, path = Path(folder, "small.csv"), Path(folder, "table.csv")
        for form in given.forms:
            write(small, SMALL, form)
            for rows in (given.rows, 10 * given.rows):
                write(path, rows, form)
                found = {task: apart(task, form, small, path, given.repeats) for task in TASKS}
                base_seconds, base_memory = found["pandas"]
                for task, (seconds, memory) in found.items():
                    print(
                        f"| {form} | {rows:,} | {task} | {seconds:.3f} "
                        f"| {seconds / base_seconds:.1f} | {memory:.0f} "
                        f"| {memory / base_memory:.1f} |"
                    )


if __name__ == "__main__":
    main()
