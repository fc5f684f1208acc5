"""Which times of a busy function's log are collected."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lambdalab.collect.period import iso_time
from lambdalab.collect.series import Series

MOST_INVOCATIONS = 24_000  # enough to place a 99th percentile within a few percent
WINDOWS = 24  # of a sample. Over a week of even traffic, each then starts at another hour of the day


def sample_parts(since_ms: int, until_ms: int, invocations: Series | None) -> list[tuple[int, int]]:
    """Parts of the period that hold equally many invocations, or that are equally long if the counts are unknown.

    A window at the start of each then favours no time of day, and misses no job that runs for a few minutes a week.
    """
    bounds = np.linspace(since_ms, until_ms, WINDOWS + 1)
    if invocations:
        starts_ms, counts = 1000 * np.array(invocations["Timestamps"]), np.array(invocations["Values"])
        kept = (starts_ms >= since_ms) & (counts > 0)
        starts_ms, counts = starts_ms[kept], counts[kept]
        if counts.sum() <= MOST_INVOCATIONS:
            return [(since_ms, until_ms)]
        totals = np.cumsum(counts)
        places = totals[-1] * np.arange(1, WINDOWS) / WINDOWS
        points = np.searchsorted(totals, places)
        shares = 1 - (totals[points] - places) / counts[points]  # of the point's own invocations, those before
        bounds[1:-1] = starts_ms[points] + shares * 1000 * invocations["Period"]
    return list(pairwise(sorted(set(map(round, bounds)))))


def most_in_each(parts: Sequence[tuple[int, int]]) -> int:
    """The invocations to read from each part. A log that its metrics show to be small is read whole, with room."""
    return 2 * MOST_INVOCATIONS if len(parts) == 1 else MOST_INVOCATIONS // WINDOWS


def sample_line(function: str, windows_ms: Sequence[Sequence[int]]) -> str:
    """The first line of a log that is whole only within these windows."""
    return " ".join(["SAMPLE", function, *("/".join(map(iso_time, window)) for window in windows_ms)]) + "\n"
