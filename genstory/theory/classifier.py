"""The linear classifier in a story, and the reasons why a bound would not hold for it."""

from dataclasses import dataclass

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, size_of
from genstory.algebra.expression import ONE, Expression, postorder, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.script import Script, written_lines
from genstory.errors import GenstoryError, listed
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.syntax import tree
from genstory.syntax.printing import to_text


@dataclass(frozen=True, eq=False)
class Classifier:
    """The score is offset + design·weights, over the free elements of the unknowns."""

    outcome: RandomVariable
    score: Expression
    unknowns: tuple[Unknown, ...]
    free: Array  # which of the unknowns' elements are not pinned
    design: Array
    offset: Array
    labels: Array
    counts: Array  # of each complete row

    def wrong(self, weights: Array) -> float:
        return float(self.counts @ ((self.offset + self.design @ weights > 0) != self.labels))


def read_classifier(model: BoundModel) -> Classifier:
    classifiers = [
        classifier for variable in model.observed if (classifier := _classifier(model, variable))
    ]
    if len(classifiers) != 1:
        names = listed(classifier.outcome.name for classifier in classifiers)
        raise GenstoryError(
            f"the story has several classifiers: {names}."
            if classifiers
            else "these bounds are for a Bernoulli outcome with a linear score, and there is none.",
            fix="Fit a story with one line like y ~ Bernoulli(sigmoid(w·x + b)).",
        )
    return classifiers[0]


def _classifier(model: BoundModel, variable: RandomVariable) -> Classifier | None:
    if not variable.distribution.family.is_binary or variable.truncation or variable.censoring:
        return None
    if [axis.kind for axis in variable.axes] != [ROW]:
        return None
    chance = variable.distribution.arguments["p"]
    if chance.operation not in (Op.SIGMOID, Op.NDTR):
        return None
    score = chance.arguments[0]
    unknowns = model.unknowns_in([score])
    symbols = [unknown.symbol for unknown in unknowns]
    form = affine(op.substitute(score, model.rows), symbols)
    if not unknowns or form is None or not form.has_constant_design:
        return None
    counted = op.substitute(variable.counted, model.rows)
    for other in model.observed:  # a drawn feature's missing values are only stand-ins
        if other.symbol in symbols_in(score):
            inner = [axis for axis in other.missing.axes if axis not in variable.axes]
            counted = counted * (ONE - op.largest(other.missing, inner))
    kept = counted.array(variable.axes) > 0
    pins = np.concatenate(
        [np.full(size_of(u.axes), np.nan) if u.pins is None else u.pins.ravel() for u in unknowns]
    )
    free, design = np.isnan(pins), form.dense(variable.axes, symbols)[kept]
    offset = form.offset.array(variable.axes)[kept] + design @ np.nan_to_num(pins)
    labels = op.substitute(variable.value, model.rows).array(variable.axes)[kept] == 1
    counts = counted.array(variable.axes)[kept]
    if not kept.any():
        raise GenstoryError("no row has both features and a label.", fix="Give complete rows.")
    return Classifier(variable, score, unknowns, free, design[:, free], offset, labels, counts)


def dependence(model: BoundModel, classifier: Classifier) -> str:
    """Why the rows are not independent draws from one source; empty if the story says they are."""
    formulas = [x.formula for x in model.data_inputs if x.formula is not None]
    roots = [*formulas, *(x for variable in model.variables for x in variable.inputs())]
    nodes = list(postorder(roots))
    is_lagged = any(x.operation == Op.TAKE and x.detail[-1].kind == ROW for x in nodes)
    if is_lagged or any(x.operation == Op.RECURSION for x in nodes):
        return "each row depends on earlier rows, so they are not independent"
    if shared := [unknown.name for unknown in model.latents if unknown in classifier.unknowns]:
        return f"the score holds the random {listed(shared)}, which new rows need not share"
    if np.any(classifier.counts % 1):
        return "the weights are not whole numbers of independent rows"
    return ""


def features_from_data(script: Script, model: BoundModel, classifier: Classifier) -> str:
    """Why the class of hypotheses was not fixed before the data were seen; empty if it was."""
    if made := _statistic(script, model, classifier.outcome.name):
        return f"{made} makes a feature from the data; write fixed numbers in its place"
    form = affine(classifier.score, [unknown.symbol for unknown in classifier.unknowns])
    indexes = symbols_in(*(term.position for term in form.terms)) if form else []
    for data_input in model.data_inputs:
        column = data_input.column
        if data_input.symbol in indexes and data_input.labels and column not in script.labels:
            return f"the labels of {column} were taken from the data; fix them with labels="
    return ""


def prior_fault(script: Script, model: BoundModel, classifier: Classifier) -> str:
    """Why the weights have no Gaussian prior that was fixed beforehand; empty if they have."""
    for unknown in classifier.unknowns:
        prior = model.variable_of(unknown)
        if prior is None or not prior.distribution.family.is_gaussian:
            return f"{unknown.name} has no Normal prior"
        bounds = model.ranges[unknown.symbol]
        if unknown.support.kind != "real" or np.isfinite(bounds).any() or prior.truncation:
            return f"the prior of {unknown.name} is cut by a constraint"
        limits = (unknown.support.lower, unknown.support.upper)
        if others := model.unknowns_in([*prior.inputs(), *limits]):
            return f"the prior of {unknown.name} is not fixed: it depends on {others[0].name}"
        if symbols_in(*prior.inputs()) or _statistic(script, model, unknown.name):
            return f"the prior of {unknown.name} is made from the data"
    return ""


def _statistic(script: Script, model: BoundModel, name: str) -> str:
    """A mean, an sd or the like in the name's own line, or in a definition that it uses."""
    lines = written_lines(script)
    pending, seen = [name], {name}
    while pending and model.statistics:
        current = pending.pop()
        candidates = (line for line in lines if line.value is not None or current == name)
        for line in (line for line in candidates if current in _targets(line)):
            for node in tree.walk(*line.nodes()):
                if isinstance(node, tree.Call) and _is_statistic(script, model, node):
                    return to_text(node)
                if isinstance(node, tree.Name) and node.name not in seen:
                    seen.add(node.name)
                    pending.append(node.name)
    return ""


def _targets(line: Line) -> set[str]:
    return {line.name, *(node.name for node in tree.names_in(line.target))}


def _is_statistic(script: Script, model: BoundModel, call: tree.Call) -> bool:
    function = script.function(call)
    return (
        function.kind == "rows"
        or f"{function.name}({to_text(call.arguments[0])})" in model.statistics
    )
