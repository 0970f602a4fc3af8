"""Refuse stories in which a name could have either of two shapes."""

from genstory.binder.resolve.lines import is_literal
from genstory.binder.resolve.scope import Scope, values_in
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.binder.shapes.ranks import Ranks, factors_of, is_unbracketed_product
from genstory.errors import StoryError
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node


def refuse_ambiguities(ranks: Ranks) -> None:
    scope = ranks.scope
    nodes = list(tree.walk(*(node for line in scope.lines for node in line.nodes())))
    indexed = {node.base for node in tree.walk(*scope.roots) if isinstance(node, Index)}
    for node in nodes:
        match node:
            case Index(Name(), (Name(group), *_)) if group in scope.columns:
                _refuse_unindexed_group(ranks, node, indexed)
            case Binary("+", left, right):
                for term in _terms_of(left):
                    _refuse_intercept_twice(ranks, term, right)
            case Binary("·", left, right) if ranks.rank(left) and ranks.rank(right):
                outside = factors_of(left) if is_unbracketed_product(node) else []
                _refuse_one_weight(ranks, [left, right], outside)
            case Call(_, (inner,)) if scope.sums(node) and ranks.rank(inner):
                _refuse_sum_over_rows(scope, node)
                _refuse_one_weight(ranks, [inner], [])


def _terms_of(node: Node) -> list[Node]:
    match node:
        case Binary("+", left, right):
            return [*_terms_of(left), right]
    return [node]


def _refuse_unindexed_group(ranks: Ranks, use: Index, indexed: set[Node]) -> None:
    """In `a = mu + tau*z`, then `a[county]`, any of the three could vary by county."""
    scope, group = ranks.scope, to_text(use.indexes[0])
    line = scope.definitions.get(base_name(use))
    if line is None or line.indexes or ranks.of[line.name] != 1:
        return
    names = [n for n in dict.fromkeys(values_in(*line.nodes())) if n.name in scope.places]
    guessed = [n.name for n in names if ranks.of[n.name] and n not in indexed]
    rows = scope.sources_in(*line.nodes()) & scope.columns.keys()
    joint = scope.variables.get(names[0].name) if names and line.is_implied else None
    if joint and isinstance(joint.target, tree.Vector):
        each = ", ".join(f"{to_text(element)}[{group}]" for element in joint.target.elements)
        fix = f"For one draw a {group} write [{each}] on the left."
        raise StoryError(f"{line.name} has no index on its own line.", line.target.span, fix=fix)
    if guessed and len(names) > 1 and not rows and not isinstance(line.value, Call):
        raise StoryError(
            f"{guessed[0]} may be one number, or one for each {group}.",
            line.target.span,
            fix=f"Write {to_text(use)} on the left, and [{group}] after each name "
            "on the right that varies with it.",
        )


def _refuse_intercept_twice(ranks: Ranks, left: Node, right: Node) -> None:
    """In `b[0] + b·x` the intercept would be the first slope too."""
    for lone, total in ((left, right), (right, left)):
        if not (isinstance(lone, Index) and is_reference(lone) and is_literal(lone.indexes[-1])):
            continue
        match total:
            case Binary("·", one, two) if ranks.rank(one) and ranks.rank(two):
                factors = [one, two]
            case Call(_, (inner,)) if ranks.scope.sums(total):
                factors = factors_of(inner)
            case _:
                continue
        name = base_name(lone)
        whole = (
            factor
            for factor in factors
            if is_reference(factor) and (ranks.rank(factor) or ranks.scope.open_indexes(factor))
        )
        if name in ranks.scope.places and name in map(base_name, whole):
            raise StoryError(
                f"{to_text(lone)} is also one of the weights in {to_text(total)}.",
                lone.span,
                fix=f"Give an intercept a name of its own, such as {name}0. "
                f"To use that weight twice, name it first: first = {to_text(lone)}.",
            )


def _refuse_sum_over_rows(scope: Scope, call: Call) -> None:
    """In `sum(w[i]*x[i])` the index is the row, though its writer means the elements."""
    for factor in factors_of(call.arguments[0]):
        match factor:
            case Index(Name(name), (row,)) if name in scope.places and name not in scope.variables:
                if scope.index_kind(row, None) == "row":
                    raise StoryError(
                        f"{to_text(row)} is the row, so each row would have its own {name}.",
                        factor.span,
                        fix="To sum over a vector's elements write sum(w[j]*x[j]); "
                        "with a w for each row, sum(w[i, j]*x[i, j]).",
                    )


def _refuse_one_weight(ranks: Ranks, sides: list[Node], outside: list[Node]) -> None:
    """In `(mask*w)·x` there may be a w for each element, or one that scales them all."""
    scope, factors = ranks.scope, _defined_factors(ranks.scope, sides)
    unknown = [factor for factor in factors if scope.unknowns_in(factor)]
    signed = [factor for factor in unknown if not ranks.is_scale(factor)]
    if any(map(ranks.rank, signed)):
        return
    drawn = [
        factor for factor in signed if is_reference(factor) and base_name(factor) in scope.variables
    ]
    for factor in (*drawn, *reversed(signed)):
        if is_reference(factor) and base_name(factor) in scope.places and factor not in outside:
            indexes = (*factor.indexes, Name("j")) if isinstance(factor, Index) else (Name("j"),)
            each = to_text(Index(Name(base_name(factor)), indexes))
            prior = "…" if base_name(factor) in scope.variables else "Flat()"
            raise StoryError(
                f"{to_text(factor)} may be one number, or one for each element.",
                factor.span,
                fix=f"Write {each} ~ {prior} for one each. For one in all, take it out of the "
                f"sum: {to_text(factor)}*(…·…).",
            )


def _defined_factors(scope: Scope, products: list[Node]) -> list[Node]:
    """The factors, with those of each plain definition in place of its name."""
    pending, factors, seen = list(reversed(products)), list[Node](), set[str]()
    while pending:
        for factor in factors_of(pending.pop()):
            line = scope.definitions.get(factor.name) if isinstance(factor, Name) else None
            if line is None or line.indexes or line.is_implied:
                factors.append(factor)
            elif line.name not in seen:
                seen.add(line.name)
                pending.extend(line.nodes())
    return factors
