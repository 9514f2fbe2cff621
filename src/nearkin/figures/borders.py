"""Borders to draw on a map: lines of (longitude, latitude), from GeoJSON or from `<state>` text."""

import json
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

BorderSource = str | PathLike[str] | Mapping[str, Any]

US_STATES = "us-states"
MAX_BYTES = 200_000_000

_MEMBERS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
_LISTS_AROUND_A_LINE = {"LineString": 0, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}
_TAG = re.compile(r"<(/?state|point)\b([^<>]*)", re.IGNORECASE)
_COORDINATE = re.compile(r"""\b(lat|lng)\s*=\s*["']?([^\s"'/]*)""")


def read_borders(source: BorderSource) -> list[np.ndarray]:
    """Lines of shape (points, 2) from "us-states", a file in either format, or parsed GeoJSON."""
    name = "the GeoJSON object" if isinstance(source, Mapping) else source
    try:
        lines = list(_geojson_lines(source) if isinstance(source, Mapping) else _text_lines(_text(source)))
    except OSError as error:
        raise ValueError(f"Cannot read borders from {name}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Cannot read borders from {name}: {error}.") from None
    if not lines:
        raise ValueError(
            f"Found no borders in {name}: expected GeoJSON polygons or lines, "
            'or <state> blocks of <point lat="…" lng="…"/>.'
        )
    return lines


def _text(source: str | PathLike[str]) -> str:
    if source == US_STATES:
        return files("nearkin.figures").joinpath("data/us-states.geojson").read_text(encoding="utf-8")
    if Path(source).stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB; simplify its shapes first")
    # Only the ASCII of a border file is read, so the encoding of its place names does not matter.
    return Path(source).read_text(encoding="utf-8-sig", errors="replace")


def _text_lines(text: str) -> Iterator[np.ndarray]:
    return _geojson_lines(json.loads(text)) if text.lstrip().startswith("{") else _state_lines(text)


def _geojson_lines(shape: Any) -> Iterator[np.ndarray]:
    if shape is None:  # a feature with no place
        return
    kind = shape.get("type") if isinstance(shape, Mapping) else None
    if not isinstance(kind, str):
        raise ValueError('a GeoJSON object has no "type"')
    if kind == "Feature":
        yield from _geojson_lines(shape.get("geometry"))
    elif kind in _MEMBERS:
        for member in _items(shape.get(_MEMBERS[kind]), kind):
            yield from _geojson_lines(member)
    elif kind in _LISTS_AROUND_A_LINE:
        lines = [shape.get("coordinates")]
        for _ in range(_LISTS_AROUND_A_LINE[kind]):
            lines = [inner for outer in lines for inner in _items(outer, kind)]
        for line in lines:
            if positions := [_items(position, kind)[:2] for position in _items(line, kind)]:
                yield _as_line(positions)
    elif kind not in ("Point", "MultiPoint"):
        raise ValueError(f"{kind[:40]!r} is not a GeoJSON type")


def _items(value: Any, kind: str) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"a {kind} lacks one of its lists")
    return value


def _as_line(positions: list[Any]) -> np.ndarray:
    try:
        line = np.array(positions, dtype=float)
        if line.shape[1:] == (2,) and np.isfinite(line).all():
            return line
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError("a position is not a pair of finite numbers")


def _state_lines(text: str) -> Iterator[np.ndarray]:
    """The format looks like XML but has no root element, so its tags are read one by one."""
    ring: list[np.ndarray] = []
    for tag in _TAG.finditer(text + "</state>"):
        if tag[1].lower() == "point":
            found = dict(_COORDINATE.findall(tag[2].lower()))
            try:
                ring.append(_as_line([[found.get("lng"), found.get("lat")]]))
            except ValueError:
                number = text.count("\n", 0, tag.start()) + 1
                raise ValueError(f"the point on line {number} needs numbers for lat and lng") from None
        elif ring:
            yield np.vstack([*ring, ring[0]])
            ring = []
