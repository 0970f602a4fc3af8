"""A formula as a function of arrays: its mass, where its arguments can lie, and its family."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis
from genstory.algebra.expression import Expression, apply, constant, symbol
from genstory.algebra.operation import Op
from genstory.errors import StoryError
from genstory.library.families.family import Argument, Domain, Family
from genstory.library.functions import find_function
from genstory.notation.densities import quadrature
from genstory.notation.densities.logs import X
from genstory.notation.densities.supports import Support
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Unary, Vector, walk

_OPERATIONS = {
    "+": Op.ADD,
    "-": Op.SUBTRACT,
    "*": Op.MULTIPLY,
    "·": Op.MULTIPLY,
    "/": Op.DIVIDE,
    "^": Op.POWER,
}
_OPERATIONS |= {
    "<": Op.LESS,
    "<=": Op.LESS_EQUAL,
    "==": Op.EQUAL,
    "and": Op.LOGICAL_AND,
    "or": Op.LOGICAL_OR,
}
FINE_NODES, COARSE_NODES = 8001, 801  # for a check or a constant; inside a likelihood
_DRAW_NODES, _TAIL_NODES = 1001, 201
_DRAWS_AT_ONCE = 2000
_TAIL_SHARE = 1e-5  # of the mass, in a grid's last node; with more the integral diverges


def lowered(node: Node, values: Mapping[str, Expression]) -> Expression:
    match node:
        case Number(value):
            return constant(value)
        case Name(name):
            return constant(inf) if name == "inf" else values[name]
        case Vector((inner,)):  # square brackets that only group
            return lowered(inner, values)
        case Unary("-", inner):
            return -lowered(inner, values)
        case Binary(">" | ">=" as sign, left, right):
            return lowered(Binary(sign.replace(">", "<"), right, left), values)
        case Binary(
            "-", Number(1), Call(_, (inner,)) as below
        ):  # of a constant, 1 - Φ would cancel
            z = symbol("z")
            tail = 1 - lowered(replace(below, arguments=(X,)), {X.name: z})
            return op.substitute(tail, {z: lowered(inner, values)})
        case Binary(sign, left, right) if sign in _OPERATIONS:
            return apply(_OPERATIONS[sign], lowered(left, values), lowered(right, values))
        case Call(name, arguments, ()) if (
            function := find_function(name)
        ) and function.kind == "element":
            if function.arity in (None, len(arguments)) and arguments:
                return function.build(*(lowered(argument, values) for argument in arguments))
    fix = "Write the formula for one number, with arithmetic and built-in functions."
    raise StoryError("this cannot stand in a density's formula.", node.span, fix=fix)


@dataclass(frozen=True)
class Density:
    """A log density in X and the arguments. The grid is centred where the data lie."""

    log_density: Node
    support: Support
    arguments: tuple[str, ...]
    centre: float = 0.0
    spread: float = 1.0
    most: int = 2000  # counts that are summed
    log_survival: Node | None = None  # where the story gives it, in place of an integral

    def at(self, x: Expression, given: Mapping[str, Expression]) -> Expression:
        return lowered(self.log_density, {**given, X.name: x})

    def ends(self, given: Mapping[str, Expression]) -> tuple[Expression, Expression]:
        return lowered(self.support.lower, given), lowered(self.support.upper, given)

    def grid(self, given: Mapping[str, Expression], size: int) -> quadrature.Grid:
        if self.support.is_discrete:
            return quadrature.counts(self.ends(given), self.most)
        has_pole = Call("log", (X,)) in walk(self.log_density)
        return quadrature.grid(self.ends(given), size, self.centre, self.spread, has_pole)

    def log_mass(self, given: Mapping[str, Expression], size: int) -> Expression:
        grid = self.grid(given, size)
        return grid.log_mass(self.at(grid.nodes, given))

    def _masses(
        self, given: Mapping[str, Expression], rows: Axis, size: int
    ) -> tuple[Array, Array]:
        """For each row, nodes that suit its own density, and the log of the mass at each."""
        grid = replace(self, centre=0.0, spread=1.0).grid(given, size)
        axes = (rows, grid.axis)
        masses = (self.at(grid.nodes, given) + grid.log_weights).array(axes)
        if self.support.is_discrete:
            return grid.nodes.array(axes), masses
        return quadrature.refined(
            lambda nodes: self.at(constant(nodes, axes), given).array(axes),
            grid.nodes.array(axes),
            masses,
        )

    def mass(self, values: Mapping[str, float]) -> float:
        """NaN where the formula is no density, and inf where its integral diverges."""
        given = {name: constant(value) for name, value in values.items()}
        with np.errstate(all="ignore"):
            lower, upper = (float(end.detail) for end in self.ends(given))
            if not lower < upper:
                return float("nan")
            parts = np.exp(self._masses(given, Axis(ROW, "point", 1), FINE_NODES)[1][0])
        inner = parts[len(parts) // 4 : -len(parts) // 4] if not self.support.is_discrete else parts
        if np.isnan(inner).any():
            return float("nan")
        parts = np.nan_to_num(parts, nan=0.0, posinf=inf)
        tails = parts[-1:] * (upper == inf) if self.support.is_discrete else parts[[0, -1]]
        return inf if tails.max() > _TAIL_SHARE * parts.sum() else float(parts.sum())

    def family(
        self, name: str, domains: Mapping[str, Domain], log_mass: float | None, proper: bool
    ) -> Family:
        """`log_mass` is None where it depends on the arguments."""

        def log_total(given: Mapping[str, Expression]) -> Expression:
            return self.log_mass(given, COARSE_NODES) if log_mass is None else constant(log_mass)

        def log_density(x: Expression, /, **given: Expression) -> Expression:
            return self.at(x, given) - log_total(given)

        def log_tail(side: int) -> Any:
            def tail(x: Expression, /, **given: Expression) -> Expression:
                if self.log_survival is not None:
                    beyond = lowered(self.log_survival, {**given, X.name: x})
                    return beyond if side else apply(Op.LOG_ONE_MINUS_EXP, beyond)
                lower, upper = self.ends(given)
                if self.support.is_discrete:
                    grid = self.grid(given, 0)
                    inside = op.barrier(grid.nodes > x if side else grid.nodes <= x)
                    return grid.log_mass(self.at(grid.nodes, given) + inside) - log_total(given)
                grid = quadrature.grid((x, upper) if side else (lower, x), _TAIL_NODES)
                return grid.log_mass(self.at(grid.nodes, given)) - log_total(given)

            return tail if proper else None

        def bound(side: int) -> Any:
            end = (self.support.lower, self.support.upper)[side]
            try:
                return float(lowered(end, {}).detail)
            except KeyError:
                return lambda **given: lowered(end, given)

        return Family(
            name,
            tuple(Argument(key, domains[key]) for key in self.arguments),
            Domain("integer" if self.support.is_discrete else "real", bound(0), bound(1)),
            log_density,
            log_cdf=log_tail(0),
            log_sf=log_tail(1),
            proper=proper,
            sample=self._sample if proper and self.arguments else None,
            one_peak=False,
            pymc=None,
        )

    def _sample(self, rng: np.random.Generator, /, **arrays: Array) -> Array:
        values = np.empty(max(map(len, arrays.values())))
        for start in range(0, len(values), _DRAWS_AT_ONCE):
            part = slice(start, start + _DRAWS_AT_ONCE)
            rows = Axis(ROW, "element to draw", len(values[part]))
            given = {name: constant(array[part], (rows,)) for name, array in arrays.items()}
            nodes, masses = self._masses(given, rows, _DRAW_NODES)
            values[part] = quadrature.draw(rng, nodes, masses, self.support.is_discrete)
        return values
