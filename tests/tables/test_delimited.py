"""Text files as people save them give the cells of the clean file, with the right line numbers."""

import csv
import gzip
import io
import random
import re

import pytest

from nearkin.tables import TableWarning, decide, find_row, read, read_batches
from nearkin.tables.files import delimited

pytestmark = pytest.mark.filterwarnings("error::nearkin.tables.TableWarning")

HEADER = ["name", "height", "weight", "team"]
ROWS = [[f"p{n}", f"1.{50 + n}", f"{60 + n % 7}.5", ["red", "blue"][n % 2]] for n in range(40)]


def joined(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


CLEAN = joined([HEADER, *ROWS])
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": CLEAN.replace(",", "   ").replace("\np", "\n p"),
    "spaces and quotes": re.sub(r"(red|blue)", r'\t"\1"', CLEAN.replace(",", "  ")),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\np7", "\n\n  \n,,,\np7") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separator in the header": CLEAN.replace("team", "team,"),
    "trailing separator in the rows": joined([HEADER, *([*row, ""] for row in ROWS)]),
    "empty first column": joined(["", *row] for row in [HEADER, *ROWS]),
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": joined(([f'"{cell}"' for cell in row] for row in [HEADER, *ROWS]), " , "),
    "title": "Our players,,,\n\n" + CLEAN,
    "prose with commas": "Made in May, by us, for you\n" + CLEAN,
    "export details": "Exported:,2024-01-31\nRows:,40\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "group names": "who,body,body,\n" + CLEAN,
    "units": CLEAN.replace("team\n", "team\n,m,kg,\n"),
    "totals": CLEAN + "Total,67.8,2520,\n",
    "notes": CLEAN + "\nSource: the club\nChecked twice\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "joined files": CLEAN.replace("\np20", f"\n{','.join(HEADER)}\np20"),
}


def meaning(table):
    schema = decide(table, "team")
    return table.columns, schema.ids(table), schema.values(table).tolist(), schema.targets(table).tolist()


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_means_the_same(save, form):
    values = [[float(row[1]), float(row[2])] for row in ROWS]
    expected = HEADER, [row[0] for row in ROWS], values, [1.0, 0.0] * 20
    assert meaning(read(save(SAVED[form]))) == expected


def test_what_is_skipped_is_said(save):
    table = read(save("Our players\n" + SAVED["units"] + "Total,1,2,\n"))
    assert table.notes == (
        "Skipped 1 line above the table: 'Our players'.",
        "Skipped 1 line of units below the header: 'm kg'.",
        "Skipped 1 line below the table: 'Total 1 2'.",
    )


@pytest.mark.parametrize(
    "first, last",
    [("p,,,", "q,,,"), ("p,NA,?,red", "Ann Lee,,,"), ("p,tall,heavy,red", "mean,1.5,60,red")],
)
def test_sparse_or_odd_rows_at_either_end_are_kept(save, first, last):
    table = read(save(CLEAN.replace("team\n", f"team\n{first}\n") + last))
    assert (len(table), table.columns, table.notes) == (42, HEADER, ())


@pytest.mark.parametrize(
    "text, has_header",
    [
        (joined(ROWS), False),
        (joined(row[1:3] for row in ROWS), False),
        ("5.1,3.5,setosa\n", False),
        ("5.1,oops,1.4,0.2,a\n" + "4.9,3.0,1.3,0.3,a\n" * 30, False),
        ("5.1,,,\n" + "4.9,3.0,1.3,0.3\n" * 30, False),
        ("x,s,n\nb,s,y\nx,y,n\n" * 5, False),
        ("5,1;3,5;a\n4,9;3,0;b\n", False),
        ("cap,stem,edible\n" + "x,s,n\nb,s,y\n" * 5, True),
        ("country,2019,2020,2021\nPeru,5,3,9\nChad,1,1,4\n", True),
        ("0,1,2\n0.5,0.25,7\n", True),
        ("400.5,410.2,fruit\n" + "0.5,0.25,apple\n0.6,0.35,pear\n" * 15, True),
        (",x\n0,1.5\n1,2.5\n", True),
        (",name,children\n0,Ann,3+\n1,Bo,2\n2,Cy,1\n", True),
        ("x\n1.5\n2.5\n", True),
        ("size,kind\n", True),
    ],
)
def test_header_or_none(save, text, has_header):
    table = read(save(text))
    assert (table.has_header, len(table)) == (has_header, text.count("\n") - has_header)


@pytest.mark.parametrize("above", ["", 'a 5" nail,1,2,\n', '"x,\ny",1,2,\n'])
def test_a_row_that_lacks_a_cell_is_reported(save, above):
    with pytest.warns(
        TableWarning, match=f"fewer cells than columns on line {11 + above.count(chr(10))} of table.csv;"
    ):
        read(save(CLEAN.replace("p9,1.59,", above + "p9,")))


def test_names_that_look_like_patterns(save):
    table = read(save("^a$,*\n1.5,x\n2.5,z\n"))
    assert decide(table, "*").values(table).tolist() == [[1.5], [2.5]]


def test_the_header_can_be_stated(save):
    assert read(save("7,3\n1,5\n"), header=True).columns == ["7", "3"]
    assert read(save("a,b\n1,5\n"), header=False).frame.rows() == [("a", "b"), ("1", "5")]


def test_columns_are_found_by_name_in_any_case_or_by_position(save):
    table = read(save(",Body Mass (g),x,X,x,2\n0,1,2,3,4,word\n"))
    assert table.columns == ["column_1", "Body Mass (g)", "x", "X", "x_2", "2"]
    assert [table.find(name) for name in ("body_mass_g", "X", 3, "5", "2")] == [
        "Body Mass (g)", "X", "x", "x_2", "2"
    ]  # fmt: skip
    with pytest.raises(ValueError, match=r"no column 'Body Mas g'.*Did you mean 'Body Mass \(g\)'"):
        table.find("Body Mas g")


@pytest.mark.parametrize("block", [40, 700, 1 << 20])
@pytest.mark.parametrize("stray_quotes", [False, True])
def test_cells_and_lines_agree_with_the_csv_module_in_blocks_of_any_size(
    save, monkeypatch, block, stray_quotes
):
    rng = random.Random(block)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", "note", "size"])
    for n in range(450):
        writer.writerow([f"{n:05}", rng.choice(["plain", "a,b", 'say "hi"', "two\nlines", "", "é"]), n / 8])
        text.write(rng.choice(["", "", "\n", '9,5" nail,1\n' * stray_quotes]))
    reader = csv.reader(io.StringIO(text.getvalue()))
    expected = [(reader.line_num - "".join(row).count("\n"), *row) for row in reader if row][1:]

    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    path = save(text.getvalue())
    table = read(path)
    assert [
        (line, *row) for line, row in zip(table.lines, table.frame.fill_null("").rows(), strict=True)
    ] == expected
    assert (len(list(read_batches(path))) > 1) == (block < 1000)
    assert find_row(read_batches(path), 140).lines.tolist() == [expected[139][0]]


def test_other_encodings_are_read_when_named_and_never_guessed(save):
    for encoding in ("gbk", "utf-16", "utf-16-le"):
        path = save("色泽,密度\n青绿,0.697\n乌黑,0.774\n".encode(encoding))
        assert read(path, encoding=encoding).frame["色泽"].to_list() == ["青绿", "乌黑"]
        with pytest.raises(ValueError, match="--encoding"):
            read(path)
    with pytest.raises(ValueError, match="--encoding"):
        read(save(CLEAN.encode("utf-16-le")))


def test_gzip(save):
    packed = gzip.compress(CLEAN.encode())
    assert read(save(packed, "table.csv.gz")).frame.rows() == list(map(tuple, ROWS))
    with pytest.raises(ValueError, match="Cannot unpack"):
        read(save(packed[:-20], "table.csv.gz"))


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("", {}, "table.csv is empty"),
        ("\n,,\n", {}, "table.csv is empty"),
        (CLEAN.replace("p9,", "p9, Jr,"), {}, "more cells than columns on line 11 "),
        (CLEAN + CLEAN[24:] * 6 + "p,1,2,red,extra\n", {}, "more cells than columns on line 282 "),
        (CLEAN.replace("p9,", '"p9,'), {}, "line 11 of table.csv: a quotation mark is not closed"),
        (CLEAN.replace("p9,", '"p9,').replace("p20,", '"p20",'), {}, "line 11 .* quotation mark"),
        (CLEAN, {"encoding": "klingon"}, "not the name of a text encoding"),
        (CLEAN, {"sheet": "1"}, "--sheet is for Excel"),
        (CLEAN, {"decimal": ";"}, "--decimal must be"),
        ("x," * 1_000_000, {}, "1,000,001 columns; the limit is 50,000"),
        ("1,2\n" * 5000 + "3," * 40_000, {}, "Line 5001 .* far more cells"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_gets_its_cause(save, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(save(text), **options)
