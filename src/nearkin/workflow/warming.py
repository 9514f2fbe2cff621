"""Compile the kernels that vote and that learn a distance, by fitting two small models."""

import numpy as np

from nearkin.workflow.fitting import fit


def warm_up_models() -> None:
    """Leave in the cache what the estimators and `fit` need beside a search."""
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=400) for name in "abcdef"}
    for target in (columns["a"] > 0, columns["a"] + columns["b"]):
        table = columns | {"target": target}
        fit(table, "target").predict(table)
