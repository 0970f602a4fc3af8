"""Numbers, labels and columns as plain text."""

from collections.abc import Iterable, Sequence
from math import floor, inf, isfinite, isnan, log10

from rich.cells import cell_len

from genstory.errors import encodable, printable

_MOST_DIGITS = 12
_ROUNDING = 1e-10  # a value this small beside its spread is zero, but for rounding


def number(value: float, spread: float = 0.0, digits: int = 3) -> str:
    """At least `digits` significant digits, and as many more as it takes to resolve `spread`.

    >>> number(2.7712e-5), number(0.6), number(1234.56), number(1000.01234, spread=0.002)
    ('2.77e-5', '0.6', '1235', '1000.0123')
    """
    if not isfinite(value):
        return "" if isnan(value) else f"{value:+}"
    if value == 0 or abs(value) < _ROUNDING * spread < inf:
        return "0"
    size = floor(log10(abs(value)))
    if isfinite(spread) and spread > 0:
        digits = min(max(digits, size - floor(log10(spread)) + 2), _MOST_DIGITS)
    if 0 <= size < 7:
        digits = max(digits, size + 2 if round(abs(value)) >= 10 ** (size + 1) else size + 1)
    if size < -3:
        mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
        mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
    else:
        mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def percent(prob: float) -> str:
    return f"{100 * prob:.10g}%"


def element_label(name: str, labels: Iterable[object]) -> str:
    """`w[age]`, or the bare name of a scalar."""
    inside = ", ".join(map(str, labels))
    return f"{name}[{inside}]" if inside else name


def columns(rows: Sequence[Sequence[str]], right: Sequence[bool], gap: int = 3) -> list[str]:
    """The rows as aligned lines. A row of one cell spans the table."""
    cells = [[encodable(printable(cell)) for cell in row] for row in rows]
    full = [row for row in cells if len(row) > 1]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]

    def padded(cell: str, width: int, to_right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if to_right else cell + space

    return [
        (" " * gap).join(map(padded, row, widths, right)).rstrip() if len(row) > 1 else row[0]
        for row in cells
    ]
