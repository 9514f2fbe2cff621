"""A picture is plain data that can draw itself. This file puts one on a figure or in a page."""

import io
import re
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import Affine2D

from nearkin.figures.style import MUTED, styled
from nearkin.figures.text import literal, width_of

LETTER = 0.082  # inches that a letter takes, on average
WIDTH = 6.8
PHONE_WIDTH = 4.2  # a phone shows this almost at full size, so its text stays readable
_MARGIN = 0.08


class Picture(ABC):
    """What to draw, and how much room it needs."""

    @property
    @abstractmethod
    def title(self) -> str:
        """A few words that say what it shows."""

    @abstractmethod
    def draw(self, axes: np.ndarray) -> None:
        """Draw on an array of Axes of this picture's `shape`."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of panels."""
        return 1, 1

    @property
    def note(self) -> str:
        """What a reader must know to read it rightly."""
        return ""

    def size(self, width: float) -> tuple[float, float]:
        """Inches, given the width on offer, without the title, the legend and the note."""
        return width, 1.2 + 0.42 * width

    def legend(self) -> list[Artist]:
        """Labelled artists that explain the marks."""
        return []


def show(picture: Picture, ax: Any = None) -> Any:
    """Draw on the user's Axes, or on a new pyplot figure. Return the Axes, or an array if several."""
    with styled():
        if ax is None:
            from matplotlib import pyplot

            axes = _fill(pyplot.figure(), picture, WIDTH)
        else:
            axes = _draw_on(ax, picture)
    return axes.item() if axes.size == 1 else axes.squeeze()


def save(ax: Any, path: Path) -> None:
    """Write the figure that `show` drew on, in the format that the name asks for, and close it."""
    from matplotlib import pyplot

    figure = np.ravel(ax)[0].figure
    with styled():
        figure.savefig(path, dpi=160)
    pyplot.close(figure)


def inline_svg(picture: Picture, name: str) -> tuple[str, float]:
    """An <svg> element, without title and note, and its width in inches. `name` keeps its ids unique."""
    # The browser draws the text, so glyphs that Matplotlib's fonts lack do not matter.
    with styled(), mpl.rc_context({"svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        _fill(figure := Figure(), picture, PHONE_WIDTH, captioned=False)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file := io.StringIO(), format="svg", dpi=200, metadata=no_metadata)
    svg = re.sub(r'<g id="[^"]*"', "<g", file.getvalue())
    return svg[svg.index("<svg") :], figure.get_figwidth()


def _fill(figure: Figure, picture: Picture, width: float, *, captioned: bool = True) -> np.ndarray:
    """Stack the note, the legend, the panels and the title from the bottom up, growing the figure to fit."""
    width, height = picture.size(width)
    figure.set_size_inches(width, height)
    # Not `dpi_scale_trans`, which stays behind when a notebook crops the figure.
    per_inch = Affine2D().scale(1 / width, 1 / height)
    inches, bottom, top = per_inch + figure.transFigure, 0.0, 0.0
    if captioned and picture.note:
        note = _wrapped(picture.note, width)
        text = figure.text(_MARGIN, _MARGIN, note, transform=inches, va="bottom", color=MUTED, size=9)
        bottom = text.get_window_extent().y1 / figure.dpi + _MARGIN / 2
    if handles := picture.legend():
        legend = figure.legend(
            handles=handles,
            ncols=_legend_columns(handles, width),
            loc="lower center",
            bbox_to_anchor=(width / 2, bottom),
            bbox_transform=inches,
        )
        bottom = 1.04 * legend.get_window_extent().y1 / figure.dpi + _MARGIN / 2  # fonts vary with the dpi
    if captioned:
        title, top = literal(picture.title, int(width / LETTER / 1.3)), 0.36
        figure.text(_MARGIN, bottom + height + _MARGIN, title, transform=inches, size=12, weight="bold")
    total = bottom + height + top
    figure.set_size_inches(width, total)
    per_inch.scale(1, height / total)
    panels = (0, bottom / total, 1, height / total)
    figure.set_layout_engine(ConstrainedLayoutEngine(rect=panels, w_pad=_MARGIN, h_pad=0.05, compress=True))
    axes = figure.subplots(*picture.shape, squeeze=False)
    picture.draw(axes)
    return axes


def _draw_on(ax: Any, picture: Picture) -> np.ndarray:
    """The rest of the figure is the user's, so the legend and the note stay with the Axes."""
    rows, columns = picture.shape
    if isinstance(ax, Axes) and rows * columns > 1 and (cell := ax.get_subplotspec()):
        ax.set_visible(False)
        ax = cell.subgridspec(rows, columns).subplots()
    if np.size(ax) != rows * columns:
        raise ValueError(f"This plot has {rows * columns} panels, but `ax` holds {np.size(ax)}.")
    axes = np.reshape(ax, (rows, columns))
    picture.draw(axes)
    if handles := picture.legend():
        axes[0, -1].legend(
            handles=handles, ncols=-(-len(handles) // 14), loc="upper left", bbox_to_anchor=(1, 1)
        )
    if picture.note:
        corner = axes[-1, 0]
        note = _wrapped(picture.note, columns * corner.bbox.width / corner.figure.dpi)
        below = {"xycoords": (corner.transAxes, corner.xaxis.label), "textcoords": "offset points"}
        corner.annotate(note, (0, 0), (0, -4), va="top", color=MUTED, size=9, **below)
    return axes


def _wrapped(note: str, inches: float) -> str:
    return literal(note, max(20, int(inches / LETTER * 1.12)), lines=12)


def _legend_columns(handles: list[Artist], width: float) -> int:
    widest = max(width_of(str(handle.get_label())) for handle in handles) * LETTER + 0.4
    rows = -(-len(handles) // max(1, int(width / widest)))
    return -(-len(handles) // rows)
