"""A call of a distribution that the library lacks: PyMC's, or a class in `families=`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from genstory.errors import StoryError, listed, suggestion
from genstory.library.families.family import Family
from genstory.names import canonical
from genstory.syntax.tree import Call, Keyword


def read_foreign(call: Call, distribution: Any) -> tuple[Family, Call]:
    """The family for the arguments that the call gives, and the call by PyMC's keywords."""
    from genstory.library.foreign.families import foreign_family, parameters_of

    name, parameters = distribution.__name__, parameters_of(distribution)
    every = [parameter.name for parameter in parameters]
    usage = f"PyMC's {name} takes {listed(f'{word}=' for word in every) or 'no numbers'}."
    in_order = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY or p.default is p.empty]
    if len(call.arguments) > len(in_order):
        message = f"{name} takes at most {len(in_order)} arguments without their keywords."
        raise StoryError(message, call.span, fix=usage)
    given = dict(zip(in_order, call.arguments, strict=False))
    for keyword in call.keywords:
        word = _keyword(keyword, name, every, usage)
        if word in given:
            raise StoryError(f"{word} of {name} is given twice.", keyword.span, fix=usage)
        given[word] = keyword.value
    required = [p.name for p in parameters if p.default is p.empty and p.name not in given]
    if required or not given:
        message = f"{name} lacks {listed(required) or 'its arguments'}."
        raise StoryError(message, call.span, fix=usage)
    names = tuple(word for word in every if word in given)
    try:
        family = foreign_family(distribution, names)
    except Exception as error:  # a class from elsewhere may raise anything
        reason = str(error).partition("\n")[0].rstrip(". ") or type(error).__name__
        message = f"{name} cannot be used with {listed(names)} from a story: {reason}."
        raise StoryError(message, call.span, fix=usage) from error
    keywords = tuple(Keyword(word, given[word], span=given[word].span) for word in names)
    return family, replace(call, arguments=(), keywords=keywords)


def _keyword(keyword: Keyword, name: str, every: Sequence[str], usage: str) -> str:
    word = canonical(keyword.name)
    word = "lam" if word == "lambda" else word
    if word not in every:
        fix = f"{suggestion(keyword.name, every)} {usage}".strip()
        raise StoryError(f"{name} has no {keyword.name}=.", keyword.span, fix=fix)
    return word
