"""What only a real process shows: imports, signals and pipes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

NEARKIN = [sys.executable, "-m", "nearkin"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs named pipes and signals")


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "predict" in result.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "polars", "numba", "sklearn", "scipy", "matplotlib", "dask"}


def signal_in_mid_write(folder, model, name, handler):
    """Send a signal to a command that began with this handler of it. Return its messages and status."""
    source, output, stop = folder / "in.csv", folder / "out.csv", signal.Signals[name]
    os.mkfifo(source)
    output.write_text("old")
    small_blocks = "import nearkin.cli, nearkin.tables.files.delimited as d\n"
    small_blocks += "d.BLOCK_CHARACTERS = 5000; nearkin.cli.main()"
    process = subprocess.Popen(
        [sys.executable, "-c", small_blocks, "predict", model, source, "-o", output],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(stop, handler),
        env=os.environ | {"TMPDIR": str(folder)},  # The pipe's copy must go too.
    )
    with source.open("w") as pipe:  # while it is open, the command cannot finish
        pipe.write("longitude,latitude\n" + "-100,40\n" * 5000)
        pipe.flush()
        while process.poll() is None and not any(folder.glob("tmp*/in.csv")):
            time.sleep(0.02)
        assert any(folder.glob(".*.csv"))
        process.send_signal(stop)
    messages = process.communicate()[1].strip()
    assert sorted(folder.iterdir()) == [source, output]
    return messages, process.returncode


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_stopping_in_mid_write_leaves_the_old_file_and_nothing_else(tmp_path, cities_model, name):
    assert signal_in_mid_write(tmp_path, cities_model, name, signal.SIG_DFL) == ("", 130)
    assert (tmp_path / "out.csv").read_text() == "old"


@posix_only
def test_under_nohup_a_hangup_is_ignored(tmp_path, cities_model):
    assert signal_in_mid_write(tmp_path, cities_model, "SIGHUP", signal.SIG_IGN)[1] == 0
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 5001


@posix_only
def test_dev_stdout_is_appended_to(tmp_path, cities_model):
    (source := tmp_path / "in.csv").write_text("longitude,latitude\n-100,40\n")
    (output := tmp_path / "all.csv").write_text("earlier\n")
    with output.open("a") as file:
        subprocess.run(
            [*NEARKIN, "predict", cities_model, source, "-o", "/dev/stdout"], stdout=file, check=True
        )
    assert [line.split(",")[0] for line in output.read_text().splitlines()] == [
        "earlier",
        "longitude",
        "-100",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_is_one_error(tmp_path, cities_model):
    (source := tmp_path / "in.csv").write_text("longitude,latitude,language\n-100,40,R\n")
    command = [*NEARKIN, "evaluate", cities_model, source, "--json"]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert (done.returncode, done.stderr) == (1, "Error: No space left on device.\n")


@posix_only
def test_a_closed_pipe_is_no_error_to_report(tmp_path, cities_model):
    (source := tmp_path / "in.csv").write_text("longitude,latitude\n" + "-100,40\n" * 10)
    process = subprocess.Popen(
        [*NEARKIN, "predict", cities_model, source], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    assert process.communicate()[1] == b""
