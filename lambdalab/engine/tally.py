"""What a finished run leaves, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lambdalab.aws.invocations import OUTCOMES, START_KINDS
from lambdalab.engine.build import Run
from lambdalab.engine.provisioning import Provisioner
from lambdalab.engine.rules import limits
from lambdalab.engine.rules.counters import Counters, InvocationRow, Period, histogram
from lambdalab.engine.runtime.slabs import Rows, joined_rows
from lambdalab.engine.state import Request, SourceState

Columns = dict[str, Any]
Amounts = tuple[tuple[float, int], ...]  # each holds from its time on

_WORKING = ("last_bin", "period_end_s", "period_s", "since_s", "until_s", "ended_in_warmup")
_PEAKS = {"index", "longest_s", "peak", "provisioned_peak", "oldest_s", "backlog"}  # a period's other fields add up
_TOTALS = [name for name, (_, kind) in Counters.layout.items() if kind in ("int", "float") and name not in _WORKING]
_EXTREMES: dict[str, Any] = {"least_latency_s": min, "most_latency_s": max, "finished_s": max}  # other totals add up
_CAUSES = {"concurrency": limits.FULL, "rate": limits.TOO_FAST, "scaling": limits.SCALING}


@dataclass(frozen=True)
class Tally:
    """The counters of a function, a source, the flows that enter by one, or a dependency, whose latencies are waits.

    Warm starts and successes are what the others leave. Rows are None unless recorded. They and `periods` cover the
    whole run. All else leaves out the warm-up.
    """

    totals: dict[str, Any]
    starts: dict[str, int]
    outcomes: dict[str, int]
    throttles: dict[str, int]
    spillovers: dict[str, int]
    latencies_s: np.ndarray  # those that occurred, within 0.4%
    latency_counts: np.ndarray
    periods: Rows  # of `Period`
    counted_periods: Rows
    period_s: float
    since_s: float  # the end of the warm-up
    counted_s: float  # from then to the horizon
    invocations: Columns | None = None
    requests: Columns | None = None
    provisioned_asked: Amounts = ()
    provisioned_ready: Amounts = ()
    flows: "Tally | None" = None  # None if the function is on its own, so that each request is a whole flow
    use_by_entry: np.ndarray | None = None  # billed ms and invocations for each joined entry, if several reach it
    parts: tuple["Tally", ...] = ()  # those of its sources, if a function has several

    def of_sources(self) -> tuple["Tally", ...]:
        """A function's tally for each of its sources."""
        return self.parts or (self,)

    def backlog(self) -> np.ndarray:
        """The most requests that waited in each period, from time 0 to the horizon.

        Those are a queue's visible messages, the records that a stream has yet to get past, and events not yet ended.
        """
        return self._backlog_in(np.arange(self._periods_in(self.since_s + self.counted_s)))

    def peak_backlog(self) -> int:
        """The most requests that waited after the warm-up. It can rise only in a period that has a row."""
        first, indices = self._periods_in(self.since_s), self.periods["index"]
        in_whole_periods = self._backlog_in(np.append(first, indices[indices > first]))
        return int(max(in_whole_periods.max(), self.counted_periods["backlog"].max(initial=0)))

    def _periods_in(self, time_s: float) -> int:
        return math.ceil(time_s / self.period_s - 1e-9)

    def _backlog_in(self, indices: np.ndarray) -> np.ndarray:
        """A period with no row has the backlog that the last row left."""
        if self.parts:
            return np.sum([part._backlog_in(indices) for part in self.parts], axis=0)
        rows = self.periods
        place = rows["index"].searchsorted(indices)
        has_row = np.append(rows["index"], -1)[place] == indices
        return np.where(has_row, np.append(rows["backlog"], 0)[place], np.append(0, rows["waiting"])[place])

    def latency_s(self, quantile: float) -> float:
        """The latency that this share of the successes did not exceed."""
        if not len(self.latencies_s):
            return math.nan
        reached = self.latency_counts.cumsum()
        latency_s = float(self.latencies_s[reached.searchsorted(quantile * int(reached[-1]) * (1 - 1e-12))])
        least_s, most_s = self.totals["least_latency_s"], self.totals["most_latency_s"]
        return round(most_s if quantile == 1 else min(max(latency_s, least_s), most_s), 6)


class Tallies(NamedTuple):
    """By name, in the scenario's order."""

    functions: dict[str, Tally]
    dependencies: dict[str, Tally]
    workflows: dict[str, Tally]


def tallies_of(run: Run, provisioners: dict[str, Provisioner]) -> Tallies:
    return Tallies(
        {name: _of_function(run, name, provisioners.get(name)) for name in run.scenario.functions},
        {name: Tally(**_counted(dependency.counters)) for name, dependency in run.dependencies.items()},
        {name: _of_workflow(run.sources[name]) for name in run.scenario.workflows},
    )


def _counted(counters: Counters) -> dict[str, Any]:
    """The fields of a `Tally` that any counters give."""
    latencies_s, latency_counts = histogram(counters)
    totals = {name: getattr(counters, name) for name in _TOTALS}
    totals["requests"] -= counters.ended_in_warmup
    totals["succeeded"] = int(latency_counts.sum())
    rows = counters.periods.take_rows()
    first_counted = int(np.count_nonzero(rows["in_warmup"]))
    throttles, spillovers = counters.throttles.tolist(), counters.spillovers.tolist()
    return {
        "totals": totals,
        "starts": dict(zip(START_KINDS[1:], counters.starts.tolist()[1:], strict=False)),
        "outcomes": dict(zip(OUTCOMES[1:], counters.outcomes.tolist()[1:], strict=False)),
        "throttles": {name: throttles[cause] for name, cause in _CAUSES.items()},
        "spillovers": {name: spillovers[cause] for name, cause in _CAUSES.items()},
        "latencies_s": latencies_s,
        "latency_counts": latency_counts,
        "periods": _joined_at(rows, first_counted),
        "counted_periods": rows[first_counted:],
        "period_s": counters.period_s,
        "since_s": counters.since_s,
        "counted_s": counters.until_s - counters.since_s,
    }


def _joined_at(rows: Rows, place: int) -> Rows:
    """The period in which the warm-up ends has a row for each side of it. This makes them one."""
    if not 0 < place < len(rows) or rows["index"][place - 1] != rows["index"][place]:
        return rows
    sides = zip(Period.fields(), rows[place - 1].item(), rows[place].item(), strict=True)
    joined = joined_rows([rows[:place], rows[place + 1 :]])
    joined[place - 1] = tuple(max(before, after) if name in _PEAKS else before + after for name, before, after in sides)
    joined["waiting"][place - 1] = rows["waiting"][place]
    return joined


def merged_periods(tables: Sequence[Rows]) -> Rows:
    """The rows of several sources, with one for each period. Backlogs add up, and the other peaks do not."""
    rows = joined_rows(tables)
    indices, places = np.unique(rows["index"], return_inverse=True)
    merged = Period.zeros(len(indices))
    for name in Period.fields():
        if np.count_nonzero(rows[name]):
            (np.maximum if name in _PEAKS and name != "backlog" else np.add).at(merged[name], places, rows[name])
    return merged


def _of_source(source: SourceState) -> dict[str, Any]:
    fields = _counted(source.counters)
    totals, periods = fields["totals"], fields["counted_periods"]
    totals["on_demand_ms"] = int(periods["on_demand_ms"].sum())
    totals["provisioned_ms"] = int(periods["provisioned_ms"].sum()) + totals["provisioned_init_ms"]
    return fields | {
        "requests": _requests_of(source) if source.keeps_requests else None,
        "flows": Tally(**_counted(source.flow_counters)) if source.flow_counters else None,
        "use_by_entry": source.use_by_entry,
    }


def _requests_of(source: SourceState) -> Columns:
    rows = source.requests.take_rows()
    columns = {name: rows[name] for name in Request.fields()}
    if source.traced:
        columns |= {"arrived_s": rows["sent_s"], "attempts": rows["attempts"] + rows["earlier_attempts"]}
    return columns


def _of_function(run: Run, name: str, provisioner: Provisioner | None) -> Tally:
    function, steady = run.functions[name], ((0.0, run.functions[name].provisioned_wanted),)
    sources = [_of_source(run.sources[source]) for source in run.scenario.sources_of(name)]
    fields = sources[0] if len(sources) == 1 else _summed([Tally(**source) for source in sources])
    fields["totals"]["finished_s"] = max(fields["totals"]["finished_s"], function.last_end_s)
    if function.invocation_rows:
        rows = function.invocation_rows.take_rows()
        fields["invocations"] = {name: rows[name] for name in InvocationRow.fields()}
    return Tally(
        **fields,
        provisioned_asked=tuple(provisioner.asked) if provisioner else steady,
        provisioned_ready=tuple(provisioner.ready) if provisioner else steady,
    )


def _of_workflow(source: SourceState) -> Tally:
    """Its requests are executions, and its outcomes the errors that they failed with."""
    errors = zip(source.workflow.error_names[1:], source.counters.outcomes[1:].tolist(), strict=True)
    fields = _of_source(source)
    fields["outcomes"] = dict(errors)
    return Tally(**fields)


def _summed(parts: Sequence[Tally]) -> dict[str, Any]:
    """The fields for a function that has several sources."""

    def combined(table: str) -> dict[str, Any]:
        tables = [getattr(part, table) for part in parts]
        return {name: _EXTREMES.get(name, sum)(one[name] for one in tables) for name in tables[0]}

    latencies_s, places = np.unique(np.concatenate([part.latencies_s for part in parts]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([part.latency_counts for part in parts])).astype(np.int64)
    return {
        **{table: combined(table) for table in ("totals", "starts", "outcomes", "throttles", "spillovers")},
        **{name: getattr(parts[0], name) for name in ("period_s", "since_s", "counted_s")},
        "latencies_s": latencies_s,
        "latency_counts": counts,
        "periods": merged_periods([part.periods for part in parts]),
        "counted_periods": merged_periods([part.counted_periods for part in parts]),
        "parts": tuple(parts),
    }
