"""The metrics table, drawn as the steps that it is."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lambdalab.aws.metrics import UNIT_MS
from lambdalab.io.tables import METRICS
from lambdalab.plot.axes import legend, name_axis, panels, plain_ticks, require_columns, require_one_function
from lambdalab.plot.clock import time_axis
from lambdalab.plot.theme import COLOURS, SERIES, colour_of
from lambdalab.support.errors import InputError
from lambdalab.support.formats import number

_MEANINGS = {
    "Errors": "error",
    "Throttles": "throttled",
    "ProvisionedConcurrentExecutions": "preinitialised",
    "ProvisionedConcurrencyInvocations": "preinitialised",
    "AsyncEventsDropped": "dead_letter",
}


def metrics(
    table: pd.DataFrame,
    names: str | Sequence[str],
    *,
    colour: str | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one function's metrics against time, each as a step for every period.

    A period with no row had no traffic: counts fall to zero there, and durations and ages are left blank.

    Parameters
    ----------
    names
        CloudWatch's names. Those that share axes should share a unit.
    colour, label
        For setting one metric of several runs on the same axes: a colour or meaning, and a name for the legend.

    Examples
    --------
    >>> table = pd.DataFrame({"time_s": [0, 120], "period_s": 60, "Invocations": [50, 70], "Throttles": [0, 9]})
    >>> metrics(table, ["Invocations", "Throttles"]).get_ylabel()
    'Count per minute'
    """
    names = [names] if isinstance(names, str) else list(names)
    require_columns(table, ["time_s", "period_s", *names])
    require_one_function(table)
    if table.empty:
        raise InputError("no metrics to draw: give a table with at least one period")
    table = table.sort_values("time_s")
    start_s, period_s = table["time_s"].to_numpy(float), table["period_s"].to_numpy(float)
    end_s = start_s + period_s
    before_gap = np.flatnonzero(start_s[1:] - end_s[:-1] > 1e-3 * period_s[:-1])
    edges_s = np.append(np.insert(start_s, before_gap + 1, end_s[before_gap]), end_s[-1])

    ax = ax or panels()
    clock = time_axis(ax, start_s[0], end_s[-1])
    neutrals = cycle(SERIES)
    for _ in ax.get_legend_handles_labels()[0]:
        next(neutrals)
    for name in names:
        values = np.insert(table[name].to_numpy(float), before_gap + 1, np.nan if name in UNIT_MS else 0)
        shade = colour_of(colour) if colour else COLOURS[_MEANINGS[name]] if name in _MEANINGS else next(neutrals)
        # Both ends of every step, so that a period between two blanks still shows.
        along = np.repeat(clock.place(edges_s), 2)[1:-1]
        ax.plot(along, np.repeat(values, 2), color=shade, linewidth=1.5, label=label or name)
    ax.update_datalim([(0, 0)], updatex=False)
    ax.autoscale_view()
    plain_ticks(ax.yaxis)
    name_axis(ax.yaxis, " / ".join(dict.fromkeys(_unit(name, period_s[0]) for name in names)))
    return legend(ax)


def _unit(name: str, period_s: float) -> str:
    if METRICS.get(name) == "Sum":
        return "Count per " + {1: "second", 60: "minute", 3600: "hour"}.get(period_s, f"{number(period_s)} s")  # type: ignore[call-overload]
    if name.endswith("ConcurrentExecutions"):
        return "Peak concurrency"
    if name in UNIT_MS:
        return "Milliseconds" if UNIT_MS[name] == 1 else "Seconds"
    return "Share in use" if name.endswith("Utilization") else name
