"""Build a kd-tree whose nodes have eight children, so that one vector tests all their boxes.

Splits are stable, so the row numbers in a leaf ascend.
"""

import numpy as np

from nearkin.kernels.jit import Array, kernel, step

FAN = 8
LEAF, COPIES = -1, -2  # in place of a child's node number


@kernel
def split_nodes(X: Array, usual: int, order: Array, spare: Array, cuts: Array, moments: Array) -> None:
    """Fill the inner cuts of nodes whose first and last cut are set, by halving the largest part."""
    for node in range(len(cuts)):
        ends = cuts[node]
        for i in range(1, FAN):
            ends[i] = ends[FAN]
        settled = 0  # a bit for each part that is all copies
        for parts in range(1, _parts_wanted(ends[FAN] - ends[0], usual)):
            while True:
                part, size = 0, 0
                for i in range(parts):
                    if ends[i + 1] - ends[i] > size and not settled >> i & 1:
                        part, size = i, ends[i + 1] - ends[i]
                middle = _split(X, order, spare, ends[part], ends[part + 1], moments) if size else 0
                if middle or not size:
                    break
                settled |= 1 << part
            if not size:
                break
            for i in range(parts, part + 1, -1):
                ends[i] = ends[i - 1]
            ends[part + 1] = middle
            settled = settled >> part << part + 1 | settled & (1 << part) - 1


@step
def _parts_wanted(rows: int, usual: int) -> int:
    """As many as leave the lowest nodes full, and their leaves near the usual size."""
    part = usual
    while 2 * rows > 3 * FAN * part:
        part *= FAN
    parts = (rows + part - 1) // part
    return parts if parts < FAN else FAN


@step
def _split(X: Array, order: Array, spare: Array, start: int, stop: int, moments: Array) -> int:
    """Split at a sample's mean in its most varied column. Return the cut, or 0 if all rows are equal."""
    stride = (stop - start) // (8 if stop - start < 256 else 32) | 1
    column, threshold = _choose(X, order, start, stop, stride, moments)
    while column < 0 and stride > 1:
        stride = stride // 16 | 1
        column, threshold = _choose(X, order, start, stop, stride, moments)
    if column < 0:
        return 0
    left = right = start
    # Reading 64 rows before moving any lets their cache misses overlap.
    for first in range(start, stop, 64):
        last, lows = first + 64 if first + 64 < stop else stop, 0
        for i in range(last - 1, first - 1, -1):
            lows = 2 * lows + (X[order[i], column] <= threshold)
        for i in range(first, last):
            order[left] = spare[right] = order[i]
            left, right, lows = left + (lows & 1), right + (~lows & 1), lows >> 1
    for i in range(start, right):
        order[left + i - start] = spare[i]
    return left


@step
def _choose(X: Array, order: Array, start: int, stop: int, stride: int, moments: Array) -> tuple[int, float]:
    """A column and a threshold with sampled rows on both sides; the column is −1 if they are all equal."""
    first, sums, squares = X[order[start]], moments[0], moments[1]
    for j in range(len(first)):
        sums[j] = squares[j] = 0.0
    count = 0
    for i in range(start, stop, stride):
        row = X[order[i]]
        for j in range(len(first)):
            gap = np.float64(row[j]) - first[j]
            sums[j] += gap
            squares[j] += gap * gap
        count += 1
    best, widest = 0, 0.0
    for j in range(len(first)):
        spread = squares[j] * count - sums[j] * sums[j]
        best, widest = (j, spread) if spread > widest else (best, widest)
    # Squares can overflow or vanish, so only the values themselves show that a column is constant.
    for turn in range(len(first)):
        column = best + turn if best + turn < len(first) else best + turn - len(first)
        low = high = first[column]
        for i in range(start, stop, stride):
            value = X[order[i], column]
            low, high = value if value < low else low, value if value > high else high
        if low < high:
            mean = first[column] + sums[column] / count
            return column, mean if low <= mean < high else np.float64(low)
    return -1, 0.0


@kernel
def fill_nodes(
    X: Array,
    originals: Array,
    order: Array,
    cuts: Array,
    children: Array,
    nodes: Array,
    columns: Array,
    boxes: Array,
) -> None:
    """Copy the leaves of these nodes into `columns`, and bound each child. Deeper nodes come first."""
    for node in nodes:
        for lane in range(FAN):
            child, start, stop = children[node, lane], cuts[node, lane], cuts[node, lane + 1]
            for j in range(X.shape[1]):
                low, high = np.inf, -np.inf
                if child >= 0:
                    for i in range(FAN):
                        below, above = boxes[child, j, 0, i], boxes[child, j, 1, i]
                        low, high = below if below < low else low, above if above > high else high
                else:
                    for at in range(start, stop):
                        value = columns[j, at] = X[order[at], j]
                        low, high = value if value < low else low, value if value > high else high
                boxes[node, j, 0, lane], boxes[node, j, 1, lane] = low, high
            if child == LEAF and stop - start > 1 and _all_equal(originals, order[start:stop]):
                children[node, lane] = COPIES


@step
def _all_equal(X: Array, rows: Array) -> bool:
    for row in rows:
        for j in range(X.shape[1]):
            if X[row, j] != X[rows[0], j]:
                return False
    return True
