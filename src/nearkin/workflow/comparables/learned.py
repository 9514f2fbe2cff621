"""Comparables under a model's distance, with both rows' targets and values."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from nearkin.search import Index
from nearkin.tables import Column, Schema, Table
from nearkin.tables.cells.labels import as_text
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.deciding import Names
from nearkin.tables.wording import quote
from nearkin.workflow.comparables.conditions import Conditions
from nearkin.workflow.comparables.sheet import Pool, Side, check_has_queries, name_rows
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.places import distance_unit
from nearkin.workflow.queries import read_queries
from nearkin.workflow.rows import fingerprints


class _Records(NamedTuple):
    """Rows as the model reads them. `table` has the cells, and `targets` is None if it lacks the target.

    `hashes` has the fingerprint of each row's values.
    """

    table: Table
    names: pl.DataFrame
    values: np.ndarray
    hashes: np.ndarray
    targets: np.ndarray | None
    shown: pl.DataFrame
    points: np.ndarray
    is_frame: bool

    def side(self, schema: Schema, conditions: Conditions) -> Side:
        return Side(self.names, conditions.keys(schema, self.values, self.table), self.shown, self.is_frame)


# Kept for each model, so that one query does not pay for showing every training row.
_TRAINING = WeakKeyDictionary[Fitted, _Records]()


def comparables(
    model: Fitted,
    table: Any,
    among: Any,
    same: Names,
    before: str | int | None,
    reading: dict[str, Any],
    **limits: Any,
) -> pl.DataFrame:
    """The result of `Model.neighbors`. `limits` are `k`, `within` and `once`."""
    schema, predictor = model.schema, model.predictor
    pool = _training(model) if among is None else _read(model, among, reading)
    if not len(pool.values):
        raise ValueError(f"{pool.table.name} has no rows of data.")
    located = schema.locate(pool.table, [column.name for column in schema.inputs])
    held = dict(zip(located, schema.inputs, strict=True))

    def known(name: str) -> Column | None:
        if among is None and name not in held and name != model.target.name:
            raise ValueError(
                f"The model does not hold the column {quote(name)}. Give the table that has it as the one to "
                "search: `among` in Python, or FILE with --query."
            )
        return held.get(name)

    conditions = Conditions.of(pool.table, same, before, known)
    index = predictor.index
    if among is not None:
        index = Index(pool.points, predictor.settings.metric, n_jobs=predictor.n_jobs)
    rows = Pool(
        index, pool.side(schema, conditions), distance_unit(predictor.settings.scale), predictor.n_jobs
    )
    if table is None:
        check_has_queries(limits["once"])
        order = np.argsort(pool.table.lines)
        return rows.sheet(rows.side.take(order), pool.points[order], order, **limits)
    asked = _read(model, table, reading)
    return rows.sheet(asked.side(schema, conditions), asked.points, _own_rows(asked, pool), **limits)


def _training(model: Fitted) -> _Records:
    if model not in _TRAINING:
        _TRAINING[model] = _read_training(model)
    return _TRAINING[model]


def _read_training(model: Fitted) -> _Records:
    rows, schema = model.training, model.schema
    names = pl.DataFrame({"line": rows.lines})
    if rows.ids is not None:
        names = names.with_columns(id=pl.Series(rows.ids.tolist(), dtype=pl.String))
    shown = _shown(schema, rows.values, rows.targets, rows.contents)
    # The columns that the model lacks stay as empty ones, so that positions mean what they did.
    blank = pl.repeat(None, len(rows), eager=True)
    frame = pl.DataFrame({name: shown.get_column(name, default=blank) for name in schema.header})
    table = Table(frame, rows.lines, "the training table")
    points, hashes = model.predictor.index.data, fingerprints(list(rows.values.T))
    return _Records(
        table, names, rows.values, hashes, rows.targets, shown, points, model.summary["file"] is None
    )


def _read(model: Fitted, source: Any, reading: dict[str, Any]) -> _Records:
    schema, settings, space = model.schema, model.predictor.settings, model.predictor.space
    table, values = read_queries(schema, source, settings.metric, settings.scale, reading)
    targets = schema.targets(table) if schema.locate(table, [model.target.name])[0] else None
    contents = schema.contents(table)
    shown = _shown(schema, values, targets, contents)
    # A label that training lacked has no code, so it is taken from the table.
    labels = [c.name for c in (model.target, *schema.inputs) if c.levels and c.name in shown]
    for name, found in zip(labels, schema.locate(table, labels), strict=True):
        if shown[name].dtype == pl.String:
            shown = shown.with_columns(shown[name].fill_null(as_text(table.frame[str(found)])))
    points = space.points(space.encoder.with_places(values, contents))
    hashes = fingerprints(list(values.T))
    return _Records(table, name_rows(table, schema), values, hashes, targets, shown, points, not table.paths)


def _shown(
    schema: Schema, values: np.ndarray, targets: np.ndarray | None, contents: dict[int, Contents]
) -> pl.DataFrame:
    """The target and the measured columns in their own units. A vector is not shown."""
    columns = []
    if targets is not None and (target := schema.target):
        is_known = targets >= 0 if target.levels else ~np.isnan(targets)
        columns.append(target.cells(np.where(is_known, targets, 0)).set(pl.Series(~is_known), None))
    for at, column in enumerate(schema.inputs):
        if column.kind == "number":
            columns.append(pl.Series(column.name, values[:, at], nan_to_null=True))
        elif column.kind != "vector":
            distinct, which = np.unique(values[:, at], return_inverse=True)
            cells = (
                contents[at].texts(distinct) if at in contents else list(map(column.show, distinct.tolist()))
            )
            columns.append(pl.Series(column.name, cells, pl.String).gather(which))
    return pl.DataFrame(columns)


def _own_rows(asked: _Records, pool: _Records) -> np.ndarray:
    """Each query's own row in the pool, or -1: one with its values, and its id, its target or its line."""
    own, count = np.full(len(asked.values), -1), len(asked.values)
    if not len(alike := np.flatnonzero(np.isin(pool.hashes, asked.hashes))):
        return own
    values = np.append(asked.hashes, pool.hashes[alike])
    marks: list[np.ndarray] = [np.append(asked.table.lines, pool.table.lines[alike])]
    if "id" in asked.names and "id" in pool.names:
        ids = pl.concat([asked.names["id"], pool.names["id"].gather(alike)]).hash().to_numpy()
        values, marks = values ^ ids, [*marks, np.zeros(len(ids))]
    elif asked.targets is not None and pool.targets is not None:
        marks.append(np.append(asked.targets, pool.targets[alike]))
    for mark in marks:
        keys = values ^ fingerprints([mark.astype(np.float64)])
        order = np.argsort(keys[count:], kind="stable")
        rows = order[np.searchsorted(keys[count:], keys[:count], sorter=order).clip(max=len(order) - 1)]
        own = np.where((own < 0) & (keys[count:][rows] == keys[:count]), alike[rows], own)
    return own
