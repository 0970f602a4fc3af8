"""Time in round brackets is a subscript, where the story steps by it: `N(t+1)`, `z(i, t-1)`."""

from dataclasses import replace
from functools import partial

from genstory.notation.draft import Draft
from genstory.notation.rates import state_of
from genstory.notation.terms import as_applied, names, substituted
from genstory.syntax import tree
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Sentence, Subscript


def as_subscripts(draft: Draft) -> Draft:
    left = [*tree.walk(*(side for sentence in draft.sentences for side in sentence.left))]
    if any(isinstance(node, Call) and "t" in names(*node.arguments) for node in left):
        draft = draft.rewritten(partial(as_applied, partial(_lagged, draft)))
    calls = [node for node in tree.walk(*draft.sentences) if _could_be_indexed(draft, node)]
    subjects = {node.name for node in left if isinstance(node, Call) and node in calls}
    subjects -= {name for s in draft.sentences if (name := _function_of_time(draft, s))}
    stepped = (c for c in calls if isinstance(c, Call) and isinstance(c.arguments[-1], Binary))
    has_rates = any(state_of(side) for sentence in draft.sentences for side in sentence.left)
    if (
        has_rates
        or not subjects
        or not any(c.name in subjects or draft.column(c.name) for c in stepped)
    ):
        return _without_inputs(draft.rewritten(partial(_nested, draft)))
    laws = {x for s in draft.sentences if s.relation == "~" for x in s.right}

    def rule(node: Node) -> Node:
        if not isinstance(node, Call) or node in laws or not _could_be_indexed(draft, node):
            return node
        if not {node.name, node.name[1:]} & subjects and not draft.column(node.name):  # rN(t)
            return node
        return Subscript(Name(node.name, span=node.span), node.arguments, span=node.span)

    return replace(draft.rewritten(rule), facts=replace(draft.facts, is_a_book=True))


def _function_of_time(draft: Draft, line: Sentence) -> str | None:
    """`F(t) = 1 - exp(-k t)` is no series: it has a value before the first row too."""
    match line:
        case Sentence((Call(name, (Name("t"),)),), "=", (value,)) if not draft.column(name):
            others = (x for x in names(value) - {"t"} if x.endswith("_t") or draft.column(x))
            is_dated = any(_could_be_indexed(draft, x) for x in tree.walk(value)) or any(others)
            return name if "t" in names(value) and not is_dated else None
    return None


def _lagged(draft: Draft, name: Name, lag: Node) -> Node | None:
    """Beside `y(t)`, a column's `x(t-1)` is its earlier value, and no product."""
    column = draft.column(name.name)
    if column and not column.is_scalar and isinstance(lag, Binary) and _is_an_index(lag):
        return Call(name.name, (lag,), span=name.span.through(lag.span))
    return None


def _nested(draft: Draft, node: Node) -> Node:
    """`β_j(i)`, where j is a column, is `β_{j(i)}`."""
    match node:
        case Call(name, (Name("i") as outer,)) if name[0] != "_" and draft.column(
            group := name.partition("_")[2]
        ):
            inner = Subscript(Name(group, span=node.span), (outer,), span=node.span)
            return Subscript(Name(name.partition("_")[0], span=node.span), (inner,), span=node.span)
    return node


def _without_inputs(draft: Draft) -> Draft:
    """Where y and t are columns, `y(t) = … + ε(t)` is about a row."""
    left = [(x, s) for s in draft.sentences for x in s.left if isinstance(x, Call) and s.relation]
    inputs = {x.arguments for x, _ in left if draft.column(x.name) and _are_columns(draft, x)}
    drawn = (
        x for x, s in left if draft.column(x.name) or (s.relation == "~" and is_letter(x.name))
    )
    by_row = {x for x in drawn if x.arguments in inputs and not draft.facts.is_function(x.name)}
    changes: dict[Node, Node] = {x: Name(x.name, span=x.span) for x in by_row}
    return (
        draft.with_sentences(substituted(s, changes) for s in draft.sentences) if changes else draft
    )


def _are_columns(draft: Draft, call: Call) -> bool:
    return bool(call.arguments) and all(
        isinstance(x, Name) and draft.column(x.name) for x in call.arguments
    )


def _could_be_indexed(draft: Draft, node: Node) -> bool:
    if not isinstance(node, Call) or node.keywords or draft.facts.is_function(node.name):
        return False
    return bool(node.arguments) and all(map(_is_an_index, node.arguments))


def _is_an_index(node: Node) -> bool:
    match node:
        case Name("i" | "j" | "t") | Number() | Binary("+" | "-", Name("t"), Number()):
            return True
    return False
