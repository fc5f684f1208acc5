"""One replication of a workload: it is simulated, and its results are boiled down to counts."""

from typing import Any

import numpy as np

from lambdalab.advice.sample import Latencies, Replication
from lambdalab.advice.workload import DRAIN_S, RunDesign, Workload, mean_life_s, overlong_batches_s
from lambdalab.aws.prices import MB_PER_GB, MONTH_S
from lambdalab.engine import Tally
from lambdalab.model.distributions import mean_of
from lambdalab.simulation.cost import Usage
from lambdalab.simulation.result import Result
from lambdalab.simulation.simulate import simulate_checked
from lambdalab.simulation.stopping import check_not_stopped

PERIODS = 30  # in the counted part of a run


def replicate(workload: Workload, seed: int, flow_s: float) -> Replication:
    """`flow_s` is how long most flows take at light load."""
    result = run(workload.own, seed)
    # A day played faster has no time to build its backlog, or to meet the rare batch that is too long.
    if workload.whole and (flow_time_s(result) > 2 * flow_s or overlong_batches_s(workload.whole.scenario)):
        result = run(workload.whole, seed)
    lasting = run(workload.lasting, seed) if workload.lasting else None
    return replication_of(result, result if workload.is_steady else lasting, lasting)


def replication_of(result: Result, steady: Result | None = None, lasting: Result | None = None) -> Replication:
    """The counts of a run. A backlog's growth is read from the `steady` run, which is that one or the `lasting` one."""
    counts = {
        "functions": result.totals(),
        "sources": result.source_totals(),
        "dependencies": result.dependency_totals(),
        "workflows": result.workflow_totals(),
        "flows": result.flow_totals(),
        "lasting": lasting.flow_totals() if lasting else {},
    }
    for name, row in counts["functions"].items():
        row.update(_of_function(row, result.tallies[name]))
    for name, row in counts["sources"].items():
        row.update(_backlog_growth(steady.source_tallies[name] if steady else None, holds_environments=True))
        row["repeated_or_given_up"] = row["repeated"] + row["dead_letters"]
    for name, row in counts["dependencies"].items():
        row.update(_backlog_growth(steady.dependency_tallies[name] if steady else None, holds_environments=False))
        tally = result.dependency_tallies[name]
        row["waited"] = int(tally.latency_counts[tally.latencies_s > 0].sum())
    for name, row in counts["workflows"].items():
        row.update(_backlog_growth(steady.workflow_tallies[name] if steady else None, holds_environments=False))
        row.update(_of_workflow(row, result.workflow_tallies[name]))
    for row in counts["flows"].values():
        row["incomplete"] = row["lost"] + row["unfinished"]
    tallies = {
        "functions": result.tallies,
        "sources": result.source_tallies,
        "workflows": result.workflow_tallies,
        "flows": _flow_tallies(result),
    }
    latencies = {(table, name): _latencies(one) for table, rows in tallies.items() for name, one in rows.items()}
    return Replication(counts, latencies, _month(result))


def run(design: RunDesign, seed: int) -> Result:
    """Simulate a design whose size has been checked."""
    return simulate_checked(design.scenario, seed, period_s(design), False, _stop_if_asked, design.warmup_s)


def period_s(design: RunDesign) -> float:
    return max((design.scenario.horizon_s - design.warmup_s) / PERIODS, 0.1)


def _stop_if_asked(_: float) -> None:
    check_not_stopped()


def flow_time_s(result: Result) -> float:
    """The time within which nine in ten of the slowest entry's flows complete."""
    return float(max((np.nan_to_num(one.latency_s(0.9)) for one in _flow_tallies(result).values()), default=0))


def _flow_tallies(result: Result) -> dict[str, Tally]:
    tallies = result.source_tallies | result.workflow_tallies
    return {name: tallies[name].flows or tallies[name] for name in result.scenario.entries()}


def _of_function(summary: dict[str, Any], tally: Tally) -> dict[str, float]:
    """What the advice reads of a function, beyond its summary."""
    return {
        "tries": summary["invocations"] + summary["throttles"],
        "other_errors": summary["errors"] - summary["timeouts"],
        "discarded": summary["failed"] - summary["dead_letters"],
        "handler_s": float(tally.counted_periods["duration_s"].sum()),
        "time_in_system_s": tally.totals["total_latency_s"] + summary["unfinished"] * DRAIN_S,
        "peak_invocations_per_s": tally.counted_periods["invocations"].max(initial=0) / tally.period_s,
    }


def _of_workflow(totals: dict[str, Any], tally: Tally) -> dict[str, float]:
    """What the advice reads of a workflow, beyond its totals."""
    return {
        "timed_out": tally.outcomes["States.Timeout"],
        "history_full": tally.outcomes["States.Runtime"],
        "tries": tally.totals["step_calls"],
        "passed_over": totals["caught_errors"] + totals["failed_children"],
        "unrecovered": totals["failed"] + totals["caught_errors"] + totals["failed_children"],
    }


def _latencies(tally: Tally) -> Latencies:
    times_s = np.clip(tally.latencies_s, tally.totals["least_latency_s"], tally.totals["most_latency_s"])
    return Latencies(times_s, tally.latency_counts)


def _backlog_growth(steady: Tally | None, holds_environments: bool) -> dict[str, float]:
    """How far the work that waits or runs rose in a steady run, and how many requests came meanwhile.

    The rise is from the highest point in the first third of the run to the lowest in its last third. So a backlog
    that only comes and goes has none.
    """
    if steady is None:
        return {"backlog_rise": 0, "backlog_arrivals": 0}
    held, periods = steady.backlog().astype(float), steady.periods
    if holds_environments:  # a call that waits for something else waits within an invocation
        within = periods["index"] < len(held)
        held[periods["index"][within]] += periods["peak"][within]
    counted = held[-PERIODS:-1]  # the last period may be cut short
    third = PERIODS // 3
    rise = counted[-third:].min() - counted[:third].max()
    return {"backlog_rise": max(float(rise), 0), "backlog_arrivals": steady.totals["requests"] / 3}


def _month(result: Result) -> dict[str, Usage]:
    """A month of the same use.

    Provisioned environments run init once in a life, not once in each short run. The backlog that a warm-up leaves is
    worked off in the counted time, but is no part of its traffic.
    """
    scenario, month = result.scenario, result.usage(monthly=True)
    for name, function in scenario.functions.items():
        if result.warmup_s and (requests := result.tallies[name].totals["requests"]):
            left = sum(result.source_tallies[source].backlog()[-PERIODS - 1] for source in scenario.sources_of(name))
            month[name] = month[name].with_traffic(max(1 - left / requests, 0))
        if function.provisioned and function.init_s and not result.warmup_s:
            too_often = max(1 - scenario.horizon_s / mean_life_s(scenario.platform), 0)
            usage = month[name]
            opening_gb = function.provisioned_at_start(scenario.start_hour_utc) * function.memory_mb / MB_PER_GB
            opening_gb_s = opening_gb * mean_of(function.init_s) * MONTH_S / scenario.horizon_s
            running_gb_s = max(usage.provisioned_running_gb_s - too_often * opening_gb_s, 0)
            month[name] = usage.replace(provisioned_running_gb_s=running_gb_s)
    return month
