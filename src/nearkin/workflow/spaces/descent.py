"""The training loop of both the column weights and the embedding: AdamW (Loshchilov and Hutter 2019)."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Adam(NamedTuple):
    """How much of the mean gradient and of its mean square each step keeps, and what holds a step back.

    `damping` adds that share of an array's mean gradient size to each entry's, so that a parameter whose
    gradient is only noise hardly moves.
    """

    momentum: float
    square_momentum: float
    epsilon: float
    weight_decay: float = 0.0
    damping: float = 0.0

    def descend(
        self,
        parameters: Sequence[np.ndarray],
        gradient_at: Callable[[int], Sequence[np.ndarray]],
        rates: Sequence[float],
    ) -> Iterator[int]:
        """Move the parameters in place, once at each rate. After each step, yield its number, from 1."""
        means, squares = ([np.zeros_like(part) for part in parameters] for _ in range(2))
        for step, rate in enumerate(rates, 1):
            unbiased = float(rate * np.sqrt(1 - self.square_momentum**step) / (1 - self.momentum**step))
            for part, slope, mean, square in zip(parameters, gradient_at(step), means, squares, strict=True):
                mean += (1 - self.momentum) * (slope - mean)
                square += (1 - self.square_momentum) * (slope * slope - square)
                size = np.sqrt(square)
                size += self.epsilon + (self.damping and self.damping * size.mean())
                part -= rate * self.weight_decay * part + unbiased * mean / size
            yield step
