"""Fit the planner's table of costs to this machine, and print it: `python -m benchmarks.refit`.

It times each back end on one core, counts the same work with the planner's own trials, and finds the costs
with which the planner's formulas come nearest to the times. NEARKIN_INSTRUCTIONS picks the instruction set.
"""

import argparse
import itertools
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from benchmarks.machine import describe
from nearkin.kernels.compiler import instructions
from nearkin.search.backends.base import ANY_DISTANCE, NO_GROUPS, SKIP_NONE, Backend, Request
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.codings import BYTES, GRID, SHORT_BYTES, WORDS, Floats
from nearkin.search.backends.scan.frame import Frame
from nearkin.search.backends.tree import Tree
from nearkin.search.costs import COSTS, Costs
from nearkin.search.execution.batches import search_nearest
from nearkin.search.metrics import find_metric
from nearkin.search.planner.estimates import CostModel
from nearkin.search.planner.job import Job
from nearkin.search.planner.trials import try_scan, try_whole_tree

KS = (1, 10, 100)
QUERIES = 4096  # at most, for one timing
RUN_TIME = 1.5e7  # nanoseconds that one timing should take
# A weak pull towards the present table holds any cost that the timings cannot tell from another.
PULL = 0.1


class Timing(NamedTuple):
    """A measured time, and the planner's estimate of it."""

    task: str
    nanoseconds: float
    model: CostModel
    formula: Callable[[CostModel], float]

    def error(self, costs: Costs) -> float:
        """The logarithm of the estimate with these costs, over the time."""
        return float(np.log(self.formula(self.model._replace(costs=costs)) / self.nanoseconds))


def fit(timings: list[Timing], start: Costs) -> Costs:
    """The positive costs with the least relative errors. A few wild timings count for little."""

    def errors(logarithms: np.ndarray) -> list[float]:
        costs = Costs(*np.exp(logarithms))
        return [*(timing.error(costs) for timing in timings), *(PULL * (logarithms - np.log(start)))]

    return Costs(*np.exp(least_squares(errors, np.log(start), loss="soft_l1", f_scale=0.3).x).tolist())


def time_exhaustive() -> Iterator[Timing]:
    for rows, width, k in itertools.product((500, 5000), (4, 32, 256), KS):
        job, Q = _draw(rows, width, width, np.float64, "euclidean", k)
        yield _time_search("exhaustive", job, Exhaustive(job.X, job.metric), Q, CostModel.exhaustive)


def time_trees() -> Iterator[Timing]:
    shapes = [(3, 3, np.float64), (6, 6, np.float32), (10, 10, np.float64), (32, 5, np.float32)]
    for rows, (width, directions, dtype) in itertools.product((2000, 20_000, 200_000), shapes):
        job, Q = _draw(rows, width, directions, dtype, "euclidean", 1)
        yield _time_build("tree build", job, partial(Tree, job.X, job.metric, 1), CostModel.tree_build)
        for k in KS:
            trial = try_whole_tree(replace(job, k=k))
            formula = partial(CostModel.tree, steps=trial.steps, candidates=trial.candidates)
            yield _time_search("tree", replace(job, k=k), trial.tree, Q, formula)


def time_scans() -> Iterator[Timing]:
    byte_coding = BYTES if instructions.chosen().takes_full_bytes else SHORT_BYTES
    forms = [("euclidean", byte_coding), ("euclidean", WORDS), ("manhattan", GRID), ("euclidean", None)]
    # Rows, columns, and the directions in which the rows vary. A scan of few directions skips panels.
    shapes = [(600, 16, 16), (2000, 256, 256), (8000, 16, 16), (30_000, 128, 128), (100_000, 32, 32)]
    shapes += [(20_000, 48, 6), (100_000, 16, 4)]
    for (rows, width, directions), (metric, coding) in itertools.product(shapes, forms):
        job, Q = _draw(rows, width, directions, np.float32, metric, 1)
        coding, sample = coding or Floats(job.X, job.metric.norm), job.X[:192]
        frame = coding.adapt(Frame.around_mean(sample).with_axes(sample), sample, closeness=1)
        build = partial(Scan, job.X, job.metric, coding, frame.skipping(directions < width), 1)
        if not isinstance(coding, Floats):  # Floats are not encoded.
            yield _time_build("scan build", job, build, CostModel.scan_build)
        scan = build()
        for k in KS:
            trial = try_scan(replace(job, k=k), scan, sample)
            counts = {"tested": trial.tested, "surplus": trial.surplus, "dropped": trial.dropped}
            formula = partial(CostModel.scan, coding=coding, **counts)
            yield _time_search("scan", replace(job, k=k), scan, Q, formula)


def _draw(rows: int, width: int, directions: int, dtype: type, metric: str, k: int) -> tuple[Job, np.ndarray]:
    """A job on normal rows, and queries for it. With a query for each row, a query's share is one row."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((rows + QUERIES, directions))
    if directions < width:  # BLAS would leave threads spinning.
        points = np.einsum("ij,jk->ik", points, rng.standard_normal((directions, width)))
    points = points.astype(dtype)
    return Job(points[:rows], find_metric(metric, {}), k, 1, False, expected_queries=rows), points[rows:]


def _time_search(
    task: str, job: Job, backend: Backend, Q: np.ndarray, formula: Callable[[CostModel], float]
) -> Timing:
    Q = Q[: max(256, int(RUN_TIME / formula(job.model)))]
    search = partial(search_nearest, backend, Q, Request(job.k, ANY_DISTANCE, NO_GROUPS, SKIP_NONE), 1)
    return Timing(task, _least_time(search) / len(Q), job.model, formula)


def _time_build(
    task: str, job: Job, build: Callable[[], Backend], formula: Callable[[CostModel], float]
) -> Timing:
    return Timing(task, _least_time(build) / len(job.X), job.model, formula)


def _least_time(function: Callable[[], object]) -> float:
    """In nanoseconds. The first run may compile, and any may be disturbed."""
    return min(timeit.repeat(function, number=1, repeat=4)) * 1e9


def report(timings: list[Timing], present: Costs, fitted: Costs) -> str:
    """The fitted table as code, and how far each table's estimates are from the times."""
    lines = ["Costs("]
    for name, old, new in zip(Costs._fields, present, fitted, strict=True):
        lines.append(f"    {f'{name}={new:.3g},':<32}# {new / old:.2f} × the present {old:.3g}")
    lines += [")", "", "Estimate over time: the median, and the range of the middle 80%"]
    lines.append(f"{'':<12}{'timings':>7}  {'present':<22}fitted")
    for task in dict.fromkeys(timing.task for timing in timings):
        some, cells = [timing for timing in timings if timing.task == task], ""
        for costs in (present, fitted):
            low, median, high = np.exp(np.quantile([timing.error(costs) for timing in some], [0.1, 0.5, 0.9]))
            cells += f"{median:.2f} ({low:.2f} to {high:.2f})".ljust(22)
        lines.append(f"{task:<12}{len(some):>7}  {cells}".rstrip())
    return "\n".join(lines)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"# {instructions.chosen().name} on {describe()}", flush=True)
    timings = [*time_exhaustive(), *time_trees(), *time_scans()]
    print(report(timings, COSTS, fit(timings, COSTS)))


if __name__ == "__main__":
    main()
