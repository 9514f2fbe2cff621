"""`nearkin impute`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli import terminal
from nearkin.cli.options import Categorical, Drop, Jobs, Output, Use, file_argument, option, reads_tables


@reads_tables
def impute(
    file: Annotated[Path, file_argument("The table with gaps: a file, a folder or a quoted glob.")],
    *,
    output: Output = None,
    only: Annotated[list[str] | None, option(help="Fill only these.", metavar="COLUMNS")] = None,
    mark: Annotated[bool, option("--mark", help="Add columns that say which cells were filled.")] = False,
    jobs: Jobs = None,
    use: Use = None,
    drop: Drop = None,
    categorical: Categorical = None,
    reading: dict[str, Any],
) -> None:
    """Fill a table's missing numbers, categories and dates from the most similar rows."""
    from nearkin import tables, workflow
    from nearkin.cli.batches import deliver_whole, with_notes_printed
    from nearkin.tables.files.writing import check_format

    inputs = tables.find_files(file)
    if output:
        check_format(tables.check_output(output, inputs))
    with terminal.progress(f"Reading {file.name}") as progress:
        table = with_notes_printed(tables.read(file, **reading))
        result = workflow.Imputation(
            table,
            only=only,
            mark=mark,
            use=use,
            drop=drop,
            categorical=categorical,
            n_jobs=jobs,
            progress=progress,
        )
    untyped = table.columns if table.is_text else ()
    deliver_whole(result.cells, output, inputs, untyped, semicolons=table.separator == ";")
    for row in result.summary.iter_rows():
        terminal.note(_sentence(*row))
    if result.summary.is_empty():
        terminal.note("No cell was filled.")
    for note in result.notes:
        terminal.note(f"Note: {note}")


def _sentence(column: str, kind: str, filled: int, hidden: int, error: float, baseline: float) -> str:
    from nearkin.tables.wording import count

    if kind == "category":
        result = f"{error:.0%} were wrong, against {baseline:.0%} for the commonest value"
    else:
        ours, theirs = (terminal.cell(one) + " days" * (kind == "date") for one in (error, baseline))
        result = f"the mean error was {ours}, against {theirs} for the median"
    return f"{column}: filled {count(filled, 'cell')}. On {count(hidden, 'hidden cell')} {result}."
