"""What a run is charged for, from the engine's counters."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from lambdalab.aws import limits, prices
from lambdalab.model.application import first_entries, links
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import Function
from lambdalab.model.provisioning import Schedule
from lambdalab.model.replay import Times
from lambdalab.model.scenario import Scenario
from lambdalab.model.tables import UNITS
from lambdalab.model.traffic import DAY_S, HOUR_S, Burst, Mix, Traffic
from lambdalab.model.triggers import SQS, Sync
from lambdalab.simulation.cost import ITEMS, Usage
from lambdalab.simulation.workflows import workflow_meters

if TYPE_CHECKING:
    from lambdalab.engine import Tally


def by_source(scenario: Scenario, tallies: Mapping[str, Tally]) -> dict[str, Tally]:
    """The tally of each source of these functions or workflows."""
    return {
        source: part
        for name, tally in tallies.items()
        for source, part in zip(scenario.sources_of(name), tally.of_sources(), strict=True)
    }


def usages_of(
    scenario: Scenario, tallies: Mapping[str, Tally], dependency_tallies: Mapping[str, Tally], monthly: bool
) -> dict[str, Usage]:
    """What each function, table and workflow used in the run, or uses in a month."""
    usages = {name: _function_usage(scenario, name, tallies[name], monthly) for name in scenario.functions}
    for name, workflow in scenario.workflows.items():
        meters = workflow_meters(workflow, tallies[name])
        usages[name] = Usage(meters={meter: by_period.sum().item() for meter, by_period in meters.items()})
    for name, tally in dependency_tallies.items():
        if scenario.dependencies[name].table:
            usages[f"dependencies.{name}"] = table_usage(scenario, name, tally)
    if not monthly:
        return usages
    weights, counted_s = _schedule_weights(scenario, tallies), next(iter(tallies.values())).counted_s
    return {
        name: usage.scaled(prices.MONTH_S / counted_s).with_traffic(weights.get(name, 1))
        for name, usage in usages.items()
    }


def _schedule_weights(scenario: Scenario, tallies: Mapping[str, Tally]) -> dict[str, float]:
    """Each function's requests in a month, as a multiple of those in a month of runs like this one.

    A job that runs once a month is in the run, but is not in every day. What it feeds follows it.
    """
    functions, tallies = tallies, by_source(scenario, tallies)
    entries = {name: _entry_weight(scenario, name, tallies[name].since_s) for name in scenario.entries()}
    if set(entries.values()) == {1}:
        return {}
    joined = [weight for name, weight in entries.items() if tallies[name].flows]
    weights = {}
    for name, reaching in first_entries(scenario.nodes, entries).items():
        use = tallies[name].use_by_entry
        if use is None or not use.any():
            weights[name] = entries[reaching[0]]
        else:
            billed_ms = use[:, 0]
            weights[name] = float(billed_ms @ joined / billed_ms.sum())
    return {
        name: sum(weights[source] * share for source, share in _shares(_billed_ms(scenario, name, tally)).items())
        for name, tally in functions.items()
    } | _table_weights(scenario, tallies, weights)


def _table_weights(scenario: Scenario, tallies: Mapping[str, Tally], weights: Mapping[str, float]) -> dict[str, float]:
    """A table follows the sources that use it, each by about the part of its bill that it causes."""
    costs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for link in links(scenario.nodes):
        if link.kind == "uses" and link.source in weights:
            step, all_counts = link.step, sum(mean_of(one.count) for one in scenario.nodes[link.source].steps)
            calls = tallies[link.source].totals["step_calls"] * mean_of(step.count) / (all_counts or 1)
            units = Usage(write_units=step.write_units or 0, read_units=step.read_units or 0).scaled(calls)
            if usd := units.cost_usd(prices.LIST_PRICES):
                costs[f"dependencies.{link.target}"].append((usd, weights[link.source]))
    return {
        owner: sum(usd * weight for usd, weight in parts) / sum(usd for usd, _ in parts)
        for owner, parts in costs.items()
    }


def _billed_ms(scenario: Scenario, name: str, tally: Tally) -> dict[str, float]:
    parts = by_source(scenario, {name: tally})
    return {source: part.totals["on_demand_ms"] + part.totals["provisioned_ms"] for source, part in parts.items()}


def _shares(amounts: Mapping[str, float]) -> dict[str, float]:
    total = sum(amounts.values())
    return {name: amount / total if total else 1 / len(amounts) for name, amount in amounts.items()}


def charges_by_source(
    scenario: Scenario, tallies: Mapping[str, Tally], charges: Mapping[str, Mapping[str, float]]
) -> dict[str, dict[str, float]]:
    """Shares out each function's charges: time by time, queues and gateways by their calls, the rest by invocations."""
    shared: dict[str, dict[str, float]] = {}
    for name, tally in tallies.items():
        parts = by_source(scenario, {name: tally})
        if not tally.parts:
            shared[next(iter(parts))] = dict(charges[name])
            continue
        calls = {source: _service_calls(scenario.nodes[source], part.counted_periods) for source, part in parts.items()}
        by_time = _shares(_billed_ms(scenario, name, tally))
        by_invocations = _shares(
            {source: int(part.counted_periods["invocations"].sum()) for source, part in parts.items()}
        )
        shared |= {source: {} for source in parts}
        for item, usd in ((item, usd) for item, usd in charges[name].items() if usd):
            shares = by_time if ITEMS[item].unit == "GB-s" else by_invocations
            if users := {source: int(own[item].sum()) for source, own in calls.items() if item in own}:
                shares = _shares(users)
            for source, share in shares.items():
                shared[source][item] = usd * share
    return shared


def _entry_weight(scenario: Scenario, name: str, since_s: float) -> float:
    traffic, *later = (version.traffic for version in scenario.versions(name))
    if any(one != traffic for one in later):
        return 1
    rates = _rates_per_s(traffic, since_s, scenario.horizon_s)
    in_the_run, in_a_month = (sum(column) for column in zip(*rates, strict=True))
    return in_a_month / in_the_run if in_the_run else 1


def _rates_per_s(traffic: Traffic, since_s: float, horizon_s: float) -> list[tuple[float, float]]:
    """For each part of some traffic, its mean rate in the run and over a month. They differ only for a schedule."""
    if isinstance(traffic, Mix):
        return [rates for part in traffic.of for rates in _rates_per_s(part, since_s, horizon_s)]
    in_warmup = traffic.expected_requests(since_s) if since_s else 0
    in_the_run = (traffic.expected_requests(horizon_s) - in_warmup) / (horizon_s - since_s)
    if isinstance(traffic, Burst | Times) and traffic.days_per_month is not None:
        return [(in_the_run, traffic.expected_requests(DAY_S) * traffic.days_per_month / prices.MONTH_S)]
    if isinstance(traffic, Burst) and traffic.every_s:
        return [(in_the_run, traffic.size / traffic.every_s)]
    return [(in_the_run, in_the_run)]


def table_usage(scenario: Scenario, name: str, tally: Tally) -> Usage:
    """An on-demand table is charged for the units that it serves, and a provisioned one for those that it holds."""
    if not scenario.phases(f"dependencies.{name}")[0].settings.table.is_provisioned():
        return Usage(write_units=tally.totals["write_units"], read_units=tally.totals["read_units"])
    write_hours, read_hours = (
        _held_s(amounts_since(table_capacity(scenario, name, units), tally.since_s), scenario.horizon_s, False) / HOUR_S
        for units in UNITS
    )
    return Usage(write_unit_hours=write_hours, read_unit_hours=read_hours)


def table_capacity(scenario: Scenario, name: str, units: str) -> list[tuple[float, int]]:
    """A table's provisioned `write_units` or `read_units`, from each time on."""
    return [(at_s, getattr(one.table, units) or 0) for at_s, _, one in scenario.phases(f"dependencies.{name}")]


def log_usage(invocations: float, log_bytes: float | None = None, log_class: str = "standard") -> dict[str, float]:
    """The meter for so many invocations' logs: Lambda's own lines, and the handler's if their size is known."""
    gb = invocations * (prices.PLATFORM_LOG_BYTES + (log_bytes or 0)) / prices.BYTES_PER_GB
    return {"standard": {"log_gb": gb}, "infrequent_access": {"infrequent_log_gb": gb}, "off": {}}[log_class]


def _cached_s(scenario: Scenario, function: Function, repeats: bool) -> float:
    """The billed time of a function's snapshots, one for each version. A run that `repeats` joins up its ends."""
    horizon_s, kept_s = scenario.horizon_s, scenario.platform.old_snapshot_kept_s
    published_s = sorted(at_s for at_s in function.deploy_at_s if at_s < horizon_s)
    if not repeats:
        edges_s = [*([] if 0 in published_s else [0]), *published_s, horizon_s]
        lives_s = [min(end_s + kept_s, horizon_s) - start_s for start_s, end_s in pairwise(edges_s)]
    elif published_s:
        lives_s = [end_s + kept_s - start_s for start_s, end_s in pairwise([*published_s, published_s[0] + horizon_s])]
    else:
        return horizon_s
    return sum(max(life_s, prices.SNAPSTART_MINIMUM_S) for life_s in lives_s)


def amounts_since(amounts: Sequence[tuple[float, int]], since_s: float) -> list[tuple[float, int]]:
    """A step function from a time on."""
    current = [count for at_s, count in amounts if at_s <= since_s][-1]
    return [(since_s, current), *(amount for amount in amounts if amount[0] > since_s)]


def _held_s(amounts: Sequence[tuple[float, int]], horizon_s: float, rounded: bool) -> float:
    """The seconds for which each provisioned unit was held, added up: from when it was asked for until given up."""
    held_s, layers = 0.0, list[tuple[float, int]]()  # since when so many have been held, the oldest first
    for at_s, count in [*(amount for amount in amounts if amount[0] < horizon_s), (horizon_s, 0)]:
        excess = sum(size for _, size in layers) - count
        while excess > 0:
            since_s, size = layers.pop()
            steps = math.ceil((at_s - since_s) / prices.PROVISIONED_ROUNDING_S)
            held_s += min(size, excess) * (steps * prices.PROVISIONED_ROUNDING_S if rounded else at_s - since_s)
            layers += [(since_s, size - excess)] * (size > excess)
            excess = max(excess - size, 0)
        layers += [(at_s, -excess)] * (excess < 0)
    return held_s


def service_calls(scenario: Scenario, name: str, tally: Tally) -> dict[str, Any]:
    """The requests to a function's queues and gateways in each of its periods, by line of the bill."""
    indices, calls = tally.counted_periods["index"], dict[str, Any]()
    for source, part in by_source(scenario, {name: tally}).items():
        places = np.searchsorted(indices, part.counted_periods["index"]) if tally.parts else slice(None)
        for item, counts in _service_calls(scenario.nodes[source], part.counted_periods).items():
            calls.setdefault(item, np.zeros(len(indices), np.int64))[places] += counts
    return calls


def _service_calls(source: Function, periods: np.ndarray) -> dict[str, Any]:
    """SQS charges for each send, and for each receive or delete of up to ten messages. Empty receives are left out."""
    trigger = source.trigger
    if isinstance(trigger, SQS):
        return {"sqs_fifo" if trigger.fifo_groups else "sqs": periods["queued"] + periods["queue_calls"]}
    return {f"{trigger.gateway}_api": periods["queued"]} if isinstance(trigger, Sync) and trigger.gateway else {}


def _function_usage(scenario: Scenario, name: str, tally: Tally, monthly: bool) -> Usage:
    """What a function used in the run. If that is to be multiplied up to a month, it has no minimum charges."""
    function, horizon_s = scenario.functions[name], scenario.horizon_s
    gb, totals = function.memory_mb / prices.MB_PER_GB, tally.totals
    snapshot_gb = gb if function.snapstart and function.snapstart.charged else 0
    billed_s = (totals["on_demand_ms"] + totals["provisioned_ms"]) / 1000
    requests, on_demand_gb_s = int(tally.counted_periods["invocations"].sum()), gb * totals["on_demand_ms"] / 1000
    provisioned_requests = int(tally.counted_periods["provisioned_invocations"].sum())
    spillovers = sum(tally.spillovers.values())
    services: dict[str, Any] = {
        f"{item}_requests": int(calls.sum()) for item, calls in service_calls(scenario, name, tally).items()
    }
    asked = tally.provisioned_asked
    held_s = _held_s(amounts_since(asked, tally.since_s), horizon_s, not monthly) if asked != ((0, 0),) else 0
    if monthly and isinstance(function.provisioned, Schedule):  # whichever of its hours the run met
        held_s = function.provisioned.mean_count() * tally.counted_s
    cached_s = _cached_s(scenario, function, monthly) if snapshot_gb else 0
    return Usage(
        architecture=function.architecture,
        edge=function.edge,
        requests=requests,
        provisioned_requests=provisioned_requests,
        on_demand_gb_s=on_demand_gb_s,
        spillover_requests=spillovers,
        spillover_gb_s=spillovers and on_demand_gb_s * (spillovers / (requests - provisioned_requests)),
        provisioned_running_gb_s=gb * totals["provisioned_ms"] / 1000,
        provisioned_held_gb_s=gb * held_s,
        snapstart_cache_gb_s=snapshot_gb * cached_s * (tally.counted_s / horizon_s),
        snapstart_restored_gb=snapshot_gb
        * (tally.starts["restored"] + tally.starts["reset"] * scenario.platform.reset_restores),
        tmp_gb_s=(function.tmp_mb - limits.MIN_TMP_MB) / prices.MB_PER_GB * billed_s,
        meters=services | log_usage(requests, function.log_bytes, function.log_class),
    )
