"""A few of the rows, which have every label and extreme, and so bind as all the rows would."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from genstory.algebra.axes import Array
from genstory.errors import DataError
from genstory.workflow.passes import Parts, Reader

SPREAD_ROWS = 2_000  # taken evenly from the partitions, for starting values
MOST_LABELS = 200  # values of a column of numbers that is not yet known to hold labels
_MOST_PATTERNS = 200  # of missing values


@dataclass(frozen=True, eq=False)
class Survey:
    spread: pd.DataFrame
    landmarks: pd.DataFrame
    lengths: tuple[int, ...]  # of the partitions

    @property
    def rows(self) -> pd.DataFrame:
        return joined([self.spread, self.landmarks])

    def may_lack_labels(self, header: str) -> bool:
        column = self.landmarks[header]
        return bool(pd.api.types.is_numeric_dtype(column) and column.nunique() >= MOST_LABELS)


def survey(parts: Parts, labelled: Collection[str]) -> Survey:
    """`labelled` names the columns of which every value is wanted, however many there are."""
    share = -(-SPREAD_ROWS // max(len(parts), 1))
    task, combine = partial(_surveyed, labelled, share), partial(_merged, labelled)
    result: Survey | None = parts.fold(task, combine) if len(parts) else None
    if result is None or not sum(result.lengths):
        raise DataError("there are no rows.", fix="Pass at least one.")
    return result


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """An empty frame has no say in the types."""
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def _surveyed(labelled: Collection[str], share: int, place: int, read: Reader) -> Survey:
    rows = read()
    # At random, since an even stride could follow a period in the rows.
    some = np.random.default_rng(place).choice(len(rows), min(share, len(rows)), replace=False)
    return Survey(rows.iloc[np.sort(some)], _landmarks(rows, labelled), (len(rows),))


def _merged(labelled: Collection[str], parts: Sequence[Survey]) -> Survey:
    landmarks = _landmarks(joined([part.landmarks for part in parts]), labelled)
    lengths = tuple(length for part in parts for length in part.lengths)
    return Survey(joined([part.spread for part in parts]), landmarks, lengths)


def _landmarks(rows: pd.DataFrame, labelled: Collection[str]) -> pd.DataFrame:
    """Among complete rows and the others apart, since the story may leave the others out."""
    lacks = rows.isna()
    is_incomplete = lacks.any(axis=1).to_numpy()
    incomplete = np.flatnonzero(is_incomplete)
    places = [incomplete[~lacks.iloc[incomplete].duplicated().to_numpy()][:_MOST_PATTERNS]]
    for name in rows:
        is_lacking = lacks[name].to_numpy()
        places.append(np.flatnonzero(is_lacking)[:1])
        for among in map(np.flatnonzero, (~is_incomplete, is_incomplete & ~is_lacking)):
            if among.size:
                places.append(among[_telling(rows[name].iloc[among], name in labelled)])
    return rows.iloc[np.unique(np.concatenate(places))]


def _telling(column: pd.Series, is_labelled: bool) -> Array:
    """The places of the first of each label, and of the least and the greatest number."""
    if np.ndim(column.iloc[0]):  # a vector in each row
        return np.zeros(1, dtype=np.intp)
    if is_labelled or not pd.api.types.is_numeric_dtype(column):
        return np.flatnonzero(~column.duplicated())
    numbers = column.to_numpy(dtype=float)
    ends = np.array([numbers.argmin(), numbers.argmax()])
    first = column.iloc[: 10 * MOST_LABELS]  # enough, for a column of measurements
    searched = first if first.nunique() >= MOST_LABELS else column
    return np.concatenate([ends, np.flatnonzero(~searched.duplicated())[:MOST_LABELS]])
