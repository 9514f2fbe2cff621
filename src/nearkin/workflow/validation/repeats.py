"""Are equal rows copies of one record, or different records that look alike by chance?

Copies must be held out together, or each is predicted from its twin. Look-alikes must vote for each other, as
they will for a new row.
"""

from dataclasses import replace

import numpy as np

from nearkin.tables.wording import count
from nearkin.workflow.rows import Rows, fingerprints

_MANY_VALUES = 30


def join_copies(rows: Rows) -> tuple[Rows, list[str]]:
    """Put copies in one group, unless chance explains them, and say which was assumed."""
    record = np.unique(fingerprints(list(rows.values.T)), return_inverse=True)[1]
    repeats = len(rows) - int(record.max()) - 1
    if not repeats:
        return rows, []
    found = f"{count(repeats, 'row repeats', 'rows repeat')} another in every column used."
    is_likely = _shuffling_gives(rows, repeats) and not _one_number_names(rows, len(rows) - repeats)
    if is_likely or _twins_disagree(rows, record):
        return rows, [
            f"{found} Chance explains that, as the columns have few values: each is its own record."
        ]
    joined = replace(rows, groups=_connect(rows.groups, record))
    return joined, [
        f"{found} Chance does not explain that, so they are taken for copies and held out together."
    ]


def _shuffling_gives(rows: Rows, repeats: int) -> bool:
    """Whether half as many rows are equal after each column is shuffled, which would separate true copies."""
    rng = np.random.default_rng(0)
    shuffled = fingerprints([rng.permutation(column) for column in rows.values.T])
    return 2 * (len(rows) - len(np.unique(shuffled))) >= repeats


def _one_number_names(rows: Rows, records: int) -> bool:
    """Whether one finely measured column tells most records apart, so that shuffling keeps its repeats."""
    for column in rows.values.T:
        steps = np.diff(np.unique(column[~np.isnan(column)]))
        # Most values that the column's precision allows are unused, so a new row would bring a new one.
        if len(steps) >= max(_MANY_VALUES, records / 2) and steps.mean() > 2 * steps.min():
            return True
    return False


def _twins_disagree(rows: Rows, record: np.ndarray) -> bool:
    """Whether equal rows differ in their target a quarter as often as any two rows. Copies never would."""
    order = np.argsort(record, kind="stable")
    twins = np.diff(record[order]) == 0
    differing = np.diff(rows.targets[order])[twins] != 0
    return bool(differing.mean() > np.mean(np.diff(rows.targets) != 0) / 4)


def _connect(groups: np.ndarray, record: np.ndarray) -> np.ndarray:
    """The smallest groups that split neither a given group nor a record's copies."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_record = int(groups.max()) + 1
    nodes = first_record + int(record.max()) + 1
    links = coo_array((np.ones(len(groups), bool), (groups, first_record + record)), shape=(nodes, nodes))
    return connected_components(links, directed=False)[1][groups].astype(np.int64)
