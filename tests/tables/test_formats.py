"""JSON, ARFF, R's headers, pandas' Parquet files and Spark's folders."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin.tables import decide, find_files, read

RECORDS = [{"size": 1, "kind": "a"}, {"kind": "b", "size": 2.5}, {"size": None, "kind": "é"}]
ARFF = """% A comment, with a comma
@relation fruit
@attribute 'size' real
@attribute grade {1, 2}
@attribute kind {pear, plum}
@data
1.5,1,pear
?,2,plum
% Another
2.5,?,pear
"""


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.JSON", "\ufeff" + json.dumps(RECORDS)),
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", "\r\n".join(map(json.dumps, RECORDS)) + "\r\n\r\n"),
    ],
)
def test_json_records(save, name, text):
    assert read(save(text, name)).frame.rows() == [(1, "a"), (2.5, "b"), (None, "é")]


def test_arff(save):
    schema = decide(table := read(save(ARFF, "a.arff")), "kind")
    assert [(column.name, column.kind) for column in schema.columns] == [
        ("size", "number"),
        ("grade", "category"),
    ]
    np.testing.assert_array_equal(schema.values(table), [[1.5, 0], [np.nan, 1], [2.5, np.nan]])


@pytest.mark.parametrize("text", ["a,b\n1,2\n", ARFF.replace("real", "string"), ARFF.replace("1.5,1", "x,1")])
def test_an_arff_file_that_cannot_be_read_is_named(save, text):
    with pytest.raises(ValueError, match=r"Cannot read a\.arff as ARFF: \w"):
        read(save(text, "a.arff"))


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_a_header_that_is_one_name_short_leaves_the_first_column_unnamed(save, separator):
    table = read(save(('"x","y"\n' + '"Fiat",1.5,2\n"Audi",2.5,4\n' * 6).replace(",", separator)))
    assert (table.columns, table.frame.row(0)) == (["column_1", "x", "y"], ("Fiat", "1.5", "2"))
    assert "one name short" in table.notes[0]


@pytest.mark.parametrize("second_line", ["-1 1:0.5 2:1 3:-1", "-1 2:1 3:-1 7:2 8:1"])
def test_libsvm_is_said_to_be_one_column(save, second_line):
    table = read(save(f"+1 1:0.25 2:0 3:1\n{second_line}\n" * 9))
    for target in (1, "label"):
        with pytest.raises(ValueError, match=r"read as one column.*'\+1 1:0.25 2:0 3:1'"):
            decide(table, target)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_index_of_a_saved_frame_is_no_feature(tmp_path, suffix):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("abc"))
    for changed in (frame.sample(200, random_state=0), pd.concat([frame[:100], frame[:60]])):
        getattr(changed, f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
        assert decide(read(path), "c").used == ["a", "b"]


def test_pandas_periods_are_dates_and_intervals_are_carried(tmp_path):
    periods = {name: pd.period_range("2024-01", periods=3, freq=name) for name in "MQD"}
    frame = pd.DataFrame({**periods, "band": pd.interval_range(0, 3), "x": [1.5, 2, 3]})
    frame.to_parquet(path := tmp_path / "a.parquet")
    table = read(path)
    assert list(decide(table).dropped) == ["band"] and table.frame["band"][1] == {"left": 1, "right": 2}
    if hasattr(pl, "Extension"):  # Older Polars gives only the periods' numbers.
        assert list(map(str, table.frame.row(1)[:3])) == ["2024-02-01", "2024-04-01", "2024-01-02"]


@pytest.mark.parametrize("source", ["data", "data/**/*.parquet"])
def test_a_spark_folder_gives_its_finished_rows_with_their_partitions(tmp_path, source):
    folders = [
        "year=2023/town=New%20York",
        "year=2024/town=__HIVE_DEFAULT_PARTITION__",
        "_temporary/0/year=2024",
    ]
    for number, folder in enumerate(folders):
        (folder := tmp_path / "data" / folder).mkdir(parents=True)
        pl.DataFrame({"x": [number + 0.0, number + 0.5]}).write_parquet(folder / "part-0.parquet")
        (folder / "_SUCCESS").touch()
    table = read(tmp_path / source)
    assert table.columns == ["x", "year", "town"] and list(table.paths) == find_files(tmp_path / source)
    assert table.frame.rows() == [
        (0, 2023, "New York"),
        (0.5, 2023, "New York"),
        (1, 2024, None),
        (1.5, 2024, None),
    ]
    assert table.place(3) == f"row 2 of {folders[1]}/part-0.parquet"
