"""What a book says a symbol is: `where x_i is the exposure`, `σ² unknown`.

Each becomes a line of its own, `{gloss}(x_i, "exposure")`, since only the data can tell whether it
is safe to skip.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from genstory.syntax.tokens import Token
from genstory.syntax.words.phrases import ANY, COMMA, has_words, words_of

GLOSS = "{gloss}"
STATES = ("unknown", "known", "fixed", "given")  # the glosses that take no article

_LEAD = f"(?:^|(?={COMMA}|where |with |and |here ))(?:, )?(?:where |with |and |here )?"
_SYMBOL = rf"(?!(?:and|where|with|the|is|are|if) ){ANY} "
_SUBJECTS = rf"(?P<who>{_SYMBOL}(?:(?:, and|,|and) {_SYMBOL})*)"
_IS = "(?:is|are|be|denotes?|represents?|being) "
_NEXT = rf"(?=, |$|(?:and|where|with) {_SUBJECTS.replace('?P<who>', '?:')}(?:{_IS}|the |= |~ ))"
_TEXT = rf"(?:(?!if |when |otherwise ){ANY} )"
_WORD = "(?:(?!and |or )@?[a-zA-Z][^ ]* )"
_CASE = f"(?:[0-9]+ (?:for |(?:if|when) (?!not ){_WORD}){_WORD}+)"  # one word may be a column
_TIME = rf"(?P<who>{ANY} )is (?:an?|the) (?:{ANY} )*times? "
_CENSORED = "(?:right-|right )?censor(?:ed|ing) "

_CENSORING = (
    (rf"{_TIME}(?:, |and |which |is )*{_CENSORED}(?=if |when )", "{who} is right censored"),
    (
        rf"{_TIME}(?:if|when) (?P<flag>{ANY} )= 1 (?:, |and |is |a )*{_CENSORED}(?:time )?"
        rf"(?:otherwise |(?:if|when) {ANY} = 0 )",
        "{who} is right censored if {flag} = 0",
    ),
)
_GLOSSES = (
    rf"{_LEAD}{_SUBJECTS}(?:{_IS}(?:an? |the )|the )(?P<what>{_TEXT}+?){_NEXT}",
    rf"{_LEAD}{_SUBJECTS}(?:{_IS})?(?:both |all |assumed )?"
    rf"(?P<what>(?:{'|'.join(STATES)}) (?:parameters? |constants? )?){_NEXT}",
    rf"{_LEAD}{_SUBJECTS}(?:are|denotes?|represents?|indicates?) "
    rf"(?P<what>[a-z]{{4,}} {_TEXT}*?){_NEXT}",
    rf"{_LEAD}(?P<who>{_SYMBOL})= (?P<what>{_CASE}"
    rf"(?:(?:, |and )+[0-9]+ (?:otherwise |(?:if|for|when) {_WORD}+))+){_NEXT}",
)
_CUES = frozenset(
    "is are be being denote denotes represent represents indicate indicates the known unknown "
    "fixed given if for when".split()
)
_OF_A_LAW = ("iid", "i.i.d", "independent", "independently", "diagonal", "observed", "censored")
_MOST_GLOSSES = 12  # in a line


def without_glosses(
    lines: Iterable[list[Token]], is_family: Callable[[str], bool]
) -> Iterator[list[Token]]:
    glosses: list[list[Token]] = []
    for tokens in lines:
        if has_words(tokens, _CUES):
            tokens = _taken_out(tokens, is_family, glosses)
        yield from [tokens] if tokens else []
    yield from glosses


def _taken_out(
    tokens: list[Token], is_family: Callable[[str], bool], glosses: list[list[Token]]
) -> list[Token]:
    words = words_of(tokens, is_family)
    for pattern, template in _CENSORING:
        if found := words.find(pattern):
            words = words_of(words.replaced(found, template), is_family)
    for _ in range(_MOST_GLOSSES):
        matches = (found for pattern in _GLOSSES if (found := words.find(pattern)))
        found = min(matches, key=lambda match: match.start(), default=None)
        if not found or _says_a_law(found["what"].split()):
            break
        glosses.append(_gloss(*(words.tokens(*found.span(part)) for part in ("who", "what"))))
        words = words_of(words.replaced(found, ""), is_family)
    return words.tokens()


def _says_a_law(words: list[str]) -> bool:
    return words[0] in _OF_A_LAW or "@" in words or "censored" in words


def _gloss(who: list[Token], what: list[Token]) -> list[Token]:
    span = who[0].span.through(what[-1].span)
    text = Token("TEXT", " ".join(token.value for token in what), span)
    comma = who[-1].beside("_COMMA", ",")
    parts = groupby((token for token in who if token.value != "·"), _separates)  # Φ(·)
    listed = [token for is_gap, part in parts for token in ([comma] if is_gap else part)]
    head = replace(who[0], kind="NAME", value=GLOSS, form="bare", gap=0)
    return [head, head.beside("_OPEN", "("), *listed, comma, text, what[-1].beside("_CLOSE", ")")]


def _separates(token: Token) -> bool:
    return token.value in (",", "and") and token.form == "bare"
