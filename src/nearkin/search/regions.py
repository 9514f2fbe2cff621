"""Order the rows of a scan into panels of rows that lie together."""

import numpy as np

from nearkin.kernels.regions import AXES, bound_panels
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


def plain_panels(rows: int, row_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """Panels of rows that stay in their order, with boxes that rule nothing out."""
    size = max(min(2 * _PANEL_BYTES // row_bytes, max(rows // 32, 480)) // 60, 1) * 60
    panels = _scattered(np.array([(span.start, span.stop) for span in spans(rows, size)]))
    return panels, np.zeros((len(panels), 3, AXES), np.float32)


def _scattered(panels: np.ndarray) -> np.ndarray:
    """In golden-ratio order, so that the panels of sorted rows do not each beat the last."""
    return panels[np.argsort((np.arange(len(panels)) * 0.6180339887 + 0.5) % 1)].astype(np.int64)
