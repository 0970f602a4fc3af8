"""What `Story.derive` returns."""

import html
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from genstory.errors import Notice, encodable, printable
from genstory.exact.forms.derivation import LATEX_ESCAPES
from genstory.exact.result import Exact
from genstory.model.bound import BoundModel
from genstory.report.working.printing import Printer
from genstory.report.working.styles import LATEX, TEXT, Style
from genstory.teaching.derive import sections
from genstory.teaching.formulas.nodes import Juxtaposed
from genstory.teaching.maxima import Search
from genstory.teaching.steps import Equation, Side, Step, Value

_WIDTH = 100
_LATEX_WIDTH = 70  # characters of the text form that fit on a line of a page


@dataclass(frozen=True)
class WorkedStep:
    """One sentence and its equations: as lines of text, and as one `aligned` display."""

    section: str
    sentence: str
    text: str
    latex: str


@dataclass(frozen=True, repr=False)
class Working:
    """The steps from a story to its MLE, its posterior and its MAP. Made by `Story.derive`.

    It prints as text, and shows as LaTeX in a notebook.

    >>> import genstory as gs
    >>> working = gs.Story("θ ~ Beta(2, 2); x ~ Bernoulli(θ)").derive({"x": list("HHTHT")})
    >>> print(next(step.text for step in working.steps if step.sentence == "Solve."))
    θ_MLE = (Σᵢ xᵢ)/n = 3/5 = 0.6
    """

    steps: tuple[WorkedStep, ...]
    notices: tuple[Notice, ...] = ()

    def _titled(self) -> Iterator[tuple[str | None, WorkedStep]]:
        before = (None, *(step.section for step in self.steps))
        for last, step in zip(before, self.steps, strict=False):
            yield None if step.section == last else step.section, step

    def __repr__(self) -> str:
        lines: list[str] = []
        for title, step in self._titled():
            lines += ["", printable(title)] if title else []
            lines += _wrapped(step.sentence, "  ")
            lines += [f"      {line}" for line in step.text.splitlines()]
        notes = [line for notice in self.notices for line in _wrapped(f"Note: {notice}", "")]
        return encodable("\n".join(lines[1:] + [""] * bool(notes) + notes))

    @property
    def latex(self) -> str:
        """A fragment for a document that uses `amsmath`."""
        parts = []
        for title, step in self._titled():
            parts += [rf"\paragraph{{{_escaped(title)}}}"] if title else []
            parts.append(_escaped(step.sentence))
            parts += [f"\\[\n{step.latex}\n\\]"] if step.latex else []
        return "\n".join(parts) + "\n"

    @property
    def markdown(self) -> str:
        """With the equations between `$$`."""
        parts = []
        for title, step in self._titled():
            parts += [f"**{_plain(title)}**"] if title else []
            parts.append(_plain(step.sentence))
            parts += [f"$$\n{step.latex}\n$$"] if step.latex else []
        parts += [_plain(f"Note: {notice}") for notice in self.notices]
        return "\n\n".join(parts) + "\n"

    def _repr_markdown_(self) -> str:
        return self.markdown


def _wrapped(sentence: str, indent: str) -> list[str]:
    return textwrap.wrap(
        printable(sentence), _WIDTH, initial_indent=indent, subsequent_indent=indent
    )


def _escaped(text: str) -> str:
    """Greek letters and signs go into mathematics, which any TeX engine has."""
    words = "".join(LATEX_ESCAPES.get(c, c) for c in printable(text))
    words = re.sub("[α-ωΓΔΘΛΠΣΦΨΩ]", lambda glyph: f"${LATEX.name(glyph[0])}$", words)
    return words.replace("×", r"$\times$").replace("−", "$-$").replace("²", "$^2$")


def _plain(text: str) -> str:
    """Text in which Markdown finds no markup."""
    marks: Mapping[str, str] = {c: f"\\{c}" for c in "\\`*_[]$~|!"}
    return "".join(marks.get(c, c) for c in html.escape(printable(text), quote=False))


def _rights(line: Equation) -> Iterator[tuple[str, Side]]:
    """Prior × likelihood comes in two, so that a row can end between them."""
    for relation, side in line.rights:
        if isinstance(side, Juxtaposed):
            yield from zip((relation, "×"), map(Juxtaposed, side.args), strict=True)
        else:
            yield relation, side


def _rows(line: Equation, style: Style, width: int) -> Iterator[tuple[str, str]]:
    """The left side and the rest, on as many rows as the text form needs to fit the width."""
    plain, printer = Printer(TEXT), Printer(style)
    left, row, used, last = printer.side(line.left), "", 0, None
    room = width - len(plain.side(line.left))
    for relation, side in _rights(line):
        text = plain.side(side)
        if text == last and relation == "=":
            continue
        if row and used + len(text) > room and len(text) > 1:
            yield left, row
            left, row, used = "", "", 0
        row += f" {style(relation)} {printer.side(side)}"
        used, last = used + len(text) + 3, text
    yield left, row


def _is_number(side: Side) -> bool:
    return isinstance(side, Value) and not side.array.ndim


def _where(step: Step, style: Style) -> list[str]:
    """Single numbers share a row."""
    values = [(line, "".join(next(_rows(line, style, _WIDTH)))) for line in step.where]
    numbers = [text for line, text in values if _is_number(line.rights[0][1])]
    arrays = [text for _, text in values if text not in numbers]
    rows = [style("comma").join(numbers)] * bool(numbers) + arrays
    return [style("and" if place else "where") + row for place, row in enumerate(rows)]


def _text(step: Step) -> str:
    rows = []
    for line in step.equations:
        (left, first), *rest = _rows(line, TEXT, _WIDTH - 10)
        rows += [left + first, *(" " * len(left) + row for _, row in rest)]
    return "\n".join(rows + _where(step, TEXT))


def _latex(step: Step) -> str:
    pairs = (pair for line in step.equations for pair in _rows(line, LATEX, _LATEX_WIDTH))
    rows = [f"{left} &{row}" for left, row in pairs] + [rf"&\quad {x}" for x in _where(step, LATEX)]
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}" if rows else ""


def working(model: BoundModel, exact: Exact, search: Search) -> Working:
    """`search` finds an estimate that has no closed form."""
    steps = (
        WorkedStep(section.title, step.sentence, _text(step), _latex(step))
        for section in sections(model, search, exact.labels)
        for step in section.steps
    )
    return Working(tuple(steps), model.notices)
