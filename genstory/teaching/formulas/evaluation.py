"""A formula's value, as an expression of the algebra with one axis for each free index."""

from collections.abc import Callable, Mapping
from functools import reduce
from math import pi
from typing import Any

import numpy as np
import sympy as sp

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Array, Axes, Axis
from genstory.algebra.expression import ONE, Expression, constant
from genstory.algebra.operation import Op
from genstory.library.families.formulas import log_choose
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.nodes import Element, Formula, Index, Letter, NotDerivable

type Values = Mapping[Expression, Expression]

# A column vector has the first of these axes, a row vector the second, a matrix both.
_LEFT, _RIGHT, _DIAGONAL, _INNER = " left", " right", " diagonal", " inner"
_SINGULAR = 1e-11  # past this condition, an inverse has lost digits that are shown
_COMPARISONS = {
    nodes.EQUAL: Op.EQUAL,
    nodes.NOT_EQUAL: Op.NOT_EQUAL,
    nodes.LESS: Op.LESS,
    nodes.AT_MOST: Op.LESS_EQUAL,
}


def _side(x: Expression, name: str) -> Axis | None:
    return next((axis for axis in x.axes if axis.name == name), None)


def _renamed(x: Expression, names: Mapping[str, str]) -> Expression:
    return op.rename(x, {a: a._replace(name=names[a.name]) for a in x.axes if a.name in names})


def sides(x: Expression) -> Axes:
    """The axes of a vector's or a matrix's entries."""
    return tuple(axis for name in (_LEFT, _RIGHT) if (axis := _side(x, name)))


def _transposed(x: Expression) -> Expression:
    return _renamed(x, {_LEFT: _RIGHT, _RIGHT: _LEFT})


def _times(left: Expression, right: Expression) -> Expression:
    if _side(right, _DIAGONAL):
        return left * _renamed(right, {_DIAGONAL: _RIGHT})
    inner = _side(left, _RIGHT)
    if inner is None or _side(right, _LEFT) is None:
        return op.scale(left, right)
    both = _renamed(left, {_RIGHT: _INNER}), _renamed(right, {_LEFT: _INNER})
    return op.contract(*both, (inner._replace(name=_INNER),))


def _of_matrix(function: Callable[[Array], Array], is_matrix: bool) -> Callable[..., Expression]:
    def applied(x: Expression) -> Expression:
        batch = tuple(axis for axis in x.axes if axis not in sides(x))
        axes = (*batch, *sides(x))
        return constant(function(x.array(axes)), axes if is_matrix else batch)

    return applied


def _inverted(matrices: Array) -> Array:
    """NaN where a matrix is nearly singular, whatever the scales of its rows."""
    scales = np.sqrt(np.abs(np.einsum("...ii->...i", matrices)))
    outer = scales[..., :, None] * scales[..., None, :]
    balanced, size = np.nan_to_num(matrices / outer), matrices.shape[-1]
    is_singular = (np.linalg.matrix_rank(balanced, rtol=_SINGULAR) < size)[..., None, None]
    inverse = np.linalg.inv(np.where(is_singular, np.eye(size), balanced)) / outer
    return np.where(is_singular, np.nan, inverse)


FUNCTIONS: dict[Any, Op] = {
    sp.exp: Op.EXP,
    sp.log: Op.LOG,
    sp.Abs: Op.ABS,
    sp.sign: Op.SIGN,
    sp.sin: Op.SIN,
    sp.cos: Op.COS,
    sp.tan: Op.TAN,
    sp.atan: Op.ARCTAN,
    sp.tanh: Op.TANH,
    nodes.Sigmoid: Op.SIGMOID,
    nodes.NormalCdf: Op.NDTR,
}
_RULES: dict[Any, Callable[..., Expression]] = {
    **FUNCTIONS,
    sp.Add: lambda *terms: op.add_all(terms),
    sp.Pow: lambda base, exponent: base**exponent,
    sp.gamma: lambda x: op.exp(op.gammaln(x)),
    sp.polygamma: lambda order, x: Op.DIGAMMA(x) if order.equals(0) else Op.POLYGAMMA(order, x),
    sp.Max: lambda *given: reduce(op.maximum, given),
    nodes.NormalDensity: lambda x: op.exp(-x * x / 2) / (2 * pi) ** 0.5,
    nodes.Factorial: lambda x: op.exp(op.gammaln(x + 1)),
    nodes.Choose: lambda n, k: op.exp(log_choose(n, k)),
    nodes.Juxtaposed: lambda *factors: reduce(Expression.__mul__, factors),
    nodes.Root: op.sqrt,
    nodes.Transposed: _transposed,
    nodes.Inverse: _of_matrix(_inverted, True),
    nodes.Determinant: _of_matrix(np.linalg.det, False),
    nodes.Trace: _of_matrix(lambda x: np.trace(x, axis1=-2, axis2=-1), False),
    nodes.Quadratic: lambda r, matrix: _times(_times(_transposed(r), matrix), r),
}
# Taken in one step, since the value itself overflows.
_LOGS: dict[Any, Callable[..., Expression]] = {
    sp.gamma: op.gammaln,
    nodes.Factorial: lambda x: op.gammaln(x + 1),
    nodes.Choose: log_choose,
    nodes.Sigmoid: op.log_sigmoid,
    nodes.NormalCdf: op.log_ndtr,
}


def evaluate(formula: Formula, values: Values | None = None) -> Expression:
    """The formula with `values` for the symbols of unknowns."""
    with np.errstate(all="ignore"):
        return _value(sp.sympify(formula), values or {})


def _value(x: Formula, values: Values) -> Expression:
    if x.is_Number or x.is_NumberSymbol:
        return constant(float(x))
    if isinstance(x, Index):
        return op.positions(x.axis)
    if isinstance(x, Letter | Element):
        return _entries(x, values)
    if isinstance(x, nodes.Reduction):
        return _reduced(x, values)
    if isinstance(x, nodes.Indicator):
        truth: Expression = _COMPARISONS[x.args[0]](*(_value(s, values) for s in x.args[1:]))
        return truth
    if x.is_Mul:
        return _product(x, values)
    if isinstance(x, sp.log) and x.args[0].func in _LOGS:
        return _LOGS[x.args[0].func](*(_value(part, values) for part in x.args[0].args))
    if x.func not in _RULES:
        raise NotDerivable(f"it needs the function {x.func.__name__}")
    return _RULES[x.func](*(_value(part, values) for part in x.args))


def _product(x: Formula, values: Values) -> Expression:
    """Zero times the log of zero is zero, and so is anything where an indicator is."""
    indicators, factors = sp.sift(x.args, lambda f: isinstance(f, nodes.Indicator), True)
    inverted, factors = sp.sift(factors, lambda f: bool(f.is_Pow and f.exp.is_negative), True)
    factors.sort(key=lambda factor: isinstance(factor, sp.log))
    top = reduce(_times, (_value(f, values) for f in factors), ONE)
    product = reduce(Expression.__mul__, (_value(f, values) for f in inverted), top)
    return reduce(lambda rest, f: op.scale(_value(f, values), rest), indicators, product)


def _entries(x: Formula, values: Values) -> Expression:
    base, *subscripts = x.args or (x,)
    names = (_DIAGONAL,) if base.is_diagonal else (_LEFT, _RIGHT)
    event = {a: Axis(LABEL, name, a.size) for a, name in zip(base.event, names, strict=False)}
    # Set aside first, since a subscript may run along another of the letter's own axes.
    aside = {axis: axis.twin(-1 - place) for place, axis in enumerate(base.axes)}
    entries = op.rename(op.substitute(base.source, values), event | aside)
    picks = dict(zip(aside.values(), subscripts, strict=True))
    running = {axis: pick.axis for axis, pick in picks.items() if isinstance(pick, Index)}
    places = {  # what lies beyond the ends, as the row before the first does, has no weight
        axis: op.minimum(op.maximum(_value(pick, values), 0), axis.size - 1)
        for axis, pick in picks.items()
        if axis not in running
    }
    return op.take(op.rename(entries, running), places)


def _reduced(x: Formula, values: Values) -> Expression:
    body, *indexes = x.args
    axes = tuple(index.axis for index in indexes)
    weight = reduce(Expression.__mul__, (index.weight for index in indexes))
    if isinstance(x, nodes.Largest):
        return op.largest(op.where(weight, _value(body, values), -np.inf), axes)
    if isinstance(x, nodes.Product):
        return op.exp(op.total(op.scale(weight, op.log(_value(body, values))), axes))
    # Σᵢ [gᵢ = k] xᵢ needs no array of every row by every label.
    groups: dict[Axis, Expression] = {}
    for factor in sp.Mul.make_args(body):
        if isinstance(factor, nodes.Indicator) and factor.args[0] is nodes.EQUAL:
            label, free = factor.args[1:]
            others = nodes.free_indexes(body / factor) | nodes.free_indexes(label) | set(indexes)
            if isinstance(free, Index) and free not in others:
                codes = _value(label, values)
                if codes.is_constant and np.isin(codes.detail, range(free.axis.size)).all():
                    groups[free.axis], body = codes, body / factor
    terms = op.scale(weight, _value(body, values))
    if not groups:
        return op.total(terms, axes)
    everywhere = op.add_all(op.positions(axis) < 0 for axis in axes)
    return op.scatter(terms + everywhere, groups, axes)
