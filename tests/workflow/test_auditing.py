"""`audit` finds what was planted, says why, and says little of a clean table."""

from html import unescape

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.workflow.auditing.votes import KS, Blend

ROWS = 600


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    height = rng.normal(170, 10, ROWS).round(1)

    def words():
        return ["".join(letters).title() for letters in rng.choice(list("abdeiklmnorstu"), (ROWS, 6))]

    return pl.DataFrame(
        {
            "id": [f"P{row}" for row in range(ROWS)],
            "name": list(map(" ".join, zip(words(), words(), strict=True))),
            "height": height,
            "weight": (height - 100 + rng.normal(0, 2, ROWS)).round(1),
            "income": rng.lognormal(10, 1, ROWS).round(),
            "town": rng.choice(["Leeds", "York", "Hull"], ROWS),
            "size": np.where(height > 170, "large", "small"),
        }
    )


@pytest.fixture(scope="module")
def spoilt(clean):
    """The tallest has the wrong size, the shortest a tall person's weight, and row 5 has two more copies."""
    rows = clean.to_dicts()
    rows[clean["height"].arg_max()]["size"] = "small"
    rows[clean["height"].arg_min()]["weight"] = 85.0
    rows[5]["name"] = "<b>Ada</b> Lovelace"
    rows.append(rows[5] | {"id": "X1", "name": "<B>ADA</B>  LOVELACE", "income": None})
    rows.append(rows[5] | {"id": "X2", "name": "<b>Ada</b> Lovelase"})
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def result(spoilt):
    return nearkin.Audit(spoilt, "size")


def test_each_planted_fault_comes_first_with_its_evidence(clean, result):
    found = result.findings
    assert found.columns[:5] == ["line", "id", "finding", "score", "evidence"]
    assert found["score"].is_sorted(descending=True) and found["score"].is_between(0.5, 1).all()
    label, outlier = (found.filter(finding=kind).row(0, named=True) for kind in ("label", "outlier"))
    assert label["position"] == clean["height"].arg_max()
    assert label["evidence"] == "size is 'small', but 10 of its 10 nearest rows have 'large'."
    assert all(clean["size"][int(line) - 1] == "large" for line in label["neighbors"].split(","))
    assert outlier["position"] == clean["height"].arg_min() and "weight is 85," in outlier["evidence"]
    copies = found.filter(finding="duplicate")
    assert copies["id", "group"].rows() == [("P5", 1), ("X1", 1), ("X2", 1)]
    assert copies["evidence"][2].startswith("Equals row 6 in 5 of 6 columns; name is '<b>Ada</b> Lovelase'")


def test_a_clean_table_gets_few_findings(clean):
    found = nearkin.audit(clean, "size")
    assert len(found) <= 0.02 * ROWS and "duplicate" not in found["finding"]


def test_row_order_and_threads_change_nothing(spoilt, result):
    found = nearkin.audit(spoilt.reverse(), "size", n_jobs=3)
    assert sorted(found["id", "finding", "score"].rows()) == sorted(
        result.findings["id", "finding", "score"].rows()
    )


def test_a_wrong_number_is_a_label(clean):
    table = clean.with_columns(clean["weight"].clone().scatter(7, clean["weight"][7] + 30))
    assert nearkin.audit(table, "weight", find="label")["id"].to_list() == ["P7"]


def test_a_rare_class_that_nothing_predicts_is_not_doubted(clean):
    table = clean.with_columns(rare=np.random.default_rng(1).random(ROWS) < 0.05)
    assert len(nearkin.audit(table, "rare", find="label")) < table["rare"].sum() / 4


def test_rows_that_are_equal_by_chance_or_by_subject_are_no_duplicates():
    rng = np.random.default_rng(0)
    answers = pl.DataFrame(rng.integers(3, size=(ROWS, 5)))
    visits = pl.DataFrame(np.hstack([rng.normal(size=(100, 8)).repeat(6, 0), rng.normal(size=(ROWS, 1))]))
    assert answers.is_duplicated().mean() > 0.5
    assert nearkin.audit(answers, find="duplicate").is_empty()
    assert nearkin.audit(visits, find="duplicate").is_empty()


def test_many_copies_do_not_hide_each_other(clean):
    table = pl.concat([clean, clean[:300], *[clean[:1]] * 20]).drop("id")
    found = nearkin.audit(table, find="duplicate")
    assert set(found["position"]) == set(np.flatnonzero(table.is_duplicated()))
    assert found["group"].n_unique() == 300


def test_a_lower_score_lists_more(spoilt, result):
    usual, more = (
        result.findings.filter(finding="outlier"),
        nearkin.audit(spoilt, "size", find="outlier", min_score=0.2),
    )
    assert len(more) > len(usual) and more.head(len(usual)).equals(usual)


def test_the_share_of_wrong_labels_is_recovered():
    rng = np.random.default_rng(0)
    logs = np.concatenate([rng.normal(0, 3, (len(KS), 6000, 3)), np.full((1, 6000, 3), np.log(1 / 3))])
    weights = np.array([1.0, 0.5, 0, 2, 0])
    labels = (np.tensordot(weights, logs, 1) + rng.gumbel(size=(6000, 3))).argmax(axis=1)
    swapped = rng.random(6000) < 0.05
    labels = (labels + swapped * rng.integers(1, 3, 6000)) % 3
    blend = Blend.fit(logs, labels)
    assert blend.noise == pytest.approx(0.05, abs=0.01)
    np.testing.assert_allclose(blend.weights, weights, atol=0.2)
    odds = blend.odds(logs, labels)
    assert (odds / (1 + odds))[odds > 1].mean() == pytest.approx(swapped[odds > 1].mean(), abs=0.05)


def test_both_reports_show_the_findings_as_text(spoilt, result, tmp_path):
    result.report(tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "<b>Ada" not in page and "<b>Ada</b> Lovelase" in unescape(page)
    nearkin.fit(spoilt, "size", k=5, scale="standard").report(tmp_path / "fit.html")
    fit_page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    for kind in ("label", "outlier"):
        first = result.findings.filter(finding=kind).row(0, named=True)
        for one in (page, fit_page):
            assert f"<b>row {first['line']}</b>: {first['evidence'][:12]}" in unescape(one)


def test_a_dropped_column_stays_out(spoilt):
    assert not nearkin.audit(spoilt, drop="name", min_score=0.3)["evidence"].str.contains("Ada").any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"find": "label"}, "--target"),
        ({"find": "typo"}, "label, outlier, duplicate"),
        ({"min_score": 1}, "between 0 and 1"),
    ],
)
def test_a_wrong_option_is_named(clean, options, message):
    with pytest.raises(ValueError, match=message):
        nearkin.audit(clean, **options)
