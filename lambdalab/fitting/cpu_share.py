"""The share of a handler's time that is spent computing, and that more memory therefore shortens."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from lambdalab.aws.limits import MAX_MEMORY_MB, MB_PER_VCPU
from lambdalab.fitting.durations import warm_times_s
from lambdalab.fitting.estimates import Estimates
from lambdalab.model.function import Function
from lambdalab.observations.calls import Calls
from lambdalab.support.formats import percent, seconds

MIN_CALLS_AT_SIZE = 5
MIN_SIZES_ACROSS_VERSIONS = 4  # as a tuning run publishes them
MAX_MISFIT_PER_SIZE = 3  # chi-squared
HOST_VARIATION = 0.02  # hosts differ by this share, however many calls there are
TUNING_VARIATION = 0.1  # Power Tuning averages a few calls, and includes their inits
_ANY_FUNCTION = Function(duration_s=0)  # for the model's own rule on memory and speed


def fit_cpu_share(
    estimates: Estimates, revisions: list[Calls], metrics: pd.DataFrame, given: float | Mapping[float, float] | None
) -> None:
    """From what is `given`, a share or Power Tuning's duration at each size; from Lambda Insights; or from the log."""
    current_mb = estimates.settings()["memory_mb"]
    if isinstance(given, Mapping):
        sizes = {size_mb: (mean_s, TUNING_VARIATION * mean_s) for size_mb, mean_s in given.items()}
        if not _fit_sizes(estimates, sizes, current_mb, same_code=True):
            estimates.not_fitted("cpu_share", None, "Power Tuning's durations lie on no one curve, or on a flat one")
    elif given is not None:
        estimates.given("cpu_share", given)
    elif not (_fit_cpu_time(estimates, metrics, current_mb) or _fit_logged_sizes(estimates, revisions)):
        estimates.assumed(
            "cpu_share", None, "the logs do not show how memory affects speed, so more memory is no faster in the model"
        )
        if "memory_mb" in estimates.unknown:
            return
    estimates.fitted("measured_at_mb", current_mb, "the size at which duration_s was logged")


def _fit_cpu_time(estimates: Estimates, metrics: pd.DataFrame, memory_mb: float) -> bool:
    """Below one vCPU a function gets only a share of a processor, so computing lasts longer than its CPU time."""
    rows = metrics.reindex(columns=["cpu_total_time", "Duration", "Invocations"]).dropna()
    cpu_ms, running_ms = rows["Invocations"] @ rows[["cpu_total_time", "Duration"]]
    if not running_ms or "memory_mb" in estimates.unknown:
        return False
    busy_vcpus, vcpus = cpu_ms / running_ms, memory_mb / MB_PER_VCPU
    threads = int(np.clip(math.ceil(busy_vcpus - HOST_VARIATION), 1, math.ceil(vcpus)))
    evidence = f"Lambda Insights' CPU time is {percent(busy_vcpus)} of the duration"
    estimates.fitted("cpu_share", min(round(busy_vcpus / min(vcpus, threads), 3), 1), evidence)
    if threads > 1:
        estimates.fitted("threads", threads, "the fewest that give this CPU time")
    return True


def _fit_logged_sizes(estimates: Estimates, revisions: list[Calls]) -> bool:
    """Fit to the sizes that ran the same code, which no log states. The first revision is the current one.

    A new version, or a deployment that kept the size, is taken for new code, unless so many sizes lie on the curve that
    it cannot be chance.
    """
    current, current_mb = revisions[0], estimates.settings()["memory_mb"]
    same = [current]
    for older in revisions[1:]:
        if older.version.max() != current.version.max() or older.memory_mb[0] == same[-1].memory_mb[0]:
            break
        same.append(older)
    tries = ((_medians_by_size(revisions), MIN_SIZES_ACROSS_VERSIONS), (_medians_by_size(same), 2))
    return any(len(sizes) >= fewest and _fit_sizes(estimates, sizes, current_mb) for sizes, fewest in tries)


def _medians_by_size(revisions: list[Calls]) -> dict[float, tuple[float, float]]:
    """The median duration and its standard error, in the latest revision of each size."""
    sizes: dict[float, tuple[float, float]] = {}
    for calls in revisions:
        times_s = warm_times_s(calls)
        if len(times_s) >= MIN_CALLS_AT_SIZE and calls.memory_mb[0] > 0 and np.median(times_s) > 0:
            low, median, high = np.quantile(times_s, [0.25, 0.5, 0.75])
            error = math.hypot((high - low) / math.sqrt(len(times_s)), HOST_VARIATION * median)
            sizes.setdefault(calls.memory_mb[0], (median, error))
    return sizes


def _fit_sizes(
    estimates: Estimates, sizes: dict[float, tuple[float, float]], current_mb: float, same_code: bool = False
) -> bool:
    """Fit Amdahl's law, time = waiting + computing / CPU. False if the sizes lie on no one curve, or tell nothing."""
    sizes_mb, (medians_s, errors_s) = np.array(list(sizes)), np.array(list(sizes.values())).T
    fits = []
    for threads in range(1, math.ceil(min(sizes_mb.max(), MAX_MEMORY_MB) / MB_PER_VCPU) + 1):
        changes = {"cpu_share": 1, "threads": threads, "measured_at_mb": current_mb}
        slowness = [_ANY_FUNCTION.model_copy(update=changes | {"memory_mb": mb}).slowdown() for mb in sizes_mb]
        shares = np.linspace(0, 1, 1001)[:, None]
        shapes = (1 - shares + shares * np.array(slowness)) / errors_s
        scales = shapes @ (medians_s / errors_s) / (shapes**2).sum(axis=1)
        misfits = ((scales[:, None] * shapes - medians_s / errors_s) ** 2).sum(axis=1)
        fits.append((misfits.min(), threads, round(float(shares[misfits.argmin(), 0]), 3)))
    misfit, threads, share = next(fit for fit in fits if fit[0] <= min(fits)[0] * 1.5 + 4)
    if sizes_mb.min() >= threads * MB_PER_VCPU or misfit > MAX_MISFIT_PER_SIZE * len(sizes):
        return False
    shown = sorted(sizes)[:: math.ceil(len(sizes) / 6)]
    evidence = ", ".join(f"{seconds(sizes[size][0])} at {size:,.0f} MB" for size in shown)
    if len(sizes) > 2 or same_code:
        estimates.fitted("cpu_share", share, evidence)
    else:  # any change of code between two sizes would fit as well
        estimates.guessed("cpu_share", share, f"{evidence}, if the code was the same; confirm it with --cpu-share")
    if sizes_mb.max() > 1.1 * threads * MB_PER_VCPU and len(sizes) > 2:
        estimates.fitted("threads", threads, f"no gain beyond {threads * MB_PER_VCPU:,} MB")
    else:
        estimates.assumed("threads", threads, "the fewest that explain the logged sizes")
    return True
