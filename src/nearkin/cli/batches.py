"""Rows come in batches or whole, and results go to a file, a pipe or the screen."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

from nearkin import tables
from nearkin.cli import terminal
from nearkin.tables.wording import count

SCREEN_ROWS = 30
_FEWEST_COLUMNS = 8  # A narrow screen folds these, and leaves out any more.

Work = Callable[[tables.Table], Any]
Apply = Callable[[Work, Iterable[tables.Table]], Iterator[Any]]


def goes_to_screen(output: Path | None) -> bool:
    """Whether results are for a person to look at."""
    return output is None and sys.stdout.isatty()


def deliver(
    batches: Iterable[tables.Table],
    work: Work,
    output: Path | None,
    inputs: Iterable[Path | None],
    stage: str,
    apply: Apply,
    carries_cells: bool = False,
) -> None:
    """Write `work(batch)` for each batch, as CSV if there is no `output`; a screen gets the first rows.

    `apply` is `map`, or its like on a cluster.
    """
    if goes_to_screen(output):
        with terminal.progress(stage):
            first = with_notes_printed(next(iter(batches)))
            frame = pl.concat(apply(work, [first.take(range(min(len(first), SCREEN_ROWS + 1)))]))
        _show(frame)
        return
    written, untyped = 0, set()

    def noted() -> Iterator[tables.Table]:
        for batch in batches:
            if carries_cells and batch.is_text:
                untyped.update(batch.columns)
            yield with_notes_printed(batch)

    def results(progress: terminal.Progress) -> Iterator[pl.DataFrame]:
        nonlocal written
        for frame in apply(work, noted()):
            yield frame
            written += len(frame)
            progress(stage, written, 0)

    with terminal.progress(stage) as progress:
        tables.write(results(progress), output, inputs, untyped)
    if output:
        terminal.note(f"Wrote {count(written, 'row')} to {output}.")


def deliver_whole(
    frame: pl.DataFrame,
    output: Path | None,
    inputs: Iterable[Path | None],
    untyped: Collection[str] = (),
    semicolons: bool = False,
) -> None:
    """`deliver` a result that is already complete. `untyped` and `semicolons` are as in `tables.write`."""
    if goes_to_screen(output):
        _show(frame)
        return
    tables.write([frame], output, inputs, untyped, semicolons)
    if output:
        terminal.note(f"Wrote {count(len(frame), 'row')} to {output}.")


def with_notes_printed(table: tables.Table) -> tables.Table:
    """Say what the reader skipped or assumed, and return the table with nothing left to say."""
    for note in table.notes:
        terminal.note(f"Note: {note}")
    return replace(table, assumed=(), skipped=())


def _show(frame: pl.DataFrame) -> None:
    rows = [[terminal.cell(value) for value in row] for row in frame.head(SCREEN_ROWS).iter_rows()]
    widths = [2 + max(map(len, cells)) for cells in zip(frame.columns, *rows, strict=True)]
    fitting = max(_FEWEST_COLUMNS, sum(end <= terminal.width() for end in accumulate(widths)))
    left = [at for at, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    terminal.grid(frame.columns[:fitting], [row[:fitting] for row in rows], left)
    cut = ["rows"] * (len(frame) > SCREEN_ROWS) + ["columns"] * (frame.width > fitting)
    if cut:
        terminal.say(f"These are the first {' and '.join(cut)}. Add -o FILE to write them all.", "dim")
