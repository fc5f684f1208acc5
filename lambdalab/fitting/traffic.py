"""A function's traffic: fitted to its log or to its metrics, with what neither shows listed as unknown."""

import math
from dataclasses import replace

import numpy as np

from lambdalab.aws.invocations import COLD_KINDS, FIRST_KINDS
from lambdalab.aws.limits import TABLE_STREAM_POLL_S
from lambdalab.fitting.backtest import Backtest, closest_traffic
from lambdalab.fitting.counted_traffic import (
    counted_candidates,
    counts_in,
    logged_clumping,
    messages_of,
    offered_of,
    unfinished_periods,
)
from lambdalab.fitting.durations import mean_duration_s
from lambdalab.fitting.estimates import column
from lambdalab.fitting.function import FunctionFit
from lambdalab.fitting.logged_traffic import (
    Candidate,
    arrivals_of,
    ceiling_of,
    logged_candidates,
    peak_concurrency,
    simple_traffic,
    tick_of,
)
from lambdalab.fitting.triggers import attempts_of
from lambdalab.fitting.window import FINEST_TICK_S, Window
from lambdalab.model.scenario import Scenario
from lambdalab.model.traffic import DAY_S
from lambdalab.model.triggers import SQS, Batched, Stream, Sync, Trigger
from lambdalab.observations.calls import Calls, quantile
from lambdalab.observations.observed import Observed
from lambdalab.support.formats import counted, seconds

BUSY_DAY = 20_000  # invocations
COUNT_REQUESTS = "export the Sum of Invocations and Throttles too"


def is_counted(function: FunctionFit) -> bool:
    """Whether the metrics count requests that the log lacks."""
    observed, metrics = function.observed, function.observed.metrics
    if metrics.empty or metrics["period_s"].isna().any():
        return False
    if isinstance(function.trigger, Batched) and messages_of(metrics).any():
        return True
    return bool(column(metrics, "Invocations").any()) and (not observed.is_whole or bool(observed.throttles))


def requests_s(calls: Calls, trigger: Trigger) -> np.ndarray:
    """When the logged requests arrived. Lambda's own retries are none."""
    is_first = attempts_of(calls, trigger) == 0
    return arrivals_of(calls if is_first.all() else calls[is_first]) if len(calls) else np.empty(0)


def fit_traffic(function: FunctionFit, alone: Scenario, window: Window, horizon_s: float) -> Backtest:
    """Set the function's `traffic`, counting from the window's start, and return its backtest.

    `alone` is a scenario of this function only, in which candidates are tried.
    """
    if is_counted(function):
        (traffic, evidence), test = _from_counts(function, alone, window)
    else:
        (traffic, evidence), test = _from_log(function, alone, window, horizon_s)
    function.estimates.fitted("traffic", traffic, evidence)
    if reason := _why_rate_is_unknown(function):
        function.estimates.unknown.append("traffic.rate_per_s")
        function.estimates.notes.append(f"The rate of requests is unknown: {reason}.")
    return test


def _from_log(function: FunctionFit, alone: Scenario, window: Window, horizon_s: float) -> tuple[Candidate, Backtest]:
    calls, trigger = function.observed.calls, function.trigger
    tick_s = tick_of(calls)

    def closest(arrivals_s: np.ndarray, within: Window, lasting_s: float) -> Candidate:
        if tick_s > FINEST_TICK_S:  # a replay would have wider clumps than there were
            return simple_traffic(arrivals_s, within, tick_s)
        return closest_traffic(alone, logged_candidates(arrivals_s, within, lasting_s), within, arrivals_s)

    arrivals_s = window.holding(requests_s(calls, trigger))
    traffic, how = closest(arrivals_s, window, horizon_s)
    candidate = traffic, f"{counted(len(arrivals_s), 'request')} in {seconds(window.span_s)}; {how}"
    if len(function.current) < len(calls):  # the calls of older code are no test of this one
        calls = calls[function.current]
        window = Window.around(current_s := requests_s(calls, trigger))
        traffic, _ = closest(arrivals_s := window.holding(current_s), window, window.span_s)
    return candidate, Backtest(window, arrivals_s, traffic, _logged_figures(calls, trigger))


def _from_counts(function: FunctionFit, alone: Scenario, window: Window) -> tuple[Candidate, Backtest]:
    observed, trigger, metrics = function.observed, function.trigger, function.observed.metrics
    is_batched = isinstance(trigger, Batched)
    logged_s = requests_s(observed.calls[:0] if is_batched else observed.calls, trigger)
    offered, logged = offered_of(metrics, trigger), column(metrics, "Logged")
    recorded = counts_in(window, metrics, offered, logged_s)
    # The chance that another request of a logged one's period was logged too.
    logged_share = max(logged @ (logged - 1) / max(logged @ (offered - 1), 1), 1e-3)
    clumping = logged_clumping(logged_s, observed.windows, logged_share)
    tested, figures = _tested_part(observed, window)
    traffic, how = closest_traffic(alone, counted_candidates(recorded, window.start_s, clumping), tested, figures)
    if len(function.current) < len(observed.calls):  # the metrics of older code are no test of this one
        figures = {"mean_duration_s": observed.calls.duration_ms[function.current].mean() / 1000}
    evidence = f"the metrics count {counted(sum(recorded.counts), 'request')} in {seconds(window.span_s)}; {how}"
    return (traffic, evidence), Backtest(tested, recorded, traffic, figures)


def _tested_part(observed: Observed, window: Window) -> tuple[Window, dict[str, float]]:
    """The time to simulate, and its figures. A busy first day is enough, unless later days have throttles."""
    day = Window(window.start_s, DAY_S)
    is_within = observed.metrics["time_s"] < day.start_s + day.span_s
    calls = observed.calls[observed.calls.start_s < day.start_s + day.span_s]
    first_day = replace(observed, metrics=observed.metrics[is_within], calls=calls)
    if window.span_s > DAY_S and (first_day.invocations or 0) > BUSY_DAY and first_day.throttles == observed.throttles:
        return day, _measured_figures(first_day)
    return window, _measured_figures(observed)


def _logged_figures(calls: Calls, trigger: Trigger) -> dict[str, float]:
    figures: dict[str, float] = {"invocations": len(calls)}
    if (calls.start_kind >= 0).all():
        figures["first_invocations"] = calls.started(*FIRST_KINDS).sum()
        figures["cold_starts"] = calls.started(*COLD_KINDS).sum()
    if (calls.outcome >= 0).all():
        figures |= {} if calls.errors_hidden.any() else {"errors": calls.failed.sum()}
        figures["timeouts"] = calls.ended("timeout").sum()
    if tick_of(calls) == FINEST_TICK_S:
        figures["peak_concurrency"] = peak_concurrency(calls.start_s, calls.end_s)
    figures["mean_duration_s"] = calls.duration_ms.mean() / 1000
    if isinstance(trigger, Sync) and not trigger.gateway:  # other requests also wait where no log sees them
        figures["latency_p99_s"] = quantile(calls.waited_ms[~calls.failed] / 1000, 0.99)
    return figures


def _measured_figures(observed: Observed) -> dict[str, float]:
    figures = {
        "invocations": observed.invocations,
        "errors": observed.errors if observed.has("Errors") else None,
        "throttles": observed.throttles,
        "peak_concurrency": column(observed.metrics, "ConcurrentExecutions").max() or None,
        "mean_duration_s": mean_duration_s(observed.metrics) or None,
    }
    return {name: value for name, value in figures.items() if value is not None}


def _why_rate_is_unknown(function: FunctionFit) -> str | None:
    """Why the requests that were counted may not be all that came."""
    observed, trigger = function.observed, function.trigger
    if isinstance(trigger, Batched):
        if messages_of(observed.metrics).any():
            return None
        return f"a log shows batches, and not their records or when those came; {_how_to_count(trigger)}"
    if not observed.is_whole and not observed.has("Invocations"):
        return f"the log is a sample, or has holes; {COUNT_REQUESTS}"
    may_hide_throttles = observed.throttles is None and len(observed.calls) and not observed.sampled
    if may_hide_throttles and (ceiling := ceiling_of(observed.calls)):
        return f"a limit held the function at {ceiling:,}, and what it turned away left no log; {COUNT_REQUESTS}"
    return None


def _how_to_count(trigger: Batched) -> str:
    if isinstance(trigger, SQS):
        return "export the Sum of the queue's NumberOfMessagesSent too"
    if isinstance(trigger, Stream) and trigger.poll_s == TABLE_STREAM_POLL_S:
        return (
            "a DynamoDB stream has no metric of its records, so use lambdalab collect, which counts its table's writes"
        )
    return "export the Sum of a Kinesis stream's IncomingRecords too, or write the records a second as the traffic"


def window_for(function: FunctionFit, all_requests_s: np.ndarray) -> Window:
    """The time that the function's exports cover. `all_requests_s` are the logged arrivals of every function."""
    observed = function.observed
    if is_counted(function):  # on the edges of the metrics' periods
        period_s, first_s = float(observed.metrics["period_s"].max()), observed.metrics["time_s"].iloc[0]
        start_s = first_s - period_s * math.ceil((first_s - observed.first_s) / period_s - 1e-6)
        periods = max(round((observed.last_s - start_s) / period_s), 1)
        return Window(start_s, period_s * periods - _unfinished_s(function))
    if observed.states_period:
        return Window(observed.first_s, observed.last_s - observed.first_s)
    own_s = requests_s(observed.calls, function.trigger)
    first_s, last_s = next(span for span in observed.spans if span[1] >= observed.calls.start_s[0])
    last_s -= _unfinished_s(function)
    shared = (all_requests_s >= min(first_s, own_s[0])) & (all_requests_s <= max(last_s, own_s[-1]))
    return Window.around(all_requests_s[shared])


def _unfinished_s(function: FunctionFit) -> float:
    """How much of the end of its exports was still filling, or holds only the end of earlier requests."""
    observed, metrics = function.observed, function.observed.metrics
    if metrics.empty or observed.states_period or metrics["period_s"].isna().any():
        return 0
    period_s = float(metrics["period_s"].max())
    # CloudWatch leaves out the periods in which nothing happened.
    empty = max(round((observed.last_s - metrics["time_s"].iloc[-1]) / period_s) - 1, 0)
    return period_s * unfinished_periods(np.append(offered_of(metrics, function.trigger), np.zeros(empty)))
