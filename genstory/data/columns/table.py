"""Columns as the rest of genstory sees them, whatever they came from."""

import datetime
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from string import ascii_uppercase
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.dates import in_time_order
from genstory.errors import DataError, Notice

type Label = str | int | float | bool

ROW_WEIGHT = "row_weight"  # the column that a reduced table gains
PARTITIONED = "partitioned"  # the kind of notice that marks a table as a sample of partitions
_ROMAN = ["I", "II", "III", "IV"]


def as_label(value: object) -> Label:
    """A plain Python label; 2.0 is 2."""
    item = value.item() if isinstance(value, np.generic) else value
    if isinstance(item, float):
        return int(item) if item.is_integer() else item
    if isinstance(item, datetime.date):
        return item.isoformat().removesuffix("T00:00:00")
    return item if isinstance(item, str | int) else str(item)


def sorted_labels(labels: set[Label]) -> tuple[Label, ...]:
    """Numbers by value, then text; dates by time, however they are written."""
    by_time = in_time_order(labels)
    return tuple(by_time or sorted(labels, key=lambda label: (isinstance(label, str), label)))


def _are_enumerated(texts: Sequence[str]) -> bool:
    """Whether sorted labels carry their ranks: A, B, C; Stage I, Stage II; 1 low, 2 high."""
    ends = [text.split()[-1].upper() for text in texts]
    if ends == list(ascii_uppercase[: len(ends)]) or ends == _ROMAN[: len(ends)]:
        return True
    numbers = [int(match[1]) for text in texts if (match := re.match(r"[\w ]*?(\d+)", text))]
    return len(numbers) == len(texts) and numbers == sorted(set(numbers))


@dataclass(frozen=True, eq=False)
class Column:
    """One entry a row, or one value for all rows.

    Numbers are floats, with NaN where missing. Labels are objects, with None where missing.
    """

    name: str
    values: Array
    order: tuple[Label, ...] | None = None  # a categorical's own labels
    element_labels: tuple[Label, ...] | None = None  # of a vector entry
    source: str = ""
    row_numbers: Array | None = None  # as the user's editor counts them
    is_date: bool = False  # ISO dates, which compare as text
    is_boolean: bool = False
    notices: tuple[Notice, ...] = ()  # what was assumed in reading it
    spellings: Mapping[float, Label] | None = None  # numbers that are other labels: 7 is "007"
    number_fault: DataError | None = None  # why these labels are not numbers
    label_fault: DataError | None = None  # why it cannot serve as labels, unless they are listed
    is_categorical: bool = False  # its order came with the data, and may hold labels with no rows
    is_unordered: bool = False  # its order only lists the labels, and may not rank them
    index: Any = None  # pandas' labels for its rows

    @property
    def is_scalar(self) -> bool:
        return self.values.ndim == 0

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    @property
    def entry_shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @cached_property
    def missing(self) -> Array:
        mask = np.isnan(self.values) if self.is_numeric else np.equal(self.values, np.array(None))
        return np.asarray(mask)

    @cached_property
    def factorised(self) -> tuple[tuple[Label, ...], Array]:
        """The distinct labels in order, and each entry's place among them (-1 where missing)."""
        if self.label_fault and not self.order:
            raise self.label_fault
        present = self.values[~self.missing]
        codes = np.full(self.values.shape, -1)
        if self.is_numeric:
            distinct, codes[~self.missing] = np.unique(present, return_inverse=True)
            return tuple(map(self._label, distinct)), codes
        labels = sorted_labels(set(present))
        places = {label: place for place, label in enumerate(labels)}
        codes[~self.missing] = [places[label] for label in present]
        return labels, codes

    def _label(self, number: float) -> Label:
        if self.is_boolean:
            return bool(number)
        spelled = self.spellings.get(number) if self.spellings else None
        if spelled is None or (self.order and spelled not in self.order):
            return as_label(number)
        return spelled

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.order or self.factorised[0]

    @property
    def is_ranked(self) -> bool:
        """Whether its labels run from lowest to highest. pandas sorts categories unasked."""
        texts = [label for label in self.order or () if isinstance(label, str)]
        is_alphabetical = len(texts) > 1 and texts in (sorted(texts), sorted(texts, key=str.lower))
        if self.is_unordered and is_alphabetical:
            return self.is_date or _are_enumerated(texts)
        return bool(self.order)

    @property
    def is_timeline(self) -> bool:
        """Whether it holds dates, written in any way, that `factorised` has in order of time."""
        return not (self.is_numeric or self.label_fault) and bool(in_time_order(self.factorised[0]))

    def fault(self, at: Sequence[int], message: str, allowed: str = "", fix: str = "") -> DataError:
        """An error about the entry at that index. `{}` in the message stands for its value."""
        value = as_label(self.values[tuple(at)[: self.values.ndim]])
        return DataError(
            message.replace("{}", repr(value), 1),
            column=self.name,
            row=None if self.is_scalar else self.row_number(at[0]),
            value=value,
            allowed=allowed,
            source=self.source,
            fix=fix,
        )

    def row_number(self, position: int) -> int:
        return int(position + 1 if self.row_numbers is None else self.row_numbers[position])

    def take(self, positions: Array) -> "Column":
        """The rows at these positions, or where this mask holds. They keep their numbers."""
        if self.is_scalar:
            return self
        numbers = self.row_numbers
        numbers = np.arange(1, len(self.values) + 1) if numbers is None else numbers
        index = None if self.index is None else self.index[positions]
        return replace(
            self, values=self.values[positions], row_numbers=numbers[positions], index=index
        )

    def noting(self, kind: str, message: str) -> "Column":
        """The column with one more notice."""
        notice = Notice(kind, f"Column {self.name}: {message}", (self.name,))
        return replace(self, notices=(*self.notices, notice))


class Table(Mapping[str, Column]):
    """Columns by name. Each is typed when first asked for, so an unused one can hold anything."""

    def __init__(
        self,
        makers: Mapping[str, Callable[[], Column]],
        notices: Sequence[Notice] = (),
        source: Any = None,
        statistics: Mapping[str, Any] | None = None,
    ) -> None:
        self._makers = dict(makers)
        self._made: dict[str, Column] = {}
        self.notices = tuple(notices)
        self.source = source  # the partitions of which it is a sample, while they can be read
        self.statistics = dict(statistics or {})  # mean(x) and its kin, over those partitions

    @property
    def is_partitioned(self) -> bool:
        return any(notice.kind == PARTITIONED for notice in self.notices)

    @property
    def is_reduced(self) -> bool:
        """Whether its rows stand for many more: weighted by ROW_WEIGHT, or as a sample."""
        return self.is_partitioned or any(notice.kind == "reduced" for notice in self.notices)

    @property
    def kept(self) -> str:
        """What a reduced table has of the rows, in words."""
        return (
            "a sample of the partitions" if self.is_partitioned else "their sufficient statistics"
        )

    def __getitem__(self, name: str) -> Column:
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def without(self, names: Collection[str]) -> "Table":
        kept = {name: partial(self.__getitem__, name) for name in self if name not in names}
        return Table(kept, self.notices, self.source, self.statistics)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the columns that were used, and not the user's whole frame."""
        return Table, (
            {name: partial(self._made.__getitem__, name) for name in self._made},
            self.notices,
            None,
            self.statistics,
        )

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)
