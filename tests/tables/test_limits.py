"""Input past a limit is refused before it takes the memory that it asks for."""

import gzip
import subprocess
import sys

import pytest
import xlsxwriter

from nearkin import tables

SCRIPT = """
import resource, sys
from nearkin import tables
import polars
polars.read_csv(b"a\\n1")  # its threads take their stacks now
used = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmData"))
resource.setrlimit(resource.RLIMIT_DATA, (used * 1024 + (400 << 20),) * 2)
for path in sys.argv[1:]:
    try:
        tables.read(path)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_limits_hold_under_a_cap_on_memory(save):
    paths = [
        save("x," * 3_000_000, "wide.csv"),
        save(gzip.compress(b"x" * (1 << 20)) * 2000, "endless.csv.gz"),
        save("a,b\n" + "3," * 40_000 + "\n" + "1,2\n" * 50_000, "ragged.csv"),
    ]
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, *paths], capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines() == [
        "wide.csv has 3,000,001 columns; the limit is 50,000.",
        "endless.csv.gz has a line of more than 10,000,000 characters, the limit.",
        "Line 2 of ragged.csv has far more cells than the others.",
    ]


def test_a_far_cell_is_refused_unless_it_is_only_formatted(tmp_path):
    for name, content in [("stray.xlsx", "x"), ("bold.xlsx", None)]:
        with xlsxwriter.Workbook(tmp_path / name) as book:
            sheet = book.add_worksheet()
            for row, cells in enumerate([["a", "b"], [1, 2], [3, 4]]):
                sheet.write_row(row, 0, cells)
            sheet.write("XFD1048576", content, book.add_format({"bold": True}))
    assert len(tables.read(tmp_path / "bold.xlsx")) == 2
    with pytest.raises(ValueError, match="reaches out to XFD1048576, which makes 17,179,869,184 cells"):
        tables.read(tmp_path / "stray.xlsx")
