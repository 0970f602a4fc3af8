"""Wald and likelihood-ratio tests of equations between a story's parameters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, shape_of, size_of
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.linear import affine, elements_of
from genstory.algebra.ranges import value_range
from genstory.errors import GenstoryError, Notice, StoryError, listed
from genstory.inference.point.estimate import conditional_modes, described, solve_blocks
from genstory.inference.point.statuses import OK, Elements, JointSolution
from genstory.model.bound import BoundModel, Quantity, Unknown
from genstory.model.supports import observed_limits
from genstory.plan.discrete.mixtures import mixings
from genstory.results import STATUSES, PointEstimate
from genstory.syntax import tree
from genstory.syntax.parse import parse
from genstory.workflow.forward.conditioned import solved as solved_for
from genstory.workflow.options import one_of
from genstory.workflow.quantities.answer import PointAnswer
from genstory.workflow.quantities.expressions import defined, with_definitions
from genstory.workflow.record import Record

LIKELIHOOD_RATIO, WALD = "likelihood ratio", "wald"
_METHODS = {"lr": LIKELIHOOD_RATIO, "likelihood_ratio": LIKELIHOOD_RATIO, "wald": WALD}
_LONE_EQUALS = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)|(?<![=<>!])=(?!=)""")
_RANK = 1e-6  # of the largest, a singular value that only repeats other equations
_STIFFNESS = (1e3, 1e7)  # nats for a miss of one standard error, as the null is approached
_MET = 1e-4  # in standard errors
_SWOLLEN = 20.0  # a standard error that grows more under the null is that of nothing
SAME_NATS = 1e-3  # two maxima that differ by less are as high; latents are integrated to about this


@dataclass(frozen=True, eq=False, repr=False)
class Test(Record):
    """A test of a null hypothesis. `statistic` is χ² on `df` degrees of freedom.

    >>> import genstory as gs
    >>> test = gs.Story("x ~ Bernoulli(p)").mle({"x": [1] * 15 + [0] * 5}).test("p = 0.5")
    >>> round(test.statistic, 3), test.df, round(test.p, 4)
    (5.232, 1, 0.0222)
    """

    __test__ = False  # pytest would collect it by its name

    null: str
    method: str
    statistic: float
    df: int
    p: float
    notices: tuple[Notice, ...] = ()

    def summary(self) -> pd.DataFrame:
        row = {"statistic": self.statistic, "df": self.df, "p": self.p}
        return pd.DataFrame(row, pd.Index([self.null], name="null"))

    def _title(self) -> str:
        return f"{self.method.capitalize()} test"


def test(answer: PointAnswer, text: str, method: str | None) -> Test:
    search = answer.search
    if symbols_in(search.model.penalty) and search.kind == "mle":
        message = "a penalised estimate is biased, so χ² does not apply."
        raise GenstoryError(message, fix="Test the MLE with no penalty.")
    is_plain = search.kind == "mle" and search.method.errors == "model"
    chosen = _METHODS[one_of("method", method or ("lr" if is_plain else "wald"), _METHODS)]
    if chosen == LIKELIHOOD_RATIO and not is_plain:
        message = "a likelihood ratio takes the plain MLE: no prior and no sandwich."
        raise GenstoryError(message, fix='Use method="wald", or test story.mle(data).')
    model, differences = _equations(answer, text)
    null = "; ".join(filter(None, map(str.strip, re.split(r"[;\n]", text))))
    if chosen == WALD:
        return _wald(null, answer.solved, differences)
    result = _likelihood_ratio(null, answer, model, differences)
    refitted = Notice("ml", "Both stories were fitted by maximum likelihood, not by REML.")
    return replace(result, notices=(*result.notices, *[refitted] * search.method.reml))


def _equations(answer: PointAnswer, text: str) -> tuple[BoundModel, list[Quantity]]:
    """The difference of the two sides of each equation."""
    fix = 'Write equations between parameters: "b = 0", "b = 0; c = 0" or "b = c".'
    if not isinstance(text, str) or not text.strip():
        raise GenstoryError("there is no hypothesis to test.", fix=fix)
    sides = []
    statements = parse(_LONE_EQUALS.sub(lambda match: match[1] or "==", text))
    pending = [getattr(statement, "condition", statement) for statement in statements]
    for node in pending:
        match node:
            case tree.Binary("and", left, right):
                pending += [left, right]
            case tree.Binary("==", left, right):
                sides.append(tree.Binary("-", left, right, span=node.span))
            case _:
                raise StoryError("this is not an equation.", node.span, fix=fix)
    model = with_definitions(answer.story, sides).model
    differences = [defined(model, place) for place in range(len(sides))]
    for side, difference in zip(sides, differences, strict=True):
        unknowns = model.unknowns_in([difference.value])
        if not unknowns or any(axis.kind == ROW for axis in difference.axes):
            raise StoryError("this is not about the parameters alone.", side.span, fix=fix)
        if odd := [u.name for u in unknowns if u.is_latent or u.is_discrete]:
            message = f"{listed(odd)} is latent or discrete, so χ² does not apply."
            raise StoryError(message, side.span, fix="Test a spread, or read the posterior.")
    return answer.story.model, differences


def _joined(solved: JointSolution, differences: Sequence[Quantity]) -> Elements:
    parts = [solved.elements(difference, None) for difference in differences]
    width = max(part.covariance_factor.shape[1] for part in parts)
    return Elements(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.statuses for part in parts]),
        np.vstack([np.broadcast_to(p.covariance_factor, (len(p.values), width)) for p in parts]),
    )


def _independent(each: Elements) -> tuple[Array, Array]:
    """The equations' values and factor, as combinations with unit, uncorrelated errors."""
    is_free = each.errors > 0
    if np.any(each.values[~is_free]):
        raise GenstoryError("the story fixes that at another value.", fix="Test a free element.")
    values = each.values[is_free] / each.errors[is_free]
    factor = each.covariance_factor[is_free] / each.errors[is_free, None]
    left, sizes, right = np.linalg.svd(factor, full_matrices=False)
    kept = sizes > _RANK * sizes.max(initial=0.0)
    scores = values @ left[:, kept]
    if not kept.any():
        raise GenstoryError("the story says so already.", fix="Test a free parameter.")
    if not np.allclose(left[:, kept] @ scores, values, rtol=0, atol=_MET * (1 + abs(values).max())):
        message = "the equations contradict one another, or outnumber the clusters."
        raise GenstoryError(message, fix="Test fewer at once.")
    return scores / sizes[kept], right[kept]


def _refuse_irregular(each: Elements, fix: str) -> None:
    if np.isnan(each.errors).any():
        status = STATUSES[int(each.statuses.max())].replace("_", " ")
        why = f"its status is {status}" if each.statuses.max() != OK else "it has none"
        raise GenstoryError(f"this test needs a standard error, and {why}.", fix=fix)


def _on_edge(model: BoundModel, difference: Quantity) -> bool:
    """Whether an equation holds only at an end of its range."""
    if any(
        u.support.kind in ("covariance", "correlation")
        for u in model.unknowns_in([difference.value])
    ):
        diagonal = {
            u.symbol: op.identity(*u.event_axes)
            for u in model.unknowns
            if u.support.kind == "covariance"
        }
        at_unit = op.substitute(difference.value, diagonal)
        at_zero = op.substitute(difference.value, dict.fromkeys(diagonal, constant(0.0)))
        if at_unit.is_constant and np.any(((at_unit - at_zero) * op.equal(at_zero, 0)).detail):
            return True  # a variance at 0
    low, high = value_range(difference.value, model.filled.ranges)
    if low > 0 or high < 0:
        raise GenstoryError(
            "the story does not allow that value.", fix="Test one within its range."
        )
    return low == 0 or high == 0


def _wald(null: str, solved: JointSolution, differences: Sequence[Quantity]) -> Test:
    fix = "Use the likelihood ratio, which is the default for a plain MLE."
    if any(_on_edge(solved.model, difference) for difference in differences):
        raise GenstoryError("a Wald test does not hold on the edge of a range.", fix=fix)
    each = _joined(solved, differences)
    _refuse_irregular(each, fix)
    scores, directions = _independent(each)
    statistic, df = float(scores @ scores), len(scores)
    each_df = solved.degrees_of_freedom(Elements(scores, each.statuses, directions))
    if np.isinf(each_df).any():
        return Test(null, WALD, statistic, df, float(stats.chi2.sf(statistic, df)))
    # Fai and Cornelius (1996) match the mean of the sum of squared t statistics.
    mean = np.sum(each_df / (each_df - 2))
    lower_df = float(each_df[0] if df == 1 else 2 * mean / (mean - df) if each_df.min() > 2 else 2)
    message = (
        f"p is that of F = {statistic / df:.4g}, on {df} and {lower_df:.4g} df (Satterthwaite)."
    )
    p = float(stats.f.sf(statistic / df, df, lower_df))
    return Test(null, WALD, statistic, df, p, (Notice("f", message),))


def _likelihood_ratio(
    null: str, answer: PointAnswer, model: BoundModel, differences: Sequence[Quantity]
) -> Test:
    search = answer.search
    large = described(search.plain, "mle", None, errors=False)
    require_a_maximum(large, "the story")
    if any(observed_limits(model.filled)) and "boundary" in large.status.values():
        message = "the data's extremes set this MLE, so χ² does not apply."
        raise GenstoryError(message, fix="Read the posterior, or simulate the null with gs.study.")
    held, edges, others, known = model, 0, [], dict[Expression, Expression]()
    for difference in differences:
        is_on_edge, pins = _on_edge(model, difference), _pins(model, difference)
        if pins is None and is_on_edge:
            message = "this null lies on an edge, and does not give one parameter its value."
            raise GenstoryError(message, fix="Fit the smaller story, and use gs.likelihood_ratio.")
        if pins is None:
            others.append(difference)
        else:
            if (earlier := known.get(pins[0].symbol)) is not None and not np.any(
                abs(earlier.detail - pins[1]) > 0
            ):
                continue
            before, held = _free(held), _pinned(held, *pins)
            edges += (before - _free(held)) * is_on_edge
            if not np.isnan(pins[1]).any():
                known[pins[0].symbol] = constant(pins[1], pins[0].symbol.axes)
    others = [replace(d, value=op.substitute(d.value, known)) for d in others]
    start = _starts(search.plain, held)
    solved, tied = solve_blocks(held, "mle", start, search.fast), 0
    df = _free(model) - _free(held)
    lost = large.parameter_count - described(solved, "mle", None, errors=False).parameter_count
    if others:
        solved, tied = _tied(held, solved, others, search.fast)
    small = described(solved, "mle", None, errors=False)
    if any(solution.problem.nonsmooth for solution in solved.solutions):
        lost = df  # a median is often not unique, and still counts as a parameter
    if lost > df or (others and _loses_a_parameter(search.plain, solved)):
        raise GenstoryError(
            "under this null another parameter drops out of the story, so χ² does not apply.",
            fix="Compare the two stories by gs.compare, or simulate the null with gs.study.",
        )
    if not lost + tied:
        message = "the data cannot tell this null from the story, or the story says so already."
        raise GenstoryError(message, fix="Test a parameter whose status is ok.")
    return ratio_test(null, small, large, lost + tied, edges)


def _loses_a_parameter(large: JointSolution, small: JointSolution) -> bool:
    """Whether tying some parameters leaves another open, as equal classes leave their weights."""
    if any(mixings(large.model)) and not small.diagnosis.is_interior:
        return True
    before, after = (described(solved, "mle", None) for solved in (large, small))
    is_open = any(
        word == "not_unique" != before.status[name] for name, word in after.status.items()
    )
    swells = (
        np.any(after.se[name] > _SWOLLEN * before.se[name])
        for name in after
        if np.all(before.se[name] > 0)
    )
    return is_open or bool(large.steps) or any(swells)


def _free(model: BoundModel) -> int:
    return sum(
        size_of(u.axes) if u.pins is None else int(np.isnan(u.pins).sum()) for u in model.parameters
    )


def _pins(model: BoundModel, difference: Quantity) -> tuple[Unknown, Array] | None:
    """The parameter whose elements the equation fixes, and their values; NaN for the others."""
    unknown, *others = model.unknowns_in([difference.value])
    if others or unknown.support.kind != "real":
        return None
    pins = np.full(shape_of(unknown.symbol.axes), np.nan)
    form = affine(difference.value, [unknown.symbol])
    elements = elements_of(form, difference.value.axes) if form else None
    if form and elements and elements[2].all():
        pins.flat[elements[1]] = -form.offset.array(difference.value.axes).ravel() / elements[2]
        return unknown, pins
    ends = map(constant, model.filled.ranges[unknown.symbol])
    roots = (x for x in ends if op.substitute(difference.value, {unknown.symbol: x}).equals(0))
    value = solved_for(difference.value, constant(0.0), [unknown.symbol]).get(unknown.symbol)
    value = next(roots, None) if value is None else value
    return None if value is None or unknown.axes else (unknown, value.array())


def _pinned(model: BoundModel, old: Unknown, pins: Array) -> BoundModel:
    unknown = next((u for u in model.unknowns if u.symbol is old.symbol), None)
    before = (
        np.full(pins.shape, np.nan) if unknown is None or unknown.pins is None else unknown.pins
    )
    if unknown is None or np.any(abs(before - pins) > 0):
        raise GenstoryError(f"{old.name} is given two values.", fix="Give each element one.")
    pins = np.where(np.isnan(pins), before, pins)
    if np.isnan(pins).any():
        pinned = replace(unknown, pins=pins)
        return replace(model, unknowns=tuple(pinned if u is unknown else u for u in model.unknowns))
    rest = replace(
        model,
        unknowns=tuple(u for u in model.unknowns if u is not unknown),
        variables=tuple(v for v in model.variables if v.symbol is not unknown.symbol),
    )
    return rest.substituted({unknown.symbol: constant(pins, unknown.symbol.axes)})


def _starts(solved: JointSolution, model: BoundModel) -> dict[Expression, Expression]:
    modes = conditional_modes(solved) if solved.diagnosis.is_interior else {}
    return {u.symbol: modes[u.symbol] for u in model.parameters if u.symbol in modes}


def _tied(
    model: BoundModel, solved: JointSolution, differences: Sequence[Quantity], fast: bool
) -> tuple[JointSolution, int]:
    """The maximum under equations that fix no one element, by a stiff penalty; and their rank."""
    each = _joined(solved, differences)
    _refuse_irregular(each, "Fit the smaller story, and use gs.likelihood_ratio.")
    rank = len(_independent(each)[0])
    errors = np.split(
        np.where(each.errors > 0, each.errors, 1), np.cumsum([size_of(d.axes) for d in differences])
    )
    miss = op.add_all(
        op.total(op.square(d.value / constant(unit.reshape(shape_of(d.axes)), d.axes)), d.axes)
        for d, unit in zip(differences, errors, strict=False)
    )
    for stiffness in _STIFFNESS:
        solved = solve_blocks(
            replace(model, penalty=stiffness * miss), "mle", _starts(solved, model), fast
        )
    if not op.substitute(miss, conditional_modes(solved)).detail < _MET**2:
        raise GenstoryError(
            "no values of the parameters meet this null.", fix="Check its equations."
        )
    return solved, rank


def require_a_maximum(estimate: PointEstimate, name: str) -> None:
    if np.isnan(estimate.log_likelihood) or estimate.log_likelihood == np.inf:
        message = f"the likelihood of {name} has no finite maximum, so there is no ratio."
        raise GenstoryError(message, fix="See the estimate's notices.")


def ratio_test(null: str, small: PointEstimate, large: PointEstimate, df: int, edges: int) -> Test:
    """`edges` counts the parameters that the null holds at an end of their range."""
    require_a_maximum(small, "the null")
    gain = large.log_likelihood - small.log_likelihood
    if gain < -SAME_NATS:
        raise GenstoryError(
            f"the smaller story fits better, by {-gain:.3g} in the log likelihood.",
            fix="If it is a special case of the larger, fit that again with start= at its values.",
        )
    statistic = max(2 * gain, 0.0)
    p = float(stats.chi2.sf(statistic, df))
    if not edges:
        return Test(null, LIKELIHOOD_RATIO, statistic, df, p)
    # Self and Liang (1987) for one edge; for more, it is Kodde and Palm's (1986) upper bound.
    fewer = float(stats.chi2.sf(statistic, df - 1)) if df > 1 else float(gain < SAME_NATS**2)
    message = (
        f"The null lies on the edge of a range, so p is from an even mixture of χ² on {df - 1} "
        f"and {df} df" + (", which is an upper bound for several edges." if edges > 1 else ".")
    )
    return Test(null, LIKELIHOOD_RATIO, statistic, df, (p + fewer) / 2, (Notice("edge", message),))
