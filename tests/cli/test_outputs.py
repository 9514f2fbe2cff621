"""Every kind of output, where it cannot be written; and the arguments as Windows passes them."""

import errno
import gc
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer.core

from nearkin.cli import main

FIT = "fit cities.csv -t language --k 3 --scale none --metric euclidean --weights uniform"
COMMANDS = [
    *(f"predict MODEL cities.csv -o out.{suffix}" for suffix in ("csv", "parquet", "xlsx")),
    *(f"plot confusion MODEL -o out.{suffix}" for suffix in ("png", "svg", "pdf")),
    "neighbors cities.csv -o out.tsv",
    f"{FIT} --model out.nearkin",
    f"{FIT} --report out.html",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_read_only_output_is_refused_before_the_table_is_read(run, cities_model, command):
    (output := Path(command.split()[-1])).write_text("old")
    output.chmod(0o444)
    Path("cities.csv").write_bytes(b"\xff")
    result = run(command.replace("MODEL", str(cities_model)))
    assert (result.code, output.read_text()) == (1, "old")
    assert f"{output}, which is read-only" in result.err


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_disk_without_room_is_named_and_nothing_is_left(run, cities_model, command):
    """A limit on the size of files makes a write fail as a full disk does, and needs no rights."""
    resource = pytest.importorskip("resource")
    command, output = command.replace("MODEL", str(cities_model)), Path(command.split()[-1])
    assert run(command).code == 0
    old, files, usual = output.read_bytes(), set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (300, len(old) - 300)[: 1 if "--report" in command else 2]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        try:
            result = run(command)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert (result.code, result.err) == (1, f"Error: {output}: {os.strerror(errno.EFBIG)}.\n")
        assert (set(Path().iterdir()), output.read_bytes()) == (files, old)
    gc.collect()


def test_on_windows_a_glob_reaches_the_command_whole(run, cities_model, monkeypatch, capsys):
    Path("cities2.csv").write_bytes(Path("cities.csv").read_bytes())
    expected = run("predict", cities_model, "cities*.csv").out
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["nearkin", "predict", str(cities_model), "cities*.csv"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert (stop.value.code, capsys.readouterr().out, len(expected.splitlines())) == (0, expected, 151)
