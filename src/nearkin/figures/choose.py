"""What to show when the user does not say: which columns, and which borders."""

from collections.abc import Sequence

import numpy as np

from nearkin.figures.borders import US_STATES, BorderSource, read_borders
from nearkin.tables import Column
from nearkin.tables.columns.places import named_coordinates

_BINS = 8


def coordinates(columns: Sequence[Column], values: np.ndarray) -> tuple[int, int] | None:
    """The columns of longitude and latitude, if the names and the values both say so."""
    ys, xs = named_coordinates(columns)
    return next(((x, y) for x in xs for y in ys if in_degrees(values[:, [x, y]])), None)


def in_degrees(places: np.ndarray) -> bool:
    """Could these be (longitude, latitude)?"""
    return not (np.abs(places) > (360, 90)).any()


def borders_for(source: BorderSource | None, places: np.ndarray, geographic: bool) -> list[np.ndarray]:
    """The borders asked for; "auto" is the US states, where the places are there and spread widely enough."""
    if source != "auto":
        return [] if source is None else read_borders(source)
    places = places[~np.isnan(places).any(axis=1)]
    if not geographic or not len(places) or np.ptp(places, axis=0).max() < 1.5:
        return []
    lines = read_borders(US_STATES)
    states = {tuple(cell) for cell in (np.vstack(lines) // 4).tolist()}
    inside = np.mean([tuple(cell) in states for cell in (places // 4).tolist()])
    return lines if inside > 0.8 else []


def relevance(values: np.ndarray, column: Column, target: Column, actual: np.ndarray) -> float:
    """The share of the target's variance (for classes, of its Gini impurity) that a column explains alone."""
    if column.kind != "category" or len(column.levels) > 2 * _BINS:
        values = np.searchsorted(np.sort(values)[np.arange(1, _BINS) * len(values) // _BINS], values, "right")
    _, bins, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if target.kind == "category":
        classes, amounts = actual.astype(int), np.ones(len(actual))
    else:
        classes, amounts = np.zeros(len(actual), int), actual - actual.mean()
    sums, squares = np.zeros((len(sizes), classes.max() + 1)), amounts @ amounts
    np.add.at(sums, (bins, classes), amounts)
    overall = (sums.sum(axis=0) ** 2).sum() / len(actual)
    explained = ((sums**2 / sizes[:, None]).sum() - overall) / (squares - overall or 1)
    by_chance = (len(sizes) - 1) / len(actual)
    return float((explained - by_chance) / (1 - by_chance))
