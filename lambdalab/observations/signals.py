"""Each function's figures period by period, and the test of whether one of them was raised for a time."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from lambdalab.observations.calls import quantile
from lambdalab.observations.coverage import FEW_EVENTS
from lambdalab.observations.observed import Observed
from lambdalab.simulation.metrics import metrics_from

MINUTE_S = 60.0
HARM_RATIO = 3.0  # a figure does harm at so many times its usual value
USUAL_QUANTILE = 0.25  # not the median, since an export may hold little but its incident
MOST_PERIODS = 200_000  # a longer export gets longer periods
RAISED_SHARE = 0.8  # of its periods, a raised figure is high in about this many
EVIDENCE = 6.0  # the log-likelihood ratio, beyond that which the number of periods gives: chance passes 1 time in 400
MOST_RUNS = 50  # of one figure
_ARRIVALS = ("NumberOfMessagesSent", "IncomingRecords", "AsyncEventsReceived")  # no retry adds to these
_COMBINED = {
    **dict.fromkeys(("Invocations", "Errors", "Throttles", "total_ms", *_ARRIVALS), "sum"),
    **dict.fromkeys(("ConcurrentExecutions", "IteratorAge", "ApproximateAgeOfOldestMessage"), "max"),
    "ApproximateNumberOfMessagesVisible": "max",
}


class Grid(NamedTuple):
    """Periods of one length, from a Unix time on."""

    start_s: float
    period_s: float
    periods: int

    @classmethod
    def covering(cls, functions: Mapping[str, Observed]) -> "Grid":
        """Those of the coarsest metrics. The functions must have times."""
        first_s, last_s = min(one.first_s for one in functions.values()), max(one.last_s for one in functions.values())
        period_s = np.nanmax([MINUTE_S, *(one.metrics["period_s"].max() for one in functions.values())])
        period_s *= max(math.ceil((last_s - first_s) / period_s / MOST_PERIODS), 1)
        start_s = first_s // period_s * period_s
        return cls(float(start_s), float(period_s), max(math.ceil((last_s - start_s) / period_s), 1))

    def time_s(self, period: int) -> float:
        return self.start_s + period * self.period_s

    def periods_in(self, length_s: float) -> int:
        return math.ceil(length_s / self.period_s)


class Signals(NamedTuple):
    """One function's figures, with a value for each period of a grid. It is NaN where the exports do not tell."""

    invocations: np.ndarray
    errors: np.ndarray
    throttles: np.ndarray
    duration_s: np.ndarray  # the mean
    concurrency: np.ndarray
    requests: np.ndarray
    requests_metric: str
    age_s: np.ndarray  # of the oldest message, while more than usual wait behind it
    age_metric: str

    @classmethod
    def of(cls, observed: Observed, grid: Grid) -> "Signals":
        """From the metrics, and from the log for what they lack."""
        table = _on_grid(observed.metrics, grid)
        if not all(map(observed.has, ("Invocations", "Errors", "Duration", "ConcurrentExecutions"))):
            logged = _on_grid(logged_metrics(observed), grid)
            if observed.has("Invocations"):  # the log may hold only some of them
                logged[["Errors", "total_ms"]] = logged[["Errors", "total_ms"]].mul(
                    table["Invocations"] / logged["Invocations"], axis=0
                )
            lacking = table.columns[table.isna().all()]
            table[lacking] = logged[lacking]
        figures = {name: column.to_numpy(float) for name, column in table.items()}
        invocations, errors, throttles = figures["Invocations"], figures["Errors"], figures["Throttles"]

        requests_metric = next(filter(observed.has, _ARRIVALS), "Invocations")
        requests = np.nan_to_num(figures[requests_metric])
        if requests_metric == "Invocations":  # failed calls are left out, since they are tried again
            requests = requests - np.nan_to_num(errors) + np.nan_to_num(throttles)
        if observed.has("IteratorAge"):
            age_metric, age_s = "IteratorAge", figures["IteratorAge"] / 1000
        else:
            age_metric = "ApproximateAgeOfOldestMessage"
            waiting = figures["ApproximateNumberOfMessagesVisible"]
            # A backlog may fill most of an export, and must not pass for the usual.
            few = np.clip(HARM_RATIO * np.nan_to_num(quantile(waiting, USUAL_QUANTILE)), HARM_RATIO, FEW_EVENTS)
            age_s = figures[age_metric] * ~(waiting <= few)
        duration_s = share(figures["total_ms"] / 1000, invocations)
        concurrency = figures["ConcurrentExecutions"]
        return cls(
            invocations, errors, throttles, duration_s, concurrency, requests, requests_metric, age_s, age_metric
        )

    @property
    def error_share(self) -> np.ndarray:
        return share(self.errors, self.invocations)

    @property
    def throttled_share(self) -> np.ndarray:
        throttles = np.nan_to_num(self.throttles)
        return share(throttles, throttles + np.nan_to_num(self.invocations))


def logged_metrics(observed: Observed) -> pd.DataFrame:
    """The metrics that a function's log gives, by the minute."""
    calls = observed.calls[np.isfinite(observed.calls.start_s + observed.calls.end_s)]
    return metrics_from(calls.table.iloc[calls.row], MINUTE_S) if len(calls) else observed.metrics[:0]


def _on_grid(metrics: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    table = metrics.reindex(columns=[*_COMBINED, "Duration"]).astype(float)
    table["total_ms"] = table["Duration"] * table["Invocations"]
    periods = table.groupby(((metrics["time_s"] - grid.start_s) // grid.period_s).astype(int).to_numpy())
    sums = [name for name, how in _COMBINED.items() if how == "sum"]
    combined = periods.max()
    combined[sums] = periods[sums].sum(min_count=1)
    return combined.reindex(range(grid.periods))


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where the whole is nothing."""
    return part / np.where(whole > 0, whole, np.nan)


def raised_runs(values: np.ndarray, limit: float, own_share: float = 0) -> Iterator[slice]:
    """The runs of periods in which values lie above a limit, for longer than chance would keep them there.

    The periods outside a run show how often chance alone passes the limit. So no distribution is assumed, and a quiet
    or erratic function needs a longer run than a steady one. A run's values must also pass `own_share` of their
    median, which sets it apart from a noisy background.
    """
    known = np.flatnonzero(~np.isnan(values))
    values, is_calm = values[known], np.ones(len(known), bool)
    votes = np.where(values > limit, 1, -1)
    for _ in range(MOST_RUNS):
        if not (votes > 0).any():
            return
        # The run in which high periods most outnumber the others, and the shortest such.
        totals = np.append(0, np.cumsum(votes))
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        run = slice(stop - int(totals[stop::-1].argmin()), stop)
        is_calm[run], votes[run] = False, -len(votes)
        high = values > max(limit, own_share * np.median(values[run]))
        first, last = run.start + np.flatnonzero(high[run])[[0, -1]]
        run = slice(first, last + 1)
        by_chance = (high[is_calm].sum() + 1) / (is_calm.sum() + 2)
        evidence = np.log(np.where(high[run], RAISED_SHARE / by_chance, (1 - RAISED_SHARE) / (1 - by_chance))).sum()
        if evidence < EVIDENCE + math.log(len(known)):
            return
        yield slice(int(known[first]), int(known[last]) + 1)
