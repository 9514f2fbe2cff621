"""The scatter matrix: each pair of columns once, and each column's histogram on the diagonal."""

from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from nearkin.figures.picture import LETTER, Picture
from nearkin.figures.points import Points


@dataclass(frozen=True, eq=False)
class ScatterMatrix(Picture):
    points: Points
    columns: tuple[int, ...]

    @property
    def title(self) -> str:
        return f"Pairs of columns, coloured by {self.points.subject}"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns), len(self.columns)

    @property
    def note(self) -> str:
        shown, total = len(self.columns), len(self.points.columns)
        some = f"Shows {shown} of the {total} columns. " if shown < total else ""
        return (some + self.points.note(self.columns)).strip()

    def size(self, width: float) -> tuple[float, float]:
        side = max(width, 1.05 * len(self.columns))
        return side, side

    def legend(self) -> list[Artist]:
        return self.points.legend()

    def draw(self, axes: np.ndarray) -> None:
        inches = axes[0, 0].bbox.width / axes[0, 0].figure.dpi
        for (row, column), ax in np.ndenumerate(axes):
            if column > row:
                ax.set_axis_off()
                continue
            self._draw_panel(ax, self.columns[column], self.columns[row], inches)
            ax.tick_params(labelbottom=row == len(axes) - 1, labelleft=column == 0, length=2, labelsize=9)
            ax.xaxis.label.set(visible=row == len(axes) - 1, size=9)
            ax.yaxis.label.set(visible=column == 0, size=9)
        axes[0, 0].figure.align_labels(axes.ravel())
        if not self.points.has_classes:
            self.points.add_colorbar(axes[0, -1], cax=axes[0, -1].inset_axes((0.3, 0, 0.1, 0.95)))

    def _draw_panel(self, ax: Axes, x: int, y: int, inches: float) -> None:
        room = {"ticks": 2 if inches < 1 else 3, "letters": int(1.2 * inches / LETTER)}
        if x == y:
            self._histogram(ax, x)
        else:
            self.points.scatter(ax, x, y, scale=min(1, 0.4 * inches))
            ax.set_ylim(self.points.extent(y))
            self.points.label(ax.yaxis, y, **room)
        ax.set_xlim(self.points.extent(x))
        self.points.label(ax.xaxis, x, **room)

    def _histogram(self, ax: Axes, column: int) -> None:
        values = self.points.values[:, column]
        slots = self.points.slots(column)
        bins = min(len(slots), 100) if slots else min(int(1.5 * len(values) ** 0.5), 24)
        for members, color in self.points.groups():
            counts, edges = np.histogram(values[members], bins, self.points.extent(column))
            ax.stairs(counts, edges, fill=True, facecolor=(color, 0.35), edgecolor=color, linewidth=0.8)
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
