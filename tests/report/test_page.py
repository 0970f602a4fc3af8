import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from nbclient import NotebookClient

import genstory as gs
from genstory.report.tables.mathml import mathml


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(str(source))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


def written(fit, folder):
    fit.report(folder / "fit.html")
    return (folder / "fit.html").read_text(encoding="utf-8")


def test_the_page_has_everything_and_needs_nothing(coin_fit, tmp_path):
    source = written(coin_fit, tmp_path)
    page = Page(source)
    wanted = ["x ~ Bernoulli(theta)", "H is 1", "0.571", "Beta(5, 4)", "heads", "Seed1", "numpy "]
    for text in (*wanted, *(check.message for check in coin_fit.checks)):
        assert text in page.text
    assert (page.count("math"), page.count("img"), page.count("script")) == (10, 4, 0)
    links = [own[key] for _, own in page.tags for key in ("src", "href") if key in own]
    assert all(link.startswith("data:image/png") for link in links)
    assert "url(" not in source
    assert plt.get_fignums() == []


def test_the_page_does_not_call_a_fit_with_no_answers_sound(improper, tmp_path):
    page = Page(written(improper.fit, tmp_path))
    assert "There is no posterior of w." in page.text
    assert ("p", {"class": "verdict failed"}) in page.tags


def test_a_bad_path_is_refused(improper, tmp_path):
    with pytest.raises(gs.GenstoryError, match="cannot be written"):
        improper.fit.report(tmp_path / "absent" / "fit.html")


MARKUP = "<i>&amp;</i>"


@pytest.fixture(scope="module")
def marked_up(fit_of):
    story = f"# </pre>{MARKUP}\n`{MARKUP}` ~ Categorical(p)"
    data = {MARKUP: [MARKUP, "b", "b", "c\u202e"]}
    return fit_of(story, data).fit, gs.Story(story).explain(data)


def test_users_text_stays_text(marked_up, tmp_path):
    fit, reading = marked_up
    cells = [shown._repr_html_() for shown in (fit, fit.mle, reading)]
    for source in (*cells, written(fit, tmp_path)):
        page = Page(source)
        assert MARKUP in page.text
        assert page.count("i") == 0
        assert "\u202e" not in source


def test_text_in_a_formula_stays_text():
    page = Page(mathml(r"\alpha = \text{<i>\&\#x3c;\}\textbackslash{}href}"))
    assert page.text == "α=<i>&#x3c;}\\href"
    assert page.count("i") == 0


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    main = sys.modules["__main__"]
    made = InteractiveShell()
    made.run_line_magic("load_ext", "genstory")
    yield made
    sys.modules["__main__"] = main


def test_a_story_cell(shell):
    shown = shell.run_cell_magic("story", "coin", "x ~ Bernoulli(theta)\n")
    assert shell.user_ns["coin"] is shown
    assert shown.mle({"x": [0, 1, 1, 1]})["theta"] == pytest.approx(0.75)
    assert "text/latex" in shell.display_formatter.format(shown)[0]
    assert shell.run_cell_magic("story", "", "y ~ Poisson(r)") is shell.user_ns["story"]
    with pytest.raises(gs.GenstoryError, match="not a name"):
        shell.run_cell_magic("story", "my coin", "x ~ Bernoulli(theta)")


def test_an_error_in_a_cell_shows_its_place_and_no_traceback(shell, capsys):
    shell.run_cell("%%story\nx ~ Bernouli(theta)")
    shown = capsys.readouterr().out
    assert "Did you mean Bernoulli?" in shown
    assert "Traceback" not in shown


def test_a_fit_and_an_estimate_display_as_tables(shell, coin_fit):
    for shown in (coin_fit, coin_fit.mle):
        forms = shell.display_formatter.format(shown)[0]
        assert "<table" in forms["text/html"]
        assert "0.219" in forms["text/plain"]


@pytest.mark.slow
def test_each_cell_of_a_notebook_shows_its_one_figure(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    first = (
        "import genstory as gs; fit = gs.Story('x ~ Bernoulli(p)').fit({'x': [0, 1, 1]}, seed=1)"
    )
    sources = [first, "fit.plot();", "fit.plot('forest');", "fit.report('fit.html')", "fit.plot()"]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(book, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    figures = [sum("image/png" in own.get("data", {}) for own in c.outputs) for c in book.cells]
    assert figures == [0, 1, 1, 0, 1]


# The page allows no script of its own, so another page frames it and measures it.
_FRAME = """<iframe src="fit.html" style="width: {width}px; height: 900px; border: 0"></iframe>
<script>onload = () => {{
  const page = frames[0].document, images = [...page.images];
  document.title = [page.documentElement.scrollWidth, images.length,
    images.filter(image => image.naturalWidth).length,
    Math.round(page.querySelector("math").getBoundingClientRect().height)].join(" ");
}}</script>"""
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --allow-file-access-from-files"
).split()


@pytest.mark.slow
@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_in_a_browser(fit_of, groups, tmp_path, width):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("chromium is not on PATH")
    story = "a[g] ~ Normal(0, 5); y ~ Normal(a[g], 1)  # " + "a long comment " * 20
    written(fit_of(story, {"g": groups.g, "y": groups.y}).fit, tmp_path)
    (tmp_path / "frame.html").write_text(_FRAME.format(width=width))
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *_FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    command += [f"--window-size={width + 20},920", f"--screenshot={tmp_path / 'page.png'}"]
    command += ["--dump-dom", (tmp_path / "frame.html").as_uri()]
    found = subprocess.run(command, capture_output=True, text=True, timeout=100, check=True)
    title = re.search("<title>(.*)</title>", found.stdout)[1]
    scrolled, images, loaded, formula_height = map(int, title.split())
    assert scrolled <= width
    assert images == loaded > 0
    assert formula_height > 30
    assert plt.imread(tmp_path / "page.png").std() > 0.05
