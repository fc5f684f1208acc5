"""The tables of a simulated run, from the engine's rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lambdalab.engine import Tally
from lambdalab.engine.size import MAX_PERIODS
from lambdalab.io.tables import INVOCATION_COLUMNS, invocations_table, metrics_table
from lambdalab.model.function import function_of
from lambdalab.model.scenario import Scenario
from lambdalab.simulation.invocation_columns import invocation_columns, version_labels
from lambdalab.simulation.period_metrics import DEPENDENCY_COUNTS, Columns, dependency_columns, function_columns, tidy
from lambdalab.simulation.usage import amounts_since, service_calls, table_capacity
from lambdalab.support.errors import InputError

Held = Mapping[str, Sequence[tuple[float, int]]]

_ENDINGS = ("unfinished", "succeeded", "failed", "dead_letter")


def _stacked(parts: Mapping[str, Columns]) -> Columns:
    """Each function's columns, one below the other. A column that a function lacks is missing for it."""
    sizes = [len(next(iter(part.values()))) for part in parts.values()]
    stacked: Columns = {"function": pd.Categorical.from_codes(np.repeat(np.arange(len(parts)), sizes), list(parts))}
    for name in {name: None for part in parts.values() for name in part}:
        pieces = [np.broadcast_to(part.get(name, np.nan), n) for part, n in zip(parts.values(), sizes, strict=True)]
        stacked[name] = np.concatenate(pieces)
    return stacked


def metrics_of(scenario: Scenario, tallies: Mapping[str, Tally], period_s: float) -> pd.DataFrame:
    """The metrics table, with the metrics that these functions would publish."""
    parts = {name: function_columns(scenario, name, tally, period_s) for name, tally in tallies.items()}
    return metrics_table(_stacked(parts))


def dependency_metrics_of(tallies: Mapping[str, Tally], period_s: float) -> pd.DataFrame:
    """A row for each dependency and period in which it was at work or had connections."""
    parts = {name: dependency_columns(tally, period_s) for name, tally in tallies.items()}
    columns = ["dependency", "time_s", *DEPENDENCY_COUNTS, "longest_wait_s"]
    return (
        pd.DataFrame(_stacked(parts) if parts else {})
        .rename(columns={"function": "dependency"})
        .reindex(columns=columns)
    )


def bill_over_time_of(
    scenario: Scenario,
    tallies: Mapping[str, Tally],
    dependency_tallies: Mapping[str, Tally],
    charges: Mapping[str, Mapping[str, float]],
    period_s: float,
) -> pd.DataFrame:
    """Each line of the bill, shared among the periods by what it is charged on."""
    parts = []
    for owner, items in charges.items():
        name = owner.removeprefix("dependencies.")
        tally = tallies[name] if owner in tallies else dependency_tallies[name]
        uses, held = _function_uses(scenario, name, tally) if owner in tallies else _table_uses(scenario, name, tally)
        for item, usd in ((item, usd) for item, usd in items.items() if usd):
            if item in uses and uses[item].any():
                indices, use = tally.counted_periods["index"], uses[item]
            else:
                amounts = amounts_since(held.get(item, ((0.0, 1),)), tally.since_s)
                indices, use = _held_in_periods(amounts, scenario.horizon_s, period_s)
            part = {
                "function": owner,
                "time_s": tidy(indices * period_s),
                "item": item,
                "cost_usd": usd * use / use.sum(),
            }
            parts.append(pd.DataFrame(part)[use > 0])
    empty = pd.DataFrame(columns=["function", "time_s", "item", "cost_usd"])
    return pd.concat(parts or [empty], ignore_index=True)


def _function_uses(scenario: Scenario, name: str, tally: Tally) -> tuple[Columns, Held]:
    """By item of the bill: what was used in each period, and what was held from each time on."""
    rows = tally.counted_periods
    uses = service_calls(scenario, name, tally) | {
        "transitions": rows["transitions"],
        "express_requests": rows["express_executions"],
        "express_duration": rows["on_demand_ms"],
        **dict.fromkeys(("requests", "snapstart_restore", "logs", "infrequent_logs"), rows["invocations"]),
        "compute": rows["on_demand_ms"],
        "provisioned_running": rows["provisioned_ms"],
        "tmp": rows["on_demand_ms"] + rows["provisioned_ms"],
    }
    return uses, dict.fromkeys(("provisioned_held", "provisioned_running"), tally.provisioned_asked)


def _table_uses(scenario: Scenario, name: str, tally: Tally) -> tuple[Columns, Held]:
    """The same for a table. Its reads and its writes both follow the calls that it served."""
    served = (tally.counted_periods["invocations"] - tally.counted_periods["throttles"]).clip(0)
    held = {f"{kind}_capacity": table_capacity(scenario, name, f"{kind}_units") for kind in ("write", "read")}
    return dict.fromkeys(("table_writes", "table_reads"), served), held


def _held_in_periods(
    amounts: Sequence[tuple[float, int]], horizon_s: float, period_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Every period up to the horizon, and the integral of a step function over it."""
    if horizon_s / period_s > MAX_PERIODS:
        raise InputError(f"period_s: the bill would pass the limit of {MAX_PERIODS:,} rows; use a longer period")
    times_s, counts = np.array([*(amount for amount in amounts if amount[0] < horizon_s), (horizon_s, 0)]).T
    so_far = np.append(0, np.cumsum(np.diff(times_s) * counts[:-1]))
    edges = np.arange(np.ceil(horizon_s / period_s) + 1)
    return edges[:-1], np.diff(np.interp(edges * period_s, times_s, so_far))


def _recorded(rows: Columns | None) -> Columns:
    if rows is None:
        raise InputError("this run kept no rows; run simulate(scenario, record=True)")
    return rows


def invocations_of(scenario: Scenario, tallies: Mapping[str, Tally]) -> pd.DataFrame:
    """The invocations table, in order of start."""
    parts: dict[str, Columns] = {}
    environments: list[str] = []
    sources: list[str] = []
    versions: dict[str, int] = {}
    for name, tally in tallies.items():
        function, rows = scenario.functions[name], invocation_columns(scenario, name, _recorded(tally.invocations))
        labels = [versions.setdefault(label, len(versions)) for label in version_labels(function)]
        parts[name] = rows | {
            "environment": len(environments) + rows["environment"],
            "version": np.array(labels)[rows["version"]],
            "source": len(sources) + rows["source"],
        }
        environments += [f"{name}-{number}" for number in range(rows["environment"].max(initial=-1) + 1)]
        sources += scenario.sources_of(name)
    rows = _stacked(parts)
    order = np.lexsort((rows["request"], rows["start_s"]))
    rows = {name: column[order] for name, column in rows.items()}
    table = invocations_table(
        rows
        | {
            "version": pd.Categorical.from_codes(rows["version"], list(versions)),
            "environment": pd.Categorical.from_codes(rows["environment"], environments),
            "start_s": tidy(rows["start_s"]),
            "end_s": tidy(rows["end_s"]),
            "request_id": _request_ids(rows["source"], rows["request"], rows["id_suffix"]),
            "start_kind": pd.Categorical.from_codes(rows["start_kind"], dtype=INVOCATION_COLUMNS["start_kind"]),
            "outcome": pd.Categorical.from_codes(rows["outcome"], dtype=INVOCATION_COLUMNS["outcome"]),
        }
    )
    source = pd.Categorical.from_codes(rows["source"], sources)
    return table.assign(source=source, request=rows["request"], attempt=rows["attempt"], records=rows["records"])


def _request_ids(sources: np.ndarray, requests: np.ndarray, suffixes: np.ndarray) -> pd.Series:
    parts = [pa.array(numbers).cast(pa.string()) for numbers in (sources, requests, suffixes)]
    return pc.binary_join_element_wise(*parts, "-").to_pandas()


def requests_of(tallies: Mapping[str, Tally]) -> pd.DataFrame:
    """A row for each request, by source and in order of arrival."""
    rows = _stacked({name: _recorded(tally.requests) for name, tally in tallies.items()})
    functions, function_names = pd.factorize(pd.Index(map(function_of, tallies)))
    ending = np.maximum(rows["state"] - 1, 0)  # waiting and in flight are both unfinished
    return pd.DataFrame(
        {
            "function": pd.Categorical.from_codes(functions[rows["function"].codes], function_names),
            "source": rows["function"],
            "request": rows["number"],
            "lane": rows["lane"],
            "delivery_s": rows["delivery_s"],
            "arrived_s": tidy(rows["arrived_s"]),
            "ended_s": np.where(ending > 0, tidy(rows["ended_s"]), np.nan),
            "outcome": pd.Categorical.from_codes(ending, _ENDINGS),
            "receives": rows["attempts"],
            "handler_runs": rows["runs"],
            "duplicate": rows["completions"] > 1,
            "double_write": rows["written_twice"],
        }
    )
