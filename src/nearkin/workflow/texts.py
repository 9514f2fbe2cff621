"""Take up those of a table's dropped texts that say something which its other columns do not.

The model chooses among them on all its rows, and each fold of the score chooses again on its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from nearkin.tables import Column, Schema
from nearkin.tables.columns.contents import Contents
from nearkin.workflow.rows import Rows, canonical_order
from nearkin.workflow.spaces.learning import Design
from nearkin.workflow.spaces.trend import fit_trend
from nearkin.workflow.structure import Structure

_SAMPLE_ROWS = 5_000
_FEWEST_ROWS = 50
_LEAST_GAIN = 0.03  # of the squared error that the other columns leave
_BY_CHANCE = 16  # times the gain that noise would give, which is one row's worth


class Text(NamedTuple):
    """A column of text that may be used: each row's key, what the keys stand for, and a sample of that."""

    column: Column
    keys: np.ndarray
    contents: Contents
    sampled: Contents


class TextTrial(NamedTuple):
    """The texts to try beside the `others`, which are a schema's first columns, and the rows to try them on.

    The groups of the `sample` are subjects, and `sampled` has the positions of its rows among the keys.
    """

    texts: Sequence[Text]
    others: Sequence[Column]
    sample: Rows
    sampled: np.ndarray

    @classmethod
    def of(cls, structure: Structure) -> Self | None:
        """With keys in the table's order. None if there is no text to try, or too few rows."""
        table, schema, subjects = structure.table, structure.schema, structure.subjects
        if not schema.texts or len(rows := structure.rows()) < _FEWEST_ROWS:
            return None
        columns = [Column(name, "text") for name in schema.texts]
        cells = [column.contents(table, column.name) for column in columns]
        order = canonical_order([*rows.values.T, *(keys[rows.groups] for keys, _ in cells), rows.targets], 0)
        sample = rows.take(order[:_SAMPLE_ROWS])
        sampled = sample.groups
        texts = [
            Text(column, keys, contents, contents.among(keys[sampled]))
            for column, (keys, contents) in zip(columns, cells, strict=True)
        ]
        sample = replace(sample, groups=sampled if subjects is None else subjects[sampled])
        return cls(texts, schema.columns, sample, sampled)

    def in_order(self, positions: np.ndarray) -> Self:
        """The same trial for rows that stand at these positions, which include the sample's."""
        order = np.argsort(positions)
        return self._replace(
            texts=[text._replace(keys=text.keys[positions]) for text in self.texts],
            sampled=order[np.searchsorted(positions, self.sampled, sorter=order)],
        )

    def applied_to(self, schema: Schema) -> Schema:
        """The schema with each helpful text as a column. The others' reasons say that they were tried."""
        helpful = self._helpful(np.ones(len(self.sample), bool))
        for column in (text.column for text in self.texts):
            if column in helpful:
                schema = schema.with_column(column, "helps to predict")
            else:
                schema = schema.without(
                    {column.name: f"{schema.dropped[column.name]}; its words add nothing"}
                )
        return schema

    def for_fold(
        self, columns: Sequence[Column], rows: Rows, learning: np.ndarray
    ) -> tuple[Sequence[Column], Rows]:
        """The model's columns and rows, but with the texts that the `learning` rows alone find helpful.

        A text that the model lacks comes last. One that the fold rejects has no contents, and so no features.
        """
        helpful = self._helpful(learning[self.sampled])
        rejected = {text.column for text in self.texts} - set(helpful)
        added = [text for text in self.texts if text.column in helpful and text.column not in columns]
        contents = {at: one for at, one in rows.contents.items() if columns[at] not in rejected}
        contents |= {at: text.contents for at, text in enumerate(added, len(columns))}
        values = np.column_stack([rows.values, *(text.keys for text in added)]) if added else rows.values
        return [*columns, *(text.column for text in added)], replace(rows, values=values, contents=contents)

    def _helpful(self, chosen: np.ndarray) -> list[Column]:
        """The texts that help among the `chosen` rows of the sample."""
        rows, helpful = self.sample.take(chosen), []
        if len(np.unique(rows.groups)) < 2:
            return []
        errors = _errors(self.others, rows)
        for text in self.texts:
            alone = replace(rows, values=text.keys[self.sampled[chosen], None], contents={0: text.sampled})
            places = alone.encoder([text.column]).transform(alone.values)[:, : errors.shape[1]]
            if _gain(places, errors) > max(_LEAST_GAIN, _BY_CHANCE / len(rows)):
                helpful.append(text.column)
        return helpful


def with_helpful_texts(structure: Structure) -> Schema:
    """Return the schema with each text that helps as a column."""
    trial = TextTrial.of(structure)
    return trial.applied_to(structure.schema) if trial else structure.schema


def _errors(columns: Sequence[Column], rows: Rows) -> np.ndarray:
    """What the trend of the other columns leaves of the outcomes, on held-out rows."""
    if not (design := Design.of(rows.encoder(columns), rows)):
        return rows.outcomes()
    trend = fit_trend(design.heights, design.curves.axis, design.outcomes, rows.splits(5))
    return design.outcomes - trend.left_out * trend.unit


def _gain(places: np.ndarray, errors: np.ndarray) -> float:
    """The share of the squared errors that a text's held-out predictions explain."""
    if places.shape != errors.shape:
        return 0.0
    agreement = np.sum((places - places.mean(axis=0)) * errors)
    return float(
        max(agreement, 0) ** 2 / (places.var(axis=0).sum() * len(places) * np.square(errors).sum() + 1e-300)
    )
