"""Score a fitted model on a labelled table."""

from typing import Any

import numpy as np

from nearkin.tables import Table
from nearkin.workflow.answering import answer
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.rows import Rows
from nearkin.workflow.tuning.goal import Goal
from nearkin.workflow.validation.notices import overlap_notices, score_notices
from nearkin.workflow.validation.scoring import Scored, scorecard


def evaluate(fitted: Fitted, table: Table) -> dict[str, Any]:
    """What `Model.evaluate` returns."""
    targets = fitted.schema.targets(table)
    rows = Rows.of(table, fitted.schema, fitted.schema.values(table), targets)
    goal = Goal.from_summary(fitted.summary)
    labelled = table if len(rows) == len(table) else table.take(rows.groups)
    forecast, doubts, drift = answer(fitted, labelled, rows.values, goal.scorer.needs_shares)
    card = scorecard(Scored(rows, forecast), fitted.training, goal, fitted.target)
    if not rows.classes:
        card["coverage"] = float(
            np.mean((doubts["lower"] <= rows.targets) & (rows.targets <= doubts["upper"]))
        )
    unlabelled = len(table) - len(rows)
    return {
        "target": fitted.target.name,
        "task": fitted.schema.task,
        "rows": len(rows),
        "rows_without_target": unlabelled,
        "far_rows": drift.far,
        **card,
        "notes": [
            *table.notes,
            *overlap_notices(rows, fitted.training),
            *fitted.profile.notes(drift, any_far=False),
            *score_notices(card, len(rows), unlabelled),
        ],
    }
