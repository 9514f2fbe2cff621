"""The race's check of answers must pass right ones and catch wrong ones."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import pairwise_distances

from benchmarks import estimators, fresh
from benchmarks.oracle import truths
from benchmarks.peers import CONTENDERS, PEERS
from benchmarks.scoreboard import score
from benchmarks.stopwatch import Entry
from benchmarks.workloads import Workload

LINE = np.array([[5.0], [1.0], [-1.0], [0.1], [9.0]])


def first_truth(workload):
    return next(truths(workload, np.array([0])))


@pytest.mark.parametrize(
    ("rows", "distances", "right"),
    [
        ([3, 1, 2], [0.1, 1, 1], True),
        ([3, 1, 1], [0.1, 1, 1], False),
        ([3, 1, 0], [0.1, 1, 5], False),
        ([1, 2, 3], [0.1, 1, 1], False),
        ([3, 1, -1], [0.1, 1, 1], False),
        ([3, 1], [0.1, 1], False),
        ([3, 1, 2], [float(np.float32(0.1)), 1, 1], False),
    ],
)
@pytest.mark.parametrize("search", [{"k": 3}, {"radius": 1.0}])
def test_only_the_right_answer_passes(rows, distances, right, search):
    truth = first_truth(Workload(LINE, np.zeros((1, 1)), **search))
    assert truth.is_met_by(np.array(rows), np.array(distances)) is right


@pytest.mark.parametrize(("search", "right"), [({"k": 3}, False), ({"radius": 1.0}, True)])
def test_order_matters_in_a_k_search(search, right):
    truth = first_truth(Workload(LINE, np.zeros((1, 1)), **search))
    assert truth.is_met_by(np.array([3, 2, 1]), np.array([0.1, 1, 1])) is right


def test_a_row_is_not_its_own_neighbour():
    truth = first_truth(Workload(LINE, None, k=2))
    assert truth.recall(np.array([0, 1])) == 0.5
    assert truth.recall(np.array([0, 1, 4])) == 1


@pytest.mark.parametrize(
    ("metric", "store"), [("haversine", np.array), ("cosine", np.array), ("cosine", sparse.csr_matrix)]
)
def test_peers_are_handed_the_same_problem(metric, store):
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 2))
    workload = Workload(store(points[1:]), store(points[:1]), metric)
    truth, handed = first_truth(workload), PEERS["sklearn-brute"].prepare(workload)
    np.testing.assert_allclose(
        truth.to_all, pairwise_distances(points[:1], points[1:], metric)[0], atol=1e-12
    )
    assert truth.recall(pairwise_distances(handed.Q, handed.X)[0].argsort()[: handed.k]) == 1


def test_a_row_that_the_filter_bars_is_a_wrong_answer():
    truth = first_truth(Workload(LINE, np.zeros((1, 1)), k=2, where=np.array([1, 0, 1, 0, 1], bool)))
    assert truth.is_met_by(np.array([2, 0]), np.array([1.0, 5.0]))
    assert truth.recall(np.array([3, 2])) == 0.5


@pytest.mark.parametrize("name", ["sklearn-brute", "cKDTree", "nearkin"])
def test_contenders_obey_a_filter(name):
    rng = np.random.default_rng(0)
    workload = Workload(rng.random((150, 3)), rng.random((1, 3)), where=rng.random(150) < 0.2)
    job = CONTENDERS[name].prepare(workload)
    found = CONTENDERS[name].on_the_clock(job, CONTENDERS[name].settings[0])(job)(job.Q)
    assert first_truth(workload).recall(found.rows[0]) == 1


def test_packed_rows_are_measured_bit_by_bit():
    bits = np.random.default_rng(0).random((50, 24)) < 0.4
    workload = Workload(np.packbits(bits[1:], axis=1), np.packbits(bits[:1], axis=1), "hamming")
    np.testing.assert_allclose(first_truth(workload).to_all, (bits[1:] != bits[0]).mean(axis=1))
    assert [name for name, peer in PEERS.items() if peer.can_run(workload)] == ["faiss-hamming"]


def test_eighty_fresh_workloads_hold_every_pairing():
    pairings = Counter(map(fresh.pairing, range(37, 117)))
    assert pairings == Counter(product(fresh.KINDS, fresh.SEARCHES))


@pytest.mark.parametrize(("exact", "ratio"), [(True, 3), (False, None)])
def test_the_ratio_needs_an_exact_answer_and_a_whole_run(exact, ratio):
    ours = Entry("nearkin", {}, times=[1, 2, 9], exact=exact)
    peers = [Entry("a", {}, times=[8]), Entry("b", {}, times=[6]), Entry("c", {}, estimate=1)]
    row = score("name", "", ours, peers, [])
    assert (row["peer"], row["exact"], row.get("ratio")) == ("b", exact, ratio)


@pytest.mark.parametrize(
    "name", [name for name in estimators.JOBS if name.count("/") == 1 and "small" in name]
)
def test_each_small_job_of_an_estimator_runs_and_agrees(name):
    job = estimators.JOBS[name]()
    assert estimators.agree(job.ours(), job.theirs())
