"""A posterior written as the `~` lines of a prior."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

import numpy as np
from scipy import linalg, sparse

from genstory.algebra.axes import ROW, Array, Axes, Axis, shape_of, size_of
from genstory.algebra.expression import constant
from genstory.binder.resolve.script import Script
from genstory.errors import GenstoryError
from genstory.exact.conjugate.matrices import Means
from genstory.exact.conjugate.normals import Coefficients
from genstory.exact.conjugate.squares import MOST_COUPLED
from genstory.exact.forms import posteriors
from genstory.exact.forms.conditionals import ConditionalPosterior
from genstory.exact.forms.marginals import Marginal
from genstory.model.bound import BoundModel, Unknown
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.syntax.printing import name_text, to_text

USE_UPDATE = "Use exact.update, which needs no story."
_MOST_WRITTEN = 16  # numbers of an array in the text; more go among the constants
_UNCORRELATED = 1e-11  # a smaller correlation is rounding


def refusal(unknown: Unknown, why: str) -> GenstoryError:
    message = f"the posterior of {unknown.name} cannot be written as a prior: {why}."
    return GenstoryError(message, fix=USE_UPDATE)


def literal(values: Any) -> str:
    array = np.asarray(values)
    return f"[{', '.join(map(literal, array))}]" if array.ndim else f"{array + 0.0:.15g}"


class PriorWriter:
    """Writes the lines, and collects the arrays that they name in `constants`."""

    def __init__(self, script: Script, model: BoundModel, headers: Sequence[str]) -> None:
        self.constants = dict(script.constants)
        spans = {
            variable.span: variable.symbol
            for variable in model.variables
            if not variable.is_observed
        }
        self.targets = {
            spans[target.span]: target
            for statement in script.statements
            if isinstance(statement, tree.DrawStatement)
            for target in statement.targets
            if target.span in spans
        }
        self._taken = {*script.spellings, *script.spellings.values(), *self.constants, *headers}
        self._letters: dict[tuple[Axis, bool], str] = {}

    def lines(self, part: ConditionalPosterior) -> Iterator[str]:
        marginals = part.marginals()
        for unknown in marginals:
            if any(axis.kind == ROW for axis in unknown.axes):
                raise refusal(unknown, "it belongs to these rows")
        if isinstance(part, Coefficients):
            yield from self._coefficients(part)
        elif isinstance(part, Means):
            yield self._means(part)
        else:
            yield from (self._simple(*pair) for pair in marginals.items())

    def _fresh(self, names: Iterator[str]) -> str:
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def _index(self, axes: Axes, is_summed: bool = False) -> list[str]:
        """A letter for each axis, and another where it is summed over."""
        for key in ((axis, is_summed) for axis in axes):
            if key not in self._letters:
                self._letters[key] = self._fresh(chain("jklmn", (f"j_{k}" for k in count(1))))
        return [self._letters[axis, is_summed] for axis in axes]

    def _node(self, unknown: Unknown, index: Sequence[str] = ()) -> tree.Node:
        """The unknown as an expression: a prior may be on `σ^2` or on `[a, b]`."""
        target = self.targets.get(unknown.symbol)
        is_plain = target is None or isinstance(target, tree.Name | tree.Index)
        node = parse_expression(name_text(unknown.name) if is_plain else unknown.name)

        def indexed(x: tree.Node) -> tree.Node:
            return tree.Index(x, tuple(map(tree.Name, index))) if isinstance(x, tree.Name) else x

        return tree.rewrite(node, indexed) if index else node

    def _name(self, unknown: Unknown, index: Sequence[str] = ()) -> str:
        return to_text(self._node(unknown, index))

    def _operand(self, unknown: Unknown, index: Sequence[str] = ()) -> str:
        """The same, fit to follow * or /."""
        node = self._node(unknown, index)
        is_loose = isinstance(node, tree.Unary | tree.Binary) and node.operator != "^"
        return f"({to_text(node)})" if is_loose else to_text(node)

    def _array(self, unknown: Unknown, role: str, values: Any, index: Sequence[str] = ()) -> str:
        if not index and np.size(values) <= _MOST_WRITTEN and np.ndim(values) <= 2:
            return literal(values)
        stem = "".join(c for c in f"{unknown.name}_{role}" if c.isalnum() or c == "_")
        name = self._fresh(stem + "_" * k for k in count())
        self.constants[name] = np.array(values)
        return name_text(name) + (f"[{', '.join(index)}]" if index else "")

    def _simple(self, unknown: Unknown, distribution: Marginal) -> str:
        family, arguments, name = distribution.family, distribution.arguments, self._name(unknown)
        if family == posteriors.GENERALIZED_GAMMA:
            exponent = float(arguments[2].flat[0])
            if abs(exponent) != 2 or not isinstance(self._node(unknown), tree.Name):
                raise refusal(unknown, "no family has it")
            family = posteriors.GAMMA if exponent > 0 else posteriors.INVERSE_GAMMA
            name = f"{name}^2"
        given = (self._array(unknown, role, x) for role, x in zip("ab", arguments, strict=False))
        return f"{name} ~ {family.name}({', '.join(given)})"

    def _means(self, part: Means) -> str:
        unknown, matrix = part.unknown, part.matrices.unknown
        outer = unknown.axes[:-1]
        matrix_of = part.matrix_of.reshape(shape_of(outer))
        if not _runs_along(matrix_of, outer, matrix.axes[:-2]):
            raise refusal(unknown, f"its vectors do not share the labels of {matrix.name}")
        index = self._index(outer)
        centre = self._array(unknown, "mean", part.centre.reshape(shape_of(unknown.axes)), index)
        kappa = self._array(unknown, "kappa", part.kappa.reshape(matrix_of.shape), index)
        operand = self._operand(matrix, self._index(matrix.axes[:-2]))
        is_precision = part.matrices.is_inverted
        spread = f"precision={kappa}*{operand}" if is_precision else f"{operand}/{kappa}"
        return f"{self._name(unknown, index)} ~ MvNormal({centre}, {spread})"

    def _coefficients(self, part: Coefficients) -> Iterator[str]:
        """Each unknown given those before it. The short come first, which often unties the long."""
        layout, free = part.layout, np.isnan(part.pins)
        mean, groups = np.nan_to_num(part.pins), np.full(layout.size, np.nan)
        mean[free], groups[free] = part.squares.mean, part.groups
        covariance = _covariance(part)
        is_tied = len(_correlated(covariance)[0]) > layout.size
        if is_tied and layout.size > MOST_COUPLED:
            raise refusal(layout.unknowns[0], f"over {MOST_COUPLED:,} coefficients are correlated")
        ordered = sorted(layout.unknowns, key=lambda unknown: size_of(unknown.axes))
        places = {u: layout.part(np.arange(layout.size), u).astype(int).ravel() for u in ordered}
        for position, unknown in enumerate(ordered):
            elements, centre = places[unknown], mean[places[unknown]]
            spread, slopes = covariance[elements][:, elements], {}
            if is_tied and position:
                before = np.concatenate([places[other] for other in ordered[:position]])
                both = np.concatenate([before, elements])
                all_slopes, spread = _conditional(covariance[both][:, both].toarray(), len(before))
                centre = centre - all_slopes @ mean[before]
                slopes = {u: all_slopes[:, np.isin(before, places[u])] for u in ordered[:position]}
            factor = self._factor(part, unknown, groups[elements].reshape(shape_of(unknown.axes)))
            yield self._normal(unknown, centre, slopes, spread, factor)

    def _factor(self, part: Coefficients, unknown: Unknown, groups: Array) -> str:
        """What multiplies the variance of an unknown's coefficients. A pin's group is NaN."""
        if not np.any(groups >= 0):
            return ""
        layout = part.spread_layout
        for spread in part.spreads:
            axes, start = spread.unknown.axes, layout.slices[spread.unknown.symbol].start
            if _runs_along(groups - start, unknown.axes, spread.unknown.symbol.axes):
                name = self._operand(spread.unknown, self._index(axes))
                sign = "/" if spread.exponent > 0 else "*"
                return f"{sign}{name}{'^2' * (abs(spread.exponent) == 2)}"
        raise refusal(unknown, "its elements have different unknown spreads")

    def _normal(
        self,
        unknown: Unknown,
        centre: Array,
        slopes: dict[Unknown, Array],
        spread: Any,
        factor: str,
    ) -> str:
        """Independent elements as a Normal; else an MvNormal along the last axis."""
        shape, (rows, columns) = shape_of(unknown.axes), _correlated(spread)
        slopes = {other: slope for other, slope in slopes.items() if slope.any()}
        is_vector = unknown.is_hidden or bool(np.any(rows != columns))
        if is_vector and np.any(rows // shape[-1] != columns // shape[-1]):
            raise refusal(unknown, "it is a table that is correlated along both of its indexes")
        if is_vector and unknown.pins is not None:
            raise refusal(unknown, "its elements are correlated, and an MvNormal takes no pins")
        is_bare = len(shape) < 2 and not slopes and "[" not in factor
        index = [] if is_bare else self._index(unknown.axes[:-1] if is_vector else unknown.axes)
        terms = [self._array(unknown, "mean", centre.reshape(shape), index)]
        terms += [self._term(unknown, index, other, slope) for other, slope in slopes.items()]
        mean = " + ".join(terms).replace("+ -", "- ")
        if is_vector:
            cells = np.arange(size_of(unknown.axes)).reshape(shape)
            blocks = spread.toarray()[cells[..., None], cells[..., None, :]]
            covariance = self._array(unknown, "covariance", blocks, index)
            distribution = f"MvNormal({mean}, cov={covariance}"
        else:
            variances = self._array(unknown, "variance", spread.diagonal().reshape(shape), index)
            distribution = f"Normal({mean}, var={variances}"
        once = " once" if slopes and not shape else ""
        return f"{self._name(unknown, index)} ~ {distribution}{factor}){once}"

    def _term(self, unknown: Unknown, index: list[str], other: Unknown, slopes: Array) -> str:
        """The part of an unknown's mean that is linear in another."""
        given = slopes.reshape(shape_of((*unknown.axes, *other.axes)))
        role = f"on_{other.name}"
        if len(other.axes) < 2:
            sign = "·" if other.axes else "*"
            return f"{self._array(unknown, role, given, index)}{sign}{self._operand(other)}"
        if len(index) < len(unknown.axes) or other.is_hidden:
            raise refusal(unknown, f"it is correlated with the table {other.name}")
        summed = self._index(other.axes, is_summed=True)
        slope = self._array(unknown, role, given, [*index, *summed])
        return f"sum({slope}*{self._operand(other, summed)})"


def _runs_along(places: Array, axes: Axes, inner: Axes) -> bool:
    """Whether each element's place is its position over the inner axes; NaN fits any."""
    if not set(inner) <= set(axes):
        return False
    positions = constant(np.arange(size_of(inner)).reshape(shape_of(inner)), inner)
    return bool(np.all((places == positions.array(axes)) | np.isnan(places)))


def _covariance(part: Coefficients) -> Any:
    """For spreads of 1, and sparse. A pin gets a variance of 1, which is never used."""
    free, root = np.isnan(part.pins), part.squares.root
    entries, places = sparse.coo_array(root @ root.T), np.flatnonzero(free)
    kept = part.groups[entries.row] == part.groups[entries.col]  # the rest is rounding
    cells = (entries.data[kept], (places[entries.row[kept]], places[entries.col[kept]]))
    return sparse.csr_array(cells, shape=(len(free),) * 2) + sparse.diags_array(1.0 - free)


def _correlated(covariance: Any) -> tuple[Array, Array]:
    """The rows and columns at which a sparse covariance is more than rounding."""
    units = sparse.diags_array(covariance.diagonal() ** -0.5)
    rows, columns = (abs(units @ covariance @ units) > _UNCORRELATED).nonzero()
    return rows, columns


def _conditional(covariance: Array, given: int) -> tuple[Array, Any]:
    """The slopes of the later elements on the first `given`, and what covariance they keep."""
    root = np.linalg.cholesky(covariance)
    slopes = linalg.solve_triangular(root[:given, :given].T, root[given:, :given].T).T
    return slopes, sparse.csr_array(root[given:, given:] @ root[given:, given:].T)
