"""The columns named by `same` and `before`, and how their cells are read."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from nearkin.tables import UNSEEN, Column, Schema, Table
from nearkin.tables.cells.labels import find_levels
from nearkin.tables.columns.deciding import Names, find_all
from nearkin.tables.columns.inputs import labels_of
from nearkin.tables.columns.quantities import read_quantities
from nearkin.tables.wording import quote
from nearkin.workflow.comparables.ranges import Keys


class Conditions(NamedTuple):
    """A neighbour must equal its row in the columns `same`, and be lower in `before`."""

    same: list[Column]
    before: Column | None

    @classmethod
    def of(
        cls, table: Table, same: Names, before: str | int | None, known: Callable[[str], Column | None]
    ) -> Self:
        """Find the columns in a table. One that is `known` keeps its reading; any other is decided now."""
        shared = [known(name) or _as_labels(table, name) for name in find_all(table, same)]
        if before is None:
            return cls(shared, None)
        name = table.find(before)
        time = known(name) or _as_quantity(table, name)
        if time is None or not time.is_quantity:
            raise ValueError(f"--before needs a column of dates or numbers, which {quote(name)} is not.")
        return cls(shared, time)

    def keys(self, schema: Schema, values: np.ndarray, table: Table) -> Keys:
        """The keys of a table's rows, whose measured columns have these values."""

        def read(column: Column) -> np.ndarray:
            if column in schema.columns:
                cells = values[:, schema.columns.index(column)]
            elif name := schema.locate(table, [column.name])[0]:
                cells = column.read(replace(table, conventions=None), name)
            else:
                raise ValueError(f"{table.name} lacks the column {quote(column.name)}.")
            return np.where(cells == UNSEEN, np.nan, cells) if column.levels else cells

        groups = np.column_stack([values[:, :0], *map(read, self.same)])
        return Keys(groups, read(self.before) if self.before else None)


def _as_labels(table: Table, name: str) -> Column:
    if not (levels := find_levels(labels_of(table, name, table.codes(name)))):
        raise ValueError(f"--same needs a column with values, but {quote(name)} is empty.")
    return Column(name, "category", levels, missing=table.codes(name))


def _as_quantity(table: Table, name: str) -> Column | None:
    if quantity := read_quantities(table, [name], None).get(name):
        quantity.check()
    return quantity.column if quantity else None
