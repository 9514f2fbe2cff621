"""Train an embedding, and choose its neighbours' share of the vote beside those of the first space."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin import rules
from nearkin.search import Neighbors
from nearkin.tables import Column
from nearkin.workflow.forward import Split
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.spaces.embedding import Embedding, Inputs, Weights
from nearkin.workflow.spaces.network import Budget, Examples, train
from nearkin.workflow.tuning.progress import ProgressTracker
from nearkin.workflow.voters import EmbeddedVoters

_FOLDS = 5
_TRAINING_ROWS, _STOPPING_ROWS = 30_000, 600
# Held-out rows move the share from its usual value only as far as they are many enough to be trusted.
_USUAL_SHARE, _USUAL_SPREAD = 0.4, 0.25
_LEAST_SHARE, _MOST_SHARE = 0.1, 0.9

Targets = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of each checked row's voters, adjusted to that row


class Blend(NamedTuple):
    """The embedding and its share; and which of the sweep's rows judged it, with their blended answers."""

    embedding: Embedding
    share: float
    judged: np.ndarray
    answers: np.ndarray


class Blender(NamedTuple):
    """Adds a second space to a tuned predictor."""

    predictor: Predictor
    columns: Sequence[Column]
    budget: Budget
    tracker: ProgressTracker

    def blend(self, checked: np.ndarray, answers: np.ndarray, targets_of: Targets) -> Blend | None:
        """Given the first space's held-out answers for the `checked` rows. None if an embedding adds nothing.

        Each network learns without one fold, so the rows of that fold can judge it.
        """
        rows, encoder = self.predictor.rows, self.predictor.space.encoder
        if not (inputs := Inputs.fit(self.columns, encoder, rows.head(_TRAINING_ROWS))):
            return None
        splits = rows.splits(_FOLDS)[: self.budget.networks]
        networks, parts, others = [], [], []
        for number, split in enumerate(splits):
            networks.append(self._train(inputs, split, self.predictor.settings.seed + number))
            if len(part := np.flatnonzero(np.isin(checked, split.checked))):
                voters = EmbeddedVoters(
                    rows, Embedding(encoder, inputs, Weights.join(networks[-1:])), self.predictor.n_jobs
                )
                earlier = split.learning if rows.steps else None
                found = voters.search_held_out(checked[part], earlier, voters.size(held_out=True))
                parts.append(part)
                others.append(self._answers(found, checked[part], targets_of))
        if not parts:
            return None
        judged, second = np.concatenate(parts), np.concatenate(others)
        first, truth = answers[judged], rows.targets[checked[judged]]
        truth = np.equal.outer(truth, np.arange(rows.classes)) if rows.classes else truth
        share = min(_best_share(truth - first, second - first, rows.groups[checked[judged]]), _MOST_SHARE)
        if not share >= _LEAST_SHARE:
            return None
        return Blend(
            Embedding(encoder, inputs, Weights.join(networks)),
            share,
            judged,
            first + share * (second - first),
        )

    def _train(self, inputs: Inputs, split: Split, seed: int) -> Weights:
        predictor, rows = self.predictor, self.predictor.rows
        targets = rows.targets
        if not rows.classes:  # The network need only learn what the adjustment leaves.
            targets = targets - (predictor.trend if predictor.adjuster else 0)
            targets = ((targets - targets.mean()) / (targets.std() or 1)).astype(np.float32)

        def examples(at: np.ndarray) -> Examples:
            return Examples(
                inputs.of(predictor.space.encoder, rows.values[at]).astype(np.float32), targets[at]
            )

        known = np.flatnonzero(split.learning)[:_TRAINING_ROWS]
        held_out = examples(split.checked[:_STOPPING_ROWS])
        return train(examples(known), rows.take(known), held_out, self.budget, seed, self.tracker.check)

    def _answers(self, found: Neighbors, checked: np.ndarray, targets_of: Targets) -> np.ndarray:
        """Each class's share of these neighbours' votes, or their weighted mean."""
        rows, (voters, votes) = self.predictor.rows, EmbeddedVoters.votes(found)
        if not rows.classes:
            return (votes * targets_of(checked, voters)).sum(axis=1)
        return rules.shares(
            rules.Ballots(found.distances, found.rows, found.offsets, votes.ravel()),
            rows.targets,
            rows.classes,
        )


def _best_share(errors: np.ndarray, changes: np.ndarray, groups: np.ndarray) -> float:
    """The share with the least squared error, drawn toward the usual one by its standard error."""
    gains, sizes = (
        np.bincount(groups, terms.reshape(len(groups), -1).sum(axis=1))
        for terms in (errors * changes, changes**2)
    )
    if not sizes.sum():
        return 0.0
    share = gains.sum() / sizes.sum()
    variance = np.square((gains - share * sizes) / sizes.sum()).sum()
    return round(float(share + (_USUAL_SHARE - share) * variance / (variance + _USUAL_SPREAD**2)), 2)
