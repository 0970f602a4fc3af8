"""A line that no distribution of PyMC matches, as a `pm.CustomDist` with its whole density.

One variable holds the weights, the Jacobian and the tails, where a Potential would hide them from
`pm.compute_log_likelihood`, and the forward samplers would pass over it.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import replace

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, shape_of, without
from genstory.algebra.expression import Expression, dependents, postorder, symbol
from genstory.algebra.intervals import Range
from genstory.algebra.operation import ELEMENTWISE, Op
from genstory.algebra.ranges import value_range
from genstory.backend.pymc.source.calls import Code, call, method
from genstory.backend.pymc.source.distributions import (
    PyMCCall,
    can_draw,
    equivalent,
    has_equivalent,
    pymc_call,
)
from genstory.backend.pymc.source.tensors import Tensors, is_whole
from genstory.backend.pymc.source.terms import Term
from genstory.library.families.family import Distribution
from genstory.model.bound import Censoring, RandomVariable
from genstory.model.density import unweighted_density

type Pick = Callable[[Expression], Expression]  # to the elements that the variable has

_LINKS = (Op.SIGMOID, Op.NDTR)  # kept inside, where their logs keep their digits


class _Arguments:
    """The parts of a line that its functions are passed, each under a symbol of its own."""

    def __init__(self, source: Expression, axes: Axes, pick: Pick) -> None:
        self.source, self.value, self.pick = source, symbol("value", axes), pick
        self.symbols: dict[Expression, Expression] = {}

    def passed(self, name: str, x: Expression) -> Expression:
        if x.operation in _LINKS:
            return op.rebuild(x, [self.passed(f"linear_{name}", x.arguments[0])])
        if x.is_constant and not x.axes:
            return x
        if x not in self.symbols:
            self.symbols[x] = symbol(f"{name} {len(self.symbols)}", self.pick(x).axes)
        return self.symbols[x]

    def of_value(self, name: str, x: Expression) -> Expression:
        """The expression as a function of the variable's value, element by element."""
        moving = dependents([x], [self.source])

        def is_leaf(part: Expression) -> bool:
            return part not in moving or part.operation not in (*ELEMENTWISE, Op.SUM)

        change = {
            part: self.value if part is self.source else self.passed(name, part)
            for part in filter(is_leaf, postorder([x], stop=is_leaf))
        }
        return op.substitute(x, change)

    def distribution(self, given: Distribution) -> Distribution:
        """Numbers of trials stay constants, since a tail may sum up to them."""
        family = given.family
        fixed = (family.tails_sum_to, *(family.pymc.whole if family.pymc else ()))
        arguments = {
            name: self.pick(x) if x.is_constant and name in fixed else self.passed(name, x)
            for name, x in given.arguments.items()
        }
        components = tuple(map(self.distribution, given.components))
        return replace(given, arguments=arguments, components=components)

    def ends(
        self, ends: tuple[Expression, Expression] | None
    ) -> tuple[Expression, Expression] | None:
        return ends and (self.passed("lower", ends[0]), self.passed("upper", ends[1]))

    def variable(self, given: RandomVariable) -> RandomVariable:
        cut, inverse = given.censoring, given.inverse
        return replace(
            given,
            is_observed=True,  # so that the density keeps to the truncation
            distribution=self.distribution(given.distribution),
            truncation=self.ends(given.truncation),
            censoring=cut
            and Censoring(
                self.of_value("left_censored", cut.left),
                self.of_value("right_censored", cut.right),
                self.of_value("lower", cut.below),
                self.of_value("upper", cut.above),
                self.ends(cut.limits),
            ),
            value=self.of_value("x", given.value),
            log_jacobian=self.of_value("x", given.log_jacobian),
            inverse=None if inverse is None else self.of_value("x", inverse),
            weight=self.passed("weight", given.weight),
        )


def custom_call(
    tensors: Tensors,
    variable: RandomVariable,
    axes: Axes,
    pick: Pick,
    known: Mapping[Expression, Range],
    is_ordered: bool = False,
) -> PyMCCall:
    """The line's distribution for its symbol itself, laid out over the axes."""
    arguments = _Arguments(variable.symbol, axes, pick)
    inner, value = arguments.variable(variable), arguments.value
    terms = {x: tensors.term(pick(outer)) for outer, x in arguments.symbols.items()}
    ranges = {x: value_range(outer, known) for outer, x in arguments.symbols.items()}
    event = variable.distribution.event_axes
    batch = without(axes, event)

    def function(roots: list[Expression]) -> tuple[Tensors, list[str]]:
        body = tensors.listing.nested()
        names = {x: body.identifier(x.detail.rpartition(" ")[0]) for x in terms}
        local = Tensors(body, roots, lambda *_: None)
        local.terms |= {x: replace(term, code=ast.Name(names[x])) for x, term in terms.items()}
        return local, list(names.values())

    bare = symbol("log density", batch) if has_equivalent(inner.distribution) else None
    density = op.scale(inner.weight, unweighted_density(inner, ranges, bare))
    local, names = function([density])
    local.terms[value] = Term(ast.Name("value"), axes)
    if bare is not None:
        at = local.term(inner.value)
        at = at.whole if inner.distribution.family.labelled else at.number
        unnamed = equivalent(local, inner.distribution, batch).unnamed()
        local.terms[bare] = Term(call("pm.logp", unnamed, at.over(axes)), batch)
    result = local.term(density).filling(batch, batch)
    logp = tensors.listing.define(f"{variable.name}_logp", ["value", *names], local.listing, result)

    local, names = function([])
    result = _draw(local, inner, value, axes, is_ordered)
    dist = tensors.listing.define(f"{variable.name}_dist", [*names, "size"], local.listing, result)
    keywords = {"logp": logp, "dist": dist} | ({"ndim_supp": len(event)} if event else {})
    return PyMCCall("CustomDist", keywords, arguments=tuple(term.code for term in terms.values()))


def _draw(
    local: Tensors, variable: RandomVariable, value: Expression, axes: Axes, is_ordered: bool
) -> Code:
    """A draw as it would be recorded; or a flat variable, which PyMC refuses to draw."""
    distribution, cut, size = variable.distribution, variable.censoring, ast.Name("size")
    is_exchangeable = not any(x.axes and axes[-1] in x.axes for x in variable.inputs())
    is_invertible = variable.value is value or variable.inverse is not None
    if not (can_draw(variable) and is_invertible and (is_exchangeable or not is_ordered)):
        shape = {"shape": shape_of(axes)} if distribution.event_axes else {"size": size}
        flat = call("pm.Flat.dist", **shape)
        return method(flat, "astype", "int64") if distribution.is_discrete else flat
    drawn = pymc_call(local, replace(variable, censoring=None), axes, True).unnamed(size=size)
    drawn = call("pt.sort", call("pt.atleast_1d", drawn)) if is_ordered else drawn
    local.terms[value] = Term(drawn, axes, "int" if distribution.is_discrete else "float")
    recorded = value
    if cut and cut.limits:
        recorded = op.minimum(op.maximum(value, cut.limits[0]), cut.limits[1])
    if variable.inverse is not None:
        recorded = op.substitute(variable.inverse, {value: recorded})
    if sum(part.arguments.count(value) for part in postorder([recorded])) > 1:
        local.terms[value] = replace(local.terms[value], code=local.listing.assign("draw", drawn))
    term = local.term(recorded)
    is_label = distribution.family.labelled or distribution.family.is_binary
    return (term.whole if is_label and _has_whole_numbers(recorded) else term).over(axes)


def _has_whole_numbers(x: Expression) -> bool:
    return all(is_whole(part.detail) for part in postorder([x]) if part.is_constant)
