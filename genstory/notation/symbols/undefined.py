"""A letter before a linear predictor, as in `θ(w·x)`, is a function that the story leaves out."""

from functools import partial

from genstory.errors import StoryError
from genstory.notation.draft import Draft
from genstory.notation.terms import ONE, as_applied, factors_of, names, negative, stem_of, terms_of
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Name, Node, Unary


def without_undefined_functions(draft: Draft) -> Draft:
    """As a factor it could not be told from the other coefficients, so none is meant."""
    if draft.facts.presumed:  # any letter may yet be a column
        return draft
    for node in tree.walk(*(x for sentence in draft.sentences for x in sentence.right)):
        match node:
            case Binary(tree.BESIDE, Binary("^", Name() as name, power), right) if (
                power == negative(ONE) and _is_redundant(draft, name, right, node.left)
            ):
                raise _undefined(name)
        as_applied(partial(_refuse, draft, node), node)
    return draft


def _refuse(draft: Draft, whole: Node, name: Name, argument: Node) -> None:
    others = [x for x in factors_of(tree.children(whole)[0]) if name.name not in names(x)]
    has_a_twin = any(_is_free(draft, x) and not draft.has_meaning(stem_of(x) or "") for x in others)
    if _is_redundant(draft, name, argument, name, has_a_twin):
        raise _undefined(name)


def _is_redundant(
    draft: Draft, name: Name, argument: Node, head: Node, has_a_twin: bool = False
) -> bool:
    touches = head.span.source[head.span.end :].lstrip(")}").startswith(("(", r"\left("))
    is_absorbed = all(any(_is_free(draft, x) for x in factors_of(t)) for t in terms_of(argument))
    is_alone = not draft.has_meaning(name.name) and draft.uses[name.name] == 1
    return touches and is_alone and (is_absorbed or has_a_twin)


def _is_free(draft: Draft, node: Node) -> bool:
    """A coefficient that stands nowhere else."""
    name = stem_of(node.operand if isinstance(node, Unary) else node)
    if name is None or draft.is_data(name) or name in draft.facts.constants:
        return False
    lines = draft.lines.get(name, [])  # a drawn effect has a scale, against which a factor counts
    return draft.uses[name] == 1 and all(s.relation == "~" and Name(name) in s.left for s in lines)


def _undefined(name: Name) -> StoryError:
    return StoryError(
        f"{name.name} has no line and no data, and as a factor it would be redundant.",
        name.span,
        fix=f"If it is a function, define it, as in {name.name}(u) = 1/(1 + exp(-u)). "
        f"For a product write {name.name}*(…).",
    )
