"""A gloss is skipped where it cannot change the model, and names a function where it says one."""

import re
from dataclasses import replace

from genstory.errors import StoryError
from genstory.notation.draft import Draft
from genstory.notation.terms import head_of, names, references, stem_of
from genstory.syntax import tree
from genstory.syntax.tree import Call, Node, Sentence, Text
from genstory.syntax.words.glosses import GLOSS

_FUNCTIONS = {
    "Phi": r"^(?=.*\b(normal|gaussian)\b)(?=.*(cdf|c\.d\.f|cumulative|distribution function))",
    "sigmoid": r"\b(logistic|sigmoid) (sigmoid )?(function|cdf|c\.d\.f)|^(logistic )?sigmoid$",
}
_OF_THE_MODEL = r"censored|truncated|missing|rounded"
_OF_A_PARAMETER = (
    r"unknown|fixed|effect|intercept|slope|coefficient|parameter|mean|variance|deviation|precision|"
    r"rate|probabilit|capacity|weight|bias|scale|shape|threshold|asymptot|maximum|constant"
)
_NOT_FREE = r"random|\bknown|given|sample|latent|positive|negative|diagonal|between|sum|zero|[0-9]"


def without_glosses(draft: Draft) -> Draft:
    glosses = {s: found for s in draft.sentences if (found := _gloss(draft, s))}
    if glosses:
        draft = draft.with_sentences(s for s in draft.sentences if s not in glosses)
    for line, (subjects, words) in glosses.items():
        for subject in subjects:
            draft = _checked(draft, subject, words, line)
    return draft


def _gloss(draft: Draft, line: Sentence) -> tuple[tuple[Node, ...], str] | None:
    match line:
        case Sentence((Call(name, (*subjects, Text(words))),)) if name == GLOSS:
            return tuple(subjects), words
        case Sentence((column,), "=", (tree.Cases() as cases,)) if draft.column(head_of(column)):
            is_coded = all(
                isinstance(x.value, tree.Number) and isinstance(x.condition, tree.Name | None)
                for x in cases.branches
            )
            is_coded = is_coded and not cases.branches[0].is_chance
            if is_coded and names(cases) and not any(map(draft.has_meaning, names(cases))):
                return (column,), ""  # d = 1 if treated, 0 otherwise
    return None


def _checked(draft: Draft, subject: Node, words: str, line: Sentence) -> Draft:
    first = next(references(subject), subject)
    name, said = subject.name if isinstance(subject, Call) else stem_of(first) or "", words.lower()
    if any(isinstance(x, Call) and x.name == name for x in tree.walk(*draft.sentences)):
        return _with_function(draft, name, said, line)
    head = name.partition("_")[0]
    others = {n.partition("_")[0] for n in draft.names} - {head, "a", "i", "j", "k", "t", "I"}
    is_data = any(draft.is_data(n) or n in draft.facts.constants for n in (name, head))
    is_used = any(head in n for n in draft.names)  # it may still touch another letter
    has_line = head in {n.partition("_")[0] for n in draft.lines}
    if not is_data and re.match(r"known\b|given\b", said) and not has_line:
        fix = f"Give it in the data or in constants=, or add a line such as {name} = 1."
        raise StoryError(f"{name} is said to be known, and has no value.", subject.span, fix=fix)
    is_free = re.search(_OF_A_PARAMETER, said) and not re.search(_NOT_FREE, said)
    is_free = is_free and not any(n in others and not draft.column(n) for n in words.split())
    is_an_index = name in ("i", "j", "k", "t", "n", "N") and not has_line
    is_safe = is_an_index or (is_used and (is_data or has_line or is_free))
    if not is_safe or re.search(_OF_THE_MODEL, said):
        raise _unread(name, line)
    return draft


def _with_function(draft: Draft, name: str, said: str, line: Sentence) -> Draft:
    meant = next((f for f, words in _FUNCTIONS.items() if re.search(words, said)), None)
    is_defined = any(getattr(s.left[0], "name", "") == name for s in draft.sentences)
    if not meant and not is_defined and not draft.facts.is_function(name):
        raise _unread(name, line)
    if not meant or is_defined:
        return draft
    return draft.rewritten(
        lambda x: replace(x, name=meant) if isinstance(x, Call) and x.name == name else x
    )


def _unread(name: str, line: Sentence) -> StoryError:
    fix = "Say it as a formula, or put # before it if it is only a remark."
    return StoryError(f"these words about {name} may change the model.", line.span, fix=fix)
