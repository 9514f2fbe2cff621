"""Give a group of queries their first limits, from a preview of some rows in which nothing is listed.

While limits are loose most rows pass them, and listing a row takes as long as testing a hundred. A preview
deals rows into buckets and keeps each bucket's least upper bound, for all queries at once. The k-th smallest
of those is an upper bound of k different rows, so it limits the answer.
"""

import numpy as np

from nearkin.kernels.compiler.instructions import Portable
from nearkin.kernels.compiler.jit import Compiled, step
from nearkin.kernels.compiler.simd import F32, F64, I32, Memory, Value, fold, join, routine
from nearkin.kernels.metrics.norms import Norm
from nearkin.kernels.scan.codes import FACTS
from nearkin.kernels.scan.gates import BOX_REACH, REACH, bounds, gate_setter, of_group
from nearkin.kernels.scan.regions import panel_tests
from nearkin.kernels.scan.tile import ROWS, group_size, is_direct, tile_sums
from nearkin.kernels.shortlist import group_of

_LOOSE_BITS = 11  # of a float32 limit, which are not worth finding
_INFINITY = 0x7F800000  # the bits of a float32; those just above it are signalling NaNs


def bucket_tiles(k: int) -> int:
    """With three buckets for each neighbour, a limit lets about 1.2 k of the previewed rows through."""
    return k // 2 + 2


def previewer(cpu: Portable, coding: str | Norm) -> Compiled:
    """A step that narrows a group's reaches and gates. It takes panels in the order that the scan does."""
    size = group_size(cpu)
    deal_tile, narrow_reach = _tile_dealer(cpu, coding), _reach_narrower(size)
    set_gates, in_reach = gate_setter(is_direct(coding), size), panel_tests(size)[0]

    @step
    def preview(rows: tuple, queries: tuple, request: tuple, state: tuple, plan: tuple) -> None:
        codes, facts, _, order, panels, boxes, drift, _, usual = rows
        packed, query_facts, points, corrections = queries
        k, _, stretch, _, groups, _ = request
        homes, visited, terms, gates, worst = state
        wanted, due, buckets, owners, skips = plan
        buckets[:] = np.inf
        bucket = seen = 0
        for turn in range(-size, len(panels)):
            panel = turn if turn >= 0 else homes[turn + size]
            if not visited[panel] and in_reach(points, gates[BOX_REACH], boxes, panel):
                visited[panel] = True
                row, end = panels[panel, 0], panels[panel, 1]
                while row < end and seen < wanted:
                    for i in range(len(owners)):
                        owners[i] = group_of(row + i if row + i < end else row, order, groups)
                    deal_tile(
                        codes,
                        facts,
                        order,
                        row,
                        end,
                        packed,
                        corrections,
                        query_facts,
                        buckets[bucket],
                        owners,
                        skips,
                        usual,
                    )
                    row, seen = row + ROWS, seen + ROWS
                    bucket = bucket + 1 if bucket + 1 < len(buckets) else 0
            is_done = seen >= wanted or turn + 1 == len(panels)
            if is_done or (seen >= due and turn >= -1):
                due = 3 * seen
                narrow_reach(buckets, k, terms)
                set_gates(gates, terms, worst, query_facts, stretch, drift, usual)
            if is_done:
                return

    return preview


def _tile_dealer(cpu: Portable, coding: str | Norm) -> Compiled:
    size = group_size(cpu)

    @routine()
    def deal_tile(
        codes: Memory,
        facts: Memory,
        order: Memory,
        row: Value,
        end: Value,
        packed: Memory,
        corrections: Memory,
        query_facts: Memory,
        buckets: Memory,
        owners: Memory,
        skips: Memory,
        usual: Value,
    ) -> None:
        """A query does not see a row whose owner it skips. Both are cut to 32 bits, which only hides more."""
        sums = tile_sums(cpu, coding, codes, order, row, packed, corrections)
        queries = [of_group(query_facts, fact, size) for fact in range(FACTS)]
        for r in range(ROWS):
            own = [facts.load((row + r) * FACTS + fact).spread(size) for fact in range(FACTS)]
            total = join([part.to(F32) for part in sums[2 * r : 2 * r + 2]])
            upper = bounds(is_direct(coding), total, own.__getitem__, queries.__getitem__, usual)[1]
            least = buckets.load(r * size, size)
            is_seen = skips.load(0, size).differs(owners.load(r)) & (row + r < end)
            buckets.store(r * size, upper.where((upper < least) & is_seen, least))

    return deal_tile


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
