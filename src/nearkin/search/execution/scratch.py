"""Keep large scratch arrays from one block of queries to the next.

The system's allocator takes back a large array when it is freed. Each block would then fault its pages in
afresh, which can double the time of a search.
"""

import ctypes
import math
from typing import Any

import numpy as np

_SMALLEST, _LARGEST = 2**14, 2**22  # elements; the allocator itself reuses smaller arrays
_HUGE_PAGES_FROM = 2**22  # bytes of an array, from which NumPy asks for them
_HUGE_PAGE = 2**21  # bytes
_idle: list[np.ndarray] = []  # at most one for each search that ever ran at the same time


def borrow(size: int) -> np.ndarray:
    """An int64 array of any content. Pass it to `give_back` once nothing refers to it."""
    if not _SMALLEST <= size <= _LARGEST:
        return np.empty(size, np.int64)
    try:
        buffer = _idle.pop()
    except IndexError:
        buffer = None
    if buffer is None or len(buffer) < size:
        buffer = np.empty(size, np.int64)
    return buffer[:size]


def give_back(array: np.ndarray) -> None:
    """Let a later block use the array. One that is never given back is simply freed."""
    if array.base is not None:
        _idle.append(array.base)


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % 64)


def blank_result(queries: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances, rows and offsets of k neighbours for each query. Only the first offset has its value.

    One block faults in far fewer pages than three, where their ends would lie outside the huge pages.
    """
    size = queries * k
    words = 2 * size + queries + 1
    if _HUGE_PAGES_FROM <= 8 * words < 8 * _HUGE_PAGES_FROM:
        # Only whole huge pages are given, so the result starts on one, and the block covers its last.
        block = np.empty(words + 2 * _HUGE_PAGE // 8, np.int64)
        whole = block[-block.ctypes.data % _HUGE_PAGE // 8 :]
        distances, rows, offsets = (
            whole[:size].view(np.float64),
            whole[size : 2 * size],
            whole[2 * size : words],
        )
    else:
        distances, rows, offsets = np.empty(size), np.empty(size, np.int64), np.empty(queries + 1, np.int64)
    offsets[0] = 0
    return distances, rows, offsets
