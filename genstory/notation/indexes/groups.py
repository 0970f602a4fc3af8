"""`y_{i,1} = …` beside `y_{i,2} = …` are cases of the column j, where a row of y is one number."""

from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import stem_of, value_of
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Branch, Cases, Name, Node, Sentence, Subscript


def with_group_cases(draft: Draft) -> Draft:
    codes = {id(line): code for line in draft.sentences if (code := _code(draft, line))}
    group = draft.column("j")
    if not group or not codes or {*map(value_of, codes.values())} != {*group.labels}:
        return draft
    return draft.with_sentences(
        _as_a_case(line, codes[id(line)]) if id(line) in codes else line for line in draft.sentences
    )


def _code(draft: Draft, line: Sentence) -> Node | None:
    match line:
        case Sentence((Subscript(base, (Name("i"), tree.Number() as code)),), "=" | "~", (_,)):
            column = draft.column(stem_of(base))
            return code if column and not column.entry_shape else None
    return None


def _as_a_case(line: Sentence, code: Node) -> Sentence:
    group = Name("j", span=code.span)

    def rule(node: Node) -> Node:
        if isinstance(node, Subscript) and node.indexes == (Name("i"), code):
            return replace(node, indexes=(node.indexes[0], group))
        return node

    line = tree.rewrite(line, rule)
    branch = Branch(line.right[0], Binary("==", group, code, span=code.span), span=line.span)
    return replace(line, right=(Cases((branch,), span=line.span),))
