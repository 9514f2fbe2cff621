"""What a back end has built, as arrays and plain values, so that loading need not build it again.

Kernels check no bounds. So every array is checked for its type and shape here, and every position for its
range, even though the checksums agree.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from nearkin.kernels.compiler import instructions
from nearkin.kernels.scan.codes import LANES, MIXED, STATS
from nearkin.kernels.scan.regions import AXES, CORNERS, QUAD
from nearkin.kernels.scan.tile import ROWS
from nearkin.kernels.tree.build import FAN
from nearkin.search.backends.base import Backend
from nearkin.search.backends.scan.backend import Scan, ScanArrays
from nearkin.search.backends.scan.codings import BYTES, GRID, SHORT_BYTES, WORDS, Coding, Floats
from nearkin.search.backends.scan.frame import Frame
from nearkin.search.backends.tree import Tree, TreeArrays, padded_length
from nearkin.search.execution.copying import widened
from nearkin.search.files.container import Reader, require
from nearkin.search.metrics import Metric

# Raise this when a stored structure changes its meaning. Older files are then built again from their rows.
LAYOUT = 1
_CODINGS: dict[str, Coding] = {"bytes": BYTES, "short bytes": SHORT_BYTES, "words": WORDS, "grid": GRID}


def describe(backend: Backend) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The plain values and the arrays of a tree or a scan. Other back ends are quick to build again."""
    if isinstance(backend, Tree):
        sizes = {"cost": backend.cost, "largest_block": backend.largest_block}
        return {"kind": "tree", "layout": LAYOUT, **sizes}, backend.arrays._asdict()
    if not isinstance(backend, Scan):
        return None, {}
    frame, arrays = asdict(backend.frame), backend.arrays._asdict()
    coding = next((name for name, coding in _CODINGS.items() if coding == backend.coding), "floats")
    arrays |= {name: array for name in ("centre", "axes") if (array := frame.pop(name)) is not None}
    if coding == "floats":  # whose codes are the rows
        del arrays["codes"]
    return {"kind": "scan", "layout": LAYOUT, "coding": coding, "frame": frame}, arrays


def is_usable(structure: dict[str, Any] | None) -> bool:
    """Whether this release, on this processor, can search the structure at full speed."""
    if structure is None or structure["layout"] != LAYOUT:
        return False
    return structure.get("coding") != "bytes" or instructions.chosen().takes_full_bytes


def restore(reader: Reader, structure: dict[str, Any], X: np.ndarray, metric: Metric) -> Backend:
    require(metric.norm and not metric.packed, "its metric has no such back end")
    points = metric.mapped(X[:1])
    return {"tree": _tree, "scan": _scan}[structure["kind"]](reader, structure, X, points, metric)


def _tree(reader: Reader, structure: Any, X: np.ndarray, points: np.ndarray, metric: Metric) -> Backend:
    assert metric.norm is not None
    rows, width = len(X), points.shape[1]
    dtype = points.dtype if metric.transform else metric.norm.precision(X.dtype)
    cuts = reader.array("cuts", np.int32, None, FAN + 1)
    nodes = len(cuts)
    require(nodes and cuts.min() >= 0 and cuts.max() <= rows, "a leaf lies outside the rows")
    children = reader.array("children", np.int32, nodes, FAN)
    parents, lanes = np.nonzero(children >= 0)
    below = children[parents, lanes]
    is_tree = (below > parents).all() and np.array_equal(np.sort(below), np.arange(1, nodes))
    require(is_tree, "its nodes form no tree")
    arrays = TreeArrays(
        reader.array("columns", dtype, width, padded_length(rows), is_bulk=True),
        _order(reader, rows, rows),
        reader.array("boxes", dtype, nodes, width, 2, FAN, is_bulk=True),
        cuts,
        children,
    )
    tree = Tree.restored(X, metric, arrays)
    tree.cost, tree.largest_block = float(structure["cost"]), int(structure["largest_block"])
    require(0 < tree.cost < np.inf and tree.largest_block > 0, "its costs are wrong")
    return tree


def _scan(reader: Reader, structure: Any, X: np.ndarray, points: np.ndarray, metric: Metric) -> Backend:
    assert metric.norm is not None
    rows, width, saved = len(X), points.shape[1], structure["frame"]
    quads = -(-width // LANES) * LANES // QUAD
    frame = Frame(
        centre=reader.array("centre", np.float64, width),
        axes=reader.array("axes", np.float32, quads, AXES, QUAD) if "axes" in reader else None,
        mixes=bool(saved["mixes"]),
        **{name: float(saved[name]) for name in ("gain", "leading_share", "unit", "usual_length")},
    )
    require(width >= MIXED or not frame.mixes, "its rows are too short to have been mixed")
    if structure["coding"] == "floats":
        require(not metric.transform, "its metric has no such back end")
        coding: Coding = Floats(X, metric.norm)
        codes = X = widened(X)
        order = _order(reader, rows, rows)
    else:
        coding = integers = _CODINGS[structure["coding"]]
        assert not isinstance(integers, Floats)
        steps = integers.row_bytes(width) // np.dtype(integers.step).itemsize
        codes = reader.array("codes", integers.step, rows + ROWS, steps, is_bulk=True)
        order = _order(reader, rows, None)
    tile_stats = reader.array("tile_stats", np.float32, None, STATS, is_bulk=True)
    require(len(tile_stats) in (0, -(-rows // ROWS)), "tile_stats has the wrong shape")
    panels = reader.array("panels", np.int64, None, 2)
    starts, stops = panels[panels[:, 0].argsort()].T
    is_cover = np.array_equal([*starts, rows], [0, *stops]) and (starts < stops).all()
    require(is_cover, "its panels do not cover the rows")
    stats = reader.array("stats", np.float32, rows + ROWS, STATS, is_bulk=True)
    boxes = reader.array("boxes", np.float32, len(panels), CORNERS, AXES)
    return Scan.restored(X, metric, coding, frame, ScanArrays(codes, stats, tile_stats, order, panels, boxes))


def _order(reader: Reader, rows: int, length: int | None) -> np.ndarray:
    """Each place's row number. Unless its `length` is given, it may be empty."""
    order, is_listed = reader.array("order", np.uint32, length), np.zeros(rows, bool)
    if len(order):
        require(len(order) == rows and order.max() < rows, "its order names rows that it lacks")
        is_listed[order] = True
        require(is_listed.all(), "its order leaves rows out")
    return order
