"""One function's platform log lines: all of them, or for a busy function a sample from across the whole period."""

import heapq
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from lambdalab.collect.client import Aws, CallFailed, Denied, NotFound
from lambdalab.collect.period import DAY_S, TimeRange, iso_time
from lambdalab.collect.platform_lines import FILTER_PATTERN, platform_line
from lambdalab.collect.sampling import MOST_INVOCATIONS, most_in_each, sample_line, sample_parts
from lambdalab.collect.series import Series

_LINES_PER_INVOCATION = 2  # START and REPORT
# Logs are free to read, but sending them out of AWS is not: $0.09 a GB, and up to 500 bytes a line.
MOST_USD = MOST_INVOCATIONS * _LINES_PER_INVOCATION * 500 * 0.09e-9
_STREAM = re.compile(r"(\d{4}/\d\d/\d\d/)([\w-]*)(\[(?:\$LATEST[.A-Z]*|\d+)\]\[?[0-9a-f-]{32,36}\]?)", re.ASCII)


class FetchedLog(NamedTuple):
    """The text of a log file, and why a part of it is missing, if one is."""

    text: str
    failure: CallFailed | None


def fetch_log(aws: Aws, function: dict[str, Any], period: TimeRange, invocations: Series | None) -> FetchedLog:
    """`function` is its properties in the template, and `invocations` that metric, if it could be read."""
    name, logging = function["FunctionName"], function.get("LoggingConfig", {})
    if invocations and not any(invocations["Values"]):
        return FetchedLog("", None)
    if logging.get("SystemLogLevel") == "WARN":
        raise CallFailed("at the system log level WARN, Lambda does not log successful invocations")
    group = logging.get("LogGroup", f"/aws/lambda/{name}")
    since_ms, until_ms = 1000 * period.since_s, 1000 * period.until_s
    if (kept_ms := max(since_ms, _kept_since_ms(aws, group))) >= until_ms:
        raise CallFailed("the log group's retention has deleted the whole period")
    parts = sample_parts(kept_ms, until_ms, invocations)
    most_lines = _LINES_PER_INVOCATION * most_in_each(parts)
    lines: list[str] = []
    windows: list[list[int]] = []
    failure = None
    for start_ms, end_ms in parts:
        try:
            found, end_ms = _window(_events(aws, name, group, start_ms, end_ms, most_lines), name, end_ms, most_lines)
        except (Denied, NotFound):
            raise
        except CallFailed as error:
            failure = error
            continue
        lines += found
        if windows and windows[-1][1] == start_ms:
            windows[-1][1] = end_ms
        else:
            windows.append([start_ms, end_ms])
    if lines and windows != [[since_ms, until_ms]]:
        lines.insert(0, sample_line(name, windows))
    if not lines and invocations and not failure:
        failure = CallFailed(f"{group} holds none of its invocations")
    return FetchedLog("".join(lines), failure)


def _kept_since_ms(aws: Aws, group: str) -> int:
    """The time before which the log group's retention has deleted everything."""
    groups = aws.items("logs", "DescribeLogGroups", "logGroups", logGroupNamePrefix=group)
    try:
        live: dict[str, Any] = next((one for one in groups if one["logGroupName"] == group), {})
    except CallFailed:  # the lines may still be allowed. Whether the oldest are gone then shows against the metrics
        return 0
    if live.get("logGroupClass", "STANDARD") != "STANDARD":
        raise CallFailed("only a log group of the class Standard can be filtered")
    return round(1000 * (time.time() - live["retentionInDays"] * DAY_S)) if "retentionInDays" in live else 0


def _events(aws: Aws, name: str, group: str, start_ms: int, end_ms: int, most: int) -> Iterator[dict[str, Any]]:
    """A function's messages in order of time, fetched only as they are used."""
    request = {"logGroupName": group, "startTime": start_ms, "endTime": end_ms - 1, "filterPattern": FILTER_PATTERN}
    request |= {"limit": min(most + 1, 10_000), "interleaved": True}
    if group == f"/aws/lambda/{name}":
        return aws.items("logs", "FilterLogEvents", "events", **request)
    # Functions may share any other group. There a stream's name starts with its first day, and then its function.
    days = range(start_ms // 1000 // DAY_S - 1, end_ms // 1000 // DAY_S + 1)
    prefixes = [time.strftime(f"%Y/%m/%d/{name}[", time.gmtime(day * DAY_S)) for day in days]
    by_day = [aws.items("logs", "FilterLogEvents", "events", logStreamNamePrefix=one, **request) for one in prefixes]
    return heapq.merge(*by_day, key=lambda event: event["timestamp"])


def _window(events: Iterator[dict[str, Any]], name: str, end_ms: int, most: int) -> tuple[list[str], int]:
    """About `most` lines as `aws logs tail` prints them, and the time up to which none is missing."""
    lines: list[str] = []
    last_ms = None
    for event in events:
        if len(lines) >= most and event["timestamp"] != last_ms:
            return lines, event["timestamp"]
        stream = _STREAM.fullmatch(event["logStreamName"])
        if stream and stream[2] in ("", name) and (line := platform_line(event["message"])):
            last_ms = event["timestamp"]
            lines.append(f"{iso_time(last_ms)} {stream[1]}{name}{stream[3]} {line}\n")
    return lines, end_ms
