"""Rows to draw, and how a row looks: its place along a column, its colour and its marker."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from nearkin.report.style import HEAT, INK, look
from nearkin.report.text import literal, tick
from nearkin.tables import Column

MAX_CLASSES = 30  # beyond these, the rarest share one grey mark
_OTHERS = {"color": "#b0b7be", "marker": "o"}
_MISTAKE: dict[str, Any] = {"marker": "o", "facecolors": "none", "edgecolors": INK}
_MAX_VECTOR_POINTS = 400  # more are drawn as an image, which keeps SVG and PDF files small


@dataclass(frozen=True, eq=False)
class Points:
    """Some of a table's `total` rows, as floats: numbers, days since 1970, or codes into levels.

    A row that was not predicted has NaN in `predicted`.
    """

    columns: tuple[Column, ...]
    values: np.ndarray
    target: Column
    actual: np.ndarray
    total: int
    predicted: np.ndarray | None = None
    by_prediction: bool = False

    @property
    def has_classes(self) -> bool:
        return self.target.kind == "category"

    @property
    def subject(self) -> str:
        """What the colours show."""
        return f"predicted {self.target.name}" if self.by_prediction else self.target.name

    def place(self, column: int) -> np.ndarray:
        """Positions along a column. A category's rows are spread, so that they do not hide each other."""
        values = self.values[:, column]
        if self.columns[column].kind != "category":
            return values
        spread = np.random.default_rng(column).uniform(-0.3, 0.3, len(values))
        return np.where(values < 0, np.nan, values + spread)

    def note(self, columns: tuple[int, ...]) -> str:
        """Say which rows are left out of a picture of these columns."""
        sampled = f"A sample of {len(self.values):,} of the {self.total:,} rows."
        gaps = sum(map(np.isnan, map(self.place, columns)), np.zeros(len(self.values))).astype(bool).sum()
        missing = f"Missing values hide {gaps:,} {'row' if gaps == 1 else 'rows'}."
        return " ".join([sampled] * (len(self.values) < self.total) + [missing] * bool(gaps))

    def scatter(self, ax: Axes, x: int, y: int, scale: float = 1) -> None:
        """Draw the rows over two columns, and ring the mistakes."""
        xs, ys, count = self.place(x), self.place(y), len(self.values)
        area = scale * float(np.clip(450 / np.sqrt(count), 5, 44))
        marks: dict[str, Any] = {"rasterized": count > _MAX_VECTOR_POINTS, "zorder": 3, "edgecolors": "white"}
        marks |= {"s": area, "linewidths": area / 60}
        if not self.has_classes:
            ax.scatter(xs, ys, c=self.shown, cmap=HEAT, norm=self._range, **marks)
            return
        for members, style in self.series():
            ax.scatter(xs[members], ys[members], **style, **marks)
        if self._mistakes.any():
            rings = marks | _MISTAKE | {"s": 3 * area, "linewidths": np.sqrt(area) / 7}
            ax.scatter(xs[self._mistakes], ys[self._mistakes], **rings)

    def series(self) -> list[tuple[np.ndarray, dict[str, Any]]]:
        """Each class's rows and look; the commonest come first, so that the rare ones lie on top."""
        groups = [(self.shown == code, style) for code, style in self._looks.items()]
        others = ~np.isin(self.shown, list(self._looks))
        return [(others, _OTHERS)] * bool(others.any()) + sorted(groups, key=lambda group: -group[0].sum())

    def colors_of(self, targets: np.ndarray) -> np.ndarray:
        """Red, green and blue for each target value."""
        if not self.has_classes:
            return colormaps[HEAT](self._range(targets))[..., :3]
        styles = (self._looks.get(code, _OTHERS) for code in range(len(self.target.levels)))
        return np.array([to_rgb(style["color"]) for style in styles])[targets.astype(int)]

    def legend(self) -> list[Artist]:
        if not self.has_classes:
            return []
        entries = [(literal(self.target.levels[code], 22, 2), style) for code, style in self._looks.items()]
        if len(self._classes) > MAX_CLASSES:
            entries.append((f"{len(self._classes) - MAX_CLASSES:,} others", _OTHERS))
        if self._mistakes.any():
            entries.append(("mistake", {"marker": "o", "color": INK, "fillstyle": "none", "markersize": 9}))
        return [Line2D([], [], linestyle="", label=label, **style) for label, style in entries]

    def add_colorbar(self, axes: np.ndarray) -> None:
        """Explain the colours of a numeric target."""
        if not self.has_classes:
            scale = ScalarMappable(self._range, HEAT)
            bar = axes.flat[0].figure.colorbar(scale, ax=axes, shrink=0.8, aspect=28, pad=0.03)
            bar.outline.set_visible(False)
            label_axis(bar.ax.yaxis, self.target)

    @cached_property
    def shown(self) -> np.ndarray:
        """The target values that give the rows their colours."""
        return self.predicted if self.by_prediction and self.predicted is not None else self.actual

    @cached_property
    def _mistakes(self) -> np.ndarray:
        predicted = self.actual if self.predicted is None else self.predicted
        return (predicted != self.actual) & ~np.isnan(predicted)

    @cached_property
    def _classes(self) -> np.ndarray:
        """Codes of all the classes, commonest first."""
        counts = np.bincount(self.actual.astype(int), minlength=len(self.target.levels))
        return np.argsort(-counts, kind="stable")

    @cached_property
    def _looks(self) -> dict[int, dict[str, Any]]:
        return {code: look(i) for i, code in enumerate(sorted(self._classes[:MAX_CLASSES].tolist()))}

    @cached_property
    def _range(self) -> Normalize:
        return Normalize(self.actual.min(), self.actual.max())


def label_axis(axis: Axis, column: Column, *, ticks: int = 5, letters: int = 36) -> None:
    """Name an axis, and mark it in the column's own terms with about so many ticks."""
    axis.set_label_text(literal(column.name, letters, 2))
    if column.kind == "category":
        codes = range(0, len(column.levels), -(-len(column.levels) // (2 * ticks)))
        names = [literal(column.levels[code], min(letters, 14)) for code in codes]
        crowded = axis.axis_name == "x" and sum(map(len, names)) > letters
        axis.set_ticks(codes, names, rotation=90 * crowded)
    elif column.kind == "date":
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=ticks + 2))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: tick(value)))


def extent(points: Points, column: int) -> tuple[float, float]:
    """The range of a column, with a margin."""
    if points.columns[column].kind == "category":
        return -0.5, len(points.columns[column].levels) - 0.5
    values = points.values[:, column]
    values = values[~np.isnan(values)]
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    margin = 0.05 * ((high - low) or abs(high) or 1)
    return low - margin, high + margin
