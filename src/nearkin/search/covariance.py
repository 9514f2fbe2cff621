"""Compute the factors by which `seuclidean` and `mahalanobis` multiply the differences of two rows.

BLAS and LAPACK are avoided, since their last bits depend on the CPU and on the number of threads.
"""

import numpy as np

from nearkin.kernels.metrics.matrices import add_products, cholesky, invert_lower
from nearkin.search.execution.threads import spans

_BLOCK = 256  # rows whose products are summed at once, within the cache
_NOISE = 1e-15  # An eigenvalue below this, times the matrix's norm and width, is only rounding.


def inverse_deviations(X: np.ndarray) -> np.ndarray:
    """One over each column's standard deviation, or 1 for a constant column."""
    scales = _column_scales(X)
    scaled = X if (scales == 1).all() else X / scales
    variances = scaled.var(axis=0, ddof=min(1, len(X) - 1), dtype=np.float64)
    is_constant = X.min(axis=0) == X.max(axis=0)
    variances[is_constant] = scales[is_constant] = 1
    return _unscaled(1 / np.sqrt(variances), scales)


def whitening(X: np.ndarray) -> np.ndarray:
    """A matrix L for which LᵀL is the inverse of the rows' covariance."""
    scales, blocks = _column_scales(X), spans(len(X), _BLOCK)
    # Measuring from the first row leaves a constant column at exactly 0.
    first, products = X[0] / scales, np.zeros((X.shape[1], X.shape[1]))
    mean = sum((X[block] / scales - first).sum(axis=0) for block in blocks) / len(X)
    for block in blocks:
        add_products(np.ascontiguousarray((X[block] / scales - first - mean).T), products)
    return _unscaled(inverse_root(products / max(len(X) - 1, 1)), scales)


def inverse_root(V: np.ndarray) -> np.ndarray:
    """A matrix L for which LᵀL is the inverse of V."""
    matrix, scales, noise = _equilibrated(V)
    lower, columns = np.zeros_like(matrix), np.zeros_like(matrix)
    if cholesky(matrix, noise, lower):
        invert_lower(lower, columns)
        # The inverse's trace is at least one over the smallest eigenvalue.
        if np.square(columns).sum() * noise < 1:
            return np.ascontiguousarray(columns.T / scales)
    raise ValueError("The covariance V has no inverse: a column is constant or follows from the others.")


def root(VI: np.ndarray) -> tuple[np.ndarray, int]:
    """A matrix L and a count n for which LᵀSL is VI, where S is a diagonal of n times −1, and then 1."""
    matrix, scales, noise = _equilibrated(VI)
    lower = np.zeros_like(matrix)
    rows, negative_rows = (lower.T, 0) if cholesky(matrix, noise, lower) else _signed_root(matrix, noise)
    return np.ascontiguousarray(rows * scales), negative_rows


def _signed_root(matrix: np.ndarray, noise: float) -> tuple[np.ndarray, int]:
    """`root` of a singular or indefinite matrix, by Wedderburn's rank reduction with complete pivoting."""
    rows, signs = np.zeros_like(matrix), np.ones(len(matrix))
    # What rounding leaves of a singular matrix must not pass for a negative eigenvalue.
    noise *= 16
    for step in range(len(matrix)):
        i, j = divmod(int(np.abs(matrix).argmax()), len(matrix))
        if abs(matrix[i, j]) <= noise:
            break
        top = int(np.abs(matrix.diagonal()).argmax())
        if abs(matrix[top, top]) >= abs(matrix[i, j]) / 2:
            row, pivot = matrix[top], matrix[top, top]
        else:  # The diagonal is too small to divide by, but the sum of two columns is not.
            row = matrix[i] + matrix[j]
            pivot = row[i] + row[j]
        rows[step], signs[step] = row / np.sqrt(abs(pivot)), np.sign(pivot)
        matrix = matrix - np.outer(signs[step] * rows[step], rows[step])
    return rows[signs.argsort(kind="stable")], int((signs < 0).sum())


def _equilibrated(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The symmetric part scaled to a diagonal of ±1, each column's scale, and the size of rounding errors.

    Columns in very different units would otherwise look singular.
    """
    scales = np.sqrt(np.abs(np.where(matrix.diagonal() != 0, matrix.diagonal(), 1)))
    scaled = np.ascontiguousarray((matrix / 2 + matrix.T / 2) / np.outer(scales, scales))
    return scaled, scales, float(np.abs(scaled).sum(axis=1).max()) * len(matrix) * _NOISE


def _column_scales(X: np.ndarray) -> np.ndarray:
    """A power of two near the size of each column whose squares could leave the range, and 1 for the rest."""
    exponents = np.frexp(np.maximum(X.max(axis=0), -X.min(axis=0).astype(np.float64)))[1]
    return np.ldexp(1.0, np.where(np.abs(exponents) > 300, exponents, 0))


def _unscaled(factors: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Turn factors for columns that were divided by `scales` into factors for the original columns."""
    with np.errstate(over="ignore"):
        factors = factors / scales
    if not np.abs(factors).max() <= 1e300:
        raise ValueError("A column of X varies by less than the limit of 1e-300. Multiply it by a constant.")
    return factors
