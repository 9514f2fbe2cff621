"""Tables as people have them: read them, decide what each column is, turn them into numbers, write results.

read(source)                  -> Table     the cells as written, and the line of each row
decide(table, target)         -> Schema    what each column is, and why
schema.values(table)          -> array     one float a cell
Encoder.fit(columns, values)  -> Encoder   from those values to the matrix that is searched
"""

from nearkin.tables.cells.labels import UNSEEN, group_codes
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.deciding import decide
from nearkin.tables.columns.encoder import Encoder
from nearkin.tables.columns.schema import Decision, Schema
from nearkin.tables.files.folders import find_files
from nearkin.tables.files.reading import find_row, read, read_batches
from nearkin.tables.files.writing import atomic_write, check_output, write
from nearkin.tables.table import Table, TableWarning

__all__ = [
    "UNSEEN",
    "Column",
    "Decision",
    "Encoder",
    "Schema",
    "Table",
    "TableWarning",
    "atomic_write",
    "check_output",
    "decide",
    "find_files",
    "find_row",
    "group_codes",
    "read",
    "read_batches",
    "write",
]
