"""A request's life: it arrives, may run any number of times, and ends exactly once."""

from lambdalab.engine.application_state import as_traced
from lambdalab.engine.calendar.calendar_queue import schedule
from lambdalab.engine.rules.counters import Period, count_latency, open_period
from lambdalab.engine.rules.flows import end_part, release_flow
from lambdalab.engine.rules.quantiles import sample
from lambdalab.engine.rules.random_numbers import DELIVERY, DELIVERY_TIME, key_for, uniform
from lambdalab.engine.runtime.linked import append
from lambdalab.engine.runtime.primitives import hot, kernel
from lambdalab.engine.runtime.slabs import give_back, take
from lambdalab.engine.state import (
    DEAD_LETTER,
    DROPPED,
    SUCCEEDED,
    WAITING,
    Request,
    SourceState,
    Timer,
    as_request,
    as_timer,
)


@hot
def period_at(source: SourceState, now: float, closing: bool) -> Period:
    counters = source.counters
    if now >= counters.period_end_s and not (closing and now == counters.period_end_s):
        function = source.function
        open_period(counters, now, closing, function.busy, function.provisioned.busy if function.provisioned else 0)
    return counters.period


@hot
def join_backlog(source: SourceState, now: float) -> None:
    """Counts an event or a stream's record, which is in the backlog until it ends."""
    period = period_at(source, now, False)
    period.queued += 1
    period.waiting += 1
    period.backlog = max(period.backlog, period.waiting)


@hot
def delivery_s(source: SourceState, identity: int) -> float:
    """How long a request takes from its sender to the trigger."""
    return (
        sample(source.delivery_time, key_for(source.seed, DELIVERY_TIME, identity, 0)) if source.delivery_time else 0.0
    )


@hot
def new_request(source: SourceState, now: float) -> Request:
    request = as_request(take(source.requests))
    request.arrived_s, request.delivery_s = now, 0.0
    request.number = source.counters.requests
    source.counters.requests += 1
    request.attempts = request.runs = request.committed = request.completions = 0
    request.references = 1
    request.state = WAITING
    request.written_twice = request.ends_batch = False
    return request


@hot
def drop_reference(source: SourceState, request: Request) -> None:
    """One reference fewer. A recording run keeps every request, as its table of requests."""
    request.references -= 1
    if request.references:
        return
    if source.traced_or_recorded:
        if source.keeps_requests:
            return
        if source.traced and as_traced(request).flow:
            release_flow(source, as_traced(request).flow)
    give_back(source.requests, request)


@hot
def identity_of(source: SourceState, request: Request) -> int:
    """What the request's chances are keyed by, so that they are the same under another setting."""
    return as_traced(request).identity if source.traced else request.number


@hot
def count_receive(source: SourceState, request: Request) -> None:
    request.attempts += 1
    source.counters.receives += 1


@hot
def count_run(source: SourceState, request: Request) -> int:
    request.runs += 1
    source.counters.handler_runs += 1
    if request.runs == 2:
        source.counters.repeated += 1
    return request.runs


@hot
def count_completion(source: SourceState, request: Request) -> None:
    if request.completions:
        source.counters.duplicates += request.completions == 1
        request.completions = 2
    else:
        request.completions = 1


@hot
def _end(source: SourceState, request: Request, now: float, state: int) -> None:
    request.state = state
    request.ended_s = source.counters.finished_s = now
    drop_reference(source, request)


@hot
def succeed(source: SourceState, request: Request, now: float) -> None:
    since_s = request.arrived_s
    if source.traced:
        since_s, flow = as_traced(request).sent_s, as_traced(request).flow
        if flow:
            end_part(flow, now, False)
    count_latency(source.counters, now - since_s + request.delivery_s)
    _end(source, request, now, SUCCEEDED)


@hot
def fail(source: SourceState, request: Request, now: float, kept: bool) -> None:
    source.counters.failed += 1
    source.counters.dead_letters += kept
    if source.traced:
        _keep_or_lose(source, request, now, kept)
    _end(source, request, now, DEAD_LETTER if kept else DROPPED)


@kernel
def _keep_or_lose(source: SourceState, request: Request, now: float, kept: bool) -> None:
    """A dead letter that may yet be redriven keeps its flow open."""
    traced = as_traced(request)
    if kept and source.dead_letters and now < source.last_redrive_s:
        append(source.dead_letters, request)
        source.dead_letters.waiting += 1
        request.references += 1
    elif traced.flow:
        end_part(traced.flow, now, not traced.caller)


@kernel
def lose_dead_letters(source: SourceState) -> None:
    """At the end of the run, the flows of those that were never redriven are lost."""
    if source.dead_letters and source.flow_counters:
        request = source.dead_letters.first
        while request:
            end_part(as_traced(request).flow, request.ended_s, True)
            request = request.next


@kernel
def give_up(source: SourceState, request: Request, now: float, last: Request) -> None:
    """Lambda stops trying, and hands the request on if it has somewhere to go.

    A batch is delivered or lost as one, so the chance goes by its `last` request.
    """
    period = period_at(source, now, False)
    period.given_up += 1
    period.waiting -= 1
    luck = uniform(key_for(source.seed, DELIVERY, identity_of(source, last), 0))
    lost = source.keeps_failures and luck < source.delivery_failure_rate
    period.undelivered += lost and request.number == last.number
    fail(source, request, now, source.keeps_failures and not lost)


@kernel
def set_timer(source: SourceState, kind: int, now: float, time_s: float) -> Timer:
    timer = as_timer(take(source.world.timers))
    timer.source = source
    schedule(source.calendar, timer, kind, now, time_s)
    return timer


@hot
def set_request_timer(source: SourceState, request: Request, kind: int, now: float, time_s: float) -> Timer:
    """Sets a timer about a request's present attempt."""
    timer = set_timer(source, kind, now, time_s)
    timer.request, timer.attempt = request, request.attempts
    request.references += 1
    return timer
