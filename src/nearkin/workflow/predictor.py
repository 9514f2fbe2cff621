"""A space, an index of the training rows in it, and the vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearkin import rules
from nearkin.search import Index, Neighbors
from nearkin.search.execution.threads import spans
from nearkin.search.metrics import MetricName
from nearkin.workflow.probabilities import Calibrator, Threshold, favouring
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.space import Space

_BLOCK_CELLS = 1 << 20
# A fixed count, so that spreads from folds that chose different k are comparable.
_SPREAD_NEIGHBORS = 15
MOST_LISTED_CLASSES = 20  # whose probabilities every forecast has


@dataclass(frozen=True)
class Settings:
    """What tuning chooses. `scale`, `reduce` and `column_weights` describe the space.

    `adjustment` is the share of the trend by which neighbours' targets are adjusted.
    """

    k: int
    weights: str
    metric: MetricName
    scale: str
    tie_break: str
    reduce: int | None = None
    column_weights: bool = False
    seed: int = 0
    adjustment: float = 0.0


class Forecast(NamedTuple):
    """For each row: a class number or a value, its support, and the distance to the nearest row.

    `support` is the class's share of the vote, or how far nearby targets lie from the value. With many
    classes, `probabilities` has no columns unless they were asked for.
    """

    predictions: np.ndarray
    support: np.ndarray
    nearest: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the forecasts of several sets of rows."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Predictor:
    """Predicts from arrays of values, as a Schema gives them."""

    def __init__(self, rows: Rows, space: Space, settings: Settings, n_jobs: int | None = None) -> None:
        self.rows, self.space, self.settings, self.n_jobs = rows, space, settings, n_jobs
        self.index = Index(space.points(rows.values), settings.metric, n_jobs=n_jobs)
        self.calibrator = Calibrator()
        self.threshold: Threshold | None = None
        self.adjuster: Space | None = None

    def predict(self, values: np.ndarray, k: int | None = None) -> np.ndarray:
        """A class number or a value for each row, optionally with another k."""
        k = k or self.settings.k
        size = rules.search_size(k, self.settings.weights)
        parts = [
            self._predictions(block, self.ballots(self.search(block, size), k))
            for block in _blocks(values, size)
        ]
        return np.concatenate(parts) if parts else self.rows.targets[:0]

    def forecast(
        self, values: np.ndarray, every_class: bool = False, skip: np.ndarray | None = None
    ) -> Forecast:
        """Predictions with their support. `skip` is as in `search`."""
        if not len(values):
            classes = self.rows.classes * (every_class or self.rows.classes <= MOST_LISTED_CLASSES)
            return Forecast(self.rows.targets[:0], np.empty(0), np.empty(0), np.empty((0, classes)))
        size = self.search_size(None if skip is None else self.rows.others)
        parts = [
            self.decide(
                values[block],
                self.search(values[block], size, None if skip is None else skip[block]),
                every_class,
            )
            for block in spans(len(values), _block_rows(values, size + self.rows.classes))
        ]
        return Forecast.concatenate(parts) if len(parts) > 1 else parts[0]

    def search_size(self, available: int | None = None) -> int:
        """How many neighbours `decide` wants."""
        wanted = 0 if self.rows.classes else min(_SPREAD_NEIGHBORS, available or len(self.rows))
        return max(wanted, rules.search_size(self.settings.k, self.settings.weights))

    def search(self, values: np.ndarray, size: int, skip: np.ndarray | None = None) -> Neighbors:
        """The nearest training rows, leaving out the group `skip[i]` for row i."""
        groups = None if skip is None else self.rows.groups
        return self.index.nearest(self.space.points(values), size, groups=groups, skip=skip)

    def search_held_out(self, checked: np.ndarray, earlier: np.ndarray | None, size: int) -> Neighbors:
        """Search for some training rows among those outside their groups, or among the `earlier` ones."""
        rows = self.rows
        if earlier is None:
            return self.search(rows.values[checked], size, rows.groups[checked])
        index = Index(self.space.points(rows.values[earlier]), self.settings.metric, n_jobs=self.n_jobs)
        found = index.nearest(self.space.points(rows.values[checked]), size)
        return Neighbors(found.distances, np.flatnonzero(earlier)[found.rows], found.offsets)

    def decide(self, values: np.ndarray, found: Neighbors, every_class: bool = False) -> Forecast:
        """The forecast that follows for these rows from their neighbours."""
        distances, rows = found.table()
        ballots = self.ballots(found, self.settings.k)
        predictions, probabilities = self._predictions(values, ballots), np.empty((len(found), 0))
        if self.rows.classes:
            shares = rules.shares(ballots, self.rows.targets, self.rows.classes)
            support = shares[np.arange(len(found)), predictions]
            if every_class or self.rows.classes <= MOST_LISTED_CLASSES:
                probabilities = self.calibrator.apply(shares, self.priors)
                probabilities = probabilities if self.threshold else favouring(probabilities, predictions)
        else:
            errors = self.adjusted_targets(values, rows[:, :_SPREAD_NEIGHBORS]) - predictions[:, None]
            support = np.abs(errors).mean(axis=1)
        return Forecast(
            predictions, support, distances[:, 0].copy(), probabilities
        )  # A view would keep them all.

    def ballots(self, found: Neighbors, k: int) -> rules.Ballots:
        """The first k neighbours, and the weights of their votes."""
        self.check_distances(found)
        return self.vote.ballots(found, self.settings.weights, k)

    def adjusted_targets(self, values: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """The targets of each row's nearest, each adjusted to that row if the model adjusts."""
        if self.adjuster is None:
            return self.rows.targets[nearest]
        return (self.adjuster.points(values) - self._trend[nearest] + self.rows.targets[nearest]).clip(
            self.least_target
        )

    @cached_property
    def least_target(self) -> float:
        """A price or a count that was never negative gets no negative value."""
        return 0.0 if self.rows.targets.min() >= 0 else -np.inf

    @cached_property
    def _trend(self) -> np.ndarray:
        assert self.adjuster is not None
        return self.adjuster.points(self.rows.values)[:, 0]

    def _predictions(self, values: np.ndarray, ballots: rules.Ballots) -> np.ndarray:
        """The mean or the winner of the votes, or the class that the threshold calls."""
        targets, classes = self.rows.targets, self.rows.classes
        if not classes:
            adjusted = self.adjusted_targets(values, ballots.rows.reshape(len(values), -1))
            return rules.voter_means(ballots, adjusted.ravel())
        if self.threshold is None:
            return rules.winners(ballots, targets, classes, self.settings.tie_break, self.settings.seed)
        return self.threshold.predict(
            self.calibrator.apply(rules.shares(ballots, targets, classes), self.priors)
        )

    @cached_property
    def priors(self) -> np.ndarray:
        """Each class's share of the rows, never quite 0."""
        counts = np.bincount(self.rows.targets, minlength=self.rows.classes) + 0.5
        return counts / counts.sum()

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


def _block_rows(values: np.ndarray, cells_per_row: int) -> int:
    return max(1, _BLOCK_CELLS // (cells_per_row + values.shape[1]))


def _blocks(values: np.ndarray, cells_per_row: int) -> list[np.ndarray]:
    return [values[block] for block in spans(len(values), _block_rows(values, cells_per_row))]
