"""Run a page's Python examples from top to bottom, and put what each shows beneath it."""

import io
import re
from contextlib import chdir, redirect_stdout
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

EXAMPLE = re.compile(r"^```python\n(.*?)^```\n", re.M | re.S)
DOTS_AN_INCH = 110


def with_outputs(page: Path) -> str:
    """The page's text. Its figures are written beside it."""
    import matplotlib.pyplot as plt

    namespace, numbers = {"__name__": "example"}, count(1)

    def run(example: re.Match[str]) -> str:
        lines_before = "\n" * (example.string.count("\n", 0, example.start()) + 1)
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(lines_before + example[1], str(page), "exec"), namespace)
        parts = [example[0]]
        if text := printed.getvalue().strip("\n"):
            parts.append(f"````{{code-block}} text\n:class: output\n\n{text}\n````\n")
        for figure in map(plt.figure, plt.get_fignums()):
            picture = page.with_name(f"{page.stem}-{next(numbers)}.png")
            figure.savefig(picture, dpi=DOTS_AN_INCH, facecolor="white")
            parts.append(f"![The figure that the example above draws]({picture.name})\n")
        plt.close("all")
        return "\n".join(parts)

    with TemporaryDirectory() as folder, chdir(folder):
        return EXAMPLE.sub(run, page.read_text("utf-8"))
