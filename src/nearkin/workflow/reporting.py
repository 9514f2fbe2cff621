"""Gather from a Model the plain data that its pictures, its report and its notebook summary are made of."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.figures.curse import Contrast
from nearkin.figures.labelled import LabelledRows
from nearkin.figures.picture import Picture
from nearkin.figures.scores import ColumnWeights, ScoreByK
from nearkin.figures.text import number, percent
from nearkin.report.page import Answer, Mistakes, notebook_summary, report_page
from nearkin.tables import Table
from nearkin.version import __version__
from nearkin.workflow import wording
from nearkin.workflow.fitted import Fitted

_POINTS = 4_000  # at most in a picture, whatever the size of the table
_GRID_STEPS = 200
_MISTAKES = 5
_SUSPECTS = 1_000
_MISTAKE_COLUMNS = 6


def report_html(model: Fitted) -> str:
    """Return the whole report as one page."""
    labelled = replace(labelled_rows(model), max_points=_POINTS)
    contrast = Contrast.measure(model.predictor.index)
    answer = _answer(model, *[contrast.note] * contrast.is_weak)
    pictures = [*_pictures(labelled, model.summary), contrast]
    return report_page(answer, pictures, _mistakes(model, labelled), __version__)


def summary_html(model: Fitted) -> str:
    return notebook_summary(_answer(model))


def labelled_rows(model: Fitted, table: Table | None = None) -> LabelledRows:
    """The rows of `table`, or else the training rows with their held-out predictions."""
    schema, training = model.schema, model.training
    if table is None:
        held_out = model.held_out.rows, model.held_out.predictions
        labelled = LabelledRows(
            schema.columns, training.values, model.target, training.targets, held_out=held_out
        )
    else:
        labelled = LabelledRows.of_table(schema, table)
    weights = {c["name"]: c["weight"] for c in model.summary["columns"] if c["weight"] is not None}
    k = model.summary["settings"]["k"]
    return replace(labelled, predict=model.predictor.predict, k=k, weights=weights, header=schema.header)


def sweep_picture(summary: dict[str, Any]) -> ScoreByK:
    scores = [(entry["weights"], entry["k"], entry["score"]) for entry in summary["sweep"]]
    choice = summary["settings"]["weights"], summary["settings"]["k"]
    return score_picture(scores, choice, summary["scoring"])


def score_picture(scores: list[tuple[str, int, Any]], choice: tuple[str, int], scoring: str) -> ScoreByK:
    """Curves from (weighting, k, score), with an error shown as the positive number that it is."""
    sign = -1 if scoring.startswith("neg_") else 1
    curves: dict[str, dict[int, float]] = {}
    for weighting, k, score in scores:
        curves.setdefault(weighting, {})[k] = np.nan if score is None else sign * score
    return ScoreByK(curves, choice, wording.measure(scoring))


def _answer(model: Fitted, *cautions: str) -> Answer:
    summary, actual = model.summary, model.training.targets[model.held_out.rows]
    if summary["task"] == "classification":
        outcome = f"is right {percent(np.mean(model.held_out.predictions == actual))} of the time"
    else:
        guessing = number(np.abs(actual - model.training.targets.mean()).mean())
        outcome = (
            f"is off by {number(summary['mae'])} on average, where guessing the mean is off by {guessing}"
        )
    verdict = f"On rows that it has not seen, the model {outcome}."
    notes = [*summary["notes"], *cautions]
    return Answer(summary, verdict, wording.headline(summary), wording.settings(summary), notes)


def _pictures(labelled: LabelledRows, summary: dict[str, Any]) -> list[Picture]:
    pictures: list[Picture] = [labelled.map()] if labelled.coordinates else []
    if len(labelled.columns) > 1:
        pictures.append(labelled.regions(steps=_GRID_STEPS))
    if len(labelled.columns) > 2:
        small_panels = replace(labelled, max_points=_POINTS // 4)
        pictures.append(small_panels.scatter_matrix(most=4 if len(labelled.columns) == 4 else 3))
    pictures.append(labelled.confusion() if labelled.task == "classification" else labelled.predicted())
    if len(summary["sweep"]) > 1:
        pictures.append(sweep_picture(summary))
    if summary["settings"]["column_weights"]:
        pictures.append(ColumnWeights(labelled.weights))
    return pictures


def _mistakes(model: Fitted, labelled: LabelledRows) -> Mistakes:
    """Of the rows that scored worst, those that the final settings miss by most, or most surely."""
    training, predictor, rows = model.training, model.predictor, model.held_out.rows
    misses = _misses(labelled, rows, model.held_out.predictions)
    rows = rows[np.argsort(-misses, kind="stable")[:_SUSPECTS]]
    size = predictor.search_size(training.others)
    forecast = predictor.decide(predictor.search(training.values[rows], size, training.groups[rows]))
    misses = _misses(labelled, rows, forecast.predictions)
    if training.classes:
        misses *= forecast.support
    worst = np.argsort(-misses, kind="stable")[: min(_MISTAKES, np.count_nonzero(misses))]
    columns = [labelled.columns[i].name for i in labelled.ranking[:_MISTAKE_COLUMNS]]
    return Mistakes(model.explain_training(rows[worst]), columns)


def _misses(labelled: LabelledRows, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """How far off each prediction is: 1 for a wrong class."""
    gaps = np.abs(predictions - labelled.actual[rows], dtype=float)
    return np.sign(gaps) if labelled.task == "classification" else gaps
