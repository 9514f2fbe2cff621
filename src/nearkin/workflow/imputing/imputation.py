"""`impute`: a table with its gaps filled, and how well that went."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from nearkin.search.execution import threads
from nearkin.tables import Column, decide, read
from nearkin.tables.columns.deciding import LEFT_OUT, Names, find_all
from nearkin.tables.limits import MAX_CLASSES
from nearkin.tables.wording import quote
from nearkin.workflow.imputing.cells import as_numbers, find_gaps, has_blanks, with_filled
from nearkin.workflow.imputing.predicting import FEWEST_KNOWN, Filler, Filling
from nearkin.workflow.queries import warn_of_skipped
from nearkin.workflow.rows import canonical_order
from nearkin.workflow.tuning.progress import Progress, ProgressTracker

_SUMMARY = {
    "column": pl.String, "kind": pl.String, "filled": pl.Int64, "hidden": pl.Int64, "error": pl.Float64,
    "baseline": pl.Float64,
}  # fmt: skip


class Imputation:
    """A table whose missing numbers, categories and dates are filled from the nearest rows.

    Parameters
    ----------
    table : path, or pandas or Polars frame
    only : columns, optional
        Fill only these. The others still help to find the neighbours.
    mark : bool
        Whether to add, for each filled column, one such as `age_filled` that is true where it was filled.
    use, drop, categorical : columns, optional
        As in `fit`. A column that is left out is neither measured nor filled.
    n_jobs : int, optional
        The number of threads. By default every core. It never changes the result.
    progress : callable, optional
        Called as `progress(stage, done, total)`, possibly from another thread.
    **reading
        `sheet`, `encoding`, `header`, `decimal`, `day_first` and `missing`, as in `tables.read_batches`.

    Attributes
    ----------
    frame : polars.DataFrame
        The filled table. A text file's columns of numbers have a numeric type.
    cells : polars.DataFrame
        The same, with a text file's cells as they were written.
    summary : polars.DataFrame
        For each filled `column`: its `kind`, the cells `filled`, the known cells `hidden` as a test, the
        `error` on those, and the `baseline` error of the median or the commonest value. An error is the mean
        absolute one, or for a category the share that is wrong.
    notes : list of str
        What was assumed, and which gaps were left and why.
    """

    def __init__(
        self,
        table: Any,
        *,
        only: Names = (),
        mark: bool = False,
        use: Names = (),
        drop: Names = (),
        categorical: Names = (),
        n_jobs: int | None = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> None:
        at_once, table = threads.thread_count(n_jobs), read(table, **reading)
        warn_of_skipped(table)
        schema = decide(table, use=use, drop=drop, categorical=categorical)
        wanted, values = find_all(table, only), schema.values(table)
        if unused := [name for name in wanted if name in schema.dropped]:
            raise ValueError(
                f"Cannot fill {quote(unused[0])}, which is dropped: {schema.dropped[unused[0]]}."
            )
        # Why a column's blank cells are left, by its name.
        left = {name: why for name, why in schema.dropped.items() if why not in LEFT_OUT and not wanted}
        left = {name: why for name, why in left.items() if has_blanks(table.frame[name])}
        masks = {}
        for at, column in enumerate(schema.columns):
            if (wanted and column.name not in wanted) or not np.isnan(values[:, at]).any():
                continue
            if why := _obstacle(column, values[:, at], len(schema.columns)):
                left[column.name] = why
            elif (mask := find_gaps(table, column, values[:, at])).any():
                masks[at] = mask
        self.notes = [
            *schema.notes,
            *(f"Did not fill {quote(name)} ({why})." for name, why in left.items()),
        ]

        order = canonical_order(list(values.T), 0)
        tracker = ProgressTracker("Filling", len(masks), progress)

        def fill(at: int) -> Filling:
            with tracker:
                filling = filler.fill(at, np.flatnonzero(masks[at][order]))
                tracker.step()
                return filling

        with threadpool_limits(1, "blas"), tracker:  # BLAS would round differently on more threads.
            filler = Filler(schema.columns, values[order], schema.contents(table), n_jobs)
            fillings = threads.run(fill, list(masks), at_once)

        cells, summary = [], []
        for (at, mask), filling in zip(masks.items(), fillings, strict=True):
            column, gaps = schema.columns[at], order[mask[order]]
            cells.append(with_filled(table.frame[column.name], values[:, at], gaps, filling.values))
            values[gaps, at] = filling.values
            summary.append((column.name, column.kind, len(gaps), *filling[1:]))
        self.summary = pl.DataFrame(summary, _SUMMARY, orient="row")
        table = replace(table, frame=table.frame.with_columns(cells))
        marks = pl.DataFrame({f"{schema.used[at]}_filled": mask for at, mask in masks.items() if mark})
        self.frame = self.cells = table.with_results(marks)
        if table.is_text:
            self.frame = self.cells.with_columns(as_numbers(table, schema, values))


def _obstacle(column: Column, values: np.ndarray, columns: int) -> str | None:
    """Why a column cannot be filled, if it cannot."""
    if column.has_contents:
        return f"a {column.kind} is never made up"
    if len(column.levels) == 1:
        return "it has one value, like a box that is ticked or blank"
    if len(column.levels) > MAX_CLASSES:
        return f"it has over {MAX_CLASSES:,} categories"
    if np.count_nonzero(~np.isnan(values)) < FEWEST_KNOWN:
        return f"fewer than {FEWEST_KNOWN} of its cells are known"
    return "there is no other column to find neighbours by" if columns == 1 else None


def impute(table: Any, **options: Any) -> pl.DataFrame:
    """Return a table with its missing numbers, categories and dates filled, and every other cell as it was.

    The options are those of `Imputation`, which also says how well each column was filled.
    """
    return Imputation(table, **options).frame
