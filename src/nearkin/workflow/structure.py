"""What ties a table's rows together: the subjects that they belong to, and their order in time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearkin.tables import Column, Schema, Table, group_codes
from nearkin.tables.columns.calendar import cycles_in
from nearkin.tables.columns.deciding import LEFT_OUT, Names, find_all
from nearkin.tables.columns.inputs import as_category, labels_of
from nearkin.tables.columns.subjects import find_subject, finer_labels
from nearkin.tables.columns.times import Timeline, find_timeline, named_timeline
from nearkin.tables.limits import MAX_CATEGORIES
from nearkin.workflow.rows import Rows


@dataclass(frozen=True, eq=False)
class Structure:
    """The columns to measure, and each row's subject and time, where the table has them.

    `is_time_named` says that the user asked for a forward score. `read` has the values of the columns that
    have been read, by name.
    """

    table: Table
    schema: Schema
    subject: str | None
    subjects: np.ndarray | None
    timeline: Timeline | None
    is_time_named: bool
    read: dict[str, np.ndarray]
    targets: np.ndarray

    def rows(self) -> Rows:
        """The rows that have a target, in the table's order."""
        table, columns = self.table, self.schema.columns
        values = [self.read[c.name] if c.name in self.read else c.read(table, c.name) for c in columns]
        return Rows.of(table, self.schema, np.column_stack(values), self.targets)

    def forward_schema(self, subject: Column | None = None) -> Schema:
        """The columns of a model that is tuned forward: these, any subject, and the cycles of the date."""
        assert self.timeline is not None
        schema, date = (
            self.schema if subject is None else self.schema.with_column(subject, "matches later records"),
            self.timeline.columns[0],
        )
        if date.kind != "date" or date.name not in schema.used:
            return schema
        return schema.with_cycles(date.name, cycles_in(self.timeline.times))

    def subject_column(self) -> Column | None:
        """The subject as a category, unless the model may not keep it, or could not tell a later record."""
        assert self.subject is not None and self.timeline is not None
        if self.schema.dropped[self.subject] in LEFT_OUT or set(self.timeline.names) - set(self.schema.used):
            return None
        labels = labels_of(self.table, self.subject, self.table.codes(self.subject))
        return (
            as_category(self.table, self.subject, labels, "").column
            if labels.n_unique() <= MAX_CATEGORIES
            else None
        )


def find_structure(
    table: Table,
    schema: Schema,
    group: str | Literal[False] | None,
    time: Names | Literal[False],
    features: set[str],
) -> Structure:
    """Follow `group` and `time`, where None means to look and False not to. `features` are never subjects."""
    assert schema.target is not None
    targets, values = schema.targets(table), schema.values(table)
    read = dict(zip(schema.used, values.T, strict=True))
    if time is None:
        timeline = find_timeline(table, schema, values)
    else:
        names = [] if time is False else find_all(table, time)
        if schema.target.name in names or group in names:
            raise ValueError("The time cannot also be the target or the group.")
        timeline = named_timeline(table, names) if names else None
    subject, finer = group or None, set(finer_labels(schema, values, targets)) - features
    if group is None:
        times, in_time = (timeline.times, timeline.names) if timeline else (None, [])
        if found := find_subject(table, schema, values, targets, times, {*features, *in_time, *finer}):
            subject = found.name
            reasons = {subject: "names the subjects"} | dict.fromkeys(
                found.aliases, f"another name for {subject}"
            )
            schema = schema.without(
                {n: why for n, why in reasons.items() if schema.dropped.get(n) not in LEFT_OUT}
            )
    if set(schema.used) > (finer := finer & set(schema.used)):
        schema = schema.without(dict.fromkeys(finer, "a finer label of the target"))
    subjects = group_codes(table, subject) if subject else None
    if time is None and timeline and not timeline.orders_rows(subjects):
        timeline = None
    return Structure(table, schema, subject, subjects, timeline, time is not None, read, targets)
