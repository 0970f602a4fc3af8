"""Files to bytes, and bytes to text, whatever they were saved as."""

import os
import re
import sys
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from math import inf
from pathlib import Path

from genstory.data.columns.options import option
from genstory.errors import DataError, GenstoryError, Notice, suggestion

_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_WIDE_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE)  # UTF-32 LE's begins as the first
_SAMPLE = 1 << 16  # bytes
_MOST_NOISE = 0.2  # the share of odd characters that rules an encoding out; the library's default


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
    chosen, notices = encoding or _detected(raw), []
    try:
        text = raw.decode(chosen)
    except UnicodeError as error:
        line = raw[: getattr(error, "start", 0)].count(b"\n") + 1
        other = f", or name its encoding: {option('encoding', 'cp1252')}" if settable else ""
        message = f"line {line} is not {chosen} text."
        raise DataError(message, source=source, fix=f"Save it as UTF-8{other}.") from None
    if not encoding and chosen != "utf-8" and not _is_wide(raw):
        how = f"If its letters look wrong, name the encoding: {option('encoding', chosen)}."
        notices.append(Notice("encoding", f"{source} is not UTF-8, and is read as {chosen}. {how}"))
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise DataError("it is not a text file.", source=source, fix="Save it as UTF-8 text.")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text, notices


def _detected(raw: bytes) -> str:
    """The likeliest encoding; where none fits, the one whose failure names the line at fault."""
    sample, candidates, fallback = raw, None, "utf-8"
    if _is_wide(raw):
        candidates, fallback = _WIDE, "utf-16" if raw.startswith(_WIDE_MARKS) else "utf-8"
    elif _is_mostly_utf8(raw):
        return "utf-8"
    elif _is_western(raw):
        return "cp1252"
    else:  # digits and separators would only look like noise
        sample = b" ".join(word for word in re.split(rb"[\x00-\x2f;]+", raw) if not word.isascii())
    from charset_normalizer import from_bytes

    most_noise = inf if candidates else _MOST_NOISE
    best = from_bytes(sample, threshold=most_noise, cp_isolation=candidates).best()
    if best is None or (sample is not raw and "\ufffd" in raw.decode(best.encoding, "replace")):
        return fallback
    return best.encoding


def _is_wide(raw: bytes) -> bool:
    """UTF-16 or UTF-32, in which every digit and Latin letter has a zero byte."""
    start = raw[:_SAMPLE].rstrip(b"\0")
    return raw.startswith(_WIDE_MARKS) or start.count(0) * 6 > len(start)


def _is_mostly_utf8(raw: bytes) -> bool:
    """Damaged UTF-8 counts, since in another encoding all its accents would be misread."""
    if raw.isascii() or raw.startswith(BOM_UTF8):
        return True
    sound = raw.decode("utf-8", "ignore")
    damaged = len(raw.decode("utf-8", "replace")) - len(sound)
    return not damaged or len(sound) - len(sound.encode("ascii", "ignore")) >= damaged


def _is_western(raw: bytes) -> bool:
    """Whether the high bytes stand apart, as accents do, and all are in Windows-1252.

    On a few accents, detectors pick among the Latin code pages at random. Runs of high bytes
    mean another script, where they do well.
    """
    runs = re.findall(rb"[\x80-\xff]+", raw)
    is_sparse = sum(len(run) for run in runs if len(run) > 2) * 2 < sum(map(len, runs))
    return is_sparse and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", raw)
