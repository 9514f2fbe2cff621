"""The most similar rows of a table, with no target."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, update_wrapper
from typing import Any, cast

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.search import Index
from nearkin.search.metrics import MetricName
from nearkin.search.storage import with_version, without_version
from nearkin.tables import Column, Encoder, Schema, Table, decide, read
from nearkin.tables.columns.deciding import Names
from nearkin.tables.columns.projection import RawFeatures
from nearkin.tables.files.reading import READ_OPTIONS
from nearkin.workflow import places
from nearkin.workflow.comparables.conditions import Conditions
from nearkin.workflow.comparables.sheet import Pool, Side, check_has_queries, name_rows
from nearkin.workflow.options import checked_metric, checked_name, usual_scales
from nearkin.workflow.queries import read_queries, warn_of_skipped
from nearkin.workflow.spaces.scaling import SCALINGS, scaled
from nearkin.workflow.spaces.space import Ramps, Space


class Similarity:
    """An index of a table's rows, with columns decided, filled and scaled as `fit` does it.

    Parameters
    ----------
    table : path, or pandas or Polars frame
    use, drop, categorical : columns, optional
        Use only these, leave these out, or treat these as categories.
    metric : str
        The name of a distance. "haversine" finds latitude and longitude by name, and gives kilometres.
    scale : {"standard", "robust", "minmax", "none"}, optional
        How numbers and dates are scaled. By default "standard", or "none" for a metric such as jaccard.
    same : columns, optional
        A neighbour must have its row's value in each of these.
    before : column, optional
        A neighbour must have an earlier date, or a lower number, than its row has here.
    join : bool
        Whether to list every cell of both rows, also those of columns that are not measured.
    n_jobs : int, optional
        The number of threads. By default every core.
    **reading
        `sheet`, `encoding`, `header`, `decimal`, `day_first` and `missing`, as in `tables.read_batches`.

    Attributes
    ----------
    schema : Schema
        The decision on each column.
    index : Index
        The rows as they are searched.
    """

    __module__ = "nearkin"  # Pickles name this, which stays when files move.

    def __init__(
        self,
        table: Any,
        *,
        use: Names = (),
        drop: Names = (),
        categorical: Names = (),
        metric: MetricName = "euclidean",
        scale: str | None = None,
        same: Names = (),
        before: str | int | None = None,
        join: bool = False,
        n_jobs: int | None = None,
        **reading: Any,
    ) -> None:
        metric = checked_metric(metric)
        scale = checked_name("scale", usual_scales([metric])[0] if scale is None else scale, SCALINGS)
        table = read(table, **reading)
        warn_of_skipped(table)
        self.schema = decide(table, use=use, drop=drop, categorical=categorical)
        if metric == "haversine":
            self.schema, values, scale = places.locate(table, self.schema, scale)
        else:
            values = self.schema.values(table)
        self._metric, self._scale = metric, scale
        self._space = scaled(Encoder.fit(self.schema.columns, values), values, scale)
        self._features = {
            at: RawFeatures.fit(one, len(self.schema.columns) == 1 or scale == "none")
            for at, one in self.schema.contents(table).items()
        }
        self.index = Index(self._place(table, values), metric, n_jobs=n_jobs)
        measured = {column.name: column for column in self.schema.columns}
        self._conditions = Conditions.of(table, same, before, measured.get)
        self._lines, self._join = table.lines, join
        self._pool = Pool(self.index, self._side(table, values), places.distance_unit(scale), n_jobs)

    def neighbors(
        self,
        query: Any = None,
        k: int = 5,
        *,
        within: float | None = None,
        once: bool = False,
        **reading: Any,
    ) -> pl.DataFrame:
        """Return the k rows most like each row of `query`, or with none, like each of the table's own.

        Parameters
        ----------
        query : path, or pandas or Polars frame, optional
        k : int
        within : float, optional
            The largest distance to list.
        once : bool
            Give each row of the table to at most one query, the nearest pairs first.

        Returns
        -------
        polars.DataFrame
            Up to k rows for each query, nearest first: its `line` and `id`, the `rank` from 1,
            `neighbor_line`, `neighbor_id` and the `distance`. Ids appear where the table has them, and a
            `file` before each line of a folder or a glob. For frames, `position` and `neighbor_position`
            follow, which count from 0 as `iloc` does.
        """
        if query is None:
            check_has_queries(once)
            return self.own_neighbors(self._lines, k, within)
        query, values = read_queries(self.schema, query, self._metric, self._scale, reading)
        asked, own = self._side(query, values), np.full(len(query), -1)
        return self._pool.sheet(asked, self._place(query, values), own, k, within, once)

    def own_neighbors(self, lines: np.ndarray, k: int = 5, within: float | None = None) -> pl.DataFrame:
        """`neighbors` of the table's own rows on these lines, each among the others."""
        rows = np.searchsorted(self._lines, lines)
        return self._pool.sheet(self._pool.side.take(rows), self._points[rows], rows, k, within, False)

    def __getstate__(self) -> dict[str, Any]:
        space, side, (same, before) = self._space, self._pool.side, self._conditions
        return with_version(
            {
                "schema": self.schema.to_dict(),
                "metric": self._metric,
                "scale": self._scale,
                "encoder": space.encoder.to_dict(),
                "origins": space.ramps.origin,
                "slopes": space.slopes.diagonal(),
                "features": [(at, one.to_dict()) for at, one in self._features.items()],
                "index": self.index,
                "same": [asdict(column) for column in same],
                "before": asdict(before) if before else None,
                "lines": self._lines,
                "join": self._join,
                "rows": side.to_dict(),
                "n_jobs": self._pool.n_jobs,
            }
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = without_version(state)
        self.schema, self.index = Schema.from_dict(state["schema"]), state["index"]
        self._metric, self._scale = state["metric"], state["scale"]
        slopes = sparse.diags_array(state["slopes"], format="csr")
        self._space = Space(Encoder.from_dict(state["encoder"]), Ramps.straight(state["origins"]), slopes)
        self._features = {at: RawFeatures.from_dict(one) for at, one in state["features"]}
        before = state["before"] and Column.from_dict(state["before"])
        self._conditions = Conditions([Column.from_dict(column) for column in state["same"]], before)
        self._lines, self._join = state["lines"], state["join"]
        side = Side.from_dict(state["rows"])
        self._pool = Pool(self.index, side, places.distance_unit(self._scale), state["n_jobs"])

    def _side(self, table: Table, values: np.ndarray) -> Side:
        keys = self._conditions.keys(self.schema, values, table)
        cells = table.frame if self._join else pl.DataFrame()
        return Side(name_rows(table, self.schema), keys, cells, not table.paths)

    def _place(self, table: Table, values: np.ndarray) -> Any:
        """The rows' points. With no target to choose axes by, texts and vectors are measured whole."""
        parts = [self._space.points(values)] if len(self._features) < values.shape[1] else []
        parts += [
            self._features[at].of(values[:, at], one) for at, one in self.schema.contents(table).items()
        ]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack([sparse.csr_array(part) for part in parts], "csr")
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    @cached_property
    def _points(self) -> np.ndarray:
        return self.index.data


class _NotTheModule:
    """A function that tells those who took it for `sklearn.neighbors` what to import."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)

    def __reduce__(self) -> str:
        return self.__name__

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"nearkin.neighbors is a function for tables, and has no attribute {name!r}. In place of "
            "`from sklearn import neighbors`, write `import nearkin as neighbors`."
        )


def _not_the_module[Function: Callable[..., Any]](function: Function) -> Function:
    return cast("Function", _NotTheModule(function))


@_not_the_module
def neighbors(
    table: Any,
    query: Any = None,
    *,
    k: int = 5,
    metric: MetricName = "euclidean",
    within: float | None = None,
    once: bool = False,
    **options: Any,
) -> pl.DataFrame:
    """Return the k rows of `table` most like each row of `query`, or with none, like each of its own.

    `within`, `once` and the result are those of `Similarity.neighbors`. The other options, such as `same`,
    `before` and `join`, are those of `Similarity`.
    """
    reading = {
        name: options[name] for name in READ_OPTIONS if name in options and name not in ("sheet", "missing")
    }
    return Similarity(table, metric=metric, **options).neighbors(
        query, k, within=within, once=once, **reading
    )
