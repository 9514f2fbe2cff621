"""The scan's bound: how a sum over integer codes rules a row out, and why no neighbour is ever lost.

The idea: rounding moves a row by a known amount, its error. So the distance between two rounded rows, which
is quick to compute, is within their two errors of the true one. A row that is too far even after allowing for
both errors is dropped. The few that stay are measured again with the metric's own formula.

Write x for a row, x̂ for its codes times its scale s(x), and e(x) ≥ |x − x̂| for its error; likewise q for a
query. `codes.py` stores s(x), e(x) and a norm term N(x) as the row's *stats*. A query's *limit* L is the k-th
smallest upper bound so far, or its radius if that is less, widened as `shortlist.Criteria` says.

Invariant: a row is dropped only if a lower bound of |x − q| is above L. L never grows, and the whole answer
is within it, so no neighbour is dropped. Every formula below is rounded outwards by ROUNDING.

**By the triangle inequality**, |x − q| is within e(x) + e(q) of |x̂ − q̂|. So a row stays if

    |x̂ − q̂| ≤ L + e(q) + e(x).                                                                      (1)

For the grid and for floats, a tile's sums are |x̂ − q̂| itself. They are *direct*, and (1) is the test.
On the grid, e(x) covers rounding only. Clipping to the grid brings no rows farther apart, so what was clipped
(EXCESS) is added to the upper bound alone.

For bytes and words, a sum is the dot product D of the codes, and |x̂ − q̂|² = |x̂|² + |q̂|² − 2 s(x) s(q) D.
Square (1), and put N(x) = |x̂|² − e(x)²:

    2 s(q) s(x) D  +  [L² + 2 L e(q) − N(q)]  +  [−1] N(x)  +  [2 (L + e(q))] e(x)  ≥  0.            (2)

The three brackets depend on the query alone. Divided by 2 s(q) they are its *threshold*: FLOOR, PER_NORM and
PER_ERROR. So a pair takes three multiply-adds and a test of the sign, in `margin`.

**By lengths.** Where neighbours are farther apart than rows are long, it is tighter to bound the dot product.
By Cauchy–Schwarz, x·q is within |q̂| e(x) + |x| e(q) of x̂·q̂. And 2 |x| ≤ m + |x|² / m for any m, with little
to spare if m is near |x|. With N(x) = |x|² − e(x)², and m ≥ 2 e(q), the test has the same form as (2):

    2 s(q) s(x) D  +  [L² + m e(q) − N(q)]  +  [e(q) / m − 1] N(x)  +  [2 |q̂|] e(x)  ≥  0.           (3)

Such an m makes the factor of N(x) negative, so N(x) in place of the larger |x|² can only keep more rows.
This form is used if `usual_length`, the length of a typical row, is not 0; m is that plus 2 e(q).

A row that stays gets its own lower and upper bound from `bounds`. The lower goes on the shortlist. The upper
may lower L, and the threshold is then renewed.
"""

import numpy as np

from nearkin.kernels.compiler.jit import Compiled, step
from nearkin.kernels.compiler.simd import F32, F64, Memory, Value, join, routine, when
from nearkin.kernels.scan.codes import (
    ERROR_SCALE,
    EXCESS,
    LENGTH_ROUNDING,
    NORM_TERM,
    ROUNDING,
    STATS,
    unpack_scale,
)
from nearkin.kernels.scan.records import CodedQueries, CodedRows, ScanState
from nearkin.kernels.shortlist import Criteria, above

FLOOR, PER_NORM, PER_ERROR, BOX_REACH = range(4)  # a threshold, laid out as [field, lane]
THRESHOLD_FIELDS = 4
REACH, SLACK, LENGTH, LIMIT = range(4)  # what it is made from, likewise. No row passes a negative REACH.
TERM_FIELDS = 4
UNDERFLOW = 1e-18  # its square is still a normal float32


def margin(direct: bool, sums: Value, stats: Memory, row: Value, threshold: Compiled) -> Value:
    """The left side of (2) or (3), or what (1) has to spare: negative only for a pair beyond the limit."""
    norm, error = (stats.load(row * STATS + stat).spread(sums.lanes) for stat in (NORM_TERM, ERROR_SCALE))
    if direct:
        return threshold(FLOOR) + error - sums
    rest = threshold(PER_ERROR).math(
        "fmuladd", error, threshold(PER_NORM).math("fmuladd", norm, threshold(FLOOR))
    )
    return sums.math("fmuladd", unpack_scale(error), rest)  # last, since the sums are ready last


def of_group(stats: Memory, stat: int, lanes: int) -> Value:
    """One stat of each query of a group."""
    return stats.load(0, STATS * lanes).shuffle(range(stat, STATS * lanes, STATS))


def threshold_renewer(direct: bool, lanes: int) -> Compiled:
    """A step that sets the limit and the threshold of each query of a group, from its k-th upper bound."""

    @routine()
    def set_thresholds(
        thresholds: Memory,
        terms: Memory,
        kth: Memory,
        stats: Memory,
        stretch: Value,
        projection_error: Value,
        usual_length: Value,
    ) -> None:
        reach, slack, length = (terms.load(field * lanes, lanes) for field in (REACH, SLACK, LENGTH))
        limit = (above(kth.load(0, lanes)).min(reach) + slack * 2.0) * stretch
        terms.store(LIMIT * lanes, limit)
        norm, error = (of_group(stats, stat, lanes) for stat in (NORM_TERM, ERROR_SCALE))
        half = (error.like(0.5) / unpack_scale(error)).to(F64)
        norm, error = norm.to(F64), error.to(F64)

        def by_triangle() -> list[Value]:
            return [(limit + error * 2.0) * limit * (1 + ROUNDING) - norm, norm.like(-1.0), limit + error]

        def by_lengths() -> list[Value]:
            middle = error * 2.0 + usual_length  # m
            floor = (limit * limit + error * middle) * (1 + ROUNDING) - norm
            return [floor, error / middle - 1.0, _length(norm, error) + error]

        if direct:
            floor = per_norm = per_error = (limit + error) * (1 + ROUNDING)
        else:
            floor, per_norm, per_error = (
                term * half for term in when(usual_length > 0.0, by_lengths, by_triangle)
            )
        # For `regions.py`. A row within the limit is no longer than the query plus the limit, which bounds
        # the error of its projection.
        box = limit + (limit + length * 2.0) * projection_error + UNDERFLOW
        is_open = reach.like(0.0) <= reach
        shut = [
            (floor, -float("inf")),
            (per_norm, 0.0),
            (per_error * (2 + 2 * ROUNDING), 0.0),
            (box * box, -1.0),
        ]
        thresholds.store(0, join([value.where(is_open, otherwise).to(F32) for value, otherwise in shut]))

    @step
    def renew(
        rows: CodedRows, queries: CodedQueries, criteria: Criteria, state: ScanState, group: int
    ) -> None:
        set_thresholds(
            state.thresholds[group],
            state.terms[group],
            state.kth[group],
            queries.stats[group],
            criteria.stretch,
            rows.projection_error,
            rows.usual_length,
        )

    return renew


def _length(norm: Value, error: Value) -> Value:
    """At least a row's own length, from its stats for the bound by lengths."""
    return abs(norm + error * error).math("sqrt") * (1 + 2 * LENGTH_ROUNDING) + error


def bounds(direct: bool, total: Value, x: Compiled, q: Compiled, usual_length: Value) -> list[Value]:
    """The least and the most that a distance can be. `x` and `q` give the stats of the row and the query."""
    x_error, q_error = x(ERROR_SCALE), q(ERROR_SCALE)
    error = x_error + q_error
    if direct:
        return [(total - error).max(0.0), total + error + x(EXCESS) + q(EXCESS)]
    squares = x(NORM_TERM) + q(NORM_TERM) + x_error * x_error + q_error * q_error
    gap = squares - unpack_scale(x_error) * unpack_scale(q_error) * 2.0 * total
    tolerance = (squares + error * error) * (2 * ROUNDING)

    def by_lengths() -> list[Value]:
        x_length, q_length = _length(x(NORM_TERM), x_error), _length(q(NORM_TERM), q_error)
        dot_error = (q_length + q_error) * x_error + x_length * q_error
        return [tolerance + dot_error * 2.0 + squares * (3 * LENGTH_ROUNDING), error.like(0.0)]

    tolerance, error = when(usual_length > 0.0, by_lengths, lambda: [tolerance, error])
    # The root of a negative is NaN, which gives 0.
    return [((gap - tolerance).math("sqrt") - error).max(0.0), (abs(gap) + tolerance).math("sqrt") + error]


def bounder(direct: bool) -> Compiled:
    """A routine that gives the `bounds` of one pair."""
    return routine([np.float32] * 2)(
        lambda total, x, q, usual_length: bounds(direct, total, x.load, q.load, usual_length)
    )
