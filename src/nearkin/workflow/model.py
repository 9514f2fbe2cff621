"""A fitted model, and everything that one does with it."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.search.storage import with_version, without_version
from nearkin.tables import atomic_write
from nearkin.workflow import wording
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.options import checked_count
from nearkin.workflow.queries import read_queries
from nearkin.workflow.rows import Rows
from nearkin.workflow.storage import store
from nearkin.workflow.tuning.scorers import scorer_named
from nearkin.workflow.validation.notices import overlap_notices, score_notices
from nearkin.workflow.validation.scoring import scorecard


@dataclass(frozen=True, eq=False, repr=False)
class Model(Fitted):
    """A tuned nearest-neighbour model of one table. `nearkin.fit` and `nearkin.load` make one.

    Its methods take a path or a pandas or Polars frame, find their columns by name, and pass further keywords
    (`sheet`, `encoding`, `header`, `decimal`, `day_first`, `missing`) to the reader.

    Attributes
    ----------
    summary : dict
        The honest score, the settings and the decision on each column: what `nearkin fit --json` prints.
    sources : tuple of Path
        The files that the model was fitted on in this process, which it refuses to write over.
    """

    __module__ = "nearkin"  # Pickles name this, which stays when files move.
    sources: tuple[Path, ...] = ()

    def predict(self, table: Any, k: int | None = None, **reading: Any) -> np.ndarray:
        """Return one prediction for each row, optionally from another number of neighbours."""
        k = None if k is None else checked_count("k", k)
        return self.target.decode(self.predictor.predict(self._values(table, reading), k))

    def predict_table(self, table: Any, **reading: Any) -> pl.DataFrame:
        """Return each row's prediction with how sure it is.

        Returns
        -------
        polars.DataFrame
            `prediction`; its share of the vote as `confidence`, or a 90% interval as `lower` and `upper`; and
            `far`, which is true for a row unlike any in training.
        """
        values = self._values(table, reading)
        forecast = self.predictor.forecast(values)
        return pl.DataFrame(
            {"prediction": self.target.cells(forecast.predictions), **self._doubts(values, forecast)}
        )

    def evaluate(self, table: Any, **reading: Any) -> dict[str, Any]:
        """Score a labelled table by the model's measure. The result's keys mean what they do in `summary`."""
        table = self.schema.read(table, **reading)
        rows = Rows.of(table, self.schema, np.arange(len(table)))
        scorer = scorer_named(self.summary["scoring"], rows.classes)
        forecast = self.predictor.forecast(rows.values, scorer.needs_shares)
        card = scorecard(rows, forecast, self.training, scorer, self.schema)
        unlabelled = len(table) - len(rows)
        return {
            "target": self.target.name,
            "task": self.schema.task,
            "rows": len(rows),
            "rows_without_target": unlabelled,
            **card,
            "notes": [
                *table.notes,
                *overlap_notices(rows, self.training),
                *score_notices(card, len(rows), unlabelled),
            ],
        }

    def explain(self, table: Any, **reading: Any) -> list[dict[str, Any]]:
        """Show the neighbours behind each row's prediction.

        Returns
        -------
        list of dict
            For each row, what `predict_table` gives, its `values`, and its `neighbors`, nearest first.
            Each of those has its `line` and `id` in the training table, its `target` and `values` in original
            units, its `distance`, its share of the `vote`, and in `shares` each column's share of distance.
        """
        values = self._values(table, reading)
        if not len(values):
            return []
        return self._explain(values, self.predictor.search(values, self.predictor.search_size()))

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

    def _values(self, source: Any, reading: dict[str, Any]) -> np.ndarray:
        settings = self.predictor.settings
        return read_queries(self.schema, source, settings.metric, settings.scale, reading)[1]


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
