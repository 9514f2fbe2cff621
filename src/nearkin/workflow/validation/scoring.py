"""From predictions on held-out rows to the figures that people read."""

from typing import Any

import numpy as np

from nearkin.rules import SCORES, Scorer
from nearkin.tables import Schema
from nearkin.tables.cells.labels import UNSEEN_NAME
from nearkin.workflow.predictor import Forecast
from nearkin.workflow.rows import Rows

_RESAMPLES = 200
_Z_95 = 1.959964


def scorecard(
    scored: Rows, forecast: Forecast, training: Rows, scorer: Scorer, schema: Schema
) -> dict[str, Any]:
    """The score with its 95% interval, the baseline, and the details for the task, as plain data."""
    truth = scored.targets
    guess, rule = _trivial_answers(training, scorer, len(truth))
    answers = _answers(forecast.predictions, forecast.shares, scorer)
    labels = schema.target.decode(range(training.classes)).tolist() if schema.target else []
    if labels and truth.max() == len(labels):
        labels.append(UNSEEN_NAME)
    return {
        "scoring": scorer.name,
        "score": plain(scorer(truth, answers)),
        "interval": [plain(end) for end in _interval(scored, answers, scorer)],
        "baseline": plain(scorer(truth, guess)),
        "baseline_rule": rule,
        **(
            _confusion(truth, forecast.predictions, labels)
            if labels
            else _errors(truth, forecast.predictions)
        ),
    }


def plain(number: float) -> float | None:
    """A number that JSON can hold: None where it is undefined."""
    return float(number) if np.isfinite(number) else None


def _answers(predictions: np.ndarray, shares: np.ndarray, scorer: Scorer) -> np.ndarray:
    """What the scorer looks at. The last column of shares is for classes that training lacked."""
    return np.pad(shares, ((0, 0), (0, 1))) if scorer.needs_shares else predictions


def _trivial_answers(training: Rows, scorer: Scorer, count: int) -> tuple[np.ndarray, str]:
    """The best that can be said without looking at any column, and that in words."""
    if training.classes:
        shares = np.bincount(training.targets, minlength=training.classes)[None] / len(training)
        guess = _answers(shares.argmax(axis=1), shares, scorer).repeat(count, axis=0)
        what = "each class's overall share" if scorer.needs_shares else "the most common class"
        return guess, f"always guessing {what}"
    centre = np.median if scorer.name == "neg_mean_absolute_error" else np.mean
    return np.full(count, centre(training.targets)), f"always guessing the {centre.__name__}"


def _interval(scored: Rows, answers: np.ndarray, scorer: Scorer) -> tuple[float, float]:
    """Resample whole groups, since their rows are not independent."""
    rng = np.random.default_rng(0)
    names, group = np.unique(scored.groups, return_inverse=True)
    scores = np.empty(_RESAMPLES)
    for draw in range(_RESAMPLES):
        copies = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        rows = np.arange(len(group)).repeat(copies[group])
        scores[draw] = scorer(scored.targets[rows], answers[rows])
    score = scorer(scored.targets, answers)
    if not np.isfinite(score):
        return np.nan, np.nan
    ends = [score, *np.nanquantile([score, *scores], [0.025, 0.975])]
    if scorer.name == "accuracy":  # Resampling would give 17 right of 17 an interval of no width.
        ends += _wilson(score, len(scored))
    return min(ends), max(ends)


def _wilson(share: float, count: int) -> list[float]:
    pull = _Z_95**2 / count
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return list(np.clip((share + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1))


def _confusion(truth: np.ndarray, predicted: np.ndarray, labels: list[Any]) -> dict[str, Any]:
    count = len(labels)
    matrix = np.bincount(truth * count + predicted, minlength=count * count).reshape(count, count)
    totals = zip(
        labels,
        matrix.diagonal().tolist(),
        matrix.sum(axis=1).tolist(),
        matrix.sum(axis=0).tolist(),
        strict=True,
    )
    classes = [
        {
            "label": label,
            "tp": right,
            "fp": called - right,
            "fn": actual - right,
            "tn": len(truth) - actual - called + right,
            "precision": right / called if called else None,
            "recall": right / actual if actual else None,
        }
        for label, right, actual, called in totals
    ]
    never = [entry["label"] for entry in classes if entry["precision"] is None and entry["fn"]]
    return {"labels": labels, "confusion": matrix.tolist(), "classes": classes, "never_predicted": never}


def _errors(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return {
        "r2": plain(SCORES["r2"](truth, predicted)),
        "mae": plain(-SCORES["neg_mean_absolute_error"](truth, predicted)),
        "rmse": plain(-SCORES["neg_root_mean_squared_error"](truth, predicted)),
    }
