"""Make the lists, sets, dicts and matrices that SciPy returns, which takes longer than the search.

Tuples come from comprehensions. The garbage collector never visits those, as it does the ones from `zip`.
"""

from collections.abc import Iterable
from copy import copy
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.search.execution.counts import sort_keys
from nearkin.search.execution.threads import run, spans

_LISTS_AT_ONCE = 256  # So few are still in the cache when they are next touched
_KEYS_AT_ONCE = 2**15  # So few stay in the cache from one operation to the next.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261  # of xxHash


def as_lists(keys: np.ndarray, queries: int) -> list[list[int]]:
    """Each query's rows, from sorted keys."""
    if queries == 1:
        return [keys.tolist()]
    lists, ends = [], keys.searchsorted(np.arange(queries + 1) << 32)
    for start in range(0, queries, _LISTS_AT_ONCE):
        cuts = ends[start : start + _LISTS_AT_ONCE + 1]
        rows = (keys[cuts[0] : cuts[-1]] & 0xFFFFFFFF).tolist()
        lists += [rows[first:stop] for first, stop in pairwise((cuts - cuts[0]).tolist())]
    return lists


def as_dict(i: np.ndarray, j: np.ndarray, values: Iterable[float]) -> dict[tuple[int, int], float]:
    return {(first, second): value for first, second, value in zip(i.data, j.data, values, strict=True)}


def as_matrix(i: np.ndarray, j: np.ndarray, values: np.ndarray, shape: tuple[int, int], kind: str) -> Any:
    """A dok or coo matrix of sorted entries. Filling an empty one skips SciPy's slow checks of them."""
    if kind.startswith("dok"):
        matrix = getattr(sparse, kind)(shape)
        matrix._dict = as_dict(i, j, values)
        return matrix
    matrix = copy(_empty_coo(kind, shape))
    matrix.data = values
    matrix.coords = (i, j) if kind == "coo_array" else (i.astype(np.int32), j.astype(np.int32))
    return matrix


@lru_cache(8)
def _empty_coo(kind: str, shape: tuple[int, int]) -> Any:
    """Making one takes as long as the search for one point."""
    return getattr(sparse, kind)(shape)


def as_set(keys: np.ndarray, points: int, threads: int) -> set[tuple[int, int]]:
    """The pairs of these keys, which it overwrites. The order of the keys does not change the set's."""
    i, j = _in_slot_order(keys.view(np.uint64), points.bit_length(), threads).T
    return {(first, second) for first, second in zip(i.data, j.data, strict=True)}


def _in_slot_order(keys: np.ndarray, width: int, threads: int) -> np.ndarray:
    """Sort pairs of numbers of `width` bits by the low bits of their hashes, which choose a set's slot.

    A set then fills in a few sweeps, and does not miss the cache for each pair. One sweep would crowd the
    start of a table that is still growing. Only the speed depends on the hashes being Python's own.
    """
    slot_bits, mask = len(keys).bit_length() + 2, (1 << width) - 1
    pairs, blocks = keys.view(np.int32).reshape(-1, 2), spans(len(keys), _KEYS_AT_ONCE)

    def pack(span: slice) -> None:
        i, j = keys[span] >> 32, keys[span] & 0xFFFFFFFF
        slots = pair_hashes(i, j) << 64 - slot_bits
        keys[span] = (slots >> 2 * width << width | i) << width | j

    def unpack(span: slice) -> None:
        pairs[span, 0], pairs[span, 1] = keys[span] >> width & mask, keys[span] & mask

    run(pack, blocks, threads)
    sort_keys(keys, threads)
    run(unpack, blocks, threads)
    return pairs


def pair_hashes(i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Python's `hash((i, j))`, for arrays of uint64."""
    state = np.full_like(i, _PRIME_5)
    for number in (i, j):
        state += number * _PRIME_2
        state = (state << 31 | state >> 33) * _PRIME_1
    return state + (2 ^ _PRIME_5 ^ 3527539)
