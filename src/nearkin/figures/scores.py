"""Pictures of how well a model does, and of what it relies on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from nearkin.figures.picture import LETTER, Picture
from nearkin.figures.points import MAX_CLASSES, MAX_VECTOR_POINTS, label_axis
from nearkin.figures.style import COLORS, INK, MUTED, look
from nearkin.figures.text import literal, longest_word, percent, tick, width_of
from nearkin.tables import Column
from nearkin.tables.wording import figure

MAX_BARS = 20
_CHOICE: dict[str, Any] = {
    "marker": "o",
    "markersize": 13,
    "fillstyle": "none",
    "markeredgewidth": 1.5,
    "color": INK,
}


@dataclass(frozen=True, eq=False)
class ScoreByK(Picture):
    """`curves[weighting][k]` is a score, and `choice` is the (weighting, k) that was taken."""

    curves: dict[str, dict[int, float]]
    choice: tuple[str, int]
    measure: str

    @property
    def title(self) -> str:
        return "Score against k"

    @property
    def note(self) -> str:
        return "The choice was made on these scores, so the best of them is likely to flatter it."

    def legend(self) -> list[Artist]:
        lines = [
            Line2D([], [], label=literal(name), markersize=4, **look(i)) for i, name in enumerate(self.curves)
        ]
        return [*lines, Line2D([], [], linestyle="", label=f"chosen: k = {self.choice[1]}", **_CHOICE)]

    def draw(self, axes: np.ndarray) -> None:
        ax = axes.item()
        for i, curve in enumerate(self.curves.values()):
            ax.plot(*zip(*sorted(curve.items()), strict=True), markersize=3.5, linewidth=1.3, **look(i))
        weighting, k = self.choice
        ax.plot(k, self.curves[weighting][k], **_CHOICE)
        ks = sorted({k for curve in self.curves.values() for k in curve})
        if ks[-1] > 40 * ks[0]:
            ax.set_xscale("log")
            ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
            ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: tick(value)))
        elif len(ks) <= 10:
            ax.set_xticks(ks)
        else:
            ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
        ax.set(xlabel="neighbours (k)", ylabel=literal(self.measure, 30, 2))
        ax.margins(0.05, 0.1)
        ax.grid(axis="y")


@dataclass(frozen=True, eq=False)
class Confusion(Picture):
    """Actual and predicted codes into `classes`."""

    classes: Sequence[str]
    actual: np.ndarray
    predicted: np.ndarray
    remark: str = ""

    @property
    def title(self) -> str:
        return "Confusion matrix"

    @property
    def note(self) -> str:
        right, rows = (self.actual == self.predicted).sum(), len(self.actual)
        return f"{right:,} of {rows:,} right. Shading is the share of each actual class. {self.remark}"

    @cached_property
    def _table(self) -> tuple[list[str], np.ndarray]:
        """Names and counts, with the rarest of very many classes pooled."""
        codes = np.array([self.actual, self.predicted], dtype=int)
        sizes = np.bincount(codes[0], minlength=len(self.classes))
        kept = np.sort(np.argsort(-sizes, kind="stable")[:MAX_CLASSES])
        names = [self.classes[code] for code in kept]
        if pooled := len(self.classes) - len(kept):
            names.append(f"{pooled:,} others")
        position = np.full(len(self.classes), len(kept))
        position[kept] = np.arange(len(kept))
        counts = np.zeros((len(names), len(names)), int)
        np.add.at(counts, tuple(position[codes]), 1)
        return names, counts

    def _labels(self, cell: float) -> tuple[list[str], bool]:
        """The classes' labels, and whether they must stand upright to fit under cells of so many inches."""
        names, room = self._table[0], int(cell / LETTER)
        if all(longest_word(name) <= room and width_of(name) <= 2 * room for name in names):
            return [literal(name, room, 3) for name in names], False
        return [literal(name, 18, 2) if cell > 0.34 else literal(name, 24) for name in names], True

    def size(self, width: float) -> tuple[float, float]:
        names, counts = self._table
        least = max(0.23, 0.1 + LETTER * len(str(counts.max())))
        cell = float(np.clip((width - 1.7) / len(names), least, 1.15))
        labels, upright = self._labels(cell)
        margin = max(map(width_of, labels)) * LETTER + 0.4
        side = cell * len(names)
        return max(side + margin, min(width, 5)), side + (margin if upright else 0.75)

    def draw(self, axes: np.ndarray) -> None:
        ax, counts = axes.item(), self._table[1]
        shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        edges = np.arange(len(counts) + 1) - 0.5
        ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white", linewidth=1)
        for (row, column), count in np.ndenumerate(counts):
            if count or len(counts) <= 6:
                color = "white" if shares[row, column] > 0.65 else INK if count else MUTED
                ax.text(column, row, count, ha="center", va="center", color=color, in_layout=False)
        labels, upright = self._labels(ax.bbox.size.min() / ax.figure.dpi / len(counts))
        ax.set_xticks(range(len(counts)), labels, rotation=90 * upright, color=INK)
        ax.set_yticks(range(len(counts)), labels, color=INK)
        ax.set(xlabel="predicted", ylabel="actual", ylim=edges[[-1, 0]], aspect=1, frame_on=False)
        ax.tick_params(length=0)


@dataclass(frozen=True, eq=False)
class PredictedAgainstActual(Picture):
    target: Column
    actual: np.ndarray
    predicted: np.ndarray
    remark: str = ""

    @property
    def title(self) -> str:
        return f"Predicted against actual {self.target.name}"

    @property
    def note(self) -> str:
        return f"A perfect model would put every row on the line. {self.remark}".strip()

    def size(self, width: float) -> tuple[float, float]:
        return min(width, 5.6), min(width, 5.6) - 0.3

    def draw(self, axes: np.ndarray) -> None:
        ax, many = axes.item(), len(self.actual) > MAX_VECTOR_POINTS
        marks = {"s": 7, "alpha": 0.3} if many else {"s": 20, "alpha": 0.7}
        ax.scatter(self.actual, self.predicted, color=COLORS[0], linewidths=0, rasterized=many, **marks)
        limits = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
        ax.plot(limits, limits, color=INK, linewidth=1)
        ax.set(xlim=limits, ylim=limits, aspect=1)
        label_axis(ax.xaxis, self.target)
        label_axis(ax.yaxis, self.target)
        ax.set(xlabel="actual", ylabel="predicted")


@dataclass(frozen=True, eq=False)
class ColumnWeights(Picture):
    """Each column's importance under a `measure`; with none, its share of the distance."""

    weights: dict[str, float]
    measure: str = ""

    @property
    def title(self) -> str:
        return "What each column is worth" if self.measure else "Column weights"

    @property
    def note(self) -> str:
        rest = f" Shows the first {MAX_BARS} of {len(self.weights):,}." * (len(self.weights) > MAX_BARS)
        if self.measure:
            return (
                f"{self.measure} on held-out rows gets worse by this much when the column is shuffled.{rest}"
            )
        return "Each column's share of the distance between rows." + rest

    def size(self, width: float) -> tuple[float, float]:
        return width, 0.3 + 0.27 * min(len(self.weights), MAX_BARS)

    def draw(self, axes: np.ndarray) -> None:
        ax = axes.item()
        names = sorted(self.weights, key=lambda name: -self.weights[name])[:MAX_BARS]
        lengths = [max(self.weights[name], 0) for name in names]
        bars = ax.barh(range(len(names)), lengths, 0.68, color=COLORS[0])
        ax.bar_label(bars, fmt=figure if self.measure else percent, padding=3, color=MUTED)
        ax.set_xlim(0, 1.15 * max(lengths, default=0) or 1)
        ax.set_yticks(range(len(names)), [literal(name, 24) for name in names], color=INK)
        ax.set(xticks=[], ylim=(len(names) - 0.4, -0.6))
        ax.spines["bottom"].set_visible(False)
        ax.tick_params(length=0)
