"""Save a fit as plain values, and load it by binding its story to its data again.

Every later version must read format 1: add keys with defaults, and never change one's meaning.
"""

import os
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import isclose, isfinite
from typing import Any

import cloudpickle
import numpy as np

from genstory.algebra.axes import ROW, Axis
from genstory.algebra.expression import constant
from genstory.binder.bind import bind, settled
from genstory.binder.resolve.columns import named_column
from genstory.binder.resolve.options import read_families
from genstory.binder.resolve.script import Script
from genstory.data.columns.fields import factorise
from genstory.data.columns.table import PARTITIONED, Column, Table
from genstory.data.files.text import read_bytes, source_name
from genstory.data.files.writing import write_whole
from genstory.errors import GenstoryError, Notice, listed
from genstory.exact.solve import solve
from genstory.fitted import Fitted
from genstory.inference.adjusted.method import interior_values
from genstory.inference.point.likelihood import log_likelihood
from genstory.inference.point.profile import profiler
from genstory.inference.posterior.run import Settings
from genstory.library.families.registry import name_of
from genstory.model.bound import BoundModel
from genstory.model.labelling import read_values
from genstory.names import Named, canonical, resolved
from genstory.report.saved.netcdf import packed, unpacked
from genstory.results import Check, Oversized, PointEstimate
from genstory.workflow.forward.values import own_functions

type Record = dict[str, Any]
type Path = str | os.PathLike[str]

# Two log likelihoods this close are one: latents are integrated out only to a tolerance.
_SAME_SHARE, _SAME_NATS = 1e-6, 1e-3
_SETTINGS = ("draws", "chains", "seed", "sampler", "fast", "tune", "target_accept")
_CATEGORY_FLAGS = ("is_categorical", "is_unordered")
_METHOD = ("reml", "errors", "cluster")
_BY_NAME = ("point", "se", "element_status", "latents")
_TOTALS = ("log_likelihood", "parameter_count", "observation_count")


def save_fit(fitted: Fitted, path: Path) -> None:
    write_whole(path, _contents(fitted))


def pickled(fitted: Fitted) -> tuple[bytes, bytes]:
    """The saved file and the story's own code, which is all that a pickle of a fit need hold."""
    options = {"functions": own_functions(fitted.script), "families": fitted.script.families}
    return b"".join(_contents(fitted)), cloudpickle.dumps((fitted.exact._make_story, options))


def unpickled(contents: bytes, code: bytes) -> Fitted:
    idata, record = unpacked(contents, "the pickle")
    return _rebuilt(record, idata, "the pickle", *pickle.loads(code))


def _contents(fitted: Fitted) -> list[bytes | memoryview]:
    script, model = fitted.script, fitted.model
    used = dict.fromkeys(header for headers in model.headers.values() for header in headers)
    used |= dict.fromkeys(header for header in script.consulted if header in fitted.table)
    if fitted.mle.cluster:
        used[named_column(fitted.table, fitted.mle.cluster).name] = None
    record = {
        "story": script.text,
        "edition": script.edition,
        "constants": script.constants,
        "labels": script.given_labels,
        "functions": list(script.functions),
        "families": [name_of(family) for family in script.families],
        "penalty": fitted.penalty,
        "settings": {name: getattr(fitted.settings, name) for name in _SETTINGS},
        "data": {header: _column_record(fitted.table[header]) for header in used},
        "statistics": {key: np.array(x.detail) for key, x in fitted.table.statistics.items()},
        "schema": _schema(model),
        "reading_notices": _notice_records(model.notices),
        "mle": _estimate_record(fitted.mle),
        "map": _estimate_record(fitted.map),
        "checks": [[c.name, c.passed, c.message, c.names] for c in fitted.checks],
        "notices": _notice_records(fitted.notices),
        "methods": fitted.methods,
        "versions": dict(fitted.versions),
    }
    return packed(fitted.idata, record)


def load_fit(path: Path, make_story: Callable[..., Any], **options: Any) -> Fitted:
    """`options` are the `functions` and `families` of the story, which a file cannot hold."""
    if not isinstance(path, str | os.PathLike):
        raise GenstoryError(f"a {type(path).__name__} is not a path.", fix="Give a file's name.")
    try:
        idata, record = unpacked(read_bytes(path), source_name(path))
        return _rebuilt(record, idata, os.fspath(path), make_story, options)
    except GenstoryError:
        raise
    except (KeyError, OSError, TypeError, ValueError) as error:
        message = f"{os.fspath(path)} is damaged: it does not hold a whole fit ({error!r})."
        raise GenstoryError(message, fix="Fit the story again.") from error


def _rebuilt(
    record: Record, idata: Any, source: str, make_story: Callable[..., Any], options: Record
) -> Fitted:
    _check_options(record, source, options)
    given = {"constants": record["constants"], "labels": record["labels"], **options}
    script: Script = make_story(record["story"], **given)._script
    script = replace(script, edition=record.get("edition", 1))
    makers = {name: partial(_column, name, column) for name, column in record["data"].items()}
    table = Table(makers)
    script = settled(script, table)
    if marks := [n for n in _notices(record["reading_notices"]) if n.kind == PARTITIONED]:
        of_sample = bind(script, table).statistics.items()
        statistics = {key: constant(record["statistics"][key], x.axes) for key, x in of_sample}
        table = Table(makers, marks, None, statistics)
    model = bind(script, table, record["penalty"])
    model = replace(model, notices=_notices(record["reading_notices"]))
    schema, saved = _schema(model), record["schema"]
    if changed := sorted(n for n in {*schema, *saved} if schema.get(n) != saved.get(n)):
        raise GenstoryError(
            f"this genstory reads {listed(changed)} in {source} otherwise than when it was saved.",
            fix=f"Load it with genstory {record['versions']['genstory']}, or fit the story again.",
        )
    settings = Settings(**{k: value for k, value in record["settings"].items() if k in _SETTINGS})
    mle, mode = (_estimate(record[kind], kind, model, settings.fast) for kind in ("mle", "map"))
    if (record["functions"] or record["families"]) and not model.partitions:
        _check_user_code(model, (mle, mode), source)
    return Fitted(
        script=script,
        table=table,
        model=model,
        settings=settings,
        penalty=record["penalty"],
        mle=mle,
        map=mode,
        idata=idata,
        exact=solve(script, model, make_story, table),
        checks=tuple(Check(c[0], c[1], c[2], tuple(c[3])) for c in record["checks"]),
        notices=_notices(record["notices"]),
        methods=tuple(record["methods"]),
        versions=tuple(record["versions"].items()),
    )


def _check_options(record: Record, source: str, options: Record) -> None:
    if strays := options.keys() - {"functions", "families"}:
        fix = "It takes only functions= and families=; all else is in the file."
        raise GenstoryError(f"load has no option {listed(sorted(strays))}.", fix=fix)
    given = {
        "functions": {canonical(name) for name in options.get("functions") or ()},
        "families": set(map(name_of, read_families(options.get("families") or ()))),
    }
    for kind, names in given.items():
        if lacking := [name for name in record[kind] if name not in names]:
            raise GenstoryError(
                f"the story in {source} has its own {listed(lacking)}, and a file holds no code.",
                fix=f"Pass the same {kind} again: genstory.load(path, {kind}=…).",
            )


def _check_user_code(model: BoundModel, estimates: Sequence[PointEstimate], source: str) -> None:
    """The functions that were passed must give the likelihood that was saved."""
    for estimate in (each for each in estimates if not each.reml):
        values = interior_values(model, estimate)
        if len(values) == len(model.parameters) and isfinite(saved := estimate.log_likelihood):
            now = log_likelihood(model, values)
            if not isclose(now, saved, rel_tol=_SAME_SHARE, abs_tol=_SAME_NATS):
                raise GenstoryError(
                    f"with these functions the log likelihood is {now:.6g}, "
                    f"but {source} was saved with {saved:.6g}.",
                    fix="Pass the functions and families that it was fitted with.",
                )


def _schema(model: BoundModel) -> Record:
    """For each name, all that fixes the meaning of its saved numbers."""

    def extent(axis: Axis) -> object:
        return axis.size if axis.kind == ROW else list(model.coordinate(axis))

    codings = {data_input.symbol: data_input.labels for data_input in model.data_inputs}
    schema: Record = {
        unknown.name: {
            "role": "latent" if unknown.is_latent else "parameter",
            "axes": [extent(axis) for axis in unknown.axes],
            "values": list(unknown.labels or ()),
        }
        for unknown in model.unknowns
        if not unknown.is_hidden
    }
    for variable in model.observed:
        schema[variable.name] = {
            "role": "observed",
            "family": variable.distribution.family.name,
            "axes": [axis.size for axis in variable.symbol.axes if axis.kind == ROW],
            "values": list(codings.get(variable.symbol) or ()),
        }
    return schema


def _column_record(column: Column) -> Record:
    labels, values = None, column.values
    if not column.is_numeric:
        labels, codes = factorise(values.ravel().tolist())
        values = codes.reshape(values.shape)
    return {
        "values": values,
        "labels": labels,
        "order": column.order,
        "element_labels": column.element_labels,
        "source": column.source,
        "row_numbers": column.row_numbers,
        "is_date": column.is_date,
        "is_boolean": column.is_boolean,
        "spellings": column.spellings,
        **{key: getattr(column, key) for key in _CATEGORY_FLAGS},
    }


def _column(name: str, record: Record) -> Column:
    values = record["values"]
    if record["labels"] is not None:
        values = np.array(np.array(record["labels"], dtype=object)[values], dtype=object)
    kept = ("source", "row_numbers", "is_date", "is_boolean", "spellings")
    listings: Record = {
        key: record[key] and tuple(record[key]) for key in ("order", "element_labels")
    }
    flags = {key: record.get(key, False) for key in _CATEGORY_FLAGS}
    return Column(name, values, **listings, **flags, **{key: record[key] for key in kept})


def _estimate_record(estimate: PointEstimate) -> Record:
    record = {
        key: getattr(estimate, key) for key in (*_BY_NAME, *_TOTALS, *_METHOD, "df", "methods")
    }
    covariance = resolved(estimate._covariance)
    record["covariance"] = covariance.message if isinstance(covariance, Oversized) else covariance
    return {**record, "notices": _notice_records(estimate.notices)}


def _estimate(record: Record, kind: Any, model: BoundModel, fast: bool) -> PointEstimate:
    parts: Record = {key: Named(record[key]) for key in _BY_NAME}
    parts |= {key: record[key] for key in (*_TOTALS, *_METHOD) if key in record}
    covariance = record["covariance"]
    parts["_covariance"] = Oversized(covariance) if isinstance(covariance, str) else covariance
    parts["df"] = Named(record.get("df", {}))
    notices = _notices(record["notices"])
    estimate = PointEstimate(kind, **parts, methods=tuple(record["methods"]), notices=notices)
    # The search for a profile starts from the saved maximum, which may have needed start=.
    start = read_values(model, interior_values(model, estimate), "the saved estimate")
    return replace(estimate, _profile=profiler(model, kind, fast, start))


def _notice_records(notices: Iterable[Notice]) -> list[list[Any]]:
    return [[notice.kind, notice.message, notice.names] for notice in notices]


def _notices(records: Iterable[Sequence[Any]]) -> tuple[Notice, ...]:
    return tuple(Notice(kind, message, tuple(names)) for kind, message, names in records)
