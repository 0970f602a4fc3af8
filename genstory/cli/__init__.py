"""The command line. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from genstory.cli import bounds, commands
from genstory.cli.inputs import with_inputs
from genstory.errors import GenstoryError

BAD_INPUT, OWN_FAULT = 2, 3

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"genstory {version('genstory')}")
        raise typer.Exit


@app.callback()
def _genstory(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Write a generative story; get its MLE, MAP and posterior, checked against the closed form.

    Exit status: 0; 1 if a check fails under --strict; 2 for a bad story, bad data or bad options.
    """


for _command in (commands.fit, commands.mle, commands.explain, commands.exact, commands.derive):
    app.command()(with_inputs(_command, formulas=True))
app.command()(with_inputs(commands.formula))
app.command()(with_inputs(commands.simulate))
app.command()(with_inputs(commands.predict, story_options=False))
app.command()(with_inputs(commands.compare))
app.command()(bounds.bound)
app.command()(commands.examples)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console may have no ✓ or σ
            stream.reconfigure(errors="backslashreplace")
    if arguments is None:  # the process ends here, and need not collect the libraries' objects
        atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="genstory")
    except GenstoryError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception:  # Python's own status, 1, would pass for a failed check
        traceback.print_exc()
        sys.exit(OWN_FAULT)
