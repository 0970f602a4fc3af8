"""Interval arithmetic (Moore 1966): the least and greatest result, from those of the arguments."""

from math import inf

type Range = tuple[float, float]

ANY: Range = (-inf, inf)


def product(a: Range, b: Range) -> Range:
    corners = [0.0 if x == 0 or y == 0 else x * y for x in a for y in b]
    return min(corners), max(corners)


def reciprocal(a: Range) -> Range:
    return ANY if a[0] < 0 else (1 / a[1] if a[1] else inf, 1 / a[0] if a[0] else inf)


def hull(*given: Range) -> Range:
    return min(low for low, _ in given), max(high for _, high in given)


def sign_only(a: Range) -> Range:
    return (0.0, inf) if a[0] >= 0 else ANY
