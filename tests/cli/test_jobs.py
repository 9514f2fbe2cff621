"""Comparables, `impute` and `audit` on the command line."""

import io
from pathlib import Path

import polars as pl


def test_neighbors_under_a_model(run, cities_model):
    result = run("neighbors cities.csv -k 2 --same language --model", cities_model)
    found = pl.read_csv(io.StringIO(result.out))
    assert len(found) == 150 and (found["line"] != found["neighbor_line"]).all()
    assert (found["language"] == found["neighbor_language"]).all()
    assert "--metric" in run("neighbors cities.csv --metric cosine --model", cities_model).err


def test_matching_two_files(run):
    Path("controls.csv").write_text("age,note\n30,007\n50,=A1\n90,c\n")
    Path("treated.csv").write_text("age\n33\n31\n70\n")
    result = run(
        "neighbors controls.csv --query treated.csv --use age --scale none -k 1 --once --within 18 --join"
    )
    assert result.out.splitlines() == [
        "line,rank,neighbor_line,distance,age,neighbor_age,neighbor_note",
        "2,1,3,17.0,33,50,'=A1",
        "3,1,2,1.0,31,30,007",
    ]
    assert "no neighbour for 1 of the 3 rows" in result.err


def test_impute_writes_the_table_back(run):
    lines = Path("iris.csv").read_text().splitlines()
    gappy = [lines[0], lines[1].replace("setosa", ""), *lines[2:]]
    Path("gappy.csv").write_text("\n".join(gappy))
    result = run("impute gappy.csv -o filled.csv")
    assert Path("filled.csv").read_text().splitlines() == lines
    assert "species: filled 1 cell. On 37 hidden cells" in result.err
    assert "is an input" in run("impute gappy.csv -o gappy.csv").err
    assert "No cell was filled" in run("impute iris.csv --mark").err


def test_audit_writes_a_file_and_a_report(run):
    Path("wrong.csv").write_text(Path("iris.csv").read_text().replace("setosa", "virginica", 1))
    result = run("audit wrong.csv -t species -o found.csv --report found.html")
    first = pl.read_csv("found.csv").row(0, named=True)
    assert (first["line"], first["finding"]) == (2, "label")
    assert "<b>line 2</b>" in Path("found.html").read_text(encoding="utf-8")
    assert "Checked 150 rows" in result.err
    assert "same file" in run("audit wrong.csv -o a.csv --report a.csv").err


def test_impute_keeps_a_files_semicolons(run):
    lines = ["size;price", *(f"{row % 10};{row % 10},5" for row in range(40))]
    Path("prices.csv").write_text("\n".join([*lines[:-1], "9;"]), encoding="utf-8")
    run("impute prices.csv -o filled.csv")
    assert Path("filled.csv").read_text(encoding="utf-8").splitlines() == lines
