"""A type checker catches users' slips, and knows what our functions return."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

PROGRAM = """
import numpy as np
import nearkin
from nearkin import KDTree, Neighbors, plots, tables

X = np.zeros((9, 2))
found: Neighbors = nearkin.Index(X, "cosine").nearest(X, 1)
nearkin.Index(X, lambda a, b: 0.0)
fitted: nearkin.KNeighborsClassifier = nearkin.KNeighborsClassifier(metric="l1").fit(X, X[:, 0])
nearkin.fit("a.csv", "y", metric=["euclidean", "cosine"])
nearkin.Indx(X)  # wrong
nearkin.Index(X, metric="cosin")  # wrong
nearkin.KNeighborsRegressor(metric="cosin")  # wrong
nearkin.fit("a.csv", "y", metric="cosin")  # wrong
nearkin.neighbors("a.csv", metric="cosin")  # wrong
nearkin.KNeighborsRegressorCV(metric=["l1", "cosin"])  # wrong
# mypy lets a subclass of scikit-learn's untyped classes pass for any type, so these go on to a method.
a: str = nearkin.KNeighborsClassifier().fit(X, X[:, 0]).score(X, X[:, 0])  # wrong
b: str = nearkin.KNeighborsRegressorCV().fit(X, X[:, 0]).score(X, X[:, 0])  # wrong
"""


def test_mypy_finds_the_slips_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nmypy_path = {Path(nearkin.__file__).parents[1]}\n")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program\.py:(\d+): error", output))) == wrong, output
