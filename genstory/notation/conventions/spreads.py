"""A book keeps to one convention for a Normal's spread, which some line of the story shows."""

from dataclasses import replace

from genstory.errors import listed
from genstory.library.families.continuous import GAMMA
from genstory.library.families.registry import family_key, find_family
from genstory.names import canonical
from genstory.notation.draft import Draft
from genstory.notation.identities import are_equal
from genstory.notation.laws.families import is_square
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    factors_of,
    head_of,
    over,
    stem_of,
    substituted,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Keyword, Name, Node

_PRECISIONS = ("tau", "lambda", "beta", "alpha", "gamma", "phi")
_VAGUE_PRECISION = 0.001  # as an sd or a variance about 0, it would fix the parameter
_WORDS = {"var": "a variance", "sd": "a standard deviation", "precision": "a precision"}


def with_one_convention(draft: Draft) -> Draft:
    laws = [
        x
        for s in draft.sentences
        if s.relation == "~"
        for x in tree.walk(*s.right)
        if _is_normal(x)
    ]
    shown = {law: kind for law in laws if isinstance(law, Call) and (kind := _shown(draft, law))}
    if not draft.facts.is_a_book or len(set(shown.values())) != 1:
        return draft
    example, kind = next(iter(shown.items()))
    changed = [x for x in laws if isinstance(x, Call) and _would_change(draft, x, kind)]

    def rule(node: Node) -> Node:
        if not isinstance(node, Call) or node not in changed:
            return node
        spread = Keyword(kind, node.arguments[1], span=node.arguments[1].span)
        return replace(node, arguments=node.arguments[:1], keywords=(spread,))

    if unsure := [
        to_text(law)
        for law in dict.fromkeys(changed)
        if law not in shown or value_of(law.arguments[1])
    ]:
        draft = draft.noted(
            f"In {listed(unsure)} the spread is read as {_WORDS[kind]}, as in {to_text(example)}. "
            "Write sd= or var= to say otherwise."
        )
    elif changed and _is_a_gamma_tau(draft, example.arguments[1]):
        said = f"In {to_text(example)} the spread has a Gamma prior, so it is read as a precision."
        draft = draft.noted(f"{said} Write sd= or var= to say otherwise.")
    return draft.rewritten(rule)


def _is_normal(node: Node) -> bool:
    family = find_family(node.name) if isinstance(node, Call) else None
    is_plain = isinstance(node, Call) and len(node.arguments) == 2 and not node.keywords
    return bool(is_plain and family and family.is_gaussian and not family.rank)


def _shown(draft: Draft, law: Call) -> str | None:
    spread = law.arguments[1]
    if is_square(spread) or _is_scaled_square(spread) or _is_a_reciprocal(draft, spread):
        return "var"
    if law.arguments[0] == ZERO and 0 < (value_of(spread) or 0) <= _VAGUE_PRECISION:
        return None if family_key(law.name) == "n" else "precision"
    if stem_of(spread) and (_is_a_precision(draft, spread) or _is_a_gamma_tau(draft, spread)):
        return "precision"
    return (
        "sd" if canonical(head_of(spread)) in ("sigma", "sd") and not _is_a_square(spread) else None
    )


def _is_a_reciprocal(draft: Draft, spread: Node) -> bool:
    """`1/τ` and `β⁻¹`."""
    letters = [x for x in tree.names_in(spread) if _has_the_letter(draft, x)]
    return len(letters) == 1 and are_equal(tree.rewrite(spread, _bare), over(ONE, letters[0]))


def _has_the_letter(draft: Draft, node: Node) -> bool:
    """Of a precision."""
    return canonical(head_of(node)) in _PRECISIONS and not draft.column(stem_of(node))


def _is_a_gamma_tau(draft: Draft, spread: Node) -> bool:
    return canonical(head_of(spread)) == "tau" and draft.family_of(stem_of(spread)) is GAMMA


def _is_a_square(name: Node) -> bool:
    return (stem_of(name) or "").partition("_")[2] in ("2", "sq")


def _is_scaled_square(node: Node) -> bool:
    """`σ²/κ` and `g σ²`, but not `1/σ²`."""
    top = node.left if isinstance(node, Binary) and node.operator == "/" else node
    return any(
        is_square(x) and canonical(head_of(tree.children(x)[0])) in ("sigma", "tau")
        for x in factors_of(top)
    )


def _is_a_precision(draft: Draft, spread: Node) -> bool:
    """A line says `σ = 1/√τ`, `σ² = 1/τ` or `τ = 1/σ²`."""
    name = Name(stem_of(spread) or "")
    for line in (s for s in draft.sentences if s.relation == "=" and len(s.right) == 1):
        left, right = (tree.rewrite(x, _bare) for x in (line.left[0], line.right[0]))
        sigmas = [x for x in tree.names_in(left, right) if canonical(head_of(x)) == "sigma"]
        if sigmas and sigmas[0] != name:
            truth = {name: over(ONE, Binary("^", sigmas[0], TWO))}
            if name in tree.names_in(left, right) and are_equal(
                *(substituted(x, truth) for x in (left, right))
            ):
                return True
    return False


def _bare(node: Node) -> Node:
    return node.base if isinstance(node, tree.Index) else node


def _would_change(draft: Draft, law: Call, kind: str) -> bool:
    """A matrix, a square and a 1 mean the same in any convention."""
    spread = law.arguments[1]
    usual = "var" if family_key(law.name) == "n" else "sd"
    is_sure = _shown(draft, law) is not None and not is_square(spread)
    is_sure = is_sure or (kind == "precision" and _has_the_letter(draft, spread))
    has_matrix = any(name.name[0].isupper() for name in tree.names_in(spread))
    return kind != usual and not has_matrix and (is_sure or (value_of(spread) or 1) != 1)
