import html
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.figures import style

CITIES = pl.read_csv(Path(__file__).parents[2] / "examples/cities.csv")
LABELS = {"Java": "<img src=x onerror=alert(1)>", "Python": "$5 to $10", "R": "[好瓜]"}
TARGET = "</title><i>{{7*7}}"
QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
)


def write(model, folder):
    model.report(folder / "report.html")
    return folder / "report.html"


def words(path):
    markup = re.sub(r"(?s)<style.*?</style>|<wbr>|</?b>", "", path.read_text(encoding="utf-8"))
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


@pytest.fixture(scope="module")
def model():
    noise = np.random.default_rng(0).random(len(CITIES))
    table = CITIES.with_columns(pl.col("language").replace(LABELS), pl.Series("<u>noise", noise), country=1)
    return nearkin.fit(table.rename({"language": TARGET}), TARGET, k=[3, 5], column_weights=False)


@pytest.fixture(scope="module")
def page(model, tmp_path_factory):
    """Written as on a machine where Matplotlib has no font for Chinese."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(style, "_fonts", lambda: ["DejaVu Sans"])
        return write(model, tmp_path_factory.mktemp("report"))


def test_the_answer_comes_first_then_columns_pictures_and_mistakes(model, page):
    parts = [
        f"is right {model.summary['score']:.0%} of the time",
        f"against {model.summary['baseline']:.3f} for",
        "country dropped constant",
        f"Map of {TARGET}",
        "The other column",
        "Confusion matrix",
        "Score against k",
        "The worst mistakes",
    ]
    places = [words(page).index(part) for part in parts]
    assert places == sorted(places)


def test_the_worst_mistake_is_the_planted_one_beside_its_neighbours(tmp_path):
    x = np.arange(60.0) ** 1.1
    y = np.where(np.arange(60) == 30, 1000, x).round(1)
    fitted = nearkin.fit({"x": x, "y": y}, "y", k=2, weights="uniform")
    mistakes = words(write(fitted, tmp_path)).partition("The worst mistakes")[2]
    first = mistakes.split("was predicted as")
    assert first[0].endswith("Row 31: y is 1,000, but ")
    assert first[1].startswith(f" {(y[29] + y[31]) / 2:.4g} ")
    assert f" 30 {y[29]:g} " in first[1] and f" 32 {y[31]:g} " in first[1]


def test_the_worst_mistake_of_a_classifier_is_the_one_that_it_is_surest_of(tmp_path):
    x = np.arange(60.0) ** 1.1
    y = np.where((np.arange(60) >= 40) | (np.arange(60) == 9), "high", "low")
    fitted = nearkin.fit({"x": x, "y": y}, "y", k=5, weights="uniform")
    mistakes = words(write(fitted, tmp_path)).partition("The worst mistakes")[2]
    assert re.findall(r"Row (\d+): y is high, but was predicted as low with (\d+)%", mistakes) == [
        ("10", "100"),
        ("41", "60"),
    ]


def test_a_long_table_is_drawn_from_a_sample(tmp_path):
    rows = np.random.default_rng(0).normal(size=(12_000, 3))
    table = dict(zip("abc", rows.T, strict=True)) | {"y": rows.sum(axis=1)}
    settings = {"k": 5, "weights": "uniform", "metric": "euclidean", "scale": "none", "column_weights": False}
    path = write(nearkin.fit(table, "y", **settings), tmp_path)
    assert "A sample of 4,000 of the 12,000 rows" in words(path)
    assert path.stat().st_size < 1_000_000


def test_noise_earns_a_warning(tmp_path):
    rows = np.random.default_rng(0).normal(size=(40, 60))
    fitted = nearkin.fit(rows, 60, k=3, reduce=0, column_weights=False)
    cautions = words(write(fitted, tmp_path)).partition("What to watch out for")[2].partition("Columns")[0]
    assert "hardly nearer" in cautions


def test_a_report_never_replaces_the_table(tmp_path):
    CITIES.write_csv(path := tmp_path / "cities.csv")
    with pytest.raises(ValueError, match="is an input"):
        nearkin.fit(path, "language", k=1).report(path)
    assert pl.read_csv(path).equals(CITIES)


def test_a_notebook_shows_the_summary_with_names_as_text(model):
    summary = model._repr_html_()
    assert f"{model.summary['score']:.3f}" in summary
    assert "&lt;u&gt;noise" in summary and "<u>" not in summary


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on the PATH")
def test_a_browser_shows_it_with_no_error_and_no_request(page):
    playwright = pytest.importorskip("playwright.sync_api")
    events = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        tab = browser.new_page(viewport={"width": 360, "height": 740})
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda what: events.append(what))
        tab.on("request", lambda request: events.append(request.url))
        tab.goto(page.as_uri())
        assert events == [page.as_uri()]
        assert tab.title() == tab.inner_text("h1") == f"Predicting {TARGET}"
        assert tab.locator("img, i, u").count() == 0
        assert set(LABELS.values()) <= set(tab.locator("svg text").all_text_contents())
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        pixels = "t => parseFloat(getComputedStyle(t).fontSize) * Math.hypot(t.getCTM().a, t.getCTM().b)"
        assert min(tab.eval_on_selector_all("svg text", f"all => all.map({pixels})")) >= 9.5
        browser.close()
