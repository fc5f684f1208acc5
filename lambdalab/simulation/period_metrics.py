"""A run's metrics for each period, as NumPy columns. The lab draws them, and `run_tables` makes frames of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lambdalab.engine import Tally
from lambdalab.engine.tally import merged_periods
from lambdalab.model.scenario import Scenario
from lambdalab.model.triggers import SQS, Async, Stream, Trigger
from lambdalab.simulation.usage import by_source

Columns = dict[str, Any]

DEPENDENCY_COUNTS = {"calls": "invocations", "refused": "throttles", "connections": "peak", "waiting": "backlog"}
_DELIVERY_FAILURES = {"dead-letter-queue": "DeadLetterErrors", "destination": "DestinationDeliveryFailures"}


def tidy(times_s: np.ndarray) -> np.ndarray:
    """The engine's clock counts microseconds; this makes 0.1 read as 0.1."""
    return times_s.round(6)


def function_columns(scenario: Scenario, name: str, tally: Tally, period_s: float) -> Columns:
    """The metrics that the function would publish, under CloudWatch's names, for each period that had activity."""
    sources = [(scenario.nodes[source].trigger, part) for source, part in by_source(scenario, {name: tally}).items()]
    indices = np.unique(np.concatenate([_active_periods(trigger, part.periods) for trigger, part in sources]))
    rows = _in_periods([tally], indices)
    per_invocation_ms = np.where(rows["invocations"] > 0, 1000.0, np.nan)
    columns = {
        "time_s": tidy(rows["index"] * period_s),
        "period_s": period_s,
        "Invocations": rows["invocations"],
        "Errors": rows["errors"],
        "Throttles": rows["throttles"],
        "Duration": rows["duration_s"] * per_invocation_ms / np.maximum(rows["invocations"], 1),
        "DurationMaximum": rows["longest_s"] * per_invocation_ms,
        "ConcurrentExecutions": rows["peak"],
    }
    if any(count for _, count in tally.provisioned_asked):
        ready = _most_in_periods(tally.provisioned_ready, rows["index"], period_s)
        on_demand = rows["invocations"] - rows["provisioned_invocations"]
        columns["ProvisionedConcurrentExecutions"] = rows["provisioned_peak"]
        columns["ProvisionedConcurrencyUtilization"] = rows["provisioned_peak"] / np.where(ready, ready, np.nan)
        columns["ProvisionedConcurrencyInvocations"] = rows["provisioned_invocations"]
        columns["ProvisionedConcurrencySpilloverInvocations"] = np.where(ready, on_demand, 0)
    for kind in (Async, SQS, Stream):  # a function's sources of one kind are counted together
        if parts := [part for trigger, part in sources if isinstance(trigger, kind)]:
            columns |= _trigger_columns(kind, _in_periods(parts, indices))
    for place, metric in _DELIVERY_FAILURES.items():
        if parts := [part for trigger, part in sources if getattr(trigger, "on_failure", None) == place]:
            columns[metric] = _in_periods(parts, indices)["undelivered"]
    if rows["recursion_drops"].any():
        columns["RecursiveInvocationsDropped"] = rows["recursion_drops"]
    return columns


def _active_periods(trigger: Trigger, rows: np.ndarray) -> np.ndarray:
    activity = rows["invocations"] + rows["throttles"] + rows["queued"] + rows["given_up"]
    return rows["index"][activity + isinstance(trigger, SQS) * rows["backlog"] > 0]


def _in_periods(tallies: Sequence[Tally], indices: np.ndarray) -> np.ndarray:
    """Their rows together, for just these periods. One in which they had no row has zeros."""
    blank = np.zeros(len(indices), tallies[0].periods.dtype)
    blank["index"] = indices
    rows = merged_periods([blank, *(tally.periods for tally in tallies)])
    return rows[np.isin(rows["index"], indices)]


def _trigger_columns(kind: type[Trigger], rows: np.ndarray) -> Columns:
    if kind is Async:
        return {
            "AsyncEventsReceived": rows["queued"],
            "AsyncEventsDropped": rows["given_up"],
            "AsyncEventAge": rows["oldest_s"] * np.where(rows["invocations"], 1000, np.nan),
        }
    if kind is SQS:
        return {
            "ApproximateAgeOfOldestMessage": rows["oldest_s"],
            "NumberOfMessagesSent": rows["queued"],
            "ApproximateNumberOfMessagesVisible": rows["backlog"],
        }
    return {
        "IteratorAge": rows["oldest_s"] * np.where(rows["invocations"] + rows["throttles"], 1000, np.nan),
        "IncomingRecords": rows["queued"],
    }


def _most_in_periods(amounts: Sequence[tuple[float, int]], indices: np.ndarray, period_s: float) -> np.ndarray:
    """The greatest value of a step function within each period."""
    times_s, counts = np.array(amounts).T
    most = counts[np.searchsorted(times_s, indices * period_s, side="right") - 1]
    within = np.isin(times_s // period_s, indices)
    np.maximum.at(most, np.searchsorted(indices, times_s[within] // period_s), counts[within])
    return most


def dependency_columns(tally: Tally, period_s: float) -> Columns:
    """The same for a dependency."""
    counts = {column: tally.periods[field] for column, field in DEPENDENCY_COUNTS.items()}
    return {
        "time_s": tidy(tally.periods["index"] * period_s),
        **counts,
        "longest_wait_s": tidy(tally.periods["oldest_s"]),
    }
