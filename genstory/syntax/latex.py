r"""LaTeX to the Unicode that the tokens are cut from, with the way back to what was typed."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from genstory.errors import Span, StoryError

MAXIMUM_GROUPS = 100  # braces inside one another; the printer spends two on each bracket
INVISIBLE_TIMES = "\u2062"  # before a bracket that is neither a call nor an index

# How a name or a label is written in mathematics, since MathJax and TeX disagree inside \text.
ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\backslash ",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
    " ": r"\ ",
    "-": r"\text{-}",
    "`": r"\text{'}",
}
_UNESCAPES = {written: character for character, written in ESCAPES.items()}
_ESCAPED = re.compile("|".join([*map(re.escape, _UNESCAPES), r"\\text\{(.)\}", r"\{\\(\w+)\}"]))


def _table(rows: dict[str, str]) -> dict[str, str]:
    return {name: text for text, names in rows.items() for name in names.split()}


_LETTERS = {
    name: unicodedata.lookup(f"GREEK {size} LETTER {word.upper().replace('LAMBDA', 'LAMDA')}")
    for word in "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
    "sigma tau upsilon phi chi psi omega".split()
    for name, size in ((word, "SMALL"), (f"var{word}", "SMALL"), (word.title(), "CAPITAL"))
} | {"ell": "ℓ", "varsigma": "ς"}
_SYMBOLS = _table(
    {
        "~": "sim thicksim",
        "∝": "propto",
        "|": "mid vert lvert rvert",
        "‖": "| Vert lVert rVert",
        "·": "cdot bullet",
        "*": "times ast star odot",
        "/": "div",
        "≤": "le leq leqslant",
        "≥": "ge geq geqslant",
        "≠": "ne neq",
        "<": "lt",
        ">": "gt",
        "=": "equiv coloneqq triangleq",
        "←": "leftarrow gets",
        "≈": "approx",
        "∈": "in",
        "∀": "forall",
        "∞": "infty",
        "…": "dots ldots cdots dotsc dotsb",
        "∑": "sum",
        "∇": "nabla",
        "∏": "prod",
        "∫": "int",
        "±": "pm",
        "⊥": "perp bot indep",
        "ᵀ": "top intercal prime",
        "{": "{ lbrace",
        "}": "} rbrace",
        "[": "lbrack",
        "]": "rbrack",
        "⟨": "langle",
        "⟩": "rangle",
        ":": "colon",
        "_": "_",
        "  ": "quad qquad",
        " ": ", ; : > ( ) enspace thinspace nonumber notag displaystyle textstyle",
        "": "! limits nolimits left right middle big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr "
        "Biggl Biggr bigm rm bf it cal",
        "\n": "[ ] newline item",
        " and ": "land",
        "∧": "wedge",
        " or ": "lor vee",
        " not ": "lnot neg",
    }
) | {
    name: f" {name}"
    for name in "exp log ln sin cos tan tanh arctan arcsin min max Pr logit".split()
}
_ACCENTS = _table({"\u0304": "bar overline", "\u0302": "hat widehat", "\u0303": "tilde widetilde"})
_FONTS = "mathbf boldsymbol bm pmb vec mathcal mathscr mathbb mathbbm mathds underline".split()
_WORDS = (
    "text textrm textit textbf textsf textsc texttt mathrm mathit mathsf mathtt mbox operatorname"
).split()
_IGNORED = "label tag hspace vspace phantom color intertext".split()
_FRACTIONS = ("frac", "dfrac", "tfrac", "cfrac", "nicefrac")
_BLACKBOARD = {"R": "ℝ", "N": "ℕ", "Z": "ℤ", "I": "𝟙", "1": "𝟙"}

_SIGNS_OF_LATEX = re.compile(r"""#[^\n]*|"[^"\n]*"|`[^`\n]*`|(?<!\w)'[^'\n]*'|(\\[A-Za-z(\[]|\$)""")
_COMMAND = re.compile(r"\\([A-Za-z]+\*?|.)", re.DOTALL)
_VERBATIM = re.compile(r'"[^"\n]*"|`[^`\n]+`|#[^\n]*')
_TRANSPOSE = re.compile(
    r"\^(?:\{\s*(?:T|\\top|\\intercal|\\prime|\\\w+\s*\{?\s*T\s*\}?)\s*\}"
    r"|T|\\top|\\intercal|\\prime|\\math(?:sf|rm)\{T\})"
)
_LABEL = re.compile(r"\\text\{“\}\\mathrm(?=\{)")
_POWER_OF_TEN = re.compile(r"\{\\times\}10\^\{(-?[0-9]+)\}")
_REST_OF_A_FAMILY = re.compile(r"[a-z]{1,4}(?:\\left)?\(")  # \mathcal{G}a(
_REST_OF_A_REMARK = re.compile(r"(?:[ \w$]|\\text\{[^}=]*\}){0,80}?(?=\s*(?:\\\\|\\end))")
_BRACKETED = re.compile(r"[({\[][^(){}\[\]]*[)}\]]")
_DEEPEST_BRACKETS = 41  # deeper ones are refused later
_MOST_REREAD = 1_000_000  # characters times their depth in braces
_GOES_ON = re.compile(r"(?:[\s&]|\\q?quad|\\nonumber)*[-+]")


class Piece(NamedTuple):
    """Some text, and the stretch of the source that it stands for."""

    text: str
    start: int
    end: int


def is_latex(source: str) -> bool:
    return any(found[1] for found in _SIGNS_OF_LATEX.finditer(source))


def from_latex(source: str) -> list[Piece]:
    r"""The source without its commands.

    >>> "".join(piece.text for piece in from_latex(r"$y_i \sim \mathcal{N}(\mu, \tau)$"))
    ' y_i ~ N(μ, τ) '
    """
    pieces: list[Piece] = []
    for piece in _Reader(source).read(0, len(source), "", 0):
        before = pieces[-1].text[-1:] if pieces else ""
        if before == " " and piece.text[:1] == " " and piece.text.strip():
            piece = piece._replace(text=piece.text[1:])
        if piece.text == _APART:
            pieces.append(piece._replace(text=" " if before.isalnum() else ""))
        elif piece.text and not (piece.text == before == " "):  # only \quad is a wide gap
            pieces.append(piece)
        if pieces and not pieces[-1].text:
            pieces.pop()
    return pieces


_APART = "\0apart"  # a space, if a name would otherwise run on


class _Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self.closers: dict[int, int] = {}
        opened: list[int] = []
        for brace in re.finditer(r"\\.|[{}]", source, re.DOTALL):
            if brace[0] == "{":
                opened.append(brace.start())
            elif brace[0] == "}" and opened:
                self.closers[opened.pop()] = brace.start()

    def error(self, message: str, start: int, end: int, fix: str) -> StoryError:
        return StoryError(message, Span(self.source, start, end), fix=fix)

    def read(self, at: int, end: int, environment: str, depth: int) -> Iterator[Piece]:
        if depth > MAXIMUM_GROUPS or depth * (end - at) > _MOST_REREAD:
            message = "these braces are nested too deeply."
            raise self.error(message, at, end, "Give the inner parts names of their own.")
        while at < end:
            pieces, at = self.step(at, end, environment, depth + 1)
            yield from pieces

    def argument(self, at: int, end: int) -> tuple[int, int, int]:
        """Where a command's argument starts and ends, and where the text goes on."""
        while at < end and self.source[at].isspace():
            at += 1
        if at in self.closers:
            return at + 1, self.closers[at], self.closers[at] + 1
        if at >= end or self.source[at] in "{}":
            raise self.error("an argument is missing here.", at - 1, at, "Put it in {braces}.")
        command = _COMMAND.match(self.source, at)
        after = command.end() if command else at + 1
        if command and command[1] in (*_FONTS, *_WORDS) and after in self.closers:
            after = self.closers[after] + 1
        return at, after, after

    def apart(self, at: int, end: int) -> list[Piece]:
        """A space before a letter that would otherwise join the name before it."""
        return [Piece(" ", at, at)] if at < end and self.source[at].isalnum() else []

    def step(self, at: int, end: int, environment: str, depth: int) -> tuple[list[Piece], int]:
        source, character = self.source, self.source[at]
        if transpose := _TRANSPOSE.match(source, at, end):
            return [Piece("ᵀ", at, transpose.end())], transpose.end()
        if character == "\\" and (command := _COMMAND.match(source, at, end)):
            return self.command(command, end, environment, depth)
        if verbatim := _VERBATIM.match(source, at, end):
            return [Piece(c, k, k + 1) for k, c in enumerate(verbatim[0], at)], verbatim.end()
        if source[at - 1 : at].isdecimal() and (power := _POWER_OF_TEN.match(source, at, end)):
            return [Piece(f"e{power[1]}", at, power.end())], power.end()
        if source.startswith(r"{\,}", at):  # the printer's `*`
            return [Piece("*", at, at + 4)], at + 4
        if source.startswith("{}_{", at) and at + 3 in self.closers:  # the printer's `b0`
            last = self.closers[at + 3]
            return [Piece(source[at + 4 : last], at, last + 1)], last + 1
        if character in "_^" and source[at + 1 : at + 2] not in ("(", "-"):
            return self.script(at, end, depth)
        if at in self.closers:
            return self.group(at, environment, depth)
        if character == "%":
            line_end = source.find("\n", at, end)
            return [], end if line_end < 0 else line_end
        if character.isspace():
            after = at + len(re.match(r"\s+", source[at : at + 200])[0])  # type: ignore[index]
            ends_line = "\n" in source[at:after] and environment in ("", "lines")
            return [Piece("\n" if ends_line else " ", at, after)], after
        column = {"cases": " if ", "matrix": ","}.get(environment, "  ")
        plain = {"$": " ", "&": column}.get(character, character)
        return [Piece(plain, at, at + 1)], at + 1

    def group(self, at: int, environment: str, depth: int) -> tuple[list[Piece], int]:
        """Braces only group, so they are left out around one symbol or one call."""
        last = self.closers[at]
        inside = list(self.read(at + 1, last, "group", depth))
        text = "".join(piece.text for piece in inside if piece.text != _APART)
        for _ in range(_DEEPEST_BRACKETS):
            text, removed = _BRACKETED.subn("", text)
            if not removed:
                break
        if len(text) > 1 and re.search(r"[-+*/·^]", re.sub("`[^`]*`|“[^”]*”", "", text)):
            inside = [Piece("{", at, at + 1), *inside, Piece("}", last, last + 1)]
        return inside, last + 1

    def script(self, at: int, end: int, depth: int) -> tuple[list[Piece], int]:
        """A subscript or a superscript, which takes one character unless it has braces."""
        source, sign = self.source, self.source[at]
        first, last, after = self.argument(at + 1, end)
        if source[first:last] == "+":
            return [Piece("⁺", at, after)], after
        word = re.match(r"[A-Za-z]+(?![A-Za-z_^])", source[first : min(end, first + 80)])
        if sign == "_" and word and last == after:  # x_ij and sigma_obs, typed without braces
            last = after = first + word.end()
        opener, closer = (f"{sign}{{", "}") if last < after or sign == "^" else ("_", "")
        if sign == "_" and self.closers.get(first) == last - 1:  # the printer's index
            opener, closer, first, last = "[", "]", first + 1, last - 1
        elif sign == "_" and source[first] + source[last - 1] == "[]":
            opener, closer = "", ""
        elif sign == "_" and source.startswith(
            (r"\textsf{", r"\mathit{"), first
        ):  # the printer's sigma_y
            opener, closer = "_", ""
        inside = list(self.read(first, last, "group", depth))
        inside = inside[1:] if inside and inside[0].text == _APART else inside
        ends = (Piece(opener, at, first), Piece(closer, last, after))
        return [ends[0], *inside, ends[1], *self.apart(after, end)], after

    def command(
        self, command: re.Match[str], end: int, environment: str, depth: int
    ) -> tuple[list[Piece], int]:
        source, name, (at, after) = self.source, command[1].rstrip("*"), command.span()
        if command[1].endswith("*") and name != "operatorname":
            after -= 1

        def mark(text: str) -> Piece:
            return Piece(text, at, after)

        def argument(start: int) -> tuple[list[Piece], int]:
            first, last, following = self.argument(start, end)
            return list(self.read(first, last, "group", depth)), following

        def bracketed(start: int) -> tuple[list[Piece], int]:
            inside, following = argument(start)
            return [Piece("(", start, start + 1), *inside, _closing(following)], following

        if name == "\\":
            spacing = re.match(r"\[[\d.]+\w\w\]", source[after : after + 12])
            row = {"cases": ";", "matrix": "],["}.get(environment)
            row = row or (" " if _GOES_ON.match(source, after) else "\n")
            return [mark(row)], after + (spacing.end() if spacing else 0)
        if name in ("left", "right") and source[after : after + 1] == ".":
            return [], after + 1
        if name in _LETTERS:
            return [mark(_APART), mark(_LETTERS[name]), *self.apart(after, end)], after
        if name in _SYMBOLS or name.isspace():
            return [mark(_SYMBOLS.get(name, " "))], after
        if name in (*_FRACTIONS, "binom", "dbinom", "tbinom"):
            top, middle = bracketed(after)
            bottom, last = bracketed(middle)
            opener, sign = ("(", "/") if name in _FRACTIONS else (" choose(", ",")
            pieces = [mark(opener), *top, Piece(sign, middle, middle), *bottom, _closing(last)]
            return [*([Piece(INVISIBLE_TIMES, at, at)] if opener == "(" else []), *pieces], last
        if name == "sqrt":
            inside, last = bracketed(after)
            return [mark(" sqrt"), *inside], last
        if name in _ACCENTS:
            inside, last = argument(after)
            stem = next((k for k, p in enumerate(inside) if p.text == "_"), len(inside))
            accent = Piece(_ACCENTS[name], last, last)
            return [
                mark(_APART),
                *inside[:stem],
                accent,
                *inside[stem:],
                *self.apart(last, end),
            ], last
        if name in ("overset", "stackrel", "underset"):
            return argument(self.argument(after, end)[2])
        if name == "mathrel":  # the printer's ==
            inside, last = argument(after)
            return [*inside, *inside[:1] * (source[after:last] == "{=}")], last
        if name in _IGNORED:
            return [], self.argument(after, end)[2]
        if name == "begin":
            return self.environment(at, after, end, depth)
        if name in _FONTS:
            inside, last = argument(after)
            if name in ("mathbb", "mathbbm", "mathds"):
                inside = [p._replace(text=_BLACKBOARD.get(p.text, p.text)) for p in inside]
            is_initial = name in ("mathcal", "mathscr") and _REST_OF_A_FAMILY.match(source, last)
            return [mark(_APART), *inside, *([] if is_initial else self.apart(last, end))], last
        if name in _WORDS:
            return self.words(at, after, end, depth)
        fix = "Write what it stands for: a macro of your own is not known here."
        raise self.error(f"\\{name} has no meaning in a story.", at, after, fix)

    def words(self, at: int, after: int, end: int, depth: int) -> tuple[list[Piece], int]:
        """Upright text: a name, a label, some words of the sentence, or a remark."""
        source = self.source
        if label := _LABEL.match(source, at):
            first, last, following = self.argument(label.end(), end)
            following += len(r"\text{”}")
            text = _unescaped(source[first:last])
            return [Piece(f"'{text}'" if "”" in text else f"“{text}”", at, following)], following
        first, last, following = self.argument(after, end)
        text = source[first:last]
        if source[at:after] == r"\mathtt":
            return [Piece(f"`{_unescaped(text)}`", at, following)], following
        remark = _REST_OF_A_REMARK.match(source, following)
        if (
            remark
            and source[max(at - 8, 0) : at].replace(" ", "").endswith("&&")
            and "=" not in text
            and not text.strip().startswith(("for", "if"))
        ):
            return [], remark.end()
        if re.fullmatch(r"\s*[(\[][A-Za-z][^=]*[)\]]\s*", text):
            return [], following
        text = text.replace(r"\mbox{-}", "-")
        if "\\" in text and not re.fullmatch(r"(?:\w|\\_|\{\\[A-Za-z]+\}|\\text\{.\}|\.)+", text):
            inside = list(self.read(first, last, "group", depth))
        else:
            inside = [Piece(_unescaped(text).replace("$", " "), at, following)]
        return [Piece(_APART, at, at), *inside, *self.apart(following, end)], following

    def environment(self, at: int, after: int, end: int, depth: int) -> tuple[list[Piece], int]:
        first, last, body = self.argument(after, end)
        name = self.source[first:last]
        close = self.source.find(f"\\end{{{name}}}", body, end)
        if close < 0:
            raise self.error(f"{name} is never ended.", at, body, f"Add \\end{{{name}}}.")
        following = close + len(f"\\end{{{name}}}")
        if name.startswith(("array", "alignat", "alignedat")):
            body = self.argument(body, close)[2]
        text = self.source[body:close]
        kind = next(
            (k for k in ("cases", "matrix") if k in name), "rows" if "\\\\" in text else "lines"
        )
        bracket = self.source[max(at - 9, 0) : at].rstrip()[-1:] if name == "array" else ""
        kind = "matrix" if bracket in ("(", "[") else kind
        inside = list(self.read(body, close, kind, depth))
        opener, closer = {"cases": ("{", "}"), "matrix": (INVISIBLE_TIMES + "[[", "]]")}.get(
            kind, ("\n", "\n")
        )
        if kind == "matrix" and not ("&" in text and "\\\\" in text):  # one row or one column
            inside = [p._replace(text=",") if p.text == "],[" else p for p in inside]
            opener, closer = INVISIBLE_TIMES + "[", "]"
        if bracket == "[":  # which is the outer pair
            opener, closer = opener[2:], closer[1:]
        return [Piece(opener, at, body), *inside, Piece(closer, close, following)], following


def _closing(after: int) -> Piece:
    return Piece(")", after - 1, after)


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda m: _UNESCAPES.get(m[0]) or m[1] or _LETTERS.get(m[2], m[0]), text)
