"""Every command reads a file as the others do."""

import io
import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.tables import write
from nearkin.tables.files import delimited

PLAIN = "--scale standard --metric euclidean --weights uniform --k 1"


def predictions(result):
    return pl.read_csv(io.StringIO(result.out))["prediction"].to_list()


def test_a_day_first_february_is_read_so_by_every_route(run, monkeypatch):
    days = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 12, 31), eager=True)
    pl.DataFrame({"day": days.dt.strftime("%m/%d/%Y"), "month": days.dt.month()}).write_csv("train.csv")
    february = days.filter(days.dt.month() == 2).gather(np.arange(29).repeat(40))
    pl.DataFrame({"day": february.dt.strftime("%d/%m/%Y"), "month": 2}).write_csv("later.csv")
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2_000)
    run(f"fit train.csv -t month {PLAIN} --model m")
    assert predictions(run("predict m later.csv")) == [2] * 1160
    assert json.loads(run("explain m later.csv --row 1 --json").out)["values"]["day"] == "2024-02-01"
    assert json.loads(run("evaluate m later.csv --json").out)["score"] == 1
    found = pl.read_csv(io.StringIO(run("neighbors train.csv --query later.csv --use day -k 1").out))
    assert found["distance"].max() == 0


@pytest.mark.parametrize("form", ["csv", "json", "ndjson", "parquet"])
def test_a_dash_reads_the_standard_input(run, monkeypatch, cities_model, form):
    getattr(pl.read_csv("cities.csv"), f"write_{form}")(piped := io.BytesIO())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.getvalue())))
    assert (
        predictions(run("predict", cities_model, "-"))
        == nearkin.load(cities_model).predict("cities.csv").tolist()
    )


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe_of_several_batches_is_read_whole(run, monkeypatch, cities_model):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2_000)
    header, rows = Path("cities.csv").read_text().split("\n", 1)
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[f"{header}\n{rows * 10}"], daemon=True).start()
    assert len(predictions(run("predict", cities_model, "pipe"))) == 750


def test_missing_names_codes_or_says_that_there_are_none(run):
    Path("a.csv").write_text(Path("iris.csv").read_text().replace("\n5.1,", "\n-200,"))
    ranges = [
        json.loads(run(f"fit a.csv -t species {PLAIN} --json {option}").out)["columns"][0]["reason"]
        for option in ("", "--missing none", "--missing -200,4.3")
    ]
    assert ranges == ["4.3 to 7.9, 9 missing", "-200 to 7.9", "4.4 to 7.9, 10 missing"]


def test_a_partitioned_folder_is_fitted_and_none_of_its_files_is_replaced(run):
    pl.read_csv("iris.csv").write_parquet("data", partition_by="species")
    assert json.loads(run(f"fit data -t species {PLAIN} --json").out)["rows"] == 150
    assert "is an input" in run("fit data -t species --model", next(Path("data").glob("*/*"))).err


def test_a_workbook_with_macros_is_no_model(run):
    write([pl.read_csv("iris.csv")], "iris.xlsx")
    Path("iris.xlsx").rename("iris.xlsm")
    assert run("plot scatter-matrix iris.xlsm -t species --columns 1,2 -o a.png").code == 0
