"""A progress bar on a terminal or in a notebook, silence anywhere else, and a search's time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic as clock

from genstory.errors import printable

__all__ = ["Advance", "OutOfTime", "checkpoint", "clock", "is_shown", "progress", "searching"]

type Advance = Callable[[int], None]

_QUIET_SECONDS = 1.0  # a search that ends sooner shows no bar
_REDRAW_SECONDS = 0.25


class OutOfTime(Exception):
    """A search has used up its budget."""


def is_shown(asked: bool | None) -> bool:
    """Whether another library should show its bar."""
    from rich.console import Console

    console = Console(stderr=True)
    return (console.is_terminal or console.is_jupyter) if asked is None else asked


@contextmanager
def progress(label: str, total: int | None, shown: bool | None = None) -> Iterator[Advance]:
    """Gives a function that moves the bar on by so many steps. `shown` overrides the choice.

    With no `total`, the steps are counted.

    >>> with progress("Sampling", 10, shown=False) as advance:
    ...     advance(10)
    """
    if shown is False:
        yield lambda steps: None
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if console.is_jupyter:
        with _notebook_bar(label, total) as advance:
            yield advance
        return
    if not (shown or console.is_terminal):  # an older Rich ends even a disabled bar with a line
        yield lambda steps: None
        return
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(text_format_no_percentage="step {task.completed:,.0f}"),
        bars.TimeElapsedColumn(),
        console=console,
        transient=console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _notebook_bar(label: str, total: int | None) -> Iterator[Advance]:
    """Rich's live display needs ipywidgets; a display that is updated in place does not."""
    from html import escape

    from IPython.display import display

    def drawn(done: int) -> dict[str, str]:
        bar = f'<progress value="{done}" max="{total}"></progress>'
        bar = f"<progress></progress> step {done:,}" if total is None else bar
        return {"text/html": f"{escape(label)} {bar}", "text/plain": printable(label)}

    handle, done = display(drawn(0), raw=True, display_id=True), 0

    def advance(steps: int) -> None:
        nonlocal done
        before, done = done, done + steps
        has_moved = total is None or 50 * done // max(total, 1) > 50 * before // max(total, 1)
        if handle and has_moved:
            handle.update(drawn(done), raw=True)

    try:
        yield advance
    finally:
        if handle:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)


class _Search:
    def __init__(self, open_bar: Callable[[], Advance], seconds: float) -> None:
        now, self._open_bar = clock(), open_bar
        self._deadline, self._redraw = now + seconds, now + _QUIET_SECONDS
        self._advance: Advance | None = None
        self._steps = 0  # since the bar was last moved

    def check(self, steps: int) -> None:
        now, self._steps = clock(), self._steps + steps
        if now > self._deadline:
            raise OutOfTime
        if now > self._redraw:
            self._advance = self._advance or self._open_bar()
            self._advance(self._steps)
            self._steps, self._redraw = 0, now + _REDRAW_SECONDS


_SEARCH = ContextVar[_Search | None]("search", default=None)


@contextmanager
def searching(what: str, shown: bool | None = None, seconds: float = inf) -> Iterator[None]:
    """Within it, checkpoints move a bar, and raise `OutOfTime` once the seconds have passed.

    A search within another is part of that one.
    """
    if _SEARCH.get():
        yield
        return
    with ExitStack() as stack:
        bar = progress(f"Searching for {what}", None, shown)
        stack.callback(
            _SEARCH.reset, _SEARCH.set(_Search(lambda: stack.enter_context(bar), seconds))
        )
        yield


def checkpoint(steps: int = 0) -> None:
    """A place at which a search may be stopped, so many of its steps after the last."""
    if search := _SEARCH.get():
        search.check(steps)
