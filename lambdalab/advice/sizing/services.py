"""Cheaper settings for tables and workflows."""

import math
from collections.abc import Iterator
from typing import Any

from lambdalab.advice.experiment import Changes
from lambdalab.advice.judge import Judge
from lambdalab.advice.objective import NEGLIGIBLE_SHARE, p99_limit
from lambdalab.advice.plan import Fix
from lambdalab.advice.remedies import ladder
from lambdalab.advice.search import first_holding
from lambdalab.advice.workload import is_part_of_day
from lambdalab.aws import limits
from lambdalab.model.application import links, reachable, successors
from lambdalab.model.scenario import Scenario
from lambdalab.model.tables import UNITS

TABLE_BUSY_SHARE = 0.7  # of provisioned capacity, at most: the target that DynamoDB's auto scaling starts with
EXPRESS_SPARE = 2  # an execution must end within its five minutes even if it takes so many times as long

_ONLY_USERS = "This holds if nothing outside the scenario uses the table."
_EXPRESS = (
    "An Express execution may run twice, so its Tasks must be idempotent. It keeps no history but its logs, which "
    "are not priced here. CloudFormation replaces the state machine."
)


def table_options(judge: Judge, so_far: Changes, name: str) -> Iterator[Fix]:
    """For a provisioned table: on demand, and less capacity. Its peak must be known, so a whole day must be."""
    scenario = judge.experiment.scenario
    table = scenario.dependencies[name].table
    if table is None or not table.is_provisioned() or is_part_of_day(scenario, *scenario.functions):
        return
    steps = [link.step for link in links(scenario.nodes) if link.kind == "uses" and link.target == name]
    if not steps:
        return
    yield Fix(name, {f"dependencies.{name}.table.{units}": None for units in UNITS}, _ONLY_USERS)
    less: dict[str, Any] = {}
    for units in UNITS:
        if (today := getattr(table, units)) and any(getattr(step, units) for step in steps):
            less |= _least_capacity(judge, {**so_far, **less}, f"dependencies.{name}.table.{units}", today)
    if less:
        yield Fix(name, less, _ONLY_USERS)


def _least_capacity(judge: Judge, so_far: Changes, path: str, today: float) -> dict[str, int]:
    """The least that will do, with some to spare. Empty if that is no less than today's."""
    counts = ladder(0, TABLE_BUSY_SHARE * today)
    least = first_holding(counts, lambda count: judge.for_search().copes({**so_far, path: count}), len(counts) // 2)
    return {} if least is None else {path: math.ceil(counts[least] / TABLE_BUSY_SHARE)}


def workflow_options(judge: Judge, so_far: Changes, name: str) -> Iterator[Fix]:
    """For a Standard workflow: Express, if AWS allows that for its states, and it ends well within the time limit."""
    express = {f"workflows.{name}.type": "express"}
    in_time = p99_limit("workflows", name, limits.EXPRESS_RUN_S / EXPRESS_SPARE, NEGLIGIBLE_SHARE)
    is_standard = judge.experiment.scenario.workflows[name].type == "standard"
    if is_standard and judge.holding_to(targets=(in_time,)).copes({**so_far, **express}):
        yield Fix(name, express, _EXPRESS)


def could_write_twice(scenario: Scenario, workflow: str) -> bool:
    """Whether a second run of an execution would repeat a side effect that has no idempotency key."""
    reached = reachable(successors(scenario.nodes), workflow)
    return any(step.commits and not step.idempotency_key for name in reached for step in scenario.nodes[name].steps)
