"""`fit`: the whole way from a raw table to a model."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from nearkin.search.metrics import MetricName
from nearkin.tables import Encoder, Schema, Table, decide, group_codes, read
from nearkin.tables.columns.deciding import LEFT_OUT, Names
from nearkin.tables.wording import without_quote
from nearkin.workflow import places
from nearkin.workflow.explaining import column_shares
from nearkin.workflow.model import Model
from nearkin.workflow.options import Options, checked_options
from nearkin.workflow.rows import Rows, by_appearance, canonical_order
from nearkin.workflow.tuning.progress import Progress
from nearkin.workflow.tuning.scorers import scorer_named
from nearkin.workflow.tuning.tuner import Tuned, Tuner
from nearkin.workflow.validation.calibration import Calibration
from nearkin.workflow.validation.nested import HeldOut, validate
from nearkin.workflow.validation.notices import lone_predictors, score_notices
from nearkin.workflow.validation.repeats import join_copies
from nearkin.workflow.validation.scoring import plain, scorecard

_FEWEST_GROUPS = 3


def fit(
    table: Any,
    target: str | int,
    *,
    use: Names = (),
    drop: Names = (),
    categorical: Names = (),
    task: str | None = None,
    group: str | int | None = None,
    missing: Any = None,
    k: int | Iterable[int] | None = None,
    weights: str | Iterable[str] | None = None,
    metric: MetricName | list[MetricName] | tuple[MetricName, ...] | None = None,
    scale: str | Iterable[str] | None = None,
    reduce: int | None = None,
    column_weights: bool = True,
    tie_break: str = "shrink",
    scoring: str | None = None,
    test_size: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Model:
    """Tune a nearest-neighbour model on a table, and score the whole procedure on rows that it never saw.

    Parameters
    ----------
    table : path, or pandas or Polars frame
        A CSV, TSV, Excel, Parquet, JSON or ARFF file, a folder or a glob of them, or a table in memory.
    target : str or int
        The column to predict. Like the columns below, it is a name or a position counted from 1.
    use, drop, categorical : columns, optional
        Use only these, leave these out, or treat these as categories.
    task : {"classification", "regression"}, optional
        By default the target's values decide.
    group : column, optional
        Rows that share a value here, such as one patient's visits, are held out together.
    missing : code, list of codes, dict of them by column, or False, optional
        What stands for a missing cell, such as -999; False if nothing does. By default the cells show it.
    k : int or ints, optional
        The numbers of neighbours to choose among. By default from 1 to 101.
    weights : str or strs, optional
        The weightings of votes to choose among: "uniform", "distance", or a kernel such as "triangular".
    metric : str or strs, optional
        The distances to choose among. By default "euclidean" and "manhattan".
    scale : str or strs, optional
        The scalings to choose among: "standard", "robust", "minmax", "none" and "learned", which weighs each
        column by how much it helps. "none" alone means the columns exactly as they are, with no reduction.
    reduce : int, optional
        Search this many principal components; 0 for never. By default it is tuned on wide tables.
    column_weights : bool
        False leaves "learned" out of the scalings.
    tie_break : {"shrink", "lowest", "distance", "random"}
        How a tied vote is settled.
    scoring : str, optional
        The measure to tune for and report, by its name in scikit-learn. By default "accuracy" or "r2".
    test_size : float, optional
        Score on this share of the rows instead of by cross-validation. The model still learns from all rows.
    seed : int
        Fixes the folds, the split and the samples.
    n_jobs : int, optional
        The number of threads. By default every core. It never changes the result.
    progress : callable, optional
        Called as `progress(stage, done, total)`, possibly from another thread.
    **reading
        `sheet`, `encoding`, `header`, `decimal` and `day_first`, as in `nearkin.tables.read_batches`.

    Returns
    -------
    Model
        Its `summary` holds the score, the settings and the decision on each column.

    Raises
    ------
    ValueError
        If the table or an option cannot be used. The message names the cause.
    """
    options = checked_options(
        k=k, weights=weights, metric=metric, scale=scale, reduce=reduce, column_weights=column_weights,
        tie_break=tie_break, seed=seed, n_jobs=n_jobs,
    )  # fmt: skip
    table = read(table, missing=missing, **reading)
    group = None if group is None else table.find(group)
    schema = decide(table, target, use=use, drop=drop, categorical=categorical, task=task, group=group)
    if "haversine" in options.metrics:
        schema, _, angles = places.locate(table, schema, options.scales[0])
        options = replace(options, scales=(angles,), reduce=0)
    rows, repeat_notes = join_copies(_labelled_rows(table, schema, group, options.seed))
    _check_enough(rows, schema, options)
    scorer = scorer_named(scoring, rows.classes)

    with threadpool_limits(1, "blas"):  # BLAS would round differently on another number of threads
        tuned, scored, forecast, method = validate(
            rows, Tuner(schema.columns, options, scorer), test_size, progress
        )
    held_out = rows.take(scored)
    card = scorecard(held_out, forecast, rows, scorer, schema)
    unlabelled = len(table) - len(rows)
    summary = {
        "file": table.name if table.paths else None,
        "target": table.find(target),
        "task": schema.task,
        "task_reason": schema.task_reason,
        "rows": len(rows),
        "rows_without_target": unlabelled,
        **_choices(schema, tuned),
        "validation": method + (f", keeping each {group} together" if group else ""),
        "scored_rows": len(scored),
        **card,
        "notes": [
            *_reading_notes(table, schema),
            *lone_predictors(rows, schema.columns),
            *repeat_notes,
            *score_notices(card, len(scored), unlabelled),
        ],
    }
    calibration = Calibration.measure(tuned.predictor, held_out, forecast)
    sources = tuple(path.resolve() for path in table.paths)
    return Model(
        schema, tuned.predictor, calibration, HeldOut(scored, forecast.predictions), summary, sources
    )


def _reading_notes(table: Table, schema: Schema) -> list[str]:
    """A skipped line is not quoted if it could hold a cell of a column that the user left out."""
    is_partial = any(decision.reason in LEFT_OUT for decision in schema.decisions)
    return [
        *table.assumed,
        *(map(without_quote, table.skipped) if is_partial else table.skipped),
        *schema.notes,
    ]


def _labelled_rows(table: Table, schema: Schema, group: str | None, seed: int) -> Rows:
    """The rows that have a target, in canonical order."""
    groups = np.arange(len(table)) if group is None else group_codes(table, group)
    rows = Rows.of(table, schema, groups)
    shared = np.where(np.bincount(rows.groups)[rows.groups] > 1, rows.groups, -1)
    rows = rows.take(canonical_order([*rows.values.T, rows.targets, shared], seed))
    return replace(rows, groups=by_appearance(rows.groups)[0])


def _check_enough(rows: Rows, schema: Schema, options: Options) -> None:
    groups = len(np.unique(rows.groups))
    if groups < _FEWEST_GROUPS:
        what = "rows with a target" if groups == len(rows) else "groups of rows to hold out"
        raise ValueError(f"An honest score needs at least {_FEWEST_GROUPS} {what}; this table has {groups}.")
    if options.ks and options.ks[-1] > rows.others:
        raise ValueError(f"k={options.ks[-1]} is too large: a held-out row has only {rows.others:,} others.")
    if options.reduce and options.reduce > (features := len(Encoder.fit(schema.columns, rows.values).source)):
        raise ValueError(f"reduce={options.reduce} is too large: the columns give {features:,} dimensions.")


def _choices(schema: Schema, tuned: Tuned) -> dict[str, Any]:
    """What was decided about the columns and chosen by tuning, as plain data."""
    shares = dict(zip(schema.used, column_shares(tuned.predictor).tolist(), strict=True))
    return {
        "used": schema.used,
        "dropped": schema.dropped,
        "columns": [d._asdict() | {"weight": shares.get(d.name)} for d in schema.decisions],
        "settings": asdict(tuned.predictor.settings),
        "sweep": [{"k": t.k, "weights": t.weights, "score": plain(t.score)} for t in tuned.sweep],
        "sweep_rows": tuned.sweep_rows,
    }
