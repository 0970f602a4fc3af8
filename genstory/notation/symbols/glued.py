"""Letters that touch are a product where they cannot be one name: `Xβ`, `β₁x`, `βx_i`."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from genstory.errors import Span
from genstory.names import SHORT_WORDS
from genstory.notation.draft import Draft, subjects_of
from genstory.notation.rates import coefficient_and_states, state_of
from genstory.notation.terms import from_the_top, head_of, numbered, stem_of
from genstory.syntax import tree
from genstory.syntax.latex import is_latex
from genstory.syntax.symbols import is_letter
from genstory.syntax.tokens import RAISED_LETTERS
from genstory.syntax.tree import BESIDE, Binary, Call, Index, Name, Node, Sentence, Subscript, Unary

_GREEK = "α-ωΑ-Ωϵϕϑ"
_PIECE = re.compile(
    rf"Δ?(?:[{_GREEK}]|[A-Za-z]+?(?=[_{_GREEK}0-9₀-₉]|$))[\u0300-\u036f]?"
    rf"(?:_?[0-9₀-₉]+(?:[ijkt](?=[{_GREEK}]|$))?|_[a-z][a-z0-9]*$|_[A-Za-z])?"
)

_RAISED = re.compile(f"(.+?)([{RAISED_LETTERS}]+)(.*)")
_CLOSER = re.compile(r" *(?:\\[a-z]+)?[)\]]")
_THREE = re.compile(f"([a-z{_GREEK}])([a-z{_GREEK}])([A-Z](?:_[ijt]+)?)")
_LONGEST = 24


def taken_apart(draft: Draft) -> Draft:
    stems = {name.partition("_")[0] for name in draft.names}
    lined = {name.partition("_")[0] for name in draft.lines}
    heads = (x.name for s in draft.sentences for x in s.left if isinstance(x, Call))
    stems |= {head[2:] for head in heads if head[:2] in ("f_", "p_")}  # the W of f_W(w)
    states = {state for s in draft.sentences if s.left and (state := state_of(s.left[0]))}
    letters = {name[-1] for name in draft.names if name[-2:-1] == "_"}
    is_tex = any(is_latex(sentence.span.source) for sentence in draft.sentences[:1])
    story = _Story(draft, stems, lined, states, letters, is_tex)
    return draft.with_sentences(_Line(story, s).rewritten(s) for s in draft.sentences)


@dataclass(frozen=True, eq=False)
class _Story:
    draft: Draft
    stems: set[str]  # of all names
    lined: set[str]  # those that have a line
    states: set[str]  # of differential equations
    letters: set[str]  # that are some name's whole subscript
    is_latex: bool  # where letters that touch are always set as a product


@dataclass(frozen=True, eq=False)
class _Line:
    story: _Story
    sentence: Sentence
    in_exponent: bool = False

    @cached_property
    def _subjects(self) -> set[str]:
        return {name.partition("_")[0] for name in subjects_of(self.sentence)}

    @cached_property
    def _is_formula(self) -> bool:
        line = self.sentence
        return line.relation != "~" and any(isinstance(x, Call) for x in line.left)

    def rewritten[Kind: Node](self, root: Kind) -> Kind:
        return from_the_top(root, self._rule)

    def _rule(self, node: Node) -> Node | None:
        if parts := self._split(node):
            return reduce(lambda a, b: Binary(BESIDE, a, b, span=node.span), parts)
        match node:
            case Subscript(Binary(tree.BESIDE, Name(one), Name(two)), _) if len(
                one + two
            ) == 2 and re.fullmatch(f"[{_GREEK}]+", one + two):
                return replace(node, base=Name(one + two, span=node.base.span))  # (αβ)_ij, typeset
            case Call("exp", (power,)):
                return replace(node, arguments=(self._exponent(power),))
            case Binary("^", base, power):
                return replace(node, left=self.rewritten(base), right=self._exponent(power))
        return node if isinstance(node, Subscript) and stem_of(node) else None

    def _exponent(self, node: Node) -> Node:
        return replace(self, in_exponent=True).rewritten(node)

    def _split(self, node: Node, is_indexed: bool = False) -> list[Node]:
        """The factors; what follows the name belongs to the last."""
        match node:
            case Binary("^", base) | Unary("ᵀ", base) | Subscript(base) if _is_bracketed(base):
                return []
            case Binary("^", base, power) if parts := self._split(base):
                return [*parts[:-1], Binary("^", parts[-1], self._exponent(power), span=node.span)]
            case Index(base) | Subscript(base) | Unary("ᵀ", base) if parts := self._split(
                base, not isinstance(node, Unary)
            ):
                last = tree.with_children(node, lambda child: parts[-1] if child is base else child)
                return [*parts[:-1], last]
            case Name(name) if node.form != "quoted" and len(name) <= _LONGEST:
                if not self.story.draft.has_meaning(name):
                    return self._powers(node) or [*_placed(node, self._factors(node, is_indexed))]
        return []

    def _powers(self, node: Name) -> list[Node]:
        """`aLᵇe`, where the story knows L or b."""
        found = _RAISED.fullmatch(node.name)
        if not found:
            return []
        head, power, tail = _placed(node, list(found.groups()))
        power = replace(power, name=unicodedata.normalize("NFKC", power.name))
        *before, base = self._split(head, is_indexed=True) or [head]
        has_data = any(map(self.story.draft.column, (stem_of(base), head_of(tail))))
        if not (self._is_known(power.name) or has_data):
            return []
        after = self._split(tail) or [tail] if tail.name else []
        return [*before, Binary("^", base, self._exponent(power), span=node.span), *after]

    def _is_known(self, piece: str, is_indexed: bool = True, is_ascii: bool = False) -> bool:
        stem, draft = piece.removeprefix("Δ").partition("_")[0], self.story.draft
        if stem in self._subjects and not (self._is_formula or is_indexed or "_" in piece):
            return False  # σy, in the line of y
        is_elsewhere = stem in self.story.stems and not is_ascii
        is_own = stem in self.story.lined or draft.has_meaning(stem)
        twin = stem + re.sub("[^0-9]", "", piece)  # X_{t2} is the column X2
        header = "{}_{}".format(*numbered(piece) or ("", ""))  # X₂ is the column X_2
        return is_elsewhere or is_own or any(map(draft.has_meaning, (piece, twin, header)))

    def _factors(self, node: Name, is_indexed: bool) -> list[str]:
        name, story = node.name, self.story
        is_rate = self.sentence.left and state_of(self.sentence.left[0]) and not name.isascii()
        if is_rate and (factors := coefficient_and_states(name, story.states)):
            return factors
        stem, pieces = name.partition("_")[0], _PIECE.findall(name)
        if re.search("[₀-₉]t$", name) and story.draft.column("t"):  # λ₁t, though β_1t has an index
            pieces = [*_PIECE.findall(name[:-1]), "t"]
        own = {subject[-1] for subject in subjects_of(self.sentence) if subject[-2:-1] == "_"}
        if re.search("[₀-₉].$", name) and name[-1] in own:  # β_i = a₀ + a₁i
            return [name[:-1], name[-1]]
        if pieces[1:] and "".join(pieces) == name and self._spells_columns(pieces[-1]):
            return [*pieces[:-1], *pieces[-1]]
        has_row = is_indexed or bool(re.search("_[ijt]+$", name))
        is_owned = stem in story.lined or story.draft.has_meaning(name.rpartition("_")[0])
        if is_owned and not re.search(f"_[ijt]+[{_GREEK}]", name):  # x_bar, but x_iβ
            return []
        if (found := _THREE.fullmatch(name)) and self._is_a_triple(*found.groups()):
            return list(found.groups())
        if name.isascii() and len(pieces) == 1 and len(stem) == 2:
            return [name[0], name[1:]] if self._is_a_pair(node, has_row) else []
        if len(pieces) < 2 or "".join(pieces) != name or pieces[-1].startswith("star"):
            return []
        is_index = pieces[-1] in story.letters and not story.draft.has_meaning(pieces[-1])
        if is_index and "_" in pieces[-2] and pieces[-2][-1].isdecimal():  # α_0m beside Z_m
            return []
        return pieces if self._is_a_product(pieces, has_row, is_indexed) else []

    def _is_a_triple(self, first: str, second: str, last: str) -> bool:
        """`ahN` beside a or `aN`: a letter of the story, another, and a column in a capital."""
        draft = self.story.draft
        return bool({first, first + last} & draft.names) and draft.column(last[0]) is not None

    def _spells_columns(self, word: str) -> bool:
        """The AM of `θ₃AM`."""
        draft = self.story.draft
        return (
            len(word) > 1
            and not word.islower()
            and not self._is_known(word)
            and all(map(draft.column, word))
        )

    def _is_a_pair(self, node: Name, has_row: bool) -> bool:
        """`bx_i`, `exp(-kt)`, and `Wx` where x is a vector or either has no other use."""
        draft, first, second = self.story.draft, node.name[0], node.name[1:]
        is_a_word = node.name in SHORT_WORDS or not node.name.islower()
        are_named = {first, second} <= draft.names - self._subjects and not is_a_word
        if are_named and not (draft.column(first) or draft.column(second) or is_letter(node.name)):
            return True  # 2pq
        if not self._is_known(second, has_row, is_ascii=True) or is_letter(node.name):
            return False
        if (matrix := draft.column(first)) and matrix.entry_shape:
            return True
        column = draft.column(second)
        is_idle = any(self._is_idle(x) for x in (first, second))
        is_typeset = self.story.is_latex and node.span.text == node.name
        is_cased = first.islower() and second.isupper() and draft.facts.is_a_book  # aS
        is_sure = column and (column.entry_shape or self.in_exponent or is_typeset or is_cased)
        is_own = self._is_formula and second in self._subjects
        return bool(has_row or is_idle or is_own or (is_sure and node.name not in SHORT_WORDS))

    def _is_idle(self, name: str) -> bool:
        """Whether the name has a line, and no other line uses it."""
        own, uses = self.story.draft.lines.get(name, []), self.story.draft.uses[name]
        within = sum(x.name == name for line in own for x in tree.names_in(*line.right))
        return bool(own) and uses == within and name not in self._subjects

    def _is_a_product(self, pieces: list[str], has_row: bool, is_indexed: bool) -> bool:
        if "".join(pieces).isascii():
            return (
                self._is_known(pieces[-1], is_indexed, is_ascii=True)
                and len(pieces[0].partition("_")[0]) < 8
                and (has_row or self._is_formula or "_" in pieces[0])
            )
        if self._is_formula:
            return True
        # A coefficient such as the a₁ of `a₁y` need stand nowhere else.
        words = [p for p in pieces if p[0].isascii() and not (numbered(p) and p is not pieces[-1])]
        if words:
            return all(self._is_known(word, is_indexed) for word in words)
        others = self.story.stems - self._subjects
        return (
            all(map(numbered, pieces))
            or all(  # ν₀σ₀
                self._is_known(p, is_indexed) or p.partition("_")[0] in others for p in pieces[1:]
            )
        )


def _is_bracketed(node: Node) -> bool:
    """The λt of `(λt)^β`, and the αβ of `(αβ)_ij`."""
    before, after = node.span.source[: node.span.start], node.span.source[node.span.end :]
    return before[-9:].rstrip()[-1:] in ("(", "[") and bool(_CLOSER.match(after[:20]))


def _placed(node: Name, pieces: list[str]) -> list[Name]:
    """Each piece under its own letters, where the text is as it was typed."""
    span, start, placed = node.span, node.span.start, list[Name]()
    for piece in pieces:
        here = Span(span.source, start, start + len(piece))
        placed.append(Name(piece, span=here if here.text == piece else span))
        start += len(piece)
    return placed
