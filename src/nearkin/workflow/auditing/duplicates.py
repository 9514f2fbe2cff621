"""Rows that seem to be one record, entered more than once.

Columns are seldom independent, so a pair's total weight proves little: one patient's visits agree in much.
A pair is therefore marked down where its rows have other good matches too. And it must stand well above what
chance gives in this table. The rows' fourth-best matches show that, since few records have so many copies.
"""

import numpy as np
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from nearkin.search import Index
from nearkin.tables.wording import count
from nearkin.workflow.auditing.agreement import NO_MATCH, Field, field_of
from nearkin.workflow.auditing.records import SHOWN_NEIGHBORS, Finding, Records
from nearkin.workflow.rows import by_appearance, fingerprints

_CANDIDATES = 12
_CHANCE_RANK = 3
_LONGEST_TAIL = 6.0  # of chance's weights; a longer one comes from records with many copies
_RIVAL_SHARE = 0.4  # of the next-best match's weight, which is taken off a pair's
_MARGIN = 6.0  # above chance
_MARGIN_A_CELL = 4.0  # more for each cell that differs, since that is how two like records look
_LEAST_ODDS = 1.0  # that a pair is a copy, if the columns were independent
_WEIGHT_STEP = 8.0  # multiplies a finding's strength by e
_DIFFERING_CELLS, _DIFFERING_SHARE = 1.5, 0.15  # A copy may differ in so many cells, or this share of them.
_NAMED_COLUMNS = 4


def duplicates(records: Records, least: float) -> list[Finding]:
    """The findings of at least this strength: one for every row of each group."""
    fields = [field_of(records, at) for at in range(len(records.columns))]
    record, first = by_appearance(fingerprints([field.codes * 1.0 for field in fields]))
    left, right = _candidates(fields, first, records.n_jobs)
    # A record with exact copies is paired with itself.
    repeated = np.flatnonzero(np.bincount(record) > 1)
    left, right = np.append(left, repeated), np.append(right, repeated)
    weights, differing = np.zeros(len(left)), np.zeros(len(left))
    for field in fields:
        weight, differs = field.compare(first[left], first[right])
        weights += weight
        differing += differs

    best = _best_weights(left, right, weights, len(first), NO_MATCH * len(fields))
    high, highest = np.quantile(best[:, -2] - _RIVAL_SHARE * best[:, -1], [0.9, 0.99])
    chance = min(highest, high + _LONGEST_TAIL)
    margins = weights - _RIVAL_SHARE * (best[left, 1] + best[right, 1]) / 2 - chance - _MARGIN
    margins = np.minimum(margins, weights - np.log(_LEAST_ODDS * len(records))) - _MARGIN_A_CELL * differing
    strengths = np.exp(np.minimum(margins / _WEIGHT_STEP, 700))
    is_copy = (strengths >= least) & (differing <= max(_DIFFERING_CELLS, _DIFFERING_SHARE * len(fields)))
    return _grouped(records, record, first, left[is_copy], right[is_copy], strengths[is_copy])


def _candidates(fields: list[Field], rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Pairs of positions in `rows`, each once: near rows, and rows that are equal in all columns but one."""
    if len(rows) < 2:
        return np.empty((2, 0), np.intp)
    points = np.hstack([field.points()[rows] for field in fields], dtype=np.float32)
    nearest = Index(points, n_jobs=n_jobs).query(None, min(_CANDIDATES, len(rows) - 1))[1]
    pairs = [np.stack([np.arange(len(rows)).repeat(nearest.shape[1]), nearest.ravel()])]
    hashes = [
        fingerprints([np.full(len(rows), at * 1.0), f.codes[rows] * 1.0]) for at, f in enumerate(fields)
    ]
    whole = np.sum(hashes, axis=0)
    for field, own in zip(fields, hashes, strict=True):
        order = np.lexsort((field.codes[rows], whole - own))
        is_tied = np.diff((whole - own)[order]) == 0
        pairs.append(np.stack([order[:-1][is_tied], order[1:][is_tied]]))
    low, high = np.sort(np.hstack(pairs), axis=0)
    return np.stack(np.divmod(np.unique(low * len(rows) + high), len(rows)))


def _best_weights(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, rows: int, padding: float
) -> np.ndarray:
    """Each row's highest weights with other rows in falling order, to one beyond the rank of chance."""
    others, ranks = left != right, np.arange(_CHANCE_RANK + 2)
    owner, weights = np.append(left[others], right[others]), np.tile(weights[others], 2)
    counts = np.bincount(owner, minlength=rows)
    places = np.where(ranks < counts[:, None], (counts.cumsum() - counts)[:, None] + ranks, -1)
    return np.append(weights[np.lexsort((-weights, owner))], padding)[places]


def _grouped(
    records: Records,
    record: np.ndarray,
    first: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    strengths: np.ndarray,
) -> list[Finding]:
    """Join linked records into groups, whose rows share the strength of the best link."""
    links = sparse.coo_array((np.ones(len(left)), (left, right)), shape=(len(first),) * 2)
    group, strength = connected_components(links, directed=False)[1], np.zeros(len(first))
    np.maximum.at(strength, group[left], strengths)
    rows = np.flatnonzero(strength[group[record]] > 0)
    rows = rows[np.lexsort((records.lines[rows], group[record[rows]]))]
    findings = []
    for members in np.split(rows, np.flatnonzero(np.diff(group[record[rows]])) + 1) if len(rows) else ():
        leaders = members[: SHOWN_NEIGHBORS + 1].tolist()
        for row in members.tolist():
            others = [other for other in leaders if other != row][:SHOWN_NEIGHBORS]
            evidence, columns = _compare(records, row, others[0], len(members))
            score = float(strength[group[record[row]]])
            findings.append(Finding(row, "duplicate", score, evidence, others, columns, leaders[0]))
    return findings


def _compare(records: Records, row: int, other: int, members: int) -> tuple[str, list[int]]:
    """Say how a row differs from another of its group, and in which columns."""
    own, theirs = records.values[[row, other]]
    unequal = np.flatnonzero((own != theirs) & ~(np.isnan(own) & np.isnan(theirs))).tolist()
    changes = [
        f"{records.columns[at].name} is {records.spelled(row, at)} against {records.spelled(other, at)}"
        if records.columns[at].kind != "vector"
        else f"{records.columns[at].name} differs"
        for at in unequal[:_NAMED_COLUMNS]
    ]
    if len(unequal) > _NAMED_COLUMNS:
        changes.append(f"and {len(unequal) - _NAMED_COLUMNS} more")
    equal = (
        f"{len(own) - len(unequal)} of {count(len(own), 'column')}" if unequal else "every column compared"
    )
    size = f" The group has {members:,} rows." * (members > 2)
    return "; ".join([f"Equals {records.place(other)} in {equal}", *changes]) + f".{size}", unequal
