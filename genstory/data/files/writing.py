"""Write a file whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from genstory.errors import GenstoryError


def write_whole(path: str | os.PathLike[str], parts: Iterable[bytes | memoryview]) -> None:
    """A kill or a full disk leaves any old file as it was."""
    if not isinstance(path, str | os.PathLike):
        raise GenstoryError(f"a {type(path).__name__} is not a path.", fix="Give a file's name.")
    target = Path(os.path.expanduser(path))
    try:
        if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
            with target.open("wb") as stream:
                stream.writelines(parts)
        else:
            _replace(target.resolve(), parts)
    except OSError as error:
        message = f"{os.fspath(path)} cannot be written: {error.strerror or error}."
        fix = "Choose a folder that exists, has room, and that you may write to."
        raise GenstoryError(message, fix=fix) from None


def _replace(target: Path, parts: Iterable[bytes | memoryview]) -> None:
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            stream.writelines(parts)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
