"""For `predict` and `neighbors`: rows come in batches, and results go to a file, a pipe or the screen."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from nearkin import tables
from nearkin.cli import terminal
from nearkin.tables.wording import count

SCREEN_ROWS = 30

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


def with_notes_printed(table: tables.Table) -> tables.Table:
    """Say what the reader skipped or assumed, and return the table with nothing left to say."""
    for note in table.notes:
        terminal.note(f"Note: {note}")
    return replace(table, assumed=(), skipped=())


def _show(frame: pl.DataFrame) -> None:
    rows = [[terminal.cell(value) for value in row] for row in frame.head(SCREEN_ROWS).iter_rows()]
    terminal.grid(
        frame.columns, rows, [at for at, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    )
    if len(frame) > SCREEN_ROWS:
        terminal.say("These are the first rows. Add -o FILE to write them all.", "dim")
