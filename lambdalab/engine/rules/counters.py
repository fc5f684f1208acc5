"""What a run keeps about a source, its flows or a dependency: totals, a histogram, and a row for each period."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lambdalab.engine.calendar.clock import on_clock
from lambdalab.engine.runtime.primitives import bits_of, caster, hot, kernel, prefetch
from lambdalab.engine.runtime.slabs import MemoryBudget, Slab, take
from lambdalab.engine.runtime.structs import Floats, Int8, Ints, Struct, struct

# A bin is a float's exponent and first seven binary digits: under 0.8% wide, from a microsecond to 2**32 seconds.
_SHIFT = 52 - 7
_FIRST_BIN = int(np.float64(2.0**-20).view(np.int64)) >> _SHIFT
BINS = 52 << 7
_MIDDLES_S = (((np.arange(BINS, dtype=np.int64) + _FIRST_BIN) << _SHIFT) + (1 << (_SHIFT - 1))).view(np.float64)
_MIDDLES_S[0] = 0


@struct
class Period(Struct):
    cold_from = "queue_calls"

    index: int
    invocations: int
    duration_s: float
    longest_s: float
    on_demand_ms: int  # billed
    provisioned_ms: int
    peak: int
    errors: int
    throttles: int
    provisioned_peak: int
    provisioned_invocations: int
    queued: int
    given_up: int
    undelivered: int
    oldest_s: float
    backlog: int  # the most that waited
    waiting: int  # now, or at its end
    queue_calls: int  # receives and deletes, each of up to ten messages
    recursion_drops: int
    transitions: int  # this and the next six are a workflow's
    delayed_transitions: int
    retries: int
    caught_errors: int
    task_timeouts: int
    failed_children: int
    express_executions: int
    in_warmup: bool  # the period in which the warm-up ends has a row for each side


@struct
class InvocationRow(Struct):
    environment: int
    version: int
    source: int
    request: int
    attempt: int
    records: int
    start_s: float
    end_s: float
    init_s: float
    duration_s: float
    billed_ms: float
    calls_since_reset: int
    provisioned: bool
    start_kind: Int8
    outcome: Int8


@struct
class Counters(Struct):
    cold_from = "starts"

    period: Period
    period_end_s: float
    requests: int
    receives: int
    handler_runs: int
    total_latency_s: float
    least_latency_s: float
    most_latency_s: float
    latencies: Ints
    last_bin: int  # counted one success late, which gives its memory time to arrive
    busy_s: float
    since_s: float  # the end of the warm-up
    until_s: float  # the horizon
    finished_s: float
    step_calls: int

    starts: Ints  # by kind, but not the warm ones
    outcomes: Ints  # by kind, but not the successes
    throttles: Ints  # by cause
    spillovers: Ints
    provisioned_init_ms: int
    failed: int
    dead_letters: int
    expired: int
    repeated: int
    duplicates: int
    double_writes: int
    environments: int
    environment_s: float
    reserved_throttles: int  # the part of those for concurrency that met the function's own limit
    redriven: int
    filtered: int
    gateway_throttles: int
    gateway_timeouts: int
    pings: int
    ping_cold_starts: int

    period_s: float
    periods: Slab
    keeps_quiet_periods: bool  # a workflow's rows, or those whose peaks are of all the function's sources
    in_warmup: bool
    ended_in_warmup: int  # `requests` also numbers them, so it is never reset
    invocations_from_warmup: int  # those that were under way at its end

    write_units: float  # that a table has served
    read_units: float
    key_throttles: int


class Counting(NamedTuple):
    """What time a run's totals cover, and the length of its periods."""

    since_s: float
    until_s: float
    period_s: float


def new_counters(counting: Counting, budget: MemoryBudget) -> Counters:
    return Counters(
        least_latency_s=np.inf,
        latencies=np.zeros(BINS, np.int64),
        starts=np.zeros(8, np.int64),
        outcomes=np.zeros(8, np.int64),
        throttles=np.zeros(8, np.int64),
        spillovers=np.zeros(8, np.int64),
        periods=Slab(Period, budget),
        in_warmup=counting.since_s > 0,
        since_s=counting.since_s,
        until_s=counting.until_s,
        period_s=counting.period_s,
    )


as_period, as_invocation_row = caster(Period), caster(InvocationRow)


@hot
def _had_activity(period: Period) -> bool:
    return period.invocations + period.throttles + period.queued + period.given_up + period.backlog > 0


@kernel
def open_period(counters: Counters, now: float, closing: bool, busy: int, provisioned_busy: int) -> None:
    """Starts the row for this time. Work that is `closing` at a boundary belongs to the period before it."""
    index = int(now / counters.period_s)
    index += on_clock((index + 1) * counters.period_s) <= now
    start_s = on_clock(index * counters.period_s)
    index -= start_s > now or (closing and start_s == now)
    period = counters.period
    if not period or counters.keeps_quiet_periods or _had_activity(period):
        waiting = period.waiting if period else 0
        period = counters.period = as_period(take(counters.periods))
        period.backlog = period.waiting = waiting
    period.in_warmup = counters.in_warmup
    period.index, period.peak, period.provisioned_peak = index, busy, provisioned_busy
    counters.period_end_s = on_clock((index + 1) * counters.period_s)


@hot
def counted_s(counters: Counters, start_s: float, end_s: float) -> float:
    """The part of an interval that lies between the warm-up and the horizon."""
    return max(min(end_s, counters.until_s) - max(start_s, counters.since_s), 0.0)


@hot
def _bin_of(latency_s: float) -> int:
    return max(0, (bits_of(latency_s) >> _SHIFT) - _FIRST_BIN)


@hot
def count_latency(counters: Counters, latency_s: float) -> None:
    counters.total_latency_s += latency_s
    counters.least_latency_s = min(counters.least_latency_s, latency_s)
    counters.most_latency_s = max(counters.most_latency_s, latency_s)
    counters.latencies[counters.last_bin] += 1
    counters.last_bin = _bin_of(latency_s)
    prefetch(counters.latencies, 8 * counters.last_bin)


def histogram(counters: Counters) -> tuple[Floats, Ints]:
    """The latencies that occurred, as the middles of their bins, and how often."""
    first = min(_bin_of(counters.least_latency_s), counters.last_bin)
    counts = counters.latencies[first : _bin_of(counters.most_latency_s) + 1].copy()
    counts[counters.last_bin - first] += 1
    counts[0] -= first == 0  # the first success counted a bin before it had one
    found = (counts > 0).nonzero()[0]
    return _MIDDLES_S[first:][found], counts[found]
