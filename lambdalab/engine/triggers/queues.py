"""SQS: messages are received, hidden, and then deleted or seen again.

A standard queue is one lane. A FIFO queue has a lane for each group, closed while any of its messages is hidden.
"""

from lambdalab.aws.limits import SQS_BATCH_SIZE, SQS_RECEIVES_UNTIL_BACK
from lambdalab.engine.application_state import as_traced
from lambdalab.engine.calendar.calendar_queue import schedule
from lambdalab.engine.calendar.clock import SLACK_S, TICKS_PER_S, on_clock
from lambdalab.engine.calendar.events import BATCH_AGAIN, POLL_SENT, POLLER_BACK, RESUME, VISIBLE_AGAIN, WINDOW_ENDS
from lambdalab.engine.rules.backoff import REFUSED, wait_before
from lambdalab.engine.rules.counters import Period
from lambdalab.engine.rules.limits import has_token
from lambdalab.engine.rules.random_numbers import WAIT, key_for, uniform
from lambdalab.engine.rules.requests import drop_reference, fail, identity_of, period_at, set_timer, succeed
from lambdalab.engine.runtime.linked import append, pop
from lambdalab.engine.runtime.primitives import at, hot, kernel, prefetch, prefetch_struct
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import (
    IN_FLIGHT,
    SUCCESS,
    WAITING,
    Batch,
    EnvironmentState,
    Lane,
    Poller,
    Request,
    SourceState,
    as_request,
)
from lambdalab.engine.triggers import pollers
from lambdalab.engine.triggers.batches import add_to_batch, assign_lane, discard_batch, invoke_batch, lane_of, new_batch


@hot
def message_arrived(source: SourceState, request: Request, now: float) -> None:
    lane = assign_lane(source, request)
    append(lane, request)
    _count_visible(source.poller, lane, request, now)
    period = period_at(source, now, False)
    period.queued += 1
    _note_age(source, period, lane.first, now)


@hot
def _note_age(source: SourceState, period: Period, request: Request, now: float) -> None:
    """A standard queue leaves a message that keeps failing out of its age metric."""
    if source.poller.ordered or request.attempts < SQS_RECEIVES_UNTIL_BACK:
        period.oldest_s = max(period.oldest_s, min(now - request.arrived_s, source.max_age_s))


@hot
def _count_visible(poller: Poller, lane: Lane, request: Request, now: float) -> None:
    request.references += 1  # a late delete can end a message that is still in its lane
    if not poller.visible:
        _open_window(poller, now)
    elif now + SLACK_S >= poller.window_start_s + poller.window_s:  # it ends the long poll
        poller.window_end_s = now
    poller.visible += 1
    _offer(poller, lane)


@hot
def _open_window(poller: Poller, now: float) -> None:
    poller.window_start_s, poller.window_end_s = now, on_clock(now + poller.longest_window_s)


@hot
def _offer(poller: Poller, lane: Lane) -> None:
    if lane.is_ready or not lane.first or (poller.ordered and lane.in_flight):
        return
    lane.is_ready = True
    lane.next_ready = NULL
    if poller.first_ready:
        poller.last_ready.next_ready = lane
    else:
        poller.first_ready = lane
    poller.last_ready = lane


@kernel
def poll(source: SourceState, now: float) -> None:
    """Sends out as many batches as there are pollers and messages for."""
    poller = source.poller
    while poller.first_ready and poller.enabled:
        if poller.visible < poller.batch_size and now < poller.window_end_s:
            if not poller.window_timed:
                poller.window_timed = True
                set_timer(source, WINDOW_ENDS, now, poller.window_end_s)
            break
        if (poller.receives and not _may_receive(source, now)) or not pollers.has_free_poller(source, now):
            break
        batch = _receive(source, now)
        if batch.size:
            pollers.occupy_poller(poller)
            deliver(source, batch, now)
        else:
            discard_batch(source, batch)
    if poller.visible:
        period = period_at(source, now, False)
        period.backlog = max(period.backlog, poller.visible)
    if source.counters.period:
        source.counters.period.waiting = poller.visible


@hot
def _may_receive(source: SourceState, now: float) -> bool:
    """Whether a FIFO queue takes another call now. If not, the pollers try again as soon as it does."""
    poller, bucket = source.poller, source.poller.receives
    if has_token(bucket, now):
        return True
    if not poller.poll_timed:
        poller.poll_timed = True
        set_timer(source, POLL_SENT, now, now + (1 - bucket.tokens) / bucket.per_s + 1 / TICKS_PER_S)
    return False


@hot
def _receive(source: SourceState, now: float) -> Batch:
    poller, batch = source.poller, new_batch(source)
    batch.visible_s = on_clock(now + poller.visibility_s)
    batch.running = batch.timed = False
    batch.hidden = True
    if poller.receives:
        poller.receives.tokens -= 1
    _open_window(poller, now)
    period = period_at(source, now, False)
    while poller.first_ready and batch.size < poller.batch_size:
        lane = poller.first_ready
        poller.first_ready, lane.is_ready = lane.next_ready, False
        if lane.next_ready:  # a backlog has long left the processor's cache
            prefetch(lane.next_ready.first, 0)
            prefetch(lane.next_ready.next_ready, 0)
        while lane.first and batch.size < poller.batch_size:
            request = as_request(pop(lane))
            prefetch_struct(as_traced(lane.first))
            if source.traced:
                prefetch_struct(as_traced(request).flow)
            if request.state == WAITING:
                poller.visible -= 1
                age_s = now - request.arrived_s
                _note_age(source, period, request, now)
                if age_s > source.max_age_s or request.attempts >= poller.max_receives:
                    period.given_up += 1
                    kept = becomes_dead_letter(source, age_s)
                    source.counters.expired += not kept
                    fail(source, request, now, kept)
                else:
                    add_to_batch(source, batch, request)
                    lane.in_flight += 1
            drop_reference(source, request)
        _offer(poller, lane)
        poller.ahead = lane.first
    period.queue_calls += max(_calls_for(batch.size), 1)
    return batch


@hot
def _calls_for(messages: int) -> int:
    """One call to SQS receives or deletes ten messages at most."""
    return (messages + SQS_BATCH_SIZE - 1) // SQS_BATCH_SIZE


@hot
def becomes_dead_letter(source: SourceState, age_s: float) -> bool:
    """A standard queue's message keeps its age in the dead-letter queue, so one that is too old there vanishes."""
    return age_s <= source.max_age_s and (source.poller.ordered or age_s < source.dead_letter_retention_s)


@hot
def deliver(source: SourceState, batch: Batch, now: float) -> None:
    environment = invoke_batch(source, batch, now)
    if not environment:
        _throttled(source, batch, now)
        return
    batch.running = True
    if environment.kind == RESUME or environment.time_s > batch.visible_s:
        _time_visibility(source, batch, now)


@kernel
def _throttled(source: SourceState, batch: Batch, now: float) -> None:
    poller = source.poller
    luck = uniform(key_for(source.seed, WAIT, identity_of(source, batch.deliveries.first.request), batch.throttles))
    wait_s = wait_before(source.policy, batch.throttles - 1, REFUSED, 0.0, luck)
    pollers.back_off(poller)
    if poller.holds_throttled and now + wait_s < batch.visible_s:
        schedule(source.calendar, batch, BATCH_AGAIN, now, now + wait_s)
    else:
        _time_visibility(source, batch, now)
        set_timer(source, POLLER_BACK, now, batch.visible_s if poller.holds_throttled else now + wait_s)


@kernel
def _time_visibility(source: SourceState, batch: Batch, now: float) -> None:
    batch.timed = True
    schedule(source.calendar, batch, VISIBLE_AGAIN, now, batch.visible_s)


@hot
def messages_finished(source: SourceState, environment: EnvironmentState, now: float) -> None:
    poller, batch = source.poller, environment.batch
    pollers.release_poller(source, environment, now)
    batch.running = False
    left = batch.size
    if environment.outcome == SUCCESS and (batch.hidden or poller.late_delete):
        delivery = batch.deliveries.first
        while delivery:
            if delivery.done:
                _delete(source, delivery.request, now)
                left -= 1
            delivery = delivery.next
    environment.period.queue_calls += _calls_for(batch.size - left)
    if batch.timed:
        return
    if left and batch.hidden:
        _time_visibility(source, batch, now)
    else:
        discard_batch(source, batch)


@hot
def _delete(source: SourceState, request: Request, now: float) -> None:
    if request.state == IN_FLIGHT:
        lane = lane_of(source, request)
        lane.in_flight -= 1
        _offer(source.poller, lane)
    elif request.state == WAITING:
        source.poller.visible -= 1
    else:
        return
    succeed(source, request, now)


@kernel
def visibility_ended(source: SourceState, batch: Batch, now: float) -> None:
    """Puts what was not deleted back in its lane, in its old order."""
    poller = source.poller
    batch.timed = batch.hidden = False
    returned = as_request(0)
    delivery = batch.deliveries.first
    while delivery:
        request = delivery.request
        if request.state == IN_FLIGHT:
            if request.attempts >= poller.receives_until_back:
                append(poller.lanes, request)
                _show_again(poller, poller.lanes, request, now)
            else:
                request.next, returned = returned, request
        delivery = delivery.next
    while returned:
        request, returned = returned, returned.next
        lane = lane_of(source, request)
        if not lane.first:
            lane.last = request
        request.next, lane.first = lane.first, request
        _show_again(poller, lane, request, now)
    if not batch.running:
        discard_batch(source, batch)


@hot
def _show_again(poller: Poller, lane: Lane, request: Request, now: float) -> None:
    request.state = WAITING
    lane.in_flight -= 1
    _count_visible(poller, lane, request, now)


@kernel
def expire_visible(source: SourceState) -> None:
    """Retention is applied at a receive. This applies it to the messages that the drain limit left without one."""
    for index in range(source.poller.lane_count):
        request = at(source.poller.lanes, index).first
        while request:
            following = request.next
            _expire_by_the_end(source, request)
            request = following


@kernel
def expire_hidden(source: SourceState, batch: Batch) -> None:
    """The same for a batch that was hidden at the drain limit, unless a handler was still at work on it."""
    delivery = batch.deliveries.first
    while delivery and not batch.running:
        _expire_by_the_end(source, delivery.request)
        delivery = delivery.next


@hot
def _expire_by_the_end(source: SourceState, request: Request) -> None:
    counters, expiry_s = source.counters, request.arrived_s + source.max_age_s
    if request.state <= IN_FLIGHT and expiry_s < source.end_s:
        finished_s = max(counters.finished_s, expiry_s - SLACK_S)
        counters.expired += 1
        fail(source, request, expiry_s - SLACK_S, False)
        counters.finished_s = finished_s
