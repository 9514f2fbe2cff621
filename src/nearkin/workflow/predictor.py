"""A space, an index of the training rows in it, and the vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearkin import rules
from nearkin.search import Index, Neighbors
from nearkin.search.execution.threads import spans
from nearkin.search.metrics import MetricName
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.space import Space

_BLOCK_CELLS = 1 << 20
# A fixed count, so that spreads from folds that chose different k are comparable.
_SPREAD_NEIGHBORS = 15


@dataclass(frozen=True)
class Settings:
    """What tuning chooses. `scale`, `reduce` and `column_weights` describe the space."""

    k: int
    weights: str
    metric: MetricName
    scale: str
    tie_break: str
    reduce: int | None = None
    column_weights: bool = False
    seed: int = 0


class Forecast(NamedTuple):
    """For each row: a class number or a value, its support, and the distance to the nearest row.

    `support` is the class's share of the vote, or how far nearby targets lie from the value. `shares` has
    a column for each class if that was asked for, and otherwise none.
    """

    predictions: np.ndarray
    support: np.ndarray
    nearest: np.ndarray
    shares: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the forecasts of several sets of rows."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Predictor:
    """Predicts from arrays of values, as a Schema gives them."""

    def __init__(self, rows: Rows, space: Space, settings: Settings, n_jobs: int | None = None) -> None:
        self.rows, self.space, self.settings, self.n_jobs = rows, space, settings, n_jobs
        self.index = Index(space.points(rows.values), settings.metric, n_jobs=n_jobs)

    def predict(self, values: np.ndarray, k: int | None = None) -> np.ndarray:
        """A class number or a value for each row, optionally with another k."""
        k, weighting = k or self.settings.k, self.settings.weights
        size = rules.search_size(k, weighting)
        parts = [self.sweep(self.search(block, size), weighting, [k])[0] for block in _blocks(values, size)]
        return np.concatenate(parts) if parts else self.rows.targets[:0]

    def forecast(self, values: np.ndarray, with_shares: bool = False) -> Forecast:
        """Predictions with their support."""
        if not len(values):
            return Forecast(self.rows.targets[:0], np.empty(0), np.empty(0), np.empty((0, 0)))
        size = self.search_size()
        blocks = _blocks(values, size + self.rows.classes)
        return Forecast.concatenate([self.decide(self.search(block, size), with_shares) for block in blocks])

    def search_size(self, available: int | None = None) -> int:
        """How many neighbours `decide` wants."""
        wanted = 0 if self.rows.classes else min(_SPREAD_NEIGHBORS, available or len(self.rows))
        return max(wanted, rules.search_size(self.settings.k, self.settings.weights))

    def search(self, values: np.ndarray, size: int, skip: np.ndarray | None = None) -> Neighbors:
        """The nearest training rows, leaving out the group `skip[i]` for row i."""
        groups = None if skip is None else self.rows.groups
        return self.index.nearest(self.space.points(values), size, groups=groups, skip=skip)

    def decide(self, found: Neighbors, with_shares: bool = False) -> Forecast:
        """The forecast that follows from these neighbours."""
        k, weighting = self.settings.k, self.settings.weights
        distances, rows = found.table()
        predictions, shares = self.sweep(found, weighting, [k])[0], np.empty((len(found), 0))
        if self.rows.classes:
            every_share = self.shares(found, weighting, k)
            support = every_share[np.arange(len(found)), predictions]
            shares = every_share if with_shares else shares
        else:
            errors = self.rows.targets[rows[:, :_SPREAD_NEIGHBORS]] - predictions[:, None]
            support = np.abs(errors).mean(axis=1)
        return Forecast(predictions, support, distances[:, 0].copy(), shares)  # a view would keep them all

    @property
    def vote(self) -> rules.Vote:
        """The training targets, and how their votes are counted."""
        rows, settings = self.rows, self.settings
        return rules.Vote(rows.targets, rows.classes, settings.tie_break, settings.seed, self.index.shape[1])

    def check_distances(self, found: Neighbors) -> None:
        """Refuse to predict for a row that has no neighbour at a defined distance."""
        if np.isnan(found.table()[0][:, 0]).any():
            raise ValueError(
                f"The {self.settings.metric} distance is undefined for some rows; use another metric."
            )

    def sweep(self, found: Neighbors, weighting: str, ks: Sequence[int]) -> np.ndarray:
        """The predictions for each k."""
        self.check_distances(found)
        return self.vote.predictions(found, weighting, ks)

    def shares(self, found: Neighbors, weighting: str, k: int) -> np.ndarray:
        """Each class's share of the vote."""
        return self.vote.shares(found, weighting, k)

    def ballots(self, found: Neighbors, weighting: str, k: int) -> rules.Ballots:
        """The voters and their weights."""
        return self.vote.ballots(found, weighting, k)


def _blocks(values: np.ndarray, cells_per_row: int) -> list[np.ndarray]:
    rows = max(1, _BLOCK_CELLS // (cells_per_row + values.shape[1]))
    return [values[block] for block in spans(len(values), rows)]
