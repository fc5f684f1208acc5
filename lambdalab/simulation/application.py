"""The results of an application as a whole: its flows from end to end, and its dependencies."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lambdalab.model.application import first_entries, links
from lambdalab.model.scenario import Scenario
from lambdalab.model.tables import UNITS
from lambdalab.model.traffic import HOUR_S
from lambdalab.simulation.cost import ITEMS
from lambdalab.simulation.usage import table_usage

if TYPE_CHECKING:
    from lambdalab.engine import Tally

FLOW_COLUMNS = {
    "requests": "Requests from outside. Always `completed + lost + unfinished`.",
    "completed": "The request succeeded, and so did every message that it caused.",
    "lost": "The request, or a message that it caused, was given up and not redriven.",
    "unfinished": "Some part was still waiting at the drain limit.",
    "latency_p50_s": "The median time of a completed flow, to the end of its last part.",
    "latency_p99_s": "The 99th percentile of a completed flow's time.",
    "cost_usd": "The flows' share of the bill of every function that they reach.",
}
DEPENDENCY_COLUMNS = {
    "calls": "Tries that came to it, refused ones too.",
    "refused": "Tries that got no connection, or were over its rate limit.",
    "peak_connections": "The most connections that were open at once.",
    "utilisation": "The share of its workers' time that was used, over `horizon_s`. With no `workers`, of a proxy's.",
    "wait_p99_s": "The 99th percentile of the wait for a connection and a worker, among the tries that were served.",
}
TABLE_COLUMNS = {
    "calls": DEPENDENCY_COLUMNS["calls"],
    "refused": "Tries that were throttled.",
    "refused_by_key": "The part of `refused` that met the limit on one key, though the table had capacity.",
    "write_units": "Write units served. Unknown if a step that uses the table does not state its units.",
    "read_units": "Read units served.",
    "utilisation": "Units served over those provisioned for `horizon_s`: of writes or reads, whichever is higher. "
    "Above 1, the table lived on its burst capacity or was still working after the traffic had stopped.",
    "cost_usd": "The table's price for the run, without storage.",
}


def flow_totals(
    scenario: Scenario, tallies: Mapping[str, Tally], charges: Mapping[str, Mapping[str, float]]
) -> dict[str, dict[str, Any]]:
    """The values of `FLOW_COLUMNS`, by the source that the flows enter by. Tallies and charges are by source too."""
    rows = {}
    for name, cost_usd in _costs_by_entry(scenario, tallies, charges).items():
        tally = tallies[name].flows or tallies[name]
        requests, completed, lost = (tally.totals[key] for key in ("requests", "succeeded", "failed"))
        counts = requests, completed, lost, requests - completed - lost
        rows[name] = dict(
            zip(FLOW_COLUMNS, (*counts, tally.latency_s(0.5), tally.latency_s(0.99), cost_usd), strict=True)
        )
    return rows


def _costs_by_entry(
    scenario: Scenario, tallies: Mapping[str, Tally], charges: Mapping[str, Mapping[str, float]]
) -> dict[str, float]:
    """A source that several entries reach is shared out: charges for time by time, the rest by invocations."""
    costs = dict.fromkeys(scenario.entries(), 0.0)
    joined = [name for name in costs if tallies[name].flows]
    shared = np.zeros(len(joined))
    for name, entries in first_entries(scenario.nodes, costs).items():
        use = tallies[name].use_by_entry
        if use is None or not use.any():
            costs[entries[0]] += sum(charges[name].values())
            continue
        for item, usd in charges[name].items():
            weights = use[:, int(ITEMS[item].unit != "GB-s")]
            shared += usd * weights / weights.sum()
    return costs | {name: costs[name] + usd for name, usd in zip(joined, shared.tolist(), strict=True)}


def dependency_totals(scenario: Scenario, tallies: Mapping[str, Tally]) -> dict[str, dict[str, Any]]:
    """The values of `DEPENDENCY_COLUMNS`, by name."""
    return {
        name: {
            "calls": tally.totals["requests"],
            "refused": sum(tally.throttles.values()),
            "peak_connections": int(tally.counted_periods["peak"].max(initial=0)),
            "utilisation": tally.totals["busy_s"] / _capacity_s(scenario, name, tally.since_s),
            "wait_p99_s": tally.latency_s(0.99),
        }
        for name, tally in tallies.items()
    }


def table_totals(scenario: Scenario, name: str, tally: Tally, cost_usd: float) -> dict[str, Any]:
    """The values of `TABLE_COLUMNS` that a table adds to those of any dependency."""
    steps = (link.step for link in links(scenario.nodes) if link.kind == "uses" and link.target == name)
    is_known = all(step.states_units() for step in steps)
    served = {units: tally.totals[units] if is_known else math.nan for units in UNITS}
    usage = table_usage(scenario, name, tally)
    held = zip(served.values(), (usage.write_unit_hours, usage.read_unit_hours), strict=True)
    shares = [units / (hours * HOUR_S) for units, hours in held if hours]
    return {
        "refused_by_key": tally.totals["key_throttles"],
        **served,
        "utilisation": max(shares, default=math.nan),
        "cost_usd": cost_usd if is_known or shares else math.nan,
    }


def _capacity_s(scenario: Scenario, name: str, since_s: float) -> float:
    """The work that a dependency could do from then to the horizon. Unknown if it is at any time unlimited."""
    phases = scenario.phases(f"dependencies.{name}")
    lengths_s = np.diff(np.clip([*(phase.at_s for phase in phases), math.inf], since_s, scenario.horizon_s))
    servers = [one.workers or (one.proxy and one.connections) or math.nan for _, _, one in phases]
    return float(np.sum(lengths_s * servers, where=lengths_s > 0))
