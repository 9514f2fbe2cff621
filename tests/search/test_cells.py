"""Long batches, which the scan serves cell by cell."""

import numpy as np
import pytest
from engine import KINDS, LARGE, assert_same, build, draw

from nearkin import Index
from nearkin.search.backends.base import ANY_DISTANCE, NO_GROUPS, SKIP_NONE, Request
from nearkin.search.backends.scan import rounds
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.cells import Centres
from nearkin.search.backends.scan.codings import SHORT_BYTES, WORDS
from nearkin.search.backends.scan.frame import Frame
from nearkin.search.backends.scan.rounds import CellScan
from nearkin.search.planner.long_batches import for_long_batch


@pytest.fixture
def any_block_in_cells(monkeypatch):
    monkeypatch.setattr(rounds, "_LEAST_QUERIES", 1)
    monkeypatch.setattr(rounds, "_PANEL_BYTES", 0)
    monkeypatch.setattr(rounds, "_PANEL_TILES", 1)


def clouds(rows, columns, count, gap):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((count, columns), np.float32) * gap
    return centres[rng.integers(count, size=rows)] + rng.standard_normal((rows, columns), np.float32)


def with_cells(X, metric="euclidean", coding=SHORT_BYTES, skips=False):
    reference = build(X, "exhaustive", metric)
    sample = reference._metric.mapped(X[::10])
    frame = coding.adapt(Frame.around_mean(sample).with_axes(sample), sample, closeness=2.0)
    scan = Scan(X, reference._metric, coding, frame.skipping(skips), threads=1)
    centres = Centres.among(scan.framed_rows(slice(0, None, 3)), 8, least_gap=0.0)
    return reference._around(CellScan.of(scan, centres, 2), X.dtype), reference


@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables(kind, any_block_in_cells):
    for columns, metric, coding in [
        (3, "euclidean", WORDS),
        (70, "euclidean", SHORT_BYTES),
        (9, "cosine", WORDS),
    ]:
        X, Q = draw(kind, 600, columns)
        index, reference = with_cells(X, metric, coding, skips=columns == 9)
        assert_same(index.nearest(Q, 10), reference.nearest(Q, 10))
        assert_same(index.nearest(None, 3), reference.nearest(None, 3))


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_groups_radii_and_any_k(metric, any_block_in_cells):
    X = clouds(LARGE, 12, 5, 2).astype(np.float64)
    index, reference = with_cells(X, metric)
    groups, radii = np.arange(LARGE) // 700, np.linspace(0, 5, LARGE)
    for k, request in [(1, {}), (300, {}), (10, {"groups": groups}), (10, {"radius": radii})]:
        assert_same(index.nearest(None, k, **request), reference.nearest(None, k, **request))


def test_overlapping_clouds_are_mostly_skipped():
    X = clouds(12_000, 50, 4, 1.3)
    scan = with_cells(X)[0]._backend
    Q = X[max(scan.own_blocks(X, 5, 1), key=len)].astype(np.float64)
    tested, *_ = scan.effort(Q, Request(5, ANY_DISTANCE, NO_GROUPS, SKIP_NONE), 200)
    assert 0.1 < tested / len(X) < 0.4


def test_a_cloud_is_not_split_among_centres():
    X = clouds(2000, 48, 5, 2)
    assert [len(Centres.among(X, 16, least_gap).points) for least_gap in (0, 10)] == [16, 5]


@pytest.mark.parametrize(("gap", "has_cells"), [(0, False), (1.5, True)])
def test_cells_are_made_only_where_they_pay(gap, has_cells):
    scan = Index(clouds(200_000, 50, 40, gap))._backend
    assert isinstance(for_long_batch(scan, 200_000, 15, 1), CellScan) == has_cells
    assert for_long_batch(scan, 2000, 15, 1) is scan
