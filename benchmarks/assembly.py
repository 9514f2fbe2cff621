"""Print the scan's inner loops as they compile, with their spills and an estimate of their cycles.

The kernels are compiled but never run, so NUMBA_CPU_NAME and NUMBA_CPU_FEATURES may name any x86 processor.
For Arm, run it under `scripts/arm-python` with `--save`, then natively with `--load`. Cycles need `llvm-mca`.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import numpy as np
from numba.core.caching import NullCache

from nearkin.kernels.compiler import instructions
from nearkin.kernels.scan.panels import scanner
from nearkin.search.backends.base import ANY_DISTANCE, NO_GROUPS, SKIP_NONE, Request
from nearkin.search.backends.scan import backend
from nearkin.search.backends.scan.codings import BYTES, GRID, SHORT_BYTES, WORDS, Integers
from nearkin.search.backends.scan.frame import Frame
from nearkin.search.metrics import METRICS

_VECTOR_SPILL = re.compile(r"%[xyz]mm.*\(%r[sb]p\)|\(%r[sb]p\).*%[xyz]mm|\bq\d+, \[(sp|x29)")


class _Called(Exception):
    """Carries the arguments of a kernel that must not run."""


def assembly(coding: Integers) -> str:
    def capture(*arguments: Any) -> None:
        raise _Called(*arguments)

    X = np.random.default_rng(0).normal(size=(64, 8))
    scan = backend.Scan(X, METRICS["euclidean"], coding, Frame.around_mean(X), threads=1)
    kernel = scanner(instructions.chosen(), coding.kind)
    kernel._cache = NullCache()  # Cached code has no assembly.
    with mock.patch.object(backend, "scanner", lambda *_: capture):
        try:
            scan.candidates(X, Request(1, ANY_DISTANCE, NO_GROUPS, SKIP_NONE), 64)
        except _Called as called:
            kernel.compile(signature := tuple(map(numba.typeof, called.args)))
    return kernel.inspect_asm(signature)


def inner_loops(text: str) -> list[list[str]]:
    """The loops without a branch inside that prefetch, which only those of a tile do."""
    loops = re.findall(r"^(\.LBB\w+):.*\n((?:\t.*\n)*?)\t(?:j|b\.|cb)\S+\t.*\1\n", text, re.MULTILINE)
    bodies = [[line for line in body.splitlines() if not line.startswith("\t.")] for _, body in loops]
    return [body for body in bodies if any(re.search("prefetch|prfm", line) for line in body)]


def cycles(loop: list[str], triple: str, processor: str) -> float:
    command = ["llvm-mca", f"-mtriple={triple}", f"-mcpu={processor}", "-iterations=100"]
    report = subprocess.run(command, input="\n".join(loop), capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 100


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.assembly", description=__doc__)
    parser.add_argument("processors", nargs="*", help="LLVM's names of those to estimate cycles for")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the loops to this file")
    parser.add_argument("--load", type=Path, metavar="FILE", help="read them from it instead of compiling")
    options, cpu = parser.parse_args(), instructions.chosen()
    if options.load:
        found = json.loads(options.load.read_text())
    else:
        codings = [BYTES if cpu.takes_full_bytes else SHORT_BYTES, WORDS, GRID]
        found = {
            "name": cpu.name,
            "triple": numba.core.registry.cpu_target.target_context.codegen().magic_tuple()[0],
        }
        found["loops"] = {coding.kind: inner_loops(assembly(coding)) for coding in codings}
    if options.save:
        options.save.write_text(json.dumps(found, indent=1))
    for kind, loops in found["loops"].items():
        spills = max(sum(bool(_VECTOR_SPILL.search(line)) for line in loop) for loop in loops)
        loop = max(loops, key=len)
        estimates = [
            f"{cycles(loop, found['triple'], name):.1f} cycles on {name}" for name in options.processors
        ]
        print(
            f"{found['name']}, {kind}:",
            ", ".join([f"{len(loop)} instructions", f"{spills} spills", *estimates]),
        )


if __name__ == "__main__":
    main()
