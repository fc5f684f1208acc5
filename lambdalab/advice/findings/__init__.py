"""The rules that read logs, metrics or one run, and say what is wrong with each function."""

from collections.abc import Iterable
from dataclasses import replace

from lambdalab.advice.findings import (
    application,
    delivery,
    deployment,
    failures,
    memory,
    provisioned,
    starts,
    throttling,
)
from lambdalab.advice.findings.data import FunctionData
from lambdalab.support.finding import LEVELS, Finding

__all__ = ["Finding", "findings", "gravest_first"]

_RULES = (
    deployment.deployment,
    application.part_of_cycle,
    application.recursion,
    application.gateway,
    throttling.throttles,
    failures.timeouts,
    failures.overlong_batches,
    failures.errors,
    delivery.lost_events,
    application.lost_flows,
    delivery.undelivered,
    delivery.duplicates,
    failures.repeated_events,
    delivery.backlog,
    provisioned.spillover,
    starts.cold_starts,
    provisioned.idle_provisioned,
    starts.inits_done_ahead,
)
# These compare calls only with each other, so a sample of them will do.
_RULES_OF_CALLS = (memory.memory, starts.init_near_cap, failures.near_timeout, starts.slow_first_calls)


def findings(functions: Iterable[FunctionData]) -> list[Finding]:
    """What every rule finds. A `set` is only a proposal until a plan has taken it in."""
    found: list[Finding] = []
    for data in functions:
        if not data.rests_on_guesses:
            sampled = data if data.sample is None else replace(data, calls=data.sample)
            found += (finding for rule in _RULES_OF_CALLS for finding in rule(sampled))
            found += (finding for rule in _RULES for finding in rule(data))
    return gravest_first(found)


def gravest_first(found: Iterable[Finding]) -> list[Finding]:
    """By level, with causes first, and then by harm. Those of one kind stay together, behind the worst of them."""
    by_harm = sorted(found, key=lambda finding: -finding.harm)
    groups = {group: place for place, group in enumerate(dict.fromkeys(map(_group, by_harm)))}
    return sorted(by_harm, key=lambda one: (LEVELS.index(one.level), not one.cause, groups[_group(one)]))


def _group(finding: Finding) -> tuple[str, str]:
    return finding.level, finding.cause or finding.kind
