"""What tuning tries, what it chooses, and that it always chooses the same."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_friedman1
from sklearn.decomposition import PCA
from sklearn.metrics import brier_score_loss, get_scorer, log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import nearkin
from nearkin.workflow.tuning import tuner as tuning

PLAIN = {"scale": "none", "metric": "euclidean", "weights": "uniform"}


def friedman(rows, columns=6, seed=0):
    X, y = make_friedman1(rows, columns, noise=1, random_state=seed)
    return pl.DataFrame(X).with_columns(y=y)


@pytest.mark.parametrize(("tie_break", "right"), [("shrink", [40, 44, 41, 35]), ("lowest", [40, 44, 37, 36])])
def test_cities_by_plain_leave_one_out(examples, tie_break, right):
    summary = nearkin.fit(
        examples / "cities.csv", "language", k=[1, 3, 5, 7], tie_break=tie_break, **PLAIN
    ).summary
    assert [round(entry["score"] * 75) for entry in summary["sweep"]] == right
    assert summary["settings"]["k"] == 3


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)]
)
def test_the_sweep_equals_refits_in_scikit_learn(scale, scaler):
    table = friedman(40).with_columns(pl.col("column_0") * 1000)
    X, y = scaler().fit_transform(table.drop("y").to_numpy()), table["y"].to_numpy()
    model = nearkin.fit(table, "y", k=[2, 6], weights=["uniform", "distance"], metric="l1", scale=scale)
    assert len(model.summary["sweep"]) == 4
    for entry in model.summary["sweep"]:
        twin = KNeighborsRegressor(entry["k"], weights=entry["weights"], p=1)
        errors = cross_val_predict(twin, X, y, cv=LeaveOneOut()) - y
        assert entry["score"] == pytest.approx(1 - np.mean(errors**2) / y.var())


def test_a_reduction_predicts_as_principal_components_do():
    table, new = friedman(60), friedman(20, seed=1).drop("y")
    model = nearkin.fit(table, "y", k=3, reduce=2, **PLAIN)
    pca = PCA(2).fit(table.drop("y").to_numpy())
    twin = KNeighborsRegressor(3).fit(pca.transform(table.drop("y").to_numpy()), table["y"].to_numpy())
    np.testing.assert_allclose(model.predict(new), twin.predict(pca.transform(new.to_numpy())))


def test_a_wide_table_is_reduced_when_that_helps():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(300, 2))
    table = pl.DataFrame(hidden @ rng.normal(size=(2, 100)) + 4 * rng.normal(size=(300, 100)))
    model = nearkin.fit(table.with_columns(y=hidden.prod(axis=1)), "y", scale="standard")
    assert model.summary["settings"]["reduce"] == 8 == model.predictor.index.shape[1]


def test_learned_weights_find_the_columns_that_matter():
    table = friedman(400, 15)
    learned, plain = (nearkin.fit(table, "y", column_weights=flag).summary for flag in (True, False))
    weights = np.array([column["weight"] for column in learned["columns"]])
    assert learned["settings"]["column_weights"] and not plain["settings"]["column_weights"]
    assert learned["score"] > 0.85 and plain["score"] < 0.65
    assert weights.sum() == pytest.approx(1) and weights[:5].min() > weights[5:].max()


def test_learned_weights_find_an_interaction_among_noise():
    X = np.random.default_rng(0).normal(size=(500, 15))
    assert nearkin.fit(pl.DataFrame(X).with_columns(y=X[:, 0] * X[:, 1] > 0), "y").summary["score"] > 0.9


def test_that_a_cell_is_missing_can_be_learned_from():
    rng = np.random.default_rng(0)
    X, absent = rng.integers(5, size=(200, 3)).astype(float), rng.random(200) < 0.4
    X[absent, 0] = np.nan
    assert nearkin.fit(pl.DataFrame(X).with_columns(y=absent), "y").summary["score"] > 0.98


def test_an_interruption_stops_every_fold():
    steps = []

    def interrupt(stage, done, total):
        steps.append(done)
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nearkin.fit(friedman(200), "y", n_jobs=2, progress=interrupt)
    assert max(steps) <= 3


def test_learned_weights_are_dropped_where_equal_ones_are_right():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.sin(2 * X.sum(axis=1)) * np.cos(2 * (X[:, 0] - X[:, 1]))
    assert not nearkin.fit(pl.DataFrame(X).with_columns(y=y), "y").summary["settings"]["column_weights"]


@pytest.mark.parametrize(("target", "drop"), [("sales", "busy"), ("busy", "sales")])
def test_row_order_and_threads_change_nothing(shops, target, drop):
    table = shops(150).with_columns(pl.col("size") // 10, pl.col("noise").round())  # many ties
    first = nearkin.fit(table, target, drop=drop, n_jobs=1)
    second = nearkin.fit(table.sample(fraction=1, shuffle=True, seed=1), target, drop=drop, n_jobs=3)
    assert first.summary == second.summary
    assert first.predict_table(shops(200, seed=1)).equals(second.predict_table(shops(200, seed=1)))


def test_row_order_changes_nothing_with_groups(shops):
    table = shops(120).with_columns(owner=pl.when(pl.col("size") > 50).then(pl.col("size") // 10))
    first, second = (
        nearkin.fit(t, "sales", group="owner", scale="standard") for t in (table, table.reverse())
    )
    assert first.summary == second.summary


@pytest.mark.parametrize(
    "scoring",
    ["balanced_accuracy", "f1", "recall", "matthews_corrcoef", "roc_auc"],
)
def test_a_measure_means_what_it_does_in_scikit_learn(scoring):
    table, new = (friedman(60, seed=seed).with_columns(y=(pl.col("y") > 16).cast(int)) for seed in (0, 1))
    model = nearkin.fit(table, "y", k=5, scoring=scoring, **PLAIN)
    twin = KNeighborsClassifier(5).fit(table.drop("y").to_numpy(), table["y"].to_numpy())
    expected = get_scorer(scoring)(twin, new.drop("y").to_numpy(), new["y"].to_numpy())
    assert model.evaluate(new)["score"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scoring", "loss"), [("neg_log_loss", log_loss), ("neg_brier_score", brier_score_loss)]
)
def test_a_loss_is_that_of_the_probabilities(scoring, loss):
    table, new = (friedman(60, seed=seed).with_columns(y=(pl.col("y") > 16).cast(int)) for seed in (0, 1))
    model = nearkin.fit(table, "y", k=5, scoring=scoring, **PLAIN)
    assert model.evaluate(new)["score"] == pytest.approx(-loss(new["y"], model.predict_proba(new)[:, 1]))


def test_the_measure_steers_the_choice():
    table = friedman(300).with_columns(y=pl.col("y") > 20)
    summary = nearkin.fit(table, "y", scoring="balanced_accuracy", scale="standard").summary
    assert summary["baseline"] == 0.5
    assert summary["settings"]["k"] == max(summary["sweep"], key=lambda entry: entry["score"])["k"] <= 5


def test_a_large_table_is_tuned_on_a_sample_but_keeps_every_row(shops, monkeypatch):
    monkeypatch.setattr(tuning, "_SAMPLE_ROWS", 200)
    monkeypatch.setattr(tuning, "_SWEPT_ROWS", 100)
    steps = []
    model = nearkin.fit(shops(600), "sales", drop="busy", progress=lambda *step: steps.append(step[1:]))
    assert model.summary["sweep_rows"] == 100 and model.predictor.index.shape[0] == 600
    assert model.summary["score"] > 0.9
    assert steps == [(done, steps[0][1]) for done in range(steps[0][1] + 1)]


@pytest.mark.parametrize("scale", [None, "learned"])
@pytest.mark.parametrize("rows", [3, 4, 5, 8, 31])
def test_tiny_tables(rows, scale):
    table = friedman(rows)
    assert np.isfinite(nearkin.fit(table, "y", scale=scale).predict(table)).all()
    labelled = table.with_columns(y=pl.int_range(rows) == 0)
    assert len(nearkin.fit(labelled, "y", scale=scale, k=rows - 1).predict(table)) == rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be a whole number"),
        ({"k": [1, 2.5]}, "k must be a whole number"),
        ({"k": []}, "at least one"),
        ({"k": 30}, "only 29 others"),
        ({"weights": "heavy"}, "weights must be one of"),
        ({"metric": "precomputed"}, "metric must be one of"),
        ({"scale": "log"}, "scale must be one of"),
        ({"scale": "learned", "reduce": 2}, "cannot be reduced"),
        ({"reduce": 7}, "6 dimensions"),
        ({"tie_break": "coin"}, "tie_break must be one of"),
        ({"scoring": "accuracy"}, "one of r2"),
        ({"test_size": 20}, "between 0 and 1"),
        ({"test_size": 0.99}, "too few"),
        ({"seed": -1}, "seed must be"),
        ({"group": "y"}, "cannot also be the group"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        nearkin.fit(friedman(30), "y", **options)


def test_too_few_groups_are_refused():
    with pytest.raises(ValueError, match="at least 3 groups"):
        nearkin.fit(friedman(30).with_columns(site=pl.int_range(30) % 2), "y", group="site")
