"""From predictions on held-out rows to the figures that people read."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.rules import SCORES, Scorer
from nearkin.rules.ranking import Gains
from nearkin.tables import Column
from nearkin.tables.cells.labels import UNSEEN_NAME
from nearkin.workflow.forward import Split
from nearkin.workflow.predictor import Forecast
from nearkin.workflow.rows import Rows
from nearkin.workflow.tuning.goal import Goal

_RESAMPLES = 200
_BLOCKS_OF_TIME = 24
_Z_95 = 1.959964
_TOP_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Scored:
    """Labelled rows and their forecasts.

    The rest is for rows that were predicted forward. `blocks` are stretches of time. For a quantity, `levels`
    has the mean target of each row's step, and `earlier` the mean and the median of the rows before it.
    """

    rows: Rows
    forecast: Forecast
    blocks: np.ndarray | None = None
    levels: np.ndarray | int = 0
    earlier: np.ndarray | None = None

    def in_steps(self, rows: Rows, steps: list[Split], times: np.ndarray, positions: np.ndarray) -> Self:
        """Mark these rows, which stand at `positions` among `rows`, as predicted forward."""
        blocks = times[positions].argsort(kind="stable").argsort() * _BLOCKS_OF_TIME // len(positions)
        if rows.classes:
            return replace(self, blocks=blocks)
        step = np.sum([~split.learning[positions] for split in steps], axis=0) - 1
        levels = np.bincount(step, self.rows.targets) / np.bincount(step)
        earlier = np.array([_centres(rows.targets[split.learning]) for split in steps])
        return replace(self, blocks=blocks, levels=levels[step], earlier=earlier[step])

    def score(self, scorer: Scorer) -> float:
        """The score. R² is taken within the steps, so that a trend between them earns nothing."""
        return scorer(self._truth, self._answers(scorer))

    def interval(self, scorer: Scorer) -> tuple[float, float]:
        """The 95% interval, by resampling whole groups or blocks, since their rows are not independent."""
        if not np.isfinite(score := self.score(scorer)):
            return np.nan, np.nan
        rng, truth, answers = np.random.default_rng(0), self._truth, self._answers(scorer)
        names, group = np.unique(
            self.rows.groups if self.blocks is None else self.blocks, return_inverse=True
        )
        scores = np.empty(_RESAMPLES)
        for draw in range(_RESAMPLES):
            copies = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
            rows = np.arange(len(group)).repeat(copies[group])
            scores[draw] = scorer(truth[rows], answers[rows])
        ends = [score, *np.nanquantile([score, *scores], [0.025, 0.975])]
        if scorer.name == "accuracy":  # Resampling would give 17 right of 17 an interval of no width.
            ends += _wilson(score, len(self.rows))
        return min(ends), max(ends)

    def baseline(self, scorer: Scorer, training: Rows) -> tuple[float, str]:
        """The score of the best that can be said without looking at any column, and that in words."""
        count = len(self.rows)
        if training.classes:
            shares = np.bincount(training.targets, minlength=training.classes)[None] / len(training)
            guesses = _answers(shares.argmax(axis=1), shares, scorer).repeat(count, axis=0)
            what = "each class's overall share" if scorer.needs_shares else "the most common class"
        else:
            is_median = scorer.name == "neg_mean_absolute_error"
            centres = (
                np.tile(_centres(training.targets), (count, 1)) if self.earlier is None else self.earlier
            )
            guesses = centres[:, int(is_median)] - self.levels
            what = f"the {'median' if is_median else 'mean'}{'' if self.earlier is None else ' so far'}"
        return scorer(self._truth, guesses), f"always guessing {what}"

    @property
    def _truth(self) -> np.ndarray:
        return self.rows.targets - self.levels

    def _answers(self, scorer: Scorer) -> np.ndarray:
        return _answers(self.forecast.predictions - self.levels, self.forecast.probabilities, scorer)


def scorecard(scored: Scored, training: Rows, goal: Goal, target: Column) -> dict[str, Any]:
    """The score with its 95% interval, the baseline, and the details for the task, as plain data."""
    baseline, rule = scored.baseline(goal.scorer, training)
    card = {
        "scoring": goal.scorer.name,
        "score": plain(scored.score(goal.scorer)),
        "interval": [plain(end) for end in scored.interval(goal.scorer)],
        "baseline": plain(baseline),
        "baseline_rule": rule,
    }
    if not training.classes:
        return card | _errors(scored)
    truth, labels = scored.rows.targets, target.decode(range(training.classes)).tolist()
    if goal.positive is not None:
        card["positive"] = labels[goal.positive]
    if goal.rare is not None:
        gains = Gains.of(truth == goal.rare, scored.forecast.probabilities[:, goal.rare])
        card |= {"rare": labels[goal.rare], "top_tenth": plain(float(gains.catch(_TOP_SHARE)))}
    if truth.max() == len(labels):
        labels.append(UNSEEN_NAME)
    return card | _confusion(truth, scored.forecast.predictions, labels)


def plain(number: float) -> float | None:
    """A number that JSON can hold: None where it is undefined."""
    return float(number) if np.isfinite(number) else None


def _answers(predictions: np.ndarray, probabilities: np.ndarray, scorer: Scorer) -> np.ndarray:
    """What the scorer looks at. The last column of probabilities is for classes that training lacked."""
    return np.pad(probabilities, ((0, 0), (0, 1))) if scorer.needs_shares else predictions


def _centres(targets: np.ndarray) -> tuple[float, float]:
    return float(np.mean(targets)), float(np.median(targets))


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


def _errors(scored: Scored) -> dict[str, Any]:
    return {
        "r2": plain(scored.score(SCORES["r2"])),
        "mae": plain(-scored.score(SCORES["neg_mean_absolute_error"])),
        "rmse": plain(-scored.score(SCORES["neg_root_mean_squared_error"])),
    }
