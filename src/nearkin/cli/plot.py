"""`nearkin plot`."""

import zipfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.cli import terminal
from nearkin.cli.options import (
    Categorical,
    Drop,
    Use,
    file_argument,
    names,
    option,
    reads_tables,
    whole_numbers,
)


class Kind(StrEnum):
    map = "map"
    regions = "regions"
    scatter_matrix = "scatter-matrix"
    scores = "scores"
    confusion = "confusion"
    predicted = "predicted"
    column_weights = "column-weights"
    precision_recall = "precision-recall"
    lift = "lift"
    calibration = "calibration"
    curse = "curse"
    contrast = "contrast"


def _setting(*flags: str, help: str, metavar: str = "NAME") -> Any:
    return option(*flags, help=help, panel="Fitting a table", metavar=metavar)


@reads_tables
def plot(
    kind: Annotated[Kind, typer.Argument(help="What to draw.", metavar="KIND", show_default=False)],
    file: Annotated[Path | None, file_argument("A saved model, or a table with --target.", "FILE")] = None,
    data: Annotated[
        Path | None, file_argument("With a model: rows to draw instead of its own.", "TABLE")
    ] = None,
    *,
    output: Annotated[
        Path, option("--output", "-o", help="Write a .png, .svg or .pdf file.", metavar="FILE")
    ],
    target: Annotated[
        str | None, option("--target", "-t", help="The column to predict.", metavar="COLUMN")
    ] = None,
    columns: Annotated[
        str | None, option(help="The columns to draw, such as x,y.", metavar="COLUMNS")
    ] = None,
    k: Annotated[
        str | None, option("--k", "-k", help="Such as 1,3,5: a panel of regions each.", metavar="NUMBERS")
    ] = None,
    borders: Annotated[
        str | None, option(help="GeoJSON or <state> text; us-states; or none.", metavar="FILE")
    ] = None,
    color: Annotated[
        str | None, option(help="A scatter matrix's colours: true or predicted.", metavar="NAME")
    ] = None,
    use: Use = None,
    drop: Drop = None,
    categorical: Categorical = None,
    task: Annotated[str | None, _setting(help="classification or regression.")] = None,
    weights: Annotated[
        str | None, _setting(help="uniform, distance, triangular, gaussian...", metavar="NAMES")
    ] = None,
    metric: Annotated[str | None, _setting(help="euclidean, manhattan, cosine...")] = None,
    scale: Annotated[str | None, _setting(help="none, standard, minmax, robust or learned.")] = None,
    tie_break: Annotated[str | None, _setting(help="shrink, distance, lowest or random.")] = None,
    reading: dict[str, Any],
) -> None:
    """Draw a map, decision regions, a scatter matrix, scores and more."""
    from nearkin import tables

    inputs = [borders, *(path for given in (file, data) if given for path in tables.find_files(given))]
    if tables.check_output(output, inputs).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"Cannot write a plot to {output}; end the name in .png, .svg or .pdf.")
    given = {
        **{"target": target, "data": data, "columns": columns and columns.split(","), "color": color},
        **{"use": use, "drop": drop, "categorical": categorical, "task": task, "tie_break": tie_break},
        **{"k": whole_numbers(k, "--k"), "weights": names(weights), "metric": metric and metric.lower()},
        **{"scale": scale and scale.lower().replace("-", ""), **reading},
    }
    options = {name: value for name, value in given.items() if value is not None}
    if borders:
        options["borders"] = None if borders == "none" else borders
    with terminal.progress("Drawing"), tables.atomic_write(output, inputs) as draft:
        _write(kind, file, options, draft)
    terminal.say(f"Wrote {output}.", "dim")


def _write(kind: Kind, file: Path | None, options: dict[str, Any], path: Path) -> None:
    import matplotlib

    matplotlib.use("agg")  # before pyplot looks for a screen
    from nearkin import plots, workflow
    from nearkin.figures.picture import save
    from nearkin.tables.files.formats import EXCEL_SUFFIXES

    if file is None:
        if kind != Kind.curse or options:
            raise ValueError("Name the file to draw: a saved model, or a table with --target.")
        save(plots.curse(), path)
        return
    is_model = file.suffix.lower() not in EXCEL_SUFFIXES and zipfile.is_zipfile(file)
    if "data" in options and not is_model:
        raise ValueError("Give either one table with --target, or a model and a table.")
    draw = plots.contrast if kind == Kind.curse else getattr(plots, kind.name)
    save(draw(workflow.load(file) if is_model else file, **options), path)
