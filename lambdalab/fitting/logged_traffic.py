"""The traffic behind a log that holds every request: a simple kind if one fits, and otherwise a recording."""

import math
from collections.abc import Iterator

import numpy as np

from lambdalab.fitting.clumps import Clumping, find_clumps
from lambdalab.fitting.rates import RateModel, rate_of_arrivals
from lambdalab.fitting.window import FINEST_TICK_S, Window
from lambdalab.model.base import of_kind
from lambdalab.model.replay import Counts, Times
from lambdalab.model.traffic import Burst, Steady, Traffic
from lambdalab.observations.calls import Calls
from lambdalab.simulation.metrics import most_at_once
from lambdalab.support.formats import rounded, seconds

Candidate = tuple[Traffic, str]  # with its evidence

BURST_WIDTH_S = 0.05
MIN_REPEATS = 4  # of a gap, to show a schedule
MAX_SIZE_CV = 0.1  # the coefficient of variation of the sizes of bursts on a schedule
MAX_STEADY_CV, STEADY_CV_PER_GAP = 0.5, 0.015  # of even gaps; a few must be very even to count
CLUMP_DISPERSION = 1.5  # what each other request in a clump adds to a count's variance over its mean
RESOLVED_TICKS = 1.3  # a clump that looks no wider is taken to come at once, which is the harder case
PERIODS_S = (300.0, 60.0, 10.0, 2.0, 0.5, 0.1)  # of recordings
MAX_RECORDED = 200_000  # counts or times
MIN_TURNED_AWAY = 10  # arrivals that should have passed the peak concurrency, and did not


def tick_of(calls: Calls) -> float:
    """The step of the log's clock. Ends that are all round, when durations are not, show a coarse one."""
    some = slice(None, None, len(calls) // 500 + 1)
    for tick_s in (60.0, 1.0):
        if (calls.end_s[some] % tick_s == 0).mean() > 0.9 and (calls.duration_ms[some] % 1000 > 0).any():
            return tick_s
    return FINEST_TICK_S


def arrivals_of(calls: Calls) -> np.ndarray:
    """The sorted arrival times. A coarse clock would pass for clumps, so each gets a random place within its tick."""
    tick_s = tick_of(calls)
    if tick_s == FINEST_TICK_S:
        return calls.start_s
    return np.sort(calls.end_s + tick_s * np.random.default_rng(0).random(len(calls)) - calls.waited_ms / 1000)


def peak_concurrency(start_s: np.ndarray, end_s: np.ndarray) -> int:
    """The most calls at once. Overlaps of under a millisecond are the clock's rounding."""
    return most_at_once(start_s, np.maximum(end_s - FINEST_TICK_S, start_s + 1e-6))


def logged_candidates(arrivals_s: np.ndarray, window: Window, horizon_s: float) -> Iterator[Candidate]:
    """The simplest traffic that the arrivals allow, and then ever finer recordings. They count from the window's start.

    `horizon_s` is how long the traffic must last. Counts can be repeated to fill it, but times cannot.
    """
    yield simple_traffic(arrivals_s, window, FINEST_TICK_S)
    can_list_times = len(arrivals_s) <= MAX_RECORDED and window.span_s > 0.9 * horizon_s
    most_periods = len(arrivals_s) if can_list_times else MAX_RECORDED
    for period_s in PERIODS_S:
        if horizon_s / most_periods <= period_s <= window.span_s / 10:
            counts = np.bincount((arrivals_s / period_s).astype(int), minlength=math.ceil(window.span_s / period_s))
            yield Counts(counts=counts, period_s=period_s), f"as logged, counted every {seconds(period_s)}"
    if can_list_times:
        yield Times(at_s=np.floor(arrivals_s * 1000) / 1000), "at their logged times"


def simple_traffic(arrivals_s: np.ndarray, window: Window, tick_s: float) -> Candidate:
    """Even spacing or a schedule; or else clumps, if any, at a rate that may change."""
    if steady := find_steady(arrivals_s, window.span_s, tick_s):
        return steady, "evenly spaced"
    if bursts := _find_scheduled_bursts(arrivals_s, window.span_s, tick_s):
        return bursts, "bursts on a schedule"
    clumping = find_clumps(arrivals_s, window.span_s)
    model = rate_of_arrivals(arrivals_s, window, 1 + CLUMP_DISPERSION * clumping.companions if clumping else 1)
    return in_clumps(model, clumping, tick_s)


def in_clumps(model: RateModel, clumping: Clumping | None, tick_s: float) -> Candidate:
    """The traffic with this rate and these clumps, and its evidence."""
    if not clumping:
        return of_kind(Traffic, model.settings), f"requests arrive one by one; {model.evidence}"
    resolved = clumping.spread_s > RESOLVED_TICKS * tick_s
    spread_s = rounded(math.sqrt(clumping.spread_s**2 - tick_s**2), 2) if resolved else 0.0
    if model.settings["kind"] == "poisson":
        settings = {"kind": "clumps", "size": clumping.size, "spread_s": spread_s}
    else:
        settings = {"clump_size": clumping.size, "clump_spread_s": spread_s}
    clumps = f"each request arrives together with {clumping.companions:,.1f} others, on average"
    return of_kind(Traffic, model.settings | settings), f"{clumps}; {model.evidence}"


def find_steady(arrivals_s: np.ndarray, span_s: float, tick_s: float) -> Steady | None:
    """Evenly spaced traffic, if it is that, judged over strides long enough to see past the clock's tick."""
    rate_per_s = len(arrivals_s) / span_s
    stride = max(1, round(20 * tick_s * rate_per_s))
    gaps_s = np.diff(arrivals_s[::stride])
    if len(gaps_s) < MIN_REPEATS or abs(gaps_s.mean() * rate_per_s / stride - 1) > 0.05 + 1 / len(gaps_s):
        return None
    variation = gaps_s.std() / gaps_s.mean() * np.sqrt(stride)  # 1 for independent callers
    even = variation <= min(MAX_STEADY_CV, STEADY_CV_PER_GAP * len(gaps_s))
    return Steady(rate_per_s=rounded(stride / gaps_s.mean())) if even else None


def _find_scheduled_bursts(arrivals_s: np.ndarray, span_s: float, tick_s: float) -> Burst | None:
    """Equal bursts at even intervals, if the traffic is nothing else."""
    firsts = np.flatnonzero(np.diff(arrivals_s, prepend=-np.inf) > BURST_WIDTH_S + 2 * tick_s)
    sizes = np.diff(firsts, append=len(arrivals_s))
    steady = find_steady(arrivals_s[firsts], span_s, tick_s)
    if not steady or sizes.std() > MAX_SIZE_CV * sizes.mean():
        return None
    every_s = rounded(np.diff(arrivals_s[firsts]).mean())
    return Burst(size=round(sizes.mean()), at_s=math.floor(1000 * arrivals_s[0]) / 1000, every_s=every_s)


def ceiling_of(calls: Calls) -> int | None:
    """The concurrency at which a limit held the function, if one did.

    Calls that start just after a spell at the peak would as well have come during it, had nothing kept them out.
    """
    start_s = calls.start_s - calls.start_s[0]
    if tick_of(calls) > FINEST_TICK_S or (start_s[-1] and find_steady(start_s, start_s[-1], FINEST_TICK_S)):
        return None
    end_s = np.sort(np.maximum(calls.end_s - calls.start_s[0] - 2 * FINEST_TICK_S, start_s + 1e-6))
    ended = np.searchsorted(end_s, start_s, "right")
    running = np.arange(1, len(calls) + 1) - ended
    rows = np.flatnonzero(running[:-1] == running.max())
    until_s = end_s[ended[rows]]
    return (
        int(running.max()) if (start_s[rows + 1] - until_s < until_s - start_s[rows]).sum() >= MIN_TURNED_AWAY else None
    )
