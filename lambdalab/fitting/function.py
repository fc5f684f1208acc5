"""One function, from its log and its metrics: its settings, its handler and its failures."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from lambdalab.aws.invocations import COLD_KINDS, FIRST_KINDS
from lambdalab.fitting.batches import fit_per_record, fit_record_errors
from lambdalab.fitting.cpu_share import fit_cpu_share
from lambdalab.fitting.durations import MIN_TAIL_CALLS, fit_handler, fit_measured_duration, mean_duration_s
from lambdalab.fitting.estimates import Estimates, Given, column
from lambdalab.fitting.failures import check_retried_share, fit_failures
from lambdalab.fitting.logged_traffic import peak_concurrency
from lambdalab.fitting.settings import fit_settings
from lambdalab.fitting.triggers import attempts_of, fit_trigger
from lambdalab.model.triggers import Async, Batched, Sync, Trigger
from lambdalab.observations.calls import Calls
from lambdalab.observations.deployments import MIN_RATIO, revisions
from lambdalab.observations.observed import Observed
from lambdalab.observations.settings import proved_timeout_s, with_provisioned
from lambdalab.support.formats import counted, seconds

MIN_CALLS = 5  # fewer show no rate
Z_STALE = 4


class FunctionFit(NamedTuple):
    """A function without its traffic. `current` are the rows of its calls that ran today's code."""

    observed: Observed
    estimates: Estimates
    trigger: Trigger
    current: np.ndarray
    mean_s: float  # of those calls


def lacking(observed: Observed) -> str | None:
    """Why a function's exports are too little to fit it."""
    metrics = observed.metrics
    if len(observed.calls) >= MIN_CALLS:
        return None
    if metrics.empty:
        return f"{counted(len(observed.calls), 'request')} cannot show a rate; export a longer log"
    if missing := [name for name in ("Invocations", "Duration") if not column(metrics, name).any()]:
        return f"the metrics lack {' and '.join(missing)}; export the Sum of Invocations and the Average of Duration"
    if metrics["period_s"].isna().any():
        return "the metrics do not show the length of their period; export more than one"
    return None


def fit_function(observed: Observed, given: Given, account_limit: int | None) -> FunctionFit:
    """All but the traffic is fitted to the code and memory size that ran last."""
    estimates, calls = Estimates(), observed.calls
    rows = revisions(calls)
    by_revision = [calls] if len(rows) == 1 else [calls[some] for some in rows]
    if given.get("provisioned") or by_revision[0].provisioned.any():
        by_revision[0] = with_provisioned(by_revision[0])
    current, recent = by_revision[0], observed.metrics
    if len(rows) > 1:
        recent = recent[recent["time_s"] >= current.start_s[0]]
        estimates.notes.append(
            "The log covers more than one version or memory size. The traffic is fitted to the whole log. Durations "
            f"and errors are fitted only to the current one, {_label(current)} "
            f"({len(current):,} of {len(calls):,} calls)."
        )
    if calls.edge.any():  # Lambda@Edge offers nothing else
        given = {"architecture": "x86_64", "trigger": "sync", **given}

    estimates.fitted("traffic", None, "")  # first in the file
    fit_settings(estimates, current, recent if len(recent) else observed.metrics, given, account_limit)
    trigger = fit_trigger(estimates, observed, given)
    if len(current):
        fit_handler(estimates, current, proved_timeout_s(current))
        _check_still_current(estimates, current, observed.metrics)
    else:
        fit_measured_duration(estimates, recent)
    shows_retries = isinstance(trigger, Async) and observed.is_whole
    fit_failures(estimates, current, attempts_of(calls, trigger)[rows[0]] if shows_retries else None, recent)
    if isinstance(trigger, Batched) and (trigger.batch_size > 1 or "per_record_s" in given):
        fit_per_record(estimates, recent, trigger.partial_responses, given.get("per_record_s"))
    if isinstance(trigger, Batched) and trigger.partial_responses:
        fit_record_errors(estimates, recent)
    fit_cpu_share(estimates, by_revision, recent, given.get("cpu_share"))
    if not isinstance(trigger, Sync):
        check_retried_share(estimates, max(len(current), column(recent, "Invocations").sum()))
    _fit_warm_at_start(estimates, observed, current)
    mean_s = float(current.duration_ms.mean()) / 1000 if len(current) else mean_duration_s(recent)
    return FunctionFit(observed, estimates, trigger, rows[0], mean_s)


def _label(calls: Calls) -> str:
    version, size_mb = calls.version.max(), calls.memory_mb[0]
    name = f"version {calls.table['version'].cat.categories[version]}" if version >= 0 else "an unnamed version"
    return name if np.isnan(size_mb) else f"{name} at {size_mb:,.0f} MB"


def _fit_warm_at_start(estimates: Estimates, observed: Observed, calls: Calls) -> None:
    if len(calls) and observed.is_whole and (calls.start_kind >= 0).all() and (calls.environment >= 0).all():
        started = calls.environment[calls.started(*FIRST_KINDS) | calls.provisioned]
        warm = len(np.setdiff1d(calls.environment, started))
        estimates.fitted("warm_at_start", warm, "environments that had served before the log began")
    elif observed.has("Invocations"):
        first = observed.metrics[observed.metrics["time_s"] < observed.first_s + observed.metrics["period_s"]]
        busy = column(first, "Invocations") * column(first, "Duration") / 1000 / column(first, "period_s")
        warm = math.ceil(np.append(busy, column(first, "ConcurrentExecutions")).max(initial=0))
        estimates.assumed("warm_at_start", warm, "enough for the first period")
    else:
        before = calls[np.cumsum(calls.started(*COLD_KINDS)) == 0]
        warm = peak_concurrency(before.start_s, before.end_s) if len(before) else 0
        estimates.assumed("warm_at_start", warm, "the most that ran at once before the first cold start")


def _check_still_current(estimates: Estimates, calls: Calls, metrics: pd.DataFrame) -> None:
    """List the duration as unknown if the latest metrics, from after the log's end, show other code."""
    later = metrics[metrics["time_s"] > calls.end_s.max()]
    durations_s, counts = calls.duration_ms / 1000, column(later, "Invocations")
    latest = later[np.cumsum(counts) > counts.sum() - max(counts.sum() / 10, 3 * MIN_TAIL_CALLS)]
    if not (now_s := mean_duration_s(latest)):
        return
    error_s = durations_s.std() * math.sqrt(1 / len(calls) + 1 / column(latest, "Invocations").sum())
    low_s, high_s = sorted((now_s, durations_s.mean()))
    if high_s > max(MIN_RATIO * low_s, low_s + Z_STALE * error_s):
        reason = f"after the log's end the mean went from {seconds(durations_s.mean())} to {seconds(now_s)}"
        estimates.not_fitted("duration_s", estimates.settings()["duration_s"], f"{reason}; export a newer log")
