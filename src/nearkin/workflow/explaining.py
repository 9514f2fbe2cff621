"""Why a row got its prediction: who voted, how much, and which columns set them apart."""

from typing import Any

import numpy as np

from nearkin.search import METRICS, Neighbors
from nearkin.search.execution.threads import spans
from nearkin.tables import Schema
from nearkin.workflow.places import distance_unit
from nearkin.workflow.predictor import Predictor

_PAIRS = 1_000
_BLOCK_CELLS = 1 << 20


def column_shares(predictor: Predictor) -> np.ndarray:
    """Each column's mean share of the distance between two random training rows."""
    rows, others = predictor.rows.values[1 : _PAIRS + 1], predictor.rows.values
    total = np.zeros(rows.shape[1])
    for block in spans(len(rows), 1 + _BLOCK_CELLS // (1 + predictor.space.slopes.nnz)):
        total += _shares(predictor, rows[block], others[block]).sum(axis=0)
    return total / (total.sum() or 1)


def voters(
    predictor: Predictor, schema: Schema, values: np.ndarray, found: Neighbors
) -> list[list[dict[str, Any]]]:
    """The k neighbours of each row as plain data, nearest first."""
    k = predictor.settings.k
    ballots = predictor.ballots(found, k)
    shown = ballots.distances * distance_unit(predictor.settings.scale)
    tables = (part.reshape(-1, k) for part in (ballots.rows, shown, ballots.weights))
    explained = []
    for query, rows, distances, votes in zip(values, *tables, strict=True):
        shares = _shares(predictor, np.tile(query, (k, 1)), predictor.rows.values[rows])
        details = zip(rows, distances.tolist(), (votes / votes.sum()).tolist(), shares.tolist(), strict=True)
        explained.append(
            [
                training_row(predictor, schema, row)
                | {"distance": distance, "vote": vote, "shares": dict(zip(schema.used, parts, strict=True))}
                for row, distance, vote, parts in details
            ]
        )
    return explained


def training_row(predictor: Predictor, schema: Schema, row: int) -> dict[str, Any]:
    """Where a training row came from, its target, and its values in original units."""
    rows = predictor.rows
    assert schema.target is not None
    return {
        "line": int(rows.lines[row]),
        "id": None if rows.ids is None else rows.ids[row],
        "target": schema.target.decode(rows.targets[[row]]).tolist()[0],
        "values": original_units(schema, rows.values[row]),
    }


def original_units(schema: Schema, values: np.ndarray) -> dict[str, Any]:
    """One row's values by column name."""
    return {column.name: column.show(value) for column, value in zip(schema.columns, values, strict=True)}


def _shares(predictor: Predictor, values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return predictor.space.shares(values, others, METRICS[predictor.settings.metric].gap_power)
