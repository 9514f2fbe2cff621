"""Put off building an index until a batch of queries pays for it."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Literal

from nearkin.kernels.direct.queries_in_lanes import MOST_ROWS
from nearkin.kernels.direct.tiles import TILE
from nearkin.search.backends.base import Backend, Candidates, Request
from nearkin.search.backends.direct import Direct, can_search_directly
from nearkin.search.backends.exhaustive import Exhaustive
from nearkin.search.execution.copying import copy_rows
from nearkin.search.execution.threads import read_only
from nearkin.search.planner.estimates import ALWAYS_TREE, SOMETIMES_TREE, CostModel
from nearkin.search.planner.job import Job
from nearkin.search.planner.trials import TreeTrial, try_whole_tree

FEW_CELLS = 2**21  # A table this small is often searched in less time than it takes to plan for.
_TREE_FAVOUR = 1.5  # Copies and tight clusters slow a direct search, but not a tree.
_WORTH_A_TREE_TRIAL = 5  # times as long as the trial, for a direct search
_STARTING_A_SCAN = 8e4  # nanoseconds, for even one query
_SHORT = 3e4  # nanoseconds of an exhaustive search, which no other can beat by enough to be worth weighing


type Way = Literal["exhaustive", "direct", "index"]


def quickest_way(job: Job, queries: int, k: int, *, is_built: bool = False) -> Way:
    """How to answer so many queries. A radius search has a k of 0."""
    model = job.model._replace(k=k or job.k, expected_queries=queries)
    return _quickest(model, queries, k, can_search_directly(job.X, job.metric), is_built)


@lru_cache(64)  # Weighing can take as long as a small search, and one search may ask three times.
def _quickest(model: CostModel, queries: int, k: int, may_be_direct: bool, is_built: bool) -> Way:
    exhaustive = model.exhaustive()
    if 2 * k > model.rows or queries * exhaustive < _SHORT:
        return "exhaustive"
    build = 0 if is_built else model.untried_build()
    indexed = (model.untried_index() + build) / (_TREE_FAVOUR if model.width <= ALWAYS_TREE else 1)
    if may_be_direct and model.direct() < min(indexed, exhaustive):
        return "direct"
    return "exhaustive" if exhaustive < build else "index"


class Deferred(Backend):
    """Searches each batch in the quickest way, and keeps any index that it builds.

    Where it `serves`, single queries get the index too, since any number of them may follow, unless it is
    a scan that takes longer to start than measuring every row does.
    """

    largest_block = 1

    def __init__(self, job: Job, build: Callable[[Job], Backend], *, serves: bool) -> None:
        self.data = read_only(job.X if job.owned else copy_rows(job.X, job.threads))
        self._job = Job(self.data, job.metric, job.k, job.threads, owned=True)
        self.metric, self.row_count, self._build, self._serves = job.metric, len(job.X), build, serves
        self.cost = job.model.untried_index() if serves else job.model.exhaustive()

    @cached_property
    def _index(self) -> Backend:
        return self._build(self._job)

    @cached_property
    def _tree_trial(self) -> TreeTrial:
        return try_whole_tree(self._job)

    @cached_property
    def _exhaustive(self) -> Backend:
        return Exhaustive(self.data, self.metric, owned=True)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.settled().name

    def settled(self) -> Backend:
        return self._index if self._serves else self._exhaustive

    def for_batch(self, queries: int, k: int) -> Backend:
        if self._serves and (queries < TILE or not k):
            is_short = queries * self._job.model.exhaustive() < _STARTING_A_SCAN
            if is_short and self._index.name == "scan":
                return self._exhaustive
            return self._index.for_batch(queries, k)
        way = quickest_way(self._job, queries, k, is_built="_index" in vars(self))
        if way == "direct":
            return self._quicker_tree(queries, k) or Direct(self.data, self.metric, lambda: self._index)
        return self._index.for_batch(queries, k) if way == "index" else self._exhaustive

    def _quicker_tree(self, queries: int, k: int) -> Backend | None:
        """Only a trial shows whether the rows vary in so few directions that a tree beats a direct search."""
        model = self._job.model._replace(k=k or self._job.k, expected_queries=queries)
        if not ALWAYS_TREE < model.width <= SOMETIMES_TREE or model.rows > MOST_ROWS or self.metric.transform:
            return None
        if model.direct() < _WORTH_A_TREE_TRIAL * model.tree_trial():
            return None
        trial = self._tree_trial
        return trial.tree if model.tree(trial.steps, trial.candidates) < model.direct() else None

    def candidates(self, Q: Any, request: Request, capacity: int) -> Candidates:
        return self.settled().candidates(Q, request, capacity)
