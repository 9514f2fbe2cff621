"""The `nearkin` command: arguments and printing.

Each command imports the rest of the package inside its function, so that `--help` loads none of it.
"""

import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import nearkin
from nearkin.cli import terminal
from nearkin.cli.audit import audit
from nearkin.cli.evaluate import evaluate
from nearkin.cli.explain import explain
from nearkin.cli.fit import fit
from nearkin.cli.impute import impute
from nearkin.cli.neighbors import neighbors
from nearkin.cli.plot import plot
from nearkin.cli.predict import predict
from nearkin.cli.warm_up import warm_up

_STOP_SIGNALS = ("SIGTERM", "SIGHUP", "SIGBREAK")  # Windows has no SIGHUP, and alone has SIGBREAK


class _PlainHelp:
    """Typer would list --help as if it took a value, `<bool>`."""

    def get_help_option(self, context: Any) -> Any:
        option = super().get_help_option(context)  # type: ignore[misc]
        option.metavar = ""
        return option


_Command = type("Command", (_PlainHelp, TyperCommand), {})
app = typer.Typer(
    cls=type("Group", (_PlainHelp, TyperGroup), {}),
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, predict, evaluate, explain, neighbors, impute, audit, plot):
    app.command(cls=_Command, no_args_is_help=True)(command)
app.command(cls=_Command)(warm_up)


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
    try:
        with _stopping_cleanly(), warnings.catch_warnings():
            warnings.showwarning = terminal.WarningPrinter()
            app(arguments, prog_name="nearkin", windows_expand_args=False)  # the commands expand globs
    except Exception as error:
        if os.environ.get("NEARKIN_TRACEBACK"):
            raise
        terminal.error(_describe(error))
        _drop_unwritable_output()
        sys.exit(1)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat a request to stop as Ctrl-C, so that drafts are removed. One that `nohup` ignores stays so."""
    with ExitStack() as stack:
        for number in signal.Signals:
            if number.name in _STOP_SIGNALS and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        yield


def _interrupt(*_: object) -> None:
    """A closing terminal sends SIGHUP twice, and the second must not cut the cleaning up short."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


def _drop_unwritable_output() -> None:
    """Python would try the standard output again at exit, and report a full disk a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this job."
    return f"A fault in nearkin, {error!r}. Set NEARKIN_TRACEBACK=1 to see where."
