"""`Model.summary`: what was decided, chosen and scored, as plain data."""

from dataclasses import asdict
from typing import Any

from nearkin.tables import Schema, Table
from nearkin.tables.columns.deciding import LEFT_OUT
from nearkin.tables.wording import count, without_quote
from nearkin.workflow.explaining import column_shares
from nearkin.workflow.structure import Structure
from nearkin.workflow.tuning.goal import Goal
from nearkin.workflow.validation.holdout import Outcome
from nearkin.workflow.validation.nested import Validated
from nearkin.workflow.validation.notices import lone_predictors, score_notices
from nearkin.workflow.validation.scoring import plain, scorecard
from nearkin.workflow.validation.training import Training
from nearkin.workflow.wording import FORWARD, SUBJECTS


def summarize(
    structure: Structure, training: Training, outcome: Outcome, goal: Goal, test_size: float | None
) -> dict[str, Any]:
    """Gather the headline's figures, the model's choices and the notes."""
    table, schema, rows = structure.table, structure.schema, training.rows
    assert schema.target is not None
    scored = outcome.ways[outcome.headline].scored
    card = scorecard(scored, rows, goal, schema.target)
    unlabelled = len(table) - len(rows)
    is_timed = structure.timeline is not None and any(way in FORWARD for way in outcome.ways)
    return {
        "file": table.name if table.paths else None,
        "target": schema.target.name,
        "task": schema.task,
        "task_reason": schema.task_reason,
        "rows": len(rows),
        "rows_without_target": unlabelled,
        **_choices(outcome.model, goal),
        "group": structure.subject,
        "time": structure.timeline.names if structure.timeline and is_timed else None,
        "held_out": outcome.headline,
        "scores": {way: plain(one.scored.score(goal.scorer)) for way, one in outcome.ways.items()},
        "validation": _method(outcome, structure.subject, test_size),
        "test_size": test_size,
        "scored_rows": len(scored.rows),
        **card,
        "notes": [
            *_reading_notes(table, schema),
            *lone_predictors(rows, schema.columns),
            *training.notes,
            *score_notices(card, len(scored.rows), unlabelled),
        ],
    }


def _choices(model: Validated, goal: Goal) -> dict[str, Any]:
    schema, tuned = model.schema, model.tuned
    assert tuned is not None and model.shuffled is not None
    weights = dict(zip(schema.used, column_shares(tuned.predictor).tolist(), strict=True))
    importances = dict(zip(schema.used, map(plain, model.shuffled.importances(goal.scorer)), strict=True))
    return {
        "used": schema.used,
        "dropped": schema.dropped,
        "columns": [
            d._asdict() | {"weight": weights.get(d.name), "importance": importances.get(d.name)}
            for d in schema.decisions
        ],
        "settings": asdict(tuned.predictor.settings),
        "threshold": tuned.predictor.threshold.probability if tuned.predictor.threshold else None,
        "sweep": [{"k": t.k, "weights": t.weights, "score": plain(t.score)} for t in tuned.sweep],
        "sweep_scoring": tuned.sweep_scoring,
        "sweep_rows": tuned.sweep_rows,
    }


def _method(outcome: Outcome, subject: str | None, test_size: float | None) -> str:
    splits = outcome.ways[outcome.headline].splits
    if outcome.headline in FORWARD:
        return count(splits, "forward step")
    method = f"{splits}-fold nested cross-validation" if test_size is None else "a held-out test set"
    return method + (f", keeping each {subject} together" if outcome.headline == SUBJECTS else "")


def _reading_notes(table: Table, schema: Schema) -> list[str]:
    """A skipped line is not quoted if it could hold a cell of a column that the user left out."""
    is_partial = any(decision.reason in LEFT_OUT for decision in schema.decisions)
    return [
        *table.assumed,
        *(map(without_quote, table.skipped) if is_partial else table.skipped),
        *schema.notes,
    ]
