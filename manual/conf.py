"""Sphinx's settings. The site asks nothing of any other host, so formulas become MathML."""

from importlib.metadata import version as installed
from typing import Any

from docutils import nodes

from genstory.report.tables.mathml import mathml

project = html_title = "genstory"
version = release = installed("genstory")
extensions = ["myst_nb", "sphinx.ext.autodoc"]
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
myst_dmath_double_inline = True
nb_execution_mode = "off"  # the notebooks hold their outputs, and the tests run them

autodoc_member_order = "bysource"
autodoc_typehints = "none"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
html_show_copyright = html_show_sphinx = html_copy_source = False


def _formula(translator: Any, node: nodes.Element) -> None:
    markup = str(mathml(node.astext()))
    if isinstance(node, nodes.math):
        translator.body.append(markup.replace('display="block"', 'display="inline"'))
    else:
        translator.body.append(f'<div class="formula">{markup}</div>')
    raise nodes.SkipNode


def _signature(
    app: Any, what: str, name: str, item: Any, options: Any, signature: str | None, *rest: Any
) -> tuple[str, None] | None:
    """A result is not made by its user, so its fields are left out."""
    is_result = what == "class" and " _" in (signature or "")
    return ("", None) if is_result else None


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", _signature)
    app.add_html_math_renderer("mathml", (_formula, None), (_formula, None))
