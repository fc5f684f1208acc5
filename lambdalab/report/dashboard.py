"""The monitoring dashboard: which charts there are, across functions, per function and per version."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lambdalab.aws.metrics import UNIT_MS
from lambdalab.io.tables import METRICS
from lambdalab.report.charts import Chart, Series, chart, time_chart
from lambdalab.report.periods import Axis, Columns, combined, from_invocations, from_metrics
from lambdalab.report.text import is_partial
from lambdalab.support.formats import milliseconds, number, percent

ALL = "all"

_COUNTS = (
    ("Throttles", {"Throttles": ("", "throttled")}),
    ("Cold starts", {"ColdStarts": ("", "cold")}),
    ("Spillover", {"ProvisionedConcurrencySpilloverInvocations": ("", "warm")}),
    ("Events dropped", {"AsyncEventsDropped": ("", "dead_letter")}),
    (
        "Delivery failures",
        {
            "DeadLetterErrors": ("dead-letter queue", "dead_letter"),
            "DestinationDeliveryFailures": ("destination", "error"),
        },
    ),
)
_AGES = {"IteratorAge": "Iterator age", "AsyncEventAge": "Event age", "ApproximateAgeOfOldestMessage": "Oldest message"}
_EXPECTED = ("Invocations", "Duration", "Errors", "Throttles", "Concurrency", "Iterator age", "Delivery failures")


class Board(NamedTuple):
    charts: list[Chart]
    missing: list[str]


class Dashboard:
    """Every function's metrics on one axis. Where both tell, CloudWatch's or the simulator's own figure is used.

    `figures` holds each function's reconciled counts, which the charts' headings then repeat.
    """

    def __init__(
        self, invocations: pd.DataFrame, metrics: pd.DataFrame, dated: bool, figures: Mapping[str, Mapping[str, Any]]
    ) -> None:
        self._figures = figures
        self._timed = timed = invocations[invocations["start_s"].notna() & invocations["end_s"].notna()]
        times_s = np.concatenate([timed["start_s"], metrics["time_s"]])
        finest_s = metrics["period_s"].max() if len(metrics) else 1
        self.axis = Axis.covering(times_s.min(), times_s.max(), finest_s, dated) if len(times_s) else None
        self._columns: dict[str, Columns] = {}
        if self.axis:
            logged = from_invocations(timed, timed["function"].array, self.axis)
            counted = from_metrics(metrics, self.axis)
            for name in logged | counted:
                if name in figures and is_partial(figures[name]):  # the peaks may lie in what it lacks
                    logged[name] = {
                        key: value for key, value in logged.get(name, {}).items() if METRICS.get(key) != "Maximum"
                    }
                self._columns[name] = _overlaid(logged.get(name, {}), counted.get(name, {}))
                if name in figures and figures[name]["errors"] is None:
                    self._columns[name].pop("Errors", None)

    def across_functions(self) -> Board:
        columns = combined(list(self._columns.values()))
        exact = self.axis and len(self._timed) == np.nansum(columns.get("Invocations", 0)) > 0
        if self.axis and exact:
            everything = pd.Categorical.from_codes(np.zeros(len(self._timed), int), [ALL])
            overall = from_invocations(self._timed, everything, self.axis)[ALL]
            columns |= {name: values for name, values in overall.items() if name.endswith("ConcurrentExecutions")}
        return self._board(columns, self._columns, "peak" if exact else "at most")

    def of_function(self, name: str) -> Board:
        return self._board(self._columns.get(name, {}), [name])

    def of_versions(self, name: str, versions: list[str]) -> dict[str, Board]:
        if not self.axis or not versions:
            return {}
        rows = self._timed[(self._timed["function"] == name) & self._timed["version"].isin(versions)]
        columns = from_invocations(rows, rows["version"].cat.remove_unused_categories().array, self.axis)
        return {version: self._board(columns[version]) for version in versions if version in columns}

    def _board(self, columns: Columns, names: Iterable[str] = (), peak: str = "peak") -> Board:
        rows = [self._figures[name] for name in names if name in self._figures]
        totals = {key.capitalize(): sum(row[key] or 0 for row in rows) for key in ("invocations", "errors") if rows}
        totals["partial"] = any(map(is_partial, rows))
        charts = list(_charts(columns, self.axis, peak, totals)) if self.axis else []
        return Board(charts, [title for title in _EXPECTED if title not in {one.title for one in charts}])


def _overlaid(under: Columns, over: Columns) -> Columns:
    return under | {name: np.where(np.isnan(values), under.get(name, np.nan), values) for name, values in over.items()}


def _charts(columns: Columns, axis: Axis, peak: str, totals: Mapping[str, int]) -> Iterator[Chart]:
    def counts(title: str, metrics: dict[str, tuple[str, str]]) -> Iterator[Chart]:
        if series := [Series(*style, columns[name], True) for name, style in metrics.items() if name in columns]:
            total = totals.get(title, sum(np.nansum(one.values) for one in series))
            among = "logged" if title == "Cold starts" and totals["partial"] else "in all"
            yield chart(title, f"{total:,.0f} {among}" if total else "none", series, number)

    def highest(values: np.ndarray) -> str:
        return f" at {axis.label(int(np.nanargmax(values)))}" if np.nanmax(values) else ""

    yield from counts("Invocations", {"Invocations": ("", "simulated")})
    durations = {"DurationMaximum": ("maximum", "limit"), "Duration": ("average", "warm")}
    if series := [Series(*style, columns[name]) for name, style in durations.items() if name in columns]:
        headline = (
            f"{'longest' if 'DurationMaximum' in columns else 'highest'} {milliseconds(np.nanmax(series[0].values))}"
        )
        yield time_chart("Duration", headline, series)
    yield from counts("Errors", {"Errors": ("", "error")})
    if "Errors" in columns and "Invocations" in columns:
        calls = np.where(columns["Invocations"] > 0, columns["Invocations"], np.nan)
        success = (1 - np.nan_to_num(columns["Errors"]) / calls).clip(0)
        if not np.isnan(success).all():
            overall = np.nansum(success * calls) / np.nansum(calls)
            yield chart("Success rate", f"{percent(overall)} overall", [Series("", "success", success)], percent, True)
    if (busy := columns.get("ConcurrentExecutions")) is not None:
        series = [Series("", "simulated", busy, True)]
        if np.nansum(held := columns.get("ProvisionedConcurrentExecutions", np.zeros(0))):
            series = [Series("all", "simulated", busy, True), Series("provisioned", "ink", held)]
        yield chart("Concurrency", f"{peak} {number(np.nanmax(busy))}{highest(busy)}", series, number)
    for title, metrics in _COUNTS:
        if title in _EXPECTED or any(np.nansum(columns.get(name, 0)) for name in metrics):
            yield from counts(title, metrics)
    for name, title in _AGES.items():
        if name in columns:
            age_ms = columns[name] * UNIT_MS[name]
            headline = f"{milliseconds(np.nanmax(age_ms))}{highest(age_ms)}"
            yield time_chart(title, headline, [Series("", "warm", age_ms)])
    if (depth := columns.get("ApproximateNumberOfMessagesVisible")) is not None:
        headline = f"{peak} {number(np.nanmax(depth))}{highest(depth)}"
        yield chart("Messages waiting", headline, [Series("", "simulated", depth, True)], number)
