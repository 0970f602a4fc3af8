"""The story again, with the posterior written as its prior."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from genstory.algebra.axes import ROW, Array
from genstory.data.table import Table
from genstory.errors import GenstoryError, Span
from genstory.exact.marginals import Marginal
from genstory.exact.matrices import Means
from genstory.exact.normals import Coefficients
from genstory.exact.parts import Part, Solution
from genstory.exact.scalars import GammaPart
from genstory.exact.squares import MOST_COUPLED
from genstory.model.bind import bind
from genstory.model.bound import BoundModel, Unknown
from genstory.model.script import Script, read_script
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.syntax.printing import name_text, to_text

_MOST_WRITTEN = 16  # numbers of an array in the text; more go among the constants
_FIX = "Use exact.update, which needs no story."


def _refusal(unknown: Unknown, why: str) -> GenstoryError:
    message = f"the posterior of {unknown.name} cannot be written as a prior: {why}."
    return GenstoryError(message, fix=_FIX)


def _literal(values: Any) -> str:
    array = np.asarray(values)
    return f"[{', '.join(map(_literal, array))}]" if array.ndim else f"{array + 0.0:.15g}"


class _Writer:
    def __init__(self, script: Script, model: BoundModel) -> None:
        self.script, self.model = script, model
        self.constants = dict(script.constants)
        spans = {draw.span: draw.symbol for draw in model.draws if not draw.is_observed}
        self.priors = {
            spans[target.span]: (target, statement)
            for statement in script.statements
            if isinstance(statement, tree.DrawStatement)
            for target in statement.targets
            if target.span in spans
        }

    def name(self, unknown: Unknown) -> str:
        """The unknown as an expression: a prior may be on `σ^2` or on `[a, b]`."""
        target = self.priors.get(unknown.symbol, (None,))[0]
        is_compound = target is not None and not isinstance(target, tree.Name | tree.Index)
        return unknown.name if is_compound else name_text(unknown.name)

    def array(self, unknown: Unknown, role: str, values: Any) -> str:
        if np.size(values) <= _MOST_WRITTEN and np.ndim(values) <= 2:
            return _literal(values)
        name = "".join(c for c in f"{unknown.name}_{role}" if c.isalnum() or c == "_")
        while name in self.constants or name in self.script.spellings.values():
            name += "_"
        self.constants[name] = np.array(values)
        return name_text(name)

    def line(self, unknown: Unknown, law: str, power: str = "") -> str:
        if any(axis.kind == ROW for axis in unknown.axes):
            raise _refusal(unknown, "it belongs to these rows")
        return f"{self.name(unknown)}{power} ~ {law}"

    def simple(self, unknown: Unknown, law: Marginal) -> str:
        family, arguments, power = law.family, law.arguments, ""
        if family == "GeneralizedGamma":
            exponent = float(arguments[2].flat[0])
            if abs(exponent) != 2 or self.name(unknown) != name_text(unknown.name):
                raise _refusal(unknown, "no family has it")
            family, arguments, power = (
                "Gamma" if exponent > 0 else "InverseGamma",
                arguments[:2],
                "^2",
            )
        given = (self.array(unknown, role, x) for role, x in zip("ab", arguments, strict=False))
        return self.line(unknown, f"{family}({', '.join(given)})", power)

    def means(self, part: Means) -> str:
        unknown, matrices = part.unknown, part.matrices
        if len(part.kappa) > 1:
            raise _refusal(unknown, "it is several vectors that are tied to a covariance")
        kappa, matrix = _literal(part.kappa[0]), self.name(matrices.unknown)
        spread = f"precision={kappa}*{matrix}" if matrices.is_inverted else f"{matrix}/{kappa}"
        return self.line(
            unknown, f"MvNormal({self.array(unknown, 'mean', part.centre[0])}, {spread})"
        )

    def scaling(self, part: Coefficients, unknown: Unknown, owners: Array) -> str:
        """What multiplies the variance of an unknown's coefficients."""
        if np.all(owners < 0):
            return ""
        for spread in part.spreads:
            places = np.arange(part.spread_layout.size)[
                part.spread_layout.slices[spread.unknown.symbol]
            ]
            if spread.unknown.axes in ((), unknown.axes) and np.all(owners == places):
                return _variance_factor(self.name(spread.unknown), spread)
        raise _refusal(unknown, "its elements have different unknown spreads")

    def coefficients(self, part: Coefficients) -> Iterator[str]:
        """Each unknown given those before it."""
        layout, free = part.layout, np.isnan(part.pins)
        covariance = sparse.csr_array(part.squares.root @ part.squares.root.T)
        mean, owners, variance = (
            np.nan_to_num(part.pins),
            np.full(layout.size, -1),
            np.ones(layout.size),
        )
        mean[free], owners[free], variance[free] = (
            part.squares.mean,
            part.owners,
            covariance.diagonal(),
        )
        owners[~free] = owners.max()
        units = sparse.diags_array(variance[free] ** -0.5)
        tied = (abs(units @ covariance @ units) > 1e-13).sum() > free.sum()
        for unknown in layout.unknowns:
            own = layout.slices[unknown.symbol]
            factor = self.scaling(part, unknown, owners[own])
            if not tied:
                centre = self.array(unknown, "mean", layout.part(mean, unknown))
                spread = self.array(unknown, "variance", layout.part(variance, unknown))
                yield self.line(unknown, f"Normal({centre}, var={spread}{factor})")
            elif len(unknown.axes) > 1 or not free.all() or layout.size > MOST_COUPLED:
                raise _refusal(unknown, "it is correlated, and is pinned, a table or very long")
            else:
                yield self._conditional(part, unknown, covariance.toarray(), factor)

    def _conditional(self, part: Coefficients, unknown: Unknown, joint: Array, factor: str) -> str:
        layout, mean = part.layout, part.squares.mean
        own = layout.slices[unknown.symbol]
        before = slice(0, own.start)
        root = np.linalg.cholesky(joint[: own.stop, : own.stop])
        slopes = np.linalg.solve(root[before, before].T, root[own, before].T).T
        shape = [axis.size for axis in unknown.axes]
        terms = [self.array(unknown, "mean", (mean[own] - slopes @ mean[before]).reshape(shape))]
        for other in layout.unknowns[: layout.unknowns.index(unknown)]:
            given = slopes[:, layout.slices[other.symbol]].reshape(
                [*shape, *(a.size for a in other.axes)]
            )
            slope = self.array(unknown, f"on_{other.name}", given)
            terms.append(f"{slope}{'·' if other.axes else '*'}{self.name(other)}")
        centre, spread = " + ".join(terms).replace("+ -", "- "), root[own, own] @ root[own, own].T
        if unknown.axes:
            matrix = self.array(unknown, "covariance", spread)
            return self.line(unknown, f"MvNormal({centre}, cov={matrix}{factor})")
        law = f"Normal({centre}, var={_literal(spread[0, 0])}{factor})"
        return self.line(unknown, law + " once" * (len(terms) > 1))

    def lines(self, part: Part) -> Iterator[str]:
        if isinstance(part, Coefficients):
            yield from self.coefficients(part)
        elif isinstance(part, Means):
            yield self.means(part)
        else:
            yield from (self.simple(unknown, law) for unknown, law in part.marginals().items())

    def kept(self) -> Iterator[str]:
        """All but the priors, with the data's means and sds as the numbers that they were."""
        dropped = {target.span for target, _ in self.priors.values()}
        fixed: dict[Span, tree.Node] = {}
        for node in tree.walk(*self.script.statements):
            if isinstance(node, tree.Call) and len(node.arguments) == 1:
                fixed[node.span] = node

        def numbers(node: tree.Node) -> tree.Node:
            written = fixed.get(node.span)
            if isinstance(node, tree.Call) and isinstance(written, tree.Call):
                return self._statistic(node, to_text(written.arguments[0])) or node
            return node

        for statement in self.script.statements:
            if isinstance(statement, tree.DrawStatement):
                targets = tuple(x for x in statement.targets if x.span not in dropped)
                if not targets:
                    continue
                statement = replace(statement, targets=targets)
            yield to_text(tree.rewrite(statement, numbers))

    def _statistic(self, call: tree.Call, inner: str) -> tree.Node | None:
        def value(kind: str) -> tree.Node | None:
            found = self.model.statistics.get(f"{kind}({inner})")
            return None if found is None else parse_expression(_literal(found.detail))

        mean, sd = value("mean"), value("sd")
        name = call.name.casefold()
        if mean is None or not name.startswith(("cent", "standard")):
            return value(name)
        centred = tree.Binary("-", call.arguments[0], mean)
        return tree.Binary("/", centred, sd) if sd and name.startswith("standard") else centred


def _variance_factor(name: str, spread: GammaPart) -> str:
    sign = "/" if spread.exponent > 0 else "*"
    return f"{sign}{name}{'^2' * (abs(spread.exponent) == 2)}"


def retold(
    script: Script,
    model: BoundModel,
    table: Table | None,
    solutions: Sequence[Solution],
    make_story: Callable[..., Any],
) -> Any:
    writer = _Writer(script, model)
    priors = [line for found in solutions for part in found.parts for line in writer.lines(part)]
    text = "\n".join([*priors, *writer.kept()])
    # Fixed labels keep each number of a prior with its label, whatever the next data hold.
    labels = {feed.column: feed.labels for feed in model.feeds if feed.column and feed.labels}
    options: dict[str, Any] = {
        "constants": writer.constants,
        "labels": {**script.labels, **labels},
        "functions": {function.name: function.build for function in script.functions.values()},
        "families": script.families,
    }
    if table is not None:
        _refuse_misreading(model, text, options, table)
    return make_story(text, **options)


def _refuse_misreading(model: BoundModel, text: str, options: dict[str, Any], table: Table) -> None:
    """The new story must give every name the axes and the labels that it had."""

    def shapes(bound: BoundModel) -> dict[str, list[object]]:
        return {
            q.name: [bound.coordinate(a) if a.name in indexed else a.size for a in q.axes]
            for q in bound.reported
        }

    indexed = {
        name for name, labels in model.labels.items() if labels in options["labels"].values()
    }
    try:
        found = shapes(bind(read_script(text, **options), table))
    except GenstoryError as error:
        message = f"the posterior cannot be written as a prior: {error.message}"
        raise GenstoryError(message, fix=_FIX) from None
    for unknown in model.unknowns:
        if not unknown.is_hidden and found.get(unknown.name) != shapes(model)[unknown.name]:
            raise _refusal(unknown, "it would be read with another shape")
