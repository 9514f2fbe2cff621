"""Put the rows of a scan in an order that saves work: close rows in panels, or like rows in tiles."""

import math

import numpy as np

from nearkin.kernels.scan.codes import ERROR_SCALE, NORM_TERM, STATS
from nearkin.kernels.scan.regions import AXES, CORNERS, bound_panels
from nearkin.kernels.scan.tile import ROWS
from nearkin.search.backends.partition import Branch, partition
from nearkin.search.execution.copying import take_rows
from nearkin.search.execution.threads import read_only, run, spans

_PANEL_BYTES = 2**16
_SORTED_TOGETHER = 2**15  # rows


def close_panels(
    points: np.ndarray, row_bytes: int, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of the rows, the span of each panel in it, and each panel's box."""
    usual = max(min(_PANEL_BYTES // row_bytes, len(points) // 1024), 80 if row_bytes < 1024 else 40)

    def bound(branch: Branch) -> tuple[np.ndarray, np.ndarray]:
        panels = branch.tree.leaves().astype(np.int64)
        boxes = np.empty((len(panels), CORNERS, AXES), np.float32)
        bound_panels(branch.points, branch.tree.order, panels, boxes)
        return panels + branch.start, boxes

    tree, parts = partition(read_only(points), usual, threads, bound)
    panels, boxes = map(np.concatenate, zip(*parts, strict=True))
    turns = _scattered(len(panels))
    return tree.order, panels[turns], boxes[turns]


def plain_panels(rows: int, row_bytes: int) -> np.ndarray:
    """Panels of whole tiles."""
    size = max(min(2 * _PANEL_BYTES // row_bytes, max(rows // 32, 480), 4096) // 60, 1) * 60
    starts = _scattered(-(-rows // size)) * size
    return np.column_stack([starts, np.minimum(starts + size, rows)])


def sort_into_tiles(
    codes: np.ndarray, stats: np.ndarray, panels: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move rows so that those of a tile have nearly one length and one scale, and one test serves all.

    Returns the order of the rows, the stats of each tile, and the panels with those of short rows first: in
    many dimensions they are the likeliest neighbours.
    """
    rows, size = int(panels.max()), int(np.diff(panels).max())
    size *= min(_SORTED_TOGETHER, rows // 2) // size + 1
    order, shared = np.empty(rows, np.uint32), np.empty((-(-rows // ROWS), STATS), np.float32)

    def sort(span: slice) -> None:
        moved = _like_rows(stats[span])
        codes[span], stats[span] = take_rows(codes, moved + span.start), stats[span].take(moved, axis=0)
        order[span] = moved + span.start
        shared[span.start // ROWS : -(-span.stop // ROWS)] = _tile_stats(stats[span])

    run(sort, spans(rows, size), threads)
    return order, shared, panels[np.argsort(panels[:, 0] % size, kind="stable")]


def _like_rows(stats: np.ndarray) -> np.ndarray:
    """By length, and within bands of lengths by scale. Sorting packed keys is far quicker than `argsort`."""
    numbers = np.arange(len(stats))
    by_length = np.sort(stats[:, NORM_TERM].view(np.int32).astype(np.int64) << 32 | numbers) & 0xFFFFFFFF
    scales = (stats[:, ERROR_SCALE].view(np.int32).take(by_length) & 0xFFFF).astype(np.int64)
    bands = numbers // (ROWS * (math.isqrt(len(stats) // ROWS) or 1))
    return np.sort(bands << 48 | scales << 32 | by_length) & 0xFFFFFFFF


def _tile_stats(stats: np.ndarray) -> np.ndarray:
    """The stats of a row that passes any threshold that one of the tile's rows passes."""
    filled = np.concatenate([stats, stats[-1:].repeat(-len(stats) % ROWS, axis=0)])
    rows = filled.reshape(-1, ROWS, STATS).transpose(2, 1, 0).copy()
    packed = rows[ERROR_SCALE].view(np.uint32)
    error, scale = packed.max(axis=0) | 0xFFFF, (packed & 0xFFFF).max(axis=0)
    return np.column_stack([rows[NORM_TERM].min(axis=0), (error + 1 | scale).view(np.float32)])


def _scattered(panels: int) -> np.ndarray:
    """Golden-ratio order, so that the panels of sorted rows do not each beat the last."""
    return np.argsort((np.arange(panels) * 0.6180339887 + 0.5) % 1)
