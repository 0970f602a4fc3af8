"""A link of a rate, `log(μ/t) = η` with t a column, defines μ as `t*exp(η)`."""

from dataclasses import replace

from genstory.library.functions import find_function, inverse_of
from genstory.notation.draft import Draft
from genstory.notation.terms import call, stem_of, times
from genstory.syntax.tree import Binary, Call, Sentence


def without_offsets(draft: Draft) -> Draft:
    return draft.with_sentences(_solved(draft, sentence) for sentence in draft.sentences)


def _solved(draft: Draft, sentence: Sentence) -> Sentence:
    match sentence:
        case Sentence((Call(link, (Binary("/", mean, size),)),), "=", (value,)):
            function = find_function(link)
            inverse = (inverse_of(function) or "" if function else "").removesuffix("(x)")
            is_rate = (
                stem_of(mean) and not draft.is_data(stem_of(mean)) and draft.column(stem_of(size))
            )
            if is_rate and find_function(inverse):
                return replace(sentence, left=(mean,), right=(times(size, call(inverse, value)),))
    return sentence
