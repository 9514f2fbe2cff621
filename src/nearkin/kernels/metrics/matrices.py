"""Linear algebra in a fixed order of summation, since the bits of BLAS depend on its number of threads."""

import math

from nearkin.kernels.compiler.jit import Array, kernel
from nearkin.kernels.metrics.norms import dot_product


@kernel
def add_products(rows: Array, out: Array) -> None:
    """Add `rows @ rows.T` to a symmetric matrix."""
    for i in range(len(rows)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = out[i, j] + dot_product(rows[i], rows[j])


@kernel
def cholesky(matrix: Array, least: float, lower: Array) -> bool:
    """Fill the zeroed `lower` so that `lower @ lower.T` is the matrix. Every pivot must exceed `least`."""
    for i in range(len(matrix)):
        for j in range(i):
            lower[i, j] = (matrix[i, j] - dot_product(lower[i, :j], lower[j, :j])) / lower[j, j]
        pivot = matrix[i, i] - dot_product(lower[i, :i], lower[i, :i])
        if not pivot > least:
            return False
        lower[i, i] = math.sqrt(pivot)
    return True


@kernel
def invert_lower(lower: Array, columns: Array) -> None:
    """Fill the zeroed `columns` with the transposed inverse of a lower triangular matrix."""
    for j in range(len(lower)):
        columns[j, j] = 1 / lower[j, j]
        for i in range(j + 1, len(lower)):
            columns[j, i] = -dot_product(lower[i, j:i], columns[j, j:i]) / lower[i, i]
