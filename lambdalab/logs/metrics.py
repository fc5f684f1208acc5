"""The three shapes of metric export, each unwrapped into series, and the series joined as one metrics table."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lambdalab.io.csv_table import CsvLine, read_rows
from lambdalab.io.numbers import read_numbers
from lambdalab.io.tables import EXPORTED_METRICS, METRICS, SOURCE_METRICS, metrics_table
from lambdalab.io.times import read_times
from lambdalab.logs.collector import EXAMPLES, Collector, MetricSeries
from lambdalab.logs.streams import ALL_FUNCTIONS, UNNAMED_FUNCTION
from lambdalab.support.errors import InputError
from lambdalab.support.formats import some_of

_USUAL_STATISTIC = METRICS | EXPORTED_METRICS
_NAMES = {name.lower(): name for name in _USUAL_STATISTIC if name not in ("DurationMaximum", "Writes", "Count")}
_STATISTICS = {
    **{name.lower(): name for name in ("Sum", "Average", "Maximum", "Minimum", "SampleCount")},
    **{"avg": "Average", "mean": "Average", "max": "Maximum", "min": "Minimum", "total": "Sum"},
}
_PERCENTILE = re.compile(r"p\d[\d.]*|tm\d+")
_DIMENSION = re.compile(
    r"(?i)(?:Resource|FunctionName|function_name|QueueName|StreamName|TableName|StateMachineArn:\S+:stateMachine):(\S+)"
)
_ZONED = re.compile(r"(?i):\d\d(\.\d+)? ?([ap]m )?(z|utc|gmt|[+-]\d\d)|^[\d.]{10,}$")
_TIME_CELL = r"^\W*(\w+,? ){0,2}\d"
_STANDARD_PERIOD_S = 60
_MOST_AMOUNT = 1e18  # no real datapoint comes near it, and sums of larger ones can overflow


def graph_header(lines: list[CsvLine]) -> CsvLine | None:
    """The row "Full label" of a graph's download, which names the series in each column."""
    return next((line for line in lines if _time_place(line) is not None), None)


def _time_place(line: CsvLine) -> int | None:
    return next((place for place, cell in enumerate(line.cells) if re.fullmatch("(?i)full[ _]?label", cell)), None)


def read_graph_csv(collector: Collector, header: CsvLine, head: bytes, blocks: Iterable[bytes]) -> None:
    def refuse(row: str) -> None:
        if re.match(_TIME_CELL, row):
            raise InputError(f"the row {row[:60]!r} does not fit its header; use the file as it was exported")

    places = [place for place, label in enumerate(header.cells) if label]
    if not (tables := list(read_rows(header, chain([head[header.end :]], blocks), places, refuse))):
        return
    table, time_place = pa.concat_tables(tables), _time_place(header)
    table = table.filter(pc.match_substring_regex(table[str(time_place)], _TIME_CELL))
    times = _times(collector, table[str(time_place)].combine_chunks())
    cells = {header.cells[place]: table[str(place)].combine_chunks() for place in places if place != time_place}
    left_out = []
    for label, values in (read_numbers(cells) if cells else {}).items():
        words = label.split()
        named = _DIMENSION.search(label)
        resource = re.search(r"Resource:(\S+)", label)
        whole_account = words[0].endswith("AWS/Lambda") and len(words) == 4 and not collector.file_function
        function = (resource or named or [ALL_FUNCTIONS if whole_account else UNNAMED_FUNCTION] * 2)[1]
        if len(words) >= 3 and words[-1].isdigit() and (metric := _NAMES.get(words[-3].lower())):
            _add(collector, function, metric, _statistic(words[-2:-1]), times, values, float(words[-1]))
        else:
            left_out.append(label)
    incomplete = [label for label in left_out if label.split()[-1].lower() in _NAMES]
    if incomplete and len(left_out) == len(cells):
        raise InputError(
            f"the Full label {incomplete[0][:100]!r} does not end in a statistic and a period, as in 'Invocations Sum "
            "60'; use the file as the CloudWatch console downloads it"
        )
    _leave_out(collector, left_out)


def read_metric_data(collector: Collector, results: list[dict[str, Any]]) -> None:
    """`get-metric-data` records neither statistic nor period: only the user's own Id and Label hint at them."""
    first, left_out = len(collector.series), []
    for result in results:
        label, id_words = str(result.get("Label") or ""), str(result.get("Id") or "").lower().split("_")
        words = re.sub(r"\[.*?\]", "", label).replace("(", " ").replace(")", " ").split()
        metric = next((_NAMES[word.lower()] for word in words + id_words if word.lower() in _NAMES), None)
        if label.startswith(("FunctionName:", "Resource:")) and "MetricName" in result:
            _read_collected(collector, label.split()[0].partition(":")[2], result)
            continue
        if not metric:
            left_out.append(label)
            continue
        others = [word for word in words if word.lower() not in _NAMES and not _statistic([word])]
        others = [word for word in others if re.fullmatch(r"[\w:$-]+", word, re.ASCII)]
        statistic = _statistic(words + id_words)
        if not statistic:
            collector.note(
                "The export names no statistic: counts are taken as Sum, Duration as Average, others as Maximum."
            )
        if result.get("StatusCode") in ("InternalError", "Forbidden"):
            collector.note(f"{collector.file_name}: CloudWatch could not return all of {metric}.")
        function = named[1] if (named := _DIMENSION.search(" ".join(others))) else next(iter(others), UNNAMED_FUNCTION)
        _add(collector, function, metric, statistic, *_datapoints(collector, metric, result))
    _leave_out(collector, left_out)
    # A period with no invocation has no datapoint, so an hourly job's own series look like an export by the hour.
    spacing_s = _spacing_s(series.points for series in collector.series[first:])
    collector.series[first:] = [series._replace(spacing_s=spacing_s) for series in collector.series[first:]]


def _spacing_s(all_points: Iterable[pd.Series]) -> int:
    """The longest period that the datapoints of all these series fit. It is 0 if none has two."""
    return math.gcd(*(int(np.gcd.reduce(np.diff(points.index).round().astype(int))) for points in all_points))


def _read_collected(collector: Collector, name: str, result: dict[str, Any]) -> None:
    """A series that `collect` wrote, which states its metric, statistic and period. An empty one was all zeros."""
    metric, statistic = str(result["MetricName"]), _statistic([stat := str(result.get("Stat"))]) or stat
    period_s = _numbers([result.get("Period")])[0]
    if metric not in _USUAL_STATISTIC or result.get("Resource") == "Account":
        return
    times, values = _datapoints(collector, metric, result)
    if not len(values):
        collector.empty_series.add((name, metric))
    _add(collector, name, metric, statistic, times, values, period_s if 0 < period_s < np.inf else np.nan)


def _datapoints(collector: Collector, metric: str, result: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    times, values = _times(collector, _texts(result.get("Timestamps"))), _numbers(result.get("Values"))
    if len(times) != len(values):
        raise InputError(f"{metric} has {len(times)} timestamps and {len(values)} values; export it again")
    return times, values


def read_metric_statistics(collector: Collector, label: str, datapoints: list[dict[str, Any]]) -> None:
    """`get-metric-statistics`: one metric, with the statistics that were asked for."""
    if label.lower() not in _NAMES:
        _leave_out(collector, [label])
        return
    times = _times(collector, _texts([point.get("Timestamp") for point in datapoints]))
    for statistic in sorted(set().union(*datapoints) & set(_STATISTICS.values())):
        values = _numbers([point.get(statistic) for point in datapoints])
        _add(collector, UNNAMED_FUNCTION, _NAMES[label.lower()], statistic, times, values)


def _times(collector: Collector, written: pa.Array) -> np.ndarray:
    if len(written) and not _ZONED.search(written[0].as_py()):
        collector.zoneless_metrics = True
    return read_times(written)


def _texts(values: Any) -> pa.Array:
    return pa.array(list(map(str, values)) if isinstance(values, list) else [], pa.string())


def _numbers(values: Any) -> np.ndarray:
    """CloudWatch leaves out a datapoint that it does not have, so an empty value is a damaged one."""
    return np.nan_to_num(read_numbers({"values": _texts(values)})["values"], nan=np.inf, posinf=np.inf)


def _statistic(words: list[str]) -> str | None:
    found = (_STATISTICS.get(word.lower()) or (word if _PERCENTILE.fullmatch(word) else None) for word in words)
    return next(filter(None, found), None)


def _leave_out(collector: Collector, labels: list[str]) -> None:
    if labels:
        names = some_of([repr(label[:100]) for label in labels], EXAMPLES)
        collector.note(f"These series are left out, because lambdalab does not know their labels: {names}.")


def _add(
    collector: Collector,
    function: str,
    metric: str,
    statistic: str | None,
    times: np.ndarray,
    values: np.ndarray,
    period_s: float = np.nan,
) -> None:
    damaged = (values > _MOST_AMOUNT) | (np.isnan(times) & ~np.isnan(values))
    if damaged.any():
        raise InputError(f"datapoint {damaged.argmax() + 1} of {metric} is not a time and an amount; export it again")
    if collector.file_function and (function == UNNAMED_FUNCTION or metric in SOURCE_METRICS):
        function = collector.file_function
    if len(points := pd.Series(values, pd.Index(times, name="time_s")).dropna()):
        collector.series.append(MetricSeries(function, metric, statistic or _USUAL_STATISTIC[metric], period_s, points))


def assemble_metrics(collector: Collector) -> pd.DataFrame | None:
    by_function = defaultdict(list)
    for series in collector.series:
        by_function[series.function].append(series)
    tables = [_table_of(collector, function, by_function[function]) for function in sorted(by_function)]
    if not (tables := [table for table in tables if len(table)]):
        return None
    table = pd.concat(tables).sort_values("time_s", kind="stable", ignore_index=True)
    table = metrics_table(dict(table.items()))
    table.attrs["zoneless"] = collector.zoneless_metrics
    return table


def _joined(copies: list[MetricSeries]) -> pd.Series:
    """The points of one metric and statistic, in order of time."""
    points = pd.concat([series.points for series in copies])
    if points.index.is_unique:
        return points.sort_index()
    low, high = points.groupby("time_s").min(), points.groupby("time_s").max()
    # An export's last period may still have been filling; any other disagreement means two different things.
    is_last = high.index.isin([series.points.index.max() for series in copies])
    if not (np.isclose(low, high) | is_last).all():
        raise InputError(
            f"two series give different values of {copies[0].metric} for {copies[0].function!r} at one time; export "
            "with one period, and put each function's name and statistic in its Label or give each file as NAME=FILE"
        )
    return high


def _table_of(collector: Collector, function: str, all_series: list[MetricSeries]) -> pd.DataFrame:
    """One function's rows of the metrics table."""
    copies = defaultdict(list)
    for series in all_series:
        copies[series.metric, series.statistic].append(series)
    joined = {key: _joined(own) for key, own in copies.items()}
    wide = pd.DataFrame(joined)
    columns = {name: wide[name, statistic] for name, statistic in _USUAL_STATISTIC.items() if (name, statistic) in wide}
    if ("Duration", "Maximum") in wide:
        columns["DurationMaximum"] = wide["Duration", "Maximum"]
    if ("ConsumedWriteCapacityUnits", "SampleCount") in wide:
        columns["Writes"] = wide["ConsumedWriteCapacityUnits", "SampleCount"]
    if ("Duration", "SampleCount") in wide:
        counted = wide["Duration", "SampleCount"]
        columns["Invocations"] = columns.get("Invocations", counted).fillna(counted)
    if ("Duration", "Sum") in wide and "Invocations" in columns:
        mean = wide["Duration", "Sum"] / columns["Invocations"].where(columns["Invocations"] > 0)
        columns["Duration"] = columns.get("Duration", mean).fillna(mean)
    for metric in sorted({metric for metric, _ in joined} - set(columns)):
        collector.note(f"The export lacks the {_USUAL_STATISTIC[metric]} of {metric}, so that column is left out.")
    period_s = _period_s(collector, function, all_series, joined.values())
    return pd.DataFrame(columns).dropna(how="all").reset_index().assign(function=function, period_s=period_s)


def _period_s(
    collector: Collector, function: str, all_series: list[MetricSeries], joined: Iterable[pd.Series]
) -> float:
    stated = pd.Series([series.period_s for series in all_series]).dropna().unique()
    if len(stated) > 1:
        whose = "" if function == UNNAMED_FUNCTION else f" of {function}"
        raise InputError(
            f"the metrics{whose} mix periods of {stated[0]:g} s and {stated[1]:g} s; export with one period"
        )
    if len(stated):
        return float(stated[0])
    spacing_s = math.gcd(_spacing_s(joined), *(series.spacing_s for series in all_series))
    period_s = spacing_s or _STANDARD_PERIOD_S
    if spacing_s != _STANDARD_PERIOD_S:
        collector.note(f"The export does not record its period: {period_s} s is assumed, from the datapoints' spacing.")
    return period_s
