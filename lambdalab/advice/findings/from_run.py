"""A report's data, from a simulated run."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lambdalab.advice.experiment import Experiment
from lambdalab.advice.findings.data import (
    FunctionData,
    InvocationCounts,
    ReportData,
    SimulatedRun,
    WithoutProvisioned,
)
from lambdalab.advice.workload import cuts_schedule, has_daily_cycle, is_part_of_day
from lambdalab.aws.prices import MONTH_S, Prices
from lambdalab.model.function import Function
from lambdalab.model.traffic import DAY_S
from lambdalab.model.triggers import Stream, Sync
from lambdalab.observations.calls import Calls
from lambdalab.simulation.cost import charges, if_idle_usd
from lambdalab.simulation.invocation_columns import invocation_columns, version_labels
from lambdalab.simulation.period_metrics import function_columns, tidy
from lambdalab.simulation.result import Result
from lambdalab.simulation.simulate import simulate_variant
from lambdalab.support.formats import IF_AS_BUSY, seconds
from lambdalab.templates.description import Template

MOST_ROWS = 2_000_000  # a larger run is reported from its counters
SHORT_RUN_S = 600  # charted by the second
_AMOUNTS = ("init_ms", "duration_ms", "billed_ms", "memory_mb", "memory_used_mb")


class RunData(NamedTuple):
    """What one run shows. `result` has a row for each invocation, unless the run is too large for that."""

    result: Result
    functions: list[FunctionData]
    notes: list[str]
    assumptions: list[str]  # notes that bear on no verdict


def data_from_run(experiment: Experiment, result: Result, prices: Prices, template: Template | None) -> RunData:
    """`result` is the plain run of the experiment's scenario. This needs no pandas, so the lab can run it."""
    scenario, summaries = result.scenario, result.totals(prices)
    sources, flows = result.source_totals(prices), result.flow_totals(prices)
    refused = {name: totals["refused"] for name, totals in result.dependency_totals(prices).items()}
    cuts_daily_cycle = scenario.horizon_s < DAY_S and has_daily_cycle(scenario)
    result = _with_rows(result)
    usages, months = result.usage(), result.usage(monthly=True)
    sample_s, samples = (0.0, {}) if _has_rows(result) else _samples(experiment, summaries)
    functions = [
        FunctionData(
            name,
            _calls(result, name),
            _metrics(result, name),
            InvocationCounts(*(summaries[name][count] for count in InvocationCounts._fields)),
            prices,
            usages[name],
            None if cuts_daily_cycle else months[name],
            None if "timeout_s" in function.unknown else function.timeout_s,
            function.most_provisioned(),
            _without_provisioned(experiment, name, summaries[name]["cold_starts"]),
            SimulatedRun(
                scenario, summaries[name], {one: sources[one] for one in scenario.sources_of(name)}, flows, refused
            ),
            sample=samples.get(name),
            declared=template.functions[name] if template else None,
            has_callers=any(isinstance(scenario.sources()[one].trigger, Sync) for one in scenario.sources_of(name)),
            month_if=IF_AS_BUSY if is_part_of_day(scenario, name) else "",
        )
        for name, function in scenario.functions.items()
    ]

    notes = []
    if unjudged := [data.name for data in functions if data.rests_on_guesses]:
        notes.append(f"These were not simulated, because too little is known about them: {', '.join(unjudged)}.")
    if template and all(dependency.table for dependency in scenario.dependencies.values()):
        notes.append(
            "A template does not show the limits of outside services, such as a database or a payment provider. "
            "If your handlers call any, add them to the scenario file under [dependencies]."
        )
    if template and (spread := [name for name, one in scenario.sources().items() if _assumes_even_keys(one)]):
        notes.append(
            f"The records for {', '.join(spread)} are assumed to have many partition keys, all equally busy. "
            "If a few keys have most of the records, give trigger.keys in the scenario file."
        )
    which_prices, *left_out = result.bill_notes(prices)
    notes += [which_prices] if prices.borrowed or prices.region != scenario.region else []
    if not _has_rows(result):
        basis = f"rest on its first {seconds(sample_s)}" if samples else "are missing"
        left_out.append(f"The run is too large to examine whole, so findings on memory, init and durations {basis}.")
    return RunData(result, functions, notes, left_out)


def report_data(run: RunData) -> ReportData:
    """The same with the tables and totals that a report shows."""
    from lambdalab.io.tables import invocations_table  # these load pandas
    from lambdalab.logs import totals

    result, horizon_s = run.result, run.result.scenario.horizon_s
    metrics, no_rows, summaries = result.metrics(), invocations_table({}), result.totals().values()
    invocations = result.invocations()[list(no_rows)] if _has_rows(result) else no_rows

    def total(column: str) -> int:
        return sum(summary[column] for summary in summaries)

    summed = totals(metrics) | totals(invocations) | {count: total(count) for count in InvocationCounts._fields}
    summed |= {
        "kind": "simulation",
        "handler_errors": total("errors") - total("timeouts") - total("crashes"),
        "failed_init_cold_starts": total("capped_inits"),
        "first_report_utc": None,
        "first_datapoint_utc": None,
    }
    range_usd = _month_range_usd(run.functions, horizon_s)
    return ReportData(
        run.functions, invocations, metrics, summed, run.notes, 0, horizon_s, range_usd, assumptions=run.assumptions
    )


def _month_range_usd(functions: list[FunctionData], horizon_s: float) -> tuple[float, float] | None:
    """A month with the day's unknown hours idle, and as busy as the known; None if there are none."""
    low_usd = high_usd = 0.0
    for data in functions:
        if not data.month:
            return None
        items_usd = charges({"": data.month}, data.prices)[""]
        low_usd += if_idle_usd(items_usd, horizon_s / DAY_S if data.month_if else 1)
        high_usd += if_idle_usd(items_usd, 1)
    return (low_usd, high_usd) if low_usd < high_usd else None


def _has_rows(result: Result) -> bool:
    return all(tally.invocations is not None for tally in result.tallies.values())


def _with_rows(result: Result) -> Result:
    """A run that kept no rows is repeated, which gives the same result, unless it is too large."""
    totals = result.totals().values()
    rows = max(sum(one[column] for one in totals) for column in ("requests", "invocations"))
    if _has_rows(result) or rows > MOST_ROWS:
        return result
    is_short = max(one["finished_s"] for one in totals) <= SHORT_RUN_S
    period_s = min(result.period_s, 1) if is_short else result.period_s
    return simulate_variant(result.scenario, result.seed, period_s, record=True, progress=True)


def _calls(result: Result, name: str) -> Calls:
    """A function's calls, without keep-warm pings. There are none if the run kept no rows."""
    recorded = result.tallies[name].invocations or defaultdict(lambda: np.zeros(0, np.int64))
    rows = invocation_columns(result.scenario, name, recorded)
    order = np.lexsort((rows["request"], rows["start_s"]))
    order = order[rows["request"][order] >= 0]
    is_provisioned = rows["provisioned"].astype(bool)
    columns = {
        **{key: rows[key] for key in ("version", "environment", "start_kind", "outcome")},
        **{key: np.asarray(rows[key], float) for key in _AMOUNTS},
        **{key: tidy(rows[key].astype(float)) for key in ("start_s", "end_s")},
        **dict.fromkeys(("errors_hidden", "edge", "free_restore"), False),
        "function": 0,
        "request_id": -1,  # the run's own counters tell of repeats
        "provisioned": is_provisioned,
        "on_demand": ~is_provisioned,
    }
    arrays = {key: np.broadcast_to(column, len(is_provisioned))[order] for key, column in columns.items()}
    labels = {"function": [name], "version": version_labels(result.scenario.functions[name])}
    if labels["version"][0] == "$LATEST":  # which every deployment replaces
        arrays["version"] = np.zeros_like(arrays["version"])
    return Calls(None, labels, order, **arrays)


def _assumes_even_keys(source: Function) -> bool:
    """A stream hands over one key's records a batch at a time, so a busy key is a limit that no template shows."""
    return isinstance(source.trigger, Stream) and not source.trigger.keys and source.trigger.table is None


def _metrics(result: Result, name: str) -> dict[str, np.ndarray]:
    """A function's metrics in order of time, without those that it does not have."""
    columns = function_columns(result.scenario, name, result.tallies[name], result.period_s)
    arrays = {key: np.broadcast_to(one, columns["time_s"].shape).astype(float) for key, one in columns.items()}
    return {key: array for key, array in arrays.items() if not np.isnan(array).all()}


def _samples(experiment: Experiment, summaries: Mapping[str, Any]) -> tuple[float, dict[str, Calls]]:
    """The length of the run's first part that is small enough to record, and each function's calls in it."""
    scenario = experiment.scenario
    traffics = [scenario.traffic_phases(name)[0][1] for name in scenario.entries()]

    def arrivals(until_s: float) -> float:
        return sum(traffic.expected_requests(until_s) for traffic in traffics)

    rows = sum(max(summary["requests"], summary["invocations"]) for summary in summaries.values())
    wanted = arrivals(scenario.horizon_s) * MOST_ROWS / 4 / max(rows, 1)
    ends_s = np.linspace(0, scenario.horizon_s, 1_001)
    end_s = float(ends_s[bisect_right(ends_s, wanted, key=arrivals) - 1])
    if not rows or not end_s or not arrivals(end_s):
        return 0.0, {}
    first_part = experiment.plain_run({"horizon_s": end_s, "drain_s": min(scenario.drain_s, end_s)})
    recorded = _with_rows(first_part)
    return end_s, {name: calls for name in scenario.functions if len(calls := _calls(recorded, name))}


def _without_provisioned(experiment: Experiment, name: str, cold_starts: int) -> WithoutProvisioned | None:
    """The same traffic again, with none of this function's provisioned concurrency but as many environments warm."""
    scenario = experiment.scenario
    if not (function := scenario.functions[name]).provisioned or cuts_schedule(scenario, name):
        return None
    warm = function.warm_at_start + function.provisioned_at_start(scenario.start_hour_utc)
    other = experiment.plain_run({f"{name}.provisioned": 0, f"{name}.warm_at_start": warm})
    more_cold_starts = (other.totals()[name]["cold_starts"] - cold_starts) * MONTH_S / scenario.horizon_s
    return WithoutProvisioned(other.usage(monthly=True)[name], more_cold_starts, "a run on the same traffic")
