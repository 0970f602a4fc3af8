"""Run a page's Python examples from top to bottom, and put what each shows beneath it."""

import ast
import io
import re
from contextlib import chdir, redirect_stdout
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from warnings import catch_warnings, filterwarnings

EXAMPLE = re.compile(r"^```python\n(.*?)^```\n", re.M | re.S)
DOTS_AN_INCH, WIDTH = 110, 100


def _execute(code: str, name: str, namespace: dict[str, Any]) -> None:
    """As a notebook runs a cell: the value of the last line is shown, unless it is a figure."""
    from matplotlib.figure import Figure

    module = ast.parse(code, name)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, name, "exec"), namespace)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), name, "eval"), namespace)
        if value is not None and not isinstance(value, Figure | Path):
            print(value)


def with_outputs(page: Path) -> str:
    """The page's text. Its figures are written beside it."""
    import matplotlib.pyplot as plt
    import pandas as pd

    namespace, numbers = {"__name__": "example"}, count(1)

    def run(example: re.Match[str]) -> str:
        lines_before = "\n" * (example.string.count("\n", 0, example.start()) + 1)
        with redirect_stdout(io.StringIO()) as printed:
            _execute(lines_before + example[1], str(page), namespace)
        parts = [example[0]]
        if text := printed.getvalue().strip("\n"):
            parts.append(f"````{{code-block}} text\n:class: output\n\n{text}\n````\n")
        for figure in map(plt.figure, plt.get_fignums()):
            picture = page.with_name(f"{page.stem}-{next(numbers)}.png")
            figure.savefig(picture, dpi=DOTS_AN_INCH, facecolor="white")
            parts.append(f"![The figure that the example above draws]({picture.name})\n")
        plt.close("all")
        return "\n".join(parts)

    whole_tables = pd.option_context("display.max_columns", None, "display.width", WIDTH)
    with TemporaryDirectory() as folder, chdir(folder), whole_tables, catch_warnings():
        filterwarnings("ignore", "Numba will use object mode")  # PyTensor's, of its own speed
        return EXAMPLE.sub(run, page.read_text("utf-8"))
