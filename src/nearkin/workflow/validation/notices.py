"""What a reader should know before trusting a score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin import rules
from nearkin.search import Index
from nearkin.tables import Column
from nearkin.tables.wording import count, figure, listing
from nearkin.workflow.rows import Rows, could_be_chance, fingerprints

_SAMPLE_ROWS = 2_000
_VOTERS = 3
_FEW_ROWS = 50
_ERROR_LEFT = 0.04
_ERROR_IN_ORDER = 0.7  # of the baseline's; a column of noise has 1 to 2


def lone_predictors(rows: Rows, columns: Sequence[Column]) -> list[str]:
    """Name each column that by itself removes nearly all of the baseline's error, as a leak would."""
    sample = rows.head(_SAMPLE_ROWS)
    if sample.others < 3 * _VOTERS:
        return []
    baseline = np.bincount(sample.targets).max() / len(sample) if rows.classes else 0.0
    suspects = np.flatnonzero(_sorts_the_target(sample, baseline)).tolist()
    scores = {columns[at].name: _score_alone(sample.values[:, at], sample) for at in suspects}
    return [
        f"{name} alone predicts the target ({'accuracy' if rows.classes else 'R²'} {figure(score)}). "
        "If it is not known until the target is, drop it."
        for name, score in scores.items()
        if 1 - score < _ERROR_LEFT * (1 - baseline) and len(columns) > 1
    ]


def _sorts_the_target(rows: Rows, baseline: float) -> np.ndarray:
    """Whether rows that follow each other in a column's order have like targets: a quick first test."""
    steps = np.diff(rows.targets[rows.values.T.argsort(kind="stable")])
    if rows.classes:
        return (steps != 0).mean(axis=1) <= _ERROR_IN_ORDER * (1 - baseline)
    return np.square(steps).mean(axis=1) <= _ERROR_IN_ORDER * rows.targets.var()


def _score_alone(values: np.ndarray, rows: Rows) -> float:
    """Leave-one-out on the column's ranks, where a missing cell is a value of its own."""
    ranks = np.unique(values, return_inverse=True)[1].astype(np.float64)
    found = Index(ranks[:, None], n_jobs=1).nearest(None, _VOTERS, groups=rows.groups)
    ballots = rules.cast(found, "distance", _VOTERS)
    if rows.classes:
        return rules.SCORES["accuracy"](rows.targets, rules.winners(ballots, rows.targets, rows.classes))
    return rules.SCORES["r2"](rows.targets, rules.means(ballots, rows.targets))


def score_notices(card: dict[str, Any], scored: int, unlabelled: int) -> list[str]:
    """Cautions that follow from a scorecard."""
    notes = []
    if unlabelled:
        notes.append(f"Set aside {count(unlabelled, 'row')} without a target.")
    if scored < _FEW_ROWS:
        notes.append(f"The score rests on only {count(scored, 'row')}, so it is rough.")
    if None not in (card["interval"][0], card["baseline"]) and card["interval"][0] <= card["baseline"]:
        notes.append(f"The model is not clearly better than {card['baseline_rule']}.")
    if card.get("never_predicted"):
        notes.append(f"Never predicted: {listing(card['never_predicted'])}.")
    return notes


def overlap_notices(scored: Rows, training: Rows) -> list[str]:
    """Warn when a table to be scored holds training rows, unless such rows repeat within training too."""
    known, asked = (fingerprints([*rows.values.T, rows.targets]) for rows in (training, scored))
    seen = int(np.isin(asked, known).sum())
    if could_be_chance(seen / len(scored), len(np.unique(known)) / len(known)):
        return []
    return [
        f"{seen:,} of these {len(scored):,} rows are in the training table too, which flatters the score."
    ]
