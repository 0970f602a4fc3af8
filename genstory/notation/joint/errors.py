"""Equations whose errors are drawn together, `(u, v) ~ N(0, Σ)`, are one law for their outcomes."""

from dataclasses import dataclass, replace

from genstory.errors import StoryError
from genstory.notation.draft import Draft, constraint
from genstory.notation.identities import are_equal
from genstory.notation.laws.families import arguments_of, root_of
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    linear_parts,
    looks_back,
    minus,
    names,
    over,
    plus,
    references,
    stem_of,
    substituted,
    times,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Sentence, Vector
from genstory.syntax.words.prose import OBSERVED


@dataclass(frozen=True)
class _Equation:
    """outcome = mean + error, or outcome = 1[mean + error > 0]."""

    outcome: Node
    mean: Node
    error: str
    is_binary: bool
    lines: tuple[Sentence, ...]


def with_joint_errors(draft: Draft) -> Draft:
    for source in draft.sentences:
        match source:
            case Sentence((Vector(errors),), "~", (law,)) if _is_centred(law):
                found = [_equation(draft, stem_of(error) or "") for error in errors]
                if all(found):
                    draft = _solved(draft, source, [x for x in found if x])
    return draft


def _is_centred(law: Node) -> bool:
    read = arguments_of(law)
    mean = read[1].get("mu") if read and read[0].is_gaussian else None
    return mean == ZERO or (isinstance(mean, Vector) and set(mean.elements) == {ZERO})


def _equation(draft: Draft, error: str) -> _Equation | None:
    users = [s for s in draft.sentences if error in names(*s.right)]
    if len(users) != 1 or users[0].relation != "=" or draft.is_data(error):
        return None
    line, lines = users[0], users
    value, hidden = line.right[0], stem_of(line.left[0])
    if hidden and not draft.is_data(hidden):  # y* = …, and y from y*
        seen = [
            s
            for s in draft.sentences
            if s.relation == "=" and s.right and hidden in names(_value(s))
        ]
        if len(seen) != 1:
            return None
        uses = (x for x in references(*seen[0].right) if stem_of(x) == hidden)
        line, lines = seen[0], [*users, *seen]
        value = substituted(_value(line), dict.fromkeys(uses, value))
    is_binary = isinstance(value, Binary) and value.operator in (">", ">=")
    value = minus(value.left, value.right) if isinstance(value, Binary) and is_binary else value
    noise = next(x for x in references(value) if stem_of(x) == error)
    parts = linear_parts(value, noise)
    if not parts or parts[1] != ONE or not any(map(draft.is_data, names(line.left[0]))):
        return None
    return _Equation(line.left[0], parts[0], error, is_binary, tuple(lines))


def _value(line: Sentence) -> Node:
    """In `y = y* if s* > 0`, the condition says only where y is seen."""
    match line.right[0]:
        case tree.Cases((tree.Branch(value),)):
            return value
        case tree.Cases((tree.Branch(Number(1), test), tree.Branch(Number(0)))) if test:
            return test
    return line.right[0]


def _solved(draft: Draft, source: Sentence, equations: list[_Equation]) -> Draft:
    law = source.right[0]
    assert isinstance(law, Call)
    spreads = [*law.arguments[1:], *(k.value for k in law.keywords if k.name == "cov")]
    if not spreads:
        raise _refusal(law)
    law = replace(law, arguments=(ZERO, spreads[0]), keywords=())
    causes = [[_is_caused(one, other) for other in equations] for one in equations]
    if not any(x.is_binary for x in equations) and not any(map(any, causes)):
        new = _together(draft, equations, law)
    elif len(equations) == 2:
        new = _in_turn(draft, equations, law, causes)
    else:
        raise _refusal(law)
    spent = [source, *(line for equation in equations for line in equation.lines)]
    spent += [s for s in draft.sentences if getattr(s.left[0], "name", "") == OBSERVED]
    matrix = draft.line_of(stem_of(law.arguments[-1]), "=")
    spent += [matrix] if matrix and not names(*new) & names(*matrix.left) else []
    return draft.with_sentences((*new, *(s for s in draft.sentences if s not in spent)))


def _is_caused(effect: _Equation, cause: _Equation) -> bool:
    now = (x for x in references(effect.mean) if not looks_back(x))
    return any(stem_of(x) in names(cause.outcome) - {"t", "i"} for x in now)


def _together(draft: Draft, equations: list[_Equation], law: Call) -> list[Sentence]:
    """The means get names, by which the covariance's elements are labelled."""
    means = [
        Name(draft.new_name(f"mean_{stem_of(next(references(x.outcome)))}"), span=x.mean.span)
        for x in equations
    ]
    left = Vector(tuple(x.outcome for x in equations), span=equations[0].outcome.span)
    drawn = replace(call("MvNormal", Vector(tuple(means)), law.arguments[-1]), span=law.span)
    pairs = zip(means, equations, strict=True)
    defined = (Sentence((mean,), "=", (x.mean,), span=x.lines[0].span) for mean, x in pairs)
    return [Sentence((left,), "~", (drawn,), span=equations[0].lines[0].span), *defined]


def _in_turn(
    draft: Draft, equations: list[_Equation], law: Call, causes: list[list[bool]]
) -> list[Sentence]:
    """One outcome, and then the other given the first one's error."""
    first = int(equations[0].is_binary or causes[0][1])
    one, two = equations[first], equations[1 - first]
    if one.is_binary or causes[first][1 - first] or causes[0][0] or causes[1][1]:
        raise _refusal(law)
    variances, between = _elements(draft, law, equations)
    variance, other = variances[first], variances[1 - first]
    if two.is_binary and other != ONE:
        fix = "Fix its variance at 1, as in N(0, [[σ², ρσ], [ρσ, 1]])."
        raise StoryError(
            f"the scale of {two.error} cannot be known from its sign.", law.span, fix=fix
        )
    sds = [x if x == ONE else root_of(x) for x in (variance, other)]
    rho = next(
        (x for x in tree.names_in(between) if are_equal(between, times(x, times(*sds)))), None
    )
    slope = over(times(rho, sds[1]), sds[0]) if rho else over(between, variance)
    rest = (
        times(other, minus(ONE, Binary("^", rho, TWO)))
        if rho
        else minus(other, times(slope, between))
    )
    mean = plus(two.mean, times(slope, minus(one.outcome, one.mean)))
    chance = call("Phi", over(mean, call("sqrt", rest)))
    second = call("Bernoulli", chance) if two.is_binary else call("Normal", mean, var=rest)
    laws = ((one, call("Normal", one.mean, var=variance)), (two, second))
    lines = [Sentence((x.outcome,), "~", (plain,), span=x.lines[0].span) for x, plain in laws]
    bounds = {x: Binary(">", x, ZERO) for x in sds} | (
        {rho: Binary("<", call("abs", rho), ONE)} if rho else {}
    )
    free = (x for x in bounds if isinstance(x, Name) and not draft.has_meaning(x.name))
    return [*lines, *(constraint(bounds[x], law) for x in free)]


def _elements(draft: Draft, law: Call, equations: list[_Equation]) -> tuple[list[Node], Node]:
    """The two variances, and the covariance."""
    matrix = law.arguments[-1]
    line = draft.line_of(stem_of(matrix), "=")
    match line.right[0] if line else matrix:
        case Vector((Vector((first, between)), Vector((_, second)))):
            return [first, second], between
        case Name(name) if draft.has_meaning(name):
            at = {(j, k): Index(matrix, (Number(j), Number(k))) for j in (0, 1) for k in (0, 1)}
            return [at[0, 0], at[1, 1]], at[0, 1]
        case Name():
            sds = [ONE if x.is_binary else Name(draft.new_name(f"σ_{x.error}")) for x in equations]
            squares = [sd if sd == ONE else Binary("^", sd, TWO) for sd in sds]
            return squares, times(Name(draft.new_name("ρ")), times(*sds))
    raise _refusal(law)


def _refusal(law: Node) -> StoryError:
    fix = "Write each outcome in terms of the inputs alone, or make one of two depend on the other."
    return StoryError("the joint law of these outcomes is not known here.", law.span, fix=fix)
