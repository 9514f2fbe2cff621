"""Splits that learn from earlier rows and check later ones."""

from typing import NamedTuple

import numpy as np

STEPS = 3
_FIRST_SHARE = 0.5  # of the rows come before the first step
_FEWEST_EARLIER = 5


class Split(NamedTuple):
    """A mask of the rows to learn from, and the positions of the rows to check."""

    learning: np.ndarray
    checked: np.ndarray


def forward_splits(times: np.ndarray, groups: np.ndarray, last_share: float | None = None) -> list[Split]:
    """Cut the later half of the rows into steps, or take the last share of them as one step.

    Rows of one time stay together, and those with no time are only learned from. A row is not checked if its
    group has an earlier row. There is no split if the times are too few.
    """
    known = np.sort(times[~np.isnan(times)])
    periods, earlier = np.unique(known, return_index=True)
    if len(periods) < 2:
        return []
    shares = np.linspace(_FIRST_SHARE, 1, STEPS, endpoint=False) if last_share is None else [1 - last_share]
    starts = np.unique([periods[1 + np.abs(earlier[1:] - share * len(known)).argmin()] for share in shares])
    splits = []
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        learning = ~(times >= start)
        checked = np.flatnonzero(~learning & (times < stop) & ~np.isin(groups, groups[learning]))
        if len(checked) and len(np.unique(groups[learning])) >= _FEWEST_EARLIER:
            splits.append(Split(learning, checked))
    return splits
