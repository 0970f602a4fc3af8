"""The manual's links, and the README's example. `make docs` runs the manual's own examples."""

import re
from pathlib import Path

import pytest

from manual.examples import with_outputs

ROOT = Path(__file__).parent.parent
CONTENTS = ROOT / "docs" / "README.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def targets(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    return [(page.parent / x).resolve() for x in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)]


@pytest.mark.slow
def test_the_readmes_examples_run(tmp_path):
    page = tmp_path / "README.md"
    page.write_text(PAGES[0].read_text("utf-8"), "utf-8")
    assert "✓ The chains agree" in with_outputs(page).partition(":class: output")[2]


def test_what_an_example_shows_is_put_beneath_it(tmp_path):
    page = tmp_path / "page.md"
    draws = "import matplotlib.pyplot as plt\nplt.plot([x, 2])"
    page.write_text(f"```python\nx = 6\n{draws}\n```\nThen\n```python\nx*7\n```\n")
    first, second = with_outputs(page).split("Then")
    assert "(page-1.png)" in first and (tmp_path / "page-1.png").exists()
    assert "\n42\n" in second and "png" not in second


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert [target for target in targets(page) if not target.exists()] == []


def test_the_contents_list_every_page():
    every = {*PAGES[1:], *(ROOT / "notebooks").glob("*.ipynb")} - {CONTENTS}
    assert {page.resolve() for page in every} - set(targets(CONTENTS)) == set()
