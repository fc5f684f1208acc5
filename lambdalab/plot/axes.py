"""What every figure needs: axes, labels and plain numbers on them, a legend and reference lines."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatter

from lambdalab.plot.theme import HEIGHT_IN, WIDTH_IN, colour_of
from lambdalab.support.errors import InputError
from lambdalab.support.formats import number

_EXTRA_PANEL_IN = 1.3
_UNITS = {"_per_s": "per second", "_ms": "ms", "_s": "s", "_mb": "MB", "_usd": "USD"}


def panels(count: int = 1, *, height_in: float | None = None, sharex: bool = True) -> Any:
    """A new figure's axes: one, or an array of several, stacked so that they stay legible on a phone.

    Examples
    --------
    >>> above, below = panels(2)
    >>> above.figure is below.figure
    True
    """
    return add_panels(plt.figure(), count, height_in, sharex)


def add_panels(figure: Figure, count: int, height_in: float | None, sharex: bool) -> Any:
    figure.set_size_inches(WIDTH_IN, height_in or HEIGHT_IN + _EXTRA_PANEL_IN * (count - 1))
    figure.set_layout_engine("constrained")
    return figure.subplots(count, sharex=sharex)


def legend(ax: Axes, title: str | None = None) -> Axes:
    """Put the legend above the axes, where it hides no data, in as many columns as fit.

    Examples
    --------
    >>> ax = panels()
    >>> _ = ax.plot([1, 2], label="reserved")
    >>> legend(ax).get_legend().get_texts()[0].get_text()
    'reserved'
    """
    handles, labels = ax.get_legend_handles_labels()
    if earlier := ax.get_legend():
        title = earlier.get_title().get_text() if title is None else title
        # seaborn makes some legends from marks that are not on the axes.
        for handle, text in zip(earlier.legend_handles, earlier.get_texts(), strict=True):
            if handle is not None and text.get_text() not in labels:
                handles.append(handle)
                labels.append(text.get_text())
    if not handles:
        return ax
    room = 12 * ax.get_figure(root=True).get_figwidth()  # type: ignore[union-attr]
    widths = [len(label) + 6 for label in labels]  # in characters, with the key
    columns = len(labels)
    while columns > 1 and sum(sorted(widths)[-columns:]) > room:
        columns -= 1
    rows = -(-len(labels) // columns)
    box = ax.legend(
        handles,
        labels,
        title=title,
        ncols=-(-len(labels) // rows),
        loc="lower left",
        bbox_to_anchor=(0, 1.02),
        alignment="left",
        borderaxespad=0,
        borderpad=0.1,
        frameon=False,
    )
    for text in (box.get_title(), *box.get_texts()):
        text.set_parse_math(False)
    return ax


def reference(
    ax: Axes, label: str, *, x: float | None = None, y: float | None = None, colour: str = "limit", at: float = 1
) -> Axes:
    """Mark a limit or a target with a dashed line at `x` or `y`, named on the line itself.

    The name stands `at` this fraction of the way along the line, from the left or the bottom.

    Examples
    --------
    >>> reference(panels(), "account limit", y=1000).texts[0].get_text()
    'account limit'
    """
    line: dict[str, Any] = {"color": colour_of(colour), "linestyle": (0, (4, 3)), "linewidth": 1.1}
    text: dict[str, Any] = {"textcoords": "offset points", "parse_math": False}
    if y is not None and x is None:
        ax.axhline(y, **line)
        side = "right" if at > 0.5 else "left"
        ax.annotate(label, (at, y), (0, 3), xycoords=("axes fraction", "data"), ha=side, va="bottom", **text)
    elif x is not None and y is None:
        ax.axvline(x, **line)
        side = "top" if at > 0.5 else "bottom"
        ax.annotate(label, (x, at), (4, 0), xycoords=("data", "axes fraction"), ha="left", va=side, **text)
    else:
        raise InputError("a reference line is upright or level: give one of x and y")
    return ax


def heading(column: Any) -> str:
    """A column's name as a label, with its unit.

    >>> heading("api.traffic.rate_per_s"), heading("latency_p99_s"), heading("Share of 0.1 s calls")
    ('Rate (per second)', 'Latency p99 (s)', 'Share of 0.1 s calls')
    """
    name = str(column)
    if not name.replace(".", "_").replace("-", "_").isidentifier() or not name.islower():
        return name
    name = name.rpartition(".")[2] if name.rpartition(".")[2].isidentifier() else name
    unit = ""
    for suffix, words in _UNITS.items():
        if name.endswith(suffix):
            name, unit = name.removesuffix(suffix), f" ({words})"
            break
    return name.replace("_", " ").capitalize() + unit


def name_axis(axis: Axis, label: str) -> None:
    """Label an axis, unless it is shared and another panel carries its numbers."""
    numbered = axis.get_tick_params().get("labelbottom", True)
    axis.set_label_text(label, parse_math=False).set_visible(numbered)


def plain_ticks(axis: Axis, *, percent: bool = False) -> None:
    """Write ticks as 10,000 and 0.01, on a log scale too, where Matplotlib would use mathtext."""
    scale, unit = (100, "%") if percent else (1, "")

    def major(value: float, _: object) -> str:
        return number(value * scale, 8) + unit

    def minor(value: float, _: object) -> str:
        """Label the 2s and 5s of a log scale too short to have many powers of ten."""
        low, high = sorted(axis.get_view_interval())
        wanted = high < 3 * low or (high < 100 * low and f"{value:e}"[0] in "25")
        return major(value, _) if axis.get_scale() == "log" and wanted else ""

    axis.set_major_formatter(FuncFormatter(major))
    axis.set_minor_formatter(FuncFormatter(minor))


def replace_mathtext_ticks(figure: Figure) -> None:
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                plain_ticks(axis)


def require_columns(frame: pd.DataFrame, names: Iterable[str]) -> None:
    for name in names:
        if name not in frame.columns:
            raise InputError(f"no column {name!r} to plot: choose from {', '.join(map(str, frame.columns))}")


def require_one_function(frame: pd.DataFrame) -> None:
    if "function" in frame.columns and len(names := frame["function"].unique()) > 1:
        raise InputError(
            f"the table holds {len(names)} functions: select one, as in table[table.function == {names[0]!r}]"
        )
