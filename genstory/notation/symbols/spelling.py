"""One spelling for each name, and for each part of it: `xᵢ` is `x_i`, and `mu_k` is `μ_k`."""

import re
import unicodedata
from dataclasses import replace

from genstory.names import canonical
from genstory.notation.draft import Draft
from genstory.notation.terms import ZERO, head_of, numbered
from genstory.syntax import tree
from genstory.syntax.tree import Name, Node

_HAT = "\u0302"
_LOWERED = re.compile("[₀-₉]*[ᵢⱼₖₗₘₙₚₛₜ][₀-₉ᵢⱼₖₗₘₙₚₛₜ]*")


def one_spelling(draft: Draft) -> Draft:
    def with_underscore(node: Node) -> Node:
        if not isinstance(node, Name) or node.form == "quoted" or not _LOWERED.search(node.name):
            return node
        typed = _LOWERED.sub(lambda m: "_" + unicodedata.normalize("NFKC", m[0]), node.name)
        return node if node.name in draft.facts.headers else replace(node, name=typed)

    def as_in_the_data(node: Node) -> Node:
        """`θ̂_i` is the column theta_hat."""
        if not isinstance(node, Name) or _HAT not in unicodedata.normalize("NFD", node.name):
            return node
        stem, bar, rest = unicodedata.normalize("NFD", node.name).partition("_")
        spelled = (canonical(stem.replace(_HAT, "")) + end for end in ("_hat", "hat"))
        header = next((x for x in spelled if x in draft.facts.headers), None)
        return (
            replace(node, name=header + bar + rest) if header and not draft.column(stem) else node
        )

    def as_numbered(node: Node) -> Node:
        """`Y₁` is the column Y_1."""
        if isinstance(node, Name) and node.name in draft.lines and (pair := numbered(node.name)):
            twins = {f"{pair[0]}{bar}{pair[1]}" for bar in ("", "_")} & {*draft.facts.headers}
            if len(twins) == 1 and not draft.column(node.name):
                return replace(node, name=twins.pop())
        return node

    def as_positive_part(node: Node) -> Node:
        """`x_i⁺`, where x is a column."""
        if not isinstance(node, Name) or node.name[-1:] != "⁺" or draft.has_meaning(node.name):
            return node
        bare = replace(node, name=node.name[:-1])
        is_known = draft.column(head_of(bare))
        return tree.Call("max", (bare, ZERO), span=node.span) if is_known else node

    def apart_from_sigma(node: Node) -> Node:
        if isinstance(node, Name) and node.name[:1] == "ς" and node.form != "quoted":
            return replace(node, name="varsigma" + node.name[1:])
        return node

    draft = draft.rewritten(with_underscore).rewritten(as_in_the_data).rewritten(as_numbered)
    draft = draft.rewritten(as_positive_part)
    if {"σ", "ς"} <= {name[:1] for name in draft.names}:
        draft = draft.rewritten(apart_from_sigma)
    parts = (p for name in tree.names_in(*draft.sentences) for p in name.name.split("_"))
    first = {canonical(part): part for part in reversed([*parts])} | {"I": "I"}

    def respelled(node: Node) -> Node:
        if not isinstance(node, Name) or node == tree.ELLIPSIS:
            return node
        return replace(node, name="_".join(first[canonical(p)] for p in node.name.split("_")))

    return draft.rewritten(respelled)
