"""A fit as HTML: for a notebook's cell, and as one page to hand over."""

import base64
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import dedent
from typing import TYPE_CHECKING, Literal

from genstory.algebra.expression import ZERO
from genstory.data.files.writing import write_whole
from genstory.errors import GenstoryError, counted, listed, shortened
from genstory.inference.adjusted.method import Method
from genstory.report.tables.elements import all_draws
from genstory.report.tables.exports import PROB
from genstory.report.tables.reading import read_lines
from genstory.report.tables.sheets import Sheet, estimate_sheet, fit_sheet, table_sheet
from genstory.report.tables.templating import render
from genstory.report.tables.words import percent
from genstory.results import HAS_A_VALUE, PointEstimate
from genstory.workflow.quantities.coefficients import coefficients

if TYPE_CHECKING:
    from genstory.fitted import Fitted
    from genstory.report.working.working import Working

_MOST_ELEMENTS = 250  # of one name in the page's table
_DOTS_AN_INCH = 130
_CAPTIONS = {
    "comparison": "For each parameter: the prior, the likelihood and the posterior, with the MLE "
    "and the MAP.",
    "forest": "The three answers, one row for each parameter.",
    "boundary": "The data, and where each answer changes from one label to another.",
    "curve": "The data, and the curve that each answer fits to them.",
    "shrinkage": "How far each group is pulled from what its own rows say, towards the others.",
    "predictive": "The data beside data that the fitted story makes. A story that suits them "
    "makes data that look like them.",
    "residuals": "Quantile residuals. A story that suits the data leaves no pattern on the left, "
    "and points near the line on the right.",
    "trace": "The sampler's path. Chains that have mixed overlap, and do not drift.",
}


@dataclass(frozen=True)
class _Figure:
    caption: str
    png: str
    width: int  # in CSS pixels


def fit_html(fitted: "Fitted") -> str:
    return render("fit", fitted=fitted, lines=read_lines(fitted.model), sheet=fit_sheet(fitted))


def estimate_html(estimate: PointEstimate) -> str:
    return render("estimate", estimate=estimate, sheet=estimate_sheet(estimate))


def write_report(fitted: "Fitted", path: str | os.PathLike[str]) -> None:
    """One file that needs no other, and no network."""
    from genstory.report.tables.mathml import mathml

    outcomes = listed((variable.name for variable in fitted.model.observed), 4)
    is_sound, conclusion = _conclusion(fitted)
    page = render(
        "report",
        fitted=fitted,
        title=f"A story of {outcomes}, fitted",
        is_sound=is_sound,
        conclusion=conclusion,
        story=_dedented(fitted.script.text),
        lines=read_lines(fitted.model),
        sheet=fit_sheet(fitted, _MOST_ELEMENTS),
        coefficients=_coefficients(fitted),
        derivations=[mathml(derivation.latex) for derivation in fitted.exact.derivations],
        working=[(step, step.latex and mathml(step.latex)) for step in _working(fitted).steps],
        figures=list(_figures(fitted)),
        provenance=list(_provenance(fitted)),
    )
    write_whole(path, [page.encode()])


def _coefficients(fitted: "Fitted") -> Sheet | None:
    """The MLE's table, if it tests anything."""
    table = coefficients(fitted.model, fitted.mle, "wald", PROB)
    key = [
        f"Wald intervals at {percent(PROB)}, and tests of whether each value is 0.",
        *(
            f"By {words}."
            for words in Method(fitted.mle.reml, fitted.mle.errors, fitted.mle.cluster).words
        ),
        *[f"The first {_MOST_ELEMENTS} rows are shown."] * (len(table) > _MOST_ELEMENTS),
    ]
    return table_sheet(table[:_MOST_ELEMENTS], *key) if table["p"].notna().any() else None


def _working(fitted: "Fitted") -> "Working":
    from genstory.inference.point.estimate import estimate
    from genstory.report.working.working import working

    def search(kind: Literal["mle", "map"]) -> PointEstimate:
        if kind == "mle" and fitted.penalty:
            return estimate(replace(fitted.model, penalty=ZERO), kind, None, fitted.settings.fast)
        return fitted.mle if kind == "mle" else fitted.map

    return working(fitted.model, fitted.exact, search)


def _dedented(text: str) -> str:
    return dedent("\n".join(text.expandtabs(4).splitlines())).strip("\n")


def _conclusion(fitted: "Fitted") -> tuple[bool, str]:
    """Whether all is well, and in a few sentences why not."""
    checks, failures = len(fitted.checks), sum(not check.passed for check in fitted.checks)
    sentences = []
    if failures:
        sentences.append(f"{failures} of {counted(checks, 'check')} failed.")
    answers = {
        "MLE": [name for name, status in fitted.mle.status.items() if status not in HAS_A_VALUE],
        "MAP": [name for name, status in fitted.map.status.items() if status not in HAS_A_VALUE],
        "posterior": [q.name for q in fitted.model.reported if all_draws(fitted, q.name) is None],
    }
    for answer, names in answers.items():
        sentences += [f"There is no {answer} of {listed(names, 4, 'or')}."] * bool(names)
    if checks and not failures:
        sentences.append("Every check passed.")
    if fitted.notices:
        sentences.append(
            f"See the {counted(len(fitted.notices), 'notice').removeprefix('1 ')} below."
        )
    return bool(checks) and not failures and not any(answers.values()), " ".join(sentences)


def _figures(fitted: "Fitted") -> Iterator[_Figure]:
    import matplotlib.pyplot as plt

    from genstory.figures.canvas import MOST_PANELS, figure_of
    from genstory.report.plots import plot
    from genstory.report.plots.data.selection import default_elements

    many = bool(fitted.model.reported) and len(default_elements(fitted, None, True)) > MOST_PANELS
    drawn = set()
    for kind, caption in _CAPTIONS.items():
        if (kind == "forest" and not many) or (kind == "curve" and "boundary" in drawn):
            continue
        try:
            figure = figure_of(plot(fitted, kind))
        except GenstoryError:  # this kind does not suit the story
            continue
        image = io.BytesIO()
        try:
            figure.savefig(image, format="png", dpi=_DOTS_AN_INCH, facecolor="white")
        finally:
            plt.close(figure)
        drawn.add(kind)
        png = base64.b64encode(image.getvalue()).decode()
        yield _Figure(caption, png, round(figure.get_figwidth() * 96))


def _provenance(fitted: "Fitted") -> Iterator[tuple[str, str]]:
    settings, script = fitted.settings, fitted.script
    yield "Seed", str(settings.seed)
    draws = f"{counted(settings.chains, 'chain')} of {counted(settings.draws, 'draw')}"
    tuning = "".join(f", {name}={value:g}" for name, value in settings.tuning.items())
    yield "Sampler", f"{settings.sampler}, {draws}{tuning}" + ", fast=False" * (not settings.fast)
    if script.constants:
        yield (
            "Constants",
            "; ".join(f"{name} = {shortened(str(x), 200)}" for name, x in script.constants.items()),
        )
    if fitted.methods:
        yield "Methods", "; ".join(fitted.methods)
    yield "Versions", ", ".join(f"{name} {version}" for name, version in fitted.versions)
