"""Running tallies over each query's neighbours, read off after chosen numbers of them.

`stops` holds those numbers, ascending. Sums always run from the nearest neighbour outward, so the value at
one stop has the same bits whatever the other stops are: a sweep over k cannot disagree with a prediction.
A neighbour votes if its weight, as `weigh` leaves it, is positive.
"""

import numpy as np

from nearkin.kernels.compiler.jit import kernel, step

LOWEST, SHRINK, DISTANCE, RANDOM = range(4)
UNIFORM, INVERSE, GIVEN = range(3)
_JUST_UNDER_ONE = 1 - 2.0**-53


@kernel
def weigh(
    distances: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    kind: int,
    row_weights: np.ndarray,
) -> None:
    """Fill in the weights unless they are GIVEN, and multiply them by `row_weights` unless that is empty.

    An undefined weight or distance counts for nothing. Infinite weights (exact matches) share the whole vote.
    """
    for query in range(len(offsets) - 1):
        matched, unit = False, _unit(distances, offsets[query], offsets[query + 1])
        for at in range(offsets[query], offsets[query + 1]):
            if distances[at] != distances[at]:
                weights[at] = 0.0
            elif kind != GIVEN:
                weights[at] = _inverse(distances[at], unit) if kind == INVERSE else 1.0
            if weights[at] == np.inf and (len(row_weights) == 0 or row_weights[rows[at]] > 0):
                matched = True
        for at in range(offsets[query], offsets[query + 1]):
            if matched or not weights[at] < np.inf:
                weights[at] = 1.0 if weights[at] == np.inf else 0.0
            if len(row_weights):
                weights[at] *= row_weights[rows[at]]


@kernel
def running_winners(
    distances: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    stops: np.ndarray,
    labels: np.ndarray,
    rule: int,
    seed: int,
    standings: np.ndarray,
    out: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Set out[s, query] to the leading class, or to -1 if nobody has voted.

    Classes rank by tally, then by the rule's merit, then lower first. A vote only lifts its own class, so
    the new leader is that class or the old leader. `standings` is zeroed scratch for (tally, merit) of each.
    Unless it is empty, the zeroed shares[query] gets each class's share of the votes at the last stop.
    """
    for query in range(len(offsets) - 1):
        start, end = offsets[query], offsets[query + 1]
        at, leader, luck = start, -1, np.uint64(seed)
        best_tally = best_merit = 0.0
        unit = _unit(distances, start, end) if rule == DISTANCE else 1.0
        for s in range(len(stops)):
            stop = start + min(stops[s], end - start)
            while at < stop:
                if weights[at] > 0:
                    label = labels[rows[at]]
                    tally, merit = standings[label, 0] + weights[at], 0.0
                    if rule == SHRINK:  # the first to reach a tally led alone when it did
                        merit = float(start - at)
                    elif rule == DISTANCE:
                        merit = standings[label, 1] + _inverse(distances[at], unit)
                    elif rule == RANDOM:  # drawn from the distances, so that batching changes nothing
                        luck = _scramble(luck + np.float64(distances[at]).view(np.uint64))
                        merit = float(luck)
                    standings[label, 0], standings[label, 1] = tally, merit
                    wins_tie = merit > best_merit or (merit == best_merit and label < leader)
                    if tally > best_tally or (tally == best_tally and wins_tie):
                        leader, best_tally, best_merit = label, tally, merit
                at += 1
            out[s, query] = leader
        if len(shares) and leader >= 0:
            _divide(standings, best_tally, shares[query])
        for voter in range(start, at):
            label = labels[rows[voter]]
            standings[label, 0] = standings[label, 1] = 0.0


@kernel
def running_means(
    rows: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    stops: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[s, query, column] to the weighted mean of that column, or to NaN if nobody has voted."""
    for query in range(len(offsets) - 1):
        start, end = offsets[query], offsets[query + 1]
        for column in range(values.shape[1]):
            at, total, mass = start, 0.0, 0.0
            for s in range(len(stops)):
                stop = start + min(stops[s], end - start)
                while at < stop:
                    if weights[at] > 0:
                        total += weights[at] * values[rows[at], column]
                        mass += weights[at]
                    at += 1
                out[s, query, column] = total / mass


@step
def _unit(distances: np.ndarray, start: int, stop: int) -> float:
    """A power of two that keeps a query's inverse distances in range. It is 1 at any ordinary scale."""
    for at in range(start, stop):
        if distances[at] > 0:
            return 2.0**-600 if distances[at] < 1e-150 else 2.0**600 if distances[at] > 1e150 else 1.0
    return 1.0


@step
def _inverse(distance: float, unit: float) -> float:
    """A function's distance may be below 0, as 1 − cos often is by rounding. That is an exact match too."""
    return unit / distance if distance > 0 else np.inf


@step
def _divide(standings: np.ndarray, best_tally: float, shares: np.ndarray) -> None:
    """Division can round a runner-up to the winner's share, and argmax would then pick the loser."""
    total = 0.0
    for label in range(len(shares)):
        total += standings[label, 0]
    runner_up = best_tally / total * _JUST_UNDER_ONE
    for label in range(len(shares)):
        share = standings[label, 0] / total
        shares[label] = runner_up if share > runner_up and standings[label, 0] < best_tally else share


@step
def _scramble(bits: np.uint64) -> np.uint64:
    """One round of the SplitMix64 generator."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
