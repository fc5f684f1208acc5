"""The figures of a recommendation, from seeds that the search did not use."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from lambdalab.advice.experiment import Changes
from lambdalab.advice.sample import Metric, Sample, interval_of
from lambdalab.advice.sizing.cheapest import RESTORE_S, WORTHWHILE_SHARE, Choice, choice_with_snapstart
from lambdalab.advice.sizing.question import Question, Size
from lambdalab.advice.sizing.recommendation import Alternative, Provisioning
from lambdalab.advice.sizing.schedule import cheapest_schedule
from lambdalab.advice.workload import cuts_schedule, is_part_of_day
from lambdalab.aws.limits import REQUESTS_PER_UNIT_S
from lambdalab.aws.prices import MONTH_S
from lambdalab.model.traffic import DAY_S
from lambdalab.simulation.cost import ITEMS, if_idle_usd
from lambdalab.support.finding import P99_SHARE
from lambdalab.support.formats import dollars, percent, seconds

FRONTIER_SIZES = 4
LEAST_GAIN_SHARE = 0.02  # a dearer point is on the frontier only if it is faster by this share


def if_rest_is_idle_usd(question: Question, sample: Sample) -> float:
    """A month in which each day is idle beyond the scenario's horizon."""
    return if_idle_usd(question.items_usd(sample.month()), question.scenario.horizon_s / DAY_S)


def summary(question: Question, settings: Mapping[str, Changes]) -> pd.DataFrame:
    """A row for each of some labelled settings."""
    rows = {label: _row(question, changes) for label, changes in settings.items()}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("setting")
    return table.astype({"reserved": "Int64", "account_concurrency": "Int64"})


def _row(question: Question, changes: Changes) -> dict[str, Any]:
    name, scenario, sample = question.name, question.experiment.variant(changes), question.experiment.confirmed(changes)
    p99_s = sample.latency_s("functions", name)
    slow_margin = sample.estimate(Metric("functions", name, "slow", limit_s=p99_s)).margin
    throttled = sample.estimate(Metric("functions", name, "throttles", "tries"))
    cost = interval_of([sum(question.items_usd(one.month).values()) for one in sample.replications])
    idle_usd = if_rest_is_idle_usd(question, sample) if is_part_of_day(question.scenario, name) else math.inf
    return {
        "memory_mb": scenario.functions[name].memory_mb,
        "provisioned": scenario.functions[name].most_provisioned(),
        "reserved": scenario.functions[name].reserved,
        "account_concurrency": scenario.account.concurrency,
        "latency_p99_s": p99_s,
        "latency_p99_s_low": sample.latency_s("functions", name, P99_SHARE + slow_margin),
        "latency_p99_s_high": sample.latency_s("functions", name, P99_SHARE - slow_margin),
        "throttle_share": throttled.mean,
        "throttle_share_low": max(throttled.low, 0),
        "throttle_share_high": min(throttled.high, 1),
        "failed_share": 1 - question.share(sample, "succeeded", "requests"),
        "cold_share": question.share(sample, "cold_starts"),
        "peak_concurrency": int(sample.most("functions", name, "peak_concurrency")),
        "monthly_usd": question.month_usd(sample),
        "monthly_usd_low": max(min(cost.low, idle_usd), 0),
        "monthly_usd_high": cost.high,
    }


def bill(question: Question, settings: Mapping[str, Changes]) -> pd.DataFrame:
    """A month, line by line, with a column for each of some labelled settings."""
    columns = {
        label: question.items_usd(question.experiment.confirmed(changes).month()) for label, changes in settings.items()
    }
    table = pd.DataFrame(columns, index=list(ITEMS))
    table = table[table.any(axis=1)]
    return pd.concat([table, table.sum().to_frame("total").T]).rename_axis("item")


def frontier(question: Question, choice: Choice | None) -> pd.DataFrame:
    """Of a spread of sizes, those that cope and that no other beats on both cost and p99."""
    name, variant = question.name, {**question.base, **(choice.variant if choice else {})}
    coping = question.judge(with_margin=False).holding_to(targets=()).for_search()
    samples = {}
    for size in _spread(question, has_snapshot=f"{name}.snapstart" in variant):
        changes = {**variant, **question.changes(size), **question.unlimited}
        if coping.copes(changes):
            sample_of = question.experiment.confirmed if size == question.today else question.experiment.run
            samples[size] = sample_of(changes)
    if question.holds_p99:
        samples[question.today] = question.experiment.confirmed(question.earlier)
    if choice:
        samples[choice.size] = question.experiment.confirmed(choice.changes)
    points = {size: (question.month_usd(one), one.latency_s("functions", name)) for size, one in samples.items()}
    rows, fastest_s = [], math.inf
    for size, (usd, p99_s) in sorted(points.items(), key=lambda point: (point[1][0], point[0])):
        recommended = choice is not None and size == choice.size
        if recommended or p99_s < (1 - LEAST_GAIN_SHARE) * fastest_s:
            rows.append((*size, usd, p99_s, recommended))
            fastest_s = min(fastest_s, p99_s)
    return pd.DataFrame(rows, columns=["memory_mb", "provisioned", "monthly_usd", "latency_p99_s", "recommended"])


def _spread(question: Question, has_snapshot: bool) -> set[Size]:
    """A few sizes, from the cheapest to the fastest. Whoever gave no target is not choosing between targets."""
    if question.holds_p99 or not (sizes_mb := question.sizes_mb):
        return set()
    counts = [0] if has_snapshot else question.provisioned_counts(question.unlimited)
    spaced_mb = {sizes_mb[round(len(sizes_mb) ** (step / (FRONTIER_SIZES - 1))) - 1] for step in range(FRONTIER_SIZES)}
    spread = {Size(size_mb, counts[0]) for size_mb in spaced_mb}
    if len(counts) > 1:
        peak = question.uncapped.most("functions", question.name, "peak_concurrency")
        spread |= {Size(sizes_mb[0], math.ceil(part * peak)) for part in (0.25, 0.5, 0.75)}
        spread |= {Size(size_mb, math.ceil(peak)) for size_mb in (sizes_mb[0], sizes_mb[-1])}
    return spread


def provisioning(question: Question, changes: Changes) -> Provisioning | None:
    """What the provisioned concurrency of some settings buys, against the same function without it."""
    name, scenario = question.name, question.experiment.workload(changes).own.scenario
    if not (count := scenario.functions[name].most_provisioned()) or cuts_schedule(scenario, name):
        return None
    held, without = (question.experiment.confirmed(one) for one in (changes, {**changes, f"{name}.provisioned": 0}))
    usage = held.month()[name]
    avoided = (question.share(without, "cold_starts") - question.share(held, "cold_starts")) * usage.requests
    extra_usd = question.month_usd(held) - question.month_usd(without)
    break_even = getattr(question.prices, usage.architecture).break_even
    call_s = question.share(held, "handler_s")
    most_busy = min(REQUESTS_PER_UNIT_S * call_s, 1) if question.is_rate_capped else 1
    requests_per_call = 1 / max(question.share(held, "invocations", "requests"), 1e-9)
    can_pay = call_s > 0 and break_even <= most_busy
    return Provisioning(
        provisioned=count,
        busy_share=usage.provisioned_busy_share,
        extra_usd=extra_usd,
        cold_starts_avoided=avoided,
        usd_per_cold_start=extra_usd / avoided if avoided > 0 else math.nan,
        break_even_busy_share=break_even,
        break_even_requests=break_even * count * MONTH_S / call_s * requests_per_call if can_pay else math.inf,
    )


def alternatives(question: Question, choice: Choice | None) -> Iterator[Alternative]:
    """What may do better than the answer, though only the code's owner can tell."""
    name = question.name
    answer = question.experiment.confirmed(choice.changes) if choice else None
    answer_usd = question.month_usd(answer) if answer else math.inf
    snapshot = choice_with_snapstart(question, choice) if question.function.offers_snapstart() is None else None
    if snapshot and snapshot.fits_account:
        sample, path = question.experiment.confirmed(snapshot.changes), f"{name}.snapstart"
        items_usd, p99_s = question.items_usd(sample.month()), sample.latency_s("functions", name)
        java_usd = sum(usd for item, usd in items_usd.items() if not item.startswith("snapstart"))
        if java_usd < (1 - WORTHWHILE_SHARE) * answer_usd:
            description = (
                f"SnapStart would meet the targets at {snapshot.size}, with a p99 of {seconds(p99_s)}. A month "
                f"would cost {dollars(java_usd)} on Java, where it is free, and {dollars(sum(items_usd.values()))} on "
                f"other runtimes that have it. That assumes a restore of {seconds(RESTORE_S.low)} to "
                f"{seconds(RESTORE_S.high)}. State the function's `runtime` to have it weighed as the answer."
            )
            free = snapshot.changes | {path: snapshot.changes[path] | {"charged": False}}
            yield Alternative("snapstart", question.own_part(free), java_usd, p99_s, description)
    if not choice or not answer:
        return
    if schedule := cheapest_schedule(question, choice):
        changes = choice.changes | {f"{name}.provisioned": schedule.settings()}
        sample = question.experiment.confirmed(changes)
        usd, p99_s = question.month_usd(sample), sample.latency_s("functions", name)
        steps = ", ".join(f"{count:,} from {int(hour)}:{round(hour % 1 * 60):02}" for hour, count in schedule.actions())
        description = (
            f"Provisioning on a schedule would meet the targets for {dollars(usd)} a month, with a p99 of "
            f"{seconds(p99_s)}, if the traffic keeps its hours (UTC): {steps}."
        )
        yield Alternative("schedule", question.own_part(changes), usd, p99_s, description)
    month = answer.month()
    usd = sum(question.items_usd(month | {name: month[name].replace(architecture="arm64")}).values())
    if usd < answer_usd:
        description = (
            f"arm64 would cut the price by {dollars(answer_usd - usd)} a month ({percent(1 - usd / answer_usd)}), "
            "if the code builds for it and runs as fast."
        )
        changes = question.own_part(choice.changes) | {f"{name}.architecture": "arm64"}
        yield Alternative("arm64", changes, usd, answer.latency_s("functions", name), description)
