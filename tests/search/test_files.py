"""Saved indexes give the same bits, and damaged files give errors."""

import json
import signal
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from engine import LARGE, assert_agree, build, draw, start_python
from numpy.testing import assert_array_equal

from nearkin import Index
from nearkin.search.files import structures

SAVED = Path(__file__).with_name("saved")
INDEXES = {
    "tree": lambda: build(draw("copies", 20_000, 3)[0], "tree"),
    "mapped tree": lambda: build(draw("normal", LARGE, 3, np.float16)[0], "tree", "cosine"),
    "scan": lambda: build(draw("normal", 9000, 70, np.float32)[0], "scan"),
    "scan that skips": lambda: build(draw("lattice", LARGE, 70)[0], "scan"),
    "scan of floats": lambda: build(draw("specks", LARGE, 9)[0], "scan"),
    "grid": lambda: build(draw("grid", LARGE, 70, np.int8)[0], "scan", "manhattan"),
    "parallel": lambda: build(draw("parallel", 3000, 20)[0], "scan", "cosine"),
    "dot": lambda: build(draw("normal", LARGE, 70, np.float32)[0], "scan", "dot"),
    "weighted": lambda: build(draw("normal", LARGE, 3)[0], "tree", "minkowski", p=2, w=np.arange(3) / 7),
    "estimated": lambda: build(draw("normal", LARGE, 3)[0], "tree", "seuclidean"),
    "bits": lambda: Index(draw("normal", 300, 70)[0] > 0, "hamming"),
    "truths": lambda: Index(draw("mostly zeros", 300, 70)[0], "jaccard"),
    "sparse": lambda: build(draw("mostly zeros", 300, 70)[0], "sparse", "cosine"),
    "tiny": lambda: Index(draw("normal", 20, 3)[0]),
}


@pytest.mark.parametrize("name", INDEXES)
@pytest.mark.parametrize("mmap", [False, True])
def test_a_loaded_index_gives_the_same_bits(name, mmap, tmp_path):
    index = INDEXES[name]()
    index.save(tmp_path / "index")
    loaded = Index.load(str(tmp_path / "index"), mmap=mmap)
    assert repr(loaded) == repr(index)
    assert_agree(loaded, index, draw("normal", 1, index.shape[1])[1].round(), ks=(10,))
    assert (loaded.data != index.data).sum() == 0
    assert loaded.data.dtype == index.data.dtype
    loaded.save(tmp_path / "index")  # over the file that it maps
    assert_agree(Index.load(tmp_path / "index"), loaded, index.data[:5], ks=(3,))
    assert list(tmp_path.iterdir()) == [tmp_path / "index"]


def test_a_mapped_index_reads_its_file_in_place(tmp_path):
    INDEXES["scan"]().save(tmp_path / "index")
    backend = Index.load(tmp_path / "index", mmap=True)._backend
    assert isinstance(backend.arrays.codes, np.memmap)
    assert backend.data.base.base is not None
    assert not backend.arrays.codes.flags.writeable


def test_column_names_and_packing_are_kept(tmp_path):
    octets = pd.DataFrame(np.eye(2, dtype=np.uint8) * 7, columns=["a", "b"])
    Index(octets, "hamming", packed=True).save(tmp_path / "index")
    loaded = Index.load(tmp_path / "index")
    assert loaded.query(octets[:1], 2)[0].tolist() == [[0, 6 / 16]]
    with pytest.raises(ValueError, match="another order"):
        loaded.query(octets[["b", "a"]], 1)


def test_codes_that_do_not_suit_this_processor_are_made_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NEARKIN_INSTRUCTIONS", "portable")
        X, Q = draw("normal", 1400, 300, np.float32)
        build(X, "scan").save(tmp_path / "index")
    loaded, native = Index.load(tmp_path / "index", mmap=True), build(X, "scan")
    assert loaded._backend.coding == native._backend.coding
    assert_agree(loaded, native, Q)


def rows_of_the_saved_files():
    return (np.arange(300)[:, None] * np.arange(3, 43) % 101 - 50).astype(np.float32)


@pytest.mark.parametrize("layout", [structures.LAYOUT, -1])
@pytest.mark.parametrize(
    ("name", "width", "metric"),
    [
        ("tree", 3, "euclidean"),
        ("scan", 40, "euclidean"),
        ("bits", 40, "jaccard"),
        ("sparse", 3, "euclidean"),
    ],
)
def test_files_of_version_1_open(name, width, metric, layout, monkeypatch):
    """They open too in a release that has changed what it builds."""
    monkeypatch.setattr(structures, "LAYOUT", layout)
    X = rows_of_the_saved_files()[:, :width]
    X = X > 0 if name == "bits" else X
    index = Index.load(SAVED / f"version1-{name}.index", mmap=True)
    assert index.backend == name
    oracle.assert_nearest(*index.query(X[:20], 10), oracle.distance_table(X, X[:20], metric))


@pytest.mark.parametrize("name", ["tree", "scan", "bits", "sparse"])
@pytest.mark.parametrize("mmap", [False, True])
def test_damage_is_refused_or_does_no_harm(name, mmap, tmp_path):
    whole, path = (SAVED / f"version1-{name}.index").read_bytes(), tmp_path / "index"
    expected, rng, refused = (
        Index.load(SAVED / f"version1-{name}.index").query(None, 3),
        np.random.default_rng(0),
        0,
    )
    for size in (0, 5, 20, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"index .*damaged"):
            Index.load(path, mmap=mmap)
    for at in [*range(32), *rng.integers(len(whole), size=100)]:
        path = tmp_path / f"flipped-{at}"
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            assert_array_equal(Index.load(path, mmap=mmap).query(None, 3), expected)  # between two arrays
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > 120


def rewritten(name, folder, change):
    """A saved file after `change(header, arrays)`, with checksums that agree."""
    octets = bytearray((SAVED / f"version1-{name}.index").read_bytes())
    magic, version, _, start, _ = struct.unpack_from("<8sIIQQ", octets)
    header, body = json.loads(octets[start:]), octets[:start]
    arrays = {
        key: np.ndarray(own["shape"], own["type"], body, own["start"])
        for key, own in header["arrays"].items()
    }
    change(header, arrays)
    for key, array in arrays.items():
        header["arrays"][key]["checksum"] = zlib.crc32(array.tobytes())
    text = json.dumps(header).encode()
    (folder / "index").write_bytes(
        struct.pack("<8sIIQQ", magic, version, zlib.crc32(text), start, len(text)) + body[32:] + text
    )
    return folder / "index"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("tree", lambda _, arrays: arrays["order"].put(0, 300), "rows that it lacks"),
        ("tree", lambda _, arrays: arrays["order"].fill(0), "leaves rows out"),
        ("tree", lambda _, arrays: arrays["cuts"].put(8, 301), "outside the rows"),
        ("tree", lambda _, arrays: arrays["children"].put(0, 0), "no tree"),
        ("tree", lambda header, _: header["arrays"]["columns"].update(type="<f8"), "wrong type"),
        ("tree", lambda header, _: header["content"].update(shape=[400, 3]), "wrong shape"),
        ("tree", lambda header, _: header["content"].pop("structure"), "does not describe"),
        ("scan", lambda _, arrays: arrays["panels"].put(1, 400), "do not cover"),
        ("scan", lambda header, _: header["content"]["structure"]["frame"].update(mixes=True), "too short"),
        ("scan", lambda header, _: header["arrays"]["codes"].update(start=2**20), "outside it"),
        ("bits", lambda header, _: header["content"].update(shape=[300, 400]), "wrong shape"),
        ("sparse", lambda _, arrays: arrays["columns"].put(0, 3), "indices"),
    ],
)
def test_a_wrong_structure_is_refused_though_its_checksums_agree(name, change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        Index.load(rewritten(name, tmp_path, change), mmap=True)


def test_a_large_mapped_array_is_verified_on_request(tmp_path):
    Index(np.zeros((600, 1000)), backend="exhaustive").save(path := tmp_path / "index")
    with path.open("r+b") as file:
        file.seek(4000)
        file.write(b"\1")
    assert len(Index.load(path, mmap=True)) == 600
    for options in ({}, {"mmap": True, "verify": True}):
        with pytest.raises(ValueError, match="rows fails its checksum"):
            Index.load(path, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size.")
def test_a_save_that_is_killed_or_fails_leaves_the_old_file_whole(tmp_path):
    """The system kills a process whose file outgrows its limit, or fails the write if it ignores that."""
    Index(np.eye(3)).save(path := tmp_path / "index")
    code = """
        import resource, signal, sys
        from pathlib import Path
        import numpy as np
        from nearkin import Index

        index = Index(np.ones((200, 1000)))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        try:
            index.save(sys.argv[1])
        except OSError as error:
            print(error.filename, len(list(Path(sys.argv[1]).parent.iterdir())), flush=True)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        index.save(sys.argv[1])
    """
    process = start_python(code, path)
    assert process.communicate()[0].split() == [str(path), "1"]
    assert process.returncode == -signal.SIGXFSZ
    assert_array_equal(Index.load(path).data, np.eye(3))


def test_what_cannot_be_saved_or_loaded_is_named(tmp_path):
    with pytest.raises(ValueError, match="cannot hold a function"):
        Index(np.eye(3), lambda a, b: 0).save(tmp_path / "index")
    with pytest.raises(ValueError, match="regular file"):
        Index(np.eye(3)).save(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent.index"):
        Index(np.eye(3)).save(tmp_path / "absent" / "index")
    with pytest.raises(ValueError, match="not an index file"):
        Index.load(__file__)
    (tmp_path / "index").write_bytes(b"\x89nearkin\2\0\0\0")
    with pytest.raises(ValueError, match=r"version 2.*newer nearkin"):
        Index.load(tmp_path / "index")
