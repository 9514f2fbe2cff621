"""scikit-learn's own tests, from its installed wheel, run against our classes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import sklearn

FILES = [
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_lof.py",
    "neighbors/tests/test_graph.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "impute/tests/test_knn.py",
]


def test_scikit_learn_suite(tmp_path):
    """The swap changes scikit-learn's modules, so it gets a process of its own."""
    home = Path(sklearn.__file__).parent
    (tmp_path / "pytest.ini").touch()
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    options = ["-q", "--tb=short", "-p", "swap_in", "-p", "no:cacheprovider", "-c", tmp_path / "pytest.ini"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, f"--confcutdir={home}", *(home / file for file in FILES)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), "SKLEARN_RUN_FLOAT32_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 500
    assert "xfailed" in run.stdout  # the excused tests fail only if the swap took place
