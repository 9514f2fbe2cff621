"""A fitted model, and everything that one does with it."""

import io
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.search.storage import with_version, without_version
from nearkin.tables import Table, atomic_write
from nearkin.tables.columns.deciding import Names
from nearkin.tables.columns.records import as_record
from nearkin.workflow import wording
from nearkin.workflow.answering import answer, in_order, predict, routes
from nearkin.workflow.comparables.learned import comparables
from nearkin.workflow.drift import Drift, DriftWarning
from nearkin.workflow.evaluating import evaluate
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.options import checked_count
from nearkin.workflow.queries import read_queries
from nearkin.workflow.storage import store


@dataclass(frozen=True, eq=False, repr=False)
class Model(Fitted):
    """A tuned nearest-neighbour model of one table. `nearkin.fit` and `nearkin.load` make one.

    Its methods take a path or a pandas or Polars frame, find their columns by name, and pass further keywords
    (`sheet`, `encoding`, `header`, `decimal`, `day_first`, `missing`) to the reader. They give a
    `DriftWarning` where the rows are far unlike the training rows, or are training rows.

    Attributes
    ----------
    summary : dict
        The honest score, the settings and the decision on each column: what `nearkin fit --json` prints.
    sources : tuple of Path
        The files that the model was fitted on in this process, which it refuses to write over.
    """

    __module__ = "nearkin"  # Pickles name this, which stays when files move.
    sources: tuple[Path, ...] = ()

    @property
    def classes(self) -> np.ndarray | None:
        """The labels of the classes, in the order of `predict_proba`; None if the target is a number."""
        return self.target.decode(range(self.training.classes)) if self.training.classes else None

    def predict(self, table: Any, k: int | None = None, **reading: Any) -> np.ndarray:
        """Return one prediction for each row, optionally from another number of neighbours."""
        if k is not None:
            ways, k = routes(self, *self._read(table, reading)), checked_count("k", k)
            return self.target.decode(
                in_order(ways, [way.fitted.predictor.predict(way.values, k) for way in ways])
            )
        predictions, drift = predict(self, *self._read(table, reading))
        self._warn(drift)
        return self.target.decode(predictions)

    def predict_proba(self, table: Any, **reading: Any) -> np.ndarray:
        """Return each row's probability of each of the `classes`, calibrated on held-out rows."""
        if not self.training.classes:
            raise ValueError(
                f"{self.target.name} is a number, not a class: predict_table gives its intervals."
            )
        answers = answer(self, *self._read(table, reading), every_class=True)
        self._warn(answers.drift)
        return answers.forecast.probabilities

    def predict_table(self, table: Any, **reading: Any) -> pl.DataFrame:
        """Return each row's prediction with how sure it is.

        Returns
        -------
        polars.DataFrame
            `prediction`; its share of the vote as `confidence`, or a 90% interval as `lower` and `upper`;
            `far`, which is true for a row unlike any in training; and for each of up to 20 classes, its
            probability, as in `probability_yes`.
        """
        frame, drift = self.predict_batch(table, **reading)
        self._warn(drift)
        return frame

    def predict_batch(self, table: Any, **reading: Any) -> tuple[pl.DataFrame, Drift]:
        """Return `predict_table` with no warning, and counts that add up over batches for `drift_notes`."""
        forecast, doubts, drift = answer(self, *self._read(table, reading))
        return pl.DataFrame({"prediction": self.target.cells(forecast.predictions), **doubts}), drift

    def drift_notes(self, drift: Drift, *, any_far: bool = True) -> list[str]:
        """Say in sentences how the rows that were counted differ from training's, or are among them."""
        return [*self.profile.overlap_notes(drift), *self.profile.notes(drift, any_far=any_far)]

    def evaluate(self, table: Any, **reading: Any) -> dict[str, Any]:
        """Score a labelled table by the model's measure.

        The result's keys mean what they do in `summary`. It adds `far_rows`, and for a number the `coverage`
        of the 90% intervals.
        """
        return evaluate(self, self.schema.read(table, **reading))

    def explain(self, table: Any, **reading: Any) -> list[dict[str, Any]]:
        """Show the neighbours behind each row's prediction.

        Returns
        -------
        list of dict
            For each row, what `predict_table` gives, its `values`, and its `neighbors`, nearest first.
            Each of those has its `line` and `id` in the training table, its `target` and `values` in original
            units, its `distance`, its share of the `vote`, and in `shares` each column's share of distance.
            If the model adjusts targets, it also has `adjustments` by column and the `adjusted` target that
            votes. With texts, it has the `shared_words` of each.
        """
        table, values = self._read(table, reading)
        self._warn(predict(self, table, values)[1])
        contents = {} if table is None else self.schema.contents(table)
        explained: dict[int, dict[str, Any]] = {}
        for fitted, positions, asked in routes(self, table, values):
            if len(asked):
                explained.update(zip(positions.tolist(), fitted.explain_values(asked, contents), strict=True))
        return [explained[row] for row in range(len(values))]

    def neighbors(
        self,
        table: Any = None,
        k: int = 5,
        *,
        same: Names = (),
        before: str | int | None = None,
        within: float | None = None,
        once: bool = False,
        among: Any = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """Return each row beside the k training rows most like it, under the model's distance.

        Parameters
        ----------
        table : path, or pandas or Polars frame, optional
            By default the training rows. A row is never its own neighbour.
        k : int
        same, before, within, once
            As in `nearkin.neighbors`.
        among : path, or pandas or Polars frame, optional
            The rows to choose from, in place of the training rows.

        Returns
        -------
        polars.DataFrame
            The columns of `nearkin.neighbors`, and then the target and each measured column of both rows, as
            in `price` and `neighbor_price`.
        """
        return comparables(self, table, among, same, before, reading, k=k, within=within, once=once)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, whole or not at all."""
        with atomic_write(path, self.sources) as draft, draft.open("wb") as file:
            store.write(file, self)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page, which needs no network: the answer, the columns, plots, the worst mistakes."""
        from nearkin.workflow.reporting import report_html  # Matplotlib is slow to import.

        with atomic_write(path, self.sources) as draft:
            draft.write_text(report_html(self), encoding="utf-8")

    def __getstate__(self) -> dict[str, Any]:
        store.write(file := io.BytesIO(), self)
        sources = list(map(str, self.sources))
        return with_version({"file": file.getvalue(), "n_jobs": self.predictor.n_jobs, "sources": sources})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = without_version(state)
        fitted = store.read(io.BytesIO(state["file"]), "The pickle", state["n_jobs"])
        vars(self).update(vars(fitted), sources=tuple(map(Path, state["sources"])))

    def _repr_html_(self) -> str:
        from nearkin.workflow.reporting import summary_html

        return summary_html(self)

    def __repr__(self) -> str:
        headline, settings = wording.headline(self.summary), wording.settings(self.summary)
        return f"<Model of {self.target.name!r}: {headline} {settings}>"

    def _read(self, source: Any, reading: dict[str, Any]) -> tuple[Table | None, np.ndarray]:
        """The table and its values. A plain record needs no table, unless its subject or place is checked."""
        settings = self.predictor.settings
        is_plain = not reading and not self.returning and settings.metric != "haversine"
        record = as_record(source) if is_plain else None
        if record is not None and (values := self.schema.record_values(record)) is not None:
            return None, values
        return read_queries(self.schema, source, settings.metric, settings.scale, reading)

    def _warn(self, drift: Drift) -> None:
        for note in self.drift_notes(drift, any_far=False):
            warnings.warn(note, DriftWarning, stacklevel=3)


def load(path: str | os.PathLike[str], *, n_jobs: int | None = None) -> Model:
    """Read a model that `Model.save` wrote. The file holds only data, so no code in it can run.

    Parameters
    ----------
    path : path
    n_jobs : int, optional
        The number of threads that searches use. By default every core.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, is too large, or comes from a newer release.
    """
    with (path := Path(path).expanduser()).open("rb") as file:
        return Model(**vars(store.read(file, path.name, n_jobs)))
