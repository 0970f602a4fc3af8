"""`P(y = 1 | x) = …` and `p(x | θ) = …` are `~` lines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from genstory.data.columns.table import as_label
from genstory.errors import StoryError
from genstory.library.families.registry import find_family
from genstory.notation.draft import Draft
from genstory.notation.identities import are_equal
from genstory.notation.laws.events import Event, event_of
from genstory.notation.laws.families import is_law
from genstory.notation.terms import (
    ONE,
    ZERO,
    call,
    factors_of,
    from_the_top,
    head_of,
    label_of,
    minus,
    names,
    negative,
    references,
    stem_of,
    substituted,
    terms_of,
    total,
)
from genstory.syntax import tree
from genstory.syntax.operators import PROBABILITIES
from genstory.syntax.tree import Binary, Call, Conditional, Name, Node, Sentence, Vector

DENSITY, KERNEL = "{density}", "{kernel}"  # calls that hold a formula, after = and after ∝
CURVES = {"F": "cdf", "S": "survival", "h": "hazard", "λ": "hazard", "lambda": "hazard"}
CUMULATIVE = dict.fromkeys(("Phi", "Φ"), "OrderedProbit") | dict.fromkeys(
    ("σ", "sigma", "sigmoid", "logistic", "invlogit", "Λ", "expit"), "OrderedLogistic"
)


def as_draws(draft: Draft) -> Draft:
    sentences: list[Sentence | Node] = []
    masses: dict[tuple[Node, ...], list[tuple[Event, Sentence]]] = defaultdict(list)
    for sentence in (line for s in draft.sentences for line in _unlinked(draft, s)):
        sentence = _with_equals(sentence)
        event = event_of(sentence.left[0]) if sentence.relation in ("=", "∝") else None
        if event is None:
            sentences.append(
                _of_a_curve(draft, sentence) or _likelihood(draft, sentence) or sentence
            )
        elif event.value is not None and event.sign == "==" and label_of(event.value) is not None:
            key = (
                *event.subjects,
                *(g for g in event.given if isinstance(g, Binary) and g.operator == "=="),
            )
            sentences += [] if key in masses else [Vector(key)]
            masses[key].append((event, sentence))
        else:
            sentences.append(_drawn(draft, event, sentence))
    labels = dict(draft.labels)
    drawn = [
        s if isinstance(s, Sentence) else _table(draft, masses[*tree.children(s)], labels)
        for s in sentences
    ]
    turned = (name for s in draft.sentences if (name := _with_class_first(s)))
    message = "has the drawn class as its last index, so its indexes are the other way round."
    for name in turned:
        draft = draft.noted(f"{name} {message}", name)
    return replace(draft, sentences=tuple(drawn), labels=labels)


def _with_class_first(sentence: Sentence) -> str | None:
    """The A of `P(z_t = k | z_{t-1} = j) = A_kj`."""
    match event_of(sentence.left[0]), sentence.right:
        case Event(sign="==", value=Name(letter)), (Name(name),):
            stem, _, subscript = name.rpartition("_")
            return stem if len(subscript) == 2 and subscript[0] == letter else None
    return None


def _with_equals(sentence: Sentence) -> Sentence:
    """`p(x | θ) ~ U(0, θ)`."""
    is_a_density = isinstance(sentence.left[0], Call) and sentence.left[0].name in PROBABILITIES
    is_drawn = sentence.relation == "~" and is_a_density and any(map(is_law, sentence.right))
    return replace(sentence, relation="=") if is_drawn else sentence


def _of_a_curve(draft: Draft, sentence: Sentence) -> Sentence | None:
    """`S(t) = …` is the law of t, or of the T that another line cuts off."""
    match sentence:
        case Sentence((Call(head, (inside, *_)) as left,), "=", (formula,)) if (
            head.partition("_")[0] in CURVES
        ):
            time = inside.subjects[0] if isinstance(inside, Conditional) else inside
        case _:
            return None
    if not isinstance(time, Name):
        return None
    stem = time.name.partition("_")[0]
    hidden = sorted(n for n in draft.uses if n.partition("_")[0] == stem.upper() != stem)
    subject = Name(hidden[0], span=time.span) if hidden else time
    law = Call(DENSITY, (substituted(formula, {time: subject}),), span=formula.span)
    clauses = tuple(substituted(clause, {time: subject}) for clause in sentence.clauses)
    kind = Call(f"{{{CURVES[head.partition('_')[0]]}}}")
    return Sentence(
        (subject,),
        "~",
        (law,),
        (),
        clauses,
        modifiers=(kind,),
        span=left.span.through(sentence.span),
    )


def _likelihood(draft: Draft, sentence: Sentence) -> Sentence | None:
    """`L(θ) = ∏_i f(x_i)` is the density of x, if x is its only column."""
    match sentence:
        case Sentence((Call("L" | "ℒ"),), "=", (tree.Reduction("prod") as whole,)):
            stems = {head_of(node) for node in references(whole.term)}
            columns = tuple(Name(stem) for stem in sorted(stems) if draft.column(stem))
            is_named = any(isinstance(node, Conditional) for node in tree.walk(whole))
            if len(columns) != 1 and not is_named:
                fix = "Write the distribution of one row's outcome, as in y_i ~ Poisson(λ x_i)."
                raise StoryError(
                    "a likelihood does not say which column is drawn.", whole.span, fix=fix
                )
            return _each_factor(draft, Event(columns, ()), sentence, whole)
    return None


def _line(event: Event, sentence: Sentence, law: Node) -> Sentence:
    law = replace(law, span=sentence.right[0].span)
    return replace(sentence, left=event.subjects, relation="~", right=(law,), given=event.given)


def _unlinked(draft: Draft, sentence: Sentence) -> Iterator[Sentence]:
    """`logit P(y = 1) = …` names the probability, and then draws with it."""
    link = sentence.left[0]
    inner = (
        [(n, e) for n in tree.walk(link) if n is not link and (e := event_of(n)) and e.sign]
        if sentence.relation == "="
        else []
    )
    if not inner:
        yield sentence
        return
    head, event = inner[0]
    if event.sign == "<=" and label_of(event.value or ONE) is None:
        below = {node: head if other.sign == "<=" else minus(ONE, head) for node, other in inner}
        yield ordered(event, sentence, _family_for(substituted(link, below), head))
        return
    p = Name(draft.new_name("p", "prob"), span=head.span)
    is_same = {node: (e.sign, e.value) == (event.sign, event.value) for node, e in inner}
    changes = {node: p if same else minus(ONE, p) for node, same in is_same.items()}
    if label_of(event.value or ONE) is None:
        fix = "Write P(y = k | x) ∝ exp(w_k·x), and pin one class: w_1 = 0."
        raise StoryError("a link cannot be taken of every class.", link.span, fix=fix)
    yield replace(sentence, left=(substituted(link, changes),))
    yield Sentence((head,), "=", (p,), span=sentence.span)


def _family_for(link: Node, below: Node) -> str | None:
    if link in (call("probit", below), call("logit", below)):
        return CUMULATIVE["Phi" if link == call("probit", below) else "sigmoid"]
    is_logit = are_equal(link, call("log", Binary("/", below, minus(ONE, below))))
    return CUMULATIVE["sigmoid"] if is_logit else None


def ordered(
    event: Event, sentence: Sentence, family: str | None, value: Node | None = None
) -> Sentence:
    """`logit P(y ≤ j) = α_j - η`."""
    terms = terms_of(value or sentence.right[0])
    letter = stem_of(event.value or ONE)
    cuts = [t for t in terms if isinstance(t, Name) and re.search(f"_0?{letter}$", t.name)]
    if not family or len(cuts) != 1:
        fix = "Write logit P(y ≤ j) = α_j - β x, or y ~ OrderedLogistic(β x, α)."
        raise StoryError(
            "this is not a model of ordered classes that is known here.", sentence.span, fix=fix
        )
    eta = total(negative(term) for term in terms if term is not cuts[0])
    law = call(family, eta, Name(cuts[0].name[:-1].removesuffix("_"), span=cuts[0].span))
    return replace(
        _line(event, sentence, law),
        clauses=tuple(c for c in sentence.clauses if letter not in names(c)),
    )


def _table(draft: Draft, masses: list[tuple[Event, Sentence]], labels: dict) -> Sentence:  # type: ignore[type-arg]
    """The lines that each give one value its probability."""
    event, sentence = masses[0]
    shares = {e.value or ONE: s.right[0] for e, s in masses}
    subject, name = event.subjects[0], (stem_of(event.subjects[0]) or "")
    name = name if draft.column(name) else name.partition("_")[0]
    column = draft.column(name)
    if len(shares) < len(masses):
        raise StoryError(
            "this value already has a probability.", masses[-1][1].span, fix="Keep one."
        )
    if sentence.relation == "∝":
        if len(shares) == 1:
            raise StoryError(
                "one value alone has no proportion.",
                sentence.span,
                fix="Write =, or add the other values.",
            )
        shares = {
            value: Binary("/", share, total(shares.values())) for value, share in shares.items()
        }
    is_coded = column is None or not column.is_numeric or set(column.labels) <= {0, 1}
    is_coded = is_coded and not (_looks_back(event) and set(_states(draft, subject)) - {0, 1})
    if set(shares) <= {ZERO, ONE} and is_coded:
        return _line(
            event, sentence, call("Bernoulli", shares.get(ONE) or minus(ONE, shares[ZERO]))
        )
    if len(shares) == 1 and len(states := _states(draft, subject)) == 2 and _looks_back(event):
        labels[name] = tuple(map(as_label, states))
        share = sentence.right[0]
        pair = (share if x == label_of(event.value or ONE) else minus(ONE, share) for x in states)
        return _line(event, sentence, call("Categorical", Vector(tuple(pair))))
    if len(shares) == 1:
        happened = Binary("==", subject, event.value or ONE, span=subject.span)
        return _line(
            replace(event, subjects=(happened,)), sentence, call("Bernoulli", sentence.right[0])
        )
    labels[name] = tuple(as_label(label_of(value)) for value in shares)
    line = _line(event, sentence, call("Categorical", Vector(tuple(shares.values()))))
    return (
        line
        if draft.is_data(name) or subject != Name(name)
        else replace(line, modifiers=(Call("once"),))
    )


def _states(draft: Draft, subject: Node) -> list[str | float]:
    """The values with which the story compares a chain."""
    tests = (x for x in tree.walk(*draft.sentences) if isinstance(x, Binary) and x.operator == "==")
    values = (label_of(x.right) for x in tests if head_of(x.left) == head_of(subject))
    return sorted({value for value in values if value is not None}, key=str)


def _drawn(draft: Draft, event: Event, sentence: Sentence) -> Sentence:
    formula, letter = sentence.right[0], event.value.name if isinstance(event.value, Name) else None
    if isinstance(formula, tree.Reduction) and formula.operator == "prod":
        return _each_factor(draft, event, sentence, formula)
    if event.sign == "<=" and event.value and letter and not _indexes(formula, letter):
        subject = event.value if draft.column(letter) else event.subjects[0]
        cdf = replace(sentence, left=(Call("F", (subject,), span=sentence.span),))
        return _of_a_curve(draft, substituted(cdf, {event.value: subject})) or sentence
    if event.sign == "<=":
        match formula:
            case Call(name, (inner,)) if name in CUMULATIVE:
                return ordered(event, sentence, CUMULATIVE[name], inner)
        return ordered(event, sentence, None)
    if event.sign in (">", ">=") and letter and _indexes(formula, letter):
        fix = "Write logit P(y ≤ j) = α_j - β x, whose cuts rise."
        raise StoryError("these cuts would fall from class to class.", sentence.span, fix=fix)
    if event.sign in (">", ">="):
        return _above(draft, event, sentence)
    if letter and _indexes(formula, letter):
        line = _line(event, sentence, _classes(formula, sentence.relation, letter))
        is_listed = draft.column(head_of(event.subjects[0])) or not _looks_back(event)
        if _indexes(line.right[0], letter) or not (is_listed and letter in names(*line.clauses)):
            return replace(line, clauses=(_as_index(Name(letter)), *line.clauses))
        values = (substituted(c, {Name(letter): event.subjects[0]}) for c in line.clauses)
        return replace(line, clauses=tuple(values))
    if event.value is not None:  # P(X = x) = … is a formula in x
        if draft.column(head_of(event.value)):
            event = replace(event, subjects=(event.value,))
        same = {event.value: event.subjects[0]}
        formula = substituted(formula, same)
        sentence = replace(sentence, clauses=tuple(substituted(c, same) for c in sentence.clauses))
        sentence = replace(
            sentence,
            modifiers=(Call("{counts}"),)
            if "_" not in getattr(sentence.left[0], "name", "")
            else (),
        )
    if _has_laws(formula):
        line = _line(
            event, sentence, from_the_top(formula, lambda node: _without_subject(node, event))
        )
        return replace(
            line,
            modifiers=(),
            clauses=tuple(
                c for c in line.clauses if _is_a_shape(c) or not names(c) & names(*event.subjects)
            ),
        )
    # In f(y | y > 0), the condition is the support.
    own = [x for x in event.given if isinstance(x, Binary) and x.left in event.subjects]
    event = replace(event, given=tuple(x for x in event.given if x not in own))
    is_stated = names(*sentence.clauses) & names(*event.subjects)
    sentence = sentence if is_stated else replace(sentence, clauses=(*sentence.clauses, *own))
    return _line(event, sentence, Call(DENSITY if sentence.relation == "=" else KERNEL, (formula,)))


def _looks_back(event: Event) -> bool:
    return head_of(event.subjects[0]) in map(head_of, references(*event.given))


def _is_a_shape(clause: Node) -> bool:
    return isinstance(clause, Binary) and getattr(clause.right, "operator", "") == "^"


def _above(draft: Draft, event: Event, sentence: Sentence) -> Sentence:
    """`P(T > t) = …` is a survival function, and `P(y > 0) = …` a coin."""
    subject, limit = event.subjects[0], event.value or ONE
    if isinstance(limit, Name) and event.sign == ">":
        time = limit if draft.column(limit.name) else subject
        survival = replace(sentence, left=(Call("S", (time,), span=sentence.span),))
        return _of_a_curve(draft, substituted(survival, {limit: time})) or sentence
    happened = replace(event, subjects=(Binary(event.sign, subject, limit, span=subject.span),))
    return _line(happened, sentence, call("Bernoulli", sentence.right[0]))


def _each_factor(draft: Draft, event: Event, sentence: Sentence, whole: tree.Reduction) -> Sentence:
    """`p(w) = ∏_j p(w_j)` is the line of w_j."""
    letter, stems = stem_of(whole.index) or "", {head_of(s) for s in event.subjects}
    drawn = (n.subjects[0] for n in tree.walk(whole.term) if isinstance(n, Conditional))
    named = (n for n in references(whole.term) if head_of(n) in stems)
    subject = next((n for n in (*drawn, *named) if _indexes(n, letter)), None)
    if subject is None:
        fix = "Write the density of one value, as in p(x_i | θ) = …."
        raise StoryError("this is not a product over the values on the left.", whole.span, fix=fix)
    values = tree.Set((whole.first or ONE, tree.ELLIPSIS, whole.last or Name("{size}")))
    limits = Binary(tree.MEMBER, whole.index, values, span=whole.span)
    one = replace(sentence, right=(whole.term,), clauses=(*sentence.clauses, limits))
    return _drawn(draft, Event((subject,), event.given), one)


def _as_index(letter: Node) -> Node:
    """A range with no size, which only says that the letter is an index."""
    return Binary(tree.MEMBER, letter, tree.Set((ONE, tree.ELLIPSIS, Name("{size}"))))


def _indexes(formula: Node, letter: str) -> bool:
    subscripts = (
        n.indexes for n in tree.walk(formula) if isinstance(n, tree.Index | tree.Subscript)
    )
    within = any(letter in name.partition("_")[2] for name in names(formula))
    return within or any(letter in names(*indexes) for indexes in subscripts)


def _classes(formula: Node, relation: str, letter: str) -> Call:
    match formula:
        case Binary("/", top, tree.Reduction("sum")):
            return _classes(top, "∝", letter)
        case Call("exp", (score,)) | Binary("^", Name("e"), score) if relation == "∝":
            return call("Categorical", call("softmax", score))
        case Name(name) if relation == "=":
            stem, _, subscript = name.rpartition("_")
            whole = f"{stem}_{subscript.replace(letter, '')}".removesuffix("_")
            return call("Categorical", replace(formula, name=whole))
        case tree.Subscript(Call("softmax") as whole):
            return call("Categorical", whole)
    return call(
        "Categorical", call("softmax", call("log", formula)) if relation == "∝" else formula
    )


def _has_laws(formula: Node) -> bool:
    terms = (t.term if isinstance(t, tree.Reduction) else t for t in terms_of(formula))
    return any(
        is_law(f) and f.name not in ("B", "C")
        for term in terms
        for f in factors_of(term)
        if isinstance(f, Call)
    )


def _without_subject(node: Node, event: Event) -> Node | None:
    """`Beta(θ; a, b)` is `Beta(a, b)`."""
    match node:
        case Call(_, (Conditional(subjects, given),)) if is_law(node):
            family = find_family(getattr(node, "name", ""))
            if (
                subjects != event.subjects
                and family
                and len(subjects + given) == len(family.arguments)
            ):
                return replace(node, arguments=(*subjects, *given))  # N(μ; σ²)
            if subjects != event.subjects:
                fix = "Put the same name before the bar on both sides."
                raise StoryError(
                    "this density is of another name.", (*subjects, node)[0].span, fix=fix
                )
            return replace(node, arguments=given)
    return None
