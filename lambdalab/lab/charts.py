"""What the lab's charts show, as plain lists. A colour is named by its meaning, as in `plot.COLOURS`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lambdalab.engine import Tally
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.events import events_of
from lambdalab.simulation.period_metrics import Columns, dependency_columns, function_columns
from lambdalab.simulation.result import Result
from lambdalab.support.formats import number, seconds

Chart = dict[str, Any]

ROUND_TIMES_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 21_600, 86_400)
_PERIODS_IN_HORIZON = 150
_MOST_POINTS = 400
_MOST_MARKS = 12
_NINES = np.arange(2, 81) / 20  # the 99th percentile is at 2


class Line(NamedTuple):
    """A column of the metrics. A count is drawn as a rate, and anything else as its greatest value in a period."""

    label: str
    colour: str
    is_count: bool = False
    scale: float = 1


# By title and unit. A chart is left out if its lines would all be 0.
_OF_FUNCTION = {
    ("Invocations", "a second"): {
        "Invocations": Line("invocations", "simulated", is_count=True),
        "Throttles": Line("throttles", "throttled", is_count=True),
        "Errors": Line("errors", "error", is_count=True),
    },
    ("Concurrency", "environments"): {
        "ConcurrentExecutions": Line("busy", "warm"),
        "ProvisionedConcurrentExecutions": Line("provisioned", "preinitialised"),
    },
    ("Backlog", "messages"): {"ApproximateNumberOfMessagesVisible": Line("visible", "simulated")},
    ("Age of the oldest work", "seconds"): {
        "ApproximateAgeOfOldestMessage": Line("message", "timeout"),
        "IteratorAge": Line("record", "timeout", scale=0.001),
        "AsyncEventAge": Line("event", "timeout", scale=0.001),
    },
    ("Longest duration", "seconds"): {"DurationMaximum": Line("longest", "cold", scale=0.001)},
}
_OF_DEPENDENCY = {
    ("Calls", "a second"): {
        "calls": Line("calls", "simulated", is_count=True),
        "refused": Line("refused", "error", is_count=True),
    },
    ("Load", "at once"): {"connections": Line("connections", "warm"), "waiting": Line("waiting calls", "timeout")},
}


def round_time_s(least_s: float) -> float:
    """The next round time."""
    return next((one for one in ROUND_TIMES_S if one >= least_s), 86_400 * math.ceil(least_s / 86_400))


def period_for(horizon_s: float) -> float:
    return round_time_s(horizon_s / _PERIODS_IN_HORIZON)


def function_charts(result: Result, name: str) -> list[Chart]:
    tally = result.tallies[name]
    columns = function_columns(result.scenario, name, tally, result.period_s)
    charts = [*_over_time(result, columns, _OF_FUNCTION)]
    return [*charts[:2], *_latency(tally), *charts[2:]]


def dependency_charts(result: Result, name: str) -> list[Chart]:
    charts = _over_time(result, dependency_columns(result.dependency_tallies[name], result.period_s), _OF_DEPENDENCY)
    return [chart | {"title": f"{chart['title']} on {name}"} for chart in charts]


def marks(scenario: Scenario) -> list[dict[str, Any]]:
    """The stretches of time to shade, each with a sentence."""
    return [
        {"from_s": one.at_s, "to_s": one.until_s, "label": f"{one.owner.rpartition('.')[2]} {one.what} {one.when}"}
        for one in events_of(scenario)[:_MOST_MARKS]
    ]


def _over_time(result: Result, columns: Columns, charts: Mapping[tuple[str, str], dict[str, Line]]) -> Iterator[Chart]:
    """Steps from time 0. Where the work goes on long after the traffic, periods are joined."""
    periods = np.rint(columns["time_s"] / result.period_s).astype(np.int64)
    span = max(math.ceil(result.scenario.horizon_s / result.period_s), int(periods.max(initial=0)) + 1)
    joined = math.ceil(span / _MOST_POINTS)
    places, points, step_s = (periods // joined).astype(np.intp), math.ceil(span / joined), joined * result.period_s
    for (title, unit), lines in charts.items():
        series = []
        for column, line in lines.items():
            values = np.full(points, 0 if line.is_count else np.nan, float)  # with no activity, a level is not measured
            if column in columns and line.is_count:
                np.add.at(values, places, columns[column] / step_s)
            elif column in columns:
                np.fmax.at(values, places, columns[column] * line.scale)
            if (values > 0).any():
                series.append({"label": line.label, "colour": line.colour, "y": [*values.tolist(), values[-1]]})
        if series:
            peaks = ", ".join(f"{one['label']} {number(np.nanmax(one['y']))}" for one in series)
            yield {
                "kind": "steps",
                "title": title,
                "unit": unit,
                "x": (np.arange(points + 1) * step_s).tolist(),
                "series": series,
                "alt": f"{title} ({unit}) in steps of {seconds(step_s)}. Highest values: {peaks}.",
            }


def _latency(tally: Tally) -> Iterator[Chart]:
    """Percentiles, as far into the tail as there are successes to show."""
    if successes := tally.totals["succeeded"]:
        nines = _NINES[max(math.log10(successes), 1) >= _NINES].tolist()
        latencies_s = [tally.latency_s(1 - 10**-each) for each in nines]
        yield {
            "kind": "percentiles",
            "title": "Latency of successes",
            "unit": "seconds",
            "x": nines,
            "series": [{"label": "latency", "colour": "success", "y": latencies_s}],
            "alt": f"Latency by percentile, from {seconds(latencies_s[0])} to {seconds(latencies_s[-1])}.",
        }
