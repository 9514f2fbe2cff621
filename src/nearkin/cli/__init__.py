"""The `nearkin` command: arguments and printing.

Each command imports the rest of the package inside its function, so that `--help` loads none of it.
"""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import nearkin
from nearkin.cli import terminal
from nearkin.cli.evaluate import evaluate
from nearkin.cli.explain import explain
from nearkin.cli.fit import fit
from nearkin.cli.neighbors import neighbors
from nearkin.cli.plot import plot
from nearkin.cli.predict import predict

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, predict, evaluate, explain, neighbors, plot):
    app.command(no_args_is_help=True)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nearkin {nearkin.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, metavar="", help="Show the version."
        ),
    ] = False,
) -> None:
    """From a table to a tuned, honestly scored and explained k-nearest-neighbours model.

    Start with: nearkin fit FILE --target COLUMN
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: with 0, or with one message and 1 (2 for wrong usage, 130 for Ctrl-C)."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    try:
        with warnings.catch_warnings():
            warnings.showwarning = terminal.WarningPrinter()
            app(arguments, prog_name="nearkin")
    except Exception as error:
        if os.environ.get("NEARKIN_TRACEBACK"):
            raise
        terminal.error(_describe(error))
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    return f"A fault in nearkin, {error!r}. Set NEARKIN_TRACEBACK=1 to see where."
