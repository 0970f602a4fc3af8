"""A sample of the rows to bind a story to, and the partitions over which its likelihood is summed.

Each partition is bound after the sample, whose rows then get no weight. So all have the same
labels, codings and bounds, whichever of them their own rows show.
"""

import pickle
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.expression import Expression
from genstory.binder.bind import bind, missing_notice, settled
from genstory.binder.resolve.script import Script
from genstory.data.columns.table import PARTITIONED, Table
from genstory.data.read import as_table
from genstory.errors import DataError, GenstoryError, Notice, counted, listed
from genstory.inference.point.estimate import observation_count
from genstory.model.bound import BoundModel
from genstory.model.partitions import IN_MEMORY, added
from genstory.numerics.memory import BYTES_PER_GB, BYTES_PER_NUMBER, gigabytes_from
from genstory.plan.density.missing import with_missing_latents
from genstory.workflow.forward.partitions import reduce_partitions, wanted_columns
from genstory.workflow.forward.values import row_axis
from genstory.workflow.partitioned.independence import refuse_dependent_rows, rows_of
from genstory.workflow.partitioned.sample import Survey, joined, survey
from genstory.workflow.partitioned.statistics import Points, condensed, gathered, statistic_of
from genstory.workflow.passes import Parts, Reader, open_parts

KEPT_VARIABLE, KEPT_GB = "GENSTORY_PARTITIONS_GB", 0.5
_COPIES = 5  # of a partition's columns, which its bound model and its plan hold between them
_OBSERVATIONS, _ROWS = " observations", " rows"  # no variable has such a name


class _Kept:
    """The models that this process keeps between passes: the first that fit, of the latest data.

    Evicting the oldest would keep nothing of use, since every pass reads them all in turn.
    """

    def __init__(self) -> None:
        self._lock, self._token, self._bytes = Lock(), "", 0.0
        self._models: dict[tuple[str, int], BoundModel] = {}

    def get(self, token: str, place: int) -> BoundModel | None:
        return self._models.get((token, place))

    def offer(self, token: str, place: int, model: BoundModel, size: float, most: float) -> None:
        with self._lock:
            if token != self._token:
                self._token, self._bytes, self._models = token, 0.0, {}
            if self._bytes + size <= most:
                self._bytes += size
                self._models[token, place] = model

    def forget(self, token: str) -> None:
        if token == self._token:
            self._token, self._models = "", {}


_KEPT = _Kept()


@dataclass(frozen=True, eq=False)
class _Binder:
    """Binds any partition as the sample was bound."""

    script: Script
    sample: pd.DataFrame
    sample_rows: int  # that the story does not leave out
    schema: dict[str, object]
    lengths: tuple[int, ...]
    statistics: Mapping[str, Expression] = field(default_factory=dict)
    checked: bool = True  # whether to hold the values against the families

    def __call__(self, place: int, rows: pd.DataFrame) -> BoundModel:
        if len(rows) != self.lengths[place]:
            fix = "Leave the data as they are until the fit is done, and seed any random step."
            raise DataError(f"partition {place + 1} has changed since it was read.", fix=fix)
        with _without_row_numbers():
            table = as_table(joined([self.sample, rows]))
            model = bind(self.script, table, None, self.statistics, checked=self.checked)
        schema = _schema(model)
        if names := [name for name in schema if schema[name] != self.schema.get(name)]:
            message = f"partition {place + 1} gives {listed(names)} other labels than the rest."
            fix = f"Store the labels as a column, or list them in labels=. Or: {IN_MEMORY}"
            raise GenstoryError(message, fix=fix)
        is_own = op.positions(rows_of(model)) >= self.sample_rows
        lines = (
            replace(v, weight=v.weight * is_own) if v.is_observed else v for v in model.variables
        )
        return replace(model, variables=tuple(lines))


def _of_partition[T](
    token: str,
    binder: bytes,
    most: float,
    function: Callable[[BoundModel], T],
    place: int,
    read: Reader,
) -> T:
    model = _KEPT.get(token, place)
    if model is None:
        model = pickle.loads(binder)(place, read())
        numbers = sum(np.size(x.detail) for x in model.rows.values())
        _KEPT.offer(token, place, model, _COPIES * BYTES_PER_NUMBER * numbers, most)
    return function(model)


class PartitionSource:
    def __init__(self, parts: Parts, binder: _Binder) -> None:
        token = uuid4().hex
        self._parts, most = parts, BYTES_PER_GB * gigabytes_from(KEPT_VARIABLE, KEPT_GB)
        self._task = partial(_of_partition, token, cloudpickle.dumps(binder), most)
        weakref.finalize(self, _KEPT.forget, token)
        self.growth = 1 + max(binder.lengths) / len(binder.sample)
        self.counts: Counter[str] = self.fold(partial(_counts, binder.sample_rows), added)
        unchecked = cloudpickle.dumps(replace(binder, checked=False))  # once is enough
        self._task = partial(_of_partition, token, unchecked, most)
        self.observation_count = float(self.counts[_OBSERVATIONS])

    def fold[T](self, function: Callable[[Any], T], combine: Callable[[Sequence[T]], T]) -> T:
        return self._parts.fold(partial(self._task, function), combine)


def _counts(sample_rows: int, model: BoundModel) -> Counter[str]:
    """Of observations, of rows that are not left out, and of each line's missing values."""
    rows, counts = rows_of(model), Counter[str]()
    is_own = op.positions(rows) >= sample_rows
    for variable in model.observed:
        counts[variable.name] = int(np.sum((variable.missing * is_own).detail))
    observations = observation_count(with_missing_latents(model).filled)
    totals: Any = {_OBSERVATIONS: observations, _ROWS: rows.size - sample_rows}
    return counts + Counter(totals)


def read_partitions(script: Script, data: Any) -> tuple[Script, Table]:
    """A few weighted rows, if the story has sufficient statistics; else a sample of the rows."""
    try:
        return reduce_partitions(script, data)
    except GenstoryError as error:
        if error.fix != IN_MEMORY:
            raise
    return _summed_table(script, open_parts(data, partial(wanted_columns, script)))


def _summed_table(script: Script, parts: Parts) -> tuple[Script, Table]:
    """The settled story, and a sample of the rows that knows the way to them all."""
    with _without_row_numbers():
        script, model, seen = _sampled(script, parts)
        sample = seen.rows
        refuse_dependent_rows(script, model, sample)
    binder = _Binder(script, sample, rows_of(model).size, _schema(model), seen.lengths)
    if model.summands:
        points = parts.fold(partial(_condensed, binder), gathered)
        statistics = {key: statistic_of(x, points[key]) for key, x in model.summands.items()}
        binder = replace(binder, statistics=statistics)
    source, table = PartitionSource(parts, binder), as_table(sample)
    message = (
        f"The likelihood is summed over {counted(source.counts[_ROWS], 'row')} in "
        f"{counted(len(parts), 'partition')}. The story is read with a sample of "
        f"{len(sample):,}, which has every label."
    )
    notices = [Notice(PARTITIONED, message), *parts.notices]
    notices += _count_notices(model, source.counts, sum(seen.lengths))
    makers = {name: partial(table.__getitem__, name) for name in table}
    return script, Table(makers, notices, source, binder.statistics)


def _condensed(binder: _Binder, place: int, read: Reader) -> dict[str, Points]:
    return condensed(binder.sample_rows, binder(place, read()))


def _sampled(script: Script, parts: Parts) -> tuple[Script, BoundModel, Survey]:
    """The first survey shows which columns hold labels; a second has all of those, if need be."""
    seen = survey(parts, ())
    table = as_table(seen.rows)
    model = bind(script, table, checked=False)
    coded = (x.column for x in model.data_inputs if x.labels is not None and x.column)
    headers = {header for name in coded for header in model.headers.get(name, ())}
    if any(map(seen.may_lack_labels, headers)):
        seen = survey(parts, headers)
        table = as_table(seen.rows)
    script = settled(script, table)
    return script, bind(script, table), seen


def _schema(model: BoundModel) -> dict[str, object]:
    """What must be the same in every partition, for the parameters to mean the same."""
    inputs = {x.column: x.labels for x in model.data_inputs if x.column and x.labels}
    unknowns = {
        u.name: [(axis, model.coordinate(axis)) for axis in u.axes if not row_axis((axis,))]
        for u in model.unknowns
    }
    return {**inputs, **unknowns}


def _count_notices(model: BoundModel, counts: Counter[str], read: int) -> Iterator[Notice]:
    if left := read - counts[_ROWS]:
        message = f"Left out: {counted(left, 'row')} of {read:,}, for lack of a value."
        yield Notice("rows_left_out", message)
    for variable in model.observed:
        if count := counts[variable.name]:
            yield missing_notice(variable, count)


@contextmanager
def _without_row_numbers() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        error.row = None  # it counts within a sample or a partition, which the user cannot follow
        raise
