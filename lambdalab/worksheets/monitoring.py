"""What a dashboard shows of a spike, against what its callers get."""

import math

import pandas as pd

import lambdalab as ll
from lambdalab import plot
from lambdalab.support import checks
from lambdalab.support.formats import counted, number, percent, rounded
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, UNLIMITED, Answer, Duration

_PERIOD_S = 300
_MOST_PER_S = 50_000


def success_rates(metrics: pd.DataFrame) -> pd.DataFrame:
    """For each row of metrics, the share of all calls that succeeded, and the share of those that ran."""
    succeeded = metrics.Invocations - metrics.Errors
    return pd.DataFrame(
        {
            "What callers get": succeeded / (metrics.Invocations + metrics.Throttles),
            "What the dashboard shows": succeeded / metrics.Invocations,
        }
    )


def answer(
    rate_per_s: float,
    spike_per_s: float,
    spike_s: float,
    reserved: int | None,
    error_rate: float,
    duration_s: Duration,
    init_s: Duration,
    seed: int = 0,
) -> Answer:
    """Five minutes of the usual traffic, and then the five in which the spike starts."""
    checks.within(0, _MOST_PER_S, rate_per_s=rate_per_s, spike_per_s=spike_per_s)
    checks.positive(spike_s=spike_s)
    start_s, end_s = 2 * _PERIOD_S, 2 * _PERIOD_S + min(spike_s, _PERIOD_S)  # the first period is for warming up
    rates = (rate_per_s, spike_per_s, spike_per_s, rate_per_s)
    api = ll.Function(
        traffic=ll.Ramp(at_s=(start_s, start_s, end_s, end_s), rate_per_s=rates),
        duration_s=duration_s,
        init_s=init_s,
        timeout_s=LONG_TIMEOUT_S,
        error_rate=error_rate,
        reserved=reserved,
    )
    account = ll.Account() if reserved is None else ll.Account(concurrency=UNLIMITED.concurrency)
    scenario = ll.Scenario(functions={"api": api}, account=account, horizon_s=3 * _PERIOD_S)
    minutes = ll.simulate(scenario, seed).metrics().set_index("time_s")[["Invocations", "Errors", "Throttles"]]
    minutes = minutes.reindex(range(_PERIOD_S, 3 * _PERIOD_S, 60), fill_value=0)
    rows = (
        minutes.groupby(minutes.index // _PERIOD_S)
        .sum()
        .set_axis(["Five minutes before", "Five minutes with the spike"])
    )
    rows = rows.join(success_rates(rows))
    before, (ran, _, refused, succeeded, shown) = rows.iloc[0], rows.iloc[1]

    if not ran + refused:
        sentences = ["No call came in the five minutes with the spike, so the dashboard is blank."]
    elif not ran:
        sentences = ["Every call in the five minutes with the spike is throttled, yet the dashboard shows no error."]
    elif not refused:
        sentences = [
            f"Nothing is throttled in the spike, so the dashboard's success rate of {percent(shown)} is right."
        ]
    else:
        sentences = [
            f"In the five minutes with the spike, {percent(1 - succeeded)} of calls fail, but the dashboard shows a "
            f"success rate of {percent(shown)}.",
            f"The dashboard leaves out {counted(refused, 'throttled call')}.",
        ]
    share = before.Throttles / max(before.Throttles + before.Invocations, 1)
    if share:
        sentences.append(f"Even before the spike, {percent(share)} of calls are throttled.")
    if spike_s < _PERIOD_S and spike_per_s > rate_per_s:
        flattened = rate_per_s + (spike_per_s - rate_per_s) * spike_s / _PERIOD_S
        sentences.append(
            f"On a five-minute graph, the spike of {number(spike_per_s)} calls a second looks like "
            f"{number(flattened)} a second."
        )
    if noisy := rounded(-math.expm1(-error_rate * 60 * rate_per_s * (1 - share)), 3):
        sentences.append(f"Even on a normal day, {percent(noisy)} of minutes have at least one error.")

    drawn = success_rates(minutes).set_axis(range(-5, 5))
    labels = "Time from the start of the spike (min)", "Calls that succeed"
    ax = plot.series(drawn, *labels, style="steps", colour=["simulated", "ink"], percent=True)
    ax.patches[0].set_linewidth(3)
    ax.patches[1].set(linewidth=1.3, linestyle=(0, (2, 2)))
    plot.legend(ax)
    figure = plot.show(
        ax,
        alt="For each minute, the share of calls that succeeded and the dashboard's success rate.",
        caption=f"Simulated, with a concurrency limit of {account.concurrency if reserved is None else reserved:,}. "
        "If a minute has no calls, the lines have a gap there.",
    )
    headings = ["Throttled calls", "Real success rate", "Dashboard's success rate"]
    columns = dict(zip(rows.columns[2:], headings, strict=True))
    table = plot.table(rows.rename_axis("Period"), dict.fromkeys(rows.columns[3:], percent), columns=columns)
    return Answer(sentences, figure, [table], rows)
