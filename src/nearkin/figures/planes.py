"""Pictures of the rows over two columns: a map, and a model's decision regions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nearkin.figures.picture import LETTER, Picture
from nearkin.figures.points import Points
from nearkin.figures.style import MUTED


@dataclass(frozen=True, eq=False)
class Map(Picture):
    """The rows over columns x and y, which are longitude and latitude if `geographic`."""

    points: Points
    x: int
    y: int
    borders: Sequence[np.ndarray] = ()
    geographic: bool = False

    @property
    def title(self) -> str:
        return f"Map of {self.points.subject}"

    @property
    def note(self) -> str:
        return self.points.note((self.x, self.y))

    @cached_property
    def view(self) -> np.ndarray:
        """[[left, bottom], [right, top]]: the rows, and any border that ends only a little beyond them."""
        box = np.transpose([self.points.extent(self.x), self.points.extent(self.y)])
        span = box[1] - box[0]
        near = [line for line in self.borders if (abs(line - box.mean(axis=0)) < 0.62 * span).all()]
        corners = np.vstack([box, *(line + shift * span for line in near for shift in (-0.015, 0.015))])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def size(self, width: float) -> tuple[float, float]:
        if not self.geographic:
            return width, 0.8 + 0.62 * width
        across, up = self.view[1] - self.view[0]
        margin = 0.7 if self.points.has_classes else 1.3
        height = float(np.clip(up * self._stretch / across, 0.3, 1.1)) * (width - margin)
        return width, height + 0.6

    def legend(self) -> list[Artist]:
        return self.points.legend()

    def draw(self, axes: np.ndarray) -> None:
        for ax in axes.flat:
            self._draw_panel(ax)
        for ax in axes[:, 1:].flat:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        if not self.points.has_classes:
            self.points.add_colorbar(axes[0, 0], ax=axes, shrink=0.8, aspect=28, pad=0.03)

    def _draw_panel(self, ax: Axes) -> None:
        low, high = self.view
        seen = [line for line in self.borders if (line.max(0) > low).all() and (line.min(0) < high).all()]
        ax.add_collection(
            LineCollection(seen, colors=self._border_color, linewidths=0.5, alpha=0.8, zorder=2)
        )
        self.points.scatter(ax, self.x, self.y, scale=1 if self.shape == (1, 1) else 0.75)
        ax.set(xlim=self.view[:, 0], ylim=self.view[:, 1])
        self.points.label(ax.xaxis, self.x, letters=int(ax.bbox.width / ax.figure.dpi / LETTER))
        self.points.label(ax.yaxis, self.y, letters=26)
        if self.geographic:
            ax.set_aspect(self._stretch)

    @property
    def _border_color(self) -> str:
        return MUTED

    @property
    def _stretch(self) -> float:
        """How much longer a degree of latitude is than one of longitude, in the middle of the view."""
        return 1 / max(0.2, np.cos(np.radians(self.view[:, 1].mean())))

    def grid(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of the middles of cells that tile the view; a slot is one cell."""
        sides = []
        for index, (low, high) in zip((self.x, self.y), self.view.T, strict=True):
            cells = len(self.points.slots(index) or range(steps))
            sides.append(low + (np.arange(cells) + 0.5) * (high - low) / cells)
        xs, ys = np.meshgrid(*sides)
        return xs, ys


@dataclass(frozen=True, eq=False)
class Regions(Map):
    """A map over what a model predicts on its `grid`: one panel for each entry of `surfaces`."""

    surfaces: dict[str, np.ndarray] = field(default_factory=dict)
    rest: str = ""

    @property
    def title(self) -> str:
        return f"Predicted {self.points.target.name}"

    @property
    def note(self) -> str:
        return f"{self.rest} {super().note}".strip()

    @property
    def shape(self) -> tuple[int, int]:
        count = len(self.surfaces)
        columns = 2 if count == 4 else min(count, 3)
        return -(-count // columns), columns

    def size(self, width: float) -> tuple[float, float]:
        rows, columns = self.shape
        panel = width if columns == 1 else 0.62 * width
        return columns * (panel - 0.5) + 0.5, rows * (super().size(panel)[1] + 0.25)

    def draw(self, axes: np.ndarray) -> None:
        (left, bottom), (right, top) = self.view
        for ax, (name, surface) in zip(axes.flat, self.surfaces.items(), strict=False):
            ax.imshow(
                self._image(surface),
                origin="lower",
                extent=(left, right, bottom, top),
                aspect="auto",
                interpolation="bilinear" if self._is_continuous else "nearest",
            )
            ax.set_title(name)
        super().draw(axes)
        for ax in axes.flat[len(self.surfaces) :]:
            ax.set_visible(False)

    @property
    def _border_color(self) -> str:
        return MUTED if self.points.has_classes else "white"

    @property
    def _is_continuous(self) -> bool:
        return not (self.points.slots(self.x) or self.points.slots(self.y))

    def _image(self, surface: np.ndarray) -> np.ndarray:
        """Pale colours, so that the points stand out; white where the model has no answer."""
        known = ~np.isnan(surface)
        strength = known * (0.27 if self.points.has_classes else 0.85)
        if self.points.has_classes and self._is_continuous:
            # Darker edges part two classes that share a colour.
            across, up = (np.diff(surface, axis=axis, append=np.take(surface, [-1], axis)) for axis in (0, 1))
            strength *= np.where((across != 0) | (up != 0), 1.8, 1)
        return 1 - strength[..., None] * (1 - self.points.colors_of(np.where(known, surface, 0)))
