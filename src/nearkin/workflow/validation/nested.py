"""The honest score: the whole of tuning is repeated without the rows that it is then scored on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin.search.execution import threads
from nearkin.tables import Schema
from nearkin.workflow.forward import Split
from nearkin.workflow.last_records import LastRecords
from nearkin.workflow.options import Options
from nearkin.workflow.predictor import Forecast
from nearkin.workflow.rows import Rows
from nearkin.workflow.texts import TextTrial
from nearkin.workflow.tuning.goal import Goal
from nearkin.workflow.tuning.progress import Progress, ProgressTracker
from nearkin.workflow.tuning.tuner import STEPS, Tuned, Tuner
from nearkin.workflow.validation.importance import Shuffled, shuffle_columns
from nearkin.workflow.validation.scoring import Scored

_SCORED_ROWS = 50_000
_LARGE = 100_000  # each fold at work holds a copy of the rows, and its searches fill the cores anyway


class HeldOut(NamedTuple):
    """Positions among the training rows, and each one's forecast by a model that never saw it.

    The fields after `rows` are those of `Forecast`. A model file of version 1 has no `support`.
    """

    rows: np.ndarray
    predictions: np.ndarray
    support: np.ndarray | None = None
    probabilities: np.ndarray | None = None


class Validated(NamedTuple):
    """The positions of the rows that were scored, with their forecasts, and in how many splits.

    If a model was asked for, `tuned` is that of all the rows, and `shuffled` shows what each column is worth.
    """

    schema: Schema
    positions: np.ndarray
    scored: Scored
    splits: int
    tuned: Tuned | None
    shuffled: Shuffled | None


@dataclass(frozen=True)
class Validator:
    """Scores the tuning that these options and this goal describe, and the choice among any texts."""

    options: Options
    goal: Goal
    progress: Progress | None
    texts: TextTrial | None

    def validate(
        self,
        schema: Schema,
        rows: Rows,
        splits: list[Split],
        stage: str,
        *,
        with_model: bool = True,
        returning: bool = False,
    ) -> Validated:
        """Tune once for each split to score the procedure, and once on all the rows for the model.

        `returning` says that the rows have times, and that the schema's last input is their subject.
        """
        checked = [split.checked[: _SCORED_ROWS // len(splits)] for split in splits]
        tracker = ProgressTracker(stage, (len(splits) + with_model) * STEPS, self.progress)
        tuned: list[Tuned] = []
        forecasts: dict[int, Forecast] = {}
        shuffled: dict[int, Shuffled] = {}

        def work(fold: int | None) -> None:
            with tracker:
                if fold is None:
                    tuned.append(Tuner(schema.columns, self.options, self.goal).tune(rows, tracker))
                    return
                learning = splits[fold].learning
                columns, own = (
                    self.texts.for_fold(schema.columns, rows, learning)
                    if self.texts
                    else (schema.columns, rows)
                )
                predictor = (
                    Tuner(columns, self.options, self.goal).tune(own.take(learning), tracker).predictor
                )
                held_out = own.take(checked[fold])
                if returning and rows.times is not None:
                    last = LastRecords.of(schema, rows.values[learning], rows.times[learning])
                    held_out = replace(held_out, values=last.fill(held_out.values))
                forecasts[fold] = predictor.forecast(held_out.values, self.goal.scorer.needs_shares)
                if with_model:
                    shuffled[fold] = shuffle_columns(
                        predictor, held_out, len(schema.columns), self.goal.scorer, len(splits), tracker
                    )

        at_once, folds = threads.thread_count(self.options.n_jobs), range(len(splits))
        with tracker:
            threads.run(
                work, [*[None] * with_model, *folds], min(at_once, 2) if len(rows) > _LARGE else at_once
            )
        positions = np.concatenate(checked)
        scored = Scored(rows.take(positions), Forecast.concatenate([forecasts[fold] for fold in folds]))
        if not with_model:
            return Validated(schema, positions, scored, len(splits), None, None)
        return Validated(
            schema, positions, scored, len(splits), tuned[0], Shuffled.join([shuffled[f] for f in folds])
        )
