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


def _condition(*flags: str, help: str, metavar: str = "") -> Any:
    return option(*flags, help=help, panel="Which rows may be neighbours", metavar=metavar)


@reads_tables
def neighbors(
    file: Annotated[Path, file_argument("The table to search: a file, a folder or a quoted glob.")],
    *,
    query: Annotated[
        Path | None, option(help="Rows to find neighbours for; by default FILE's own.", metavar="FILE")
    ] = None,
    k: Annotated[int, option("--k", "-k", help="Neighbours for each row; 5 by default.", metavar="N")] = 5,
    model: Annotated[
        Path | None,
        option(help="Use this model's distance; without --query, search its training rows.", metavar="FILE"),
    ] = None,
    join: Annotated[bool, option("--join", help="Add every cell of both rows.")] = False,
    same: Annotated[list[str] | None, _condition(help="Those that share these.", metavar="COLUMNS")] = None,
    before: Annotated[
        str | None, _condition(help="Those that are earlier in this.", metavar="COLUMN")
    ] = None,
    within: Annotated[
        float | None, _condition(help="Those no farther than this.", metavar="DISTANCE")
    ] = None,
    once: Annotated[bool, _condition("--once", help="Each row for one query at most.")] = False,
    metric: Annotated[
        str | None, option(help="euclidean (the default), manhattan, cosine...", metavar="NAME")
    ] = None,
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
    """List the rows most similar to each row, or match the rows of two files."""
    import polars as pl

    from nearkin import tables, workflow
    from nearkin.cli import terminal
    from nearkin.cli.batches import deliver, deliver_whole, with_notes_printed
    from nearkin.cli.cluster import connect
    from nearkin.tables.wording import listing
    from nearkin.workflow.options import checked_metric

    inputs = [model, *tables.find_files(file), *(tables.find_files(query) if query else ())]
    if output:
        tables.check_output(output, inputs)
    columns: dict[str, Any] = {
        "use": use,
        "drop": drop,
        "categorical": categorical,
        "scale": scale,
        "join": join,
    }
    if model and (given := [name for name, value in (columns | {"metric": metric}).items() if value]):
        raise ValueError(f"--model sets the columns and the distance, so it cannot go with --{given[0]}.")
    is_whole = bool(model or join or same or once) or before is not None or within is not None
    if is_whole and (scheduler or workers):
        raise ValueError("--model, --join, --same, --before, --within and --once do not run on a cluster.")
    asked = reading | {"sheet": None, "missing": None}

    def work(batch: tables.Table) -> pl.DataFrame:
        return similarity.own_neighbors(batch.lines, k) if query is None else similarity.neighbors(batch, k)

    with connect(scheduler, workers) as apply:
        with terminal.progress(f"Reading {file.name}"):
            if model:
                fitted = workflow.load(model, n_jobs=jobs)
                schema, table = fitted.schema, with_notes_printed(fitted.schema.read(file, **reading))
            else:
                table = with_notes_printed(tables.read(file, **reading))
                similarity = workflow.Similarity(
                    table, metric=checked_metric(metric or "euclidean"), same=same, before=before,
                    n_jobs=1 if scheduler or workers else jobs, **columns,
                )  # fmt: skip
                schema = similarity.schema
        if is_whole:
            with terminal.progress("Searching"):
                rows = with_notes_printed(schema.read(query, **asked)) if query else table
                if model:
                    among = table if query else None
                    found = fitted.neighbors(
                        rows, k, same=same, before=before, within=within, once=once, among=among
                    )
                else:
                    found = similarity.neighbors(rows if query else None, k, within=within, once=once)
            are_text = join and table.is_text and rows.is_text
            deliver_whole(found, output, inputs, found.columns[found.columns.index("distance") :] * are_text)
            if lonely := len(rows) - (found["rank"] == 1).sum():
                terminal.note(f"Found no neighbour for {lonely:,} of the {len(rows):,} rows.")
        else:
            batches = [table] if query is None else schema.read_batches(query, **asked)
            deliver(batches, work, output, inputs, "Searching", apply)
    terminal.note(f"Compared rows by {listing(schema.used)}.")
    if not model:
        for note in schema.notes:
            terminal.note(f"Note: {note}")
        for name, reason in list(schema.dropped.items())[:MOST_DROPPED]:
            terminal.note(f"Dropped {name}: {reason}.")
