"""A range after a line, or under a sum, is checked against the data, and then kept or dropped."""

from collections.abc import Iterator
from dataclasses import replace

from genstory.errors import StoryError
from genstory.notation.draft import Draft, subjects_of
from genstory.notation.indexes.rows import ROW
from genstory.notation.terms import indexes_of, names, number, stem_of, substituted, value_of
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import ELLIPSIS, Binary, Call, Index, Name, Node, Range, Sentence


def with_ranges(draft: Draft) -> Draft:
    used = {
        i.name for n in tree.walk(*draft.sentences) for i in indexes_of(n) if isinstance(i, Name)
    }
    used |= {
        i.right.name
        for n in tree.walk(*draft.sentences)
        for i in indexes_of(n)
        if isinstance(i, Binary) and isinstance(i.right, Name)
    }

    def loop_of(clause: Node) -> Range | None:
        match clause:
            case Binary(tree.MEMBER, Name(letter), tree.Set((first, *rest)) as values):
                is_index = (
                    letter in used
                    or letter == ROW
                    or (
                        len(letter) == 1
                        and (letter in "ijkt" or Name("{size}") in rest)
                        and not draft.uses[letter]
                        and letter not in draft.lines
                    )
                )
                family = None if draft.is_data(letter) else draft.family_of(letter)
                if (
                    is_index
                    and not (family and family.labelled)
                    and rest
                    and _is_run(values)
                    and not (letter in draft.lines and ELLIPSIS not in values.elements)
                ):
                    return Range(letter, first, rest[-1], span=clause.span)
        return None

    alone = {
        id(s): loop
        for s in draft.sentences
        if not s.relation and s.left and (loop := loop_of(s.left[0]))
    }
    shared = {loop.index: loop for loop in alone.values()}
    sentences = []
    for sentence in (s for s in draft.sentences if s.left and id(s) not in alone):
        loops = [loop for loop in map(loop_of, sentence.clauses) if loop]
        sentence = replace(
            sentence,
            clauses=tuple(c for c in sentence.clauses if not (loop_of(c) or isinstance(c, Name))),
        )
        sentence, summed = _sums(draft, sentence)
        stated = {loop.index: loop for loop in (*shared.values(), *loops, *summed)}
        kept = [
            loop for loop in stated.values() if _is_needed(draft, sentence, loop, loop in loops)
        ]
        kept += [
            loop
            for loop in sentence.ranges
            if _is_sized(draft, loop) or not _has_length(draft, loop)
        ]
        sized = (_numeric(draft, loop) for loop in kept)
        sentences.append(replace(sentence, ranges=tuple(sized)))
    return draft.with_sentences(sentences)


def _is_run(values: tree.Set) -> bool:
    """Whether the values are whole numbers, one after another."""
    elements = values.elements
    leading = [
        value_of(e) for e in elements[: elements.index(ELLIPSIS) if ELLIPSIS in elements else None]
    ]
    first = leading[0] if leading else None
    return len(leading) == 1 or (
        first is not None and leading == [first + k for k in range(len(leading))]
    )


def _sums(draft: Draft, sentence: Sentence) -> tuple[Sentence, list[Range]]:
    loops: list[Range] = []

    def rule(node: Node) -> Node:
        if not isinstance(node, tree.Reduction) or not isinstance(node.index, Name):
            return node
        if node.index.name not in names(node.term):
            fix = "Index a vector in it. A line is about one row; of all rows there is mean(x)."
            message = f"this term has no elements for {node.index.name} to run over."
            raise StoryError(message, node.span, fix=fix)
        term = node.term
        if node.first and node.last:
            loop = Range(node.index.name, node.first, node.last, span=node.span)
            if any(other.index == loop.index and other != loop for other in loops):
                taken = {other.index for other in loops}  # two sums over j, of unlike lengths
                loop = replace(
                    loop,
                    index=draft.new_name(
                        *(c for c in "klmpqr" if c not in taken), f"k{len(loops)}"
                    ),
                )
                term = substituted(term, {node.index: Name(loop.index, span=node.index.span)})
            loops.append(loop)
        return Call(node.operator, (term,), span=node.span)

    return tree.rewrite(sentence, rule), loops


def _is_sized(draft: Draft, loop: Range) -> bool:
    return draft.size(loop.first) is not None and draft.size(loop.last) is not None


def _has_length(draft: Draft, loop: Range) -> bool:
    """Whether the data may supply the size that the range only names."""
    return (
        isinstance(loop.last, Name)
        and not draft.has_meaning(loop.last.name)
        and any(_lengths(draft, loop.index))
    )


def _numeric(draft: Draft, loop: Range) -> Range:
    """`K = 3` on a line of its own serves as a constant."""
    named = (x for x in tree.names_in(loop.last) if x.name not in draft.facts.constants)
    sizes = {x: number(size) for x in named if (size := draft.size(x)) is not None}
    size = value_of(substituted(loop.last, sizes)) if sizes else None
    return loop if size is None else replace(loop, last=replace(number(size), span=loop.last.span))


def _lengths(draft: Draft, letter: str) -> Iterator[tuple[int, str]]:
    """How many values the data give an index, and of what."""
    if (column := draft.column(letter)) and not column.is_scalar:
        yield len(column.labels), f"{letter} has {len(column.labels):,} labels"
    for node in tree.walk(*draft.sentences):
        column = draft.column(stem_of(node)) if isinstance(node, Index) else None
        if column and column.entry_shape and indexes_of(node)[-1] == Name(letter):
            yield column.entry_shape[-1], f"{stem_of(node)} has {column.entry_shape[-1]:,} elements"


def _is_needed(draft: Draft, sentence: Sentence, loop: Range, is_own: bool) -> bool:
    first, last = draft.size(loop.first), draft.size(loop.last)
    mentioned = loop.index in names(*sentence.left, *sentence.right)
    if first is None or last is None:
        return any(
            isinstance(i, Binary) and i.right == Name(loop.index)
            for n in tree.walk(*sentence.right)
            for i in indexes_of(n)
        )
    lengths = list(_lengths(draft, loop.index)) if mentioned else []
    if loop.index == ROW:
        columns = (draft.column(name) for name in subjects_of(sentence))
        rows = [len(c.values) for c in columns if c and not c.is_scalar]
        lengths = [(n, f"there are {n:,} rows") for n in rows if not (first > 1 and last == n)]
    pinned = {x for s in draft.sentences if s.relation == "=" for x in s.left}
    target = Name(stem_of(sentence.left[0]) or "")
    if first == 2 and Index(target, (number(1),)) in pinned:  # α_1 = 0, and α_j for j = 2, …
        first = 1
    for length, found in lengths:
        if length != last - first + 1:
            stated = f"{to_text(loop.first)}, …, {to_text(loop.last)}"
            message = f"{stated} is {last - first + 1:,.0f} values, but {found}."
            raise StoryError(message, loop.span, fix="Mend the range, or leave it out.")
    if loop.index == ROW or draft.column(loop.index):
        return False
    column = next(
        (
            draft.column(stem_of(n))
            for n in tree.walk(sentence)
            if isinstance(n, Index) and Name(loop.index) in n.indexes and draft.column(stem_of(n))
        ),
        None,
    )
    return mentioned and not (column and column.element_labels)
