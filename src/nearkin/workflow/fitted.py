"""What fitting produced, and the answers that follow from it for rows of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.search import Neighbors
from nearkin.tables import Column, Schema
from nearkin.workflow import explaining
from nearkin.workflow.predictor import Forecast, Predictor
from nearkin.workflow.rows import Rows
from nearkin.workflow.validation.calibration import Calibration
from nearkin.workflow.validation.nested import HeldOut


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
    """

    schema: Schema
    predictor: Predictor
    calibration: Calibration
    held_out: HeldOut
    summary: dict[str, Any]

    @property
    def training(self) -> Rows:
        """The training rows, in the order that settles ties in distance."""
        return self.predictor.rows

    @property
    def target(self) -> Column:
        """The column that is predicted."""
        assert self.schema.target is not None
        return self.schema.target

    def explain_training(self, rows: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        """`explain` rows of `training`, each without its own group, adding its `line`, `id` and `target`."""
        if not len(rows):
            return []
        asked, predictor = self.training.take(np.asarray(rows)), self.predictor
        found = predictor.search(asked.values, predictor.search_size(self.training.others), asked.groups)
        explained = zip(rows, self._explain(asked.values, found), strict=True)
        return [explaining.training_row(predictor, self.schema, row) | details for row, details in explained]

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
        """Training's range, widened by half each way. It catches far values in columns of little weight."""
        low, high = np.fmin.reduce(self.training.values), np.fmax.reduce(self.training.values)
        reach = np.where([bool(column.levels) for column in self.schema.columns], np.inf, (high - low) / 2)
        return low - reach, high + reach

    @cached_property
    def _least_target(self) -> float:
        """A price or a count that was never negative gets no negative bound."""
        return 0.0 if self.training.targets.min() >= 0 else -np.inf
