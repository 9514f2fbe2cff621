"""Whatever a user hands to a plot (a Model, a fitted estimator or a table), as what pictures are made of."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import polars as pl

from nearkin.figures.borders import BorderSource
from nearkin.figures.labelled import LabelledRows, Names
from nearkin.figures.picture import Picture
from nearkin.plots.estimators import estimator_rows
from nearkin.search import Index
from nearkin.tables import Table, decide, read
from nearkin.tables.files.reading import READ_OPTIONS
from nearkin.tables.wording import count, listing
from nearkin.workflow import Model, Similarity, fit
from nearkin.workflow.reporting import labelled_rows

_COLUMN_OPTIONS = ("use", "drop", "categorical", "task")


@dataclass
class Source:
    """The leading arguments of a plot, and its further keywords, which are those of `fit`."""

    given: Any
    data: Any = None
    target: Any = None
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_table = not callable(getattr(self.given, "predict", None))
        if self.is_table:
            self.data, self.target = self.given, self.data if self.target is None else self.target
        self.reading = {name: self.options.pop(name) for name in READ_OPTIONS if name in self.options}
        if not self.is_table:
            _refuse(self.options, "The model is already fitted, so this plot")
        _refuse(self.options.keys() - signature(fit).parameters, "This plot")

    def labelled(self) -> LabelledRows:
        """The rows with their predictions; a table is fitted first."""
        if self.is_table:
            return labelled_rows(self.model())
        if isinstance(self.given, Model):
            return labelled_rows(
                self.given, None if self.data is None else self.given.schema.read(self.data, **self.reading)
            )
        return estimator_rows(self.given, *self._table_and_target)

    def rows(self, columns: Names | None) -> LabelledRows:
        """The rows alone, for which nothing need be fitted."""
        if not self.is_table:
            return self.labelled()
        table, target = self._table_and_target
        options = {name: self.options[name] for name in _COLUMN_OPTIONS if name in self.options}
        if columns is not None:
            options["use"] = columns
        return LabelledRows.of_table(decide(table, target, **options), table)

    def model(self, **options: Any) -> Model:
        if isinstance(self.given, Model):
            return self.given
        if not self.is_table:
            raise ValueError(f"This plot needs a Model or a table, not a {type(self.given).__name__}.")
        return fit(*self._table_and_target, **self.options | options)

    def regions(self, columns: Names | None, ks: list[int], borders: BorderSource | None) -> Picture:
        """A table gets plain kNN on the two columns alone, so that the picture shows all that it does."""
        if not self.is_table:
            return self.labelled().regions(columns, ks, borders)
        rows = self.rows(columns)
        pair = rows.pair(columns)
        names = [rows.columns[i].name for i in pair]
        plain: dict[str, Any] = {"weights": "uniform", "metric": "euclidean", "reduce": 0}
        plain |= {"group": False, "time": False, "scoring": "accuracy" if rows.target.levels else None}
        plain["scale"] = "none" if pair == rows.coordinates else "standard"
        categorical = [rows.columns[i].name for i in pair if rows.columns[i].levels]
        chosen = {"use": names, "drop": (), "categorical": categorical, "task": rows.task, "k": ks or None}
        model = self.model(**plain | self.options | chosen)
        left_out = len(model.schema.decisions) - 2
        rest = f"Fitted on these two columns alone, without the other {left_out}." * bool(left_out)
        return replace(labelled_rows(model).regions(names, ks, borders), rest=rest)

    def index(self) -> Index:
        """The rows as distances are measured between them."""
        if not self.is_table:
            return self.model().predictor.index
        _refuse(self.options.keys() - signature(Similarity).parameters, "This plot")
        table = read(self.data, **self.reading)
        drop = np.ravel(self.options.get("drop", ())).tolist()
        if isinstance(self.target, str | int):
            drop.append(self.target)
        return Similarity(table, **self.options | {"drop": drop}).index

    @cached_property
    def _table_and_target(self) -> tuple[Table, str]:
        """The table and the name of its target, which is added as a column if it came apart."""
        if self.data is None or self.target is None:
            needs = "a target: a column's name, or one value a row" if self.is_table else "its X and y"
            raise ValueError(f"A plot of {'a table' if self.is_table else 'an estimator'} needs {needs}.")
        table = read(self.data, **self.reading)
        if isinstance(self.target, str | int):
            return table, table.find(self.target)
        values = np.squeeze(np.asarray(self.target))
        if values.shape != (len(table),):
            raise ValueError(
                f"The target has shape {values.shape}, but there are {count(len(table), 'row')}."
            )
        name = str(getattr(self.target, "name", None) or "target")
        frame = table.with_results(pl.DataFrame({name: values.tolist()}, strict=False))
        return replace(table, frame=frame), frame.columns[-1]


def _refuse(options: Collection[str], who: str) -> None:
    if options:
        raise ValueError(f"{who} takes no option {listing(sorted(options))}.")
