"""Derive the US state borders that ship with nearkin from the npm package us-atlas.

npm pack us-atlas@3.0.1 && tar xzf us-atlas-3.0.1.tgz
python scripts/derive_us_states.py package
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "src/nearkin/figures/data"
TOLERANCE = 0.02  # degrees: about 2 km
CREDIT = (
    "US Census Bureau, cartographic boundaries of 2017; simplified from us-atlas 3.0.1 by Michael Bostock"
)


def simplify(line: np.ndarray) -> np.ndarray:
    """Douglas-Peucker: keep the point farthest from the chord, until all are near it."""
    chord, offsets = line[-1] - line[0], line - line[0]
    along = np.clip(offsets @ chord / (chord @ chord or 1), 0, 1)
    gaps = np.linalg.norm(offsets - np.outer(along, chord), axis=1)
    farthest = gaps.argmax()
    if gaps[farthest] <= TOLERANCE:
        return line[[0, -1]]
    return np.vstack([simplify(line[: farthest + 1])[:-1], simplify(line[farthest:])])


def is_speck(line: np.ndarray) -> bool:
    return bool((line[0] == line[-1]).all() and np.ptp(line, axis=0).max() < 10 * TOLERANCE)


def main(package: Path) -> None:
    topology = json.loads((package / "states-10m.json").read_bytes())
    scale, shift = topology["transform"]["scale"], topology["transform"]["translate"]
    # A TopoJSON arc is a run of steps on a grid, and a border that two states share is one arc.
    arcs = [np.cumsum(steps, axis=0) * scale + shift for steps in topology["arcs"]]
    lines = [simplify(arc).round(2).tolist() for arc in arcs if not is_speck(arc)]
    borders = {"type": "MultiLineString", "credit": CREDIT, "coordinates": lines}
    (FOLDER / "us-states.geojson").write_text(json.dumps(borders, separators=(",", ":")) + "\n")
    shutil.copyfile(package / "LICENSE", FOLDER / "us-states.LICENSE")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
