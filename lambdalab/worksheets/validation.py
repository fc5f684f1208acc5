"""Whether a function's cold starts depend on the idle limit, which AWS does not publish."""

from collections.abc import Sequence

import numpy as np

import lambdalab as ll
from lambdalab import plot
from lambdalab.support import checks
from lambdalab.support.finding import P99_SHARE
from lambdalab.support.formats import number, percent, seconds
from lambdalab.worksheets.answers import Answer, Duration
from lambdalab.worksheets.cold_starts import cold_share, simulated_rate


def answer(
    rate_per_s: float, duration_s: Duration, init_s: Duration, idle_limits_s: float | Sequence[float], seed: int = 0
) -> Answer:
    """The share of cold starts at each idle limit, and whether the limit decides that they reach the p99."""
    limits_s = np.atleast_1d(idle_limits_s).tolist()
    checks.whole(1, 50, **{"the number of idle_limits_s": len(limits_s)})
    rate_per_s, capped = simulated_rate(rate_per_s, duration_s, init_s, max(limits_s))
    grid = {"idle_s": sorted(set(limits_s))}
    runs = ll.sweep(lambda idle_s: cold_share(rate_per_s, duration_s, init_s, idle_s, seed), grid, jobs=1)
    rows = runs.set_index("idle_s").value.rename_axis("Idle limit (s)").to_frame("Calls that start cold")
    shares = rows["Calls that start cold"]

    if shares.min() > P99_SHARE:
        verdict = "over 1% of calls start cold at every idle limit tried, so cold starts show in the p99 latency"
    elif shares.max() > P99_SHARE:
        verdict = "the idle limit decides whether cold starts show in the p99 latency, so estimate it from your logs"
    else:
        verdict = "cold starts are too rare to show in the p99 latency, at every idle limit tried"
    sentences = [f"At {number(rate_per_s)} calls a second, {verdict}.", capped]
    sentences += [
        f"With an idle limit of {seconds(end_s)}, {percent(shares[end_s])} of calls start cold."
        for end_s in shares.index[[0, -1]].unique()
    ]

    labels = "Idle limit (s, log scale)", "Calls that start cold"
    ax = plot.series(shares, *labels, style="o-", colour="cold", percent=True, log="x")
    plot.reference(ax, "1% of calls", y=P99_SHARE)
    figure = plot.show(
        ax,
        alt="The share of calls that start cold against the idle limit.",
        caption="Above the dashed line, cold starts show in the p99 latency. Simulated, with calls at random times.",
    )
    return Answer(sentences, figure, [plot.table(rows, percent)], rows)
