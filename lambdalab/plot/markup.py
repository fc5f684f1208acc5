"""A figure as inline SVG that takes its ink from the page, so that it suits light and dark pages alike."""

import io
import re
from hashlib import sha256
from html import escape
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lambdalab.plot.axes import replace_mathtext_ticks
from lambdalab.plot.theme import INK, PAPER

_MOST_VECTOR_MARKS = 1500
_PX_PER_IN = 126
_PAGE_COLOUR = "var(--ll-paper, var(--jp-layout-color0, Canvas))"
_ROOT_STYLE = "width:100%;height:auto;fill:currentColor;stroke-linejoin:round;overflow:visible"


def svg(figure: Figure | Axes | Any, alt: str) -> str:
    """Close a figure, given itself or its axes, and return it as an ``<svg>`` element for an HTML page.

    Text stays text. Marks too many to draw one by one become an embedded image. On a page whose background is not
    the browser's default, set the CSS variable ``--ll-paper`` to it.

    Examples
    --------
    >>> from lambdalab.plot import panels
    >>> svg(panels(), "Empty axes").startswith('<svg role="img" aria-label="Empty axes"')
    True
    """
    whole = figure_of(figure)
    replace_mathtext_ticks(whole)
    _rasterise_crowds(whole)
    buffer = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lambdalab"}):
        whole.savefig(buffer, format="svg", dpi=200, transparent=True)
    plt.close(whole)

    document = buffer.getvalue()
    body = document[document.index("</metadata>") + len("</metadata>") :]
    body = re.sub(r"<style.*?</style>", "", body, flags=re.DOTALL)  # it would apply to the whole page
    # Ids are shared by the whole page too, and one inside a hidden figure cannot be used by another.
    prefix = "f" + sha256((alt + body).encode()).hexdigest()[:8]
    body = re.sub(r"<[^>]+>", lambda tag: _adapt(tag[0], prefix), re.sub(r">\s*\n\s*<", "><", body))
    width_in, height_in = whole.get_size_inches()
    return (
        f'<svg role="img" aria-label="{escape(alt)}" class="ll-chart" '
        f'viewBox="0 0 {width_in * 72:g} {height_in * 72:g}" '
        f'style="{_ROOT_STYLE};max-width:{width_in * _PX_PER_IN:.0f}px">{body.strip()}'
    )


def figure_of(drawn: Any) -> Figure:
    """The figure behind a figure, axes, an array of axes or a seaborn grid."""
    first = np.ravel(drawn)[0] if isinstance(drawn, np.ndarray | list | tuple) else drawn
    return first if isinstance(first, Figure) else first.figure


def _adapt(tag: str, prefix: str) -> str:
    tag = re.sub(r'^<g id="[^"]*"', "<g", " ".join(tag.split()))
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag)
    tag = re.sub(r' d="[^"]*"', lambda path: re.sub(r"(\.\d\d)\d+", r"\1", path[0]), tag)
    tag = tag.replace(INK, "currentColor").replace("#000000", "currentColor").replace(PAPER, _PAGE_COLOUR)
    return tag.replace("stroke: #ffffff", f"stroke: {_PAGE_COLOUR}")  # seaborn's outlines


def _rasterise_crowds(figure: Figure) -> None:
    for ax in figure.axes:
        for marks in ax.collections:
            if max(len(marks.get_paths()), len(np.asarray(marks.get_offsets()))) > _MOST_VECTOR_MARKS:
                marks.set_rasterized(True)
        for line in ax.lines:
            if line.get_marker() not in ("None", "", None) and np.size(line.get_xdata()) > _MOST_VECTOR_MARKS:
                line.set_rasterized(True)
