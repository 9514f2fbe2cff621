"""Colours, markers and fonts. They apply inside `styled()` alone, never to the user's other figures."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager

INK, MUTED, FAINT = "#1f2933", "#5f6b76", "#e3e7eb"
# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#4d4d4d", "#d9c927")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">")
HEAT = "viridis"

# Matplotlib's own font has no Chinese, Japanese or Korean; those of these that are installed fill in.
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)
_SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "text.color": INK,
    "text.usetex": False,
    "text.parse_math": True,  # so that the escape in `text.literal` is always undone
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "grid.color": FAINT,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.2,
    "legend.borderpad": 0,
    "svg.fonttype": "none",  # text stays text, drawn by the viewer with whatever fonts it needs
    "svg.image_inline": True,
}


@contextmanager
def styled() -> Iterator[None]:
    """Use our style until the block ends.

    Only our own settings are put back. A back end that first loads in the block makes others, without which
    a notebook shows no figure, and `rc_context` would undo those too.
    """
    ours: dict[Any, Any] = _SETTINGS | {"font.family": _fonts()}
    theirs = {name: mpl.rcParams[name] for name in ours}
    try:
        mpl.rcParams.update(ours)
        yield
    finally:
        mpl.rcParams.update(theirs)


def look(number: int) -> dict[str, Any]:
    """The colour and marker of a series. The two cycles are coprime, so the first 72 pairs all differ."""
    return {"color": COLORS[number % len(COLORS)], "marker": MARKERS[number % len(MARKERS)]}


@cache
def _fonts() -> list[str]:
    # Matplotlib lists the system's fonts once and for all, so it misses those that were installed later.
    listed = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - listed):
        with suppress(Exception):  # as Matplotlib does, which cannot use every font
            font_manager.fontManager.addfont(path)
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"]
