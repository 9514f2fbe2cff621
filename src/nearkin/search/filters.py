"""Searches that may see only some rows: those of a mask, or those not excluded for each query.

Every back end obeys a mask as it lists rows, but still tests them all. So where a mask keeps few, those get a
passing index of their own. Excluded rows are dropped from a longer answer.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin.search.backends.base import Backend, Request
from nearkin.search.backends.exhaustive import Listed
from nearkin.search.backends.union import Part, Union, parts_of
from nearkin.search.costs import COSTS
from nearkin.search.execution.batches import Progress, offsets_of, search_nearest
from nearkin.search.execution.copying import is_compact
from nearkin.search.execution.threads import spans
from nearkin.search.neighbors import Neighbors
from nearkin.search.planner.plan import plan

_PLANNING = 3e4  # nanoseconds that even the smallest index takes to build
_SPARE = 16  # neighbours, beyond k more, that a first search fetches in case some are excluded
_LONGEST_ANSWER = 2**22  # neighbours that a later search holds at once


def as_mask(where: Any, rows: int) -> np.ndarray:
    """A private boolean array with a value for each row."""
    mask = np.array(where)
    if mask.dtype != bool:
        raise ValueError(
            f"where must hold True or False for each row, not {mask.dtype.name}. "
            "For row numbers, pass numpy.isin(numpy.arange(len(index)), numbers)."
        )
    if mask.shape != (rows,):
        raise ValueError(
            f"where must have one value for each of the {rows:,} rows, got shape {mask.shape}. "
            "To bar different rows to each query, use exclude."
        )
    return mask


def as_exclusions(exclude: Any, queries: int, rows: int) -> sparse.csr_array:
    """The rows that each query may not see, as the sorted columns of a matrix. A stored 0 is no entry."""
    if sparse.issparse(exclude):
        exclude = exclude.reshape(1, -1) if exclude.ndim == 1 else exclude  # a row of a sparse array
        if exclude.shape != (queries, rows):
            raise ValueError(
                f"exclude must have shape {(queries, rows)}, queries by rows; got {exclude.shape}."
            )
        barred = sparse.csr_array(exclude, copy=True)
        barred.sum_duplicates()
        barred.eliminate_zeros()
        return barred
    lists = [np.asarray(own if np.ndim(own) else list(own)) for own in as_lists(exclude)]
    if len(lists) != queries:
        raise ValueError(f"exclude has {len(lists):,} lists, but there are {queries:,} queries.")
    if wrong := [own for own in lists if own.ndim > 1 or (own.size and own.dtype.kind not in "iu")]:
        raise ValueError(f"exclude must list row numbers, but one of its lists is {wrong[0]!r}.")
    numbers = np.concatenate([np.empty(0, np.int64), *(own.astype(np.int64) for own in lists)])
    if len(outside := numbers[(numbers < 0) | (numbers > rows)]):
        raise ValueError(f"exclude lists row {outside[0]}, but the index has rows 0 to {rows - 1}.")
    starts = offsets_of(np.array([len(own) for own in lists], np.int64))
    is_row = numbers < rows  # An earlier answer may be passed with its padding.
    numbers, starts = numbers[is_row], offsets_of(is_row)[starts]
    barred = sparse.csr_array((np.ones(len(numbers), bool), numbers, starts), shape=(queries, rows))
    barred.sum_duplicates()
    return barred


def as_lists(exclude: Any) -> list[Any]:
    """The lists of an `exclude` that is not a matrix."""
    lists = list(exclude) if np.iterable(exclude) else [exclude]
    if not all(np.iterable(own) and not isinstance(own, str) for own in lists):
        raise ValueError("exclude must hold a list for each query. For a single query, write [[...]].")
    return lists


def restricted(backend: Backend, allowed: np.ndarray, queries: int, k: int, threads: int) -> Backend:
    """The back end that is quickest for searching the allowed rows. It must still be given the mask."""
    parts, changed = [], False
    for part in parts_of(backend):
        own, mask = part.backend, allowed[part.rows]
        kept = int(np.count_nonzero(mask))
        if kept and not _pays_to_index(own, kept, queries):
            parts.append(part)
            continue
        changed = True
        if kept:
            rows = np.flatnonzero(mask)
            parts.append(Part(_of_rows(own, rows, queries, k, threads), part.numbered(rows), is_allowed=True))
    return Union(parts, backend, backend.row_count) if changed else backend


def _of_rows(backend: Backend, rows: np.ndarray, queries: int, k: int, threads: int) -> Backend:
    """A passing back end of some rows. For a single query, copying them takes as long as measuring them."""
    X, metric = vars(backend).get("data"), backend.metric
    if queries == 1 and type(X) is np.ndarray and metric.formula and not is_compact(X):
        return Listed(X, rows, metric)
    return plan(backend.take(rows), metric, "auto", k or 10, threads, owned=True, expected_queries=queries)


def _pays_to_index(backend: Backend, kept: int, queries: int) -> bool:
    """Whether copying the kept rows and searching those alone is quicker than obeying the mask."""
    if backend.metric.formula is None:  # A function is dear to call, and precomputed rows are the queries.
        return backend.metric.function is not None
    share, cells = kept / backend.row_count, backend.cells_per_row
    pair, build = COSTS.pair + cells * COSTS.pair_column, COSTS.scan_build_row + cells * COSTS.scan_build_cell
    indexed = kept * build + queries * backend.cost * share
    alone = _PLANNING + kept * pair + min(queries * kept * pair, indexed)
    return alone < max(queries, backend.grain / 2) * backend.masked_cost(share)


def search_excluding(
    backend: Backend, Q: Any, request: Request, barred: sparse.csr_array, threads: int, progress: Progress
) -> Neighbors:
    """`search_nearest` without each query's barred rows.

    The k nearest of the rest are among the first k + (its barred rows). Most of those are usually far away,
    so a query first fetches only a few more than k, and four times as many whenever that leaves too few.
    """
    count, k, sizes = Q.shape[0], request.k, np.diff(barred.indptr)
    keys = np.append(np.arange(count).repeat(sizes) * backend.row_count + barred.indices, np.iinfo(int).max)
    distances, rows, counts = np.empty(count * k), np.empty(count * k, np.int64), np.empty(count, np.int64)

    def fetch(queries: np.ndarray, some: Any, wanted: int, progress: Progress) -> np.ndarray:
        """Keep the first k of each query's longer answer, and return the queries that need more."""
        found = search_nearest(backend, some, request.take(queries)._replace(k=wanted), threads, progress)
        owners = queries.repeat(found.counts)
        pairs = owners * backend.row_count + found.rows
        stays = keys[keys.searchsorted(pairs)] != pairs
        before = offsets_of(stays)
        places = before[:-1] - before[found.offsets[:-1]].repeat(found.counts)
        stays &= places < k
        to = (owners * k + places)[stays]
        distances[to], rows[to] = found.distances[stays], found.rows[stays]
        counts[queries] = np.diff(before[found.offsets]).clip(max=k)
        return queries[(counts[queries] < k) & (found.counts == wanted)]

    wanted = k + min(int(sizes.max(initial=0)), k + _SPARE)
    pending = fetch(np.arange(count), Q, wanted, progress)
    while len(pending):
        wanted = min(4 * wanted, k + int(sizes[pending].max()))
        blocks = [pending[span] for span in spans(len(pending), 1 + _LONGEST_ANSWER // wanted)]
        pending = np.concatenate([fetch(block, Q[block], wanted, None) for block in blocks])
    filled = (np.arange(k) < counts[:, None]).ravel()
    return Neighbors(distances[filled], rows[filled], offsets_of(counts))
