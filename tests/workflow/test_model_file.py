"""Saving and loading, and every way in which a file can be wrong."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nearkin

FIXTURES = Path(__file__).parent


@pytest.fixture(scope="module")
def parts(tmp_path_factory, shops):
    path = tmp_path_factory.mktemp("model") / "shops.nearkin"
    nearkin.fit(shops(40), "busy", drop="sales", scale="learned").save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def is_refused(path, table):
    """A file must either work in full, or fail with a ValueError."""
    try:
        model = nearkin.load(path)
    except ValueError as error:
        assert path.name in str(error)
        return True
    try:
        model.predict_table(table), model.explain(table), repr(model)
    except ValueError:
        return True
    return False


def test_a_loaded_model_is_the_same_model(regressor, classifier, shops, tmp_path):
    new = shops(30, seed=1)
    for model in (regressor, classifier):
        model.save(tmp_path / "first")
        loaded = nearkin.load(tmp_path / "first")
        assert loaded.summary == model.summary
        assert loaded.explain(new) == model.explain(new) and loaded.evaluate(new) == model.evaluate(new)
        loaded.save(tmp_path / "second")
        assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize(
    ("version", "name"), [(1, "busy"), (1, "sales"), (2, "rent"), (2, "late"), (2, "tip"), (2, "flood")]
)
def test_a_file_of_each_version_predicts_as_it_did_when_written(version, name):
    expected = json.loads((FIXTURES / f"version{version}" / "expected.json").read_text())
    model = nearkin.load(FIXTURES / f"version{version}" / f"{name}.nearkin")
    answers = model.predict_table(expected["table"])
    assert answers.columns[: len(expected[name])] == list(expected[name])
    for column, values in expected[name].items():
        assert answers[column].to_list() == pytest.approx(values)


def test_a_file_of_version_1_serves_every_use_that_it_has_the_data_for(tmp_path):
    table = json.loads((FIXTURES / "version1" / "expected.json").read_text())["table"]
    model = nearkin.load(FIXTURES / "version1" / "busy.nearkin")
    assert (
        model.predict_proba(table).max(axis=1).tolist() == model.predict_table(table)["confidence"].to_list()
    )
    assert model.evaluate(table | {"busy": model.predict(table)})["score"] == 1
    model.save(tmp_path / "again")
    nearkin.load(tmp_path / "again").report(tmp_path / "report.html")
    assert "Column weights" in (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match="Fit it again"):
        model.held_out_table()


def test_the_file_holds_only_json_and_arrays_of_the_used_columns(parts):
    assert json.loads(parts["model.json"])["version"] == 2
    arrays = {
        name: np.load(io.BytesIO(part), allow_pickle=False)
        for name, part in parts.items()
        if name != "model.json"
    }
    assert arrays["values.npy"].shape == (40, 3)
    assert {array.dtype.str for array in arrays.values()} == {"<f8", "<i8"}


def test_the_training_file_is_never_replaced(shops, tmp_path):
    shops(20).write_csv(path := tmp_path / "shops.csv")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="is an input"):
        nearkin.fit(path, "busy").save(path)
    assert path.read_bytes() == before


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    path = packed(tmp_path / "new", {"model.json": '{"format": "nearkin-model", "version": 3}'})
    with pytest.raises(ValueError, match="version 3, from a newer nearkin"):
        nearkin.load(path)


def test_another_kind_of_file_is_named_as_such(examples):
    with pytest.raises(ValueError, match=r"iris\.csv is not a nearkin model"):
        nearkin.load(examples / "iris.csv")


def test_a_file_that_declares_too_much_is_refused_unread(parts, tmp_path):
    with zipfile.ZipFile(packed(tmp_path / "huge", parts), "a") as archive:
        archive.writestr("filler", b"")
        archive.getinfo("filler").file_size = 17 << 30
    with pytest.raises(ValueError, match=r"too large to load.*limit is 16,384 MiB"):
        nearkin.load(tmp_path / "huge")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("targets.npy", npy(np.full(40, 2))),
        ("targets.npy", npy(np.array([None] * 40))),
        ("values.npy", npy(np.zeros((40, 3))).replace(b"(40, 3), }" + b" " * 10, b"(400000000000, 3), }")),
        ("slope_ramps.npy", npy(np.array([10**6]))),
        ("model.json", b"[" * 100_000),
    ],
    ids=["unknown class", "pickle", "false shape", "out of bounds", "deep JSON"],
)
def test_a_damaged_part_is_refused(parts, tmp_path, name, content):
    with pytest.raises(ValueError, match="damaged"):
        nearkin.load(packed(tmp_path / "model", parts | {name: content}))


def test_fuzzed_bytes_give_a_clear_error_or_the_same_model(regressor, shops, tmp_path):
    regressor.save(path := tmp_path / "model")
    whole, rng, table = path.read_bytes(), np.random.default_rng(0), shops(3)
    for trial in range(300):
        content, at = bytearray(whole), rng.integers(len(whole))
        at = len(whole) - 1 - at % 1000 if trial % 2 else at  # the directory is at the end
        content[at : len(whole) if trial % 5 == 0 else at + 1] = rng.bytes(1)
        path.write_bytes(content)
        assert is_refused(path, table) or np.array_equal(
            nearkin.load(path).predict(table), regressor.predict(table)
        )


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_documents_give_only_clear_errors(parts, shops, tmp_path):
    rng, table, refused = np.random.default_rng(0), shops(3), 0
    junk = [None, True, -1, 0, 10**30, 1e308, float("nan"), "", "x", [], [[]], [0, 0, 0], {}, {"a": 1}]
    for _ in range(600):
        node = document = json.loads(parts["model.json"])
        while True:
            key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else rng.integers(len(node))
            if not isinstance(node[key], dict | list) or not node[key] or rng.random() < 0.2:
                break
            node = node[key]
        node[key] = junk[rng.integers(len(junk))]
        refused += is_refused(packed(tmp_path / "model", parts | {"model.json": json.dumps(document)}), table)
    assert refused > 300


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_arrays_give_only_clear_errors(parts, shops, tmp_path):
    rng, table, refused = np.random.default_rng(0), shops(3), 0
    for name in rng.choice([name for name in parts if name.endswith(".npy")], 300):
        array = np.load(io.BytesIO(parts[name]))
        junk = [-1, 0, 5, 2**40] + [np.nan, np.inf, 1e308] * (array.dtype.kind == "f")
        array.flat[rng.integers(array.size)] = junk[rng.integers(len(junk))]
        array = [array, array, array[:-1], array[:0], array.astype(np.float32), array[None]][rng.integers(6)]
        refused += is_refused(packed(tmp_path / "model", parts | {name: npy(array)}), table)
    assert refused > 150
