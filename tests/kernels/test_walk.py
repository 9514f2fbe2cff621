"""The tree's walk serves any collector: here one that only counts, and one that stops it."""

import numpy as np
import oracle
from engine import build, draw

from nearkin.kernels.compiler.jit import kernel, step
from nearkin.kernels.compiler.simd import bit_count
from nearkin.kernels.metrics.norms import ABSOLUTES
from nearkin.kernels.shortlist import NO_KEY
from nearkin.kernels.tree.walk import CHUNK, LEVEL_SIZE, STOP, Cursor, FlatTree, walker


@step
def count_up_to(most, total, start, hits, distances, limit):
    taken = bit_count(hits)
    return total + taken, STOP if total + taken >= most else taken, limit


walk = walker(ABSOLUTES, count_up_to)


def count_all(fields, Q, radius, most, distances, stack, counts):
    tree, home = FlatTree(*fields), 0
    for query in range(len(Q)):
        cursor = Cursor(Q[query], distances, stack)
        counts[query], _, home, _ = walk(tree, cursor, radius, 0, home, NO_KEY, most, 0)


def test_a_collector_that_counts_sees_each_row_within_the_limit_once(monkeypatch):
    monkeypatch.setattr("nearkin.kernels.compiler.jit._folder", lambda: None)  # Its key omits this file.
    X, Q = (table.round() for table in draw("normal", 5000, 3))  # exact sums, and leaves of copies
    tree, counts, count = build(X, "tree", "manhattan")._backend, np.empty(len(Q), int), kernel(count_all)
    scratch = np.empty(CHUNK), np.empty((64, LEVEL_SIZE), np.int32)
    for radius in (0.0, 1.0, 3.0):
        expected = (oracle.distance_table(X, Q, "manhattan") <= radius).sum(axis=1)
        count(tuple(tree.flat), Q, radius, len(X) + 1, *scratch, counts)
        assert counts.tolist() == expected.tolist()
    count(tuple(tree.flat), Q, 3.0, 1, *scratch, counts)
    assert ((counts > 0) == (expected > 0)).all()
    assert counts.max() <= CHUNK < expected.max()
