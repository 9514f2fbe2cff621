"""What any release pickled opens in this one, and what this one pickles names nothing private."""

import gzip
import io
import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from pickles.samples import LABELS, Q, X, answer, objects

import nearkin

FOLDER = Path(__file__).parent


@pytest.fixture(scope="module")
def things():
    return objects()


def assert_answers_hold(stored):
    assert len(stored) == 22
    for name, (thing, expected) in stored.items():
        assert type(thing) is getattr(nearkin, type(thing).__name__)
        assert answer(thing) == pytest.approx(expected, rel=1e-12), name


def test_version_1_opens():
    with gzip.open(FOLDER / "version1.pickle.gz") as file:
        assert_answers_hold(pickle.load(file))


def test_a_pickle_without_a_version_is_upgraded_and_its_original_kept(tmp_path):
    original = FOLDER / "unversioned.pickle.gz"
    path = Path(shutil.copy(original, tmp_path))
    assert_answers_hold(nearkin.upgrade_pickle(path))
    with gzip.open(path) as file:
        assert_answers_hold(pickle.load(file))
    nearkin.upgrade_pickle(path)
    assert Path(f"{path}.old").read_bytes() == original.read_bytes()


def test_a_file_from_joblib_is_upgraded(tmp_path):
    path = shutil.copy(FOLDER / "unversioned.joblib", tmp_path)
    nearkin.upgrade_pickle(path)
    expected = nearkin.KNeighborsClassifier().fit(X, LABELS).predict_proba(Q)
    np.testing.assert_array_equal(joblib.load(path).predict_proba(Q), expected)


def test_a_pickle_names_only_public_classes(things):
    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    modules = set()
    copies = Listing(io.BytesIO(pickle.dumps(things))).load()
    assert {module for module in modules if module.startswith("nearkin")} == {"nearkin"}
    assert all(answer(copies[name]) == answer(thing) for name, thing in things.items())


def test_skops_loads_them_trusting_only_public_classes(things):
    for name in things.keys() - {"function"}:
        stored = skops.io.dumps(things[name])
        untrusted = skops.io.get_untrusted_types(data=stored)
        assert all(kind.count(".") == 1 for kind in untrusted if kind.startswith("nearkin"))
        assert answer(skops.io.loads(stored, trusted=untrusted)) == answer(things[name])


def test_a_pickle_from_a_later_release_asks_for_an_upgrade(things, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("nearkin.search.storage.PICKLE_VERSION", 99)
        stored = [pickle.dumps(things[name]) for name in ("tree", "unfitted", "model")]
    for content in stored:
        with pytest.raises(ValueError, match="version 99, from a newer nearkin"):
            pickle.loads(content)


def test_a_pickle_keeps_the_weights_that_the_index_was_built_with():
    weights = np.array([1.0, 2, 3])
    index = nearkin.Index(X, "minkowski", metric_params={"p": 2, "w": weights})
    weights[:] = 1
    assert answer(pickle.loads(pickle.dumps(index))) == answer(index)


def test_neighbors_pickle_by_their_public_name_and_open_without_the_newer_fields():
    found = nearkin.Index(X).nearest(Q, 3)
    assert b"nearkin.search" not in pickle.dumps(found)
    old = nearkin.Neighbors.__new__(nearkin.Neighbors)
    old.__setstate__([found.distances, found.rows, found.offsets])
    for copy in (old, pickle.loads(pickle.dumps(found))):
        np.testing.assert_equal(copy.table(), found.table())


@pytest.mark.parametrize(
    "options",
    [
        {"use": "lat,day,note,kind", "same": "kind", "before": "day", "join": True},
        {"metric": "haversine"},
        {"use": "note"},
    ],
)
def test_a_similarity_pickles_as_plain_values_with_a_version(options):
    table = {
        "lat": X[:30, 0] + 50,
        "lon": X[:30, 1],
        "day": [f"2024-03-{day + 1:02}" for day in range(30)],
        "note": [f"seen by the gate number {day**2}" for day in range(30)],
        "kind": LABELS[:30],
    }
    similarity = nearkin.Similarity(table, **options)
    stored = skops.io.dumps(similarity)
    trusted = ["nearkin.Index", "nearkin.Similarity", "scipy.sparse._csr.csr_array"]
    for copy in (pickle.loads(pickle.dumps(similarity)), skops.io.loads(stored, trusted=trusted)):
        for query in (None, table):
            assert copy.neighbors(query, 2).equals(similarity.neighbors(query, 2))
    with pytest.raises(ValueError, match="version 99, from a newer nearkin"):
        copy.__setstate__(similarity.__getstate__() | {"nearkin_pickle_version": 99})
