"""Build a kd-tree whose nodes have eight children, so that one vector tests all their boxes.

Splits are stable, so the row numbers in a leaf ascend.
"""

import numpy as np

from nearkin.kernels.compiler.jit import Array, kernel, step

FAN = 8
LEAF, COPIES = -1, -2  # in place of a child's node number
START, STOP, COLUMN, PIVOT = range(PLANE_FIELDS := 4)  # of a split, which is listed under its cut
_BATCH = 256  # rows that descend together


@kernel
def grow(
    X: Array,
    leaf_size: int,
    order: Array,
    spare: Array,
    cuts: Array,
    children: Array,
    moments: Array,
    planes: Array,
) -> tuple[int, int]:
    """Split level by level, and return the numbers of nodes and levels.

    Each split is recorded in `planes`, unless that is empty. `spare` and `moments` are scratch.
    """
    cuts[0, 0], cuts[0, FAN] = 0, len(X)
    node, nodes, depth, next_level = 0, 1, 0, 0
    while node < nodes:
        if node == next_level:
            depth, next_level = depth + 1, nodes
        _split_node(X, leaf_size, order, spare, cuts[node], moments, planes)
        for lane in range(FAN):
            start, stop = cuts[node, lane], cuts[node, lane + 1]
            children[node, lane] = LEAF
            if stop - start > 2 * leaf_size and not _all_equal(X, order[start:stop]):
                children[node, lane], cuts[nodes, 0], cuts[nodes, FAN] = nodes, start, stop
                nodes += 1
        node += 1
    return nodes, depth


@step
def _split_node(
    X: Array, leaf_size: int, order: Array, spare: Array, ends: Array, moments: Array, planes: Array
) -> None:
    """Fill the inner cuts, between the first and the last, by halving the largest part."""
    for i in range(1, FAN):
        ends[i] = ends[FAN]
    parts, settled = 1, 0  # a bit for each part that is all copies
    while parts < _parts_wanted(ends[FAN] - ends[0], leaf_size):
        part, size = 0, 0
        for i in range(parts):
            if ends[i + 1] - ends[i] > size and not settled >> i & 1:
                part, size = i, ends[i + 1] - ends[i]
        if not size:
            break
        start, stop = ends[part], ends[part + 1]
        column, pivot = _choose(X, order, start, stop, moments)
        if column < 0:
            settled |= 1 << part
            continue
        for i in range(parts, part + 1, -1):
            ends[i] = ends[i - 1]
        ends[part + 1] = middle = _split(X, order, spare, start, stop, column, pivot)
        parts, settled = parts + 1, settled >> part << part + 1 | settled & (1 << part) - 1
        if len(planes):
            planes[middle, START], planes[middle, STOP] = start, stop
            planes[middle, COLUMN], planes[middle, PIVOT] = column, pivot


@step
def _parts_wanted(rows: int, leaf_size: int) -> int:
    """How many children to give a node, so that the lowest nodes are full and their leaves near the size."""
    part = leaf_size
    while 2 * rows > 3 * FAN * part:
        part *= FAN
    parts = (rows + part - 1) // part
    return parts if parts < FAN else FAN


@step
def _split(X: Array, order: Array, spare: Array, start: int, stop: int, column: int, pivot: float) -> int:
    """Move the rows above the pivot to the end, and return where they start."""
    left = right = start
    # Reading 64 rows before moving any lets their cache misses overlap.
    for first in range(start, stop, 64):
        last, lows = first + 64 if first + 64 < stop else stop, 0
        for i in range(last - 1, first - 1, -1):
            lows = 2 * lows + (X[order[i], column] <= pivot)
        for i in range(first, last):
            order[left] = spare[right] = order[i]
            left, right, lows = left + (lows & 1), right + (~lows & 1), lows >> 1
    for i in range(start, right):
        order[left + i - start] = spare[i]
    return left


@step
def _choose(X: Array, order: Array, start: int, stop: int, moments: Array) -> tuple[int, float]:
    """A column and a pivot with rows on both sides; the column is −1 if all rows are equal."""
    stride = (stop - start) // (8 if stop - start < 256 else 32) | 1
    while True:
        column, pivot = _widest(X, order, start, stop, stride, moments)
        if column >= 0 or _all_equal(X, order[start:stop]):
            return column, pivot
        stride = stride // 16 | 1


@step
def _widest(X: Array, order: Array, start: int, stop: int, stride: int, moments: Array) -> tuple[int, float]:
    """A sample's most varied column, or −1, and its mean there."""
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
def route(X: Array, columns: Array, pivots: Array, successors: Array, states: Array, counts: Array) -> None:
    """Take each row down to its leaf, and count the rows of each leaf.

    A state is a split or a leaf. A split has two successors, and a leaf is both of its own.
    """
    for first in range(0, len(X), _BATCH):
        last, moved = first + _BATCH if first + _BATCH < len(X) else len(X), 1
        while moved:
            moved = 0
            for row in range(first, last):
                state = states[row]
                states[row] = successors[2 * state + (X[row, columns[state]] > pivots[state])]
                moved |= state ^ states[row]
        for row in range(first, last):
            counts[states[row]] += 1


@kernel
def scatter(states: Array, first: int, places: Array, order: Array) -> None:
    """Put each row's number in the next free place of its leaf, as a counting sort does."""
    for i in range(len(states)):
        order[places[states[i]]] = first + i
        places[states[i]] += 1


@kernel
def fill_nodes(
    X: Array,
    originals: Array,
    numbers: Array,
    order: Array,
    cuts: Array,
    children: Array,
    columns: Array,
    first: int,
    boxes: Array,
) -> None:
    """Copy the leaves into `columns`, from `first` on, and bound each child. Nodes follow their parents.

    Row `order[i]` of X is the map of row `numbers[i]` of the `originals`, which alone show what is a copy.
    """
    for node in range(len(cuts) - 1, -1, -1):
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
                        value = columns[j, first + at] = X[order[at], j]
                        low, high = value if value < low else low, value if value > high else high
                boxes[node, j, 0, lane], boxes[node, j, 1, lane] = low, high
            if child == LEAF and stop - start > 1 and _all_equal(originals, numbers[start:stop]):
                children[node, lane] = COPIES


@step
def _all_equal(X: Array, rows: Array) -> bool:
    for row in rows:
        for j in range(X.shape[1]):
            if X[row, j] != X[rows[0], j]:
                return False
    return True
