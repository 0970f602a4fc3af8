"""Letters that touch are a product where they cannot be one name: `Xβ`, `β₁x`, `βx_i`."""

import re
from dataclasses import replace
from functools import reduce

from genstory.errors import Span
from genstory.notation.draft import Draft, subjects_of
from genstory.notation.rates import coefficient_and_states, state_of
from genstory.notation.terms import ONE, from_the_top, minus, stem_of
from genstory.syntax import tree
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import BESIDE, Binary, Call, Index, Name, Node, Sentence, Subscript, Unary

_GREEK = "α-ωΑ-Ωϵϕϑ"
_PIECE = re.compile(
    rf"(?:[{_GREEK}]|[A-Za-z]+?(?=[_{_GREEK}0-9₀-₉]|$))[\u0300-\u036f]?"
    rf"(?:_?[0-9₀-₉]+(?:[ijkt](?=[{_GREEK}]|$))?|_[a-z]+$|_[A-Za-z])?"
)


def taken_apart(draft: Draft) -> Draft:
    stems = {name.partition("_")[0] for name in draft.names}
    lined = {name.partition("_")[0] for name in draft.lines}
    states = {state for s in draft.sentences if s.left and (state := state_of(s.left[0]))}
    return draft.with_sentences(
        _in_sentence(draft, s, stems, lined, states) for s in draft.sentences
    )


def _in_sentence(
    draft: Draft, sentence: Sentence, stems: set[str], lined: set[str], states: set[str]
) -> Sentence:
    is_rate = bool(sentence.left and state_of(sentence.left[0]))
    subjects = {name.partition("_")[0] for name in subjects_of(sentence)}
    is_formula = sentence.relation != "~" and any(isinstance(x, Call) for x in sentence.left)

    def is_known(piece: str, is_ascii: bool = False) -> bool:
        stem = piece.partition("_")[0]
        if stem in subjects and not is_formula and "_" not in piece:  # σy, in the line of y
            return False
        is_elsewhere = stem in stems and not is_ascii
        return is_elsewhere or stem in lined or draft.has_meaning(stem) or draft.has_meaning(piece)

    def pieces_of(node: Node, is_indexed: bool) -> list[Node]:
        if not isinstance(node, Name) or node.form == "quoted" or len(node.name) > 24:
            return []
        name = node.name
        if (
            is_rate
            and not name.isascii()
            and not draft.has_meaning(name)
            and (factors := coefficient_and_states(name, states))
        ):
            return _placed(node, factors)
        pieces = _PIECE.findall(name)
        has_row = is_indexed or bool(re.search("_[ijt]+$", name))
        if name.isascii() and len(pieces) == 1 and len(name.partition("_")[0]) == 2:  # bx_i
            is_idle = name[0] in draft.lines and not draft.uses[name[0]] and name[0] not in subjects
            has_row = has_row or (
                is_idle and not is_letter(name)
            )  # Wx, where W has a prior and no other use
            pieces = [name[0], name[1:]] if has_row or (is_formula and name[1:] in subjects) else []
        if len(pieces) < 2 or "".join(pieces) != name or draft.has_meaning(name):
            return []
        if name.partition("_")[0] in lined or draft.has_meaning(name.rpartition("_")[0]):
            return []
        words = [piece for piece in pieces if piece[0].isascii()]
        if name.isascii():
            is_product = (
                is_known(pieces[-1], is_ascii=True)
                and len(pieces[0].partition("_")[0]) < 8
                and bool(has_row or is_formula or "_" in pieces[0])
            )
        elif words:
            is_product = is_formula or all(map(is_known, words))
        else:
            is_product = is_formula or all(
                is_known(p) or p.partition("_")[0] in stems - subjects for p in pieces[1:]
            )
        return _placed(node, pieces) if is_product and name[0] != "Δ" else []

    def split(node: Node, is_indexed: bool = False) -> list[Node]:
        """The factors; what follows the name belongs to the last."""
        match node:
            case Binary("^", base, power) if parts := split(base):
                return [
                    *parts[:-1],
                    Binary("^", parts[-1], from_the_top(power, rule), span=node.span),
                ]
            case Index(base) | Subscript(base) | Unary("ᵀ", base) if parts := split(
                base, not isinstance(node, Unary)
            ):
                last = tree.with_children(node, lambda child: parts[-1] if child is base else child)
                return [*parts[:-1], last]
        return pieces_of(node, is_indexed)

    def rule(node: Node) -> Node | None:
        if change := _difference(draft, node):
            return change
        if parts := split(node):
            return reduce(lambda a, b: Binary(BESIDE, a, b, span=node.span), parts)
        return node if isinstance(node, Subscript) and stem_of(node) else None

    return from_the_top(sentence, rule)


def _difference(draft: Draft, node: Node) -> Node | None:
    """`Δy_t` is `y_t - y_{t-1}`, unless a column or a line has that name."""
    name, span = stem_of(node) or "", node.span
    stem, _, letter = name.removeprefix("Δ").partition("_")
    if (
        not name.startswith("Δ")
        or draft.column(f"Δ{stem}")
        or draft.column(name)
        or not draft.column(stem)
    ):
        return None
    row = node.indexes[0] if isinstance(node, Subscript) else Name(letter or "t", span=span)
    before = replace(minus(row, ONE), span=span)
    now, earlier = (Subscript(Name(stem, span=span), (i,), span=span) for i in (row, before))
    return Binary("-", now, earlier, span=span)


def _placed(node: Name, pieces: list[str]) -> list[Node]:
    """Each piece under its own letters, where the text is as it was typed."""
    span, start, placed = node.span, node.span.start, list[Node]()
    for piece in pieces:
        here = Span(span.source, start, start + len(piece))
        placed.append(Name(piece, span=here if here.text == piece else span))
        start += len(piece)
    return placed
