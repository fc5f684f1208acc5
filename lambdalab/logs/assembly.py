"""The events of any number of files, joined as one invocations table."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lambdalab.aws.invocations import OUTCOMES, START_KINDS
from lambdalab.io.tables import invocations_table
from lambdalab.logs.asof import AsOfIndex
from lambdalab.logs.buffers import Columns
from lambdalab.logs.caveats import hidden_errors, note_caveats
from lambdalab.logs.collector import Collector
from lambdalab.logs.dialects import MADE_UP_ID
from lambdalab.logs.events import (
    CRASH,
    CUSTOM_RUNTIME,
    DOUBTFUL,
    ERROR,
    JAVA,
    OUT_OF_MEMORY,
    SUCCESS,
    TIMEOUT,
    UNKNOWN,
    LogEvent,
)
from lambdalab.logs.naming import function_names
from lambdalab.logs.starts import classify_starts
from lambdalab.logs.streams import EDGE_PREFIX, LogStreams

_SAME_ATTEMPT_S = 20.0  # Lambda's own retries come a minute or more later
_CLOCK_JITTER_S = 0.005  # exports round or cut their times, and the platform's lines are not stamped all alike
_PARTITION_ROWS = 500_000


def assemble_invocations(collector: Collector) -> pd.DataFrame | None:
    if not len(collector.request_ids):
        return None
    reports, others, streams = collector.reports.release(), collector.others.release(), collector.streams
    is_named = np.array([stream is not None for stream in streams.names])
    reports["version"] = np.array(streams.versions, np.int32)[reports["stream"]]
    reports["doubtful"] = np.zeros(len(reports["key"]), bool)
    repeated = _attach_by_request(collector, reports, others)
    _keep(others, np.flatnonzero(others["kind"] != LogEvent.START))
    reports["row"] = np.arange(len(reports["key"]), dtype=np.int32)
    if len(printed := _printed_by_handlers(reports, is_named)):
        collector.note(
            f"Reports that a handler printed, as of a function that it called, are left out: {len(printed):,}."
        )
        _keep(reports, np.delete(reports["row"], printed))
        repeated = np.searchsorted(reports["row"], np.setdiff1d(repeated, printed))
    _attach_by_stream(reports, others, is_named)
    _merge_copies(reports, repeated, is_named, streams)
    del reports["key"]
    _mark_old_timeouts(reports)
    classify_starts(reports, others, is_named, streams.version_codes.get("$LATEST", -2))
    functions, named_by_file = function_names(streams, reports)
    at_edge = [
        any(map(EDGE_PREFIX.match, [name, *own])) for name, own in zip(functions, streams.functions, strict=True)
    ]
    reports["edge"] = np.array(at_edge)[reports["stream"]]
    functions, named_by_file = ([EDGE_PREFIX.sub("", name) for name in names] for names in (functions, named_by_file))
    codes, inits = pd.factorize(np.array(functions, object))[0], others["kind"] == LogEvent.INIT_START
    custom, java = (codes[others["stream"][inits & (others["detail"] == kind)]] for kind in (CUSTOM_RUNTIME, JAVA))
    reports["errors_hidden"], notes_on_errors = hidden_errors(reports, codes, custom)
    collector.notes |= dict.fromkeys(notes_on_errors)
    reports["free_restore"] = reports["restored"] & np.isin(codes, java)[reports["stream"]]
    note_caveats(collector, reports, others, is_named)
    if len(named_by_file) > 1:
        collector.note(
            "Each log that does not name its function is taken for the function that its file is named after. "
            "If several files are of one function, give each as FUNCTION=FILE."
        )

    for name in ("order", "started_s", "wasted_ms", "restored", "tick_s", "tells_init", "shows_errors", "doubtful"):
        del reports[name]
    _keep(reports, np.argsort(reports["start_s"], kind="stable"))
    request_ids = collector.request_ids.release().take(reports.pop("row"))
    if pc.any(unnamed := pc.or_(pc.equal(request_ids, ""), pc.starts_with(request_ids, MADE_UP_ID))).as_py():
        request_ids = pc.if_else(unnamed, None, request_ids)
    stream, provisioned = reports.pop("stream"), reports.pop("provisioned")
    table = invocations_table(
        {
            "function": _categories(functions, stream),
            "version": _categories([*streams.version_codes, None], reports.pop("version")),
            "environment": _categories(streams.names, stream),
            "request_id": pd.array(request_ids, dtype="str"),
            "end_s": reports.pop("time"),
            "provisioned": pd.arrays.BooleanArray(provisioned > 0, provisioned == UNKNOWN),
            "start_kind": pd.Categorical.from_codes(reports.pop("start_kind"), START_KINDS),
            "outcome": pd.Categorical.from_codes(reports.pop("outcome"), OUTCOMES),
            **reports,
        }
    )
    table.attrs.update(named_by_file=named_by_file, notes_on_errors=notes_on_errors)
    return table


def _attach_by_request(collector: Collector, reports: Columns, others: Columns) -> np.ndarray:
    """Give reports what the START and failure lines of their request say. Returns the rows that share a request id."""
    reports["started_s"] = np.full(len(reports["key"]), np.nan)
    partitions = len(reports["key"]) // _PARTITION_ROWS + 1  # joining by hash partition saves memory
    of_report, of_other = ((columns["key"] % partitions).astype(np.uint16) for columns in (reports, others))
    repeated, unreported = [], 0
    for partition in range(partitions):
        requests = AsOfIndex(reports["key"], reports["order"], np.flatnonzero(of_report == partition))
        starts, failures = (
            np.flatnonzero((of_other == partition) & (others["kind"] == kind))
            for kind in (LogEvent.START, LogEvent.FAILURE)
        )
        unreported += _attach_starts(reports, others, requests, starts)
        _attach_failures(reports, others, requests, failures)
        same = np.flatnonzero(np.diff(reports["key"][requests.rows]) == 0)
        repeated.append(requests.rows[np.union1d(same, same + 1)])
    if unreported:
        collector.note(f"Requests with a START but no report, as at an export's end, are not counted: {unreported:,}.")
    return np.concatenate(repeated)


def _attach_starts(reports: Columns, others: Columns, requests: AsOfIndex, starts: np.ndarray) -> int:
    """Returns how many requests have a START with no report."""
    rows = requests.following(others["key"][starts], others["order"][starts])
    early_s = reports["time"][rows] - reports["duration_ms"][rows] / 1e3 - others["time"][starts]
    matched = (rows >= 0) & ~(early_s > _SAME_ATTEMPT_S + reports["tick_s"][rows])
    rows, versions = rows[matched], others["detail"][starts[matched]]
    reports["started_s"][rows] = others["time"][starts[matched]]
    reports["version"][rows] = np.where(versions == UNKNOWN, reports["version"][rows], versions)
    return len(np.unique(others["key"][starts[~matched]]))


def _attach_failures(reports: Columns, others: Columns, requests: AsOfIndex, failures: np.ndarray) -> None:
    rows = requests.nearest(others["key"][failures], others["order"][failures])
    apart_s = abs(reports["time"][rows] - others["time"][failures])
    matched = (rows >= 0) & ~(apart_s > _SAME_ATTEMPT_S + reports["tick_s"][rows])
    _fail(reports, rows[matched], others["detail"][failures[matched]])


def _fail(reports: Columns, rows: np.ndarray, outcomes: np.ndarray) -> None:
    """Of several outcomes for one invocation, the gravest holds. A kill with memory to spare is no lack of it."""
    reports["doubtful"][rows[outcomes == DOUBTFUL]] = True
    had_room = reports["memory_used_mb"][rows] < reports["memory_mb"][rows]
    outcomes = np.where((outcomes == OUT_OF_MEMORY) & had_room, CRASH, outcomes)
    np.maximum.at(reports["outcome"], rows, outcomes.astype(np.int8))


def _printed_by_handlers(reports: Columns, is_named: np.ndarray) -> np.ndarray:
    """The reports that stand within another invocation of their stream, and took no time there themselves."""
    time, started_s, stream = reports["time"], reports["started_s"], reports["stream"]
    took_time = time - started_s >= reports["duration_ms"] / 2e3 - _CLOCK_JITTER_S
    rows = np.flatnonzero(~took_time)
    rows = rows[is_named[stream[rows]]]
    if not len(rows):
        return rows
    affected = np.bincount(stream[rows], minlength=len(is_named)) > 0
    ran = AsOfIndex(stream, reports["order"], np.flatnonzero(took_time & affected[stream]))
    outer = ran.following(stream[rows], reports["order"][rows])
    within = (started_s[outer] + _CLOCK_JITTER_S < time[rows]) & (time[rows] <= time[outer])
    return rows[(outer >= 0) & within & (reports["key"][outer] != reports["key"][rows])]


def _attach_by_stream(reports: Columns, others: Columns, is_named: np.ndarray) -> None:
    """A failure or a failed init that names no request belongs to the next report of its stream."""
    reports["wasted_ms"] = np.full(len(reports["key"]), -1.0)
    raised, failed = others["kind"] == LogEvent.UNNAMED_FAILURE, others["kind"] == LogEvent.INIT_FAILED
    if not (raised | failed).any():
        return
    affected = np.bincount(others["stream"][raised | failed], minlength=len(is_named)) > 0
    streams = AsOfIndex(reports["stream"], reports["order"], np.flatnonzero(affected[reports["stream"]]))
    stream, order = others["stream"][raised], others["order"][raised]
    rows = streams.following(stream, order)
    late = reports["time"][rows] - others["time"][raised] > reports["duration_ms"][rows] / 1e3 + 60
    # An exception just before a failed init's report is the init's own, and the rerun may succeed.
    inits = AsOfIndex(others["stream"], others["order"], np.flatnonzero(failed)).following(stream, order)
    of_init = (inits >= 0) & (others["order"][inits] < reports["order"][rows]) & (others["order"][inits] > order)
    matched = (rows >= 0) & ~late & ~of_init & (reports["outcome"][rows] == SUCCESS)
    _fail(reports, rows[matched], others["detail"][raised][matched])

    rows = streams.following(others["stream"][failed], others["order"][failed])
    if (mixed := ~is_named[others["stream"][failed]] & (others["order"][failed] > 0)).any():
        # Other environments' reports may come between, but the rerun begins as the init fails.
        beginnings = AsOfIndex(reports["stream"], reports["order"] - reports["duration_ms"] / 1e3, streams.rows)
        rows[mixed] = beginnings.following(others["stream"][failed][mixed], others["order"][failed][mixed] - 0.02)
    reports["wasted_ms"][rows[rows >= 0]] = others["detail"][failed][rows >= 0]


def _merge_copies(reports: Columns, repeated: np.ndarray, is_named: np.ndarray, streams: LogStreams) -> None:
    """Keep one row for a report that several exports hold, with all that any of them tells."""
    if not len(repeated):
        return
    rows = repeated[np.lexsort([reports[name][repeated] for name in ("stream", "time", "duration_ms", "key")])]
    key, duration, time, tick, stream = (
        reports[name][rows] for name in ("key", "duration_ms", "time", "tick_s", "stream")
    )
    apart_s = np.diff(time)
    same_time = apart_s < np.where(key[1:] == 0, 5e-4, _CLOCK_JITTER_S)
    same_time |= (tick[1:] != tick[:-1]) & (apart_s < np.maximum(tick[1:], tick[:-1]))
    same_request = np.where(
        key[1:] == 0, same_time & (stream[1:] == stream[:-1]) & is_named[stream[1:]], key[1:] == key[:-1]
    )
    is_copy = np.append(False, same_request & (duration[1:] == duration[:-1]) & (same_time | np.isnan(apart_s)))
    firsts, copies = np.flatnonzero(~is_copy), np.flatnonzero(is_copy & (stream != np.roll(stream, 1)))
    for one, other in np.unique([stream[copies - 1], stream[copies]], axis=1).T.tolist():
        streams.files[one] = streams.files[other] = streams.files[one] | streams.files[other]
    best = rows[np.lexsort([tick, np.isnan(time), np.cumsum(~is_copy)])[firsts]]
    named = np.maximum.reduceat(np.where(is_named[stream], stream, -1), firsts)
    reports["stream"][best] = np.where(named >= 0, named, reports["stream"][best])
    merged = ("outcome", "version", "billed_ms", "memory_mb", "memory_used_mb", "init_ms", "wasted_ms", "started_s")
    for name in (*merged, "restored", "tells_init", "shows_errors", "doubtful"):
        reports[name][best] = np.fmax.reduceat(reports[name][rows], firsts)
    kept = np.ones(len(reports["key"]), bool)
    kept[rows], kept[best] = False, True
    if not kept.all():
        _keep(reports, kept)


def _mark_old_timeouts(reports: Columns) -> None:
    """Before reports had a status, a timeout showed as whole seconds billed for a longer duration."""
    rows = np.flatnonzero(reports["billed_ms"] < reports["duration_ms"])
    rows = rows[(reports["billed_ms"][rows] % 1_000 == 0) & (reports["outcome"][rows] <= ERROR)]
    if (reports["outcome"][rows] == UNKNOWN).any():  # so parsed fields show every timeout, as whole reports do
        reports["outcome"][reports["outcome"] == UNKNOWN] = SUCCESS
    reports["outcome"][rows] = TIMEOUT


def _keep(columns: Columns, rows: np.ndarray) -> None:
    for name in columns:
        columns[name] = columns[name][rows]


def _categories(names: list[str] | list[str | None], codes: np.ndarray) -> pd.Categorical:
    """`names[codes]`, with only the names that occur as categories."""
    used = np.zeros(len(names), bool)
    used[codes] = True
    named = pd.Categorical(pd.Series(names, dtype="str").where(used))
    return pd.Categorical.from_codes(named.codes[codes], dtype=named.dtype, validate=False)
