"""The one reader of Lambda's messages. Every shape of log is unwrapped into a call of `read_text` or `read_cells`."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lambdalab.io.opening import whole_records
from lambdalab.logs import scanner
from lambdalab.logs.buffers import buffers_of
from lambdalab.logs.collector import Collector
from lambdalab.logs.dialects import COLOUR, Serverless3, rewrite_for, without_colours
from lambdalab.logs.events import CRASH, ERROR, SUCCESS, UNKNOWN, EventBatch, LogEvent, outcome_of, runtime_code
from lambdalab.logs.failures import failure_in
from lambdalab.logs.json_format import read_json_events
from lambdalab.logs.scanner import GROUP, KIND, MESSAGE, REQUEST, REST, STREAM, TIME

_PHASE, _STATUS, _ERROR_TYPE = (re.compile(rf"\b{label}:\s*([\w.]*)") for label in ("Phase", "Status", r"Error\s+Type"))
_INIT_REPORT = re.compile(
    r"(?:INIT|RESTORE)_REPORT\s+(Init|Restore)\s+Duration:\s*(\d+(?:,\d{3})*(?:[.,]\d+)?)\s*ms\s*"
)
_RUNTIME = re.compile(r"Runtime\s+Version:\s*(\S+)")
_HEX = re.compile(rb"[0-9a-f-]*")
_LABELS = ("Init Duration:", "Restore Duration:", "Billed Restore Duration:", "Status:", "Error Type:")
_STATUSES = ("success", "error", "failure", "timeout")
_REQUIRED = slice(scanner.DURATION, scanner.MEMORY_USED + 1)
# A line that surely starts a message; else any line that is no part of indented JSON or of a traceback; else any line.
_LAST_LINES = [re.compile(rb"(?s:.*)\n(?=%b)" % start) for start in (rb"\d{4}\W|/aws/|START ", rb"[^\s}T]", rb"")]
_REACH_BYTES = 100_000
_SAMPLE_BYTES, _SAMPLE_ROWS = 2_000_000, 2_000  # in which to look for a tool's prefix


def read_text(collector: Collector, blocks: Iterable[bytes]) -> None:
    """Read lines of text, each perhaps led by a time, a stream or a tool's prefix."""
    rewrite, lines = None, 0
    for text in map(without_colours, whole_records(blocks, _last_message)):
        if not lines:
            rewrite = rewrite_for(bytes(text[:_SAMPLE_BYTES]))
            collector.file_unfiltered = isinstance(rewrite, Serverless3)  # whose END is the report
        text = rewrite(text) if rewrite else text
        bounds = np.empty(len(text) + 1, np.int64)
        bounds = bounds[: scanner.run(scanner.split_lines, collector.compiled, text, bounds)]
        _read(collector, text, bounds, None, lines)
        lines += len(bounds) - 1


def read_cells(collector: Collector, columns: dict[str, pa.Array], rows_above: int) -> None:
    """Read the column "message", with "time", "stream" and "group" where there are such."""
    messages = columns["message"]
    if not rows_above:
        collector.file_rewrite = rewrite_for("\n".join(messages[:_SAMPLE_ROWS].drop_null().to_pylist()).encode())
    if collector.file_rewrite:
        texts = messages.fill_null("").cast(pa.binary()).to_pylist()
        messages = pa.array(map(collector.file_rewrite, texts), pa.binary()).view(pa.string())
    data, bounds = buffers_of(messages)
    if (np.frombuffer(data, np.uint8) == ord("\x1b")).any():
        data, bounds = buffers_of(pc.replace_substring_regex(messages, COLOUR, ""))
    _read(collector, data, bounds, columns, rows_above)


def _read(collector: Collector, data: Any, bounds: np.ndarray, columns: dict[str, pa.Array] | None, above: int) -> None:
    room = min(len(bounds), len(data) // scanner.SHORTEST_MESSAGE + 1)
    found = np.empty((room, scanner.FOUND_COLUMNS), np.int64)
    numbers = np.empty((room, scanner.NUMBER_COLUMNS))
    count = scanner.run(scanner.scan, collector.compiled, data, bounds, columns is None, found, numbers)
    found, numbers = found[:count], numbers[:count]
    collector.file_unfiltered = collector.file_unfiltered or _is_unfiltered(data, bounds, found)
    if not count:
        return
    seen, kind, detail = found[:, KIND].copy(), np.zeros(count, np.int8), np.zeros(count)
    if columns is None:
        _mark_quotes(seen, found, bounds)
    _mark_lookalikes(data, seen, found, numbers)
    collector.quoted += int((seen == scanner.QUOTE).sum())

    reports = seen == scanner.REPORT
    kind[reports] = LogEvent.REPORT
    incomplete = np.isnan(numbers[:, _REQUIRED] @ np.ones(4))
    for row in np.flatnonzero(reports & (incomplete | (found[:, REST] < found[:, REST + 1]))).tolist():
        outcome = _outcome(_decoded(data, *found[row, REST : REST + 2]))
        if incomplete[row] or outcome is None:
            kind[row] = LogEvent.IGNORED
            collector.count_unreadable(f"{'row' if columns else 'line'} {above + found[row, MESSAGE] + 1:,}")
        else:
            detail[row] = outcome

    rare = np.flatnonzero(seen == scanner.RARE)
    for row, (at, end) in zip(rare.tolist(), found[rare, REST : REST + 2].tolist(), strict=True):
        if data[at : at + 5] in (b"INIT_", b"RESTO"):
            kind[row], detail[row] = _init_event(_decoded(data, at, end))
        elif failure := failure_in(data, at, end, columns is None):
            detail[row], (first, last) = failure
            kind[row] = LogEvent.FAILURE if first < last else LogEvent.UNNAMED_FAILURE
            found[row, REQUEST : REQUEST + 2] = first, last

    def beside(name: str, span: int, rows: Any = slice(None)) -> pa.Array:
        if columns and name in columns and columns[name].null_count < len(columns[name]):
            return columns[name].take(found[rows, MESSAGE])
        return _spans(data, found[rows, span : span + 2], collector.compiled)

    streams, placed = np.zeros(count, np.int32), np.flatnonzero(seen != scanner.START)  # a START is matched by its id
    grouped = (columns and "group" in columns) or (found[:, GROUP] < found[:, GROUP + 1]).any()
    groups = beside("group", GROUP, placed) if grouped else None
    streams[placed] = collector.streams.of(beside("stream", STREAM, placed), groups)
    starts = np.flatnonzero(seen == scanner.START)
    kind[starts], detail[starts] = LogEvent.START, UNKNOWN
    if not len(placed) or collector.streams.lack_versions:  # else the streams' names tell them
        detail[starts] = collector.streams.version_codes_of(
            _spans(data, found[starts, REST : REST + 2], collector.compiled)
        )
    request_ids = _spans(data, found[:, REQUEST : REQUEST + 2], collector.compiled)
    events = EventBatch(kind, detail, streams, beside("time", TIME), request_ids, numbers)
    if len(rows := np.flatnonzero(seen == scanner.JSON)):
        read_json_events(collector, events, rows, _spans(data, found[rows, REST : REST + 2], collector.compiled))
    collector.file_tells_init = True
    collector.add(events)


def _is_unfiltered(data: Any, bounds: np.ndarray, found: np.ndarray) -> bool:
    """Whether there is more than a filter for starts and reports would keep. Only the text format always has an END."""
    starts = found[found[:, KIND] == scanner.START, REQUEST]
    in_json = bool(len(starts)) and data[starts[0] - 1] == ord('"')
    others = np.count_nonzero(np.diff(bounds) >= scanner.SHORTEST_MESSAGE) - len(found)
    return in_json or bool(others > 0 or (found[:, KIND] == scanner.JSON).any())


def _mark_quotes(seen: np.ndarray, found: np.ndarray, bounds: np.ndarray) -> None:
    """Where events are led by a time or a stream, a line with neither continues an application's message."""
    platform = (seen == scanner.REPORT) | (seen == scanner.START)
    timed, streamed = found[:, TIME] < found[:, TIME + 1], found[:, STREAM] < found[:, STREAM + 1]
    if (bare := platform & ~timed & ~streamed).any():
        led = platform & (streamed | (timed & (found[:, TIME] <= bounds[found[:, MESSAGE]])))
        if led.sum() >= bare.sum():
            seen[bare] = np.where(seen[bare] == scanner.REPORT, scanner.QUOTE, scanner.NOTHING)


def _mark_lookalikes(data: Any, seen: np.ndarray, found: np.ndarray, numbers: np.ndarray) -> None:
    """Where request ids are UUIDs, a whole report with other text in its id's place is the application's."""
    platform = (seen == scanner.REPORT) | (seen == scanner.START)
    first = found[:, REQUEST]
    is_uuid = found[:, REQUEST + 1] - first == scanner.UUID_LENGTH
    is_uuid &= np.frombuffer(data, np.uint8).take(first + 8, mode="clip") == ord("-")
    odd = np.flatnonzero(platform & ~is_uuid)
    if 2 * len(odd) < platform.sum():
        odd = odd[~np.isnan(numbers[odd, scanner.MEMORY_USED])]
        seen[[row for row in odd if not _HEX.fullmatch(data, *found[row, REQUEST : REQUEST + 2])]] = scanner.QUOTE


def _decoded(data: Any, at: int, end: int) -> str:
    return str(data[at : min(end, at + 500)], "utf-8", "replace")


def _spans(data: Any, spans: np.ndarray, compiled: bool) -> pa.Array:
    """The text of each span."""
    text, bounds = np.empty((spans[:, 1] - spans[:, 0]).sum(), np.uint8), np.empty(len(spans) + 1, np.int32)
    scanner.run(scanner.gather, compiled, data, spans, text, bounds)
    return pa.StringArray.from_buffers(len(spans), pa.py_buffer(bounds), pa.py_buffer(text))


def _value(label: re.Pattern[str], text: str) -> str | None:
    return found[1] if (found := label.search(text)) else None


def _outcome(rest: str) -> int | None:
    """The outcome that a report's remaining text gives, or None if that text is a field that is damaged or cut off."""
    rest = " ".join(rest.split())
    status, error_type = _value(_STATUS, rest), _value(_ERROR_TYPE, rest)
    if status is None and error_type is None:
        return None if "Duration:" in rest or any(label.startswith(rest) for label in _LABELS if rest) else SUCCESS
    if not rest.startswith(("Status:", "Error Type:")) or status not in (None, *_STATUSES):
        return None
    return outcome_of(status or "error", error_type)


def _init_event(text: str) -> tuple[LogEvent, float]:
    if text.startswith(("INIT_START", "RESTORE_START")):
        return LogEvent.INIT_START, runtime_code(_value(_RUNTIME, text))
    report = _INIT_REPORT.match(text)
    if not report or report[1] != "Init":
        return LogEvent.IGNORED, 0
    status, error_type = _value(_STATUS, text), _value(_ERROR_TYPE, text)
    outcome = outcome_of(status or ("error" if error_type else None), error_type)
    if _value(_PHASE, text) == "invoke":  # the rerun is part of an invocation, which fails with it
        return (LogEvent.UNNAMED_FAILURE, CRASH if outcome == ERROR else outcome) if outcome else (LogEvent.IGNORED, 0)
    # Assumed: only provisioned concurrency reports a successful init, and a snapshot, which serves nothing.
    init_ms = float(re.sub(r",(?=\d{3})", "", report[2]).replace(",", "."))
    return LogEvent.PROVISIONED if outcome == SUCCESS else LogEvent.INIT_FAILED, init_ms


def _last_message(text: bytes) -> int:
    for pattern in _LAST_LINES:
        if line := pattern.match(text, max(0, len(text) - _REACH_BYTES)):
            above = text.rfind(b"\n", 0, line.end() - 1) + 1
            time_alone = line.end() - above < 40 and text[above : above + 4].isdigit()
            return above if time_alone else line.end()
    return text.rfind(b"\n") + 1
