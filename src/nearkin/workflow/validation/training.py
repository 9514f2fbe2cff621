"""A table's labelled rows, in canonical order, with their subjects and times."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from nearkin.tables import Schema
from nearkin.workflow.rows import Rows, by_appearance, canonical_order, fingerprints
from nearkin.workflow.structure import Structure
from nearkin.workflow.texts import TextTrial
from nearkin.workflow.validation.repeats import join_copies


class Training(NamedTuple):
    """`rows` are grouped by subject, and `records` are the same rows with only their copies grouped.

    `positions` says where each stands in the table, and `texts` has the texts that each fold must try.
    """

    rows: Rows
    records: Rows
    times: np.ndarray | None
    positions: np.ndarray
    notes: list[str]
    texts: TextTrial | None

    @classmethod
    def of(cls, structure: Structure, seed: int, texts: TextTrial | None) -> Self:
        """Take the rows that have a target."""
        schema, timeline = structure.schema, structure.timeline
        rows = structure.rows()
        if texts:  # Rows that differ only in an unused text must not keep the file's order.
            rows = rows.take(np.lexsort([text.keys[rows.groups] for text in texts.texts]))
        keys = [*rows.values.T, rows.targets]
        subjects = rows.groups if structure.subjects is None else structure.subjects[rows.groups]
        keys.append(np.full(len(rows), -1) if structure.subjects is None else _by_content(subjects, keys))
        if timeline and set(timeline.names) - set(schema.used):
            keys.append(timeline.times[rows.groups])
        order = canonical_order(keys, seed)
        positions, rows = rows.groups[order], rows.take(order)
        records, notes = join_copies(replace(rows, groups=np.arange(len(rows))))
        rows = records
        if structure.subjects is not None:
            rows, notes = join_copies(replace(rows, groups=by_appearance(subjects[order])[0]))
        times = timeline.times[positions] if timeline else None
        return cls(rows, records, times, positions, notes, texts.in_order(positions) if texts else None)

    def forward(self, structure: Structure, schema: Schema, rows: Rows) -> Rows:
        """These rows with a schema's further columns and their times, so that they are tuned forward."""
        added = [
            column.read(structure.table, column.name) for column in schema.inputs[rows.values.shape[1] :]
        ]
        values = np.column_stack([rows.values, *(cells[self.positions] for cells in added)])
        return replace(rows, values=schema.add_cycles(values), times=self.times)


def _by_content(subjects: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """A number for each row's subject that depends on that subject's rows, and not on what it is called."""
    return np.bincount(subjects, fingerprints(columns) >> 40)[subjects]
