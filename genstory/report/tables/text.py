"""A fit and an estimate as plain text."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

from genstory.errors import encodable, printable
from genstory.report.tables.reading import lines_text, read_lines
from genstory.report.tables.sheets import Sheet, estimate_sheet, fit_sheet, table_sheet
from genstory.report.tables.words import columns
from genstory.results import PointEstimate

if TYPE_CHECKING:
    import pandas as pd

    from genstory.fitted import Fitted

_WIDTH = 100


def fit_text(fitted: "Fitted") -> str:
    """The reading, the table of the three answers, the checks and the notices."""
    return _joined(
        lines_text(read_lines(fitted.model)),
        *_sheet_text(fit_sheet(fitted)),
        _wrapped(map(str, fitted.checks)),
        notes_text(fitted.notices, fitted.methods),
    )


def estimate_text(estimate: PointEstimate) -> str:
    sheet = _sheet_text(estimate_sheet(estimate))
    return _joined(*sheet, notes_text(estimate.notices, estimate.methods))


def table_text(table: "pd.DataFrame") -> str:
    return _joined(*_sheet_text(table_sheet(table)))


def sheets_text(sheets: Iterable[Sheet], notes: str) -> str:
    return _joined(*(part for sheet in sheets for part in _sheet_text(sheet)), notes)


def _sheet_text(sheet: Sheet) -> tuple[str, str]:
    if not sheet.rows:
        return "", _wrapped(sheet.key)
    right = [place not in sheet.wordy for place in range(len(sheet.header))]
    return "\n".join(columns([sheet.header, *sheet.rows], right)), _wrapped(sheet.key)


def notes_text(notices: Iterable[object], methods: Iterable[str]) -> str:
    how = "; ".join(methods)
    return _wrapped([*(f"Note: {x}" for x in notices), *[f"Method: {how}."] * bool(how)])


def _wrapped(sentences: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(encodable(printable(sentence))) for sentence in sentences)


def _joined(*parts: str) -> str:
    return encodable("\n\n".join(filter(None, parts)))
