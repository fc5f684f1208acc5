"""What a faster p99 costs."""

from collections.abc import Mapping
from itertools import cycle

from matplotlib.axes import Axes

from lambdalab.advice.sizing.recommendation import Recommendation
from lambdalab.plot.axes import legend, panels, plain_ticks, reference
from lambdalab.plot.theme import SERIES

_LOG_SCALE_FROM = 8  # the ratio of the highest price to the lowest


def frontier(advice: Mapping[str, Recommendation], *, ax: Axes | None = None) -> Axes:
    """Plot the cheapest price for each p99, with a ring on the recommended setting and a diamond for today's.

    Parameters
    ----------
    advice
        Answers of `recommend`, by their names in the legend.

    Examples
    --------
    >>> import lambdalab as ll
    >>> api = ll.Function(duration_s=0.2, init_s=5, traffic=ll.Burst(size=3, every_s=1800))
    >>> frontier({"api": ll.recommend(ll.Scenario(functions={"api": api}), p99_s=1)}).get_legend_handles_labels()[1]
    ['api', 'Recommended', "Today's settings"]
    """
    ax = ax or panels()
    marks = {
        "recommended": ("Recommended", {"marker": "o", "markersize": 13, "markerfacecolor": "none"}),
        "today": ("Today's settings", {"marker": "D", "markersize": 6}),
    }
    for (name, one), colour in zip(advice.items(), cycle(SERIES)):
        if len(one.frontier):
            ax.plot("latency_p99_s", "monthly_usd", "o-", data=one.frontier, color=colour, markersize=3.5, label=name)
    for row, (label, look) in marks.items():
        for one, colour in zip(advice.values(), cycle(SERIES)):
            if row in one.summary.index:
                point = one.summary[["latency_p99_s", "monthly_usd"]].astype(float).loc[row]
                ax.plot(*point, ls="none", color=colour, label=label, **look)  # type: ignore[arg-type]
                label = ""
    low_usd, high_usd = ax.dataLim.intervaly
    if not low_usd <= high_usd:
        ax.text(0.5, 0.5, "No setting to show", transform=ax.transAxes, ha="center")
    elif 0 < _LOG_SCALE_FROM * low_usd < high_usd:
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.12 * high_usd or 1)
    targets_s = {one.p99_s for one in advice.values() if one.p99_s}
    ax.set(xlabel="p99 latency (s)", ylabel="Cost a month ($)", xlim=(0, 1.15 * max([*targets_s, ax.dataLim.x1])))
    for target_s in targets_s:
        reference(ax, "target", x=target_s)
    plain_ticks(ax.yaxis)
    return legend(ax)
