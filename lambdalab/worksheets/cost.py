"""The cheapest memory and provisioned concurrency for a latency target."""

from typing import cast

import pandas as pd

import lambdalab as ll
from lambdalab import plot
from lambdalab.model.traffic import DAY_S
from lambdalab.plot.outputs import Html
from lambdalab.support import checks
from lambdalab.support.formats import dollars, number, percent, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, Answer, Duration, mean_duration_s

_MOST_REQUESTS = 400_000  # in each of a search's many runs
_MOST_IN_FLIGHT = 50_000
_SETTINGS = {
    "memory_mb": ("Memory (MB)", number),
    "provisioned": ("Provisioned concurrency", number),
    "reserved": ("Reserved concurrency", number),
    "latency_p99_s": ("p99 latency", seconds),
    "cold_share": ("Requests with a cold start", percent),
    "throttle_share": ("Requests throttled", percent),
    "monthly_usd": ("Cost a month", dollars),
}


def answer(
    rate_per_s: float,
    duration_s: Duration,
    init_s: Duration,
    memory_mb: int,
    memory_used_mb: float,
    cpu_share: float,
    target_p99_s: float,
    seed: int = 0,
) -> Answer:
    """What `recommend` finds for a function with a daily cycle, or with steady traffic if a day has too many calls."""
    checks.within(1e-7, 1e6, rate_per_s=rate_per_s)
    checks.within(0, _MOST_IN_FLIGHT, **{"rate_per_s times duration_s": rate_per_s * mean_duration_s(duration_s)})
    daily = rate_per_s * DAY_S <= _MOST_REQUESTS
    function = ll.Function(
        traffic=ll.Daily(rate_per_s=rate_per_s, swing=0.5) if daily else ll.Poisson(rate_per_s=rate_per_s),
        duration_s=duration_s,
        init_s=init_s,
        memory_mb=memory_mb,
        memory_used_mb=memory_used_mb,
        cpu_share=cpu_share,
        timeout_s=LONG_TIMEOUT_S,
    )
    horizon_s = (
        DAY_S
        if daily
        else max(_MOST_REQUESTS / 4 / rate_per_s, 5 * (mean_duration_s(duration_s) + mean_duration_s(init_s)))
    )
    scenario = ll.Scenario(functions={"your function": function}, horizon_s=horizon_s)
    advice = cast("ll.Recommendation", ll.recommend(scenario, target_p99_s, seed=seed, jobs=1))
    sentences = [advice.headline, advice.reason]
    if not daily:
        sentences.append(
            "A whole day has too many requests to simulate on this page, so this answer assumes steady traffic. "
            "Run it again with the rate of your busiest hour."
        )
    figure = plot.show(
        plot.frontier({"Other settings tried": advice}),
        alt="The monthly price against the p99 latency, with the target as a dashed line.",
        caption="Each point is one choice of memory and provisioned concurrency, and only some of the choices tried "
        "are shown. A lower p99 latency costs more. "
        "The search recommends the cheapest choice that it found to the left of the target. Simulated on x86_64"
        + (", with traffic that rises and falls by 50% during the day." if daily else "."),
    )
    return Answer(sentences, figure, [settings_table({"": advice})], advice.summary)


def settings_table(plans: dict[str, ll.Recommendation]) -> Html:
    """Settings and results side by side, as now and as advised, for each of some named recommendations."""
    columns = {
        f"{name} {'as now' if setting == 'today' else 'advised'}".strip().capitalize(): {
            label: None if pd.isna(row[key]) else spell(row[key]) for key, (label, spell) in _SETTINGS.items()
        }
        for name, plan in plans.items()
        for setting, row in plan.summary.iterrows()
    }
    table = pd.DataFrame(columns)
    if any(map(_turns_on_snapstart, plans.values())):
        changes = [
            "turn on" if setting != "today" and _turns_on_snapstart(plan) else None
            for plan in plans.values()
            for setting in plan.summary.index
        ]
        table = pd.concat([table[:3], pd.DataFrame([changes], ["SnapStart"], table.columns), table[3:]])
    prices = ll.Prices()
    caption = f"Simulated. Prices are for {prices.region} in {prices.date}, without the free tier."
    return plot.table(table, caption=caption)


def _turns_on_snapstart(plan: ll.Recommendation) -> bool:
    return bool(plan.set.get(f"{plan.function}.snapstart"))
