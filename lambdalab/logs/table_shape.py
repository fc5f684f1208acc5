"""Logs with named columns, from CSV, Markdown or JSON: whole messages, or the fields that Logs Insights parsed."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lambdalab.io.csv_table import CsvLine, read_rows
from lambdalab.io.numbers import read_numbers
from lambdalab.io.opening import whole_records
from lambdalab.logs import scanner
from lambdalab.logs.collector import Collector
from lambdalab.logs.dialects import without_colours
from lambdalab.logs.events import UNKNOWN, EventBatch, LogEvent
from lambdalab.logs.messages import read_cells

_NUMBERS = {
    "duration": scanner.DURATION,
    "billedduration": scanner.BILLED,
    "memorysize": scanner.MEMORY,
    "maxmemoryused": scanner.MEMORY_USED,
    "initduration": scanner.INIT,
    "restoreduration": scanner.RESTORE,
}
_ROLES = {
    **{name: name for name in ("message", "requestid", *_NUMBERS)},
    **dict.fromkeys(("timestamp", "time"), "time"),
    **dict.fromkeys(("logstream", "logstreamname"), "stream"),
    **dict.fromkeys(("log", "loggroup", "loggroupname", "loggroupidentifier"), "group"),
}
_INSIGHTS_BYTES_PER_MB = 1_000_000  # assumed: AWS does not document it
_MARKDOWN_HEADER = re.compile(rb"(?m)^\|(.+)\| *\n\|[-:| ]+$")


def log_header(lines: list[CsvLine], head: bytes) -> CsvLine | None:
    """The line that names a message or a duration column, perhaps under a title."""
    for line in lines:
        if "RequestId: " in line.text or "{" in line.text:
            return None
        roles = {role_of(name) for name in line.cells} - {None}
        if roles & {"message", "duration"} and (len(roles) > 1 or line.cells[0].startswith("@") or line is lines[0]):
            # A table pasted from a page has tabs or bars between its cells and quotes none: that is text.
            pasted = line.separator in "\t|" and not re.search(rb'(?m)(^|[\t|])"', head) and b"\tDuration: " in head
            return None if "message" in roles and (pasted or line.text.startswith("|")) else line
    return None


def _places(names: list[str]) -> dict[str, int]:
    return {role: place for place, name in reversed(list(enumerate(names))) if (role := role_of(name))}


def markdown_header(head: bytes) -> re.Match[bytes] | None:
    """The header of a table that Logs Insights has copied as Markdown."""
    header = _MARKDOWN_HEADER.search(head, 0, 20_000)
    return header if header and {"message", "duration"} & set(_places(header[1].decode().split("|"))) else None


def read_markdown(collector: Collector, header: re.Match[bytes], head: bytes, blocks: Iterable[bytes]) -> None:
    """Nothing is quoted and a message may hold bars, so the cells beside it are counted from the row's ends."""
    names, title = header[1].decode().split("|"), head[: header.start()].decode()
    places, group = _places(names), re.search(r"(?m)^log-group-names: *([^\s,]+) *$", title)
    before = places.get("message", 0)
    if limit := re.search(r"\| *limit +(\d{1,9})\b", title):
        collector.file_row_limit = int(limit[1])
    for text in whole_records(chain([head[header.end() :]], blocks), lambda text: text.rfind(b"|\n|") + 1):
        rows = []
        for row in ("\n" + without_colours(text).decode()).split("\n|")[1:]:
            *left, rest = row.rpartition("|")[0].split("|", before)
            if len(cells := left + rest.rsplit("|", len(names) - before - 1)) != len(names):
                if "REPORT" in row or ("message" not in places and re.search(r"\d", row)):
                    collector.count_unreadable(f"a row that does not fit the header's {len(names)} columns")
            elif cells != names and row.strip("-:| \n"):
                rows.append(cells)
        columns = {role: pa.array([row[place].strip() for row in rows], pa.string()) for role, place in places.items()}
        if rows:
            read_columns(collector, ({"group": pa.repeat(group[1], len(rows))} if group else {}) | columns)


def read_csv(collector: Collector, header: CsvLine, head: bytes, blocks: Iterable[bytes]) -> None:
    places = _places(header.cells)

    def damaged(row: str) -> None:
        if "REPORT" in row or ("message" not in places and header.separator in row and re.search(r"\d", row)):
            collector.count_unreadable(f"a row that does not fit the header's {len(header.cells)} columns")

    least_cells = places.get("message", places.get("duration", 0)) + 1
    for table in read_rows(header, chain([head[header.end :]], blocks), list(places.values()), damaged, least_cells):
        read_columns(collector, {role: table[str(place)].combine_chunks() for role, place in places.items()})


def role_of(name: str) -> str | None:
    """What a column holds, whatever the case and punctuation of its name."""
    return _ROLES.get(re.sub("[^a-z]", "", name.lower()))


def read_columns(collector: Collector, columns: Mapping[str, pa.Array]) -> None:
    """Read one batch of columns, keyed by role."""
    above = collector.file_rows
    collector.file_rows += len(next(iter(columns.values()), ()))
    if "message" in columns:
        read_cells(collector, dict(columns), above)
    elif "duration" in columns:
        _read_fields(collector, columns, above)


def _read_fields(collector: Collector, columns: Mapping[str, pa.Array], above: int) -> None:
    count = len(columns["duration"])
    numbers = np.full((count, scanner.NUMBER_COLUMNS), np.nan)
    for name, values in read_numbers({name: columns[name] for name in _NUMBERS if name in columns}).items():
        in_bytes = name in ("memorysize", "maxmemoryused") and values >= _INSIGHTS_BYTES_PER_MB
        numbers[:, _NUMBERS[name]] = np.where(in_bytes, values / _INSIGHTS_BYTES_PER_MB, values)
    nothing = pa.nulls(count, pa.string())
    time, request_id = columns.get("time", nothing), columns.get("requestid", nothing).cast(pa.string())
    is_report = ~np.isnan(numbers).all(axis=1)  # the rows of other messages have no numbers
    damaged = np.isinf(numbers).any(axis=1) | np.isnan(numbers[:, scanner.DURATION])
    if "time" in columns:  # such as a spreadsheet's row of totals
        damaged |= ~pc.match_substring_regex(time.cast(pa.string()), r"\d").fill_null(False).to_numpy(False)
    for row in np.flatnonzero(is_report & damaged).tolist():
        collector.count_unreadable(f"row {above + row + 1:,}")
    kind = np.where(is_report & ~damaged, LogEvent.REPORT, LogEvent.IGNORED).astype(np.int8)
    streams = collector.streams.of(columns.get("stream", nothing), columns.get("group"))
    collector.file_tells_init |= "initduration" in columns or "restoreduration" in columns
    collector.add(
        EventBatch(kind, np.full(count, float(UNKNOWN)), streams, time, pc.utf8_trim_whitespace(request_id), numbers)
    )
