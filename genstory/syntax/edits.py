"""Changes to the text that was typed, which a refusal may offer."""

from collections.abc import Iterator, Sequence

from genstory.errors import Edit, Span


def replacing(span: Span, *texts: str) -> list[Edit]:
    """One edit for each text that may take the span's place."""
    return [[(span, text)] for text in texts if span.source]


def around(span: Span, before: str, after: str = "") -> Edit:
    start, end = Span(span.source, span.start, span.start), Span(span.source, span.end, span.end)
    return [(start, before), (end, after)]


def edited(edits: Sequence[Edit]) -> Iterator[str]:
    """The whole story, after each edit."""
    for edit in edits:
        text = edit[0][0].source
        for span, new in sorted(edit, key=lambda change: -change[0].start):
            text = text[: span.start] + new + text[span.end :]
        yield text
