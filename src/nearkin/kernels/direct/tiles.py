"""Sum squared distances between a *tile* of vectors, one to each lane, and *points*, taken one at a time.

Either may hold the rows, and the other the queries. Both are centred and rounded to float32 first.

**The bound.** Let a and b be a row and a query in that form, and D their true distance. The sum is
S = |a|² + |b|² − 2 a·b. With ε = `_rounding(width)`, all roundings move S from D² by at most ε (|a| + |b|)².
Since |a| ≤ |b| + D, that is at most 5 ε (|b|² + D²). So the error depends on the query alone, and a far row
loosens no other's bound. Scaling rows to length 1 adds under ε, which fits since then |a| = |b| = 1.

**By differences.** Within a tight cluster far from the centre, that error hides the order of the rows. There
S = |a − b|² is summed instead, at half the rate. With u = 2⁻²⁴, rounding a and b moves their distance by at
most δ = 1.01 u (2 |b| + D), and 2 δ D + δ² is under 3 u² |b|² / ε + 3 ε D². The sum's own rounding adds under
ε D². This form takes no rows that the tile scales.

A vector whose squared length is out of range is *odd*, and its sums are NaN. A NaN or infinity makes it so.
"""

import math

import numpy as np

from nearkin.kernels.compiler import instructions
from nearkin.kernels.compiler.jit import Array, step
from nearkin.kernels.compiler.simd import F32, I32, Memory, Value, fold, in_windows, routine, transposed, when
from nearkin.kernels.metrics.norms import over_columns
from nearkin.kernels.shortlist import Criteria, per_query

TILE = 32  # lanes
WIDEST = 2**15  # columns, up to which ε is small
ROUNDED_UP = 1 + 2.0**-22  # keeps a threshold from shrinking as a float32
_SQUARE = 8  # vectors and columns that are transposed at once
_SMALLEST, _LARGEST = 1e-30, 1e36  # of a squared length that float32 can work with
_squares = over_columns(lambda x: x * x)


def summed_together() -> int:
    """For how many points the registers hold a tile's sums."""
    return 2 + instructions.chosen().lanes // 8


@step
def _rounding(width: int) -> float:
    return (2 * width + 16) * 1.01 * 2.0**-24


@step
def margins(criteria: Criteria, query: int) -> tuple[float, float, float]:
    """A query's reach, slack and stretch."""
    return per_query(criteria.reach, query), per_query(criteria.slack, query), criteria.stretch


@step
def threshold(kth: float, squares: float, width: int, by_differences: bool, margins: tuple) -> float:
    """The largest sum in a query's answer, given one that k rows do not exceed, and the query's |b|²."""
    (reach, slack, stretch), relative = margins, 1 + 6 * _rounding(width)  # at least 1 / (1 − 5 ε)
    share = 3 * 2.0**-48 / _rounding(width) if by_differences else 5 * _rounding(width)
    error = share * squares + width * _SMALLEST
    upper = math.sqrt(((kth if kth > 0 else 0.0) + error) * relative)
    limit = ((upper if upper < reach else reach) + 2 * slack) * stretch
    return limit * limit * relative + error if squares == squares else math.inf


@step
def differences_pay(surplus: int, rows: int, width: int) -> bool:
    """Whether measuring what a tile of queries let through in vain takes longer than summing twice."""
    return surplus * (width + 64) > 3 * rows * width


@step
def find_centre(X: Array, centre: Array) -> None:
    """The median of three rows, which one outlier cannot move."""
    for j in range(len(centre)):
        a, b, c = X[0, j], X[len(X) // 2, j], X[len(X) - 1, j]
        centre[j] = max(min(a, b), min(max(a, b), c))


@step
def fill_points(vectors: Array, centre: Array, points: Array) -> bool:
    """Give each point −2 times its vector, and then its squared length. Say if any is odd."""
    width, any_odd = len(centre), False
    for i in range(len(vectors)):
        for j in range(width):
            points[i, j] = 2 * (np.float64(centre[j]) - vectors[i, j])
    for i in range(len(vectors)):
        squares = _squares(points[i, :width]) / 4
        points[i, width] = squares if squares < _LARGEST else math.nan
        any_odd |= not squares < _LARGEST
    return any_odd


@routine(np.bool_)
def fill_tile(vectors: Memory, first: Value, centre: Memory, to_unit: Value, tile: Memory) -> Value:
    """Lay out the vectors from `first` on by column, and then their squared lengths. Say if any is odd.

    Lanes past the end repeat the last vector. The centre's type must hold the vectors without loss.
    """
    (count, width), zero = vectors.shape, first.like(0).to(F32).spread(TILE)

    def copy_vectors(lane: Value, _: list[Value]) -> list[Value]:
        starts = [(first + lane + i).min(count - 1) * width for i in range(_SQUARE)]

        def copy_columns(column: Value, size: int) -> None:
            if size == 1:
                values = vectors.gather([start + column for start in starts]).to(centre.kind)
                columns = [(values - centre.load(column)).to(F32)]
            else:
                for ahead in range(0, size * _SQUARE, 64 // vectors.itemsize):
                    vectors.prefetch(starts[0] + width * TILE + column * _SQUARE + ahead)
                square = [vectors.load(start + column, size).to(centre.kind) for start in starts]
                columns = transposed([(values - centre.load(column, size)).to(F32) for values in square])
            for j, values in enumerate(columns):
                tile.store((column + j) * TILE + lane, values)

        return in_windows(width, [_SQUARE, 1], copy_columns)

    def add_square(at: Value, total: list[Value]) -> list[Value]:
        return [tile.load(at, TILE).math("fmuladd", tile.load(at, TILE), total[0])]

    def scale_to_unit() -> Value:
        factor = zero.like(1.0) / squares.math("sqrt")

        def scale(at: Value, _: list[Value]) -> list[Value]:
            tile.store(at, tile.load(at, TILE) * factor)
            return []

        fold(0, width * TILE, TILE, [], scale)
        return zero.like(1.0).where(squares > _SMALLEST, math.nan)

    fold(0, first.like(TILE), _SQUARE, [], copy_vectors)
    (squares,) = fold(0, width * TILE, TILE, [zero], add_square)
    lengths = when(to_unit, scale_to_unit, lambda: squares).where(squares < _LARGEST, math.nan)
    tile.store(width * TILE, lengths)
    return lengths.equals(lengths).view(I32).differs(-1)


def tile_sums(
    tiles: Memory, tile: Value, points: Memory, first: Value, together: int, by_differences: Value
) -> list[Value]:
    """The sums of a tile with each of so many points, from `first` on."""
    width = points.shape[1] - 1
    starts = [(first + point) * points.shape[1] for point in range(together)]

    def column(j: Value) -> Value:
        return tiles.load((tile * points.shape[1] + j) * TILE, TILE)

    def add_products(j: Value, totals: list[Value]) -> list[Value]:
        pairs = zip(starts, totals, strict=True)
        return [column(j).math("fmuladd", points.load(start + j), total) for start, total in pairs]

    def add_differences(j: Value, totals: list[Value]) -> list[Value]:
        gaps = [points.load(start + j).spread(TILE).math("fmuladd", 0.5, column(j)) for start in starts]
        return [gap.math("fmuladd", gap, total) for gap, total in zip(gaps, totals, strict=True)]

    lengths = [column(width) + points.load(start + width) for start in starts]
    return when(
        by_differences,
        # Zero times the lengths is still NaN for an odd vector.
        lambda: fold(0, width, 1, [length * 0.0 for length in lengths], add_differences),
        lambda: fold(0, width, 1, lengths, add_products),
    )
