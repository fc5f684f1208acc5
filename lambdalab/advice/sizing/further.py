"""Savings that a plan leaves out: those that need a trial on AWS first, and those that need a person's judgement."""

from collections.abc import Iterator, Sequence

from lambdalab.advice.findings.memory import size_to_hold_mb
from lambdalab.advice.sizing.application import ApplicationSizing
from lambdalab.advice.sizing.stack_recommendation import FurtherSaving, MemoryTrial
from lambdalab.aws.limits import MIN_MEMORY_MB
from lambdalab.simulation.cost import total_usd
from lambdalab.simulation.usage import log_usage
from lambdalab.support.finding import LEAST_SAVING_USD

_CONDITIONS = {
    "arm64": "Run on arm64, if the code builds for it and runs as fast",
    "express": "Make the workflow Express, once its writes are idempotent",
    "logs": "Log less. This is all that the handlers' own lines cost",
    "schedule": "Provision on a schedule, if the traffic keeps its hours",
    "snapstart": "Use SnapStart, if the runtime is Java",
}


def memory_trials(applications: Sequence[ApplicationSizing]) -> tuple[MemoryTrial, ...]:
    """The functions that may have too much memory, though its effect on their speed is unknown. The dearest first."""
    trials = [trial for application in applications for trial in _trials_in(application)]
    worthwhile = (one for one in trials if one.most_saved_usd >= LEAST_SAVING_USD)
    return tuple(sorted(worthwhile, key=lambda one: -one.most_saved_usd))


def _trials_in(application: ApplicationSizing) -> Iterator[MemoryTrial]:
    month, prices = application.experiment.confirmed(application.changes).month(), application.asked.prices
    for name, function in application.scenario.functions.items():
        stated = {"cpu_share": function.cpu_share, "memory_used_mb": function.memory_used_mb}
        needs = tuple(key for key, value in stated.items() if value is None or key in function.unknown)
        if not needs or function.memory_leak_mb or "memory_mb" in function.unknown:
            continue
        least_mb = MIN_MEMORY_MB if "memory_used_mb" in needs else size_to_hold_mb(function.memory_used_mb or 0)
        smaller = month[name].resized(min(least_mb / function.memory_mb, 1))
        yield MemoryTrial(
            name, function.memory_mb, least_mb, month[name].cost_usd(prices) - smaller.cost_usd(prices), needs
        )


def further_savings(applications: Sequence[ApplicationSizing]) -> tuple[FurtherSaving, ...]:
    """What each kind of change would save beyond the plan, the greatest first. They overlap, so they do not add up."""
    savings_usd: dict[str, dict[str, float]] = {kind: {} for kind in _CONDITIONS}
    for application in applications:
        for name, advice in application.decided.answers.items():
            for one in advice.alternatives if advice.monthly_usd else ():
                savings_usd[one.name][name] = (advice.monthly_usd or 0) - one.monthly_usd
        savings_usd["express"] |= {one.fix.subject: one.usd for one in application.decided.if_idempotent}
        savings_usd["logs"] |= _own_logs_usd(application)
    found = (
        FurtherSaving(kind, _CONDITIONS[kind], sum(by_name.values()), by_name) for kind, by_name in savings_usd.items()
    )
    return tuple(sorted((one for one in found if one.saving_usd >= LEAST_SAVING_USD), key=lambda one: -one.saving_usd))


def _own_logs_usd(application: ApplicationSizing) -> dict[str, float]:
    month, prices = application.experiment.confirmed(application.changes).month(), application.asked.prices
    silent = {
        name: month[name].replace(None, **log_usage(month[name].requests, 0, function.log_class))
        for name, function in application.scenario.functions.items()
        if function.log_bytes
    }
    return {name: total_usd(month, prices) - total_usd(month | {name: one}, prices) for name, one in silent.items()}
