"""How many of a function's callers wait for a cold start, and for how long."""

import pandas as pd

import lambdalab as ll
from lambdalab import plot, theory
from lambdalab.aws.limits import INIT_CAP_S
from lambdalab.support import checks
from lambdalab.support.finding import P99_SHARE
from lambdalab.support.formats import number, percent, rounded, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, UNLIMITED, Answer, Duration, mean_duration_s

_FEWEST_REQUESTS, _MOST_REQUESTS = 20_000, 3_000_000  # in a run
_LEAST_S = 4 * 3600  # two lifetimes of an environment
_LONGEST_S = 1e8


def cold_share(rate_per_s: float, duration_s: Duration, init_s: Duration, idle_s: float, seed: int) -> float:
    """The simulated share of random arrivals that start cold, once the function has been running for a while."""
    settling_s = _settling_s(duration_s, init_s, idle_s)
    traffic = ll.Poisson(rate_per_s=rate_per_s)
    api = ll.Function(duration_s=duration_s, init_s=init_s, timeout_s=LONG_TIMEOUT_S, traffic=traffic)
    horizon_s = min(settling_s + max(_LEAST_S, settling_s, _FEWEST_REQUESTS / rate_per_s), _LONGEST_S)
    scenario = ll.Scenario(functions={"api": api}, account=UNLIMITED, platform=ll.Platform(idle_s=idle_s))
    # One seed gives both runs the same start, so their difference is what came after it.
    start, whole = (
        ll.simulate(scenario.replace({"horizon_s": end_s}), seed, period_s=end_s).totals()["api"]
        for end_s in (settling_s, horizon_s)
    )
    return (whole["cold_starts"] - start["cold_starts"]) / (whole["invocations"] - start["invocations"])


def simulated_rate(rate_per_s: float, duration_s: Duration, init_s: Duration, idle_s: float) -> tuple[float, str]:
    """The rate, or the highest at which `cold_share` is quick; and a sentence to say so."""
    checks.within(1e-6, 1e9, rate_per_s=rate_per_s)
    settling_s = _settling_s(duration_s, init_s, idle_s)
    most_per_s = rounded(_MOST_REQUESTS / (settling_s + max(_LEAST_S, settling_s)), 1)
    if rate_per_s <= most_per_s:
        return rate_per_s, ""
    return most_per_s, "This page does not simulate a higher rate. More traffic generally makes cold starts rarer."


def _settling_s(duration_s: Duration, init_s: Duration, idle_s: float) -> float:
    """Long enough for most of the first seconds' spare environments to go."""
    return 6 * idle_s + 4 * (mean_duration_s(duration_s) + mean_duration_s(init_s))


def answer(rate_per_s: float, duration_s: Duration, init_s: Duration, idle_min: float, seed: int = 0) -> Answer:
    """The share of cold starts at this traffic and at others, the wait, and what a deployment does."""
    checks.positive(idle_min=idle_min)
    own_per_s, capped = simulated_rate(rate_per_s, duration_s, init_s, 60 * idle_min)
    rates = sorted({own_per_s, *(rate for rate in (1e-4, 1e-3, 3e-3, 0.01, 0.1, 1) if abs(rate / own_per_s - 1) > 0.2)})
    runs = ll.sweep(lambda rate: cold_share(rate, duration_s, init_s, 60 * idle_min, seed), {"rate": rates}, jobs=1)
    rows = pd.DataFrame({"Cold starts": runs.value.to_numpy()}, index=pd.Index(rates, name="Requests a second"))
    share, warm_s, start_s = rows["Cold starts"][own_per_s], mean_duration_s(duration_s), mean_duration_s(init_s)
    wait_s = theory.cold_wait_s(start_s, warm_s)

    sentences = [
        f"At {number(own_per_s)} requests a second, {percent(share) if share else 'none'} of the simulated requests "
        "have a cold start.",
        capped,
        f"A request with a cold start takes about {seconds(wait_s)}, and any other request takes {seconds(warm_s)}.",
        "Because more than 1% of requests have a cold start, your p99 latency includes the wait."
        if share > P99_SHARE
        else "Because at most 1% of requests have a cold start, your p99 latency does not show the wait.",
    ]
    if start_s > INIT_CAP_S:
        sentences.append(
            f"An init of {seconds(start_s)} is longer than the {INIT_CAP_S:g} s that Lambda allows, so Lambda runs it "
            f"again as part of the first request. If the function's timeout is below {seconds(start_s + warm_s)}, "
            "requests keep timing out."
        )
    if (meanwhile := rate_per_s * theory.cold_wait_s(start_s)) >= 2:
        sentences.append(
            f"After a deployment, at {number(rate_per_s)} requests a second, about {meanwhile:,.0f} more requests "
            "arrive before the first init ends. Each of these requests has a cold start too, or is throttled if your "
            "concurrency limit is reached."
        )

    label = "Requests with a cold start"
    ax = plot.series(
        rows["Cold starts"],
        "Requests a second (logarithmic scale)",
        label,
        style="o-",
        colour="cold",
        percent=True,
        log="x",
    )
    ax.plot(own_per_s, share, "o", markersize=13, markerfacecolor="none", color=plot.COLOURS["ink"])
    caption = (
        f"The ring marks {number(own_per_s)} requests a second, and the other points show other amounts of traffic. "
        f"Simulated, with requests at random times and an idle limit of {idle_min:g} minutes."
    )
    figure = plot.show(ax, alt="The share of calls that start cold against traffic.", caption=caption)
    return Answer(sentences, figure, [plot.table(rows, percent, columns={"Cold starts": label})], rows)
