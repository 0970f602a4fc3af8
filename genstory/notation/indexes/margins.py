"""`Σ_i γ_ij = 0` with `Σ_j γ_ij = 0` is `margins(γ) = 0`."""

from collections import defaultdict

from genstory.notation.draft import Draft
from genstory.notation.terms import ZERO, call, indexes_of, stem_of
from genstory.syntax.tree import Name, Node, Reduction, Sentence


def with_margins(draft: Draft) -> Draft:
    sums: dict[Node, dict[Node, Sentence]] = defaultdict(dict)  # of each table, by the index
    for line in draft.sentences:
        match line:
            case Sentence((Reduction("sum", index, term=term),), "=", (value,)) if value == ZERO:
                sums[term][index] = line
    for table, lines in sums.items():
        if len(indexes_of(table)) == 2 and set(lines) == set(indexes_of(table)):
            first = next(iter(lines.values()))
            whole = call("margins", Name(stem_of(table) or "", span=table.span))
            kept = (s for s in draft.sentences if s not in lines.values())
            draft = draft.with_sentences((*kept, Sentence((whole,), "=", (ZERO,), span=first.span)))
    return draft
