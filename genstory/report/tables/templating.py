"""HTML from the templates beside this file. Everything put into them is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from genstory.errors import printable


def _visible(value: object) -> object:
    """Control characters are spelled out: one that reverses the text could disguise a number."""
    if isinstance(value, Markup):
        return value
    return "\n".join(map(printable, str(value).split("\n")))


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("genstory.report"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(**values)
