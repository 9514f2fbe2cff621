"""The scatter matrix: each pair of columns once, and each column's histogram on the diagonal."""

from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from nearkin.report.picture import LETTER, Picture
from nearkin.report.points import Points, extent, label_axis
from nearkin.report.style import MUTED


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
        return side, side - (0.1 if self.points.has_classes else 0.6)

    def legend(self) -> list[Artist]:
        return self.points.legend()

    def draw(self, axes: np.ndarray) -> None:
        inches = axes[0, 0].bbox.width / axes[0, 0].figure.dpi
        room = {"ticks": 2 if inches < 1 else 3, "letters": int(1.3 * inches / LETTER)}
        for (row, column), ax in np.ndenumerate(axes):
            x, y = self.columns[column], self.columns[row]
            if column > row:
                ax.set_axis_off()
                continue
            if column == row:
                self._histogram(ax, x)
            else:
                self.points.scatter(ax, x, y, scale=0.4 * inches)
                ax.set_ylim(extent(self.points, y))
                label_axis(ax.yaxis, self.points.columns[y], **room)
            ax.set_xlim(extent(self.points, x))
            label_axis(ax.xaxis, self.points.columns[x], **room)
            ax.tick_params(labelbottom=row == len(axes) - 1, labelleft=column == 0, length=2, labelsize=9)
            ax.xaxis.label.set(visible=row == len(axes) - 1, size=9)
            ax.yaxis.label.set(visible=column == 0, size=9)
        axes[0, 0].figure.align_labels(axes.ravel())
        self.points.add_colorbar(axes)

    def _histogram(self, ax: Axes, column: int) -> None:
        values = self.points.values[:, column]
        bins = min(len(self.points.columns[column].levels) or 18, 100)
        everything = [(np.ones(len(values), bool), {"color": MUTED})]
        for members, style in self.points.series() if self.points.has_classes else everything:
            counts, edges = np.histogram(values[members], bins, extent(self.points, column))
            ax.stairs(
                counts, edges, fill=True, facecolor=(style["color"], 0.35), edgecolor=style["color"], lw=0.8
            )
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
