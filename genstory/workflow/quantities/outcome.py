"""The line that a story explains, and its mean and its tails at given values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, STATE, Axes, Axis, without
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.algebra.operation import Op
from genstory.errors import GenstoryError, listed
from genstory.library.families.family import Distribution
from genstory.library.families.multivariate import MIXTURE
from genstory.model.bound import HIGHEST, LOWEST, BoundModel, RandomVariable, Unknown
from genstory.names import canonical
from genstory.workflow.forward.ancestral import at_values, needs, recorded
from genstory.workflow.forward.conditioned import is_lag, lagged_symbols
from genstory.workflow.forward.means import expectation
from genstory.workflow.forward.values import Values, class_labels, layout, row_axis
from genstory.workflow.options import one_of
from genstory.workflow.quantities.expressions import labels_of
from genstory.workflow.quantities.intervals import Scale, link_of, scale_of


@dataclass(frozen=True, eq=False)
class Outcome:
    model: BoundModel
    variable: RandomVariable  # with each row's hidden class summed out
    axis: Axis  # of its rows
    by_class: bool = True  # whether a label counts as a probability for each class

    @property
    def has_classes(self) -> bool:
        return self._classes is not None

    def at_rows(self, values: Values, picked: dict[Axis, Expression]) -> tuple["Outcome", Values]:
        """The line and the values for some of the rows, so that the others cost nothing."""
        filled = at_values(self.variable, values)
        roots = [*filled.inputs(), *([filled.inverse] if filled.inverse is not None else [])]
        cut = {x: op.take(x, picked) for x in postorder(roots) if x.is_constant}
        value = op.substitute(
            filled.value,
            {
                x: op.take(y, picked)
                for x, y in values.items()
                if x is not filled.symbol and x in symbols_in(filled.value)
            },
        )
        line = replace(filled, value=value).substituted(cut)
        inverse = None if filled.inverse is None else op.substitute(filled.inverse, cut)
        seen = {filled.symbol: op.take(values[filled.symbol], picked)}
        return replace(self, variable=replace(line, inverse=inverse)), seen

    @cached_property
    def _classes(self) -> Axis | None:
        """Labels have no mean, so each has a probability instead."""
        labels = class_labels(self.model, self.variable)
        is_plain = not self.by_class or self.variable.distribution.family.is_binary
        return None if is_plain or labels is None else Axis(LABEL, " class", len(labels))

    @property
    def inner(self) -> Axes:
        """The axes of one row's mean."""
        axes = without(layout(self.model, self.variable.symbol)[0], (self.axis,))
        return (*axes, self._classes) if self._classes else axes

    @property
    def inner_labels(self) -> list[pd.Index]:
        if self._classes is None:
            return labels_of(self.model, self.inner)
        classes = pd.Index(class_labels(self.model, self.variable), name=self.variable.name)
        return [*labels_of(self.model, self.inner[:-1]), classes]

    @property
    def needs(self) -> list[Expression]:
        return needs(self.variable)

    def mean(self, values: Values) -> Expression:
        line = at_values(self.variable, values)
        if self._classes is None:
            return expectation(line)
        return op.exp(line.distribution.log_density(op.positions(self._classes), {}))

    @property
    def scale(self) -> Scale:
        """Of the mean, over the rows and `inner`."""
        if self._classes:
            return Scale(0.0, 1.0)
        variable = self.variable.substituted(self.model.rows)
        distribution, axes = variable.distribution, (self.axis, *self.inner)
        ends = [recorded(variable, end) for end in _bounds(variable)]
        ends = [op.substitute(end, self.model.rows) for end in ends]
        if not all(end.is_constant and not np.isnan(end.detail).any() for end in ends):
            return Scale()
        lower, upper = op.minimum(*ends), op.maximum(*ends)
        location = distribution.family.argument_with("location")
        if location and variable.inverse is None and lower.equals(-np.inf) and upper.equals(np.inf):
            return scale_of(distribution.arguments[location], self.model.filled.ranges)
        links = [link_of(x) for x in distribution.arguments.values() if not x.is_constant]
        return Scale(lower.array(axes).ravel(), upper.array(axes).ravel(), *links[:1])

    def tails(self, values: Values, x: Expression) -> tuple[Expression, Expression]:
        """P(X ≤ x) and P(X > x), on the distribution's own scale."""
        line = at_values(self.variable, values)
        distribution = line.distribution
        if not distribution.has_tails:
            message = f"{line.name} is not one ordered number, so it has no tails."
            raise GenstoryError(message, fix="Use fitted, means or effects.")
        if line.truncation is None:
            return op.exp(distribution.log_cdf(x)), op.exp(distribution.log_sf(x))
        lower, upper = line.truncation
        mass, start = distribution.log_between(lower, upper), x + float(distribution.is_discrete)
        below = op.exp(distribution.log_between(lower, x) - mass)
        above = op.exp(
            distribution.log_between(Op.FLOOR(start) if distribution.is_discrete else start, upper)
            - mass
        )
        early, late = x < lower, x >= upper
        return op.where(early, 0, op.where(late, 1, below)), op.where(
            early, 1, op.where(late, 0, above)
        )

    def is_falling(self, values: Values) -> Expression:
        """Whether the drawn function of the data falls as they rise, as 1/y does."""
        source, value = self.variable.symbol, self.variable.value
        return op.substitute(gradients(value, [source])[0], values) < 0


def _bounds(variable: RandomVariable) -> tuple[Expression, Expression]:
    (lower, upper), cut = variable.distribution.bounds(), variable.truncation or (LOWEST, HIGHEST)
    return op.maximum(lower, cut[0]), op.minimum(upper, cut[1])


def outcome_of(model: BoundModel, name: str | None) -> Outcome:
    """The named line; or else the one line about rows that no other line uses."""
    lines = {canonical(v.name): v for v in model.observed if row_axis(v.symbol.axes)}
    if not lines:
        raise GenstoryError("the story has no line about rows.", fix="Use evaluate.")
    inputs = [x for variable in model.variables for x in variable.inputs()]
    used = set(postorder(inputs, stop=is_lag))
    last = [key for key, variable in lines.items() if variable.symbol not in used] or list(lines)
    if name is None and len(last) > 1:
        message = f"the story explains {listed(lines[key].name for key in last)}."
        raise GenstoryError(message, fix=f'Choose one: outcome="{lines[last[-1]].name}".')
    variable = lines[last[0] if name is None else one_of("outcome", canonical(str(name)), lines)]
    axis = row_axis(variable.symbol.axes)
    assert axis is not None
    for unknown in reversed(model.latents):
        if unknown.symbol in needs(variable) and _is_a_class(model, unknown, variable):
            variable = _summed(model, variable, unknown)
    return Outcome(model, variable, axis)


def _is_a_class(model: BoundModel, unknown: Unknown, outcome: RandomVariable) -> bool:
    """Whether each row draws its own class, apart from the other rows'."""
    line = model.variable_of(unknown)
    if line is None or len(unknown.axes) != 1 or not row_axis(unknown.axes):
        return False
    is_plain = not (outcome.truncation or outcome.distribution.family.labelled)
    is_plain |= outcome.distribution.family.is_binary
    return (
        is_plain
        and class_labels(model, line) is not None
        and unknown.symbol not in lagged_symbols(model)
    )


def _summed(model: BoundModel, variable: RandomVariable, unknown: Unknown) -> RandomVariable:
    line = model.variable_of(unknown)
    assert line is not None
    count = len(class_labels(model, line) or ())
    axis = Axis(STATE, f" {unknown.name}", count)
    weights = [op.exp(line.distribution.log_density(constant(k), {})) for k in range(count)]
    parts = (variable.substituted({unknown.symbol: constant(k)}).distribution for k in range(count))
    mixture = Distribution(MIXTURE, {"w": op.stack(axis, weights)}, axis, tuple(parts))
    return replace(variable, distribution=mixture)
