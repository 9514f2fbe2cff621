"""Find the one nearest row of each query, as in assigning points to centres, for a tile of queries at once.

A query's least sum so far limits its answer. Of each *panel* of rows, those within that limit are measured on
the spot: seldom more than one. So the kernel writes the answer itself, with no shortlist to select from.
"""

import math
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import Array, Compiled, Fields, kernel, kernel_for
from nearkin.kernels.compiler.simd import I32, Memory, Value, fold, lowest_bit, routine
from nearkin.kernels.direct.tiles import (
    ROUNDED_UP,
    TILE,
    differences_pay,
    fill_points,
    fill_tile,
    find_centre,
    threshold,
    tile_sums,
)
from nearkin.kernels.select import LAST_KEY, from_key, to_key
from nearkin.kernels.shortlist import per_query

PANEL = 192  # rows, whose sums stay in the nearest cache; a multiple of those that are summed together
_ONE_HIT = 2**16  # A lane's tally adds this and the row's place for each row within its threshold.


class Rows(NamedTuple):
    """The rows to search, in the order of their numbers."""

    originals: Array  # as the formula takes them
    numbers: Array  # [row]: its place among those
    centre: Array  # [column]
    points: Array  # [row, column + 1], padded for those that are summed together


class Lanes(NamedTuple):
    """Scratch for one tile of queries. Each array has a last axis of TILE lanes."""

    tile: Array  # [column + 1]
    sums: Array  # [PANEL]
    least: Array
    thresholds: Array
    slacks: Array  # float64
    tallies: Array  # int32
    keys: Array  # int64: of the least distance so far


@kernel
def lay_out(mapped: Array, centre: Array, points: Array) -> None:
    """Fill the centre and the points of `Rows`. An odd row is measured for every query."""
    find_centre(mapped, centre)
    fill_points(mapped, centre, points)
    for row in range(len(mapped), len(points)):
        for j in range(points.shape[1]):
            points[row, j] = points[0, j]


@routine(np.int64)
def _tally(sums: Memory, rows: Value, thresholds: Memory, tallies: Memory) -> Value:
    """Tally the rows that are not beyond each lane's threshold, and return a bit for each lane with any."""
    highest = thresholds.load(0, TILE)

    def add_row(row: Value, so_far: list[Value]) -> list[Value]:
        return [so_far[0].where(sums.load(row * TILE, TILE) > highest, so_far[0] + (row + _ONE_HIT))]

    (totals,) = fold(0, rows, 1, [rows.like(0).to(I32).spread(TILE)], add_row)
    tallies.store(0, totals)
    return (totals > 0).view(I32, signed=False)


@cache
def closest_finder(formula: Compiled, together: int) -> Compiled:
    """A kernel that gives each query its nearest row and the distance. It sums so many rows together.

    The filter sees the queries as they are `mapped`. `slack` and `stretch` are as in `Criteria`.
    """

    @routine()
    def sum_panel(
        tile: Memory, points: Memory, first: Value, by_differences: Value, sums: Memory, least: Memory
    ) -> None:
        def add_rows(row: Value, so_far: list[Value]) -> list[Value]:
            totals = tile_sums(tile, row.like(0), points, row, together, by_differences)
            for at, total in enumerate(totals):
                sums.store((row - first + at) * TILE, total)
            return [reduce(Value.min, totals).min(so_far[0])]

        stop = points.shape[0].min(first + PANEL)
        least.store(0, *fold(first, stop, together, [least.load(0, TILE)], add_rows))

    @kernel_for(f"{formula.__name__}_{together}")
    def find_closest(
        row_fields: Fields,
        Q: Array,
        mapped: Array,
        parameters: tuple,
        slack: Array,
        stretch: float,
        lane_fields: Fields,
        distances: Array,
        rows: Array,
    ) -> None:
        X, numbers, centre, points = Rows(*row_fields)
        tile, sums, least, thresholds, slacks, tallies, keys = Lanes(*lane_fields)
        width, by_differences = len(centre), False
        for first in range(0, len(Q), TILE):
            fill_tile(mapped, first, centre, False, tile)
            lanes, surplus = min(TILE, len(Q) - first), 0
            for lane in range(TILE):
                least[lane], keys[lane] = math.inf, LAST_KEY
            for lane in range(lanes if len(slack) > 1 or not first else 0):
                slacks[lane] = per_query(slack, first + lane)
            for start in range(0, len(numbers), PANEL):
                sum_panel(tile, points, start, by_differences, sums, least)
                for lane in range(lanes):
                    thresholds[lane] = ROUNDED_UP * threshold(
                        least[lane],
                        tile[width, lane],
                        width,
                        by_differences,
                        (math.inf, slacks[lane], stretch),
                    )
                size = min(PANEL, len(numbers) - start)
                busy = _tally(sums, size, thresholds, tallies) & (1 << lanes) - 1
                while busy:
                    lane, busy = lowest_bit(busy), busy & busy - 1
                    hits = tallies[lane] // _ONE_HIT
                    place, surplus = tallies[lane] - _ONE_HIT if hits == 1 else 0, surplus + hits - 1
                    for _ in range(hits):
                        while sums[place, lane] > thresholds[lane]:
                            place += 1
                        row, place = numbers[start + place], place + 1
                        key = to_key(formula(X[row], Q[first + lane], parameters))
                        if key < keys[lane]:  # A later row loses a tie.
                            keys[lane], rows[first + lane] = key, row
            for lane in range(lanes):
                distances[first + lane] = from_key(keys[lane])
            by_differences |= differences_pay(surplus, len(numbers), width)

    return find_closest
