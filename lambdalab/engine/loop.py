"""The one event loop, for every trigger and every function of the account."""

import numpy as np

from lambdalab.engine import prefetching
from lambdalab.engine.application_state import as_control, as_dependency, as_job, as_message, as_thread, as_traced
from lambdalab.engine.calendar import calendar_queue, events, tournament
from lambdalab.engine.calendar.clock import on_clock
from lambdalab.engine.calendar.events import CalendarEvent
from lambdalab.engine.rules import dependencies, threads
from lambdalab.engine.rules.backoff import TOO_SLOW
from lambdalab.engine.rules.environments import close_function, open_function, resize_provisioned
from lambdalab.engine.rules.invocations import answer, finish, resume
from lambdalab.engine.rules.random_numbers import draw
from lambdalab.engine.rules.requests import drop_reference, fail, lose_dead_letters, set_timer
from lambdalab.engine.runtime.primitives import call_python, hot, kernel, prefetch_struct
from lambdalab.engine.runtime.slabs import give_back
from lambdalab.engine.state import (
    ASYNC,
    QUEUE,
    STREAM,
    SYNC,
    UNKNOWN_EVENT,
    EnvironmentState,
    SourceState,
    Timer,
    World,
    abort,
    as_batch,
    as_environment,
    as_function,
    as_lane,
    as_source,
    as_source_event,
    as_timer,
)
from lambdalab.engine.triggers import asynchronous, dispatch, pings, pollers, queues, streams, synchronous, workflows
from lambdalab.engine.workflow_state import as_branch, as_fork

WORK_BETWEEN_REPORTS = 16_384  # events; each report lets Python show progress and see Ctrl-C


@kernel
def run(world: World) -> None:
    _open(world)
    world.work_before_report = WORK_BETWEEN_REPORTS // 4
    calendar, arrivals = world.calendar, world.arrivals
    while True:
        event_s, arrival_s = calendar_queue.next_time(calendar), tournament.final(arrivals).time_s
        if event_s <= arrival_s:
            if event_s == np.inf:
                break
            now, event = event_s, calendar_queue.pop(calendar)
            if world.is_large:
                prefetching.look_ahead(world)
            if event.kind == events.FINISH:
                _finish(as_environment(event), now)
            else:
                _fire(world, event, now)
        else:
            now, source = arrival_s, as_source(tournament.final(arrivals).winner)
            dispatch.arrive(source, now, _expect_next(source, arrivals))
        world.work_before_report -= 1
        if world.work_before_report < 0:
            _report(world, now)
    _close(world)


@kernel
def _open(world: World) -> None:
    if world.control:
        _expect_control(world, 0.0)
    for index in range(world.source_count):
        source = as_source(tournament.player(world.arrivals, index))
        if not source.number:
            open_function(source.function)
        _draw_arrival(source)
        _expect_next(source, world.arrivals)
        if source.function.ping_count and not source.number:
            set_timer(source, events.PING, 0.0, 0.0)


@kernel
def _close(world: World) -> None:
    for index in range(world.source_count):
        source = as_source(tournament.player(world.arrivals, index))
        if not source.number:
            close_function(source.function)
        lose_dead_letters(source)
        if source.trigger == QUEUE:
            queues.expire_visible(source)


@kernel
def _report(world: World, now: float) -> None:
    calendar_queue.tune(world.calendar, now)
    prefetching.note_size(world)
    for index in range(world.source_count):
        _stop_if_stuck(as_source(tournament.player(world.arrivals, index)), now)
    world.now, world.work_before_report = now, max(WORK_BETWEEN_REPORTS, 16 * world.source_count)
    call_python(world.owner)


@hot
def _stop_if_stuck(source: SourceState, now: float) -> None:
    """Brings the drain limit forward for a backlog that goes round and round with no request ending."""
    counters = source.counters
    can_recover = now < source.horizon_s or source.world.next_change_s < np.inf
    if can_recover or counters.finished_s != source.last_progress_s:
        source.last_progress_s, source.receives_at_progress = counters.finished_s, counters.receives
    elif counters.receives - source.receives_at_progress > source.world.drain_receives:
        source.end_s = min(source.end_s, now)


@hot
def _draw_arrival(source: SourceState) -> None:
    source.drawn_s += draw(source.gaps)
    source.following_s = on_clock(source.drawn_s) if source.drawn_s < source.horizon_s else np.inf


@hot
def _expect_next(source: SourceState, arrivals: tournament.Tournament) -> float:
    next_s = source.following_s
    tournament.enter(arrivals, source.place, next_s)
    _draw_arrival(source)
    return next_s


@hot
def _finish(environment: EnvironmentState, now: float) -> None:
    """Past the drain limit, invocations under way still end and are billed, but nothing follows from them."""
    source, request = environment.source, environment.request
    if source.works_on_records:  # these have waited long enough to leave the processor's cache
        prefetch_struct(as_traced(request))
        prefetch_struct(environment.batch)
        prefetch_struct(environment.delivery)
        if source.flow_counters and source.poller:
            prefetching.load_flows(environment.batch)
    finish(source, environment, now)
    if source.traced and as_traced(request).caller:
        synchronous.callee_finished(source, environment, request, now)
    elif now > source.end_s:
        return
    elif source.trigger == SYNC:
        synchronous.call_finished(source, environment, request, now)
        drop_reference(source, request)
    elif source.trigger == ASYNC:
        asynchronous.event_finished(source, environment, request, now)
        drop_reference(source, request)
    elif source.trigger == QUEUE:
        queues.messages_finished(source, environment, now)
        if source.poller.first_ready and calendar_queue.next_time(source.calendar) == now:
            set_timer(source, events.POLL, now, now)  # after other work that ends at this instant
        else:
            queues.poll(source, now)
    else:
        streams.records_finished(source, environment, now)


@kernel
def _fire(world: World, event: CalendarEvent, now: float) -> None:
    kind = event.kind
    if kind >= events.FIRST_TIMER:
        timer = as_timer(event)
        if now <= timer.source.end_s or kind <= events.TRY_TIMES_OUT:
            _fire_timer(timer.source, timer, now)
        give_back(world.timers, timer)
    elif kind == events.MESSAGE_ARRIVES:
        dispatch.message_arrived(as_message(event), now)
    elif kind == events.JOB_SERVED or kind == events.JOB_REFUSED:
        job = as_job(event)
        dependencies.end_job(job, now)
        answer(job.caller, job.serial, job.ending, now)
    elif kind == events.THREAD_GOES_ON:
        environment = as_thread(event).environment
        if threads.go_on(as_thread(event), now):
            resume(environment.source, environment, now)
    elif kind == events.BRANCH_GOES_ON:
        workflows.go_on(as_branch(event), now)
    elif kind == events.RESUME:
        resume(as_environment(event).source, as_environment(event), now)
    elif kind == events.BATCH_AGAIN or kind == events.VISIBLE_AGAIN:
        _fire_batch(as_source_event(event).source, event, now)
    elif kind == events.CASCADE:
        calendar_queue.cascade(world.calendar, calendar_queue.as_coarse_slot(event), now)
    elif kind == events.JOB_ADMITTED:
        dependencies.admit(as_job(event), now)
    elif kind == events.DEPENDENCY_TIMER:
        dependencies.timer_fired(as_dependency(event), now)
    elif kind == events.PING_ENDS:
        finish(as_environment(event).source, as_environment(event), now)
    elif kind == events.CONTROL:
        _change_settings(world, now)
    else:
        abort(world, UNKNOWN_EVENT)


@hot
def _fire_batch(source: SourceState, event: CalendarEvent, now: float) -> None:
    batch = as_batch(event)
    if now > source.end_s:
        queues.expire_hidden(source, batch)
    elif event.kind == events.BATCH_AGAIN:
        queues.deliver(source, batch, now)
    else:
        queues.visibility_ended(source, batch, now)
        queues.poll(source, now)


@hot
def _fire_timer(source: SourceState, timer: Timer, now: float) -> None:
    kind = timer.kind
    if kind >= events.POLL:
        _fire_poller_timer(source, timer, now)
    elif kind >= events.TRY_AGAIN:
        _fire_request_timer(source, timer, now)
        drop_reference(source, timer.request)
    elif kind == events.HANDLER_TIMES_OUT:
        environment = as_environment(timer.subject)  # which may now be at work for another source
        if threads.has_timed_out(environment.source, environment, now):
            resume(environment.source, environment, now)
    elif kind == events.TRY_TIMES_OUT:
        answer(as_thread(timer.subject), timer.attempt, TOO_SLOW, now)
    elif kind == events.PING:
        pings.ping(source, now)
    elif kind == events.EXECUTION_TIMES_OUT:
        workflows.execution_timed_out(as_fork(timer.subject), timer.attempt, now)
    elif kind == events.REDRIVE:
        dispatch.redrive(source, now)
    else:
        abort(source.world, UNKNOWN_EVENT)


@hot
def _fire_request_timer(source: SourceState, timer: Timer, now: float) -> None:
    kind, request = timer.kind, timer.request
    if kind == events.TRY_AGAIN:
        dispatch.attempt(source, request, now, 0.0 if source.keyed else draw(source.retry_durations))
    elif kind == events.STOP_WAITING:
        dispatch.attempt(source, request, now, timer.duration_s)
    elif kind == events.GIVE_UP:
        synchronous.caller_timed_out(source, request, timer.attempt, now)
    elif kind == events.EVENT_EXPIRES:
        asynchronous.event_expired(source, request, now)
    elif kind == events.DELAY_ENDS:
        dispatch.delivered(source, as_traced(request), now)
    elif kind == events.AUTHORIZER_ANSWERS:
        dispatch.authorizer_answered(source, as_traced(request), now, timer.attempt)
    elif kind == events.LOOP_DEAD_LETTER:
        fail(source, request, now, True)
    else:
        abort(source.world, UNKNOWN_EVENT)


@hot
def _fire_poller_timer(source: SourceState, timer: Timer, now: float) -> None:
    kind, poller = timer.kind, source.poller
    if kind == events.SHARD_POLL:
        streams.shard_polled(source, as_lane(timer.subject), now)
        return
    if kind == events.POLLER_BACK:
        poller.active -= 1
    elif kind == events.ADD_POLLER:
        pollers.rescale(poller)
    elif kind == events.POLLER_RESTED:
        poller.resting -= 1
    elif kind == events.WINDOW_ENDS:
        poller.window_timed = False
    elif kind == events.POLL_SENT:
        poller.poll_timed = False
    elif kind != events.POLL:
        abort(source.world, UNKNOWN_EVENT)
    queues.poll(source, now)


@hot
def _expect_control(world: World, now: float) -> None:
    control = as_control(world.control)
    if control.next_s < np.inf:
        calendar_queue.schedule(world.calendar, control, events.CONTROL, now, control.next_s)


@kernel
def _change_settings(world: World, now: float) -> None:
    """Python writes the new settings. What was waiting on the old ones then moves."""
    control = as_control(world.control)
    call_python(control.owner)
    _expect_control(world, now)
    node = control.dependencies
    while node:
        dependencies.dispatch(as_dependency(node.item), now)
        node = node.next
    node = control.functions
    while node:
        function = as_function(node.item)
        if function.provisioned:
            resize_provisioned(function, now)
        source = function.first_source
        while source:
            _wake(source, now)
            source = source.next_source
        node = node.next


@hot
def _wake(source: SourceState, now: float) -> None:
    if source.redrive_left and not source.redrive_timed:
        source.redrive_timed = True
        set_timer(source, events.REDRIVE, now, now)
    if source.trigger == QUEUE:
        set_timer(source, events.POLL, now, now)
    elif source.trigger == STREAM:
        streams.wake_stalled(source, now)
