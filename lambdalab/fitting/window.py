"""The time over which a function's traffic is fitted, and where that lies on the scenario's clock."""

import math
from typing import NamedTuple

import numpy as np

from lambdalab.model.replay import Counts, Times
from lambdalab.model.traffic import DAY_S, HOUR_S, Burst, Mix, Ramp, Traffic
from lambdalab.observations.coverage import WHOLE_DAY_SHARE
from lambdalab.support.formats import rounded

FINEST_TICK_S = 0.001  # of a log's clock
DAY_TOLERANCE = 0.01  # a span this little over whole days counts as those


class Window(NamedTuple):
    """A stretch of time, from a Unix time on."""

    start_s: float
    span_s: float

    @classmethod
    def around(cls, arrivals_s: np.ndarray) -> "Window":
        """From the first arrival to one mean gap after the last, which keeps the rate unbiased."""
        first_s, last_s = float(arrivals_s[0]), float(arrivals_s[-1])
        gap_s = (last_s - first_s) / max(len(arrivals_s) - 1, 1)
        places = -math.floor(math.log10(min(max(gap_s, FINEST_TICK_S), 1)))
        return cls(first_s, round(last_s - first_s + gap_s + 10**-places / 2, places) if gap_s else 1.0)

    @property
    def start_hour_utc(self) -> float:
        return round(self.start_s % DAY_S / HOUR_S, 4) % 24

    def holding(self, times_s: np.ndarray) -> np.ndarray:
        """The times, counted from the start."""
        return (times_s - self.start_s).clip(0, self.span_s - 1e-6)


def in_whole_days(span_s: float) -> float:
    """A span of a day or more, rounded up. A month is made of such spans, so part of a day would count too often."""
    days = span_s / DAY_S
    return span_s if days < WHOLE_DAY_SHARE else DAY_S * math.ceil(days - DAY_TOLERANCE)


def over_horizon(traffic: Traffic, offset_s: float, span_s: float, horizon_s: float) -> Traffic:
    """Traffic that was fitted to `span_s`, moved to start at `offset_s`, and made to last from 0 to the horizon.

    What was not seen is like the day before or, if no whole day was seen, like all that was seen.
    """
    if isinstance(traffic, Mix):
        return Mix(of=[over_horizon(part, offset_s, span_s, horizon_s) for part in traffic.of])
    if isinstance(traffic, Burst) and traffic.every_s:
        return traffic.replace({"at_s": round((traffic.at_s + offset_s) % traffic.every_s, 3)})
    if isinstance(traffic, Times) and offset_s:
        return Times(at_s=np.round(np.add(traffic.at_s, offset_s), 3))
    if isinstance(traffic, Counts):
        before, day, length = (round(time_s / traffic.period_s) for time_s in (offset_s, DAY_S, horizon_s))
        counts = np.array(traffic.counts)
        earlier = np.resize(counts[:day][::-1], before)[::-1]
        later = np.resize(counts[-day:], max(length - before - len(counts), 0))
        return traffic.replace({"counts": np.concatenate([earlier, counts, later])[:length]})
    if isinstance(traffic, Ramp) and horizon_s > (1 + DAY_TOLERANCE) * span_s:
        return _steps_over_horizon(traffic, offset_s, span_s, horizon_s)
    return traffic


def _steps_over_horizon(steps: Ramp, offset_s: float, span_s: float, horizon_s: float) -> Ramp:
    starts_s, rates = np.array(steps.at_s[::2]), np.array(steps.rate_per_s[::2])
    mean_per_s = rounded(steps.expected_requests(span_s) / span_s, 3)
    if span_s < DAY_S:
        later_s, later_rates = np.array([span_s]), np.array([mean_per_s])
    else:
        last_day = slice(np.searchsorted(starts_s, span_s - DAY_S, "right") - 1, None)
        later_s, later_rates = np.maximum(starts_s[last_day] + DAY_S, span_s), rates[last_day]
    starts_s, rates = np.concatenate([starts_s, later_s]) + offset_s, np.concatenate([rates, later_rates])
    if offset_s:
        starts_s, rates = np.append(0, starts_s), np.append(mean_per_s, rates)
    edges_s = np.append(starts_s[starts_s < horizon_s], horizon_s).round(3)
    return steps.replace({"at_s": edges_s.repeat(2)[1:-1], "rate_per_s": rates[: len(edges_s) - 1].repeat(2)})
