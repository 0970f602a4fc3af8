"""The story of a formula, as a person would write it."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from math import floor, log10

from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Label, Table
from genstory.errors import GenstoryError, listed, printable
from genstory.formula import families
from genstory.formula.coding import Coded, coded_terms, with_aliases
from genstory.formula.families import FAMILIES, LINKS, ORDINAL, Response
from genstory.formula.parse import EXAMPLE, Formula, Grouped, parse_formula
from genstory.formula.priors import Scales, multiplied, rounded
from genstory.formula.variables import Factor, Frame, arithmetic, columns_in, literal, numbered
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tokens import is_plain_name
from genstory.syntax.tree import Binary, Index, Name, Node

_WIDTH = 96
_MOST_VARYING = 12  # coefficients in one term with a bar
_SIGNS = {"^": "", "*": "_", "/": "_per_", "+": "_plus_", "-": "_minus_", "==": "_", "!=": "_not_"}
_SIGNS |= {">": "_over_", ">=": "_from_", "<": "_under_", "<=": "_to_"}


def story_text(
    text: str, table: Table, options: Script, family: object, link: object, priors: object
) -> str:
    """`options` has the constants, labels and functions that the story will be given."""
    if priors not in (None, "weak"):
        raise GenstoryError(f"priors is {priors!r}.", fix='Leave it out, or write priors="weak".')
    family_name, link_name = families.family_and_link(family, link)
    formula = parse_formula(text, list(table))
    writer = _Writer(formula, table, options, family_name, link_name, priors == "weak")
    heading = f"# {printable(' '.join(text.split()))}  ({family_name}, {link_name} link)"
    return (
        "\n\n".join("\n".join(lines) for lines in ([heading], *writer.paragraphs()) if lines) + "\n"
    )


def _stem(node: Node) -> str:
    """A variable as part of a name: log(x) is log_x, and x^2 is x2."""
    if isinstance(node, Binary):
        text = _stem(node.left) + _SIGNS.get(node.operator, "_") + _stem(node.right)
    else:
        text = canonical(to_text(node)) if not isinstance(node, Name) else node.name
    words = (
        "".join(c for c in word if is_plain_name(f"a{c}")) for word in re.split(r"[\W_]+", text)
    )
    return "_".join(filter(None, words))[:40] or "x"


def _wrapped(start: str, terms: Sequence[str]) -> str:
    """A sum, continued after an operator."""
    lines = [start + (terms[0] if terms else "0")]
    for term in terms[1:]:
        if len(lines[-1]) + len(term) + 3 > _WIDTH:
            lines[-1] += " +"
            lines.append(f"    {term}")
        else:
            lines[-1] += f" + {term}"
    return "\n".join(lines)


class _Writer:
    def __init__(
        self, formula: Formula, table: Table, options: Script, family: str, link: str, is_weak: bool
    ) -> None:
        self.formula, self.family, self.is_weak = formula, FAMILIES[family], is_weak
        self.link = LINKS["identity" if self.family is ORDINAL else link]
        response = families.response_of(formula.response, self.family)
        parts = (response.value, response.trials, response.failures)
        self.response = Response(arithmetic(parts[0]), *(x and arithmetic(x) for x in parts[1:]))
        self.offsets = tuple(map(arithmetic, formula.offsets))
        terms = (
            *formula.terms,
            *(t for part in formula.grouped for t in (*part.terms, part.groups)),
        )
        predictors = (*map(columns_in, chain(*terms)), *self.offsets)
        self.frame = Frame(table, options, (*self.response.parts, *predictors))
        self._check_response(predictors)
        self.scales = Scales(self.frame, self.response, self.family, LINKS[link], self.offsets)
        self.taken: set[str] = set()
        self.priors: list[str] = []

    def _check_response(self, predictors: Sequence[Node]) -> None:
        value = self.response.value
        outcomes = {name.name for name in tree.names_in(value)} & set(self.frame.columns)
        if not outcomes:
            raise GenstoryError("the formula's left side names no column.", fix=EXAMPLE)
        if isinstance(value, Name) and value in tree.names_in(*predictors):
            message = f"{value.name} is on both sides of the formula."
            raise GenstoryError(message, fix="Take it off the right side.")
        column = self.frame.columns[value.name] if isinstance(value, Name) else None
        if column and not column.is_numeric and self.family not in (families.BINOMIAL, ORDINAL):
            if column.number_fault:
                raise column.number_fault
            raise GenstoryError(
                f"{column.name} holds labels, such as {listed(map(repr, column.labels), 3)}.",
                fix='Use family="binomial" for two labels, or "ordinal" for ordered ones.',
            )

    def name(self, *stems: str) -> str:
        """A name that no column has, nor any other part of the story."""
        wanted = [re.sub("_i$", "_id", stem) for stem in stems]  # u_i would be one for each row
        candidates = chain(wanted, numbered(wanted[0]))
        name = next(
            n for n in candidates if canonical(n) not in self.taken and self.frame.is_free(n)
        )
        self.taken.add(canonical(name))
        return name

    def prior(self, name: str, law: str) -> None:
        self.priors.append(f"{name} ~ {law}")

    def paragraphs(self) -> Iterator[list[str]]:
        is_ordinal, terms = self.family is ORDINAL, self.formula.terms
        coded = coded_terms(tuple(dict.fromkeys(((), *terms))) if is_ordinal else terms, self.frame)
        coded = with_aliases(coded, self.frame)
        mean = self.name(self.family.mean, f"{self.family.mean}_hat")
        extra = self.name(self.family.extra) if self.family.extra else ""
        summands, pins, aliases, effects = list[Node](), list[str](), list[str](), list[str]()
        for term in (term for term in coded if term.written or not is_ordinal):
            name = self.name(
                "_".join(["b", *map(_stem, term.written)]) if term.written else "intercept"
            )
            summands.append(_applied(name, term.factors, term.numbers))
            pins += self._references(name, term)
            aliases += [_pin(name, list(map(literal, cell))) for cell in term.aliased]
            if self.is_weak:
                self.prior(name, self._law(term, coded) + " parameter" * bool(term.factors))
        for part in self.formula.grouped:
            effects += self._effects(part, summands)
        if self.is_weak and extra:
            self.prior(extra, self.scales.extra([term.numbers for term in coded]))
        yield ["# Weak priors, on the scale of these data", *self.priors] * bool(self.priors)
        yield ["# The first label of a factor is its reference", *pins] * bool(pins)
        note = "# These have no rows of their own, so that R would report NA"
        yield [note, *aliases] * bool(aliases)
        yield ["# Effects that vary by group", *effects] * bool(effects)
        yield [*self._predictor(mean, [*summands, *self.offsets]), self._outcome(mean, extra)]

    def _references(self, name: str, term: Coded) -> Iterator[str]:
        letters = (n for n in chain("jklmnqrs", numbered("index")) if self.frame.is_free(n))
        every = [Name(next(letters)) for _ in term.factors]
        for place, factor in enumerate(term.factors):
            if term.is_reduced[place]:
                yield _pin(name, [*every[:place], literal(factor.levels[0]), *every[place + 1 :]])

    def _law(self, term: Coded, terms: Sequence[Coded]) -> str:
        scales = self.scales
        if term.written:
            has_level = any(not other.numbers for other in terms)
            is_level = (
                not term.numbers and not any(term.is_reduced) and all(t.written for t in terms)
            )
            if not is_level:
                sd = scales.slope(term.numbers, bool(term.factors), has_level)
                return f"Normal(0, {rounded(sd)})"
        sd = scales.intercept([other.numbers for other in terms])
        centre = round(scales.centre, 1 - floor(log10(sd)))  # to the digits of the sd
        return f"Normal({rounded(centre + 0.0, 12)}, {rounded(sd)})"

    def _effects(self, part: Grouped, summands: list[Node]) -> Iterator[str]:
        groups = [self._group(node) for node in part.groups]
        label = "_".join(_stem(group.node) for group in groups)
        terms = coded_terms(part.terms, self.frame)
        if sum(term.size for term in terms) > _MOST_VARYING:
            raise GenstoryError(
                f"more than {_MOST_VARYING} coefficients vary by {label} together.",
                fix="Give each combination of labels an intercept instead: (1 | g) + (1 | g:f).",
            )
        columns = [_columns(term, cell) for term in terms for cell in term.cells()]
        stems = ["_".join([label, *map(_stem, column)]) for column in columns]
        names = [self.name(f"u_{stem}") for stem in stems]
        summands += [_applied(n, groups, column) for n, column in zip(names, columns, strict=True)]
        effects = [to_text(_applied(name, groups, ())) for name in names]
        widths = [rounded(self.scales.slope(c, False, True)) for c in columns if self.is_weak]
        if len(columns) == 1 or not part.is_correlated:
            for place, (effect, stem) in enumerate(zip(effects, stems, strict=True)):
                sd = self.name(f"sd_{stem}")
                yield f"{effect} ~ Normal(0, {sd})"
                if self.is_weak:
                    self.prior(sd, f"HalfNormal({widths[place]})")
            return
        sd, joint = self.name(f"sd_{label}"), f"[{', '.join(effects)}]"
        if self.is_weak:
            correlations = self.name(f"R_{label}")
            self.prior(sd, f"HalfNormal([{', '.join(widths)}])")
            self.prior(correlations, "LKJ(2)")
            yield f"{joint} ~ MvNormal(0, diag({sd})·{correlations}·diag({sd}))"
        else:
            covariance = self.name(f"Sigma_{label}")
            yield f"{joint} ~ MvNormal(0, {covariance})"
            yield f"{sd} = sqrt(diag({covariance}))"

    def _group(self, node: Node) -> Factor:
        column = columns_in(node)
        if not isinstance(column, Name) or column.name not in self.frame.columns:
            message = f"{to_text(column)} comes after a bar, and is not a column."
            raise GenstoryError(message, fix="Add the groups to the data as a column.")
        return self.frame.factor(column.name)

    def _predictor(self, mean: str, summands: list[Node]) -> Iterator[str]:
        texts = [to_text(Binary("+", Name("a"), x)).removeprefix("a + ") for x in summands]
        if self.link.is_inverse:
            eta = self.name("eta")
            yield _wrapped(f"{eta} = ", texts)
            yield self.link.template.format(mean=mean, eta=eta)
        else:
            yield _wrapped(self.link.template.format(mean=mean, eta=""), texts)

    def _outcome(self, mean: str, extra: str) -> str:
        value, trials, failures = self.response.value, self.response.trials, self.response.failures
        is_condition = isinstance(value, Binary) and value.operator in tree.COMPARISONS
        left = f"({to_text(value)})" if is_condition else to_text(value)
        if trials:
            return f"{left} ~ Binomial({to_text(trials)}, {mean})"
        if failures:
            both, total = tree.Vector((value, failures)), Binary("+", value, failures)
            return f"{to_text(both)} ~ Multinomial({to_text(total)}, [{mean}, 1 - {mean}])"
        return f"{left} ~ {self.family.template.format(mean=mean, extra=extra)}"


def _applied(name: str, factors: Sequence[Factor], numbers: Sequence[Node]) -> Node:
    """b[g]*x"""
    indexes = tuple(factor.node for factor in factors)
    return multiplied([Index(Name(name), indexes) if indexes else Name(name), *numbers])


def _pin(name: str, indexes: Sequence[Node]) -> str:
    return f"{to_text(Index(Name(name), tuple(indexes)))} = 0"


def _columns(term: Coded, cell: Sequence[Label]) -> list[Node]:
    """One cell of a term, with a condition for each of its labels."""
    pairs = zip(term.factors, cell, strict=True)
    return [*(Binary("==", factor.node, literal(label)) for factor, label in pairs), *term.numbers]
