"""A space, an index of the training rows in it, and the vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearkin import rules
from nearkin.search import Neighbors
from nearkin.search.execution.threads import spans
from nearkin.search.metrics import MetricName
from nearkin.workflow.probabilities import Calibrator, Threshold, favouring
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.space import Space
from nearkin.workflow.voters import EmbeddedVoters, Voters

_BLOCK_CELLS = 1 << 20
# A fixed count, so that spreads from folds that chose different k are comparable.
_SPREAD_NEIGHBORS = 15
MOST_LISTED_CLASSES = 20  # whose probabilities every forecast has


@dataclass(frozen=True)
class Settings:
    """What tuning chooses. `scale`, `reduce` and `column_weights` describe the space.

    `adjustment` is the share of the trend by which neighbours' targets are adjusted, and `embedding` the
    share of the vote that the neighbours in an embedding have.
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
    embedding: float = 0.0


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


class Predictor(Voters[Space]):
    """Predicts from arrays of values, as a Schema gives them."""

    def __init__(self, rows: Rows, space: Space, settings: Settings, n_jobs: int | None = None) -> None:
        super().__init__(rows, space, settings.metric, n_jobs)
        self.settings = settings
        self.calibrator = Calibrator()
        self.threshold: Threshold | None = None
        self.adjuster: Space | None = None
        self.embedded: EmbeddedVoters | None = None

    def predict(self, values: np.ndarray, k: int | None = None) -> np.ndarray:
        """A class number or a value for each row. With another k, only the first space's neighbours vote."""
        return self.predict_with_distance(values, k)[0]

    def predict_with_distance(
        self, values: np.ndarray, k: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`predict`, and each row's distance to its nearest training row."""
        size = rules.search_size(k or self.settings.k, self.settings.weights)
        predictions, nearest = (
            np.empty(len(values), int if self.rows.classes else float),
            np.empty(len(values)),
        )
        for block in self._blocks(values, size):
            found = self.search(asked := values[block], size)
            ballots = self._first_ballots(found, k) if k else self.ballots(asked, found)
            predictions[block], nearest[block] = self._predictions(asked, ballots), found.distances[::size]
        return predictions, nearest

    def forecast(
        self, values: np.ndarray, every_class: bool = False, skip: np.ndarray | None = None
    ) -> Forecast:
        """Predictions with their support. `skip` is as in `search`."""
        if not len(values):
            classes = self.rows.classes * (every_class or self.rows.classes <= MOST_LISTED_CLASSES)
            return Forecast(self.rows.targets[:0], np.empty(0), np.empty(0), np.empty((0, classes)))
        size, parts = self.search_size(None if skip is None else self.rows.others), []
        for block in self._blocks(values, size + self.rows.classes):
            asked, skipped = values[block], None if skip is None else skip[block]
            found = self.search(asked, size, skipped)
            parts.append(self.decide(asked, found, self.ballots(asked, found, skipped), every_class))
        return Forecast.concatenate(parts) if len(parts) > 1 else parts[0]

    def search_size(self, available: int | None = None) -> int:
        """How many neighbours `decide` wants."""
        wanted = 0 if self.rows.classes else min(_SPREAD_NEIGHBORS, available or len(self.rows))
        return max(wanted, rules.search_size(self.settings.k, self.settings.weights))

    def ballots(self, values: np.ndarray, found: Neighbors, skip: np.ndarray | None = None) -> rules.Ballots:
        """Each row's voters and their weights: the first k that were found, then any from the embedding."""
        first = self._first_ballots(found, self.settings.k)
        if self.embedded is None:
            return first
        second = self.embedded.search(values, self.embedded.size(held_out=skip is not None), skip)
        (rows, votes), share = self.embedded.votes(second), self.settings.embedding
        own_distances, own_rows, own = (
            part.reshape(len(values), -1) for part in (first.distances, first.rows, first.weights)
        )
        votes = np.hstack([own * ((1 - share) / own.sum(axis=1, keepdims=True)), votes * share])
        distances, rows = np.hstack([own_distances, second.table()[0]]), np.hstack([own_rows, rows])
        return rules.Ballots(distances.ravel(), rows.ravel(), first.offsets + second.offsets, votes.ravel())

    def decide(
        self, values: np.ndarray, found: Neighbors, ballots: rules.Ballots, every_class: bool = False
    ) -> Forecast:
        """The forecast that follows for these rows from their neighbours' ballots."""
        distances, rows = found.table()
        probabilities = np.empty((len(found), 0))
        if self.rows.classes:
            predictions = self._predictions(values, ballots)
            shares = rules.shares(ballots, self.rows.targets, self.rows.classes)
            support = shares[np.arange(len(found)), predictions]
            if every_class or self.rows.classes <= MOST_LISTED_CLASSES:
                probabilities = self.calibrator.apply(shares, self.priors)
                probabilities = probabilities if self.threshold else favouring(probabilities, predictions)
        else:
            voters, closest = ballots.rows.reshape(len(found), -1), rows[:, :_SPREAD_NEIGHBORS]
            targets = self.adjusted_targets(values, np.hstack([voters, closest]))
            predictions = rules.voter_means(ballots, targets[:, : voters.shape[1]].ravel())
            support = np.abs(targets[:, voters.shape[1] :] - predictions[:, None]).mean(axis=1)
        nearest = distances[:, 0].copy()  # A view would keep them all.
        return Forecast(predictions, support, nearest, probabilities)

    @property
    def columns(self) -> Sequence[int]:
        """The positions of the columns that can change a prediction."""
        return range(self.rows.values.shape[1]) if self.embedded or self.adjuster else self.space.columns

    def _first_ballots(self, found: Neighbors, k: int) -> rules.Ballots:
        self.check_distances(found)
        return self.vote.ballots(found, self.settings.weights, k)

    def _blocks(self, values: np.ndarray, cells_per_row: int) -> list[slice]:
        cells_per_row += values.shape[1] + (self.embedded.size(held_out=False) if self.embedded else 0)
        return spans(len(values), max(1, _BLOCK_CELLS // cells_per_row))

    def adjusted_targets(self, values: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """The targets of each row's nearest, each adjusted to that row if the model adjusts."""
        if self.adjuster is None:
            return self.rows.targets[nearest]
        return (self.adjuster.points(values) - self.trend[nearest] + self.rows.targets[nearest]).clip(
            self.rows.least_target
        )

    @cached_property
    def trend(self) -> np.ndarray:
        """Where each training row lies along the adjuster's axis."""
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

    @cached_property
    def vote(self) -> rules.Vote:
        """The training targets, and how their votes are counted."""
        rows, settings = self.rows, self.settings
        return rules.Vote(rows.targets, rows.classes, settings.tie_break, settings.seed, self.index.shape[1])

    def check_distances(self, found: Neighbors) -> None:
        """Refuse to predict for a row that has no neighbour at a defined distance."""
        if np.count_nonzero(np.isnan(found.distances[found.offsets[:-1]])):
            raise ValueError(
                f"The {self.settings.metric} distance is undefined for some rows; use another metric."
            )
