"""Each way to bound a distance from byte codes holds, even where the planner would not choose it."""

from dataclasses import replace

import numpy as np
import pytest
from engine import KINDS, assert_agree, build, draw

from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.codings import SHORT_BYTES
from nearkin.search.backends.scan.frame import Frame

FORMS = [{}, {"mixes": True}, {"usual_length": 3.0}, {"mixes": True, "usual_length": 1e-3}]


def agree_in_frame(X, Q, frame, ks):
    reference, index = build(X, "exhaustive"), build(X, "exhaustive")
    index._backend = Scan(X, index._metric, SHORT_BYTES, frame, threads=1)
    assert_agree(index, reference, Q, ks)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", FORMS[1:], ids=str)
def test_hard_tables(form, kind):
    for columns in (64, 71, 201):
        X, Q = draw(kind, 500, columns)
        agree_in_frame(X, Q, replace(Frame.around_mean(X), **form), ks=(1, 10))


@pytest.mark.parametrize("form", [{}, {"usual_length": 70.0}, {"usual_length": 1.0}], ids=str)
@pytest.mark.parametrize("exact", ["rows", "queries"])
def test_rounding_errors_that_point_straight_at_the_other_row(exact, form):
    """Random errors stay far within their bounds. These reach them, from both sides."""
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (8, 64))
    ends = signs * 10
    others = rng.integers(-6, 7, (640, 64)) + np.tile(signs, (80, 1)) * rng.choice([-0.49, 0.49], (640, 1))
    others[:, 0] = 40  # so that their scale is 1
    X, Q = (np.vstack([ends * size for size in (0.5, 0.6, 0.7, 0.8, 1)]), others)[
        :: 1 if exact == "rows" else -1
    ]
    agree_in_frame(X, Q, Frame(np.zeros(64), unit=2.0, **form), ks=(1, 3, 20))


def test_the_planner_mixes_only_peaked_rows_and_bounds_by_lengths_only_far_neighbours():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(4000, 200))
    tables = [normal, rng.standard_t(2, normal.shape), normal + rng.normal(size=(4000, 20)) @ normal[:20] / 2]
    frames = [build(X, "scan")._backend.frame for X in tables]
    assert [(frame.mixes, frame.usual_length > 0) for frame in frames] == [(0, 1), (1, 1), (0, 0)]
