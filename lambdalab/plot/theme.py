"""The Matplotlib style."""

from typing import Any

import matplotlib as mpl
from matplotlib.rcsetup import cycler

from lambdalab.support.colours import COLOURS as COLOURS
from lambdalab.support.colours import INK as INK
from lambdalab.support.colours import PAPER as PAPER

# For rival settings: muted, so that none is taken for a meaning, and each with its own marker.
SERIES = ("#566d94", "#bf9868", "#86b8b4", "#96605f", "#b9a9d6", "#786e3c")
MARKERS = ("o", "s", "^", "D", "v", "P")

# A figure is laid out for a phone: 349 points wide, so its 11-point text is 11 px high in a column of 349 px.
# A wider page enlarges the whole figure, and outputs.css then scales the text back to the size of the prose.
WIDTH_IN = 4.85
HEIGHT_IN = 2.9

THEME: dict[Any, Any] = {
    "figure.figsize": (WIDTH_IN, HEIGHT_IN),
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 11,
    "text.color": INK,
    "text.parse_math": False,
    "axes.prop_cycle": cycler(color=SERIES),
    "axes.axisbelow": True,
    "axes.edgecolor": INK,
    "axes.facecolor": "none",
    "axes.formatter.limits": (-5, 9),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.alpha": 0.13,
    "grid.color": INK,
    "grid.linewidth": 0.6,
    "hatch.color": INK,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "xtick.color": INK,
    "xtick.major.width": 0.6,
    "ytick.color": INK,
    "ytick.major.width": 0.6,
}


def use_theme() -> None:
    """Make the book's style Matplotlib's default. For one figure only, use ``matplotlib.rc_context(THEME)``.

    Examples
    --------
    >>> import matplotlib
    >>> with matplotlib.rc_context():
    ...     use_theme()
    ...     matplotlib.rcParams["axes.spines.top"]
    False
    """
    mpl.rcParams.update(THEME)


def colour_of(name: str) -> str:
    """The colour of a meaning; anything else is taken to be a colour already."""
    return COLOURS.get(name, name)
