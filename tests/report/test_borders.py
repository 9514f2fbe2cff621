import json
import random
from pathlib import Path

import numpy as np
import pytest

from nearkin.figures import borders
from nearkin.figures.borders import read_borders

SHARED = Path(__file__).parents[3] / "shared/data"
RING = [[-100.5, 30], [-90, 30], [-90, 40.25], [-100.5, 30]]
HOLE = [[-92, 31], [-91, 31], [-91, 32], [-92, 31]]
GEOJSON = {
    "type": "FeatureCollection",
    "features": [
        {"type": "Feature", "properties": {"name": "São Tomé"}, "geometry": None},
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [RING, HOLE]}},
        {"type": "Feature", "geometry": {"type": "MultiPolygon", "coordinates": [[HOLE], [RING]]}},
        {
            "type": "Feature",
            "geometry": {
                "type": "GeometryCollection",
                "geometries": [
                    {"type": "Point", "coordinates": [1, 2]},
                    {"type": "LineString", "coordinates": [[1, 2, 900], [3, 4]]},
                ],
            },
        },
    ],
}
LINES = [RING, HOLE, HOLE, RING, [[1, 2], [3, 4]]]
STATES = """<state name ="One" colour="#ff0000" >
  <point lat="30" lng="-100.5"/>
  <point lng='-90' lat='30'/>
  <point lat = "40.25" lng = "-90" />
</state>
<state name ="Two"><point lat="31" lng="-92"/><point lat="31" lng="-91"/><point lat="32" lng="-91"/></state>
</states>"""


def read(tmp_path, content):
    path = tmp_path / "borders"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [line.tolist() for line in read_borders(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_geojson_gives_every_ring_and_line(tmp_path, encoding):
    assert read(tmp_path, json.dumps(GEOJSON, ensure_ascii=False).encode(encoding)) == LINES


def test_parsed_geojson():
    assert [line.tolist() for line in read_borders(GEOJSON)] == LINES


def test_state_text_gives_closed_rings_with_longitude_first(tmp_path):
    assert read(tmp_path, STATES) == [RING, HOLE]


def test_the_shipped_states_meet_at_four_corners():
    ends = np.array([line[end] for line in read_borders("us-states") for end in (0, -1)])
    assert (np.abs(ends - [-109.045, 36.999]).max(axis=1) < 0.02).sum() == 4


@pytest.mark.skipif(not SHARED.exists(), reason="the folder of real tables is absent")
@pytest.mark.parametrize(("name", "least"), [("US-states.txt", 48), ("us-states.geojson", 52)])
def test_real_files(name, least):
    lines = read_borders(SHARED / name)
    assert len(lines) >= least
    assert np.abs(np.vstack(lines) - [-109.045, 36.999]).max(axis=1).min() < 0.02


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "Found no borders"),
        ("a,b\n1,2\n", "Found no borders"),
        ('{"type": "Point", "coordinates": [1, 2]}', "Found no borders"),
        ('{"type": "Topology"}', "'Topology' is not a GeoJSON type"),
        ('{"type": "Polygon", "coordinates": [[[1, 2]', "line 1"),
        ('{"type": "Polygon", "coordinates": [[1, 2]]}', "Polygon lacks one of its lists"),
        ('{"type": "LineString", "coordinates": [[1, NaN]]}', "not a pair of finite numbers"),
        ('{"a":' * 100_000, "overflow"),
        (STATES.replace("40.25", "north"), "the point on line 4"),
        (STATES.replace("lng='-90'", ""), "the point on line 3"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    with pytest.raises(ValueError, match=message) as error:
        read(tmp_path, content)
    assert str(tmp_path) in str(error.value)


def test_a_missing_or_huge_file(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="No such file"):
        read_borders(tmp_path / "absent.geojson")
    monkeypatch.setattr(borders, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="larger than"):
        read(tmp_path, STATES)


def damaged_bytes(rng, text):
    data = bytearray(text.encode())
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data))
        junk = rng.choice(
            [b"", rng.randbytes(2), b"[", b"]", b'"', b"<", b"e999", b"null", data[start:][:40]]
        )
        data[start : start + rng.randrange(4)] = junk
    return bytes(data)


def damaged_tree(rng, node):
    if rng.random() < 0.015:
        return rng.choice([None, [], {}, [[]], "x", "Polygon", True, 10**400, float("inf"), [node], RING])
    if isinstance(node, dict):
        return {key: damaged_tree(rng, value) for key, value in node.items()}
    return [damaged_tree(rng, value) for value in node] if isinstance(node, list) else node


@pytest.mark.parametrize(
    "damage",
    [
        lambda rng: damaged_bytes(rng, STATES),
        lambda rng: damaged_bytes(rng, json.dumps(GEOJSON)),
        lambda rng: json.dumps(damaged_tree(rng, GEOJSON)),
    ],
    ids=["state bytes", "geojson bytes", "geojson structure"],
)
def test_damage_gives_sound_lines_or_a_clear_error(tmp_path, damage):
    rng, refused = random.Random(0), []
    for _ in range(600):
        try:
            lines = read(tmp_path, damage(rng))
        except ValueError as error:
            refused.append(str(error))
        else:
            assert all(np.shape(line)[1:] == (2,) and np.isfinite(line).all() for line in lines)
    assert 0 < len(refused) < 600
    assert all(str(tmp_path) in message and len(message) < 400 for message in refused)
