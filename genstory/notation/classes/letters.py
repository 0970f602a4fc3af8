"""The letter that stands for a class: it is no row, and `K = 3` says how far it runs."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.notation.draft import Draft, constraint
from genstory.notation.laws.events import event_of
from genstory.notation.terms import (
    ONE,
    head_of,
    numbered,
    with_letter,
)
from genstory.syntax import tree
from genstory.syntax.operators import PROBABILITIES
from genstory.syntax.tree import Binary, Call, Name, Sentence

_CLASS_COUNTS = {Name(letter) for letter in "kKcC"}
_MOST_CLASSES = 1_000


def with_class_letters(draft: Draft) -> Draft:
    """In `P(y = i | x) = …`, i is a class, unless a column has it as a row."""
    values = {test.right for sentence in draft.sentences for test in _tests(sentence)}
    is_a_row = any(
        "i" in name.partition("_")[2] and draft.is_data(name.partition("_")[0])
        for name in draft.names
    )
    is_an_element = any(_has_elements(draft, name) for name in draft.names)
    counted = {_last_of(c, Name("i")) for sentence in draft.sentences for c in sentence.clauses}
    is_a_class = Name("i") in values or bool(counted & _CLASS_COUNTS)
    is_a_row = is_a_row or any(getattr(x, "raised", False) for x in tree.walk(*draft.sentences))
    if ((is_a_class and not is_a_row) or is_an_element) and not draft.column("i"):
        used = "".join(name.partition("_")[2] or name for name in draft.names)
        letter = next((c for c in "kjlmcr" if c not in used and not draft.column(c)), "q")
        draft = draft.with_sentences(with_letter(s, "i", letter) for s in draft.sentences)
    return draft.with_sentences(_even_start(draft, s) for s in draft.sentences)


def _last_of(clause: tree.Node, letter: Name) -> tree.Node | None:
    match clause:
        case Binary(tree.MEMBER, subject, tree.Set((*_, last))) if subject == letter:
            return last
    return None


def _has_elements(draft: Draft, name: str) -> bool:
    """Whether i runs along a row's vector, as in `x_ni`."""
    column = draft.column(name.removesuffix("_ni")) if name.endswith("_ni") else None
    return bool(column and column.entry_shape)


def _tests(sentence: Sentence) -> Iterator[Binary]:
    """Each `y = k` after a bar, or in a probability on the left."""
    events = (
        x for x in tree.walk(*sentence.left) if isinstance(x, Call) and x.name in PROBABILITIES
    )
    for node in tree.walk(*events, *sentence.given):
        if isinstance(node, Binary) and node.operator == "==" and isinstance(node.right, Name):
            yield node


def _even_start(draft: Draft, sentence: Sentence) -> Sentence:
    """`p(z_1 = k) = 1/K` only counts the classes: a chain with no start of its own has that one."""
    match sentence:
        case Sentence(
            (Call(head, (Binary("==", Name(start) as state, Name() as letter),)),),
            "=",
            (Binary("/", tree.Number(1), count),),
        ) if head in PROBABILITIES:
            lagged = (x for x in tree.walk(*draft.sentences) if isinstance(x, tree.Subscript))
            if any((head_of(x), 1) == numbered(start) for x in lagged):
                own = (
                    c.right for c in sentence.clauses if isinstance(c, Binary) and c.left == letter
                )
                values = next(own, tree.Set((ONE, tree.ELLIPSIS, count)))
                chain = Name((numbered(start) or (start,))[0], span=state.span)
                return constraint(Binary(tree.MEMBER, chain, values, span=sentence.span), sentence)
        case Sentence((first,), "=", (*others, Binary("/", tree.Number(1), count) as share)) if (
            others and count == tree.Number(len(others) + 1)
        ):  # P(z_1 = 1) = P(z_1 = 2) = 1/2
            events = [x for x in map(event_of, (first, *others)) if x and x.value and not x.given]
            values = tree.Set(tuple(x.value or ONE for x in events))
            if (
                len({x.subjects for x in events}) == 1
                and len({*values.elements}) == len(others) + 1
            ):
                any_value = Call("P", (Binary("==", events[0].subjects[0], Name("k")),))
                listed = (Binary(tree.MEMBER, Name("k"), values),)
                one = replace(sentence, left=(any_value,), right=(share,), clauses=listed)
                return even if (even := _even_start(draft, one)) is not one else sentence
    return sentence


def with_class_counts(draft: Draft) -> Draft:
    """Once the lines are plain: a K that nothing else uses counts the one hidden class's values."""
    size = draft.size(Name("K"))
    hidden = [
        name
        for name in draft.lines
        if (family := draft.family_of(name)) and family.is_categorical and not family.is_binary
        if not draft.is_data(name) and name not in draft.labels
    ]
    has_range = any(draft.size(r.last) in (size, None) for s in draft.sentences for r in s.ranges)
    if size is None or size % 1 or not 1 < size < _MOST_CLASSES or draft.uses["K"] or has_range:
        return draft
    labels = dict.fromkeys(hidden, tuple(range(1, int(size) + 1))) if len(hidden) == 1 else {}
    return replace(draft, labels={**draft.labels, **labels})
