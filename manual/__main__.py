"""Copy the pages to build/source, run their examples, add the generated pages, and run Sphinx."""

import os
import re
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from manual import generated
from manual.examples import with_outputs

ROOT = Path(__file__).parent.parent
SOURCE, SITE = ROOT / "build" / "source", ROOT / "build" / "site"
# Where what lies beside docs/ in the repository goes in the site
MOVED = {"../notebooks/": "notebooks/", "../models/README.md": "gallery/index.md"}
MOST_WORKERS = 4  # each holds PyMC, and samples on several threads


def with_navigation(index: str) -> str:
    """The contents page, with a sidebar made of its own headings and lists."""
    trees = []
    for caption, part in re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", index, re.M | re.S):
        links = re.findall(r"^(?:-|\d+\.) \[(.*?)\]\((.*?)\.(?:md|ipynb)\)", part, re.M)
        extra = generated.BESIDE.get(caption, [])
        entries = "".join(f"{title} <{page}>\n" for title, page in [*links, *extra])
        trees.append(f"```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n")
    return "\n".join([index, *trees])


def stage() -> list[Path]:
    """The pages that were copied."""
    shutil.rmtree(SOURCE, ignore_errors=True)
    shutil.copytree(ROOT / "docs", SOURCE)
    shutil.copytree(ROOT / "notebooks", SOURCE / "notebooks", ignore=shutil.ignore_patterns(".*"))
    index = (SOURCE / "README.md").rename(SOURCE / "index.md")
    pages = sorted(SOURCE.rglob("*.md"))
    for page in pages:
        text = page.read_text("utf-8")
        for before, after in MOVED.items():
            text = text.replace(before, after)
        page.write_text(with_navigation(text) if page == index else text, "utf-8")
    return pages


def main() -> int:
    os.environ["MPLBACKEND"] = "Agg"
    pages = stage()
    pages += generated.write_pages(SOURCE, ROOT / "models" / "README.md")
    with ProcessPoolExecutor(min(os.cpu_count() or 1, MOST_WORKERS)) as pool:
        for page, text in zip(pages, pool.map(with_outputs, pages), strict=True):
            page.write_text(text, "utf-8")
            print(f"ran {page.relative_to(SOURCE)}", flush=True)
    from sphinx.cmd.build import build_main

    shutil.rmtree(SITE, ignore_errors=True)
    options = ["-q", "--fail-on-warning", "--fresh-env", "-c", str(Path(__file__).parent)]
    return build_main([*options, "-d", str(SOURCE.parent / "doctrees"), str(SOURCE), str(SITE)])


if __name__ == "__main__":
    sys.exit(main())
