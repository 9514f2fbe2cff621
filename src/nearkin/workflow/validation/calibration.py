"""What held-out rows teach about new ones: how wide an interval must be, and how far is far."""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from nearkin.workflow.predictor import Forecast, Predictor
from nearkin.workflow.rows import Rows

_COVERAGE = 0.9
_DISTANCE_ROWS = 2_000


@dataclass(frozen=True)
class Calibration:
    """The 90% interval is ± `width` × (spread + `floor`). A row is far if no training row is within `far`."""

    width: float
    floor: float
    far: float

    @classmethod
    def measure(cls, predictor: Predictor, held_out: Rows, forecast: Forecast) -> Self:
        """Take the width from the held-out errors, as conformal prediction does."""
        rows = predictor.rows
        earlier, checked = rows.steps[-1] if rows.steps else (None, np.arange(len(rows)))
        nearest = predictor.search_held_out(checked[:_DISTANCE_ROWS], earlier, 1).distances
        far = 1.5 * float(np.quantile(nearest, 0.99))
        if held_out.classes:
            return cls(0.0, 0.0, far)
        errors = np.abs(held_out.targets - forecast.predictions)
        floor = float(errors.mean()) / 4 or 1.0
        ratios = np.sort(errors / (forecast.support + floor))
        return cls(float(ratios[min(ceil(_COVERAGE * (len(ratios) + 1)), len(ratios)) - 1]), floor, far)

    def interval(self, forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of the 90% interval."""
        reach = self.width * (forecast.support + self.floor)
        return forecast.predictions - reach, forecast.predictions + reach
