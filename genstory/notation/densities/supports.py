"""The values that a formula's variable takes: as stated, or as the formula needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from genstory.notation.densities.logs import LOG_REST, LOG_X, RECIPROCAL, Terms, X
from genstory.notation.symbols.sets import ends_of, values_of
from genstory.notation.terms import INFINITY, ONE, ZERO, conjuncts_of, negative, value_of
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Node, Set

NO_LOWER = negative(INFINITY)


@dataclass(frozen=True)
class Support:
    lower: Node = NO_LOWER
    upper: Node = INFINITY
    is_discrete: bool = False
    is_stated: bool = False


def stated_support(conditions: Iterable[Node]) -> tuple[Support, list[Node]]:
    """What the conditions say of X, and the conditions that say something else."""
    support, others = Support(), list[Node]()
    for part in (part for condition in conditions for part in conjuncts_of(condition)):
        narrower = _narrowed(support, part) if [*tree.walk(part)].count(X) == 1 else None
        support = replace(narrower, is_stated=True) if narrower else support
        others += [] if narrower else [part]
    return support, others


def _narrowed(support: Support, condition: Node) -> Support | None:
    match condition:
        case Binary("<" | "<=", low, high) | Binary(">" | ">=", high, low) if X in (low, high):
            return replace(support, upper=high) if low == X else replace(support, lower=low)
        case Binary("<" | "<=", Call("abs", (inner,)), high) if inner == X:
            return replace(support, lower=negative(high), upper=high)
        case Binary(tree.MEMBER, subject, named) if subject == X:
            values = values_of(named)
            listed = [value_of(value) for value in tree.children(values)]
            is_run = (
                isinstance(values, Set)
                and listed[0] is not None
                and listed == [listed[0] + k for k in range(len(listed))]
            )
            ends = (
                (tree.children(values)[0], tree.children(values)[-1]) if is_run else ends_of(values)
            )
            return Support(*ends, isinstance(values, Set)) if ends else None
    return None


def needed_support(terms: Terms, is_discrete: bool) -> Support:
    """Where the logs in the formula exist."""
    is_positive = is_discrete or bool({LOG_X, RECIPROCAL, LOG_REST} & terms.keys())
    return Support(
        ZERO if is_positive else NO_LOWER, ONE if LOG_REST in terms else INFINITY, is_discrete
    )
