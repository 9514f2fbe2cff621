"""Give a group of queries their first limits, from a preview of some rows in which nothing is listed.

While limits are loose most rows pass them, and listing a row takes as long as testing a hundred. A preview
spreads rows over buckets and keeps each bucket's least upper bound, for all queries at once. The k-th
smallest of those is an upper bound of k different rows, so it limits the answer.
"""

import numpy as np

from nearkin.kernels.compiler.instructions import Portable
from nearkin.kernels.compiler.jit import Compiled, step
from nearkin.kernels.compiler.simd import F32, F64, I32, Memory, Value, fold, join, routine
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.scan.bounds import BOX_REACH, REACH, bounds, of_group, threshold_renewer
from nearkin.kernels.scan.codes import STATS
from nearkin.kernels.scan.records import CodedQueries, CodedRows, Preview, ScanState
from nearkin.kernels.scan.regions import panel_tests
from nearkin.kernels.scan.tile import ROWS, group_size, sums_distances, tile_sums
from nearkin.kernels.shortlist import Criteria, group_of, is_masked

_LOOSE_BITS = 11  # of a float32 limit, which are not worth finding
_HIDDEN = -2  # the owner of a row that no query may see
_INFINITY = 0x7F800000  # the bits of a float32; those just above it are signalling NaNs


def bucket_tiles(k: int) -> int:
    """With three buckets for each neighbour, a limit lets about 1.2 k of the previewed rows through."""
    return k // 2 + 2


def previewer(cpu: Portable, coding: str | Norm) -> Compiled:
    """A step that narrows a group's reaches and thresholds. It takes panels in the scan's own order."""
    size = group_size(cpu)
    bucket_tile, narrow_reach = _tile_bucketer(cpu, coding), _reach_narrower(size)
    renew, in_reach = threshold_renewer(sums_distances(coding), size), panel_tests(size)[0]

    @step
    def preview(
        rows: CodedRows,
        queries: CodedQueries,
        criteria: Criteria,
        state: ScanState,
        plan: Preview,
        group: int,
    ) -> None:
        wanted, due, buckets, owners, skips = plan
        panels, visited, box_reach = rows.panels, state.visited[0, group], state.thresholds[group, BOX_REACH]
        buckets[:] = np.inf
        bucket = seen = 0
        for turn in range(-size, len(panels)):
            panel = turn if turn >= 0 else state.homes[group, turn + size]
            if not visited[panel] and in_reach(queries.points[group], box_reach, rows.boxes, panel):
                visited[panel] = True
                row, end = panels[panel, 0], panels[panel, 1]
                while row < end and seen < wanted:
                    for i in range(len(owners)):
                        is_hidden = row + i >= end or is_masked(row + i, rows.order, criteria.allowed)
                        owners[i] = _HIDDEN if is_hidden else group_of(row + i, rows.order, criteria.groups)
                    bucket_tile(
                        rows.codes,
                        rows.stats,
                        rows.order,
                        row,
                        queries.codes[group],
                        queries.corrections[group],
                        queries.stats[group],
                        buckets[bucket],
                        owners,
                        skips,
                        rows.usual_length,
                    )
                    row, seen = row + ROWS, seen + ROWS
                    bucket = bucket + 1 if bucket + 1 < len(buckets) else 0
            is_done = seen >= wanted or turn + 1 == len(panels)
            if is_done or (seen >= due and turn >= -1):
                due = 3 * seen
                narrow_reach(buckets, criteria.k, state.terms[group])
                renew(rows, queries, criteria, state, group)
            if is_done:
                return

    return preview


def _tile_bucketer(cpu: Portable, coding: str | Norm) -> Compiled:
    size = group_size(cpu)

    @routine()
    def bucket_tile(
        codes: Memory,
        stats: Memory,
        order: Memory,
        row: Value,
        packed: Memory,
        corrections: Memory,
        query_stats: Memory,
        buckets: Memory,
        owners: Memory,
        skips: Memory,
        usual_length: Value,
    ) -> None:
        """Lower each bucket to its row's upper bound, unless the query skips the row's owner.

        Owners and skips are cut to 32 bits, which can only hide more rows, and so loosen the limit.
        """
        sums = tile_sums(cpu, coding, codes, order, row, packed, corrections)
        queries = [of_group(query_stats, stat, size) for stat in range(STATS)]
        for r in range(ROWS):
            own = [stats.load((row + r) * STATS + stat).spread(size) for stat in range(STATS)]
            total = join([part.to(F32) for part in sums[2 * r : 2 * r + 2]])
            upper = bounds(sums_distances(coding), total, own.__getitem__, queries.__getitem__, usual_length)[
                1
            ]
            least = buckets.load(r * size, size)
            is_seen = skips.load(0, size).differs(owners.load(r)) & owners.load(r).differs(_HIDDEN)
            buckets.store(r * size, upper.where((upper < least) & is_seen, least))

    return bucket_tile


def _reach_narrower(size: int) -> Compiled:
    @routine()
    def narrow_reach(buckets: Memory, k: Value, terms: Memory) -> None:
        """Find the k-th smallest bit by bit, since floats that are not negative order as integers do."""
        zero = k.like(0).to(I32).spread(size)

        def try_bit(turn: Value, found: list[Value]) -> list[Value]:
            trial = found[0] | turn.like(2**30) >> turn

            def count(at: Value, below: list[Value]) -> list[Value]:
                return [(below[0] + 1).where(buckets.load(at, size).view(I32) < trial, below[0])]

            return [trial.where(fold(0, buckets.size, size, [zero], count)[0] < k, found[0])]

        (found,) = fold(0, k.like(31 - _LOOSE_BITS), 1, [zero], try_bit)
        # A query that saw fewer than k finite bounds finds infinity, which must not be rounded up.
        limit = (found | 2**_LOOSE_BITS - 1).min(_INFINITY).view(F32).to(F64)
        terms.store(REACH * size, terms.load(REACH * size, size).min(limit))

    return narrow_reach
