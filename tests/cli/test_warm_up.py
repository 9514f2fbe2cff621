"""After `nearkin warm-up`, searches compile nothing."""

import pytest
from engine import run_python

from nearkin.kernels.compiler.jit import writable_folder


def test_the_command_fills_the_folder_that_it_names(run):
    result = run("warm-up --metric braycurtis")
    folder = writable_folder()
    assert (result.code, folder.name in result.out.replace("\n", "")) == (0, True)
    assert len(list(folder.glob("*all_pairs_braycurtis-*"))) >= 3  # one for each type of row


@pytest.mark.long
def test_indexed_searches_and_loaded_models_need_no_further_kernel():
    code = """
        import numpy as np
        import nearkin
        from nearkin.kernels.compiler import jit
        from nearkin.search.warming import warm_up
        from nearkin.workflow.warming import warm_up_models

        warm_up("haversine"), warm_up_models()
        jit._DiskCache.load_overload = None  # Any kernel that is not in memory yet now raises.
        places = np.random.default_rng(0).random((30_000, 2))
        for backend in ("tree", "scan"):
            index = nearkin.Index(places, "haversine", backend=backend)
            index.query(places[:999]), index.count(places[:999], 0.01)
        model = nearkin.KNeighborsClassifier(metric="haversine").fit(places, places[:, 0] > 0.5)
        print(*model.predict([[0.1, 0.5], [0.9, 0.5]]))
    """
    assert run_python(code)[0].split() == ["False", "True"]


def test_an_unknown_metric_or_a_cache_that_cannot_be_written_is_an_error(run, monkeypatch):
    assert "Unknown metric 'cosin'" in run("warm-up --metric l2,cosin").err
    monkeypatch.setattr("nearkin.kernels.compiler.jit._folder", lambda: None)
    result = run("warm-up")
    assert (result.code, "Set NEARKIN_CACHE_DIR" in result.err) == (1, True)
