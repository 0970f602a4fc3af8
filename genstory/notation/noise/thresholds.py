"""A hidden draw that is seen only through thresholds, or cut off at one."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from genstory.data.columns.table import as_label
from genstory.errors import StoryError
from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft, constraint, subjects_of, without_target
from genstory.notation.laws.families import arguments_of, root_of
from genstory.notation.noise.equations import as_drawn, is_per_row
from genstory.notation.noise.shifts import moved
from genstory.notation.terms import (
    INFINITY,
    ONE,
    ZERO,
    call,
    conjuncts_of,
    label_of,
    linear_parts,
    minus,
    names,
    negative,
    over,
    references,
    stem_of,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Node, Number, Sentence, Vector

_JUST_BELOW = Number(1e-6)  # a count's CDF is flat between whole numbers
_CLIP = "{clip}"
_ORDERS = ("<", "<=", ">", ">=")
_LINKS = {"Normal": "Phi", "Logistic": "sigmoid"}


def without_thresholds(draft: Draft) -> Draft:
    for name in [name for s in draft.sentences for name in subjects_of(s) if draft.is_data(name)]:
        lines = draft.lines.get(name, [])
        if len(lines) == 1 and (value := _observation(lines[0])):
            draft = _rewritten(draft, lines[0], value) or draft
    return draft


def has_threshold(draft: Draft) -> bool:
    """Whether a line is like `y ~ Bernoulli(z > 0)`, with z drawn for each row."""
    tests = filter(None, (_observation(s) for s in draft.sentences if s.relation == "~"))
    hidden = (name for test in tests for name in names(test) if not draft.is_data(name))
    lines = filter(None, (draft.line_of(name, "~") for name in hidden))
    return any(any(map(draft.column, names(*line.right))) for line in lines)


def _observation(line: Sentence) -> Node | None:
    """`z > 0`, `max(0, z)` or a class for each stretch of z, if the line says no more than that."""
    match line.relation, line.right:
        case "~", (Call(name, (Binary(sign) as test,)),) if sign in _ORDERS:
            return test if (family := find_family(name)) and family.is_binary else None
        case "=", (Call("where", (Binary(sign, hidden, limit), first, second)) as value,):
            if sign in _ORDERS and {first, second} == {hidden, limit}:
                return call("max" if (">" in sign) == (first == hidden) else "min", limit, hidden)
            return _clipped(value) or (value if label_of(first) is not None else None)
        case "=", (Binary(sign) | Call(sign, (_, _)) as value,) if sign in (*_ORDERS, "max", "min"):
            return value
    return None


def _clipped(value: Node) -> Call | None:
    """`a if z ≤ a, z if a < z < b, b otherwise`."""
    match value:
        case Call("where", (Binary("<" | "<=", z, a), low, Call("where", (inside, same, high)))):
            if (low, same) == (a, z) and _cuts(inside, z, is_upper=True) == [high]:
                return call(_CLIP, a, z, high)
    return None


def _rewritten(draft: Draft, line: Sentence, value: Node) -> Draft | None:
    flag = _event_flag(draft, value)
    users = [line, *filter(None, [flag])]
    for hidden in references(value):
        name = stem_of(hidden) or ""
        here = sum(node.name == name for user in users for node in tree.names_in(*user.right))
        if draft.is_data(name) or draft.uses[name] > here or draft.size(hidden) is not None:
            continue
        if flag and (linked := _under_log(draft, name)):  # log T = μ + σ W
            line = _logged(line)
            draft = _with(linked, [(users[0], [line])])
        elif (scaled := _on_log_scale(value, hidden)) and (linked := _under_log(draft, name)):
            value, line = scaled, _logged(line) if isinstance(scaled, Call) else line
            draft = _with(linked, [(users[0], [line])])
        if (defined := draft.line_of(name, "=")) and (drawn := as_drawn(draft, defined)):
            draft = drawn
        source = draft.line_of(name, "~")
        if not source or source.modifiers or not _is_fresh(draft, line, value, source, name):
            continue
        labels = dict(draft.labels)
        if isinstance(value, Call) and value.name == "where":
            classes, seen = _ordered(line, value, hidden, source)
            labels[subjects_of(line)[0]] = tuple(map(as_label, classes))
        elif isinstance(value, Call):
            seen = [_censored(line, value, hidden, source, flag)]
        else:
            seen = [_drawn(line, call("Bernoulli", _chance(value, hidden, source)), value)]
        draft = _with(draft, [(source, without_target(source, name)), (line, seen), (flag, [])])
        limits = [stem_of(x) for x in references(value) if flag and not draft.is_data(stem_of(x))]
        idle: list[tuple[Sentence | None, list[Sentence]]] = [
            (s, []) for n in limits if not draft.uses[n or ""] for s in draft.lines.get(n or "", [])
        ]
        return replace(_with(draft, idle), labels=labels)
    return None


def _under_log(draft: Draft, name: str) -> Draft | None:
    """The story with the name standing for its own log, if its line has that on the left."""
    match draft.lines.get(name):
        case [Sentence((Call("log" | "ln", (inner,)),)) as line] if stem_of(inner) == name:
            return _with(draft, [(line, [replace(line, left=(inner,))])])
    return None


def _on_log_scale(value: Node, hidden: Node) -> Node | None:
    """`z > c` or `max(z, c)`, for a z that stands for its own log."""
    is_simple = isinstance(value, Binary) or (isinstance(value, Call) and value.name != "where")
    if not is_simple or hidden not in tree.children(value):
        return None
    return tree.with_children(value, lambda x: x if x == hidden else call("log", x))


def _logged(line: Sentence) -> Sentence:
    return replace(line, left=(Call("log", line.left, span=line.left[0].span),))


def _with(draft: Draft, changes: Iterable[tuple[Sentence | None, list[Sentence]]]) -> Draft:
    new = {id(old): lines for old, lines in changes}
    return draft.with_sentences(line for s in draft.sentences for line in new.get(id(s), [s]))


def _is_fresh(draft: Draft, line: Sentence, value: Node, source: Sentence, name: str) -> bool:
    """Whether the name is drawn anew for each row. If it were not, every row would be alike."""
    others = [n for n in names(value) - {name} if draft.line_of(n, "~") and not draft.is_data(n)]
    is_alone = line.relation == "=" and not others
    return is_alone or is_per_row(draft, name) or any(map(draft.column, names(*source.right)))


def _event_flag(draft: Draft, value: Node) -> Sentence | None:
    """Beside `y = min(T, C)`, the line `δ = 1[T ≤ C]`."""
    for line in draft.sentences if isinstance(value, Call) and value.name == "min" else ():
        match line:
            case Sentence((flag,), "=", (Binary(sign, left, right),)) if sign in _ORDERS:
                if draft.column(stem_of(flag)) and {left, right} == set(tree.children(value)):
                    return line
    return None


def _drawn(line: Sentence, law: Node, like: Node) -> Sentence:
    return replace(line, relation="~", right=(replace(law, span=like.span),))


def _censored(
    line: Sentence, value: Call, hidden: Node, source: Sentence, flag: Sentence | None
) -> Sentence:
    limits = [argument for argument in value.arguments if hidden not in tree.walk(argument)]
    parts = [linear_parts(x, hidden) for x in value.arguments if x not in limits]
    law = moved(source.right[0], *parts[0]) if len(parts) == 1 and parts[0] else None
    if law is None:
        raise _refusal(value)
    ends = (limits[0], INFINITY) if value.name == "max" else (negative(INFINITY), limits[0])
    modifier = call("censored", *(limits if value.name == _CLIP else ends))
    if flag and isinstance(test := flag.right[0], Binary):
        means_event = (test.left == hidden) == ("<" in test.operator)
        is_cut = Binary("==", flag.left[0], ZERO if means_event else ONE, span=flag.span)
        modifier = call("censored", right_if=is_cut)
    return replace(
        line,
        relation="~",
        right=(replace(law, span=source.right[0].span),),
        modifiers=(replace(modifier, span=value.span),),
    )


def _ordered(
    line: Sentence, value: Node, hidden: Node, source: Sentence
) -> tuple[list[object], list[Sentence]]:
    """The classes from lowest to highest, and the lines that draw one and order the cuts."""
    whole, classes, cuts = value, list[object](), list[Node]()
    rises = bool(_cuts(tree.children(value)[0], hidden, is_upper=True))
    while isinstance(value, Call) and value.name == "where":
        test, first, value = value.arguments
        if len(own := _cuts(test, hidden, rises)) != 1 or label_of(first) is None:
            raise _refusal(test)
        classes, cuts = [*classes, label_of(first)], [*cuts, *own]
    if label_of(value) is None:
        raise _refusal(value)
    step = 1 if rises else -1
    classes, cuts = [*classes, label_of(value)][::step], cuts[::step]
    below = [_chance(Binary("<=", hidden, cut, span=cut.span), hidden, source) for cut in cuts]
    shares = Vector(tuple(minus(high, low) for low, high in pairwise([ZERO, *below, ONE])))
    order = [constraint(Binary("<", *pair), line) for pair in pairwise(cuts) if names(*pair)]
    return classes, [_drawn(line, call("Categorical", shares), whole), *order]


def _cuts(test: Node, hidden: Node, is_upper: bool) -> list[Node]:
    """The bounds that the condition puts on one side of the hidden value."""
    parts = (x for x in conjuncts_of(test) if isinstance(x, Binary) and x.operator in _ORDERS)
    pairs = ((x.left, x.right)[:: 1 if ("<" in x.operator) == is_upper else -1] for x in parts)
    return [cut for subject, cut in pairs if subject == hidden]


def _chance(test: Node, hidden: Node, source: Sentence) -> Node:
    """The probability of the inequality."""
    assert isinstance(test, Binary)
    parts = linear_parts(Binary("-", test.left, test.right), hidden)
    slope, read = value_of(parts[1]) if parts else None, arguments_of(source.right[0])
    if not parts or not slope or not read or read[0].log_cdf is None:
        raise _refusal(test)
    (family, given), limit = read, over(negative(parts[0]), parts[1])
    is_above = (">" in test.operator) == (slope > 0)
    if family.is_discrete and is_above == ("=" in test.operator):  # z ≥ c is z > c - 1
        limit = minus(limit, _JUST_BELOW)
    if "var" in given:
        given["sigma"] = ONE if given["var"] == ONE else root_of(given["var"])
    if any(argument.name not in given for argument in family.arguments):
        raise _refusal(test)
    arguments = [given[argument.name] for argument in family.arguments]
    if family.name in _LINKS:
        gap = minus(arguments[0], limit) if is_above else minus(limit, arguments[0])
        return call(_LINKS[family.name], over(gap, arguments[1]))
    below = call(f"{family.name}_cdf", limit, *arguments)
    return minus(ONE, below) if is_above else below


def _refusal(value: Node) -> StoryError:
    fix = "Compare one draw of a family with a CDF with a threshold, as in y = 1[z > 0]."
    return StoryError("the law of this observation is not known here.", value.span, fix=fix)
