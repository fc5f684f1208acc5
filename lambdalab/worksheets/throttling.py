"""The concurrency limit that some traffic needs."""

import math

import numpy as np
import pandas as pd
from scipy.stats import poisson

import lambdalab as ll
from lambdalab import plot, theory
from lambdalab.aws.limits import ACCOUNT_CONCURRENCY, REQUESTS_PER_UNIT_S, UNRESERVED_FLOOR
from lambdalab.support import checks
from lambdalab.support.formats import number, percent
from lambdalab.worksheets.answers import (
    LONG_TIMEOUT_S,
    MOST_REQUESTS,
    UNLIMITED,
    Answer,
    Duration,
    mean_duration_s,
    settled,
)

_PERIODS = 5  # of a run, each at least two durations long
_FORMULA, _GROUPS = "Erlang B formula", "Arriving in groups of six"


def answer(rate_per_s: float, duration_s: Duration, target_share: float, seed: int = 0) -> Answer:
    """The least limit that throttles at most `target_share` of random arrivals, and what other limits would do."""
    checks.open_chance(target_share=target_share)
    api = ll.Function(duration_s=duration_s, timeout_s=LONG_TIMEOUT_S, traffic=ll.Poisson(rate_per_s=rate_per_s))
    mean_s = mean_duration_s(api.duration_s)
    load = theory.mean_concurrency(rate_per_s, mean_s)
    for_peaks = max(theory.erlang_b_limit(load, target_share), 1)
    for_rate = math.ceil(poisson.ppf(1 - target_share, rate_per_s) / REQUESTS_PER_UNIT_S)
    enough = max(for_peaks, for_rate)
    at_mean = max(math.ceil(round(load, 6)), 1)

    limits = np.unique(np.linspace([at_mean, enough], [enough, enough + abs(enough - at_mean) + 6], 4).round()).astype(
        int
    )
    rows = pd.DataFrame({_FORMULA: [theory.erlang_b(load, limit) for limit in limits]}, index=limits)
    period_s = max(2 * mean_s, 2, 20_000 / rate_per_s) if rate_per_s else math.inf
    if simulated := rate_per_s * period_s * _PERIODS <= MOST_REQUESTS and period_s < 1e7:
        scenario = ll.Scenario(functions={"api": api}, account=UNLIMITED, horizon_s=_PERIODS * period_s)
        arrivals = {"Arriving one by one": api.traffic, _GROUPS: ll.Clumps(rate_per_s=rate_per_s, size=6)}

        def throttled(limit: int, traffic: str) -> float:
            limited = scenario.replace({"api.reserved": limit, "api.traffic": arrivals[traffic]})
            sums = settled(ll.simulate(limited, seed, period_s))
            return sums.Throttles / (sums.Throttles + sums.Invocations)

        runs = ll.sweep(throttled, {"limit": limits.tolist(), "traffic": list(arrivals)}, jobs=1)
        rows = rows.join(runs.pivot(index="limit", columns="traffic", values="value")[list(arrivals)])

    sentences = [
        f"A limit of {enough:,} keeps throttles under {percent(target_share)} of requests, if they arrive one by one.",
        f"Your average concurrency is {number(load)}.",
    ]
    if for_rate > for_peaks:
        sentences.append(
            f"A limit of {for_peaks:,} would cover the peaks of concurrency. You need more because of the request "
            f"rate limit: Lambda allows {REQUESTS_PER_UNIT_S} requests a second for each unit of concurrency, and "
            "some seconds are busier than the average."
        )
    elif at_mean < enough:
        bound = "at least" if at_mean < for_rate else "about"  # the formula ignores the request rate limit
        sentences.append(
            f"A limit of {at_mean:,} would throttle {bound} {percent(rows[_FORMULA][at_mean])} of requests."
        )
    if simulated and (grouped := rows[_GROUPS][enough]) > target_share:
        sentences.append(
            f"If requests arrive in groups of six, a limit of {enough:,} still throttles {percent(grouped)} of them."
        )
    if enough + UNRESERVED_FLOOR > ACCOUNT_CONCURRENCY:
        sentences.append(
            f"To reserve that much, ask for an account quota of at least {enough + UNRESERVED_FLOOR:,}. "
            f"The default quota is {ACCOUNT_CONCURRENCY:,}."
        )

    ax = plot.series(
        rows,
        "Concurrency limit",
        "Requests throttled",
        style=[":", "o-", "s-"],
        colour=["theory", *plot.SERIES],
        percent=True,
    )
    plot.reference(ax, "advised limit", x=enough)
    basis = (
        "The solid lines are simulated. One of them may cover the formula's dotted line."
        if simulated
        else "This traffic was not simulated."
    )
    if for_rate > limits.min():
        basis = f"The lowest limits also hit the request rate limit, which the Erlang B formula ignores. {basis}"
    figure = plot.show(
        ax,
        alt="The share of requests throttled against the limit.",
        caption=f"The share of your requests that each limit would throttle, with no cold starts. {basis}",
    )
    table = plot.table(rows.rename_axis("Concurrency limit"), _share, caption="The share of requests throttled.")
    return Answer(sentences, figure, [table], rows)


def _share(share: float) -> str:
    return "under 0.0001%" if 0 < share < 1e-6 else percent(share)
