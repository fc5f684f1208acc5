"""The age of a queue's or stream's oldest request, period by period, and whether it keeps climbing."""

from typing import Any

import numpy as np

from lambdalab.aws.metrics import UNIT_MS

# Each metric, and what it is the age of.
QUEUES = {"IteratorAge": "stream", "ApproximateAgeOfOldestMessage": "queue", "AsyncEventAge": "asynchronous queue"}
BACKLOG_AGE_S = 300.0  # the usual retries of an asynchronous event age it by three minutes
FEWEST_PERIODS = 5  # of steady rise, since one burst raises the age for a period or two
LEAST_RISE_S = 5.0


def ages_s(metrics: Any) -> tuple[str | None, np.ndarray]:
    """The metric that shows the greatest age, and its known values. `metrics` gives a column for each name."""
    found = {name: np.asarray(metrics[name], float) * UNIT_MS[name] / 1000 for name in QUEUES if name in metrics}
    known = {name: ages[~np.isnan(ages)] for name, ages in found.items() if not np.isnan(ages).all()}
    return max(known.items(), key=lambda item: item[1].max(), default=(None, np.zeros(0)))


def had_backlog(metrics: Any) -> bool:
    """Whether more than a minute's messages were waiting while the oldest was old. True if the metrics cannot tell.

    A message in SQS also grows old while it runs, or waits to be tried again, with none waiting behind it.
    """
    if "ApproximateAgeOfOldestMessage" not in metrics or "ApproximateNumberOfMessagesVisible" not in metrics:
        return True
    sent_a_minute = np.nan_to_num(metrics.get("NumberOfMessagesSent", 0) * 60 / metrics.get("period_s", 60)).mean()
    few_waited = metrics["ApproximateNumberOfMessagesVisible"] <= sent_a_minute
    return not few_waited[metrics["ApproximateAgeOfOldestMessage"] >= BACKLOG_AGE_S].all()


def climbs(ages: np.ndarray) -> bool:
    """Whether the age has risen in every quarter of the time since it was last low, and is at its highest since."""
    if len(ages) < FEWEST_PERIODS:
        return False
    low = np.flatnonzero(ages <= ages.min() + 0.1 * (ages[-1] - ages.min()))[-1]
    since = ages[low:]
    if len(since) < FEWEST_PERIODS or since[-1] - since[0] < LEAST_RISE_S:
        return False
    rises = np.diff([np.median(quarter) for quarter in np.array_split(since, 4)])
    return bool(rises.min() > 0.05 * (since[-1] - since[0]) and since[-1] >= 0.9 * since.max())
