"""A story's text to its statements."""

import re

from genstory.errors import StoryError
from genstory.syntax import lalr, tree
from genstory.syntax.builder import Builder
from genstory.syntax.clauses import Clause, read_lines
from genstory.syntax.operators import PROBABILITIES, settled
from genstory.syntax.sentences import sentences
from genstory.syntax.symbols import gathered
from genstory.syntax.tokens import RELATIONS, Token, Vocabulary, lines_of
from genstory.syntax.tree import Node
from genstory.syntax.words.commas import with_braces
from genstory.syntax.words.glosses import without_glosses
from genstory.syntax.words.integrals import with_integrals
from genstory.syntax.words.laws import with_plain_laws
from genstory.syntax.words.squares import with_squares_outside

MAXIMUM_LENGTH = 200_000
MAXIMUM_DEPTH = 200
MAXIMUM_PROSE = 20_000  # characters; phrases take long to match, and a longer story is generated

_ALL_CALLS = Vocabulary(is_function=lambda name: True, is_family=lambda name: False)
_FORMS = "A line is a draw (y ~ Normal(mu, sigma)), a definition (mu = a + b*x) or a constraint."


def parse(text: str, vocabulary: Vocabulary = _ALL_CALLS) -> tuple[tree.Parsed, ...]:
    """The statements of a story. With no vocabulary, each name before a bracket is called.

    >>> from genstory.syntax.printing import to_text
    >>> to_text(parse("y ∼ 𝒩(wᵀx + b, 0.1²)")[0])
    'y ~ 𝒩(wᵀ·x + b, 0.1^2)'
    """
    if len(text) > MAXIMUM_LENGTH:
        raise StoryError(
            f"the story has {len(text):,} characters, and the limit is {MAXIMUM_LENGTH:,}.",
            fix="Pass long lists of numbers as data or as constants=.",
        )
    source = re.sub("\r\n|[\r\x85\u2028\u2029]", "\n", text)
    said = lines_of(source)
    if len(source) <= MAXIMUM_PROSE:
        laws = (with_plain_laws(line, vocabulary.is_family) for line in said)
        said = without_glosses(laws, vocabulary.is_family)
    typed = with_squares_outside(with_braces(list(said)))
    lines = list(read_lines(with_integrals(gathered(line, vocabulary)) for line in typed))
    heads = [clause.tokens[:2] for line in lines for clause in line.clauses if clause.tokens[1:]]
    values = {name.value for name, sign in heads if sign.kind in (*RELATIONS, "_COMMA")}
    called = (
        {name.value for name, sign in heads if sign.kind == "_OPEN"}
        - values
        - {*PROBABILITIES, "π"}
    )
    known = vocabulary._replace(
        is_function=lambda f: (
            f in called or (vocabulary.is_function(f) and (f != "Λ" or f not in values))
        )
    )

    def read(clause: Clause) -> tree.Sentence:
        return _sentence(settled(clause.tokens, known, values.__contains__))

    return tuple(map(tree.as_statement, sentences(lines, read)))


def parse_expression(text: str) -> Node:
    """One expression, such as a penalty."""
    statements = parse(text)
    match statements:
        case (tree.ConstraintStatement(expression),) if tree.is_plain(expression):
            return expression
    raise StoryError(f"{text!r} is not one expression.", fix="Write one like 2*sum(w^2).")


def _sentence(tokens: list[Token]) -> tree.Sentence:
    try:
        steps = lalr.derivation(tokens)
    except lalr.Unexpected as error:
        raise _unexpected(error, tokens) from None
    statement: tree.Sentence = lalr.built(steps, Builder(tokens[0].span.source))
    _check_depth(statement)
    return statement


def _unexpected(error: lalr.Unexpected, tokens: list[Token]) -> StoryError:
    if error.position == len(tokens):
        last = tokens[-1]
        return StoryError(f"the line ends too soon, after {last.value}.", last.span, fix=_FORMS)
    token = tokens[error.position]
    fix = _remedy(tokens[: error.position], token, "TIMES" in error.expected)
    return StoryError(f"{token.value} was not expected here.", token.span, fix=fix)


def _remedy(before: list[Token], token: Token, after_value: bool) -> str:
    last = before[-1].value if before else ""
    is_operator = token.kind in ("SIGN", "TIMES")
    if token.value in ("truncated", "censored", "weighted"):
        return f"{token.value} comes after the whole distribution, at the end of a ~ line."
    if token.kind == "_OPEN_SQUARE" and last == "T":
        return "Write truncated(lower, upper), with inf for no bound."
    if is_operator and not before:
        return "To go on from the line before, end that line with the operator."
    if token.kind == "_COLON":
        return "A range is written 1..3, and a block starts with for each i:."
    if token.kind == "_GIVEN":
        return "A bar conditions, as in y | x ~ …. For either of two conditions write or."
    if before and after_value and token.kind in ("NAME", "NUMBER", "_OPEN"):
        return f"Put an operator or a comma between {last} and {token.value}."
    return _FORMS


def _check_depth(root: Node) -> None:
    level = [root]
    for _ in range(MAXIMUM_DEPTH):
        level = [child for node in level for child in tree.children(node)]
        if not level:
            return
    raise StoryError(
        f"this line chains more than {MAXIMUM_DEPTH} operations.",
        root.span,
        fix="Gather the columns in a vector, x = [a, b, …], and write w·x.",
    )
