"""The reference distance of each metric: every reported number comes from one of these.

A formula takes a training row, a query, and the metric's parameters as a named tuple, which is empty for
most. It returns NaN where the distance is undefined.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler.jit import step
from nearkin.kernels.compiler.simd import F64, I64, Memory, Value, fold, routine, when
from nearkin.kernels.metrics.norms import (
    ABSOLUTES,
    MAXIMUM,
    MISMATCHES,
    RATIOS,
    SQUARES,
    dot_product,
    over_columns,
)
from nearkin.kernels.metrics.trigonometry import any_arc, short_arc

Row = np.ndarray


class MinkowskiParameters(NamedTuple):
    w: np.ndarray  # the factor of each column's difference, which is scikit-learn's weight to the power 1 / p
    p: float  # the power of the norm


class MahalanobisParameters(NamedTuple):
    """A square matrix L, flattened, for which LᵀSL is the inverse covariance. S is a diagonal of signs."""

    factors: np.ndarray
    negative_rows: int  # how many signs, from the first on, are −1; none unless the matrix is indefinite


# A sum of squares between these has lost nothing to overflow or underflow, nor has a product of two.
_TINY, _HUGE = 1e-140, 1e140
# Below this cosine distance, 1 − cos would lose more than ten bits.
_NEARLY_PARALLEL = 2.0**-10
_LEAST_NORMAL = 2.0**-1022
_RESCALE = 2.0**600  # brings any sum of squares from outside the safe range to where it is exact again
# A row shorter than this is multiplied by `_LIFT`, since its mean and length would lose digits to underflow.
_SHORT, _LIFT = 1e-290, 2.0**900
_MAYBE_PARALLEL = 1e-16  # a squared chord far above that of any rows with equal rounded ratios
_LEAST_POSITIVE = 5e-324


def _square(value: Value) -> Value:
    return value * value


def _by_squaring(base: Value, halves: Value) -> Value:
    """base ** (halves / 2), many times quicker than the library's `pow`."""
    bits = Value(base.builder, base.builder.ctlz(halves.raw, halves.equals(0).like(0).raw)) * -1 + 64
    root = when((halves & 1).equals(1), lambda: base.math("sqrt"), lambda: base.like(1.0))

    def multiply(bit: Value, state: list[Value]) -> list[Value]:
        result, square = state
        return [(result * square).where(((halves >> bit) & 1).equals(1), result), square * square]

    return fold(1, bits, 1, [root, base], multiply)[0]


def _gap_and_product(x: Value, q: Value) -> list[Value]:
    return [_square(x - q), x * q]


def rounded_ratio(x: Value, origin: Value, largest: Value, floor: Value) -> Value:
    """A value over its row's largest, without the last 10 bits. Rows are *parallel* if these are all equal.

    Multiples of one row differ by rounding alone, which should not order them.
    """
    return (((x - origin) / largest + floor).view(I64) + 512 >> 10 << 10).view(F64)


def _ratios_differ(x: Value, q: Value, a: Value, b: Value, xn: Value, qn: Value, floor: Value) -> Value:
    return rounded_ratio(x, a, xn, floor).differs(rounded_ratio(q, b, qn, floor)).to(F64)


def _present_gap(x: Value, q: Value) -> Value:
    return abs(x - q).max(0.0)  # NaN gives 0


_squares = over_columns(SQUARES.term)
_absolutes = over_columns(ABSOLUTES.term)
_largest = over_columns(MAXIMUM.term, MAXIMUM.combine)
_ratios = over_columns(RATIOS.term)
_mismatches = over_columns(MISMATCHES.term)
_largest_present = over_columns(_present_gap, Value.max)
_shrunk_squares = over_columns(lambda x, q, by: _square(_present_gap(x, q) / by))
_weighted_squares = over_columns(lambda x, q, w: _square((x - q) * w))
_weighted_absolutes = over_columns(lambda x, q, w: abs(x - q) * w)
_weighted_largest = over_columns(lambda x, q, w: abs(x - q) * w, Value.max)
_any_powers = over_columns(lambda x, q, w, by, p: (abs(x - q) * w / by).math("pow", p))
_half_powers = over_columns(lambda x, q, w, by, halves: _by_squaring(abs(x - q) * w / by, halves))
_projection = over_columns(lambda x, q, w: (x - q) * w)
_gaps_and_sizes = over_columns(lambda x, q: [abs(x - q), abs(x) + abs(q)], results=2)
_present = over_columns(lambda x, q: [_square(_present_gap(x, q)), (x - q).equals(x - q).to(F64)], results=2)
_shifted_sum = over_columns(lambda x, shift: x - shift)
_shifted_squares = over_columns(lambda x, shift: _square(x - shift))
_products = over_columns(lambda x, q, a, b: [(x - a) * (q - b), _square(x - a), _square(q - b)], results=3)
_lifted_sum = over_columns(lambda x, shift: x * _LIFT - shift)
_lifted_squares = over_columns(lambda x, shift: _square(x * _LIFT - shift))
_chord = over_columns(
    lambda x, q, xl, a, xn, ql, b, qn: _gap_and_product((x * xl - a) / xn, (q * ql - b) / qn), results=2
)
_unequal_ratios = over_columns(_ratios_differ)
_power_of_two_below = routine(np.float64)(lambda value: (value.view(I64) >> 52 << 52).view(F64))


@step
def _root(squares: float, x: Row, q: Row | float) -> float:
    """The root of a sum of squared differences, summed afresh at another scale if it left the safe range."""
    if _TINY < squares < _HUGE:
        return math.sqrt(squares)
    largest = _largest_present(x, q)
    return largest * math.sqrt(_shrunk_squares(x, q, largest)) if 0 < largest < math.inf else largest


@step
def euclidean(x: Row, q: Row, parameters: tuple) -> float:
    return _root(_squares(x, q), x, q)


@step
def sqeuclidean(x: Row, q: Row, parameters: tuple) -> float:
    return _squares(x, q)


@step
def manhattan(x: Row, q: Row, parameters: tuple) -> float:
    return _absolutes(x, q)


@step
def chebyshev(x: Row, q: Row, parameters: tuple) -> float:
    return _largest(x, q)


@step
def minkowski(x: Row, q: Row, parameters: MinkowskiParameters) -> float:
    """The p-norm of the differences times `w`. Dividing them by the largest keeps any power in range."""
    w, p = parameters
    if p == 1:
        return _weighted_absolutes(x, q, w)
    if p == 2:
        squares = _weighted_squares(x, q, w)
        if _TINY < squares < _HUGE:
            return math.sqrt(squares)
    largest = _weighted_largest(x, q, w)
    if p == math.inf or not 0 < largest < math.inf:
        return largest
    # A power of two divides exactly, so rows that tie on paper still tie.
    by = largest if p > 500 or largest < _LEAST_NORMAL else _power_of_two_below(largest)
    halves = int(2 * p) if p <= 500 else 0
    return by * (_half_powers(x, q, w, by, halves) if halves == 2 * p else _any_powers(x, q, w, by, p)) ** (
        1 / p
    )


@step
def _projected_squares(
    x: Row, q: Row, parameters: MahalanobisParameters, scale: float
) -> tuple[float, float]:
    """The sums of the squares that add and of those that subtract."""
    added, subtracted, width = 0.0, 0.0, len(x)
    for axis in range(width):
        along = _projection(x, q, parameters.factors[axis * width : (axis + 1) * width]) * scale
        if axis >= parameters.negative_rows:
            added += along * along
        else:
            subtracted += along * along
    return added, subtracted


@step
def mahalanobis(x: Row, q: Row, parameters: MahalanobisParameters) -> float:
    added, subtracted = _projected_squares(x, q, parameters, 1.0)
    if _TINY < added + subtracted < _HUGE or _largest(x, q) == 0:
        return math.sqrt(added - subtracted)
    scale = _RESCALE if added + subtracted < 1 else 1 / _RESCALE
    added, subtracted = _projected_squares(x, q, parameters, scale)
    return math.sqrt(added - subtracted) / scale


@step
def nan_euclidean(x: Row, q: Row, parameters: tuple) -> float:
    squares, present = _present(x, q)
    if present == 0:
        return math.nan
    share = len(x) / present
    return math.sqrt(squares * share) if _TINY < squares < _HUGE else _root(squares, x, q) * math.sqrt(share)


@step
def mean(x: Row) -> float:
    """A row's mean. It is exact for a constant row, which must not seem to have a direction."""
    first = np.float64(x[0])
    return first + _shifted_sum(x, first) / len(x)


@step
def length(x: Row, shift: float) -> float:
    return _root(_shifted_squares(x, shift), x, shift)


@step
def unit_terms(x: Row, centred: bool, shift: float, size: float) -> tuple[float, float, float]:
    """From a row's shift and length, the terms that make (x · lift − shift) / size a unit vector."""
    if not 0 < size < _SHORT:
        return 1.0, shift, size
    if centred:
        first = x[0] * _LIFT
        shift = first + _lifted_sum(x, first) / len(x)
    return _LIFT, shift, math.sqrt(_lifted_squares(x, shift))


@step
def ratio_terms(x: Row, centred: bool) -> tuple[float, float, float]:
    """A row's origin, largest value and floor for `rounded_ratio`.

    Centring makes an absolute error, so a centred row's ratios are lifted by a floor to round absolutely too.
    """
    origin = np.float64(x[0]) if centred else 0.0
    return origin, _largest(x, origin), 3.0 if centred else 0.0


@step
def _are_parallel(x: Row, q: Row, centred: bool) -> bool:
    x_origin, x_largest, floor = ratio_terms(x, centred)
    q_origin, q_largest, _ = ratio_terms(q, centred)
    return _unequal_ratios(x, q, x_origin, q_origin, x_largest, q_largest, floor) == 0


@step
def wide_angle(dot: float, xx: float, qq: float) -> float:
    """1 − cos from two rows' products, or 0 where those cannot give it accurately."""
    if _TINY < xx < _HUGE and _TINY < qq < _HUGE:
        distance = 1 - dot / math.sqrt(xx * qq)
        if distance > _NEARLY_PARALLEL:
            return distance if distance < 2 else 2.0
    return 0.0


@step
def _angle(x: Row, q: Row, centred: bool) -> float:
    """1 − cos. Products keep orthogonal rows at exactly 1; differences keep close rows accurate.

    It is 0 for parallel rows and for no others, on which `search.backends.parallel` relies.
    """
    x_shift, q_shift = (mean(x), mean(q)) if centred else (0.0, 0.0)
    dot, xx, qq = _products(x, q, x_shift, q_shift)
    distance = wide_angle(dot, xx, qq)
    if distance > 0:
        return distance
    x_lift, x_shift, x_length = unit_terms(x, centred, x_shift, _root(xx, x, x_shift))
    q_lift, q_shift, q_length = unit_terms(q, centred, q_shift, _root(qq, q, q_shift))
    if x_length == 0 or q_length == 0:
        return math.nan if centred else 1.0
    chord, cos = _chord(x, q, x_lift, x_shift, x_length, q_lift, q_shift, q_length)
    if chord < _MAYBE_PARALLEL:
        return 0.0 if _are_parallel(x, q, centred) else max(chord / 2, _LEAST_POSITIVE)
    return chord / 2 if 1 - cos < 2 * _NEARLY_PARALLEL else 1 - cos


@step
def cosine(x: Row, q: Row, parameters: tuple) -> float:
    return _angle(x, q, False)


@step
def correlation(x: Row, q: Row, parameters: tuple) -> float:
    return _angle(x, q, True)


@step
def inner_product(x: Row, q: Row, parameters: tuple) -> float:
    """Negated, so that the largest product is the nearest."""
    return 0.0 - dot_product(x, q)


@routine(np.float64)
def _short_arc(x: Memory, q: Memory) -> Value:
    return short_arc(*([row.load(column).to(F64) for column in range(2)] for row in (x, q)))


@step
def haversine(x: Row, q: Row, parameters: tuple) -> float:
    return any_arc(_short_arc(x, q))


@step
def hamming(x: Row, q: Row, parameters: tuple) -> float:
    return _mismatches(x, q) / len(x)


@step
def canberra(x: Row, q: Row, parameters: tuple) -> float:
    return _ratios(x, q)


@step
def fraction(part: float, whole: float) -> float:
    return part / whole if part else 0.0


@step
def braycurtis(x: Row, q: Row, parameters: tuple) -> float:
    gaps, sizes = _gaps_and_sizes(x, q)
    return fraction(gaps, sizes)
