"""One spelling for each name, and for each part of it: `xᵢ` is `x_i`, and `mu_k` is `μ_k`."""

import re
import unicodedata
from dataclasses import replace

from genstory.names import canonical
from genstory.notation.draft import Draft
from genstory.syntax import tree
from genstory.syntax.tree import Name, Node

_LOWERED = re.compile("[₀-₉]*[ᵢⱼₖₗₘₙₚₛₜ][₀-₉ᵢⱼₖₗₘₙₚₛₜ]*")


def one_spelling(draft: Draft) -> Draft:
    def with_underscore(node: Node) -> Node:
        if not isinstance(node, Name) or node.form == "quoted" or not _LOWERED.search(node.name):
            return node
        typed = _LOWERED.sub(lambda m: "_" + unicodedata.normalize("NFKC", m[0]), node.name)
        return node if node.name in draft.facts.headers else replace(node, name=typed)

    draft = draft.rewritten(with_underscore)
    parts = (p for name in tree.names_in(*draft.sentences) for p in name.name.split("_"))
    first = {canonical(part): part for part in reversed([*parts])} | {"I": "I"}

    def respelled(node: Node) -> Node:
        if not isinstance(node, Name) or node == tree.ELLIPSIS:
            return node
        return replace(node, name="_".join(first[canonical(p)] for p in node.name.split("_")))

    return draft.rewritten(respelled)
