"""A fitted model, and everything that one does with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.search import Neighbors
from nearkin.tables import Column, Schema, atomic_write
from nearkin.workflow import explaining, wording
from nearkin.workflow.options import checked_count
from nearkin.workflow.predictor import Forecast, Predictor
from nearkin.workflow.queries import read_queries
from nearkin.workflow.rows import Rows
from nearkin.workflow.storage import store
from nearkin.workflow.tuning.measures import measure_named
from nearkin.workflow.validation.calibration import Calibration
from nearkin.workflow.validation.nested import HeldOut
from nearkin.workflow.validation.notices import overlap_notices, score_notices
from nearkin.workflow.validation.scoring import scorecard


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A tuned nearest-neighbour model of one table. `nearkin.fit` and `nearkin.load` make one.

    Its methods take a path or a pandas or Polars frame, find their columns by name, and pass further keywords
    (`sheet`, `encoding`, `header`, `decimal`, `day_first`, `missing`) to the reader.

    Attributes
    ----------
    summary : dict
        The honest score, the settings and the decision on each column: what `nearkin fit --json` prints.
    schema : Schema
        How the columns are read.
    predictor : Predictor
        The training rows, their index and the vote.
    calibration : Calibration
        The width of intervals, and the distance beyond which a row is far.
    held_out : HeldOut
        The predictions behind the score.
    sources : tuple of Path
        The files that the model was fitted on in this process, which it refuses to write over.
    """

    schema: Schema
    predictor: Predictor
    calibration: Calibration
    held_out: HeldOut
    summary: dict[str, Any]
    sources: tuple[Path, ...] = ()

    @property
    def training(self) -> Rows:
        """The training rows, in the order that settles ties in distance."""
        return self.predictor.rows

    @property
    def target(self) -> Column:
        """The column that is predicted."""
        assert self.schema.target is not None
        return self.schema.target

    def predict(self, table: Any, k: int | None = None, **reading: Any) -> np.ndarray:
        """Return one prediction for each row, optionally from another number of neighbours."""
        k = None if k is None else checked_count("k", k)
        return self.target.decode(self.predictor.predict(self._values(table, reading), k))

    def predict_table(self, table: Any, **reading: Any) -> pl.DataFrame:
        """Return each row's prediction with how sure it is.

        Returns
        -------
        polars.DataFrame
            `prediction`; its share of the vote as `confidence`, or a 90% interval as `lower` and `upper`; and
            `far`, which is true for a row unlike any in training.
        """
        values = self._values(table, reading)
        forecast = self.predictor.forecast(values)
        return pl.DataFrame(
            {"prediction": self.target.cells(forecast.predictions), **self._doubts(values, forecast)}
        )

    def evaluate(self, table: Any, **reading: Any) -> dict[str, Any]:
        """Score a labelled table by the model's measure. The result's keys mean what they do in `summary`."""
        table = self.schema.read(table, **reading)
        rows = Rows.of(table, self.schema, np.arange(len(table)))
        measure = measure_named(self.summary["scoring"], rows.classes)
        forecast = self.predictor.forecast(rows.values, measure.of_shares)
        card = scorecard(rows, forecast, self.training, measure, self.schema)
        unlabelled = len(table) - len(rows)
        return {
            "target": self.target.name,
            "task": self.schema.task,
            "rows": len(rows),
            "rows_without_target": unlabelled,
            **card,
            "notes": [
                *table.notes,
                *overlap_notices(rows, self.training),
                *score_notices(card, len(rows), unlabelled),
            ],
        }

    def explain(self, table: Any, **reading: Any) -> list[dict[str, Any]]:
        """Show the neighbours behind each row's prediction.

        Returns
        -------
        list of dict
            For each row, what `predict_table` gives, its `values`, and its `neighbors`, nearest first.
            Each of those has its `line` and `id` in the training table, its `target` and `values` in original
            units, its `distance`, its share of the `vote`, and in `shares` each column's share of distance.
        """
        values = self._values(table, reading)
        if not len(values):
            return []
        return self._explain(values, self.predictor.search(values, self.predictor.search_size()))

    def explain_training(self, rows: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """`explain` rows of `training`, each without its own group, adding its `line`, `id` and `target`."""
        if not len(rows):
            return []
        asked, predictor = self.training.take(np.asarray(rows)), self.predictor
        found = predictor.search(asked.values, predictor.search_size(self.training.others), asked.groups)
        explained = zip(rows, self._explain(asked.values, found), strict=True)
        return [explaining.training_row(predictor, self.schema, row) | details for row, details in explained]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, whole or not at all."""
        with atomic_write(path, self.sources) as draft:
            store.write(draft, self.schema, self.predictor, self.calibration, self.held_out, self.summary)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page, which needs no network: the answer, the columns, plots, the worst mistakes."""
        from nearkin.workflow.reporting import write_report  # Matplotlib is slow to import

        write_report(self, path)

    def _repr_html_(self) -> str:
        from nearkin.workflow.reporting import summary_html

        return summary_html(self)

    def __repr__(self) -> str:
        headline, settings = wording.headline(self.summary), wording.settings(self.summary)
        return f"<Model of {self.target.name!r}: {headline} {settings}>"

    def _values(self, source: Any, reading: dict[str, Any]) -> np.ndarray:
        settings = self.predictor.settings
        return read_queries(self.schema, source, settings.metric, settings.scale, reading)[1]

    def _explain(self, values: np.ndarray, found: Neighbors) -> list[dict[str, Any]]:
        forecast = self.predictor.decide(found)
        answers = {"prediction": self.target.decode(forecast.predictions), **self._doubts(values, forecast)}
        columns = {name: column.tolist() for name, column in answers.items()}
        return [
            {name: column[row] for name, column in columns.items()}
            | {"values": explaining.original_units(self.schema, values[row]), "neighbors": neighbors}
            for row, neighbors in enumerate(explaining.voters(self.predictor, self.schema, values, found))
        ]

    def _doubts(self, values: np.ndarray, forecast: Forecast) -> dict[str, np.ndarray]:
        low, high = self._usual_range
        far = (forecast.nearest > self.calibration.far) | ((values < low) | (values > high)).any(axis=1)
        if self.training.classes:
            return {"confidence": forecast.support, "far": far}
        lower, upper = self.calibration.interval(forecast)
        return {"lower": lower.clip(self._least_target), "upper": upper, "far": far}

    @cached_property
    def _usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Training's range and half of it again each way. Distance overlooks a light column."""
        low, high = np.fmin.reduce(self.training.values), np.fmax.reduce(self.training.values)
        reach = np.where([bool(column.levels) for column in self.schema.columns], np.inf, (high - low) / 2)
        return low - reach, high + reach

    @cached_property
    def _least_target(self) -> float:
        """A price or a count that was never negative gets no negative bound."""
        return 0.0 if self.training.targets.min() >= 0 else -np.inf


def load(path: str | os.PathLike[str], *, n_jobs: int | None = None) -> Model:
    """Read a model that `Model.save` wrote. The file holds only data, so no code in it can run.

    Parameters
    ----------
    path : path
    n_jobs : int, optional
        The number of threads that searches use. By default every core.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, is too large, or comes from a newer release.
    """
    return Model(*store.read(Path(path).expanduser(), n_jobs))
