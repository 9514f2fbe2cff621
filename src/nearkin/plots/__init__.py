"""Pictures of k-nearest-neighbours.

Most take their rows in any of three ways:

    plots.regions(model)                        a Model and its training rows, or (model, other_table)
    plots.regions(estimator, X, y)              a fitted estimator or pipeline, and rows of numbers
    plots.regions("cities.csv", "language")     a table (path, frame or array) and its target

A table is fitted where the plot needs a model, and further keywords go to `nearkin.fit`. Each function draws
on `ax`, or on a new pyplot figure, and returns the Axes: an array of them if there are several panels.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from nearkin.figures.borders import BorderSource
from nearkin.figures.curse import PAIRS, Contrast, Curse
from nearkin.figures.labelled import Names
from nearkin.figures.picture import show
from nearkin.figures.ranking import Lift, PrecisionRecall, Reliability
from nearkin.plots.estimators import search_scores
from nearkin.plots.sources import Source
from nearkin.workflow.options import checked_count
from nearkin.workflow.reporting import importance_picture, ranking_picture, sweep_picture

__all__ = [
    "calibration",
    "column_weights",
    "confusion",
    "contrast",
    "curse",
    "lift",
    "map",
    "precision_recall",
    "predicted",
    "regions",
    "scatter_matrix",
    "scores",
]


def map(
    source: Any,
    data: Any = None,
    target: Any = None,
    *,
    columns: Names | None = None,
    borders: BorderSource | None = "auto",
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw the rows on a map, with a marker and colour for each class, or coloured by a numeric target.

    Parameters
    ----------
    source, data, target
        A Model, with or without a table; a fitted estimator with X and y; or a table and its target.
    columns : pair of names or positions from 1, optional
        Longitude, then latitude, in degrees. By default they are found by name.
    borders : "auto", "us-states", path, GeoJSON mapping or None
        A file holds GeoJSON or `<state>` text. "auto" draws the US states if the rows lie there.
    ax : Axes, optional
    **options
        Those of `nearkin.fit`, for a table.

    Returns
    -------
    Axes
    """
    return show(Source(source, data, target, options).rows(columns).map(columns, borders), ax)


def regions(
    source: Any,
    data: Any = None,
    target: Any = None,
    *,
    columns: Names | None = None,
    k: int | Sequence[int] | None = None,
    borders: BorderSource | None = "auto",
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw what is predicted at each place over two columns, with the rows on top.

    A model's other columns are held at their medians or commonest values; a table is fitted on the two alone.

    Parameters
    ----------
    source, data, target, borders, **options
        As in `map`.
    columns : pair of names or positions from 1, optional
        By default the coordinates, or else the two columns that say most about the target.
    k : int or sequence of int, optional
        One panel for each. By default the model's own.
    ax : Axes or array of Axes, optional
        A single one is divided into the panels.

    Returns
    -------
    Axes, or an array of them for several k
    """
    ks = [] if k is None else [checked_count("k", one) for one in dict.fromkeys(np.ravel(k).tolist())]
    return show(Source(source, data, target, options).regions(columns, ks, borders), ax)


def scatter_matrix(
    source: Any,
    data: Any = None,
    target: Any = None,
    *,
    columns: Names | None = None,
    color: Literal["true", "predicted"] = "true",
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw each pair of columns, with a ring around each row whose class is predicted wrongly.

    Parameters
    ----------
    source, data, target, **options
        As in `map`.
    columns : 2 to 10 names or positions from 1, optional
        By default the five that say most about the target.
    color : {"true", "predicted"}
        Which target colours the rows.
    ax : Axes or square array of Axes, optional
        A single one is divided into the panels.

    Returns
    -------
    array of Axes
    """
    return show(Source(source, data, target, options).labelled().scatter_matrix(columns, color), ax)


def scores(source: Any, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw the score against k for each weighting, with the choice marked, and return the Axes.

    `source` is a Model, a fitted CV estimator or grid search, or a table with its `target`.
    """
    if hasattr(source, "get_params"):
        return show(search_scores(source), ax)
    return show(sweep_picture(Source(source, None, target, options).model().summary), ax)


def confusion(source: Any, data: Any = None, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw how many rows of each class were predicted as each class, and return the Axes.

    The arguments are as in `map`. A Model's own rows are predicted while held out.
    """
    return show(Source(source, data, target, options).labelled().confusion(), ax)


def predicted(source: Any, data: Any = None, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw the predicted against the actual values of a numeric target, and return the Axes.

    The arguments are as in `map`. A Model's own rows are predicted while held out.
    """
    return show(Source(source, data, target, options).labelled().predicted(), ax)


def column_weights(source: Any, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw each column's importance, the held-out score lost when it is shuffled, and return the Axes.

    `source` is a Model, or a table with its `target`.
    """
    return show(importance_picture(Source(source, None, target, options).model().summary), ax)


def precision_recall(source: Any, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw precision against recall on held-out rows, for every threshold, and return the Axes.

    `source` is a Model, or a table with its `target`. Of its two classes, a rare one is drawn, or else the
    positive one.
    """
    return show(ranking_picture(Source(source, None, target, options).model(), PrecisionRecall), ax)


def lift(source: Any, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw how much more common a class is among its likeliest rows, and return the Axes.

    The arguments are as in `precision_recall`.
    """
    return show(ranking_picture(Source(source, None, target, options).model(), Lift), ax)


def calibration(source: Any, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw how often a class occurs against its predicted probability, and return the Axes.

    The arguments are as in `precision_recall`.
    """
    return show(ranking_picture(Source(source, None, target, options).model(), Reliability), ax)


def curse(dimensions: int = 100, *, pairs: int = PAIRS, seed: int = 0, ax: Any = None) -> Any:
    """Draw the smallest and the mean distance of random pairs in the unit cube, and their ratio.

    Parameters
    ----------
    dimensions : int
        The curves run from 1 to this.
    pairs : int
        How many pairs of points are drawn.
    seed : int
    ax : Axes or pair of Axes, optional

    Returns
    -------
    array of two Axes
    """
    return show(Curse.simulate(dimensions, pairs, seed), ax)


def contrast(source: Any, target: Any = None, *, ax: Any = None, **options: Any) -> Any:
    """Draw how much nearer a row's nearest neighbour is than a random row, and return the Axes.

    Where it is hardly nearer, the figure advises fewer columns. `source` is a Model, or a table, whose
    `target` is left out if it is named. Further keywords are those of `nearkin.neighbors`.
    """
    return show(Contrast.measure(Source(source, None, target, options).index()), ax)
