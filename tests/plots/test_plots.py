"""Each test reads back what was drawn, and compares it with scikit-learn or with a formula."""

import io
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from sklearn import neighbors
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import plots

EXAMPLES = Path(__file__).parents[2] / "examples"
CITIES, IRIS = pd.read_csv(EXAMPLES / "cities.csv"), pd.read_csv(EXAMPLES / "iris.csv")
X, Y = IRIS.drop(columns="species"), IRIS["species"]


@pytest.fixture(scope="module")
def model():
    return nearkin.fit(IRIS, "species", k=[1, 3, 9], weights=["uniform", "distance"], scale="none")


def collections(ax, kind):
    return [artist for artist in ax.collections if isinstance(artist, kind)]


def key(ax):
    legend = ax.figure.legends[0]
    return {text.get_text(): mark for text, mark in zip(legend.texts, legend.legend_handles, strict=True)}


def note(ax):
    return " ".join(" ".join(text.get_text().split()) for text in ax.figure.texts)


def some_pixels(ax):
    """The places and the colours of pixels of the background."""
    image = ax.images[0]
    pixels, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
    rows, columns = np.random.default_rng(0).integers(0, pixels.shape[:2], (300, 2)).T
    x = left + (columns + 0.5) / pixels.shape[1] * (right - left)
    y = bottom + (rows + 0.5) / pixels.shape[0] * (top - bottom)
    return np.column_stack([x, y]), pixels[rows, columns]


def classes_of_tints(ax, tints):
    """The legend's class whose colour, mixed with white, gives each tint."""
    inks = 1 - np.array([to_rgb(mark.get_color()) for mark in key(ax).values()])
    likeness = (1 - tints) @ (inks / np.linalg.norm(inks, axis=1, keepdims=True)).T
    return np.array(list(key(ax)))[likeness.argmax(axis=1)]


def test_map_draws_each_city_in_its_language_over_the_states():
    ax = plots.map(EXAMPLES / "cities.csv", target="Language")
    (dots,) = collections(ax, PathCollection)
    languages = {to_rgb(mark.get_color()): name for name, mark in key(ax).items()}
    colors = [languages[tuple(color[:3])] for color in dots.get_facecolors()]
    drawn = [(*place, name) for place, name in zip(dots.get_offsets().tolist(), colors, strict=True)]
    assert sorted(drawn) == sorted(CITIES.itertuples(index=False, name=None))
    assert len(set(zip(colors, map(id, dots.get_paths()), strict=True))) == 3
    assert len(collections(ax, LineCollection)[0].get_segments()) > 100
    assert ax.get_aspect() == pytest.approx(1 / np.cos(np.radians(np.mean(ax.get_ylim()))))


def test_map_draws_no_states_elsewhere_but_any_borders_that_it_is_given():
    asia = CITIES.assign(longitude=-CITIES["longitude"]).rename(columns={"longitude": "homeLng"})
    assert not collections(plots.map(asia, "language"), LineCollection)[0].get_segments()
    line = [[80, 30], [100, 40]]
    ax = plots.map(asia, "language", borders={"type": "LineString", "coordinates": line})
    assert collections(ax, LineCollection)[0].get_segments()[0].tolist() == line


def test_regions_of_a_table_are_those_of_plain_knn():
    axes = plots.regions(CITIES, "language", k=[1, 5], tie_break="lowest")
    for ax, k in zip(axes, [1, 5], strict=True):
        places, tints = some_pixels(ax)
        knn = neighbors.KNeighborsClassifier(k).fit(CITIES.to_numpy()[:, :2], CITIES["language"])
        assert ax.get_title("left") == f"k = {k}"
        assert (classes_of_tints(ax, tints) == knn.predict(places)).all()


def test_regions_hold_the_other_columns_at_their_medians_and_say_so():
    def pipeline(k):
        return make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier(k)).fit(X, Y)

    fitted = pipeline(1)
    ax = plots.regions(fitted, X, Y, columns=["petal_width", 1], k=15)
    places, tints = some_pixels(ax)
    rows = X.iloc[[0] * len(places)].assign(**X.median())
    rows["petal_width"], rows["sepal_length"] = places.T
    assert (classes_of_tints(ax, tints) == pipeline(15).predict(rows)).all()
    assert "sepal_width = 3, petal_length = 4.35" in note(ax)
    assert fitted[-1].n_neighbors == 1


def test_regions_of_a_regression_are_a_heat_map():
    rows = np.random.default_rng(0).random((300, 2))
    ax = plots.regions(nearkin.KNeighborsRegressor().fit(rows, rows[:, 1]), rows, rows[:, 1])
    places, colors = some_pixels(ax)
    assert np.corrcoef(places[:, 1], colors[:, 1])[0, 1] > 0.98  # green rises all along the colour map


def test_regions_over_categories_have_one_cell_for_each():
    table = pd.DataFrame({"a": list("xxyy") * 10, "b": list("pqpq") * 10, "same": list("TNNT") * 10})
    ax = plots.regions(table, "same", k=3)
    assert classes_of_tints(ax, np.asarray(ax.images[0].get_array()).reshape(4, 3)).tolist() == list("TNNT")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["x", "y"]


def test_scatter_matrix_rings_the_mistakes_and_can_colour_by_prediction():
    knn = neighbors.KNeighborsClassifier(25).fit(X, Y)
    axes = plots.scatter_matrix(knn, X, Y, columns=["sepal_length", "petal_width"], color="predicted")
    dots, rings = collections(axes[1, 0], PathCollection)
    wrong = X[knn.predict(X) != Y][["sepal_length", "petal_width"]]
    assert sorted(rings.get_offsets().tolist()) == sorted(wrong.to_numpy().tolist())
    virginica = (dots.get_facecolors()[:, :3] == to_rgb(key(axes[1, 0])["virginica"].get_color())).all(axis=1)
    assert virginica.sum() == (knn.predict(X) == "virginica").sum() != 50


def test_the_default_columns_are_those_that_tell_the_classes_apart(model):
    ax = plots.regions(model)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("petal_length", "petal_width")


def drawn_counts(ax):
    counts = np.zeros((len(ax.get_yticks()),) * 2, int)
    for text in ax.texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    return counts.tolist()


def test_confusion_of_an_estimator_a_model_and_another_table(model):
    knn = neighbors.KNeighborsClassifier(40).fit(X[:130], Y[:130])
    assert drawn_counts(plots.confusion(knn, X, Y)) == confusion_matrix(Y, knn.predict(X)).tolist()
    assert drawn_counts(plots.confusion(model)) == model.summary["confusion"]
    assert drawn_counts(plots.confusion(model, IRIS[::3])) == model.evaluate(IRIS[::3])["confusion"]


def test_predicted_against_actual():
    knn = neighbors.KNeighborsRegressor().fit(X.iloc[:, :3], X["petal_width"])
    (dots,) = plots.predicted(knn, IRIS, "petal_width").collections
    expected = np.column_stack([X["petal_width"], knn.predict(X.iloc[:, :3])])
    assert sorted(dots.get_offsets().tolist()) == sorted(expected.tolist())


def test_scores_of_a_model_mark_its_choice(model):
    *curves, choice = plots.scores(model).lines
    drawn = [tuple(point) for curve in curves for point in curve.get_xydata()]
    assert sorted(drawn) == sorted((entry["k"], entry["score"]) for entry in model.summary["sweep"])
    assert choice.get_xdata() == [model.summary["settings"]["k"]]


def test_scores_of_a_search_keep_to_its_best_metric_and_show_errors_as_positive():
    grid = {"n_neighbors": [1, 4, 9], "p": [1, 2]}
    search = GridSearchCV(neighbors.KNeighborsRegressor(), grid, scoring="neg_mean_absolute_error", cv=2)
    curve, choice = plots.scores(search.fit(X.iloc[:, :3], X["petal_width"])).lines
    of_best = search.cv_results_["param_p"] == search.best_params_["p"]
    assert list(curve.get_ydata()) == list(-search.cv_results_["mean_test_score"][of_best])
    assert choice.get_xydata().tolist() == [[search.best_params_["n_neighbors"], -search.best_score_]]


def test_column_weights(model):
    ax = plots.column_weights(model)
    drawn = {
        label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert drawn == {column["name"]: max(column["importance"], 0) for column in model.summary["columns"]}


def test_curse_follows_the_known_means():
    distances, ratio = plots.curse()
    mean, smallest = (line.get_ydata() for line in distances.lines)
    assert mean[[0, 1, 99]] == pytest.approx([1 / 3, 0.5214, np.sqrt(100 / 6 - 7 / 120)], rel=0.02)
    assert ratio.lines[0].get_ydata() == pytest.approx(smallest / mean)
    assert smallest[0] < 0.001 < 0.7 < smallest[99] / mean[99]


def test_contrast_advises_fewer_columns_only_where_neighbours_are_hardly_nearer():
    rows = np.random.default_rng(0).normal(size=(100, 80))
    distances = np.linalg.norm(rows[:, None] - rows, axis=2)[~np.eye(100, dtype=bool)].reshape(100, 99)
    advice = note(plots.contrast(rows, scale="none"))
    assert f"{distances.min(axis=1).mean() / distances.mean():.0%} as far" in advice
    assert "PCA" in advice
    assert "PCA" not in note(plots.contrast(IRIS, "species"))


def test_plots_use_the_given_axes_and_leave_the_settings_alone(model):
    before = dict(matplotlib.rcParams)
    figure, (first, second) = pyplot.subplots(2)
    assert plots.confusion(model, ax=first) is first
    assert [ax.figure for ax in plots.curse(5, ax=second)] == [figure, figure]
    assert pyplot.get_fignums() == [figure.number]
    assert dict(matplotlib.rcParams) == before
    with pytest.raises(ValueError, match="has 2 panels, but `ax` holds 3"):
        plots.curse(5, ax=pyplot.subplots(3)[1])


def test_26_long_names_stay_distinct_and_inside_the_figure():
    names = np.array([f"Department of very long administrative names, number {i}" for i in range(26)] * 3)
    rows = np.random.default_rng(0).random((len(names), 2))
    knn = nearkin.KNeighborsClassifier(1).fit(rows, names)
    regions, confusion = plots.regions(knn, rows, names), plots.confusion(knn, rows, names)
    assert len({(mark.get_color(), mark.get_marker()) for mark in key(regions).values()}) == 26
    for ax in (regions, confusion):
        ax.figure.draw_without_rendering()
        corners = ax.figure.get_tightbbox().get_points()
        assert (corners >= 0).all() and (corners <= ax.figure.get_size_inches()).all()
    assert not regions.figure.legends[0].get_window_extent().overlaps(regions.get_tightbbox())
    labels = [label.get_window_extent() for label in confusion.get_xticklabels()]
    assert [box.count_overlaps(labels) for box in labels] == [1] * 26


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.skipif(
    not any("CJK" in name for name in font_manager.get_font_names()), reason="no Noto CJK font is installed"
)
def test_chinese_has_glyphs_in_a_png():
    table = IRIS.rename(columns={"petal_width": "含糖率"}).replace("setosa", "好瓜")
    ax = plots.confusion(table, "species", k=3)
    ax.figure.savefig(io.BytesIO())
    assert "好瓜" in [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model: plots.map(model), "no longitude and latitude"),
        (lambda model: plots.map(CITIES), "needs a target"),
        (lambda model: plots.map(CITIES, "language", border=None), "no option 'border'"),
        (lambda model: plots.map(CITIES, [1, 2]), r"shape \(2,\), but there are 75 rows"),
        (lambda model: plots.regions(model, columns=["petal_width"]), "two different columns"),
        (lambda model: plots.regions(model, columns=["petal_widht", 1]), "Did you mean 'petal_width'"),
        (lambda model: plots.regions(model, columns=["species", 1]), "does not use 'species'"),
        (lambda model: plots.regions(model, k=range(1, 50)), "At most 12"),
        (lambda model: plots.regions(model, k=0), "k must be"),
        (lambda model: plots.regions(model, scale="none"), "already fitted"),
        (lambda model: plots.regions(neighbors.KNeighborsClassifier().fit(X, Y)), "needs its X and y"),
        (lambda model: plots.scatter_matrix(model, color="red"), "'true' or 'predicted'"),
        (lambda model: plots.predicted(model), "plot 'confusion' instead"),
        (lambda model: plots.scores(neighbors.KNeighborsClassifier()), "a fitted search"),
        (lambda model: plots.curse(0), "dimensions must be"),
    ],
)
def test_a_bad_request_names_its_fault_and_opens_no_figure(model, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(model)
    assert not pyplot.get_fignums()
