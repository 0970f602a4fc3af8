"""Notices about what is allowed, but worth a second look."""

import re
from collections import Counter
from collections.abc import Iterator

from genstory.binder.lint.habits import argument_orders, touching_letters
from genstory.binder.lint.lookalikes import subscripted
from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.binder.shapes.effects import effect_notices
from genstory.binder.shapes.ranks import Ranks
from genstory.binder.shapes.unification import Shapes
from genstory.errors import Notice, listed
from genstory.library.families.continuous import GAMMA
from genstory.library.families.multivariate import WISHART
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Unary

_VAGUE_PRECISION = 0.001  # how BUGS writes a wide prior


def story_notices(shapes: Shapes) -> Iterator[Notice]:
    scope, ranks = shapes.scope, shapes.ranks
    yield from scope.script.notices
    yield from _counted_from_zero(shapes)
    yield from _matched_in_order(shapes)
    yield from _dots_of_numbers(ranks)
    yield from dict.fromkeys(_factors_drawn_once(ranks))
    yield from _without_effect(scope)
    for name in scope.variables:
        yield from _ambiguous_spread(scope, name, ranks.distributions[name])
    yield from _not_columns(ranks)
    yield from effect_notices(shapes)
    yield from argument_orders(scope)
    yield from touching_letters(scope)
    for name, column in subscripted(scope):
        indexed = f"{name.partition('_')[0]}[{column}]"
        message = f"{name} does not depend on {column}. For one for each {column} write {indexed}."
        yield Notice("subscript", message, (name,))


def _without_effect(scope: Scope) -> Iterator[Notice]:
    used = set(scope.unknowns_in(*(node for line in scope.lines for node in line.nodes())))
    for name, line in scope.variables.items():
        if scope.is_observed(name) and not scope.unknowns_in(*line.nodes()):
            yield Notice(
                "no_unknown",
                f"{name} is observed, and its line has no unknown. If that line is a prior, "
                "add once to it, and the column is ignored.",
                (name,),
            )
        elif name in scope.places and name not in used:
            message = f"Nothing depends on {name}, so the data say nothing about it."
            yield Notice("unused", message, (name,))
    mentioned = {name.name for name in tree.names_in(*scope.script.statements, *scope.extras)}
    for name, value in scope.script.constants.items():
        if name not in mentioned and not isinstance(value, str):
            yield Notice("unused", f"The story does not use the constant {name}.", (name,))


def _not_columns(ranks: Ranks) -> Iterator[Notice]:
    """An x, or the age in `a + b*age`, that the data have under another name."""
    scope = ranks.scope
    unused, uses = scope.unused_headers(), Counter(tree.names_in(*scope.roots))
    sums = (n for n in tree.walk(*scope.roots) if isinstance(n, Binary) and n.operator in "+-")
    predictors = set[str]()
    for term in (*scope.roots, *(term for total in sums for term in tree.children(total))):
        match term:
            case Binary("*" | "·", Name(slope), Name(name)) if slope in scope.places:
                if uses[Name(name)] == 1 and not (ranks.of[slope] or scope.is_class(slope)):
                    predictors.add(name)
    for name in scope.unknowns:
        likely = name in predictors or re.fullmatch(r"[xX]_?[0-9]*", name)
        if unused and likely and name not in scope.variables:
            message = f"{name} is not a column, so it is fitted. Unused columns: {listed(unused)}."
            yield Notice("not_a_column", message, (name,))


def _matched_in_order(shapes: Shapes) -> Iterator[Notice]:
    for dimension, labels in shapes.matched_in_order():
        pairs = zip(dimension.texts or (), labels, strict=False)
        shown = listed(f"{text} with {label!r}" for text, label in pairs)
        yield Notice("matched_in_order", f"Matched in the labels' order: {shown}.")


def _counted_from_zero(shapes: Shapes) -> Iterator[Notice]:
    picked: dict[str, set[float]] = {}
    for node in tree.walk(*shapes.scope.roots):
        match node:
            case tree.Index(Name(name), (Number(place),)) if shapes.ranks.of.get(name):
                picked.setdefault(name, set()).add(place)
    for name, places in picked.items():
        axis = shapes.axes_of(name)[0]
        labels = shapes.labels[axis.name]
        if min(places) == 1 and labels == tuple(range(axis.size)) and not shapes.is_grouped(name):
            message = f"{name} is numbered from 0, so {name}[1] is its second element."
            yield Notice("numbered_from_zero", message, (name,))


def _ambiguous_spread(scope: Scope, name: str, distribution: DistributionCall) -> Iterator[Notice]:
    if not distribution.family.is_gaussian or distribution.isotropic or distribution.call.keywords:
        return
    spread = distribution.call.arguments[1]
    text, word = to_text(spread), canonical(base_name(spread)) if is_reference(spread) else ""
    if "cov" in distribution.given:
        if word and scope.family_of(base_name(spread)) is WISHART:
            message = (
                f"{text} is read as a covariance. If it is a precision, write precision={text}."
            )
            yield Notice("spread", message, tuple(scope.unknowns_in(spread)))
    elif "var" in distribution.given:
        if word in ("sigma", "sd"):
            called = distribution.call.name
            message = f"In {called}(…), {text} is read as a variance. Otherwise write sd={text}."
            yield Notice("spread", message, tuple(scope.unknowns_in(spread)))
    elif advice := _other_spread(scope, name, spread):
        message = f"{text} is read as a standard deviation. If it is {advice}."
        yield Notice("spread", message, tuple(scope.unknowns_in(spread)))


def _other_spread(scope: Scope, drawn: str, spread: Node) -> str | None:
    """The habits of textbooks and of BUGS."""
    match spread:
        case Name(name) if re.fullmatch(r"(sigma|tau|s)_?2", canonical(name)):
            first = name[:-1] + "1"
            if first not in scope.places and not scope.has_meaning(first):
                return f"a variance, write var={name}"
        case Name(name) if canonical(name).startswith("tau") and scope.family_of(name) is GAMMA:
            return f"a precision, write precision={name}"
        case Binary("/", Number(1), Name(name)) | Binary("^", Name(name), Unary("-", Number(1))):
            if name in scope.places:
                return f"a variance, write precision={name}"
        case Number(value) if 0 < value <= _VAGUE_PRECISION and drawn in scope.places:
            return f"a precision, write precision={to_text(spread)}"
    return None


def _dots_of_numbers(ranks: Ranks) -> Iterator[Notice]:
    """Factors of a matrix and hidden layers, for which nothing gives a length."""
    for node in tree.walk(*ranks.scope.roots):
        if not (isinstance(node, Binary) and node.operator == "·"):
            continue
        sides = (node.left, node.right)
        layered = isinstance(node.right, Call) and any(
            isinstance(inner, Binary) and inner.operator == "·" and ranks.rank(inner.right)
            for inner in tree.walk(node.right)
        )
        transposed = isinstance(node.left, Unary) and node.left.operator == "ᵀ"
        indexed = all(isinstance(side, Index) for side in sides)
        unknown = all(ranks.scope.unknowns_in(side) for side in sides)
        if (layered or transposed or indexed) and unknown and not any(map(ranks.rank, sides)):
            message = (
                f"{to_text(node)} is a product of two single numbers. For vectors, give one a "
                "length, as in v[k] ~ Normal(0, 1) for k in 1..3."
            )
            yield Notice("single_numbers", message, tuple(ranks.scope.unknowns_in(node)))


def _factors_drawn_once(ranks: Ranks) -> Iterator[Notice]:
    """A factor analysis or an item-response story whose hidden cause lacks its [i]."""
    scope = ranks.scope
    observed = [line for line in scope.variables.values() if scope.is_observed(line.name)]
    for line in observed:
        if not scope.sources_in(*line.nodes()).isdisjoint(scope.columns):
            continue
        for product in tree.walk(*line.nodes()):
            if name := _shared_factor(ranks, product):
                message = f"{name} is drawn once, for all rows. For one a row write {name}[i]."
                yield Notice("drawn_once", message, (name,))


def _shared_factor(ranks: Ranks, product: Node) -> str | None:
    """The z in W·z, if its line is a fixed Normal and W has more axes."""
    if not (isinstance(product, Binary) and product.operator in ("*", "·")):
        return None
    scope = ranks.scope
    for loading, factor in ((product.left, product.right), (product.right, product.left)):
        widest = max((ranks.of[name] for name in scope.unknowns_in(loading)), default=0)
        for name in scope.unknowns_in(factor):
            line, family = scope.variables.get(name), scope.family_of(name)
            if line is None or family is None or not family.is_gaussian:
                continue
            fixed = not (line.modifiers or scope.unknowns_in(*line.nodes()))
            by_row = len(scope.target_indexes(line)) < len(line.indexes)
            if fixed and not by_row and ranks.of[name] < widest:
                return name
    return None
