"""`nearkin neighbors`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli.options import Categorical, Drop, Jobs, Output, Use, file_argument, option, reads_tables

MOST_DROPPED = 10


@reads_tables
def neighbors(
    file: Annotated[Path, file_argument("The table to search.")],
    *,
    query: Annotated[
        Path | None, option(help="Rows to find neighbours for; by default FILE's own.", metavar="FILE")
    ] = None,
    k: Annotated[int, option("--k", "-k", help="Neighbours for each row; 5 by default.", metavar="N")] = 5,
    metric: Annotated[
        str, option(help="euclidean (the default), manhattan, cosine...", metavar="NAME")
    ] = "euclidean",
    scale: Annotated[
        str, option(help="standard (the default), minmax, robust or none.", metavar="NAME")
    ] = "standard",
    output: Output = None,
    jobs: Jobs = None,
    use: Use = None,
    drop: Drop = None,
    categorical: Categorical = None,
    reading: dict[str, Any],
) -> None:
    """List the rows most similar to each row. It needs no target and no model."""
    from nearkin import tables, workflow
    from nearkin.cli import terminal
    from nearkin.cli.batches import deliver, print_notes
    from nearkin.tables.wording import listing

    if output:
        tables.check_output(output, [file, query])
    with terminal.progress(f"Reading {file.name}"):
        table = tables.read(file, **reading)
        columns = {"use": use, "drop": drop, "categorical": categorical}
        similarity = workflow.Similarity(table, metric=metric, scale=scale, n_jobs=jobs, **columns)
    if query is None:
        deliver([table], lambda _: similarity.neighbors(None, k), output, [file], "Searching")
    else:
        print_notes(table)
        batches = tables.read_batches(query, **reading | {"sheet": None})
        deliver(batches, lambda batch: similarity.neighbors(batch, k), output, [file, query], "Searching")
    terminal.note(f"Compared rows by {listing(similarity.schema.used)}.")
    for name, reason in list(similarity.schema.dropped.items())[:MOST_DROPPED]:
        terminal.note(f"Dropped {name}: {reason}.")
