"""A `~` line to a random variable."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes, Axis, ordered, without
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ONE, ZERO, Expression, symbols_in
from genstory.algebra.pushing import push_rename
from genstory.binder.lint.arguments import refuse_ambiguous_arguments
from genstory.binder.lint.mistakes import refuse_absent_column
from genstory.binder.lower.fixes import bare_vector_fix, vector_fix
from genstory.binder.lower.lowering import Lowering
from genstory.binder.lower.time.first_rows import either
from genstory.binder.lower.values import FIRST_INDEX_COPY, Value
from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.spread import refuse_ambiguous_spread
from genstory.binder.resolve.targets import is_reference
from genstory.errors import DataError, StoryError
from genstory.library.families.continuous import FLAT
from genstory.library.families.family import Argument, Distribution, Family, pair_of
from genstory.library.families.truncated import truncated
from genstory.model.bound import HIGHEST, LOWEST, Censoring, RandomVariable
from genstory.model.supports import all_distributions
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Call, Keyword, Node

_SIGN_TOLERANCE = 1e-12  # rounding may put the inverse of a value near 0 on the other side


class _VariableReader:
    def __init__(self, story: Lowering, line: Line) -> None:
        self.story, self.line, self.context = story, line, story.context(line)
        self.written = story.ranks.distributions[line.name]
        self.is_observed = story.scope.is_observed(line.name)
        target = self.context.value(line.reference)
        if not symbols_in(target.expression):
            fix = "Draw a column, a function of columns, or a name with no data."
            raise StoryError(f"{line.name} is a fixed number.", line.target.span, fix=fix)
        self.symbol = symbols_in(target.expression)[0]
        self.axes = (
            story.data_inputs.made[self.symbol].axes
            if self.is_observed
            else story.axes_of(line.name)
        )
        label_axes = tuple(axis for axis in self.axes if axis.kind != ROW)
        runs = [story.index_axis(line, index.name) for index in story.scope.target_indexes(line)]
        self.names = {run: axis for run, axis in zip(runs, label_axes, strict=False) if run}
        self.shape = label_axes[len(runs) :]
        self.absent = target.absent
        self.converted: list[tuple[Argument, Expression]] = []

    def placed(self, value: Value, node: Node, shape: Axes) -> Expression:
        """The value over the axes of what is drawn."""
        if len(value.shape) > len(shape):
            self._refuse_vector(node)
        names = self.names | dict(zip(reversed(value.shape), reversed(shape), strict=False))
        for axis in value.expression.axes:  # an index that only the right side has
            if axis.copy >= FIRST_INDEX_COPY and axis not in names and axis.twin(0) in self.shape:
                names[axis] = axis.twin(0)
        placed = push_rename(value.expression, names)
        for axis in without(placed.axes, (*self.axes, *shape)):
            self._refuse_stray(axis, node)
        self.absent = self.absent + value.absent
        return placed

    def _refuse_vector(self, node: Node) -> None:
        message = f"{to_text(node)} has more axes than {to_text(self.line.target)} has room for."
        raise StoryError(message, node.span, fix=vector_fix(self.story, self.line, node))

    def _refuse_stray(self, axis: Axis, node: Node) -> None:
        name = self.line.name
        if axis.kind == ROW and name in self.story.rows.columns:
            raise DataError(
                f"it is one value, but {to_text(node)} has {axis.size} rows.",
                column=name,
                fix=f"Give {name} one entry a row.",
            )
        fix = "Put that index on the left too, sum over it with sum(…), or use a column's name."
        if axis.name in self.story.scope.unused_headers():
            fix = f"The range hides the column {axis.name}. Drop it, or give it another letter."
        message = (
            f"{to_text(node)} runs over {axis.name}, and {to_text(self.line.target)} does not."
        )
        raise StoryError(message, node.span, fix=fix)

    def distribution(self, written: DistributionCall) -> Distribution:
        family = written.family
        outer = self.shape[: len(self.shape) - family.rank]
        axis = self.story.shapes.node_axis(written.call) if family.has_axis else None
        if axis:
            taken = [used.twin(0) for used in self.axes]
            axis = self.shape[len(outer)] if family.rank else axis.twin(taken.count(axis))
        given: dict[str, Expression] = {}
        for argument in written.arguments:
            node = written.given[argument.name]
            value = self.context.number(node)
            if argument.rank == 1 and not value.shape:
                runs = self.context.index_axes(self.story.scope.open_indexes(node))
                value = replace(value, shape=runs[-1:])
            if len(value.shape) < argument.rank and argument.domain.kind != "real":
                what = ("a vector", "a matrix")[argument.rank - 1]
                example = "[p, 1 - p]" if argument.rank == 1 else "s^2*I or diag(v)"
                message = f"{argument.name} of {family.name} is {what}, and {to_text(node)} is not."
                raise StoryError(message, node.span, fix=f"Write it like {example}.")
            event = pair_of(axis)[: argument.rank] if axis else ()
            given[argument.name] = self.placed(value, node, (*outer, *event))
        if written.form:
            self.converted += [(a, given[a.name]) for a in written.form.arguments if not a.rank]
            extra = {"axis": axis} if axis else {}
            kept = {
                a.name: given[a.name]
                for a in family.arguments
                if a.name not in written.form.replaces
            }
            given = kept | dict(written.form.convert(**given, **extra))
        arguments = {argument.name: given[argument.name] for argument in family.arguments}
        if written.truncation:
            family = self._truncated(written)
        return Distribution(
            family, arguments, axis, tuple(map(self.distribution, written.components))
        )

    def _truncated(self, written: DistributionCall) -> Family:
        lower, upper = (self.context.number(end).expression for end in written.truncation)
        are_numbers = all(end.is_constant and not end.axes for end in (lower, upper))
        if not (are_numbers and lower.detail < upper.detail and written.family.log_cdf):
            raise StoryError(
                "a component of one number can be truncated, between two fixed numbers.",
                written.call.span,
                fix="For other bounds, put truncated(…) after the whole distribution.",
            )
        return truncated(written.family, float(lower.detail), float(upper.detail))

    def with_starts(self, general: Distribution) -> Distribution:
        """The distribution with another in each first row that has a law of its own."""
        for start in (s for s in self.line.starts if s.row > 0 and s.line.distribution):
            written, later = self.story.ranks.starts[start], self.absent
            refuse_ambiguous_spread(self.story.scope, written)
            refuse_ambiguous_arguments(self.story.scope, written)
            rows = self.story.rows.axis_of[self.line.name]
            at, self.absent = op.equal(self.story.timeline(rows).depths, start.row - 1), ZERO
            if written.family is FLAT and not self.is_observed:
                self.absent = ONE
            else:
                general = either(at, self.distribution(written), general, start)
            absent = op.where(at, self.absent, later)
            self.absent = absent if np.any(absent.detail) else ZERO
        return general

    def modifier(self, name: str) -> dict[str, Expression]:
        given = self.line.modifiers.get(name, {})
        values = {
            key: self.placed(self.context.number(node), node, self.shape)
            for key, node in given.items()
        }
        starts = (s for s in self.line.starts if s.row > 0 and s.line.distribution)
        for start in starts if name == "truncated" else ():
            rows, own = self.story.rows.axis_of[self.line.name], start.line.modifiers.get(name, {})
            at = op.equal(self.story.timeline(rows).depths, start.row - 1)
            for key in dict.fromkeys((*values, *own)):
                no_bound = LOWEST if key == "lower" else HIGHEST
                first = self.context.number(own[key]).expression if key in own else no_bound
                values[key] = op.where(at, first, values.get(key, no_bound))
        return values

    def drawn_value(self) -> tuple[Expression, Expression | None]:
        """What follows the distribution, and how to get the data back from it."""
        transform, inverse = self.line.transform, self.line.inverse
        if transform is None or inverse is None:
            return self.symbol, None
        forward, back = (
            self.placed(self.context.number(n), n, self.shape) for n in (transform, inverse)
        )
        return forward, back

    def refuse_bare_vector(self) -> None:
        written, line, story = self.written, self.line, self.story
        scalar = not any(
            part.family.rank or part.isotropic for part in (written, *written.components)
        )
        if not (self.is_observed and self.shape and scalar) or story.scope.free_indexes(line):
            return
        given = {argument: written.given[argument.name] for argument in written.arguments}
        shaped = [a for a, node in given.items() if story.ranks.rank(node) > a.rank]
        ambiguous = [n for a, n in given.items() if a not in shaped and story.scope.unknowns_in(n)]
        # Spreads and numbers of trials that vary say nothing of what the line is about.
        if not ambiguous or any(a.role != "scale" and a.name not in ("n", "var") for a in shaped):
            return
        vectors = [given[argument] for argument in shaped]
        fix = bare_vector_fix(story.scope, line.name, written, ambiguous[0], vectors)
        message = f"{line.name} is a vector, and the line does not say what varies along it."
        raise StoryError(message, line.target.span, fix=fix)


def read_random_variable(story: Lowering, line: Line) -> RandomVariable:
    reader = _VariableReader(story, line)
    refuse_ambiguous_spread(story.scope, reader.written)
    refuse_ambiguous_arguments(story.scope, reader.written)
    reader.refuse_bare_vector()
    distribution = reader.with_starts(reader.distribution(reader.written))
    value, inverse = reader.drawn_value()
    bounds, censored, weighted = map(reader.modifier, ("truncated", "censored", "weighted"))
    _refuse_misplaced_modifiers(reader, distribution)
    _refuse_unsuitable_family(reader, distribution)
    log_jacobian = ZERO
    if inverse is None or not _is_inverse(story, inverse, value, reader.symbol):
        inverse = None
    elif not distribution.is_discrete:
        log_jacobian = op.log(abs(gradients(value, [reader.symbol])[0]))
    if weighted and inverse is not None and reader.is_observed:
        value, log_jacobian = (
            _finite(story, x, weighted["weights"]) for x in (value, log_jacobian)
        )
    censoring = _censoring(censored, value, distribution) if censored else None
    censoring = _interval(reader, censored, value) if "after" in censored else censoring
    present = op.equal(reader.absent, 0) if not reader.absent.equals(0) else ONE
    return RandomVariable(
        line.name,
        reader.symbol,
        value,
        distribution,
        ordered(without(reader.axes, distribution.event_axes)),
        reader.is_observed,
        weighted.get("weights", ONE) * present,
        story.data_inputs.missing.get(reader.symbol, ZERO),
        (bounds.get("lower", LOWEST), bounds.get("upper", HIGHEST)) if bounds else None,
        censoring,
        op.total(log_jacobian, distribution.event_axes),
        inverse,
        _reading(story, line, reader.written),
        line.target.span,
        tuple(reader.converted),
    )


def _finite(story: Lowering, x: Expression, weights: Expression) -> Expression:
    """A row with no weight may have no log, as the zeros of a hurdle have none."""
    return x if np.isfinite(story.data_inputs.value(x).detail).all() else op.where(weights, x, 0)


def _is_inverse(story: Lowering, inverse: Expression, value: Expression, data: Expression) -> bool:
    """A square is invertible only on data that are never negative."""
    back = story.data_inputs.value(op.substitute(inverse, {data: value}))
    return not bool(np.any((back * story.data_inputs.value(data)).detail < -_SIGN_TOLERANCE))


def _interval(
    reader: _VariableReader, ends: Mapping[str, Expression], value: Expression
) -> Censoring:
    """A row with two different ends is censored on both sides. The ends are on the data's scale."""
    after, by, source = ends["after"], ends["by"], reader.symbol
    if np.any(reader.story.data_inputs.value(gradients(value, [source])[0]).detail < 0):
        fix = "Draw the outcome itself, or a function that rises with it, such as its log."
        raise StoryError("an interval would be turned round.", reader.line.target.span, fix=fix)
    left, right = (after < by) * (by < inf), (after < by) * (after > -inf)
    below, above = (
        op.substitute(value, {source: op.where(flag, end, source)})
        for flag, end in ((left, by), (right, after))
    )
    return Censoring(left, right, below, above)


def _censoring(
    given: Mapping[str, Expression], value: Expression, distribution: Distribution
) -> Censoring:
    lower, upper = given.get("lower", LOWEST), given.get("upper", HIGHEST)
    at_lower, at_upper = (
        (value <= lower if "lower" in given else ZERO),
        (value >= upper if "upper" in given else ZERO),
    )
    left_if, right_if = given.get("left_if", ZERO), given.get("right_if", ZERO)
    below = op.where(left_if, distribution.just_below(value), value)
    above = op.where(right_if, value, distribution.just_below(value))
    limits = (lower, upper) if "lower" in given or "upper" in given else None
    return Censoring(
        at_lower * (1 - left_if) + left_if,
        at_upper * (1 - right_if) + right_if,
        below,
        above,
        limits,
    )


def _refuse_misplaced_modifiers(reader: _VariableReader, distribution: Distribution) -> None:
    line, scope = reader.line, reader.story.scope
    for name, given in line.modifiers.items():
        nodes = list(given.values())
        describes_data = name in ("censored", "weighted")
        for node in nodes if describes_data and reader.is_observed else ():
            if not set(scope.unknowns_in(node)) & set(scope.unknowns_in(reader.written.call)):
                refuse_absent_column(scope, node, f"for {name}(…)")
        if describes_data and (not reader.is_observed or scope.unknowns_in(*nodes)):
            fix = "Use it on an observed line, with columns or numbers as its arguments."
            raise StoryError(f"{name} describes the data alone.", nodes[0].span, fix=fix)
        needs_tails = name in ("truncated", "censored")
        if needs_tails and not distribution.has_tails and distribution.family.proper:
            fix = f"Only a family of one number, not of labels or vectors, can be {name}."
            raise StoryError(
                f"{distribution.family.name} cannot be {name}.", nodes[0].span, fix=fix
            )
        for part in all_distributions(distribution) if needs_tails else ():
            most = part.family.tails_sum_to
            if most and not reader.story.data_inputs.value(part.arguments[most]).is_constant:
                raise StoryError(
                    f"a {part.family.name} with unknown {most} cannot be {name}.",
                    nodes[0].span,
                    fix=f"Give {most} as a number or a column.",
                )


def _refuse_unsuitable_family(reader: _VariableReader, distribution: Distribution) -> None:
    line, scope = reader.line, reader.story.scope
    computed = line.transform or line.name in scope.definitions
    labels = (
        reader.story.labels_of(line.name) if distribution.family.labelled and computed else None
    )
    if labels and (line.transform or labels != tuple(range(len(labels)))):
        raise StoryError(
            f"{distribution.family.name} draws a column's own labels, not a function of them.",
            line.target.span,
            fix="Put the column itself on the left: its labels need no shift.",
        )
    if reader.is_observed and not distribution.family.proper:
        fix = f"To condition on it write {line.name} ~ ?; if it is a parameter, add once."
        raise StoryError(
            f"{line.name} has data, and {distribution.family.name} is no likelihood.",
            line.target.span,
            fix=fix,
        )
    kinds = {part.is_discrete for part in distribution.components if not part.family.is_point_mass}
    if len(kinds) > 1 or len({part.family.rank for part in distribution.components}) > 1:
        fix = "Mix counts with counts and densities with densities; Point(a) goes with either."
        raise StoryError(
            "these components are not on one scale.", reader.written.call.span, fix=fix
        )


def _reading(story: Lowering, line: Line, written: DistributionCall) -> str:
    target = line.transform or line.target
    modifiers = tuple(
        Call(name, (), tuple(Keyword(*pair) for pair in given.items()))
        for name, given in line.modifiers.items()
    )
    statement = tree.DrawStatement((target,), written.with_keywords(), modifiers, line.ranges)
    # A name such as sigma^2 is the story's own text, and needs no backquotes.
    is_verbatim = not is_reference(target) or any(sign in line.name for sign in "^(÷*[")
    text = to_text(story.scope.script.series.labelled(statement))
    return text.replace(f"`{line.name}`", line.name) if is_verbatim else text
