"""A progress bar on a terminal or in a notebook, and silence anywhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from genstory.errors import printable

type Advance = Callable[[int], None]


def is_shown(asked: bool | None) -> bool:
    """Whether another library should show its bar."""
    from rich.console import Console

    console = Console(stderr=True)
    return (console.is_terminal or console.is_jupyter) if asked is None else asked


@contextmanager
def progress(label: str, total: int, shown: bool | None = None) -> Iterator[Advance]:
    """Gives a function that moves the bar on by so many steps. `shown` overrides the choice.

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
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=console,
        transient=console.is_terminal,
        disable=not (shown or console.is_terminal),
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _notebook_bar(label: str, total: int) -> Iterator[Advance]:
    """Rich's live display needs ipywidgets; a display that is updated in place does not."""
    from html import escape

    from IPython.display import display

    def drawn(done: int) -> dict[str, str]:
        bar = f'<progress value="{done}" max="{total}"></progress>'
        return {"text/html": f"{escape(label)} {bar}", "text/plain": printable(label)}

    handle, done = display(drawn(0), raw=True, display_id=True), 0

    def advance(steps: int) -> None:
        nonlocal done
        before, done = done, done + steps
        if handle and 50 * done // max(total, 1) > 50 * before // max(total, 1):
            handle.update(drawn(done), raw=True)

    try:
        yield advance
    finally:
        if handle:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)
