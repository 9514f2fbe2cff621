"""1,234 and 01/02/2024 can each be read in two ways. Choose one for each column, once for a whole file.

Every cell is read both ways, and a `Tally` counts which ways fit. Tallies add up over batches, so the
choice takes bounded memory and does not depend on how the file is cut.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.table import Table
from nearkin.tables.wording import count, quote

CONVENTIONS = {"number": (".", ","), "date": ("day-first", "month-first")}
EITHER = ""  # the convention of a column whose cells each speak for themselves

# A cell fits neither convention, one of them, or both with the same value or with two. A lone point, as in
# 1.234, has two values but is usually a decimal.
_NEITHER, _FIRST, _SECOND, _BOTH, _LONE_POINT, _AMBIGUOUS, _EMPTY = range(7)
_QUESTIONS = {
    "number": "{} may have thousands or decimals. Name the decimal mark with --decimal . or --decimal ,",
    "date": "the day and month of {} are ambiguous. Give --day-first or --month-first.",
}


class Parsed(NamedTuple):
    """A column's values under each convention of its kind, NaN where it has none, and its filled cells."""

    first: NDArray[np.float64]
    second: NDArray[np.float64]
    filled: NDArray[np.bool_]

    def under(self, convention: str) -> NDArray[np.float64]:
        """Return the values under one convention."""
        if convention == EITHER:
            return np.where(np.isnan(self.first), self.second, self.first)
        return self.first if convention in (".", "day-first") else self.second

    def strays(self, convention: str) -> NDArray[np.intp]:
        """Return the rows whose cells are filled, but have no value under this convention."""
        return np.flatnonzero(self.filled & np.isnan(self.under(convention)))


@dataclass(frozen=True, eq=False)
class Tally:
    """How many of a column's cells fit each convention, with the first cell of each sort and its place."""

    kind: str
    trained: str
    counts: NDArray[np.int64]
    examples: dict[int, str]

    @classmethod
    def of(cls, table: Table, name: str, parsed: Parsed, kind: str, trained: str = EITHER) -> Self:
        """Count a column of one batch. `trained` is the convention that the column had in training."""
        first, second, filled = parsed
        sorts = _FIRST * ~np.isnan(first) + _SECOND * ~np.isnan(second)
        differ = np.flatnonzero((sorts == _BOTH) & (first != second))
        is_point = (np.abs(first[differ]) < np.abs(second[differ])) & (kind == "number")
        sorts[differ] = np.where(is_point, _LONE_POINT, _AMBIGUOUS)
        sorts[~filled] = _EMPTY
        counts = np.bincount(sorts, minlength=_EMPTY)[:_EMPTY]
        rows = {sort: int((sorts == sort).argmax()) for sort in np.flatnonzero(counts).tolist()}
        examples = {
            sort: f"{quote(table.frame[name][row])} on {table.place(row)}" for sort, row in rows.items()
        }
        return cls(kind, trained, counts, examples)

    def __add__(self, later: Self) -> Self:
        return replace(self, counts=self.counts + later.counts, examples=later.examples | self.examples)

    @property
    def votes(self) -> dict[str, int]:
        """How many cells fit each convention alone, the commoner first."""
        pairs = zip(CONVENTIONS[self.kind], self.counts[_FIRST:_BOTH].tolist(), strict=True)
        return dict(sorted(pairs, key=lambda pair: -pair[1]))

    @property
    def doubtful(self) -> int:
        """How many cells have two values."""
        return int(self.counts[_LONE_POINT:].sum())

    @cached_property
    def shown(self) -> list[str]:
        """The conventions that more cells show than could be slips."""
        # One cell can be mistyped, or one in twenty of a few hundred, or one in a thousand of very many.
        slips = max(1, min(self.counts.sum() / 20, 30 + self.counts.sum() / 1000))
        return [convention for convention, cells in self.votes.items() if cells > slips]

    def choose(self, option: str, table: Self, is_news: bool) -> str:
        """Return the column's convention, given the user's option and the tally of the whole table."""
        (leader, most), (_, others) = self.votes.items()
        is_majority = 2 * most > self.counts.sum()
        if most > 1 and not others and not self.doubtful and (is_majority or not option):
            return leader  # No cell could be misread.
        if option:
            return option
        if self.shown or is_majority:
            return leader if len(self.shown) < 2 else EITHER
        if len(table.shown) == 1 and (is_news or not self.trained):
            return table.shown[0]
        if self.trained or not self.doubtful:
            return self.trained
        (leader, most), (_, others) = table.votes.items()
        if not others and 4 * most >= table.doubtful:  # Among a handful of cells, one is no slip.
            return leader
        return EITHER if table.shown or self.counts[_AMBIGUOUS] else "."

    def check(self, name: str, convention: str) -> None:
        """Raise a ValueError if the convention leaves cells in doubt, or most of them unread."""
        if convention == EITHER and (doubt := self.examples.get(_AMBIGUOUS, self.examples.get(_LONE_POINT))):
            raise ValueError(f"In the column {quote(name)}, {_QUESTIONS[self.kind].format(doubt)}")
        misfits = [
            sort for sort, way in enumerate(CONVENTIONS[self.kind], _FIRST) if convention not in (way, EITHER)
        ]
        strays = self.counts[[_NEITHER, *misfits]].sum()
        if 2 * strays > self.counts.sum():
            commonest = max([_NEITHER, *misfits], key=lambda sort: self.counts[sort])
            way = f"with --decimal {convention}" if self.kind == "number" else convention
            reading = "" if commonest == _NEITHER else f", when read {way}"
            cells = count_strays(int(strays), self.kind)
            raise ValueError(f"The column {quote(name)} has {cells}: {self.examples[commonest]}{reading}.")


def choose_conventions(tallies: dict[str, Tally], table: Table, target: str | None = None) -> dict[str, str]:
    """Choose each column's convention: by the option, by its cells, by the other columns, or as in training.

    The `target` has no say in the other columns, so that they are read alike with and without it.
    """
    orders = {None: EITHER, True: "day-first", False: "month-first"}
    chosen: dict[str, str] = {}
    for kind, option in {"number": table.decimal, "date": orders[table.day_first]}.items():
        empty = Tally(kind, EITHER, np.zeros(_EMPTY, np.int64), {})
        peers = [tally for name, tally in tallies.items() if tally.kind == kind and name != target]
        whole = sum(peers, empty)
        # Columns that show what they showed in training say nothing new about the others.
        is_news = bool(sum((tally for tally in peers if tally.trained not in whole.shown), empty).shown)
        chosen |= {name: t.choose(option, whole, is_news) for name, t in tallies.items() if t.kind == kind}
    return chosen


def count_strays(cells: int, kind: str) -> str:
    """Return "1 cell that is not a number" or "2 cells that are not dates"."""
    return count(cells, f"cell that is not a {kind}", f"cells that are not {kind}s")
