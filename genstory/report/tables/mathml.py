"""LaTeX as MathML, which a browser draws with no script and no network."""

import html
import re
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup

_COMMANDS = {"textbackslash": "\\", "textasciicircum": "^", "textasciitilde": "~"}
_ESCAPE = r"\\(?:(text[a-z]+)\{\}|(.))"
_TEXT = re.compile(rf"\\text\{{((?:{_ESCAPE}|[^\\{{}}])*)\}}")


def mathml(latex: str) -> Markup:
    r"""A display. What is inside \text never reaches the converter, and so stays text.

    >>> "<mtext>&lt;b&gt;{</mtext>" in mathml(r"x = \text{<b>\{}")
    True
    """
    texts: list[str] = []

    def set_aside(matched: re.Match[str]) -> str:
        plain = re.sub(_ESCAPE, lambda escape: escape[2] or _COMMANDS[escape[1]], matched[1])
        texts.append(plain.replace(" ", "\N{NO-BREAK SPACE}"))
        return rf"\text{{{len(texts) - 1}}}"

    source = _TEXT.sub(set_aside, latex).replace("{aligned}", "{split}")
    root = convert_to_element(source, display="block")
    for node in root.iter():
        if node.text:
            is_aside = node.tag == "mtext" and node.text.isdecimal()  # or else it is a space
            node.text = texts[int(node.text)] if is_aside else html.unescape(node.text)
    return Markup(tostring(root, encoding="unicode", short_empty_elements=False))
