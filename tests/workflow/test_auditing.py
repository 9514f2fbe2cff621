"""`audit` finds what was planted, says why, and says little of a clean table."""

import re
from html import unescape

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.workflow.auditing.labels import _least_odds
from nearkin.workflow.auditing.outliers import _remote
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
    assert len(found) <= 0.005 * ROWS and "duplicate" not in found["finding"]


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


def test_a_rounded_copy_is_found_and_a_row_that_is_merely_close_is_not():
    rng = np.random.default_rng(0)
    rows = rng.normal(38.6, 0.1, (ROWS, 5))
    rows[1], rows[3] = rows[0].round(2), rows[2] + rng.normal(0, 0.003, 5)
    assert nearkin.audit(pl.DataFrame(rows), find="duplicate")["position"].to_list() == [0, 1]


def test_rare_events_that_strike_anywhere_are_listed_less_than_swapped_labels():
    rng = np.random.default_rng(0)
    odds = np.append(np.full(40, 0.5), np.full(960, 0.01))
    assert _least_odds(odds * rng.uniform(0.9, 1, 1000), np.zeros(1000, int)) > 0.49
    assert _least_odds(odds, np.arange(1000) % 2) == 0.1


def test_an_outlier_is_not_blamed_for_what_its_neighbours_share():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {name: rng.choice(list("abcde"), 200, p=[0.6, 0.2, 0.1, 0.05, 0.05]) for name in "xyz"}
    )
    evidence = nearkin.audit(table, find="outlier", min_score=0.01)["evidence"]
    claims = [pair for one in evidence for pair in re.findall(r"is '(.)', where [\w ]+ '(.)'", one)]
    assert claims and all(own != theirs for own, theirs in claims)


def test_a_long_table_has_the_outliers_of_a_full_search():
    points = np.random.default_rng(0).standard_t(5, (6000, 3))
    remoteness = nearkin.Index(points).query(None, 10)[0].mean(axis=1)
    rows = [row for row, _, _ in _remote(points, 1.0, None)]
    assert 10 < len(rows) < 300 and set(rows) == set(np.argsort(-remoteness)[: len(rows)])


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
