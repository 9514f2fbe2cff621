"""`audit`: the rows of a table that are worth a look."""

import os
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from nearkin.search.execution.threads import thread_count
from nearkin.tables import Column, Schema, Table, atomic_write, decide, read
from nearkin.tables.columns.deciding import Names
from nearkin.version import __version__
from nearkin.workflow.auditing.checking import CHECKS, check
from nearkin.workflow.auditing.records import FEWEST_ROWS, USUAL_SCORE, Finding, Records
from nearkin.workflow.comparables.sheet import name_rows
from nearkin.workflow.options import checked_name
from nearkin.workflow.queries import warn_of_skipped
from nearkin.workflow.rows import canonical_order
from nearkin.workflow.structure import find_structure
from nearkin.workflow.texts import with_helpful_texts
from nearkin.workflow.tuning.progress import Progress

_DETAILS = {
    "finding": pl.String,
    "score": pl.Float64,
    "evidence": pl.String,
    "neighbors": pl.String,
    "group": pl.Int64,
}
_REPORTED = 30  # findings of each kind


class Audit:
    """The rows of a table that have a doubtful label, are outliers, or nearly repeat other rows.

    Parameters
    ----------
    table : path, or pandas or Polars frame
    target : str or int, optional
        The column of classes or numbers whose labels to check.
    find : str or strs, optional
        Which of "label", "outlier" and "duplicate" to look for. By default all that apply.
    min_score : float
        The lowest score to list, between 0 and 1. A lower one lists more rows.
    use, drop, categorical, task : optional
        As in `fit`.
    n_jobs : int, optional
        The number of threads. By default every core. It never changes the result.
    progress : callable, optional
        Called as `progress(stage, done, total)`.
    **reading
        `sheet`, `encoding`, `header`, `decimal`, `day_first` and `missing`, as in `tables.read_batches`.

    Attributes
    ----------
    findings : polars.DataFrame
        Likeliest first: the row's `line` and `id`, the `finding`, its `score`, the `evidence` in words, the
        `neighbors` behind it, and for a duplicate its `group`. A folder adds `file`, and a frame `position`.
    kinds : list of str
        The kinds of finding that were looked for.
    notes : list of str
        What was assumed or not checked.
    """

    def __init__(
        self,
        table: Any,
        target: str | int | None = None,
        *,
        find: str | Iterable[str] | None = None,
        min_score: float = USUAL_SCORE,
        use: Names = (),
        drop: Names = (),
        categorical: Names = (),
        task: str | None = None,
        n_jobs: int | None = None,
        progress: Progress | None = None,
        **reading: Any,
    ) -> None:
        thread_count(n_jobs)
        kinds = _checked_kinds(find, target is not None)
        _check_score(min_score)
        table = read(table, **reading)
        warn_of_skipped(table)
        schema = decide(table, target, use=use, drop=drop, categorical=categorical, task=task)
        if "label" in kinds and schema.texts:
            with threadpool_limits(1, "blas"):
                schema = with_helpful_texts(find_structure(table, schema, False, False, set()))
        self._records, order = _records(table, schema, n_jobs)
        self._found = check(self._records, kinds, min_score, progress)
        self.kinds, self._name, self._sources = kinds, table.name, [path.resolve() for path in table.paths]
        self.notes = list(schema.notes)
        if len(table) < FEWEST_ROWS:
            self.notes.append(f"With fewer than {FEWEST_ROWS} rows, only duplicates are looked for.")
        elif "label" in kinds and np.count_nonzero(~np.isnan(self._records.values[:, -1])) < FEWEST_ROWS:
            self.notes.append(f"With fewer than {FEWEST_ROWS} labels, none is checked.")
        self.findings = _listed(self._records, self._found, table, name_rows(table, schema)[order])

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page, which needs no network: the likeliest findings, each above its neighbours."""
        from nearkin.report.page import audit_page  # Matplotlib is slow to import.
        from nearkin.workflow.auditing.showing import suspects

        shown = suspects(self._records, self._found, self.kinds, _REPORTED)
        with atomic_write(path, self._sources) as draft:
            page = audit_page(self._name, len(self._records), shown, self.notes, __version__)
            draft.write_text(page, encoding="utf-8")


def _listed(records: Records, findings: list[Finding], table: Table, names: pl.DataFrame) -> pl.DataFrame:
    details, groups = [], dict[int, int]()
    for one in findings:
        neighbors = [records.place(row) if table.files else str(records.lines[row]) for row in one.neighbors]
        group = None if one.group is None else groups.setdefault(one.group, len(groups) + 1)
        details.append((one.kind, one.score, one.evidence, ", ".join(neighbors), group))
    names = names if "id" in names else names.with_columns(id=pl.lit(None, pl.String))
    listed = names[np.array([one.row for one in findings], int)].hstack(
        pl.DataFrame(details, _DETAILS, orient="row")
    )
    return listed if table.paths else listed.with_columns(position=pl.col("line") - 1)


def _check_score(score: Any) -> None:
    if not (isinstance(score, Real) and 0 < float(score) < 1):
        raise ValueError(f"min_score must lie between 0 and 1, such as 0.3; got {score!r}.")


def _checked_kinds(find: str | Iterable[str] | None, has_target: bool) -> list[str]:
    if find is None:
        return [kind for kind in CHECKS if has_target or kind != "label"]
    names = [name.strip() for name in find.split(",")] if isinstance(find, str) else find
    kinds = {checked_name("find", name, CHECKS) for name in names}
    if not kinds:
        raise ValueError("find needs at least one value.")
    if "label" in kinds and not has_target:
        raise ValueError("To find wrong labels, name their column with --target.")
    return [kind for kind in CHECKS if kind in kinds]


def _records(table: Table, schema: Schema, n_jobs: int | None) -> tuple[Records, np.ndarray]:
    """The records, and the position of each in the table."""
    # A copy may get a new id, but it keeps its name, address and remarks.
    texts = [Column(name, "text") for name in schema.descriptions if name in schema.dropped]
    values, contents = [schema.values(table)], schema.contents(table)
    for at, text in enumerate(texts, len(schema.columns)):
        keys, contents[at] = text.contents(table, text.name)
        values.append(keys)
    columns, measured = [*schema.columns, *texts], len(schema.columns)
    if schema.target:
        columns.append(schema.target)
        values.append(schema.targets(table))
    every = np.column_stack(values)
    order, target = canonical_order(list(every.T), 0), len(columns) - 1 if schema.target else None

    def place(row: int) -> str:
        return table.line(order[row])

    return Records(
        columns, every[order], contents, measured, target, table.lines[order], place, n_jobs
    ), order


def audit(table: Any, target: str | int | None = None, **options: Any) -> pl.DataFrame:
    """Return the rows worth a look, likeliest first: doubtful labels, outliers and near-duplicates.

    The options are those of `Audit`, and the result is its `findings`.
    """
    return Audit(table, target, **options).findings
