"""Rows that are far from their nearest, and the columns that put them there.

Long tails are tamed first, or the largest incomes would be all that is found. The features are then partly
whitened, which stretches the directions in which rows seldom vary: a tall child stands out, although neither
the height nor the age does.
"""

import numpy as np
from scipy.special import ndtri

from nearkin.search import Index
from nearkin.tables import Encoder
from nearkin.tables.columns.projection import RawFeatures
from nearkin.workflow.auditing.records import FEWEST_ROWS, SHOWN_NEIGHBORS, Finding, Records
from nearkin.workflow.gaussian import Gaussian

_NEIGHBORS = 10
_SAMPLE_ROWS = 5_000
_TAIL = 0.01  # of the rows at each end, which have no say in a column's scale
_BENDS = (3.0, 1.0, 0.3, 0.1)  # deviations from where a scale turns logarithmic
_VARIANCE_FLOOR = 0.1
_FAR = 2.2  # steps beyond the median distance, where a step leads from it to the ninth decile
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

    index = Index(points, n_jobs=records.n_jobs)
    distances, nearest = index.query(None, min(_NEIGHBORS, len(values) // 4))
    remoteness = distances.mean(axis=1)
    median, decile = np.quantile(remoteness, [0.5, 0.9])
    strengths = np.square((remoteness - median).clip(0) / max(decile - median, _LEAST_STEP) / _FAR)
    findings = []
    for row in np.flatnonzero(strengths >= least).tolist():
        parts = np.bincount(source, np.square(points[row] - points[nearest[row]]).sum(axis=0))
        first, *rest = np.argsort(-parts, kind="stable")[:_NAMED_COLUMNS].tolist()
        named = [first, *(at for at in rest if parts[at] >= _NAMED_SHARE * parts.sum())]
        evidence = "; ".join(_contrast(records, row, nearest[row], at) for at in named) + "."
        shown = nearest[row, :SHOWN_NEIGHBORS].tolist()
        findings.append(Finding(row, "outlier", float(strengths[row]), evidence, shown, named))
    return findings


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


def _contrast(records: Records, row: int, nearest: np.ndarray, at: int) -> str:
    name = records.columns[at].name
    if at in records.contents:
        return f"{name} is unlike any other row's"
    return f"{name} is {records.spelled(row, at)}, where its nearest rows have {records.span(nearest, at)}"
