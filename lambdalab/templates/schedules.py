"""AWS's `rate()` and `cron()` expressions as times of the day in UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from lambdalab.templates.description import Traffic
from lambdalab.templates.values import Unknown, doubt_in

DAY_S = 86_400
_UNITS_S = {"minute": 60, "hour": 3_600, "day": DAY_S}
_MOST_PARTS = 100
_CALENDAR = date(2028, 1, 1), date(2032, 1, 1)  # four years, over which the days that a schedule runs on are counted


class Cron(NamedTuple):
    """Seconds after midnight in UTC, and on how many days of a month that is so; None for every day.

    `days` are the expression's fields for the day, the month and the weekday.
    """

    at_s: list[int]
    days_per_month: float | None = None
    days: tuple[str, ...] = ()


def utc_offset_s(zone: Any) -> int:
    """The offset that a time zone has today."""
    return int((datetime.now(ZoneInfo(zone or "UTC")).utcoffset() or timedelta()).total_seconds())


def cron(expression: Any, zone: Any = None) -> Cron | None:
    found = re.fullmatch(r"cron\((.{,200})\)", str(expression).strip())
    if not found or len(fields := found[1].replace("?", "*").split()) != 6:
        return None
    with suppress(CronSimError, ValueError, LookupError, TypeError, OSError):
        if not _covers_this_year(fields[5]):
            return None
        clock = CronSim(f"{fields[0]} {fields[1]} * * *", datetime.min)
        offset_s = utc_offset_s(zone)
        at_s = [(3_600 * hour + 60 * minute - offset_s) % DAY_S for hour in clock.hours for minute in clock.minutes]
        if set(fields[2:5]) <= {"*", "1/1"}:
            return Cron(sorted(at_s))
        return Cron(sorted(at_s), days, tuple(fields[2:5])) if (days := _days_per_month(*fields[2:5])) else None
    return None


def _covers_this_year(years: str) -> bool:
    if years == "*":
        return True
    spans = (span.split("-") for span in years.split(","))
    return any(int(ends[0]) <= datetime.now(UTC).year <= int(ends[-1]) for ends in spans)


def _days_per_month(day: str, month: str, weekday: str) -> float:
    day = re.sub(r"(\d)W", r"\1", day)  # the nearest weekday is still one day
    weekday = re.sub(r"(?<![#/\d])\d", lambda digit: str(int(digit[0]) - 1), weekday)  # AWS counts from Sunday as 1
    first, end = (datetime.combine(one, datetime.min.time()) for one in _CALENDAR)
    count = 0
    for when in CronSim(f"1 0 {day} {month} {'6' if weekday == 'L' else weekday}", first):
        if when >= end:
            break
        count += 1
    return round(count / (12 * (end.year - first.year)), 4)


def has_passed(time: Any) -> bool:
    """Whether the end of a schedule is over."""
    with suppress(TypeError, ValueError):
        when = datetime.fromisoformat(time)
        return when.replace(tzinfo=when.tzinfo or UTC) < datetime.now(UTC)
    return False


def scheduled_traffic(expression: Any, zone: Any = None) -> Traffic:
    """One request at each of a schedule's times. Time 0 is midnight in UTC, on a day when it runs."""
    if doubt := doubt_in(expression, zone):
        return doubt
    if period_s := _rate_s(expression):
        return _every(period_s, 0)
    if not (times := cron(expression, zone)):
        return Unknown("its schedule does not repeat, or cannot be read")
    at_s, days = times.at_s, {"days_per_month": times.days_per_month} if times.days_per_month else {}
    if len(set(_gaps_s(at_s))) == 1:
        return _every(DAY_S // len(at_s), at_s[0]) | days
    if len(at_s) > _MOST_PARTS:
        return {"kind": "times", "at_s": at_s} | days
    return {"kind": "mix", "of": [_every(DAY_S, one) | days for one in at_s]}


def shortest_gap_s(expression: Any) -> float | Unknown:
    """The least time between two runs."""
    times = cron(expression)
    return _rate_s(expression) or (min(_gaps_s(times.at_s)) if times else Unknown("its schedule cannot be read"))


def from_hour(traffic: dict[str, Any], start_hour_utc: float) -> dict[str, Any]:
    """A schedule's traffic in a run that starts at another time than midnight."""
    start_s = round(3_600 * start_hour_utc, 3)
    if traffic["kind"] == "mix":
        return traffic | {"of": [from_hour(part, start_hour_utc) for part in traffic["of"]]}
    if "at_s" not in traffic:
        return traffic
    if traffic["kind"] == "times":
        return traffic | {"at_s": sorted((one - start_s) % DAY_S for one in traffic["at_s"])}
    return traffic | {"at_s": (traffic["at_s"] - start_s) % min(traffic["every_s"], DAY_S)}


def _rate_s(expression: Any) -> int | None:
    rate = re.fullmatch(r"rate\( *([1-9]\d{,3}) +(minute|hour|day)s? *\)", str(expression).strip())
    return int(rate[1]) * _UNITS_S[rate[2]] if rate else None


def _gaps_s(at_s: list[int]) -> list[int]:
    return [later - earlier for earlier, later in pairwise([*at_s, at_s[0] + DAY_S])]


def _every(period_s: int, first_s: int) -> dict[str, Any]:
    return {"kind": "burst", "size": 1, "at_s": first_s, "every_s": period_s}
