"""The honest score: the whole of tuning is repeated without the rows that it is then scored on."""

from typing import NamedTuple

import numpy as np

from nearkin.search.execution import threads
from nearkin.workflow.predictor import Forecast
from nearkin.workflow.rows import Rows
from nearkin.workflow.tuning.progress import Progress, ProgressTracker
from nearkin.workflow.tuning.tuner import STEPS, Tuned, Tuner

_FOLDS = 5
_SCORED_ROWS = 50_000
_LARGE = 100_000  # each fold at work holds a copy of the rows, and its searches fill the cores anyway


class HeldOut(NamedTuple):
    """Positions among the training rows, and each one's prediction by a model that never saw it."""

    rows: np.ndarray
    predictions: np.ndarray


class Validated(NamedTuple):
    """The model tuned on all rows; which rows were scored, with their forecasts; and the method in words."""

    tuned: Tuned
    scored: np.ndarray
    forecast: Forecast
    method: str


def validate(rows: Rows, tuner: Tuner, test_size: float | None, progress: Progress | None) -> Validated:
    """Tune once on all rows, and once without each fold (or the test rows) to score the procedure."""
    masks = rows.folds(_FOLDS) if test_size is None else [_test_rows(rows, test_size)]
    scored = [np.flatnonzero(mask)[: _SCORED_ROWS // len(masks)] for mask in masks]
    tracker = ProgressTracker((len(masks) + 1) * STEPS, progress)
    tuned: list[Tuned] = []
    forecasts: dict[int, Forecast] = {}

    def work(fold: int | None) -> None:
        with tracker:
            if fold is None:
                tuned.append(tuner.tune(rows, tracker))
            else:
                predictor = tuner.tune(rows.take(~masks[fold]), tracker).predictor
                forecasts[fold] = predictor.forecast(rows.values[scored[fold]], tuner.scorer.needs_shares)

    at_once = threads.thread_count(tuner.options.n_jobs)
    with tracker:
        threads.run(work, [None, *range(len(masks))], min(at_once, 2) if len(rows) > _LARGE else at_once)
    forecast = Forecast.concatenate([forecasts[fold] for fold in range(len(masks))])
    method = f"{len(masks)}-fold nested cross-validation" if test_size is None else "a held-out test set"
    return Validated(tuned[0], np.concatenate(scored), forecast, method)


def _test_rows(rows: Rows, test_size: float) -> np.ndarray:
    if not 0 < test_size < 1:
        raise ValueError(f"test_size must be a share between 0 and 1, such as 0.2; got {test_size!r}.")
    mask = rows.split(test_size)
    if len(np.unique(rows.groups[~mask])) < 2:
        raise ValueError(f"test_size={test_size} leaves too few of the {len(rows):,} rows to learn from.")
    return mask
