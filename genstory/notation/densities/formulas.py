"""`p(x | θ) = θ x^(θ-1), 0 < x < 1` is a draw from a known family, or from one made on the spot."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf, isfinite, log

import numpy as np

from genstory.errors import StoryError
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import REAL, Family
from genstory.library.functions import find_function
from genstory.names import canonical
from genstory.notation.densities.curves import density_from, known_from_hazard, log_survival_from
from genstory.notation.densities.density import Density
from genstory.notation.densities.kernels import known_family
from genstory.notation.densities.logs import Terms, X, log_of, log_terms, varies
from genstory.notation.densities.masses import Bounds, domains_of
from genstory.notation.densities.quadrature import to_line
from genstory.notation.densities.supports import NO_LOWER, Support, stated_support
from genstory.notation.densities.unstated import (
    is_a_spread,
    is_in_doubt,
    of_counts,
    unstated_support,
)
from genstory.notation.draft import Draft, constraint
from genstory.notation.laws.probabilities import CURVES, DENSITY, KERNEL
from genstory.notation.symbols.signs import with_pi
from genstory.notation.terms import (
    INFINITY,
    ONE,
    TWO,
    ZERO,
    call,
    factors_of,
    from_the_top,
    looks_back,
    names,
    number,
    over,
    plus,
    product,
    references,
    stem_of,
    substituted,
    times,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Cases, Name, Node, Sentence

MAXIMUM_FORMULAS = 50


def _formula(sentence: Sentence) -> Call | None:
    law = sentence.right[0] if sentence.right else None
    return law if isinstance(law, Call) and law.name in (DENSITY, KERNEL) else None


def _in_a_case(sentence: Sentence) -> tree.Branch | None:
    """`p(x | y = 1) = …`."""
    match sentence.right:
        case (Cases((tree.Branch(Call(name)) as branch,)),) if name in (DENSITY, KERNEL):
            return branch
    return None


def with_families(draft: Draft) -> Draft:
    families: list[Family] = []
    sentences: list[Sentence] = []
    formulas = [
        node
        for node in tree.walk(*draft.sentences)
        if isinstance(node, Call) and node.name in (DENSITY, KERNEL)
    ]
    if len(formulas) > MAXIMUM_FORMULAS:
        message = f"the story has more than {MAXIMUM_FORMULAS} densities written as formulas."
        raise StoryError(message, formulas[-1].span, fix="Use families by name.")
    for sentence in draft.sentences:
        if law := _formula(sentence):
            for part, is_joint in _marginals(sentence, law):
                sentences += _on_some_support(draft, part, is_joint, families)
        elif case := _in_a_case(sentence):
            first, *rest = _drawn(draft, replace(sentence, right=(case.value,)), False, families)
            cases = Cases((replace(case, value=first.right[0]),), span=case.span)
            sentences += [replace(first, right=(cases,)), *rest]
        else:
            sentences.append(sentence)
    return replace(draft, sentences=tuple(sentences), families=tuple(families))


def _on_some_support(
    draft: Draft, sentence: Sentence, is_joint: bool, families: list[Family]
) -> list[Sentence]:
    """A formula with no stated support that is no density on the whole line may be one above 0."""
    try:
        return _drawn(draft, sentence, is_joint, families)
    except StoryError as error:
        law, target = _formula(sentence), sentence.left[0]
        if not law or law.name != DENSITY or names(*sentence.clauses) & names(target):
            raise
        above = replace(sentence, clauses=(*sentence.clauses, Binary(">", target, ZERO)))
        with suppress(StoryError):
            return _drawn(draft, above, is_joint, families)
        raise error from None


def _marginals(sentence: Sentence, law: Call) -> Iterator[tuple[Sentence, bool]]:
    """`p(μ, σ²) ∝ 1/σ²` is a line for each name. A factor goes with the last name that it has."""
    if len(sentence.left) == 1:
        yield sentence, False
        return
    if law.name == DENSITY:
        fix = "Write ∝ for a joint prior, or give each name a line."
        raise StoryError("the mass of a joint density cannot be checked.", law.span, fix=fix)
    factors = factors_of(law.arguments[0])
    for place, target in enumerate(sentence.left):
        later = names(*sentence.left[place + 1 :])
        mine = [f for f in factors if names(f) & names(target) and not names(f) & later]
        is_joint = bool(names(*mine) & names(*sentence.left[:place]))
        clauses = tuple(
            c for c in sentence.clauses if names(c) & names(target) and not names(c) & later
        )
        yield (
            replace(
                sentence,
                left=(target,),
                right=(replace(law, arguments=(product(mine),)),),
                clauses=clauses,
            ),
            is_joint,
        )


def _in_terms_of_x(root: Node, target: Node) -> Node:
    """For a density of σ², σ is the root of the variable."""
    base = (
        target.left
        if isinstance(target, Binary) and (target.operator, target.right) == ("^", TWO)
        else None
    )

    def rule(node: Node) -> Node | None:
        if node == target or (
            stem_of(target) and stem_of(node) == stem_of(target) and not looks_back(node)
        ):
            return replace(X, span=node.span)
        return call("sqrt", X) if base is not None and node == base else None

    return from_the_top(root, rule)


def _with_numbers(draft: Draft, root: Node) -> Node:
    """A name that is fixed to a number is that number; an index on a vector's elements stays."""
    fixed = {
        n: number(size)
        for n in references(root)
        if isinstance(n, Name)
        and (line := draft.line_of(n.name, "="))
        and (size := value_of(line.right[0])) is not None
    }
    return substituted(root, fixed)


def _drawn(
    draft: Draft, sentence: Sentence, is_joint: bool, families: list[Family]
) -> list[Sentence]:
    target, law = sentence.left[0], sentence.right[0]
    assert isinstance(law, Call)
    name = next(filter(None, map(stem_of, references(target))), "")
    is_observed = draft.is_data(name)
    formula = _in_terms_of_x(law.arguments[0], target)
    conditions = [_in_terms_of_x(clause, target) for clause in sentence.clauses]
    if isinstance(formula, Cases) and [b.value for b in formula.branches[1:]] in ([], [ZERO]):
        conditions.append(formula.branches[0].condition or ONE)
        formula = formula.branches[0].value
    cuts = [
        f
        for f in factors_of(formula)
        if isinstance(f, Binary) and f.operator in (*tree.COMPARISONS, "and")
    ]
    formula = product(f for f in factors_of(formula) if f not in cuts) if cuts else formula
    support, others = stated_support(_with_numbers(draft, c) for c in (*conditions, *cuts))
    alone = (_in_terms_of_x(s.left[0], target) for s in draft.sentences if not s.relation)
    support = support if support.is_stated else stated_support(alone)[0]
    is_share = any(Binary("-", ONE, Name(pi)) in tree.walk(formula) for pi in ("π", "pi"))
    is_pi_free = (
        not is_share
        and not any(
            n in ("π", "pi")
            for n in names(*(s.left[0] for s in draft.sentences if not s.relation), *others)
        )
        and any(
            (isinstance(n, Binary) and n.operator == "*" and n.left == TWO)
            or (isinstance(n, Call) and n.name == "sqrt")
            or (isinstance(n, Binary) and n.operator == "/")
            for n in tree.walk(formula)
        )
    )
    formula = _with_numbers(draft, with_pi(formula, draft) if is_pi_free else formula)
    kind = next((k for k in CURVES.values() if Call(f"{{{k}}}") in sentence.modifiers), "")
    if kind == "hazard" and (named := known_from_hazard(formula)):
        line = replace(sentence, right=(replace(named, span=law.span),), clauses=(), modifiers=())
        signs = (
            Binary(">", f, ZERO)
            for f in factors_of(formula)
            if isinstance(f, Name) and not draft.has_meaning(f.name) and f != X
        )
        return [line, *(constraint(condition, law) for condition in (*others, *signs))]
    beyond = log_survival_from(kind, formula) if kind else None
    if kind:
        formula = density_from(kind, formula)
        support = support if support.is_stated or kind == "cdf" else Support(ZERO, is_stated=True)
    if pair := _two_values(draft, target, others, support):
        return [_either(draft, sentence, tree.rewrite(formula, _variable_outside), pair, name)]
    terms = log_terms(formula)
    support = of_counts(draft, name, terms, support, [*conditions, *cuts])
    if not support.is_stated:
        support = unstated_support(draft, target, terms, Call("{counts}") in sentence.modifiers)
        if law.name == KERNEL and is_observed and is_in_doubt(draft, name, terms, support):
            fix = "State them after the formula, as in x > 0 or x = 0, 1, …, n."
            raise StoryError(f"∝ needs the values that {name} can take.", law.span, fix=fix)
    density, given = _density(draft, terms, support, name, beyond)
    plain = known_family(terms, support) if not is_joint else None
    back = {X: target}
    rest = [constraint(substituted(c, back), c) for c in others]
    line = replace(sentence, clauses=(), modifiers=())
    is_free = not is_observed and law.name == KERNEL
    if is_free and set(terms) <= {ONE} and not plain:
        support = replace(support, lower=ZERO) if is_a_spread(draft, target, support) else support
        ends = [(support.lower, target)] * (support.lower != NO_LOWER) + [
            (target, support.upper)
        ] * (support.upper != INFINITY)
        return [
            replace(line, right=(Call("Flat", span=law.span),)),
            *rest,
            *(constraint(Binary("<", *pair), law) for pair in ends if stem_of(target)),
        ]
    if plain and law.name == KERNEL:
        return [replace(line, right=(replace(plain, span=law.span),)), *rest]
    bounds = {key: _stated_bounds(draft, node, others) for key, node in given.items()}
    log_mass: float | None = 0.0
    proper = not is_joint and not (is_free and not given and not isfinite(density.mass({})))
    whole = {key for key in given if support.is_discrete and key in names(density.support.upper)}
    domains = dict.fromkeys(given, REAL)
    if proper:
        domains = domains_of(density, bounds, whole, law.name == DENSITY, law.span)
        log_mass = 0.0 if law.name == DENSITY else None if given else log(density.mass({}))
    if plain:
        rest += [
            c
            for key, node in given.items()
            for c in _range_of(draft, node, domains[key].lower, domains[key].upper, plain, law)
        ]
        return [replace(line, right=(replace(plain, span=law.span),)), *rest]
    title = "density_of_" + re.sub(r"\W+", "_", canonical(to_text(target))).strip("_")
    title += str(len(families)) * any(family.name == title for family in families)
    families.append(density.family(title, domains, log_mass, proper))
    return [replace(line, right=(Call(title, tuple(given.values()), span=law.span),)), *rest]


def _variable_outside(node: Node) -> Node:
    """`(y*w)·x` is `y*(w·x)`."""
    match node:
        case Binary("·", Binary("*", factor, left), right) if varies(factor) and not varies(left):
            return Binary("*", factor, Binary("·", left, right, span=left.span), span=node.span)
        case Binary("·", left, right) if varies(left) and not isinstance(left, tree.Unary):
            return Binary("*", left, right, span=node.span)
    return node


def _two_values(
    draft: Draft, target: Node, conditions: list[Node], support: Support
) -> tuple[float, float] | None:
    """-1 and 1, where the story or the data allow no others."""
    alone = (_in_terms_of_x(s.left[0], target) for s in draft.sentences if not s.relation)
    for condition in (*conditions, *alone):
        match condition:
            case Binary(tree.MEMBER, subject, tree.Set((first, second))) if subject == X:
                low, high = value_of(first), value_of(second)
                if low is not None and high is not None and abs(high - low) > 1:
                    return min(low, high), max(low, high)
    column = draft.column(stem_of(target))
    is_signs = column and column.is_numeric and set(np.unique(column.values)) == {-1, 1}
    return (-1, 1) if is_signs and not support.is_stated else None


def _either(
    draft: Draft, sentence: Sentence, formula: Node, pair: tuple[float, float], name: str
) -> Sentence:
    law = sentence.right[0]
    low, high = (substituted(formula, {X: number(value)}) for value in pair)
    if isinstance(law, Call) and law.name == DENSITY:
        coded = substituted(
            formula, {X: plus(number(pair[0]), times(number(pair[1] - pair[0]), X))}
        )
        density = _density(draft, {call("log", coded): ONE}, Support(ZERO, ONE, True), name)[0]
        domains_of(density, {}, set(), True, law.span)
    else:
        high = over(high, plus(low, high))
    return replace(
        sentence, right=(replace(call("Bernoulli", high), span=law.span),), clauses=(), modifiers=()
    )


def _range_of(
    draft: Draft, node: Node, lower: object, upper: object, plain: Call, like: Node
) -> Iterator[Sentence]:
    """A parameter that the family sees only through arithmetic keeps the formula's range."""
    if (
        isinstance(node, Name)
        and not draft.has_meaning(node.name)
        and node not in plain.arguments
        and not draft.facts.presumed
        and plain.name != NORMAL.name
    ):
        if isinstance(lower, float) and lower > -inf:
            yield constraint(Binary(">", node, number(lower)), like)
        if isinstance(upper, float) and upper < inf:
            yield constraint(Binary("<", node, number(upper)), like)


def _density(
    draft: Draft, terms: Terms, support: Support, name: str, log_survival: Node | None = None
) -> tuple[Density, dict[str, Node]]:
    """The density, with an argument for each name in it, and what the story passes for each."""
    given: dict[str, Node] = {}
    formula = log_of(terms)

    def normalises(node: Call) -> bool:
        """Φ((c - μ)/σ) is tied to the rest of the formula, so it is no argument of its own."""
        is_tied = names(node) & names(substituted(formula, {node: ONE}))
        return bool(is_tied and find_function(node.name))

    def rule(node: Node) -> Node | None:
        is_whole = (
            stem_of(node) is not None
            or (isinstance(node, Binary) and node.operator == "·")
            or (isinstance(node, Call) and node.name in ("sum", "mean", "sd"))
            or (
                isinstance(node, Call)
                and draft.facts.is_function(node.name)
                and not varies(node)
                and names(node)
                and node.name not in ("log", "ln", "exp", "sqrt", "lgamma", "abs")
                and not normalises(node)
            )
        )
        if node in (X, INFINITY) or varies(node) or not is_whole:
            return node if node in (X, INFINITY) else None
        key = next((k for k, other in given.items() if other == node), None)
        key = key or (node.name if isinstance(node, Name) else f"a{len(given) + 1}")
        given[key] = node
        return Name(key, span=node.span)

    log_density = from_the_top(formula, rule)
    support = replace(
        support, lower=from_the_top(support.lower, rule), upper=from_the_top(support.upper, rule)
    )
    tail = log_survival and from_the_top(log_survival, rule)
    density = Density(log_density, support, tuple(given), log_survival=tail)
    column = draft.column(name)
    ends = value_of(support.lower), value_of(support.upper)
    if column is None or not column.is_numeric or ends[0] is None or ends[1] is None:
        return density, given
    values = column.values[~column.missing]
    on_line = to_line(values, ends[0], ends[1])
    on_line = on_line[np.isfinite(on_line)]
    if support.is_discrete and values.size:
        return replace(density, most=int(min(max(density.most, 20 * values.max()), 1e6))), given
    if on_line.size > 1 and on_line.std() > 0:
        return replace(
            density, centre=float(np.median(on_line)), spread=float(on_line.std())
        ), given
    return density, given


def _stated_bounds(draft: Draft, node: Node, clauses: list[Node]) -> Bounds:
    """What the story's constraints, the name's prior or its column say of an argument."""
    alone = (s.left[0] for s in draft.sentences if not s.relation)
    support = stated_support(
        substituted(c, {node: X}) for c in (*alone, *clauses) if not varies(c)
    )[0]
    lower, upper = value_of(support.lower), value_of(support.upper)
    return -inf if lower is None else lower, inf if upper is None else upper
