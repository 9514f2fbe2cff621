"""Compile the kernels that vote and that learn a distance, by fitting two small models."""

import tempfile
from pathlib import Path

import numpy as np

from nearkin.workflow import fit, load


def warm_up_models() -> None:
    """Leave in the cache what the estimators and `fit` need beside a search."""
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=400) for name in "abcdef"}
    for target in (columns["a"] > 0, columns["a"] + columns["b"]):
        table = columns | {"target": target}
        with tempfile.TemporaryDirectory() as folder:  # A loaded model's read-only arrays compile apart.
            fit(table, "target").save(path := Path(folder, "model.nearkin"))
            load(path).predict(table)
