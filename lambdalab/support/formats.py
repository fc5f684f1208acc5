"""Numbers and text as a reader wants them. None and NaN are "unknown"."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from itertools import islice
from numbers import Real
from typing import Any

# What a month's figure takes for granted, when only part of a day is known.
IF_AS_BUSY, IF_IDLE = "if this pace holds day and night", "if the rest of the day is idle"


def _or_unknown(formatter: Callable[[float], str]) -> Callable[[float | None], str]:
    @wraps(formatter)
    def formatted(value: float | None) -> str:
        return "unknown" if value is None or math.isnan(value) else formatter(value)

    return formatted


def number(value: Any, figures: int = 3, missing: str = "unknown") -> str:
    """A number to so many significant figures, keeping every whole digit. Anything else is left as it is.

    >>> [number(value) for value in (1234567.8, 0.00012345, 2.0, math.inf, None, "arm64")]
    ['1,234,568', '0.000123', '2', '∞', 'unknown', 'arm64']
    """
    if isinstance(value, bool) or not isinstance(value, Real):
        return missing if value is None else str(value)
    amount = float(value)
    if math.isnan(amount):
        return missing
    if 0 < abs(amount) < 1e-9 or abs(amount) >= 1e15:
        return f"{amount:.{figures}g}".replace("inf", "∞")
    places = figures - 1 - math.floor(math.log10(abs(amount))) if amount else 0
    if places <= 0:
        return f"{amount:z,.0f}"
    return f"{amount:,.{places}f}".rstrip("0").rstrip(".")


def rounded(value: float, figures: int = 4) -> float:
    """A value rounded to so many significant figures."""
    return float(f"{value:.{figures}g}")


@_or_unknown
def percent(share: float) -> str:
    """A share as a percentage, never rounded to all or nothing."""
    if 0.99 < share < 1:
        return f"{100 * share:.{1 - math.floor(math.log10(100 - 100 * share))}f}".rstrip("0").rstrip(".") + "%"
    return number(rounded(100 * share, 2) if share < 0.1 else 100 * share) + "%"


@_or_unknown
def seconds(time_s: float) -> str:
    for unit, size_s, from_s in (("days", 86_400, 172_800), ("h", 3_600, 3_600), ("min", 60, 120), ("s", 1, 1)):
        if time_s >= from_s:
            return f"{number(time_s / size_s)} {unit}"
    return f"{number(time_s * 1000)} ms"


@_or_unknown
def milliseconds(time_ms: float) -> str:
    return seconds(time_ms / 1000)


@_or_unknown
def dollars(usd: float) -> str:
    """A price to the cent, or two significant figures of less."""
    places = 1 - math.floor(math.log10(usd)) if 0 < usd < 0.01 else 2
    return f"${usd:,.{places}f}"


def byte_size(count: float) -> str:
    return f"{count / 2**20:,.1f} MB" if count >= 2**20 else f"{count / 1024:,.1f} kB"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def part(count: float, total: float, noun: str) -> str:
    """A count out of a total, as in "3 of 200 invocations (1.5%)"."""
    return f"{count:,.0f} of {counted(total, noun)} ({percent(count / total)})"


def some_of(names: Collection[str], most: int) -> str:
    """The first few, as in "a, b and 3 more"."""
    shown = ", ".join(islice(names, most))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def printable(text: str) -> str:
    """Text from a log or a handler, with nothing that could end a line or steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
