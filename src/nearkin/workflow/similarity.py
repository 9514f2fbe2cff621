"""The most similar rows of a table, with no target."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, cast

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.search import Index, Neighbors
from nearkin.search.metrics import MetricName
from nearkin.tables import Encoder, Table, decide, read
from nearkin.tables.columns.deciding import Names
from nearkin.tables.columns.projection import RawFeatures
from nearkin.tables.files.reading import READ_OPTIONS
from nearkin.workflow import places
from nearkin.workflow.options import checked_count, checked_metric, checked_name, usual_scales
from nearkin.workflow.queries import read_queries, warn_of_skipped
from nearkin.workflow.spaces.scaling import SCALINGS, scaled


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

    def __init__(
        self,
        table: Any,
        *,
        use: Names = (),
        drop: Names = (),
        categorical: Names = (),
        metric: MetricName = "euclidean",
        scale: str | None = None,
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
        self._lines, self._names = table.lines, self._name_rows(table)

    def neighbors(self, query: Any = None, k: int = 5, **reading: Any) -> pl.DataFrame:
        """Return the k rows most like each row of `query`, or with none, like each of the table's own.

        Returns
        -------
        polars.DataFrame
            k rows for each query, nearest first: its `line` and `id`, the `rank` from 1, `neighbor_line`,
            `neighbor_id` and the `distance`. Ids appear where the table has them, and a `file` before each
            line of a folder or a glob.
        """
        if query is None:
            return self.own_neighbors(self._lines, k)
        _check_count(k, len(self._names))
        query, values = read_queries(self.schema, query, self._metric, self._scale, reading)
        found = self.index.nearest(self._place(query, values), k)
        return self._listed(self._name_rows(query), found, k)

    def own_neighbors(self, lines: np.ndarray, k: int = 5) -> pl.DataFrame:
        """`neighbors` of the table's own rows on these lines, each among the others."""
        _check_count(k, len(self._names) - 1)
        if len(lines) == len(self._names):
            return self._listed(self._names, self.index.nearest(None, k), k)
        rows = np.searchsorted(self._lines, lines)
        return self._listed(self._names[rows], self.index.nearest(self._points[rows], k, skip=rows), k)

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

    def _listed(self, names: pl.DataFrame, found: Neighbors, k: int) -> pl.DataFrame:
        asking, rank = np.divmod(np.arange(len(found.rows)), k)
        return pl.DataFrame(
            {cells.name: cells.gather(asking) for cells in names}
            | {"rank": rank + 1}
            | {f"neighbor_{cells.name}": cells.gather(found.rows) for cells in self._names}
            | {"distance": found.distances * places.distance_unit(self._scale)}
        )

    def _name_rows(self, table: Table) -> pl.DataFrame:
        names: dict[str, Any] = {"line": table.lines}
        if table.files:
            file, line = table.locate(table.lines)
            names = {"file": pl.Series([name for _, name in table.files]).gather(file), "line": line}
        if (ids := self.schema.ids(table)) is not None:
            names["id"] = pl.Series(ids, dtype=pl.String)
        return pl.DataFrame(names)


def _check_count(k: int, available: int) -> None:
    if checked_count("k", k) > available:
        raise ValueError(f"k={k} is too large: there are only {available:,} rows to choose from.")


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
    table: Any, query: Any = None, *, k: int = 5, metric: MetricName = "euclidean", **options: Any
) -> pl.DataFrame:
    """Return the k rows of `table` most like each row of `query`, or with none, like each of its own.

    The options are those of `Similarity`, and the result is that of `Similarity.neighbors`.
    """
    reading = {
        name: options[name] for name in READ_OPTIONS if name in options and name not in ("sheet", "missing")
    }
    return Similarity(table, metric=metric, **options).neighbors(query, k, **reading)
