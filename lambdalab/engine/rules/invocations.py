"""One invocation, from taking an environment to its REPORT line. Every trigger shares this."""

from lambdalab.engine.application_state import Thread, as_traced
from lambdalab.engine.calendar.calendar_queue import schedule
from lambdalab.engine.calendar.clock import SLACK_S
from lambdalab.engine.calendar.events import BRANCH_GOES_ON, FINISH, RESUME
from lambdalab.engine.rules import threads
from lambdalab.engine.rules.billing import billed_init_s, billed_ms
from lambdalab.engine.rules.counters import as_invocation_row, counted_s
from lambdalab.engine.rules.environments import close_connections, release, resize_provisioned
from lambdalab.engine.rules.flows import leave_flows
from lambdalab.engine.rules.handler import begin_records, work_on_records
from lambdalab.engine.rules.random_numbers import FATE, draw, key_for, uniform
from lambdalab.engine.rules.requests import count_completion, identity_of, period_at
from lambdalab.engine.rules.steps import PASSED, PAUSED
from lambdalab.engine.runtime.primitives import hot, kernel, prefetch_struct
from lambdalab.engine.runtime.slabs import take
from lambdalab.engine.state import (
    CRASH,
    ERROR,
    INIT_RETRIED,
    OUT_OF_MEMORY,
    PREINITIALISED,
    RESET,
    RESTORED,
    SUCCESS,
    TIMEOUT,
    WARM,
    WORKFLOW,
    EnvironmentState,
    SourceState,
)


@hot
def start(source: SourceState, environment: EnvironmentState, now: float, duration_s: float) -> None:
    """Runs the environment's `request`, or its `batch`, of which `request` is then the first."""
    begin(source, environment, now, duration_s)
    is_plain = not (source.can_fail or source.works_on_records) and environment.start_kind == WARM
    if is_plain and duration_s <= source.timeout_s:  # the usual case, which need not wait to read its times back
        count_completion(source, environment.request)
        schedule(source.calendar, environment, FINISH, now, now + duration_s)
        return
    if source.can_fail:
        _decide_fate(source, environment)
    if environment.start_kind != WARM and not initialise(source, environment, now):
        schedule_end(source, environment, now, source.timeout_s)
    elif source.works_on_records:
        begin_records(source, environment)
        resume(source, environment, now)
    else:
        if environment.outcome == SUCCESS and environment.elapsed_s <= source.timeout_s + SLACK_S:
            count_completion(source, environment.request)
        schedule_end(source, environment, now, source.timeout_s)


@hot
def begin(source: SourceState, environment: EnvironmentState, now: float, duration_s: float) -> None:
    period = environment.period = period_at(source, now, False)
    function, environment.source = source.function, source
    function.busy += 1
    period.invocations += 1
    period.peak = max(period.peak, function.busy)
    if environment.provisioned:
        period.provisioned_invocations += 1
        period.provisioned_peak = max(period.provisioned_peak, function.provisioned.busy)
    environment.calls += 1
    environment.started_s = environment.handler_started_s = now
    environment.elapsed_s = duration_s
    environment.outcome = SUCCESS


@kernel
def resume(source: SourceState, environment: EnvironmentState, now: float) -> None:
    if source.trigger == WORKFLOW:  # this is a branch, and its Task has been answered
        time_s = min(environment.handler_started_s + environment.elapsed_s, source.end_s + 1)
        schedule(source.calendar, environment, BRANCH_GOES_ON, now, max(now, time_s))
        return
    verdict = work_on_records(source, environment, now)
    if verdict == PASSED:
        schedule_end(source, environment, now, environment.timeout_s)
    elif verdict == PAUSED:
        time_s = environment.handler_started_s + environment.elapsed_s
        schedule(source.calendar, environment, RESUME, now, time_s)


@hot
def answer(thread: Thread, serial: int, ending: int, now: float) -> None:
    """Ends a try that a handler's thread waits for, if it still does."""
    environment, outer = thread.environment, thread.outer
    if outer:  # a chain of calls returns one by one, and each has waited long enough to leave the processor's cache
        prefetch_struct(outer.outer)
        prefetch_struct(outer.environment)
        prefetch_struct(as_traced(outer.request))
    if threads.take_answer(thread, serial, ending, now) and threads.go_on(thread, now):
        resume(environment.source, environment, now)


@hot
def schedule_end(source: SourceState, environment: EnvironmentState, now: float, timeout_s: float) -> None:
    if environment.elapsed_s > timeout_s + SLACK_S:
        environment.elapsed_s = timeout_s
        environment.outcome = TIMEOUT
    time_s = max(now, environment.handler_started_s + environment.elapsed_s)
    schedule(source.calendar, environment, FINISH, now, time_s)


@kernel
def initialise(source: SourceState, environment: EnvironmentState, now: float) -> bool:
    """Adds whatever init this invocation must wait for. False if the handler never gets to run."""
    lifecycle, kind = source.function.lifecycle, environment.start_kind
    environment.elapsed_s += draw(source.handler.first_calls)
    if kind != PREINITIALISED:
        init_s = draw(lifecycle.inits_after_reset if kind == RESET else lifecycle.inits)
        if kind == RESET:
            environment.elapsed_s += init_s
            init_s = 0.0
        elif lifecycle.snapstart:
            kind = RESTORED
            if init_s > lifecycle.init_cap_s:
                init_s, environment.elapsed_s, environment.outcome = lifecycle.init_cap_s, 0.0, TIMEOUT
        elif init_s > lifecycle.init_cap_s:
            environment.elapsed_s += init_s * lifecycle.second_init_share
            kind, init_s = INIT_RETRIED, lifecycle.init_cap_s
        environment.init_s, environment.start_kind = init_s, kind
        environment.handler_started_s = now + init_s
    source.counters.starts[kind] += 1
    return environment.outcome != TIMEOUT


@hot
def _decide_fate(source: SourceState, environment: EnvironmentState) -> None:
    handler = source.handler
    luck = uniform(key_for(source.seed, FATE, identity_of(source, environment.request), environment.run))
    if environment.calls - environment.calls_at_reset > handler.calls_that_fit_in_memory:
        environment.outcome = OUT_OF_MEMORY
        if handler.stalls_when_full:
            environment.elapsed_s += 2 * source.timeout_s
    elif luck < handler.crash_rate:
        environment.outcome = CRASH
    elif luck < handler.crash_rate + handler.error_rate or environment.calls > handler.calls_that_fit_in_tmp:
        environment.outcome = ERROR


@hot
def finish(source: SourceState, environment: EnvironmentState, now: float) -> None:
    """Counts and bills the invocation, in the period in which it started, and frees its environment."""
    function, counters, period = source.function, source.counters, environment.period
    period_at(source, now, True)
    period.duration_s += environment.elapsed_s
    period.longest_s = max(period.longest_s, environment.elapsed_s)
    counters.busy_s += counted_s(counters, environment.started_s, now)
    time_s = environment.elapsed_s
    if environment.start_kind != WARM:
        time_s += billed_init_s(function, environment)
    billed = billed_ms(function, time_s)
    if environment.provisioned:
        period.provisioned_ms += billed
    else:
        period.on_demand_ms += billed
    start_kind, calls_at_reset = environment.start_kind, environment.calls_at_reset
    environment.start_kind = WARM
    if environment.outcome != SUCCESS:
        period.errors += 1
        counters.outcomes[environment.outcome] += 1
        if environment.outcome != ERROR:
            environment.start_kind, environment.calls_at_reset = RESET, environment.calls
    release(function, environment, now)
    if source.traced_or_recorded:
        if function.invocation_rows:
            _record(source, environment, billed, start_kind, environment.calls - calls_at_reset)
        if source.traced:
            _finish_traced(source, environment, now, billed)


@hot
def _finish_traced(source: SourceState, environment: EnvironmentState, now: float, billed: int) -> None:
    if environment.holds_flows:
        leave_flows(source, environment, now, billed)
    if environment.connections and environment.start_kind == RESET:
        close_connections(source.function, environment)
    if environment.provisioned:
        source.function.provisioned_busy_s += now
        if source.function.provisioned.units > source.function.provisioned_wanted:
            resize_provisioned(source.function, now)


@kernel
def _record(source: SourceState, environment: EnvironmentState, billed: int, start_kind: int, calls: int) -> None:
    row = as_invocation_row(take(source.function.invocation_rows))
    row.environment, row.version, row.source = environment.number, environment.version, source.number
    row.request, row.attempt, row.records = -1, environment.attempt, 0  # a ping
    if environment.request:
        row.request, row.records = environment.request.number, environment.batch.size if source.poller else 1
    row.start_s, row.end_s = environment.started_s, environment.idle_since_s
    row.init_s, row.duration_s, row.billed_ms = environment.init_s, environment.elapsed_s, billed
    row.calls_since_reset = calls
    row.provisioned, row.start_kind, row.outcome = environment.provisioned, start_kind, environment.outcome
