"""A simulated run, written as the folder that `lambdalab collect` would have written of the real stack."""

import gzip
import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lambdalab.aws import cfn
from lambdalab.aws.limits import MB_PER_VCPU
from lambdalab.collect.folder import LOGS_FOLDER, METRICS_FILE, TEMPLATE_FILE, OutputFolder
from lambdalab.collect.period import DAY_S, TimeRange, iso_time, parse_time_s
from lambdalab.collect.sampling import most_in_each, sample_line, sample_parts
from lambdalab.collect.series import Series, resource_series
from lambdalab.logs.collected import DESCRIPTION
from lambdalab.logs.writing import log_blocks
from lambdalab.model.distributions import mean_of
from lambdalab.model.function import Function
from lambdalab.scenario_file.template_links import Links
from lambdalab.simulation.result import Result
from lambdalab.support.errors import InputError
from lambdalab.templates.description import Template
from lambdalab.templates.reading import read_template
from lambdalab.templates.size_limits import Budget
from lambdalab.templates.yaml_file import read_yaml

# The metrics of each type, and the engine's counters that give them.
_COUNTERS = {
    cfn.QUEUE: {
        "NumberOfMessagesSent": "queued",
        "ApproximateAgeOfOldestMessage": "oldest_s",
        "ApproximateNumberOfMessagesVisible": "backlog",
    },
    cfn.STREAM: {"IncomingRecords": "queued"},
    cfn.WORKFLOW: {"ExecutionsStarted": "invocations", "ExecutionsFailed": "errors"},
}
# The columns that hold a metric's second statistic.
_COLUMNS = {("Duration", "Maximum"): "DurationMaximum", ("ConsumedWriteCapacityUnits", "SampleCount"): "Writes"}


def write_collected(
    result: Result,
    template: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    start: str = "2027-01-04",
    insights: Collection[str] = (),
) -> None:
    """Write a run as `collect` writes a deployed stack: its settings, its metrics, and a sample of each busy log.

    Parameters
    ----------
    result
        A run with ``record=True``, of a scenario whose settings are the template's.
    template
        One SAM or CloudFormation file.
    folder
        Where to write. As with `collect`, only the files of an earlier collection are replaced.
    start
        The date and time, in UTC, of time 0.
    insights
        The functions that have Lambda Insights, whose CPU time shows their `cpu_share`.
    """
    since_s = round(parse_time_s("start", start, 0))
    period = TimeRange(since_s, since_s + round(result.scenario.horizon_s), round(result.period_s))
    source = Path(template)
    declared, document = read_template(source), read_yaml(source, Budget(source), json_types=True)
    if undeclared := result.scenario.functions.keys() - declared.functions.keys():
        raise InputError(f"{source} has no function {min(undeclared)}; give the template of this scenario")
    names = {}
    for name in declared.functions:
        names[name] = document["Resources"][name]["Properties"].setdefault("FunctionName", f"{source.stem}-{name}")

    calls = result.invocations()
    calls = calls[calls["start_s"] < result.scenario.horizon_s]
    output = OutputFolder(Path(folder))
    output.start_afresh()
    all_series = []
    for kind, name, rows in _metrics(result, declared, calls, insights):
        alias = "live" if kind == cfn.FUNCTION and result.scenario.functions[name].provisioned else None
        group = [
            _with_points(one, rows, period) for one in resource_series(kind, names.get(name, name), name, {}, alias)
        ]
        all_series += group
        if kind == cfn.FUNCTION:
            invocations = next(one for one in group if one["MetricName"] == "Invocations")
            log = _log(names[name], calls[calls["function"] == name], period, invocations)
            output.save(f"{LOGS_FOLDER}/{names[name]}.log.gz", log and gzip.compress(log, 1, mtime=0))
    output.save(METRICS_FILE, json.dumps({"MetricDataResults": all_series}, separators=(",", ":")).encode())
    facts = {
        "Simulated": "lambdalab's simulator made this folder. None of it comes from AWS.",
        "Region": result.scenario.region,
        "AccountConcurrency": result.scenario.account.concurrency,
        "Since": iso_time(1000 * period.since_s),
        "Until": iso_time(1000 * period.until_s),
        "LastModified": {
            names[name]: iso_time(1000 * (since_s + max(function.deploy_at_s, default=-DAY_S)))
            for name, function in result.scenario.functions.items()
            if not function.provisioned and not function.qualifier
        },
    }
    document = document | {"Description": DESCRIPTION, "Metadata": {"lambdalab": facts}}
    output.save(TEMPLATE_FILE, json.dumps(document, indent=1).encode())
    output.publish()


def _metrics(
    result: Result, template: Template, calls: pd.DataFrame, insights: Collection[str]
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each resource's type, its name, and its metrics by the number of their period."""
    metrics = result.metrics()
    for name, function in result.scenario.functions.items():
        rows = metrics[metrics["function"] == name]
        rows.index = pd.Index((rows["time_s"] // result.period_s).astype(int))
        if name in insights:
            rows["cpu_total_time"] = _cpu_time_ms(function, calls[calls["function"] == name], result.period_s)
        yield cfn.FUNCTION, name, rows

    api_calls: dict[str, pd.Series] = {}
    for source in (source for own in Links(template, {}, {}).sources.values() for source in own if source.triggers):
        counters, trigger = result.source_tallies[source.node].periods, source.triggers[0]
        if trigger.feed and trigger.feed.type in (cfn.QUEUE, cfn.STREAM):
            yield trigger.feed.type, trigger.feed.label, _counted(trigger.feed.type, counters)
        for api in (one.label for one in trigger.path if one.type in (cfn.REST_API, cfn.HTTP_API)):
            offered = pd.Series(counters["invocations"] + counters["throttles"], counters["index"])
            api_calls[api] = offered.add(api_calls.get(api, 0), fill_value=0)
    for api, counts in api_calls.items():
        yield cfn.REST_API, api, counts.to_frame("Count")
    for name, tally in result.workflow_tallies.items():
        yield cfn.WORKFLOW, name, _counted(cfn.WORKFLOW, tally.periods)
    for name in template.tables:
        yield cfn.TABLE, name, _table_use(result, name, calls)


def _cpu_time_ms(function: Function, calls: pd.DataFrame, period_s: float) -> pd.Series:
    """The mean of each period. A handler computes only in its own work, and not while its steps wait."""
    records = calls["records"].groupby((calls["start_s"] // period_s).astype(int)).mean()
    work_s = mean_of(function.duration_s) + mean_of(function.per_record_s) * records
    vcpus = min((function.measured_at_mb or function.memory_mb) / MB_PER_VCPU, function.threads)
    return 1000 * work_s * (function.cpu_share or 0) * vcpus


def _counted(kind: str, counters: Mapping[str, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame({metric: counters[key] for metric, key in _COUNTERS[kind].items()}, counters["index"])


def _table_use(result: Result, table: str, calls: pd.DataFrame) -> pd.DataFrame:
    """The engine counts a table's units only in total, so those of a period follow the requests that use it."""
    use = pd.DataFrame(columns=["ConsumedReadCapacityUnits", "ConsumedWriteCapacityUnits", "Writes"], dtype=float)
    for source, function in result.scenario.sources().items():
        for step in (step for step in function.steps if step.uses == table):
            own = calls[calls["source"] == source]
            counts = mean_of(step.count) * own["records"].groupby((own["start_s"] // result.period_s).astype(int)).sum()
            each = [step.read_units or 0, step.write_units or 0, bool(step.write_units)]
            use = use.add(pd.DataFrame(np.outer(counts, each), counts.index, use.columns), fill_value=0)
    return use


def _with_points(series: Series, rows: pd.DataFrame, period: TimeRange) -> Series:
    column = _COLUMNS.get((series["MetricName"], series["Stat"]), series["MetricName"])
    values = rows[column].dropna() if column in rows else pd.Series()
    values = values[values.index * period.step_s < period.until_s - period.since_s]
    points: dict[str, Any] = {
        "Timestamps": (period.since_s + period.step_s * values.index).tolist(),
        "Values": values.astype(float).round(3).tolist(),
    }
    return series | {"Period": period.step_s} | points


def _log(name: str, calls: pd.DataFrame, period: TimeRange, invocations: Series) -> bytes:
    """The platform's lines. They do not show an exception that the handler raised."""
    parts = sample_parts(1000 * period.since_s, 1000 * period.until_s, invocations)
    starts_ms, most = 1000 * (period.since_s + calls["start_s"].to_numpy()), most_in_each(parts)
    kept, windows = np.zeros(len(calls), bool), []
    for start_ms, end_ms in parts:
        first, after = np.searchsorted(starts_ms, (start_ms, end_ms))
        kept[first : min(first + most, after)] = True
        windows.append((start_ms, end_ms if after <= first + most else int(starts_ms[first + most])))
    logged = calls[kept].assign(function=name)
    logged["outcome"] = logged["outcome"].replace("error", "success")
    head = b"" if kept.all() else sample_line(name, windows).encode()
    return b"".join([head, *log_blocks(logged, period.since_s)])
