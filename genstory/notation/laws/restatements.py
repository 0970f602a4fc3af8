"""What a book says twice: `X = x` after a bar, a name for `P(…)`, `x ~ f(x; θ)` beside f."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from genstory.notation.draft import Draft
from genstory.notation.laws.families import is_family, is_law
from genstory.notation.terms import (
    ZERO,
    head_of,
    names,
    stem_of,
    substituted,
    with_letter,
)
from genstory.syntax import tree
from genstory.syntax.operators import PROBABILITIES
from genstory.syntax.tree import Binary, Call, Conditional, Name, Node, Sentence


def without_restatements(draft: Draft) -> Draft:
    draft = _without_odds(_without_aliases(_with_named_laws(draft))).rewritten(_as_normal)
    idle = (_is_spelled_out, _is_unrelated)
    draft = draft.with_sentences(s for s in draft.sentences if not any(f(draft, s) for f in idle))
    values = dict(_values_of_columns(draft))
    heads = {
        s.left[0].name
        for s in draft.sentences
        if s.relation in ("=", "∝") and isinstance(s.left[0], Call)
    }
    named = {
        s.right[0].name: s.left[0]  # type: ignore[attr-defined]
        for s in draft.sentences
        if _is_by_formula(s, heads)
    }
    sentences = (
        _of_its_variable(draft, _probability_first(substituted(s, values)), named)
        for s in draft.sentences
        if not _is_by_formula(s, heads)
    )
    return draft.with_sentences(sentences)


def _is_spelled_out(draft: Draft, line: Sentence) -> bool:
    """Beside its own density or survival function, a family's name says nothing more."""
    match line:
        case Sentence((target,), "~", (Call(name, arguments),), modifiers=()) if is_family(name):
            own = names(*arguments)
        case _:
            return False
    for other in draft.sentences if own and all(map(stem_of, arguments)) else ():
        match other:
            case Sentence(
                (Call("f" | "p" | "S" | "h", (Conditional((x,)) | x,)),), "=", (formula,)
            ):
                if (
                    stem_of(x)
                    and head_of(x).lower() == head_of(target).lower()
                    and own <= names(formula)
                ):
                    return draft.is_data(head_of(x))
    return False


def _is_unrelated(draft: Draft, line: Sentence) -> bool:
    """`cov(u, v) = 0`, of errors that are drawn apart with mean 0."""
    match line:
        case Sentence((Call(head, (_, _) as pair),), "=", (tree.Number(0),)):
            errors = {
                head_of(x)
                for s in draft.sentences
                if s.relation == "~" and s.right and ZERO in tree.children(s.right[0])[:1]
                for x in s.left
            }
            return head.lower() in ("cov", "cor", "corr") and {*map(head_of, pair)} <= errors - {""}
    return False


def _with_named_laws(draft: Draft) -> Draft:
    """After `f₀ = N(0, 1)`, `f₀(z)` is that law."""
    defined = (s for s in draft.sentences if s.relation == "=" and is_law(s.right[0]))
    laws = {s.left[0].name: s.right[0] for s in defined if isinstance(s.left[0], Name)}
    calls = {
        x: laws[x.name]
        for x in tree.walk(*draft.sentences)
        if isinstance(x, Call) and x.name in laws
    }
    kept = (s for s in draft.sentences if stem_of(s.left[0]) not in {x.name for x in calls})
    return draft.with_sentences(substituted(s, calls) for s in kept) if calls else draft


def _as_normal(node: Node) -> Node:
    """`φ(y; μ, σ)`."""
    match node:
        case Call("φ" | "ϕ" | "phi", (Conditional((_,), (_, _)),)):
            return replace(node, name="Normal")
    return node


def _without_aliases(draft: Draft) -> Draft:
    """After `π_j(x) = P(Y = j | x)`, with no more on that line, each `π_k(x)` is `P(Y = k | x)`."""
    for line in draft.sentences:
        match line:
            case Sentence((Call(alias, arguments),), "=", (Call(head, (Conditional(),)) as event,)):
                if head in PROBABILITIES:
                    kept = draft.with_sentences(s for s in draft.sentences if s is not line)
                    return kept.rewritten(partial(_as_event, alias, arguments, event))
            case Sentence((Name(alias),), "=", (Call(head, (Binary("==", _, Name(k)),)) as event,)):
                is_in_a_link = any(isinstance(s.left[0], Call) for s in draft.lines[alias])
                if head in PROBABILITIES and alias.endswith(f"_{k}") and is_in_a_link:
                    kept = draft.with_sentences(s for s in draft.sentences if s is not line)
                    return kept.rewritten(partial(_as_event, alias, (), event))
    return draft


def _without_odds(draft: Draft) -> Draft:
    """After `odds = p/(1 - p)`, `log(odds) = …` is about p."""
    for name, lines in draft.lines.items():
        match lines:
            case [Sentence((Name(),), "=", (Binary("/") as ratio,)) as first, second] if (
                second.relation == "=" and isinstance(second.left[0], Call) and not draft.uses[name]
            ):
                kept = (s for s in draft.sentences if s is not first)
                return draft.with_sentences(substituted(s, {Name(name): ratio}) for s in kept)
    return draft


def _as_event(alias: str, arguments: tuple[Node, ...], event: Node, node: Node) -> Node:
    if not isinstance(node, Call | Name) or getattr(node, "arguments", ()) != arguments:
        return node
    (stem, _, letter), (other, _, value) = alias.partition("_"), node.name.partition("_")
    if stem != other or bool(letter) != bool(value):
        return node
    return replace(with_letter(event, letter, value) if letter else event, span=node.span)


def _values_of_columns(draft: Draft) -> Iterator[tuple[Node, Node]]:
    """After `| X = x`, x is X throughout the story."""
    bars = (n for n in tree.walk(*draft.sentences) if isinstance(n, Conditional | Sentence))
    for condition in (condition for bar in bars for condition in bar.given):
        match condition:
            case Binary("==", upper, lower) if (
                head_of(lower) == head_of(upper).lower() != head_of(upper)
            ):
                is_data = draft.column(head_of(upper)) and not draft.column(head_of(lower))
                is_data = is_data and not any(
                    head_of(lower) in n.partition("_")[2] for n in draft.names
                )
                for name in draft.names if is_data else ():
                    if head_of(Name(name)) == head_of(lower) and not draft.line_of(name, "~"):
                        yield Name(name), Name(head_of(upper) + name.removeprefix(head_of(lower)))


def _is_by_formula(sentence: Sentence, heads: set[str]) -> bool:
    law = sentence.right[0] if sentence.relation == "~" and sentence.right else None
    return (
        isinstance(law, Call)
        and law.name in heads
        and law.name.partition("_")[0] in ("f", "p", "g", "π")
        and not is_family(law.name)
    )


def _of_its_variable(draft: Draft, sentence: Sentence, named: dict[str, Node]) -> Sentence:
    """Beside `Z_i ~ f`, the z of `f(z) = …` is Z_i."""
    match sentence.left:
        case (Call("f", (Name(letter),)),) if "f" not in named and not draft.is_data(letter):
            used = list(tree.walk(*(side for s in draft.sentences for side in s.right)))
            pattern = re.compile(f"[α-ω]?({re.escape(letter.upper())}(?:_[it])?)")  # σW
            found = (pattern.fullmatch(x.name) for x in used if isinstance(x, Name))
            noises = {match[1] for match in found if match and not draft.has_meaning(match[1])}
            if len(noises) == 1 and not any(isinstance(x, Call) and x.name == "f" for x in used):
                return substituted(sentence, {Name(letter): Name(noises.pop(), span=sentence.span)})
        case (Call(head, (Name(letter) | Conditional((Name(letter),)),)),) if head in named:
            return (
                sentence
                if draft.column(letter)
                else substituted(sentence, {Name(letter): named[head]})
            )
    return sentence


def _probability_first(sentence: Sentence) -> Sentence:
    """`p = P(y = 1)` is `P(y = 1) = p`, and `p = P(y = 1) = …` defines p too."""
    match sentence:
        case Sentence((name,), "=", (Call(head, (Binary("==") | Conditional(),)) as event, *rest)):
            if head in PROBABILITIES and stem_of(name):
                return replace(sentence, left=(event,), right=(name, *rest))
    return sentence
