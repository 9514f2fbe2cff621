import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from nearkin.tables import UNSEEN, Schema, TableWarning, decide, read

N = 200
RNG = np.random.default_rng(0)
COLUMNS = {
    "Id": (np.arange(N) + 1, "dropped"),
    "customerID": (RNG.integers(60, size=N), "dropped"),
    "unnamed": (np.arange(N), "dropped"),
    "filtered": (RNG.choice(600, N, replace=False) + 5000, "dropped"),
    "account": (RNG.integers(10**11, 10**12, N), "dropped"),
    "ticket": ([f"T-{n}" for n in range(N)], "dropped"),
    "comments": ([f"Seen twice near nest {n % 12}." for n in range(N)], "dropped"),
    "same": (["x"] * (N - 1) + [None], "dropped"),
    "zero": ([0.0] * N, "dropped"),
    "blank": (["NA"] * N, "dropped"),
    "year": (np.arange(N) + 1800, "number"),
    "price": (RNG.choice(900_000, N, replace=False), "number"),
    "latitude": (RNG.uniform(32, 42, N), "number"),
    "paid": (RNG.integers(80, size=N), "number"),
    "number of rooms": (RNG.integers(1, 6, N), "number"),
    "dose": (["unknown" if n % 5 == 0 else str(n / 4) for n in range(N)], "number"),
    "children": (RNG.choice(["0", "1", "2", "3+"], N), "category"),
    "store_id": (RNG.integers(5, size=N), "category"),
    "zip": (RNG.choice([10001, 94110, 60614], N), "category"),
    "ticked": (["x", None] * (N // 2), "category"),
    "member": (RNG.random(N) < 0.5, "category"),
    "joined": ([f"2024-03-{n % 28 + 1:02}" for n in range(N)], "date"),
}
FRAME = pl.DataFrame({name: cells for name, (cells, _) in COLUMNS.items()})


def kinds(schema):
    return {decision.name: decision.kind for decision in schema.decisions}


def test_each_column_s_kind_is_the_same_from_a_frame_a_file_and_shuffled_rows(tmp_path):
    FRAME.sample(fraction=1, shuffle=True, seed=1).write_csv(tmp_path / "a.csv")
    schemas = [decide(read(source)) for source in (FRAME, tmp_path / "a.csv")]
    assert kinds(schemas[0]) == {name: kind for name, (_, kind) in COLUMNS.items()}
    assert [replace(c, convention="") for c in schemas[0].columns] == [
        replace(c, convention="") for c in schemas[1].columns
    ]
    assert schemas[0].id == "Id"


def test_reasons():
    reasons = {name: reason for name, _, reason in decide(read(FRAME)).decisions}
    assert (reasons["same"], reasons["blank"], reasons["unnamed"]) == (
        "constant",
        "empty",
        "a row number or id",
    )
    assert reasons["comments"].startswith("free text")
    assert "mixes numbers with text such as '3+' on row" in reasons["children"]


def test_options_override():
    table = read(FRAME)
    assert decide(table, use=["id, TICKET", 12]).used == ["Id", "ticket", "price"]
    chosen = kinds(decide(table, drop="price", categorical=["number of rooms", "customerID"]))
    assert (chosen["price"], chosen["number of rooms"], chosen["customerID"]) == (
        "dropped",
        "category",
        "category",
    )


def test_a_lone_run_of_numbers_is_a_measure():
    assert decide(read({"x": range(30), "y": np.arange(30) / 2}), "y").used == ["x"]


@pytest.mark.parametrize(
    "name, cells, task, expected",
    [
        ("y", np.arange(N) % 6, None, "classification"),
        ("y", np.arange(N) % 28, None, "regression"),
        ("label", np.arange(N) % 28, None, "classification"),
        ("y", np.arange(N) % 5 / 2, None, "regression"),
        ("y", np.arange(N) % 6, "regression", "regression"),
        ("y", np.arange(N) % 28, "classification", "classification"),
    ],
)
def test_task(name, cells, task, expected):
    assert decide(read({"x": FRAME["latitude"], name: cells}), name, task=task).task == expected


@pytest.mark.parametrize(
    "cells, labels, written",
    [
        (["10", "9"], [9, 10], [9, 10]),
        (["TRUE", "FALSE"], [False, True], ["FALSE", "TRUE"]),
        (["007", "010"], ["007", "010"], ["007", "010"]),
        (["-", "+"], ["+", "-"], ["+", "-"]),
    ],
)
def test_labels_come_back_as_they_were(save, cells, labels, written):
    target = decide(read(save(f"x,y\n1.5,{cells[0]}\n2.5,{cells[1]}\n")), "y").target
    assert repr(target.decode([0, 1]).tolist()) == repr(labels)
    assert target.cells([0, 1]).to_list() == written


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "same"}, "is 'x' in every row"),
        ({"target": "blank"}, "is empty"),
        ({"target": "ticket"}, "differs in every row"),
        ({"target": "joined"}, "holds dates"),
        ({"target": "ticked", "task": "regression"}, "holds text such as 'x'"),
        ({"task": "ranking"}, "--task must be"),
        ({"use": "zero"}, "no column to measure"),
        ({"use": "price", "drop": "price"}, "both use and leave out 'price'"),
    ],
)
def test_what_cannot_be_done_is_said(options, message):
    with pytest.raises(ValueError, match=message):
        decide(read(FRAME), **options)


def test_a_stray_word_does_not_become_a_class_unseen():
    with pytest.raises(ValueError, match="'oops' on row 5"):
        decide(read({"x": [0.5, 1, 2, 3, 4], "y": ["0", "1", "0", "1", "oops"]}), "y")


def test_limits_on_categories_and_classes():
    table = read({"x": np.arange(100_001) / 2, "y": np.arange(100_001) % 2001})
    with pytest.raises(ValueError, match="100,001 categories; the limit is 100,000"):
        decide(table, categorical="x")
    with pytest.raises(ValueError, match="2,001 classes; the limit is 2,000"):
        decide(table, "y", task="classification")


def test_a_schema_survives_json_and_damage_is_refused():
    schema = decide(read(FRAME), "member")
    data = json.loads(json.dumps(schema.to_dict()))
    assert Schema.from_dict(data) == schema
    for damage in (
        {"columns": [{"name": "a", "kind": "category", "levels": []}]},
        {"target": 3},
        {"header": None},
    ):
        with pytest.raises(ValueError, match="not valid"):
            Schema.from_dict(data | damage)


TRAINING = "kind,size,colour\npear,1.5,red\nplum,2.5,blue\n"


@pytest.mark.parametrize(
    "training, later",
    [
        (TRAINING, "extra,COLOUR ,Size\n0,red,7.5\n"),
        (TRAINING, "pear,7.5,red\n"),
        (TRAINING, "7.5,red\n"),
        (TRAINING[17:], "fruit,length,shade\npear,7.5,red\n"),
        (TRAINING[17:], "7.5,red\n"),
    ],
)
def test_later_columns_match_by_name_or_without_a_header_by_position(save, training, later):
    schema = decide(read(save(training)), 1)
    assert schema.values(read(save(later))).tolist() == [[7.5, 1]]


def test_a_first_row_of_labels_is_not_lost_as_a_header(save):
    schema = decide(read(save("x,s,n\nb,y,e\n" * 5)), 3)
    with pytest.raises(ValueError, match="--no-header"):
        schema.values(read(save("x,s\nb,y\n")))


def test_a_later_table_that_does_not_fit_is_told_why(save):
    schema = decide(read(save(TRAINING)), "kind")
    with pytest.raises(ValueError, match="lacks the column 'colour'"):
        schema.values(read({"size": [1]}))
    with pytest.raises(ValueError, match="has 4 and training had 3"):
        schema.values(read([[1, 2, 3, 4]]))
    with pytest.warns(TableWarning, match="such as 'green' on row 1"):
        assert schema.values(read({"size": [1], "colour": ["green"]}))[0, 1] == UNSEEN
    with pytest.raises(ValueError, match=r"2 labels that training did not have, such as '0'.*'pear', 'plum'"):
        schema.targets(read({"kind": [0, 1]}))
    with pytest.warns(TableWarning, match="full stop"):
        assert schema.targets(read({"kind": ["plum.", "pear."]})).tolist() == [1, 0]
