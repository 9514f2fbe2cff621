"""Everything on Dask equals one machine's answer. One file, so that xdist starts one cluster."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import polars as pl
import psutil
import pytest
from distributed import Client, wait
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit

import nearkin
from nearkin import Index
from nearkin.cli import main
from nearkin.cluster.client import local_cluster
from nearkin.cluster.estimators import tuning
from nearkin.cluster.tasks.workers import thread_total

UNEVEN = (70, 0, 2, 400, 1, 127)  # with an empty chunk, and two that are smaller than k
rng = np.random.default_rng(0)
GRID = rng.integers(0, 5, (600, 3)).astype(float)  # copies and ties everywhere
QUERIES = rng.integers(0, 9, (40, 3)) / 2
LABELS = np.array(["fig", "pear", "quince"])[
    (GRID.sum(axis=1) // 3 + rng.integers(0, 2, 600)).astype(int) % 3
]
VALUES = GRID @ [1.0, -2.0, 0.5] + rng.normal(size=600)
WEIGHTS = np.where(np.arange(600) < 70, 0, rng.uniform(0.5, 2, 600))  # none in the first shard
UNSEEN_CLASS = np.flatnonzero(LABELS[:300] != "fig"), np.arange(300, 600)  # a split that trains on no fig


def chunked(array, sizes=UNEVEN):
    return da.from_array(array, chunks=(sizes, *array.shape[1:]))


def lazy_queries():
    return chunked(QUERIES, (25, 0, 15))


def assert_same(answer, expected):
    """Equal types, shapes and bits, through any tuples, lists and arrays of arrays."""
    if isinstance(expected, tuple | list):
        assert type(answer) is type(expected)
        answer = dask.compute(*answer)
    elif dask.is_dask_collection(answer):
        assert (answer.dtype, answer.shape[1:]) == (expected.dtype, expected.shape[1:])
        answer = answer.compute()
    if isinstance(expected, tuple | list) or (expected.dtype == object and np.ndim(expected[0])):
        for part, expected_part in zip(answer, expected, strict=True):
            assert_same(part, expected_part)
    else:
        np.testing.assert_array_equal(answer, expected, strict=True)


@contextmanager
def recorded_tasks(client):
    """Dask's own recorder cuts by the workers' clocks, whose offsets are only estimated."""
    tasks, earlier = [], len(client.get_task_stream())
    yield tasks
    tasks.extend(client.get_task_stream()[earlier:])


def tasks_run(tasks):
    return Counter(dask.utils.key_split(task["key"]) for task in tasks)


@pytest.mark.usefixtures("client")
class TestIndex:
    def test_rows_that_lie_on_one_worker_keep_every_worker_busy(self, client):
        workers = sorted(client.nthreads())
        with dask.annotate(workers=workers[:1]):
            X = client.persist(chunked(GRID, (300, 300)) + 0, optimize_graph=False)
        wait(X)
        assert {worker for held in client.who_has(X).values() for worker in held} == {workers[0]}
        with recorded_tasks(client) as tasks:
            index = Index(X)
            dask.compute(*Index(GRID).query(X, 3))
        assert len(index.shard_sizes) == 2
        for kind in ("Shard", "answer"):
            assert {task["worker"] for task in tasks if kind in str(task["key"])} == set(workers)

    def test_packed_bits(self):
        X, Q = (np.packbits(np.tile(rows > 1, 9), axis=1) for rows in (GRID, QUERIES))
        sharded, whole = (Index(rows, "tanimoto", packed=True) for rows in (chunked(X), X))
        assert_same(sharded.query(Q, 100), whole.query(Q, 100))
        assert_same(sharded.query(None, 5), whole.query(None, 5))

    def test_counts_and_pairs(self):
        sharded, whole = Index(chunked(GRID)), Index(GRID)
        assert_same(sharded.count(QUERIES, 1), whole.count(QUERIES, 1))
        assert_same(whole.count(lazy_queries(), 1), whole.count(QUERIES, 1))
        assert_same(sharded.pairs(1), whole.pairs(1))

    def test_filters(self):
        where, whole, sharded = np.arange(600) % 7 > 4, Index(GRID), Index(chunked(GRID))
        where[:70] = False
        seen = whole.query(QUERIES, 30)[1]
        for filters in (
            {"where": where},
            {"exclude": seen},
            {"where": where, "exclude": seen, "radius": 1.5},
        ):
            expected = whole.query(QUERIES, 20, **filters)
            assert_same(sharded.query(QUERIES, 20, **filters), expected)
            assert_same(whole.query(lazy_queries(), 20, **filters), expected)
        assert_same(sharded.query(None, 200, where=chunked(where)), whole.query(None, 200, where=where))
        expected = whole.query_radius(QUERIES, 1.5, where=where)
        assert_same(sharded.query_radius(QUERIES, 1.5, where=where), expected)
        assert_same(whole.query_radius(lazy_queries(), 1.5, where=where), expected)

    def test_shards_agree_with_the_oracle(self):
        distances, rows = Index(chunked(GRID)).query(QUERIES, 20)
        assert_same((distances, rows), oracle.nearest(oracle.distance_table(GRID, QUERIES), 20))

    @pytest.mark.parametrize(
        ("metric", "parameters"),
        [
            ("manhattan", {}),
            ("cosine", {}),
            ("inner_product", {}),
            ("correlation", {}),  # constant rows are at an undefined distance
            ("seuclidean", {"V": [1.0, 4.0, 0.3]}),
            (lambda a, b: abs(a[0] - b[0]), {}),
        ],
    )
    def test_every_kind_of_metric(self, metric, parameters):
        sharded, whole = (Index(X, metric, metric_params=parameters) for X in (chunked(GRID), GRID))
        for k in (7, 600):
            assert_same(sharded.query(lazy_queries(), k), whole.query(QUERIES, k))

    def test_short_answers_are_padded_and_hold_no_undefined_distance(self):
        sharded, whole = (Index(X, "correlation") for X in (chunked(GRID), GRID))
        for radius in (1e-3, np.inf):
            assert_same(*(index.nearest(QUERIES, 600, radius=radius).table() for index in (sharded, whole)))
            assert_same(*(index.within(QUERIES, radius).table() for index in (sharded, whole)))

    def test_frames_must_have_the_same_columns(self):
        frame = pd.DataFrame(GRID, columns=["x", "y", "z"])
        lazy = dd.from_pandas(frame, 2)
        for X, Q in [(frame, lazy), (lazy, frame), (lazy, lazy)]:
            with pytest.raises(ValueError, match="another order"):
                Index(X).query(Q[["y", "x", "z"]], 1)

    def test_thresholds_reach_the_scan(self):
        X = np.repeat(rng.normal(1000, 1, (1000, 40)).astype(np.float32), 3, axis=0)
        X = rng.permutation(X)
        sharded = Index(chunked(X, 600), backend="scan")
        assert sharded.backend == "scan"
        assert_same(sharded.query(chunked(X[:200], 50), 5), Index(X, backend="scan").query(X[:200], 5))

    def test_each_row_against_the_others(self):
        sharded, whole = Index(chunked(GRID)), Index(GRID)
        assert sharded.shard_sizes == (70, 2, 400, 1, 127)
        assert_same(sharded.query(None, 9), whole.query(None, 9))
        assert_same(sharded.query_radius(None, 1), whole.query_radius(None, 1))
        groups = np.arange(600) % 7
        assert_same(*(index.nearest(None, 4, groups=groups).table() for index in (sharded, whole)))
        assert_same(sharded.data, GRID)

    @pytest.mark.parametrize("X", [GRID, chunked(GRID)], ids=["whole", "sharded"])
    def test_dask_queries_are_lazy(self, X):
        index, whole, radii = Index(X), Index(GRID), np.linspace(0, 2, 40)
        assert all(isinstance(part, da.Array) for part in index.query(lazy_queries(), 3))
        assert_same(index.query(lazy_queries(), 3), whole.query(QUERIES, 3))
        assert_same(index.query_radius(lazy_queries(), radii), whole.query_radius(QUERIES, radii))

    def test_unknown_chunk_sizes_and_chunked_columns(self):
        X, Q = da.from_array(GRID, chunks=(130, 2)), lazy_queries()
        found = Index(X[X[:, 0] > 0]).query(Q[Q[:, 1] > 1], 6)
        assert_same(found, Index(GRID[GRID[:, 0] > 0]).query(QUERIES[QUERIES[:, 1] > 1], 6))

    def test_sparse_chunks(self):
        X = chunked(GRID).map_blocks(sparse.csr_matrix)
        assert_same(Index(X).query(None, 3), Index(sparse.csr_matrix(GRID)).query(None, 3))

    def test_small_chunks_are_joined(self):
        with dask.config.set({"array.chunk-size": "128MiB"}):
            index = Index(chunked(GRID, 7))
        assert index.shard_sizes == (300, 300)
        assert_same(index.query(QUERIES, 5), Index(GRID).query(QUERIES, 5))

    def test_tasks_grow_in_step_with_the_shards(self):
        def tasks(shards):
            index = Index(chunked(GRID, 600 // shards))
            return np.array([len(lazy[0].dask) for lazy in (index.query(Q, 3), index.query_radius(Q, 1))])

        Q = lazy_queries()
        assert (tasks(60) <= 10 * tasks(6)).all()

    @pytest.mark.parametrize(
        ("attempt", "message"),
        [
            (lambda: Index(chunked(np.where(np.arange(600)[:, None] == 75, np.nan, GRID))), "row 72 .*NaN"),
            (lambda: Index(chunked(GRID)[:0]), "no rows"),
            (lambda: Index(chunked(VALUES)), "2D"),
            (lambda: Index(chunked(GRID), "mahalanobis"), "needs metric_params"),
            (lambda: Index(chunked(GRID), "precomputed"), "does not work on a Dask"),
            (lambda: Index(chunked(GRID)).query(None, 600), "more than the 599 rows"),
            (lambda: Index(chunked(GRID)).query_radius(None, -1), "0 or more"),
            (lambda: Index(chunked(GRID)).nearest(None, 2, groups=np.arange(600) > 0), "more than the 1 "),
            (lambda: Index(GRID).query(lazy_queries()[:, :2]), "2 columns"),
            (lambda: nearkin.KNeighborsRegressor().fit(chunked(GRID), VALUES[1:]), "599 values"),
            (lambda: nearkin.KNeighborsRegressor().fit(chunked(GRID), chunked(VALUES) * np.nan), "NaN"),
            (lambda: nearkin.KNeighborsRegressor().fit(chunked(GRID), VALUES, -WEIGHTS), "not negative"),
            (lambda: nearkin.KNeighborsClassifier().fit(chunked(GRID), chunked(VALUES)), "continuous"),
            (lambda: nearkin.KNeighborsClassifier().fit(chunked(GRID), None), "y is None"),
        ],
    )
    def test_bad_input(self, attempt, message):
        with pytest.raises(ValueError, match=message):
            attempt()

    def test_shards_refuse_to_be_pickled_without_their_rows(self):
        with pytest.raises(TypeError, match="lives on its cluster"):
            pickle.dumps(Index(chunked(GRID)))


CLASSIFIERS = [
    nearkin.KNeighborsClassifier(4, tie_break="shrink"),
    nearkin.KNeighborsClassifier(90, weights="gaussian", class_weight="balanced"),
    nearkin.KNeighborsClassifier(90, tie_break="random", random_state=1, class_weight={"fig": 2}),
    nearkin.RadiusNeighborsClassifier(0.6, weights="distance", outlier_label="most_frequent"),
]


@pytest.mark.usefixtures("client")
class TestEstimators:
    @pytest.mark.parametrize("model", CLASSIFIERS)
    def test_classifiers(self, model):
        weights = WEIGHTS + (model is CLASSIFIERS[0])
        whole = clone(model).fit(GRID, LABELS, weights)
        sharded = clone(model).fit(chunked(GRID), chunked(LABELS, 250), chunked(weights, 99))
        assert_same(sharded.classes_, whole.classes_)
        for fitted, Q in [(whole, lazy_queries()), (sharded, lazy_queries()), (sharded, QUERIES)]:
            assert_same(fitted.predict(Q), whole.predict(QUERIES))
        assert_same(sharded.predict_proba(lazy_queries()), whole.predict_proba(QUERIES))
        assert_same(sharded.predict(None), whole.predict(None))

    @pytest.mark.parametrize(
        "model", [nearkin.KNeighborsRegressor(6, weights="distance"), nearkin.RadiusNeighborsRegressor(1.5)]
    )
    @pytest.mark.parametrize("y", [VALUES, np.c_[VALUES, -VALUES]], ids=["one", "two"])
    def test_regressors(self, model, y):
        whole, sharded = clone(model).fit(GRID, y), clone(model).fit(chunked(GRID), y)
        for fitted in (whole, sharded):
            assert_same(fitted.predict(lazy_queries(), return_std=True), whole.predict(QUERIES, True))
        assert sharded.score(chunked(GRID), chunked(y)) == whole.score(GRID, y)

    def test_the_warning_of_an_empty_radius_reaches_the_user(self, recwarn):
        model, far = nearkin.RadiusNeighborsRegressor(1), QUERIES + 100
        with pytest.warns(UserWarning, match="predicting NaN"):
            clone(model).fit(chunked(GRID), VALUES).predict(far)
        model.fit(GRID, VALUES).predict(chunked(far, 40)).compute()
        deadline = time.monotonic() + 60
        while not any("predicting NaN" in str(warning.message) for warning in recwarn):
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def test_several_class_outputs(self):
        y, model = (
            np.c_[VALUES > 0, GRID[:, 0]].astype(int),
            nearkin.KNeighborsClassifier(class_weight="balanced"),
        )
        whole, sharded = clone(model).fit(GRID, y), clone(model).fit(chunked(GRID), chunked(y))
        assert_same(sharded.predict(lazy_queries()), whole.predict(QUERIES))
        assert_same(sharded.predict_proba(lazy_queries()), whole.predict_proba(QUERIES))

    def test_nearest_neighbors(self):
        whole, sharded = (nearkin.NearestNeighbors().fit(X) for X in (GRID, chunked(GRID)))
        for fitted in (whole, sharded):
            assert_same(fitted.kneighbors(lazy_queries()), whole.kneighbors(QUERIES))
            assert_same(fitted.radius_neighbors(lazy_queries()), whole.radius_neighbors(QUERIES))
        assert_same(sharded.kneighbors(return_distance=False), whole.kneighbors(return_distance=False))
        assert_same(*(model.kneighbors_graph(QUERIES).toarray() for model in (sharded, whole)))

    def test_frames(self):
        table = pd.DataFrame({"a": GRID[:, 0], "b": GRID[:, 1].astype(int), "c": GRID[:, 2] > 1, "y": LABELS})
        table["kept"], columns = table.index >= 130, ["a", "b", "c"]
        frame = dd.from_pandas(table, npartitions=5)
        table, frame = table[table.kept], frame[frame.kept]
        whole = nearkin.KNeighborsClassifier().fit(table[columns], table.y)
        sharded = nearkin.KNeighborsClassifier().fit(frame[columns], frame.y)
        assert (sharded.feature_names_in_.tolist(), sharded.n_samples_fit_) == (columns, 470)
        for fitted in (whole, sharded):
            assert_same(fitted.predict(frame[columns]), whole.predict(table[columns]))
            with pytest.raises(ValueError, match="feature names should match"):
                fitted.predict(frame[columns[::-1]])
        labelled = frame.assign(guess=sharded.predict(frame[columns])).compute()
        assert labelled.guess.tolist() == whole.predict(table[columns]).tolist()

    @pytest.mark.parametrize("fetched", [2**20, 0], ids=["on the client", "on the workers"])
    @pytest.mark.parametrize(
        ("search", "y", "given"),
        [
            (nearkin.KNeighborsClassifierCV(class_weight="balanced"), LABELS, {}),
            (nearkin.KNeighborsClassifierCV([1, 8], cv=2, scoring="f1_macro"), LABELS, {}),
            (
                nearkin.KNeighborsClassifierCV([1, 8], cv=[UNSEEN_CLASS], scoring="matthews_corrcoef"),
                LABELS,
                {},
            ),
            (nearkin.KNeighborsRegressorCV([3, 9], metric=["l1", "l2"]), VALUES, {"groups": LABELS}),
            (
                nearkin.KNeighborsRegressorCV(
                    [80, 90], cv=ShuffleSplit(1, random_state=0), scoring="neg_mean_absolute_error"
                ),
                VALUES,
                {"sample_weight": WEIGHTS},
            ),
        ],
    )
    def test_tuning(self, search, y, given, fetched, monkeypatch):
        monkeypatch.setattr(tuning, "_MOST_FETCHED", fetched)
        whole = clone(search).fit(GRID, y, **given)
        sharded = clone(search).fit(
            chunked(GRID), chunked(y), **{name: chunked(given[name]) for name in given}
        )
        scores = (fitted.cv_results_["mean_test_score"] for fitted in (sharded, whole))
        np.testing.assert_allclose(*scores, rtol=0 if fetched else 1e-12)
        assert sharded.best_params_ == whole.best_params_
        assert_same(sharded.predict(lazy_queries()), whole.predict(QUERIES))


class TestWorkers:
    def test_shards_are_indexed_once(self, client):
        with recorded_tasks(client) as tasks:
            search = nearkin.KNeighborsClassifierCV().fit(chunked(GRID), chunked(LABELS))
            search.predict(QUERIES)
            search.predict(None).compute()
        assert tasks_run(tasks)["Shard"] == 5

    def test_searches_prefer_the_worker_that_holds_their_shard(self, client):
        def preferences(dask_scheduler):
            searches = [task for task in dask_scheduler.tasks.values() if task.prefix.name == "search"]
            return [(len(task.worker_restrictions or ()), task.loose_restrictions) for task in searches]

        kept = dask.persist(*Index(chunked(GRID)).query(chunked(QUERIES, 40), 3))
        wait(kept)
        assert client.run_on_scheduler(preferences) == [(1, True)] * 5

    def test_a_model_is_sent_once_and_follows_its_settings(self, client):
        model = nearkin.KNeighborsRegressor(3, n_jobs=-1).fit(GRID, VALUES)
        with recorded_tasks(client) as tasks:
            for _ in range(2):
                model.predict(chunked(QUERIES, 4)).compute()
        assert tasks_run(tasks)["load_model"] == 1
        earlier, expected = model.predict(lazy_queries()), model.predict(QUERIES)
        assert_same(model.set_params(n_neighbors=9).predict(lazy_queries()), model.predict(QUERIES))
        assert_same(earlier, expected)

    def test_workers_start_no_threads_of_their_own(self, client):
        def our_threads():
            import threading

            return [thread.name for thread in threading.enumerate() if thread.name.startswith("nearkin")]

        X = rng.random((30_000, 3))
        for rows in (X, chunked(X, 30_000)):
            nearkin.KNeighborsRegressor(n_jobs=4).fit(rows, X[:, 0]).predict(chunked(X, 30_000)).compute()
        assert not any(client.run(our_threads).values())

    def test_the_cluster_listens_on_loopback_alone(self, client):
        processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
        sockets = [one for process in processes for one in process.net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}

    def test_a_killed_worker_costs_only_time(self, client, tmp_path):
        def held_back(block, block_id=None):
            if block_id[0] == 3:
                (tmp_path / "reached").touch()
                while not (tmp_path / "killed").exists():
                    time.sleep(0.01)
            return block

        whole = nearkin.KNeighborsRegressor().fit(GRID, VALUES)
        sharded = nearkin.KNeighborsRegressor().fit(chunked(GRID, 50), chunked(VALUES))
        Q = chunked(QUERIES, 5).map_blocks(held_back, meta=QUERIES[:0])
        jobs = client.compute([sharded.predict(Q), whole.predict(Q)])
        while not (tmp_path / "reached").exists() and not any(job.done() for job in jobs):
            time.sleep(0.01)
        held = {
            worker: sum("Shard" in str(key) for key in keys) for worker, keys in client.has_what().items()
        }
        victim = max(held, key=held.get)
        os.kill(
            client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.workers[victim].pid), signal.SIGKILL
        )
        (tmp_path / "killed").touch()
        for job in jobs:
            assert_same(job.result(timeout=120), whole.predict(QUERIES))
        assert held[victim] > 0
        assert victim not in client.nthreads()


def test_our_own_cluster_leaves_the_threads_of_this_process_alone(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with local_cluster(workers=1, threads=2) as cluster, Client(cluster) as client:
        assert list(client.run(os.getenv, "OMP_NUM_THREADS").values()) == ["1"]
        assert thread_total() == 2
        assert "OMP_NUM_THREADS" not in os.environ


def test_without_a_cluster_dask_uses_threads():
    sharded = pickle.loads(pickle.dumps(nearkin.KNeighborsClassifier().fit(chunked(GRID), LABELS)))
    assert_same(sharded.predict(QUERIES), nearkin.KNeighborsClassifier().fit(GRID, LABELS).predict(QUERIES))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A table whole and in parts, whose types (in Parquet) or order of columns (in CSV) differ."""
    folder, rows = tmp_path_factory.mktemp("files"), np.random.default_rng(1).integers(0, 50, (3000, 2))
    table = pl.DataFrame(
        {"a": rows[:, 0] * 1.0, "b": rows[:, 1], "y": np.where(rows[:, 0] > 20, "up", "down")}
    )
    table.write_parquet(folder / "whole.parquet")
    table.cast(pl.String).write_csv(folder / "whole.csv")
    for name in ("parquet", "csv"):
        (folder / name).mkdir()
        (folder / name / "_SUCCESS").touch()
    for number, part in [(2, table[:2500]), (9, table[:0]), (10, table[2500:])]:
        part.cast({"a": int if number == 2 else float}).write_parquet(
            folder / f"parquet/part.{number}.parquet"
        )
        part[["y", "b", "a"] if number == 10 else table.columns].write_csv(folder / f"csv/part.{number}.csv")
    plain = {"k": 3, "scale": "none", "metric": "euclidean", "weights": "uniform"}
    nearkin.fit(table[:150], "y", **plain).save(folder / "model")
    return folder


@pytest.fixture
def run(files, capsys, monkeypatch):
    """Run a command in the folder of those files, and return its exit code, output and messages."""
    monkeypatch.chdir(files)

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run


class TestCommands:
    @pytest.mark.parametrize(("parts", "whole"), [("parquet", "whole.parquet"), ("csv/*.csv", "whole.csv")])
    def test_predict(self, run, cluster, parts, whole):
        code, expected, _ = run(f"predict model {whole}")
        assert (code, len(expected.splitlines())) == (0, 3001)
        assert run(f"predict model {parts}")[1] == expected
        assert run(f"predict model {parts} --scheduler {cluster.scheduler_address}")[1] == expected

    @pytest.mark.parametrize("queries", [False, True])
    def test_neighbors(self, run, cluster, tmp_path, queries):
        command = f"neighbors parquet -k 2 {'--query parquet' * queries} -o {tmp_path}/"
        run(f"{command}here.csv")
        run(f"{command}there.csv --scheduler {cluster.scheduler_address}")
        found = pl.read_csv(tmp_path / "there.csv")
        assert found.equals(pl.read_csv(tmp_path / "here.csv"))
        expected = nearkin.neighbors("whole.parquet", "whole.parquet" if queries else None, k=2)
        for side in ("", "neighbor_"):
            lines = found[f"{side}line"] + 2500 * (found[f"{side}file"] == "part.10.parquet").cast(int)
            assert lines.to_list() == expected[f"{side}line"].to_list()

    def test_a_local_cluster(self, run, tmp_path):
        assert run(f"predict model parquet --workers 1 -o {tmp_path}/out.parquet")[0] == 0
        predicted = pl.read_parquet(tmp_path / "out.parquet")["prediction"]
        assert predicted.to_list() == nearkin.load("model").predict("whole.parquet").tolist()

    def test_warnings_come_back_and_failure_writes_nothing(self, run, cluster, tmp_path):
        (tmp_path / "1.csv").write_text("a,b\n" + "1,2\n" * 50 + "oops,3\n")
        command = (
            f"predict model {tmp_path}/?.csv -o {tmp_path}/out.csv --scheduler {cluster.scheduler_address}"
        )
        assert "'oops' on line 52 of 1.csv" in run(command)[2].replace('"', "'")
        before = (tmp_path / "out.csv").read_text()
        (tmp_path / "2.csv").write_text("a,c\n1,2\n")
        code, _, message = run(command)
        assert (code, (tmp_path / "out.csv").read_text()) == (1, before)
        assert "2.csv and 1.csv differ in their columns" in message
        assert len(list(tmp_path.iterdir())) == 3

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ("absent/*.csv", "no Parquet or CSV file that matches"),
            ("csv -o csv/part.2.csv", "is an input"),
            ("csv --workers 0", "at least 1"),
            ("csv --workers 1 --scheduler 127.0.0.1:0", "not both"),
        ],
    )
    def test_bad_options(self, run, options, message):
        code, _, said = run(f"predict model {options}")
        assert code == 1
        assert message in said

    @pytest.mark.parametrize("place", ["scheduler", "worker"])
    def test_another_python_is_sent_no_code(self, run, cluster, monkeypatch, place):
        def with_another_python(client, real=Client.get_versions):
            versions = real(client)
            found = versions["scheduler"] if place == "scheduler" else [*versions["workers"].values()][-1]
            found["host"]["python"] = "3.9.1.final.0"
            return versions

        monkeypatch.setattr(Client, "get_versions", with_another_python)
        for sends_code in ("run", "run_on_scheduler", "submit", "register_plugin"):
            monkeypatch.delattr(Client, sends_code)
        code, _, message = run(f"predict model csv --scheduler {cluster.scheduler_address}")
        assert code == 1
        assert message.startswith(f"Error: The cluster needs Python 3.{sys.version_info.minor}, but ")
        assert message.endswith(" has 3.9.\n")

    def test_an_unreachable_scheduler(self, run, monkeypatch):
        monkeypatch.setattr("nearkin.cluster.client.CONNECT_SECONDS", 0.2)
        with socket.socket() as reserved:
            reserved.bind(("127.0.0.1", 0))
            address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        code, _, message = run(f"predict model csv --scheduler {address}")
        assert code == 1
        assert message.startswith(f"Error: Cannot reach a Dask scheduler at {address}")

    def test_only_a_cluster_needs_dask(self, files):
        program = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
import nearkin.cli
nearkin.KNeighborsRegressorCV(1).fit([[0], [1], [2]], [0, 1, 2]).score([[0], [1]], [0, 1])
nearkin.cli.app(["predict", "model", "csv"], standalone_mode=False)
nearkin.cli.main(["predict", "model", "csv", "--workers", "2"])
"""
        environment = os.environ | {"PYTHONPATH": str(Path(nearkin.__file__).parents[1])}
        done = subprocess.run(
            [sys.executable, "-c", program], cwd=files, env=environment, capture_output=True, text=True
        )
        assert (done.returncode, len(done.stdout.splitlines())) == (1, 3001)
        assert "pip install 'nearkin[dask]'" in done.stderr


@pytest.mark.parametrize("end", ["close", "restart"])
def test_shards_that_went_with_their_client_ask_to_be_fitted_again(end):
    # The workers are threads, since Dask's restart of a worker process can hang on a busy machine.
    with pytest.importorskip("distributed").Client(
        processes=False, protocol="inproc://", n_workers=1, dashboard_address=None
    ) as client:
        index, model = Index(chunked(GRID)), nearkin.KNeighborsClassifier().fit(chunked(GRID), LABELS)
        if end == "close":
            client.close()
        else:
            client.restart(wait_for_workers=False)
        for attempt in (index.query, model.predict, model.kneighbors):
            for Q in (QUERIES, lazy_queries(), None):
                with pytest.raises(RuntimeError, match="Fit again"):
                    attempt(Q)
