"""A bound model's expressions as formulas, with a subscript for each axis."""

from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from itertools import count, product
from typing import Any

import numpy as np
import sympy as sp

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes, Axis
from genstory.algebra.expression import ONE, Expression, constant, postorder, symbols_in
from genstory.algebra.operation import Op
from genstory.model.bound import BoundModel, Unknown
from genstory.names import canonical
from genstory.syntax.printing import name_text
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import log_of, total
from genstory.teaching.formulas.evaluation import FUNCTIONS
from genstory.teaching.formulas.nodes import (
    Formula,
    Index,
    Indicator,
    Letter,
    NotDerivable,
    Sigmoid,
    element,
    letter,
)

type Subscripts = Mapping[Axis, Formula]

_MOST_NODES = 400  # of one expression, written out; a longer formula teaches nothing
_MOST_WRITTEN_OUT = 12  # terms of a sum over a literal vector
_LARGEST_DENOMINATOR = 12


def _where(condition: Formula, a: Formula, b: Formula) -> Formula:
    holds = condition if isinstance(condition, Indicator) else _differs(condition, 0)
    return holds * a + (1 - holds) * b


def _differs(a: Formula, b: Formula) -> Formula:
    return Indicator(nodes.NOT_EQUAL, a, b)


_ELEMENTWISE: dict[Op, Callable[..., Formula]] = {
    **{operation: function for function, operation in FUNCTIONS.items()},
    Op.ADD: sp.Add,
    Op.SUBTRACT: lambda a, b: a - b,
    Op.MULTIPLY: sp.Mul,
    Op.SCALE: sp.Mul,
    Op.DIVIDE: lambda a, b: a / b,
    Op.NEGATIVE: lambda x: -x,
    Op.POWER: sp.Pow,
    Op.SQUARE: lambda x: x**2,
    Op.SQRT: sp.sqrt,
    Op.EXPM1: lambda x: sp.exp(x) - 1,
    Op.LOG1P: lambda x: sp.log(1 + x),
    Op.HYPOT: lambda a, b: sp.sqrt(a**2 + b**2),
    Op.MINIMUM: lambda a, b: _where(Indicator(nodes.LESS, a, b), a, b),
    Op.MAXIMUM: lambda a, b: _where(Indicator(nodes.LESS, b, a), a, b),
    Op.LOGADDEXP: lambda a, b: sp.log(sp.exp(a) + sp.exp(b)),
    Op.WHERE: _where,
    Op.EQUAL: lambda a, b: Indicator(nodes.EQUAL, a, b),
    Op.NOT_EQUAL: _differs,
    Op.LESS: lambda a, b: Indicator(nodes.LESS, a, b),
    Op.LESS_EQUAL: lambda a, b: Indicator(nodes.AT_MOST, a, b),
    Op.LOGICAL_AND: lambda a, b: _where(a, _where(b, 1, 0), 0),
    Op.LOGICAL_OR: lambda a, b: _where(a, 1, _where(b, 1, 0)),
    Op.GAMMALN: lambda x: sp.log(sp.gamma(x)),
    Op.LOG_NDTR: lambda x: sp.log(nodes.NormalCdf(x)),
    Op.LOG_SIGMOID: lambda x: sp.log(Sigmoid(x)),
    Op.LOG_ONE_MINUS_EXP: lambda x: sp.log(1 - sp.exp(x)),
}


def number(value: float) -> Formula:
    """A fraction where it is a simple one, since those cancel exactly."""
    if not np.isfinite(value):
        raise NotDerivable("a part of its density has no formula here")
    fraction = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return sp.Rational(fraction) if float(fraction) == value else sp.Float(value)


def signs(values: Expression) -> dict[str, Any]:
    """What SymPy may assume of these numbers."""
    least = np.min(values.detail, initial=np.inf)
    return {"positive": True} if least > 0 else {"nonnegative": True} if least == 0 else {}


class Translator:
    """Gives each symbol, axis and constant of a model one letter, which no other has.

    `whole` has the unknowns that are written as vectors or matrices, with their axes.
    """

    def __init__(self, model: BoundModel, whole: Mapping[Expression, Axes]) -> None:
        self.model, self.whole = model, whole
        self.constants: list[Letter] = []  # that were named here, and so need their values shown
        names = (*(u.name for u in model.unknowns), *(x.symbol.detail for x in model.data_inputs))
        self._taken = {canonical(name) for name in names}
        self.meanings: dict[Letter, tuple[Formula, ...]] = {}  # of those that are formulas
        self._is_inside = False  # a meaning, which is written out in full
        self._made: dict[Any, Any] = {}

    def fresh(self, *wanted: str, mark: str = "") -> str:
        """The first of the names that is free, or else the first with a number."""
        numbered = (f"{wanted[0].rstrip('0')}{number}" for number in count(1))
        name = next(
            n
            for names in (wanted, numbered)
            for n in names
            if canonical(n) + mark not in self._taken
        )
        self._taken.add(canonical(name) + mark)
        return name

    def _once(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def index(self, axis: Axis, weight: Expression = ONE) -> Index:
        """Rows have one index for each way of weighting them, and each its own count."""

        def size() -> Letter:
            names = ("n", "N") if axis.kind == ROW else ("d", "D") if is_entry else ("K", "M")
            return self.named(op.total(weight, (axis,)), *names)

        is_entry = axis.name.endswith("_dim")
        names = "ith" if axis.kind == ROW else "jlhkm" if is_entry else "klmhj"
        spelling = self._once(("spelling", axis), lambda: self.fresh(*names))
        key = (axis.name, axis.size, weight.detail.tobytes())
        counted = self._once(("count", *key), size)
        made: Index = self._once((axis, *key), lambda: nodes.index(spelling, axis, counted, weight))
        return made

    def named(self, value: Expression, *names: str, event: Axes = ()) -> Letter:
        """A new letter for numbers."""
        axes = _rows_first(axis for axis in value.axes if axis not in event)
        self.constants.append(letter(self.fresh(*names), value, axes, event, **signs(value)))
        return self.constants[-1]

    def unknown(self, unknown: Unknown) -> Formula:
        """The unknown's general element, such as θₖ."""
        base = self._letter(unknown.symbol, self.whole.get(unknown.symbol, ()))
        return element(base, *map(self.index, base.axes))

    def _letter(self, symbol: Expression, event: Axes = ()) -> Letter:
        def make() -> Letter:
            if symbol in self.model.rows:
                values, axes = self.model.rows[symbol], _rows_first(symbol.axes)
                columns = {x.column for x in self.model.data_inputs if x.formula is None}
                spelling = name_text(symbol.detail) if symbol.detail in columns else symbol.detail
                axes = tuple(axis for axis in axes if axis not in event)
                return letter(spelling, values, axes, event, **signs(values))
            (unknown,) = self.model.unknowns_in([symbol])
            sign: dict[str, Any] = (
                {"positive": True} if self.model.filled.ranges[symbol][0] >= 0 else {}
            )
            axes = tuple(axis for axis in unknown.axes if axis not in event)
            return letter(unknown.name.replace("÷", "/"), symbol, axes, event, **sign)

        made: Letter = self._once((symbol, event), make)
        return made

    def position(self, labels: tuple[Any, ...], place: int) -> Letter:
        """A label, as a subscript."""
        label = labels[place]
        spelling = name_text(label) if isinstance(label, str) else str(label)
        made: Letter = self._once((labels, place), lambda: letter(spelling, constant(place)))
        return made

    def filled(self, x: Expression) -> Expression:
        return op.substitute(x, self.model.rows)

    def formula(self, x: Expression, at: Subscripts) -> Formula:
        """One element of the expression."""
        if not at.keys() >= set(x.axes):
            raise NotDerivable("it has a whole vector where a formula here needs one number")
        sizes: dict[Expression, int] = {}
        for node in postorder([x]):
            sizes[node] = 1 + sum(sizes[argument] for argument in node.arguments)
        if sizes[x] > _MOST_NODES:
            raise NotDerivable("its formulas are too long to be read")
        return self._formula(x, at)

    def _formula(self, x: Expression, at: Subscripts) -> Formula:
        if x.is_constant:
            return self._constant(x, at)
        if not self._is_inside and self._is_worked_from_data(x):
            base = self._once(x, lambda: self._abbreviation(x))
            return element(base, *(at[axis] for axis in base.axes))
        if x.operation == Op.SYMBOL:
            if x in self.whole:
                raise NotDerivable(f"{x.detail} is used both whole and element by element")
            base = self._letter(x)
            return element(base, *(at[axis] for axis in base.axes))
        if x.operation in (Op.EQUAL, Op.NOT_EQUAL) and (label := self._label(*x.arguments)):
            return _ELEMENTWISE[x.operation](self._formula(x.arguments[0], at), label)
        if x.operation in _ELEMENTWISE:
            return _ELEMENTWISE[x.operation](*(self._formula(a, at) for a in x.arguments))
        if x.operation in (Op.SUM, Op.CONTRACT, Op.LOGSUMEXP):
            return self._sum(x, at)
        if x.operation == Op.STACK:
            return self._stacked(x, at)
        if x.operation in (Op.TAKE, Op.RENAME):
            return self._formula(x.arguments[0], self._inner(x, at))
        raise NotDerivable(f"it has a {x.operation.replace('_', ' ')}, which has no formula here")

    def _is_worked_from_data(self, x: Expression) -> bool:
        """A vector of columns, or a centred column, which would be long each time it appeared."""
        if not x.arguments or not any(axis.kind == ROW for axis in x.axes):
            return False
        statistics = {s for s in self.model.statistics.values() if np.any(s.detail % 1)}
        is_long = x.operation == Op.STACK or statistics & set(postorder([x]))
        return bool(is_long) and not self.model.unknowns_in([x])

    def _abbreviation(self, x: Expression) -> Letter:
        names = [quantity.name for quantity in self.model.definitions if quantity.value is x]
        base = self.named(self.filled(x), *names, "z", "u", "v")
        at = {axis: self.index(axis) for axis in x.axes}
        is_vector = x.operation == Op.STACK
        self._is_inside = True
        parts = tuple(self._formula(part, at) for part in (x.arguments if is_vector else [x]))
        self._is_inside = False
        self.meanings[base] = parts
        return base

    def _label(self, column: Expression, code: Expression) -> Letter | None:
        labels = next((x.labels for x in self.model.data_inputs if x.symbol is column), None)
        is_code = (
            labels and code.is_constant and not code.axes and code.detail in range(len(labels))
        )
        return self.position(labels, int(code.detail)) if labels and is_code else None

    def _constant(self, x: Expression, at: Subscripts) -> Formula:
        if not x.axes:
            names = [name for name, value in self.model.statistics.items() if value is x]
            if not names or x.detail % 1 == 0:
                return number(float(x.detail))
            return self._once(x, lambda: self.named(x, names[0]))
        base = self._once(x, lambda: self.named(x, "c", "u"))
        return element(base, *(at[axis] for axis in base.axes))

    def _inner(self, x: Expression, at: Subscripts) -> Subscripts:
        """The subscripts of what is indexed or renamed."""
        if x.operation == Op.RENAME:
            return {**at, **{old: at[new] for old, new in x.detail}}
        picks = zip(x.detail, x.arguments[1:], strict=True)
        return {**at, **{axis: self._subscript(axis, pick, at) for axis, pick in picks}}

    def _subscript(self, axis: Axis, pick: Expression, at: Subscripts) -> Formula:
        if pick.is_constant and not pick.axes:
            return self.position(self.model.coordinate(axis), int(pick.detail))
        if pick.is_constant and len(pick.axes) == 1:
            places = np.arange(pick.axes[0].size)
            lag = int(places[-1] - pick.detail[-1])
            if np.array_equal(pick.detail, np.maximum(places - lag, 0)):
                return at[pick.axes[0]] - lag
        return self._formula(pick, at)

    def _stacked(self, x: Expression, at: Subscripts) -> Formula:
        labels, subscript = self.model.coordinate(x.detail), at[x.detail]
        parts = {self.position(labels, place): part for place, part in enumerate(x.arguments)}
        if subscript in parts:
            return self._formula(parts[subscript], at)
        cases = (Indicator(nodes.EQUAL, subscript, k) * self._formula(parts[k], at) for k in parts)
        return sp.Add(*cases)

    def places(self, axes: Axes, inside: Iterable[Expression], at: Subscripts) -> list[Subscripts]:
        """The subscripts of a sum's terms: of each, for a literal vector; else of a general one."""
        stacks = (node for node in postorder(inside) if node.operation == Op.STACK)
        stacked = {node.detail.name for node in stacks if not self._is_worked_from_data(node)}
        in_use = set().union(*map(nodes.free_indexes, at.values()))

        def choices(axis: Axis) -> list[Formula]:
            if axis.name in stacked and axis.size <= _MOST_WRITTEN_OUT:
                return [self.position(self.model.coordinate(axis), k) for k in range(axis.size)]
            twins = (self.index(axis.twin(copy)) for copy in count())
            return [next(index for index in twins if index not in in_use)]

        return [dict(zip(axes, each, strict=True)) for each in product(*map(choices, axes))]

    def _sum(self, x: Expression, at: Subscripts) -> Formula:
        terms = []
        for place in self.places(x.detail, x.arguments, {axis: at[axis] for axis in x.axes}):
            body = sp.Mul(*(self._formula(part, {**at, **place}) for part in x.arguments))
            body = sp.exp(body) if x.operation == Op.LOGSUMEXP else body
            terms.append(total(body, (s for s in place.values() if isinstance(s, Index))))
        return log_of(sp.Add(*terms)) if x.operation == Op.LOGSUMEXP else sp.Add(*terms)

    def matrix(self, x: Expression, event: Axes, at: Subscripts, *names: str) -> Formula:
        """The expression as a whole vector or matrix. `names` are for one that is all numbers."""
        if x.is_constant:
            if len(event) == 1 and x.equals(0):
                return sp.S.Zero
            spread = op.add_all([x, *(op.positions(axis) < 0 for axis in event)])
            base = self.named(spread, *names or ("A",), event=event)
            return element(base, *(at[axis] for axis in base.axes))
        if x.operation == Op.SYMBOL and set(event) <= set(x.axes):
            if x not in self.model.rows and self.whole.get(x) != event:
                raise NotDerivable(f"{x.detail} is used both whole and element by element")
            base = self._letter(x, event)
            return element(base, *(at[axis] for axis in base.axes))
        if x.operation == Op.TAKE and not set(x.detail) & set(event):
            return self.matrix(x.arguments[0], event, self._inner(x, at))
        if x.operation == Op.INVERSE:
            return nodes.inverse(self.matrix(x.arguments[0], event, at))
        is_whole = [bool(set(event) & set(part.axes)) for part in x.arguments]
        scales = x.operation in (Op.MULTIPLY, Op.DIVIDE) and is_whole in _SCALINGS[x.operation]
        if scales or (x.operation in (Op.ADD, Op.SUBTRACT, Op.NEGATIVE) and all(is_whole)):
            parts = (
                self.matrix(part, event, at, *names) if whole else self.formula(part, at)
                for part, whole in zip(x.arguments, is_whole, strict=True)
            )
            return _ELEMENTWISE[x.operation](*parts)
        if not self.model.unknowns_in(symbols_in(x)):
            return self.matrix(self.filled(x), event, at, *names)
        raise NotDerivable("a vector or a matrix in it is built from its elements")


_SCALINGS = {Op.MULTIPLY: ([True, False], [False, True]), Op.DIVIDE: ([True, False],)}


def _rows_first(axes: Iterable[Axis]) -> Axes:
    return tuple(sorted(axes, key=lambda axis: axis.kind != ROW))
