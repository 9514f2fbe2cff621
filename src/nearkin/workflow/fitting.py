"""`fit`: the whole way from a raw table to a model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from nearkin.search.metrics import MetricName
from nearkin.tables import Schema, decide, read
from nearkin.tables.columns.deciding import Names, find_all
from nearkin.workflow import places
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.model import Model
from nearkin.workflow.options import Options, checked_options
from nearkin.workflow.predictor import MOST_LISTED_CLASSES
from nearkin.workflow.rows import Rows
from nearkin.workflow.structure import find_structure
from nearkin.workflow.summary import summarize
from nearkin.workflow.texts import TextTrial
from nearkin.workflow.tuning.goal import Goal
from nearkin.workflow.tuning.progress import Progress
from nearkin.workflow.validation.calibration import Calibration
from nearkin.workflow.validation.holdout import hold_out
from nearkin.workflow.validation.nested import HeldOut, Validated, Validator
from nearkin.workflow.validation.training import Training

_FEWEST_GROUPS = 3


def fit(
    table: Any,
    target: str | int,
    *,
    use: Names = (),
    drop: Names = (),
    categorical: Names = (),
    task: str | None = None,
    group: str | int | Literal[False] | None = None,
    time: Names | Literal[False] = None,
    positive: Any = None,
    threshold: float | None = None,
    missing: Any = None,
    k: int | Iterable[int] | None = None,
    weights: str | Iterable[str] | None = None,
    metric: MetricName | list[MetricName] | tuple[MetricName, ...] | None = None,
    scale: str | Iterable[str] | None = None,
    reduce: int | None = None,
    column_weights: bool = True,
    tie_break: str = "shrink",
    effort: Literal["quick", "standard", "thorough"] = "standard",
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
    group : column or False, optional
        Rows that share a value here, such as one patient's visits, are held out together. By default such a
        column is looked for; False says that there is none.
    time : column, columns or False, optional
        Score and tune forward in this order: a date, a number, or a year and then its parts. By default
        such a column is looked for, and followed if later rows are harder to predict; False says not to look.
    positive : label, optional
        Which of two classes is the positive one. By default 1, yes or true, and otherwise the rarer.
    threshold : float, optional
        Predict the positive class from this probability up. By default the majority decides, unless one class
        has under 15% of the rows: then a threshold is tuned.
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
    effort : {"standard", "quick", "thorough"}
        How much is spent on a learned embedding, whose neighbours may join the vote. "quick" learns none.
    scoring : str, optional
        The measure to tune for and report, by its name in scikit-learn. By default "accuracy" or "r2", and
        "roc_auc" where one of two classes is rare.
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
        tie_break=tie_break, seed=seed, n_jobs=n_jobs, effort=effort,
    )  # fmt: skip
    table = read(table, missing=missing, **reading)
    if group is True or time is True:
        raise ValueError("group and time take a column, None to look for one, or False; not True.")
    named = None if group is None or group is False else table.find(group)
    schema = decide(table, target, use=use, drop=drop, categorical=categorical, task=task, group=named)
    if "haversine" in options.metrics:
        schema, _, angles = places.locate(table, schema, options.scales[0])
        options = replace(options, scales=(angles,), reduce=0)
    features = {*find_all(table, use), *find_all(table, categorical)}
    structure = find_structure(table, schema, False if group is False else named, time, features)
    texts = None if "haversine" in options.metrics else TextTrial.of(structure)
    if texts:
        with threadpool_limits(1, "blas"):  # BLAS would round differently on another number of threads
            structure = replace(structure, schema=texts.applied_to(structure.schema))
    training = Training.of(structure, options.seed, texts)
    _check_enough(training.rows, structure.schema, options)
    options = options.for_table(len(training.rows), training.rows.classes)
    assert schema.target is not None
    goal = Goal.of(schema.target, training.rows.targets, scoring, positive, threshold)

    with threadpool_limits(1, "blas"):
        outcome = hold_out(structure, training, Validator(options, goal, progress, training.texts), test_size)
    summary = summarize(structure, training, outcome, goal, test_size)
    returning = outcome.returning and _parts(outcome.returning, outcome.returning, summary)
    fitted = _parts(outcome.model, outcome.model if returning else outcome.ways[outcome.headline], summary)
    sources = tuple(path.resolve() for path in table.paths)
    return Model(**vars(replace(fitted, returning=returning)), sources=sources)


def _parts(model: Validated, evidence: Validated, summary: dict[str, Any]) -> Fitted:
    """A model's parts, with intervals as wide as the held-out rows of `evidence` need."""
    assert model.tuned is not None
    predictor, rows, forecast = model.tuned.predictor, evidence.scored.rows, evidence.scored.forecast
    listed = forecast.probabilities[:, : rows.classes * (rows.classes <= MOST_LISTED_CLASSES)]
    held_out = HeldOut(evidence.positions, forecast.predictions, forecast.support, listed)
    return Fitted(model.schema, predictor, Calibration.measure(predictor, rows, forecast), held_out, summary)


def _check_enough(rows: Rows, schema: Schema, options: Options) -> None:
    groups = len(np.unique(rows.groups))
    if groups < _FEWEST_GROUPS:
        what = "rows with a target" if groups == len(rows) else "groups of rows to hold out"
        raise ValueError(f"An honest score needs at least {_FEWEST_GROUPS} {what}; this table has {groups}.")
    if options.ks and options.ks[-1] > rows.others:
        raise ValueError(f"k={options.ks[-1]} is too large: a held-out row has only {rows.others:,} others.")
    if options.reduce and options.reduce > (features := len(rows.encoder(schema.columns).source)):
        raise ValueError(f"reduce={options.reduce} is too large: the columns give {features:,} dimensions.")
