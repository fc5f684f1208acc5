"""Streams: each lane hands over one batch at a time, in order, and keeps it until it succeeds or is given up."""

import numpy as np

from lambdalab.engine.calendar.calendar_queue import next_time
from lambdalab.engine.calendar.clock import SLACK_S, on_clock
from lambdalab.engine.calendar.events import SHARD_POLL
from lambdalab.engine.rules.backoff import FAILED, wait_before
from lambdalab.engine.rules.random_numbers import WAIT, key_for, uniform
from lambdalab.engine.rules.requests import give_up, identity_of, join_backlog, period_at, set_timer, succeed
from lambdalab.engine.runtime.linked import append, pop
from lambdalab.engine.runtime.primitives import at, hot, kernel
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import SUCCESS, Batch, EnvironmentState, Lane, Request, SourceState, as_request
from lambdalab.engine.triggers.batches import add_to_batch, assign_lane, discard_batch, invoke_batch, new_batch


@hot
def record_arrived(source: SourceState, request: Request, now: float) -> None:
    lane = assign_lane(source, request)
    append(lane, request)
    lane.waiting += 1
    join_backlog(source, now)
    if not lane.in_flight and not lane.setbacks and (lane.waiting == 1 or lane.waiting == source.poller.batch_size):
        due_s = _due_s(source, lane, now)
        if lane.waiting == 1 or due_s < lane.wake_s:
            _wake(source, lane, now, due_s)


@hot
def _due_s(source: SourceState, lane: Lane, since_s: float) -> float:
    """The first poll after a batch was full, or after its window."""
    poller = source.poller
    ready_s = since_s + (poller.window_s if lane.waiting < poller.batch_size else 0.0)
    return on_clock((np.floor((ready_s + SLACK_S) / poller.poll_s) + 1) * poller.poll_s)


@hot
def _wake(source: SourceState, lane: Lane, now: float, time_s: float) -> None:
    lane.wake_s = on_clock(time_s)
    set_timer(source, SHARD_POLL, now, time_s).subject = lane


@hot
def shard_polled(source: SourceState, lane: Lane, now: float) -> None:
    if now == lane.wake_s:  # else an earlier poll has taken this one's place
        lane.wake_s = np.inf
        _advance(source, lane, now)


@kernel
def wake_stalled(source: SourceState, now: float) -> None:
    """Polls the lanes that a pause left with records and no timer."""
    if source.poller.next_lane_count != source.poller.lane_count and not source.poller.running:
        _split_anew(source)
    for index in range(source.poller.lane_count if source.poller.enabled else 0):
        lane = at(source.poller.lanes, index)
        if lane.first and not lane.in_flight and lane.wake_s == np.inf:
            _wake(source, lane, now, now)


@kernel
def _split_anew(source: SourceState) -> None:
    """Deals the records out, in order, to a new number of lanes. A failing batch starts its retries afresh."""
    poller, gap = source.poller, 1
    while gap < poller.lane_count:  # a merge sort, into the first lane
        for index in range(0, poller.lane_count - gap, 2 * gap):
            _merge(at(poller.lanes, index), at(poller.lanes, index + gap))
        gap *= 2
    request = poller.lanes.first
    for index in range(max(poller.lane_count, poller.next_lane_count)):
        lane = at(poller.lanes, index)
        lane.first, lane.wake_s = NULL, np.inf
        lane.waiting = lane.failures = lane.setbacks = 0
    poller.lane_count = poller.next_lane_count
    for index in range(poller.lane_count if poller.lane_shares else 0):
        poller.lane_shares[index] = poller.next_lane_shares[index]
    while request:
        following, request.ends_batch = request.next, False
        lane = assign_lane(source, request)
        append(lane, request)
        lane.waiting += 1
        request = following


@hot
def _merge(lane: Lane, other: Lane) -> None:
    earlier, later = lane.first, other.first
    lane.first = NULL
    while earlier or later:
        if not earlier or (later and later.number < earlier.number):
            earlier, later = later, earlier
        request, earlier = earlier, earlier.next
        append(lane, request)


@kernel
def _advance(source: SourceState, lane: Lane, now: float) -> None:
    """Hands over the lane's next batch, or arranges to."""
    poller = source.poller
    if not poller.enabled or poller.next_lane_count != poller.lane_count:
        return
    if lane.first and not lane.first.attempts:
        due_s = _due_s(source, lane, lane.first.arrived_s)
        if due_s > now:
            _wake(source, lane, now, due_s)
            return
    while lane.first and now - lane.first.arrived_s > source.max_age_s:
        source.counters.expired += _give_up_head(source, lane, now)
    if not lane.first:
        return
    batch, request = new_batch(source), lane.first
    batch.lane = lane
    while request and batch.size < poller.batch_size:
        add_to_batch(source, batch, request)
        if request.ends_batch:
            break
        request = request.next
    period = period_at(source, now, False)
    period.oldest_s = max(period.oldest_s, now - batch.deliveries.last.request.arrived_s)
    if invoke_batch(source, batch, now):
        lane.in_flight, poller.running = 1, poller.running + 1
    else:
        discard_batch(source, batch)
        _try_later(source, lane, now)


@kernel
def _try_later(source: SourceState, lane: Lane, now: float) -> None:
    luck = uniform(key_for(source.seed, WAIT, identity_of(source, lane.first), lane.setbacks))
    _wake(source, lane, now, now + wait_before(source.policy, lane.setbacks, FAILED, 0.0, luck))
    lane.setbacks += 1


@hot
def _take_head(lane: Lane) -> Request:
    lane.waiting -= 1
    return as_request(pop(lane))


@kernel
def _give_up_head(source: SourceState, lane: Lane, now: float) -> int:
    """Gives up the first record, and with it the rest of its batch if that has failed. Returns how many."""
    last = lane.first
    while lane.failures and not last.ends_batch:
        last = last.next
    number, waiting = last.number, lane.waiting
    while lane.first and lane.first.number <= number:
        give_up(source, _take_head(lane), now, last)
    lane.failures = lane.setbacks = 0
    return waiting - lane.waiting


@kernel
def records_finished(source: SourceState, environment: EnvironmentState, now: float) -> None:
    poller, batch = source.poller, environment.batch
    lane, left = batch.lane, batch.size
    lane.in_flight, poller.running = 0, poller.running - 1
    delivery = batch.deliveries.first
    while environment.outcome == SUCCESS and delivery and delivery.done:
        source.counters.period.waiting -= 1
        succeed(source, _take_head(lane), now)
        delivery, left = delivery.next, left - 1
    if not left or (left < batch.size and source.poller.progress_resets_retries):
        lane.failures = lane.setbacks = 0
    retry_later = left > 0 and _batch_failed(source, batch, left, now)
    discard_batch(source, batch)
    if poller.next_lane_count != poller.lane_count and not poller.running:
        wake_stalled(source, now)
    elif retry_later:
        _try_later(source, lane, now)
    elif next_time(source.calendar) == now:  # other work may end at this instant too
        _wake(source, lane, now, now)
    else:
        _advance(source, lane, now)


@hot
def _batch_failed(source: SourceState, batch: Batch, left: int, now: float) -> bool:
    """Pins the records that are left as the next batch. True if they must wait for a retry."""
    lane = batch.lane
    batch.deliveries.last.request.ends_batch = True
    if source.poller.bisect and left < batch.size:  # a partial response has shown where to split
        return False
    if source.poller.bisect and left > 1:
        middle = lane.first
        for _ in range((left - 1) // 2):
            middle = middle.next
        middle.ends_batch = True
        return False
    lane.failures += 1
    if lane.failures <= source.max_retries:
        return True
    _give_up_head(source, lane, now)
    return False
