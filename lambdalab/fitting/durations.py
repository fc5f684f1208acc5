"""How long the code takes: warm, on its first call and in init.

A call that timed out is right-censored: it is known only to need longer than the timeout.
"""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from lambdalab.aws.limits import INIT_CAP_S
from lambdalab.fitting.estimates import Estimates, column, rounded_share
from lambdalab.model.distributions import Distribution, Empirical, Exponential, LogNormal
from lambdalab.model.function import SnapStart
from lambdalab.observations.calls import CUT_OFF_MS, FATAL, Calls
from lambdalab.support.formats import counted, rounded, seconds

ASSUMED_INIT_S = 0.25  # about a small function on the slowest managed runtime
RESOLUTION_S = 1e-5  # of a report
TOLERANCE = 0.01  # a misfit below this share is of no consequence, however significant
KS_CRITICAL = 1.1  # of the Kolmogorov-Smirnov distance, times the root of the count
MAX_TAIL_DEVIANCE, TAIL_TOLERANCE = 10, 0.05
MAX_SIGMA = 4  # of a lognormal
MAX_KNOTS = 16
MIN_TYPICAL_CALLS, MIN_TAIL_CALLS = 5, 30  # to show how long a call usually takes, and how long the slowest take
Z_FIRST_CALL = 3
NEIGHBOURS = 50  # warm calls with which a first call is compared
MIN_CALLS_FOR_MAXIMUM = 5  # in a period, for its longest to tell of the spread


def fit_times(times_s: np.ndarray, censored: int = 0, limit_s: float = math.inf) -> Distribution | float:
    """A constant, a lognormal or an exponential if one fits, the tail too; else a curve through a few quantiles.

    `censored` more times are known only to be above `limit_s`. A curve puts them between that and twice as much.
    """
    times_s = np.sort(np.minimum(times_s, limit_s) if censored else times_s)
    if not censored and times_s[-1] - times_s[0] <= TOLERANCE * times_s[0] + RESOLUTION_S:
        return rounded(times_s.mean())
    if len(times_s) >= 3 and times_s[-1] > times_s[0]:
        # A probability plot, with the cut-off times in the ranks, is a line even when the top is missing.
        at = np.unique(np.linspace(0, len(times_s) - 1, 5000).astype(int))[1:-1] if len(times_s) > 5000 else slice(None)
        scores = ndtri((np.arange(len(times_s))[at] + 0.625) / (len(times_s) + censored + 0.25))
        sigma, mu = np.polyfit(scores, np.log(np.maximum(times_s[at], RESOLUTION_S)), 1)
        if 1e-9 < sigma < MAX_SIGMA and _fits(
            times_s, censored, limit_s, lambda s: ndtr((np.log(np.maximum(s, RESOLUTION_S)) - mu) / sigma)
        ):
            return lognormal(math.exp(mu), sigma)
        mean_s = (times_s.sum() + (censored and censored * limit_s)) / len(times_s)
        if _fits(times_s, censored, limit_s, lambda s: -np.expm1(-s / mean_s)):
            return Exponential(mean=rounded(mean_s))
    return curve_through(times_s, censored, limit_s)


def lognormal(median: float, sigma: float) -> LogNormal:
    return LogNormal(median=rounded(median), p99=rounded(median * math.exp(sigma * ndtri(0.99))))


def _fits(times_s: np.ndarray, censored: int, limit_s: float, cdf: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether the distribution passes a Kolmogorov-Smirnov test, and a deviance test of its tail."""
    count = len(times_s) + censored
    at = np.unique(np.linspace(0, len(times_s) - 1, 500).astype(int))
    if np.abs(cdf(times_s[at]) - (at + 0.5) / count).max() > max(TOLERANCE, KS_CRITICAL / math.sqrt(count)):
        return False
    # The tail sets p99, timeouts and peaks, and that distance is blind to it: count what lies beyond each mark.
    ranks = 4 ** np.arange(math.ceil(math.log(len(times_s), 4)))
    seen = np.append(ranks + censored, censored + (times_s > limit_s).sum())
    expected = count * (1 - cdf(np.append(times_s[-ranks], limit_s)))
    deviance = 2 * (seen * np.log(np.maximum(seen, 1e-9) / np.maximum(expected, 1e-300)) - seen + expected)
    return bool(((deviance < MAX_TAIL_DEVIANCE) | (np.abs(seen - expected) < TAIL_TOLERANCE * seen)).all())


def curve_through(values: np.ndarray, censored: int = 0, limit: float = math.inf) -> Empirical:
    """Sorted values as a few quantiles. Each further knot goes where the curve is furthest out in its mean."""
    if not len(values):
        return Empirical(values=(rounded(1.001 * limit), 2 * limit), quantiles=(0, 1))
    values = np.repeat(values, 2) if len(values) == 1 else values
    last = len(values) - 1
    # Every value of the top thousand, and a sample of the rest.
    ranks = np.union1d(np.linspace(0, last, 2000).astype(int), np.arange(max(0, last - 1000), last + 1))
    heights, widths = values[ranks], np.gradient(ranks)
    knots = np.unique(np.searchsorted(ranks, np.array([0, 0.5, 0.99, 0.999, 1]) * last))
    while len(knots) < MAX_KNOTS:
        off = np.abs(np.interp(ranks, ranks[knots], heights[knots]) - heights)
        areas = np.add.reduceat(off * widths, knots[:-1])
        relative = off / np.maximum(heights, RESOLUTION_S) * (ranks > 0.05 * last)
        if areas.sum() > TOLERANCE / 2 * (heights @ widths):
            low, high = knots[areas.argmax() :][:2]
            knots = np.union1d(knots, low + off[low:high].argmax())
        elif relative.max() > 10 * TOLERANCE:
            knots = np.union1d(knots, relative.argmax())
        else:
            break
    finished = 1 - censored / (len(values) + censored)
    points = [rounded(height) for height in heights[knots]]
    shares = [rounded_share(finished * rank / last) for rank in ranks[knots]]
    if censored:
        points, shares = [*points, rounded(1.001 * limit), 2 * limit], [*shares, shares[-1], 1.0]
    return Empirical(values=tuple(points), quantiles=tuple(shares))


def warm_times_s(calls: Calls) -> np.ndarray:
    """Durations that hold no init or first-call work, and ran to their end."""
    return calls.duration_ms[_is_plain(calls)] / 1000


def _is_plain(calls: Calls) -> np.ndarray:
    return (calls.started("warm") | (calls.start_kind < 0)) & ~calls.ended("timeout", "out_of_memory")


def _following(calls: Calls, first: np.ndarray) -> np.ndarray:
    """The warm times just after each first call. Environments start when all calls are slow, so others mislead."""
    plain = np.flatnonzero(_is_plain(calls))
    count = min(NEIGHBOURS, len(plain))
    starts = np.searchsorted(plain, np.flatnonzero(first)).clip(max=len(plain) - count)
    return calls.duration_ms[plain[(starts[:, None] + np.arange(count)).ravel()]] / 1000


def fit_handler(estimates: Estimates, calls: Calls, timeout_s: float | None) -> None:
    """Fit duration, first call and init. `timeout_s` is the timeout that censored the calls, if it is known."""
    warm_s = warm_times_s(calls)
    first = calls.started("cold", "restored", "preinitialised")
    first_s = calls.duration_ms[first & ~calls.ended("out_of_memory")] / 1000
    timed_out = calls.ended("timeout") & ~calls.full
    if len(warm_s):
        _fit_duration(estimates, warm_s, int((timed_out & calls.started("warm")).sum()), timeout_s, "warm call")
        extra_s = _fit_first_call(estimates, first_s, _following(calls, first))
        typical_s = float(np.median(warm_s)) + extra_s
    else:
        ran = ~calls.ran_init_again
        times_s = calls.duration_ms[ran & ~timed_out] / 1000
        if len(times_s) or (timeout_s and ran.any()):
            _fit_duration(estimates, times_s, int((ran & timed_out).sum()), timeout_s, "call")
        else:
            estimates.not_fitted("duration_s", 0.0, "no call ran the handler alone to its end")
        estimates.not_fitted("first_call_s", 0.0, "the log has no whole warm call to compare first calls with")
        typical_s = float(np.median(times_s)) if len(times_s) else 0.0
    _fit_init(estimates, calls, typical_s)


def _fit_duration(estimates: Estimates, times_s: np.ndarray, censored: int, timeout_s: float | None, what: str) -> None:
    if timeout_s is None:
        censored = 0
    value = fit_times(times_s, censored, timeout_s or math.inf)
    evidence = counted(len(times_s), what) + (f", and {censored:,} cut off by the timeout" if censored else "")
    estimates.fitted("duration_s", value, evidence)
    if censored and isinstance(value, Empirical):
        estimates.notes.append(
            "No log shows how long a call that timed out would have taken. The fit assumes up to twice the timeout."
        )
    if len(times_s) + censored < MIN_TAIL_CALLS:
        estimates.unknown.append("duration_s.p99" if len(times_s) >= MIN_TYPICAL_CALLS else "duration_s.median")
        estimates.notes.append(f"duration_s rests on {counted(len(times_s), what)}, too few to show the slowest.")


def _fit_first_call(estimates: Estimates, first_s: np.ndarray, warm_s: np.ndarray) -> float:
    """Fit `first_call_s`, and return the typical extra time."""
    if not len(first_s):
        estimates.not_fitted(
            "first_call_s", 0.0, "no cold start in the log gives the handler's time separately from the init time"
        )
        return 0.0
    warm_s = np.sort(warm_s)
    (warm_low, warm_mid, warm_high), (low, mid, high) = (np.quantile(s, [0.25, 0.5, 0.75]) for s in (warm_s, first_s))
    evidence = (
        f"the median of {counted(len(first_s), 'first call')} is {seconds(mid)}, against {seconds(warm_mid)} warm"
    )
    # Mann and Whitney's test; and for a handful of first calls, which it cannot judge, a gap beyond doubt.
    ranks = (np.searchsorted(warm_s, first_s) + np.searchsorted(warm_s, first_s, "right")) / (2 * len(warm_s))
    score = (ranks.mean() - 0.5) / math.sqrt((1 / len(first_s) + 1 / len(warm_s)) / 12)
    beyond_doubt = ranks.mean() >= 0.99 and mid - warm_mid > max(5 * (warm_high - warm_low), warm_mid / 10)
    if mid <= warm_mid or not (score > Z_FIRST_CALL or beyond_doubt):
        estimates.fitted("first_call_s", 0.0, f"{evidence}: no clear excess")
        return 0.0
    if len(first_s) >= 10 and high - low > 1.5 * (warm_high - warm_low):
        own = math.sqrt(1 - ((warm_high - warm_low) / (high - low)) ** 2)  # the spread that is not the handler's
        estimates.fitted("first_call_s", fit_times(np.maximum(mid - warm_mid + own * (first_s - mid), 0)), evidence)
    else:
        estimates.fitted("first_call_s", rounded(mid - warm_mid, 3), evidence)
    return float(mid - warm_mid)


def _fit_init(estimates: Estimates, calls: Calls, typical_s: float) -> None:
    stated = ~np.isnan(calls.init_ms)
    restored = calls.started("restored") & stated
    if restored.any() and not estimates.settings().get("provisioned"):
        value = SnapStart(restore_s=fit_times(calls.init_ms[restored] / 1000), charged=not calls.free_restore.any())
        estimates.fitted("snapstart", value, counted(restored.sum(), "restore"))
        return
    # An init that ran inside the invoke shows only as that call's extra time.
    inside_s = np.maximum(calls.duration_ms / 1000 - typical_s, 0)
    capped = calls.started("init_retried") & ~(calls.init_ms < CUT_OFF_MS)
    plain = calls.started("cold", "preinitialised") & stated
    reset = calls.ran_init_again & ~calls.ended(*FATAL)
    if plain.any() or capped.any():
        times_s = np.append(calls.init_ms[plain] / 1000, np.maximum(inside_s[capped], 1.01 * INIT_CAP_S))
        evidence = counted(len(times_s), "init")
        if ahead := int((plain & calls.started("preinitialised")).sum()):
            evidence += f", {ahead:,} of them done ahead, which kept no caller waiting"
        if capped.any():
            evidence += f", {capped.sum():,} over the {INIT_CAP_S:g} s cap and timed by their rerun"
        estimates.fitted("init_s", fit_times(times_s, limit_s=INIT_CAP_S), evidence)
        if (capped & calls.ended("timeout")).any():
            estimates.notes.append("Some inits timed out when run again, so init_s is only the least that they need.")
    elif reset.any():
        evidence = f"the extra time of {counted(reset.sum(), 'call')} that ran init again"
        estimates.fitted("init_s", rounded(float(np.median(inside_s[reset])), 3), evidence)
    else:
        estimates.not_fitted("init_s", ASSUMED_INIT_S, "the log shows no init")


def mean_duration_s(metrics: pd.DataFrame) -> float:
    """The mean duration of the invocations, or 0 if the metrics lack it."""
    durations_ms = column(metrics, "Duration")
    calls = column(metrics, "Invocations") * (durations_ms > 0)
    return float(calls @ durations_ms / calls.sum() / 1000) if calls.any() else 0.0


def fit_measured_duration(estimates: Estimates, metrics: pd.DataFrame) -> None:
    """With no log: the lognormal that gives the metrics' mean and, in the median period, their longest call."""
    mean_s, calls = mean_duration_s(metrics), column(metrics, "Invocations")
    longest_s = column(metrics, "DurationMaximum") / 1000
    telling = (calls >= MIN_CALLS_FOR_MAXIMUM) & (longest_s > 0)
    if telling.any():
        scores, excess = ndtri(0.5 ** (1 / calls[telling])), np.log(np.maximum(longest_s[telling] / mean_s, 1))
        sigma = float(np.median(scores - np.sqrt(np.maximum(scores**2 - 2 * excess, 0))))
        value = lognormal(mean_s * math.exp(-(sigma**2) / 2), sigma)
        estimates.fitted("duration_s", value, "from the mean and each period's maximum, if it is lognormal")
    else:
        estimates.not_fitted("duration_s", rounded(mean_s), "it is the mean; its spread needs the Maximum of Duration")
    estimates.not_fitted("init_s", ASSUMED_INIT_S, "metrics show no cold starts; a log does")


def stretched(times_s: Distribution | float, factor: float) -> Distribution | float:
    """Fitted times, each multiplied by a factor."""
    if not isinstance(times_s, Distribution):
        return rounded(times_s * factor)
    if not factor:
        return 0.0
    in_seconds = {key: value for key, value in times_s.settings().items() if key not in ("kind", "quantiles")}
    return times_s.replace(
        {key: np.vectorize(rounded)(np.multiply(s, factor)).tolist() for key, s in in_seconds.items()}
    )
