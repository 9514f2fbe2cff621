"""Columns of text and of vectors."""

import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import nearkin
from nearkin.cli import main
from nearkin.tables.columns import contents
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.projection import Projection

FILLER = [
    f"{a}{b}{c}" for a in ("ba", "ko", "mi", "tu", "re") for b in "lnprs" for c in ("a", "en", "ol", "is")
]
MOODS = (["awful", "broken", "stale"], ["lovely", "fresh", "superb"])


def reviews(rows, seed=0):
    """The review's one word of praise or blame decides, and the note is noise."""
    rng = np.random.default_rng(seed)
    liked = rng.integers(2, size=rows)
    words = [rng.permutation([*rng.choice(FILLER, 7), rng.choice(MOODS[one])]) for one in liked]
    notes = [" ".join(["private", *rng.choice(FILLER, 6)]) for _ in range(rows)]
    return pl.DataFrame(
        {"review": map(" ".join, words), "note": notes, "price": rng.normal(size=rows), "liked": liked}
    )


def embedded(rows, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(rows, 60))
    return pl.DataFrame({"vector": vectors.tolist(), "y": vectors.sum(axis=1) > 0})


@pytest.fixture(scope="module")
def model():
    return nearkin.fit(reviews(300), "liked")


def test_each_text_of_a_table_is_cut_into_ngrams_once(model, monkeypatch):
    counted, count = [], contents.count_ngrams
    monkeypatch.setattr(contents, "count_ngrams", lambda texts: counted.append(len(texts)) or count(texts))
    nearkin.neighbors(reviews(30), use="review")
    model.explain(reviews(4, seed=1))
    assert counted == [30, 4]


def test_a_record_may_hold_a_vector():
    table = embedded(40).with_columns(size=np.arange(40) % 7 / 2)
    model = nearkin.fit(table, "y", k=3, scale="standard")
    new = embedded(1, seed=1).with_columns(size=1.5)
    record = new.row(0, named=True)
    for source in (record, record | {"vector": np.array(record["vector"])}, pd.Series(record)):
        assert model.predict_table(source).equals(model.predict_table(new))
    found = nearkin.neighbors(table, {"vector": table["vector"][7].to_numpy()}, use="vector", k=1)
    assert found["neighbor_position"].to_list() == [7]


def test_a_text_is_used_only_if_it_helps(model, tmp_path):
    assert model.summary["used"] == ["price", "review"]
    assert "its words add nothing" in model.summary["dropped"]["note"]
    assert model.summary["score"] > 0.95 and model.evaluate(reviews(300, seed=1))["score"] > 0.95
    model.save(tmp_path / "model")
    assert b"private" not in zipfile.ZipFile(tmp_path / "model").read("model.json")


@pytest.mark.parametrize("tells_early", [True, False])
def test_a_step_chooses_its_texts_without_the_rows_that_it_predicts(tells_early):
    """The later half reverses what the review meant, or is the first in which it means anything."""
    table = reviews(400).drop("note").with_row_index("day")
    liked, early = table["liked"].to_numpy(), np.arange(400) < 200
    noise = np.random.default_rng(1).integers(2, size=400)
    liked = np.where(early, liked, 1 - liked) if tells_early else np.where(early, noise, liked)
    table, options = table.with_columns(liked=liked), {"time": "day", "test_size": 0.5, "scale": "standard"}
    model = nearkin.fit(table, "liked", **options)
    assert ("review" in model.summary["used"]) != tells_early
    if tells_early:
        assert model.summary["score"] < 0.2  # The step trusted the review, as a model of its rows would.
    else:
        (review,) = (column for column in model.summary["columns"] if column["name"] == "review")
        assert review["importance"] == 0


def test_shuffled_labels_score_at_chance_though_a_text_could_memorise_them():
    table = reviews(400).with_columns(pl.col("liked").shuffle(seed=0))
    summary = nearkin.fit(table, "liked", use="review").summary
    assert summary["score"] == pytest.approx(0.5, abs=0.07)
    assert max(entry["score"] for entry in summary["sweep"]) < 0.62


def test_a_serial_number_that_gives_the_target_away_is_not_tried():
    table = reviews(200).sort("liked").with_columns(sample=pl.format("GSM{}", pl.int_range(1000, 1200)))
    assert nearkin.fit(table.drop("review", "note"), "liked", k=3).summary["used"] == ["price"]


def test_a_rows_answer_is_the_same_alone_in_a_batch_and_from_a_file(model, tmp_path):
    later = pl.concat(
        [reviews(8, seed=1), reviews(300)[:2], reviews(1).with_columns(review=pl.lit(None, pl.String))]
    )
    model.save(tmp_path / "model")
    whole = model.predict_table(later)
    assert pl.concat(model.predict_table(row) for row in later.iter_rows(named=True)).equals(whole)
    assert nearkin.load(tmp_path / "model").predict_table(later).equals(whole)
    assert nearkin.load(tmp_path / "model").explain(later) == model.explain(later)


def test_row_order_and_threads_change_nothing(model):
    assert nearkin.fit(reviews(300).reverse(), "liked", n_jobs=1).summary == model.summary


def test_explain_shows_the_texts_and_their_shared_words(model, tmp_path, capsys):
    row = {"review": "Lovely, and balen too", "price": 0.0}
    (found,) = model.explain(row)
    assert found["values"]["review"] == row["review"] and found["prediction"] == 1
    for one in found["neighbors"]:
        assert set(one["shared_words"]["review"]) == {"lovely", "balen"} & set(
            one["values"]["review"].split()
        )
    model.save(tmp_path / "model")
    (tmp_path / "row.json").write_text(json.dumps([row]))
    with pytest.raises(SystemExit):
        main(["explain", str(tmp_path / "model"), str(tmp_path / "row.json")])
    assert "this row: Lovely, and balen too" in capsys.readouterr().out


def test_a_model_of_texts_is_reported_and_plotted(model, tmp_path):
    model.report(tmp_path / "report.html")
    assert "review" in (tmp_path / "report.html").read_text()
    later = reviews(50, seed=1)
    right = (model.predict(later) == later["liked"].to_numpy()).sum()
    assert f"{right} of 50 right" in nearkin.plots.confusion(model, later).figure.texts[0].get_text()
    with pytest.raises(ValueError, match="cannot show the texts"):
        nearkin.plots.regions(model, columns=["price", "review"])


def test_neighbors_match_similar_strings():
    names = ["Acme Trading Ltd", "Blue River Foods", "Zenith Motors Inc", "Café Olé", "Northwind Traders"]
    asked = ["ZENITH MOTOR, INC.", "acme tradng", "cafe ole", "Blue Rivers Food Co", None]
    found = nearkin.neighbors({"name": names}, {"name": asked}, k=1)
    assert found["neighbor_line"][:4].to_list() == [3, 1, 4, 2]
    assert found["distance"][2] == 0 < found["distance"][1] < 2**0.5


def test_a_vector_is_one_column_however_it_is_stored(tmp_path):
    table, later = embedded(400), embedded(200, seed=1)
    model = nearkin.fit(table, "y")
    assert model.summary["columns"][0]["kind"] == "vector" and model.summary["score"] > 0.8
    later.write_parquet(tmp_path / "later.parquet")
    series = pd.DataFrame({"vector": list(np.array(later["vector"].to_list()))})
    written = {"vector": list(map(json.dumps, later["vector"].to_list()))}
    for source in (
        tmp_path / "later.parquet",
        series,
        written,
        later.cast({"vector": pl.Array(pl.Float64, 60)}),
    ):
        assert model.predict_table(source).equals(model.predict_table(later))
    assert model.predict_table({"vector": [None, [0.0] * 60]})["far"][0]
    with pytest.raises(ValueError, match="lists of 60 numbers"):
        model.predict({"vector": [[1.0, 2.0], [3.0, 4.0]]})


def test_neighbors_of_vectors_are_those_of_an_exhaustive_search():
    table = embedded(60).drop("y")
    distances = cdist(*[np.array(table["vector"].to_list())] * 2, "cosine") + np.diag(np.full(60, np.inf))
    found = nearkin.neighbors(table, k=3, metric="cosine")
    assert found["neighbor_line"].to_list() == (distances.argsort()[:, :3] + 1).ravel().tolist()


def test_a_learned_cell_is_placed_by_a_ridge_regression_that_left_it_out():
    rng = np.random.default_rng(0)
    X, folds = rng.normal(size=(200, 10)), np.arange(200) % 4
    y = X @ rng.normal(size=10) + 3 * rng.normal(size=200)
    keys, contents = Contents.read(pl.Series(X.tolist()), 10)
    placed = Projection.fit(contents, keys, y[:, None] - y.mean(), folds).place(keys)[:, 0]
    X, expected = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum()), np.empty(200)
    for fold in range(4):
        rest = folds != fold
        expected[~rest] = (
            Ridge(1, fit_intercept=False).fit(X[rest], y[rest] - y[rest].mean()).predict(X[~rest])
        )
    np.testing.assert_allclose(placed, expected / expected.std(), atol=1e-4)
