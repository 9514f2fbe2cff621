"""Rows that are far from their nearest, and the columns that put them there.

Long tails are tamed first, or the largest incomes would be all that is found. The features are then partly
whitened, which stretches the directions in which rows seldom vary: a tall child stands out, although neither
the height nor the age does.
"""

from collections.abc import Iterator

import numpy as np
lazy from scipy.special import ndtri

from nearkin.search import Index
from nearkin.tables import Encoder
from nearkin.tables.columns.projection import RawFeatures
from nearkin.workflow.auditing.records import FEWEST_ROWS, SHOWN_NEIGHBORS, Finding, Records
from nearkin.workflow.gaussian import Gaussian

_NEIGHBORS = 10
_SAMPLE_ROWS = 5_000
_PARTS = 8
_TAIL = 0.01  # of the rows at each end, which have no say in a column's scale
_BENDS = (3.0, 1.0, 0.3, 0.1)  # deviations from where a scale turns logarithmic
_VARIANCE_FLOOR = 0.1
_FAR = 3.3  # steps beyond the median distance, where a step leads from it to the ninth decile
_LEAST_STEP = 0.3
_NAMED_COLUMNS, _NAMED_SHARE = 3, 0.15


def outliers(records: Records, least: float) -> list[Finding]:
    """The findings of at least this strength."""
    values = records.values[:, : records.measured]
    encoder = Encoder.fit(records.columns[: records.measured], values)
    vectors = {at: one for at, one in records.contents.items() if not one.is_text}
    if len(values) < FEWEST_ROWS or not (len(encoder.source) or vectors):
        return []
    features, source = encoder.transform(values), encoder.source
    for feature in np.flatnonzero(encoder.numeric):
        features[:, feature] = _tamed(values[:, source[feature]])
    if np.isnan(features).any():
        features = Gaussian.fit(features).fill(features)
    points = _whitened(features)
    for at, contents in vectors.items():
        places = RawFeatures.fit(contents, unscaled=False).of(values[:, at], contents)
        points, source = np.hstack([points, places]), np.append(source, [at] * places.shape[1]).astype(int)

    findings = []
    for row, strength, nearest in _remote(points, least, records.n_jobs):
        parts = np.bincount(source, np.square(points[row] - points[nearest]).sum(axis=0))
        evidence, named = _evidence(records, row, nearest, parts / parts.sum())
        findings.append(
            Finding(row, "outlier", strength, evidence, nearest[:SHOWN_NEIGHBORS].tolist(), named)
        )
    return findings


def _remote(points: np.ndarray, least: float, n_jobs: int | None) -> Iterator[tuple[int, float, np.ndarray]]:
    """Each row of at least this strength, with that strength and its nearest rows."""
    index, k = Index(points, n_jobs=n_jobs), min(_NEIGHBORS, len(points) // 4)

    def search(among: Index, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, nearest = among.nearest(
            points[rows], k, skip=np.where(rows < len(among), rows, -1)
        ).table()
        return distances.mean(axis=1), nearest

    def strengths(remoteness: np.ndarray) -> np.ndarray:
        return np.square((remoteness - median).clip(0) / max(decile - median, _LEAST_STEP) / _FAR)

    rows = np.arange(len(points))
    remoteness, nearest = search(index, rows[:_SAMPLE_ROWS])
    median, decile = np.quantile(remoteness, [0.5, 0.9])
    if len(rows) > _SAMPLE_ROWS:
        # A row is no nearer to a part of the table than to the whole, so a part clears most rows.
        part = Index(points[: len(rows) // _PARTS], n_jobs=n_jobs)
        rows = rows[strengths(search(part, rows)[0]) >= least]
        if not len(rows):
            return
        remoteness, nearest = search(index, rows)
    for row, strength, others in zip(rows.tolist(), strengths(remoteness).tolist(), nearest, strict=True):
        if strength >= least:
            yield row, strength, others


def _tamed(values: np.ndarray) -> np.ndarray:
    """Standardise a column, on whichever of a few scales makes it most like a normal one."""
    known = values[~np.isnan(values)]
    sample = np.sort(known[:_SAMPLE_ROWS])
    cut = int(np.ceil(_TAIL * len(sample)))
    usual = sample[cut:-cut]
    if len(usual) < 3 or usual[0] == usual[-1]:  # One value nearly fills it, so any other is a step away.
        return np.sign(values - np.median(known))
    low, middle, high, unit = usual[0], np.median(usual), usual[-1], usual.std()
    scales = [(middle, 1e6), *((origin, bend) for bend in _BENDS for origin in (low, middle, high))]
    normal = ndtri((np.arange(len(usual)) + cut + 0.5) / len(sample))
    fits = [
        np.corrcoef(np.arcsinh((usual - origin) / (bend * unit)), normal)[0, 1] for origin, bend in scales
    ]
    # The mildest scale that is about as good as any wins.
    origin, bend = scales[int(np.argmax(fits >= np.max(fits) - 0.005))]
    bent, usual = (np.arcsinh((one - origin) / (bend * unit)) for one in (values, usual))
    return (bent - usual.mean()) / usual.std()


def _whitened(features: np.ndarray) -> np.ndarray:
    """Whiten symmetrically, so that each axis still stands for its own feature."""
    sample = features[:_SAMPLE_ROWS].clip(-4, 4)  # An outlier must not hide itself.
    sample -= sample.mean(axis=0)
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    return features @ (axes / np.sqrt(variances.clip(0) + _VARIANCE_FLOOR) @ axes.T)


def _evidence(records: Records, row: int, nearest: np.ndarray, shares: np.ndarray) -> tuple[str, list[int]]:
    """Say in which columns a row stands apart, given each one's share of its distances."""
    leading = np.argsort(-shares, kind="stable")[:_NAMED_COLUMNS].tolist()
    large = [at for at in leading if shares[at] >= min(_NAMED_SHARE, shares.max())]
    if named := [at for at in large if _stands_apart(records, row, nearest, at)]:
        return "; ".join(_contrast(records, row, nearest, at) for at in named) + ".", named
    named = [at for at in leading if shares[at] and at not in records.contents]
    cells = "; ".join(f"{records.columns[at].name} is {records.spelled(row, at)}" for at in named)
    return f"Few rows are like it in all of these: {cells}.", named


def _stands_apart(records: Records, row: int, nearest: np.ndarray, at: int) -> bool:
    """Whether a cell lies outside its neighbours' range, or is not the commonest among them."""
    own, theirs = records.values[row, at], records.values[nearest, at]
    if records.columns[at].is_quantity:
        return not (np.fmin.reduce(theirs) <= own <= np.fmax.reduce(theirs) or np.isnan([own, *theirs]).all())
    return at in records.contents or records.spelled(row, at) != records.commonest(nearest, at)


def _contrast(records: Records, row: int, nearest: np.ndarray, at: int) -> str:
    name = records.columns[at].name
    if at in records.contents:
        return f"{name} is unlike any other row's"
    return f"{name} is {records.spelled(row, at)}, where its nearest rows have {records.span(nearest, at)}"
