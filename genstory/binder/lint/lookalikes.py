"""Refuse names that would be fitted as parameters, but that look like something else."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.scope import Scope, values_in
from genstory.errors import Span, StoryError
from genstory.library.families.family import SIMPLEX, UNIT
from genstory.names import SHORT_WORDS, canonical, one_edit_apart
from genstory.syntax import tree
from genstory.syntax.edits import replacing
from genstory.syntax.printing import name_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Unary

_FUNCTIONS = ("exp", "log", "ln", "sqrt", "sin", "cos", "tan", "tanh", "logit", "sigmoid")
_PRODUCT = re.compile(r"([^\W\d](?:_?[0-9])?)([^\W\d].*)")
_TAKEN_FOR = {
    "pi": "Write 3.141592653589793 for the number",
    "e": "Write exp(…) for a power of Euler's number",
    "i": "Add a column if the row's number is meant",
    "t": "Add a column if time is meant",
}
_MEANS = ("(.+?)[_.]?(?:bar|mean|\u0304|\u0305)", "mean[_.]?(.+)")
_MADE_FROM_A_COLUMN = {
    "(.+?)(?:_i|_t|_n|ᵢ|ₜ)": "{}",
    "(.+?)[_.]?(?:prev|lag1?)": "{}[t-1]",
    "(?:prev|lag)[_.](.+)": "{}[t-1]",
    "(?:log|ln)[_.]?(.+)": "log({})",
    "(.+?)[_.]?(?:sq|squared)": "{}^2",
    "(..+?)_?2": "{}^2",
    "(.+?)[_.](?:c|centered|centred)": "center({})",
    "(.+?)[_.](?:z|std|scaled)": "standardize({})",
}


class _Meant(NamedTuple):
    fix: str
    texts: tuple[str, ...] = ()  # that may stand in the name's place


def refuse_lookalikes(scope: Scope) -> None:
    undeclared = [name for name in scope.unknowns if name not in scope.variables]
    _refuse_misspellings(scope, undeclared)
    _refuse_other_readings(scope, set(undeclared))
    for name, column in subscripted(scope):
        if scope.is_class(column):
            raise StoryError(
                f"{name} is one name, and does not depend on {column}.",
                scope.span_of(name),
                fix=f"Write {name.removesuffix('_' + column)}[{column}] for one for each "
                f"{column}, or rename it for one in all.",
            )


def subscripted(scope: Scope) -> Iterator[tuple[str, str]]:
    """Unknowns such as mu_y, each with the column that it may be meant to be indexed by."""
    indexed = {node.base for node in tree.walk(*scope.roots) if isinstance(node, Index)}
    for name in scope.unknowns:
        stem, _, column = name.partition("_")
        plain = stem and column in scope.headers and Name(name) not in indexed
        renamed = any(used != column and column in used.split("_") for used in scope.columns)
        if plain and not renamed and _stands_in_for(scope, name, column):  # not b_age*age_std
            yield name, column


def _stands_in_for(scope: Scope, name: str, column: str) -> bool:
    """Whether only observed lines use the name, and none of them uses the column."""
    uses = (
        (line.name, scope.sources_in(line.reference, *line.nodes()))
        for line in scope.variables.values()
        if line.name != name
    )
    apart = [scope.is_observed(user) and column not in used for user, used in uses if name in used]
    return bool(apart) and all(apart)


def _refuse_misspellings(scope: Scope, undeclared: list[str]) -> None:
    used = {n.name for line in scope.lines for n in tree.names_in(*line.nodes())}
    idle = [name for name in scope.variables if name not in used and not scope.is_observed(name)]
    by_bare_name, unused = {_bare(name): name for name in idle}, scope.unused_headers()
    for name in undeclared:
        near = (other for other in (*unused, *idle) if one_edit_apart(name, other))
        if close := by_bare_name.get(_bare(name)) or (len(name) >= 4 and next(near, None)):
            what = "name" if close in idle else "column"
            raise StoryError(
                f"{name} has no line and no data, and the {what} {close} is not used.",
                scope.span_of(name),
                fix=f"Did you mean {name_text(close)}? If {name} is a parameter, "
                f"say so with {name} ~ Flat().",
            )


def _bare(name: str) -> str:
    return canonical(name).replace("_", "").casefold()


def _refuse_other_readings(scope: Scope, undeclared: set[str]) -> None:
    values = {id(node) for node in values_in(*scope.roots) if node.name in undeclared}
    pairs = ((child, node) for node in tree.walk(*scope.roots) for child in tree.children(node))
    for node, parent in (*((root, None) for root in scope.roots), *pairs):
        if not isinstance(node, Name) or id(node) not in values:
            continue
        for reading in _READINGS:
            if meant := reading(scope, node.name, parent):
                edits, end = replacing(node.span, *meant.texts), len(node.span.source)
                if edits and reading is _as_number:  # books have many a parameter called π
                    edits += replacing(Span(node.span.source, end, end), f"\n{node.name} ~ Flat()")
                raise StoryError(
                    f"{node.name} has no line and no data, so it would be fitted as a parameter.",
                    node.span,
                    fix=f"{meant.fix}, or {node.name} ~ Flat() for a parameter.",
                    edits=edits,
                )


def _as_number(scope: Scope, name: str, parent: Node | None) -> _Meant | None:
    module, _, last = name.rpartition(".")
    in_arithmetic = canonical(name) in _TAKEN_FOR and isinstance(parent, Binary | Unary | Call)
    if not in_arithmetic and module not in ("np", "numpy", "math"):
        return None
    distributions = (line.distribution for line in scope.variables.values() if line.distribution)
    texts = (repr(math.pi),) if canonical(last) == "pi" else ()
    probability = any(Name(name) in _probabilities(distribution) for distribution in distributions)
    return None if probability else _Meant(_TAKEN_FOR.get(canonical(last), f"Write {last}"), texts)


def _probabilities(distribution: DistributionCall) -> Iterator[Node]:
    for argument in distribution.arguments:
        node = distribution.given[argument.name]
        for part in node.elements if isinstance(node, tree.Vector) else (node,):
            if argument.domain in (UNIT, SIMPLEX):
                yield part.base if isinstance(part, Index) else part
    for component in distribution.components:
        yield from _probabilities(component)


def _as_function(scope: Scope, name: str, parent: Node | None) -> _Meant | None:
    called = name in _FUNCTIONS and isinstance(parent, Binary | Index)
    return _Meant(f"Write {name}(…) for the function") if called else None


def _as_transpose(scope: Scope, name: str, parent: Node | None) -> _Meant | None:
    powers = (
        node.right.base if isinstance(node.right, Index) else node.right
        for node in tree.walk(*scope.roots)
        if isinstance(node, Binary) and node.operator == "^"
    )
    rest = name[1:]
    if (
        name[:1] == "T"
        and (not rest or scope.is_in_data(rest) or scope.has_meaning(rest))
        and Name(name) in powers
    ):
        return _Meant(f"Write ᵀ{rest}, or ·{rest or 'x'}, for a transpose or a dot product")
    return None


def _as_product(scope: Scope, name: str, parent: Node | None) -> _Meant | None:
    """bx, β₁x and Xβ."""
    is_term = isinstance(parent, Binary) and parent.operator in ("+", "-")
    match = _PRODUCT.fullmatch(unicodedata.normalize("NFKC", name))
    if match is None or name in SHORT_WORDS:
        return None
    first, second = match.groups()
    greek = not name.isascii()
    factor, column = (second, first) if greek and not second.isascii() else (first, second)
    marked = greek or factor in scope.variables
    likely = marked or (is_term and (len(column) == 1 or factor[-1].isdigit()))
    is_a_column = scope.is_in_data(column) or re.sub("([0-9]+)$", r"_\1", column) in scope.headers
    if likely and is_a_column and _lacks(scope, name, column):
        return _Meant(
            f"Write {first}*{second} for a product, {first}·{second} for a dot product",
            (f"{first} {second}",),
        )
    return None


def _as_dot_product(scope: Scope, name: str, parent: Node | None) -> _Meant | None:
    """w.x, though sigma.y is a name to users of R."""
    factor, _, column = name.partition(".")
    weights = len(factor) == 1 or factor in scope.variables or factor in ("beta", "theta")
    if column and weights and scope.is_in_data(column) and _lacks(scope, name, column):
        return _Meant(
            f"Write {factor}·{column} or {factor} @ {column} for a dot product",
            (f"{factor}·{column}",),
        )
    return None


def _lacks(scope: Scope, name: str, column: str) -> bool:
    return column not in scope.columns or _stands_in_for(scope, name, column)


def _as_mean(scope: Scope, name: str, parent: Node | None) -> _Meant | None:
    """x - xbar."""
    match parent:
        case Binary("-", Name(column) | Index(Name(column))) if column in scope.columns:
            spelled = unicodedata.normalize("NFD", name)
            matches = (re.fullmatch(pattern, spelled) for pattern in _MEANS)
            inputs = scope.variables[column].nodes() if column in scope.variables else []
            names_mean = any(match and match[1] == column for match in matches)
            if names_mean and name not in scope.sources_in(*inputs):
                return _Meant(f"Write mean({column}) for the column's mean", (f"mean({column})",))
    return None


def _as_column(scope: Scope, name: str, parent: Node | None) -> _Meant | None:
    """b*log_age, where the data have only age."""
    if not (isinstance(parent, Binary) and parent.operator in ("*", "·")):
        return None
    other = parent.left if parent.right == Name(name) else parent.right
    if not scope.unknowns_in(other):
        return None
    for pattern, form in _MADE_FROM_A_COLUMN.items():
        if (match := re.fullmatch(pattern, name)) and scope.is_in_data(match[1]):
            return _Meant(
                f"Write {form.format(match[1])} to use the column", (form.format(match[1]),)
            )
    return None


# Each says what a name was probably meant to be, and how to write that.
_READINGS: tuple[Callable[[Scope, str, Node | None], _Meant | None], ...] = (
    _as_number,
    _as_function,
    _as_transpose,
    _as_product,
    _as_dot_product,
    _as_mean,
    _as_column,
)
