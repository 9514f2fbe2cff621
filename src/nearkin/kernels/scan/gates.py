"""Turn each query's limit into the few numbers that a tile compares with, and a tile's sums into bounds.

By the triangle inequality a true distance is within the two rows' errors of the distance of their codes.

Where neighbours are farther apart than rows are long, the *bound by lengths* is tighter: by Cauchy–Schwarz,
x·q is within |q̂|·e(x) + |x|·e(q) of x̂·q̂. It applies if `usual`, the length of a typical row, is not 0.
"""

from numba import types

from nearkin.kernels.compiler.jit import Compiled
from nearkin.kernels.compiler.simd import F32, F64, Memory, Value, join, routine, when
from nearkin.kernels.scan.codes import BASE, EXCESS, FACTS, LENGTH_ROUNDING, PACKED, ROUNDING, unpack_scale
from nearkin.kernels.shortlist import above

FLOOR, PER_BASE, PER_ERROR, BOX_REACH = range(4)  # a gate, laid out as [field, lane]
GATE_FIELDS = 4
REACH, SLACK, LENGTH, LIMIT = range(4)  # a query's terms, likewise. A negative REACH shuts its gate.
TERM_FIELDS = 4
_UNDERFLOW = 1e-18  # its square is still a normal float32


def margin(direct: bool, sums: Value, facts: Memory, row: Value, gate: Compiled) -> Value:
    """Negative only for a pair whose lower bound is beyond the query's limit.

    With a = the limit plus the query's error, a row may stay if |x̂ − q̂| ≤ a + e. Where the sums are
    `direct` distances, that is the test. Otherwise square it, expand |x̂ − q̂|², and divide by twice the
    query's scale.
    """
    base, error = (facts.load(row * FACTS + fact).spread(sums.lanes) for fact in (BASE, PACKED))
    if direct:
        return gate(FLOOR) + error - sums
    rest = gate(PER_ERROR).math("fmuladd", error, gate(PER_BASE).math("fmuladd", base, gate(FLOOR)))
    return sums.math("fmuladd", unpack_scale(error), rest)  # last, since the sums are ready last


def of_group(facts: Memory, fact: int, lanes: int) -> Value:
    """One fact of each query of a group."""
    return facts.load(0, FACTS * lanes).shuffle(range(fact, FACTS * lanes, FACTS))


def gate_setter(direct: bool, lanes: int) -> Compiled:
    @routine()
    def set_gates(
        gates: Memory, terms: Memory, worst: Memory, facts: Memory, stretch: Value, drift: Value, usual: Value
    ) -> None:
        """From the key of each query's k-th upper bound so far."""
        reach, slack, length = (terms.load(field * lanes, lanes) for field in (REACH, SLACK, LENGTH))
        limit = (above(worst.load(0, lanes)).min(reach) + slack * 2.0) * stretch
        terms.store(LIMIT * lanes, limit)
        base, error = (of_group(facts, fact, lanes) for fact in (BASE, PACKED))
        half = (error.like(0.5) / unpack_scale(error)).to(F64)
        base, error = base.to(F64), error.to(F64)

        def by_triangle() -> list[Value]:
            return [(limit + error * 2.0) * limit * (1 + ROUNDING) - base, base.like(-1.0), limit + error]

        def by_lengths() -> list[Value]:
            # 2|x| ≤ m + |x|² / m for any m, with little to spare where |x| is near m.
            middle = error * 2.0 + usual
            floor = (limit * limit + error * middle) * (1 + ROUNDING) - base
            return [floor, error / middle - 1.0, _length(base, error) + error]

        if direct:
            floor = per_base = per_error = (limit + error) * (1 + ROUNDING)
        else:
            floor, per_base, per_error = (term * half for term in when(usual > 0.0, by_lengths, by_triangle))
        # A row within the limit is no longer than the query plus the limit, and drifts no more than that.
        box = limit + (limit + length * 2.0) * drift + _UNDERFLOW
        is_open = reach.like(0.0) <= reach
        shut = [
            (floor, -float("inf")),
            (per_base, 0.0),
            (per_error * (2 + 2 * ROUNDING), 0.0),
            (box * box, -1.0),
        ]
        gates.store(0, join([value.where(is_open, otherwise).to(F32) for value, otherwise in shut]))

    return set_gates


def _length(base: Value, error: Value) -> Value:
    """At least a row's own length, from its facts for the bound by lengths."""
    return abs(base + error * error).math("sqrt") * (1 + 2 * LENGTH_ROUNDING) + error


def bounds(direct: bool, total: Value, x: Compiled, q: Compiled, usual: Value) -> list[Value]:
    """The least and the most that a distance can be. `x` and `q` give the facts of the row and the query."""
    x_error, q_error = x(PACKED), q(PACKED)
    error = x_error + q_error
    if direct:
        return [(total - error).max(0.0), total + error + x(EXCESS) + q(EXCESS)]
    squares = x(BASE) + q(BASE) + x_error * x_error + q_error * q_error
    gap = squares - unpack_scale(x_error) * unpack_scale(q_error) * 2.0 * total
    doubt = (squares + error * error) * (2 * ROUNDING)

    def by_lengths() -> list[Value]:
        missed = (_length(q(BASE), q_error) + q_error) * x_error + _length(x(BASE), x_error) * q_error
        return [doubt + missed * 2.0 + squares * (3 * LENGTH_ROUNDING), error.like(0.0)]

    doubt, error = when(usual > 0.0, by_lengths, lambda: [doubt, error])
    # The root of a negative is NaN, which gives 0.
    return [((gap - doubt).math("sqrt") - error).max(0.0), (abs(gap) + doubt).math("sqrt") + error]


def bounder(direct: bool) -> Compiled:
    """A routine that gives the `bounds` of one pair."""
    return routine(types.UniTuple(types.float32, 2))(
        lambda total, x, q, usual: bounds(direct, total, x.load, q.load, usual)
    )
