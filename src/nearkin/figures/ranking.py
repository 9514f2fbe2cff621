"""Pictures of how well a model's probabilities single out one class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from nearkin.figures.picture import Picture
from nearkin.figures.style import COLORS, INK, MUTED
from nearkin.figures.text import literal, percent
from nearkin.rules.ranking import Gains

_POINTS = 400
_BINS, _LEAST_IN_A_BIN = 10, 20


@dataclass(frozen=True, eq=False)
class ClassPicture(Picture):
    """For held-out rows: which are of the class `label`, its probability, and where it was predicted."""

    label: str
    is_in_class: np.ndarray
    probabilities: np.ndarray
    is_predicted: np.ndarray

    @cached_property
    def _gains(self) -> Gains:
        return Gains.of(self.is_in_class, self.probabilities)

    def _finish(self, ax: Axes, xlabel: str, ylabel: str) -> None:
        ax.set(xlabel=literal(xlabel, 50), ylabel=literal(ylabel, 30, 2), xlim=(0, None), ylim=(0, None))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.grid()


class PrecisionRecall(ClassPicture):
    @property
    def title(self) -> str:
        return f"Precision and recall of {self.label}"

    @property
    def note(self) -> str:
        return "A lower threshold catches more of the class, with more false alarms. The dashes are guessing."

    def legend(self) -> list[Artist]:
        mark = Line2D([], [], marker="o", linestyle="", color=INK, label="the predictions")
        return [mark] * bool(self.is_predicted.any())

    def draw(self, axes: np.ndarray) -> None:
        ax, (called, caught) = axes.item(), self._gains
        shown = np.unique(np.geomspace(1, len(called), _POINTS).round().astype(int)) - 1
        total = max(caught[-1], 1)
        ax.plot(caught[shown] / total, caught[shown] / called[shown], color=COLORS[0], clip_on=False)
        ax.axhline(self.is_in_class.mean(), color=MUTED, linestyle="--", linewidth=1)
        if len(right := self.is_in_class[self.is_predicted]):
            ax.plot(right.sum() / total, right.mean(), "o", color=INK, clip_on=False)
        self._finish(ax, "recall: share of the class caught", "precision")
        ax.yaxis.set_major_formatter(PercentFormatter(1))


class Lift(ClassPicture):
    @property
    def title(self) -> str:
        return f"Lift for {self.label}"

    @property
    def note(self) -> str:
        return (
            "How many times as common the class is among the likeliest rows as among all. "
            f"The top tenth holds {percent(float(np.nan_to_num(self._gains.catch(0.1))))} of it."
        )

    def draw(self, axes: np.ndarray) -> None:
        ax, shares = axes.item(), np.linspace(0.02, 1, 99)
        ax.plot(shares, self._gains.catch(shares) / shares, color=COLORS[0])
        ax.axhline(1, color=MUTED, linestyle="--", linewidth=1)
        self._finish(ax, "share of the rows, likeliest first", "lift")


class Reliability(ClassPicture):
    @property
    def title(self) -> str:
        return f"Calibration for {self.label}"

    @property
    def note(self) -> str:
        return "Each point is an equal share of the rows. True probabilities lie on the dashed line."

    def draw(self, axes: np.ndarray) -> None:
        ax, order = axes.item(), np.argsort(self.probabilities, kind="stable")
        bins = np.array_split(order, np.clip(len(order) // _LEAST_IN_A_BIN, 1, _BINS))
        said, seen = np.array(
            [(self.probabilities[rows].mean(), self.is_in_class[rows].mean()) for rows in bins]
        ).T
        top = min(1, 1.1 * max(*said, *seen))
        ax.plot([0, top], [0, top], color=MUTED, linestyle="--", linewidth=1)
        ax.plot(said, seen, "o-", color=COLORS[0], clip_on=False)
        self._finish(ax, "predicted probability", "actual share")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
