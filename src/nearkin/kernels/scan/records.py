"""The arrays that the scan reads and writes. Brackets give their axes."""

from typing import NamedTuple

from nearkin.kernels.compiler.jit import Array


class CodedRows(NamedTuple):
    """The training rows, at their places in the scan's own order."""

    codes: Array  # [place, step]; floats are the rows themselves, by row number
    stats: Array  # [place, STATS]
    tile_stats: Array  # [tile, STATS], which pass if any row of the tile does; or empty
    order: Array  # [place]: the row number; empty if the rows were not moved
    panels: Array  # [panel, start or stop], in the order of visiting
    boxes: Array  # [panel, CORNERS, AXES]
    projection_error: float  # as a fraction of a row's length
    offset: int  # added to the rows' codes
    usual_length: float  # of a row, for the bound by lengths; 0 for the triangle inequality


class CodedQueries(NamedTuple):
    """A block of queries, padded to whole groups."""

    codes: Array  # [group, step, lane]
    stats: Array  # [group, lane, STATS]
    points: Array  # [group, AXES, lane]: the projections
    lengths: Array  # [query]
    corrections: Array  # [group, segment, lane]: the scan fills in what cancels the rows' offset


class ScanState(NamedTuple):
    """What the scan knows so far of each query. Only `visited` needs a first value, False."""

    top_k: Array  # [query, top_k_size(k)]: keys of the smallest upper bounds
    kth: Array  # [group, lane]: the key of the k-th of them
    stops: Array  # [query]: where its entries stop, or OVERFLOWED
    homes: Array  # [group, lane]: the nearest panel
    visited: Array  # [by the preview or by the scan, group, panel]
    terms: Array  # [group, TERM_FIELDS, lane]
    thresholds: Array  # [group, THRESHOLD_FIELDS, lane]
    log: Array  # [LOG_LENGTH, LINE]: the sums of the last few tiles
    hits: Array  # [LOG_LENGTH]: a bit for each of those sums that passed
    resumes: bool  # whether `top_k` already holds the keys of other rows


class Preview(NamedTuple):
    """How far to preview, and the scratch for one group."""

    rows: int  # to preview; 0 for no preview
    first_update: int  # rows after which the limits are first narrowed, so that panels can be skipped
    buckets: Array  # [tile, ROWS, lane]: the least upper bound in each bucket
    owners: Array  # [ROWS]: for each row of a tile, its number in `Criteria.groups`
    skips: Array  # [lane]: the number that each query skips
