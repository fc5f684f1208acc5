"""Rules on the states of a workflow, set against the functions that they invoke."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from lambdalab.advice.findings.settings.known import Known, fault
from lambdalab.aws import limits
from lambdalab.model.distributions import mean_of
from lambdalab.model.workflow import Workflow
from lambdalab.model.workflow_language import THROTTLE, State, key, matches
from lambdalab.support.finding import Finding
from lambdalab.support.formats import seconds

INIT_ALLOWANCE_S = 10  # a cold start's init comes on top of the function's timeout


class SharedPool(NamedTuple):
    """The concurrency that functions with no reservation share, and whether the account's limit is known."""

    size: int
    is_known: bool


def of_workflow(name: str, workflow: Workflow, functions: Mapping[str, Known], pool: SharedPool) -> Iterator[Finding]:
    """Each finding is told under the function. Its figures name the `workflow`, the `state` and its `field`."""
    for task in workflow.machine.states.values():
        call = task.integration
        if call and call.service == "lambda" and call.waits_for_end and call.target in functions:
            yield from _gives_up_first(name, task, call.target, functions[call.target])
            yield from _too_wide(name, workflow, task, call.target, functions[call.target], pool)


def _about(finding: Finding, workflow: str, state: State, field: str, value: int | None) -> Finding:
    where = {"workflow": workflow, "state": key(state.name), "field": field, "resource": f"{workflow}.{state.name}"}
    changes = {f"{workflow}.states.{key(state.name)}.{field}": value} if value else {}
    return replace(finding, figures=finding.figures | where, set=changes)


def _retries(state: State, error: str) -> bool:
    """Only the first retrier that matches an error counts."""
    return next((one.retries > 0 for one in state.retriers if matches(one.errors, error)), False)


def _gives_up_first(workflow: str, task: State, function: str, known: Known) -> Iterator[Finding]:
    if task.timeout_s < (timeout_s := known.get("timeout_s", 0)):
        is_retried = _retries(task, "States.Timeout")
        finding = fault(
            function,
            "timeout_s",
            "task_gives_up_first",
            "warning",
            f"The Task {task.name} of {workflow} gives up before the function does",
            f"The Task fails after {seconds(task.timeout_s)}, and the function's timeout is {seconds(timeout_s)}. "
            "Nothing stops the function, so it runs on"
            + (", while the Task is retried beside it." if is_retried else "."),
            "Or bring the function's timeout below the Task's.",
            "fan-out",
            severity=timeout_s - task.timeout_s,
        )
        yield _about(finding, workflow, task, "TimeoutSeconds", math.ceil(timeout_s) + INIT_ALLOWANCE_S)


def _too_wide(
    name: str, workflow: Workflow, task: State, function: str, known: Known, pool: SharedPool
) -> Iterator[Finding]:
    around = [workflow.machine.states[one] for one in task.within]
    maps = [state for state in around if state.type == "Map"]
    reserved = known.get("reserved", 0)
    if reserved == 0 or any(_retries(state, THROTTLE) for state in (task, *around)):
        return
    if not maps or any("MaxConcurrency" in state.from_payload for state in maps):
        return
    width, room = math.prod(_width(workflow, state) for state in maps), reserved or pool.size
    if width <= room:
        return
    if reserved:
        limit = f"the function's reservation is {reserved:,}"
    elif pool.is_known:
        limit = f"the account has {room:,} to share"
    else:
        limit = f"an account with AWS's default limit of {limits.ACCOUNT_CONCURRENCY:,} has {room:,} to share"
    # With no MaxConcurrency of its own, a Map may be meant for only a few items.
    is_sure = (reserved or pool.is_known) and len(maps) == 1 and maps[0].fields.get("MaxConcurrency")
    finding = fault(
        function,
        "reserved",
        "map_above_concurrency",
        "problem" if is_sure else "warning",
        f"The Map {maps[-1].name} of {name} runs more at once than the {'function' if reserved else 'account'} allows",
        f"Given enough items it makes {width:,} calls at once, and {limit}. The Task {task.name} does not retry a "
        "throttle, so each call that is throttled fails.",
        f"Executions that run together share the limit, so the Task also needs a Retry for {THROTTLE}.",
        "fan-out",
        severity=width / room,
        task=key(task.name),
    )
    fits = room // (width // _width(workflow, maps[-1]))  # for the innermost Map, given those around it
    yield _about(finding, name, maps[-1], "MaxConcurrency", fits)


def _width(workflow: Workflow, state: State) -> int:
    """How many of a Map's items or batches run at once."""
    is_counted = state.items is not None or key(state.name) in workflow.items
    items = min(mean_of(workflow.items_of(key(state.name))) if is_counted else math.inf, state.max_items)
    return math.ceil(min(state.concurrency, items / state.batch_size))
