"""Why a row got its prediction: who voted, how much, and which columns set them apart."""

from collections.abc import Iterable
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nearkin.rules import Ballots
from nearkin.search import METRICS, Index
from nearkin.search.execution.threads import spans
from nearkin.tables import Schema
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.projection import distinct_words, shared_words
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
    each = list(zip(*tables, strict=True))
    if predictor.embedded:
        points = predictor.space.points(values)
        each = [
            _merged(predictor, point, rows, votes)
            for point, (rows, _, votes) in zip(points, each, strict=True)
        ]
    rows, distances, votes = map(np.concatenate, zip(*((r, d, v / v.sum()) for r, d, v in each), strict=True))
    counts = [len(own) for own, _, _ in each]
    queries = np.arange(len(values)).repeat(counts)
    neighbors = training_rows(predictor, schema, rows)
    details = {
        "distance": (distances * distance_unit(predictor.settings.scale)).tolist(),
        "vote": votes.tolist(),
    }
    for block in spans(len(rows), _pairs_at_once(predictor)):
        for key, column in _differences(predictor, schema, values[queries[block]], rows[block]).items():
            details.setdefault(key, []).extend(column)
    if texts := [column.name for column in schema.columns if column.kind == "text"]:
        words = cache(distinct_words)
        details["shared_words"] = [
            {name: shared_words(words(shown[query][name]), words(one["values"][name])) for name in texts}
            for query, one in zip(queries.tolist(), neighbors, strict=True)
        ]
    for key, column in details.items():
        for one, detail in zip(neighbors, column, strict=True):
            one[key] = detail
    return [neighbors[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]


def _differences(
    predictor: Predictor, schema: Schema, values: np.ndarray, rows: np.ndarray
) -> dict[str, list[Any]]:
    """What each column adds to the distance from `values[i]` to training row `rows[i]`, and to its target."""
    pairs = values, predictor.rows.values[rows]
    details: dict[str, list[Any]] = {"shares": _by_name(schema, _shares(predictor, *pairs).tolist())}
    if predictor.adjuster:
        details["adjustments"] = _by_name(schema, predictor.adjuster.moves(*pairs).tolist())
        details["adjusted"] = predictor.adjusted_targets(values, rows[:, None])[:, 0].tolist()
    return details


def _merged(
    predictor: Predictor, point: np.ndarray, rows: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Both spaces' voters, each once and with all its vote, at its distance in the first space."""
    rows, voter = np.unique(rows, return_inverse=True)
    index = Index(
        predictor.space.points(predictor.rows.values[rows]), predictor.settings.metric, backend="exhaustive"
    )
    (distances,), (order,) = index.query(point[None], len(rows))
    return rows[order], distances, np.bincount(voter, votes)[order]


def training_rows(predictor: Predictor, schema: Schema, positions: np.ndarray) -> list[dict[str, Any]]:
    """Where each of these training rows came from, its target, and its values in original units."""
    assert schema.target is not None
    distinct, which = np.unique(positions, return_inverse=True)
    rows = predictor.rows.take(distinct)
    lines, targets = rows.lines.tolist(), schema.target.decode(rows.targets).tolist()
    ids = [None] * len(rows) if rows.ids is None else rows.ids.tolist()
    values = original_units(schema, rows.values, rows.contents)
    return [
        {"line": lines[at], "id": ids[at], "target": targets[at], "values": values[at].copy()}
        for at in which.tolist()
    ]


def original_units(schema: Schema, values: np.ndarray, contents: dict[int, Contents]) -> list[dict[str, Any]]:
    """Each row's values by column name. A vector is not shown."""
    columns = [
        contents[at].texts(values[:, at]) if at in contents else map(column.show, values[:, at].tolist())
        for at, column in enumerate(schema.columns)
    ]
    return _by_name(schema, zip(*columns, strict=True))


def _by_name(schema: Schema, table: Iterable[Iterable[Any]]) -> list[dict[str, Any]]:
    names = schema.used
    return [dict(zip(names, row, strict=True)) for row in table]


def _pairs_at_once(predictor: Predictor) -> int:
    spaces = filter(None, [predictor.space, predictor.adjuster])
    return 1 + _BLOCK_CELLS // (1 + max(space.slopes.nnz for space in spaces))


def _shares(predictor: Predictor, values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return predictor.space.shares(values, others, METRICS[predictor.settings.metric].gap_power)
