"""`nearkin explain`."""

from pathlib import Path
from typing import Annotated, Any

from nearkin.cli import terminal
from nearkin.cli.options import Json, ModelFile, file_argument, option, reads_tables
from nearkin.cli.terminal import cell, grid, heading, say, text

MOST_NEIGHBORS = 15
MOST_COMPARED = 5
MOST_COLUMNS = 20
MOST_ADJUSTMENTS = MOST_WORDS = 8
LONGEST_CELL, LONGEST_TEXT = 30, 200  # characters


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
    if "adjusted" in found["neighbors"][0]:
        _print_adjustments(found["neighbors"][:MOST_COMPARED], target)
    for name in found["neighbors"][0].get("shared_words", ()):
        _print_texts(found, name)


def _print_neighbors(neighbors: list[dict[str, Any]], target: str, source: str | None) -> None:
    heading(f"Its nearest rows in {source or 'the training table'}")
    ids = ["id"] if neighbors[0]["id"] is not None else []
    adjusted = ["adjusted"] if "adjusted" in neighbors[0] else []
    rows = [
        [
            rank,
            one["line"],
            *(one[key] for key in ids),
            *(cell(one[key]) for key in ("target", *adjusted)),
            f"{one['distance']:#.4g}",
            f"{one['vote']:.1%}",
        ]
        for rank, one in enumerate(neighbors[:MOST_NEIGHBORS], 1)
    ]
    grid(["#", "line", *ids, target, *adjusted, "distance", "vote"], rows, left=range(2, 3 + len(ids)))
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


def _print_adjustments(neighbors: list[dict[str, Any]], target: str) -> None:
    """An appraiser's sheet: each neighbour's target, what each column adds to it, and the result."""
    sizes = {
        name: sum(abs(one["adjustments"][name]) for one in neighbors) for name in neighbors[0]["adjustments"]
    }
    names = sorted(filter(sizes.get, sizes), key=lambda name: -sizes[name])
    groups = {name: [name] for name in names[:MOST_ADJUSTMENTS]} | {"other columns": names[MOST_ADJUSTMENTS:]}
    rows = [
        [label, *(f"{sum(one['adjustments'][name] for name in group):+,.5g}" for one in neighbors)]
        for label, group in groups.items()
        if group
    ]
    heading("Their targets, adjusted for how they differ from this row")
    first, last = (
        [label, *(cell(one[key]) for one in neighbors)]
        for label, key in ((target, "target"), ("adjusted", "adjusted"))
    )
    grid(["", *(f"#{rank}" for rank in range(1, len(neighbors) + 1))], [first, *rows, last])


def _print_texts(found: dict[str, Any], name: str) -> None:
    heading(f"Their {name}, and the words that they share with this row")
    say(f"  this row: {_shortened(found['values'][name] or '-', LONGEST_TEXT)}")
    for rank, one in enumerate(found["neighbors"][:MOST_COMPARED], 1):
        say(f"  #{rank}: {_shortened(one['values'][name] or '-', LONGEST_TEXT)}")
        say(f"      shares {', '.join(one['shared_words'][name][:MOST_WORDS]) or 'no word'}", "dim")


def _shortened(cell: str, most: int) -> str:
    return cell if len(cell) <= most else cell[: most - 3] + "..."


def _value(row: dict[str, Any], name: str) -> str:
    value = row["values"][name]
    return (
        "-"
        if value is None
        else f"{value:.10g}"
        if isinstance(value, float)
        else _shortened(str(value), LONGEST_CELL)
    )
