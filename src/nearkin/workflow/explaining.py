"""Why a row got its prediction: who voted, how much, and which columns set them apart."""

from typing import Any

import numpy as np

from nearkin.rules import Ballots
from nearkin.search import METRICS, Index
from nearkin.search.execution.threads import spans
from nearkin.tables import Schema
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.projection import shared_words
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
    predictor: Predictor, schema: Schema, values: np.ndarray, shown: list[dict[str, Any]], ballots: Ballots
) -> list[list[dict[str, Any]]]:
    """The voters of each row as plain data, nearest first. `shown` has the rows in original units."""
    tables = (part.reshape(len(values), -1) for part in (ballots.rows, ballots.distances, ballots.weights))
    texts = [column.name for column in schema.columns if column.kind == "text"]
    explained = []
    for query, own, rows, distances, votes in zip(values, shown, *tables, strict=True):
        if predictor.embedded:
            rows, distances, votes = _merged(predictor, query, rows, votes)
        pairs = np.tile(query, (len(rows), 1)), predictor.rows.values[rows]
        details = {
            "distance": (distances * distance_unit(predictor.settings.scale)).tolist(),
            "vote": (votes / votes.sum()).tolist(),
            "shares": _by_name(schema, _shares(predictor, *pairs)),
        }
        if predictor.adjuster:
            details["adjustments"] = _by_name(schema, predictor.adjuster.moves(*pairs))
            details["adjusted"] = predictor.adjusted_targets(query[None], rows[None])[0].tolist()
        neighbors = [training_row(predictor, schema, row) for row in rows]
        if texts:
            details["shared_words"] = [
                {name: shared_words(own[name], one["values"][name]) for name in texts} for one in neighbors
            ]
        explained.append(
            [one | {key: column[i] for key, column in details.items()} for i, one in enumerate(neighbors)]
        )
    return explained


def _merged(
    predictor: Predictor, query: np.ndarray, rows: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Both spaces' voters, each once and with all its vote, at its distance in the first space."""
    rows, voter = np.unique(rows, return_inverse=True)
    index = Index(
        predictor.space.points(predictor.rows.values[rows]), predictor.settings.metric, backend="exhaustive"
    )
    (distances,), (order,) = index.query(predictor.space.points(query[None]), len(rows))
    return rows[order], distances, np.bincount(voter, votes)[order]


def training_row(predictor: Predictor, schema: Schema, row: int) -> dict[str, Any]:
    """Where a training row came from, its target, and its values in original units."""
    rows = predictor.rows
    assert schema.target is not None
    return {
        "line": int(rows.lines[row]),
        "id": None if rows.ids is None else rows.ids[row],
        "target": schema.target.decode(rows.targets[[row]]).tolist()[0],
        "values": original_units(schema, rows.values[row], rows.contents),
    }


def original_units(schema: Schema, values: np.ndarray, contents: dict[int, Contents]) -> dict[str, Any]:
    """One row's values by column name. A vector is not shown."""
    return {
        column.name: contents[at].show(values[at]) if at in contents else column.show(values[at])
        for at, column in enumerate(schema.columns)
    }


def _by_name(schema: Schema, table: np.ndarray) -> list[dict[str, float]]:
    return [dict(zip(schema.used, row, strict=True)) for row in table.tolist()]


def _shares(predictor: Predictor, values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return predictor.space.shares(values, others, METRICS[predictor.settings.metric].gap_power)
