"""List pairs of a row and a neighbour, for a `Similarity` and for a model alike."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.search import Index
from nearkin.tables import Schema, Table
from nearkin.tables.table import distinct_names
from nearkin.workflow.comparables.once import match_once
from nearkin.workflow.comparables.ranges import Keys, RangeSearch
from nearkin.workflow.options import checked_count


class Side(NamedTuple):
    """The queries, or the rows to choose from: their names, their keys, and any cells to show."""

    names: pl.DataFrame
    keys: Keys
    cells: pl.DataFrame
    is_frame: bool

    def take(self, rows: np.ndarray) -> Side:
        """Some of the rows."""
        cells = self.cells[rows] if self.cells.width else self.cells
        return Side(self.names[rows], self.keys.take(rows), cells, self.is_frame)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for a pickle. Frames go as Arrow files, which any version of Polars can read."""
        names, cells = (frame.write_ipc(None).getvalue() for frame in (self.names, self.cells))
        return {"names": names, "cells": cells, "is_frame": self.is_frame, **self.keys._asdict()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Side:
        """The inverse of `to_dict`."""
        names, cells = (pl.read_ipc(data[name]) for name in ("names", "cells"))
        return cls(names, Keys(data["groups"], data["times"]), cells, data["is_frame"])


def name_rows(table: Table, schema: Schema) -> pl.DataFrame:
    """Each row's `line`, with its `file` if there are several, and its `id` if it has one."""
    names: dict[str, Any] = {"line": table.lines}
    if table.files:
        file, line = table.locate(table.lines)
        names = {"file": pl.Series([name for _, name in table.files]).gather(file), "line": line}
    if (ids := schema.ids(table)) is not None:
        names["id"] = pl.Series(ids, dtype=pl.String)
    return pl.DataFrame(names)


def check_has_queries(once: bool) -> None:
    """Refuse `once` for a table that is searched for its own rows."""
    if once:
        raise ValueError("--once matches the rows of one table to those of another, so it needs a query.")


@dataclass(frozen=True, eq=False)
class Pool:
    """The rows to choose from, with their index. A distance times `unit` is what the sheet shows."""

    index: Index
    side: Side
    unit: float
    n_jobs: int | None

    def sheet(
        self, asked: Side, Q: Any, own: np.ndarray, k: int, within: float | None, once: bool
    ) -> pl.DataFrame:
        """One row for each pair. `own` has each query's own row in the pool, or -1 if it has none."""
        count, k = len(self.index), checked_count("k", k)
        if within is not None and not (isinstance(within, Real) and float(within) >= 0):
            raise ValueError(f"within must be a distance of 0 or more; got {within!r}.")
        if within is None and not once and not asked.keys.restrict:
            if k > (available := count - bool((own >= 0).any())):
                raise ValueError(f"k={k} is too large: there are only {available:,} rows to choose from.")
            distances, rows = self.index.nearest(Q, k, skip=own).table()
            return self._listed(asked, distances * self.unit, rows)
        limit = np.inf if within is None else within

        def search(queries: np.ndarray, size: int, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # The radius is a little wide, so that the distance as it is shown decides.
            radius, wanted = limit / self.unit * (1 + 1e-12), min(size + 1, count)
            if asked.keys.restrict:
                ranges = RangeSearch(
                    self.index, self.side.keys, asked.keys.take(queries), allowed, self.n_jobs
                )
                distances, rows = ranges.nearest(Q[queries], wanted, radius)
            else:
                where = None if allowed.all() else allowed
                distances, rows = self.index.query(Q[queries], wanted, where=where, radius=radius)
            distances = distances * self.unit
            is_barred = (rows == own[queries, None]) | (distances > limit)
            distances[is_barred], rows[is_barred] = np.inf, count
            kept = np.argsort(is_barred, axis=1, kind="stable")[:, :size]
            return np.take_along_axis(distances, kept, 1), np.take_along_axis(rows, kept, 1)

        if once:
            return self._listed(asked, *match_once(search, len(own), count, min(k, count)))
        return self._listed(asked, *search(np.arange(len(own)), k, np.ones(count, bool)))

    def _listed(self, asked: Side, distances: np.ndarray, rows: np.ndarray) -> pl.DataFrame:
        queries, ranks = np.nonzero(rows < len(self.index))
        left, right = asked.take(queries), self.side.take(rows[queries, ranks])
        columns = [
            *left.names,
            pl.Series("rank", ranks + 1),
            *map(_of_neighbor, right.names),
            pl.Series("distance", distances[queries, ranks]),
        ]
        for side, name in ((left, "position"), (right, "neighbor_position")):
            if side.is_frame:
                columns.append((side.names["line"] - 1).alias(name))
        # A target that only the neighbours have still comes first.
        leading = right if set(left.cells.columns) <= set(right.cells.columns) else left
        for name in dict.fromkeys([*leading.cells.columns, *right.cells.columns]):
            columns += [left.cells[name]] if name in left.cells else []
            columns += [_of_neighbor(right.cells[name])] if name in right.cells else []
        return pl.DataFrame(dict(zip(distinct_names(one.name for one in columns), columns, strict=True)))


def _of_neighbor(cells: pl.Series) -> pl.Series:
    return cells.alias(f"neighbor_{cells.name}")
