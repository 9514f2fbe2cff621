"""Answer a table's rows, each by the parts of the model that suit it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.tables import Table
from nearkin.workflow.drift import FEWEST_ROWS, Drift
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.predictor import Forecast


class Route(NamedTuple):
    """The parts that answer some rows, with those rows' positions and values."""

    fitted: Fitted
    positions: np.ndarray
    values: np.ndarray


class Answers(NamedTuple):
    """The forecast of each row, the columns of `predict_table` after the prediction, and the rows' drift."""

    forecast: Forecast
    doubts: dict[str, np.ndarray]
    drift: Drift


def routes(fitted: Fitted, table: Table | None, values: np.ndarray) -> list[Route]:
    """Send later records of known subjects to the parts that were tuned for them.

    A known name at a time that training covers does not count: a new study may number its subjects afresh.
    """
    contents = {} if table is None else fitted.schema.contents(table)

    def route(parts: Fitted, positions: np.ndarray, values: np.ndarray) -> Route:
        return Route(parts, positions, parts.predictor.space.encoder.with_places(values, contents))

    everything = route(fitted, np.arange(len(values)), values)
    if not (returning := fitted.returning) or table is None:
        return [everything]
    subject = returning.schema.inputs[-1]
    if (name := returning.schema.locate(table, [subject.name])[0]) is None:
        return [everything]
    codes = subject.labels(table, name)
    is_later = returning.last_records.are_later(codes, fitted.times(values))
    if not is_later.any():
        return [everything]
    known = returning.last_records.fill(
        returning.schema.add_cycles(np.column_stack([values, codes])[is_later])
    )
    rest = np.flatnonzero(~is_later)
    return [Route(fitted, rest, everything.values[rest]), route(returning, np.flatnonzero(is_later), known)]


def answer(fitted: Fitted, table: Table | None, values: np.ndarray, every_class: bool = False) -> Answers:
    """Forecast every row."""
    ways = routes(fitted, table, values)
    forecasts = [way.fitted.predictor.forecast(way.values, every_class) for way in ways]
    parts = [way.fitted.doubts(way.values, forecast) for way, forecast in zip(ways, forecasts, strict=True)]
    forecast = Forecast(*(in_order(ways, field) for field in zip(*forecasts, strict=True)))
    doubts = {name: in_order(ways, [part[name] for part in parts]) for name in parts[0]}
    inputs = values[:, : len(fitted.schema.inputs)]
    return Answers(forecast, doubts, fitted.profile.measure(inputs, forecast.nearest, doubts["far"]))


def predict(fitted: Fitted, table: Table | None, values: np.ndarray) -> tuple[np.ndarray, Drift]:
    """The predictions of `answer` alone, and as much drift as a warning needs."""
    ways = routes(fitted, table, values)
    parts = [way.fitted.predictor.predict_with_distance(way.values) for way in ways]
    predictions, nearest = (in_order(ways, field) for field in zip(*parts, strict=True))
    inputs = values[:, : len(fitted.schema.inputs)]
    if len(values) < FEWEST_ROWS:
        return predictions, fitted.profile.measure_overlap(inputs, nearest)
    far = [way.fitted.are_far(way.values, part[1]) for way, part in zip(ways, parts, strict=True)]
    return predictions, fitted.profile.measure(inputs, nearest, in_order(ways, far))


def in_order(ways: Sequence[Route], parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join one array for each route into one in the order of the rows."""
    if len(ways) == 1:
        return parts[0]
    return np.concatenate(parts)[np.argsort(np.concatenate([way.positions for way in ways]))]
