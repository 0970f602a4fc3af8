"""A story on its way to the plain form, and what the rewrites may know of the data."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from genstory.data.columns.table import Column, Label
from genstory.errors import Notice, Span
from genstory.library.families.family import Family
from genstory.library.families.registry import find_family
from genstory.notation.terms import names, references, stem_of, value_of
from genstory.syntax import tree
from genstory.syntax.tree import Call, Name, Node, Sentence


@dataclass(frozen=True, eq=False)
class Facts:
    """What was given besides the text. Before the data come, the outcomes are `presumed`."""

    column: Callable[[str], Column | None] = lambda name: None
    headers: tuple[str, ...] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)
    is_function: Callable[[str], bool] = lambda name: False
    presumed: bool = False
    is_a_book: bool = False  # whether the text has subscripts, or other such notation


@dataclass(frozen=True, eq=False)
class Draft:
    sentences: tuple[Sentence, ...]
    facts: Facts
    families: tuple[Family, ...] = ()  # made from formulas
    labels: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)  # of discrete unknowns
    sizes: Mapping[str, tuple[float | None, Span]] = field(default_factory=dict)  # w ∈ ℝ^d
    vectors: frozenset[str] = frozenset()  # the columns whose entries make up one draw
    notices: tuple[Notice, ...] = ()  # of each convention that was assumed

    def noted(self, message: str, *about: str) -> Self:
        return replace(self, notices=(*self.notices, Notice("convention", message, about)))

    def with_sentences(self, sentences: Iterable[Sentence]) -> Self:
        return replace(self, sentences=tuple(sentences))

    def with_line(self, old: Sentence, new: Sentence, spent: Sentence | None = None) -> Self:
        """With one line in another's place, and without the line that went into it."""
        return self.with_sentences(new if s is old else s for s in self.sentences if s is not spent)

    def rewritten(self, rule: Callable[[Node], Node]) -> Self:
        return self.with_sentences(tree.rewrite(sentence, rule) for sentence in self.sentences)

    @cached_property
    def lines(self) -> dict[str, list[Sentence]]:
        """For each name, the lines that draw or define it."""
        lines: dict[str, list[Sentence]] = {}
        for sentence in self.sentences:
            for name in dict.fromkeys(subjects_of(sentence)):
                lines.setdefault(name, []).append(sentence)
        return lines

    @cached_property
    def uses(self) -> Counter[str]:
        """How often each name stands on a right side."""
        sides = (node for s in self.sentences for node in (*s.right, *s.modifiers))
        return Counter(name.name for name in tree.names_in(*sides))

    @cached_property
    def names(self) -> set[str]:
        return names(*self.sentences)

    def column(self, name: str | None) -> Column | None:
        return None if name is None or name in self.facts.constants else self.facts.column(name)

    def is_data(self, name: str | None) -> bool:
        if name is None or self.column(name) is not None:
            return name is not None
        return self.facts.presumed and name in self._leaves

    @cached_property
    def _leaves(self) -> set[str]:
        """The names with lines that no other line uses."""
        used = {n for s in self.sentences for n in names(*s.right, *s.given) - {*subjects_of(s)}}
        drawn = {name for name, lines in self.lines.items() if lines[0].relation == "~"}
        noisy = {n for n, lines in self.lines.items() if names(*lines[0].right) & self.lines.keys()}
        return (drawn | noisy) - used

    def has_meaning(self, name: str) -> bool:
        return name in self.lines or name in self.facts.constants or self.is_data(name)

    def has_value(self, name: str) -> bool:
        """As `has_meaning`, but not for a name that is only a part of some left side."""
        is_alone = any(sentence.left == (Name(name),) for sentence in self.lines.get(name, []))
        return is_alone or name in self.facts.constants or self.column(name) is not None

    def line_of(self, name: str | None, relation: str) -> Sentence | None:
        """The name's one line, if that has the name alone on its left."""
        lines = self.lines.get(name or "", [])
        is_plain = len(lines) == 1 and name in map(stem_of, lines[0].left)
        return lines[0] if is_plain and lines[0].relation == relation and lines[0].right else None

    def family_of(self, name: str | None) -> Family | None:
        line = self.line_of(name, "~") or self._general_draw(name)
        return find_family(line.right[0].name) if line and isinstance(line.right[0], Call) else None

    def _general_draw(self, name: str | None) -> Sentence | None:
        """Of a series that has a start too, the line that looks back."""
        lines = (s for s in self.lines.get(name or "", []) if s.relation == "~" and s.right)
        return next((s for s in lines if name in names(*s.right)), None)

    def is_grouping(self, name: str) -> bool:
        """Whether the name's values could be the labels of an index."""
        column, family = self.column(name), self.family_of(name)
        if column is None:
            return bool(family and (family.is_categorical or family.labelled))
        if column.entry_shape or column.is_scalar:
            return False
        return not column.is_numeric or not np.any(column.values[~column.missing] % 1)

    def size(self, node: Node | None) -> float | None:
        """A number, or a name that is fixed to one."""
        if not isinstance(node, Name) or node.name == "inf":
            return value_of(node)
        column, line = self.column(node.name), self.line_of(node.name, "=")
        given = self.facts.constants.get(node.name, column.values if column else None)
        if given is not None and np.ndim(given) == 0 and np.asarray(given).dtype.kind in "iuf":
            return float(given)
        return value_of(line.right[0]) if line else None

    def new_name(self, *choices: str) -> str:
        """The first of the names that nothing has."""
        free = (n for n in choices if n not in self.names and not self.has_meaning(n))
        return next(free, None) or self.new_name(choices[-1] + "_")


def subjects_of(sentence: Sentence) -> list[str]:
    """The names that the line draws or defines."""
    sums = [x for x in sentence.left if isinstance(x, tree.Reduction)]
    bound = {stem_of(x) for s in sums for x in (s.index, s.last) if x} | {tree.ELLIPSIS.name}
    parts = references(*sentence.left) if sentence.relation else ()
    return [name for name in map(stem_of, parts) if name and name not in bound]


def conditions_of(draft: Draft, line: Sentence) -> list[Node]:
    """The inequalities that end the line, and are about no column."""
    tests = (x for x in line.clauses if getattr(x, "operator", "") in (*tree.COMPARISONS, "and"))
    return [x for x in tests if not any(map(draft.is_data, names(x)))]


def constraint(condition: Node, like: Node) -> Sentence:
    return Sentence((condition,), "", span=like.span)


def without_target(sentence: Sentence, name: str) -> list[Sentence]:
    """What is left of `a, b ~ …` once one of its names is gone."""
    others = tuple(target for target in sentence.left if stem_of(target) != name)
    return [replace(sentence, left=others)] if others else []
