"""A distribution that is said in words: `y is normally distributed with mean μ and variance σ²`."""

import re
from collections.abc import Callable

from genstory.syntax.tokens import Token
from genstory.syntax.words.phrases import ANY, COMMA, Words, has_words, words_of

_IID = r"(?:(?:iid|i\.i\.d|independent|independently|mutually|jointly) (?:, )?)"
_VERB = rf"(?:is|are|be) (?:assumed to be |all |each )?{_IID}*"
_FAMILY = r"(?:(?:negative|inverse|multivariate|bivariate|log|half|truncated) )?@[a-z-]+ "
_NOUN = r"(?:distributions?|density|law|(?:random )?(?:variables?|variates?)|noise) "
_SUBJECTS = rf"{ANY} (?:(?:, and|,|and) {ANY} )*"
_END = "(?=, |for |where |$)"
_START = "(?P<start>^|where |with |and |, )"
_RELATION = "(?:~|=|is|are|has|have|follows?) "
_OF_A_CURVE = r"(?:cdf|c\.d\.f|cumulative|density|distribution function) "
_CURVE = (
    r"(?:probability )?(?:hazard|density|pdf|pmf|mass|cdf|survival|survivor) (?:function |rate )?"
)
_TYPE_ONE = "(?:type[ -][I1i] )"
_STANDARD = {"@normal|@gaussian": "N(0,1)", "@logistic": "Logistic(0,1)", "@cauchy": "Cauchy(0,1)"}
_ADVERBS = {"normally": "Normal", "exponentially": "Exponential", "uniformly": "Uniform"}
_ADVERBS |= {"binomially": "Binomial", "log-?normally": "LogNormal"}
_KEYWORDS = {
    "mean(?: vector)?|expectation|expected value": "mean",
    "(?:constant |common )?variance": "var",
    r"standard deviation|sd|s\.d": "sd",
    "(?:variance-)?covariance(?: matrix)?": "cov",
    "(?:success )?probability(?: of success)?": "p",
    "location": "mu",
    **{word: word for word in ("precision", "rate", "scale", "shape")},
}
_KEY = rf"(?:{'|'.join(_KEYWORDS)}) (?:parameter )?(?:equal to |of |= )?"
_VALUE = rf"(?:(?!and |for |where |if ){ANY} )+"
_WITH = f"(?P<law>~ {_FAMILY})with"

# Each phrase and what stands for it, in the order in which they are tried.
_PHRASES = (
    ("independent(?:ly)? (?:and |, )?identically distributed (?:as )?", "iid"),
    (rf"^(?:where |and )?{ANY} (?:has|have) (?:an? |the )?{_CURVE}(?:given by )?(?={ANY} = )", ""),
    # Draws are independent unless the story says otherwise.
    (rf"(?:^|{COMMA}|and ){_SUBJECTS}(?:is|are) (?:all |mutually )*independent {_END}(?!, @)", ""),
    (
        rf"^{_SUBJECTS}are (?:conditionally )?independent given {_SUBJECTS}$",
        "",
    ),
    (rf"(?:^|{COMMA})(?:where |with |and )?{ANY} (?:⊥ )+{_SUBJECTS}$", ""),
    (
        rf"(?:^|{COMMA})(?:where |with |and )?{_SUBJECTS}(?:is |are )?independent of (?:{ANY} )+$",
        "",
    ),
    (rf"(?:, |and |all |mutually )*independent(?:ly)? (?:of|across|over) (?:{ANY} )+?{_END}", ""),
    (rf"(?:, |and )(?:all |mutually )+independent(?:ly)? {_END}", ""),
    (rf"{_START}the (?:(?!and )[a-z]{{3,}} )+(?P<rest>{ANY} {_RELATION})", "{start} {rest}"),
    (rf"{_START}(?P<who>{ANY} ){_IID}+(?=@ )", "{start} {who} ~"),
    *((f"standard (?:{name}) (?!{_OF_A_CURVE})", law) for name, law in _STANDARD.items()),
    (f"(?:standard )?{_TYPE_ONE}?extreme[ -]value {_TYPE_ONE}?(?=,|$|distribut)", "Gumbel(0,1)"),
    *((f"{adverb} distributed ", name) for adverb, name in _ADVERBS.items()),
    (rf"(?P<law>@ |{_FAMILY})(?:distributed |{_NOUN})+(?!function )", "{law}"),
    (rf"(?:{_VERB}|forms? )a random sample (?:of size {ANY} )?from ", "~"),
    (rf"{_VERB}(?:distributed (?:as|according to|like)|(?:drawn|sampled|generated) from) ", "~"),
    (rf"(?:{_VERB}|has |have |follows? |~ )(?:an? |the ){_IID}*(?={_FAMILY}(?:with|,|$)|@ )", "~"),
    (rf"{_VERB}(?={_FAMILY}with )", "~"),
    ("mean (?:vector )?zero |zero mean ", "mean 0"),
    ("bivariate @normal (?=with )", "MvNormal"),
    (r"(?:@?discrete )?@uniform (?:on|over) (?:the (?:interval|set|integers) )?(?=§ )", "Uniform"),
    (rf"and (?P<case>{ANY} = {ANY} (?:otherwise |elsewhere ))$", ", {case}"),
    ("unit variance ", "variance 1"),
    (rf"{_WITH} parameters (?P<a>{_VALUE})and (?P<b>{_VALUE})", "{law} ( {a} , {b} )"),
    (rf"{_WITH} parameter (?P<a>{_VALUE})", "{law} ( {a} )"),
)
_CUES = frozenset(
    "is are be has have follow follows form forms with independent independently the standard "
    "distribution distributed uniform extreme otherwise ⊥ ⫫".split()
)
_MOST_PHRASES = 8  # of one kind in a line


def with_plain_laws(tokens: list[Token], is_family: Callable[[str], bool]) -> list[Token]:
    if not has_words(tokens, _CUES):
        return tokens
    words = words_of(tokens, is_family)
    for pattern, template in _PHRASES:
        for _ in range(_MOST_PHRASES):
            if not (found := words.find(pattern)):
                break
            words = words_of(words.replaced(found, template), is_family)
    return _with_keywords(words)


def _with_keywords(words: Words) -> list[Token]:
    """`~ Gamma with shape a and rate b` is `~ Gamma(shape=a, rate=b)`."""
    item = f"{_KEY}{_VALUE}"
    listed = f"(?:, )?with {item}(?:(?:, and|,|and) {item})*"
    found = words.find(f"~ {_IID}*{_FAMILY}(?P<list>{listed})")
    if not found:
        return words.tokens()
    like, inside = words.tokens(*found.span("list"))[0], list[Token]()
    pairs = re.compile(f"(?<= )({_KEY})({_VALUE})").finditer(words.text, *found.span("list"))
    for pair in pairs:
        key = next(name for said, name in _KEYWORDS.items() if re.match(f"(?:{said}) ", pair[1]))
        word = words.tokens(*pair.span(1))[0]
        inside += [word.beside("NAME", key), word.beside("_EQUALS", "=")]
        inside += [*words.tokens(*pair.span(2)), word.beside("_COMMA", ",")]
    call = [like.beside("_OPEN", "("), *inside[:-1], inside[-2].beside("_CLOSE", ")")]
    return [*words.tokens(0, found.start("list")), *call, *words.tokens(found.end())]
