"""The source of the plain PyMC model, with its data, so that it runs without genstory."""

import ast
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.backend.pymc.source.calls import Statement, code
from genstory.backend.pymc.source.translate import translate
from genstory.errors import GenstoryError, printable
from genstory.model.bound import BoundModel

_WIDTH = 96
_INDENT = "    "
_IMPORTS = {
    "np": "import numpy as np",
    "pm": "import pymc as pm",
    "pytensor": "import pytensor",
    "pt": "import pytensor.tensor as pt",
    "transforms": "from pymc.distributions import transforms",
}


def to_code(model: BoundModel) -> str:
    listing = translate(model, stands_alone=True).listing
    statements = (part for whole in listing.statements for part in (whole, *whole.body))
    nodes = (node for statement in statements for node in ast.walk(statement.code))
    used = {"np"} | {node.id for node in nodes if isinstance(node, ast.Name)}
    needs_transform = "CorrelationTransform" in used
    imports = [
        line
        for name, line in _IMPORTS.items()
        if name in used or (needs_transform and name != "pytensor")
    ]
    parts = ["\n".join([*imports, *map(_import, listing.objects.items())])]
    if needs_transform:
        from genstory.backend.pymc.correlation import CorrelationTransform

        source = inspect.getsource(CorrelationTransform).replace("  # type: ignore[misc]", "")
        parts.append("\n" + source.replace(": Any", "").replace(" -> Any", ""))
    coords = {name: _labels(labels) for name, labels in listing.coords.items()}
    parts.append(_dictionary("coords", coords))
    parts.append(_dictionary("data", {name: _array(x) for name, x in listing.data.items()}))
    functions = [x for x in listing.statements if x.parameters is not None]
    parts += ["\n" + "\n".join(_function(x)) + "\n" * (x is functions[-1]) for x in functions]
    body = (line for x in listing.statements if x.parameters is None for line in _lines(x))
    parts.append("\n".join(["with pm.Model(coords=coords) as model:", *body]))
    parts.append(f'if __name__ == "__main__":\n{_INDENT}idata = pm.sample(model=model)')
    return "\n\n".join(parts) + "\n"


def _import(named: tuple[str, Any]) -> str:
    name, source = named
    if not isinstance(source, type):
        message = "one of the story's functions is a PyTensor graph, which has no source to print."
        raise GenstoryError(message, fix="Use to_pymc, which gives the model itself.")
    return f"from {source.__module__} import {source.__name__} as {name}"


class _DoubleQuoted(str):
    def __repr__(self) -> str:
        text = super().__repr__()
        return text if '"' in text else f'"{text[1:-1]}"'


def _text(node: ast.AST) -> str:
    for part in ast.walk(node):
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            part.value = _DoubleQuoted(part.value)
    return ast.unparse(node)


def _lines(statement: Statement) -> Iterator[str]:
    if statement.comment:
        yield f"{_INDENT}# {printable(statement.comment)}"
    start = f"{statement.target} = " if statement.target else ""
    yield from _broken(start, statement.code, "", _INDENT)


def _function(function: Statement) -> Iterator[str]:
    yield f"def {function.target}({', '.join(function.parameters or ())}):"
    for statement in function.body:
        yield from _lines(statement)
    yield from _broken("return ", function.code, "", _INDENT)


def _broken(start: str, node: ast.expr, end: str, indent: str) -> Iterator[str]:
    """One line if it fits, or else one for each argument."""
    whole = f"{indent}{start}{_text(node)}{end}"
    if len(whole) <= _WIDTH or not isinstance(node, ast.Call | ast.List):
        yield whole
        return
    if isinstance(node, ast.List):
        opening, closing, parts = "[", "]", [("", part) for part in node.elts]
    else:
        opening, closing = f"{_text(node.func)}(", ")"
        parts = [("", part) for part in node.args]
        parts += [(f"{word.arg}=", word.value) for word in node.keywords]
    yield f"{indent}{start}{opening}"
    for name, part in parts:
        yield from _broken(name, part, ",", indent + _INDENT)
    yield f"{indent}{closing}{end}"


def _dictionary(name: str, entries: dict[str, str]) -> str:
    lines = "".join(f"\n{_INDENT}{_text(code(key))}: {text}," for key, text in entries.items())
    return f"{name} = {{{lines}\n}}" if entries else f"{name} = {{}}"


def _filled(words: Iterable[str]) -> str:
    lines = [""]
    for word in words:
        if lines[-1] and len(lines[-1]) + len(word) > _WIDTH - 10:
            lines.append("")
        lines[-1] += f"{word}, "
    if len(lines) == 1 and len(lines[0]) < _WIDTH - 36:
        return f"[{lines[0][:-2]}]"
    return "[" + "".join(f"\n{_INDENT * 2}{line.rstrip()}" for line in lines) + f"\n{_INDENT}]"


def _labels(labels: Any) -> str:
    if tuple(labels) == tuple(range(len(labels))):
        return f"range({len(labels)})"
    return _filled(_text(code(label)) for label in labels)


def _array(values: Array) -> str:
    def word(x: Any) -> str:
        if isinstance(x, list):
            return f"[{', '.join(map(word, x))}]"
        return repr(x) if np.isfinite(x) else _text(code(x))

    if values.ndim == 0:
        return f"np.array({word(values.item())})"
    return f"np.array({_filled(map(word, values.tolist()))})"
