"""What the columns of a trace hold, as far as their names and cells tell."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from lambdalab.io.numbers import read_numbers
from lambdalab.io.times import read_times
from lambdalab.support.errors import InputError

EPOCH_FROM = 1e9  # September 2001, in seconds: no trace is this long
FILL_IN = "write 0 if there were no requests, or else the count or an estimate"
_UNITS_S = {
    "ns|nanos|nanoseconds?": 1e-9,
    "us|µs|micros|microseconds?": 1e-6,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "s|secs?|seconds?": 1.0,
    "mins?|minutes?": 60.0,
    "h|hrs?|hours?": 3_600.0,
    "days?": 86_400.0,
}
_COUNT = r"\b(counts?|requests|invocations|calls|hits|events|messages|arrivals|sum|rpm|rps)\b"
_TIME = r"\b(t|ts|times?|timestamps?|date|datetime|arrival|arrived|at|start|epoch|offset)\b"
_NEITHER = r"\b(id|duration|latency|response|elapsed|billed|init|end|zone|errors?|throttles?|retry|bytes|tokens?)\b"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = "(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_VALUE = re.compile(rf"(?=.*\d)([-+\d\s.,:/'\u2019\ufffdtze]|[ap]m|utc|gmt|{_MONTH}|{_WEEKDAY})+", re.I)


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and not like a heading."""
    return cell.lower() in ("nan", "n/a", "inf") or bool(_VALUE.fullmatch(cell[:60]))


def words(name: str) -> str:
    """A heading in small letters, with single spaces between its words."""
    name = name.replace("\ufffds", "µs")  # as saved in a Windows code page
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def unit_s(name: str) -> float | None:
    """The unit of time that a heading names."""
    return next((size_s for unit, size_s in _UNITS_S.items() if re.search(rf"\b({unit})\b", words(name))), None)


def stated_period_s(name: str) -> float | None:
    """The period in a heading such as `requests_per_5_minutes`."""
    per = re.search(r"\bper (?:(\d+) )?(\w+)", words(name.replace("/", " per ")))
    if per and (size_s := unit_s(per[2])):
        return int(per[1] or 1) * size_s or None
    return {"rpm": 60.0, "rps": 1.0}.get(words(name))


def is_heading(name: str) -> bool:
    """Whether it is short, and names times or counts."""
    return len(words(name).split()) <= 4 and bool(re.search(f"{_COUNT}|{_TIME}", words(name)))


def has_dates(cells: pd.Series) -> bool:
    return any(is_value(cell) and re.search(r"\d:\d|\d[-/.]\d+[-/.]\d\d?(\d\d)?\b", cell) for cell in cells[:20])


def role(name: str, cells: pd.Series) -> str | None:
    """`time`, `count`, `neither`, or None if there is no telling."""
    heading = words(name)
    if re.search(_NEITHER, heading):
        return "neither"
    if has_dates(cells):
        return "time"
    if stated_period_s(name) or (re.search(_COUNT, heading) and not re.search(_TIME, heading) and not unit_s(name)):
        return None if heading == "arrivals" else "count"
    bare_unit = unit_s(name) and re.fullmatch(r"\w+( index| number| of \w+| since .*)?|arrivals \w+", heading)
    return "time" if (re.search(_TIME, heading) or bare_unit) and any(map(is_value, cells[:20])) else None


def numbers(name: str, cells: pd.Series, what: str) -> np.ndarray:
    """Empty cells give NaN."""
    values = read_numbers({name: pa.array(cells, pa.string())})[name]
    if np.isinf(values).any():
        raise InputError(f"{cells[np.isinf(values)].iloc[0][:40]!r} is not {what}; mend or remove its row")
    return values


def seconds(name: str, cells: pd.Series) -> np.ndarray:
    """Dates and epoch numbers count from the first. Other numbers are seconds, unless the heading has a unit."""
    least_epoch = EPOCH_FROM * max(1, 1 / (unit_s(name) or 1))
    if has_dates(cells) or (values := numbers(name, cells, "a time of 0 or more")).min() >= least_epoch:
        values = read_times(pa.array(cells, pa.string()))
        values, size_s = np.round(values - np.min(values, initial=np.inf, where=~np.isnan(values)), 6), 1.0
    else:
        size_s = unit_s(name) or 1.0
        if unit_s(name) is None and 40_000 < values.min() <= values.max() < min(values.min() + 400, 60_000):
            raise InputError(
                f"{cells.iloc[0]!r} could be seconds or a spreadsheet's date; name the column arrival_s, or save its "
                "times as 2026-03-15 18:45:40.059"
            )
    if np.isnan(values).any():
        raise InputError(f"a row has {cells[np.isnan(values)].iloc[0][:40]!r} for its time; mend or remove it")
    if values.max() * size_s >= EPOCH_FROM:
        raise InputError(f"{cells.iloc[values.argmax()]!r} is decades after {cells.iloc[values.argmin()]!r}; mend one")
    return values * size_s


def counts(name: str, cells: pd.Series, separator: str) -> np.ndarray:
    """The cells as whole counts. One that is blank or `n/a` is unknown, and so is refused."""
    # A count is whole, so a mark before three digits groups thousands, if it is the mark that such a file would use.
    mark, other = (".", ",") if separator == ";" else (",", ".")
    grouped = cells.str.fullmatch(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+")
    unsure = cells[cells.str.fullmatch(rf"[1-9]\d{{0,2}}\{other}\d{{3}}") | (grouped & cells.str.endswith("000").all())]
    if len(unsure):
        raise InputError(f"the mark in {unsure.iloc[0]!r} could be for decimals or thousands; save counts with neither")
    values = numbers(name, cells.mask(grouped, cells.str.replace(mark, "")), "a count of 0 or more")
    if np.isnan(values).all():
        raise InputError(f"{name!r} holds no count; check the export")
    if (blank := np.isnan(values)).any():
        raise InputError(f"count {blank.argmax() + 1:,} of {name!r} is {cells[blank].iloc[0] or 'blank'}; {FILL_IN}")
    if (values % 1).any():
        raise InputError(f"{cells[values % 1 > 0].iloc[0]!r} is not a whole count; export the Sum of each period")
    return values
