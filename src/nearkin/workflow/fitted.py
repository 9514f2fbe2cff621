"""What fitting produced, and the answers that follow from it for rows of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nearkin.tables import Column, Schema
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.times import combine_times
from nearkin.workflow import explaining
from nearkin.workflow.drift import Profile
from nearkin.workflow.last_records import LastRecords
from nearkin.workflow.predictor import MOST_LISTED_CLASSES, Forecast, Predictor
from nearkin.workflow.rows import Rows
from nearkin.workflow.validation.calibration import Calibration
from nearkin.workflow.validation.nested import HeldOut
from nearkin.workflow.wording import FORWARD, LATER_RECORDS


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The parts of a model. `Model` adds the reading of tables, the model file and the report.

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
    returning : Fitted or None
        With subjects and times, the parts that predict later records of known subjects. They have the same
        rows, with the subject as one more column.
    """

    schema: Schema
    predictor: Predictor
    calibration: Calibration
    held_out: HeldOut
    summary: dict[str, Any]
    returning: Fitted | None = None

    @property
    def training(self) -> Rows:
        """The training rows, in the order that settles ties in distance."""
        return self.predictor.rows

    @property
    def target(self) -> Column:
        """The column that is predicted."""
        assert self.schema.target is not None
        return self.schema.target

    @property
    def headlined(self) -> Fitted:
        """The parts whose held-out predictions give the headline."""
        return self.returning if self.returning and self.summary["held_out"] == LATER_RECORDS else self

    @cached_property
    def profile(self) -> Profile:
        """What the training rows are like."""
        inputs = self.schema.inputs
        in_time = {c.name for c in inputs if c.kind == "date"}.union(self.summary.get("time") or ())
        return Profile(inputs, self.training.values[:, : len(inputs)], in_time)

    def times(self, values: np.ndarray) -> np.ndarray:
        """Each row's time, if the model measures the columns that tell it."""
        at = [self.schema.used.index(name) for name in self.summary["time"]]
        return combine_times([self.schema.columns[i] for i in at], values.T[at])

    @cached_property
    def last_records(self) -> LastRecords:
        """Of the `returning` parts: each subject's last row."""
        return LastRecords.of(self.schema, self.training.values, self.times(self.training.values))

    def explain_training(self, rows: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """Explain training rows as if they were new: no row of their own group may be a neighbour.

        `rows` are positions in `training`. Each result is as from `explain`, with the row's `line`, `id` and
        `target`.
        """
        if not len(rows):
            return []
        asked, predictor = self.training.take(np.asarray(rows)), self.predictor
        explained = self.explain_values(asked.values, asked.contents, asked.groups)
        own = explaining.training_rows(predictor, self.schema, np.asarray(rows))
        return [row | details for row, details in zip(own, explained, strict=True)]

    def explain_values(
        self, values: np.ndarray, contents: dict[int, Contents], skip: np.ndarray | None = None
    ) -> list[dict[str, Any]]:
        """`explain` rows of values, leaving out the group `skip[i]` for row i."""
        predictor = self.predictor
        found = predictor.search(
            values, predictor.search_size(None if skip is None else self.training.others), skip
        )
        ballots = predictor.ballots(values, found, skip)
        forecast = predictor.decide(values, found, ballots)
        answers = {"prediction": self.target.decode(forecast.predictions), **self.doubts(values, forecast)}
        columns = {name: column.tolist() for name, column in answers.items()}
        shown = explaining.original_units(self.schema, values, contents)
        return [
            {name: column[row] for name, column in columns.items()}
            | {"values": shown[row], "neighbors": neighbors}
            for row, neighbors in enumerate(
                explaining.voters(self.predictor, self.schema, values, shown, ballots)
            )
        ]

    def doubts(self, values: np.ndarray, forecast: Forecast) -> dict[str, np.ndarray]:
        """The columns of `predict_table` after the prediction."""
        far = self.are_far(values, forecast.nearest)
        if not self.training.classes:
            lower, upper = self.calibration.interval(forecast)
            return {"lower": lower.clip(self.training.least_target), "upper": upper, "far": far}
        labels = self.target.levels if self.training.classes <= MOST_LISTED_CLASSES else ()
        by_class = {f"probability_{label}": forecast.probabilities[:, at] for at, label in enumerate(labels)}
        return {"confidence": forecast.support, "far": far, **by_class}

    def are_far(self, values: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Which rows have no near training row, have a value far out of range, or are mostly blank."""
        (low, high), values = self._usual_range, values[:, : len(self.schema.columns)]
        are_blank = 2 * (np.isnan(values) & self._usually_filled).sum(axis=1) > self._usually_filled.sum()
        return (nearest > self.calibration.far) | ((values < low) | (values > high)).any(axis=1) | are_blank

    def held_out_table(self) -> pl.DataFrame:
        """Return `predict_table` of each training row, by a model that never saw it, in the table's order.

        Rows without a target are left out. Where later rows were scored, the earliest have nothing to be
        predicted from, and are null; so are those outside a `test_size`.
        """
        part, rows = self.headlined, self.headlined.training
        if part.held_out.support is None:
            raise ValueError("This model was saved without its held-out predictions' details. Fit it again.")
        # The score takes a sample of a large table. Leaving out the row's own group serves for the rest.
        forecast = part.predictor.forecast(rows.values, skip=rows.groups)
        scored, *held_out = part.held_out
        for whole, known in zip(
            (forecast.predictions, forecast.support, forecast.probabilities), held_out, strict=True
        ):
            whole[scored] = known
        frame = pl.DataFrame(
            {"prediction": self.target.cells(forecast.predictions), **part.doubts(rows.values, forecast)}
        )
        if self.summary["held_out"] in FORWARD or self.summary["test_size"]:
            frame = frame.select(pl.when(pl.Series(np.isin(np.arange(len(rows)), scored))).then(pl.all()))
        return frame[np.argsort(rows.lines)]

    @cached_property
    def _usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Training's range, widened by half each way. It catches far values in columns of little weight."""
        low, high = np.fmin.reduce(self.training.values), np.fmax.reduce(self.training.values)
        reach = np.where([column.is_quantity for column in self.schema.columns], (high - low) / 2, np.inf)
        return low - reach, high + reach

    @cached_property
    def _usually_filled(self) -> np.ndarray:
        return np.isnan(self.training.values).mean(axis=0) < 0.5
