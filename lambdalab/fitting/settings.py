"""A function's own settings: as given, as the exports prove them, or else unknown."""

import math

import numpy as np
import pandas as pd

from lambdalab.aws.limits import ACCOUNT_CONCURRENCY, MAX_MEMORY_MB, MAX_TIMEOUT_S, MIN_MEMORY_MB, UNRESERVED_FLOOR
from lambdalab.fitting.estimates import Estimates, Given, column
from lambdalab.model.triggers import SQS
from lambdalab.observations.calls import Calls
from lambdalab.observations.settings import least_provisioned, measured_provisioned, outlasting, proved_timeout_s
from lambdalab.support.formats import counted

AT_CEILING_SHARE = 0.9  # of throttles
NEW_ACCOUNT_CONCURRENCY = 10  # assumed to be the lowest limit; AWS says only that a new account has a reduced one


def fit_settings(
    estimates: Estimates, calls: Calls, metrics: pd.DataFrame, given: Given, account_limit: int | None
) -> None:
    """Memory, timeout, architecture and concurrency. What stands in for an unknown invents no timeout or throttle."""
    if len(calls) and MIN_MEMORY_MB <= calls.memory_mb[-1] <= MAX_MEMORY_MB:
        estimates.fitted("memory_mb", int(calls.memory_mb[-1]), "as logged")
    elif "memory_mb" in given:
        estimates.given("memory_mb", given["memory_mb"])
    else:
        estimates.guessed("memory_mb", MIN_MEMORY_MB, "the exports do not state it; set it before you trust a price")
    if calls.edge.any():
        estimates.fitted("edge", True, "the log group is named as Lambda@Edge names its replicas")
    _fit_timeout(estimates, calls, given)
    if "architecture" in given:
        estimates.given("architecture", given["architecture"])
    else:
        estimates.guessed("architecture", "x86_64", "no export states it; it changes only the price")
    _fit_provisioned(estimates, calls, metrics, given)
    _fit_reserved(estimates, metrics, given, account_limit)


def _fit_timeout(estimates: Estimates, calls: Calls, given: Given) -> None:
    timeouts = counted((calls.ended("timeout") & (calls.duration_ms > 0)).sum(), "call")
    proved_s = proved_timeout_s(calls)
    if not proved_s and calls.ended("timeout").any():
        estimates.notes.append(f"duration_s leaves out {timeouts} that timed out under an earlier setting.")
    if "timeout_s" in given:
        estimates.given("timeout_s", given["timeout_s"])
        if longer := outlasting(calls, given["timeout_s"]):
            estimates.notes.append(f"{counted(longer, 'logged call')} succeeded after the timeout that you gave.")
    elif proved_s:
        estimates.fitted("timeout_s", min(proved_s, MAX_TIMEOUT_S), f"{timeouts} timed out")
    else:
        trigger = given.get("trigger")
        longest_s = np.clip(trigger.visibility_timeout_s if isinstance(trigger, SQS) else math.inf, 1, MAX_TIMEOUT_S)
        estimates.guessed("timeout_s", float(longest_s), "the longest allowed, since no call timed out; give --timeout")


def _fit_provisioned(estimates: Estimates, calls: Calls, metrics: pd.DataFrame, given: Given) -> None:
    in_use = max(least_provisioned(calls), math.ceil(column(metrics, "ProvisionedConcurrentExecutions").max(initial=0)))
    if "provisioned" in given:
        estimates.given("provisioned", given["provisioned"])
    elif held := measured_provisioned(metrics):
        estimates.fitted("provisioned", held, "executions over utilisation")
    elif in_use:
        estimates.guessed("provisioned", in_use, "the most seen in service at once; any never used leave no trace")


def _fit_reserved(estimates: Estimates, metrics: pd.DataFrame, given: Given, account_limit: int | None) -> None:
    """A ceiling on concurrency is the function's reservation, or else all that the account leaves unreserved."""
    throttles, concurrency = column(metrics, "Throttles"), column(metrics, "ConcurrentExecutions")
    ceiling = math.ceil(concurrency.max(initial=0))
    most_reserved = (account_limit or ACCOUNT_CONCURRENCY) - UNRESERVED_FLOOR
    least_unreserved = UNRESERVED_FLOOR if account_limit else NEW_ACCOUNT_CONCURRENCY
    allowed = max(1, estimates.settings().get("provisioned", 0)) <= ceiling <= most_reserved
    if "reserved" in given:
        estimates.given("reserved", given["reserved"])
    elif not throttles.any():
        estimates.guessed("reserved", None, "no export states it")
    elif account_limit and ceiling > most_reserved:
        estimates.fitted("reserved", None, "more ran at once than the account's limit lets a function reserve")
    elif not allowed or throttles[concurrency == ceiling].sum() < AT_CEILING_SHARE * throttles.sum():
        estimates.not_fitted("reserved", None, "there were throttles, but the metrics show no one ceiling behind them")
    elif ceiling < least_unreserved:
        estimates.fitted("reserved", ceiling, "throttles came at this concurrency")
    else:
        evidence = (
            f"throttles came at a concurrency of {ceiling:,}, which may be all that the account leaves unreserved; "
            f"give --reserved or {'--template' if account_limit else '--account-concurrency'}"
        )
        estimates.not_fitted("reserved", ceiling, evidence)
