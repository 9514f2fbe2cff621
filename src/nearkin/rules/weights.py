"""How much each neighbour's vote counts."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nearkin.kernels import vote
from nearkin.search import Neighbors

Weighting = str | Callable[[np.ndarray], np.ndarray] | None

_EQUAL_ROWS = np.empty(0)


class Ballots(NamedTuple):
    """The voters of each query, laid out as in `Neighbors`, and the weight of each."""

    distances: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray


def _gaussian(u: np.ndarray, k: int, columns: int) -> np.ndarray:
    q = -NormalDist().inv_cdf(1 / (2 * (k + 1)))
    return np.exp(-0.5 * (q * u) ** 2) / np.sqrt(2 * np.pi)


def _optimal(u: np.ndarray, k: int, columns: int) -> np.ndarray:
    """Samworth's weights, which depend on rank alone."""
    growth = np.diff(np.arange(k + 1.0) ** (1 + 2 / columns))
    return 1 + columns / 2 - columns / (2 * k ** (2 / columns)) * growth


# u is each voter's distance over that of neighbour k + 1, which does not vote.
_KERNELS: dict[str, Callable[[np.ndarray, int, int], np.ndarray]] = {
    "triangular": lambda u, k, columns: 1 - u,
    "epanechnikov": lambda u, k, columns: 1 - u**2,
    "biweight": lambda u, k, columns: (1 - u**2) ** 2,
    "triweight": lambda u, k, columns: (1 - u**2) ** 3,
    "cosine": lambda u, k, columns: np.sin(np.pi / 2 * (1 - u)),  # cos(πu/2), but exactly 0 at u = 1
    "gaussian": _gaussian,
    "rank": lambda u, k, columns: np.arange(k, 0.0, -1),
    "optimal": _optimal,
}
WEIGHTINGS = ("uniform", "distance", *_KERNELS)


def search_size(k: int, weighting: Weighting) -> int:
    """How many neighbours a vote among k needs: a kernel takes its scale from one more."""
    return k + (isinstance(weighting, str) and weighting in _KERNELS)


def cast(
    found: Neighbors,
    weighting: Weighting,
    k: int | None = None,
    *,
    columns: int = 1,
    row_weights: np.ndarray | None = None,
) -> Ballots:
    """Weigh the first k neighbours of each query, or with no k all those of a radius search.

    Parameters
    ----------
    found : Neighbors
        With a k, at least `search_size(k, weighting)` for each query.
    weighting : str, callable or None
        A name in `WEIGHTINGS` (kernels need a k), or a function from distances to weights.
    k : int, optional
        How many vote.
    columns : int
        The number of columns searched, on which "optimal" depends.
    row_weights : ndarray, optional
        A factor for the votes of each training row.
    """
    voters = found if k is None else _first(found, k)
    if weighting is None or weighting in ("uniform", "distance"):
        weights, kind = np.empty(len(voters.rows)), vote.INVERSE if weighting == "distance" else vote.UNIFORM
    elif callable(weighting):
        weights, kind = _called(weighting, voters, k), vote.GIVEN
    elif weighting in _KERNELS and k is not None:
        weights, kind = _kernel(weighting, found.table()[0].clip(0), k, columns), vote.GIVEN
    else:
        names = ", ".join(WEIGHTINGS if k else WEIGHTINGS[:2])
        raise ValueError(f"weights must be a function or one of {names}; got {weighting!r}.")
    ballots = Ballots(voters.distances, voters.rows, voters.offsets, weights)
    vote.weigh(*ballots, kind, _EQUAL_ROWS if row_weights is None else row_weights)
    return ballots


def _first(found: Neighbors, k: int) -> Neighbors:
    if len(found.rows) == k * (len(found.offsets) - 1):
        return found
    distances, rows = found.table()
    if k > rows.shape[1]:
        raise ValueError(f"A vote among {k} needs more than the {rows.shape[1]} neighbours found.")
    return Neighbors.from_table(distances[:, :k], rows[:, :k])


def _kernel(name: str, distances: np.ndarray, k: int, columns: int) -> np.ndarray:
    near, scale = distances[:, :k], distances[:, k, None]
    with np.errstate(invalid="ignore"):
        u = np.fmax(near / scale, 0)  # where the scale is undefined, all count as equally near
    return np.where(near[:, :1] == scale, 1.0, _KERNELS[name](u, k, columns)).ravel()


def _called(function: Callable[[np.ndarray], np.ndarray], voters: Neighbors, k: int | None) -> np.ndarray:
    """The function sees what `kneighbors` or `radius_neighbors` returns. It may return None for uniform."""
    scratch = Neighbors(voters.distances.copy(), voters.rows, voters.offsets)
    given = function(scratch.split(scratch.distances) if k is None else scratch.table()[0])
    if given is None:
        given = np.ones_like(voters.distances)
    elif k is None:
        given = np.concatenate(list(given))
    weights = np.array(given, np.float64).ravel()
    if weights.shape != voters.distances.shape:
        raise ValueError("The weights function must return one weight for each distance.")
    if (weights < 0).any():
        raise ValueError("The weights function returned a negative weight.")
    return weights
