"""The way in: a new request goes to its source's trigger, whether it came from outside or from another function."""

from lambdalab.aws.limits import RECURSION_LIMIT
from lambdalab.engine.application_state import FROM_OUTSIDE, Message, TracedRequest, as_traced
from lambdalab.engine.calendar.calendar_queue import next_time
from lambdalab.engine.calendar.events import DELAY_ENDS, LOOP_DEAD_LETTER, POLL_SENT, REDRIVE, STOP_WAITING
from lambdalab.engine.rules.backoff import FINAL
from lambdalab.engine.rules.environments import acquire, all_are_busy
from lambdalab.engine.rules.flows import end_part, new_flow, release_flow
from lambdalab.engine.rules.invocations import start
from lambdalab.engine.rules.quantiles import sample
from lambdalab.engine.rules.random_numbers import DELAY, FILTER, draw, key_for, uniform
from lambdalab.engine.rules.requests import (
    count_receive,
    count_run,
    delivery_s,
    drop_reference,
    fail,
    give_up,
    join_backlog,
    new_request,
    period_at,
    set_request_timer,
    set_timer,
)
from lambdalab.engine.runtime.linked import pop
from lambdalab.engine.runtime.primitives import hot, kernel
from lambdalab.engine.runtime.slabs import give_back
from lambdalab.engine.runtime.structs import NULL
from lambdalab.engine.state import (
    ASYNC,
    DROPPED,
    IN_FLIGHT,
    QUEUE,
    STREAM,
    SYNC,
    WAITING,
    WORKFLOW,
    Request,
    SourceState,
)
from lambdalab.engine.triggers import asynchronous, gateway, queues, streams, synchronous, workflows


@hot
def arrive(source: SourceState, now: float, next_s: float) -> None:
    """A request from outside. The source's next one comes at `next_s`."""
    if source.tries_arrivals_at_once:
        on_the_way_s = 0.0
        if source.trigger == ASYNC:
            join_backlog(source, now)
            on_the_way_s = delivery_s(source, source.counters.requests)
        duration_s, request = draw(source.durations), new_request(source, now)
        request.delivery_s = on_the_way_s
        _attempt(source, request, now, duration_s)
    elif source.traced:
        _arrive_traced(source, now, next_s)
    elif source.trigger == SYNC:
        _wait_or_attempt(source, new_request(source, now), now, draw(source.durations))
    else:
        request = new_request(source, now)
        request.delivery_s = delivery_s(source, request.number)
        _enqueue(source, request, now, next_s > now)


@hot
def _wait_or_attempt(source: SourceState, request: Request, now: float, duration_s: float) -> None:
    if source.wait_for_free_s > 0 and all_are_busy(source.function, now):
        set_request_timer(source, request, STOP_WAITING, now, now + source.wait_for_free_s).duration_s = duration_s
    else:
        attempt(source, request, now, duration_s)


@hot
def _enqueue(source: SourceState, request: Request, now: float, is_last: bool) -> None:
    if source.trigger == STREAM:
        streams.record_arrived(source, request, now)
    else:
        queues.message_arrived(source, request, now)
        if is_last:  # messages sent together are seen together
            queues.poll(source, now)


@hot
def _attempt(source: SourceState, request: Request, now: float, duration_s: float) -> None:
    """One try of a call or an event."""
    count_receive(source, request)
    environment = acquire(source, now)
    if not environment:
        if source.trigger == SYNC:
            synchronous.call_throttled(source, request, now)
        else:
            asynchronous.event_throttled(source, request, now)
        return
    request.state = IN_FLIGHT
    request.references += 1
    environment.request, environment.attempt = request, request.attempts
    environment.run = count_run(source, request)
    start(source, environment, now, duration_s)
    if source.trigger == SYNC:
        synchronous.call_started(source, environment, request, now)
    else:
        asynchronous.event_started(environment, request, now)


@kernel
def attempt(source: SourceState, request: Request, now: float, duration_s: float) -> None:
    """The same, through any gateway."""
    if not source.gateway or as_traced(request).caller or gateway.passes_now(source, as_traced(request), now):
        _attempt(source, request, now, duration_s)


@kernel
def authorizer_answered(source: SourceState, request: TracedRequest, now: float, ending: int) -> None:
    if gateway.is_authorized(source, request, now, ending):
        _attempt(source, request, now, 0.0)


@hot
def _new_traced(source: SourceState, now: float) -> TracedRequest:
    request = as_traced(new_request(source, now))
    request.sent_s = now
    request.earlier_attempts = request.earlier_runs = 0
    request.expired = False
    return request


@hot
def _is_filtered_out(source: SourceState, identity: int) -> bool:
    is_out = source.filter_share < 1 and uniform(key_for(source.seed, FILTER, identity, 0)) >= source.filter_share
    source.counters.filtered += is_out
    return is_out


@kernel
def _arrive_traced(source: SourceState, now: float, next_s: float) -> None:
    identity = source.outside_requests
    source.outside_requests += 1
    if _is_filtered_out(source, identity):
        if next_s > now and source.trigger == QUEUE:  # for those that came with it
            queues.poll(source, now)
        return
    request = _new_traced(source, now)
    request.identity, request.origin, request.delivery_s = identity, FROM_OUTSIDE, delivery_s(source, identity)
    request.flow, request.caller, request.lineage = NULL, NULL, source.lineage_unit
    if source.flow_counters:
        request.flow = new_flow(source, now - request.delivery_s)
    if not _is_delayed(source, request, now, 0.0):
        accept(source, request, now, next_s > now)


@hot
def message_arrived(message: Message, now: float) -> None:
    """The send or the call has been made. A send has yet to be delivered."""
    source = message.source
    if _is_filtered_out(source, message.identity):
        end_part(message.flow, now, False)
        release_flow(source, message.flow)
        give_back(source.world.messages, message)
        return
    request = _new_traced(source, now)
    request.identity, request.origin, request.flow = message.identity, message.origin, message.flow
    request.caller, request.serial = message.caller, message.serial
    request.lineage = message.lineage + source.lineage_unit
    give_back(source.world.messages, message)
    if now <= source.end_s:
        wait_s = 0.0 if request.caller else delivery_s(source, request.identity)
        if not _is_delayed(source, request, now, wait_s):
            delivered(source, request, now)


@hot
def _is_delayed(source: SourceState, request: TracedRequest, now: float, wait_s: float) -> bool:
    """If the request has to wait, this sets the timer that delivers it."""
    if source.delay:
        wait_s += sample(source.delay, key_for(source.seed, DELAY, request.identity, 0))
    if source.delay or wait_s > 0:
        set_request_timer(source, request, DELAY_ENDS, now, now + wait_s)
        return True
    return False


@hot
def delivered(source: SourceState, request: TracedRequest, now: float) -> None:
    """A request comes as an event. A queue is polled after the other events of this instant, which may bring more."""
    is_last = next_time(source.calendar) > now
    accept(source, request, now, is_last)
    if not is_last and source.trigger == QUEUE and not source.poller.poll_timed:
        source.poller.poll_timed = True
        set_timer(source, POLL_SENT, now, now)


@kernel
def accept(source: SourceState, request: TracedRequest, now: float, is_last: bool) -> None:
    """A traced request enters its trigger. `is_last` says that no other can come at this instant."""
    request.arrived_s = now
    if request.lineage & 31 * source.lineage_unit > RECURSION_LIMIT * source.lineage_unit:
        _stop_recursion(source, request, now)
    elif source.trigger <= ASYNC:
        if source.trigger == ASYNC:
            join_backlog(source, now)
        _wait_or_attempt(source, request, now, 0.0 if source.keyed else draw(source.durations))
    elif source.trigger == WORKFLOW:
        workflows.start_execution(source, request, now)
    else:
        _enqueue(source, request, now, is_last)


@kernel
def _stop_recursion(source: SourceState, request: TracedRequest, now: float) -> None:
    """A message is received and refused until it is a dead letter. With no such queue it is counted as lost at once."""
    period = period_at(source, now, False)
    period.recursion_drops += 1
    period.queued += source.trigger != SYNC
    if source.trigger == SYNC:
        period.given_up += 1
        synchronous.answer_caller(source, request, now, FINAL)
    elif source.trigger == ASYNC:
        period.waiting += 1
        give_up(source, request, now, request)
    elif queues.becomes_dead_letter(source, source.poller.max_receives * source.poller.visibility_s):
        hidden_s = source.poller.max_receives * source.poller.visibility_s
        set_request_timer(source, request, LOOP_DEAD_LETTER, now, now + hidden_s)
    else:
        fail(source, request, now, False)


@kernel
def redrive(source: SourceState, now: float) -> None:
    """Moves the oldest dead letter back. It is the same request, with its tries and its age counted afresh."""
    counters, dead_letters = source.counters, source.dead_letters
    source.redrive_timed = False
    if not source.redrive_left or now >= source.redrive_until_s:
        return
    request = as_traced(pop(dead_letters))
    dead_letters.waiting -= 1
    source.redrive_left -= 1
    if _has_outlasted_retention(source, request, now):
        counters.dead_letters, counters.expired = counters.dead_letters - 1, counters.expired + 1
        request.state = DROPPED
        if request.flow:
            end_part(request.flow, now, True)
        drop_reference(source, request)
        _redrive_next(source, now, 0.0)
        return
    counters.failed, counters.dead_letters = counters.failed - 1, counters.dead_letters - 1
    counters.expired, counters.redriven = counters.expired - request.expired, counters.redriven + 1
    request.earlier_attempts, request.earlier_runs = request.earlier_attempts + request.attempts, request.runs
    request.attempts, request.state, request.expired = 0, WAITING, False
    _redrive_next(source, now, source.redrive_gap_s)
    accept(source, request, now, True)


@hot
def _redrive_next(source: SourceState, now: float, wait_s: float) -> None:
    if source.redrive_left:
        source.redrive_timed = True
        set_timer(source, REDRIVE, now, now + wait_s)


@hot
def _has_outlasted_retention(source: SourceState, request: Request, now: float) -> bool:
    if source.trigger == ASYNC:
        return False
    return now - (request.ended_s if source.poller.ordered else request.arrived_s) >= source.dead_letter_retention_s
