"""Take up those of a table's dropped texts that say something which its other columns do not."""

from dataclasses import replace

import numpy as np

from nearkin.tables import Column, Schema
from nearkin.workflow.rows import Rows, canonical_order
from nearkin.workflow.spaces.learning import Design
from nearkin.workflow.spaces.trend import fit_trend
from nearkin.workflow.structure import Structure

_SAMPLE_ROWS = 5_000
_FEWEST_ROWS = 50
_LEAST_GAIN = 0.03  # of the squared error that the other columns leave
_BY_CHANCE = 16  # times the gain that noise would give, which is one row's worth


def with_helpful_texts(structure: Structure) -> Schema:
    """Return the schema with each such text as a column. The others' reasons say that they were tried."""
    table, schema, subjects = structure.table, structure.schema, structure.subjects
    if not schema.texts:
        return schema
    rows = structure.rows()
    if len(rows) < _FEWEST_ROWS:
        return schema
    texts = [Column(name, "text") for name in schema.texts]
    every_key = [text.read(table, text.name)[rows.groups] for text in texts]
    rows = rows.take(canonical_order([*rows.values.T, *every_key, rows.targets], 0)[:_SAMPLE_ROWS])
    sample = table.take(rows.groups)
    rows = replace(rows, groups=rows.groups if subjects is None else subjects[rows.groups])
    errors = _errors(schema, rows)
    for text in texts:
        keys, contents = text.contents(sample, text.name)
        alone = replace(rows, values=keys[:, None], contents={0: contents})
        places = alone.encoder([text]).transform(alone.values)[:, : errors.shape[1]]
        if _gain(places, errors) > max(_LEAST_GAIN, _BY_CHANCE / len(rows)):
            schema = schema.with_column(text, "helps to predict")
        else:
            schema = schema.without({text.name: f"{schema.dropped[text.name]}; its words add nothing"})
    return schema


def _errors(schema: Schema, rows: Rows) -> np.ndarray:
    """What the trend of the other columns leaves of the outcomes, on held-out rows."""
    if not (design := Design.of(rows.encoder(schema.columns), rows)):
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
