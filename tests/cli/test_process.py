"""What only a real process shows: imports, signals and pipes."""

import os
import signal
import subprocess
import sys
import time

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


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_in_mid_write_leaves_the_old_file_and_nothing_else(tmp_path, cities_model, stop):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    os.mkfifo(source)
    output.write_text("old")
    small_blocks = (
        "import nearkin.cli, nearkin.tables.delimited as d; d.BLOCK_CHARACTERS = 5000; nearkin.cli.main()"
    )
    process = subprocess.Popen(
        [sys.executable, "-c", small_blocks, "predict", cities_model, source, "-o", output],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    )
    with source.open("w") as pipe:  # while it is open, the command cannot finish
        pipe.write("longitude,latitude\n" + "-100,40\n" * 5000)
        pipe.flush()
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".*/out.csv")):
            time.sleep(0.02)
        process.send_signal(stop)
    assert (process.communicate()[1].strip(), process.returncode) == ("", 130)
    assert (sorted(tmp_path.iterdir()), output.read_text()) == ([source, output], "old")


@posix_only
def test_a_closed_pipe_is_no_error_to_report(tmp_path, cities_model):
    (source := tmp_path / "in.csv").write_text("longitude,latitude\n" + "-100,40\n" * 10)
    process = subprocess.Popen(
        [*NEARKIN, "predict", cities_model, source], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    assert process.communicate()[1] == b""
