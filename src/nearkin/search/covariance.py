"""The factors of `seuclidean` and `mahalanobis`: at any scale, and with the same bits on any threads."""

import numpy as np

from nearkin.kernels.metrics.matrices import add_products, cholesky, invert_lower
from nearkin.search.execution.threads import spans

_BLOCK = 256  # rows whose products are summed at once, within the cache
_NOISE = 1e-15  # for each column, of the matrix's norm; a smaller eigenvalue is only rounding


def inverse_deviations(X: np.ndarray) -> np.ndarray:
    """One over each column's standard deviation, or 1 for a constant column."""
    units = _units(X)
    scaled = X if (units == 1).all() else X / units
    variances = scaled.var(axis=0, ddof=min(1, len(X) - 1), dtype=np.float64)
    is_constant = X.min(axis=0) == X.max(axis=0)
    variances[is_constant] = units[is_constant] = 1
    return _per_unit(1 / np.sqrt(variances), units)


def whitening(X: np.ndarray) -> np.ndarray:
    """`inverse_root` of the rows' covariance."""
    units, blocks = _units(X), spans(len(X), _BLOCK)
    # Measuring from the first row leaves a constant column at exactly 0.
    first, products = X[0] / units, np.zeros((X.shape[1], X.shape[1]))
    mean = sum((X[block] / units - first).sum(axis=0) for block in blocks) / len(X)
    for block in blocks:
        add_products(np.ascontiguousarray((X[block] / units - first - mean).T), products)
    return _per_unit(inverse_root(products / max(len(X) - 1, 1)), units)


def inverse_root(V: np.ndarray) -> np.ndarray:
    """A matrix L for which LᵀL is the inverse of V."""
    matrix, units, noise = _balanced(V)
    lower, columns = np.zeros_like(matrix), np.zeros_like(matrix)
    if cholesky(matrix, noise, lower):
        invert_lower(lower, columns)
        # The inverse's trace is at least one over the smallest eigenvalue.
        if np.square(columns).sum() * noise < 1:
            return np.ascontiguousarray(columns.T / units)
    raise ValueError("The covariance V has no inverse: a column is constant or follows from the others.")


def root(VI: np.ndarray) -> tuple[np.ndarray, int]:
    """A matrix whose rows' outer products sum to VI, and how many of them, which come first, subtract."""
    matrix, units, noise = _balanced(VI)
    lower = np.zeros_like(matrix)
    rows, subtracting = (lower.T, 0) if cholesky(matrix, noise, lower) else _signed_root(matrix, noise)
    return np.ascontiguousarray(rows * units), subtracting


def _signed_root(matrix: np.ndarray, noise: float) -> tuple[np.ndarray, int]:
    """`root` of a singular or indefinite matrix, by Wedderburn's rank reduction with complete pivoting."""
    rows, signs = np.zeros_like(matrix), np.ones(len(matrix))
    # What rounding leaves of a singular matrix must not pass for a direction that subtracts.
    noise *= 16
    for step in range(len(matrix)):
        i, j = divmod(int(np.abs(matrix).argmax()), len(matrix))
        if abs(matrix[i, j]) <= noise:
            break
        top = int(np.abs(matrix.diagonal()).argmax())
        if abs(matrix[top, top]) >= abs(matrix[i, j]) / 2:
            row, pivot = matrix[top], matrix[top, top]
        else:  # the diagonal is too small to divide by, but the sum of two columns is not
            row = matrix[i] + matrix[j]
            pivot = row[i] + row[j]
        rows[step], signs[step] = row / np.sqrt(abs(pivot)), np.sign(pivot)
        matrix = matrix - np.outer(signs[step] * rows[step], rows[step])
    return rows[signs.argsort(kind="stable")], int((signs < 0).sum())


def _balanced(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The symmetric part with a diagonal of 1, the units taken out, and the size of its rounding noise.

    Columns in very different units would otherwise look singular.
    """
    units = np.sqrt(np.abs(np.where(matrix.diagonal() != 0, matrix.diagonal(), 1)))
    balanced = np.ascontiguousarray((matrix / 2 + matrix.T / 2) / np.outer(units, units))
    return balanced, units, float(np.abs(balanced).sum(axis=1).max()) * len(matrix) * _NOISE


def _units(X: np.ndarray) -> np.ndarray:
    """A power of two near the size of each column whose squares could leave the range, and 1 for the rest."""
    exponents = np.frexp(np.maximum(X.max(axis=0), -X.min(axis=0).astype(np.float64)))[1]
    return np.ldexp(1.0, np.where(np.abs(exponents) > 300, exponents, 0))


def _per_unit(factors: np.ndarray, units: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        factors = factors / units
    if not np.abs(factors).max() <= 1e300:
        raise ValueError("A column of X varies by less than the limit of 1e-300. Multiply it by a constant.")
    return factors
