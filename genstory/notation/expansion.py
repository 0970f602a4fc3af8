"""A story as it was typed, to its plain form."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from genstory.errors import StoryError
from genstory.library.functions import find_function
from genstory.notation.draft import Draft, Facts, subjects_of
from genstory.notation.indexes.superscripts import has_raised_labels
from genstory.notation.laws.families import is_family
from genstory.notation.noise.equations import has_noisy_recursion
from genstory.notation.noise.thresholds import has_threshold
from genstory.notation.symbols.signs import FUNCTION_NAMES
from genstory.notation.symbols.spelling import one_spelling
from genstory.syntax import tree
from genstory.syntax.tokens import Vocabulary
from genstory.syntax.tree import Name, Node, Sentence

MAXIMUM_LINES, MAXIMUM_NODES = 300, 10_000


def vocabulary(is_custom: Callable[[str], bool]) -> Vocabulary:
    def is_function(name: str) -> bool:
        return is_custom(name) or name in FUNCTION_NAMES or find_function(name) is not None

    return Vocabulary(is_function, is_family)


def is_too_long(typed: Sequence[tree.Parsed]) -> bool:
    return len(typed) > MAXIMUM_LINES or any(islice(tree.walk(*typed), MAXIMUM_NODES, None))


def expanded(typed: Sequence[tree.Parsed], facts: Facts) -> Draft:
    from genstory.notation.rewrites import REWRITES  # a plain story does without their import

    if is_too_long(typed):
        size = f"{MAXIMUM_LINES} lines or {MAXIMUM_NODES:,} terms"
        fix = "Use vectors and indexes in place of repeated lines, or write the plain form."
        raise StoryError(
            f"a story in a book's notation has more than {size}.", typed[-1].span, fix=fix
        )
    draft = Draft(tuple(map(tree.as_sentence, typed)), facts)
    equations = (name for s in draft.sentences if s.relation == "=" for name in subjects_of(s))
    stems = (name.rpartition("_")[0] for name in draft.lines if not draft.column(name))
    if any(map(draft.column, (*equations, *filter(None, stems)))):  # as y = …, or y_ks ~ …
        draft = replace(draft, facts=replace(facts, is_a_book=True))
    for rewrite in REWRITES:
        draft = rewrite(draft)
    return draft


def plain_form(draft: Draft) -> tuple[tree.Statement, ...]:
    """The statements, each node with a place in the text that was typed."""
    statements = []
    for sentence in draft.sentences:
        statement = tree.as_statement(_placed(sentence, sentence))
        if isinstance(statement, Sentence) or not tree.is_plain(statement):
            raise _left_over(statement)
        statements.append(statement)
    return tuple(statements)


def is_always_notation(typed: Sequence[tree.Parsed], facts: Facts) -> bool:
    """Whether a story that also binds as it stands would be misread so.

    A drawn `theta_i` would be one number for all rows, and `Bernoulli(z > 0)` has no gradient.
    """
    draft = one_spelling(Draft(tuple(map(tree.as_sentence, typed)), facts))
    drawn = (name for name in draft.lines if draft.line_of(name, "~") and not draft.is_data(name))
    is_pooled = any(name.endswith("_i") for name in drawn)
    signs = (has_threshold, has_noisy_recursion, has_raised_labels)
    return is_pooled or any(sign(draft) for sign in signs)


def _placed[Kind: Node](node: Kind, parent: Node) -> Kind:
    here = node if node.span.source else replace(node, span=parent.span)
    here = replace(here, form="bare") if isinstance(here, Name) and here.form == "braced" else here
    return tree.with_children(here, lambda child: _placed(child, here))


def _left_over(statement: Node) -> StoryError:
    inner = [
        node
        for node in tree.walk(statement)
        if not tree.is_plain(tree.with_children(node, lambda _: tree.Number(0)))
    ]
    node = inner[-1]
    fixes = {
        tree.Conditional: "A bar stands in y | x ~ …, or in P(y = 1 | x) = ….",
        tree.Set: "Use round brackets to group, and square ones for a vector.",
        Name: "Write x_1, …, x_n ~ …, or β_1 x_1 + … + β_p x_p.",
    }
    fix = fixes.get(type(node), "Write y ~ … to draw, m = … to define, or p(θ) ∝ … for a density.")
    return StoryError("this notation has no meaning here.", node.span, fix=fix)
