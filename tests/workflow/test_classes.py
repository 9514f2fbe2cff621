"""Probabilities, the positive class, and a class that is rare."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import nearkin
from nearkin.workflow.probabilities import Calibrator

QUICK = {"scale": "standard", "metric": "euclidean"}


def loans(rows, seed=0, offset=-3.2, labels=("good", "bad")):
    """The table, and each row's true chance of the second label."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    chance = 1 / (1 + np.exp(-offset - 1.3 * X[:, 0]))
    return pl.DataFrame(X).with_columns(y=pl.Series(labels).gather((rng.random(rows) < chance) * 1)), chance


@pytest.fixture(scope="module")
def rare():
    return nearkin.fit(loans(2000)[0], "y", **QUICK)


def test_a_rare_class_is_headlined_by_its_ranking(rare):
    summary, held_out = rare.summary, rare.held_out_table()
    is_bad, chances = (loans(2000)[0]["y"] == "bad").to_numpy(), held_out["probability_bad"].to_numpy()
    assert (summary["scoring"], summary["positive"]) == ("roc_auc", "bad")
    assert summary["score"] == pytest.approx(metrics.roc_auc_score(is_bad, chances))
    assert summary["top_tenth"] == pytest.approx(
        is_bad[np.argsort(-chances)[:200]].sum() / is_bad.sum(), abs=0.03
    )


def test_the_threshold_catches_about_as_well_as_the_best_one(rare):
    table, chance = loans(5000, seed=1)
    is_bad, answers = table["y"] == "bad", rare.predict_table(table)
    best = max(metrics.f1_score(is_bad, chance > threshold) for threshold in np.linspace(0.05, 0.5, 10))
    assert metrics.f1_score(is_bad, answers["prediction"] == "bad") > best - 0.06
    assert (
        (answers["probability_bad"] >= rare.summary["threshold"]) == (answers["prediction"] == "bad")
    ).all()


@pytest.mark.parametrize("scoring", ["recall", "precision", "f1"])
def test_a_score_of_one_class_is_that_of_the_positive_one(scoring):
    table, later = loans(800)[0], loans(500, seed=1)[0]
    model = nearkin.fit(table, "y", scoring=scoring, **QUICK)
    oracle = getattr(metrics, f"{scoring}_score")
    held_out = oracle(table["y"], model.held_out_table()["prediction"], pos_label="bad")
    assert 0.1 < model.summary["score"] == pytest.approx(held_out)
    assert model.evaluate(later)["score"] == pytest.approx(
        oracle(later["y"], model.predict(later), pos_label="bad")
    )


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(("no", "Yes"), "Yes"), ((0, 1), 1), ((False, True), True), (("lost", "won"), "lost")],
)
def test_the_positive_class_is_the_affirmative_or_else_the_rarer(labels, positive):
    assert (
        nearkin.fit(loans(100, offset=1, labels=labels)[0], "y", k=3, **QUICK).summary["positive"] == positive
    )


def test_the_user_sets_the_positive_class_and_its_threshold():
    table, later = loans(300, offset=0)[0], loans(300, seed=1, offset=0)[0]
    model = nearkin.fit(table, "y", positive="GOOD", threshold=0.8, **QUICK)
    chances = model.predict_proba(later)[:, model.classes.tolist().index("good")]
    assert ((model.predict(later) == "good") == (chances >= 0.8)).all() and 0 < (chances >= 0.8).mean() < 0.4


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("y", {"positive": "fine"}, "one of 'bad', 'good'; got 'fine'"),
        ("y", {"threshold": 30}, "between 0 and 1"),
        ("column_0", {"threshold": 0.3}, "need two classes"),
    ],
)
def test_a_wrong_option_is_named(target, options, message):
    with pytest.raises(ValueError, match=message):
        nearkin.fit(loans(50, offset=0)[0], target, **options)


def test_probabilities_are_calibrated_where_the_votes_are_not():
    model, (later, _) = nearkin.fit(loans(3000, offset=-1)[0], "y", k=3, **QUICK), loans(20_000, 1, offset=-1)
    answers = model.predict_table(later).with_columns(is_bad=later["y"] == "bad")
    unanimous = answers.filter(prediction="bad", confidence=1)
    assert unanimous["probability_bad"].mean() == pytest.approx(unanimous["is_bad"].mean(), abs=0.08)
    assert unanimous["is_bad"].mean() < 0.8
    assert answers["probability_bad"].mean() == pytest.approx(answers["is_bad"].mean(), abs=0.02)


@pytest.mark.parametrize("classes", [3, 25])
def test_probabilities_add_up_and_favour_the_prediction(classes):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(600, 2)))
    table = table.with_columns(
        y=pl.Series(np.maximum(rng.integers(classes, size=600), np.arange(600) % classes))
    )
    model = nearkin.fit(table[:500], "y", k=4, task="classification", **QUICK)
    chances, answers = model.predict_proba(table[500:]), model.predict_table(table[500:])
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert model.classes[chances.argmax(axis=1)].tolist() == answers["prediction"].to_list()
    listed = [f"probability_{label}" for label in model.classes if classes <= 20]
    assert answers.columns == ["prediction", "confidence", "far", *listed]


@pytest.mark.parametrize("seed", range(10))
def test_the_calibrator_recovers_a_distortion(seed):
    rng = np.random.default_rng(seed)
    shares, priors = rng.dirichlet([0.7, 0.4], 5000), np.array([0.7, 0.3])
    chances = Calibrator(rng.uniform(0.3, 3), rng.uniform(-1, 1), 0.1).apply(shares, priors)
    fitted = Calibrator.fit(shares, (rng.random(5000) < chances[:, 1]) * 1, priors)
    assert np.abs(fitted.apply(shares, priors) - chances).mean() < 0.025


def test_a_quantity_has_no_probabilities(regressor, shops):
    assert regressor.classes is None
    with pytest.raises(ValueError, match="is a number"):
        regressor.predict_proba(shops(3))
