"""A story as one line for each name, checked as far as it can be without data."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from genstory.binder.resolve.calls import DistributionCall, read_distribution, read_modifiers
from genstory.binder.resolve.lines import (
    Line,
    Start,
    is_pin,
    name_and_indexes,
    ordered_definitions,
    ordered_names,
    refuse_repeats,
)
from genstory.binder.resolve.options import (
    read_constants,
    read_families,
    read_functions,
    read_labels,
)
from genstory.binder.resolve.rewrites.starts import with_starts
from genstory.data.columns.table import Column
from genstory.errors import Notice, Span, StoryError, suggestion
from genstory.library.families.family import Family
from genstory.library.families.registry import family_key, find_family, names_of
from genstory.library.functions import FUNCTIONS, OF_A_COLUMN, Function, find_function
from genstory.library.hints import function_advice
from genstory.names import Named, canonical
from genstory.notation import curves
from genstory.notation.draft import Draft, Facts
from genstory.notation.equations import Equations, read_equations
from genstory.notation.expansion import expanded, is_too_long, plain_form, vocabulary
from genstory.notation.idioms import plain_statements
from genstory.notation.neighbours import area_labels
from genstory.notation.series import Series, read_series
from genstory.syntax import tree
from genstory.syntax.parse import MAXIMUM_LENGTH, parse
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Text

MAXIMUM_LINES = 2_000
_ROW = re.compile("(?:_[ijt]+|[ᵢⱼₙₜ])$")
# Of the rules for reading. A saved fit keeps its own, since its numbers rest on them. In edition 1
# weights play no part in mean(x), XᵀX is always per row, u in tau*u[g] is a parameter, and a
# prior's Point has no indicator.
EDITION = 2


@dataclass(frozen=True, eq=False)
class Script:
    """All that was given before the data."""

    text: str
    statements: tuple[tree.Statement, ...]
    constants: Mapping[str, Any]
    labels: Mapping[str, Sequence[Any]]
    functions: Mapping[str, Function]
    families: tuple[Family | type, ...]
    spellings: Mapping[str, str]  # from each name's canonical form to its first spelling
    edition: int = EDITION
    typed: tuple[tree.Parsed, ...] = ()  # `statements` are their plain form
    is_settled: bool = False  # whether the plain form is final, which takes the data
    formulas: tuple[Family, ...] = ()  # made from the densities that the story writes out
    made_labels: tuple[str, ...] = ()  # the names whose labels the story itself lists
    sizes: Mapping[str, tuple[float | None, Span]] = field(default_factory=dict)  # w ∈ ℝ^3
    vectors: frozenset[str] = frozenset()  # the columns whose entries make up one draw
    notices: tuple[Notice, ...] = ()  # of the conventions that the plain form assumes
    curve_names: frozenset[str] = frozenset()  # the functions that the story draws
    marks_rows: bool = False  # whether what is drawn for each row has a subscript that says so
    consulted: tuple[str, ...] = ()  # the headers on which the plain form rests, such as a size K

    @property
    def given_labels(self) -> dict[str, Sequence[Any]]:
        return {name: x for name, x in self.labels.items() if name not in self.made_labels}

    def facts(
        self,
        column: Callable[[str], Column | None] = lambda name: None,
        headers: tuple[str, ...] = (),
        *,
        presumed: bool,
    ) -> Facts:
        def is_function(name: str) -> bool:
            is_given = canonical(name) in (*self.functions, *self.curve_names)
            return is_given or find_function(name) is not None

        constants = Named(self.constants)
        return Facts(column, headers, constants, is_function, presumed, _has_subscripts(self.typed))

    def with_text(self, text: str) -> "Script":
        """Another story with the same options."""
        functions = {function.name: function.build for function in self.functions.values()}
        return read_script(text, self.constants, self.given_labels, functions, self.families)

    @cached_property
    def equations(self) -> Equations:
        return read_equations(self.statements, self.constants)

    @cached_property
    def series(self) -> Series:
        """The statements without differential equations, starts and the labels of series."""
        return read_series(self.equations.statements)

    def function(self, call: Call) -> Function:
        known = self.functions.get(canonical(call.name)) or find_function(call.name)
        if known is not None:
            return known
        advice = function_advice(call.name)
        if find_family(call.name) and not advice:
            fix = f"Draw it on a line of its own, with ~ and not =: u ~ {to_text(call)}."
            raise StoryError(f"{call.name} is a distribution, not a function.", call.span, fix=fix)
        names = [*(function.name for function in FUNCTIONS), *self.functions]
        product = f"For a product write {call.name}*(…); pass your own function in functions=."
        close = suggestion(call.name.rpartition(".")[2], names) if len(call.name) > 2 else ""
        fix = advice or close or product
        raise StoryError(f"{call.name} is not a function.", call.span, fix=fix)

    def is_statistic(self, node: Node) -> bool:
        """Whether the node may sum up a column, as mean(x) does."""
        lone = isinstance(node, Call) and len(node.arguments) == 1
        return isinstance(node, Call) and lone and self.function(node).name in OF_A_COLUMN

    def spelled(self, name: str) -> str:
        return self.spellings.get(canonical(name), name)

    def normalised[Kind: Node](self, root: Kind) -> Kind:
        """A copy with one spelling for each name and one for a dot product."""
        return tree.rewrite(root, self._normal_form)

    def _normal_form(self, node: Node) -> Node:
        match node:
            case Name(name) if isinstance(label := self.constants.get(self.spelled(name)), str):
                return Text(label, span=node.span)
            case Name(name):
                return replace(node, name=self.spelled(name))
            case tree.Range(index):
                return replace(node, index=self.spelled(index))
            case tree.DefinitionStatement(
                Call("sum" | "margins", (Name() | Index(_, (Name(),)) as effects,)) as total,
                Number(0),
            ):
                whole = replace(total, arguments=(getattr(effects, "base", effects),))
                return tree.ConstraintStatement(
                    Binary("==", whole, node.value, span=node.span), span=node.span
                )
            case Call("dot", (left, right), ()):
                return Binary("·", left, right, span=node.span)
            case Index(Index(base, first, False), second, False):
                return Index(base, (*first, *second), span=node.span)
            case Call(name) if canonical(name) not in self.functions:
                return curves.applied(node, self.curve_names, self.spelled)
        return node


def read_script(
    text: str,
    constants: Mapping[str, Any] | None = None,
    labels: Mapping[str, Sequence[Any]] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    families: Sequence[Family | type] = (),
) -> Script:
    custom, extra = read_functions(functions), read_families(families)
    own = {family_key(name) for family in extra for name in names_of(family)}

    def parsed(drawn: frozenset[str]) -> tuple[tree.Parsed, ...]:
        called = {*custom, *drawn}
        return parse(text, vocabulary(lambda x: canonical(x) in called or family_key(x) in own))

    typed = parsed(frozenset())
    if drawn := curves.function_names(typed, extra):  # so that f(x/10) is no product
        typed = parsed(drawn)
    if len(typed) > MAXIMUM_LINES:
        raise StoryError(
            f"the story has more than {MAXIMUM_LINES:,} lines.",
            typed[MAXIMUM_LINES].span,
            fix="Use vectors and indexes in place of repeated lines.",
        )
    _refuse_long_lists(typed)
    maps = {canonical(to_text(name)) for _, name in curves.neighbourhoods(typed, extra)}
    given = read_constants(constants, maps), read_labels(labels)
    script = Script(text, (), *given, custom, extra, {}, typed=typed, curve_names=drawn)
    script = _spelled(script, typed)
    return replace(_before_data(script), is_settled=False)


def _before_data(script: Script) -> Script:
    """The likeliest plain form. A fault in the notation waits: the data may mend it."""
    if is_plain(script.typed):
        with suppress(*() if is_too_long(script.typed) else (StoryError,)):
            return as_typed(script)
    try:
        draft = expanded(script.typed, script.facts(presumed=True))
        statements = plain_form(draft)
    except StoryError:
        return script
    left = (x for statement in script.typed for x in tree.as_sentence(statement).left)
    of_time = any(isinstance(x, Call) and x.arguments == (Name("t"),) for x in left)  # y(t) =
    with suppress(*(StoryError,) if of_time or _has_subscripts(script.typed) else ()):
        return _with_draft(script, draft, statements)
    return script


def is_plain(typed: Sequence[tree.Parsed]) -> bool:
    return all(map(tree.is_plain, typed))


def _has_subscripts(typed: Sequence[tree.Parsed]) -> bool:
    """Or anything else of a book's notation."""
    return not is_plain(typed) or any(_ROW.search(name.name) for name in tree.names_in(*typed))


def as_typed(script: Script) -> Script:
    """The script of a story that has none of a book's notation."""
    statements = tuple(s for s in script.typed if not isinstance(s, tree.Sentence))
    return _with_draft(script, Draft((), Facts()), statements)


def from_notation(script: Script, facts: Facts) -> Script:
    draft = expanded(script.typed, facts)
    left = tree.names_in(*(x for line in script.typed for x in tree.as_sentence(line).left))
    script = replace(script, marks_rows=any(_ROW.search(name.name) for name in left))
    return _with_draft(script, draft, plain_form(draft))


def _with_draft(script: Script, draft: Draft, statements: tuple[tree.Statement, ...]) -> Script:
    given = script.given_labels
    made = tuple(name for name in draft.labels if name not in given)
    labels = {**draft.labels, **given}
    script = replace(
        script, labels=labels, made_labels=made, formulas=draft.families, sizes=draft.sizes
    )
    return _checked(replace(script, notices=draft.notices, vectors=draft.vectors), statements)


def _spelled(script: Script, statements: Sequence[Node]) -> Script:
    spellings = {canonical(n.name): n.name for n in reversed(tree.names_in(*statements))}
    if "I" in spellings:  # a bold 𝐈 is the identity too
        spellings["I"] = "I"
    script = replace(script, spellings=spellings)
    return replace(
        script,
        constants={script.spelled(name): value for name, value in script.constants.items()},
        labels={script.spelled(name): value for name, value in script.labels.items()},
    )


def _checked(script: Script, statements: Sequence[tree.Statement]) -> Script:
    if not any(isinstance(statement, tree.DrawStatement) for statement in statements):
        span = statements[0].span if statements else None
        raise StoryError("the story has no draw.", span, fix="Add one, like y ~ Normal(mu, sigma).")
    script = _with_areas(_spelled(script, statements), statements)
    statements = curves.with_kernels_in_place(statements, script.families, script.functions)
    script = replace(script, statements=tuple(map(script.normalised, statements)), is_settled=True)
    for statement in script.series.statements:
        if isinstance(statement, tree.ConstraintStatement):
            check_calls(script, _compared(statement.condition))
        elif is_pin(statement):
            check_calls(script, [statement])
    lines = written_lines(script)
    check_calls(script, [node for line in lines for node in (line.target, *line.nodes())])
    ordered_definitions(lines)
    ordered_names(lines, script.is_statistic)
    return script


def _with_areas(script: Script, statements: Sequence[tree.Statement]) -> Script:
    """An ICAR's neighbours list the labels of its column."""
    for target, constant in curves.neighbourhoods(statements, script.families):
        labels = area_labels(script.normalised(constant), script.constants)
        for index in tree.names_in(script.normalised(target))[1:2] if labels else ():
            if labels and index.name not in script.labels:
                made = (*script.made_labels, index.name)
                script = replace(
                    script, labels={**script.labels, index.name: labels}, made_labels=made
                )
    return script


def _refuse_long_lists(statements: Sequence[tree.Parsed]) -> None:
    """`a, b, … ~` repeats its right side for each name, which counts towards the limits."""
    names = size = 0
    for statement in statements:
        if isinstance(statement, tree.DrawStatement):
            names += len(statement.targets)
            size += len(statement.targets) * (statement.span.end - statement.targets[-1].span.end)
            if names > MAXIMUM_LINES or size > MAXIMUM_LENGTH:
                raise StoryError(
                    f"the story draws more than {MAXIMUM_LINES:,} names, or too long a list.",
                    statement.span,
                    fix="Use vectors and indexes in place of repeated names.",
                )


def _compared(condition: Node) -> list[Node]:
    """The expressions in a constraint."""
    match condition:
        case Binary("and", left, right):
            return [*_compared(left), *_compared(right)]
        case Binary("<" | "<=" | ">" | ">=", left, right):
            return [left, right]
        case Call("ordered", (vector,), ()):
            return [vector]
        case Binary("==", Call("sum" | "margins", (Name() as effects,)), Number(0)):
            return [effects]
        case Binary("==", left, right):
            fix = f"To fix its value write {to_text(left)} = {to_text(right)}."
        case Call("truncated" | "censored" | "weighted" as name):
            fix = f"Put {name}(…) at the end of the ~ line."
        case _ if condition.span.excerpt.lstrip().startswith(("+", "-", "−")):
            fix = "To go on from the line before, end that line with the operator."
        case _:
            fix = "Write y ~ … to draw, m = … to define, or sigma > 0 to constrain."
    raise StoryError("this is not a draw, a definition or a constraint.", condition.span, fix=fix)


def check_calls(script: Script, roots: Iterable[Node]) -> None:
    for call in (node for node in tree.walk(*roots) if isinstance(node, Call)):
        arity = script.function(call).arity
        if call.keywords or not call.arguments or arity not in (None, len(call.arguments)):
            wanted = {None: "one argument or more", 1: "one argument"}.get(
                arity, f"{arity} arguments"
            )
            fix = f"Give it {wanted}, without keywords."
            raise StoryError(f"{call.name} takes {wanted}.", call.span, fix=fix)


def written_lines(script: Script) -> list[Line]:
    """One line for each target. A target that is a function of names goes by its text."""
    lines = _lines(script, script.series.statements)
    refuse_repeats(lines)
    return with_starts(lines, written_starts(script), script.series)


def written_starts(script: Script) -> list[Start]:
    starts = script.series.starts
    return [Start(s.row, line, s.text) for s in starts for line in _lines(script, [s.statement])]


def _lines(script: Script, statements: Sequence[tree.Statement]) -> list[Line]:
    lines: list[Line] = []
    for statement in plain_statements(statements, script.constants):
        if isinstance(statement, tree.DefinitionStatement) and not is_pin(statement):
            name, indexes = name_and_indexes(statement.target)
            line = Line(name, statement.target, indexes, statement.ranges, statement.value)
            lines.append(replace(line, text=to_text(script.series.labelled(statement))))
        elif isinstance(statement, tree.DrawStatement):
            lines.extend(_variable_line(script, statement, target) for target in statement.targets)
    return lines


def _variable_line(script: Script, statement: tree.DrawStatement, target: Node) -> Line:
    # A copy, so that `a, b ~` share no axis by accident.
    copy = script.normalised(replace(statement, targets=()))
    if copy.distribution and (family := curves.curve_family(copy.distribution, script.families)):
        name = curves.curve_name(target, family, statement)
        uses = curves.read_curve(name, copy.distribution).expressions()
        call = DistributionCall(copy.distribution, family, {})
        roles = {"latent": {}, curves.CURVE: uses}
        return Line(name, target, name_and_indexes(target)[1], distribution=call, modifiers=roles)
    distribution = (
        None
        if copy.distribution is None
        else read_distribution(copy.distribution, (*script.families, *script.formulas))
    )
    name, indexes = name_and_indexes(target)
    return Line(
        name,
        target,
        indexes,
        copy.ranges,
        distribution=distribution,
        modifiers=read_modifiers(copy.modifiers),
    )
