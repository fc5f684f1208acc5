"""How a function fails: errors, crashes, events that always fail, and memory that runs out."""

import math

import numpy as np
import pandas as pd

from lambdalab.aws.invocations import FIRST_KINDS
from lambdalab.fitting.estimates import Estimates, column
from lambdalab.observations.calls import Calls
from lambdalab.observations.leak import growing_lives
from lambdalab.support.formats import counted, rounded

Z_POISON, Z_RETRIED = 3, 2.5
P99_EDGES = (0.01, 0.1)  # the error rates at which 1% of requests fail once, or twice


def fit_failures(estimates: Estimates, calls: Calls, attempts: np.ndarray | None, metrics: pd.DataFrame) -> None:
    """Fit errors, crashes and memory. An asynchronous function's `attempts` tell bad luck from bad events."""
    leaks = bool(len(calls)) and _fit_memory(estimates, calls)
    if (calls.outcome >= 0).any():
        _fit_logged_failures(estimates, calls, attempts, leaks)
    metrics = metrics[metrics["Errors"].notna()] if "Errors" in metrics else metrics[:0]
    # Only the log can tell events that always fail from the others.
    if column(metrics, "Invocations").any() and "poison_rate" not in estimates.values:
        _fit_measured_errors(estimates, calls, metrics)
    elif not len(calls):
        estimates.not_fitted("error_rate", 0.0, "the metrics lack Errors")
    elif (calls.outcome < 0).all():
        estimates.not_fitted("error_rate", 0.0, "the export gives no status; include @message")
    elif calls.errors_hidden.any():
        reason = "this log need not show a handler's exceptions; export the Sum of Errors too"
        estimates.not_fitted("error_rate", estimates.settings()["error_rate"], reason)


def _fit_logged_failures(estimates: Estimates, calls: Calls, attempts: np.ndarray | None, leaks: bool) -> None:
    judged = (calls.outcome >= 0) & ~calls.ended("timeout") & ~(leaks & calls.ended("out_of_memory"))
    raised, died = calls.ended("error"), judged & calls.ended("crash", "out_of_memory")
    count = max(int(judged.sum()), 1)
    error_rate, crash_rate = raised.sum() / count, rounded(died.sum() / count, 3)
    evidence = f"{raised.sum():,} of {count:,} calls raised an exception"
    if attempts is not None and (poison := _poison(judged, raised, attempts)):
        error_rate, poison_rate, evidence = poison
        estimates.fitted("poison_rate", rounded(poison_rate, 3), evidence)
    estimates.fitted("error_rate", min(rounded(error_rate, 3), 1 - crash_rate), evidence)
    if crash_rate:
        estimates.fitted("crash_rate", crash_rate, f"the runtime died in {died.sum():,} of {count:,}")
    if not leaks and (full := int((calls.ended("out_of_memory") | (calls.ended("timeout") & calls.full)).sum())):
        estimates.notes.append(f"{counted(full, 'call')} ran out of memory; the log cannot tell how much they needed.")


def _poison(judged: np.ndarray, raised: np.ndarray, attempts: np.ndarray) -> tuple[float, float, str] | None:
    """The error rate and the share that always fails, from how many fail once and how many twice."""
    first, second = raised[judged & (attempts == 0)], raised[judged & (attempts == 1)]
    if not len(first) or not len(second):
        return None
    once, again = first.mean(), second.mean()
    if (again - once) * len(second) <= 1 + Z_POISON * np.sqrt(len(second) * once * (1 - once)):
        return None
    error_rate = once * (1 - again) / (1 - once)
    evidence = f"{first.sum():,} of {len(first):,} first tries raised, but {second.sum():,} of {len(second):,} second"
    return error_rate, (once - error_rate) / (1 - error_rate), evidence


def _fit_memory(estimates: Estimates, calls: Calls) -> bool:
    """Fit the memory in use, and return whether it leaks."""
    if np.isnan(calls.memory_used_mb).all():
        estimates.not_fitted("memory_used_mb", None, "the log does not give it")
        return False
    size_mb, most_mb = estimates.settings()["memory_mb"], float(np.nanmax(calls.memory_used_mb))
    lives, judged = growing_lives(calls) if most_mb > np.nanmin(calls.memory_used_mb) else ([], 0)
    if not lives:
        estimates.fitted("memory_used_mb", min(most_mb, size_mb), "the most that any call used")
        return False
    leak_mb = float(np.average([life.growth_mb_per_call for life in lives], weights=[life.calls for life in lives]))
    fresh = calls.started(*FIRST_KINDS, "reset") & ~np.isnan(calls.memory_used_mb)
    # Counted back from where each life would fill up, which leaves warming up in the base and out of the leak.
    bases_mb = [size_mb - life.growth_mb_per_call * life.calls_to_limit for life in lives]
    base_mb = max(min(bases_mb), np.median(calls.memory_used_mb[fresh]) - leak_mb if fresh.any() else 0)
    estimates.fitted("memory_used_mb", float(round(max(base_mb, 0))), "before the leak")
    estimates.fitted(
        "memory_leak_mb", rounded(leak_mb, 3), f"{len(lives):,} of {counted(judged, 'runtime')} grew steadily"
    )
    if (stalled := (calls.ended("timeout") & calls.full).sum()) > calls.ended("out_of_memory").sum():
        estimates.fitted("out_of_memory", "timeout", f"{counted(stalled, 'call')} timed out with memory full")
    return True


def _fit_measured_errors(estimates: Estimates, calls: Calls, metrics: pd.DataFrame) -> None:
    """Fit the error rate to the Errors metric, which also counts what a log lacks or cannot show."""
    errors, invocations = column(metrics, "Errors").sum(), column(metrics, "Invocations").sum()
    # The metric counts timeouts and crashes too, which have their own settings.
    otherwise = (calls.failed & ~calls.ended("error")).sum() / max(len(calls), 1)
    timed_out = calls.ended("timeout").sum() / max(len(calls), 1)
    error_rate = max(errors / invocations - otherwise, 0) / max(1 - timed_out, 1e-9)
    error_rate = min(rounded(round(error_rate, 9), 3), 1 - estimates.settings().get("crash_rate", 0))
    estimates.fitted("error_rate", error_rate, f"the metrics count {errors:,.0f} errors in {invocations:,.0f}")


def check_retried_share(estimates: Estimates, invocations: float) -> None:
    """List the error rate as unknown if chance leaves open whether retries, which wait long, set the p99."""
    rate = estimates.settings()["error_rate"]
    if rate and any(abs(rate - edge) < Z_RETRIED * math.sqrt(edge * (1 - edge) / invocations) for edge in P99_EDGES):
        estimates.unknown.append("error_rate")
