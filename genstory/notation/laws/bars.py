"""The names after a conditioning bar only recall what the right side says; a value is a case."""

from dataclasses import replace
from functools import reduce

from genstory.errors import StoryError, suggestion
from genstory.notation.draft import Draft
from genstory.notation.terms import conjuncts_of, names, numbered, references, stem_of, substituted
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Branch, Cases, Name, Node, Sentence

# All the parameters, all the data, and all the past.
_COLLECTIVE = {"x", "X", "θ", "theta", "Θ", "D", "𝒟", "data", "F", "ℱ", "Ω", "I", "H"}


def without_bars(draft: Draft) -> Draft:
    rest = draft.with_sentences(replace(sentence, given=()) for sentence in draft.sentences)
    known = rest.names | {pair[0] for name in rest.names if (pair := numbered(name))}
    known |= {name.partition("_")[0] for name in known}
    known |= {name.swapcase() for name in known} | _COLLECTIVE
    return draft.with_sentences(_in_sentence(draft, s, known) for s in draft.sentences)


def _in_sentence(draft: Draft, sentence: Sentence, known: set[str]) -> Sentence:
    conditions: list[Node] = []
    given, sentence = sentence.given, replace(sentence, given=())
    for part in (part for node in given for part in conjuncts_of(node)):
        match part:
            case Binary("==", subject, value) if subject == value or _is_only_named(
                draft, subject, value
            ):
                pass
            case Binary("==", subject, Name(letter)) if (
                not draft.has_meaning(letter) or letter == (stem_of(subject) or "").lower()
            ):
                sentence = _at_class(sentence, Name(letter), subject)
            case Binary(sign) if sign in (*tree.COMPARISONS, "or"):
                conditions.append(part)
            case _:
                _check_known(draft, part, known)
    cases = [c for c in sentence.clauses if _is_case(draft, sentence, c)]
    conditions += cases
    if not conditions or not sentence.right:
        return sentence
    condition = reduce(lambda a, b: Binary("and", a, b, span=a.span), conditions)
    branch = Branch(sentence.right[0], condition, span=sentence.span)
    clauses = tuple(clause for clause in sentence.clauses if clause not in cases)
    return replace(
        sentence, right=(Cases((branch,), span=sentence.right[0].span),), clauses=clauses
    )


def _is_only_named(draft: Draft, subject: Node, value: Node) -> bool:
    """In `| X = x`, X may be no more than the name of the variable whose values the data hold."""
    upper, lower = stem_of(subject) or "", stem_of(value) or ""
    return upper != upper.lower() == lower and not draft.has_meaning(upper)


def _at_class(sentence: Sentence, letter: Name, subject: Node) -> Sentence:
    """In `x | y = k ~ N(μ_k, Σ)`, k is y; a range of k then only lists y's values."""
    clauses = tuple(c for c in sentence.clauses if letter.name not in names(c))
    ranges = tuple(loop for loop in sentence.ranges if loop.index != letter.name)
    listed = [substituted(c, {letter: subject}) for c in sentence.clauses if c not in clauses]
    listed += [
        Binary(tree.MEMBER, subject, tree.Set((r.first, tree.ELLIPSIS, r.last)), span=r.span)
        for r in sentence.ranges
        if r not in ranges
    ]
    right = tuple(substituted(side, {letter: subject}) for side in sentence.right)
    return replace(sentence, right=right, clauses=(*clauses, *listed), ranges=ranges)


def _is_case(draft: Draft, sentence: Sentence, clause: Node) -> bool:
    """`for g = 1` and `for x < 0` pick rows, where the name has several lines."""
    if not isinstance(clause, Binary) or clause.operator == tree.MEMBER or not sentence.relation:
        return False
    return len(draft.lines.get(stem_of(sentence.left[0]) or "", [])) > 1 and any(
        draft.has_meaning(n) and n not in names(sentence.left[0]) for n in names(clause)
    )


def _check_known(draft: Draft, part: Node, known: set[str]) -> None:
    for reference in references(part):
        name = stem_of(reference) or ""
        stem = name.partition("_")[0]
        if (
            stem not in known
            and reference != tree.ELLIPSIS
            and not draft.has_meaning(stem)
            and not draft.facts.presumed
        ):
            fix = suggestion(name, known, f"Use {name} on the right side, or leave it out.")
            raise StoryError(
                f"{name} stands after the bar, and nowhere else.", reference.span, fix=fix
            )
