"""Expressions over named axes as PyTensor calls over positional ones, rows first."""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from genstory.algebra.axes import ROW, Array, Axes, Axis, shape_of, without
from genstory.algebra.expression import Expression, postorder
from genstory.algebra.operation import DYNAMIC, TRUTHS, Op
from genstory.backend.pymc.source.calls import Code, Listing, binary, call, code, item, method
from genstory.backend.pymc.source.dynamics import scan, solved
from genstory.backend.pymc.source.terms import Kind, Term

_ALL = slice(None)
_INLINE_SIZE = 12  # of an array that is written where it is used
_INLINE_NODES = 25  # of a shared expression that is written out each time, and
_LONGEST_NODES = 200  # of any other
_SIGNS: dict[Op, type[ast.operator | ast.cmpop]] = {
    Op.ADD: ast.Add,
    Op.SUBTRACT: ast.Sub,
    Op.MULTIPLY: ast.Mult,
    Op.DIVIDE: ast.Div,
    Op.POWER: ast.Pow,
    Op.LESS: ast.Lt,
    Op.LESS_EQUAL: ast.LtE,
}
_FUNCTIONS = {
    Op.EQUAL: "eq",
    Op.NOT_EQUAL: "neq",
    Op.LOGICAL_AND: "and_",
    Op.LOGICAL_OR: "or_",
    Op.WHERE: "switch",
    Op.LOG_ONE_MINUS_EXP: "log1mexp",
}


def _negative(x: Code) -> Code:
    return ast.UnaryOp(ast.USub(), x)


def _ndtr(x: Code) -> Code:
    return call("pm.math.invprobit", x)


_SPELLED_OUT: dict[Op, Callable[..., Code]] = {
    Op.NEGATIVE: _negative,
    Op.SQUARE: lambda x: binary(ast.Pow, x, 2),
    Op.HYPOT: lambda x, y: call(
        "pt.sqrt", binary(ast.Add, binary(ast.Pow, x, 2), binary(ast.Pow, y, 2))
    ),
    Op.NDTR: _ndtr,
    Op.NDTRI: lambda x: call("pm.math.probit", x),
    Op.LOG_NDTR: lambda x: call("pm.logcdf", call("pm.Normal.dist"), x, warn_rvs=False),
    Op.LOG_SIGMOID: lambda x: _negative(call("pt.softplus", _negative(x))),
    Op.SCALE: lambda w, x: call("pt.switch", call("pt.eq", w, 0), 0.0, binary(ast.Mult, w, x)),
    Op.BARRIER: lambda x: call("pt.switch", x, 0.0, -np.inf),
    Op.POLYGAMMA: lambda order, x: call("pt.polygamma", call("pt.cast", order, "int64"), x),
    Op.LOG_GAMMA_BELOW: lambda *xs: call("pt.log", call("pt.gammainc", *xs)),
    Op.LOG_GAMMA_ABOVE: lambda *xs: call("pt.log", call("pt.gammaincc", *xs)),
    Op.LOG_BETA_BELOW: lambda *xs: call("pt.log", call("pt.betainc", *xs)),
    Op.LOG_SKEW_NORMAL_BELOW: lambda z, alpha: call(
        "pt.log", binary(ast.Sub, _ndtr(z), binary(ast.Mult, 2, call("pt.owens_t", z, alpha)))
    ),
}


def layout(terms: Iterable[Term]) -> Axes:
    widest_first = sorted(terms, key=lambda term: -len(term.axes))
    axes = dict.fromkeys(axis for term in widest_first for axis in term.axes)
    return tuple(sorted(axes, key=lambda axis: axis.kind != ROW))


def is_whole(values: Array) -> bool:
    return bool(np.all((values == np.round(values)) & (np.abs(values) < 2**31)))


class Tensors:
    """Translates expressions, each once. `declare` gives the term of a symbol or a named node."""

    def __init__(
        self,
        listing: Listing,
        roots: Iterable[Expression],
        declare: Callable[[Expression, Term | None], Term | None],
    ) -> None:
        self.listing, self.declare = listing, declare
        self.terms: dict[Expression, Term] = {}
        self.uses = Counter(part for x in postorder(roots) for part in x.arguments)

    def term(self, root: Expression) -> Term:
        for x in postorder([root], stop=self._is_leaf):
            if x not in self.terms:
                made = None if x.operation == Op.SYMBOL else self._made(x)
                term = self.declare(x, made) or (made and self._shortened(x, made))
                assert term is not None
                self.terms[x] = term
        return self.terms[root]

    def within(self, body: Listing, names: Mapping[Expression, Code]) -> "Tensors":
        """For the body of a function of single numbers."""
        local = Tensors(body, (), lambda *_: None)
        local.terms |= {x: Term(given) for x, given in names.items()}
        return local

    def whole(self, x: Expression) -> Term:
        if x.is_constant and x.axes:
            axes = layout([Term(code(None), x.axes)])
            return Term(self.array(x.array(axes).astype(int)), axes, "int")
        return self.term(x).whole

    def array(self, values: Array) -> Code:
        if values.ndim == 1 and values.dtype.kind == "i" and len(values) > 2:
            first, count = int(values[0]), len(values)
            if np.array_equal(values, first + np.arange(count)):
                return call("np.arange", *([first] if first else []), first + count)
        is_square = values.ndim == 2 and values.shape[0] == values.shape[1]
        if is_square and np.array_equal(values, np.eye(len(values))):
            return call("np.eye", len(values))
        if values.size <= _INLINE_SIZE:
            return call("np.array", values.tolist())
        stored = self.listing.data
        same = (
            k for k, x in stored.items() if x.dtype == values.dtype and np.array_equal(x, values)
        )
        kind = "index" if values.dtype.kind == "i" else "constant"
        name = next(same, None) or self.listing.fresh(f"{kind}_{len(stored)}")
        return self.listing.stored(name, values)

    def _is_leaf(self, x: Expression) -> bool:
        return x in self.terms or x.operation == Op.TAKE or _softmax_of(x) is not None

    def _shortened(self, x: Expression, term: Term) -> Term:
        size = sum(isinstance(part, ast.expr) for part in ast.walk(term.code))
        if x.is_constant or size <= (_INLINE_NODES if self.uses[x] > 1 else _LONGEST_NODES):
            return term
        name = f"term_{len(self.listing.statements)}"
        return replace(term, code=self.listing.assign(name, term.code))

    def _made(self, x: Expression) -> Term:
        if x.is_constant and x.axes:
            axes = layout([Term(code(None), x.axes)])
            return Term(self.array(x.array(axes)), axes)
        if x.is_constant:
            whole = is_whole(x.detail)
            return Term(code(int(x.detail) if whole else float(x.detail)), (), _KINDS[whole])
        if x.operation == Op.TAKE:
            return self._take(x)
        if x.operation in DYNAMIC:
            return (scan if x.operation == Op.RECURSION else solved)(self, x)
        if softmax := _softmax_of(x):
            scores = self.term(softmax[0])
            place = scores.axes.index(softmax[1])
            return Term(call("pt.special.softmax", scores.code, axis=place), scores.axes)
        parts = [self.term(part) for part in x.arguments]
        if x.operation == Op.EXTERNAL:
            return self._external(x, [part.number for part in parts])
        if x.operation in _STRUCTURAL:
            return _STRUCTURAL[x.operation](x.detail, *(part.number for part in parts))
        return _elementwise(x, parts)

    def _external(self, x: Expression, parts: list[Term]) -> Term:
        function, cores, last = x.detail
        batch = without(layout(parts), [axis for core in cores for axis in core])
        given = (p.filling((*batch, *core), core) for p, core in zip(parts, cores, strict=True))
        callee = (
            f"pt.{function.name}" if function.name else self.listing.imported("graph", function)
        )
        return Term(call(callee, *given), (*batch, *last))

    def _take(self, x: Expression) -> Term:
        source, *indexes = x.arguments
        table = self.term(source)
        if source.is_constant:  # NumPy cannot be indexed by a tensor
            table = replace(table, code=call("pt.as_tensor", table.code))
        rest = without(table.axes, x.detail)
        run = _run_of(indexes[0]) if len(indexes) == 1 and indexes[0].axes != rest else None
        if run and indexes[0].axes[0] not in rest:
            picked = item(table.over((*x.detail, *rest)), run)
            return Term(picked, (*indexes[0].axes, *rest), table.kind)
        places = dict(zip(x.detail, map(self.whole, indexes), strict=True))
        for axis in rest:  # an axis that the table shares with an index is walked in step
            if any(axis in index.axes for index in indexes):
                places[axis] = Term(call("np.arange", axis.size), (axis,), "int")
        rest, axes = without(rest, places), layout(places.values())
        if not axes:
            marks = [places[axis].code if axis in places else _ALL for axis in table.axes]
            while marks[-1] is _ALL:
                marks.pop()
            return Term(item(table.code, *marks), rest, table.kind)
        picked = item(table.over((*places, *rest)), *(p.over(axes) for p in places.values()))
        return Term(picked, (*axes, *rest), table.kind)


_KINDS: dict[bool, Kind] = {True: "int", False: "float"}


def _run_of(index: Expression) -> slice | None:
    if not index.is_constant or len(index.axes) != 1 or np.any(np.diff(index.detail) != 1):
        return None
    return slice(int(index.detail[0]) or None, int(index.detail[-1]) + 1)


def _softmax_of(x: Expression) -> tuple[Expression, Axis] | None:
    if x.operation != Op.EXP or x.arguments[0].operation != Op.SUBTRACT:
        return None
    scores, whole = x.arguments[0].arguments
    fits = whole.operation == Op.LOGSUMEXP and whole.arguments[0] is scores
    return (scores, whole.detail[0]) if fits and len(whole.detail) == 1 else None


def _elementwise(x: Expression, parts: list[Term]) -> Term:
    name, axes = x.operation, layout(parts)
    if name in (Op.LOGICAL_AND, Op.LOGICAL_OR):
        parts = [p if p.kind == "bool" else Term(call("pt.neq", p.code, 0), p.axes) for p in parts]
    else:
        conditions = name in (Op.WHERE, Op.BARRIER)
        parts = [*parts[:conditions], *(part.number for part in parts[conditions:])]
    given = [part.over(axes) for part in parts]
    literals = [part.is_constant and not part.axes for part in x.arguments]
    if name == Op.WHERE and all(literals[1:]):  # or PyTensor would choose a narrow type
        given[1] = call("np.float64", given[1])
    if name == Op.POWER and all(part.kind == "int" for part in parts):
        given[0] = call("pt.cast", given[0], "float64")
    if name in _SIGNS:
        made = binary(_SIGNS[name], *given)
    elif name in _SPELLED_OUT:
        made = _SPELLED_OUT[name](*given)
    else:
        made = call(f"pt.{_FUNCTIONS.get(name, name)}", *given)
    closed = name in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATIVE, Op.MINIMUM, Op.MAXIMUM)
    whole = closed and all(part.kind == "int" for part in parts)
    return Term(made, axes, "bool" if name in TRUTHS else _KINDS[whole])


def _reduction(function: str) -> Callable[[Axes, Term], Term]:
    def make(over: Axes, x: Term) -> Term:
        places, axes = tuple(map(x.axes.index, over)), without(x.axes, over)
        keywords: dict[str, Any] = {"axis": places if places[1:] else places[0]} if axes else {}
        return Term(call(function, x.code, **keywords), axes)

    return make


def _contract(over: Axes, left: Term, right: Term) -> Term:
    if len(right.axes) > len(left.axes) or any(a.kind == ROW for a in without(right.axes, over)):
        left, right = right, left
    outer, inner = without(left.axes, over), without(right.axes, over)
    if len(over) == 1 and len(inner) <= 1 and not set(outer) & set(inner):
        product = binary(ast.MatMult, left.over((*outer, *over)), right.over((*over, *inner)))
        return Term(product, (*outer, *inner))
    axes = layout([left, right])
    product = binary(ast.Mult, left.over(axes), right.over(axes))
    return _reduction("pt.sum")(over, Term(product, axes))


def _stack(axis: Axis, *parts: Term) -> Term:
    axes = layout(parts)
    given: Any = [part.over(axes) for part in parts]
    if any(set(part.axes) != set(axes) for part in parts):
        given = call("pt.broadcast_arrays", *(call("pt.as_tensor", part) for part in given))
    keywords = {"axis": -1} if axes else {}
    return Term(call("pt.stack", given, **keywords), (*axes, axis))


def _cumulative(detail: tuple[Axis, bool], x: Term) -> Term:
    axis, backwards = detail
    axes = (*without(x.axes, (axis,)), axis)
    full = x.filling(axes, (axis,))
    if backwards:
        return Term(call("pt.flip", call("pt.cumsum", call("pt.flip", full, -1), -1), -1), axes)
    return Term(call("pt.cumsum", full, axis=-1), axes)


def _matrix(function: Callable[[Code], Code]) -> Callable[[Axes, Term], Term]:
    def make(pair: Axes, x: Term) -> Term:
        axes = (*without(x.axes, pair), *pair)
        return Term(function(x.filling(axes, pair)), axes)

    return make


def _scatter(detail: tuple[Axes, Axes], x: Term, *indexes: Term) -> Term:
    picked, summed = detail
    kept = without(layout([x, *indexes]), summed)
    source = (*summed, *kept)
    steps = (Term(call("np.arange", axis.size), (axis,), "int") for axis in kept)
    places = [index.whole.over(source) for index in (*indexes, *steps)]
    cells = item(call("pt.zeros", shape_of((*picked, *kept))), *places)
    return Term(method(cells, "inc", x.filling(source, source)), (*picked, *kept))


def _solve(pair: Axes, matrix: Term, factor: Term, vector: Term) -> Term:
    each = without(layout([factor, vector]), pair)
    given = (factor.over((*each, *pair)), True), vector.filling((*each, pair[0]), pair[:1])
    return Term(call("pt.linalg.cho_solve", *given, b_ndim=1), (*each, pair[0]))


def _log_determinant(pair: Axes, matrix: Term, factor: Term) -> Term:
    each = without(factor.axes, pair)
    logs = call("pt.log", call("pt.diagonal", factor.over((*each, *pair)), axis1=-2, axis2=-1))
    return Term(binary(ast.Mult, 2, call("pt.sum", logs, axis=-1)), each)


_STRUCTURAL: dict[Op, Callable[..., Term]] = {
    Op.SUM: _reduction("pt.sum"),
    Op.LARGEST: _reduction("pt.max"),
    Op.LOGSUMEXP: _reduction("pt.logsumexp"),
    Op.CONTRACT: _contract,
    Op.RENAME: lambda pairs, x: replace(x, axes=tuple(dict(pairs).get(a, a) for a in x.axes)),
    Op.SCATTER: _scatter,
    Op.STACK: _stack,
    Op.CUMULATIVE: _cumulative,
    Op.INVERSE: _matrix(lambda x: call("pt.linalg.inv", x)),
    Op.SOLVE: _solve,
    Op.LOG_DETERMINANT: _log_determinant,
    Op.DEFINITE_INVERSE: lambda pair, matrix, _: _STRUCTURAL[Op.INVERSE](pair, matrix),
    Op.CHOLESKY: _matrix(lambda x: call("pt.linalg.cholesky", x)),
    Op.GRAM: _matrix(lambda x: binary(ast.MatMult, x, ast.Attribute(x, "mT"))),
}
