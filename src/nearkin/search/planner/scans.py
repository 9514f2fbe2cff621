"""Choose the form of a scan: its coding, and whether it groups rows into panels that queries can skip.

Much depends on *closeness*: the distance to a neighbour, over a typical row's distance from the centre. Close
neighbours need a fine coding to be told apart, and let a scan skip most panels.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.kernels.compiler import instructions
from nearkin.kernels.metrics.norms import ABSOLUTES, SQUARES, Norm
from nearkin.kernels.scan.codes import LARGEST_FLOAT, WIDEST
from nearkin.search.backends.base import Backend
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.backends.partition import spread
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.codings import BYTES, GRID, SHORT_BYTES, WORDS, Coding, Floats
from nearkin.search.backends.scan.frame import Frame, middle, row_lengths
from nearkin.search.checks import in_range
from nearkin.search.execution.block import copies_of_a_row
from nearkin.search.execution.copying import as_bytes
from nearkin.search.planner.estimates import SMALL_CELLS
from nearkin.search.planner.job import Job
from nearkin.search.planner.trials import MEDIUM_TABLE, ScanTrial, try_scan, typical_length

_INTEGER_CODINGS: dict[Any, list[Coding]] = {SQUARES: [BYTES, WORDS], ABSOLUTES: [GRID]}  # the fastest first

# Each look at the table must take far less time than searching it.
_CELLS_FOR_CLOSENESS = 2**17  # A smaller table leaves closeness to the trial.
_SAMPLE, _LARGER_SAMPLE = 64, 192  # rows, which give the frame
_CLOSENESS_PROBES = 5  # rows of the sample

# When to skip panels.
_USEFUL_SHARE = 0.4  # of the variance; axes that hold less let the scan skip little
_CLOSE = 0.35  # closeness, below which any axes skip much
_VERY_CLOSE = 0.01  # closeness, below which a loose filter also keeps a scan from skipping
_SKIPPING_GAIN = 8  # times fewer rows are tested, once a coding suits such neighbours
_WORTH_REGROUPING = 3  # times the cost of encoding, since the rows are also projected and partitioned

# When a coding will do.
_BYTE_RESOLUTION = 0.05  # closeness, below which rounding to bytes hides the order of neighbours
_WORD_RESOLUTION, _WORD_RESOLUTION_PER_COLUMN = 0.004, 2e-5  # Words get coarser in long rows, to fit a sum.
_LOSSLESS_UNIT = 1 / 64  # Whole numbers that the frame shrinks no further fit in bytes exactly.
_SHORT_SCAN, _SHORT_SCAN_PER_NEIGHBOR = 150, 10  # nanoseconds of testing, which words can afford to double
_FINER_MARGIN = 1.2  # A finer coding's estimate leaves out its candidates, so it is raised by this factor.
_WIDE = 64  # columns, from which rows are measured far faster if they are stored as bytes

# The memory that a filter may take.
_BOOKKEEPING, _SKIPPING_BOOKKEEPING = 9, 5  # bytes for each row, beside its codes
NARROW = 8  # columns; narrower rows are so small that an index may take a multiple of their memory
_MEMORY_SHARE, _NARROW_MEMORY_SHARE = 0.5, 2  # of the rows as floats
_FREE_MEMORY = 2**17  # bytes, which nobody would miss


def best_scan(job: Job, *, axes_skip_little: bool = False) -> tuple[Backend, ScanTrial]:
    """Build the cheapest scan, or an exhaustive search where no coding applies.

    Codings are tried from the fastest to the finest, for as long as a finer one might pay for its building.
    """
    builder = _ScanBuilder(job, axes_skip_little)
    best: tuple[Backend, ScanTrial] | None = None
    for coding in _codings(job, builder.frame, builder.rows_tested()):
        # Floats cannot search through a transform.
        is_finest = job.metric.transform and coding in (WORDS, GRID)
        if builder.is_too_coarse(coding) and not is_finest:
            continue
        if best and not _finer_may_pay(job, coding, best[1]):
            break
        if isinstance(coding, Floats) and not in_range(job.X, LARGEST_FLOAT, job.threads):
            break
        scan, trial = builder.build_and_try(coding)
        if builder.is_small:
            return scan, trial
        if best is None or trial.cost < best[1].cost:
            best = scan, trial
    rows = len(job.X)
    trial = ScanTrial(rows, job.model.exhaustive(), surplus=rows)
    return best or (Exhaustive(job.X, job.metric, owned=job.owned), trial)


def integer_codings(norm: Norm) -> list[Coding]:
    """The norm's codings on this processor, the fastest first."""
    own_bytes = BYTES if instructions.chosen().takes_full_bytes else SHORT_BYTES
    return [own_bytes if coding is BYTES else coding for coding in _INTEGER_CODINGS.get(norm, [])]


def fastest_coding(job: Job) -> Coding:
    norm = job.metric.norm
    assert norm is not None
    return _INTEGER_CODINGS.get(norm, [Floats(job.X, norm)])[0]


def fits_in_memory(X: np.ndarray, coding: Coding, *, skips: bool) -> bool:
    """Whether a filter with this coding is small enough beside the rows."""
    rows, width = X.shape
    codes = 0 if isinstance(coding, Floats) else coding.row_bytes(width)
    needed = codes + _BOOKKEEPING + _SKIPPING_BOOKKEEPING * skips
    allowed = width * max(X.itemsize, 4) * (_MEMORY_SHARE if width >= NARROW else _NARROW_MEMORY_SHARE)
    return rows * (needed - allowed) < _FREE_MEMORY


class _ScanBuilder:
    """Builds scans of one table, which share one copy of its rows. Each trial informs the next scan."""

    def __init__(self, job: Job, axes_skip_little: bool) -> None:
        self._job, X = job, job.X
        has_codes = job.metric.norm in _INTEGER_CODINGS
        self._data = as_bytes(X, job.threads) if has_codes and X.shape[1] >= _WIDE else X
        self._owned = job.owned or self._data is not X
        self.is_small = job.model.is_small
        # Euclidean distance along some axes bounds the Euclidean and Manhattan distances only.
        self._may_skip = has_codes and not self.is_small

        size = _SAMPLE if len(X) < MEDIUM_TABLE else _LARGER_SAMPLE
        some = X[spread(len(X), size)]
        self._sample = job.metric.mapped(some)
        self.frame = Frame.around_mean(self._sample)
        if self._may_skip:
            self.frame = self.frame.with_axes(self._sample)
        self._closeness = 1.0
        if X.size > _CELLS_FOR_CLOSENESS and not self.is_small:
            own = np.arange(0, len(some), len(some) // _CLOSENESS_PROBES)
            probes = self.frame.apply(job.metric.mapped(some[own], are_queries=True))
            self._closeness = _closeness(self.frame.apply(self._sample), probes, own)
        self._skips = self._may_skip and self._sample_favours_skipping(axes_skip_little)

    def _sample_favours_skipping(self, axes_skip_little: bool) -> bool:
        job, X = self._job, self._job.X
        has_few_directions = job.metric.norm is SQUARES and self.frame.leading_share > _USEFUL_SHARE
        if has_few_directions and not axes_skip_little and fits_in_memory(X, fastest_coding(job), skips=True):
            return True
        return self._closeness < _CLOSE or (X.size > SMALL_CELLS and copies_of_a_row(X) > job.k)

    def rows_tested(self) -> float:
        """A guess before any trial: up to nine tenths are skipped, if the axes hold nearly all variance."""
        return len(self._job.X) * (1 - 0.9 * self.frame.leading_share**4 * self._skips)

    def is_too_coarse(self, coding: Coding) -> bool:
        """Whether the coding's rounding hides the order of neighbours as close as any seen so far."""
        if isinstance(coding, Floats):
            return False
        if coding is WORDS:
            width = self._job.X.shape[1]
            return self._closeness < max(_WORD_RESOLUTION, width * _WORD_RESOLUTION_PER_COLUMN)
        return self._closeness < _BYTE_RESOLUTION

    def build_and_try(self, coding: Coding) -> tuple[Scan, ScanTrial]:
        """Build a scan and try it. If the trial finds close neighbours, build it again to skip panels."""
        job, model, rows = self._job, self._job.model, len(self._job.X)
        frame = coding.adapt(self.frame, self._sample, self._closeness)
        scan = self._build(coding, frame)
        if self.is_small:
            return scan, ScanTrial(rows, model.scan(coding, rows))
        trial = try_scan(job, scan, self._sample)
        self._closeness = min(self._closeness, trial.closeness or 1)  # Copies, at 0, need no finer coding.
        would_skip = trial.closeness < _CLOSE and trial.cost > _WORTH_REGROUPING * model.scan_build()
        if self._skips or not (self._may_skip and would_skip):
            return scan, trial
        self._skips = True
        if coding in (BYTES, SHORT_BYTES) and self.is_too_coarse(coding):
            # Words come next, so leave the skipping to them, and tell them how few rows they will test.
            return scan, trial._replace(tested=trial.tested / _SKIPPING_GAIN)
        scan = self._build(coding, frame)
        return scan, try_scan(job, scan, self._sample)

    def _build(self, coding: Coding, frame: Frame) -> Scan:
        metric, threads = self._job.metric, self._job.threads
        scan = Scan(self._data, metric, coding, frame.skipping(self._skips), threads, owned=self._owned)
        self._data, self._owned = scan.data, True
        return scan


def _codings(job: Job, frame: Frame, tested: float) -> Iterator[Coding]:
    """The codings that are worth a trial, the fastest first."""
    X, norm = job.X, job.metric.norm
    assert norm is not None
    for coding in integer_codings(norm) if X.shape[1] < WIDEST else []:
        is_bytes = coding in (BYTES, SHORT_BYTES)
        if not is_bytes or frame.unit >= _LOSSLESS_UNIT or not _words_beat_bytes(job, tested):
            yield coding
    if not job.metric.transform:
        yield Floats(X, norm)


def _words_beat_bytes(job: Job, tested: float) -> bool:
    """Where few rows are tested, the time goes to measuring candidates, and words let fewer through."""
    rows, width = job.X.shape
    testing = tested * width * BYTES.column_cost(job.model.costs)
    is_short = testing < _SHORT_SCAN + _SHORT_SCAN_PER_NEIGHBOR * job.k
    measuring_dominates = rows < job.k * width / 4  # The longer the rows, the more of them bytes let through.
    return (is_short or measuring_dominates) and fits_in_memory(job.X, WORDS, skips=True)


def _finer_may_pay(job: Job, finer: Coding, best: ScanTrial) -> bool:
    """Whether a finer coding, with its building, would beat the best trial if it let only ties through."""
    would_skip_more = 0 < best.closeness < _VERY_CLOSE and best.is_loose
    model, tested = job.model, best.tested / _SKIPPING_GAIN if would_skip_more else best.tested
    return _FINER_MARGIN * model.scan(finer, tested) + best.cost_of_ties + model.scan_build() < best.cost


def _closeness(sample: np.ndarray, probes: np.ndarray, own: np.ndarray) -> float:
    """The closeness of a typical probe's nearest in the sample, not counting its `own` row or its copies."""
    gaps = np.array([row_lengths(sample - row) for row in probes])
    gaps[np.arange(len(own)), own] = 0
    return middle(gaps.min(axis=1, where=gaps > 0, initial=np.inf)) / typical_length(sample)
