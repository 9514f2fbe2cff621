"""What training decided about a table's columns, applied to any later table."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain, islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.cells.labels import UNSEEN, as_text, spellings
from nearkin.tables.columns.calendar import cycle_column, cycle_values
from nearkin.tables.columns.column import Column, read_columns, settle, tally_columns
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.records import RecordReader
from nearkin.tables.files.reading import read, read_batches, rereadable
from nearkin.tables.table import Table, TableWarning
from nearkin.tables.wording import count, listing, quote


class Decision(NamedTuple):
    """What one column is ("number", "category", "date", "text", "vector" or "dropped"), and why."""

    name: str
    kind: str
    reason: str


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses, and how to read them. `decide` makes one.

    Attributes
    ----------
    columns : tuple of Column
        The columns that distances are measured on.
    target : Column or None
    task_reason : str
        What decided the task for a target of numbers, and any spellings of its labels that were merged.
    id : str or None
        A dropped column that names the rows.
    decisions : tuple of Decision
        One for each column but the target, in the table's order.
    header : tuple of str
        The names of all the training table's columns.
    has_header : bool
        Whether those names were the table's own.
    notes : tuple of str
        What was assumed about the cells, in plain sentences.
    cycles : tuple of (str, str)
        The last of the `columns` are not in the table: each is a cycle, such as "weekday", of a date column.
    texts : tuple of str
        The dropped columns of text that `fit` should try.
    descriptions : tuple of str
        The columns of names, codes or free text that `decide` dropped, unless they are named like an id.
    """

    columns: tuple[Column, ...]
    target: Column | None
    task_reason: str
    id: str | None
    decisions: tuple[Decision, ...]
    header: tuple[str, ...]
    has_header: bool
    notes: tuple[str, ...] = ()
    cycles: tuple[tuple[str, str], ...] = ()
    texts: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()

    @property
    def task(self) -> str | None:
        """Either "classification" or "regression"; None without a target."""
        if self.target is None:
            return None
        return "classification" if self.target.kind == "category" else "regression"

    @property
    def used(self) -> list[str]:
        """The names of the columns in use."""
        return [column.name for column in self.columns]

    @property
    def dropped(self) -> dict[str, str]:
        """The reason for leaving out each of the others."""
        return {name: reason for name, kind, reason in self.decisions if kind == "dropped"}

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The columns in use that a table must have."""
        return self.columns[: len(self.columns) - len(self.cycles)]

    def without(self, reasons: dict[str, str]) -> Schema:
        """Return the schema with these columns dropped, each for its reason."""
        decisions = (
            Decision(d.name, "dropped", reasons[d.name]) if d.name in reasons else d for d in self.decisions
        )
        columns = tuple(column for column in self.columns if column.name not in reasons)
        texts = tuple(name for name in self.texts if name not in reasons)
        return replace(self, columns=columns, decisions=tuple(decisions), texts=texts)

    def with_column(self, column: Column, why: str) -> Schema:
        """Return the schema with a dropped column in use, after the others."""
        name, texts = column.name, tuple(text for text in self.texts if text != column.name)
        decisions = (
            Decision(name, column.kind, f"{d.reason}; {why}") if d.name == name else d for d in self.decisions
        )
        return replace(self, columns=(*self.columns, column), decisions=tuple(decisions), texts=texts)

    def with_cycles(self, date: str, cycles: Sequence[str]) -> Schema:
        """Return the schema with a further column for each of these cycles of the column `date`."""
        added = {cycle: cycle_column(date, cycle) for cycle in cycles}
        added = {cycle: column for cycle, column in added.items() if column.name not in self.header}
        return replace(
            self,
            columns=(*self.columns, *added.values()),
            decisions=(*self.decisions, *(Decision(c.name, c.kind, f"from {date}") for c in added.values())),
            cycles=(*self.cycles, *((date, cycle) for cycle in added)),
        )

    def add_cycles(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the values of the `inputs`, followed by those of the cycles."""
        derived = [cycle_values(cycle, values[:, self.used.index(date)]) for date, cycle in self.cycles]
        return np.column_stack([values, *derived]) if derived else values

    def read(self, source: Any, **options: Any) -> Table:
        """Read a later table as `tables.read` does, but keep every line that has one of training's labels."""
        if self._is_record_with_vector(source):
            source = [dict(source)]
        return read(source, labels=self._labels, **options)

    def read_batches(self, source: Any, **options: Any) -> Iterator[Table]:
        """Yield a later table in batches that are all read in one way, which a first pass finds."""
        with rereadable(source) as source:
            batches = read_batches(source, labels=self._labels, **options)
            first, *rest = islice(batches, 2)
            columns = self._find_columns(first)
            tallies = tally_columns(first, columns)
            if tallies and rest:
                with warnings.catch_warnings(action="ignore", category=TableWarning):  # The next pass warns.
                    for later in (tally_columns(batch, columns) for batch in chain(rest, batches)):
                        tallies = {name: tally + later[name] for name, tally in tallies.items()}
                batches = islice(read_batches(source, labels=self._labels, **options), 2, None)
            conventions = settle(tallies, first)
            for batch in chain([first], rest, batches):
                yield replace(batch, conventions=conventions)

    def values(self, table: Table) -> NDArray[np.float64]:
        """Return the used columns of a table, one float a cell.

        Dates are days since 1970 and categories are codes. A missing cell is NaN, and a label that
        training did not have is `UNSEEN`.
        """
        columns = self._find_columns(table)
        values, found = np.empty((len(columns), len(table))), read_columns(table, columns)
        for (name, column), row in zip(columns.items(), values, strict=True):
            row[:] = found.pop(name)
            if column.kind == "category" and 2 * (row == UNSEEN).sum() > len(row):
                problem = f"The column {quote(name)} has {_describe_unseen(table, name, row, column)}"
                warnings.warn(problem, TableWarning, stacklevel=2)
        return self.add_cycles(np.ascontiguousarray(values.T))

    def contents(self, table: Table) -> dict[int, Contents]:
        """Return the texts and vectors of a table, by the positions of their columns."""
        if not any(column.has_contents for column in self.columns):
            return {}
        named = enumerate(self._find_columns(table).items())
        return {at: column.contents(table, name)[1] for at, (name, column) in named if column.has_contents}

    def record_values(self, record: Mapping[str, Any]) -> NDArray[np.float64] | None:
        """Return the `values` of one record, or None unless its names and cells are plain to read."""
        values = self._record_reader.values(record)
        return None if values is None else self.add_cycles(values)

    def targets(self, table: Table) -> NDArray[np.float64]:
        """Return the target of each row as `values` would.

        Raises
        ------
        ValueError
            If the table lacks the target, or if most of its labels are not training's.
        """
        if self.target is None:
            raise ValueError("There is no target.")
        (name,) = self._require(table, [self.target.name])
        others = {} if self.target.is_typed(table.frame[name]) else self._find_columns(table)
        values = read_columns(replace(table, conventions=None), others | {name: self.target}, name)[name]
        if self.target.kind == "category":
            if (values == UNSEEN).sum() > (values >= 0).sum():
                problem = _describe_unseen(table, name, values, self.target)
                raise ValueError(f"The target {quote(name)} has {problem}")
            _warn_of_full_stops(table, name, self.target)
        return values

    def ids(self, table: Table) -> list[str] | None:
        """Return the id of each row, or None if the table has no id column."""
        name = self.locate(table, [self.id])[0] if self.id else None
        return None if name is None else [cell or "" for cell in as_text(table.frame[name]).to_list()]

    def to_dict(self) -> dict[str, Any]:
        """Return the schema as data that JSON can hold."""
        return asdict(self) | {"decisions": tuple(map(tuple, self.decisions))}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Schema:
        """Rebuild a schema from `to_dict`'s data, raising ValueError if that is damaged."""
        try:
            return cls(
                columns=tuple(map(Column.from_dict, data["columns"])),
                target=None if data["target"] is None else Column.from_dict(data["target"]),
                task_reason=str(data["task_reason"]),
                id=None if data["id"] is None else str(data["id"]),
                decisions=tuple(Decision(*map(str, fields)) for fields in data["decisions"]),
                header=tuple(map(str, data["header"])),
                has_header=bool(data["has_header"]),
                notes=tuple(map(str, data.get("notes", ()))),
                cycles=tuple((str(date), str(cycle)) for date, cycle in data.get("cycles", ())),
                texts=tuple(map(str, data.get("texts", ()))),
                descriptions=tuple(map(str, data.get("descriptions", ()))),
            )
        except (KeyError, TypeError) as error:
            raise ValueError(f"The description of the columns is not valid ({error!r}).") from None

    @cached_property
    def _record_reader(self) -> RecordReader:
        return RecordReader(self.inputs)

    @cached_property
    def _labels(self) -> frozenset[str]:
        columns = (*self.columns, self.target) if self.target else self.columns
        return frozenset(level.casefold() for column in columns for level in column.levels)

    def _is_record_with_vector(self, source: Any) -> bool:
        """Whether a dict or a pandas row has one vector, which would pass for a column of numbers."""
        if not isinstance(source, Mapping) and not (hasattr(source, "iloc") and source.ndim == 1):
            return False
        cells = (source.get(column.name) for column in self.inputs if column.kind == "vector")
        return any(
            isinstance(cell, list | tuple | np.ndarray)
            and len(cell)
            and isinstance(cell[0], Real)
            and cell[0] == cell[0]
            for cell in cells
        )

    def _find_columns(self, table: Table) -> dict[str, Column]:
        """Return the used columns under the names that they have in a table."""
        names = self._require(table, [column.name for column in self.inputs])
        columns = dict(zip(names, self.inputs, strict=True))
        if len(columns) < len(self.inputs):
            raise ValueError(f"{table.name} has one column where training had several of like names.")
        return columns

    def locate(self, table: Table, names: list[str]) -> list[str | None]:
        """Find training's columns in a table: by name, or by position if either has no header."""
        if table.has_header and (self.has_header or all(table.match(c.name) for c in self.inputs)):
            return [table.match(name) for name in names]
        if table.has_header and any(set(table.columns) & set(column.levels) for column in self.columns):
            raise ValueError(f"The first row of {table.name} looks like data. If it is, give --no-header.")
        inputs = [name for name in self.header if self.target is None or name != self.target.name]
        for layout in (self.header, inputs, [name for name in inputs if name in self.used]):
            if len(layout) == len(table.columns):
                found = dict(zip(layout, table.columns, strict=True))
                return [found.get(name) for name in names]
        raise ValueError(
            f"{table.name if not table.has_header else 'The training table'} has no header, so columns go by "
            f"position, but {table.name} has {len(table.columns)} and training had {len(self.header)}."
        )

    def _require(self, table: Table, names: list[str]) -> list[str]:
        found = self.locate(table, names)
        if absent := [name for name, match in zip(names, found, strict=True) if match is None]:
            raise ValueError(
                f"{table.name} lacks the column{'s' * (len(absent) > 1)} {listing(absent)}. "
                f"It has {listing(table.columns, 30)}."
            )
        return [name for name in found if name is not None]


def _describe_unseen(table: Table, name: str, codes: NDArray[np.float64], column: Column) -> str:
    rows = np.flatnonzero(codes == UNSEEN)
    return (
        f"{count(len(rows), 'label')} that training did not have, such as "
        f"{quote(as_text(table.frame[name])[int(rows[0])])} on {table.place(rows[0])}. "
        f"Training had {listing(column.levels, 6)}."
    )


def _warn_of_full_stops(table: Table, name: str, column: Column) -> None:
    for label in sorted(spellings(table.frame[name])[0]):
        if label.endswith(".") and label not in column.levels and label[:-1] in column.levels:
            problem = f"Labels of {quote(name)} in {table.name} end in a full stop, which was ignored"
            warnings.warn(
                f"{problem}: {quote(label)} counts as {quote(label[:-1])}.", TableWarning, stacklevel=3
            )
            return
