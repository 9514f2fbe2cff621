"""`nearkin predict`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli.options import ModelFile, Output, Scheduler, Workers, file_argument, reads_tables


@reads_tables
def predict(
    model: ModelFile,
    file: Annotated[
        Path, file_argument("A table that has the model's columns: a file, a folder or a quoted glob.")
    ],
    *,
    output: Output = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    reading: dict[str, Any],
) -> None:
    """Add a prediction to each row of a table, with how sure it is."""
    import polars as pl

    from nearkin import tables, workflow
    from nearkin.cli.batches import deliver, goes_to_screen
    from nearkin.cli.cluster import connect

    inputs = [model, *tables.find_files(file)]
    if output:
        tables.check_output(output, inputs)
    fitted = workflow.load(model, n_jobs=1 if scheduler or workers else None)

    def with_cells(batch: tables.Table) -> pl.DataFrame:
        return batch.with_results(fitted.predict_table(batch))

    def with_names(batch: tables.Table) -> pl.DataFrame:
        ids = fitted.schema.ids(batch)
        names = {"row": range(1, len(batch) + 1)} | ({"id": ids} if ids else {})
        return pl.DataFrame(names).hstack(fitted.predict_table(batch))

    work = with_names if goes_to_screen(output) else with_cells
    with connect(scheduler, workers) as apply:
        deliver(
            fitted.schema.read_batches(file, **reading),
            work,
            output,
            inputs,
            "Predicting",
            apply,
            carries_cells=True,
        )
