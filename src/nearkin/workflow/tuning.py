"""The one procedure that turns training rows into a predictor: first the space, then k and the weighting."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from nearkin.tables import Column, Encoder
from nearkin.workflow.measures import Measure
from nearkin.workflow.options import KS, Options
from nearkin.workflow.predictor import Predictor, Settings
from nearkin.workflow.rows import Rows
from nearkin.workflow.scaling import scaled

SAMPLE_ROWS = 10_000
CHECK_ROWS = 2_000


class Trial(NamedTuple):
    k: int
    weights: str
    score: float


def tune(rows: Rows, columns: Sequence[Column], options: Options, measure: Measure, tick: Callable[[], None]):
    encoder = Encoder.fit(columns, rows.values)
    space = scaled(encoder, rows.values, options.scales[0])
    settings = Settings(
        1, "uniform", options.metrics[0], options.scales[0], options.tie_break, seed=options.seed
    )
    predictor = Predictor(rows, space, settings, options.n_jobs)
    check = rows.head(CHECK_ROWS)
    ks = [k for k in options.ks or KS if k < rows.others] or [1]
    weightings = options.weightings if rows.others > 1 else ["uniform"]
    found = predictor.search(check.values, min(max(ks) + 1, rows.others), check.groups)
    trials = [
        Trial(
            k, w, measure.function(check.targets, predictor.shares(found, w, k) if measure.of_shares else p)
        )
        for w in weightings
        for k, p in zip(ks, predictor.sweep(found, w, ks), strict=True)
    ]
    best = max(trials, key=lambda trial: trial.score)
    predictor.settings = replace(settings, k=best.k, weights=best.weights)
    tick()
    return Tuned(predictor, trials, len(check))


class Tuned(NamedTuple):
    predictor: Predictor
    sweep: list[Trial]
    sweep_rows: int


STEPS = 1


class Tuner(NamedTuple):
    columns: Sequence[Column]
    options: Options
    measure: Measure

    def tune(self, rows, tick):
        return tune(rows, *self, tick)
