"""Gaps are filled well, in the column's own terms, and nothing else changes."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.tables import TableWarning
from nearkin.workflow.gaussian import Gaussian


def blanked(table, names, share=0.15):
    rng = np.random.default_rng(1)
    return table.with_columns(
        table[name].set(pl.Series(rng.random(len(table)) < share), None) for name in names
    )


@pytest.fixture(scope="module")
def whole(shops):
    table = shops(600).drop("noise")
    opened = [date(2020, 1, 1) + timedelta(int(size)) for size in table["size"]]
    return table.with_columns(
        pl.col("region").cast(pl.Categorical), pl.col("sales").cast(pl.Int32), day=pl.Series(opened)
    )


@pytest.fixture(scope="module")
def gappy(whole):
    return blanked(whole, ["region", "sales", "day"])


@pytest.fixture(scope="module")
def result(gappy):
    return nearkin.Imputation(gappy, mark=True)


def test_only_the_gaps_change(gappy, result):
    assert result.frame.columns == [*gappy.columns, "region_filled", "sales_filled", "day_filled"]
    for cells in gappy:
        filled = result.frame[cells.name]
        assert filled.dtype == cells.dtype and not filled.has_nulls()
        assert filled.filter(cells.is_not_null()).equals(cells.drop_nulls())
    assert result.frame["sales_filled"].equals(gappy["sales"].is_null())


def test_the_stated_errors_come_true(whole, gappy, result):
    assert result.summary["kind"].to_list() == ["category", "number", "date"]
    for name, kind, filled, _, error, baseline in result.summary.rows():
        truth, guess = (one[name].filter(gappy[name].is_null()) for one in (whole, result.frame))
        misses = truth != guess if kind == "category" else (truth.to_physical() - guess.to_physical()).abs()
        assert filled == len(truth)
        assert misses.mean() == pytest.approx(error, rel=0.4)
        assert error < baseline / 2


def test_noise_gets_no_flattering_score():
    rng = np.random.default_rng(0)
    table = blanked(pl.DataFrame(rng.normal(size=(400, 4))), [f"column_{i}" for i in range(4)], 0.3)
    summary = nearkin.Imputation(table).summary
    assert 0.97 < (summary["error"] / summary["baseline"]).mean() < 1.1


def test_row_order_and_threads_change_nothing(gappy, result):
    assert nearkin.impute(gappy.reverse(), mark=True, n_jobs=3).reverse().equals(result.frame)


def test_a_files_cells_keep_their_form(tmp_path):
    rows = [
        [
            f"{i % 20},50 €",
            f"{1 + i % 20:02}.03.2024",
            f"{i % 20 + 30}",
            "007" * (i % 2) or "012",
            "x" * (i % 2),
        ]
        for i in range(120)
    ]
    rows[3][0], rows[45][1], rows[8][2] = "NA", "", "<5"
    for row in rows[60:63]:
        row[2] = "-999"
    path = tmp_path / "prices.csv"
    path.write_text(
        "\n".join(map(";".join, [["price", "day", "age", "zip", "paid"], *rows])), encoding="utf-8"
    )
    with pytest.warns(TableWarning, match="<5"):
        result = nearkin.Imputation(path)
    rows[3][0], rows[45][1] = "3,50 €", "06.03.2024"
    for at in range(60, 63):
        rows[at][2] = str(at - 30)
    assert result.cells.fill_null("").rows() == list(map(tuple, rows))
    assert result.frame.row(3) == (3.5, "04.03.2024", "33", "007", "x")
    assert any("'paid'" in note and "ticked" in note for note in result.notes)


def test_only_and_what_cannot_be_filled(gappy):
    filled = nearkin.impute(gappy, only="sales")
    assert filled.drop("sales").equals(gappy.drop("sales")) and not filled["sales"].has_nulls()
    with pytest.raises(ValueError, match="Cannot fill 'shop_id', which is dropped"):
        nearkin.impute(gappy, only="shop_id")
    few = nearkin.Imputation({"a": [1.5, 2.5, None], "b": [1.5, 3.5, 4.0]})
    assert few.frame["a"].to_list() == [1.5, 2.5, None] and "fewer than 5" in few.notes[0]
    assert "no other column" in nearkin.Imputation(gappy["shop_id", "sales"]).notes[0]


def test_first_guesses_are_conditional_means():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(2000, 5)) @ rng.normal(size=(5, 5)) + 10
    X = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    gaussian = Gaussian.fit(X)
    covariance = gaussian.correlation * np.outer(gaussian.unit, gaussian.unit)
    np.testing.assert_allclose(covariance, np.cov(truth.T), atol=0.05 * covariance.max())
    for row, filled in zip(X[:50], gaussian.fill(X), strict=False):
        seen = ~np.isnan(row)
        weights = np.linalg.solve(covariance[np.ix_(seen, seen)], (row - gaussian.mean)[seen])
        np.testing.assert_allclose(filled, gaussian.mean + covariance[:, seen] @ weights)
