"""Users' labels in a figure: text that stays text, in a font that has it."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from genstory.errors import printable, shortened

_LONGEST_LABEL = 36


def drawable(text: str) -> str:
    """The text with control characters, and any that no installed font has, spelled out."""
    return "".join(c if c.isascii() or _font_with(c) else ascii(c)[1:-1] for c in printable(text))


def literal(text: object, most: int = _LONGEST_LABEL) -> str:
    """The text, shortened and drawable. A dollar in it starts no formula."""
    return drawable(shortened(str(text), most)).replace("$", r"\$")


def with_fonts(figure: Figure) -> Figure:
    """The figure, with fallback fonts for the characters that the usual one lacks."""
    for text in figure.findobj(Text):
        if needed := {_font_with(c) for c in text.get_text() if not c.isascii()} - {None}:
            text.set_fontfamily([*text.get_fontfamily(), *sorted(map(str, needed))])
    return figure


@cache
def _font_with(character: str) -> str | None:
    plain = (
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    )
    for font in sorted(plain, key=lambda font: (font.name != "DejaVu Sans", font.name)):
        if font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
