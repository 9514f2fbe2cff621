"""Targets that the nearest rows contradict, when each row is held out."""

import numpy as np

from nearkin.search.execution import threads
from nearkin.tables.wording import quote
from nearkin.workflow.auditing.records import FEWEST_ROWS, SHOWN_NEIGHBORS, Finding, Records
from nearkin.workflow.auditing.votes import KS, Blend, log_shares
from nearkin.workflow.predictor import Predictor
from nearkin.workflow.quick import quick_predictor, untuned_predictor
from nearkin.workflow.rows import Rows

_FOLDS = 5
_FAINT_ODDS, _EVEN_ODDS = 0.1, 1.0  # that a class is wrong
_NATURAL_DOUBT = 0.002  # the share of rows that seem wrong in a clean table, beside those of one class
_LISTED_EACH = 20  # rows for each one beyond that
_FEWEST_LISTED = 2
_LEAST_LIFT = 3.5  # times the odds of any label, so that a noisy table is not listed wholesale
_FAR_ERRORS = 3.0  # times the usual error at such a row
_BLOCK_CELLS = 1 << 21
_QUOTED_NEIGHBORS = 10

Folds = list[tuple[Predictor, np.ndarray]]  # each with the rows that had no say in its distance


def wrong_labels(records: Records, least: float) -> list[Finding]:
    """The findings of at least this strength."""
    assert records.target is not None
    column, targets = records.columns[records.target], records.values[:, records.target]
    known = np.flatnonzero(~np.isnan(targets))
    if len(known) < FEWEST_ROWS:
        return []
    contents = {at: one for at, one in records.contents.items() if at < records.measured}
    targets = targets[known].astype(np.int64 if column.levels else np.float64)
    values, columns = records.values[known, : records.measured], records.columns[: records.measured]
    rows = Rows(values, targets, len(column.levels), np.arange(len(known)), known, contents=contents)

    def learn(fold: np.ndarray) -> tuple[Predictor, np.ndarray]:
        # A wrong label that helped to learn the distance would pull its like closer.
        make = untuned_predictor if rows.classes else quick_predictor
        return make(columns, rows.take(~fold), rows, records.n_jobs), np.flatnonzero(fold)

    folds = threads.run(learn, rows.folds(_FOLDS), threads.thread_count(records.n_jobs))
    strengths, findings = (_doubt_classes if rows.classes else _doubt_numbers)(rows, folds), []
    for predictor, checked in folds:
        if len(listed := checked[strengths[checked] >= least]):
            nearest = predictor.search(values[listed], _QUOTED_NEIGHBORS, listed).table()[1]
            each = zip(known[listed].tolist(), strengths[listed].tolist(), known[nearest], strict=True)
            findings += [_finding(records, *one) for one in each]
    return findings


def _doubt_classes(rows: Rows, folds: Folds) -> np.ndarray:
    size = max(_FOLDS, _BLOCK_CELLS // (KS[-1] + len(KS) * rows.classes))
    samples = [(predictor, checked[: size // _FOLDS]) for predictor, checked in folds]
    logs = np.concatenate([log_shares(*sample) for sample in samples], axis=1)
    blend = Blend.fit(logs, rows.targets[fitted := np.concatenate([checked for _, checked in samples])])
    odds = np.empty(len(rows))
    odds[fitted] = blend.odds(logs, rows.targets[fitted])
    for predictor, checked in folds:
        rest = checked[size // _FOLDS :]
        for block in (rest[span] for span in threads.spans(len(rest), size)):
            odds[block] = blend.odds(log_shares(predictor, block), rows.targets[block])
    return odds / max(_least_odds(odds, rows.targets), _LEAST_LIFT * blend.noise)


def _least_odds(odds: np.ndarray, labels: np.ndarray) -> float:
    """The odds from which to list a label: even ones, or lower where the table shows signs of mistakes.

    Doubts about one class alone are no such sign, since a rare event strikes where nothing predicts it.
    """
    doubts = np.bincount(labels, np.where(odds > _FAINT_ODDS, odds / (1 + odds), 0))
    excess = max(0, doubts.sum() - doubts.max() - _NATURAL_DOUBT * len(odds))
    listed = min(_FEWEST_LISTED + int(_LISTED_EACH * excess), len(odds) - 1)
    last, following = np.sort(odds)[[-listed, -listed - 1]]
    return float(np.clip(np.sqrt(last * following), _FAINT_ODDS, _EVEN_ODDS))


def _doubt_numbers(rows: Rows, folds: Folds) -> np.ndarray:
    errors, spreads = np.empty((2, len(rows)))
    for predictor, checked in folds:
        forecast = predictor.forecast(rows.values[checked], skip=checked)
        errors[checked], spreads[checked] = (
            np.abs(rows.targets[checked] - forecast.predictions),
            forecast.support,
        )
    return np.square(errors / (spreads + (errors.mean() or 1)) / _FAR_ERRORS)


def _finding(records: Records, row: int, strength: float, nearest: np.ndarray) -> Finding:
    assert records.target is not None
    column, values = records.columns[records.target], records.values[:, records.target]
    others = f"its {len(nearest)} nearest rows have"
    if not column.levels:
        against = f"{others} {records.span(nearest, records.target)}"
    elif len(rivals := values[nearest][values[nearest] != values[row]].astype(int)):
        votes = np.bincount(rivals)
        against = f"{votes.max()} of {others} {quote(column.levels[votes.argmax()])}"
    else:
        against = f"although {others} that too, few rows around them do"
    evidence = f"{column.name} is {records.spelled(row, records.target)}, but {against}."
    return Finding(row, "label", strength, evidence, nearest[:SHOWN_NEIGHBORS].tolist(), [records.target])
