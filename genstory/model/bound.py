"""The bound model: all that later stages know of a story and its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, Axis
from genstory.algebra.dynamics.timeline import Timeline, one_series
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbols_in
from genstory.algebra.intervals import Range
from genstory.algebra.ranges import value_range
from genstory.data.columns.table import Label
from genstory.errors import Notice, Span
from genstory.library.families.family import RANKS, Argument, Distribution, Kind
from genstory.model.curves import Curve
from genstory.model.partitions import Partitions

type Change = Mapping[Expression, Expression]

LOWEST, HIGHEST = constant(-inf), constant(inf)


@dataclass(frozen=True, eq=False)
class Support:
    """Where an unknown can lie. Bounds may differ by element, and may hold other unknowns."""

    kind: Kind = "real"
    lower: Expression = LOWEST
    upper: Expression = HIGHEST


@dataclass(frozen=True, eq=False)
class Unknown:
    """A parameter or a latent."""

    name: str
    symbol: Expression
    axes: Axes  # in the story's order; `symbol.axes` is the order of arrays
    support: Support = Support()
    is_latent: bool = False
    pins: Array | None = None  # laid out as the symbol is; NaN where an element is free
    labels: tuple[Label, ...] | None = None  # of a Categorical's values, which are 0, 1, 2, …
    is_hidden: bool = False  # drawn jointly, and reported through its parts

    @property
    def event_axes(self) -> Axes:
        """The axes of one simplex, ordered vector or matrix."""
        return self.axes[len(self.axes) - RANKS.get(self.support.kind, 0) :]

    @property
    def is_discrete(self) -> bool:
        return self.support.kind == "integer"


@dataclass(frozen=True, eq=False)
class Censoring:
    """Where the value is only a bound: P(Y ≤ below) where `left`, P(Y > above) where `right`."""

    left: Expression
    right: Expression
    below: Expression
    above: Expression
    limits: tuple[Expression, Expression] | None = None  # of censored(lower, upper)


@dataclass(frozen=True, eq=False)
class RandomVariable:
    """One `~` line. Its density has one entry for each element over `axes`."""

    name: str
    symbol: Expression  # of the unknown, or of the data that are drawn
    value: Expression  # what is distributed: the symbol, or an invertible function of it
    distribution: Distribution
    axes: Axes
    is_observed: bool
    weight: Expression = ONE  # frequencies; zero for pinned elements and rows without their lags
    missing: Expression = ZERO  # a constant over the symbol's axes; its data there are stand-ins
    truncation: tuple[Expression, Expression] | None = None
    censoring: Censoring | None = None
    log_jacobian: Expression = ZERO
    inverse: Expression | None = None  # of a transformed value, with `symbol` standing for it
    text: str = ""  # as it was read
    span: Span = field(default_factory=Span)
    converted: tuple[tuple[Argument, Expression], ...] = ()  # such as a Gamma's mu= and sigma=
    gate: Expression | None = None  # of a hurdle, in forward sampling: the value is 0 where it is

    @property
    def counted(self) -> Expression:
        """How many times each element counts in the likelihood."""
        return self.weight * (1 - op.largest(self.missing, self.distribution.event_axes))

    @property
    def gate_symbols(self) -> list[Expression]:
        return [] if self.gate is None else symbols_in(self.gate)

    def inputs(self) -> list[Expression]:
        """All that the variable depends on."""
        limits = self.censoring.limits if self.censoring else None
        gate = () if self.gate is None else (self.gate,)
        return [*self.distribution.expressions(), *(self.truncation or ()), *(limits or ()), *gate]

    def substituted(self, change: Change) -> "RandomVariable":
        """The variable with nodes replaced in everything but `symbol` and `inverse`."""

        def put(x: Expression) -> Expression:
            return op.substitute(x, change)

        censoring = self.censoring
        if censoring:
            limits = censoring.limits and (put(censoring.limits[0]), put(censoring.limits[1]))
            parts = (censoring.left, censoring.right, censoring.below, censoring.above)
            left, right, below, above = map(put, parts)
            censoring = Censoring(left, right, below, above, limits)
        return replace(
            self,
            value=put(self.value),
            distribution=self.distribution.map(put),
            weight=put(self.weight),
            truncation=self.truncation and (put(self.truncation[0]), put(self.truncation[1])),
            censoring=censoring,
            log_jacobian=put(self.log_jacobian),
            gate=None if self.gate is None else put(self.gate),
            converted=tuple((argument, put(given)) for argument, given in self.converted),
        )


@dataclass(frozen=True, eq=False)
class Quantity:
    """A named function of unknowns and data."""

    name: str
    value: Expression
    axes: Axes  # in the story's order
    is_reported: bool = True
    text: str = ""  # the line as written; empty if it is implied


@dataclass(frozen=True, eq=False)
class DataInput:
    """Where a data symbol's values come from: a column, or other data symbols."""

    symbol: Expression
    axes: Axes  # in the data's order
    column: str | None = None  # the name in the story
    labels: tuple[Label, ...] | None = None  # if the values are positions among labels
    formula: Expression | None = None
    groups: tuple[tuple[Axis, Expression], ...] = ()  # the formula's value within each group
    # The inputs that are looked up among a process's; `formula` then only says what they rest on.
    lookup: Expression | None = None


@dataclass(frozen=True, eq=False)
class Summand:
    """What a statistic of the rows, such as mean(x), was taken over."""

    kind: str
    value: Expression  # in the data's symbols
    counts: Expression
    is_nested: bool  # whether it may rest on another statistic


@dataclass(frozen=True, eq=False)
class BoundModel:
    """A story bound to data. All but `rows` is the schema.

    Variables are in forward order. Expressions hold symbols for unknowns and for data; `filled` has
    the data put in.
    """

    unknowns: tuple[Unknown, ...]
    variables: tuple[RandomVariable, ...]
    definitions: tuple[Quantity, ...]
    data_inputs: tuple[DataInput, ...]
    labels: Mapping[str, tuple[Label, ...]]  # by axis name
    rows: Change  # each data symbol's values
    statistics: Mapping[str, Expression] = field(default_factory=dict)  # mean(x) and its kin
    headers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # behind each data name
    notices: tuple[Notice, ...] = ()
    penalty: Expression = ZERO
    typed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # lines that were rewritten
    timelines: Mapping[Axis, Timeline] = field(default_factory=dict, kw_only=True)
    fixed_rows: Mapping[Expression, Array] = field(default_factory=dict, kw_only=True)  # as pins
    # The starts and the differential equations: each one's name, text and meaning.
    unfolding: tuple[tuple[str, str, str], ...] = field(default=(), kw_only=True)
    curves: tuple[Curve, ...] = field(default=(), kw_only=True)
    # Of the statistics that this binding worked out, and was not given.
    summands: Mapping[str, Summand] = field(default_factory=dict, kw_only=True)
    partitions: Partitions | None = field(default=None, kw_only=True)  # if `rows` are a sample

    @cached_property
    def filled(self) -> "BoundModel":
        """The model with data in place of their symbols, so that only unknowns are left."""
        return self.substituted(self.rows)

    def substituted(self, change: Change) -> "BoundModel":
        def supported(unknown: Unknown) -> Unknown:
            support = unknown.support
            lower, upper = op.substitute_all([support.lower, support.upper], change)
            return replace(unknown, support=Support(support.kind, lower, upper))

        values = op.substitute_all([quantity.value for quantity in self.definitions], change)
        fixed = {x: value for x, value in change.items() if x not in self.rows}
        return replace(
            self,
            partitions=self.partitions and self.partitions.fixing(fixed),
            unknowns=tuple(map(supported, self.unknowns)),
            variables=tuple(variable.substituted(change) for variable in self.variables),
            definitions=tuple(
                replace(quantity, value=value)
                for quantity, value in zip(self.definitions, values, strict=True)
            ),
            penalty=op.substitute(self.penalty, change),
        )

    def given(self, values: Change) -> "BoundModel":
        """With some unknowns at known values, and so no longer unknown. Their lines stay."""
        fixed = self.substituted(values) if values else self
        return replace(fixed, unknowns=tuple(u for u in fixed.unknowns if u.symbol not in values))

    @property
    def parameters(self) -> tuple[Unknown, ...]:
        return tuple(unknown for unknown in self.unknowns if not unknown.is_latent)

    @property
    def latents(self) -> tuple[Unknown, ...]:
        return tuple(unknown for unknown in self.unknowns if unknown.is_latent)

    @property
    def observed(self) -> tuple[RandomVariable, ...]:
        return tuple(variable for variable in self.variables if variable.is_observed)

    def variable_of(self, unknown: Unknown) -> RandomVariable | None:
        return self._variables_by_symbol.get(unknown.symbol)

    @cached_property
    def _variables_by_symbol(self) -> dict[Expression, RandomVariable]:
        return {variable.symbol: variable for variable in reversed(self.variables)}

    @property
    def curve_latents(self) -> tuple[Unknown, ...]:
        sources = {source for curve in self.curves for source in curve.latents}
        return tuple(unknown for unknown in self.unknowns if unknown.symbol in sources)

    def unknowns_in(self, expressions: Sequence[Expression]) -> tuple[Unknown, ...]:
        symbols = set(symbols_in(*expressions))
        return tuple(unknown for unknown in self.unknowns if unknown.symbol in symbols)

    @cached_property
    def ranges(self) -> dict[Expression, Range]:
        """The least and greatest value of each unknown."""
        return {
            unknown.symbol: (
                value_range(unknown.support.lower)[0],
                value_range(unknown.support.upper)[1],
            )
            for unknown in self.unknowns
        }

    @property
    def reported(self) -> tuple[Quantity, ...]:
        """What results hold: the unknowns, then the definitions that are reported."""
        shown = (unknown for unknown in self.unknowns if not unknown.is_hidden)
        unknowns = (Quantity(u.name, labelled_value(u), u.axes) for u in shown)
        every = (*unknowns, *(quantity for quantity in self.definitions if quantity.is_reported))
        if self.partitions:  # a value for each row would be for the sample's alone
            return tuple(q for q in every if all(axis.kind != ROW for axis in q.axes))
        return every

    def timeline(self, rows: Axis) -> Timeline:
        return self.timelines.get(rows) or one_series(rows)

    def coordinate(self, axis: Axis) -> tuple[Label, ...]:
        return self.labels.get(axis.name) or tuple(range(axis.size))


def labelled_value(unknown: Unknown) -> Expression:
    """The unknown as the story means it: a Categorical's label, where labels are numbers."""
    labels = unknown.labels
    if labels is None or any(isinstance(label, str) for label in labels):
        return unknown.symbol
    axis = Axis(ROW + 1, "label", len(labels))
    return op.take(constant(labels, (axis,)), {axis: unknown.symbol})


def dimension_name(axis: Axis) -> str:
    """The axis as xarray and PyMC name it."""
    return axis.name + "_bis" * axis.copy
