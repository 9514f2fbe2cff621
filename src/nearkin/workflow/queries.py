"""Read the rows that a model or a `Similarity` is asked about."""

import warnings
from typing import Any

import numpy as np

from nearkin.tables import Schema, Table, TableWarning
from nearkin.workflow.places import check_places


def read_queries(
    schema: Schema, source: Any, metric: str, scale: str, reading: dict[str, Any]
) -> tuple[Table, np.ndarray]:
    """Return a later table and its values."""
    table = schema.read(source, **reading)
    warn_of_skipped(table)
    values = schema.values(table)
    if metric == "haversine":
        check_places(table, schema, values, scale)
    return table, values


def warn_of_skipped(table: Table) -> None:
    """Answers that go by position must not lose a line in silence."""
    for note in table.skipped:
        warnings.warn(note, TableWarning, stacklevel=5)
