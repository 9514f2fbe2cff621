"""Rows to draw, and how a row looks: its place along a column, its colour and its marker."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from nearkin.figures.style import HEAT, INK, look
from nearkin.figures.text import literal, tick, width_of
from nearkin.tables import Column
from nearkin.tables.wording import count

MAX_CLASSES = 30  # beyond these, the rarest share one grey mark
_OTHERS = {"color": "#b0b7be", "marker": "o"}
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # Matplotlib has no dates outside the years 1 to 9999
MAX_VECTOR_POINTS = 400  # more are drawn as an image, which keeps SVG and PDF files small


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

    def slots(self, column: int) -> range | None:
        """The values of a category, or of a column of a few much-repeated whole numbers; else None."""
        if levels := self.columns[column].levels:
            return range(len(levels))
        values = self._known(column)
        is_whole = self.columns[column].kind == "number" and len(values) > 50 and not (values % 1).any()
        return range(int(values.min()), int(values.max()) + 1) if is_whole and np.ptp(values) <= 20 else None

    def extent(self, column: int) -> tuple[float, float]:
        """The range of a column, with a margin."""
        if slots := self.slots(column):
            return slots[0] - 0.5, slots[-1] + 0.5
        values = self._known(column)
        low, high = (values.min(), values.max()) if values.size else (0, 0)
        margin = 0.05 * ((high - low) or abs(high) or 1)
        if self.columns[column].kind == "date":
            return max(low - margin, _FIRST_DAY), min(high + margin, _LAST_DAY)
        return low - margin, high + margin

    def label(self, axis: Axis, column: int, **room: int) -> None:
        label_axis(axis, self.columns[column], whole=bool(self.slots(column)), **room)

    def place(self, column: int) -> np.ndarray:
        """Positions along a column. Rows are spread within their slot, or they would hide each other."""
        values, slots = self.values[:, column], self.slots(column)
        if not slots:
            return values
        spread = np.random.default_rng(column).uniform(-0.35, 0.35, len(values))
        return np.where(values < slots[0], np.nan, values + spread)

    def note(self, columns: tuple[int, ...] = ()) -> str:
        """Say what a picture of these columns does to the rows."""
        notes = []
        if len(self.values) < self.total:
            notes.append(f"A sample of {len(self.values):,} of the {self.total:,} rows.")
        if gaps := int(np.isnan([self.place(column) for column in columns]).any(axis=0).sum()):
            notes.append(f"Missing values hide {count(gaps, 'row')}.")
        if any(map(self.slots, columns)):
            notes.append("Rows with equal values are spread apart.")
        return " ".join(notes)

    def scatter(self, ax: Axes, x: int, y: int, scale: float = 1) -> None:
        """Draw the rows over two columns, and ring the mistakes."""
        xs, ys = self.place(x), self.place(y)
        seen = ~np.isnan(xs + ys)
        area = scale * float(np.clip(450 / np.sqrt(len(xs)), 5, 44))
        marks: dict[str, Any] = {"rasterized": len(xs) > MAX_VECTOR_POINTS, "zorder": 3}
        colors = self.colors_of(self.shown[seen])
        dots = ax.scatter(xs[seen], ys[seen], area, colors, edgecolors="white", linewidths=area / 70, **marks)
        if not self.has_classes:
            return
        # One collection keeps the rows' random order, so that no class is painted over another.
        dots.set_paths([_marker_path(self._look(code)["marker"]) for code in self.shown[seen].tolist()])
        if (wrong := self._mistakes).any():
            marks |= {"facecolors": "none", "edgecolors": INK, "alpha": np.clip(30 / wrong.sum(), 0.5, 1)}
            ax.scatter(xs[wrong], ys[wrong], 3 * area + 4, linewidths=max(0.55, np.sqrt(area) / 7), **marks)

    def groups(self) -> list[tuple[np.ndarray, str]]:
        """The rows and the colour of each class; of all the rows together for a numeric target."""
        looks = self._looks if self.has_classes else {}
        others = ~np.isin(self.shown, list(looks))
        groups = [(self.shown == code, style["color"]) for code, style in looks.items()]
        return [(others, _OTHERS["color"])] * bool(others.any()) + groups

    def colors_of(self, targets: np.ndarray) -> np.ndarray:
        """Red, green and blue for each target value."""
        if not self.has_classes:
            return colormaps[HEAT](self._range(targets))[..., :3]
        colors = [to_rgb(self._look(code)["color"]) for code in range(len(self.target.levels))]
        return np.array(colors)[targets.astype(int)]

    def legend(self) -> list[Artist]:
        if not self.has_classes:
            return []
        letters = 42 if len(self._looks) <= 8 else 34  # many must fit in two columns
        entries = [(literal(self.target.levels[code], letters), style) for code, style in self._looks.items()]
        if len(self._classes) > MAX_CLASSES:
            entries.append((f"{len(self._classes) - MAX_CLASSES:,} others", _OTHERS))
        if self._mistakes.any():
            entries.append(("mistake", {"marker": "o", "color": INK, "fillstyle": "none", "markersize": 9}))
        return [Line2D([], [], linestyle="", label=label, **style) for label, style in entries]

    def add_colorbar(self, beside: Axes, **placing: Any) -> None:
        """Explain the colours of a numeric target."""
        bar = beside.figure.colorbar(ScalarMappable(self._range, HEAT), **placing)
        bar.outline.set_visible(False)
        label_axis(bar.ax.yaxis, self.target)
        bar.set_label("")  # the title names it

    @cached_property
    def shown(self) -> np.ndarray:
        """The target values that give the rows their colours."""
        return self.predicted if self.by_prediction and self.predicted is not None else self.actual

    def _known(self, column: int) -> np.ndarray:
        return self.values[~np.isnan(self.values[:, column]), column]

    def _look(self, code: int) -> dict[str, Any]:
        return self._looks.get(code, _OTHERS)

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


def label_axis(axis: Axis, column: Column, *, ticks: int = 6, letters: int = 36, whole: bool = False) -> None:
    """Name an axis that has room for so many letters, and mark it in the column's own terms."""
    axis.set_label_text(literal(column.name, letters, 2))
    if column.kind == "category":
        codes = range(0, len(column.levels), -(-len(column.levels) // (3 * ticks)))
        axis.set_ticks(codes, [literal(column.levels[code], min(letters, 16)) for code in codes])
    elif column.kind == "date":
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=ticks + 3))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axis.set_major_locator(
            MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=min(3, ticks))
        )
        axis.set_major_formatter(FuncFormatter(lambda value, _: tick(value)))
    if isinstance(axis, XAxis) and len(places := axis.get_majorticklocs()) > 1:
        room = letters * (places[1] - places[0]) / np.ptp(axis.get_view_interval())
        if max(map(width_of, axis.get_major_formatter().format_ticks(list(places)))) + 1 > room:
            axis.set_tick_params(labelrotation=90)


@cache
def _marker_path(marker: str) -> Path:
    style = MarkerStyle(marker)
    return style.get_path().transformed(style.get_transform())
