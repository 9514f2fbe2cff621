"""What the planner is asked to plan for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.search.costs import COSTS
from nearkin.search.metrics import Metric
from nearkin.search.planner.estimates import CostModel


@dataclass(eq=False)
class Job:
    """Dense rows to index, and what is known of the searches to come."""

    X: np.ndarray
    metric: Metric
    k: int
    threads: int
    owned: bool  # A back end may keep rows that are owned. Others may change, so it copies them.
    expected_queries: int | None = None

    @cached_property
    def model(self) -> CostModel:
        rows, width = self.X.shape
        return CostModel(COSTS, rows, width, self.X.itemsize, self.k, self.expected_queries)
