"""A report's data, from reconciled logs and metrics."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lambdalab.advice.findings.data import FunctionData, InvocationCounts, ReportData, metrics_by_function
from lambdalab.advice.findings.logged_usage import logged_usage, mean_times_ms, without_provisioned
from lambdalab.aws.prices import MONTH_S, Prices
from lambdalab.logs import totals
from lambdalab.observations.calls import FATAL, Calls
from lambdalab.observations.coverage import DAY_S, WHOLE_DAY_SHARE
from lambdalab.observations.deployments import revisions
from lambdalab.observations.observed import Observed
from lambdalab.observations.reconcile import Observations, notes_about
from lambdalab.observations.settings import (
    PerFunction,
    declared,
    least_provisioned,
    measured_provisioned,
    outlasting,
    per_function,
    proved_timeout_s,
    with_provisioned,
)
from lambdalab.simulation.cost import Usage
from lambdalab.support.formats import IF_AS_BUSY, IF_IDLE, seconds
from lambdalab.templates.description import DeclaredFunction

# Less than these, within a day, say nothing about a month.
SHORTEST_SPAN_S = 900.0
FEWEST_FOR_A_MONTH = 20


def data_from_logs(
    observations: Observations,
    prices: Prices,
    timeout_s: PerFunction[float] = None,
    architecture: PerFunction[str] = None,
    provisioned: PerFunction[int] = None,
    rest_of_day: PerFunction[str] = None,
) -> ReportData:
    """The settings that are not given come from the template, if there is one."""
    names, exported = observations.functions.keys(), metrics_by_function(observations.metrics)
    template = observations.template
    timeouts_s = declared(template, "timeout_s", names) | per_function("timeout_s", timeout_s, names)
    architectures = declared(template, "architecture", names) | per_function("architecture", architecture, names)
    held = declared(template, "provisioned", names) | per_function("provisioned", provisioned, names)
    rests = per_function("rest_of_day", rest_of_day, names)

    summed = _totals(observations)
    functions, caveats, of_the_bill, ranges_usd = [], {}, {}, []
    for name, one in observations.functions.items():
        if name not in held and (measured := measured_provisioned(one.metrics)):
            held[name] = measured
        count = int(held[name]) if name in held else least_provisioned(one.calls)
        calls = with_provisioned(one.calls) if count else one.calls
        chip = architectures.get(name, "x86_64")
        usage = logged_usage(calls, calls, one.invocations or 0, one.mean_duration_ms(), chip, count, one.covered_s)
        now = calls[revisions(calls)[0]]
        count_now = count if name in held or now.provisioned.any() else 0
        is_part_of_day = one.share_of_day < WHOLE_DAY_SHARE
        rest = rests.get(name) if is_part_of_day else "same"
        least, most = (
            _month(one, calls, now, chip, count_now, rest or end) if _shows_a_month(one, count_now, summed) else None
            for end in ("idle", "same")
        )
        month = most if rest else None
        data = FunctionData(
            name,
            calls,
            exported.get(name, {}),
            _counts(one),
            prices,
            usage,
            month,
            timeout_s=timeouts_s.get(name) or proved_timeout_s(calls),
            provisioned=count_now,
            without_provisioned=without_provisioned(now, most) if most and count_now else None,
            errors_among=one.errors_among,
            has_callers=_may_have_callers(template.functions.get(name) if template else None),
            month_if=(IF_IDLE if rest == "idle" else IF_AS_BUSY) if is_part_of_day else "",
            most_month=most,
        )
        functions.append(data)
        ranges_usd.append([end.cost_usd(prices) if end else math.nan if usage else 0 for end in (least, most)])
        caveats[name] = list(_caveats(data, one, name in timeouts_s, name in held))
        of_the_bill[name] = list(_bill_assumptions(data, name in architectures, name in held))
        if most and len(now) < len(calls):
            of_the_bill[name].append("The monthly cost is that of the code and memory size that ran last")

    low_usd, high_usd = np.sum(ranges_usd, axis=0).tolist()
    return ReportData(
        functions,
        observations.invocations,
        observations.metrics,
        summed,
        [*observations.notes, *notes_about(caveats)],
        observations.first_s,
        observations.last_s,
        (low_usd, high_usd) if low_usd < high_usd else None,
        assumptions=notes_about(of_the_bill),
        template=template,
    )


def _shows_a_month(one: Observed, provisioned: int, totals: dict[str, Any]) -> bool:
    enough = (totals["invocations"] or 0) >= FEWEST_FOR_A_MONTH or one.covered_s >= DAY_S or provisioned > 0
    knows_pace = one.has("Invocations") or not one.sampled
    return len(one.calls) > 0 and one.covered_s >= SHORTEST_SPAN_S and enough and knows_pace


def _month(
    one: Observed, calls: Calls, now: Calls, architecture: str, provisioned: int, rest_of_day: str
) -> Usage | None:
    """A month of what runs `now`."""
    mean_ms = one.mean_duration_ms(now.start_s[0] if len(now) < len(calls) else -math.inf)
    requests = one.invocations_per_s(rest_of_day) * MONTH_S
    return logged_usage(calls, now, requests, mean_ms, architecture, provisioned, MONTH_S)


def _counts(one: Observed) -> InvocationCounts:
    return InvocationCounts.of(one.calls)._replace(
        invocations=one.invocations, errors=one.errors, throttles=one.throttles
    )


def _may_have_callers(function: DeclaredFunction | None) -> bool:
    kinds = {trigger.kind for trigger in function.triggers} if function else set()
    return not kinds or not kinds <= {"async", "sqs", "stream"}


def _totals(observations: Observations) -> dict[str, Any]:
    """The tables' own totals, with the reconciled figure wherever both could give one."""
    invocations, metrics, functions = observations.invocations, observations.metrics, observations.functions.values()
    summed = (totals(metrics) if len(metrics) else {}) | (totals(invocations) if len(invocations) else {})
    summed["logged_invocations"] = len(invocations)
    for key in ("invocations", "errors"):
        known = [count for one in functions if (count := getattr(one, key)) is not None]
        summed[key] = sum(known) if known else None
    if not len(invocations) or not len(metrics):
        return summed
    if summed["invocations"] == len(invocations) and summed["errors"] is not None:
        summed["handler_errors"] = summed["errors"] - int(invocations["outcome"].isin(FATAL).sum())
        return summed
    duration_ms = billed_ms = 0.0
    for one in functions:
        if one.invocations:
            own_ms, extra_ms = mean_times_ms(one.calls, one.calls, one.mean_duration_ms())
            duration_ms += one.invocations * own_ms
            billed_ms += one.invocations * (own_ms + extra_ms)
    sums = {"sum_duration_ms": duration_ms, "sum_billed_ms": billed_ms}
    return (
        summed | {"handler_errors": None} | {key: None if math.isnan(ms) else round(ms, 3) for key, ms in sums.items()}
    )


def _caveats(data: FunctionData, one: Observed, timeout_given: bool, provisioned_given: bool) -> Iterator[str]:
    calls, usage = data.calls, data.usage
    if not len(calls):
        yield "Metrics do not show cold starts, memory, repeated events or cost; logs do"
        return
    if data.counts.errors is None and not calls.errors_hidden.any():  # else the log's own notes say why
        yield "This log cannot show a handler's exceptions, so errors are unknown; add an export of the Errors metric"
    if data.counts.throttles is None:
        yield "Logs do not show throttles; add an export of the Throttles metric"
    if not data.timeout_s:
        yield "The timeout is unknown, so durations were not checked against it; give --timeout"
    elif timeout_given and outlasting(calls, data.timeout_s):
        yield "Some invocations succeeded after the timeout that you gave: it was once longer, or it is wrong"
    if (calls.environment < 0).all():
        yield "Memory growth was not checked: that needs the names of the log streams"
    if not usage:
        return
    if data.most_month and not data.month:
        yield "Only part of a day is covered, so a month is a range; give --rest-of-day idle or --rest-of-day same"
    elif not data.month:
        wanted = (
            "the Invocations metric"
            if one.sampled
            else f"{FEWEST_FOR_A_MONTH} invocations over {seconds(SHORTEST_SPAN_S)}"
        )
        yield f"There is too little to judge a month's cost: that needs {wanted}"
    if calls.provisioned.any() and not usage.provisioned_held_gb_s and not provisioned_given:
        yield "The bill lacks the charge for holding provisioned concurrency: that needs timestamps"
    elif data.provisioned and not provisioned_given:
        yield (
            f"Provisioned concurrency is taken to be {data.provisioned:,} throughout, the most seen in service at "
            "once; give --provisioned if it is not"
        )


def _bill_assumptions(data: FunctionData, architecture_given: bool, provisioned_given: bool) -> Iterator[str]:
    calls, usage = data.calls, data.usage
    if not len(calls) or not usage:
        return
    if not architecture_given and not usage.edge:
        yield "Prices assume x86_64; give --architecture arm64 if that is wrong"
    versions_ahead = {version for version, _ in calls[calls.started("preinitialised")].by("version")}
    if not provisioned_given and not data.provisioned and versions_ahead - {"$LATEST"}:
        yield "Inits done ahead may mean provisioned concurrency, which is not in the bill; if so, give --provisioned"
    yield "The bill for logs counts the lines that Lambda itself writes, and not the handler's own"
    if usage.snapstart_restored_gb:
        yield "The bill has SnapStart's cache and restore fees, which Java does not pay"
