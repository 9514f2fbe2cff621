"""Decide what each column of a training table is. No rule depends on the order of the rows."""

from collections.abc import Iterable

from nearkin.tables.columns import identifiers
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.inputs import Verdict, as_category, decide_input, labels_of
from nearkin.tables.columns.quantities import Quantity, read_quantities
from nearkin.tables.columns.schema import Decision, Schema
from nearkin.tables.columns.target import decide_target
from nearkin.tables.forks import require_threads
from nearkin.tables.table import Table
from nearkin.tables.wording import count, listing, quote

TASKS = ("classification", "regression")
LEFT_OUT = ("left out as asked", "not among the columns to use")

Names = str | int | Iterable[str | int] | None


def decide(
    table: Table,
    target: str | int | None = None,
    *,
    use: Names = (),
    drop: Names = (),
    categorical: Names = (),
    task: str | None = None,
    group: str | int | None = None,
) -> Schema:
    """Decide whether each column is a number, a category, a date, a text or a vector, or is to be dropped.

    Parameters
    ----------
    table : Table
    target : str or int, optional
        The column to predict. Like the columns below, it is a name or a position from 1.
    use : columns, optional
        Use these columns and no others, even if they look like ids or free text.
    drop : columns, optional
        Leave these out.
    categorical : columns, optional
        Use these as categories, whatever they hold.
    task : {"classification", "regression"}, optional
        By default, text and a few whole numbers are classes, and other numbers are a quantity.
    group : column, optional
        A column that names groups of rows, and so is not measured.

    Raises
    ------
    ValueError
        If a named column is absent or cannot be used as asked, or if no column is left.
    """
    require_threads("decide what the columns of a table are")
    if not len(table):
        raise ValueError(f"{table.name} has no rows of data.")
    if task not in (None, *TASKS):
        raise ValueError(f"--task must be classification or regression, not {task!r}.")
    used, dropped, categories = (set(find_all(table, names)) for names in (use, drop, categorical))
    target, group = (None if name is None else table.find(name) for name in (target, group))
    if both := sorted((dropped | ({group} if group else set())) & (used | categories)):
        raise ValueError(f"Cannot both use and leave out {listing(both)}.")
    if target is not None and group == target:
        raise ValueError(f"The target {target!r} cannot also be the group.")
    if target is not None and table.is_text and len(table.columns) == 1:
        raise ValueError(table.describe_one_column())
    left_out = (dropped | (set(table.columns) - used - categories if used else set())) - {target}
    quantities = read_quantities(
        table, set(table.columns) - left_out - (categories - {target}) - {group}, target
    )
    goal = Verdict(None, "")
    if target is not None:
        task = task or ("classification" if target in categories else None)
        goal = decide_target(table, target, quantities.get(target), task)

    verdicts = {}
    for name in (name for name in table.columns if name != target):
        if name in left_out:
            verdicts[name] = Verdict(None, LEFT_OUT[name not in dropped])
        elif name == group:
            verdicts[name] = Verdict(None, "names the groups", identifiers.is_named_as_id(name))
        elif name in categories:
            verdicts[name] = as_category(table, name, labels_of(table, name, table.codes(name)), "as asked")
        else:
            verdicts[name] = decide_input(table, name, quantities.get(name), keep=name in used)

    if not any(verdict.column for verdict in verdicts.values()):  # Then text is all that there is to go by.
        for name, verdict in verdicts.items():
            if verdict.may_help or (
                target is None and verdict.is_id and name not in quantities and name != group
            ):
                verdicts[name] = Verdict(Column(name, "text"), verdict.reason)
    columns = tuple(verdict.column for verdict in verdicts.values() if verdict.column)
    if not columns:
        reasons = "".join(
            f" {quote(name)}: {verdict.reason}." for name, verdict in list(verdicts.items())[:8]
        )
        advice = " --use keeps a column." if verdicts else ""
        if table.is_text and len(table.columns) == 1:
            advice = f" {table.describe_one_column()}"
        raise ValueError(f"{table.name} has no column to measure distances on.{reasons}{advice}")
    decisions = tuple(
        Decision(name, column.kind if column else "dropped", reason)
        for name, (column, reason, *_) in verdicts.items()
    )
    ids = [name for name, verdict in verdicts.items() if verdict.is_id]
    id_name = max(ids, key=identifiers.is_named_as_id, default=None)
    kept = [quantities[c.name] for c in (*columns, goal.column) if c and c.name in quantities and c.missing]
    notes = _describe_codes(kept) if table.missing is None else ()
    texts = tuple(name for name, verdict in verdicts.items() if verdict.may_help)
    descriptions = tuple(name for name, verdict in verdicts.items() if verdict.is_description)
    return Schema(
        columns, goal.column, goal.reason, id_name, decisions, tuple(table.columns), table.has_header, notes,
        texts=texts, descriptions=descriptions,
    )  # fmt: skip


def _describe_codes(quantities: list[Quantity]) -> tuple[str, ...]:
    if not (coded := [quantity.column for quantity in quantities if quantity.coded]):
        return ()
    codes = " or ".join(sorted({code for column in coded for code in column.missing}, key=float))
    cells = count(sum(quantity.coded for quantity in quantities), "cell")
    return (
        f"Read {codes} as missing in {cells} of {listing([column.name for column in coded], 4)}: it is "
        "frequent and far outside the other values. If it is a real value, give --missing none.",
    )


def find_all(table: Table, names: Names) -> list[str]:
    """Find columns given as a list, where each item is a column or several with commas between them."""
    found = []
    for item in [names] if isinstance(names, str | int) else () if names is None else names:
        parts = [item] if table.match(str(item)) else str(item).split(",")
        found += [table.find(part) for part in parts]
    return found
