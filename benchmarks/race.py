"""Race nearkin against the fastest exact peers, and check its answers.

A time is the median of fit plus search, on all cores, with compiled code already cached. The exit status is 1
if nearkin fails or gives a wrong answer. The peers come with the `benchmark` extra.
"""

import argparse
import json
import math
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from benchmarks import fresh, machine
from benchmarks.heat import Heat
from benchmarks.peers import PEERS
from benchmarks.scoreboard import Row, duration, markdown, mean_ratio, score
from benchmarks.stopwatch import Processes
from benchmarks.workloads import EXTREMES, WORKLOADS, Workload

NAMED = WORKLOADS | EXTREMES
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def recipe(name: str) -> Callable[[], Workload] | None:
    """What builds the workload of this name, fixed (`gauss8`) or drawn (`fresh-7-12`)."""
    drawn = re.fullmatch(r"fresh-(\d+)-(\d+)", name)
    return partial(fresh.draw, int(drawn[1]), int(drawn[2])) if drawn else NAMED.get(name)


def main() -> int:
    options = _options()
    os.environ.update(machine.environment(options.avx2))
    versions = _installed(options.peers)
    options.peers = list(versions)
    hardware, processes, rows = machine.describe(options.avx2), Processes(), []
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    # Redrawn only between measurements, so that it takes no time from them.
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as progress:
        bar = progress.add_task("", total=len(options.workloads))

        def announce(name: str, step: str) -> None:
            progress.update(bar, description=f"{name}: {step}", completed=len(rows), refresh=True)

        for name in options.workloads:
            rows.append(_run(name, options, processes, partial(announce, name)))
            _log(rows[-1])
            if options.json:  # after each workload, so that an interrupted race keeps what it measured
                results = {"machine": hardware, "peers": versions, "geometric_mean": mean_ratio(rows)}
                options.json.write_text(json.dumps(results | {"workloads": rows}, indent=1) + "\n")
    print(f"{markdown(rows)}\n\nOn {hardware}.")
    return 0 if all(row.get("exact", True) for row in rows) else 1


def _run(
    name: str, options: argparse.Namespace, processes: Processes, announce: Callable[[str], None]
) -> Row:
    announce("making the data")
    workload = recipe(name)()
    with Heat(workload, processes, options.repeats, announce) as heat:
        ours = None if options.only_peers else heat.time_nearkin()
        backends = heat.time_backends() if options.backends else []
        peers = heat.time_peers(options.peers)
        heat.check()
    return score(name, str(workload), ours, peers, backends)


def _log(row: Row) -> None:
    """Each contender's best time, with a tilde where it is a probe's estimate or bound, and errors."""
    times: dict[str, str] = {}
    for entry in sorted(row["entries"], key=lambda e: (e.get("seconds", math.inf), e.get("estimate", 0))):
        label = entry["setting"].get("backend", entry["contender"])
        if "error" in entry:
            console.print(f"{row['name']}: {label} failed with {entry['error']}")
        elif label not in times:
            times[label] = (
                duration(entry["seconds"]) if "seconds" in entry else "~" + duration(entry["estimate"])
            )
    console.print(f"{row['name']}: " + ", ".join(f"{label} {time}" for label, time in times.items()))


def _installed(peers: list[str]) -> dict[str, str]:
    versions = {}
    for name in peers:
        try:
            versions[name] = version(PEERS[name].package)
        except PackageNotFoundError:
            console.print(f"Racing without {name}: {PEERS[name].package} is not installed.")
    return versions


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    add = parser.add_argument
    add(
        "workloads", nargs="*", help=f"fresh-SEED-NUMBER or any of {', '.join(NAMED)} (default: the first 14)"
    )
    add("--fresh", type=int, default=0, metavar="N", help="race on N workloads drawn at random")
    add("--seed", type=int, default=0, help="the seed of --fresh (default: 0)")
    add("--peers", default=",".join(PEERS), help="'none', or some of %(default)s")
    add("--only-peers", action="store_true", help="leave nearkin out")
    add("--backends", action="store_true", help="also time each back end against the planner's choice")
    add("--avx2", action="store_true", help="hold nearkin and the peers to AVX2")
    add("--repeats", type=int, default=3, help="the least number of runs behind a median (default: 3)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement to this file")
    options = parser.parse_args()

    drawn = [f"fresh-{options.seed}-{number}" for number in range(options.fresh)]
    options.workloads = options.workloads + drawn or list(WORKLOADS)
    options.peers = [] if options.peers == "none" else options.peers.split(",")
    if unknown := [name for name in options.workloads if not recipe(name)]:
        parser.error(f"no workload is called {', '.join(unknown)}")
    if unknown := [name for name in options.peers if name not in PEERS]:
        parser.error(f"no peer is called {', '.join(unknown)}")
    if options.avx2 and not machine.HAS_AVX2:
        parser.error("this processor has no AVX2")
    return options


if __name__ == "__main__":
    sys.exit(main())
