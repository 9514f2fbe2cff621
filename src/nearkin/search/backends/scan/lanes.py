"""Lay a block of queries out for the scan kernel: in groups, with a query to each lane of a vector."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.scan.bounds import TERM_FIELDS, THRESHOLD_FIELDS
from nearkin.kernels.scan.panels import LOG_LENGTH
from nearkin.kernels.scan.preview import bucket_tiles
from nearkin.kernels.scan.records import CodedQueries, Preview, ScanState
from nearkin.kernels.scan.regions import AXES
from nearkin.kernels.scan.tile import LINE, ROWS, SEGMENT_STEPS
from nearkin.kernels.shortlist import top_k_size
from nearkin.search.backends.scan.codings import Coding
from nearkin.search.backends.scan.frame import Frame, row_lengths
from nearkin.search.execution.scratch import aligned

_LARGEST_PREVIEW_K = 4096  # its buckets take 384 bytes for each neighbour


class Lanes(NamedTuple):
    """So many `groups` of `size` lanes, for the queries of a scan with this coding and frame."""

    coding: Coding
    frame: Frame
    groups: int
    size: int

    def queries(self, Q: np.ndarray) -> CodedQueries:
        """Transform, project and encode the queries, and pack them by group."""
        coding, frame, groups, size = self
        framed = frame.apply(Q)
        points, lengths = np.zeros((groups * size, AXES), np.float32), np.zeros(groups * size, np.float32)
        if frame.axes is not None:
            frame.project(framed, points)
            points[len(Q) :], lengths[: len(Q)] = points[0], row_lengths(framed)
        steps, stats = coding.encode_queries(Q, frame, framed, groups * size)  # last, since it may mix them
        return self.packed(steps, stats, points, lengths)

    def packed(
        self, steps: np.ndarray, stats: np.ndarray, points: np.ndarray, lengths: np.ndarray
    ) -> CodedQueries:
        """Pack encoded queries, which fill the groups."""
        groups, size = self.groups, self.size
        packed = aligned((groups, steps.shape[1], size), steps.dtype)
        packed[:] = steps.reshape(groups, size, -1).transpose(0, 2, 1)
        return CodedQueries(
            packed,
            stats.reshape(groups, size, -1),
            points.reshape(groups, size, AXES).transpose(0, 2, 1).copy(),
            lengths,
            np.empty((groups, -(-packed.shape[1] // SEGMENT_STEPS), size), np.int32),
        )

    def blank_state(self, k: int, panels: int) -> ScanState:
        groups, size = self.groups, self.size
        return ScanState(
            np.empty((groups * size, top_k_size(k)), np.int32),
            np.empty((groups, size), np.int32),
            np.empty(groups * size, np.int64),
            np.empty((groups, size), np.int32),
            np.zeros((2, groups, panels), bool),
            np.empty((groups, TERM_FIELDS, size)),
            aligned((groups, THRESHOLD_FIELDS, size), np.float32),
            aligned((LOG_LENGTH, LINE), np.float32),
            np.empty(LOG_LENGTH, np.uint32),
            resumes=False,
        )

    def preview(self, k: int, queries: int, row_cost: float) -> Preview:
        """Decide how many rows to preview.

        Without a preview, the m-th row is listed for k / m of the queries. Previewing it pays while that
        listing would cost more than testing the row twice.
        """
        listing = (16 + k / 50) * min(1, queries / self.size)
        rows = int(k * listing / (0.2 + row_cost))
        pays = rows > 3 * k and k <= _LARGEST_PREVIEW_K
        return Preview(
            rows if pays else 0,
            rows if self.frame.axes is None else 4 * k,
            aligned((bucket_tiles(k) if pays else 0, ROWS, self.size), np.float32),
            np.empty(ROWS, np.int32),
            np.empty(self.size, np.int32),
        )
