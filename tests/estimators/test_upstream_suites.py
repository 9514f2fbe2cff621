"""scikit-learn's and SciPy's own tests, from their installed wheels, run against our classes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scipy
import sklearn

SCIKIT_LEARN = [
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_lof.py",
    "neighbors/tests/test_graph.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "neighbors/tests/test_kde.py",
    "neighbors/tests/test_kd_tree.py",
    "neighbors/tests/test_ball_tree.py",
    "neighbors/tests/test_neighbors_tree.py",
    "impute/tests/test_knn.py",
]


@pytest.mark.parametrize(
    ("library", "files", "folder", "least", "float32"),
    [
        pytest.param(sklearn, SCIKIT_LEARN, ".", 700, "0", id="scikit-learn"),
        pytest.param(sklearn, SCIKIT_LEARN, ".", 1000, "1", id="with float32", marks=pytest.mark.long),
        pytest.param(scipy, ["test_kdtree.py"], "spatial/tests", 200, "0", id="SciPy"),
    ],
)
def test_suite(library, files, folder, least, float32, tmp_path):
    """The swap changes the library's modules, so it gets a process of its own."""
    home = Path(library.__file__).parent / folder
    (tmp_path / "pytest.ini").touch()
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    options = ["-q", "--tb=short", "-p", "swap_in", "-p", "no:cacheprovider", "-c", tmp_path / "pytest.ini"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, f"--confcutdir={home}", *(home / file for file in files)],
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(paths),
            "SKLEARN_RUN_FLOAT32_TESTS": float32,
            "SKLEARN_TESTS_GLOBAL_RANDOM_SEED": "42",
        },
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > least
    assert "xfailed" in run.stdout  # the excused tests fail only if the swap took place
