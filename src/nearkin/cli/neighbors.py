"""`nearkin neighbors`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli.options import (
    Categorical,
    Drop,
    Jobs,
    Output,
    Scheduler,
    Use,
    Workers,
    file_argument,
    option,
    reads_tables,
)

MOST_DROPPED = 10


@reads_tables
def neighbors(
    file: Annotated[Path, file_argument("The table to search: a file, a folder or a quoted glob.")],
    *,
    query: Annotated[
        Path | None, option(help="Rows to find neighbours for; by default FILE's own.", metavar="FILE")
    ] = None,
    k: Annotated[int, option("--k", "-k", help="Neighbours for each row; 5 by default.", metavar="N")] = 5,
    metric: Annotated[
        str, option(help="euclidean (the default), manhattan, cosine...", metavar="NAME")
    ] = "euclidean",
    scale: Annotated[
        str | None, option(help="standard (the default), minmax, robust or none.", metavar="NAME")
    ] = None,
    output: Output = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    use: Use = None,
    drop: Drop = None,
    categorical: Categorical = None,
    reading: dict[str, Any],
) -> None:
    """List the rows most similar to each row. It needs no target and no model."""
    import polars as pl

    from nearkin import tables, workflow
    from nearkin.cli import terminal
    from nearkin.cli.batches import deliver, with_notes_printed
    from nearkin.cli.cluster import connect
    from nearkin.tables.wording import listing
    from nearkin.workflow.options import checked_metric

    inputs = [*tables.find_files(file), *(tables.find_files(query) if query else ())]
    jobs = 1 if scheduler or workers else jobs
    if output:
        tables.check_output(output, inputs)

    def work(batch: tables.Table) -> pl.DataFrame:
        return similarity.own_neighbors(batch.lines, k) if query is None else similarity.neighbors(batch, k)

    with connect(scheduler, workers) as apply:
        with terminal.progress(f"Reading {file.name}"):
            table = with_notes_printed(tables.read(file, **reading))
            columns = {"use": use, "drop": drop, "categorical": categorical}
            similarity = workflow.Similarity(
                table, metric=checked_metric(metric), scale=scale, n_jobs=jobs, **columns
            )
        asked = reading | {"sheet": None, "missing": None}
        batches = [table] if query is None else similarity.schema.read_batches(query, **asked)
        deliver(batches, work, output, inputs, "Searching", apply)
    terminal.note(f"Compared rows by {listing(similarity.schema.used)}.")
    for note in similarity.schema.notes:
        terminal.note(f"Note: {note}")
    for name, reason in list(similarity.schema.dropped.items())[:MOST_DROPPED]:
        terminal.note(f"Dropped {name}: {reason}.")
