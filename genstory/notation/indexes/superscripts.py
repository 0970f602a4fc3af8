"""A superscript that cannot be a power is part of a name: `β^0`, `β^{(1)}`, `α^{age}`, `λ_i^X`."""

import re
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import PRODUCTS, factors_of, head_of, stem_of, substituted
from genstory.syntax import tree
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import Binary, Name, Node, Number


def raised_rows(draft: Draft) -> Draft:
    """Where a column is drawn as `r^t`, with no t in the data, that superscript is the row."""
    if any(name[-1] == "ᵗ" and draft.column(name[:-1]) for name in draft.lines):
        draft = draft.rewritten(_with_raised_t)
    letters = {
        x.right
        for s in draft.sentences
        for x in s.left
        if isinstance(x, Binary) and x.operator == "^" and stem_of(x.right) in ("t", "i", "n")
        if draft.column(stem_of(x.left)) and not draft.has_value(stem_of(x.right) or "")
    }

    def rule(node: Node) -> Node:
        is_row = isinstance(node, Binary) and node.operator == "^" and node.right in letters
        if is_row and isinstance(node, Binary) and stem_of(node.left):
            return tree.Index(node.left, (Name("i", span=node.span),), raised=True, span=node.span)
        return node

    return draft.rewritten(rule) if letters else draft


def _with_raised_t(node: Node) -> Node:
    if isinstance(node, Name) and node.name[1:].endswith("ᵗ"):
        power = Name("t", span=node.span)
        return Binary("^", replace(node, name=node.name[:-1]), power, span=node.span)
    return node


def raised_labels(draft: Draft) -> Draft:
    raised = {key[0] for key in map(_key, tree.walk(*draft.sentences)) if key and key[1].isupper()}
    draft = draft.rewritten(lambda node: _as_a_label(node, raised))
    nodes = list(tree.walk(*draft.sentences))
    labelled = {
        _key(target)
        for s in draft.sentences
        if s.relation
        for target in s.left
        if isinstance(target, Binary) and isinstance(target.right, Name)
    }
    drawn = (x for s in draft.sentences if s.relation == "~" for x in s.left)
    levels = {_key(x) for x in drawn if re.search(r"\^\([0-9]\)$", x.span.text)}  # b^(2), b^(3)
    for node in nodes:
        if (key := _key(node)) and isinstance(node, Binary):
            is_bracketed = node.span.text.endswith(")}") and key[1].isdecimal()
            is_bracketed = is_bracketed or (key in levels and len(levels) > 1)
            is_word = len(key[1]) > 2 and node.span.text.endswith("}") and key[1].isalpha()
            is_word = is_word and not is_letter(key[1]) and not key[0].isascii()
            labelled |= (
                {key}
                if key[1] == "0"
                or is_bracketed
                or (is_word and not draft.has_meaning(key[1]) and not draft.facts.presumed)
                else set()
            )
        elif isinstance(node, Binary) and node.operator in PRODUCTS:  # β^{age} age
            factors = factors_of(node)
            columns = {head_of(factor) for factor in factors}
            labelled |= {k for k in map(_key, factors) if k and len(k[1]) > 1 and k[1] in columns}
    labelled |= _paired_capitals(draft)
    draft = draft.rewritten(lambda node: _column_or_class(draft, node))
    chosen = {key for key in labelled if key and not draft.column(key[0]) and key[0] != "e"}
    counted = {stem for stem, label in chosen if label == "0"}

    def rule(node: Node) -> Node:
        key = _key(node)
        if (
            not key
            or not isinstance(node, Binary)
            or not (key in chosen or (key[0] in counted and key[1].isdecimal()))
        ):
            return node
        old = stem_of(node.left) or ""
        return substituted(
            node.left, {Name(old): Name("".join(key) + old.removeprefix(key[0]), span=node.span)}
        )

    return draft.rewritten(rule) if chosen else draft


def has_raised_labels(draft: Draft) -> bool:
    """As powers, neither part of `λ_i^A + λ_j^B` could be estimated."""
    pairs = _paired_capitals(draft)
    powers = (x for x in tree.walk(*draft.sentences) if isinstance(x, Binary) and _key(x) in pairs)
    parts = [stem_of(part) or "" for x in powers for part in (x.left, x.right)]
    return bool(parts) and all(draft.uses[n] == 1 and not draft.has_meaning(n) for n in parts)


def _paired_capitals(draft: Draft) -> set[tuple[str, str]]:
    keys = map(_key, tree.walk(*draft.sentences))
    capitals = {k for k in keys if k and k[1].isupper() and not draft.has_value(k[1])}
    return {k for k in capitals if any(k != other and k[0] == other[0] for other in capitals)}


def _as_a_label(node: Node, raised: set[str]) -> Node:
    """Beside `π^C`, `π^T` is no transpose."""
    match node:
        case tree.Unary("ᵀ", Name() as base) if head_of(base) in raised:
            return Binary("^", base, Name("T", span=node.span), span=node.span)
    return node


def _column_or_class(draft: Draft, node: Node) -> Node:
    """`r_i^C` is the column `r^C`, and `θ_j^c` has an element for each value of a given c."""
    match node:
        case Binary("^", Name(name), Name(label)):
            stem, _, letters = name.partition("_")
        case _:
            return node
    if f"{stem}^{label}" in draft.facts.headers:
        whole = Name(f"{stem}^{label}", form="quoted", span=node.span)
        indexes = tuple(Name(letter, span=node.span) for letter in letters)
        return tree.Subscript(whole, indexes, span=node.span) if letters else whole
    is_given = any(Name(label) in s.given and node in tree.walk(*s.right) for s in draft.sentences)
    if letters and is_given and draft.family_of(label) and draft.is_grouping(label):
        indexes = tuple(Name(index, span=node.span) for index in (label, letters))
        return tree.Subscript(Name(stem, span=node.span), indexes, span=node.span)
    return node


def _key(node: Node) -> tuple[str, str] | None:
    match node:
        case Binary("^", base, Name(label)) if stem := stem_of(base):
            return stem.partition("_")[0], label
        case Binary("^", base, Number(value)) if (stem := stem_of(base)) and value.is_integer():
            return stem.partition("_")[0], str(int(value))
    return None
