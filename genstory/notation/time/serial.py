"""`cor(ε_ij, ε_ik) = ρ^|j-k|` makes a unit's errors a stationary autoregression of order 1."""

import re
from dataclasses import replace

from genstory.errors import StoryError
from genstory.notation.draft import Draft, constraint
from genstory.notation.laws.families import arguments_of, is_family
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    factors_of,
    head_of,
    minus,
    names,
    plus,
    product,
    references,
    stem_of,
    substituted,
    times,
)
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Sentence

_SERIAL = "{serial}"  # a call of the correlation, and of the letters of the unit and the time
_HEADS = {"cor": False, "corr": False, "cov": True}  # whether a variance multiplies the power


def with_serial_errors(draft: Draft) -> Draft:
    """Before the subscripts are read: the errors get their marginal law, and the line a mark."""
    for line in draft.sentences:
        match line:
            case Sentence((Call(head, (Name(one), Name(two))),), "=", (value,)) if (
                head.lower() in _HEADS and one[:-1] == two[:-1] and "_" in one[-3:-1]
            ):
                is_scaled = _HEADS[head.lower()]
                return _marked(draft, line, Name(one, span=line.span), two[-1], value, is_scaled)
            case Sentence((left,), "=", (value,)) if matrix := _over_the_rows(draft, left):
                if (whole := _whole(draft, line, matrix, value)) is not draft:
                    return whole
            case Sentence((Name(element),), "=", (value,)) if found := _of_a_matrix(draft, element):
                return _marked(
                    draft, line, replace(found[0], span=line.span), found[1], value, True
                )
    return draft


def _over_the_rows(draft: Draft, left: Node) -> str | None:
    """The C of `C_ij` or `C[i, j]`, where no column tells units apart."""
    found = re.fullmatch(r"(.+)(?:_ij|_\{ij\}|_\{i, j\}|\[i, j\])", to_text(left))
    return found[1] if found and not any(map(draft.column, "ij")) else None


def _whole(draft: Draft, line: Sentence, matrix: str, value: Node) -> Draft:
    """`y ~ N(Xβ, σ² C)`, with `C_ij = ρ^|i - j|`."""
    powers = [f for f in factors_of(value) if _is_a_decay(f, Name("i"), Name("j"))]
    for drawn in draft.sentences if len(powers) == 1 else ():
        match drawn:
            case Sentence((_,), "~", (Call(name, (mean, spread)),)) if is_family(name):
                factors = [*factors_of(spread), *factors_of(value)]
                rest = [f for f in factors if f not in (Name(matrix), *powers)]
                if len(rest) == len(factors) - 2 and not names(*rest) & {"i", "j"}:
                    law = replace(call("N", mean, product(rest)), span=drawn.right[0].span)
                    mark = Call(
                        _SERIAL, (tree.children(powers[0])[0], tree.Text("t")), span=line.span
                    )
                    kept = (s for s in draft.sentences if s is not line and s is not drawn)
                    new = replace(drawn, right=(law,)), constraint(mark, line)
                    return draft.with_sentences((*new, *kept))
    return draft


def _is_a_decay(node: Node, one: Node, two: Node) -> bool:
    gaps = [call("abs", Binary("-", *pair)) for pair in ((one, two), (two, one))]
    return isinstance(node, Binary) and node.operator == "^" and node.right in gaps


def _of_a_matrix(draft: Draft, element: str) -> tuple[Name, str] | None:
    """(e_ij, k) for `Σ_jk`, beside `e_i ~ N(0, Σ)`."""
    matrix, _, letters = element.partition("_")
    for line in draft.sentences if len(letters) == 2 else ():
        match line:
            case Sentence((Name(error),), "~", (Call(_, (_, Name(name))),)) if name == matrix:
                for order in (letters, letters[::-1]):
                    if error + order[0] in draft.names:
                        return Name(error + order[0]), order[1]
    return None


def _marked(
    draft: Draft, line: Sentence, error: Name, other: str, value: Node, is_scaled: bool
) -> Draft:
    letters = error.name.rpartition("_")[2]  # of the unit, if there is one, and of the time
    time = Name(letters[-1], span=line.span)
    powers = [f for f in factors_of(value) if _is_a_decay(f, time, Name(other))]
    variance = product(f for f in factors_of(value) if f not in powers)
    is_known = len(powers) == 1 and other not in names(variance)
    if not is_known or is_scaled == (variance == ONE):
        fix = "The one that is read is ρ^|j - k|. Random effects give equal correlations."
        raise StoryError("this correlation is not known here.", value.span, fix=fix)
    kept = [s for s in draft.sentences if s is not line]
    if variance != ONE:
        kept = [s for s in kept if not (s.relation == "~" and head_of(s.left[0]) == head_of(error))]
        kept.append(Sentence((error,), "~", (call("N", ZERO, variance),), span=line.span))
    mark = Call(_SERIAL, (tree.children(powers[0])[0], tree.Text(letters)), span=line.span)
    return draft.with_sentences((*kept, constraint(mark, line)))


def as_autoregression(draft: Draft) -> Draft:
    """Once the outcome has its Normal line."""
    for marked in draft.sentences:
        match marked.left:
            case (Call(name, (rho, tree.Text(letters))),) if name == _SERIAL:
                *unit, time = map(Name, letters)
                return _stepped(draft, marked, rho, unit, time if unit else Name("t"))
    return draft


def _stepped(draft: Draft, marked: Sentence, rho: Node, unit: list[Name], time: Name) -> Draft:
    lines = [s for s in draft.sentences if s.relation == "~" and draft.is_data(stem_of(s.left[0]))]
    read = arguments_of(lines[0].right[0]) if len(lines) == 1 and lines[0].right else None
    if not read or not read[0].is_gaussian or "var" not in read[1]:
        fix = "Write y_ij = … + ε_ij, with ε_ij ~ N(0, σ²)."
        raise StoryError("these errors are not those of a Normal outcome.", marked.span, fix=fix)
    line, mean, variance = lines[0], _written_out(draft, read[1]["mu"]), read[1]["var"]
    outcome = Name(stem_of(line.left[0]) or "", span=line.left[0].span)

    def at(root: Node, row: Node) -> Node:
        columns = {x for x in references(root) if isinstance(x, Name) and draft.column(x.name)}
        return substituted(root, {x: Index(x, (*unit, row), span=x.span) for x in columns})

    before = at(minus(outcome, mean), minus(time, ONE))
    rest = times(variance, minus(ONE, Binary("^", rho, TWO)))
    laws = {
        time: call("Normal", plus(mean, times(rho, before)), var=rest),
        ONE: call("Normal", mean, var=variance),
    }
    drawn = [replace(line, left=(at(outcome, row),), right=(law,)) for row, law in laws.items()]
    bound = constraint(Binary("<", call("abs", rho), ONE), marked)
    kept = (s for s in draft.sentences if s is not line and s is not marked)
    return draft.with_sentences((*drawn, *kept, *([bound] if stem_of(rho) else [])))


def _written_out(draft: Draft, mean: Node) -> Node:
    lines = ((x, draft.line_of(stem_of(x), "=")) for x in references(mean))
    return substituted(mean, {x: line.right[0] for x, line in lines if line})
