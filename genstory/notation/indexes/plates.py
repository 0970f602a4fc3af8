"""In a `for each i:` block, each name that is drawn or defined has the block's index."""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import from_the_top, references
from genstory.syntax.tree import Index, Name, Node, Subscript


def without_plates(draft: Draft) -> Draft:
    indexes = {
        target.name: sentence.plates
        for sentence in draft.sentences
        if sentence.plates and sentence.relation
        for target in references(*sentence.left)
        if isinstance(target, Name)
    }

    def rule(node: Node) -> Node | None:
        if isinstance(node, Name) and node.name in indexes:
            return Subscript(node, indexes[node.name], span=node.span)
        return node if isinstance(node, Index) else None

    def subscripts_kept(node: Node) -> Node | None:
        if isinstance(node, Subscript):
            return replace(node, indexes=tuple(from_the_top(i, rule) for i in node.indexes))
        return rule(node)

    sentences = (replace(sentence, plates=()) for sentence in draft.sentences)
    return draft.with_sentences(from_the_top(sentence, subscripts_kept) for sentence in sentences)
