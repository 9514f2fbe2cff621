from pathlib import Path
from xml.etree import ElementTree

import pytest

import nearkin
from nearkin.cli import main

CITIES = Path(__file__).parents[2] / "examples/cities.csv"
LABELS = ["$5 to $10", "<b>&amp;", "_[red]\\x^"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = CITIES.read_text()
    for language, label in zip([",Java", ",Python", ",R"], LABELS, strict=True):
        text = text.replace(language, f",{label}")
    Path("t.csv").write_text(text)


def plot(line):
    with pytest.raises(SystemExit) as stop:
        main(["plot", *line.split()])
    return stop.value.code


def texts(path):
    return {text.text for text in ElementTree.parse(path).findall(".//{*}text")}


@pytest.mark.parametrize(
    ("line", "start"),
    [("curse -o out.png", b"\x89PNG"), ("map t.csv -t language --borders us-states -o out.PDF", b"%PDF")],
)
def test_the_name_picks_the_format(line, start):
    assert plot(line) == 0
    assert Path(line.split()[-1]).read_bytes().startswith(start)


def test_regions_of_a_table_keep_labels_as_text():
    assert plot("regions t.csv --target 3 --k 1,3 --borders none -o out.svg") == 0
    assert {*LABELS, "k = 1", "k = 3"} <= texts("out.svg")


def test_a_saved_model_is_drawn_on_its_own_rows_or_on_others():
    nearkin.fit("t.csv", "language", k=1).save("model")
    assert plot("scatter-matrix model --color predicted -o own.svg") == 0
    assert {"mistake", "Pairs of columns, coloured by predicted language"} <= texts("own.svg")
    assert plot("confusion model t.csv -o other.svg") == 0
    assert any(text.startswith("75 of 75 right") for text in texts("other.svg"))


def test_the_curse_of_a_table_is_its_contrast():
    assert plot("curse t.csv -t language -o out.svg") == 0
    assert "to the nearest row" in texts("out.svg")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("map t.csv -t language -o out.jpg", ".png, .svg or .pdf"),
        ("map t.csv -t language -o t.csv", "is an input"),
        ("map -o out.png", "Name the file"),
        ("map t.csv -o out.png", "needs a target"),
        ("map t.csv t.csv -o out.png", "a model and a table"),
        ("map t.csv -t language --borders t.csv -o out.png", "Found no borders in t.csv"),
        ("confusion t.csv -t language --borders none -o out.png", "no option 'borders'"),
    ],
)
def test_an_error_is_one_message_and_writes_nothing(line, message, capsys):
    assert plot(line) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
