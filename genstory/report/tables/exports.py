"""The summary as CSV, Markdown, LaTeX or JSON. In each, a label stays text."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from math import inf, isnan
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genstory.errors import GenstoryError, listed, printable, suggestion
from genstory.names import canonical
from genstory.report.tables.elements import elements_of, is_per_row, quantities
from genstory.report.tables.summary import summary, summary_of
from genstory.report.tables.words import number
from genstory.workflow.forward.values import text_labels

if TYPE_CHECKING:
    from genstory.fitted import Fitted

type Cells = tuple[list[list[str]], list[bool]]  # the heading and the rows; which are numbers
type Typeset = Callable[[Callable[[str], str]], Cells]  # given a way to escape text

PROB = 0.95

_LEAST_P = 1e-16  # a smaller one says more about the approximation than about the data
_RESOLVED = ("estimate", "low", "high")
_NATS = dict.fromkeys(("log_likelihood", "aic", "bic", "elpd_loo", "log_evidence"), 0.1)
_SPREADS = {"mle": "se", "map": "se", "mean": "sd", "lower": "sd", "upper": "sd"}
_HEADINGS = {"lower": "2.5%", "upper": "97.5%"}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_LATEX = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "{-}",
}
_MATHEMATICS = {
    "−": "-",
    "·": r"\cdot",
    "×": r"\times",
    "√": r"\surd",
    "∞": r"\infty",
    "≤": r"\leq",
    "≥": r"\geq",
    "²": "^2",
    "³": "^3",
} | {letter: "\\" + canonical(letter) for letter in _GREEK}


def export(fitted: "Fitted", form: str) -> str:
    _check_form(form)
    if form in _TYPESET:
        return _TYPESET[form](partial(_rounded, fitted))
    return _json(fitted) if form == "json" else csv_text(summary(fitted, PROB).reset_index())


def export_table(table: pd.DataFrame, form: str) -> str:
    """Any table of results, with its index as its first columns."""
    _check_form(form)
    if form in _TYPESET:
        return _TYPESET[form](partial(rounded_table, table))
    return json_text(records(table)) if form == "json" else csv_text(_flat(table))


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return list(_flat(table).to_dict("records"))


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    names = ["row" if name is None else str(name) for name in table.index.names]
    return table.rename_axis(names).rename(columns=str).reset_index(allow_duplicates=True)


def _check_form(form: object) -> None:
    if not isinstance(form, str) or form not in _FORMS:
        fix = suggestion(str(form), _FORMS, f"Choose {listed(_FORMS, joint='or')}.")
        raise GenstoryError(f"{form!r} is not a form of export.", fix=fix)


def rounded_table(table: pd.DataFrame, text: Callable[[str], str] = str) -> Cells:
    """Estimates to the digits that their errors resolve, without columns that say nothing."""
    dull = {"status": ["ok"], "df": [inf, np.nan]}
    table = table.drop(
        columns=[c for c, same in dull.items() if c in table and table[c].isin(same).all()]
    )
    flat, levels = _flat(table), table.index.nlevels
    is_number = [k >= levels and kind.kind in "fiu" for k, kind in enumerate(flat.dtypes)]
    errors = table["se"] if "se" in table else np.zeros(len(table))

    def cell(value: Any, column: str, is_numeric: bool, se: float) -> str:
        if not is_numeric:
            return "" if pd.isna(value) else printable(str(value))
        if column == "p" and value < _LEAST_P:
            return f"<{_LEAST_P:g}"
        return number(value, se if column in _RESOLVED else _NATS.get(column, 0.0))

    rows = [
        [text(cell(*parts, se)) for parts in zip(row, flat.columns, is_number, strict=True)]
        for row, se in zip(flat.itertuples(index=False), errors, strict=True)
    ]
    return [[text(printable(column)) for column in flat.columns], *rows], is_number


def csv_text(table: pd.DataFrame) -> str:
    """Numbers in full. Text is quoted, with ' before any that a spreadsheet would work out."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            text = printable(value)
            return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text or None
        return None if pd.isna(value) else value

    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
    writer.writerow(map(cell, table.columns))
    writer.writerows(map(cell, row) for row in table.itertuples(index=False))
    return stream.getvalue()


def json_text(document: Any) -> str:
    """Strict JSON: NaN is null, and the infinities are "Infinity" and "-Infinity"."""
    return json.dumps(_strict(document), indent=2, allow_nan=False) + "\n"


def _strict(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool | str | Integral):
        return value
    if isinstance(value, Real):
        return {inf: "Infinity", -inf: "-Infinity"}.get(value, None if value != value else value)  # type: ignore[call-overload]
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    return [_strict(item) for item in value] if isinstance(value, list | tuple) else None


def _json(fitted: "Fitted") -> str:
    table, mle = summary(fitted, PROB), fitted.mle
    return json_text(
        {
            "story": fitted.script.text,
            "interval": {"prob": PROB, "kind": "equal-tailed"},
            "summary": table.reset_index().to_dict("records"),
            "log_likelihood": mle.log_likelihood,
            "aic": mle.aic,
            "bic": mle.bic,
            "checks": [asdict(check) for check in fitted.checks],
            "notices": [asdict(notice) for notice in fitted.notices],
            "methods": fitted.methods,
            "seed": fitted.settings.seed,
            "versions": dict(fitted.versions),
        }
    )


def _rounded(fitted: "Fitted", text: Callable[[str], str]) -> Cells:
    """The heading and the rows as they are typeset, and which columns hold numbers."""
    every = quantities(fitted.model)
    shown = [quantity for quantity in every if not is_per_row(quantity)] or every
    elements = [element for quantity in shown for element in elements_of(fitted.model, quantity)]
    table = summary_of(fitted, elements, PROB).reset_index()
    dull = [c for c in ("mle_status", "map_status", "exact") if table[c].isin(["ok", ""]).all()]
    table = table.drop(columns=dull)

    def cell(row: dict[str, Any], column: str) -> str:
        value, labels = row[column], text_labels(fitted.model, row["parameter"].partition("[")[0])
        if labels and column in (*_SPREADS, "sd"):  # a label has no mean
            is_label = column in ("mle", "map") and not isnan(value)
            value = str(labels[int(value)]) if is_label else ""
        if isinstance(value, str) or isnan(value):
            return text(printable(value)) if isinstance(value, str) else ""
        fixed = {"r_hat": f"{value:.2f}", "ess": f"{value:.0f}"}
        return fixed.get(column) or text(number(value, row.get(_SPREADS.get(column, ""), 0.0)))

    rows = [[cell(row, column) for column in row] for row in table.to_dict("records")]
    heading = [text(_HEADINGS.get(column, column)) for column in table]
    return [heading, *rows], [table[column].dtype.kind == "f" for column in table]


def _markdown(cells: Typeset) -> str:
    (heading, *rows), is_number = cells(_markdown_text)
    rule = ["---:" if right else ":---" for right in is_number]
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows))


def _markdown_text(text: str) -> str:
    entities = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*\[\]|~$^@:]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", entities)


def _latex(typeset: Typeset) -> str:
    (heading, *rows), is_number = typeset(_latex_text)

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    signed = [
        [
            cell.replace("{-}", "$-$") if right else cell
            for cell, right in zip(row, is_number, strict=True)
        ]
        for row in rows
    ]
    alignment = "".join("r" if right else "l" for right in is_number)
    body = [r"\hline", line(heading), r"\hline", *map(line, signed), r"\hline"]
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}", ""])


def _latex_text(text: str) -> str:
    return "".join(f"${_MATHEMATICS[c]}$" if c in _MATHEMATICS else _LATEX.get(c, c) for c in text)


_TYPESET = {"markdown": _markdown, "latex": _latex}
_FORMS = ("csv", *_TYPESET, "json")
