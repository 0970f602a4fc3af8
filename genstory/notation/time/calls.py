"""Time in round brackets is a subscript, where the story steps by it: `N(t+1)`, `z(i, t-1)`."""

from dataclasses import replace
from functools import partial

from genstory.notation.draft import Draft
from genstory.notation.rates import state_of
from genstory.notation.terms import PRODUCTS, names, substituted
from genstory.syntax import tree
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import Binary, Call, Name, Node, Number, Subscript, Unary


def as_subscripts(draft: Draft) -> Draft:
    left = [*tree.walk(*(side for sentence in draft.sentences for side in sentence.left))]
    if any(isinstance(node, Call) and "t" in names(*node.arguments) for node in left):
        draft = draft.rewritten(partial(_lagged, draft))
    calls = [node for node in tree.walk(*draft.sentences) if _could_be_indexed(draft, node)]
    subjects = {node.name for node in left if isinstance(node, Call) and node in calls}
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


def _lagged(draft: Draft, node: Node) -> Node:
    """Beside `y(t)`, a column's `x(t-1)` is its earlier value, and no product."""

    def joined(left: Node, right: Node) -> Node | None:
        match left, right:
            case Unary("-", inner), _ if operand := joined(inner, right):
                return replace(left, operand=operand)
            case Binary(sign, _, last), _ if sign in (*PRODUCTS, "/"):
                return (factor := joined(last, right)) and replace(left, right=factor)
            case Name(), Binary("^", lag):
                return (base := joined(left, lag)) and replace(right, left=base)
            case Name(name), Binary() if _is_an_index(right) and (column := draft.column(name)):
                lagged = Call(name, (right,), span=left.span.through(right.span))
                return None if column.is_scalar else lagged
        return None

    if isinstance(node, Binary) and node.operator in (tree.BESIDE, tree.LOOSE):
        return joined(node.left, node.right) or node
    return node


def _nested(draft: Draft, node: Node) -> Node:
    """`β_j(i)`, where j is a column, is `β_{j(i)}`."""
    match node:
        case Call(name, (Name("i") as outer,)) if draft.column(group := name.partition("_")[2]):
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
