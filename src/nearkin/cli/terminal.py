"""Everything that reaches the screen. Results go to the standard output, and the rest to the standard error.

Users' text is printed as `Text`, never as markup, and with its control characters spelled out.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

MOST_WARNINGS = 20
PIPED_WIDTH = 160
LOG_SECONDS = 10

_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

Progress = Callable[[str, int, int], None]


def text(content: object, style: str = "") -> Text:
    """Return anything as text that a terminal shows and does not obey."""
    if isinstance(content, Text):
        return content
    shown = _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(content))
    encoding = sys.stdout.encoding or "utf-8"
    return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)


def cell(value: object) -> str:
    """Write a result with the digits that matter."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)


def say(content: object = "", style: str = "") -> None:
    """Print a line of a result."""
    console = _console()
    console.print(text(content, style), soft_wrap=not console.is_terminal)


def heading(title: str) -> None:
    """Start a part of a result."""
    say()
    say(title, "bold")


def grid(header: Sequence[object], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Print a table, with the columns at `left` aligned left and the others right."""
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="dim")
    for at, name in enumerate(header):
        table.add_column(text(name), justify="left" if at in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(text("" if cell is None else cell) for cell in row))
    console = _console()
    for line in console.render_lines(table, pad=False):
        shown = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        shown.rstrip()
        console.print(shown, soft_wrap=True)


def width() -> int:
    """Return the number of characters that fit on a line."""
    return _console().width


def print_json(result: Any) -> None:
    """Print a result for a program to read."""
    print(json.dumps(result, indent=2, allow_nan=False), flush=True)


def note(message: object) -> None:
    """Print a remark that is no part of the result."""
    _console(stderr=True).print(text(message), soft_wrap=True)


def error(message: str) -> None:
    """Print the reason for stopping."""
    note(Text.assemble(("Error: ", "bold red"), text(" ".join(message.splitlines()))))


class WarningPrinter:
    """Stands in for `warnings.showwarning`: the message alone, and not thousands of them."""

    def __init__(self) -> None:
        self.seen: set[str] = set()

    def __call__(self, message: Warning | str, *details: Any, **named: Any) -> None:
        if str(message) in self.seen or len(self.seen) > MOST_WARNINGS:
            return
        self.seen.add(str(message))
        shown = message if len(self.seen) <= MOST_WARNINGS else "There are more, which are not shown."
        note(Text.assemble(("Warning: ", "bold yellow"), text(shown)))


@contextmanager
def progress(first_stage: str) -> Iterator[Progress]:
    """Yield a function of (stage, done, total) that shows progress; a total of 0 is unknown."""
    console = _console(stderr=True)
    if not console.is_terminal:
        yield _log_progress()
        return
    from rich import progress as bars

    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[amount]}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(text(first_stage).plain, total=None, amount="")

        def show(stage: str, done: int, total: int) -> None:
            display.tasks[0].total, display.tasks[0].finished_time = total or None, None
            display.update(task, description=text(stage).plain, completed=done, amount=_amount(done, total))

        yield show


def _log_progress() -> Progress:
    """Return progress for a log, which gets a line now and then and none from a short job."""
    last = time.monotonic()

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            note(f"{stage}: {_amount(done, total)}")

    return show


def _amount(done: int, total: int) -> str:
    return f"{done / total:.0%}" if total else f"{done:,} rows"


def _console(stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, force_terminal=is_terminal, width=None if is_terminal else PIPED_WIDTH)
