"""Recorded traffic from a CSV file: arrival times, counts for each period, or a row of counts for each function."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lambdalab.io import trace_columns as columns
from lambdalab.io.csv_table import ONE_COLUMN, SEPARATORS, UNPAIRED_QUOTES, CsvLine, first_lines, read_rows
from lambdalab.io.opening import whole_text
from lambdalab.io.trace_columns import is_value
from lambdalab.support.errors import InputError, unknown

MAX_MB = 500
MINUTE_S = 60.0
MINUTES_A_DAY = 1_440
MAX_PERIODS = 10_000_000
_COMMENT = ("# ", "```")


class Recording(NamedTuple):
    """What a trace file holds: counts for each period or, with no period, arrival times in seconds."""

    values: np.ndarray
    period_s: float | None = None


def read_trace(path: Path, column: str | None = None, row: str | None = None) -> Recording:
    """The traffic in a file. `Trace` describes the forms that it may take."""
    try:
        content = whole_text(path, MAX_MB, "keep a shorter period, or use counts").encode()
        if not (lines := first_lines(content)):
            raise InputError("it is empty")
        for line in lines:
            if periods := _period_headings(line.cells):
                return _wide(content, line, periods, column, row)
        header = _header(lines)
        recording = _long(table := _table(content, header), header.separator, column, row)
        if recording.period_s and len(table.columns) == 1:
            _refuse_blank_counts(content[header.end :])
        return recording
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _refuse_blank_counts(body: bytes) -> None:
    """With no times beside the counts, an empty row among them could be a period. Double spacing is not."""
    filled = [at for at, line in enumerate(body.split(b"\n")) if line.strip(b' \t\r",;')[:1].isdigit()]
    if body.lstrip().startswith(b'""'):  # as a spreadsheet saves a lone empty cell
        raise InputError(f"count 1 is blank; remove it, or {columns.FILL_IN}")
    if len(steps := np.diff(filled)) and steps.min() < steps.max():
        raise InputError(f"the row after count {steps.argmax() + 1:,} is blank; remove it, or {columns.FILL_IN}")


def _header(lines: list[CsvLine]) -> CsvLine:
    """The last row of words above the values; but a known heading wins, or a bad first cell would pass for one."""
    rows = [line.cells for line in lines]
    first = next((at for at, row in enumerate(rows) if _holds_values(row, rows[at + 1 : at + 2])), None)
    if first is None:
        raise InputError("it has no header with numbers or times below it; save it as CSV, headed arrival_s or count")
    worded = [line for line in lines[:first] if not any(map(is_value, line.cells))]
    wide_enough = [line for line in worded if len(line.cells) >= min(len(rows[first]), 2)]
    if headers := [line for line in wide_enough if any(map(columns.is_heading, line.cells))] or worded:
        return headers[-1]
    if max(map(len, rows)) > 1:
        raise InputError(
            f"{lines[0].text[:40]!r} has no header above it to say what its cells are; add one, such as time,count"
        )
    return CsvLine("", ONE_COLUMN, [""], 0)


def _holds_values(row: list[str], below: list[list[str]]) -> bool:
    """A title may hold a date, but then the header is still to come."""
    above_header = any(len(other) > 1 and all(other) and not any(map(is_value, other)) for other in below)
    return all(map(is_value, filter(None, row))) or (any(map(is_value, row)) and not above_header)


def _rows(body: bytes, header: CsvLine) -> Iterator[pa.Table]:
    def refuse(row: str) -> None:
        if row.count('"') % 2:
            raise InputError(UNPAIRED_QUOTES)
        if not row.startswith(_COMMENT):
            raise InputError(f"the row {row[:60]!r} has more cells than the header; mend it, or save the file as CSV")

    for table in read_rows(header, [body], range(len(header.cells)), refuse):
        if "\n" in table[-1][-1].as_py() and body.count(b'"') % 2:  # an open quote has swallowed the rows after it
            raise InputError(UNPAIRED_QUOTES)
        yield table


def _table(content: bytes, header: CsvLine) -> pd.DataFrame:
    """The named columns as text, without empty rows, comments, or a spreadsheet's row of totals."""
    if twice := [name for name, count in Counter(header.cells).items() if name and count > 1]:
        raise InputError(f"two columns are named {twice[0]!r}; rename one")
    if (rows := next(_rows(content[header.end :], header), None)) is None:
        raise InputError("it has no rows below its header")
    cells = (pc.utf8_rtrim(pc.utf8_trim(column, ' \t"\xa0'), SEPARATORS) for column in rows.columns)
    table = pa.table(list(cells), rows.column_names).to_pandas()
    table = table[(table != "").any(axis=1) & ~table["0"].str.fullmatch(r"(?i)(grand )?totals?:?|(# |```).*")]
    table = table.set_axis(header.cells, axis=1).reset_index(drop=True)
    return table if len(header.cells) == 1 else table.loc[:, [bool(name) for name in header.cells]]


class _Periods(NamedTuple):
    """The columns of a file with a row for each function."""

    places: list[int]  # in order of time
    label_places: list[int]
    period_s: float


def _period_headings(header: list[str]) -> _Periods | None:
    """Finds headings such as `minute_1, minute_2`."""
    numbered = {place: match for place, cell in enumerate(header) if (match := re.fullmatch(r"(\D*)(\d{1,9})", cell))}
    places = sorted(numbered, key=lambda place: int(numbered[place][2]))
    if len(places) < 2 or (np.diff([int(numbered[place][2]) for place in places]) != 1).any():
        return None
    labels, prefix = [place for place in range(len(header)) if place not in numbered], numbered[places[0]][1]
    # Bare numbers could be a row of counts, unless they are the minutes of a day.
    period_s = MINUTE_S if not prefix and len(places) == MINUTES_A_DAY else columns.unit_s(prefix)
    return _Periods(places, labels, period_s) if period_s else None


def _wide(content: bytes, header: CsvLine, periods: _Periods, column: str | None, row: str | None) -> Recording:
    if column is not None:
        raise InputError("it has a row for each function, so choose one with row and not with column")
    lines = [line for line in content[header.end :].split(b"\n") if line.strip(SEPARATORS.encode() + b' "')]
    if not lines:
        raise InputError("it has no rows below its header")

    def cells_of(lines: list[bytes]) -> list[list[str]]:
        rows = (row for table in _rows(b"\n".join(lines), header) for row in table.to_pylist())
        return [[cell.strip(' "') for cell in row.values()] for row in rows]

    found = cells_of(lines[:2] if row is None else [line for line in lines if row.encode() in line])
    found = [cells for cells in found if row is None or row in (cells[at] for at in periods.label_places)]
    if len(found) != 1:
        if not periods.label_places:
            raise InputError("its rows have no names; add a first column that names each function")
        names = [cells[periods.label_places[0]] for cells in cells_of(lines[:500])] or [""]
        if row is None:
            raise InputError(f"it has {len(lines):,} functions; choose one with row, such as row = {names[0]!r}")
        raise InputError(f"{len(found):,} rows are named {row!r}; keep one" if found else unknown("row", row, names))
    cells = pd.Series([found[0][at] for at in periods.places], dtype=str)
    counts = columns.counts(row or "its row", cells, header.separator)
    return Recording(counts.astype(np.int64), periods.period_s)


def _long(table: pd.DataFrame, separator: str, column: str | None, row: str | None) -> Recording:
    table = _with_whole_dates(_one_function(table, row))
    time, count = _chosen(table, column)
    if count is None:
        return Recording(columns.seconds(time or "", table[time]))
    counts, period_s = columns.counts(count, table[count], separator), columns.stated_period_s(count)
    if time is None:
        return Recording(counts.astype(np.int64), period_s or MINUTE_S)
    times_ms = np.rint(1000 * columns.seconds(time, table[time]))
    if len(again := table[time][pd.Series(times_ms).duplicated().to_numpy()]):
        raise InputError(f"{again.iloc[0]!r} has more than one count; keep one row for each time, or choose with row")
    times_ms -= times_ms.min()
    period_s = _period_s(times_ms, period_s, columns.unit_s(time), count)
    places = np.rint(times_ms / 1000 / period_s).astype(np.int64)
    if places.max() >= MAX_PERIODS:
        raise InputError(f"its times span more than the limit of {MAX_PERIODS:,} periods; keep a shorter stretch")
    return Recording(np.bincount(places, counts).astype(np.int64), period_s)


def _one_function(table: pd.DataFrame, row: str | None) -> pd.DataFrame:
    named = [name for name in table if re.fullmatch(r"(hash )?(function|func|lambda)( name| id)?", columns.words(name))]
    names = table[named[0] if named else table.columns[0]]
    if row is None and named and names.nunique() > 1:
        raise InputError(f"it has {names.nunique():,} functions; choose one with row, such as row = {names[0]!r}")
    if row is not None and not (names == row).any():
        raise InputError(unknown("row", row, names.unique()[:500]) if named else "it names no functions; remove row")
    table = table if row is None else table[names == row].drop(columns=names.name).reset_index(drop=True)
    if table.empty:
        raise InputError("it has no rows below its header")
    return table.drop(columns=named, errors="ignore") if len(table.columns) > len(named) else table


def _with_whole_dates(table: pd.DataFrame) -> pd.DataFrame:
    """Joins a column of dates to one of times of day."""
    names = {columns.words(name): name for name in table}
    if not ("date" in names and "time" in names and table[names["time"]].str.match(r"\d\d?:\d\d").all()):
        return table
    return table.assign(**{names["time"]: table[names["date"]] + " " + table[names["time"]]}).drop(
        columns=names["date"]
    )


def _chosen(table: pd.DataFrame, column: str | None) -> tuple[str | None, str | None]:
    """The column of times and the column of counts. One of them may be missing."""
    roles = {name: columns.role(name, table[name]) for name in table}
    times, counts = ([name for name in roles if roles[name] == role] for role in ("time", "count"))
    others = [name for name in roles if roles[name] is None and any(map(is_value, table[name][:20]))]
    if column is not None:
        column = next((name for name in roles if columns.words(name) == columns.words(column)), column)
        if column not in roles:
            raise InputError(unknown("column", column, roles))
        if column in times or columns.has_dates(table[column]):
            times = [column]
        elif column in counts or times:
            counts = [column]
        else:
            others, counts = [column], []
    if len(times) > 1 or len(counts) > 1:
        several = times if len(times) > 1 else counts
        raise InputError(f"any of {', '.join(several)} could be meant; choose one with column, or remove the others")
    if not times and not counts:
        return _unnamed(table, others), None
    if not times and others and column is None:
        raise InputError(
            f"{others[0]!r} could be the time of each count; if so name it time_s or minute, else remove it"
        )
    if not counts and others and column is None and _on_a_grid(columns.seconds(times[0], table[times[0]])):
        raise InputError(
            f"its rows could be requests or periods; set column = {others[0]!r} for counts, "
            f"or {times[0]!r} for arrivals"
        )
    return next(iter(times), None), next(iter(counts), None)


def _unnamed(table: pd.DataFrame, candidates: list[str]) -> str:
    """A lone column holds times if its numbers could not be counts."""
    if len(candidates) != 1:
        raise InputError(
            f"none of {', '.join(table.columns[:10])} is named for times or counts; choose one with column"
        )
    name = candidates[0]
    values = columns.numbers(name, table[name], "a time or a count")
    rising = (np.diff(values) >= 0).all()
    if values.min() < columns.EPOCH_FROM and not ((values % 1).any() and (rising or not name)):
        raise InputError("its numbers could be times or counts; head their column arrival_s or count_per_minute")
    return name


def _on_a_grid(times_s: np.ndarray) -> bool:
    steps_s = np.abs(np.diff(times_s))
    return bool(len(steps_s) and steps_s.min() > 0 and not (steps_s % steps_s.min()).any())


def _period_s(times_ms: np.ndarray, stated_s: float | None, unit_s: float | None, count: str) -> float:
    """Periods with no requests may be left out, so the period is the step that all the times share."""
    steps_ms = np.diff(np.sort(times_ms)).astype(np.int64)
    natural_s = max(unit_s or 0, MINUTE_S)
    if not len(steps_ms):
        return stated_s or natural_s
    step_s = int(np.gcd.reduce(steps_ms)) / 1000
    usual = 2 * np.count_nonzero(steps_ms == round(1000 * step_s)) > max(len(steps_ms) - 1, 2 * (unit_s == natural_s))
    if stated_s and (
        round(1000 * step_s) % round(1000 * stated_s) or (usual and step_s > stated_s and len(steps_ms) > 2)
    ):
        raise InputError(
            f"{count!r} is for {stated_s:g} s, but the times go in steps of {step_s:g} s; give each period's whole "
            "count, in a column named count"
        )
    if not (stated_s or usual) and (step_s == natural_s or (unit_s == natural_s and step_s % natural_s == 0)):
        return natural_s
    if not (stated_s or usual):
        raise InputError("its times are too uneven to tell the period; name the counts, as in count_per_minute")
    return stated_s or step_s
