"""What each response to a slow dependency does to a queue's worker."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import lambdalab as ll
from lambdalab import plot
from lambdalab.aws.limits import SQS_MAX_VISIBILITY_S, SQS_MAXIMUM_CONCURRENCY
from lambdalab.model.distributions import mean_of
from lambdalab.simulation.simulate import simulate_variant
from lambdalab.support import checks
from lambdalab.support.formats import counted, number, percent, seconds
from lambdalab.worksheets.answers import LONG_TIMEOUT_S, MOST_REQUESTS, Answer, Duration

PERIOD_S = 20
_SLOW_S, _REACTION_S = 120, 120
_NOTHING, _CAP = "Do nothing", "Cap"
_COLUMNS = {
    "errors": "Timeouts",
    "dead_letters": "Dead letters",
    "peak_concurrency": "Peak concurrency",
    "caught_up_min": "Time to catch up (min)",
}


def course(result: ll.Result) -> pd.DataFrame:
    """The `worker`'s successes and errors a second, its errors, concurrency and backlog, in each period."""
    metrics = result.metrics().query("function == 'worker'").set_index("time_s")
    period_s = metrics.period_s.max() if len(metrics) else PERIOD_S
    metrics = metrics.select_dtypes("number").reindex(np.arange(0, result.scenario.horizon_s, period_s)).fillna(0)
    columns = {
        "done_per_s": (metrics.Invocations - metrics.Errors) / period_s,
        "errors_per_s": metrics.Errors / period_s,
        "errors": metrics.Errors,
        "concurrency": metrics.ConcurrentExecutions,
        "backlog": metrics.ApproximateNumberOfMessagesVisible,
        "age_s": metrics.ApproximateAgeOfOldestMessage,
    }
    return pd.DataFrame(columns).rename_axis("time_s").reset_index()


def harm(result: ll.Result, since_s: float) -> pd.Series:
    """The `worker`'s summary, its greatest backlog, and the minutes from `since_s` until it had caught up.

    It has caught up in the first period in which no waiting message is older than a period. NaN if it never does.
    """
    rows = course(result)
    caught_up_s = rows.time_s[(rows.time_s >= since_s) & (rows.age_s < PERIOD_S)].min()
    more = {"backlog": rows.backlog.max(), "caught_up_min": (caught_up_s - since_s) / 60}
    return pd.concat([result.summary().loc["worker"], pd.Series(more)])


def draw_invocations(rows: pd.DataFrame, axes: Sequence[Axes]) -> None:
    """Draw the outcomes and the concurrency of a `course` on two panels."""
    rows = rows.set_index(rows.time_s / 60)
    outcomes = {"Successes": rows.done_per_s, "Timeouts": rows.errors_per_s}
    plot.series(outcomes, "", "Invocations\na second", style="steps", colour=["success", "timeout"], ax=axes[0])
    plot.series(rows.concurrency, "Time (min)", "Worker's\nconcurrency", style="steps", colour="warm", ax=axes[1])


def draw(rows: pd.DataFrame, axes: Sequence[Axes], slow_s: tuple[float, float]) -> None:
    """Draw a `course` on three panels, with the slowdown shaded. The last shows the age by which `harm` is judged."""
    for ax, label in zip(axes, ("Slowdown", "", ""), strict=True):
        ax.axvspan(slow_s[0] / 60, slow_s[1] / 60, color=plot.COLOURS["idle"], alpha=0.3, label=label)
    draw_invocations(rows, axes)
    age_min = (rows.age_s / 60).set_axis(rows.time_s / 60)
    plot.series(age_min, "Time (min)", "Age of oldest\nmessage (min)", style="steps", colour="simulated", ax=axes[2])


def answer(
    rate_per_s: float,
    latency_s: Duration,
    workers: int,
    slowdown: float,
    slow_min: float,
    timeout_s: float,
    max_receive_count: int,
    maximum_concurrency: int,
    seed: int = 0,
) -> Answer:
    """Slow a dependency down for a while, and try each response two minutes in. A batch is one message."""
    checks.within(0.001, 2000, rate_per_s=rate_per_s)
    checks.within(1, 10_000, slowdown=slowdown)
    checks.within(0.1, 1440, slow_min=slow_min)
    checks.whole(*SQS_MAXIMUM_CONCURRENCY, maximum_concurrency=maximum_concurrency)
    dependency = ll.Dependency(latency_s=latency_s, workers=workers)
    checks.positive(latency_s=(mean_s := mean_of(dependency.latency_s)))
    capacity_per_s = workers / mean_s

    longest_s = MOST_REQUESTS / rate_per_s
    slow_s = min(60 * slow_min, longest_s / 3)
    fixed_s = _SLOW_S + slow_s
    horizon_s = PERIOD_S * math.ceil(min(fixed_s + max(6 * slow_s, 1800), longest_s) / PERIOD_S)
    slow = ll.Change(at_s=_SLOW_S, until_s=fixed_s, set={"service.latency_s": _times(latency_s, slowdown)})
    paged_s = _SLOW_S + min(_REACTION_S, slow_s / 2)
    cap = ll.Change(at_s=paged_s, set={"worker.trigger.maximum_concurrency": maximum_concurrency})
    pause = ll.Change(at_s=paged_s, until_s=fixed_s, set={"worker.trigger.enabled": False})
    patient_s = min(10 * timeout_s, LONG_TIMEOUT_S)
    patient = {"worker.timeout_s": patient_s, "worker.trigger.visibility_timeout_s": 6 * patient_s}
    responses = {
        _NOTHING: [],
        f"Timeout of {patient_s:g} s": [ll.Change(at_s=paged_s, set=patient)],
        _CAP: [cap],
        "Pause": [pause],
        "Pause and cap": [pause, cap],
    }
    visibility_s = min(max(30, 6 * timeout_s), SQS_MAX_VISIBILITY_S)
    worker = ll.Function(
        traffic=ll.Poisson(rate_per_s=rate_per_s),
        trigger=ll.SQS(batch_size=1, visibility_timeout_s=visibility_s, max_receive_count=max_receive_count),
        steps=[ll.Step(uses="service", commits=True)],
        timeout_s=timeout_s,
    )
    calm = ll.Scenario(functions={"worker": worker}, dependencies={"service": dependency}, horizon_s=horizon_s)
    results = {
        name: simulate_variant(calm.replace({"changes": [slow, *changes]}), seed, PERIOD_S)
        for name, changes in responses.items()
    }
    rows = pd.DataFrame({name: harm(result, fixed_s) for name, result in results.items()}).T.astype(float)

    capped_per_s = maximum_concurrency / (mean_s + calm.platform.sqs_poller_overhead_s)
    sentences = [
        *_verdict(rows, rate_per_s / capacity_per_s, horizon_s - fixed_s),
        f"With a cap of {maximum_concurrency:,}, the worker handles only {number(capped_per_s)} messages a second and "
        "can never keep up. Raise the cap." * (capped_per_s <= rate_per_s < capacity_per_s),
        f"Only {seconds(slow_s)} of the slowdown was simulated. The whole slowdown would leave a larger backlog."
        * (slow_s < 60 * slow_min),
    ]
    axes = plot.panels(3)
    draw(course(results[_NOTHING]), axes, (_SLOW_S, fixed_s))
    figure = plot.show(
        axes[0].figure,
        alt="Successes, timeouts, concurrency and the age of the oldest message, with the slow minutes shaded.",
        caption="What happens to the worker if nobody responds. One simulated run.",
    )
    caption = (
        f"Each response starts {seconds(paged_s - _SLOW_S)} into the slowdown. Until then, the concurrency can be "
        "above the cap. The time to catch up runs from the dependency's recovery."
    )
    if rows.caught_up_min.isna().any():
        caption += f" A dash means that the worker is still behind {seconds(horizon_s - fixed_s)} later."
    table = plot.table(rows.rename_axis("Response"), {"caught_up_min": "{:.0f}"}, columns=_COLUMNS, caption=caption)
    return Answer(sentences, figure, [table], rows[list(_COLUMNS)])


def _times(duration_s: Duration, factor: float) -> Duration:
    """The same spread, so many times as long."""
    if isinstance(duration_s, int | float):
        return duration_s * factor
    return ll.Empirical(values=np.quantile(duration_s.sample(100_000), np.linspace(0.0005, 0.9995, 1000)) * factor)


def _verdict(rows: pd.DataFrame, busy_share: float, watched_s: float) -> list[str]:
    if busy_share >= 1:
        return [
            f"The dependency cannot keep up even on a good day: it gets {number(busy_share)} times as many calls as "
            "it can serve.",
            "The backlog keeps growing, however you respond.",
        ]

    def told(name: object) -> str:
        row = rows.loc[str(name)]
        if math.isnan(row.caught_up_min):
            ending = f"is still behind {seconds(watched_s)} after the recovery"
        elif row.caught_up_min:
            ending = f"catches up {seconds(60 * row.caught_up_min)} after the recovery"
        else:
            ending = "is not behind at the recovery"
        return f"has {counted(row.errors, 'timeout')} and {counted(row.dead_letters, 'dead letter')}, and it {ending}"

    # A response that catches up comes first, and then the fewest dead letters and timeouts.
    best = rows.assign(behind=rows.caught_up_min.isna()).sort_values(["behind", "dead_letters", "errors"]).index[0]
    nothing, better = rows.loc[_NOTHING], rows.loc[best]
    crowded = " or ".join(f"“{name}”" for name in rows.index[rows.throttles_account > 0])
    return [
        f"If nobody responds, the worker {told(_NOTHING)}.",
        f"With the response “{best}”, the worker {told(best)}."
        if better.errors < nothing.errors or better.dead_letters < nothing.dead_letters
        else "",
        f"With {crowded}, the worker uses up the account's concurrency, so other functions would be throttled."
        * bool(crowded),
        f"On a normal day, the dependency uses {percent(busy_share)} of its capacity.",
    ]
