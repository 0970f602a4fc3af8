"""Censoring or truncation that is said apart from the outcome's line: in words, or a likelihood."""

import re
from dataclasses import replace

from genstory.errors import StoryError
from genstory.notation.draft import Draft, constraint, subjects_of
from genstory.notation.terms import ONE, ZERO, call, factors_of, head_of, names, negative, stem_of
from genstory.syntax.tree import Binary, Call, Name, Node, Reduction, Sentence
from genstory.syntax.words.censoring import CENSORED
from genstory.syntax.words.prose import OBSERVED

_OF_A_UNIT = re.compile(r"([hSfλ])(?:_[ijk]+|[ᵢⱼₖ]+)")


def without_likelihoods(draft: Draft) -> Draft:
    """`L = ∏ h(t_i)^δ_i S(t_i)` says only that δ = 0 marks a censored time."""
    draft = draft.rewritten(_without_unit)
    for line in draft.sentences:
        if line.relation in ("=", "∝") and (drawn := _exponential(draft, line)):
            return draft.with_line(line, drawn)
        if line.relation in ("=", "∝") and (flag := _flag(line.right[-1])):
            heads = [_head(s) for s in draft.sentences]
            own = next((h for h in ("h", "λ", "f", "S") if h in heads), "")
            spare = {"h", "λ", "f", "S"} - {own}
            kept = [s for s in draft.sentences if s is not line and _head(s) not in spare]
            is_cut = Call(CENSORED, (Binary("==", flag, ZERO, span=flag.span),), span=line.span)
            return draft.with_sentences((*kept, constraint(is_cut, line)))
    return draft


def _without_unit(node: Node) -> Node:
    """`h_i(t)` is the hazard of a row, as `h(t | x)` is."""
    found = _OF_A_UNIT.fullmatch(node.name) if isinstance(node, Call) else None
    return replace(node, name=found[1]) if found and isinstance(node, Call) else node


def _head(sentence: Sentence) -> str:
    first = sentence.left[0]
    return first.name if isinstance(first, Call) and sentence.relation == "=" else ""


def _row_factors(likelihood: Node) -> list[Node]:
    """Under a product over the rows."""
    whole = likelihood.term if isinstance(likelihood, Reduction) else likelihood
    factors = [x for x in factors_of(whole) if x != Name("prod")]
    return [] if whole is likelihood and len(factors) == len(factors_of(whole)) else factors


def _exponential(draft: Draft, line: Sentence) -> Sentence | None:
    """`∏ λ^δ exp(-λ t)`, where δ is 0 or 1."""
    match _row_factors(line.right[-1]):
        case [Binary("^", rate, flag), Call("exp", (power,)) | Binary("^", Name("e"), power)]:
            first, *rest = factors_of(power if isinstance(power, Binary) else negative(power))
            factors = [negative(first) if isinstance(power, Binary) else first, *rest]
            times, flags = [x for x in factors if x != rate], draft.column(head_of(flag))
            is_binary = flags and flags.is_numeric and set(flags.labels) <= {0, 1}
            if is_binary and len(factors) == 2 and len(times) == 1:
                cut = call("censored", right_if=Binary("==", flag, ZERO))
                law = call("Exponential", rate)
                drawn = Sentence((*times,), "~", (law,), modifiers=(cut,), span=line.span)
                return drawn if draft.column(head_of(times[0])) else None
    return None


def _flag(likelihood: Node) -> Node | None:
    """The δ of `∏ h^δ S` and of `∏ f^δ S^(1 - δ)`."""
    match _row_factors(likelihood):
        case [Binary("^", Call("h" | "λ"), flag), Call("S" | "exp")]:
            return flag
        case [Binary("^", Call("f"), flag), Binary("^", Call("S"), Binary("-", one, same))]:
            return flag if (one, same) == (ONE, flag) else None
    return None


def with_censored_times(draft: Draft) -> Draft:
    """Once each line has its family."""
    for marked in draft.sentences:
        match marked.left:
            case (Call(name, (condition,)),) if name == CENSORED:
                draft = _attached(draft, marked, condition)
            case (Call(name, (Binary(">" | ">=" | "<" | "<=") as test,)),) if name == OBSERVED:
                draft = _truncated(draft, marked, test)
    return draft


def _truncated(draft: Draft, marked: Sentence, test: Binary) -> Draft:
    """`y is observed only if y > a`, where the other rows are not in the data at all."""
    name = stem_of(test.left)
    line, column = draft.line_of(name, "~"), draft.column(name)
    if not line or (column and column.missing.any()):
        return draft
    end = {"lower" if ">" in test.operator else "upper": test.right}
    cut = replace(
        line, modifiers=(*line.modifiers, replace(call("truncated", **end), span=test.span))
    )
    return draft.with_line(line, cut, marked)


def _attached(draft: Draft, marked: Sentence, condition: Node) -> Draft:
    def is_a_time(line: Sentence) -> bool:
        subjects = set(subjects_of(line)) - names(condition)
        return line.relation == "~" and any(map(draft.is_data, subjects))

    times = [line for line in draft.sentences if is_a_time(line)]
    if len(times) != 1:
        fix = "End the time's own line with censored(right_if=…)."
        raise StoryError("it is not clear which column is censored.", marked.span, fix=fix)
    modifier = replace(call("censored", right_if=condition), span=marked.span)
    line = replace(times[0], modifiers=(*times[0].modifiers, modifier))
    return draft.with_line(times[0], line, marked)
