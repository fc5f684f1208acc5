"""Set-ups that can be simulated, but that AWS advises against or that will not do what was meant.

A scenario gives no warning as it is made, since a search makes many. The user's own gets them when it is run.
"""

import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lambdalab.aws import limits
from lambdalab.model.base import MAX_TIME_S, of_kind
from lambdalab.model.changes import Change
from lambdalab.model.distributions import sampler_of
from lambdalab.model.function import Function
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import Traffic
from lambdalab.model.triggers import SQS, Stream, Sync
from lambdalab.support.errors import SetupWarning


class SetupIssue(NamedTuple):
    """What is amiss at a dotted path of a scenario, and what to do about it."""

    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def lint(scenario: Scenario) -> list[SetupIssue]:
    """Each issue once, with those that only a change during the run brings."""
    issues: list[SetupIssue] = []
    for name in scenario.functions:
        for phase in scenario.phases_of(name):
            issues += (SetupIssue(name, reason) for reason in _of_init(phase.settings))
    for name in scenario.sources():
        path = scenario.path_of(name, "trigger").removesuffix(".trigger")
        issues += (SetupIssue(path, reason) for one in scenario.versions(name) for reason in _of_trigger(one))
    issues += [*_of_proxies(scenario), *_without_effect(scenario), *_of_changes(scenario)]
    return list(dict.fromkeys(issues))


def warn_of_setup(*scenarios: Scenario) -> None:
    """Give a `SetupWarning` for each issue, in the name of whoever called the caller."""
    for issue in dict.fromkeys(issue for scenario in scenarios for issue in lint(scenario)):
        warnings.warn(str(issue), SetupWarning, stacklevel=3)


def _of_init(function: Function) -> Iterator[str]:
    if function.provisioned or function.snapstart:
        cap_s = min(max(limits.AHEAD_INIT_CAP_S, function.timeout_s), limits.LONGEST_AHEAD_INIT_S)
        if (late := (sampler_of(function.init_s, np.random.default_rng(0))(1_000) > cap_s).mean()) >= 0.01:
            yield (
                f"init_s passes {cap_s:g} s in {late:.0%} of inits. With provisioned concurrency or SnapStart, "
                "AWS fails an init at that cap, which is not simulated; shorten it"
            )


def _of_trigger(function: Function) -> Iterator[str]:
    queue, reserved = function.trigger, function.reserved
    if isinstance(queue, SQS) and queue.visibility_timeout_s < function.timeout_s:
        yield (
            f"visibility_timeout_s, {queue.visibility_timeout_s:g}, is below timeout_s, {function.timeout_s:g}, so a "
            "message can come back while it is being handled. AWS refuses this when the trigger is created or "
            "updated, and advises six times the timeout"
        )
    elif isinstance(queue, SQS) and queue.visibility_timeout_s < queue.batch_window_s:
        yield (
            f"visibility_timeout_s, {queue.visibility_timeout_s:g}, is below batch_window_s, "
            f"{queue.batch_window_s:g}, so on AWS a message can come back while its batch fills, which is not "
            "simulated; AWS advises six times the timeout, plus the window"
        )
    if isinstance(queue, SQS) and reserved is not None and (queue.maximum_concurrency or 0) > reserved:
        yield (
            f"maximum_concurrency, {queue.maximum_concurrency}, is above reserved, {reserved}, so batches "
            "will be throttled; AWS advises reserving at least as much"
        )
    if isinstance(queue, SQS | Stream):
        age_s = min(queue.retention_s, getattr(queue, "max_age_s", None) or queue.retention_s)
        if queue.batch_window_s >= age_s:
            yield (
                f"batch_window_s, {queue.batch_window_s:g}, is not below the {age_s:g} s after which a request is "
                "given up, so healthy ones can be lost while a batch fills; shorten the window"
            )


def _of_proxies(scenario: Scenario) -> Iterator[SetupIssue]:
    most_s = limits.PROXY_MAX_BORROW_TIMEOUT_S
    for name in scenario.dependencies:
        for proxy in (phase.settings.proxy for phase in scenario.phases(f"dependencies.{name}")):
            if proxy and proxy.borrow_timeout_s > most_s:
                reason = f"is {proxy.borrow_timeout_s:g}, but AWS refuses more than {most_s:g}; lower it"
                yield SetupIssue(f"{name}.proxy.borrow_timeout_s", reason)


def _without_effect(scenario: Scenario) -> Iterator[SetupIssue]:
    """Settings that were surely meant to do something, and will not."""
    entries = set(scenario.entries())
    for name, function in scenario.nodes.items():
        if cut := function.traffic.requests_after(scenario.horizon_s):
            yield SetupIssue(name, f"{cut:,} listed requests come at or after horizon_s; raise it to include them")
        if name not in entries and isinstance(function.trigger, Sync) and function.trigger.retry.attempts > 1:
            reason = "is for callers from outside, and it has none; put it on the calling step"
            yield SetupIssue(scenario.path_of(name, "trigger.retry"), reason)
    for path in scenario.unknown_units():
        yield SetupIssue(path, "is unknown, so the step takes none of its table's capacity; set it or read_units")


def _of_changes(scenario: Scenario) -> Iterator[SetupIssue]:
    """Changes that come too late to have an effect."""
    nothing_waits = not scenario.workflows and all(isinstance(one.trigger, Sync) for one in scenario.sources().values())
    for index, change in enumerate(scenario.changes):
        path = f"changes.{index}"
        if change.at_s > scenario.horizon_s + scenario.drain_s:
            yield SetupIssue(path, "comes after the run has ended; raise horizon_s or drain_s to include it")
        elif change.at_s >= scenario.horizon_s and (nothing_waits or any(map(_is_of_traffic, change.set))):
            yield SetupIssue(path, "comes after the traffic has stopped; raise horizon_s to include it")
        elif _sets_past_traffic(change):
            yield SetupIssue(
                path,
                f"the requests of its traffic all come before its at_s, {change.at_s:g}, so none arrives; "
                "count their times from the start of the run",
            )


def _is_of_traffic(path: str) -> bool:
    return path == "traffic" or "traffic" in path.split(".")[1:]


def _sets_past_traffic(change: Change) -> bool:
    wholes = (value for path, value in change.set.items() if path.endswith(".traffic"))
    return any(
        0 < traffic.expected_requests(change.at_s) == traffic.expected_requests(MAX_TIME_S)
        for traffic in (of_kind(Traffic, value) for value in wholes if isinstance(value, Mapping))
    )
