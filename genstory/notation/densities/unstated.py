"""The values that a formula's variable takes, as far as the formula and the data tell."""

from dataclasses import replace

import numpy as np

from genstory.notation.densities.logs import Terms, X
from genstory.notation.densities.supports import Support, needed_support
from genstory.notation.draft import Draft
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    conjuncts_of,
    number,
    plus,
    stem_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Node


def is_in_doubt(draft: Draft, name: str, terms: Terms, support: Support) -> bool:
    """After ∝ no mass can tell counts from real numbers, nor a half line from an interval."""
    column = draft.column(name)
    is_whole = column is not None and draft.is_grouping(name)
    return not support.is_discrete and (is_whole or set(terms) - {ONE} <= {X})


def of_counts(
    draft: Draft, name: str, terms: Terms, support: Support, conditions: list[Node]
) -> Support:
    """With a factorial of whole numbers in the formula, `y > 0` means 1, 2, …."""
    has_factorial = call("lgamma", plus(X, ONE)) in tree.walk(*terms)
    if not (support.is_stated and has_factorial and draft.is_grouping(name)) or support.is_discrete:
        return support
    strict = (Binary(">", X, support.lower), Binary("<", support.lower, X))
    is_open = any(part in strict for c in conditions for part in conjuncts_of(c))
    return replace(support, lower=plus(support.lower, number(is_open)), is_discrete=True)


def unstated_support(draft: Draft, target: Node, terms: Terms, is_mass: bool) -> Support:
    column = draft.column(stem_of(target))
    has_factorial = any(isinstance(f, Call) and f.name == "lgamma" for f in terms)
    values = column.values[~column.missing] if column and column.is_numeric else np.array([0.5])
    is_whole = not np.any(values % 1)
    if is_whole and set(terms) <= {X, ONE} and set(np.unique(values)) <= {0, 1}:
        return Support(ZERO, ONE, is_discrete=True)
    support = needed_support(terms, is_mass or has_factorial)
    for function in terms:
        match function:
            case Call("lgamma", (Binary("+", Binary("-", trials, last), _),)) if last == X:
                support = replace(support, upper=trials)
    is_square = isinstance(target, Binary) and target.operator == "^"
    decays_one_way = set(terms) - {ONE} == {X}
    return replace(support, lower=ZERO) if is_square or decays_one_way else support


def is_a_spread(draft: Draft, target: Node, support: Support) -> bool:
    """`p(τ) ∝ 1`, where only τ² is used, is flat above 0, as it is with no line."""
    used = tree.walk(*(x for line in draft.sentences for x in line.right))
    squares = sum(x == Binary("^", target, TWO) for x in used)
    return not support.is_stated and 0 < squares == draft.uses[stem_of(target) or ""]
