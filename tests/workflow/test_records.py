"""Every record gets its prediction, wherever the model runs, and nothing that was left out is kept."""

import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.tables import TableWarning

HEADER = "condition,area,age\n"


@pytest.fixture(scope="module")
def houses():
    rng = np.random.default_rng(0)
    cells = {"condition": ["Good", "Poor", "Average", "Total"] * 10, "area": rng.uniform(50, 150, 40)}
    return nearkin.fit(
        cells | {"age": rng.uniform(1, 50, 40), "price": rng.random(40)}, "price", scale="standard"
    )


@pytest.mark.filterwarnings("ignore:The column")
@pytest.mark.parametrize(
    "rows",
    [
        "Good,120,5\nPoor,60,40\nAverage,90,20\n",
        "Good,120,5\nPoor,60,40\nTotal,180,45\n",
        "Good,120,5\nPoor,60,40\n\nAverage,,\n",
        "Good,120,5\nPoor,60,40\nMean,90,20\n",
        "Average,unknown,unknown\nGood,120,5\nPoor,60,40\n",
        "Average,m,m\nGood,120,5\nPoor,60,40\n",
        "\nSplendid,unknown,unknown\nGood,120,5\nPoor,60,40\n",
    ],
)
def test_a_record_is_not_cut_as_a_total_or_as_units(houses, tmp_path, rows):
    (path := tmp_path / "new.csv").write_text(HEADER + rows)
    records = [dict(zip(HEADER.strip().split(","), row.split(","), strict=True)) for row in rows.split()]
    np.testing.assert_array_equal(houses.predict(path), houses.predict(records))


def test_a_skipped_line_is_never_silent(houses, tmp_path):
    (path := tmp_path / "new.csv").write_text(HEADER + "Good,120,5\nPoor,60,40\nSum,180,45\n")
    for method in (houses.predict, houses.predict_table, houses.explain):
        with pytest.warns(TableWarning, match="Skipped 1 line below the table: 'Sum 180 45'"):
            assert len(method(path)) == 2
    with pytest.warns(TableWarning, match="Skipped 1 line"):
        nearkin.neighbors(path, k=1)


@pytest.mark.parametrize(
    "options",
    [{"drop": "patient_id"}, {"use": "dose"}, {"drop": "patient_id", "group": "patient_id"}],
    ids=str,
)
def test_nothing_of_a_column_that_was_left_out_is_kept(tmp_path, options):
    rows = "".join(f"SECRET{row},{row % 17 / 2},{'ab'[row % 2]}\n" for row in range(60))
    (path := tmp_path / "trial.csv").write_text(f"patient_id,dose,arm\n{rows}\nSECRET7 withdrew,,\n")
    model = nearkin.fit(path, "arm", scale="standard", **options)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert not any(b"SECRET" in archive.read(name) for name in archive.namelist())
    assert model.summary["notes"][0] == "Skipped 1 line below the table."
    if "use" in options:
        model.report(tmp_path / "report.html")
        assert "SECRET" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("others", [0, 1])
def test_copies_of_one_measured_column_do_not_predict_each_other(others):
    rng = np.random.default_rng(0)
    columns = {"x": rng.random(300), "y": rng.integers(2, size=300), "flag": rng.integers(2, size=300)}
    table = pl.concat([pl.DataFrame(columns)[:, : 2 + others]] * 3)
    assert nearkin.fit(table, "y", scale="standard").summary["score"] < 0.62


FORKED = """
import os, signal, sys, numpy as np, pandas as pd, polars as pl, nearkin
rng = np.random.default_rng(0)
frame = pd.DataFrame({
    "id": [f"r{n}" for n in range(300)], "cost": [f"${n:,.2f}" for n in rng.uniform(0, 9999, 300)],
    "day": pd.date_range("2024-01-01", periods=300).strftime("%d/%m/%Y"), "size": rng.random(300),
    "at": pd.date_range("2024-01-01", periods=300, tz="UTC"), "flag": rng.random(300) < 0.5,
    "town": pd.Categorical(rng.choice(["a", "b", None], 300)), "y": rng.choice(["p", "q"], 300),
})
frame.to_csv(sys.argv[1], index=False)
model = nearkin.fit(sys.argv[1], "y", scale="standard", k=3)
expected = model.predict_table(frame).rows()
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
for rows in (frame, frame.to_dict("records"), frame.to_dict("list")):
    assert model.predict_table(rows).rows() == expected
record = frame.iloc[0].to_dict()
assert model.predict(record)[0] == model.explain(record)[0]["prediction"] == expected[0][0]
assert model.evaluate(frame)["rows"] == 300
for job in (lambda: model.predict(sys.argv[1]), lambda: nearkin.fit(frame, "y")):
    try:
        job()
    except RuntimeError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_child_predicts_from_memory_and_refuses_what_would_hang(tmp_path):
    done = subprocess.run([sys.executable, "-c", FORKED, tmp_path / "a.csv"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("forked after Polars started its threads") == 2
