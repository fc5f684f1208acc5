"""The results of a scenario's workflows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lambdalab.aws import prices
from lambdalab.model.workflow import Workflow
from lambdalab.support.formats import printable

if TYPE_CHECKING:
    from lambdalab.engine import Tally

WORKFLOW_COLUMNS = {
    "executions": "Executions asked for, without a Map's children. Always `succeeded + failed + unfinished`.",
    "succeeded": "Executions that reached their end, even by way of a `Catch`.",
    "failed": "Executions that failed, timed out, or were refused a start.",
    "unfinished": "Executions still running at the drain limit.",
    "refused": "The part of `failed` that the quota on starts or on open executions refused.",
    "latency_p50_s": "The median time of an execution that succeeded.",
    "latency_p99_s": "The 99th percentile of the time of an execution that succeeded.",
    "transitions": "Billed state transitions: each state, retry, start and end. Express has none.",
    "delayed_transitions": "Transitions that waited for the account's quota.",
    "retries": "Tries of a state after its first.",
    "task_timeouts": "Tries of a Task that passed its `TimeoutSeconds`.",
    "caught_errors": "Errors that a `Catch` took.",
    "failed_children": "Child executions of distributed Maps that failed, tolerated or not.",
    "double_writes": "Tasks that committed their side effect more than once.",
    "cost_usd": "What Step Functions charges. The functions have their own bills.",
}
LISTED_COLUMNS = {
    name: WORKFLOW_COLUMNS[name]
    for name in ("executions", "succeeded", "failed", "unfinished", "latency_p99_s", "transitions", "cost_usd")
}
_BY_PERIOD = ("transitions", "delayed_transitions", "retries", "task_timeouts", "caught_errors", "failed_children")
_NOTED = {
    "retries": "retries",
    "task_timeouts": "Task timeouts",
    "caught_errors": "caught errors",
    "failed_children": "failed child executions",
    "delayed_transitions": "transitions that waited for the account's quota",
    "double_writes": "double writes",
}


def workflow_totals(tally: Tally, cost_usd: float) -> dict[str, Any]:
    """The values of `WORKFLOW_COLUMNS`."""
    totals = tally.totals
    derived = {name: int(tally.counted_periods[name].sum()) for name in _BY_PERIOD} | {
        "executions": totals["requests"],
        "unfinished": totals["requests"] - totals["succeeded"] - totals["failed"],
        "refused": sum(tally.throttles.values()),
        "latency_p50_s": tally.latency_s(0.5),
        "latency_p99_s": tally.latency_s(0.99),
        "cost_usd": cost_usd,
    }
    return {name: derived[name] if name in derived else totals[name] for name in WORKFLOW_COLUMNS}


def workflow_errors(tally: Tally) -> dict[str, int]:
    """How many executions failed with each error, the commonest first."""
    return {name: count for name, count in sorted(tally.outcomes.items(), key=lambda item: -item[1]) if count}


def notes(tallies: Mapping[str, Tally]) -> list[str]:
    """What the table of workflows cannot show: why executions failed, and what failed within those that did not."""
    sentences = []
    for name, tally in tallies.items():
        totals = workflow_totals(tally, 0)
        if errors := workflow_errors(tally):
            causes = ", ".join(f"{printable(error)} ({count:,})" for error, count in errors.items())
            sentences.append(f"Executions of {printable(name)} failed with {causes}.")
        if totals["unfinished"]:
            sentences.append(f"Executions of {printable(name)} were still running; raise drain_s to follow them.")
        within = [f"{words} ({totals[key]:,})" for key, words in _NOTED.items() if totals[key]]
        sentences += [f"{printable(name)} had {', '.join(within)}."] * bool(within)
    return sentences


def workflow_meters(workflow: Workflow, tally: Tally) -> dict[str, Any]:
    """What Step Functions charges for in each period, by meter."""
    periods = tally.counted_periods
    return {
        "transitions": periods["transitions"],
        "express_requests": periods["express_executions"],
        "express_gb_s": periods["on_demand_ms"] / 1000 * workflow.memory_mb / prices.MB_PER_GB,
    }
