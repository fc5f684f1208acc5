"""Throttles, and the limit behind them."""

from collections.abc import Iterator

import numpy as np

from lambdalab.advice.findings.data import FunctionData
from lambdalab.advice.parameters.parameter import tightest
from lambdalab.aws.limits import REQUESTS_PER_UNIT_S
from lambdalab.support.finding import Finding, Level, level_of
from lambdalab.support.formats import counted, number, part


def throttles(data: FunctionData) -> Iterator[Finding]:
    count, served = data.counts.throttles, data.counts.invocations
    if not data.run and "Invocations" in data.metrics:  # the logs may cover another span
        served = data.total("Invocations")
    if not count:
        return
    limit, why, fix = _simulated_limit(data) if data.run else _likely_limit(data)
    how_many = counted(count, "attempt") if served is None else part(count, count + served, "attempt")
    level: Level = "warning" if served is None else level_of(count / (count + served))
    if level == "problem" and data.run and not data.run.summary["failed"]:
        level = "warning"  # retries hid them all
    yield Finding(
        data.name,
        "throttles",
        level,
        f"{counted(count, 'throttle')}" + (f", at the {limit} limit" if limit else ""),
        f"Lambda refused {how_many}. {why}",
        fix,
        "throttling",
        {"throttles": count, "limit": limit},
        harm=count / (count + served) if served else 1,
    )


def _simulated_limit(data: FunctionData) -> tuple[str | None, str, str]:
    assert data.run
    scenario, summary = data.run.scenario, data.run.summary
    reserved = tightest(scenario, f"{data.name}.reserved")
    units = scenario.unreserved() if reserved is None else reserved
    is_guess = "reserved" in scenario.functions[data.name].unknown
    limits = {
        "reserved": f"all {units:,} of its {'available' if is_guess else 'reserved'} concurrency was in use",
        "account": f"all {units:,} of the account's unreserved concurrency was in use",
        "rate": f"requests came faster than {REQUESTS_PER_UNIT_S * units:,} a second, "
        f"or {REQUESTS_PER_UNIT_S} for each unit",
        "scaling": "new environments could not be made fast enough",
    }
    causes = sorted(((summary[f"throttles_{limit}"], limit) for limit in limits), reverse=True)
    limit = causes[0][1]
    why = "; ".join(f"for {count:,}, {limits[cause]}" for count, cause in causes if count)
    why = why if causes[1][0] else limits[limit]
    return (
        limit,
        f"{why[0].upper()}{why[1:]}. In the end {summary['failed']:,} of {summary['requests']:,} requests failed.",
        "Let the traffic rise more slowly, or put a queue in front.",
    )


def _likely_limit(data: FunctionData) -> tuple[str | None, str, str]:
    """The limit, evidence and fix, from metrics. They name no limit, but concurrency may stop at one value."""
    throttled = data.metrics["Throttles"] > 0
    peaks = data.metrics.get("ConcurrentExecutions", np.full(len(throttled), np.nan))
    if np.isnan(peaks[throttled]).all():
        why = "Export ConcurrentExecutions too, to see which limit it was."
    elif (at_top := int((peaks[throttled] == np.nanmax(peaks)).sum())) * 2 > throttled.sum():
        top = number(np.nanmax(peaks))
        return (
            None,
            f"Concurrency stood at its highest, {top}, in {at_top:,} of "
            f"{counted(throttled.sum(), 'period')} with throttles.",
            f"Look for a limit of {top}, in reserved concurrency or what is left of the account's, and raise it.",
        )
    else:
        why = "Concurrency did not stop at one value, so the limit is shared with other functions, or is one on speed."
    return (
        None,
        why,
        "Check the function's reserved concurrency, the account's limit, the cap of "
        f"{REQUESTS_PER_UNIT_S} requests a second for each unit of either, and how fast the traffic rose.",
    )
