"""Gather from a Model the plain data that its pictures, its report and its notebook summary are made of."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.figures.curse import Contrast
from nearkin.figures.labelled import LabelledRows
from nearkin.figures.picture import Picture
from nearkin.figures.ranking import ClassPicture, Lift, PrecisionRecall, Reliability
from nearkin.figures.scores import ColumnWeights, ScoreByK
from nearkin.figures.text import number, percent
from nearkin.report.page import Answer, Mistakes, Suspects, notebook_summary, report_page
from nearkin.tables import Table
from nearkin.tables.files.formats import line_noun
from nearkin.version import __version__
from nearkin.workflow import wording
from nearkin.workflow.answering import answer
from nearkin.workflow.auditing.checking import CHECKS, check
from nearkin.workflow.auditing.records import USUAL_SCORE, Records
from nearkin.workflow.auditing.showing import suspects
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.rows import canonical_order
from nearkin.workflow.tuning.goal import Goal

_POINTS = 4_000  # at most in a picture, whatever the size of the table
_GRID_STEPS = 200
_MISTAKES = 5
_SUSPECTS = 1_000
_MISTAKE_COLUMNS = 6
_AUDITED_ROWS = 20_000


def report_html(model: Fitted) -> str:
    """Return the whole report as one page."""
    labelled = replace(labelled_rows(model), max_points=_POINTS)
    contrast = Contrast.measure(model.predictor.index)
    words = _answer(model, *[contrast.note] * contrast.is_weak)
    pictures = [*_pictures(model, labelled), contrast]
    return report_page(words, pictures, _mistakes(model, labelled), _audit(model), __version__)


def summary_html(model: Fitted) -> str:
    return notebook_summary(_answer(model))


def labelled_rows(model: Fitted, table: Table | None = None) -> LabelledRows:
    """The rows of `table`, or else the training rows with their held-out predictions."""
    schema, training = model.schema, model.training
    if table is None:
        held_out = model.headlined.held_out.rows, model.headlined.held_out.predictions
        labelled = LabelledRows(
            schema.columns, training.values, model.target, training.targets, held_out=held_out
        )
    else:
        labelled = LabelledRows.of_table(schema, table)
        answers = answer(model, table.take(~np.isnan(schema.targets(table))), labelled.values)
        labelled = replace(labelled, predictions=answers.forecast.predictions)
    weights = {c["name"]: c["weight"] for c in model.summary["columns"] if c["weight"] is not None}
    k = model.summary["settings"]["k"]
    return replace(labelled, predict=model.predictor.predict, k=k, weights=weights, header=schema.header)


def sweep_picture(summary: dict[str, Any]) -> ScoreByK:
    scores = [(entry["weights"], entry["k"], entry["score"]) for entry in summary["sweep"]]
    choice = summary["settings"]["weights"], summary["settings"]["k"]
    return score_picture(scores, choice, summary.get("sweep_scoring", summary["scoring"]))


def score_picture(scores: list[tuple[str, int, Any]], choice: tuple[str, int], scoring: str) -> ScoreByK:
    """Curves from (weighting, k, score), with an error shown as the positive number that it is."""
    sign = -1 if scoring.startswith("neg_") else 1
    curves: dict[str, dict[int, float]] = {}
    for weighting, k, score in scores:
        curves.setdefault(weighting, {})[k] = np.nan if score is None else sign * score
    return ScoreByK(curves, choice, wording.measure(scoring))


def importance_picture(summary: dict[str, Any]) -> ColumnWeights:
    """A model file of version 1 has no importances, so it shows the shares of the distance."""
    key = "importance" if "importance" in summary["columns"][0] else "weight"
    values = {column["name"]: column[key] for column in summary["columns"] if column[key] is not None}
    return ColumnWeights(values, wording.measure(summary["scoring"]) * (key == "importance"))


def ranking_picture(model: Fitted, kind: type[ClassPicture]) -> Picture:
    """A picture of the held-out probabilities of the rare class, or else of the positive one."""
    goal, (rows, predictions, _, probabilities) = Goal.from_summary(model.summary), model.headlined.held_out
    if model.training.classes != 2:
        raise ValueError(f"This plot needs a target with two classes, which {model.target.name} is not.")
    if probabilities is None or goal.positive is None:
        raise ValueError("This model was saved without its held-out probabilities. Fit it again.")
    code = goal.positive if goal.rare is None else goal.rare
    is_in_class = model.training.targets[rows] == code
    return kind(model.target.levels[code], is_in_class, probabilities[:, code], predictions == code)


def _answer(model: Fitted, *cautions: str) -> Answer:
    summary, (rows, predictions, *_) = model.summary, model.headlined.held_out
    actual = model.training.targets[rows]
    if summary.get("top_tenth") is not None:
        outcome = (
            f"finds {percent(summary['top_tenth'])} of the class {summary['rare']} in a tenth of the rows"
        )
    elif summary["task"] == "classification":
        outcome = f"is right {percent(np.mean(predictions == actual))} of the time"
    else:
        guessing = number(np.abs(actual - model.training.targets.mean()).mean())
        outcome = (
            f"is off by {number(summary['mae'])} on average, where guessing the mean is off by {guessing}"
        )
    way = summary.get("held_out", wording.ROWS)
    verdict = f"On {'rows that it has not seen' if way == wording.ROWS else way}, the model {outcome}."
    sentences = (wording.headline(summary), wording.held_out(summary), wording.classes(summary))
    notes = [*summary["notes"], *cautions]
    return Answer(summary, verdict, " ".join(filter(None, sentences)), wording.settings(summary), notes)


def _pictures(model: Fitted, labelled: LabelledRows) -> list[Picture]:
    summary = model.summary
    pictures: list[Picture] = [labelled.map()] if labelled.coordinates else []
    if "rare" in summary or summary.get("threshold"):
        pictures += [ranking_picture(model, kind) for kind in (PrecisionRecall, Lift, Reliability)]
    if len(labelled.columns) > 1:
        pictures.append(importance_picture(summary))
    if len(labelled.ranking) > 1:
        pictures.append(labelled.regions(steps=_GRID_STEPS))
    if len(labelled.ranking) > 2:
        small_panels = replace(labelled, max_points=_POINTS // 4)
        pictures.append(small_panels.scatter_matrix(most=4 if len(labelled.ranking) == 4 else 3))
    pictures.append(labelled.confusion() if labelled.task == "classification" else labelled.predicted())
    if len(summary["sweep"]) > 1:
        pictures.append(sweep_picture(summary))
    return pictures


def _mistakes(model: Fitted, labelled: LabelledRows) -> Mistakes:
    """Of the rows that scored worst, those that the final settings miss by most, or most surely."""
    training, predictor, rows = model.training, model.predictor, model.held_out.rows
    misses = _misses(labelled, rows, model.held_out.predictions)
    rows = rows[np.argsort(-misses, kind="stable")[:_SUSPECTS]]
    forecast = predictor.forecast(training.values[rows], skip=training.groups[rows])
    misses = _misses(labelled, rows, forecast.predictions)
    if training.classes:
        misses *= forecast.support
    worst = np.argsort(-misses, kind="stable")[: min(_MISTAKES, np.count_nonzero(misses))]
    texts = [column.name for column in labelled.columns if column.kind == "text"]
    columns = [*texts, *(labelled.columns[i].name for i in labelled.ranking)][:_MISTAKE_COLUMNS]
    return Mistakes(model.explain_training(rows[worst]), columns)


def _audit(model: Fitted) -> list[Suspects]:
    """The findings of `audit` among the training rows, unless they are too many to check quickly."""
    rows, inputs = model.training, model.schema.inputs
    if len(rows) > _AUDITED_ROWS:
        return []
    values = np.column_stack([rows.values[:, : len(inputs)], rows.targets])
    order = canonical_order(list(values.T), 0)
    lines, noun = rows.lines[order], line_noun(model.summary["file"])
    records = Records(
        (*inputs, model.target), values[order], rows.contents, len(inputs), len(inputs), lines,
        lambda row: f"{noun} {lines[row]}", model.predictor.n_jobs,
    )  # fmt: skip
    return suspects(records, check(records, list(CHECKS), USUAL_SCORE, None), list(CHECKS), _MISTAKES)


def _misses(labelled: LabelledRows, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """How far off each prediction is: 1 for a wrong class."""
    gaps = np.abs(predictions - labelled.actual[rows], dtype=float)
    return np.sign(gaps) if labelled.task == "classification" else gaps
