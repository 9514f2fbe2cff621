"""How many rows of a class are caught as rows are called, from the likeliest down."""

from typing import NamedTuple, Self

import numpy as np


class Gains(NamedTuple):
    """After each run of equal probabilities: the rows called so far, and those of the class among them."""

    called: np.ndarray
    caught: np.ndarray

    @classmethod
    def of(cls, is_in_class: np.ndarray, probabilities: np.ndarray) -> Self:
        """Count from the highest probability down."""
        _, run = np.unique(-probabilities, return_inverse=True)
        return cls(np.bincount(run).cumsum(), np.bincount(run, is_in_class).cumsum())

    def catch(self, share: float | np.ndarray) -> np.ndarray:
        """The share of the class in this top share of the rows. Tied rows are taken in proportion."""
        caught = np.interp(share * self.called[-1], np.append(0, self.called), np.append(0, self.caught))
        return caught / (self.caught[-1] or np.nan)
