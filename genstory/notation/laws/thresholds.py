"""A hidden draw that is seen only through a threshold, or cut off at one."""

from dataclasses import replace

from genstory.errors import StoryError
from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft, subjects_of, without_target
from genstory.notation.laws.families import arguments_of, root_of
from genstory.notation.laws.noise import as_drawn, is_per_row
from genstory.notation.terms import (
    INFINITY,
    ONE,
    call,
    linear_parts,
    minus,
    names,
    negative,
    over,
    references,
    stem_of,
    value_of,
)
from genstory.syntax.tree import Binary, Call, Node, Number, Sentence

_JUST_BELOW = 1e-6  # a count's CDF is flat between whole numbers
_ORDERS = ("<", "<=", ">", ">=")


def without_thresholds(draft: Draft) -> Draft:
    for name in [name for s in draft.sentences for name in subjects_of(s) if draft.is_data(name)]:
        lines = draft.lines.get(name, [])
        if len(lines) == 1 and (value := _observation(lines[0])):
            draft = _rewritten(draft, lines[0], value) or draft
    return draft


def _observation(line: Sentence) -> Node | None:
    """`z > 0` or `max(0, z)`, if the line says no more than that."""
    match line.relation, line.right:
        case "~", (Call(name, (Binary(sign) as test,)),) if sign in _ORDERS:
            return test if (family := find_family(name)) and family.is_binary else None
        case "=", (
            Call("where", (Binary(">" | ">=", hidden, limit), value, floor))
            | Call("where", (Binary("<" | "<=", hidden, limit), floor, value)),
        ) if (hidden, limit) == (value, floor):
            return call("max", floor, hidden)
        case "=", (Binary(sign) | Call(sign, (_, _)) as value,) if sign in (*_ORDERS, "max", "min"):
            return value
    return None


def has_threshold(draft: Draft) -> bool:
    """Whether a line is like `y ~ Bernoulli(z > 0)`, with z drawn for each row."""
    tests = (_observation(s) for s in draft.sentences if s.relation == "~")
    lines = (
        draft.line_of(name, "~")
        for test in tests
        if test
        for name in names(test)
        if not draft.is_data(name)
    )
    return any(line and any(map(draft.column, names(*line.right))) for line in lines)


def _rewritten(draft: Draft, line: Sentence, value: Node) -> Draft | None:
    for node in references(value):
        name = stem_of(node) or ""
        if draft.is_data(name) or draft.uses[name] > 1 + (
            line.relation == "=" and getattr(line.right[0], "name", "") == "where"
        ):
            continue
        if (defined := draft.line_of(name, "=")) and (drawn := as_drawn(draft, defined)):
            draft = drawn
        source = draft.line_of(name, "~")
        is_fresh = source and (
            is_per_row(draft, name)
            or any(map(draft.column, names(*source.right)))
            or (
                len([n for n in names(value) if n in draft.lines and not draft.is_data(n)]) == 1
                and line.relation == "="
            )
        )
        if source and is_fresh and not source.modifiers:
            seen = (
                _censored(line, value, node, source)
                if isinstance(value, Call)
                else _binary(line, value, node, source)
            )
            kept = (
                without_target(s, name) if s is source else [seen] if s is line else [s]
                for s in draft.sentences
            )
            return draft.with_sentences(sentence for group in kept for sentence in group)
    return None


def _censored(line: Sentence, value: Call, hidden: Node, source: Sentence) -> Sentence:
    limits = [argument for argument in value.arguments if argument != hidden]
    if len(limits) != 1:
        raise _refusal(value)
    ends = (limits[0], INFINITY) if value.name == "max" else (negative(INFINITY), limits[0])
    modifier = replace(call("censored", *ends), span=value.span)
    return replace(line, relation="~", right=source.right, modifiers=(modifier,))


def _binary(line: Sentence, test: Node, hidden: Node, source: Sentence) -> Sentence:
    assert isinstance(test, Binary)
    parts = linear_parts(Binary("-", test.left, test.right), hidden)
    slope, read = value_of(parts[1]) if parts else None, arguments_of(source.right[0])
    if not parts or not slope or not read or read[0].log_cdf is None:
        raise _refusal(test)
    (family, given), limit = read, over(negative(parts[0]), parts[1])
    is_above = (">" in test.operator) == (slope > 0)
    if family.is_discrete and is_above == ("=" in test.operator):  # z ≥ c is z > c - 1
        limit = minus(limit, Number(_JUST_BELOW))
    link = {"Normal": "Phi", "Logistic": "sigmoid"}.get(family.name)
    spread = (
        root_of(given["var"])
        if given.get("var", ONE) != ONE
        else given.get("sigma", given.get("s", ONE))
    )
    if link and "precision" not in given:
        gap = minus(given["mu"], limit) if is_above else minus(limit, given["mu"])
        chance: Node = call(link, over(gap, spread))
    elif all(a.name in given or (a.name == "sigma" and "var" in given) for a in family.arguments):
        below = call(
            f"{family.name}_cdf", limit, *(given.get(a.name, spread) for a in family.arguments)
        )
        chance = minus(ONE, below) if is_above else below
    else:
        raise _refusal(test)
    return replace(line, relation="~", right=(replace(call("Bernoulli", chance), span=test.span),))


def _refusal(value: Node) -> StoryError:
    fix = "Compare one draw of a family with a CDF with a threshold, as in y = 1[z > 0]."
    return StoryError("the law of this observation is not known here.", value.span, fix=fix)
