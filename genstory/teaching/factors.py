"""Each line of a story as a factor of the likelihood or of the prior."""

from dataclasses import dataclass
from functools import reduce
from math import inf

import numpy as np
import sympy as sp

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes
from genstory.algebra.expression import ONE, Expression
from genstory.algebra.operation import Op
from genstory.library.families.continuous import NORMAL
from genstory.library.families.discrete import CATEGORICAL, ORDERED_LOGISTIC
from genstory.library.families.family import Argument, Distribution, pair_of
from genstory.model.bound import BoundModel, RandomVariable
from genstory.teaching.densities import DENSITIES, MATRIX_DENSITIES, Event, normal_vector
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import base_of, gathered, in_order, log_of, total
from genstory.teaching.formulas.nodes import Formula, Index, NotDerivable, Product, Sigmoid, element
from genstory.teaching.translation import Subscripts, Translator

_MOST_MASSES = 10  # that are added up one by one for a count's tail
# What books call a known argument, by its role or its name, in order of preference.
_KNOWN = {"location": ("mu", "m"), "scale": ("sigma", "s"), "trials": ("m", "N")}
_OF_PRIORS = {
    "location": ("mu0", "m0"),
    "alpha": ("alpha", "a"),
    "beta": ("beta", "b"),
    "a": ("alpha", "a"),
    "sigma": ("tau", "sigma0"),
    "lam": ("beta", "b"),
    "b": ("b", "tau"),
    "m": ("m", "c"),
    "nu": ("nu", "nu0"),
}
_OF_MATRICES = {"cov": ("Sigma", "C"), "V": ("V",), "Psi": ("Psi",)}


@dataclass(frozen=True)
class Factor:
    """A line's density at one element, and the indexes that the line runs over."""

    variable: RandomVariable
    density: Formula
    log_density: Formula
    indexes: tuple[Index, ...]
    bounds: tuple[Formula, Formula, Formula] | None = None  # lower, value and upper, if they move

    @property
    def product(self) -> Formula:
        return reduce(Product, in_order(self.indexes), self.density)

    @property
    def log_product(self) -> Formula:
        return total(self.log_density, self.indexes)


def whole_unknowns(model: BoundModel) -> dict[Expression, Axes]:
    """The unknowns that are written as vectors or matrices, each with the axes of its entries."""
    whole: dict[Expression, Axes] = {}
    for variable in model.variables:
        law = variable.distribution
        if law.family in MATRIX_DENSITIES and law.axis:
            for unknown in model.unknowns_in([variable.value, *law.expressions()]):
                if event := tuple(axis for axis in pair_of(law.axis) if axis in unknown.axes):
                    whole[unknown.symbol] = event
    return whole


def factor_of(variable: RandomVariable, writer: Translator) -> Factor:
    """The line's density. A prior's may lack factors that hold no unknown."""
    event = writer.whole.get(variable.symbol, ())
    weight = writer.filled(variable.counted)
    if not weight.is_constant:
        raise NotDerivable(f"the weights of {variable.name} are unknown")
    weight = ONE if np.all(weight.detail == 1) else weight
    by_row = len(weight.axes) == 1 and weight.axes[0].kind == ROW
    at = {
        axis: writer.index(axis, weight if by_row and axis in weight.axes else ONE)
        for axis in variable.axes
        if axis not in event
    }
    line = _Line(variable, writer, at)
    if variable.distribution.family in MATRIX_DENSITIES or event:
        density = line.of_matrices(event)
    else:
        density = line.modified(line.density(variable.distribution))
    if not by_row and weight is not ONE:
        density = density ** writer.formula(weight, at)
    unknowns = [base_of(writer.unknown(unknown)) for unknown in writer.model.unknowns]
    log_density = gathered(log_of(density), unknowns)
    return Factor(variable, density, log_density, tuple(at.values()), line.bounds())


class _Line:
    def __init__(self, variable: RandomVariable, writer: Translator, at: Subscripts) -> None:
        self.variable, self.writer, self.at = variable, writer, at
        self.known: dict[Expression, Formula] = {}

    def formula(self, x: Expression) -> Formula:
        return self.writer.formula(x, self.at)

    def argument(self, law: Distribution, argument: Argument, at: Subscripts) -> Formula:
        """A known argument gets a letter, so that the working holds for any value of it."""
        x, variable = law.arguments[argument.name], self.variable
        names: tuple[str, ...] | None = _KNOWN.get(argument.role)
        if not variable.is_observed:
            names = _OF_PRIORS.get(argument.role) or _OF_PRIORS.get(argument.name)
        is_centred = argument.role == "location" and x.equals(0)
        is_plain = law is variable.distribution and not variable.censoring
        if not (x.is_constant and names and is_plain) or is_centred:
            return self.writer.formula(x, at)
        priors = [line for line in self.writer.model.variables if not line.is_observed]
        is_shared = sum(line.distribution.family is law.family for line in priors) > 1
        if is_shared and variable in priors and variable.name.isalnum():
            names = (f"{names[0].rstrip('0')}_{variable.name}",)
        base = self.writer.named(x, *names)
        self.known[x] = element(base, *(at[axis] for axis in base.axes))
        return self.known[x]

    def density(self, law: Distribution) -> Formula:
        writer, family, value = self.writer, law.family, self.variable.value
        if law.components and law.axis:
            return self._mixture(law)
        if family is CATEGORICAL and law.axis:
            return self._categorical(law)
        if family is ORDERED_LOGISTIC and law.axis:
            return self._ordinal(law)
        if family not in DENSITIES:
            keywords = {**law.arguments, **({"axis": law.axis} if family.has_axis else {})}
            return sp.exp(self.formula(family.log_density(value, **keywords)))
        if not law.axis:
            given = {a.name: self.argument(law, a, self.at) for a in family.arguments}
            return DENSITIES[family](self.formula(value), **given)
        index = writer.index(law.axis)
        at = {**self.at, law.axis: index}
        given = {a.name: self.argument(law, a, at) for a in family.arguments}
        places = writer.places((law.axis,), law.expressions(), self.at)
        if len(places) > 1:
            return self._written_out(law, places)
        event = Event(lambda x: total(x, [index]), lambda x: Product(x, index))
        return DENSITIES[family](writer.formula(value, at), **given, event=event)

    def _written_out(self, law: Distribution, places: list[Subscripts]) -> Formula:
        """With a literal vector for an argument, sums and products go term by term."""
        vectors = {"x": self.variable.value, **law.arguments}
        stand_ins = {name: sp.Dummy(positive=True) for name in vectors}
        cases = [
            {stand_ins[n]: self.writer.formula(x, {**self.at, **place}) for n, x in vectors.items()}
            for place in places
        ]
        event = Event(
            lambda x: sp.Add(*map(x.xreplace, cases)), lambda x: sp.Mul(*map(x.xreplace, cases))
        )
        return DENSITIES[law.family](**stand_ins, event=event).xreplace(cases[0])

    def _categorical(self, law: Distribution) -> Formula:
        assert law.axis is not None
        p, label = law.arguments["p"], self.formula(self.variable.value)
        if p.operation != Op.STACK:
            return self.writer.formula(p, {**self.at, law.axis: label})
        labels = self.writer.model.coordinate(law.axis)
        cases = (
            self.formula(part)
            ** nodes.Indicator(nodes.EQUAL, label, self.writer.position(labels, k))
            for k, part in enumerate(p.arguments)
        )
        return sp.Mul(*cases)

    def _ordinal(self, law: Distribution) -> Formula:
        """P(at most this level) − P(at most the level before)."""
        assert law.axis is not None
        level, eta = self.variable.value, self.formula(law.arguments["eta"])
        first, last = (self.formula(op.equal(level, end)) for end in (0, law.axis.size))
        places = ({**self.at, law.axis: self.formula(level) - step} for step in (0, 1))
        above, below = (self.writer.formula(law.arguments["cutpoints"], at) for at in places)
        return last + (1 - last) * Sigmoid(above - eta) - (1 - first) * Sigmoid(below - eta)

    def _mixture(self, law: Distribution) -> Formula:
        assert law.axis is not None
        value, terms = self.formula(self.variable.value), []
        places = [self.formula(c.arguments["a"]) for c in law.components if c.family.is_point_mass]
        on_point = [nodes.Indicator(nodes.EQUAL, value, place) for place in places]
        elsewhere, masses = 1 - sp.Add(*on_point), iter(on_point)
        for k, part in enumerate(law.components):
            share = self.formula(op.take(law.arguments["w"], {law.axis: k}))
            if part.family.is_point_mass:
                terms.append(share * next(masses))
            else:
                terms.append(share * self.density(part) * (1 if part.is_discrete else elsewhere))
        return sp.Add(*terms)

    def _tail(self, side: str, x: Expression) -> Formula:
        law = self.variable.distribution
        if law.components:
            raise NotDerivable(f"the mixture of {self.variable.name} is censored or truncated")
        lowest = law.bounds()[0]
        count = self.writer.filled(x - lowest + 1)
        is_few = count.is_constant and not count.axes and count.detail <= _MOST_MASSES
        if law.is_discrete and is_few and law.family in DENSITIES:
            given = {name: self.formula(value) for name, value in law.arguments.items()}
            values = (sp.Integer(lowest.detail + k) for k in range(int(count.detail)))
            below = sp.Add(*(DENSITIES[law.family](value, **given) for value in values))
            return below if side == "log_cdf" else 1 - below
        return sp.exp(self.formula(getattr(law.family, side)(x, **law.arguments)))

    def modified(self, density: Formula) -> Formula:
        """With the Jacobian, the censoring and the truncation."""
        variable, law = self.variable, self.variable.distribution
        density *= sp.exp(self.formula(variable.log_jacobian))
        if cut := variable.censoring:
            sides = ((cut.left, "log_cdf", cut.below), (cut.right, "log_sf", cut.above))
            tails = {
                self._flag(where): self._tail(side, end)
                for where, side, end in sides
                if not where.equals(0) and np.any(self.writer.filled(where).detail)
            }
            density = density ** (1 - sp.Add(*tails)) * sp.Mul(*(t**c for c, t in tails.items()))
        moves = self.writer.model.unknowns_in(variable.inputs())
        if variable.truncation and law.family.proper and (moves or variable.is_observed):
            lower, upper = variable.truncation
            start = law.just_below(lower)
            if upper.equals(inf):
                return density / self._tail("log_sf", start)
            below = 0 if lower.equals(-inf) else self._tail("log_cdf", start)
            return density / (self._tail("log_cdf", upper) - below)
        return density

    def _flag(self, where: Expression) -> Formula:
        is_plain = where.operation == Op.NOT_EQUAL and where.arguments[1].equals(0)
        column = self.writer.filled(where.arguments[0]) if is_plain else None
        is_binary = column is not None and np.isin(column.detail, (0, 1)).all()
        return self.formula(where.arguments[0] if is_binary else where)

    def of_matrices(self, event: Axes) -> Formula:
        variable, writer, law = self.variable, self.writer, self.variable.distribution
        is_prior = not variable.is_observed
        if law.axis is None:
            if law.family is not NORMAL or law.arguments["sigma"].axes or len(event) > 1:
                raise NotDerivable(f"{variable.name} is used both whole and element by element")
            value = writer.matrix(variable.value, event, self.at)
            mean = writer.matrix(law.arguments["mu"], event, self.at, *_OF_PRIORS["location"])
            variance = self.argument(law, law.family.arguments[1], self.at) ** 2
            return normal_vector(value, mean, variance, writer.index(event[0]).count)
        given = {}
        for argument in law.family.arguments:
            names = _OF_MATRICES.get(argument.name) or (_OF_PRIORS if is_prior else _KNOWN).get(
                argument.role, ()
            )
            x, axes = law.arguments[argument.name], law.axes_of(argument)
            given[argument.name] = (
                writer.matrix(x, axes, self.at, *names)
                if axes
                else self.argument(law, argument, self.at)
            )
        if law.family.rank == 2 and writer.model.unknowns_in(law.expressions()):
            raise NotDerivable(f"the {law.family.name} of {variable.name} has unknown arguments")
        value = writer.matrix(variable.value, law.event_axes, self.at)
        return MATRIX_DENSITIES[law.family](value, **given, size=writer.index(law.axis).count)

    def bounds(self) -> tuple[Formula, Formula, Formula] | None:
        """Of the support, where the arguments set it."""
        law = self.variable.distribution
        named = (law.family.support.lower, law.family.support.upper)
        if law.family.is_discrete or not any(isinstance(end, str) for end in named):
            return None
        lower, upper = (
            sp.oo
            if end.equals(inf)
            else self.known[end]
            if end in self.known
            else self.formula(end)
            for end in law.bounds()
        )
        return lower, self.formula(self.variable.value), upper
