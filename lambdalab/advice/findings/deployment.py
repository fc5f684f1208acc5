"""The finding that a deployment within a log changed the duration, the errors or the cold starts."""

import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from lambdalab.advice.findings.data import FunctionData
from lambdalab.aws.invocations import COLD_KINDS
from lambdalab.observations.calls import Calls, quantile
from lambdalab.observations.deployments import NEAR_TIMES
from lambdalab.support.binomial import chance_of_at_least
from lambdalab.support.finding import LEVELS, P99_SHARE, Finding, Level, level_of
from lambdalab.support.formats import milliseconds, number, percent

SIGNIFICANCE = 0.001  # strict, since many functions and figures are compared
LEAST_TIME_RATIO, LEAST_SHIFT_MS = 1.2, 5.0  # a smaller shift may be only a difference between hosts
LEAST_SHARE_RATIO = 2.0  # errors or cold starts must double or halve to be worth reporting
MOST_PACE_RATIO = 1.5  # if the traffic changed by more, it may be the cause in place of the deployment
SETTLING_S = 120.0  # a deployment retires every environment, so the cold starts of so long are its own


class Shift(NamedTuple):
    """One figure, before a deployment and after it."""

    key: str
    label: str
    spell: Callable[[float], str]
    before: float
    after: float
    level: Level  # if it is for the worse


def deployment(data: FunctionData) -> Iterator[Finding]:
    """What runs now, against what ran before it."""
    if len(data.revisions) < 2:
        return
    after, before = data.revisions[:2]
    shifts = sorted(_shifts(before, after), key=lambda one: (one.after < one.before, LEVELS.index(one.level)))
    if not shifts:
        return
    first, at_s = shifts[0], float(after.start_s[0])
    worse = first.after > first.before
    when = "" if math.isnan(at_s) else f" at {datetime.fromtimestamp(at_s, UTC):%d %b %H:%M} UTC"
    changed = [f"{one.label} went from {one.spell(one.before)} to {one.spell(one.after)}" for one in shifts]
    figures: dict[str, Any] = {side: {one.key: getattr(one, side) for one in shifts} for side in ("before", "after")}
    if first.key.startswith("duration") and (ratio := _confounding_load(before, after)) and (ratio > 1) == worse:
        yield Finding(
            data.name,
            "deployment",
            first.level if worse else "note",
            f"It got {'slower' if worse else 'faster'} with a change of load, or a deployment",
            f"New environments took over{when}, and calls came {number(max(ratio, 1 / ratio), 2)} times "
            f"{'as often' if ratio > 1 else 'as seldom'}. With that, {'; '.join(changed)}.",
            "See whether anything was deployed then. If not, batches or a dependency's waits moved with the load.",
            "monitoring",
            {"at_s": at_s, "load_ratio": ratio},
            **figures,
        )
        return
    yield Finding(
        data.name,
        "deployment",
        first.level if worse else "note",
        _title(first),
        f"{_what_changed(before, after, when)} Between the {len(before):,} invocations before and the "
        f"{len(after):,} after, {'; '.join(changed)}.",
        "Find what that deployment changed, or roll it back."
        if worse
        else "Older figures do not describe today's code.",
        "monitoring",
        {"at_s": at_s},
        **figures,
    )


def _confounding_load(before: Calls, after: Calls) -> float | None:
    """How many times as often calls came after a change that the log does not state, if that is far from 1."""
    if before.version[-1] != after.version[-1] or abs(before.memory_mb[-1] - after.memory_mb[-1]) > 0:
        return None
    old_s, new_s = (np.diff(starts_s).mean() for starts_s in (before.start_s[-NEAR_TIMES:], after.start_s[:NEAR_TIMES]))
    return float(old_s / new_s) if max(old_s, new_s) > MOST_PACE_RATIO * min(old_s, new_s) > 0 else None


def _title(shift: Shift) -> str:
    if shift.key == "duration_p50_ms":
        ratio = shift.after / shift.before
        return f"A deployment made it {number(max(ratio, 1 / ratio), 2)} times {'slower' if ratio > 1 else 'faster'}"
    return f"A deployment took {shift.label} from {shift.spell(shift.before)} to {shift.spell(shift.after)}"


def _what_changed(before: Calls, after: Calls, when: str) -> str:
    old, new = (dict(calls[-1:].by("version")) for calls in (before, after))
    what = "New code or settings" if old.keys() == new.keys() else f"Version {next(iter(new))}"
    old_mb, new_mb = before.memory_mb[-1], after.memory_mb[-1]
    memory = f" Memory went from {number(old_mb)} MB to {number(new_mb)} MB." if abs(new_mb - old_mb) > 0 else ""
    return f"{what} went live{when}.{memory}"


def _shifts(before: Calls, after: Calls) -> Iterator[Shift]:
    """The figures that moved by much, and by more than chance would give."""
    sides = (before, after)
    durations = [calls.duration_ms[~calls.failed & ~calls.started(*COLD_KINDS, "reset")] for calls in sides]
    inits = [calls.init_ms[~np.isnan(calls.init_ms)] for calls in sides]
    for key, label, share, (old, new) in (
        ("duration_p50_ms", "the median duration", 0.5, durations),
        ("duration_p99_ms", "the p99 duration", 0.99, durations),
        ("init_p50_ms", "the median init", 0.5, inits),
    ):
        low, high = sorted((quantile(old, share), quantile(new, share)))
        large = low > 0 and high >= max(LEAST_TIME_RATIO * low, low + LEAST_SHIFT_MS)
        slow, fast = (new, old) if quantile(new, share) == high else (old, new)
        # The median test, and its like for the p99: how many of each side pass a value between the two.
        between = math.sqrt(low * high) if large else math.inf
        apart = large and len(slow) >= 3 and slow.min() > LEAST_SHARE_RATIO * fast.max()
        if apart or (large and _differ(slow > between, fast > between)):
            yield Shift(key, label, milliseconds, quantile(old, share), quantile(new, share), "warning")
    failed = [calls.failed[calls.outcome >= 0] for calls in sides]
    if _shares_differ(*failed):
        yield Shift(
            "error_share", "the error rate", percent, _mean(failed[0]), _mean(failed[1]), level_of(_mean(failed[1]))
        )
    settled = [calls[calls.start_s > calls.start_s[0] + SETTLING_S] for calls in sides]
    cold = [calls.started(*COLD_KINDS)[calls.start_kind >= 0] for calls in settled]
    # Sparser traffic is colder whatever the code, so the two are compared only at about the same pace.
    gaps_s = sorted(quantile(np.diff(calls.start_s), 0.9) for calls in settled)
    if gaps_s[1] <= MOST_PACE_RATIO * gaps_s[0] and _shares_differ(*cold):
        level: Level = "warning" if _mean(cold[1]) >= P99_SHARE else "note"
        yield Shift("cold_share", "cold starts", percent, _mean(cold[0]), _mean(cold[1]), level)


def _mean(flags: np.ndarray) -> float:
    return float(flags.mean()) if len(flags) else math.nan


def _shares_differ(*sides: np.ndarray) -> bool:
    low, high = sorted(sides, key=_mean)
    return _mean(high) > LEAST_SHARE_RATIO * _mean(low) and _differ(high, low)


def _differ(high: np.ndarray, low: np.ndarray) -> bool:
    """Whether so many of the flags fall on one side by more than chance: a conditional binomial test."""
    count = int(high.sum())
    return chance_of_at_least(count, count + int(low.sum()), len(high) / (len(high) + len(low))) < SIGNIFICANCE
