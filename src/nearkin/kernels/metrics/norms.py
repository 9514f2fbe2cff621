"""Distances that combine one term for each column, and the order in which the terms are combined."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add, mul

import numpy as np

from nearkin.kernels.compiler.jit import Compiled
from nearkin.kernels.compiler.simd import F64, Memory, Value, fold, routine

PARTS = 8


def over_columns(term: Compiled, combine: Compiled = add, results: int = 1) -> Compiled:
    """A routine that combines `term` of its arguments in float64: arrays column by column, scalars as is.

    Column j of each full group of eight goes to partial result j mod 8. The eight are combined pairwise,
    and the remaining columns follow one by one. Nothing is fused or reordered, so every CPU agrees.
    """

    @routine(np.float64 if results == 1 else [np.float64] * results)
    def combined(first: Memory, *others: Memory | Value) -> Value | list[Value]:
        def advance(column: Value, state: list[Value]) -> list[Value]:
            lanes = state[0].lanes
            values = [a.load(column, lanes).to(F64) if isinstance(a, Memory) else a for a in (first, *others)]
            terms = term(*values) if results > 1 else [term(*values)]
            return [combine(so_far, more) for so_far, more in zip(state, terms, strict=True)]

        whole, zero = first.size & -PARTS, first.size.like(0).to(F64)
        parts = fold(0, whole, PARTS, [zero.spread(PARTS)] * results, advance)
        totals = fold(whole, first.size, 1, [part.reduce(combine) for part in parts], advance)
        return totals if results > 1 else totals[0]

    return combined


dot_product = over_columns(mul)


@dataclass(frozen=True)
class Norm:
    """A distance, raised to `power`, whose terms never shrink as x moves away from q.

    The point of a box that is nearest to q, column by column, therefore bounds every row in the box.
    """

    name: str
    term: Callable[[Value, Value], Value]
    combine: Callable[[Value, Value], Value] = add
    power: int = 1
    lipschitz: bool = True  # moving q by e changes the distance by at most e

    def accumulate(self, total: Value, x: Value, q: Value) -> Value:
        """For filters only: the CPU may fuse the product, and so round differently."""
        return (
            (x - q).math("fmuladd", x - q, total) if self.power == 2 else self.combine(total, self.term(x, q))
        )

    def precision(self, dtype: np.dtype) -> np.dtype:
        """The float type in which to filter such rows. Only a Lipschitz norm can bound a rounded query."""
        return np.promote_types(dtype, np.float32 if self.lipschitz else np.float64)

    def __reduce__(self) -> str:
        return self.name.upper()


def _ratio(x: Value, q: Value) -> Value:
    size = abs(x) + abs(q)  # values are limited to 1e300, so this cannot overflow
    return (abs(x - q) / size).where(size > 0.0, 0.0)


SQUARES = Norm("squares", lambda x, q: (x - q) * (x - q), power=2)
ABSOLUTES = Norm("absolutes", lambda x, q: abs(x - q))
MAXIMUM = Norm("maximum", lambda x, q: abs(x - q), Value.max)
RATIOS = Norm("ratios", _ratio, lipschitz=False)
MISMATCHES = Norm("mismatches", lambda x, q: x.differs(q).to(x.kind), lipschitz=False)
