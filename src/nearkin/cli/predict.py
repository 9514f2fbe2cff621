"""`nearkin predict`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from nearkin.cli import terminal
from nearkin.cli.options import ModelFile, Output, Scheduler, Workers, file_argument, reads_tables

_SCREEN_COLUMNS = 5  # More probabilities than those of two classes would not fit.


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
    from nearkin.cli.batches import Work, deliver, goes_to_screen
    from nearkin.cli.cluster import connect
    from nearkin.workflow.drift import Drift

    inputs = [model, *tables.find_files(file)]
    if output:
        tables.check_output(output, inputs)
    fitted = workflow.load(model, n_jobs=1 if scheduler or workers else None)

    for_screen = goes_to_screen(output)
    drifts: list[Drift] = []

    def work(batch: tables.Table) -> tuple[pl.DataFrame, Drift]:
        results, drift = fitted.predict_batch(batch)
        if not for_screen:
            return batch.with_results(results), drift
        ids = fitted.schema.ids(batch)
        names = {"row": range(1, len(batch) + 1)} | ({"id": ids} if ids else {})
        return pl.DataFrame(names).hstack(
            results if results.width <= _SCREEN_COLUMNS else results[:, :3]
        ), drift

    with connect(scheduler, workers) as apply:

        def frames(work: Work, batches: Iterable[tables.Table]) -> Iterator[pl.DataFrame]:
            for frame, drift in apply(work, batches):
                drifts[:] = [sum(drifts, drift)]
                yield frame

        batches = fitted.schema.read_batches(file, **reading)
        deliver(batches, work, output, inputs, "Predicting", frames, carries_cells=True)
    for note in fitted.drift_notes(*drifts):
        terminal.note(f"Note: {note}")
