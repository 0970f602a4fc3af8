"""Files to bytes, and bytes to text, whatever they were saved as."""

import codecs
import os
import re
import sys
from pathlib import Path

from genstory.data.columns.options import option
from genstory.errors import DataError, GenstoryError, Notice, suggestion

# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SAMPLE = 1 << 16


def source_name(path: str | os.PathLike[str]) -> str:
    """The file as messages name it."""
    return "standard input" if path == "-" else os.fspath(path)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The contents of a file, or of standard input for "-"."""
    if path == "-":
        return sys.stdin.buffer.read()
    name = os.fspath(path)
    try:
        return Path(os.path.expanduser(name)).read_bytes()
    except (OSError, ValueError) as error:
        if "\n" in name:
            fix = "Pass the path of a file. A table held in a string goes in io.StringIO(text)."
            raise DataError("this is several lines of text, not a path.", fix=fix) from None
        if isinstance(error, FileNotFoundError):
            raise DataError("there is no such file.", source=name, fix=_path_fix(name)) from None
        reason = getattr(error, "strerror", None) or error
        fix = "Give the path of a file that you may read."
        raise DataError(f"it cannot be read: {reason}.", source=name, fix=fix) from None


def _path_fix(name: str) -> str:
    if "://" in name:
        return "genstory reads local files only: download it first."
    path = Path(name)
    try:
        neighbours = os.listdir(path.parent)
    except OSError:
        neighbours = []
    return suggestion(path.name, neighbours, "Check the path, and the folder that you are in.")


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a story file, in any encoding, with plain line ends."""
    try:
        return decode(read_bytes(path), source_name(path), settable=False)[0]
    except DataError as error:
        place = f"{error.source}: " if error.source else ""
        raise GenstoryError(place + error.message, fix=error.fix) from None


def decode(
    raw: bytes, source: str, encoding: str | None = None, settable: bool = True
) -> tuple[str, list[Notice]]:
    """The text, and a notice if its encoding was a guess."""
    marked = next((name for mark, name in _MARKS if raw.startswith(mark)), None)
    chosen, notices = encoding or marked or _wide(raw) or "utf-8", []
    try:
        text = raw.decode(chosen)
    except UnicodeError as error:
        guess = None if encoding or chosen != "utf-8" or marked else _legacy(raw)
        if guess is None:
            line = raw[: getattr(error, "start", 0)].count(b"\n") + 1
            other = f", or name its encoding: {option('encoding', 'cp1252')}" if settable else ""
            message = f"line {line} is not {chosen} text."
            raise DataError(message, source=source, fix=f"Save it as UTF-8{other}.") from None
        text = raw.decode(guess)
        how = f"If its letters look wrong, name the encoding: {option('encoding', guess)}."
        notices.append(Notice("encoding", f"{source} is not UTF-8, and is read as {guess}. {how}"))
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise DataError("it is not a text file.", source=source, fix="Save it as UTF-8 text.")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text, notices


def _wide(raw: bytes) -> str | None:
    """UTF-16 with no mark, which has a zero in every other byte of a digit or a Latin letter."""
    sample = raw[:_SAMPLE].rstrip(b"\0")
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) * 6 <= len(sample) or min(even, odd) * 4 > max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _legacy(raw: bytes) -> str | None:
    """The likeliest older encoding; None for UTF-8 that is damaged, or mixed with another."""
    lenient = raw.decode("utf-8", "replace")
    bad = lenient.count("\ufffd")
    good = len(lenient) - len(lenient.encode("ascii", "ignore")) - bad
    if good >= bad:
        return None
    # On a few accents, detectors pick among the Latin code pages at random. Runs of high
    # bytes mean another script, where they do well.
    runs = re.findall(rb"[\x80-\xff]+", raw)
    is_western = sum(len(run) for run in runs if len(run) > 2) * 2 < sum(map(len, runs))
    if is_western and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", raw):
        return "cp1252"
    from charset_normalizer import from_bytes

    # Digits and separators would only look like noise to it.
    words = (word for word in re.split(rb"[\x00-\x2f;]+", raw) if not word.isascii())
    best = from_bytes(b" ".join(words)).best()
    return best.encoding if best and "\ufffd" not in raw.decode(best.encoding, "replace") else None
