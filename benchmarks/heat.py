"""One workload, run by every contender that has a chance on it."""

import math
import pickle
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.oracle import truths
from benchmarks.peers import CONTENDERS, Found
from benchmarks.stopwatch import Entry, Processes, measure, probe
from benchmarks.workloads import Workload

CHECKED_QUERIES = 32
WORTH_A_RUN = 2  # a setting runs in full if its estimate is within this many times the best
HOPELESS = 4  # beyond this, a peer's other settings are not even probed


class Heat:
    """Call `enter` for each group of rivals, then `check`. Use it in a `with` block."""

    def __init__(
        self, workload: Workload, processes: Processes, repeats: int, announce: Callable[[str], None]
    ) -> None:
        self._workload, self._processes, self._repeats, self._announce = (
            workload,
            processes,
            repeats,
            announce,
        )
        queries = workload.queries.shape[0]
        self._sample = np.random.default_rng(0).permutation(queries)[:CHECKED_QUERIES]
        self._answers: list[tuple[Entry, Found]] = []

    def __enter__(self) -> "Heat":
        self._folder = tempfile.TemporaryDirectory()
        self._path = Path(self._folder.name) / "workload.pickle"
        with self._path.open("wb") as file:
            pickle.dump(self._workload, file, pickle.HIGHEST_PROTOCOL)
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def time_nearkin(self) -> Entry:
        """`NearestNeighbors` with its defaults."""
        return self._measure(Entry("nearkin", {}), math.inf)

    def time_backends(self) -> list[Entry]:
        """`Index` as the planner sets it up, and then with each back end forced."""
        planned, *forced = (Entry("Index", setting) for setting in CONTENDERS["Index"].settings)
        best = self._measure(planned, math.inf).seconds
        for entry in forced:
            if self._probe(entry, best).seconds < HOPELESS * best:
                self._measure(entry, best)
        return [planned, *forced]

    def time_peers(self, names: list[str]) -> list[Entry]:
        """Probe every peer, then run the promising settings in full, likeliest first."""
        few_columns = self._workload.X.shape[1] < 12
        able = [name for name in names if CONTENDERS[name].can_run(self._workload)]
        entries, best = [], math.inf
        # An early good estimate makes the later probes short.
        for name in sorted(able, key=lambda name: CONTENDERS[name].is_tree != few_columns):
            for setting in CONTENDERS[name].settings:
                entries.append(self._probe(Entry(name, setting), best))
                best = min(best, entries[-1].seconds)
                if entries[-1].seconds > HOPELESS * best:
                    break
        best = math.inf
        for entry in sorted(entries, key=lambda entry: entry.seconds):
            if entry.seconds < WORTH_A_RUN * best:
                best = min(best, self._measure(entry, best).seconds)
        return entries

    def check(self) -> None:
        """Fill in each timed entry's recall and, for nearkin, whether every sampled answer is exact."""
        self._announce("checking answers")
        recalls = np.empty((len(self._answers), len(self._sample)))
        for query, truth in enumerate(truths(self._workload, self._sample)):
            for place, (entry, found) in enumerate(self._answers):
                recalls[place, query] = truth.recall(found.rows[query])
                if found.distances is not None and entry.exact is not False:
                    entry.exact = truth.is_met_by(found.rows[query], found.distances[query])
        for (entry, _), recall in zip(self._answers, recalls, strict=True):
            entry.recall = float(recall.mean())

    def _probe(self, entry: Entry, best: float) -> Entry:
        self._announce(f"probing {entry.contender}")
        entry.seconds = self._processes.call(probe, entry, self._path, best) or math.inf
        return entry

    def _measure(self, entry: Entry, best: float) -> Entry:
        self._announce(f"timing {entry.contender}")
        if result := self._processes.call(measure, entry, self._path, best, self._repeats, self._sample):
            times, found = result
            entry.seconds, entry.runs, entry.backend = statistics.median(times), len(times), found.backend
            self._answers.append((entry, found))
        return entry
