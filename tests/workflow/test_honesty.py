"""The headline score is one that new rows would bear out."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification

import nearkin
from nearkin.workflow.tuning import tuner as tuning

QUICK = {"scale": "standard", "metric": "euclidean"}


def noise(rows, columns, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(rng.normal(size=(rows, columns))).with_columns(y=rng.permutation(rows) % 2)


def notes(model):
    return " ".join(model.summary["notes"])


def test_shuffled_labels_score_at_chance_though_the_best_setting_looks_better():
    summaries = [nearkin.fit(noise(80, 12, seed), "y").summary for seed in range(8)]
    best_settings = [max(entry["score"] for entry in summary["sweep"]) for summary in summaries]
    assert np.mean([summary["score"] for summary in summaries]) == pytest.approx(0.5, abs=0.05)
    assert np.mean(best_settings) > 0.57


def test_a_shuffled_quantity_explains_nothing_and_says_so():
    table = noise(300, 10, 0).with_columns(y=np.random.default_rng(1).normal(size=300))
    model = nearkin.fit(table, "y")
    assert model.summary["score"] < 0.05
    assert "not clearly better than always guessing the mean" in notes(model)


def test_each_scored_row_is_predicted_by_a_whole_tuning_that_never_saw_it(shops, monkeypatch):
    tune, runs = tuning.Tuner.tune, []

    def recording(self, rows, tracker):
        runs.append((rows.lines, tuned := tune(self, rows, tracker)))
        return tuned

    monkeypatch.setattr(tuning.Tuner, "tune", recording)
    model = nearkin.fit(shops(100), "sales", drop="busy")
    scored = model.training.take(model.held_out.rows)
    expected = np.full(100, np.nan)
    for lines, tuned in runs:
        unseen = ~np.isin(scored.lines, lines)
        expected[unseen] = tuned.predictor.predict(scored.values[unseen])
    assert sorted(len(lines) for lines, _ in runs) == [80] * 5 + [100]
    np.testing.assert_array_equal(model.held_out.predictions, expected)


def test_new_rows_bear_the_score_out(regressor, classifier, shops):
    for model in (regressor, classifier):
        low, high = model.summary["interval"]
        assert low < model.evaluate(shops(3000, seed=1))["score"] < high + 0.01  # the folds had fewer rows


def test_a_perfect_score_on_few_rows_keeps_its_doubt():
    table = {"x": [*np.linspace(0, 1, 10), *np.linspace(5, 6, 10)], "y": ["a"] * 10 + ["b"] * 10}
    summary = nearkin.fit(table, "y").summary
    assert summary["score"] == 1
    assert summary["interval"] == pytest.approx([0.8389, 1], abs=1e-4)  # Wilson's interval for 20 of 20


def test_copies_are_kept_but_held_out_together():
    model = nearkin.fit(pl.concat([noise(150, 4, 0)] * 2), "y", **QUICK)
    assert model.summary["rows"] == 300
    assert model.summary["score"] < 0.62
    assert "150 rows repeat" in notes(model) and "held out together" in notes(model)


def test_equal_rows_of_a_discrete_table_vote_for_each_other():
    bits = np.random.default_rng(0).integers(2, size=(400, 4))
    model = nearkin.fit(pl.DataFrame(bits).with_columns(y=bits.sum(axis=1) % 2), "y", **QUICK)
    assert model.summary["score"] == 1  # every other pattern nearby has the other parity
    assert "Chance explains" in notes(model)


def test_the_order_of_tied_rows_favours_no_class():
    table = {"x": ["a"] * 500 + ["b"] * 500, "y": ([0] * 100 + [1] * 400) + ([0] * 400 + [1] * 100)}
    for seed in range(3):
        model = nearkin.fit(table, "y", k=25, seed=seed, **QUICK)
        assert model.predict({"x": ["a", "b"]}).tolist() == [1, 0]


def test_groups_are_held_out_whole():
    patients = noise(80, 3, 0).with_columns(patient=pl.format("p{}", pl.int_range(80)))
    visits = pl.concat([patients.with_columns(pl.col("column_0") + visit / 1000) for visit in range(4)])
    leaky = nearkin.fit(visits, "y", drop="patient", group=False, **QUICK).summary
    grouped = nearkin.fit(visits, "y", group="PATIENT", **QUICK).summary
    assert leaky["score"] > 0.95
    assert grouped["score"] < 0.68 and max(entry["score"] for entry in grouped["sweep"]) < 0.75
    assert grouped["dropped"] == {"patient": "names the groups"}


def test_a_plain_split_is_stratified_and_follows_the_seed(examples):
    one, same, other = (
        nearkin.fit(examples / "iris.csv", "species", test_size=0.2, seed=seed, **QUICK) for seed in (5, 5, 6)
    )
    assert np.sum(one.summary["confusion"], axis=1).tolist() == [10, 10, 10]
    lines = [set(model.training.lines[model.held_out.rows]) for model in (one, same, other)]
    assert lines[0] == lines[1] != lines[2]


@pytest.mark.parametrize("leak", [pl.col("sales") * 1.2, pl.col("sales").log()])
def test_a_column_that_alone_predicts_a_quantity_is_named(shops, leak):
    model = nearkin.fit(shops(200).with_columns(taxed=leak), "sales", **QUICK)
    assert "taxed alone predicts" in notes(model)
    assert notes(model).count("alone predicts") == 1


def test_a_category_that_alone_predicts_a_class_is_named(shops, classifier):
    table = shops(200).with_columns(staff=pl.col("busy").replace({"yes": "many", "no": "few"}))
    assert "staff alone predicts" in notes(nearkin.fit(table, "busy", drop="sales", **QUICK))
    assert "alone predicts" not in notes(classifier)


def test_a_class_that_is_never_predicted_is_named():
    X, y = make_classification(200, 4, random_state=0)
    y[0] = 2
    model = nearkin.fit(pl.DataFrame(X).with_columns(y=y), "y", k=15, **QUICK)
    assert model.summary["never_predicted"] == [2]
    assert "Never predicted" in notes(model)
