"""What the results of this package share: a title, a table and notices."""

from abc import ABC, abstractmethod
from html import escape

import pandas as pd

from genstory.errors import Notice, encodable, printable
from genstory.results import Portable

_MOST_ROWS = 60


class Record(Portable, ABC):
    notices: tuple[Notice, ...]

    @abstractmethod
    def summary(self) -> pd.DataFrame: ...

    @abstractmethod
    def _title(self) -> str: ...

    def __repr__(self) -> str:
        shown = self.summary().rename(index=_plain, columns=_plain).map(_plain)
        table = shown.to_string(float_format=_number, na_rep="", max_rows=_MOST_ROWS, min_rows=20)
        notices = [printable(str(notice)) for notice in self.notices]
        lines = [printable(self._title()), "", table, *([""] if notices else []), *notices]
        return encodable("\n".join(lines))

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format=_number, na_rep="", max_rows=_MOST_ROWS)
        notices = "".join(f"<p>{escape(str(notice))}</p>" for notice in self.notices)
        return f"<p>{escape(self._title())}</p>{table}{notices}"


def _plain(value: object) -> object:
    return encodable(printable(value)) if isinstance(value, str) else value


def _number(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 1e3 or abs(value) >= 1e9 else f"{value:.1f}"
