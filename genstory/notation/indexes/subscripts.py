"""Which subscripts are indexes, as in `x_ij`, and which are part of a name, as in `σ_y`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from genstory.notation.draft import Draft, subjects_of
from genstory.notation.terms import (
    PRODUCTS,
    factors_of,
    from_the_top,
    names,
    numbered,
    stem_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Number, Sentence, Subscript

_USUAL = frozenset("ijknt")  # indexes, wherever they stand on a column
_POSSIBLE = _USUAL | frozenset("lmcdgprs")  # indexes, where the name has others
_MOST_LETTERS = 4


def with_indexes(draft: Draft) -> Draft:
    """Each name that has an index becomes a `Subscript` of its stem."""
    draft = draft.rewritten(_raised_letters(draft))
    letters, plain = _index_letters(draft), _plain_names(draft)

    stems = {name.partition("_")[0] for name in draft.lines}

    def parts_of(text: str, like: Node) -> list[Node] | None:
        if len(text) > 1 and draft.is_grouping(text):
            return [Name(text, span=like.span)]
        parts = re.findall("[0-9]+|.", text)
        is_index = [
            part in letters or draft.is_grouping(part) for part in parts if not part.isdecimal()
        ]
        if (
            not is_index
            or not all(is_index)
            or len(set(parts)) != len(parts)
            or len(parts) > _MOST_LETTERS
        ):
            return None
        return [Name(part, span=like.span) for part in parts]

    def index_parts(index: Node) -> list[Node]:
        """One or more indexes, from what stood between two commas."""
        match index:
            case Name(text) if "_" not in text and not draft.has_meaning(text):
                is_run = len(text) <= _MOST_LETTERS and set(text) <= letters | set("0123456789")
                return (is_run and parts_of(text, index)) or [index]
            case Index(Name() as column, (Name("i"),) | (Name("i"), Name("j")), False) if (
                "_" not in column.name
            ):
                return [Subscript(column, index.indexes, span=index.span)]
            case Number(value) if value.is_integer():
                return [Name(str(int(value)), span=index.span)]
            case Binary("+" | "-", left, _):  # it-1
                *others, last = index_parts(left)
                return [*others, replace(index, left=last)]
            case Binary("*", Number() as left, right):  # 0j[i]
                return [*index_parts(left), *index_parts(right)]
            case Call(name, (Name(row),)) if row in letters and not draft.facts.is_function(name):
                return [Subscript(Name(name, span=index.span), index.arguments, span=index.span)]
        return [from_the_top(index, rule)]

    def rule(node: Node) -> Node | None:
        match node:
            case Name(name) if "_" in name[1:] and node.form != "quoted" and name not in plain:
                stem, _, text = name.rpartition("_")
                is_whole = draft.column(name) or name in draft.facts.constants
                if not is_whole and (parts := parts_of(text, node)):
                    return _joined(
                        draft, from_the_top(Name(stem, span=node.span), rule), parts, node
                    )
            case Subscript(Name(stem), (Subscript(Name(owner)) | Name(owner),)) if (
                (owner := owner.partition("_")[0]) in stems
                and _is_scale(stem)
                and _is_parameter(draft, owner)
            ):
                return Name(f"{stem}_{owner}", span=node.span)  # σ_{α_j}
            case Index(Name(name) as base, rows, False) if "_" in name and _are_rows(rows, letters):
                inner = rule(base)  # α_j[i] is α_{j[i]}
                if isinstance(inner, Subscript):
                    return replace(inner, span=node.span)
            case Subscript(Name("I") as base, (Name(size),)) if (
                "_" in size and not draft.has_meaning("I")
            ):
                return base  # I_{n_i}
            case Subscript(Name(stem), (Name(label), *rest)) if rest[-1:] in (
                [Name("i")],
                [Name("t")],
            ) and (
                label.isalpha()
                and label not in letters | _POSSIBLE
                and not draft.has_meaning(label)
            ):
                return rule(
                    replace(node, base=Name(f"{stem}_{label}", span=node.span), indexes=tuple(rest))
                )  # k_{a,i}
            case Subscript(base, indexes, raised):
                parts = [part for index in indexes for part in index_parts(index)]
                return _joined(draft, from_the_top(base, rule), parts, node, raised)
            case Index(base, indexes, True) if not draft.column("i"):
                return _joined(draft, from_the_top(base, rule), list(indexes), node, raised=True)
        return None

    def in_sentence(sentence: Sentence) -> Sentence:
        return from_the_top(sentence, rule)

    return draft.with_sentences(map(in_sentence, draft.sentences))


def _are_rows(indexes: tuple[Node, ...], letters: set[str]) -> bool:
    is_one = indexes[1:] == () or indexes == (Name("i"), Name("j"))
    return is_one and all(isinstance(x, Name) and x.name in letters for x in indexes)


def _joined(draft: Draft, base: Node, parts: list[Node], like: Node, raised: bool = False) -> Node:
    """Digits, and words that index nothing, stay in the name: `β_{0j}` is `β_0` at j."""
    if parts == [Name("+")]:  # (t_ij)₊
        return Subscript(base, (*parts,), span=like.span)
    if isinstance(base, Subscript):
        parts = [*parts, *base.indexes] if raised else [*base.indexes, *parts]
        raised, base = raised or base.raised, base.base
    kept = [
        p
        for p in parts
        if isinstance(p, Name)
        and (p.name.isdecimal() or (len(p.name.rstrip("ʹ")) > 1 and not draft.has_meaning(p.name)))
    ]
    if isinstance(base, Name) and len(parts) > 1 and not kept:  # σ_{y,i} and θ_{y|x} are y's own
        owner = stem_of(parts[0]) or ""
        is_own = any(
            like.span in (n.span for n in tree.walk(*line.right))
            for name, lines in draft.lines.items()
            if name.partition("_")[0] == owner
            for line in lines
        )
        kept = (
            [Name(owner)]
            if is_own and parts[0] == Name(owner) and len(owner) == 1 and draft.is_data(owner)
            else []
        )
    if isinstance(base, Name) and kept:
        base = Name("_".join([base.name, "".join(p.name for p in kept)]), span=base.span)
        parts = [part for part in parts if part not in kept]
        twin = base.name.replace("_", "")  # y_{1t} is the column y1
        base = (
            replace(base, name=twin) if draft.column(twin) and not draft.column(base.name) else base
        )
    return Subscript(base, tuple(parts), raised, span=like.span) if parts else base


def _raised_letters(draft: Draft) -> Callable[[Node], Node]:
    """`x^(n)` is a row, where a left side has it."""

    def letter_of(node: Node) -> str | None:
        match node:
            case Binary("^", _, Name(letter) as power) if len(
                letter
            ) == 1 and node.span.text.endswith(")"):
                return None if draft.column(letter) else power.name
        return None

    rows = {letter_of(t) for s in draft.sentences if s.relation for t in s.left} - {None}

    def rule(node: Node) -> Node:
        if rows and isinstance(node, Binary) and letter_of(node) in rows:
            return Subscript(node.left, (node.right,), raised=True, span=node.span)
        return node

    return rule


def _bound_letters(draft: Draft) -> Iterator[str]:
    """Those that a range, a sum, a bar or a bracket makes indexes."""
    for node in tree.walk(*draft.sentences):
        match node:
            case tree.Range(letter) | tree.Reduction(_, Name(letter)):
                yield letter
            case Binary(tree.MEMBER, Name(letter), tree.Set()) if not draft.lines.get(letter):
                yield from [letter] if draft.column(letter) is None or letter in _POSSIBLE else []
            case Sentence(given=given, plates=plates):
                yield from names(*plates, *(c for c in node.clauses if isinstance(c, Name)))
                values = (c.right for c in given if isinstance(c, Binary) and c.operator == "==")
                yield from (
                    v.name for v in values if isinstance(v, Name) and not draft.has_meaning(v.name)
                )
            case Subscript(_, indexes) | Index(_, indexes):
                for text in names(*indexes):
                    run = text.rpartition("_")[2]
                    is_run = len(run) <= 3 and set(run) <= _POSSIBLE and not draft.has_meaning(run)
                    yield from run if is_run else ""


def _index_letters(draft: Draft) -> set[str]:
    letters = set(_bound_letters(draft))
    indexed = {stem_of(n) for n in tree.walk(*draft.sentences) if isinstance(n, Index | Subscript)}
    indexed |= {name.partition("_")[0] for name in indexed if name}  # b_field[i]
    indexed |= {pair[0] for name in draft.names if (pair := numbered(name))}
    stems: dict[str, set[str]] = defaultdict(set)  # that each letter stands on
    subscripts: dict[str, set[str]] = defaultdict(set)  # that stand on each stem
    split = [
        (name, *name.rpartition("_")[::2]) for name in draft.names if draft.column(name) is None
    ]
    split = [(name, stem, re.sub("[0-9]", "", text)) for name, stem, text in split if stem]
    split = [(name, stem, text) for name, stem, text in split if len(text) <= 3]
    for _, stem, text in split:
        subscripts[stem].add(text)
        for letter in text:
            stems[letter].add(stem)
    for name, stem, text in split:
        lines, usual = draft.lines.get(name, []), set(text) <= _USUAL
        is_drawn = any(line.relation == "~" for line in lines)
        if (column := draft.column(stem)) is not None:
            is_derived = any(stem in names(*line.right) for line in lines)  # x_c = x - mean(x)
            is_labelled = bool(lines) and (
                draft.column(text) is not None or len(stems[text]) > 2
            )  # D_x, deaths at age x
            is_shared = all(len(stems[letter]) > 1 for letter in text)
            is_index = not is_derived and (
                usual or ((bool(lines) or is_shared) and set(text) <= _POSSIBLE)
            )
            is_constant = (
                not lines and len(subscripts[stem]) > 1 and all(len(stems[c]) == 1 for c in text)
            )  # u_n beside u_t
            is_index = is_index and not (
                is_constant and text not in ("i", "t") and len(text) == 1 and not column.entry_shape
            )
            is_index = is_index or (
                bool(lines)
                and len(text) > 1
                and all(c in _POSSIBLE or draft.is_grouping(c) for c in text)
            )
            is_index = is_index or (is_labelled and not is_derived and len(text) == 1)
        elif is_drawn and not draft.uses[name] and stem in indexed and re.fullmatch("[a-z]", text):
            is_index = not draft.has_meaning(text)  # the prior of a_{user[i]}, as a_u
        elif lines and set(text) <= _POSSIBLE:
            is_reused = stem in indexed or stem in draft.names or len(subscripts[stem]) > 1
            is_alone = not draft.uses[name] and is_drawn
            is_index = (
                set(text) <= set("ij")
                or (is_reused and (usual or is_alone))
                or (usual and draft.facts.presumed)
            )
            is_index = is_index or (text == "t" and f"{stem}_c" not in draft.names)
        else:
            is_index = len(text) > 1 and set(text) <= set("ijk")
        letters |= set(text) if is_index else set()
    return letters


def _plain_names(draft: Draft) -> set[str]:
    """Names whose subscript says what they belong to: `σ_y` in y's line, and `β_x` beside x."""
    plain: set[str] = set()
    for sentence in draft.sentences:
        subjects = {
            part for name in subjects_of(sentence) for part in (name, name.rpartition("_")[0])
        }
        groups = {name.rpartition("_")[2] for name in names(*sentence.left)}
        owners = subjects | {word for word in groups if len(word) > 1}
        for name in names(*sentence.right):
            stem, _, owner = name.rpartition("_")
            is_effect = draft.column(stem) is not None or (
                name in draft.lines and owner not in subjects and not _is_scale(stem)
            )
            is_a_cell = name not in draft.lines and len(owner) > 1 and set(owner) <= _USUAL  # γ_ij
            plain |= {name} if stem and owner in owners and not (is_effect or is_a_cell) else set()
            is_prior = sentence.relation == "~" and not any(map(draft.is_data, subjects))
            plain |= (
                {name}
                if is_prior and len(owner) > 2 and _is_scale(stem) and not _is_centre(draft, name)
                else set()
            )
        for node in tree.walk(*sentence.right):
            if isinstance(node, Binary) and node.operator in PRODUCTS:
                factors = {
                    name.name
                    for factor in factors_of(node)
                    for name in tree.names_in(factor)[:1]
                    if not isinstance(factor, Binary) or factor.operator == "^"
                }
                factors |= {
                    name
                    for factor in factors_of(node)
                    if isinstance(factor, Binary)
                    for name in names(factor)
                    if draft.column(name.rpartition("_")[0] or name)
                }
                columns = {part for name in factors for part in (name, name.rpartition("_")[0])}
                plain |= {
                    n
                    for n in factors
                    if "_" in n
                    and n.rpartition("_")[2] in columns
                    and draft.column(n.rpartition("_")[0]) is None
                    and n.rpartition("_")[2] not in ("i", "j", "t")
                }
    return plain


def _is_parameter(draft: Draft, stem: str) -> bool:
    """Whether the stem is drawn from a family of real numbers, so that it indexes nothing."""
    families = (draft.family_of(name) for name in draft.lines if name.partition("_")[0] == stem)
    return any(family and not (family.is_discrete or family.labelled) for family in families)


def _is_centre(draft: Draft, name: str) -> bool:
    """`μ_district`, itself drawn about a mean that is unknown, is one for each district."""
    line = draft.line_of(name, "~")
    return name.startswith(("μ", "mu")) and bool(line and names(*line.right))


def _is_scale(stem: str) -> bool:
    return stem in ("σ", "sigma", "τ", "tau", "s", "sd", "μ", "mu")
