"""Put each range and condition with the statements that it belongs to."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from genstory.errors import StoryError
from genstory.syntax import tree
from genstory.syntax.clauses import Clause, Line
from genstory.syntax.tree import ELLIPSIS, MEMBER, Binary, Name, Node, Sentence, Set


def sentences(lines: Iterable[Line], read: Callable[[Clause], Sentence]) -> Iterator[Sentence]:
    blocks: list[tuple[int, list[Node]]] = []  # each open block's indentation and ranges
    for line in lines:
        blocks = [block for block in blocks if block[0] < line.indentation]
        stated, leading = _sentences(line, read)
        if line.opens_block:
            blocks.append((line.indentation, leading))
        around = [clause for _, clauses in blocks for clause in clauses]
        plates = tuple(c.left if isinstance(c, Binary) else c for c in around)
        for sentence in stated:
            yield replace(sentence, plates=plates, clauses=(*sentence.clauses, *leading))
        conditions = [] if stated else [c for c in leading if not isinstance(c, Name)]
        yield from (Sentence((condition,), "", span=condition.span) for condition in conditions)


def _sentences(line: Line, read: Callable[[Clause], Sentence]) -> tuple[list[Sentence], list[Node]]:
    """The line's statements, and the conditions that come before any."""
    stated: list[Sentence] = []
    leading: list[Node] = []
    for clause, sentence in zip(line.clauses, _both_ends([*map(read, line.clauses)]), strict=True):
        conditions = _conditions(sentence, clause.follows_for)
        if conditions is None:
            stated.append(_without_and(sentence))
        elif not stated and not clause.follows_for:
            stated += [Sentence((condition,), "", span=condition.span) for condition in conditions]
        elif not stated:
            leading += conditions
        else:
            last, span = stated[-1], stated[-1].span.through(sentence.span)
            is_typed_range = any(token.kind == "_DOTS" for token in clause.tokens)
            match conditions:
                case [Binary(tree.MEMBER, Name(index), Set((first, _, end)))] if (
                    is_typed_range and clause.follows_for and last.relation
                ):
                    loop = tree.Range(index, first, end, span=sentence.span)
                    stated[-1] = replace(last, ranges=(*last.ranges, loop), span=span)
                case _:
                    stated[-1] = replace(last, clauses=(*last.clauses, *conditions), span=span)
    return stated, leading


def _without_and(sentence: Sentence) -> Sentence:
    """In `m = a + b and b > 0`, a number is no truth value, so the rest is a condition."""
    match sentence.right:
        case (
            *steps,
            Binary("and", Binary("+" | "-" | "*" | "/" | "^") as value, Binary() as test),
        ):
            if test.operator in ("and", *tree.COMPARISONS):
                return replace(sentence, right=(*steps, value), clauses=(*sentence.clauses, test))
    return sentence


def _both_ends(clauses: list[Sentence]) -> list[Sentence]:
    """`0 < a, b < 1` bounds both names on both sides."""
    for place, pair in enumerate(pairwise(clauses)):
        match [side for clause in pair if not clause.relation for side in clause.left]:
            case [
                Binary("<" | "<=", low, Name() as a) as one,
                Binary("<" | "<=", Name() as b) as two,
            ]:
                if not tree.names_in(low, two.right):
                    left = (replace(two, left=a), replace(one, right=b))
                    whole = (
                        Binary("and", *x, span=x[0].span)
                        for x in zip((one, two), left, strict=True)
                    )
                    clauses[place : place + 2] = [replace(pair[0], left=(x,)) for x in whole]
    return clauses


def _conditions(sentence: Sentence, follows_for: bool) -> list[Node] | None:
    """What the clause says, if it is a range, a set or an inequality."""
    left, span = sentence.left, sentence.span
    if sentence.given and sentence.relation != "~":
        fix = "Write y | x ~ …, or P(y = 1 | x) = …. For either of two conditions write or."
        raise StoryError("a bar here needs a ~ after it.", sentence.given[0].span, fix=fix)
    match sentence:
        case Sentence(_, "=", (Set() as values,)):
            are_indexes = all(isinstance(x, Name) and x.name in "ijk" for x in left)
            if are_indexes or ELLIPSIS in values.elements or len(values.elements) != len(left):
                return [Binary(MEMBER, subject, values, span=span) for subject in left]
        case Sentence((subject,), "=", (value,)) if follows_for:
            return [Binary("==", subject, value, span=span)]
        case Sentence((*others, Binary(operator) as last), "") if others:  # a, b > 0
            if operator in (*tree.COMPARISONS, MEMBER):
                return [*(replace(last, left=other) for other in others if other != ELLIPSIS), last]
        case Sentence(
            (
                Binary(
                    "and",
                    Binary("<=", tree.Number(1) as one, Name("i") as row),
                    Binary("<=", _, last),
                ),
            ),
            "",
        ) if isinstance(last, tree.Number) or last in (Name("n"), Name("N")):
            return [Binary(MEMBER, row, Set((one, ELLIPSIS, last), span=span), span=span)]
        case Sentence((Binary("and", Binary(tree.MEMBER) as one, two),), ""):
            return [one, two]
        case Sentence(_, ""):
            return list(left)
    return None
