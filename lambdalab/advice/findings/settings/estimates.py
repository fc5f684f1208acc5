"""Closed forms that put a number on a setting's harm, where no workload is known.

They let a template be checked with no simulation. The tests hold them to the simulator, under its default assumptions.
"""

import math

from lambdalab.aws import limits
from lambdalab.model.platform import Platform


def batches_throttled_for_good(batches: int, duration_s: float, reserved: int, receives: int, hidden_s: float) -> float:
    """About how many batches of a burst are throttled at every one of their receives, if the pollers have no maximum.

    The pollers grow until they fill the reservation. From then on each new poller takes one batch, is throttled, and
    backs off. So batches are throttled at the rate at which pollers are added, for as long as the burst lasts.
    """
    throttled_per_s, served_per_s = limits.SQS_BATCHES_PER_MINUTE / 60, reserved / duration_s
    growing_s = (reserved - limits.SQS_START_BATCHES) / throttled_per_s
    ended_meanwhile = max(growing_s - duration_s, 0) * (limits.SQS_START_BATCHES + reserved) / 2 / duration_s
    full_s = max(batches - reserved - ended_meanwhile, 0) / (throttled_per_s + served_per_s)
    # Each time that the throttled batches come back, they fill the reservation at least once.
    served_each_time = max(reserved, served_per_s * min(full_s, hidden_s))
    return max(throttled_per_s * full_s - (receives - 1) * served_each_time, 0)


def shard_stall_s(retries: int | None, kept_s: float) -> float:
    """About how long a record that always fails holds up its shard. The few short waits at first are taken as long."""
    return min(math.inf if retries is None else retries * Platform().stream_waits.longest_s, kept_s)
