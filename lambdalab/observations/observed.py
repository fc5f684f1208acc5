"""One function as its log and its metrics show it together: how much it did, and over what time.

Metrics count what a log cannot see: throttles, silent errors, and the calls that an export cut off or sampled out.
The log gives the timings. Where both count the same thing, the larger count holds.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from lambdalab.observations.calls import Calls
from lambdalab.observations.coverage import DAY_S, Interval, days_covering, share_of_day, without

WHOLE_SHARE = 0.97  # a log with this share of the counted calls is whole
# A silence that leaves the function warm, or that skips a schedule's turns, is a hole if it is all of these:
SHORTEST_HOLE_S = 120.0
HOLE_IN_MEAN_GAPS = 30  # chance gives so long a silence once in 10^13 calls
MOST_HOLES, HOLE_RATIO = 5, 4  # this many times longer than all silences but so many, since a schedule's recur
TURNS, EVEN_TURNS = 15, 0.97  # so many silences, this much alike, are those of a schedule
# A log is a sample if so many environments, and such a share of all, turn up in it already warm:
WARM_STRANGERS = ((3, 0.25), (20, 0.05))
SETTLING_S = 1_800.0  # by then, every environment from before the log's start has served or gone
PROVISIONED_SETTLING_S = 10_800.0  # the same for provisioned ones, which Lambda replaces about every two hours


@dataclass(frozen=True)
class Observed:
    """One function. `calls` or `metrics` may be empty, and a count that neither can tell is None.

    Attributes
    ----------
    metrics
        Its own rows, in order and on the logs' clock. The column `Logged` counts the logged calls of each period.
    spans
        The times that its sources cover, in order: two if the log and the metrics do not meet, none without times.
    windows
        If the log says that it is a sample: the times within which it is whole.
    states_period
        Whether the export itself gives the span, so that silence at its ends is known.
    modified_s
        When its code or settings were last deployed, as AWS states it. NaN if that was not collected.
    """

    name: str
    calls: Calls
    metrics: pd.DataFrame
    spans: list[Interval]
    windows: tuple[Interval, ...] = ()
    states_period: bool = False
    modified_s: float = math.nan

    @property
    def first_s(self) -> float:
        return self.spans[0][0] if self.spans else math.nan

    @property
    def last_s(self) -> float:
        return self.spans[-1][1] if self.spans else math.nan

    def has(self, metric: str) -> bool:
        return metric in self.metrics and not np.isnan(self.metrics[metric].to_numpy(float)).all()

    @cached_property
    def invocations(self) -> int | None:
        return self._count("Invocations", self.calls.start_s) if len(self.calls) or self.has("Invocations") else None

    @cached_property
    def errors(self) -> int | None:
        """Timeouts and crashes included."""
        calls = self.calls
        shown = (calls.outcome >= 0).any() and not calls.errors_hidden.any()
        return (
            self._count("Errors", calls.start_s[calls.failed])
            if self.has("Errors") or shown or calls.failed.any()
            else None
        )

    @property
    def errors_among(self) -> int | None:
        """The invocations that `errors` is out of: without an Errors metric, only those that are logged."""
        among = self.invocations if self.has("Errors") else len(self.calls)
        return max(among, self.errors or 0) if among else None

    @property
    def throttles(self) -> int | None:
        return round(self.metrics["Throttles"].sum()) if self.has("Throttles") else None

    def _count(self, metric: str, logged_s: np.ndarray) -> int:
        """A metric's sum, and the logged events at times that it does not cover."""
        outside = len(self._outside(metric, logged_s))
        measured = round(self.metrics[metric].sum()) if self.has(metric) else 0
        return max(measured, len(logged_s) - outside) + outside

    def _outside(self, metric: str, logged_s: np.ndarray) -> np.ndarray:
        """The logged times that a metric does not cover."""
        if not self.has(metric):
            return logged_s
        rows = self.metrics[self.metrics[metric].notna()]
        time_s, period_s = rows["time_s"].to_numpy(), rows["period_s"].fillna(60).to_numpy()
        # An event next to a datapoint's period may be counted in it, and one with no time anywhere.
        latest = np.searchsorted(time_s - period_s, logged_s, "right") - 1
        return logged_s[(latest < 0) | (logged_s >= (time_s + 2 * period_s)[latest])]

    @property
    def logged_share(self) -> float:
        return len(self.calls) / self.invocations if self.invocations else 1.0

    @property
    def is_whole(self) -> bool:
        """Whether the log holds every invocation."""
        return self.logged_share >= WHOLE_SHARE and not (self.sampled or self.holes or self.windows)

    @cached_property
    def sampled(self) -> bool:
        """Whether the log lacks calls even at times that it covers, so that its concurrency misleads."""
        if not len(self.calls) or self.windows:
            return False
        if not self.has("Invocations") or not self.metrics["Logged"].any():
            return self._has_warm_strangers()
        rows = self.metrics[self.metrics["Invocations"].notna()]
        logged, counts = rows["Logged"].to_numpy(), rows["Invocations"].to_numpy(float)
        # A period next to one with nothing logged may be where the log was cut.
        inner = np.convolve(logged > 0, np.ones(3))[1:-1] == 3
        if inner.sum() <= np.count_nonzero(logged) / 2:  # sparse: judge all between its first and last period
            inner = (np.cumsum(logged) > logged) & (np.cumsum(logged) < logged.sum())
        return bool(logged[inner].sum() < WHOLE_SHARE * counts[inner].sum())

    def _has_warm_strangers(self) -> bool:
        """Whether environments turn up already warm, long after the log's start: their first calls are missing."""
        calls = self.calls[(self.calls.environment >= 0) & (self.calls.start_kind >= 0)]
        firsts = calls[np.unique(calls.environment, return_index=True)[1]]
        # A cold start shows that every environment was busy, and so in a whole log had been seen.
        cold_s = firsts.start_s[firsts.started("cold")].min(initial=math.inf)
        all_seen_s = min(self.calls.start_s[0] + SETTLING_S, cold_s + calls.duration_ms.max(initial=0) / 1000)
        settled = firsts.start_s > all_seen_s
        for _, until_s in self.holes:
            settled &= ~((firsts.start_s >= until_s) & (firsts.start_s < until_s + SETTLING_S))
        # Not every log marks the first call of a provisioned environment.
        are_marked = (firsts.started("preinitialised") & firsts.provisioned).any()
        would_show = ~firsts.provisioned | (are_marked & (firsts.start_s > calls.start_s[:1] + PROVISIONED_SETTLING_S))
        strangers = int((firsts.started("warm") & would_show)[settled].sum())
        return any(strangers >= fewest and strangers > share * settled.sum() for fewest, share in WARM_STRANGERS)

    @cached_property
    def holes(self) -> list[Interval]:
        """The times that are missing from the log, and that no metrics fill."""
        if self.has("Invocations") or len(self.calls) <= MOST_HOLES + 1:
            return []
        if self.windows:
            return [(before[1], after[0]) for before, after in pairwise(self.windows)]
        from_s, until_s = np.fmax.accumulate(self.calls.end_s)[:-1], self.calls.start_s[1:]
        silent_s = np.nan_to_num(until_s - from_s)
        usual_s = np.sort(silent_s)[:-MOST_HOLES].clip(0)
        least_s = max(SHORTEST_HOLE_S, HOLE_IN_MEAN_GAPS * usual_s.mean(), HOLE_RATIO * usual_s[-1])
        stayed_warm = self.calls[1:].started("warm") & ~self.calls[1:].provisioned
        # Over several days, a schedule may well skip the nights.
        is_schedule = len(usual_s) > TURNS and usual_s[-TURNS] > EVEN_TURNS * usual_s[-1] > SHORTEST_HOLE_S
        is_hole = (silent_s > least_s) & (stayed_warm | (is_schedule and self.last_s - self.first_s <= DAY_S))
        return list(zip(from_s[is_hole].tolist(), until_s[is_hole].tolist(), strict=True))

    @property
    def covered_s(self) -> float:
        """The time that the sources cover, without the holes. NaN if they have no times."""
        return sum(b - a for a, b in without(self.spans, self.holes)) if self.spans else math.nan

    @cached_property
    def share_of_day(self) -> float:
        """The share of the times of day that the sources cover. Nothing shows what the rest was like."""
        return share_of_day(without(self.spans, self.holes))

    def invocations_per_s(self, rest_of_day: str) -> float:
        """The mean rate over a day, if the times of day that are not covered were "idle", or the "same" as the others.

        A time of day that is covered on several days counts once, so a day and a half is not biased to its daytime.
        """
        logged_s = self._outside("Invocations", self.calls.start_s)
        times_s, counts = logged_s, np.ones(len(logged_s))
        if self.has("Invocations"):
            times_s = np.append(times_s, self.metrics["time_s"])
            counts = np.append(counts, self.metrics["Invocations"].fillna(0))
        if not counts.any():
            return 0.0
        once = np.average(1 / days_covering(without(self.spans, self.holes), times_s), weights=counts)
        return float((self.invocations or 0) * once / (DAY_S * (self.share_of_day if rest_of_day == "same" else 1)))

    def mean_duration_ms(self, since_s: float = -math.inf) -> float:
        """Of the invocations since a time, by the metrics. NaN where the log is whole, or they cannot tell."""
        if self.logged_share >= WHOLE_SHARE or not self.has("Duration"):
            return math.nan
        rows = self.metrics[self.metrics["time_s"] >= since_s].dropna(subset=["Duration", "Invocations"])
        count = rows["Invocations"].sum()
        return float((rows["Duration"] * rows["Invocations"]).sum() / count) if count else math.nan
