"""What pictures are made of: labelled rows, and what a model predicts for them and around them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from nearkin.figures import choose
from nearkin.figures.borders import BorderSource
from nearkin.figures.matrix import ScatterMatrix
from nearkin.figures.picture import Picture
from nearkin.figures.planes import Map, Regions
from nearkin.figures.points import Points
from nearkin.figures.scores import Confusion, PredictedAgainstActual
from nearkin.figures.text import number
from nearkin.search.execution.threads import spans
from nearkin.tables import Column, Schema, Table
from nearkin.tables.cells.labels import UNSEEN_NAME
from nearkin.tables.wording import listing

Names = Sequence[str | int]

MAX_MATRIX_COLUMNS = 10
MAX_PANELS = 12
_BLOCK_CELLS = 4_000_000
_HELD_OUT = "Each row was held out when it was predicted."


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Rows in the terms of `Schema.values` and `Schema.targets`.

    `predict(values, k)` answers in the same terms. Where the rows are a model's own, so that `predict` would
    flatter it, `held_out` has the numbers of the rows that were scored, and their predictions.
    """

    columns: tuple[Column, ...]
    values: np.ndarray
    target: Column
    actual: np.ndarray
    predict: Callable[[np.ndarray, int | None], np.ndarray] | None = None
    k: int | None = None
    held_out: tuple[np.ndarray, np.ndarray] | None = None
    predictions: np.ndarray | None = None  # for every row, where `values` alone do not give them
    weights: dict[str, float] = field(default_factory=dict)
    header: tuple[str, ...] = ()  # the whole table's columns, where only some are used
    max_points: int = 50_000

    @classmethod
    def of_table(cls, schema: Schema, table: Table) -> Self:
        """The rows of a table that have a target."""
        target, actual = schema.target, schema.targets(table)
        if target is None or (labelled := ~np.isnan(actual)).sum() == 0:
            raise ValueError(f"No row of {table.name} has a target to colour it by.")
        if target.kind == "category" and (actual < 0).any():
            actual = np.where(actual < 0, len(target.levels), actual)
            target = replace(target, levels=(*target.levels, UNSEEN_NAME))
        return cls(
            schema.columns, schema.values(table)[labelled], target, actual[labelled], header=schema.header
        )

    @property
    def task(self) -> str:
        return "classification" if self.target.kind == "category" else "regression"

    def map(self, columns: Names | None = None, borders: BorderSource | None = "auto") -> Map:
        if columns is None and self.coordinates is None:
            raise ValueError("Found no longitude and latitude among the columns; name them, longitude first.")
        x, y = self.pair(columns)
        places = self.values[self._sample][:, [x, y]]
        geographic = choose.in_degrees(places)
        return Map(self._points(), x, y, choose.borders_for(borders, places, geographic), geographic)

    def regions(
        self,
        columns: Names | None = None,
        ks: Sequence[int] = (),
        borders: BorderSource | None = "auto",
        steps: int = 360,
    ) -> Regions:
        if len(ks) > MAX_PANELS:
            raise ValueError(f"At most {MAX_PANELS} values of k fit side by side, got {len(ks)}.")
        x, y = self.pair(columns)
        if (x, y) == self.coordinates or borders not in ("auto", None):
            plane = self.map(columns, borders)
        else:
            plane = Map(self._points(), x, y)
        # Beyond a few columns a search costs in proportion to the table, so a large one gets a coarser grid.
        cells = max(len(self.values), 2_000) * len(self.columns) if len(self.columns) > 3 else 1
        xs, ys = plane.grid(int(steps * np.clip(np.sqrt(1e6 / cells), 0.3, 1)))
        panels: dict[str, int | None] = {f"k = {k}": k for k in ks} or {f"k = {self.k}" * bool(self.k): None}
        surfaces = {name: self._surface(x, y, xs, ys, k) for name, k in panels.items()}
        return Regions(plane.points, x, y, plane.borders, plane.geographic, surfaces, self._rest(x, y))

    def scatter_matrix(self, columns: Names | None = None, color: str = "true", most: int = 5) -> Picture:
        if color not in ("true", "predicted"):
            raise ValueError(f"color must be 'true' or 'predicted', got {color!r}.")
        numbers_first = sorted(self.ranking, key=lambda i: len(self.columns[i].levels) > 2)
        chosen = sorted(numbers_first[:most]) if columns is None else self._find(columns)
        if not 2 <= len(chosen) <= MAX_MATRIX_COLUMNS:
            raise ValueError(f"A scatter matrix takes 2 to {MAX_MATRIX_COLUMNS} columns, got {len(chosen)}.")
        return ScatterMatrix(self._predicted_points(color == "predicted"), tuple(chosen))

    def confusion(self) -> Picture:
        if self.target.kind != "category":
            raise ValueError(f"{self.target.name} is a number, not a class: plot 'predicted' instead.")
        rows = self.held_out[0] if self.held_out else np.arange(len(self.actual))
        predicted, classes = self._predictions(rows), self.target.levels
        if (unanswered := np.isnan(predicted)).any():
            predicted, classes = np.where(unanswered, len(classes), predicted), (*classes, "(no answer)")
        return Confusion(classes, self.actual[rows], predicted, _HELD_OUT * bool(self.held_out))

    def predicted(self) -> Picture:
        if self.target.kind == "category":
            raise ValueError(f"{self.target.name} is a class, not a number: plot 'confusion' instead.")
        points = self._predicted_points(by_prediction=True)
        remark = f"{_HELD_OUT * bool(self.held_out)} {points.note()}".strip()
        return PredictedAgainstActual(self.target, points.actual, points.shown, remark)

    def pair(self, columns: Names | None) -> tuple[int, int]:
        """The two columns named; by default the coordinates, or else the two that matter most."""
        chosen = (self.coordinates or sorted(self.ranking[:2])) if columns is None else self._find(columns)
        if len(set(chosen)) != 2 or len(chosen) != 2:
            raise ValueError(f"This plot needs two different columns, got {len(set(chosen))}.")
        return chosen[0], chosen[1]

    @cached_property
    def coordinates(self) -> tuple[int, int] | None:
        return choose.coordinates(self.columns, self.values[self._sample])

    @cached_property
    def ranking(self) -> list[int]:
        """The columns that an axis can show, from the one that says most about the target and counts most."""
        values, actual = self.values[self._sample], self.actual[self._sample]
        merits = [
            self.weights.get(column.name, 1) * choose.relevance(values[:, i], column, self.target, actual)
            for i, column in enumerate(self.columns)
        ]
        drawable = [i for i, column in enumerate(self.columns) if not column.has_contents]
        return sorted(drawable, key=lambda i: -merits[i])

    def _find(self, names: Names) -> list[int]:
        used = [column.name for column in self.columns]
        header = Table(pl.DataFrame(schema=list(self.header or used)), np.arange(0))
        found = [header.find(name) for name in ([names] if isinstance(names, str) else names)]
        if unused := [name for name in found if name not in used]:
            raise ValueError(f"The model does not use {listing(unused)}; it uses {listing(used, 30)}.")
        if rich := [name for name in found if self.columns[used.index(name)].has_contents]:
            raise ValueError(f"An axis cannot show the texts or vectors of {listing(rich)}.")
        return [used.index(name) for name in found]

    @cached_property
    def _sample(self) -> np.ndarray:
        """The rows to draw. Those that were scored come first, since they can show mistakes."""
        order = np.random.default_rng(0).permutation(len(self.actual))
        if self.held_out:
            order = order[np.argsort(~np.isin(order, self.held_out[0]), kind="stable")]
        return order[: self.max_points]

    def _points(self) -> Points:
        rows = self._sample
        return Points(self.columns, self.values[rows], self.target, self.actual[rows], len(self.actual))

    def _predicted_points(self, by_prediction: bool) -> Points:
        points, predicted = self._points(), self._predictions(self._sample)
        keep = ~np.isnan(predicted) if by_prediction else slice(None)
        values, actual = points.values[keep], points.actual[keep]
        return Points(self.columns, values, self.target, actual, points.total, predicted[keep], by_prediction)

    def _predictions(self, rows: np.ndarray) -> np.ndarray:
        if self.predictions is not None:
            return self.predictions[rows].astype(float)
        if self.held_out is None and self.predict is not None:
            return self.predict(self.values[rows], None).astype(float)
        known = np.full(len(self.actual), np.nan)
        if self.held_out:
            known[self.held_out[0]] = self.held_out[1]
        return known[rows]

    def _surface(self, x: int, y: int, xs: np.ndarray, ys: np.ndarray, k: int | None) -> np.ndarray:
        """The predictions for a typical row that is moved to each place on a grid."""
        assert self.predict is not None
        parts = []
        for block in spans(xs.size, _BLOCK_CELLS // len(self.columns)):
            rows = np.tile(self._typical, (block.stop - block.start, 1))
            rows[:, x], rows[:, y] = xs.flat[block], ys.flat[block]
            parts.append(self.predict(rows, k))
        return np.concatenate(parts, dtype=float).reshape(xs.shape)

    @cached_property
    def _typical(self) -> np.ndarray:
        """Each column's median, or its commonest level."""
        row = np.full(len(self.columns), np.nan)
        for i, values in enumerate(self.values[self._sample].T):
            is_category = self.columns[i].kind == "category"
            known = values[values >= 0 if is_category else ~np.isnan(values)]
            if known.size and not self.columns[i].has_contents:
                row[i] = np.bincount(known.astype(int)).argmax() if is_category else np.median(known)
        return row

    def _rest(self, x: int, y: int) -> str:
        """Say what was done with the columns that are not on an axis."""
        rest = [i for i in range(len(self.columns)) if i not in (x, y)]
        if not rest:
            return ""
        if len(rest) > 3:
            held = f"The other {len(rest)} columns are held at their medians or commonest values"
        else:
            shown = {self.columns[i].name: self.columns[i].show(self._typical[i]) for i in rest}
            shown = {name: "blank" if value is None else value for name, value in shown.items()}
            pairs = (f"{name} = {number(v) if isinstance(v, float) else v}" for name, v in shown.items())
            held = f"The other columns are held at typical values ({', '.join(pairs)})"
        return f"{held}, so a row's own prediction can differ from the colour behind it."
