"""The quick screen for columns that predict the target alone rules out none that the full test would name."""

import numpy as np
import pytest

from nearkin.tables import Column
from nearkin.workflow.rows import Rows
from nearkin.workflow.validation import notices


def leaky_rows(rng):
    count, classes = int(10 ** rng.uniform(1.1, 2.8)), int(rng.choice([0, 0, 2, 3, 12, 40]))
    targets = rng.zipf(1.5, count) % classes if classes else rng.lognormal(0, rng.uniform(0.1, 2), count)
    noise = rng.normal(size=(count, 6)) * [0, 0.01, 0.05, 0.2, 1, 100]
    values = (targets[:, None] + noise).round(rng.integers(4))
    values[rng.random(values.shape) < rng.choice([0, 0.01])] = np.nan
    return Rows(values, targets, classes, np.arange(count) // rng.choice([1, 1, 2]), np.arange(count))


@pytest.mark.parametrize("seed", range(3))
def test_the_screen_changes_no_notice(seed, monkeypatch):
    rng, columns = np.random.default_rng(seed), [Column(name, "number") for name in "abcdef"]
    tables = [rows for rows in (leaky_rows(rng) for _ in range(100)) if np.ptp(rows.targets)]
    screened = [notices.lone_predictors(rows, columns) for rows in tables]
    monkeypatch.setattr(notices, "_ERROR_IN_ORDER", np.inf)
    assert screened == [notices.lone_predictors(rows, columns) for rows in tables]
    assert 50 < sum(map(len, screened)) < 500
