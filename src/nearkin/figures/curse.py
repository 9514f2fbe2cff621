"""The curse of dimensionality: with more columns, the nearest rows are hardly nearer than any others."""

from dataclasses import dataclass
from math import isqrt
from typing import Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from nearkin.figures.picture import Picture
from nearkin.figures.style import COLORS, INK
from nearkin.search import Index

PAIRS = 10_000
HARDLY_NEARER = 2 / 3  # of the mean distance; 1,000 rows of pure noise pass it at about 35 columns


@dataclass(frozen=True, eq=False)
class Curse(Picture):
    """The smallest and the mean distance of random pairs in the unit cube, in 1, 2, … dimensions."""

    smallest: np.ndarray
    mean: np.ndarray
    pairs: int

    @classmethod
    def simulate(cls, dimensions: int = 100, pairs: int = PAIRS, seed: int = 0) -> Self:
        if not (1 <= dimensions <= 10_000 and 1 <= pairs <= 1_000_000):
            raise ValueError("dimensions must be from 1 to 10,000, and pairs from 1 to 1,000,000.")
        rng, squares, found = np.random.default_rng(seed), np.zeros(pairs), []
        for _ in range(dimensions):
            squares += (rng.random(pairs) - rng.random(pairs)) ** 2
            found.append((np.sqrt(squares.min()), np.sqrt(squares).mean()))
        smallest, mean = np.transpose(found)
        return cls(smallest, mean, pairs)

    @property
    def title(self) -> str:
        return "The curse of dimensionality"

    @property
    def shape(self) -> tuple[int, int]:
        return 1, 2

    @property
    def note(self) -> str:
        return (
            f"{self.pairs:,} random pairs of points in the unit cube. In {len(self.mean):,} dimensions, "
            f"even the closest pair is {self.smallest[-1] / self.mean[-1]:.0%} as far apart as the average."
        )

    def size(self, width: float) -> tuple[float, float]:
        return 1.2 * width, 0.48 * width

    def draw(self, axes: np.ndarray) -> None:
        distances, ratio = axes.flat
        dimensions = np.arange(1, len(self.mean) + 1)
        distances.plot(dimensions, self.mean, color=COLORS[1], label="mean", linestyle="--")
        distances.plot(dimensions, self.smallest, color=COLORS[0], label="smallest")
        distances.set(title="Distance between two points", ylim=0)
        distances.legend(loc="upper left", handlelength=2)
        ratio.plot(dimensions, self.smallest / self.mean, color=INK)
        ratio.set(title="Smallest ÷ mean", ylim=(0, 1))
        for ax in axes.flat:
            ax.set(xlabel="dimensions", xlim=(0, len(dimensions)))
            ax.grid(axis="y")


@dataclass(frozen=True, eq=False)
class Contrast(Picture):
    """Distances from a table's rows to their nearest neighbours, and between its rows at random."""

    nearest: np.ndarray
    random: np.ndarray

    @classmethod
    def measure(cls, index: Index) -> Self:
        order, side = np.random.default_rng(0).permutation(index.shape[0]), min(isqrt(PAIRS), index.shape[0])
        rows = index.data[order[:500]]  # never fewer than `side`
        nearest = index.nearest(rows, 1, skip=order[:500]).distances
        # Random pairs: a few rows, each against all of a few others, with the rest hidden as one group.
        hidden = np.ones(len(order), int)
        hidden[order[-side:]] = 0
        pairs = index.nearest(rows[:side], side, groups=hidden, skip=1)
        random = pairs.distances[pairs.rows != order[:side].repeat(side)]
        return cls(nearest[~np.isnan(nearest)], random[~np.isnan(random)])

    @property
    def ratio(self) -> float:
        return float(self.nearest.mean() / self.random.mean()) if self.random.any() else 0.0

    @property
    def is_weak(self) -> bool:
        return self.ratio > HARDLY_NEARER

    @property
    def title(self) -> str:
        return "How near the neighbours are"

    @property
    def note(self) -> str:
        found = f"A row's nearest neighbour is, on average, {self.ratio:.0%} as far away as a random row"
        if self.is_weak:
            return f"{found}: hardly nearer. Drop needless columns, or reduce them with PCA (--reduce)."
        return f"{found}, so neighbours stand out from the rest."

    def size(self, width: float) -> tuple[float, float]:
        return width, 0.9 + 0.38 * width

    def legend(self) -> list[Artist]:
        return [Patch(label=label, **style) for label, _, style in self._series()]

    def draw(self, axes: np.ndarray) -> None:
        ax = axes.item()
        farthest = np.quantile(self.random, 0.99) or 1
        for _, distances, style in self._series():
            counts, edges = np.histogram(distances, 40, (0, farthest))
            ax.stairs(counts / len(distances), edges, fill=True, **style)
        ax.set(xlabel="distance", ylabel="share of rows", xlim=0)
        ax.yaxis.set_major_formatter("{x:.0%}")
        ax.locator_params(nbins=5, steps=[1, 2, 5, 10])

    def _series(self) -> list[tuple[str, np.ndarray, dict]]:
        return [
            (label, distances, {"facecolor": (color, 0.4), "edgecolor": color, "linewidth": 1})
            for label, distances, color in (
                ("to the nearest row", self.nearest, COLORS[0]),
                ("to a random row", self.random, COLORS[1]),
            )
        ]
