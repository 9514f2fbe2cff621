"""Each recipe of docs/integrations.md runs as it is written, and agrees with the library's own search."""

import importlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

PAGE = (Path(__file__).parents[1] / "docs/integrations.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^#+ (.*)\n(?:(?!#|```).*\n)*```python\n((?s:.*?))```", PAGE, re.MULTILINE))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a recipe, and return its names. `make test-integrations` lets no missing library skip it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())

    def run(title, library):
        (importlib.import_module if os.environ.get("ALL_INTEGRATIONS") else pytest.importorskip)(library)
        names = {}
        exec(RECIPES["Integrations"] + RECIPES[title], names)
        return type("Names", (), names)

    return run


def assert_same_graph(ours, theirs):
    assert_allclose(sparse.csr_array(ours).toarray(), sparse.csr_array(theirs).toarray(), atol=1e-4)


def test_every_recipe_is_run():
    assert len(RECIPES) == PAGE.count("```python")
    tests = {f"test_{title.lower().replace('-', '_')}" for title in RECIPES if title != "Integrations"}
    assert tests <= set(globals())


def test_scanpy(run):
    recipe = run("scanpy", "scanpy")
    own = recipe.scanpy.AnnData(recipe.X)
    recipe.scanpy.pp.neighbors(own, 15, transformer="sklearn")
    assert_same_graph(recipe.cells.obsp["connectivities"], own.obsp["connectivities"])


def test_umap(run):
    recipe = run("UMAP", "umap")
    own = recipe.umap.UMAP(n_neighbors=15, transform_mode="graph").fit(recipe.X)  # exact on so few rows
    assert_same_graph(recipe.reducer.graph_, own.graph_)
    assert np.isfinite(recipe.embedding).all()


def test_opentsne(run):
    recipe = run("openTSNE", "openTSNE")
    own = recipe.openTSNE.affinity.PerplexityBasedNN(recipe.X, perplexity=30, method="exact")
    assert_same_graph(recipe.affinities.P * len(recipe.X), own.P * len(recipe.X))
    assert np.isfinite(recipe.embedding).all()


def test_dbscan(run):
    recipe = run("DBSCAN", "sklearn")
    assert len(set(recipe.labels)) > 1
    assert_array_equal(recipe.labels, recipe.DBSCAN(4.0).fit_predict(recipe.X))
    with_itself = recipe.nearkin.radius_neighbors_graph(recipe.X, 4.0, mode="distance", include_self=True)
    assert_array_equal(recipe.labels, recipe.DBSCAN(4.0, metric="precomputed").fit_predict(with_itself))


def test_imbalanced_learn(run):
    recipe = run("imbalanced-learn", "imblearn")
    own = recipe.SMOTE(k_neighbors=5, random_state=0).fit_resample(recipe.X, recipe.y)
    assert_array_equal(recipe.X_balanced, own[0])


def test_onnx(run):
    recipe = run("ONNX", "skl2onnx")
    evaluator = importlib.import_module("onnx.reference").ReferenceEvaluator("knn.onnx")
    Q = recipe.X[:40] + 0.1
    labels, shares = evaluator.run(None, {"X": Q})
    assert_array_equal(labels, recipe.model.predict(Q))
    assert_allclose(shares, recipe.model.predict_proba(Q))


def test_mlflow(run):
    recipe = run("MLflow", "mlflow")
    assert Path("knn/model.skops").exists()
    assert type(recipe.loaded) is type(recipe.model)
    assert_array_equal(recipe.loaded.predict_proba(recipe.X), recipe.model.predict_proba(recipe.X))
