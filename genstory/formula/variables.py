"""What each variable of a formula is in the data: a factor, or a number in the story's syntax."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO
from genstory.binder.bind import bind
from genstory.binder.resolve.columns import Match, match_columns, not_numeric, read_column
from genstory.binder.resolve.script import Script, read_script
from genstory.data.columns.table import Column, Label, Table, as_label
from genstory.errors import DataError, GenstoryError, listed, suggestion
from genstory.names import canonical, one_edit_apart
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Name, Node, Number

_MOST_CODES = 10  # numbers among labels that may still be codes, as in 0, 1, 2, 3+
_FACTORS = ("factor", "as.factor", "as.character", "C", "T", "relevel")
_RENAMED = {
    "scale": "standardize",
    "ifelse": "where",
    "pmin": "min",
    "pmax": "max",
    "plogis": "sigmoid",
    "qlogis": "logit",
    "power": "^",
}
_TRANSPARENT = ("I", "as.numeric")
_TRUTHS = {Name("TRUE"): Number(1), Name("FALSE"): Number(0)}
_SPLINES = "Write a story: g ~ Spline(), and then g(x); or w·bs(x, 6) for a fixed basis."
_REFUSED = {
    "poly": "Write poly(x, 2, raw=TRUE) or x + I(x^2): the fit is the same, in plain powers.",
    "Surv": "Write a story: time ~ Weibull(k, exp(a + b*x)) censored(right_if=status == 0).",
    "cut": "Add the bands to the data as a column.",
    "ordered": "Use factor(…) for a predictor; give an outcome's order in labels=.",
    "interaction": "Write a:b.",
    "Error": "Write (1 | subject).",
    **dict.fromkeys(("bs", "ns", "s", "te"), _SPLINES),
}


@dataclass(frozen=True)
class Factor:
    node: Node  # a column, or a condition
    levels: tuple[Label, ...]  # the reference first


type Variable = Factor | Node


def literal(label: Label) -> Node:
    if isinstance(label, str) and (("'" in label and '"' in label) or not label.isprintable()):
        message = f"the label {label!r} cannot be written in a story."
        raise DataError(message, fix="Take its quotation marks or its control characters out.")
    return tree.Text(label) if isinstance(label, str) else Number(float(label))


def powers(node: Node) -> list[Node]:
    """The variables that one stands for: several, for a raw polynomial."""
    match node:
        case Call(
            "poly", (x, Number(degree)), (tree.Keyword("raw", Name("TRUE" | "T") | Number(1)),)
        ) if degree in range(1, 11):
            return [x, *(Binary("^", x, Number(k)) for k in range(2, int(degree) + 1))]
    return [node]


def arithmetic(node: Node) -> Node:
    """With the story's functions in place of R's and NumPy's."""

    def rule(part: Node) -> Node:
        if not isinstance(part, Call):
            return _TRUTHS.get(part, part) if isinstance(part, Name) else part
        name = part.name.removeprefix("np.")
        if name in _REFUSED or name in _FACTORS:
            fix = _REFUSED.get(name, "A factor can only be a variable of a term.")
            raise GenstoryError(f"{to_text(part).replace('`', '')} has no story here.", fix=fix)
        name, arguments = _RENAMED.get(name, name), part.arguments
        if name in _TRANSPARENT and len(arguments) == 1:
            return arguments[0]
        if name == "^" and len(arguments) == 2:
            return Binary("^", *arguments)
        if name == "standardize" and part.keywords == (tree.Keyword("scale", Number(0)),):
            return Call("center", arguments)
        return replace(part, name=name)

    return tree.rewrite(node, rule)


@dataclass(frozen=True, eq=False)
class Frame:
    """The data of one formula. As in R, only rows that have every variable count."""

    table: Table
    script: Script  # the options that the story will have
    used: tuple[Node, ...]

    @cached_property
    def columns(self) -> dict[str, Column]:
        columns = {}
        for name in dict.fromkeys(name.name for name in tree.names_in(*self.used)):
            if name in self.script.constants:
                continue
            if name not in self.table:
                fix = suggestion(name, self.table, f"The columns are {listed(self.table, 20)}.")
                raise DataError(f"the formula uses {name}, and no column has that name.", fix=fix)
            columns[name] = read_column(name, Match((name,)), self.table, self.script.labels)
            if columns[name].values.ndim != 1:
                message = "a formula needs one value for each row."
                raise DataError(message, column=name, fix="Write a story, or give plain columns.")
        if len({len(column.values) for column in columns.values()}) > 1:
            message = f"the columns {listed(columns)} have different lengths."
            raise DataError(message, fix="Give them one entry a row each.")
        return columns

    @cached_property
    def complete(self) -> Array:
        rows = np.flatnonzero(~np.any([column.missing for column in self.columns.values()], axis=0))
        if not len(rows):
            raise DataError(
                "no row has all of the formula's columns.", fix="Check what is missing."
            )
        return rows

    def codes(self, factor: Factor) -> Array:
        """Each complete row's place among the levels."""
        if not isinstance(factor.node, Name):
            return self.values(factor.node).astype(int)
        labels, codes = self.columns[factor.node.name].factorised
        places = {level: place for place, level in enumerate(factor.levels)}
        return np.array([places.get(label, -1) for label in labels])[codes[self.complete]]

    def factor(self, name: str, reference: Label | None = None) -> Factor:
        column = self.columns[name]
        labels, codes = column.factorised
        seen = {labels[code] for code in np.unique(codes[self.complete])}
        levels = [label for label in column.labels if label in seen]
        if len(levels) < 2:
            raise DataError(
                f"it has only the label {levels[0]!r}, and a factor needs two.",
                column=name,
                fix="Leave it out of the formula.",
            )
        if reference is not None and reference not in levels:
            fix = suggestion(str(reference), map(str, levels), f"Its labels are {listed(levels)}.")
            raise DataError(f"it has no label {reference!r}.", column=name, fix=fix)
        return Factor(Name(name), tuple(sorted(levels, key=lambda level: level != reference)))

    def variable(self, node: Node) -> Variable:
        if isinstance(node, Call) and node.name in _FACTORS:
            name, reference = factor_call(node)
            return self.factor(name, reference)
        number = arithmetic(node)
        column = self.columns.get(number.name) if isinstance(number, Name) else None
        if column is None or isinstance(node, Call):
            return number
        if column.is_date:
            fix = f"Add a column of days since a start; or write factor({column.name})."
            raise DataError(
                "dates are neither numbers nor plain labels.", column=column.name, fix=fix
            )
        if not column.is_numeric and not column.order and _is_mostly_numbers(column):
            fault = not_numeric(column)
            fault.fix = (
                f"Mend the entry, or leave it empty. For labels, write factor({to_text(node)})."
            )
            raise fault
        return number if column.is_numeric and not column.order else self.factor(column.name)

    def is_truth(self, variable: Node) -> bool:
        if isinstance(variable, Name):
            return variable.name in self.columns and self.columns[variable.name].is_boolean
        return isinstance(variable, Binary) and variable.operator in tree.COMPARISONS

    def is_free(self, name: str) -> bool:
        """Whether a story could call a parameter so, and no column or constant answer to it."""
        if len(name) > 3 and any(one_edit_apart(name, header) for header in self.table):
            return False  # it would be refused as a misspelling
        taken = {canonical(constant) for constant in self.script.constants}
        try:
            return canonical(name) not in taken and not match_columns([name], (), self.table)[0]
        except DataError:
            return False

    def values(self, node: Node) -> Array:
        """Arithmetic on the columns, over the complete rows, just as a story works it out."""
        outcome, shift = (next(filter(self.is_free, numbered(stem))) for stem in ("z", "m"))
        columns = {name: column.take(self.complete) for name, column in self.columns.items()}
        columns[outcome] = Column(outcome, np.zeros(len(self.complete)))
        options = self.script
        functions = {
            function.name: function.given
            for function in options.functions.values()
            if function.given
        }
        text = f"{outcome} ~ Normal({shift} + ({to_text(node)}), 1)"
        script = read_script(text, options.constants, None, functions)
        table = Table({name: partial(columns.__getitem__, name) for name in columns})
        model = bind(script, table, checked=False).filled
        (line,) = model.observed
        mean = op.substitute(line.distribution.arguments["mu"], {model.unknowns[0].symbol: ZERO})
        return mean.array(line.axes)


def _is_mostly_numbers(column: Column) -> bool:
    """A measurement with a typing error would become a factor with a label for each value."""
    are_numbers = [bool(re.fullmatch(r"[-+]?[\d.,]+", str(label))) for label in column.labels]
    return _MOST_CODES < sum(are_numbers) < len(are_numbers) < 2 * sum(are_numbers)


def numbered(stem: str) -> Iterable[str]:
    """The name, and then others like it."""
    return (f"{stem}{suffix}" for suffix in ("", *(f"_{k}" for k in range(2, 10_000))))


def factor_call(call: Call) -> tuple[str, Label | None]:
    """The column and the reference of factor(g), relevel(g, "b") or C(g, Treatment("b"))."""
    match (*call.arguments, *(keyword.value for keyword in call.keywords)):
        case (Name(name),):
            return name, None
        case (Call(inner, (Name(name),), ()), reference) if inner in _FACTORS:
            return factor_call(replace(call, arguments=(Name(name), reference), keywords=()))
        case (Name(name), Name("Treatment")):
            return name, None
        case (Name(name), Call("Treatment") as coding):
            given = (Name(name), *coding.arguments, *(k.value for k in coding.keywords))
            return factor_call(Call("relevel", given))
        case (Name(name), tree.Text(label)) if call.name in ("relevel", "T"):
            return name, label
        case (Name(name), Number(number)) if call.name in ("relevel", "T"):
            return name, as_label(number)
    raise GenstoryError(
        f"{to_text(call)} has no story here: only treatment coding of a column has.",
        fix='Write factor(g) or relevel(g, "b"). For effects that sum to zero, put sum(b_g) = 0 in '
        "the story in place of its line that fixes the first label.",
    )


def columns_in(node: Node) -> Node:
    """The part of a variable that names columns."""
    if isinstance(node, Call) and node.name in _FACTORS:
        return Name(factor_call(node)[0])
    return arithmetic(powers(node)[0])
