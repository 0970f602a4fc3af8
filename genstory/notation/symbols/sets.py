"""`∈` gives a parameter its bounds, its values or its shape, and is checked on a column."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from genstory.data.columns.table import Column, as_label
from genstory.errors import StoryError
from genstory.notation.draft import Draft, constraint, subjects_of
from genstory.notation.terms import (
    INFINITY,
    ONE,
    ZERO,
    call,
    conjuncts_of,
    label_of,
    names,
    negative,
    number,
    over,
    references,
    stem_of,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import ELLIPSIS, MEMBER, Binary, Call, Name, Node, Sentence, Set, Vector

_NAMED_SETS: dict[str, Node] = {
    "[ℝR]": Vector((negative(INFINITY), INFINITY)),
    "[ℝR]⁺": Vector((ZERO, INFINITY)),
    "ℕ_?[0₀]?|ℤ⁺": Set((ZERO, ELLIPSIS)),
    "ℕ⁺": Set((ONE, ELLIPSIS)),
}


def values_of(node: Node) -> Node:
    """A set as an interval, which is a Vector, or as a Set; without the power that is its shape."""
    node = node.left if isinstance(node, Binary) and node.operator == "^" else node
    named = (
        v for k, v in _NAMED_SETS.items() if isinstance(node, Name) and re.fullmatch(k, node.name)
    )
    return next(named, node)


def ends_of(values: Node) -> tuple[Node, Node] | None:
    match values:
        case Vector((lower, upper)):
            return lower, upper
        case Set((first, *rest)) if ELLIPSIS in rest:
            return first, INFINITY if rest[-1] == ELLIPSIS else rest[-1]
    return None


def with_shapes(draft: Draft) -> Draft:
    """Note which names are vectors, before the products are read."""
    sizes = dict(draft.sizes)
    for node in tree.walk(*draft.sentences):
        match node:
            case Binary(tree.MEMBER, subject, Binary("^", _, size)) if name := stem_of(subject):
                is_matrix = isinstance(size, Binary) and size.operator == "*"
                sizes[name] = (
                    None if is_matrix or subject != Name(name) else draft.size(size),
                    node.span,
                )
    return replace(draft, sizes=sizes)


def without_sets(draft: Draft) -> Draft:
    sentences: list[Sentence] = []
    labels = dict(draft.labels)
    for sentence in draft.sentences:
        conditions = [*sentence.clauses, *(() if sentence.relation else sentence.left)]
        if sentence.relation:
            sentences.append(_uniform(replace(sentence, clauses=()), labels))
        for condition in conditions:
            sentences += _said(draft, condition, labels)
    return replace(draft, sentences=tuple(sentences), labels=labels)


def _said(draft: Draft, condition: Node, labels: dict) -> Iterator[Sentence]:  # type: ignore[type-arg]
    if not (isinstance(condition, Binary) and condition.operator == MEMBER):
        if not _is_support(draft, condition):
            yield constraint(condition, condition)
        return
    subject, values = condition.left, values_of(condition.right)
    name, ends = stem_of(subject), ends_of(values)
    is_a_pair = isinstance(subject, Vector) and all(map(draft.column, names(subject)))
    if is_a_pair and isinstance(values, Name) and not draft.has_meaning(values.name):
        return  # (i, j) ∈ Ω, the pairs that were seen
    if not isinstance(values, Set) and not ends:
        fix = "Write an interval, [0, 1], some values, {0.3, 0.5}, or ℝ^d."
        raise StoryError(f"{to_text(values)} is not a set.", values.span, fix=fix)
    if draft.is_data(name):
        _check_column(draft, draft.column(name), values, condition)
    elif isinstance(values, Set) and name and name not in draft.lines:
        law = replace(call("Uniform", values), span=condition.span)
        yield _uniform(Sentence((subject,), "~", (law,), span=condition.span), labels)
    elif isinstance(values, Set) and not ends and name:
        family = draft.family_of(name)
        if family and family.is_categorical and not family.is_binary:
            labels[name] = tuple(as_label(label_of(value)) for value in values.elements)
        elif not (family and family.is_binary):
            fix = f"Leave one out, or write {name} ~ Uniform{to_text(values)}."
            raise StoryError(
                f"{name} has both a line and a list of values.", condition.span, fix=fix
            )
    elif ends and isinstance(values, Set) and (family := draft.family_of(name)) and family.labelled:
        first, last = draft.size(ends[0]), draft.size(ends[1])
        if first is not None and last is not None and 0 < last - first < _MOST_VALUES:
            labels[name] = tuple(range(int(first), int(last) + 1))
    elif ends:
        sign = "<=" if isinstance(values, Set) else "<"
        for lower, upper in ((ends[0], subject), (subject, ends[1])):
            if not {lower, upper} & {INFINITY, negative(INFINITY)}:
                yield constraint(Binary(sign, lower, upper, span=condition.span), condition)


_MOST_VALUES = 10_000


def _is_support(draft: Draft, condition: Node) -> bool:
    """`x > 0` after x's own line only recalls the family's support, which the binder checks."""
    mentioned = {stem_of(node) for node in references(condition)} - {"inf"}
    is_drawn = all(name and draft.is_data(name) and name in draft.lines for name in mentioned)
    bounds = (value_of(side) for part in conjuncts_of(condition) for side in tree.children(part))
    family = draft.family_of(next(iter(mentioned), None))
    ends = (family.support.lower, family.support.upper) if family else ()
    return bool(mentioned) and is_drawn and all(bound is None or bound in ends for bound in bounds)


def _check_column(draft: Draft, column: Column | None, values: Node, condition: Node) -> None:
    if column is None or not column.is_numeric:
        return
    if ends := ends_of(values):
        lower, upper = draft.size(ends[0]), draft.size(ends[1])
        outside = (column.values < (-np.inf if lower is None else lower)) | (
            column.values > (np.inf if upper is None else upper)
        )
    else:
        outside = (
            ~np.isin(
                column.values, np.array([value_of(value) for value in tree.children(values)], float)
            )
            & ~column.missing
        )
    if outside.any():
        at = np.argwhere(np.atleast_1d(outside))[0]
        raise column.fault(
            list(at),
            "{} is outside the set that the story gives.",
            condition.span.text,
            "Mend the value, or the set.",
        )


def _uniform(sentence: Sentence, labels: dict) -> Sentence:  # type: ignore[type-arg]
    """`Uniform{1, …, 6}` and `Uniform{0.3, 0.5}`."""
    match sentence.right:
        case (
            Call("Uniform" | "Unif" | "U" | "DiscreteUniform", (Set(elements) as values,)) as law,
        ):
            ends = ends_of(values)
            if ends and ends[1] == INFINITY:
                fix = "Give it a last value, or a prior such as Poisson(100)."
                raise StoryError(
                    "an endless set has no uniform distribution.", values.span, fix=fix
                )
            if ends:
                step = [value_of(e) for e in elements[:2]]
                if None not in step and (step[1] or 0) - (step[0] or 0) != 1:
                    raise StoryError(
                        "these values do not rise by 1.", values.span, fix="List them all."
                    )
                return replace(
                    sentence, right=(replace(call("DiscreteUniform", *ends), span=law.span),)
                )
            if names(values):
                raise StoryError(
                    "these values are not all numbers.", values.span, fix="List numbers."
                )
            labels |= dict.fromkeys(
                subjects_of(sentence), tuple(as_label(label_of(e)) for e in elements)
            )
            shares = Vector((over(ONE, number(len(elements))),) * len(elements))
            once = (Call("once"),) if isinstance(sentence.left[0], Name) else ()
            return replace(
                sentence,
                right=(replace(call("Categorical", shares), span=law.span),),
                modifiers=once,
            )
    return sentence
