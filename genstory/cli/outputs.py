"""What commands print and write."""

import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from genstory.errors import GenstoryError, listed, printable

_PICTURES = ("png", "pdf", "svg", "jpg", "jpeg", "webp")


def check_targets(targets: Iterable[Path | None], sources: Iterable[str]) -> None:
    """Before any work is done that could not then be kept."""
    taken = {os.path.realpath(source) for source in sources}
    for target in filter(None, targets):
        folder = target.expanduser().parent
        if target.is_dir() or not folder.is_dir():
            why = "it is a folder" if target.is_dir() else f"there is no folder {folder}"
            raise GenstoryError(f"{target} cannot be written: {why}.", fix="Choose another path.")
        if os.path.realpath(target) in taken:
            message = f"{target} is named twice, and would be overwritten."
            raise GenstoryError(message, fix="Give each result a file of its own.")
        taken.add(os.path.realpath(target))


def picture_format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in _PICTURES:
        fix = f"End its name with {listed(('.' + suffix for suffix in _PICTURES), joint='or')}."
        raise GenstoryError(f"{path} is not the name of a picture.", fix=fix)
    return suffix


def write_picture(figure: Any, path: Path) -> None:
    from genstory.data.files.writing import write_whole

    contents = io.BytesIO()
    figure.savefig(contents, format=picture_format(path), dpi=150, bbox_inches="tight")
    write_whole(path, [contents.getvalue()])


def note(notices: Iterable[object]) -> None:
    """On standard error, so that a table on standard output stays a table."""
    for notice in notices:
        print(f"Note: {printable(str(notice))}", file=sys.stderr)


def print_table(table: Any, as_json: bool, notices: Iterable[object] = (), **more: Any) -> None:
    """As CSV, with the notices apart; or as one JSON object."""
    from genstory.report.tables.exports import csv_text, json_text

    if as_json:
        document = {"rows": table.to_dict("records"), **more, "notices": list(map(str, notices))}
        print(json_text(document), end="")
    else:
        print(csv_text(table), end="")
        note(notices)
