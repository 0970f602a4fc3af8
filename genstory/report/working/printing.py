"""A formula in the order and with the brackets that a lecturer would use."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import sympy as sp

from genstory.algebra.axes import Array
from genstory.exact.forms.marginals import shown
from genstory.report.working.styles import Style, is_one_piece
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.evaluation import evaluate
from genstory.teaching.formulas.nodes import Element, Formula, Index, Letter, Reduction
from genstory.teaching.steps import Head, Law, Listed, Side, Substituted, Value

_MOST_ENTRIES = 8  # along one axis
_LETTERS = {sp.gamma: "Gamma", nodes.NormalCdf: "Phi", nodes.NormalDensity: "phi"}
_FUNCTIONS = {nodes.Trace: "tr", sp.Max: "max", sp.atan: "arctan"}


class Level(IntEnum):
    """How tightly a piece binds."""

    SUM = 1
    OPEN = 2  # Σ and Π, which take in all that follows them
    PRODUCT = 3
    POWER = 4
    ATOM = 5


class Piece(NamedTuple):
    text: str
    level: Level


def _age(x: Formula) -> tuple[int, str]:
    made = [letter.dummy_index for letter in x.atoms(Letter)]
    return min(made, default=0), str(x)


def _is_negative(term: Formula) -> bool:
    return bool(_signed(term)[0] < 0)


def _signed(term: Formula) -> tuple[Formula, list[Formula]]:
    """A product's number and its other factors, with the sign taken out of (−a − b)."""
    number, factors = term.as_coeff_Mul()[0], []
    for factor in (f for f in sp.Mul.make_args(term) if not f.is_Number):
        parts = [part for part in factor.args if not part.is_Number] if factor.is_Add else []
        if parts and all(map(_is_negative, factor.args)) and term is not factor:
            number, factor = -number, -factor
        factors.append(factor)
    return number, factors


def _term_order(term: Formula) -> tuple[Any, ...]:
    return (
        _is_negative(term),
        term.is_Number,
        not term.has(nodes.Transposed),
        term.has(Reduction),
        _age(term),
    )


def _factor_order(factor: Formula) -> tuple[Any, ...]:
    base = factor.base if factor.is_Pow else factor
    kinds = (nodes.Indicator, nodes.Choose), Letter | Element, sp.Add, sp.Basic
    rank = next(place for place, kind in enumerate(kinds) if isinstance(base, kind))
    is_number = factor.is_Number or base.is_NumberSymbol
    return (
        not is_number,
        isinstance(factor, Reduction),
        isinstance(factor, sp.exp),
        rank,
        _age(factor),
    )


@dataclass(frozen=True)
class Printer:
    style: Style
    has_numbers: bool = False  # whether numbers stand in place of letters and sums

    def side(self, side: Side) -> str:
        style, comma = self.style, self.style("comma")
        match side:
            case Head(kind, of, given):
                conditions = "".join(self.side(x) + comma for x in given)
                return style(kind.name, self._joined(of), conditions)
            case Substituted(formula):
                return replace(self, has_numbers=True).piece(formula).text
            case Value(array, labels):
                return self._array(array, labels)
            case Listed(parts):
                return style("list", self._joined(parts))
            case Law(family, arguments, keywords):
                names = (*keywords, *(None,) * len(arguments))
                written = (
                    style("keyword", name, self.side(x)) if name else self.side(x)
                    for name, x in zip(names, arguments, strict=False)
                )
                return style("call", family, comma.join(written))
        return self.piece(sp.sympify(side)).text

    def _joined(self, parts: Iterable[Side]) -> str:
        return self.style("comma").join(map(self.side, parts))

    def _array(self, array: Array, labels: tuple[Any, ...]) -> str:
        style = self.style
        if not array.ndim:
            return style.number(shown(array))
        labels = tuple(
            None if names == tuple(range(len(names or ()))) else names for names in labels
        )
        more = [style("more")] * (len(array) > _MOST_ENTRIES)
        names = labels[0] if labels else None
        if array.ndim == 2 and not any(labels):
            wider = [style("more")] * (array.shape[1] > _MOST_ENTRIES)
            rows = [
                [self._array(x, ()) for x in row[:_MOST_ENTRIES]] + wider
                for row in array[:_MOST_ENTRIES]
            ]
            return style.matrix(rows + [more] * bool(more))
        entries = [self._array(part, labels[1:]) for part in array[:_MOST_ENTRIES]]
        if names:
            pairs = zip(names, entries, strict=False)
            entries = [style("labelled", style.label(str(name)), text) for name, text in pairs]
        return style("list", style("comma").join(entries + more))

    def at(self, x: Formula, level: Level) -> str:
        return self._bracketed(self.piece(x), level)

    def _bracketed(self, piece: Piece, level: Level) -> str:
        return piece.text if piece.level >= level else self.style("brackets", piece.text)

    def piece(self, x: Formula) -> Piece:
        is_summary = isinstance(x, Letter | Element | Reduction | nodes.Quadratic)
        if x.is_Integer or x.is_Float or (self.has_numbers and is_summary):
            digits = shown(evaluate(x).detail)
            level = (
                Level.SUM if digits[0] == "-" else Level.PRODUCT if "e" in digits else Level.ATOM
            )
            return Piece(self.style.number(digits), level)
        if x.is_Add:
            return self._sum(x)
        if x.is_Mul or x.is_Rational or (x.is_Pow and x.exp.is_Number and x.exp < 0):
            return self._product(x)
        if x.is_Pow:
            return self._power(x.base, x.exp)
        if isinstance(x, Letter | Element | Index) or x is sp.pi:
            return self._letter(x)
        if isinstance(x, Reduction):
            below = self.style.subscripted("", "", [self.side(index) for index in x.args[1:]])
            sign = self.style(type(x).__name__) + below
            return Piece(f"{sign} {self.at(x.args[0], Level.OPEN)}", Level.OPEN)
        return self._function(x)

    def _letter(self, x: Formula) -> Piece:
        base, *subscripts = x.args or (x,)
        spelling, mark = getattr(base, "spelling", "pi"), getattr(base, "mark", "")
        level = Level.ATOM if is_one_piece(spelling) else Level.SUM
        if spelling.endswith("^2") and is_one_piece(spelling[:-2]):
            level = Level.POWER
        name = Piece(self.style.name(spelling), level)
        if not mark and not subscripts:
            return name
        below = [self.side(subscript) for subscript in subscripts]
        text = self.style.subscripted(self._bracketed(name, Level.POWER), mark, below)
        return Piece(text, max(level, Level.POWER))

    def _sum(self, x: Formula) -> Piece:
        terms = sorted(x.args, key=_term_order)
        text = self.piece(terms[0]).text
        for term in terms[1:]:
            sign = self.style("minus") if _is_negative(term) else "+"
            rest = self._product(term, signed=False) if _is_negative(term) else self.piece(term)
            text += f" {sign} {self._bracketed(rest, Level.OPEN)}"
        return Piece(text, Level.SUM)

    def _product(self, x: Formula, signed: bool = True) -> Piece:
        style, (number, factors) = self.style, _signed(x)
        over, under = (abs(number.p), number.q) if number.is_Rational else (abs(number), 1)
        top = [sp.sympify(over)] * (over != 1)
        bottom = [sp.Integer(under)] * (under != 1)
        matrices = []
        for factor in factors:
            if not factor.is_commutative:
                matrices.append(factor)
            elif factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
                bottom.append(
                    factor.base
                    if factor.exp == -1
                    else sp.Pow(factor.base, -factor.exp, evaluate=False)
                )
            else:
                top.append(factor)
        top, bottom = sorted(top, key=_factor_order), sorted(bottom, key=_factor_order)
        # A fraction stands in front of a long sum or of matrices, and not under them.
        after = matrices
        if bottom and not matrices and len(top) > 1 and isinstance(top[-1], nodes.Product):
            after = [top.pop()]
        if not bottom:
            piece = self._side_by_side([self.piece(factor) for factor in top + after])
        else:
            above, below = (self._side_by_side(list(map(self.piece, f))) for f in (top, bottom))
            if style.brackets_fractions:
                parts = self._bracketed(above, Level.PRODUCT), self._bracketed(below, Level.POWER)
                piece = Piece(style("fraction", *parts), Level.SUM if after else Level.PRODUCT)
            else:
                piece = Piece(style("fraction", above.text, below.text), Level.PRODUCT)
            piece = self._side_by_side([piece, *map(self.piece, after)])
        if signed and number < 0:
            return Piece(style("minus") + self._bracketed(piece, Level.OPEN), Level.SUM)
        return piece

    def _side_by_side(self, pieces: list[Piece]) -> Piece:
        if len(pieces) <= 1:
            return pieces[0] if pieces else Piece("1", Level.ATOM)
        texts = [self._bracketed(piece, Level.PRODUCT) for piece in pieces[:-1]]
        texts.append(self._bracketed(pieces[-1], Level.OPEN))
        level = Level.OPEN if pieces[-1].level == Level.OPEN else Level.PRODUCT
        text = texts[0]
        for following in texts[1:]:
            apart = self.has_numbers or following.lstrip("{")[0].isdigit()
            text += self.style("times" if apart else "beside") + following
        return Piece(text, level)

    def _power(self, base: Formula, power: Formula) -> Piece:
        if power == sp.S.Half:
            inside = self.at(base, Level.ATOM if self.style.brackets_fractions else Level.SUM)
            return Piece(self.style("root", inside), Level.POWER)
        raised = self.piece(power)
        text = self.style.raised(self.at(base, Level.ATOM), raised.text, raised.level == Level.ATOM)
        return Piece(text, Level.POWER)

    def _function(self, x: Formula) -> Piece:
        style, name, arguments = self.style, x.func.__name__, x.args
        if isinstance(x, nodes.Root):
            return self._power(arguments[0], sp.S.Half)
        if isinstance(x, nodes.Juxtaposed):
            parts = (self.at(factor, Level.PRODUCT) for factor in arguments)
            return Piece(style("times").join(parts), Level.PRODUCT)
        if isinstance(x, nodes.Indicator):
            left, right = map(self.side, arguments[1:])
            return Piece(style("indicator", left, style(arguments[0].name), right), Level.ATOM)
        if isinstance(x, nodes.Quadratic):
            residual, matrix = arguments
            if matrix == 1:
                return Piece(style("norm", self.side(residual)), Level.POWER)
            factors = (nodes.Transposed(residual), matrix, residual)
            return self._side_by_side(list(map(self.piece, factors)))
        if isinstance(x, nodes.Transposed | nodes.Inverse | nodes.Factorial):
            return Piece(style(name, self.at(arguments[0], Level.ATOM)), Level.POWER)
        if name in style.forms:
            return Piece(style(name, *map(self.side, arguments)), Level.ATOM)
        if isinstance(x, sp.polygamma) and arguments[0] == 0:
            return Piece(style("call", "digamma", self.side(arguments[1])), Level.ATOM)
        if x.func in _LETTERS:
            head = style.name(_LETTERS[x.func])
            return Piece(style("applied", head, self._joined(arguments)), Level.ATOM)
        called = _FUNCTIONS.get(x.func, name.lower())
        return Piece(style("call", called, self._joined(arguments)), Level.ATOM)
