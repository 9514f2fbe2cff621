"""One workload, run by every contender that has a chance on it."""

import math
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.oracle import truths
from benchmarks.peers import CONTENDERS, Found
from benchmarks.stopwatch import Entry, Processes, fastest, hopeless_beyond, measure, probe
from benchmarks.workloads import Workload

CHECKED_QUERIES = 32
_LONG = 1.0  # seconds
LEAST_SECONDS = 0.5  # a short job is repeated for this long
# Multiples of the best time so far.
WORTH_A_RUN = 2  # by its estimate
WORTH_ANOTHER_SETTING = 1.3  # by the peer's whole runs


class Heat:
    """In a `with` block, time whichever contenders are wanted, then `check` them all."""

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

    def __enter__(self) -> Heat:
        self._folder = tempfile.TemporaryDirectory()
        self._path = Path(self._folder.name) / "workload.pickle"
        with self._path.open("wb") as file:
            pickle.dump(self._workload, file, pickle.HIGHEST_PROTOCOL)
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def time_nearkin(self) -> Entry:
        """With its defaults: `NearestNeighbors`, `knn` for a one-off search, or `Index` for a filter."""
        return self._measure(Entry("nearkin", {}))

    def time_backends(self) -> list[Entry]:
        """`Index` as the planner sets it up, and then with each back end forced."""
        planned, *forced = (Entry("Index", setting) for setting in CONTENDERS["Index"].settings)
        best = self._measure(planned).seconds
        for entry in forced:
            if (
                self._probe(entry, best).estimate < hopeless_beyond(best)
                or entry.setting["backend"] == planned.backend
            ):
                self._measure(entry)
        return [planned, *forced]

    def time_peers(self, names: list[str]) -> list[Entry]:
        """Probe every peer, try the promising settings in full, and repeat whichever leads."""
        entries = self._probe_peers(names)
        for entry in sorted(entries, key=lambda entry: entry.estimate):
            best = min(rival.seconds for rival in entries)
            tried = [rival.seconds for rival in entries if rival.contender == entry.contender and rival.times]
            limit = min(WORTH_A_RUN * best, hopeless_beyond(best))
            if _LONG < entry.estimate < limit < math.inf:  # It may be only a lower bound.
                self._probe(entry, best)
            promising = entry.estimate < max(limit, 0.05)  # shorter estimates are mostly noise
            if promising and min(tried, default=0) < WORTH_ANOTHER_SETTING * best:
                self._measure(entry, briefly=True)
        while (leader := fastest(entries)) and (
            len(leader.times) < self._repeats or sum(leader.times) < LEAST_SECONDS
        ):
            self._measure(leader)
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

    def _probe_peers(self, names: list[str]) -> list[Entry]:
        suits_trees = self._workload.X.shape[1] < 12 and self._workload.queries.shape[0] > 500
        able = [name for name in names if CONTENDERS[name].can_run(self._workload)]
        entries, best = [], math.inf
        # The likely winners go first, since a good estimate makes the later probes short.
        for name in sorted(able, key=lambda name: CONTENDERS[name].is_tree != suits_trees):
            for setting in CONTENDERS[name].settings:
                entries.append(self._probe(Entry(name, setting), best))
                best = min(best, entries[-1].estimate)
                if entries[-1].estimate > hopeless_beyond(best):
                    break
        return entries

    def _probe(self, entry: Entry, best: float) -> Entry:
        self._announce(f"probing {entry.contender}")
        entry.estimate = self._processes.call(probe, entry, self._path, best) or math.inf
        return entry

    def _measure(self, entry: Entry, briefly: bool = False) -> Entry:
        self._announce(f"timing {entry.contender}")
        runs, seconds = (1, LEAST_SECONDS / 5) if briefly else (self._repeats, LEAST_SECONDS)
        if result := self._processes.call(measure, entry, self._path, runs, seconds, self._sample):
            entry.times, found = result
            entry.backend = found.backend
            self._answers.append((entry, found))
        return entry
