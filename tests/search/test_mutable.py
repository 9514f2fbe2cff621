"""After any edits, a mutable index answers as the oracle does for its live rows."""

import copy
import pickle
import threading

import numpy as np
import oracle
import pandas as pd
import pytest
from engine import assert_agree, assert_same, draw
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index, MutableIndex
from nearkin.search.backends.base import NO_GROUPS, SKIP_NONE, Request
from nearkin.search.backends.union import parts_of

# Whole numbers, whose distances are exact and often tie: the metric, the columns, the form and the ids.
CASES = {
    "tree": ("euclidean", 3, np.asarray, int),
    "scan": ("euclidean", 70, np.float32, "item {}".format),
    "dot": ("dot", 70, np.int8, int),
    "sparse": ("euclidean", 12, sparse.csr_array, str),
    "bits": ("hamming", 64, lambda rows: rows > 0, lambda number: -(number << 40)),
}


def table_of(X, Q, metric):
    X, Q = (np.asarray(rows > 0 if metric == "hamming" else rows, float) for rows in (X, Q))
    return -(Q @ X.T) if metric == "dot" else oracle.distance_table(X, Q, metric)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_edits_files_and_filters(case, seed, tmp_path):
    (metric, width, form, name), rng = CASES[case], np.random.default_rng(seed)
    live, model, segments_seen = MutableIndex(metric), {}, set()

    def rows(count):
        return rng.integers(-2, 3, (count, width))

    def any_ids(count):
        return [name(number) for number in rng.choice(6000, count, replace=False).tolist()]

    for step, action in enumerate(
        ["bulk", *rng.choice(["add", "remove", "save", "pickle"], 50, p=[0.7, 0.2, 0.07, 0.03])]
    ):
        if action in ("bulk", "add"):
            ids = any_ids(3000 if action == "bulk" else rng.choice([1, 1, 7, 60, 230]))
            live.add(ids, form(X := rows(len(ids))))
            for id, row in zip(ids, X, strict=True):
                model.pop(id, None)
                model[id] = row
        elif action == "remove":
            ids = [id for id in any_ids(rng.choice([4, 300, 2000])) if id in model]
            live.remove(ids)
            for id in ids:
                del model[id]
        elif action == "save":
            live.save(tmp_path / f"{step}.index")
            live = MutableIndex.load(tmp_path / f"{step}.index", mmap=step % 2)
        else:
            live = pickle.loads(pickle.dumps(live))
        assert live.ids.tolist() == list(model)
        segments_seen.add(len(parts_of(live._state.all_rows._backend)))

        Q, k, place = (
            rows(rng.choice([1, 9])),
            int(rng.choice([1, 12])),
            {id: at for at, id in enumerate(model)},
        )
        table, filters = table_of(np.array(list(model.values())), Q, metric), {}
        if rng.random() < 0.4:
            filters["where"] = any_ids(rng.choice([10, 3000]))
            table[:, [place[id] for id in model.keys() - filters["where"]]] = np.nan
        if rng.random() < 0.4:
            filters["exclude"] = [own.tolist() + any_ids(5) for own in live.ids[table.argsort()[:, :40:2]]]
            for row, own in zip(table, filters["exclude"], strict=True):
                row[[place[id] for id in own if id in place]] = np.nan
        if rng.random() < 0.3:
            filters["radius"] = np.nan_to_num(np.sort(table)[:, 5])
        distances, places = oracle.padded(table, k, filters.get("radius", np.inf))
        found = live.query(form(Q), k, **filters)
        assert_array_equal(found[0], distances)
        assert_array_equal(found[1], np.append(live.ids, None if live.ids.dtype == object else -1)[places])
    assert max(segments_seen) > 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "dot", "seuclidean", "jaccard"])
def test_an_index_with_more_rows_is_that_of_all(metric):
    X, Q = draw("mostly zeros", 2400, 3)
    X[2000:] *= 1.1  # which float32 cannot hold
    grown, whole = Index(X[:2000].astype(np.float32), metric), Index(X, metric)
    for start, stop in ((2000, 2201), (2201, 2399), (2399, 2399), (2399, 2400)):
        grown = grown.with_rows(X[start:stop])
    assert_agree(grown, whole, Q, ks=(1, 10, 2400))
    groups = np.arange(len(X)) % 7
    assert_same(grown.nearest(None, 5), whole.nearest(None, 5))
    assert_same(grown.nearest(None, 5, groups=groups), whole.nearest(None, 5, groups=groups))
    assert_array_equal(grown.count(Q, 0.5), whole.count(Q, 0.5))
    assert_array_equal(grown.data, X)


def test_a_query_that_overflows_one_segment_gets_nothing_from_the_others():
    """Threads write a radius search's answers in any order, so a partial one could replace the whole."""
    X, _ = draw("normal", 2050, 3)
    backend = Index(X[:2000]).with_rows(X[2000:])._backend
    found = backend.candidates(X[[-1, 0]], Request(0, np.array([0, np.inf]), NO_GROUPS, SKIP_NONE), 100)
    assert (found.overflowed.tolist(), found.rows.tolist()) == ([False, True], [2049])
    assert found.offsets.tolist() == [0, 1, 1]


def test_single_additions_leave_the_first_rows_alone_until_queries_have_paid():
    X, _ = draw("normal", 21_000, 3)
    live = MutableIndex()
    live.add(range(20_000), X[:20_000])
    first = live._state.all_rows._backend
    for row in range(20_000, 21_000):
        live.add(row, X[row : row + 1])
    live.remove(5)
    assert live.query(X[-1:], 1)[1] == 20_999
    assert [part.backend for part in parts_of(live._state.all_rows._backend)][:1] == [first]
    assert len(parts_of(live._state.all_rows._backend)) <= 4
    live.query(X, 1)
    assert (len(parts_of(live._state.all_rows._backend)), live._state.removed) == (1, 0)


def test_each_query_sees_one_whole_state_while_threads_edit():
    """Each thread moves its own 50 rows together, so in any one state they are at one distance."""
    live, faults = MutableIndex(), []
    live.add(range(1000), np.full((1000, 3), 1e6))

    def edit(ids):
        for turn in range(60):
            live.add(ids, np.full((50, 3), float(turn)))

    def watch(ids):
        while any(editor.is_alive() for editor in editors):
            distances, found = live.query(np.zeros((1, 3)), 50, where=ids)
            if len(set(distances[0])) > 1 or found[0].tolist() != list(ids):
                faults.append(found)

    owned = [range(start, start + 50) for start in (0, 50, 100)]
    editors = [threading.Thread(target=edit, args=[ids]) for ids in owned]
    for thread in editors:
        thread.start()
    for ids in owned:
        watch(ids)
    for thread in editors:
        thread.join()
    assert not faults
    distances, found = live.query(np.full((1, 3), 59.0), 150)
    assert (distances.max(), sorted(found[0]), len(live)) == (0, list(range(150)), 1000)


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda live: live.add([0, 9], [[0, 0], [np.nan, 0]]), ValueError, "NaN at row 1"),
        (lambda live: live.add([0], [[0, 0, 0]]), ValueError, "new rows have 3 columns"),
        (lambda live: live.add([0, 9], [[0, 0]]), ValueError, "2 ids, but X has 1 rows"),
        (lambda live: live.add(9, np.ones(2)), ValueError, "reshape"),
        (lambda live: live.add([9, 9], np.eye(2)), ValueError, "id 9 is in this batch more than once"),
        (lambda live: live.add(["a"], [[0, 0]]), ValueError, "are whole numbers, but ids has 'a'"),
        (lambda live: live.add([1, "a"], np.eye(2)), ValueError, "not int and str"),
        (lambda live: live.add([1.5], [[0, 0]]), ValueError, "not float"),
        (lambda live: live.add([2**63], [[0, 0]]), ValueError, "fit in int64"),
        (lambda live: live.add([0], pd.DataFrame({"y": [0], "x": [0]})), ValueError, "another order"),
        (lambda live: live.remove([0, 9]), KeyError, "no id 9"),
        (lambda live: live.query([[0, 0]], 3), ValueError, "more than the 2 rows"),
        (lambda live: live.query([[0, 0]], 1, where=[True, False]), ValueError, "where must be all whole"),
        (lambda live: live.query([[0, 0]], 1, exclude=[["0"]]), ValueError, "but exclude has '0'"),
    ],
)
def test_a_bad_call_changes_nothing(edit, error, message):
    live = MutableIndex()
    live.add(pd.Series([0, 1]), pd.DataFrame({"x": [3, 0], "y": [4, 1]}))
    with pytest.raises(error, match=message):
        edit(live)
    assert_array_equal(live.query([[0, 0]], 2), ([[1, 5]], [[1, 0]]))


def test_an_answer_can_be_excluded_to_get_the_next_page():
    live = MutableIndex()
    live.add(list("abc"), [[0], [1], [2]])
    first = live.query([[0]], 2, radius=0)[1]
    assert (first.tolist(), live.query([[0]], 2, exclude=first)[1].tolist()) == ([["a", None]], [["b", "c"]])


def test_an_empty_index(tmp_path):
    live = MutableIndex("cosine")
    live.add([], np.empty((0, 2)))
    live.add("a", [[1, 0]])
    twin = copy.deepcopy(live)
    live.remove("a")
    assert ("a" in live, "a" in twin, len(live)) == (False, True, 0)
    with pytest.raises(ValueError, match="more than the 0 rows"):
        live.query([[1, 0]], 1)
    live.save(tmp_path / "index")
    loaded = MutableIndex.load(tmp_path / "index")
    loaded.add(["b"], [[2, 0]])
    assert loaded.query([[1, 0]], 1)[0].tolist() == [[0]]
    with pytest.raises(ValueError, match=r"open it with nearkin.MutableIndex.load"):
        Index.load(tmp_path / "index")


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "precomputed"])
def test_a_metric_that_depends_on_all_rows_is_refused(metric):
    with pytest.raises(ValueError, match="depends on all the rows"):
        MutableIndex(metric)
