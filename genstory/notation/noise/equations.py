"""`y = a + b x + ε`, with a law for ε, is a law for y."""

from collections import Counter
from dataclasses import replace

from genstory.errors import StoryError
from genstory.library.functions import find_function, inverse_of
from genstory.names import canonical
from genstory.notation.draft import Draft, subjects_of, without_target
from genstory.notation.noise.shifts import log_of_factor, moved
from genstory.notation.terms import (
    ONE,
    ZERO,
    factors_of,
    indexed,
    indexes_of,
    linear_parts,
    looks_back,
    minus,
    names,
    over,
    plus,
    references,
    stem_of,
    substituted,
    terms_of,
    total,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Sentence

# By habit, an earlier name is likelier to be the noise than a later.
_USUAL_NAMES = (
    "epsilon",
    "eps",
    "e",
    "error",
    "err",
    "noise",
    "v",
    "u",
    "eta",
    "w",
    "xi",
    "nu",
    "z",
    "Z",
    "W",
    "U",
)
_MOST_STEPS = 8  # definitions between an outcome and its noise


def without_noise(draft: Draft) -> Draft:
    draft = draft.with_sentences(_without_residual(draft, s) for s in draft.sentences)
    for name in [n for s in draft.sentences if s.relation == "=" for n in subjects_of(s)]:
        line = _general_line(draft, name)
        if line and line.relation == "=" and (draft.is_data(name) or _is_recursive(line, name)):
            draft = (
                as_drawn(draft, line) or _with_past_noise(_errors_drawn(draft, line), line) or draft
            )
    return draft


def has_noisy_recursion(draft: Draft) -> bool:
    """Whether a recursion of shocks can be a series that is drawn, whose cost is then linear."""
    lines = ((name, _general_line(draft, name)) for name in draft.lines)
    try:
        return any(
            line and line.relation == "=" and _is_recursive(line, name) and as_drawn(draft, line)
            for name, line in lines
        )
    except StoryError:
        return False


def _general_line(draft: Draft, name: str) -> Sentence | None:
    """The name's one line, apart from such starts as a series that is drawn can have."""

    def is_a_start(line: Sentence) -> bool:
        targets = (target for target in references(*line.left) if stem_of(target) == name)
        rows = [row for x in targets for i in indexes_of(x) if (row := value_of(i)) is not None]
        is_fixed = not draft.is_data(name) and line.right and not references(*line.right)
        return bool(rows and (rows[0] < 1 or line.relation == "~" or is_fixed))

    lines = draft.lines.get(name, [])
    general = [line for line in lines if not is_a_start(line)] if lines[1:] else lines
    return general[0] if len(general) == 1 else None


def _errors_drawn(draft: Draft, line: Sentence) -> Draft:
    """Beside `y_t = … + u_t`, `u_t = σ_t z_t` is the law of u."""
    for term in terms_of(line.right[0]):
        own = None if draft.is_data(stem_of(term)) else _general_line(draft, stem_of(term) or "")
        if own and own.relation == "=" and _leads_to_noise(draft, own):
            draft = as_drawn(draft, own) or draft
    return draft


def _with_past_noise(draft: Draft, line: Sentence) -> Draft | None:
    """In `y_t = ε_t + θ ε_{t-1}`, the earlier noise is the earlier residual."""
    outcome, value = line.left[0], line.right[0]
    if line.left[1:] or not draft.is_data(stem_of(outcome)):
        return None
    used = list(references(*(node for sentence in draft.sentences for node in sentence.right)))
    for noise in references(value):
        name = stem_of(noise) or ""
        source, parts = _general_line(draft, name), linear_parts(value, noise)
        own = [node for node in used if stem_of(node) == name]
        now = [node for node in own if not looks_back(node)]
        is_noise = source and source.relation == "~" and not draft.is_data(name)
        if (
            source
            and is_noise
            and parts
            and _is_shared(draft, line, noise, now, own)
            and is_per_row(draft, name)
        ):
            drawn = _solved(draft, line, value, noise, source)
            residual = over(minus(outcome, parts[0]), parts[1])
            defined = Sentence((noise,), "=", (residual,), span=source.span)
            kept = (
                [*without_target(s, name), defined] if s is source else [drawn if s is line else s]
                for s in draft.sentences
            )
            return draft.with_sentences(sentence for group in kept for sentence in group)
    return None


def _is_shared(draft: Draft, line: Sentence, noise: Node, now: list[Node], own: list[Node]) -> bool:
    """Whether the noise's other uses are lags, or are in the recursions of states."""
    users = (s for s in draft.sentences if s is not line and noise in references(*s.right))
    moves_states = all(
        s.relation == "=" and _is_recursive(s, stem_of(s.left[0]) or "") for s in users
    )
    return own != [noise] and set(now) == {noise} and moves_states


def _without_residual(draft: Draft, sentence: Sentence) -> Sentence:
    """`y - ŷ ~ N(0, σ²)` is `y ~ N(ŷ, σ²)`."""
    match sentence:
        case Sentence((Binary("-", outcome, mean),), "~", (law,), modifiers=()):
            is_fitted = any(not draft.is_data(stem_of(node)) for node in references(mean))
            if (
                is_fitted
                and _is_outcome(draft, outcome)
                and (shifted := moved(law, _unrowed(mean), ONE))
            ):
                return replace(sentence, left=(outcome,), right=(replace(shifted, span=law.span),))
    return sentence


def _unrowed(node: Node) -> Node:
    return node.base if isinstance(node, Index) and node.indexes == (Name("i"),) else node


def _is_recursive(line: Sentence, name: str) -> bool:
    return any(stem_of(node) == name and indexes_of(node) for node in references(*line.right))


def is_per_row(draft: Draft, name: str) -> bool:
    rows = (Name("i"), Name("t"), Name("n"), Name("r"))
    targets = (t for line in draft.lines.get(name, []) for t in line.left if stem_of(t) == name)
    return any(
        index in rows and (index == Name("t") or not draft.column(index.name))
        for t in targets
        for index in indexes_of(t)
        if isinstance(index, Name)
    )


def as_drawn(draft: Draft, line: Sentence) -> Draft | None:
    """The story with that definition as a `~` line, if one draw is its noise."""
    value, spent = line.right[0], list[Sentence]()
    for _ in range(_MOST_STEPS):
        if noise := _noise_in(draft, value):
            break
        inner = [
            (n, d)
            for n in references(value)
            if (d := draft.line_of(stem_of(n), "="))
            and draft.uses[stem_of(n) or ""] == 1
            and _leads_to_noise(draft, d)
        ]
        if not inner:
            return _with_lagged_error(draft, line)
        value, spent = (
            substituted(value, {inner[0][0]: inner[0][1].right[0]}),
            [*spent, inner[0][1]],
        )
    else:
        return None
    name = stem_of(noise) or ""
    source = draft.lines[name][0]
    drawn = _solved(draft, line, value, noise, source)
    kept = (
        without_target(s, name) if s is source else [drawn] if s is line else [s]
        for s in draft.sentences
        if not any(s is x for x in spent)
    )
    return draft.with_sentences(sentence for group in kept for sentence in group)


def _leads_to_noise(draft: Draft, line: Sentence) -> bool:
    found = _noise_in(draft, line.right[0])
    return found is not None and (
        is_per_row(draft, stem_of(found) or "") or _habit(found) < len(_USUAL_NAMES)
    )


def _habit(node: Node) -> int:
    stem = canonical(stem_of(node) or "").partition("_")[0].rstrip("0123456789")
    return _USUAL_NAMES.index(stem) if stem in _USUAL_NAMES else len(_USUAL_NAMES)


def _noise_in(draft: Draft, value: Node) -> Node | None:
    """A draw that is used here alone, and is made afresh for each row."""

    here = Counter(name.name for name in tree.names_in(value))
    mixed = names(*(x for x in tree.walk(value) if isinstance(x, Binary) and x.operator == "·"))

    def is_candidate(node: Node) -> bool:
        name = stem_of(node) or ""
        line = draft.line_of(name, "~")
        if (
            not line
            or draft.is_data(name)
            or draft.uses[name] != here[name]
            or (line.ranges and stem_of(node) in mixed)
            or {"once", "parameter"} & {m.name for m in line.modifiers}
        ):
            return False
        return is_per_row(draft, name) or (
            not indexes_of(node) and _habit(node) < len(_USUAL_NAMES)
        )

    terms = terms_of(value)
    others = {stem_of(x) for x in references(value) if looks_back(x)}  # a moving average's shocks
    found = [x for x in references(value) if is_candidate(x) and stem_of(x) not in others]
    return min(
        found,
        key=lambda n: (not is_per_row(draft, stem_of(n) or ""), n not in terms, _habit(n)),
        default=None,
    )


def _with_lagged_error(draft: Draft, line: Sentence) -> Draft | None:
    """Where another line uses `u_{t-1}`, the error before is the residual before."""
    outcome, terms = line.left[0], terms_of(line.right[0])
    seen = list(references(outcome))
    row = indexes_of(seen[0]) if seen and all(_is_outcome(draft, x) for x in seen) else ()
    for term in terms if row else ():
        name = stem_of(term) or ""
        others = [side for s in draft.sentences if s is not line for side in s.right]
        lagged = [
            node for node in references(*others) if stem_of(node) == name and looks_back(node)
        ]
        residual = minus(outcome, total(other for other in terms if other != term))
        is_simple = not any(
            (draft.line_of(stem_of(node), "=") and node not in seen) or looks_back(node)
            for node in references(residual)
        )
        if lagged and is_simple and name in draft.lines and draft.uses[name] == 1 + len(lagged):
            before = {node: _at(draft, residual, row, node) for node in lagged}
            line = replace(line, left=(_at(draft, outcome, row, term),))
            mean = total(other for other in terms if other != term)
            fresh = (
                line if s.right == line.right else _as_a_start(draft, s, line, name, mean)
                for s in substituted(tree.Vector(draft.sentences), before).elements
                if isinstance(s, Sentence)
            )
            return as_drawn(draft.with_sentences(fresh), line)
    return None


def _as_a_start(draft: Draft, start: Sentence, line: Sentence, error: str, mean: Node) -> Sentence:
    """The law of the first error gives that of the first outcome."""
    match start:
        case Sentence((Index(Name(name), (*_, row)) as first,), "~", (law,)) if name == error:
            if value_of(row) == 1 and (shifted := moved(law, mean, ONE)):
                now = indexes_of(next(references(*line.left)))
                return replace(
                    start, left=(_at(draft, line.left[0], now, first),), right=(shifted,)
                )
    return start


def _at(draft: Draft, root: Node, row: tuple[Node, ...], lagged: Node) -> Node:
    """The expression in the row that `lagged` looks back to."""
    earlier: dict[Node, Node] = {
        node: indexed(name, indexes_of(lagged), node)
        for node in references(root)
        if (name := stem_of(node)) and draft.is_data(name) and indexes_of(node) in ((), row)
    }
    return substituted(root, earlier)


def _solved(draft: Draft, line: Sentence, value: Node, noise: Node, source: Sentence) -> Sentence:
    target = line.left[0]
    while (parts := linear_parts(value, noise)) is None and (step := _peeled(target, value, noise)):
        target, value = step
    if (
        parts
        and isinstance(target, Binary)
        and target.operator == "-"
        and _is_outcome(draft, target.left)
    ):
        parts, target = (plus(target.right, parts[0]), parts[1]), target.left  # y - μ = …
    vanishes = parts and isinstance(parts[1], Call) and ZERO in parts[1].arguments[1:]  # in a case
    law = moved(source.right[0], *parts) if parts and not (source.modifiers or vanishes) else None
    if law is None:
        name = stem_of(line.left[0]) or "the left side"
        fix = f"Write the law of {name} itself, as in {name} ~ Normal(a + b*x, sigma)."
        raise StoryError(
            f"the law of {name} is no shift and scale of that of {stem_of(noise)}.",
            noise.span,
            fix=fix,
        )
    if stem_of(target) and not draft.is_data(stem_of(target)) and not indexes_of(target):
        target = Index(target, (Name("i"),), span=target.span)
    law = replace(law, span=source.right[0].span)
    return replace(
        line, left=(target,), relation="~", right=(law,), clauses=(*line.clauses, *source.clauses)
    )


def _is_outcome(draft: Draft, node: Node) -> bool:
    return draft.is_data(stem_of(node))


def _peeled(target: Node, value: Node, noise: Node) -> tuple[Node, Node] | None:
    """Both sides, with an outer function of the right one undone."""
    if (
        isinstance(value, Call)
        and len(value.arguments) == 1
        and (function := find_function(value.name))
    ):
        inverse = (inverse_of(function) or "").removesuffix("(x)")
        if find_function(inverse) or function.name == "sigmoid":
            return Call(
                inverse if find_function(inverse) else "logit", (target,), span=target.span
            ), value.arguments[0]
    factors = factors_of(value)
    noisy = [f for f in factors if noise in tree.walk(f)]
    is_power = (
        isinstance(noisy[0], Binary)
        and noisy[0].operator == "^"
        and noise not in tree.walk(noisy[0].left)
    )
    if is_power or (len(factors) > 1 and isinstance(noisy[0], Call) and noisy[0].name == "exp"):
        logs = (log_of_factor(factor) for factor in factors)
        return Call("log", (target,), span=target.span), total(logs)
    return None
