"""Starts to load what coming events will touch, where a run or a backlog is too large for the processor's cache.

None of this changes a result. A load from memory takes as long as two or three events, and a pointer can be followed
only once its struct has come. So each event passes through stages, and each stage follows one more pointer.
"""

from lambdalab.engine.application_state import Job, as_job, as_thread, as_traced
from lambdalab.engine.calendar import events
from lambdalab.engine.calendar.calendar_queue import next_occupied
from lambdalab.engine.runtime.primitives import at, hot, kernel, prefetch, prefetch_struct
from lambdalab.engine.state import STAGED_EVENTS, Batch, Poller, SourceEvent, World, as_environment, as_source_event

_EVENTS_IN_CACHE, _SOURCES_IN_CACHE = 8_192, 128
_LEAD = 256  # slots of the calendar


@hot
def note_size(world: World) -> None:
    world.is_large = world.calendar.in_coarse > _EVENTS_IN_CACHE or world.source_count > _SOURCES_IN_CACHE


@kernel
def look_ahead(world: World) -> None:
    """Keeps a place some way ahead of the calendar's first event, and starts to load each event that it passes."""
    calendar = world.calendar
    lead = (world.slot_ahead - calendar.first_index) & calendar.mask
    if lead > calendar.mask // 2:  # it has been overtaken
        world.slot_ahead, lead = calendar.first_index, 0
    for _ in range((lead < _LEAD) + (lead < _LEAD // 2) if calendar.in_wheel else 0):
        world.slot_ahead = next_occupied(calendar, (world.slot_ahead + 1) & calendar.mask)
        world.staged_count += 1
        event = at(world.staged, world.staged_count % STAGED_EVENTS).first = at(calendar.slots, world.slot_ahead).first
        for offset in (0, 64, 127):
            prefetch(event, offset)
        loaded = _at_stage(world, 1)
        if loaded:
            prefetch(loaded.request, 0)
            prefetch(loaded.request, 55)
            prefetch(loaded.next, 0)
        if world.source_count > _SOURCES_IN_CACHE:
            _load_functions(loaded, _at_stage(world, 2), _at_stage(world, 3))


@hot
def _at_stage(world: World, stage: int) -> SourceEvent:
    """Null if that event has no source."""
    event = at(world.staged, (world.staged_count - stage * STAGED_EVENTS // 4) % STAGED_EVENTS).first
    has_source = bool(event) and event.kind not in (events.CONTROL, events.DEPENDENCY_TIMER)
    return as_source_event(event) if has_source else as_source_event(0)


@hot
def _load_functions(first: SourceEvent, second: SourceEvent, third: SourceEvent) -> None:
    """Takes the event at each stage."""
    if first:
        prefetch_struct(first.source)
        prefetch_struct(first.source.counters)
        prefetch_struct(as_traced(first.request))
        if first.kind == events.FINISH:
            prefetch_struct(as_environment(first))
        elif first.kind == events.THREAD_GOES_ON:
            prefetch_struct(as_thread(first).environment)
        elif first.kind == events.JOB_SERVED:
            prefetch_struct(as_job(first).environment)
            prefetch_struct(as_job(first).caller)
    if second:
        counters = second.source.counters
        prefetch_struct(second.source.function)
        prefetch_struct(counters.period)
        prefetch(counters.latencies, 8 * counters.last_bin)
    if third and third.kind > events.CONTROL:  # it may start an invocation
        prefetch_struct(third.source.function.idle)


@hot
def load_jobs(served: Job, first: Job) -> None:
    """In a dependency's queue, the nearer a job is to being served, the more of it is loaded."""
    delivery = served.environment.delivery
    if delivery and delivery.next:
        prefetch_struct(as_traced(delivery.next.request))
    if not first:
        return
    prefetch_struct(first.environment.delivery)
    second = as_job(first.next)
    if second:
        prefetch_struct(second.caller)
        prefetch_struct(second.environment)
        prefetch_struct(as_traced(second.request))
        prefetch_struct(as_job(second.next))


@hot
def load_backlog(poller: Poller) -> None:
    """One more message of the next batch, for each that a handler has got past."""
    if poller.ahead:
        prefetch_struct(as_traced(poller.ahead).flow)
        poller.ahead = poller.ahead.next
        prefetch_struct(as_traced(poller.ahead))


@hot
def load_flows(batch: Batch) -> None:
    """In a loop that does nothing else, so that the processor fetches them all at once."""
    delivery = batch.deliveries.first
    while delivery:
        prefetch_struct(as_traced(delivery.request))
        prefetch_struct(as_traced(delivery.request).flow)
        delivery = delivery.next
