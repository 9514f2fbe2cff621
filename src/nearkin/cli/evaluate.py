"""`nearkin evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli import terminal
from nearkin.cli.options import Json, ModelFile, file_argument, reads_tables


@reads_tables
def evaluate(
    model: ModelFile,
    file: Annotated[Path, file_argument("A table that has the model's columns and its target.")],
    *,
    as_json: Json = False,
    reading: dict[str, Any],
) -> None:
    """Score a saved model on a labelled table."""
    from nearkin import workflow
    from nearkin.cli.summary import print_evaluation

    with terminal.progress(f"Scoring {file.name}"):
        result = workflow.load(model).evaluate(file, **reading)
    if as_json:
        terminal.print_json(result)
    else:
        print_evaluation(result)
