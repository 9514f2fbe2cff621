"""Small tables with a known structure, and models that several tests share."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin


def _shops(rows, seed=0):
    """Sales follow size and region, and `busy` follows sales. The noise is larger for large shops."""
    rng = np.random.default_rng(seed)
    size, region = rng.uniform(20, 200, rows), rng.integers(3, size=rows)
    sales = 100 + size + 40 * region + rng.normal(size=rows) * size / 10
    return pl.DataFrame(
        {
            "shop_id": [f"S{seed}-{row:05}" for row in range(rows)],
            "size": size,
            "region": np.array(["north", "south", "west"])[region],
            "noise": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows))).fill_nan(
                None
            ),
            "sales": sales,
            "busy": np.where(sales > 250, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def shops():
    return _shops


@pytest.fixture(scope="session")
def regressor():
    return nearkin.fit(_shops(400), "sales", drop="busy")


@pytest.fixture(scope="session")
def classifier():
    return nearkin.fit(_shops(200), "busy", drop="sales")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"
