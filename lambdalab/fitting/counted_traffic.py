"""The traffic behind CloudWatch's counts, for a function whose log lacks some of its requests, or shows batches."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from lambdalab.fitting.clumps import Clumping, clumping_of, find_clumps
from lambdalab.fitting.estimates import column
from lambdalab.fitting.logged_traffic import CLUMP_DISPERSION, Candidate, in_clumps
from lambdalab.fitting.rates import rate_of_counts
from lambdalab.fitting.window import Window
from lambdalab.model.replay import Counts
from lambdalab.model.traffic import Burst, Mix, Steady
from lambdalab.model.triggers import Async, Batched, Trigger
from lambdalab.observations.coverage import Interval
from lambdalab.support.errors import InputError
from lambdalab.support.formats import rounded, seconds

MAX_PERIODS = 2_000_000
MIN_PERIODS = 10  # to show how much the counts vary
MAX_UNFINISHED = 5
PEAK_Z = 6  # standard deviations above the usual count, which chance does not give in weeks of minutes
# A count's variance over its mean is 1 for independent callers.
MAX_EVEN_DISPERSION, MIN_CLUMPED_DISPERSION = 0.3, 1.3


def messages_of(metrics: pd.DataFrame) -> np.ndarray:
    """What a queue or stream was sent in each period."""
    return column(metrics, "NumberOfMessagesSent") + column(metrics, "IncomingRecords")


def offered_of(metrics: pd.DataFrame, trigger: Trigger) -> np.ndarray:
    """The requests that came in each period, served or not. Lambda's own retries are none."""
    calls = column(metrics, "Invocations")
    if isinstance(trigger, Batched):
        return messages if (messages := messages_of(metrics)).any() else calls
    if isinstance(trigger, Async):
        return events if (events := column(metrics, "AsyncEventsReceived")).any() else calls
    return calls + column(metrics, "Throttles")


def unfinished_periods(offered: np.ndarray) -> int:
    """How many of an export's last periods were still filling, or hold only the end of earlier requests."""
    if len(offered) < 2 * MIN_PERIODS:
        return 0
    last, before = offered[-MAX_UNFINISHED:], offered[-MIN_PERIODS:-MAX_UNFINISHED]
    return int(np.cumprod(last[::-1] < before.min() / 2).sum())


def counts_in(window: Window, metrics: pd.DataFrame, offered: np.ndarray, logged_s: np.ndarray) -> Counts:
    """The requests `offered` in each row of the metrics, and the logged ones before and after them, as a recording."""
    period_s = float(metrics["period_s"].max())
    if (length := math.ceil(window.span_s / period_s - 1e-6)) > MAX_PERIODS:
        raise InputError(f"the metrics span more than {MAX_PERIODS:,} periods; export a longer period or less time")
    time_s = metrics["time_s"].to_numpy()
    outside_s = logged_s[(logged_s < time_s[0]) | (logged_s >= time_s[-1] + period_s)]
    periods = ((np.append(time_s, outside_s) - window.start_s) / period_s + 1e-6).astype(int).clip(0)
    counts = np.bincount(periods, np.append(offered, np.ones(len(outside_s))), length)[:length]
    return Counts(counts=np.ceil(counts).astype(np.int64), period_s=period_s)


def logged_clumping(logged_s: np.ndarray, windows: tuple[Interval, ...], logged_share: float) -> Clumping | None:
    """The clumps among logged arrivals, which are this share of all in their periods, or all those in `windows`."""
    if windows:  # joined end to end, or each would pass for a clump
        starts_s, ends_s = np.array(windows).T
        skipped_s = np.cumsum(np.append(0, starts_s[1:] - ends_s[:-1]))
        logged_s = np.sort(logged_s - skipped_s[np.searchsorted(starts_s[1:], logged_s, "right")])
    if not len(logged_s) or not np.ptp(logged_s):
        return None
    found = find_clumps(logged_s - logged_s[0], np.ptp(logged_s))
    if found and not windows and logged_share < 0.95:
        return clumping_of(found.companions / logged_share, found.spread_s)
    return found


def counted_candidates(recorded: Counts, start_s: float, logged: Clumping | None) -> Iterator[Candidate]:
    """Kinds of traffic that give these counts, the simplest first. They differ in how much comes at once."""
    counts, period_s = np.array(recorded.counts), recorded.period_s
    dispersion = _dispersion(counts)
    is_clumped = dispersion > max(MIN_CLUMPED_DISPERSION, 1 + 6 / math.sqrt(np.count_nonzero(counts) + 1))

    def with_clumps(clumping: Clumping | None) -> Candidate:
        scatter = 1 + CLUMP_DISPERSION * clumping.companions if clumping else 1
        model = rate_of_counts(np.arange(len(counts) + 1) * period_s, counts, scatter, start_s)
        return in_clumps(model, clumping, 0.0)

    if bursts := _scheduled_bursts(counts, period_s):
        if bursts.every_s == period_s and not logged:  # even spacing gives the same counts
            yield Steady(rate_per_s=rounded(counts.mean() / period_s)), "evenly spaced"
        yield bursts, "bursts on a schedule"
    elif mixed := _bursts_over_a_rate(counts, period_s, start_s):
        yield mixed
    if logged:
        yield with_clumps(logged)
        yield with_clumps(logged._replace(spread_s=0.0))  # retries of throttled requests spread a clump out in a log
    elif not is_clumped:
        yield with_clumps(None)
    yield recorded, f"as counted every {seconds(period_s)}"
    if is_clumped:
        yield with_clumps(clumping_of(dispersion - 1))
        yield with_clumps(clumping_of(dispersion - 1, size=round(counts.max() - np.median(counts))))


def _bursts_over_a_rate(counts: np.ndarray, period_s: float, start_s: float) -> Candidate | None:
    """Bursts on a schedule among independent requests, if only their periods stand out from the rest beyond chance."""
    is_peak = counts > np.median(counts) + PEAK_Z * math.sqrt(np.median(counts) + 1)
    usual = round(counts[~is_peak].mean())
    if not (bursts := _scheduled_bursts(np.where(is_peak, counts - usual, 0), period_s, others=usual)):
        return None
    rest = rate_of_counts(np.arange(len(counts) + 1) * period_s, np.where(is_peak, usual, counts), 1, start_s)
    traffic, evidence = in_clumps(rest, None, 0.0)
    return Mix(of=[traffic, bursts]), f"bursts on a schedule, and else {evidence}"


def _scheduled_bursts(counts: np.ndarray, period_s: float, others: int = 0) -> Burst | None:
    """A burst in each period that has requests, if those are evenly spaced and their counts too even for chance.

    The counts may scatter as well by the `others` that a period has on average, which have been taken off.
    """
    busy = np.flatnonzero(counts)
    if len(busy) < MIN_PERIODS or np.ptp(steps := np.diff(busy)) or max(busy[0], len(counts) - 1 - busy[-1]) > steps[0]:
        return None
    sizes = counts[busy][1:-1]  # an export starts and stops within a period
    if sizes.var() > MAX_EVEN_DISPERSION * (sizes.mean() - 1) + MIN_CLUMPED_DISPERSION * others:
        return None
    return Burst(size=round(sizes.mean()), at_s=busy[0] * period_s, every_s=steps[0] * period_s)


def _dispersion(counts: np.ndarray) -> float:
    """The variance of a count over its mean. Second differences leave slow changes of the rate out of it."""
    counts = np.trim_zeros(counts)[1:-1]  # traffic starts and stops within a period
    if len(counts) < MIN_PERIODS:
        return 1.0
    return float((np.diff(counts, 2).astype(float) ** 2).sum() / max(6 * int(counts[1:-1].sum()), 1))
