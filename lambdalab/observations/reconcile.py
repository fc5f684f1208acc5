"""The one place where logs and metrics are brought together. The report, its JSON and `fit` all start here."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lambdalab.io.tables import (
    EXPORTED_METRICS,
    INVOCATION_COLUMNS,
    METRIC_KEYS,
    METRICS,
    SOURCE_METRICS,
    invocations_table,
    metrics_table,
)
from lambdalab.logs.collected import NOTHING_RAN
from lambdalab.logs.reading import read_exports
from lambdalab.logs.streams import ALL_FUNCTIONS, UNNAMED_FUNCTION
from lambdalab.observations.calls import Calls
from lambdalab.observations.coverage import FEW_EVENTS, Interval, export_spans, union
from lambdalab.observations.matching import UNCOUNTED_SHARE, Periods, logged_in, matched, refuse_local_time, uncounted
from lambdalab.observations.observed import WHOLE_SHARE, Observed
from lambdalab.observations.period import between
from lambdalab.support.errors import InputError
from lambdalab.support.formats import counted, seconds, some_of
from lambdalab.templates.deployed_names import feeds_of, is_deployed_as, match_names
from lambdalab.templates.description import Template

MOST_NAMED = 3


class Observations(NamedTuple):
    """Each function once. Both tables bear the functions' names, which are the template's if there is one.

    `resources` has the metrics of each queue, stream, table, API and workflow. `empty_series` are the names and metrics
    that are known to have been zero throughout.
    """

    functions: dict[str, Observed]
    invocations: pd.DataFrame
    metrics: pd.DataFrame
    notes: list[str]
    first_s: float  # NaN if there are no times
    last_s: float
    template: Template | None
    resources: dict[str, pd.DataFrame]
    empty_series: frozenset[tuple[str, str]]

    @property
    def never_ran(self) -> list[str]:
        """The template's functions whose metrics were read, and count no invocation and no throttle."""
        empty = self.empty_series
        deployed = [name for name, metric in empty if metric == "Invocations" and (name, "Throttles") in empty]
        names = match_names(self.template, deployed).values() if self.template else ()
        return sorted(name for name in names if name not in self.functions or not self.functions[name].invocations)


def observe(
    *sources: Any,
    template: Any = None,
    parameters: Mapping[str, Any] | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Observations:
    """Read and reconcile exports, as `read_logs` takes them, or tables. A collected folder brings its own template."""
    tables = [source for source in sources if isinstance(source, pd.DataFrame)]
    if paths := [source for source in sources if not isinstance(source, pd.DataFrame)]:
        tables += [table for table in read_exports(*paths)[:2] if table is not None]
    if since or until:
        tables = between(tables, since, until)
    template = template or next((table.attrs["template"] for table in tables if "template" in table.attrs), None)
    if template is None:
        if parameters:
            raise InputError("parameters: are a template's; give that too")
        return reconcile(*tables)

    from lambdalab.templates.reading import read_template  # loads the parsers

    return reconcile(*tables, template=read_template(template, parameters))


def reconcile(*tables: pd.DataFrame, template: Template | None = None) -> Observations:
    """Match invocations tables and metrics tables by function and period.

    Raises
    ------
    InputError
        If it cannot be told which function a log or a series is of.
    """
    invocations, metrics = _joined(tables)
    notes = list(dict.fromkeys(note for table in tables for note in table.attrs.get("notes", ())))
    named_by_file = {UNNAMED_FUNCTION, *(name for table in tables for name in table.attrs.get("named_by_file", ()))}
    logs = {str(name): calls for name, calls in Calls.of(invocations).by("function")}

    metrics = _without_qualifiers(metrics, logs)
    if ALL_FUNCTIONS in _names(metrics) and (logs or len(_names(metrics)) > 1):
        metrics = _renamed(metrics[metrics["function"] != ALL_FUNCTIONS], {})
        notes.append("The metrics across all functions are left out; export them by function name.")
    is_resource = metrics["function"].isin(resource_names(metrics) - logs.keys() - {UNNAMED_FUNCTION})
    resources, metrics = _by_function(metrics[is_resource]), metrics[~is_resource]
    log_names, series_names = _shared_names(logs, metrics, named_by_file, template, notes)
    metrics = _merged(_with_feeds(_renamed(metrics, series_names), resources, template, notes))
    if any(name != new for name, new in log_names.items()):
        invocations = _renamed(invocations, log_names)
        logs = {str(name): calls for name, calls in Calls.of(invocations).by("function")}

    series = _by_function(metrics)
    periods = {name: Periods.of(rows) for name, rows in series.items()}
    if any(table.attrs.get("zoneless") for table in tables):
        notes.append("The metrics' times have no zone, and are taken as UTC.")
        for name in sorted(logs.keys() & series.keys()):
            refuse_local_time(name, logs[name], periods[name])

    stated = next((table.attrs["period"] for table in tables if "period" in table.attrs), None)
    windows, modified_s = (
        {
            (series_names | log_names).get(name, name): own
            for table in tables
            for name, own in table.attrs.get(key, {}).items()
        }
        for key in ("windows", "modified_s")
    )
    spans, functions = _spans(logs, series, stated), {}
    for name in logs | series:
        calls = logs[name] if name in logs else Calls.of(invocations[:0])
        rows = _with_logged(series.get(name, metrics[:0]), calls)
        own = windows.get(name, ())
        is_uncounted_sample = bool(own) and not (name in periods and len(periods[name].start_s))
        covered = [(own[0][0], own[-1][1])] if is_uncounted_sample else spans[name]
        functions[name] = Observed(name, calls, rows, covered, own, bool(stated), modified_s.get(name, math.nan))
    if all(one.has("Errors") for one in functions.values()):
        settled = {note for table in tables for note in table.attrs.get("notes_on_errors", ())}
        notes = [note for note in notes if note not in settled]
    notes += notes_about({name: list(_remarks(one, periods.get(name))) for name, one in functions.items()})
    whole = union(span for own in spans.values() for span in own) or [(math.nan, math.nan)]
    empty = frozenset().union(*(table.attrs.get("empty_series", ()) for table in tables))
    if stated and not functions:
        raise InputError(NOTHING_RAN)
    found = Observations(functions, invocations, metrics, notes, whole[0][0], whole[-1][1], template, resources, empty)
    if stated and template:
        if idle := found.never_ran:
            notes.append(f"Did not run in this period: {', '.join(idle)}.")
        if unread := [name for name in template.functions if name not in (*functions, *idle)]:
            notes.append(f"Not included, because neither a log nor metrics were collected: {', '.join(unread)}.")
    return found


def _with_feeds(
    metrics: pd.DataFrame, resources: Mapping[str, pd.DataFrame], template: Template | None, notes: list[str]
) -> pd.DataFrame:
    """With the metrics of each queue or stream, under the name of each function that reads it, or else its own."""
    feeds = feeds_of(template, resources) if template else {}
    unread = [name for name in resources if name not in feeds.values()]
    for name in unread:
        if template and not any(is_deployed_as(resource, name) for resource in template.resources):
            notes.append(
                f"The metrics of {name!r} are not used, because nothing in the template is deployed under that name. "
                "If the name comes from a parameter, give --parameter."
            )
    parts = [metrics]
    for owner, name in [*feeds.items(), *zip(unread, unread, strict=True)]:
        rows = resources[name].assign(function=owner)
        if owner in feeds and "Writes" in rows and rows["Writes"].notna().any():  # each adds a record to its stream
            rows["IncomingRecords"] = rows["Writes"]
        if not (rows := rows.dropna(how="all", subset=rows.columns.intersection(SOURCE_METRICS))).empty:
            parts.append(rows[rows.columns.intersection([*METRIC_KEYS, *SOURCE_METRICS])])
            if not template and len(metrics):
                notes.append(f"Nothing says which function reads {name!r}; give --template, or it as FUNCTION=FILE.")
    return metrics_table(dict(pd.concat(parts, ignore_index=True).items())) if resources else metrics


def _shared_names(
    logs: Mapping[str, Calls],
    metrics: pd.DataFrame,
    named_by_file: Collection[str],
    template: Template | None,
    notes: list[str],
) -> tuple[dict[str, str], dict[str, str]]:
    """A name for each log and for each series, equal where they are of one function. Adds to the `notes`."""
    series = _by_function(metrics)
    log_names, series_names = {name: name for name in logs}, {name: name for name in series}
    if template:
        log_names |= match_names(template, logs)
        series_names |= match_names(template, series)

    measured = {series_names[name]: Periods.of(rows) for name, rows in series.items()}
    for log, name in matched({log_names[log]: calls for log, calls in logs.items()}, measured, named_by_file).items():
        if name == UNNAMED_FUNCTION:
            series_names[name] = log
            notes.append(f"The metrics that name no function are taken to be those of {log!r}.")
        else:  # the name that AWS gave a function holds over a file's
            log_names = {old: name if new == log else new for old, new in log_names.items()}
            notes.append(f"The log {log!r} is of the function {name!r}: their counts agree period by period.")
    unlogged = sorted(set(series_names.values()) - set(log_names.values()) - {UNNAMED_FUNCTION})
    for log in sorted((set(log_names.values()) - set(series_names.values())) & set(named_by_file) if unlogged else ()):
        notes.append(
            f"No metrics are shown to be those of the log {log!r}, so it counts as a function of its own. "
            f"If it is the log of {unlogged[0]!r}, give it as {unlogged[0]}=FILE."
        )

    functions = {*log_names.values(), *series_names.values()}
    if len(functions) > 1:
        functions.discard(UNNAMED_FUNCTION)
    if len(functions) == 1:  # what names no function is of the only one
        (old,) = functions
        new = next(iter(template.functions)) if template and len(template.functions) == 1 else old
        log_names = {name: new if own == old else own for name, own in log_names.items()}
        series_names = dict.fromkeys([*series_names, UNNAMED_FUNCTION], new)
    return log_names, series_names


def _spans(
    logs: Mapping[str, Calls], series: Mapping[str, pd.DataFrame], stated: Interval | None
) -> dict[str, list[Interval]]:
    """The times that each function's sources cover: the period that the export states, or else what they show."""
    logged = export_spans({name: (calls.start_s, calls.end_s) for name, calls in logs.items()})
    # Metrics that do not count invocations say nothing of the pace at the times that a log lacks.
    counting = {name: rows for name, rows in series.items() if name not in logs or len(Periods.of(rows).start_s)}
    measured = export_spans({name: _edges_s(rows) for name, rows in counting.items()})
    return {
        name: [stated] if stated else union(spans[name] for spans in (logged, measured) if name in spans)
        for name in (*logs, *series)
    }


def _edges_s(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    time_s = rows["time_s"].to_numpy()
    return time_s, time_s + rows["period_s"].fillna(60).to_numpy()


def _with_logged(rows: pd.DataFrame, calls: Calls) -> pd.DataFrame:
    """The metrics, with a count of the logged calls in each period."""
    if len(calls) >= FEW_EVENTS and (rows["period_s"] > 60).any():
        # Idle minutes have no datapoint, so a schedule passes for a long period, with every call in its first minute.
        into_period_s = (calls.start_s - rows["time_s"].iloc[0] + 1) % rows["period_s"].max()
        rows = rows.assign(period_s=60.0) if (into_period_s < 62).all() else rows
    return rows.assign(Logged=logged_in(calls, *_edges_s(rows)))


def notes_about(remarks: Mapping[str, list[str]]) -> list[str]:
    """Each remark once, as a sentence that names its functions unless it is about them all."""
    about: dict[str, list[str]] = {}
    for name, own in remarks.items():
        for remark in own:
            about.setdefault(remark, []).append(name)

    def whose(names: list[str]) -> str:
        return "" if len(names) == len(remarks) else f" ({some_of(names, MOST_NAMED)})"

    return [f"{remark}{whose(names)}." for remark, names in about.items()]


def _joined(tables: Collection[object]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All the invocations and all the metrics, with a function in every row. Either may be empty."""
    frames = [table for table in tables if isinstance(table, pd.DataFrame)]
    logs = [table for table in frames if INVOCATION_COLUMNS.keys() <= set(table)]
    series = [table for table in frames if METRIC_KEYS.keys() <= set(table)]
    if not tables or len(logs) + len(series) != len(tables):
        raise InputError("that is neither an invocations nor a metrics table; give what read_logs returns")
    if all(table.empty for table in frames):
        raise InputError("the table has no rows; check the filter that made it")

    def columns(some: list[pd.DataFrame]) -> dict[str, object]:
        return {name: column.array for name, column in pd.concat(some).items()} if some else {}

    both = invocations_table(columns(logs)), metrics_table(columns(series) or dict.fromkeys(METRIC_KEYS, ()))
    invocations, metrics = (_renamed(one, {}) if one["function"].isna().any() else one for one in both)
    return invocations, _merged(metrics)


def _renamed(table: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    old = table["function"].cat
    new = pd.Categorical([*(names.get(name, name) for name in old.categories), UNNAMED_FUNCTION])
    return table.assign(function=new[old.codes.to_numpy()].remove_unused_categories())


def _merged(metrics: pd.DataFrame) -> pd.DataFrame:
    """One row for each function and period, in order of time. What two series both count is counted once."""
    if metrics.duplicated(["function", "time_s"]).any():
        metrics = metrics.groupby(["function", "time_s"], as_index=False, observed=True).max()
    return metrics.sort_values("time_s", kind="stable", ignore_index=True)


def _without_qualifiers(metrics: pd.DataFrame, logs: Collection[str]) -> pd.DataFrame:
    """Series by alias or version add up to their function's, unless that has a series of its own, which holds them."""
    bases = {name: name.partition(":")[0] for name in metrics["function"].unique() if ":" in name and name not in logs}
    if not bases:
        return metrics
    qualified = metrics["function"].isin(bases)
    parts = _renamed(metrics[qualified], bases)
    keys = [parts["function"], parts["time_s"]]
    weights = parts["Invocations"].fillna(1) if "Invocations" in parts else pd.Series(1.0, parts.index)
    whole = {}
    for name in parts.columns.drop(["function", "time_s"]):
        if METRICS.get(name) == "Average":
            weight = weights.where(parts[name].notna()).groupby(keys).sum()
            whole[name] = (parts[name] * weights).groupby(keys).sum(min_count=1) / weight
        elif METRICS.get(name) == "Sum" or name.endswith("ConcurrentExecutions"):
            whole[name] = parts[name].groupby(keys).sum(min_count=1)
        else:
            whole[name] = parts[name].groupby(keys).max()
    own = metrics[~qualified].astype({"function": "str"}).set_index(["function", "time_s"])
    summed = pd.DataFrame(whole).reset_index().astype({"function": "str"}).set_index(["function", "time_s"])
    both = own.combine_first(summed)
    for name in (name for name in summed if METRICS.get(name) == "Sum"):
        both[name] = np.fmax(both[name], summed[name].reindex(both.index))
    return _merged(metrics_table(dict(both.reset_index().items())))


def _names(table: pd.DataFrame) -> set[str]:
    return set(table["function"].unique())


def _by_function(metrics: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): rows for name, rows in metrics.groupby("function", observed=True)}


def resource_names(metrics: pd.DataFrame) -> set[str]:
    """The names that have no metric of a function: those of queues, streams, tables, APIs and workflows."""
    of_resources = {*SOURCE_METRICS, *EXPORTED_METRICS} - {"cpu_total_time"}
    of_lambda = metrics.drop(columns=[*METRIC_KEYS, *of_resources], errors="ignore").notna().any(axis=1)
    return _names(metrics) - _names(metrics[of_lambda])


def _remarks(one: Observed, periods: Periods | None) -> Iterator[str]:
    """What each figure rests on, and where the sources disagree."""
    logged = len(one.calls)
    if logged and one.logged_share < WHOLE_SHARE:
        if not one.windows:  # `collect` spreads its sample over the period, so that stands for the whole
            yield (
                f"The log holds only {logged:,} of {counted(one.invocations or 0, 'invocation')}. "
                "Durations, cold starts and timeouts are measured on those"
            )
    elif one.sampled:
        yield "The log is only a sample, since environments turn up in it already warm; add the Invocations metric"
    if one.holes:
        missing_s = sum(until_s - from_s for from_s, until_s in one.holes)
        yield f"The log lacks {seconds(missing_s)}, and nothing shows the traffic then; add the Invocations metric"
    if not logged or not periods:
        return
    if len(periods.start_s):
        covered = int(logged_in(one.calls, periods.start_s[:1], periods.end_s[-1:]).sum())
        if covered < WHOLE_SHARE * np.isfinite(one.calls.start_s).sum():
            yield f"The metrics cover only {covered:,} of the {logged:,} logged invocations"
        if uncounted(one.calls, periods) > UNCOUNTED_SHARE * covered:
            yield "The log holds more invocations than the metrics count: they may be of one alias, or another Region"
    if one.has("Errors") and one.logged_share >= WHOLE_SHARE and (one.errors or 0) > (failed := one.calls.failed.sum()):
        yield f"The metrics count {counted(one.errors or 0, 'error')}, of which the log shows {failed:,}"
