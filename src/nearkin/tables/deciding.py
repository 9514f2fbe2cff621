"""Decide what each column of a training table is. No rule depends on the order of the rows."""

from collections.abc import Iterable

from nearkin.tables import identifiers
from nearkin.tables.inputs import Verdict, as_category, decide_input
from nearkin.tables.labels import as_text
from nearkin.tables.schema import Decision, Schema
from nearkin.tables.table import Table
from nearkin.tables.target import decide_target
from nearkin.tables.wording import listing, quote

TASKS = ("classification", "regression")

Names = str | int | Iterable[str | int] | None


def decide(
    table: Table,
    target: str | int | None = None,
    *,
    use: Names = (),
    drop: Names = (),
    categorical: Names = (),
    task: str | None = None,
) -> Schema:
    """Decide whether each column is a number, a category or a date, or is to be dropped.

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

    Raises
    ------
    ValueError
        If a named column is absent or cannot be used as asked, or if no column is left.
    """
    if not len(table):
        raise ValueError(f"{table.name} has no rows of data.")
    if task not in (None, *TASKS):
        raise ValueError(f"--task must be classification or regression, not {task!r}.")
    used, dropped, categories = (_find_all(table, names) for names in (use, drop, categorical))
    if both := sorted(dropped & (used | categories)):
        raise ValueError(f"Cannot both use and leave out {listing(both)}.")
    goal = Verdict(None, "")
    if target is not None:
        target = table.find(target)
        goal = decide_target(table, target, task or ("classification" if target in categories else None))

    verdicts = {}
    for name in table.columns:
        if name == target:
            continue
        if name in dropped or (used and name not in used | categories):
            reason = "left out as asked" if name in dropped else "not among the columns to use"
            verdicts[name] = Verdict(None, reason, identifiers.is_named_as_id(name))
        elif name in categories:
            verdicts[name] = as_category(table, name, as_text(table.frame[name]), "as asked")
        else:
            verdicts[name] = decide_input(table, name, keep=name in used)

    columns = tuple(verdict.column for verdict in verdicts.values() if verdict.column)
    if not columns:
        reasons = "".join(
            f" {quote(name)}: {verdict.reason}." for name, verdict in list(verdicts.items())[:8]
        )
        advice = " --use keeps a column." if verdicts else ""
        raise ValueError(f"{table.name} has no column to measure distances on.{reasons}{advice}")
    decisions = tuple(
        Decision(name, column.kind if column else "dropped", reason)
        for name, (column, reason, _) in verdicts.items()
    )
    ids = [name for name, verdict in verdicts.items() if verdict.is_id]
    id_name = max(ids, key=identifiers.is_named_as_id, default=None)
    return Schema(
        columns, goal.column, goal.reason, id_name, decisions, tuple(table.columns), table.has_header
    )


def _find_all(table: Table, names: Names) -> set[str]:
    """Find columns given as a list, where each item is a column or several with commas between them."""
    found = set()
    for item in [names] if isinstance(names, str | int) else () if names is None else names:
        parts = [item] if table.match(str(item)) else str(item).split(",")
        found |= {table.find(part) for part in parts}
    return found
