"""How a story was read: each line with its role, shape and support."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from genstory.algebra.axes import ROW, Array, Axes, Axis, arrange, size_of
from genstory.algebra.expression import Expression
from genstory.algebra.operation import Op
from genstory.data.columns.table import Label
from genstory.errors import Notice, counted, encodable, listed, printable
from genstory.model.bound import BoundModel, DataInput, RandomVariable, Unknown
from genstory.plan.density.sufficient_statistics import FEWEST_ROWS, fast_paths
from genstory.report.tables.words import columns, element_label, number

_WHEN_SAMPLING = "NUTS runs as machine code, in a whitened frame if the curvature can be trusted"
_WIDEST = 56  # a longer line has its meaning underneath
_KINDS = {
    "simplex": "on the simplex",
    "covariance": "among covariance matrices",
    "correlation": "among correlation matrices",
}


@dataclass(frozen=True)
class ReadLine:
    name: str
    role: str  # parameter, latent, observed, input or definition
    text: str
    meaning: str
    typed: tuple[str, ...] = ()  # the lines of a book's notation that `text` is the plain form of


@dataclass(frozen=True, repr=False)
class Reading:
    """How a story is read with some data. Print it, or look through its `lines`.

    >>> import genstory as gs
    >>> reading = gs.Story("p ~ Beta(2, 2); x ~ Bernoulli(p)").explain({"x": list("HHTHT")})
    >>> [line.meaning for line in reading.lines]
    ['parameter in (0, 1)', 'observed, 5 rows; H is 1']
    """

    lines: tuple[ReadLine, ...]
    notices: tuple[Notice, ...] = ()
    fast_paths: tuple[str, ...] = ()

    def __repr__(self) -> str:
        notes = [f"Note: {notice}" for notice in self.notices]
        notes += [f"Fast path: {path}" for path in self.fast_paths]
        parts = (lines_text(self.lines), "\n".join(map(printable, notes)))
        return encodable("\n\n".join(filter(None, parts)))

    def _repr_html_(self) -> str:
        from genstory.report.tables.templating import render

        return render("reading", reading=self)


def reading(model: BoundModel, fast: bool = True) -> Reading:
    many = any(size_of(variable.axes) >= FEWEST_ROWS for variable in model.observed)
    paths = (*fast_paths(model), *([_WHEN_SAMPLING] if many else [])) if fast else ()
    paths = () if model.partitions else paths
    return Reading(read_lines(model), model.notices, paths)


def lines_text(lines: Sequence[ReadLine]) -> str:
    rows: list[Sequence[str]] = []
    for line in lines:
        text = f"  ↳ {line.text}" if line.typed else line.text
        rows += [[typed] for typed in line.typed]
        rows += [[text], ["    ", line.meaning]] if len(text) > _WIDEST else [[text, line.meaning]]
    return "\n".join(columns(rows, (False, False), gap=4))


def read_lines(model: BoundModel) -> tuple[ReadLine, ...]:
    """Unknowns with no line, then the lines as they were written, then definitions and inputs."""
    unknowns = {unknown.symbol: unknown for unknown in model.filled.unknowns}
    written = sorted(model.filled.variables, key=lambda variable: variable.span.start)
    lines = [
        _observed(model, variable)
        if variable.is_observed
        else _drawn(model, unknowns[variable.symbol], variable)
        for variable in written
    ]
    bare = (_drawn(model, u, None) for u in unknowns.values() if model.variable_of(u) is None)
    made = (*lines, *_definitions(model))
    typed = (replace(line, typed=model.typed.get(line.name, ())) for line in made)
    unfolding = (ReadLine(name, "definition", text, role) for name, text, role in model.unfolding)
    return (*bare, *typed, *unfolding, *_inputs(model))


def _drawn(model: BoundModel, unknown: Unknown, variable: RandomVariable | None) -> ReadLine:
    role = "latent" if unknown.is_latent else "parameter"
    parts = [" ".join(filter(None, (role, _support(model, unknown)))), _shape(model, unknown.axes)]
    notes = [", ".join(filter(None, parts))]
    if unknown.labels and any(isinstance(label, str) for label in unknown.labels):
        notes.append(listed(f"{label} is {k}" for k, label in enumerate(unknown.labels)))
    if unknown.pins is not None:
        notes.append(f"pinned: {listed(_pins(model, unknown, unknown.pins), 4)}")
    if variable is None:
        notes.append("no prior (flat)")
    return ReadLine(
        unknown.name, role, variable.text if variable else unknown.name, "; ".join(notes)
    )


def _pins(model: BoundModel, unknown: Unknown, pins: Array) -> Iterator[str]:
    values = arrange(pins, unknown.symbol.axes, unknown.axes)
    for index in np.argwhere(~np.isnan(values)):
        labels = (model.coordinate(axis)[k] for axis, k in zip(unknown.axes, index, strict=True))
        yield f"{element_label(unknown.name, labels)} = {number(values[*index], digits=6)}"


def _support(model: BoundModel, unknown: Unknown) -> str:
    support = unknown.support
    if support.kind in _KINDS:
        return _KINDS[support.kind]
    if unknown.labels:
        return f"among {listed(unknown.labels, joint='or')}"
    lower, upper = _bound(model, support.lower), _bound(model, support.upper)
    if unknown.is_discrete:
        ends = [f"from {lower}"] * (lower != "-∞") + [f"to {upper}"] * (upper != "∞")
        return " ".join(["among the integers", *ends])
    interval = "" if (lower, upper) == ("-∞", "∞") else f"in ({lower}, {upper})"
    return f"{interval} in rising order".strip() if support.kind == "ordered" else interval


def _bound(model: BoundModel, bound: Expression) -> str:
    if not bound.is_constant:
        names = listed(unknown.name for unknown in model.unknowns_in([bound]))
        return names if bound.operation == Op.SYMBOL else f"a bound set by {names}"
    values = np.unique(bound.detail)
    if len(values) > 1:
        return "each element's own bound"
    return {inf: "∞", -inf: "-∞"}.get(values[0]) or number(values[0], digits=6)


def _shape(model: BoundModel, axes: Axes) -> str:
    element_axes = [axis for axis in axes if axis.kind != ROW]
    words = ["one a row"] if len(element_axes) < len(axes) else []
    if element_axes:
        sizes = " × ".join(f"{axis.size:,}" for axis in element_axes)
        noun = "value" if sizes == "1" else "values"
        over = ") × (".join(
            filter(None, dict.fromkeys(_labels(model, axis) for axis in element_axes))
        )
        words = [" ".join(filter(None, (sizes, noun, "a row" * len(words), over and f"({over})")))]
    return "".join(words)


def _labels(model: BoundModel, axis: Axis) -> str:
    labels = model.coordinate(axis)
    return "" if labels == tuple(range(axis.size)) else _some(labels)


def _some(labels: Sequence[Label]) -> str:
    shown = labels if len(labels) <= 5 else (*labels[:2], "…", labels[-1])
    return ", ".join(map(str, shown))


def _extent(model: BoundModel, axes: Axes) -> str:
    sizes = (axis.size for axis in axes if axis.kind == ROW)
    rows = ["all partitions' rows" if model.partitions else counted(n, "row") for n in sizes]
    entry = _shape(model, tuple(axis for axis in axes if axis.kind != ROW))
    return " of ".join(filter(None, (*rows, entry))) or "one value"


def _observed(model: BoundModel, variable: RandomVariable) -> ReadLine:
    data_input = next(
        data_input for data_input in model.data_inputs if data_input.symbol is variable.symbol
    )
    notes = [
        f"observed, {_extent(model, data_input.axes)}",
        *_coding(variable, data_input),
        *_source(model, data_input),
    ]
    if model.partitions:  # the counts would be the sample's
        return ReadLine(variable.name, "observed", variable.text, "; ".join(notes))
    flags = {"missing": variable.missing}
    if variable.censoring:
        left, right = variable.censoring.left, variable.censoring.right
        flags |= {
            "left-censored": left * (1 - right),
            "right-censored": right * (1 - left),
            "censored to an interval": left * right,
        }
    for word, flag in flags.items():
        if flag.is_constant and (count := np.count_nonzero(flag.array(data_input.axes))):
            notes.append(f"{count:,} {word}")
    if variable.weight.is_constant and not variable.weight.equals(1):
        weights = variable.weight.array(variable.axes)
        if not np.isin(weights, (0, 1)).all():
            notes.append(f"weights sum to {number(weights.sum(), digits=6)}")
        elif not weights.all():
            notes.append(f"{np.count_nonzero(weights):,} in the likelihood")
    return ReadLine(variable.name, "observed", variable.text, "; ".join(notes))


def _coding(variable: RandomVariable, data_input: DataInput) -> Iterator[str]:
    if not data_input.labels:
        return
    if variable.distribution.family.is_ordinal:
        yield " < ".join(map(str, data_input.labels))
    elif variable.distribution.family.labelled:
        yield f"labels {_some(data_input.labels)}"
    elif data_input.labels != (0, 1):
        yield f"{data_input.labels[-1]} is 1"


def _source(model: BoundModel, data_input: DataInput) -> Iterator[str]:
    headers = model.headers.get(data_input.column or "", ())
    if headers and headers != (data_input.column,):
        yield f"from column{'s' * (len(headers) > 1)} {_some(headers)}"


def _definitions(model: BoundModel) -> Iterator[ReadLine]:
    for quantity in model.definitions:
        sources = listed(unknown.name for unknown in model.unknowns_in([quantity.value]))
        written = "definition" if quantity.text else f"follows from {sources}"
        kind = written if sources else "definition from the data"
        meaning = ", ".join(filter(None, (kind, _shape(model, quantity.axes))))
        text = quantity.text or quantity.name
        yield ReadLine(quantity.name, "definition", text, meaning)


def _inputs(model: BoundModel) -> Iterator[ReadLine]:
    drawn = {variable.name for variable in model.observed}
    data_inputs = {f.column: f for f in model.data_inputs if f.column}
    for name, data_input in data_inputs.items():
        if name not in drawn:
            notes = [f"input, {_extent(model, data_input.axes)}", *_source(model, data_input)]
            if data_input.labels:
                notes.append(
                    f"{counted(len(data_input.labels), 'label')} ({_some(data_input.labels)})"
                )
            yield ReadLine(name, "input", name, "; ".join(notes))
