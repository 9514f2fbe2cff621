"""Put the rows of a scan in an order that saves work: close rows in panels, or like rows in tiles."""

import math

import numpy as np

from nearkin.kernels.codes import BASE, FACTS, PACKED
from nearkin.kernels.regions import AXES, bound_panels
from nearkin.kernels.tile import ROWS
from nearkin.search.partition import partition
from nearkin.search.threads import read_only, spans

_PANEL_BYTES = 2**16


def close_panels(
    points: np.ndarray, row_bytes: int, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of the rows, the span of each panel in it, and each panel's box."""
    usual = max(min(_PANEL_BYTES // row_bytes, len(points) // 1024), 80)
    tree = partition(read_only(points), usual, threads)
    panels = _scattered(tree.leaves())
    boxes = np.empty((len(panels), 3, AXES), np.float32)
    bound_panels(points, tree.order, panels, boxes)
    return tree.order, panels, boxes


def plain_panels(rows: int, row_bytes: int, *, scatter: bool) -> tuple[np.ndarray, np.ndarray]:
    """Panels of whole tiles, with boxes that rule nothing out."""
    size = max(min(2 * _PANEL_BYTES // row_bytes, max(rows // 32, 480)) // 60, 1) * 60
    panels = np.array([(span.start, span.stop) for span in spans(rows, size)], np.int64)
    return _scattered(panels) if scatter else panels, np.zeros((len(panels), 3, AXES), np.float32)


def like_rows(facts: np.ndarray) -> np.ndarray:
    """An order in which the rows of a tile have nearly one length and one scale, so that one test serves all.

    Short rows come first: in many dimensions they are the likeliest neighbours.
    """
    by_length = np.argsort(facts[:, BASE])
    band = np.arange(len(facts)) // (ROWS * math.isqrt(len(facts) // ROWS))
    keys = (
        band << 48
        | (facts[:, PACKED].view(np.uint32).take(by_length) & 0xFFFF).astype(np.int64) << 32
        | by_length
    )
    keys.sort()
    return keys.astype(np.uint32)


def tile_facts(facts: np.ndarray) -> np.ndarray:
    """The facts of a row that passes any gate that one of the tile's rows passes."""
    rows = facts[: len(facts) // ROWS * ROWS].reshape(-1, ROWS, FACTS).transpose(2, 1, 0).copy()
    packed = rows[PACKED].view(np.uint32)
    error, scale = packed.max(axis=0) | 0xFFFF, (packed & 0xFFFF).max(axis=0)
    return np.column_stack([rows[BASE].min(axis=0), (error + 1 | scale).view(np.float32)])


def _scattered(panels: np.ndarray) -> np.ndarray:
    """In golden-ratio order, so that the panels of sorted rows do not each beat the last."""
    return panels[np.argsort((np.arange(len(panels)) * 0.6180339887 + 0.5) % 1)].astype(np.int64)
