"""`nearkin explain`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli import terminal
from nearkin.cli.options import Json, ModelFile, file_argument, option, reads_tables
from nearkin.cli.terminal import cell, grid, heading, say, text

MOST_NEIGHBORS = 15
MOST_COMPARED = 5
MOST_COLUMNS = 20


@reads_tables
def explain(
    model: ModelFile,
    file: Annotated[Path, file_argument("A table that has the model's columns.")],
    *,
    row: Annotated[
        int, option(help="The row of data, counted from 1; the first by default.", metavar="N")
    ] = 1,
    as_json: Json = False,
    reading: dict[str, Any],
) -> None:
    """Show the neighbours behind one row's prediction."""
    from nearkin import tables, workflow
    from nearkin.cli.batches import with_notes_printed

    with terminal.progress("Explaining"):
        fitted = workflow.load(model)
        table = tables.find_row(fitted.schema.read_batches(file, **reading), row)
        (found,) = fitted.explain(with_notes_printed(table))
    if as_json:
        terminal.print_json(found)
        return
    target = fitted.summary["target"]
    if "confidence" in found:
        sureness = f"with {found['confidence']:.0%} of the vote"
        if threshold := fitted.summary.get("threshold"):
            positive = fitted.target.levels[fitted.summary["labels"].index(fitted.summary["positive"])]
            chance = found[f"probability_{positive}"]
            sureness += f". The probability of {positive} is {chance:.1%}, and the threshold {threshold:.1%}"
    else:
        sureness = f"90% interval {cell(found['lower'])} to {cell(found['upper'])}"
    say(f"{target}: {cell(found['prediction'])}, {sureness}.", "bold")
    say(f"Row {row:,} is {table.place(0)}." if table.lines[0] != row else f"This is {table.place(0)}.")
    if found["far"]:
        say("It is far from all training rows, so this prediction is a guess.", "yellow")
    _print_neighbors(found["neighbors"], target, fitted.summary["file"])
    _print_values(found)


def _print_neighbors(neighbors: list[dict[str, Any]], target: str, source: str | None) -> None:
    heading(f"Its nearest rows in {source or 'the training table'}")
    ids = ["id"] if neighbors[0]["id"] is not None else []
    rows = [
        [
            rank,
            one["line"],
            *(one[key] for key in ids),
            cell(one["target"]),
            f"{one['distance']:#.4g}",
            f"{one['vote']:.1%}",
        ]
        for rank, one in enumerate(neighbors[:MOST_NEIGHBORS], 1)
    ]
    grid(["#", "line", *ids, target, "distance", "vote"], rows, left=range(2, 3 + len(ids)))
    if rest := neighbors[MOST_NEIGHBORS:]:
        share = sum(one["vote"] for one in rest)
        say(f"  and {len(rest):,} more, with {share:.0%} of the vote; --json lists them all", "dim")


def _print_values(found: dict[str, Any]) -> None:
    """Set the row beside as many neighbours as fit, the columns that part them most at the top."""
    neighbors = found["neighbors"]
    names = sorted(found["values"], key=lambda name: -sum(one["shares"][name] for one in neighbors))
    shown = names[:MOST_COLUMNS]
    columns = [["column", *shown], ["this row", *(_value(found, name) for name in shown)]]
    for rank, one in enumerate(neighbors[:MOST_COMPARED], 1):
        cells = [text(_value(one, name)) + text(f" {one['shares'][name]:4.0%}", "dim") for name in shown]
        columns.append([f"#{rank}", *cells])
    while (
        len(columns) > 3
        and sum(2 + max(text(one).cell_len for one in column) for column in columns) > terminal.width()
    ):
        columns.pop()
    heading("Their values, and each column's share of the distance")
    header, *rows = zip(*columns, strict=True)
    grid(header, rows)
    if len(names) > len(shown):
        say(f"  and {len(names) - len(shown):,} more columns; --json lists them all", "dim")


def _value(row: dict[str, Any], name: str) -> str:
    value = row["values"][name]
    return "-" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
