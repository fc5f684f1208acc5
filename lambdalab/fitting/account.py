"""The account's concurrency limit: as given, as throttles show it, or high enough to throttle nothing."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from lambdalab.aws.limits import ACCOUNT_CONCURRENCY, REQUESTS_PER_UNIT_S, UNRESERVED_FLOOR
from lambdalab.fitting.estimates import Estimates, column
from lambdalab.fitting.function import FunctionFit
from lambdalab.fitting.logged_traffic import peak_concurrency
from lambdalab.fitting.settings import AT_CEILING_SHARE, NEW_ACCOUNT_CONCURRENCY
from lambdalab.model.account import MAX_CONCURRENCY, allocated
from lambdalab.observations.observed import Observed

PEAK_MARGIN = 2  # fresh traffic can pass the logged peak


def fit_account(functions: Mapping[str, FunctionFit], given: int | None, held_by_others: int) -> Estimates:
    """`held_by_others` is what the functions that have no exports reserve or provision."""
    estimates = Estimates()
    needed = float(UNRESERVED_FLOOR + held_by_others)
    for function in functions.values():
        settings = function.estimates.settings()
        peak = PEAK_MARGIN * _needed_concurrency(function.observed)
        needed += settings.get("reserved", max(settings.get("provisioned", 0), peak))
    if given is not None:
        estimates.given("concurrency", given)
    elif shared := _shared_ceiling(functions):
        own = [one.estimates.settings() for one in functions.values()]
        held = held_by_others + sum(allocated(one.get("provisioned", 0), one.get("reserved")) for one in own)
        limit = held + max(shared, UNRESERVED_FLOOR) if held else shared
        estimates.assumed(
            "concurrency", limit, "about this many ran when unreserved functions were throttled; check it"
        )
    elif needed <= ACCOUNT_CONCURRENCY:
        reason = f"AWS's default; a new account may have as little as {NEW_ACCOUNT_CONCURRENCY}"
        estimates.assumed("concurrency", ACCOUNT_CONCURRENCY, reason)
    else:
        limit = min(math.ceil(needed / 1000) * 1000, MAX_CONCURRENCY)
        estimates.assumed("concurrency", limit, "above AWS's default, so as to throttle nothing that the log served")
    return estimates


def _shared_ceiling(functions: Mapping[str, FunctionFit]) -> int:
    """How many of the functions with no reservation ran at once, in the periods in which one was throttled; or 0."""
    pool = [one for one in functions.values() if "reserved" not in one.estimates.settings()]
    if not pool or any("reserved" in one.estimates.unknown for one in pool):
        return 0
    rows = pd.concat(one.observed.metrics for one in pool).reindex(
        columns=["time_s", "Throttles", "ConcurrentExecutions"]
    )
    periods = rows.groupby("time_s").sum()
    running = periods["ConcurrentExecutions"][periods["Throttles"] > 0]
    # Below that, the limit on scaling or on requests a second throttled them, or functions that were not exported did.
    is_ceiling = len(running) > 0 and running.median() >= AT_CEILING_SHARE * periods["ConcurrentExecutions"].max()
    return math.ceil(running.median()) if is_ceiling else 0


def _needed_concurrency(observed: Observed) -> float:
    """The concurrency that served the busiest moment. Each unit of it takes only so many requests a second."""
    calls, metrics = observed.calls, observed.metrics
    rates_per_s = column(metrics, "Invocations") / column(metrics, "period_s").clip(min=1)
    needs = [column(metrics, "ConcurrentExecutions"), rates_per_s * column(metrics, "Duration") / 1000]
    if len(calls):
        rates_per_s = np.append(rates_per_s, np.unique(np.floor(calls.start_s), return_counts=True)[1])
        needs.append(np.array([peak_concurrency(calls.start_s, calls.end_s)]))
    return float(np.concatenate([*needs, rates_per_s / REQUESTS_PER_UNIT_S]).max())
