"""The planner chooses what it chose when `plans.json` was recorded, and weighs the queries to come.

After a deliberate change of costs, record again: `PYTHONPATH=tests python tests/search/test_plans.py`.
"""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from engine import INSTRUCTION_SETS

from nearkin import Index
from nearkin.kernels.compiler.instructions import available

RECORD = Path(__file__).with_name("plans.json")
# Instruction sets do the same work if their tiles and their bytes have the same size.
RECORDED_AS = {(8, False): "avx2", (8, True): "portable", (16, False): "avx512", (16, True): "portable512"}


def recorded_name(instructions):
    return RECORDED_AS[available()[instructions].lanes, available()[instructions].takes_full_bytes]


def clusters(rng, noise, count, spread):
    return noise[rng.integers(count, size=len(noise))] + noise * spread


# Each makes a table from a generator and normal noise of the right shape.
TABLES = {
    "normal": lambda rng, noise: noise,
    "pixels": lambda rng, noise: (40 * noise + 128).round().clip(0, 255),
    "peaked": lambda rng, noise: noise**5,
    "flat": lambda rng, noise: np.einsum("ij,jk->ik", noise[:, :3], noise[:3]) + noise / 100,
    "fading": lambda rng, noise: noise * 0.85 ** np.arange(noise.shape[1]),
    "clusters": lambda rng, noise: clusters(rng, noise, 20, 0.1),
    "specks": lambda rng, noise: clusters(rng, noise, 20, 1e-5),
    "families": lambda rng, noise: clusters(rng, noise, len(noise) // 30, 1e-3),
    "copies": lambda rng, noise: clusters(rng, noise, 40, 0),
}
SHAPES = [(150, 8), (900, 12), (3000, 5), (3000, 7), (3000, 130), (12_000, 10), (12_000, 24), (10_000, 48)]
SEARCHES = [("euclidean", 1), ("euclidean", 10), ("euclidean", 100), ("manhattan", 10), ("cosine", 10)]


def table(name, rows, columns):
    rng = np.random.default_rng([rows, columns])
    return TABLES[name](rng, rng.standard_normal((rows, columns)))


def describe(index):
    """The back end and, for a scan, its coding and whether it skips panels."""
    if index.backend != "scan":
        return index.backend
    scan = index._backend.settled()
    scan = getattr(scan, "inner", scan)  # It may be wrapped, for parallel rows.
    coding = scan.coding.kind if isinstance(scan.coding.kind, str) else "floats"
    return (
        coding + "-short" * getattr(scan.coding, "is_short", False) + "+skip" * (scan.frame.axes is not None)
    )


def plans(name):
    """For each shape of a table, its plan for each of SEARCHES."""
    found = {}
    for rows, columns in SHAPES:
        X = table(name, rows, columns)
        indexes = (Index(X, metric, usual_k=k, n_jobs=1) for metric, k in SEARCHES)
        found[f"{rows}x{columns}"] = " ".join(map(describe, indexes))
    return found


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("instructions", INSTRUCTION_SETS)
def test_plans_are_as_recorded(instructions, name, monkeypatch):
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", instructions)
    assert plans(name) == json.loads(RECORD.read_text())[recorded_name(instructions)][name]


@pytest.mark.parametrize(("columns", "indexed"), [(3, "tree"), (48, "scan")])
def test_an_index_is_built_only_for_enough_queries(columns, indexed):
    X = table("normal", 10_000, columns)
    chosen = [Index(X, expected_queries=queries).backend for queries in (0, 1, 10_000, None)]
    assert chosen == ["exhaustive", "exhaustive", indexed, indexed]


def test_a_finer_coding_is_built_only_for_enough_queries():
    X = table("peaked", 12_000, 10)
    chosen = [describe(Index(X, "manhattan", expected_queries=queries)) for queries in (150, 10**6)]
    assert chosen == ["grid", "floats"]


@pytest.mark.parametrize("name", ["normal", "flat", "copies"])
@pytest.mark.parametrize("expected", [0, 1, 50, 10**9])
def test_a_wrong_expectation_changes_no_answer(expected, name):
    X = table(name, 3000, 12)
    index, reference = Index(X, expected_queries=expected), Index(X, backend="exhaustive")
    for Q in (X[:1] + 0.1, None):
        np.testing.assert_equal(index.query(Q, 7), reference.query(Q, 7))
        np.testing.assert_equal(index.within(Q, 0.5).rows, reference.within(Q, 0.5).rows)


def test_a_long_batch_gets_an_index_although_none_was_expected():
    backend = Index(table("normal", 10_000, 3), expected_queries=1)._backend
    assert [backend.for_batch(queries, 10).name for queries in (1, 5000)] == ["exhaustive", "tree"]


def test_the_expectation_is_pickled_and_does_not_overrule_a_named_back_end():
    X = table("normal", 3000, 3)
    assert pickle.loads(pickle.dumps(Index(X, expected_queries=1))).backend == "exhaustive"
    assert Index(X, backend="tree", expected_queries=1).backend == "tree"


@pytest.mark.parametrize("queries", [-1, 2.5, True, "many"])
def test_an_expectation_that_is_no_count_is_refused(queries):
    with pytest.raises(ValueError, match="expected_queries must be a whole number"):
        Index(np.eye(3), expected_queries=queries)


if __name__ == "__main__":
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for instructions in available():
        os.environ["NEARKIN_INSTRUCTIONS"] = instructions
        record[recorded_name(instructions)] = {name: plans(name) for name in TABLES}
    RECORD.write_text(json.dumps(record, indent=1) + "\n")
