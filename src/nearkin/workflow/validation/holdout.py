"""Choose what to hold out, so that the score is the one that new rows will get.

Shuffled folds suit independent rows. Subjects are held out whole. Where rows have times, later rows are also
predicted from earlier ones, and if that is harder, the model is tuned that way too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.rules import SCORES
from nearkin.tables import Schema
from nearkin.workflow.forward import Split, forward_splits
from nearkin.workflow.rows import Rows
from nearkin.workflow.structure import Structure
from nearkin.workflow.validation.nested import Validated, Validator
from nearkin.workflow.validation.training import Training
from nearkin.workflow.wording import LATER_RECORDS, LATER_ROWS, ROWS, SUBJECTS

_FOLDS = 5
# Forward steps learn from fewer rows than folds do, which alone costs a little.
_TOLERATED_LOSS, _TOLERATED_ERROR_RATIO = 0.02, 1.25
_CYCLE_PARTS, _CYCLING_SHARE = 12, 0.05


class Outcome(NamedTuple):
    """Each way in which rows were held out, which gives the headline, and which give the models.

    `returning` is the model for later records of known subjects, if there is one.
    """

    ways: dict[str, Validated]
    headline: str
    model: Validated
    returning: Validated | None = None


def hold_out(
    structure: Structure, training: Training, validator: Validator, test_size: float | None
) -> Outcome:
    """Score the procedure in each way that the table calls for, and tune the model."""
    schema, rows, times = structure.schema, training.rows, training.times
    if test_size is not None and not 0 < test_size < 1:
        raise ValueError(f"test_size must be a share between 0 and 1, such as 0.2; got {test_size!r}.")
    usual = SUBJECTS if structure.subject else ROWS
    folds = validator.validate(schema, rows, _folds(rows, test_size), "Tuning and scoring")
    ways = {usual: folds}
    if structure.subject:
        records = training.records
        ways[ROWS] = validator.validate(
            schema, records, _folds(records, test_size), "Scoring on shuffled rows", with_model=False
        )
    if times is None:
        return Outcome(ways, usual, folds)

    def score_forward(
        schema: Schema, rows: Rows, steps: list[Split], stage: str, returning: bool = False
    ) -> Validated:
        validated = validator.validate(
            schema, rows, steps, stage, with_model=rows.times is not None, returning=returning
        )
        return validated._replace(scored=validated.scored.in_steps(rows, steps, times, validated.positions))

    steps = forward_splits(times, training.records.groups, test_size)
    if structure.subject and steps and _subjects_return(rows, steps):
        if column := structure.subject_column():
            later_schema = structure.forward_schema(column)
            later = returning = score_forward(
                later_schema,
                training.forward(structure, later_schema, training.records),
                steps,
                "Tuning for known subjects",
                returning=True,
            )
        else:
            later, returning = score_forward(schema, rows, steps, "Scoring on later rows"), None
        scorer = validator.goal.scorer
        lower = LATER_RECORDS if later.scored.score(scorer) < folds.scored.score(scorer) else SUBJECTS
        return Outcome(ways | {LATER_RECORDS: later}, lower, folds, returning)

    if not (steps := forward_splits(times, rows.groups, test_size)):
        if structure.is_time_named:
            raise ValueError("A forward score needs at least two different times, and five earlier rows.")
        return Outcome(ways, usual, folds)
    forward_schema = structure.forward_schema()
    if not structure.is_time_named and not _errors_cycle(folds, forward_schema):
        ways[LATER_ROWS] = score_forward(schema, rows, steps, "Scoring on later rows")
        if not _is_worse(ways[LATER_ROWS], folds, validator):
            return Outcome(ways, usual, folds)
    later = score_forward(
        forward_schema, training.forward(structure, forward_schema, rows), steps, "Tuning on later rows"
    )
    return Outcome(ways | {LATER_ROWS: later}, LATER_ROWS, later)


def _folds(rows: Rows, test_size: float | None) -> list[Split]:
    masks = rows.folds(_FOLDS) if test_size is None else [rows.split(test_size)]
    if len(np.unique(rows.groups[~masks[0]])) < 2:
        raise ValueError(f"test_size={test_size} leaves too few of the {len(rows):,} rows to learn from.")
    return [Split(~mask, np.flatnonzero(mask)) for mask in masks]


def _subjects_return(rows: Rows, steps: list[Split]) -> bool:
    """Whether a fair share of the later rows belong to subjects that have earlier ones."""
    known = [np.isin(rows.groups[step.checked], rows.groups[step.learning]) for step in steps]
    return bool(np.concatenate(known).mean() >= 0.25)


def _is_worse(later: Validated, folds: Validated, validator: Validator) -> bool:
    """Whether later rows score lower than luck and fewer rows explain, by a score that is 1 at best."""
    name = "roc_auc" if validator.goal.rare is not None else "accuracy" if folds.scored.rows.classes else "r2"
    shuffled, forward = folds.scored.score(SCORES[name]), later.scored.score(SCORES[name])
    is_large = shuffled - forward > _TOLERATED_LOSS or 1 - forward > _TOLERATED_ERROR_RATIO * (1 - shuffled)
    return is_large and shuffled > replace(later.scored, blocks=None).interval(SCORES[name])[1]


def _errors_cycle(folds: Validated, schema: Schema) -> bool:
    """Whether the folds' errors follow the weekday, the season or the hour, so that time matters."""
    rows, forecast = folds.scored.rows, folds.scored.forecast
    errors = rows.targets - forecast.predictions
    if rows.classes:
        commonest = np.bincount(rows.targets).argmax()
        errors = (rows.targets == commonest) * 1.0 - (forecast.predictions == commonest)
    errors = errors - errors.mean()
    for cycle in schema.add_cycles(rows.values).T[rows.values.shape[1] :]:
        part = np.nan_to_num(cycle * _CYCLE_PARTS // (np.nanmax(cycle, initial=0) + 1)).astype(int)
        explained = np.sum(np.bincount(part, errors) ** 2 / np.bincount(part).clip(1))
        # Chance explains about one row's worth of the squared errors for each part.
        if explained > (errors @ errors) * (_CYCLING_SHARE + 3 * _CYCLE_PARTS / len(errors)):
            return True
    return False
