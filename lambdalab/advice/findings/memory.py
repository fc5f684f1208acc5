"""Findings about memory: growing, nearly full or too large."""

import math
from collections.abc import Iterator

import numpy as np

from lambdalab.advice.findings.ages import BACKLOG_AGE_S, ages_s, climbs
from lambdalab.advice.findings.data import FunctionData
from lambdalab.advice.findings.starts import NEAR_SHARE
from lambdalab.advice.remedies import SIZE_STEP_MB
from lambdalab.aws.limits import MAX_MEMORY_MB, MIN_MEMORY_MB
from lambdalab.observations.calls import Calls, quantile
from lambdalab.observations.leak import Life, growing_lives
from lambdalab.support.finding import LEAST_SAVING_USD, Finding, Level
from lambdalab.support.formats import counted, dollars, number, part, percent, seconds

TIGHT_SHARE = 0.9  # of the memory size: a slightly larger request would then run out
ROOMY_FACTOR = 1.5  # a size has enough to spare at so many times the peak
FEWEST_CALLS = 100  # to trust the peak


def memory(data: FunctionData) -> Iterator[Finding]:
    """A leak, or else a size that is too tight or too large. With a leak, the peak says nothing about the size."""
    judged = {version: growing_lives(calls) for version, calls in data.calls.by("version")}
    if leaking := {version: verdict for version, verdict in judged.items() if verdict[0]}:
        lives = [life for some, _ in leaking.values() for life in some]
        versions = [str(version) for version in leaking] if len(leaking) < len(judged) and None not in judged else []
        yield _growth(data, lives, sum(count for _, count in leaking.values()), versions)
        return
    calls = data.revisions[0]
    sizes_mb = calls.memory_mb[~np.isnan(calls.memory_mb)]
    if not len(sizes_mb):
        return
    size_mb = float(sizes_mb[-1])
    # An emulator gives the size as the use.
    if (calls.memory_used_mb < size_mb).any():
        peak_mb = quantile(calls.memory_used_mb, 1)
        yield from (_tight if peak_mb >= TIGHT_SHARE * size_mb else _oversized)(data, calls, size_mb, peak_mb)


def _growth(data: FunctionData, lives: list[Life], judged: int, versions: list[str]) -> Finding:
    """The finding of a leak. `versions` are those that leak, if not all do."""
    calls = data.calls
    slope = float(np.median([life.growth_mb_per_call for life in lives]))
    to_limit = float(np.median([life.calls_to_limit for life in lives]))
    busiest = max(lives, key=lambda life: life.calls)
    to_limit_s = float(busiest.lasted_s / busiest.calls * to_limit)
    filled = sum(life.filled for life in lives)
    furthest = max(life.calls / life.calls_to_limit for life in lives)
    timed_out = calls.ended("timeout")
    full_timeouts = int((timed_out & calls.full).sum())

    evidence = (
        f"Max Memory Used climbs steadily in {len(lives):,} of {counted(judged, 'environment')} that served enough "
        f"calls to tell, counting a restart as a new one. "
        f"At this rate memory is full after about {counted(to_limit, 'invocation')}"
    )
    evidence += "." if math.isnan(to_limit_s) else f", or {seconds(to_limit_s)} in the busiest environment."
    evidence += f" {filled:,} got there." if filled else f" The furthest got {percent(furthest)} of the way."
    if timed_out.any():
        evidence += f" {full_timeouts:,} of {counted(timed_out.sum(), 'timeout')} came at full memory."
    level: Level = "problem" if filled else "warning" if furthest >= 0.25 else "note"
    return Finding(
        data.name,
        "memory_growth",
        level,
        f"Memory grows by {number(slope)} MB with each invocation"
        + (f" of version {', '.join(versions)}" if versions else ""),
        evidence,
        "Find what outlives the call: a global list, an unbounded cache, an extension. More memory only delays the "
        "failure. `lambdalab probe` shows what a handler keeps."
        + ("" if filled else " A garbage-collected heap that is still filling looks the same, but levels off."),
        "instance-reuse",
        {
            "only_in_versions": versions,
            "growth_mb_per_invocation": slope,
            "invocations_to_limit": to_limit,
            "time_to_limit_s": to_limit_s,
            "reached_limit": filled,
            "timeouts": int(timed_out.sum()),
            "timeouts_at_full_memory": full_timeouts,
        },
    )


def _tight(data: FunctionData, calls: Calls, size_mb: float, peak_mb: float) -> Iterator[Finding]:
    tight = (calls.memory_used_mb >= TIGHT_SHARE * size_mb).sum()
    yield Finding(
        data.name,
        "memory_tight",
        "warning",
        f"Memory is nearly full: {number(peak_mb)} of {number(size_mb)} MB",
        f"{part(tight, len(calls), 'invocation')} reported {percent(TIGHT_SHARE)} of the memory size or more.",
        "Raise the memory size. Running out shows as a crash or a timeout, often with no word about memory.",
        "cost",
        {"memory_mb": size_mb, "peak_mb": peak_mb},
        data.changes({"memory_mb": roomy_mb} if (roomy_mb := size_to_hold_mb(peak_mb)) > size_mb else None),
    )


def size_to_hold_mb(peak_mb: float) -> int:
    """The least size that has enough to spare above a peak."""
    return _size_from(peak_mb * ROOMY_FACTOR)


def _size_from(least_mb: float) -> int:
    return min(max(math.ceil(least_mb / SIZE_STEP_MB) * SIZE_STEP_MB, MIN_MEMORY_MB), MAX_MEMORY_MB)


def _cpu_share(data: FunctionData) -> float | None:
    function = data.run and data.run.scenario.functions[data.name]
    return function.cpu_share if function and "cpu_share" not in function.unknown else None


def _fast_enough_mb(data: FunctionData, calls: Calls, size_mb: float, timeout_s: float) -> float:
    """The least memory at which the longest success stays clear of the timeout, even if it only computes."""
    stated = _cpu_share(data)
    computing = 1 if stated is None else stated
    room = NEAR_SHARE * 1000 * timeout_s / max(quantile(calls.duration_ms[~calls.failed], 1), 1)
    return size_mb * computing / (room - 1 + computing) if room > 1 else size_mb


def _needs_its_speed(data: FunctionData) -> bool:
    """Whether slower calls would add to throttles or a backlog."""
    ages = ages_s(data.metrics)[1]
    return bool(data.counts.throttles or ages.max(initial=0) >= BACKLOG_AGE_S or climbs(ages))


def _oversized(data: FunctionData, calls: Calls, size_mb: float, peak_mb: float) -> Iterator[Finding]:
    """A smaller size is advice only if its speed is known. Otherwise it is an experiment to run."""
    enough_mb = size_to_hold_mb(peak_mb)
    if 2 * enough_mb > size_mb or len(calls) < FEWEST_CALLS or calls.ended("out_of_memory").any():
        return
    smaller_mb = enough_mb
    if data.timeout_s:
        smaller_mb = max(enough_mb, _size_from(_fast_enough_mb(data, calls, size_mb, data.timeout_s)))
        if not smaller_mb < size_mb or _needs_its_speed(data):
            return
    evidence, saving_usd, at_most = f"At this size, no invocation used more than {number(peak_mb)} MB.", None, ""
    if month := data.month or data.most_month:
        saving_usd = month.cost_usd(data.prices) - month.resized(smaller_mb / size_mb).cost_usd(data.prices)
        at_most = f"Below {smaller_mb:,} MB, its slowest calls could time out. " if smaller_mb > enough_mb else ""
        at_most += f"A cut to {smaller_mb:,} MB would save at most {dollars(saving_usd)} a month"
        at_most += f", {data.month_if}." if data.month_if else "."
    is_known = _cpu_share(data) is not None and data.timeout_s and not data.month_if
    evidence = evidence if is_known else f"{evidence} {at_most}".strip()
    if is_known:  # the plan replaces this, if it finds a size that is no slower
        fix = f"{at_most} `lambdalab recommend` weighs a smaller size against the p99.".strip()
    elif data.timeout_s:
        fix = (
            f"Memory also buys CPU, so a smaller size may be slower. To find out, run a version at {smaller_mb:,} MB "
            "and compare durations. Even a handler that only computes would then end within the timeout."
        )
    else:
        fix = "Memory also buys CPU, so a smaller size may be slower and time out. Give --timeout to get a size to try."
    yield Finding(
        data.name,
        "memory_oversized",
        "saving" if (saving_usd or 0) >= LEAST_SAVING_USD else "note",
        f"It uses {number(peak_mb)} of its {number(size_mb)} MB",
        evidence,
        fix,
        "cost",
        {
            "memory_mb": size_mb,
            "peak_mb": peak_mb,
            "enough_mb": enough_mb,
            "safe_mb": smaller_mb if data.timeout_s else None,
            "most_saved_usd_per_month": saving_usd,
        },
        data.changes({"memory_mb": smaller_mb} if is_known else None),
        harm=saving_usd or 0,
    )
