"""What several runs of one scenario show, and how surely."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lambdalab.simulation.cost import Usage
from lambdalab.support.finding import P99_SHARE

# Student's t for a 95% interval, by the number of runs. A single run has no interval.
STUDENTS_T = {1: 0.0, 2: 12.706, 4: 3.182, 8: 2.365, 16: 2.131}
MOST_RUNS = max(STUDENTS_T)


class Interval(NamedTuple):
    """An estimate, and half the width of its 95% confidence interval."""

    mean: float
    margin: float

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin


class Metric(NamedTuple):
    """One count as a share of another, such as a function's throttles for each of its requests.

    `table` and `name` choose a row of `Replication.counts`. The column "slow" counts the successes that took longer
    than `limit_s`.
    """

    table: str
    name: str
    column: str
    per: str = "requests"
    limit_s: float = math.inf


class Latencies(NamedTuple):
    """The times that successes took, and how often each occurred."""

    times_s: np.ndarray
    counts: np.ndarray


class Replication(NamedTuple):
    """What one run showed.

    `counts` has a row for each name in each of these tables: "functions", "sources", "dependencies",
    "workflows" and "flows".
    The table "lasting" has the flows of the steady-state workload, if that is a run of its own.
    """

    counts: dict[str, dict[str, dict[str, Any]]]
    latencies: dict[tuple[str, str], Latencies]  # by table and name
    month: dict[str, Usage]

    def counts_of(self, metric: Metric) -> tuple[float, float]:
        """The two counts that a metric divides. Both are 0 for a row that this run lacks."""
        row = self.counts[metric.table].get(metric.name)
        if row is None:
            return 0, 0
        if metric.column != "slow":
            return row[metric.column], row[metric.per]
        times_s, counts = self.latencies[metric.table, metric.name]
        return int(counts[times_s > metric.limit_s * (1 + 1e-6)].sum()), int(counts.sum())


class Sample:
    """Independent runs of one scenario. Its intervals rest on how the runs differ, since failures come in storms."""

    def __init__(self, replications: Sequence[Replication]) -> None:
        self.replications = replications

    def estimate(self, metric: Metric) -> Interval:
        """The share over all the runs."""
        share, deviations = self._deviations(metric)
        return Interval(share, _margin(deviations))

    def minus(self, other: "Sample", metric: Metric) -> Interval:
        """How much greater the share is than in another sample. Their runs are paired, since they share their seeds."""
        (share, deviations), (other_share, other_deviations) = self._deviations(metric), other._deviations(metric)
        differences = [own - others for own, others in zip(deviations, other_deviations, strict=False)]
        return Interval(share - other_share, _margin(differences))

    def worse_by(self, other: "Sample", metric: Metric) -> float:
        """How much greater the share is than in another sample, beyond what chance explains. Negative if it is not."""
        return self.minus(other, metric).low

    def _deviations(self, metric: Metric) -> tuple[float, list[float]]:
        """The ratio estimator, and what each run adds to its error."""
        parts, wholes = zip(*(one.counts_of(metric) for one in self.replications), strict=True)
        if not sum(wholes):
            return 0.0, [0.0] * len(wholes)
        share, mean_whole = sum(parts) / sum(wholes), sum(wholes) / len(wholes)
        return share, [(part - share * whole) / mean_whole for part, whole in zip(parts, wholes, strict=True)]

    def values(self, table: str, name: str, column: str) -> list[float]:
        """One column of one row, in each run."""
        return [one.counts[table][name][column] for one in self.replications]

    def mean(self, table: str, name: str, column: str) -> float:
        """That column's mean over the runs."""
        return sum(self.values(table, name, column)) / len(self.replications)

    def most(self, table: str, name: str, column: str) -> float:
        """That column's greatest value in any run."""
        return max(self.values(table, name, column))

    def share_of_flows(self, column: str) -> float:
        """The share of all entries' requests that one column of their flows counts."""
        entries = self.replications[0].counts["flows"]
        counted, requests = (sum(self.mean("flows", name, one) for name in entries) for one in (column, "requests"))
        return counted / max(requests, 1)

    def latency_s(self, table: str, name: str, slower_share: float = P99_SHARE) -> float:
        """The time that this share of all the runs' successes exceeded. NaN if there were none."""
        histograms = [one.latencies[table, name] for one in self.replications]
        times_s, counts = (np.concatenate(column) for column in zip(*histograms, strict=True))
        if not len(times_s):
            return math.nan
        quantile = min(max(1 - slower_share, 0), 1) * (1 - 1e-12)
        return float(np.quantile(times_s, quantile, weights=counts, method="inverted_cdf"))

    def month(self) -> dict[str, Usage]:
        """What each function, table and workflow uses in a month, on average over the runs."""
        return {name: Usage.mean([one.month[name] for one in self.replications]) for name in self.replications[0].month}


def interval_of(values: Sequence[float]) -> Interval:
    """The mean of one value from each run."""
    mean = sum(values) / len(values)
    return Interval(mean, _margin([value - mean for value in values]))


def _margin(deviations: Sequence[float]) -> float:
    count = len(deviations)
    if count == 1:
        return 0.0
    mean = sum(deviations) / count
    variance = sum((one - mean) ** 2 for one in deviations) / (count - 1)
    return STUDENTS_T[count] * math.sqrt(variance / count)
