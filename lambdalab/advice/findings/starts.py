"""Findings about new environments."""

from collections.abc import Iterator

import numpy as np

from lambdalab.advice.findings.data import FunctionData
from lambdalab.aws.invocations import COLD_KINDS
from lambdalab.aws.limits import INIT_CAP_S
from lambdalab.observations.calls import CUT_OFF_MS, quantile
from lambdalab.support.binomial import chance_of_at_least
from lambdalab.support.finding import P99_SHARE, Finding, level_of
from lambdalab.support.formats import counted, milliseconds, part, seconds

NEAR_SHARE = 0.8  # of a time limit
NOTICEABLE_MS = 100  # a shorter delay goes unnoticed
FEWEST_EXAMPLES = 3  # fewer examples than this are no pattern


def cold_starts(data: FunctionData) -> Iterator[Finding]:
    cold, total = data.counts.cold_starts, data.logged
    if not cold or not total or cold < FEWEST_EXAMPLES or cold / total < P99_SHARE:
        return
    if not data.has_callers:
        return
    calls = data.calls
    waits_ms = calls.init_ms[calls.started(*COLD_KINDS)]
    typical_ms, worst_ms = quantile(waits_ms, 0.5), quantile(waits_ms, 1)
    if worst_ms < NOTICEABLE_MS:
        return
    evidence = f"{part(cold, total, 'invocation')} waited for a new environment, enough to set the 99th percentile."
    if not np.isnan(typical_ms):
        evidence += f" The wait was {milliseconds(typical_ms)} at the median and {milliseconds(worst_ms)} at worst."
    yield Finding(
        data.name,
        "cold_starts",
        "warning",
        f"Callers waited for {counted(cold, 'cold start')}",
        evidence,
        "Load less during init: Lambda@Edge has neither provisioned concurrency nor SnapStart."
        if data.usage and data.usage.edge
        else "If someone is waiting for the answer, load less during init, or use provisioned concurrency or "
        "SnapStart. `lambdalab recommend` finds the cheapest setting that meets a latency target.",
        "cold-starts",
        {"cold_starts": cold, "median_wait_ms": typical_ms, "longest_wait_ms": worst_ms},
        harm=cold / total,
    )


def inits_done_ahead(data: FunctionData) -> Iterator[Finding]:
    calls = data.calls
    ahead = calls.started("preinitialised")
    if data.run or not ahead.any():
        return
    count, cold = int(ahead.sum()), data.counts.cold_starts or 0
    yield Finding(
        data.name,
        "inits_done_ahead",
        "note",
        f"{counted(count, 'environment')} had finished init before any request came",
        f"Of {counted(count + cold, 'new environment')}, {count:,} had finished init before any request came, and "
        f"{cold:,} kept a caller waiting. Both kinds can show an Init Duration in their first REPORT line.",
        "Leave them out when you count cold starts: a query on Init Duration alone counts too many.",
        "cold-starts",
        {"preinitialised": count, "cold_starts": cold},
    )


def slow_first_calls(data: FunctionData) -> Iterator[Finding]:
    calls = data.calls
    first_ms = calls.duration_ms[calls.started("cold", "restored", "preinitialised") & ~calls.failed]
    later_ms = calls.duration_ms[calls.started("warm") & ~calls.failed]
    if min(len(first_ms), len(later_ms)) < FEWEST_EXAMPLES or len(first_ms) < P99_SHARE * len(calls):
        return
    first, later = quantile(first_ms, 0.5), quantile(later_ms, 0.5)
    # The chance that this many would pass the later calls' upper quartile, were first calls like any other.
    chance = chance_of_at_least(int((first_ms > quantile(later_ms, 0.75)).sum()), len(first_ms), 0.25)
    if first >= max(2 * later, later + NOTICEABLE_MS) and (chance < 0.001 or first_ms.min() > 2 * later_ms.max()):
        yield Finding(
            data.name,
            "slow_first_calls",
            "warning",
            "The handler is slow the first time it runs in each environment",
            f"Apart from init, {counted(len(first_ms), 'first call')} took {milliseconds(first)} at the median, "
            f"against {milliseconds(later)} for later calls.",
            "Move what the handler does on first use (connections, secrets, lazy imports) into init. Provisioned "
            "concurrency and SnapStart hide only the work that init does.",
            "instance-reuse",
            {"first_calls": len(first_ms), "median_first_ms": first, "median_later_ms": later},
        )


def init_near_cap(data: FunctionData) -> Iterator[Finding]:
    calls, cap_ms = data.calls, INIT_CAP_S * 1000
    capped, retried = calls.started(*COLD_KINDS), calls.started("init_retried")
    cut_off = retried & (calls.init_ms >= CUT_OFF_MS)
    near = capped & ~retried & (calls.init_ms >= NEAR_SHARE * cap_ms)
    fix = (
        "Shorten init or put part of it off. Provisioned concurrency and SnapStart run init ahead, with a longer "
        "limit. More memory seldom helps: on-demand init gets about the same CPU at any size."
    )
    figures = {"cut_off": int(cut_off.sum()), "near": int(near.sum()), "cold_starts": int(capped.sum())}
    if cut_off.any():
        wait_ms = quantile((calls.init_ms + calls.duration_ms)[cut_off], 0.5)
        evidence = (
            f"{part(cut_off.sum(), capped.sum(), 'cold start')} reached the limit, so Lambda began init again inside "
            f"the invocation. Those callers waited {milliseconds(wait_ms)} at the median, and "
            f"{(cut_off & calls.failed).sum():,} failed."
        )
        title = f"Init passes the {seconds(INIT_CAP_S)} limit and is done twice"
        yield Finding(data.name, "init_cap", "problem", title, evidence, fix, "cold-starts", figures)
    elif near.any():
        evidence = (
            f"{part(near.sum(), capped.sum(), 'cold start')} took {milliseconds(NEAR_SHARE * cap_ms)} or more, up to "
            f"{milliseconds(calls.init_ms[near].max())}. At the limit Lambda throws the work away."
        )
        title = f"Init is close to the {seconds(INIT_CAP_S)} limit"
        yield Finding(data.name, "init_cap", "warning", title, evidence, fix, "cold-starts", figures)
    if failed := int((retried & ~cut_off).sum()):
        yield Finding(
            data.name,
            "init_failed",
            level_of(failed / capped.sum()),
            "Init fails and is run again",
            f"In {part(failed, capped.sum(), 'cold start')} the first init failed and was repeated inside the invoke.",
            "Search the log for INIT_REPORT: its Error Type, and the lines before it, give the cause.",
            "cold-starts",
            {"failed_inits": failed},
        )
