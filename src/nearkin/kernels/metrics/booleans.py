"""The boolean metrics. Each is a *ratio*: a part and a whole, made from four counts of columns.

The counts are of the columns in which both rows are true, only the training row is, only the query is, and
neither is. A ratio uses only + and ·, so that the same function serves numbers, vectors and NumPy's arrays.
"""

from typing import Any

from nearkin.kernels.compiler.jit import Compiled, step
from nearkin.kernels.compiler.simd import F64
from nearkin.kernels.metrics.distances import Row, fraction
from nearkin.kernels.metrics.norms import over_columns

_truths = over_columns(
    lambda x, q: [t.to(F64) for t in (x.differs(0.0) & q.differs(0.0), x.differs(0.0), q.differs(0.0))],
    results=3,
)


def formula_of(ratio: Compiled) -> Compiled:
    """The reference formula of a ratio, for rows of numbers in which any value but 0 is true."""

    def formula(x: Row, q: Row, parameters: tuple) -> float:
        both, in_x, in_q = _truths(x, q)
        part, whole = ratio(both, in_x - both, in_q - both, len(x) - in_x - in_q + both)
        return fraction(part, whole)

    formula.__name__ = formula.__qualname__ = f"{ratio.__name__}_of_numbers"
    return step(formula)


@step
def hamming(both: Any, only_x: Any, only_q: Any, neither: Any) -> tuple[Any, Any]:
    return only_x + only_q, both + only_x + only_q + neither


@step
def jaccard(both: Any, only_x: Any, only_q: Any, neither: Any) -> tuple[Any, Any]:
    return only_x + only_q, both + only_x + only_q


@step
def dice(both: Any, only_x: Any, only_q: Any, neither: Any) -> tuple[Any, Any]:
    return only_x + only_q, both * 2 + only_x + only_q


@step
def sokalsneath(both: Any, only_x: Any, only_q: Any, neither: Any) -> tuple[Any, Any]:
    return (only_x + only_q) * 2, both + (only_x + only_q) * 2


@step
def rogerstanimoto(both: Any, only_x: Any, only_q: Any, neither: Any) -> tuple[Any, Any]:
    return (only_x + only_q) * 2, both + (only_x + only_q) * 2 + neither


@step
def russellrao(both: Any, only_x: Any, only_q: Any, neither: Any) -> tuple[Any, Any]:
    return only_x + only_q + neither, both + only_x + only_q + neither


@step
def yule(both: Any, only_x: Any, only_q: Any, neither: Any) -> tuple[Any, Any]:
    return only_x * only_q * 2, both * neither + only_x * only_q
