"""`nearkin audit`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli import terminal
from nearkin.cli.options import (
    Categorical,
    Drop,
    Jobs,
    Output,
    Use,
    file_argument,
    names,
    option,
    reads_tables,
)

_SCREEN_ROWS = 8  # of each kind


@reads_tables
def audit(
    file: Annotated[Path, file_argument("The table to check: a file, a folder or a quoted glob.")],
    *,
    target: Annotated[
        str | None, option("--target", "-t", help="The column whose labels to check.", metavar="COLUMN")
    ] = None,
    output: Output = None,
    report: Annotated[Path | None, option(help="Write an HTML report here.", metavar="FILE")] = None,
    find: Annotated[
        str | None, option(help="label, outlier or duplicate; by default all.", metavar="NAMES")
    ] = None,
    min_score: Annotated[
        float, option(help="The lowest score to list; 0.5 by default.", metavar="SCORE")
    ] = 0.5,
    task: Annotated[str | None, option(help="classification or regression.", metavar="NAME")] = None,
    jobs: Jobs = None,
    use: Use = None,
    drop: Drop = None,
    categorical: Categorical = None,
    reading: dict[str, Any],
) -> None:
    """List the rows worth a look: doubtful labels, outliers and near-duplicates."""
    from nearkin import tables, workflow
    from nearkin.cli.batches import deliver_whole, goes_to_screen, with_notes_printed
    from nearkin.tables.files.writing import check_format, check_outputs
    from nearkin.tables.wording import count
    from nearkin.workflow.auditing.records import NOUNS

    inputs = tables.find_files(file)
    check_outputs({"--output": output, "--report": report}, inputs)
    if output:
        check_format(output)
    with terminal.progress(f"Reading {file.name}") as progress:
        table = with_notes_printed(tables.read(file, **reading))
        result = workflow.Audit(
            table, target, find=names(find), min_score=min_score, use=use, drop=drop, categorical=categorical,
            task=task, n_jobs=jobs, progress=progress,
        )  # fmt: skip
    by_kind = {kind: result.findings.filter(finding=kind) for kind in result.kinds}
    if not goes_to_screen(output):
        deliver_whole(result.findings.with_columns(result.findings["score"].round(3)), output, inputs)
    else:
        for kind, found in by_kind.items():
            _print_findings(count(len(found), NOUNS[kind]), found)
    if report:
        result.report(report)
        terminal.note(f"Wrote the report to {report}.")
    counts = ", ".join(count(len(found), NOUNS[kind]) for kind, found in by_kind.items())
    terminal.note(f"Checked {count(len(table), 'row')}: {counts}.")
    if target is None and find is None:
        terminal.note("Add --target COLUMN to check its labels too.")
    for note in result.notes:
        terminal.note(f"Note: {note}")


def _print_findings(title: str, found: Any) -> None:
    if found.is_empty():
        return
    terminal.say(title, "bold")
    columns = [name for name in ("file", "line", "id") if name in found and found[name].count()]
    rows = found.head(_SCREEN_ROWS).select(*columns, "score", "evidence").iter_rows()
    cells = [(*row, f"{score:.2f}", evidence) for *row, score, evidence in rows]
    terminal.grid([*columns, "score", "evidence"], cells, left=[len(columns) + 1])
    if len(found) > _SCREEN_ROWS:
        terminal.say("These are the likeliest. Add -o FILE to write them all.", "dim")
    terminal.say()
