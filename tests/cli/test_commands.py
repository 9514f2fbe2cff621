import csv
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.cli import terminal
from nearkin.tables import read
from nearkin.tables.files import delimited

PLAIN = "--scale none --metric euclidean --weights uniform"

PROBABILITIES = ["probability_Java", "probability_Python", "probability_R"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def nearest_cities(longitude, latitude, k):
    cities = pl.read_csv("cities.csv")
    distances = np.hypot(cities["longitude"].to_numpy() - longitude, cities["latitude"].to_numpy() - latitude)
    order = np.argsort(distances, kind="stable")[:k]
    return (order + 2).tolist(), distances[order].tolist()


@pytest.mark.parametrize("rule, right", [("shrink", [40, 44, 41, 35]), ("lowest", [40, 44, 37, 36])])
def test_the_cities_give_the_book_s_counts(run, rule, right):
    option = "" if rule == "shrink" else f"--tie-break {rule}"
    result = run(f"fit cities.csv --target language --k 1,3,5,7 {PLAIN} {option}")
    assert result.code == 0
    assert result.out.startswith("Accuracy")
    assert re.findall(r"(\d+) right of 75", result.out) == list(map(str, right))
    assert re.search(r"3 +\* 44 right", result.out)
    assert re.search(r"Confusion matrix.*\n +Java +Python +R\n", result.out)


def test_json_is_the_summary_and_nothing_else(run):
    Path("a.csv").write_text(Path("cities.csv").read_text().replace("-86.75,", "west,"))
    result = run(f"fit a.csv --target LANGUAGE --k 1-3 {PLAIN} --json --model a.nearkin")
    summary = json.loads(result.out)
    assert summary == nearkin.load("a.nearkin").summary
    assert (summary["rows"], summary["task"], summary["used"]) == (
        75,
        "classification",
        ["longitude", "latitude"],
    )
    assert [entry["k"] for entry in summary["sweep"]] == [1, 2, 3]
    assert result.err.count("'west' on line 2") == 1


def test_regression_from_fit_to_explain(run):
    fitted = run("fit iris.csv -t 4 --k 5 --drop 1,2 --scale min-max --test-size 0.2 --model a.nearkin")
    assert re.search(r"R² +MAE +RMSE\n +0\.[89]", fitted.out)
    row = rows_of(run("predict a.nearkin iris.csv").out)[0]
    assert float(row["lower"]) < float(row["prediction"]) < float(row["upper"])
    assert "90% interval" in run("explain a.nearkin iris.csv").out


def test_predict_streams_and_carries_every_cell_through(run, cities_model, monkeypatch):
    rng = np.random.default_rng(0)
    cells = [
        {"zip": f"{n:05}", "Latitude": f"{rng.uniform(30, 45):.2f}0", "id": str(10**19 + n)}
        | {"longitude": f"{rng.uniform(-120, -75):.3f}", "prediction": "NA"}
        for n in range(300)
    ]
    pl.DataFrame(cells).write_csv("new.csv")
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 3000)
    result = run("predict", cities_model, "new.csv")
    rows = rows_of(result.out)
    assert list(rows[0]) == [*cells[0], "prediction_2", "confidence", "far", *PROBABILITIES]
    assert [{name: row[name] for name in cells[0]} for row in rows] == cells
    assert [row["prediction_2"] for row in rows] == nearkin.load(cities_model).predict(cells).tolist()

    for name in ("out.parquet", "out.xlsx"):
        assert run("predict", cities_model, "new.csv", "-o", name).err.startswith(
            f"Wrote 300 rows to {name}.\n"
        )
        assert read(name).frame.select("zip", "id").rows() == [(row["zip"], row["id"]) for row in cells]
    assert pl.read_parquet("out.parquet")["Latitude"].dtype.is_numeric()


def test_a_table_of_no_rows_gives_a_header(run, cities_model):
    Path("new.csv").write_text("longitude,latitude\n")
    assert (
        run("predict", cities_model, "new.csv").out
        == f"longitude,latitude,prediction,confidence,far,{','.join(PROBABILITIES)}\n"
    )


def test_a_screen_gets_the_first_rows_only(run, cities_model, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = run("predict", cities_model, "cities.csv").out.splitlines()
    assert len(lines) == 32
    assert "-o FILE" in lines[-1]


def test_a_log_gets_progress_on_the_standard_error(run, cities_model, monkeypatch):
    monkeypatch.setattr(terminal, "LOG_SECONDS", 0)
    assert run("predict", cities_model, "cities.csv").err.startswith("Predicting: 75 rows\n")


def test_evaluate_counts_what_predict_gets_right(run, cities_model):
    rows = rows_of(run("predict", cities_model, "cities.csv").out)
    accuracy = np.mean([row["prediction"] == row["language"] for row in rows])
    assert json.loads(run("evaluate --json", cities_model, "cities.csv").out)["score"] == pytest.approx(
        accuracy
    )
    assert run("evaluate", cities_model, "cities.csv").out.startswith(f"Accuracy {accuracy:.3f}")


def test_explain_shows_the_true_neighbours(run, cities_model):
    Path("new.csv").write_text("longitude,latitude\n0,0\n\n-100,40\n")
    lines, distances = nearest_cities(-100, 40, 3)
    found = json.loads(run("explain --row 2 --json", cities_model, "new.csv").out)["neighbors"]
    assert [one["line"] for one in found] == lines
    assert [one["distance"] for one in found] == pytest.approx(distances)
    shown = run("explain --row 2", cities_model, "new.csv").out
    assert "Row 2 is line 4 of new.csv" in shown
    assert re.search(rf"1 +{lines[0]} +\w+ +{distances[0]:#.4g} +33.3%", shown)
    assert "far from all training rows" in run("explain --row 1", cities_model, "new.csv").out


def test_neighbors_of_a_query_and_of_the_table_s_own_rows(run):
    Path("new.csv").write_text("latitude,longitude\n40,-100\n")
    command = "neighbors cities.csv --k 4 --drop language --scale none"
    rows = rows_of(run(command, "--query", "new.csv").out)
    assert [int(row["neighbor_line"]) for row in rows] == nearest_cities(-100, 40, 4)[0]
    own = rows_of(run(command).out)
    assert len(own) == 300
    assert [int(row["neighbor_line"]) for row in own[:4]] == nearest_cities(-86.75, 33.5666666666667, 5)[0][
        1:
    ]


def test_users_text_is_neither_markup_nor_terminal_codes(run):
    text = (
        Path("cities.csv").read_text().replace("Python", "[bold]P[/x]:smile:").replace("Java", "\x1b[2J\x9bJ")
    )
    Path("a.csv").write_text(text.replace("longitude", "[red]\x1b]0;t\x07"), encoding="utf-8")
    shown = run(f"fit a.csv -t language --k 3 {PLAIN} --model a.nearkin").out
    shown += run("explain a.nearkin a.csv").out + run("fit a.csv -t absent").err
    assert all(piece in shown for piece in ("[bold]P[/x]:smile:", r"\x1b[2J\x9bJ", r"[red]\x1b]0;t\x07"))
    assert not re.search("[\x1b\x9b\x07]", shown)


def test_many_classes_and_columns_stay_on_a_page(run):
    values = np.random.default_rng(0).normal(size=(240, 60))
    pl.DataFrame(values).with_columns(y=pl.format("class {}", pl.int_range(240) % 60)).write_csv("a.csv")
    shown = run(f"fit a.csv -t y --k 1 {PLAIN}").out
    assert "Commonest mistakes" in shown
    assert len(shown.splitlines()) < 110


@pytest.mark.parametrize(
    "command, message",
    [
        ("fit absent.csv -t x", "absent.csv: No such file"),
        ("fit . -t x", "is a folder"),
        ("fit cities.csv -t langage", "Did you mean 'language'?"),
        ("fit cities.csv -t language --k 1,x", "--k takes whole numbers"),
        ("fit cities.csv -t language --metric crow", "metric must be one of"),
        ("fit cities.csv -t language --model cities.csv", "is an input"),
        ("fit cities.csv -t language --report cities.csv", "is an input"),
        ("fit cities.csv -t language --model a --report ./a", "the same file"),
        ("fit cities.csv -t language --model absent/a", "no folder absent"),
        ("predict cities.csv cities.csv", "cities.csv"),
        ("predict MODEL iris.csv -o out.csv", "lacks the columns 'longitude', 'latitude'"),
        ("predict MODEL cities.csv -o cities.csv", "is an input"),
        ("explain MODEL cities.csv --row 76", "cities.csv has 75 rows"),
        ("neighbors cities.csv --k 75", "only 74 rows"),
        ("neighbors cities.csv --query iris.csv -o iris.csv", "is an input"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, cities_model, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run("", *(cities_model if word == "MODEL" else word for word in command.split()))
    assert (result.code, result.out) == (1, "")
    assert re.fullmatch(rf"Error: .*{re.escape(message)}.*\n", result.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["", "fit", "predict", "evaluate", "explain", "neighbors", "plot"])
def test_help_names_no_python_type(run, command):
    shown = run(f"{command} --help").out
    assert "--help" in shown and not re.search(r"<(bool|boolean|str|int|float)>", shown)
