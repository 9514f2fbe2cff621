"""`nearkin fit`."""

from pathlib import Path
from typing import Annotated, Any, cast

from nearkin.cli import terminal
from nearkin.cli.options import (
    Categorical,
    Drop,
    Jobs,
    Json,
    Use,
    file_argument,
    names,
    option,
    reads_tables,
    whole_numbers,
)


def _setting(*flags: str, help: str, metavar: str = "NAMES") -> Any:
    return option(*flags, help=help, panel="Settings (tuned if not given, or among several)", metavar=metavar)


def _scoring(help: str, metavar: str, *flags: str) -> Any:
    return option(*flags, help=help, panel="Scoring", metavar=metavar)


@reads_tables
def fit(
    file: Annotated[
        Path, file_argument("A CSV, Excel, Parquet, JSON or ARFF file, a folder, or - for a pipe.")
    ],
    *,
    target: Annotated[
        str, option("--target", "-t", help="The column to predict, by name or position.", metavar="COLUMN")
    ],
    model: Annotated[Path | None, option(help="Save the model here.", metavar="FILE")] = None,
    report: Annotated[Path | None, option(help="Write an HTML report here.", metavar="FILE")] = None,
    held_out: Annotated[
        Path | None, option(help="Write each row with its held-out prediction here.", metavar="FILE")
    ] = None,
    task: Annotated[str | None, option(help="classification or regression.", metavar="NAME")] = None,
    as_json: Json = False,
    jobs: Jobs = None,
    use: Use = None,
    drop: Drop = None,
    categorical: Categorical = None,
    k: Annotated[
        str | None, _setting("--k", "-k", help="Such as 5, 1,3,5 or 1-30.", metavar="NUMBERS")
    ] = None,
    weights: Annotated[str | None, _setting(help="uniform, distance, triangular, gaussian...")] = None,
    metric: Annotated[str | None, _setting(help="euclidean, manhattan, cosine...")] = None,
    scale: Annotated[str | None, _setting(help="none, standard, minmax, robust or learned.")] = None,
    reduce: Annotated[
        int | None, _setting(help="Principal components to keep; 0 for no PCA.", metavar="N")
    ] = None,
    equal_columns: Annotated[
        bool, _setting("--no-column-weights", help="Do not learn a weight for each column.", metavar="")
    ] = False,
    tie_break: Annotated[
        str, _setting(help="shrink (the default), distance, lowest or random.", metavar="NAME")
    ] = "shrink",
    effort: Annotated[
        str, _setting(help="quick, standard (the default) or thorough.", metavar="NAME")
    ] = "standard",
    scoring: Annotated[str | None, _scoring("A scikit-learn name, such as f1_macro.", "NAME")] = None,
    group: Annotated[str | None, _scoring("Hold out together the rows that share this.", "COLUMN")] = None,
    no_group: Annotated[bool, _scoring("Do not look for repeated subjects.", "", "--no-group")] = False,
    time: Annotated[
        str | None, _scoring("Score forward in this order, such as year,month.", "COLUMNS")
    ] = None,
    no_time: Annotated[bool, _scoring("Do not look for an order in time.", "", "--no-time")] = False,
    positive: Annotated[str | None, _scoring("Of two classes, the one to catch.", "LABEL")] = None,
    threshold: Annotated[float | None, _scoring("Predict it from this probability up.", "SHARE")] = None,
    test_size: Annotated[float | None, _scoring("Score on one split, such as 0.2.", "SHARE")] = None,
    seed: Annotated[int, _scoring("The seed of the splits; 0 by default.", "N")] = 0,
    reading: dict[str, Any],
) -> None:
    """Tune a model on a table, and score it on rows that it has not seen."""
    import numpy as np

    from nearkin import tables, workflow
    from nearkin.cli.summary import print_summary
    from nearkin.tables.files.writing import check_format, check_outputs
    from nearkin.workflow.options import checked_metric

    inputs = tables.find_files(file)
    check_outputs({"--model": model, "--report": report, "--held-out": held_out}, inputs)
    if held_out:
        check_format(held_out)
    for name, given, is_off in (("group", group, no_group), ("time", time, no_time)):
        if given and is_off:
            raise ValueError(f"Give --{name} or --no-{name}, not both.")
    ks = whole_numbers(k, "--k")
    with terminal.progress(f"Reading {file.name}") as progress:
        fitted = workflow.fit(
            table := tables.read(file, **reading),
            target,
            use=use or (),
            drop=drop or (),
            categorical=categorical or (),
            task=task,
            group=False if no_group else group,
            time=False if no_time else time,
            positive=positive,
            threshold=threshold,
            k=ks,
            weights=names(weights),
            metric=None if metric is None else [checked_metric(name) for name in names(metric) or ()],
            scale=names(scale and scale.replace("-", "")),
            reduce=reduce,
            column_weights=not equal_columns,
            tie_break=tie_break,
            effort=cast("Any", effort.lower()),
            scoring=scoring,
            test_size=test_size,
            seed=seed,
            n_jobs=jobs,
            progress=progress,
        )
    if model:
        fitted.save(model)
    if report:
        with terminal.progress("Drawing the report"):
            fitted.report(report)
    if held_out:
        labelled = table.take(np.isin(table.lines, fitted.training.lines))
        cells = labelled.with_results(fitted.held_out_table())
        tables.write([cells], held_out, inputs, set(table.columns if table.is_text else ()))

    if as_json:
        terminal.print_json(fitted.summary)
        return
    print_summary(fitted.summary, every_k=ks is not None)
    terminal.say()
    terminal.say(f"Saved the model as {model}." if model else "Add --model FILE to save the model.", "dim")
    if report:
        terminal.say(f"Wrote the report to {report}.", "dim")
    if held_out:
        terminal.say(f"Wrote the held-out predictions to {held_out}.", "dim")
